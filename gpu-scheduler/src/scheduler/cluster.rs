//! Changes to nodes, the topology, volumes and namespaces.

use gpu_types::{
    GpuTopology,
    cluster::{Claim, CsiNode, Namespace, Node, StorageClass, Volume},
};

use super::Scheduler;
use crate::cluster::{ClaimKey, HostId};

impl Scheduler {
    /// Adds or updates a node. One that has not changed costs a comparison.
    pub fn set_node(&mut self, node: &Node) {
        let (host, node) = (
            self.cluster.ledger.enrol(&node.name),
            self.health.view(node),
        );
        if self.cluster.ledger.node(host) != Some(&node) {
            self.replace_node(host, Some(&node));
        }
    }

    /// Removes a node. The next [`decide`](Self::decide) reports the gangs that were placed on it.
    pub fn remove_node(&mut self, name: &str) {
        let host = self.cluster.ledger.id(name);
        if let Some(host) = host.filter(|host| self.cluster.ledger.node(*host).is_some()) {
            self.replace_node(host, None);
            self.removed.insert(host);
        }
    }

    pub(super) fn replace_node(&mut self, host: HostId, new: Option<&Node>) {
        self.nodes_changed = true;
        self.line.wake_for_node(host, false, &self.cluster.ledger);
        self.health
            .replace_node(host, self.cluster.ledger.node(host), new);
        let epoch = self.placer.epoch();
        let tree = &mut self.tree;
        tree.capacity
            .subtract(&tree.columns.capacity([host], &self.cluster.ledger));
        self.placer.set_node(&mut self.cluster, host, new);
        tree.capacity
            .add(&tree.columns.capacity([host], &self.cluster.ledger));
        if epoch != self.placer.epoch() {
            self.line.wake_all();
        }
        self.line.wake_for_node(host, true, &self.cluster.ledger);
        self.freed.extend(self.line.has_sleepers().then_some(host));
        self.line.wake_for_pod(|_| true);
    }

    /// Sets the cluster's GpuTopology. Without one, well-known node labels are used.
    pub fn set_topology(&mut self, topology: Option<&GpuTopology>) {
        let levels = topology.map(|topology| &topology.spec.levels[..]);
        let epoch = self.placer.epoch();
        self.placer.set_topology(&mut self.cluster, levels);
        if epoch != self.placer.epoch() {
            self.line.wake_all();
        }
    }

    /// The cards by type, or by vendor for nodes that name no type. It visits every node.
    pub fn stock(&self) -> std::collections::BTreeMap<String, crate::GpuStock> {
        self.cluster.stock()
    }

    /// The topology levels in use above the host, widest first.
    pub fn levels(&self) -> &[gpu_types::TopologyLevel] {
        self.cluster.topology.levels()
    }

    /// Adds or updates a PersistentVolumeClaim.
    pub fn set_volume_claim(&mut self, claim: &Claim) {
        let key = (claim.namespace.clone(), claim.name.clone());
        let old = self
            .cluster
            .storage
            .claims
            .insert(key.clone(), claim.clone());
        self.claim_changed(&key, old.as_ref() != Some(claim));
    }

    /// Removes a PersistentVolumeClaim.
    pub fn remove_volume_claim(&mut self, namespace: &str, name: &str) {
        let key = (namespace.into(), name.into());
        let old = self.cluster.storage.claims.remove(&key);
        self.claim_changed(&key, old.is_some());
    }

    /// Adds or updates a PersistentVolume.
    pub fn set_volume(&mut self, volume: &Volume) {
        let volumes = &mut self.cluster.storage.volumes;
        let old = volumes.insert(volume.name.clone(), volume.clone());
        self.storage_changed(old.as_ref() != Some(volume));
    }

    /// Removes a PersistentVolume.
    pub fn remove_volume(&mut self, name: &str) {
        let old = self.cluster.storage.volumes.remove(name);
        self.storage_changed(old.is_some());
    }

    /// Adds or updates a StorageClass.
    pub fn set_storage_class(&mut self, class: &StorageClass) {
        let classes = &mut self.cluster.storage.classes;
        let old = classes.insert(class.name.clone(), class.clone());
        self.storage_changed(old.as_ref() != Some(class));
    }

    /// Removes a StorageClass.
    pub fn remove_storage_class(&mut self, name: &str) {
        let old = self.cluster.storage.classes.remove(name);
        self.storage_changed(old.is_some());
    }

    /// Adds or updates a node's attach limits.
    pub fn set_csi_node(&mut self, node: &CsiNode) {
        let nodes = &mut self.cluster.storage.csi_nodes;
        let old = nodes.insert(node.name.clone(), node.clone());
        self.storage_changed(old.as_ref() != Some(node));
    }

    /// Removes a node's attach limits.
    pub fn remove_csi_node(&mut self, name: &str) {
        let old = self.cluster.storage.csi_nodes.remove(name);
        self.storage_changed(old.is_some());
    }

    /// Adds or updates a namespace, whose labels queues and inter-pod affinity can select.
    pub fn set_namespace(&mut self, namespace: &Namespace) {
        let (name, labels) = (namespace.name.clone(), &namespace.labels);
        if self
            .cluster
            .namespaces
            .insert(name, labels.clone())
            .as_ref()
            != Some(labels)
        {
            self.relabelled.insert(namespace.name.clone());
            self.line.wake_for_pod(|_| true);
        }
    }

    /// Removes a namespace.
    pub fn remove_namespace(&mut self, name: &str) {
        if self.cluster.namespaces.remove(name).is_some() {
            self.relabelled.insert(name.into());
            self.line.wake_for_pod(|_| true);
        }
    }

    fn claim_changed(&mut self, key: &ClaimKey, changed: bool) {
        if changed {
            self.placer.volumes_changed();
            // A claim that is in use counts towards attach limits, which concern other claims too.
            let in_use = self.cluster.ledger.claim_users.contains_key(key);
            self.line.wake_for_volume((!in_use).then_some(key));
        }
    }

    fn storage_changed(&mut self, changed: bool) {
        if changed {
            self.placer.volumes_changed();
            self.line.wake_for_volume(None);
        }
    }
}

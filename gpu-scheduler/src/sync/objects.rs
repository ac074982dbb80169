//! Takes in the objects of a cluster, other than workloads.

use gpu_types::{
    GpuQueue, GpuTopology,
    cluster::{ResourceClaim, ResourceSlice},
};

use super::pods;
use crate::{
    cluster::{CLAIMED, CardList, ClaimKey, HostId, Source},
    model::{ClusterObject, ObjectKind},
    records,
    running::Stage,
    state::{State, nodes},
};

pub fn sync(state: &mut State, object: ClusterObject) {
    let storage = &mut state.cluster.storage;
    match object {
        ClusterObject::Node(node) => {
            let host = state.cluster.ledger.enrol(&node.name);
            nodes::set_node(state, host, node);
        }
        ClusterObject::Pod(pod) => pods::sync(state, pod),
        ClusterObject::Queue(queue) => set_queue(state, queue),
        ClusterObject::Topology(it) => set_topology(state, it.metadata.name.as_deref(), Some(it)),
        ClusterObject::Namespace(it) => {
            let old = (state.cluster.namespaces).insert(it.name.clone(), it.labels.clone());
            namespace_changed(state, &it.name, old.as_ref() != Some(&it.labels));
        }
        ClusterObject::VolumeClaim(it) => {
            let key = (it.namespace.clone(), it.name.clone());
            let old = storage.claims.insert(key.clone(), it.clone());
            storage_changed(state, Some(&key), old.as_ref() != Some(it));
        }
        ClusterObject::Volume(it) => {
            let old = storage.volumes.insert(it.name.clone(), it.clone());
            storage_changed(state, None, old.as_ref() != Some(it));
        }
        ClusterObject::StorageClass(it) => {
            let old = storage.classes.insert(it.name.clone(), it.clone());
            storage_changed(state, None, old.as_ref() != Some(it));
        }
        ClusterObject::CsiNode(it) => {
            let old = storage.csi_nodes.insert(it.name.clone(), it.clone());
            storage_changed(state, None, old.as_ref() != Some(it));
        }
        ClusterObject::ResourceSlice(it) => set_slice(state, &it.name, Some(it)),
        ClusterObject::ResourceClaim(it) => {
            set_device_claim(state, &(it.namespace.clone(), it.name.clone()), Some(it));
            hand_over_devices(state, it);
        }
    }
}

pub fn remove(state: &mut State, kind: ObjectKind, namespace: &str, name: &str) {
    let (storage, key) = (&mut state.cluster.storage, || {
        (namespace.into(), name.into())
    });
    match kind {
        ObjectKind::Node => {
            let (ledger, host) = (&state.cluster.ledger, state.cluster.ledger.id(name));
            if let Some(host) = host.filter(|host| ledger.node(*host).is_some()) {
                nodes::replace_node(state, host, None);
                state.backlog.removed.insert(host);
            }
        }
        ObjectKind::Pod => pods::remove(state, namespace, name),
        ObjectKind::Queue => state.quota.declare(name, None),
        ObjectKind::Topology => set_topology(state, Some(name), None),
        ObjectKind::Namespace => {
            let old = state.cluster.namespaces.remove(name);
            namespace_changed(state, name, old.is_some());
        }
        ObjectKind::VolumeClaim => {
            let old = storage.claims.remove(&key());
            storage_changed(state, Some(&key()), old.is_some());
        }
        ObjectKind::Volume => {
            let old = storage.volumes.remove(name);
            storage_changed(state, None, old.is_some());
        }
        ObjectKind::StorageClass => {
            let old = storage.classes.remove(name);
            storage_changed(state, None, old.is_some());
        }
        ObjectKind::CsiNode => {
            let old = storage.csi_nodes.remove(name);
            storage_changed(state, None, old.is_some());
        }
        ObjectKind::ResourceSlice => set_slice(state, name, None),
        ObjectKind::ResourceClaim => set_device_claim(state, &key(), None),
    }
}

fn set_queue(state: &mut State, queue: &GpuQueue) {
    let name = queue.metadata.name.as_deref().unwrap_or_default();
    if !state.quota.is_declared(name)
        && let Some(it) = records::recent_use(queue)
    {
        (state.quota).restore_history(
            name,
            &it.average,
            &it.usage,
            it.at,
            &mut state.cluster.ledger,
        );
    }
    state.quota.declare(name, Some(queue));
}

fn set_topology(state: &mut State, name: Option<&str>, topology: Option<&GpuTopology>) {
    let (epoch, levels) = (state.placer.epoch(), topology.map(|it| &it.spec.levels[..]));
    if name == Some(GpuTopology::NAME) {
        state.placer.set_topology(&mut state.cluster, levels);
    }
    if state.placer.epoch() != epoch {
        state.pending.classes.retry_all();
    }
}

fn namespace_changed(state: &mut State, name: &str, changed: bool) {
    if changed {
        state.backlog.relabelled.insert(name.into());
        state.pending.classes.retry_for_pod(|_| true);
    }
}

fn storage_changed(state: &mut State, claim: Option<&ClaimKey>, changed: bool) {
    if changed {
        state.placer.volumes_changed();
        // A claim that is in use counts towards attach limits, which concern other claims too.
        let unused = claim.filter(|key| !state.cluster.ledger.claim_users.contains_key(*key));
        state.pending.classes.retry_for_volume(unused);
    }
}

fn set_slice(state: &mut State, name: &str, slice: Option<&ResourceSlice>) {
    for node in state.cluster.ledger.pools.set_slice(name, slice) {
        if let Some(host) = state.cluster.ledger.id(&node) {
            reread_devices(state, host);
        }
    }
}

fn set_device_claim(state: &mut State, key: &ClaimKey, claim: Option<&ResourceClaim>) {
    for node in state.cluster.ledger.pools.set_claim(key, claim) {
        let Some(host) = state.cluster.ledger.id(&node) else {
            continue;
        };
        if !state.cluster.ledger.recount_claims(host) {
            reread_devices(state, host);
        }
        nodes::recharge_host(state, host);
        state.room_freed(host);
    }
}

/// Sets a node again as it is, so that the ledger reads its devices anew.
fn reread_devices(state: &mut State, host: HostId) {
    if let Some(node) = state.cluster.ledger.node(host).cloned() {
        nodes::replace_node(state, host, Some(&node));
    }
}

/// Lets a worker's claim count in place of the devices that are assigned to its rank, so that a share
/// of a card is never counted twice.
fn hand_over_devices(state: &mut State, claim: &ResourceClaim) {
    if let Some(worker) = &claim.worker
        && let Some(assignment) = state
            .running
            .get_mut(&worker.job)
            .map(|it| &mut it.assignment)
        && let Some(pod) = assignment.gang.pod(worker.rank as usize)
        && (pod.uid(), &assignment.gang.demand.namespace) == (&*worker.pod, &claim.namespace)
        && let Some(rank) = assignment.ranks.get_mut(worker.rank as usize)
        && let Stage::Assigned(fit, handles) = &mut rank.stage
        && (fit.need.portion.iter()).any(|it| matches!(it.source, Source::Devices(_)))
        && !claim.devices.is_empty()
    {
        state
            .cluster
            .ledger
            .give_back(rank.host, &fit.need, handles);
        state.cluster.ledger.retake(rank.host, &fit.need, CLAIMED);
        *handles = CardList::from_slice(CLAIMED);
    }
}

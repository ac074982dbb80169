//! The simulated cluster: its scheduler, the objects that come and go, and what is taken of it.

use std::collections::BTreeMap;

use gpu_scheduler::{ObjectKind, Scheduler, Settings};
use gpu_types::GpuQueue;
use gpu_types::cluster::{Claim, Node, Pod, ResourceClaim, Volume};

use crate::simulate::history::{QueueState, QueueUsage};
use crate::simulate::scenario::Scenario;

pub(super) struct Cluster {
    pub scheduler: Scheduler,
    /// A second scheduler with only the nodes that are not ready, to count the capacity that is not
    /// up. The first has those nodes too, so that it can name them in its reasons.
    unready: Option<Scheduler>,
    /// The input's ResourceClaims as they are now.
    device_claims: BTreeMap<(String, String), ResourceClaim>,
    /// Its PersistentVolumeClaims that have no volume yet, and its volumes that have no claim.
    unbound: BTreeMap<(String, String), Claim>,
    vacant: BTreeMap<String, Volume>,
}

impl Cluster {
    /// A cluster with the scenario's objects, but no node or job yet.
    pub fn new(scenario: &Scenario, settings: Settings) -> Self {
        let load = || {
            let mut scheduler = Scheduler::new();
            scheduler.configure(settings);
            scenario.objects().for_each(|it| scheduler.sync_object(it));
            scheduler
        };
        let has_unready = scenario.nodes.iter().any(|node| !node.node.ready);
        let (scheduler, unready) = (load(), has_unready.then(load));
        let device_claims = scenario.resource_claims.iter();
        let unbound = scenario.claims.iter().filter(|it| it.volume.is_none());
        let vacant = scenario.volumes.iter().filter(|it| it.vacancy.is_some());
        Self {
            scheduler,
            unready,
            device_claims: device_claims
                .map(|it| ((it.namespace.clone(), it.name.clone()), it.clone()))
                .collect(),
            unbound: unbound
                .map(|it| ((it.namespace.clone(), it.name.clone()), it.clone()))
                .collect(),
            vacant: vacant.map(|it| (it.name.clone(), it.clone())).collect(),
        }
    }

    pub fn add_node(&mut self, node: &Node) {
        self.scheduler.sync_object(node);
        if let Some(unready) = self.unready.as_mut().filter(|_| !node.ready) {
            unready.sync_object(node);
        }
    }

    pub fn add_pod(&mut self, pod: &Pod) {
        self.schedulers().for_each(|it| it.sync_object(pod));
    }

    /// Removes a pod. Each of its ResourceClaims loses its devices, unless another pod has it too.
    pub fn remove_pod(&mut self, pod: &Pod) {
        self.remove(ObjectKind::Pod, &pod.namespace, &pod.name);
        for name in &pod.resource_claims {
            let Some(claim) = self
                .device_claims
                .get_mut(&(pod.namespace.clone(), name.clone()))
            else {
                continue;
            };
            claim
                .reserved_for
                .retain(|it| it.name != pod.name && it.uid != pod.uid);
            if claim.reserved_for.is_empty() {
                (claim.is_allocated, claim.nodes) = (false, None);
                (claim.devices, claim.other_devices) = Default::default();
            }
            let claim = claim.clone();
            self.schedulers().for_each(|it| it.sync_object(&claim));
        }
    }

    /// Gives the claims of a placed gang their volumes, which they keep after it has ended.
    pub fn bind_volumes(&mut self, id: &str) {
        if self.unbound.is_empty() {
            return;
        }
        for pending in self.scheduler.pending_volume_claims(id) {
            let Some(mut claim) = self.unbound.remove(&(pending.namespace, pending.name)) else {
                continue;
            };
            if let Some(mut volume) = pending
                .take_volume
                .as_ref()
                .and_then(|it| self.vacant.remove(it))
            {
                volume.vacancy = None;
                self.scheduler.sync_object(&volume);
            }
            claim.volume = pending.take_volume;
            claim.selected_node = pending.select_node.or(claim.selected_node);
            self.scheduler.sync_object(&claim);
        }
    }

    pub fn remove(&mut self, kind: ObjectKind, namespace: &str, name: &str) {
        (self.schedulers()).for_each(|it| it.remove_object(kind, namespace, name));
    }

    fn schedulers(&mut self) -> impl Iterator<Item = &mut Scheduler> {
        [&mut self.scheduler].into_iter().chain(&mut self.unready)
    }

    /// The cards of the nodes that are up, and how many of them are allocated.
    pub fn gpus(&self) -> (u64, f64) {
        let all = self.scheduler.capacity();
        let down = (self.unready.as_ref()).map_or_else(Default::default, Scheduler::capacity);
        let allocated = (all.allocated_thousandths).saturating_sub(down.allocated_thousandths);
        let cards = all.cards.saturating_sub(down.cards);
        (cards, allocated as f64 / 1000.0)
    }

    /// The name of a declared queue, and what its status would say now.
    pub fn queue_state<'a>(&mut self, queue: &'a GpuQueue) -> Option<(&'a str, QueueState<'a>)> {
        let gpus = |of: &BTreeMap<String, u128>| of.get("gpu").map_or(0.0, |n| *n as f64 / 1e9);
        let name = queue.metadata.name.as_deref()?;
        let report = self.scheduler.queue_report(name)?;
        let others = report.usage.iter().filter(|(key, _)| *key != "gpu");
        let state = QueueState {
            parent: queue.spec.parent.as_deref(),
            last: QueueUsage {
                usage: gpus(&report.usage),
                borrowed: gpus(&report.borrowed),
                fair_share: gpus(&report.fair_share),
                resources: others
                    .map(|(key, n)| (key.clone(), *n as f64 / 1e9))
                    .collect(),
            },
            problems: report.problems.iter().map(ToString::to_string).collect(),
        };
        Some((name, state))
    }
}

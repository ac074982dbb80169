//! The simulated cluster: its scheduler, the objects that come and go, and what is taken of it.

use std::collections::BTreeMap;

use gpu_scheduler::{ObjectKind, Scheduler, Settings};
use gpu_types::GpuQueue;
use gpu_types::cluster::{Node, Pod};

use crate::simulate::history::{QueueState, QueueUsage};
use crate::simulate::scenario::Scenario;

pub(super) struct Cluster {
    pub scheduler: Scheduler,
    /// A second scheduler with only the nodes that are not ready, to count the capacity that is not
    /// up. The first has those nodes too, so that it can name them in its reasons.
    unready: Option<Scheduler>,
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
        Self { scheduler, unready }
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

    /// Removes a pod with its ResourceClaims, which would otherwise keep its devices.
    pub fn remove_pod(&mut self, pod: &Pod) {
        self.remove(ObjectKind::Pod, &pod.namespace, &pod.name);
        for claim in &pod.resource_claims {
            self.remove(ObjectKind::ResourceClaim, &pod.namespace, claim);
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

//! What the scheduler is told of everything but jobs, and what it says of the queues.

use std::collections::BTreeMap;

use gpu_scheduler::{ObjectKind, Scheduler, Settings};
use gpu_types::cluster::Pod;

use super::Run;
use crate::simulate::history::{QueueState, Standing};
use crate::simulate::scenario::Scenario;

/// A scheduler that knows the scenario's objects, but no node or job yet.
pub(super) fn scheduler(scenario: &Scenario, settings: Settings) -> Scheduler {
    let mut scheduler = Scheduler::new();
    scheduler.configure(settings);
    scenario.objects().for_each(|it| scheduler.sync_object(it));
    scheduler
}

/// The declared queues, as they stand now.
pub(super) fn queues<'a>(
    scenario: &'a Scenario,
    scheduler: &mut Scheduler,
) -> BTreeMap<&'a str, QueueState<'a>> {
    let gpus =
        |amounts: &BTreeMap<String, u128>| amounts.get("gpu").map_or(0.0, |n| *n as f64 / 1e9);
    let states = scenario.queues.iter().filter_map(|queue| {
        let name = queue.metadata.name.as_deref()?;
        let report = scheduler.queue_report(name)?;
        let state = QueueState {
            parent: queue.spec.parent.as_deref(),
            last: Standing {
                usage: gpus(&report.usage),
                borrowed: gpus(&report.borrowed),
                fair_share: gpus(&report.fair_share),
            },
            problems: report.problems.iter().map(ToString::to_string).collect(),
        };
        Some((name, state))
    });
    states.collect()
}

impl Run<'_> {
    pub(super) fn node_up(&mut self, node: usize) {
        let node = &self.scenario.nodes[node].node;
        self.scheduler.sync_object(node);
        if let Some(unready) = self.unready.as_mut().filter(|_| !node.ready) {
            unready.sync_object(node);
        }
    }

    pub(super) fn node_down(&mut self, node: usize) {
        let name = &*self.scenario.nodes[node].node.name;
        self.remove_object(ObjectKind::Node, "", name);
        for job in self.at_risk.remove(name).unwrap_or_default() {
            self.lose_node(job, name);
        }
    }

    pub(super) fn add_pod(&mut self, pod: &Pod) {
        self.schedulers().for_each(|it| it.sync_object(pod));
    }

    /// Removes a pod with its ResourceClaims, which would otherwise keep its devices.
    pub(super) fn remove_pod(&mut self, pod: &Pod) {
        self.remove_object(ObjectKind::Pod, &pod.namespace, &pod.name);
        for claim in &pod.resource_claims {
            self.remove_object(ObjectKind::ResourceClaim, &pod.namespace, claim);
        }
    }

    fn remove_object(&mut self, kind: ObjectKind, namespace: &str, name: &str) {
        (self.schedulers()).for_each(|it| it.remove_object(kind, namespace, name));
    }

    fn schedulers(&mut self) -> impl Iterator<Item = &mut Scheduler> {
        [&mut self.scheduler].into_iter().chain(&mut self.unready)
    }
}

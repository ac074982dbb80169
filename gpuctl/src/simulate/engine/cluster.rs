//! What the scheduler is told of everything but jobs, and what it says of the queues.

use std::collections::BTreeMap;

use gpu_scheduler::{Scheduler, Settings};

use super::Run;
use crate::simulate::history::{QueueState, Standing};
use crate::simulate::scenario::Scenario;

/// A scheduler that knows all that never changes in a run.
pub(super) fn scheduler(scenario: &Scenario, settings: Settings) -> Scheduler {
    let mut scheduler = Scheduler::new();
    scheduler.configure(settings);
    scheduler.set_topology(scenario.topology.as_ref());
    for namespace in &scenario.namespaces {
        scheduler.set_namespace(namespace);
    }
    for queue in &scenario.queues {
        scheduler.set_queue(queue);
    }
    for recent in &scenario.recent_use {
        scheduler.restore_recent_use(&recent.queue, &recent.average, recent.at);
    }
    for class in &scenario.storage_classes {
        scheduler.set_storage_class(class);
    }
    for volume in &scenario.volumes {
        scheduler.set_volume(volume);
    }
    for claim in &scenario.claims {
        scheduler.set_volume_claim(claim);
    }
    for node in &scenario.csi_nodes {
        scheduler.set_csi_node(node);
    }
    add_devices_and_pods(scenario, &mut scheduler);
    scheduler
}

pub(super) fn counter_of_unready(scenario: &Scenario) -> Scheduler {
    let mut scheduler = Scheduler::new();
    if scenario.nodes.iter().any(|node| !node.node.ready) {
        add_devices_and_pods(scenario, &mut scheduler);
    }
    scheduler
}

fn add_devices_and_pods(scenario: &Scenario, scheduler: &mut Scheduler) {
    for slice in &scenario.resource_slices {
        scheduler.set_resource_slice(slice);
    }
    for claim in &scenario.resource_claims {
        scheduler.set_resource_claim(claim);
    }
    for pod in &scenario.pods {
        scheduler.set_pod(pod);
    }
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
        self.scheduler.set_node(node);
        if !node.ready {
            self.unready.set_node(node);
        }
    }

    pub(super) fn node_down(&mut self, node: usize) {
        let name = &*self.scenario.nodes[node].node.name;
        self.scheduler.remove_node(name);
        self.unready.remove_node(name);
        for job in self.at_risk.remove(name).unwrap_or_default() {
            self.lose_node(job, name);
        }
    }
}

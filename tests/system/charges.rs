//! What a pod is charged does not depend on what its node advertises at the moment.
//!
//! While a device plugin restarts, its node advertises no cards, and the pods that have them run on.

use gpu_types::Phase;
use kube::api::{Patch, PatchParams};
use reconcile_testkit::NodeBuilder;
use serde_json::{Value, json};

use self::Trigger::{LateQueue, Restart};
use self::Workload::{Job, OtherPod};
use crate::others::pod;
use crate::world::{World, gpu_node};

crate::on_both_servers!(
    a_job_stays_charged_across_a_restart,
    a_job_is_charged_to_a_queue_that_is_created_late,
    another_pod_stays_charged_across_a_restart,
    another_pod_is_charged_to_a_queue_that_is_created_late,
    a_job_stays_charged_for_its_gpu_type_across_a_restart,
    a_mig_instance_stays_charged_across_a_restart,
    a_mig_instance_is_charged_to_a_queue_that_is_created_late,
    a_replica_stays_charged_across_a_restart,
    a_replica_is_charged_to_a_queue_that_is_created_late,
);

/// What each node advertises, and what is asked of it.
struct Cards {
    resource: &'static str,
    advertised: u32,
    /// How many of `resource` one pod requests.
    requested: u32,
    /// The spec of a job whose worker requests that.
    spec: Value,
    labels: &'static [(&'static str, &'static str)],
    /// The key in the queue's limit, and what one pod is charged under it.
    charge: (&'static str, &'static str),
}

enum Workload {
    Job,
    OtherPod,
}

/// What makes the operator count a queue's usage anew.
#[derive(PartialEq)]
enum Trigger {
    Restart,
    LateQueue,
}

const H100: (&str, &str) = ("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3");

impl Cards {
    fn whole() -> Self {
        Self {
            resource: "nvidia.com/gpu",
            advertised: 8,
            requested: 8,
            spec: json!({"gpus": 8}),
            labels: &[H100],
            charge: ("gpu", "8"),
        }
    }

    fn mig() -> Self {
        Self {
            resource: "nvidia.com/mig-2g.20gb",
            advertised: 3,
            requested: 1,
            spec: json!({"share": {"mig": "2g.20gb"}}),
            labels: &[H100],
            charge: ("gpu", "0.25"),
        }
    }

    fn time_sliced() -> Self {
        Self {
            resource: "nvidia.com/gpu.shared",
            advertised: 4,
            requested: 1,
            spec: json!({"share": {"memory": "3Gi"}}),
            labels: &[
                ("nvidia.com/gpu.product", "Tesla-T4"),
                ("nvidia.com/gpu.replicas", "4"),
            ],
            charge: ("gpu", "0.25"),
        }
    }

    fn node(&self, name: &str) -> NodeBuilder {
        let node = gpu_node(name, 0).resource(self.resource, self.advertised);
        (self.labels.iter()).fold(node, |node, (key, value)| node.label(key, value))
    }

    async fn advertise(&self, world: &World, node: &str, amount: u32) {
        let amounts = json!({self.resource: amount.to_string()});
        let patch = Patch::Merge(json!({"status": {"allocatable": amounts, "capacity": amounts}}));
        let (nodes, params) = (world.nodes(), PatchParams::default());
        nodes.patch_status(node, &params, &patch).await.unwrap();
        world.until_node_seen(node).await;
    }
}

/// One pod fills the queue's limit, its node stops advertising cards, and a job asks for as much again.
async fn the_limit_holds(world: &mut World, cards: Cards, workload: Workload, trigger: Trigger) {
    let (key, charge) = cards.charge;
    let queue = json!({"limit": {key: charge}});
    world.add(cards.node("a")).await;
    if trigger == Restart {
        world.queue("default", queue.clone()).await;
    }
    match workload {
        Job => {
            world.submit("first", cards.spec.clone()).await;
            world.until_phase("first", Phase::Running).await;
        }
        OtherPod => {
            let mut first = pod("first", 1, "");
            first["spec"]["containers"][0]["resources"]["limits"] =
                json!({cards.resource: cards.requested});
            world.create(first).await;
            world.until_pod_phase("first", "Running").await;
        }
    }
    world.add(cards.node("b")).await;
    cards.advertise(world, "a", 0).await;
    match trigger {
        Restart => world.restart_operator().await,
        LateQueue => drop(world.queue("default", queue).await),
    }

    world.submit("second", cards.spec.clone()).await;
    world.assert_over_quota("second").await;
    let is_charged = async |world: &World, waiting| {
        let counted = |it: &gpu_types::GpuQueueStatus| {
            (it.running_jobs, it.waiting_jobs) == (1, waiting)
                && it.usage.get(key).is_some_and(|used| used.0 == charge)
        };
        world.until_queue("default", counted).await;
    };
    is_charged(world, 1).await;

    // The charge is neither doubled when the cards return, nor left behind when the pod ends.
    cards.advertise(world, "a", cards.advertised).await;
    is_charged(world, 1).await;
    assert_eq!(world.status("second").await.attempt, None);
    match workload {
        Job => assert_eq!(world.finish("first").await.attempt, Some(1)),
        OtherPod => world.end("first", 0).await,
    }
    world.until_attempt_runs("second", 1).await;
    is_charged(world, 0).await;
}

async fn a_job_stays_charged_across_a_restart(world: &mut World) {
    the_limit_holds(world, Cards::whole(), Job, Restart).await;
}

async fn a_job_is_charged_to_a_queue_that_is_created_late(world: &mut World) {
    the_limit_holds(world, Cards::whole(), Job, LateQueue).await;
}

async fn another_pod_stays_charged_across_a_restart(world: &mut World) {
    the_limit_holds(world, Cards::whole(), OtherPod, Restart).await;
}

async fn another_pod_is_charged_to_a_queue_that_is_created_late(world: &mut World) {
    the_limit_holds(world, Cards::whole(), OtherPod, LateQueue).await;
}

async fn a_job_stays_charged_for_its_gpu_type_across_a_restart(world: &mut World) {
    let cards = Cards {
        charge: ("gpu/H100", "8"),
        ..Cards::whole()
    };
    the_limit_holds(world, cards, Job, Restart).await;
}

async fn a_mig_instance_stays_charged_across_a_restart(world: &mut World) {
    the_limit_holds(world, Cards::mig(), Job, Restart).await;
}

async fn a_mig_instance_is_charged_to_a_queue_that_is_created_late(world: &mut World) {
    the_limit_holds(world, Cards::mig(), OtherPod, LateQueue).await;
}

async fn a_replica_stays_charged_across_a_restart(world: &mut World) {
    the_limit_holds(world, Cards::time_sliced(), OtherPod, Restart).await;
}

async fn a_replica_is_charged_to_a_queue_that_is_created_late(world: &mut World) {
    the_limit_holds(world, Cards::time_sliced(), Job, LateQueue).await;
}

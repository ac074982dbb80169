//! A running job keeps its terms when its `status.placement` is damaged, or from a newer operator.

use gpu_types::{GpuJob, Phase};
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::world::{World, gpu_node, reason};

/// Each record, what the job's message then says, and whether a new leader finds it so.
const CASES: [(&str, &str, bool); 3] = [
    ("{", "is damaged", false),
    ("{", "is damaged", true),
    (r#"{"v":9}"#, "newer operator", true),
];

/// Runs the job `damaged` on all that its queue allows, and then replaces its record.
async fn run_and_damage((record, message, restart): (&str, &str, bool)) -> World {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 16)).await;
    world.start_synced_operator().await;
    let queue = json!({"limit": {"gpu": 8}, "maxTimeLimit": "2m"});
    world.queue("default", queue).await;
    world
        .submit("damaged", json!({"workers": 2, "gpus": 4}))
        .await;
    world.until_phase("damaged", Phase::Running).await;

    let patch = Patch::Merge(json!({"status": {"placement": record}}));
    let (jobs, params) = (world.api::<GpuJob>(), PatchParams::default());
    jobs.patch_status("damaged", &params, &patch).await.unwrap();
    if restart {
        world.restart_operator().await;
    }
    world
        .until("damaged", |it| it.message.contains(message))
        .await;
    world
}

#[tokio::test(start_paused = true)]
async fn it_stays_charged_until_the_queues_time_limit_stops_it() {
    for case in CASES {
        let world = run_and_damage(case).await;
        world.submit("next", json!({"gpus": 8})).await;
        world.assert_over_quota("next").await;
        tokio::time::sleep(std::time::Duration::from_secs(120)).await;
        let status = world.until_phase("damaged", Phase::Failed).await;
        assert_eq!(reason(&status, "Failed"), "TimedOut", "{case:?}");
        world.until_attempt_runs("next", 1).await;
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_preempted_and_runs_again() {
    for case in CASES {
        let world = run_and_damage(case).await;
        world
            .submit("urgent", json!({"gpus": 8, "priority": 1}))
            .await;
        world.until_attempt_runs("urgent", 1).await;
        world.until_waiting("damaged", "/urgent").await;
        world.finish("urgent").await;
        world.until_attempt_runs("damaged", 2).await;
        world.close().await;
    }
}

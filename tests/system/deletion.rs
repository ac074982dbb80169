//! A job that is deleted as it is placed leaves neither cards nor quota taken.

use std::time::Duration;

use gpu_types::GpuJob;
use kube::api::DeleteParams;
use reconcile_testkit::{Fault, Match, Verb};
use serde_json::json;
use tokio::time::sleep;

use crate::world::{World, gpu_node};

/// One node of eight cards, under a limit of eight.
async fn cluster() -> World {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.start_synced_operator().await;
    world.queue("default", json!({"limit": {"gpu": 8}})).await;
    world
}

async fn submit(world: &World, job: &str) {
    world.submit(job, json!({"workers": 2, "gpus": 4})).await;
}

async fn delete(world: &World, job: &str) {
    let jobs = world.api::<GpuJob>();
    jobs.delete(job, &DeleteParams::default()).await.unwrap();
}

async fn assert_all_is_free(world: World, case: &str) {
    // Shown only if the test fails.
    println!("{case}");
    submit(&world, "next").await;
    world.until_attempt_runs("next", 1).await;
    world.until_no_pods("deleted").await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn while_any_request_of_its_start_is_in_flight() {
    let requests = [
        Match::new(Verb::Create, "pods").dry_run(true),
        Match::writes().resource("gpujobs/status"),
        Match::new(Verb::Patch, "services").dry_run(false),
        Match::new(Verb::Create, "pods").dry_run(false),
        Match::new(Verb::Create, "pods/binding"),
    ];
    for request in requests {
        for fault in [Fault::Hold, Fault::HoldReply] {
            for lagging in [None, Some("gpujobs"), Some("pods")] {
                let world = cluster().await;
                let held = world.server().inject_next(1, request.clone(), fault);
                submit(&world, "deleted").await;
                held.reached().await;
                if let Some(resource) = lagging {
                    let watch = Match::all().resource(resource);
                    let watch = watch.client(&world.operator_name());
                    world.server().lag_watches(watch, Duration::from_secs(3));
                }
                delete(&world, "deleted").await;
                sleep(Duration::from_secs(1)).await;
                held.lift();
                let case = format!("{fault:?} on {request:?}, lagging: {lagging:?}");
                assert_all_is_free(world, &case).await;
            }
        }
    }
}

/// Between two requests the operator's tasks hand the job to one another. This deletes it after each
/// turn of the runtime, up to the one in which its last worker is bound.
#[tokio::test(start_paused = true)]
async fn between_any_two_steps_of_the_operator() {
    for turns in 0.. {
        let world = cluster().await;
        submit(&world, "deleted").await;
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        let bindings = Match::new(Verb::Create, "pods/binding");
        let is_bound = world.server().count(bindings) == 2;
        delete(&world, "deleted").await;
        assert_all_is_free(world, &format!("after {turns} turns")).await;
        if is_bound {
            break;
        }
        assert!(
            turns < 200,
            "the job does not start while time stands still"
        );
    }
}

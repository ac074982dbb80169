//! What jobs and pods state, and what is on record for them, reaches the choice of victims.

use std::time::Duration;

use gpu_types::Phase;
use serde_json::json;
use tokio::time::sleep;

use crate::others::pod;
use crate::world::{World, gpu_node};

/// A node of eight cards.
async fn one_node() -> World {
    let mut world = World::in_process().await;
    world.start_operator();
    world.add(gpu_node("a", 8)).await;
    world
}

/// Runs a job for half the node, an hour from now.
async fn preempt_later(world: &World, job: &str) {
    sleep(Duration::from_secs(3600)).await;
    world.run(job, json!({"gpus": 4, "priority": 1})).await;
}

#[tokio::test(start_paused = true)]
async fn an_old_job_that_checkpoints_goes_before_a_young_one_that_does_not() {
    let world = one_node().await;
    world.run("old", json!({"gpus": 4})).await;
    sleep(Duration::from_secs(3600)).await;
    world.run("young", json!({"gpus": 4})).await;
    world.edit("old", json!({"checkpointInterval": "5m"})).await;
    preempt_later(&world, "urgent").await;
    assert_eq!(world.status("old").await.preemptions, Some(1));
    assert_eq!(world.status("young").await.preemptions, None);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn so_does_a_pod() {
    let world = one_node().await;
    world.create(pod("old", 4, "checkpoint-interval=5m")).await;
    sleep(Duration::from_secs(3600)).await;
    world.run("young", json!({"gpus": 4})).await;
    preempt_later(&world, "urgent").await;
    assert_eq!(world.bound("old").await, [""; 0]);
    assert_eq!(world.status("young").await.phase, Phase::Running);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_spares_a_job_that_was_preempted_before() {
    for restarts_while_it_waits in [true, false] {
        let mut world = one_node().await;
        world.run("old", json!({"gpus": 4})).await;
        sleep(Duration::from_secs(60)).await;
        world.run("young", json!({"gpus": 4})).await;
        preempt_later(&world, "first").await;
        assert_eq!(world.status("young").await.preemptions, Some(1));
        if restarts_while_it_waits {
            world.restart_operator().await;
        }
        world.finish("first").await;
        world.until_attempt_runs("young", 2).await;
        if !restarts_while_it_waits {
            world.restart_operator().await;
        }

        preempt_later(&world, "second").await;
        assert_eq!(world.status("old").await.preemptions, Some(1));
        world
            .submit("third", json!({"gpus": 4, "priority": 1}))
            .await;
        let status = world.until_waiting("young", "/third").await;
        assert_eq!(status.preemptions, Some(2));
        world.close().await;
    }
}

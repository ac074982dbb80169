//! The room that a gang is moved to is kept for it, however long its pods take to stop.

use std::time::Duration;

use gpu_types::Phase;
use serde_json::json;
use tokio::time::sleep;

use crate::grace::endless;
use crate::others::pod;
use crate::world::{World, gpu_node};

const MINUTE: Duration = Duration::from_secs(60);

/// One node of eight cards, and three queues that are guaranteed 4, 8 and nothing.
async fn one_node() -> World {
    let mut world = World::in_process().await;
    world.start_operator();
    world.queue("small", json!({"guarantee": {"gpu": 4}})).await;
    world.owner_and_borrower().await;
    world.add(gpu_node("large", 8)).await;
    world
}

/// Adds a node of four cards, has the owner ask for the large one, and a borrower for the new one.
async fn cause_move(world: &World) {
    world.add(gpu_node("spare", 4)).await;
    world
        .submit("whole", json!({"queue": "owner", "gpus": 8}))
        .await;
    sleep(Duration::from_secs(5)).await;
    world
        .submit("late", json!({"queue": "borrower", "gpus": 4}))
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_slow_to_stop_keeps_its_new_room() {
    let world = one_node().await;
    let spec = json!({"queue": "small", "gpus": 4, "template": endless()});
    world.run("moved", spec).await;
    cause_move(&world).await;
    sleep(20 * MINUTE).await;
    world.until_waiting("moved", "of its last attempt").await;
    assert_eq!(world.status("late").await.attempt, None);

    world.let_stop("moved").await;
    world.until_attempt_runs("moved", 2).await;
    world.until_attempt_runs("whole", 1).await;
    assert_eq!(world.status("late").await.attempt, None);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_pods_new_room_waits_two_minutes_for_its_replacement() {
    for is_replaced in [true, false] {
        let world = one_node().await;
        world.create(pod("first", 4, "queue=small")).await;
        world.until_pod_phase("first", "Running").await;
        cause_move(&world).await;
        world.until_attempt_runs("whole", 1).await;
        sleep(MINUTE).await;
        assert_eq!(world.status("late").await.attempt, None);

        if is_replaced {
            world.create(pod("second", 4, "queue=small")).await;
            sleep(Duration::from_secs(5)).await;
            assert_eq!(world.bound("second").await, ["spare"]);
        }
        sleep(2 * MINUTE).await;
        let has_started = world.status("late").await.phase == Phase::Running;
        assert_eq!(has_started, !is_replaced);
        world.close().await;
    }
}

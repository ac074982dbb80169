//! Restarts in place do not keep GPUs past `maxTimeLimit` while others wait for them.

use std::time::Duration;

use gpu_types::Phase;
use serde_json::json;
use tokio::time::sleep;

use crate::world::{World, gpu_node};

const MINUTE: Duration = Duration::from_secs(60);

crate::on_both_servers!(a_job_that_crashes_on_purpose_goes_behind_one_that_waits);

impl World {
    /// Runs the job `crasher` on all of the only node, in a queue with this `maxTimeLimit`.
    async fn run_crasher(&self, limit: &str) {
        self.add(gpu_node("a", 8)).await;
        self.queue("default", json!({"maxTimeLimit": limit})).await;
        let spec = json!({"workers": 2, "gpus": 4, "maxRestarts": 100});
        self.run("crasher", spec).await;
    }

    /// Has a worker of `crasher` fail, and waits until that has spent a restart.
    async fn crash_once(&self) {
        let before = self.status("crasher").await.restarts;
        self.crash("crasher", 0, 1).await;
        self.until("crasher", |it| it.restarts > before).await;
    }

    /// Asserts that `next` gets the node, and `crasher` only after it and at no cost in restarts.
    async fn assert_crasher_goes_behind(&self) {
        let before = self.status("crasher").await;
        self.until_attempt_runs("next", 1).await;
        self.until_event("Overstayed", "maxTimeLimit").await;
        let status = self.until_waiting("crasher", "").await;
        assert_eq!(
            (status.restarts, status.preemptions),
            (before.restarts, None)
        );
        self.finish("next").await;
        self.until_attempt_runs("crasher", status.attempt.unwrap() + 1)
            .await;
    }
}

async fn a_job_that_crashes_on_purpose_goes_behind_one_that_waits(world: &mut World) {
    world.run_crasher("15s").await;
    world.submit("next", json!({"gpus": 8})).await;
    world.until_waiting("next", "").await;
    sleep(Duration::from_secs(4)).await;
    world.crash_once().await;
    world.until_attempt_runs("crasher", 2).await;
    assert!(world.status("crasher").await.first_start_time.is_some());
    world.assert_crasher_goes_behind().await;
}

#[tokio::test(start_paused = true)]
async fn it_keeps_its_gpus_until_a_job_waits_that_could_use_them() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.run_crasher("1h").await;
    world.submit("too-wide", json!({"gpus": 16})).await;
    for attempt in 2..=4 {
        sleep(50 * MINUTE).await;
        world.crash_once().await;
        world.until_attempt_runs("crasher", attempt).await;
    }
    sleep(30 * MINUTE).await;
    let status = world.status("crasher").await;
    assert_eq!((status.phase, status.attempt), (Phase::Running, Some(4)));

    world.submit("next", json!({"gpus": 8})).await;
    world.assert_crasher_goes_behind().await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn the_limit_counts_from_its_first_attempt_also_for_a_new_operator() {
    for restart in [false, true] {
        let mut world = World::in_process().await;
        world.start_operator();
        world.run_crasher("1h").await;
        world.submit("next", json!({"gpus": 8})).await;
        for attempt in 2..=3 {
            sleep(25 * MINUTE).await;
            world.crash_once().await;
            world.until_attempt_runs("crasher", attempt).await;
        }
        if restart {
            world.restart_operator().await;
        }
        sleep(9 * MINUTE).await;
        assert_eq!(world.status("next").await.attempt, None);
        sleep(2 * MINUTE).await;
        assert_eq!(world.status("next").await.attempt, Some(1), "{restart}");
        world.assert_crasher_goes_behind().await;
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_has_waited_again_gets_the_whole_limit_from_a_new_operator() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.run_crasher("1h").await;
    let first = world.status("crasher").await.start_time;
    sleep(50 * MINUTE).await;
    world.crash_once().await;
    world.until_attempt_runs("crasher", 2).await;
    assert_eq!(world.status("crasher").await.first_start_time, first);
    sleep(20 * MINUTE).await;
    world.submit("next", json!({"gpus": 8})).await;
    world.assert_crasher_goes_behind().await;

    world.submit("third", json!({"gpus": 8})).await;
    world.restart_operator().await;
    sleep(50 * MINUTE).await;
    let status = world.status("crasher").await;
    assert_eq!((status.phase, status.attempt), (Phase::Running, Some(3)));
    assert_eq!(status.first_start_time, None);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn it_gives_way_also_if_the_limit_passes_between_two_attempts() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.run_crasher("100s").await;
    world.submit("next", json!({"gpus": 8})).await;
    // The pauses double from 2 s, so the sixth lasts from about 62 s to 126 s.
    for attempt in 1..=6 {
        world.until_attempt_runs("crasher", attempt).await;
        world.crash_once().await;
    }
    world.assert_crasher_goes_behind().await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn it_stays_behind_the_others_that_waited_for_a_new_operator() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.run_crasher("1h").await;
    for job in ["next", "third"] {
        sleep(20 * MINUTE).await;
        world.submit(job, json!({"gpus": 8})).await;
    }
    world.crash_once().await;
    sleep(21 * MINUTE).await;
    world.until_attempt_runs("next", 1).await;
    world.restart_operator().await;
    world.finish("next").await;
    world.until_attempt_runs("third", 1).await;
    assert_eq!(world.status("crasher").await.attempt, Some(2));
    world.close().await;
}

//! When a disruption budget is overruled, and when it is not.

use std::time::Duration;

use gpu_types::{Phase, names};
use reconcile_testkit::Match;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::grace::{LIMIT, endless};
use crate::preemption::evictions;
use crate::world::{World, gpu_node};

const OVERRULED_AFTER: Duration = Duration::from_secs(120);

crate::on_both_servers!(
    a_guarantee_overrules_a_budget_after_two_minutes,
    a_budget_stands_while_there_is_another_victim,
);

/// A node of eight cards, with the queues of [`World::owner_and_borrower`].
async fn lent() -> World {
    let mut world = World::in_process().await;
    world.start_operator();
    world.add(gpu_node("a", 8)).await;
    world.owner_and_borrower().await;
    world
}

async fn assert_untouched(world: &World, job: &str) {
    let status = world.status(job).await;
    assert_eq!((status.phase, status.attempt), (Phase::Running, Some(1)));
    let pods = world.pods(job).await;
    assert!(
        pods.iter()
            .all(|it| it.metadata.deletion_timestamp.is_none())
    );
}

async fn a_guarantee_overrules_a_budget_after_two_minutes(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.owner_and_borrower().await;
    let spec = json!({"queue": "borrower", "workers": 2, "gpus": 4, "template": endless()});
    world.run("guarded", spec).await;
    world.budget("guarded", 0).await;

    let asked = Instant::now();
    world
        .submit("entitled", json!({"queue": "owner", "gpus": 8}))
        .await;
    world.until_waiting("entitled", "disruption budget").await;
    sleep(OVERRULED_AFTER - Duration::from_secs(20)).await;
    world.until_waiting("guarded", "budget was overruled").await;
    let waited = asked.elapsed();
    assert!(waited >= OVERRULED_AFTER, "{waited:?}");
    assert!(
        world.is_real() || waited < OVERRULED_AFTER + Duration::from_secs(5),
        "{waited:?}"
    );

    world.until_event("BudgetOverruled", "/entitled").await;
    world.until_grace("guarded", LIMIT).await;
    world.let_stop("guarded").await;
    world.until_attempt_runs("entitled", 1).await;
}

async fn a_budget_stands_while_there_is_another_victim(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.owner_and_borrower().await;
    // The lower priority makes the guarded job the first choice.
    for (job, priority) in [("open", 1), ("guarded", 0)] {
        world
            .run(
                job,
                json!({"queue": "borrower", "gpus": 4, "priority": priority}),
            )
            .await;
    }
    world.budget("guarded", 0).await;
    world
        .submit("entitled", json!({"queue": "owner", "gpus": 4}))
        .await;
    world.until_attempt_runs("entitled", 1).await;
    let message = world.until_waiting("open", "/entitled").await.message;
    assert!(!message.contains("overruled"), "{message}");
    if !world.is_real() {
        sleep(10 * OVERRULED_AFTER).await;
    }
    assert_untouched(world, "guarded").await;
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_has_long_refused_still_stands_while_there_is_another_victim() {
    let world = lent().await;
    for (job, priority) in [("open", 2), ("guarded", 0)] {
        world
            .run(
                job,
                json!({"queue": "borrower", "gpus": 4, "priority": priority}),
            )
            .await;
    }
    world.budget("guarded", 0).await;
    world
        .submit(
            "peer",
            json!({"queue": "borrower", "gpus": 4, "priority": 1}),
        )
        .await;
    sleep(10 * OVERRULED_AFTER).await;
    world
        .submit("entitled", json!({"queue": "owner", "gpus": 4}))
        .await;
    world.until_attempt_runs("entitled", 1).await;
    assert_untouched(&world, "guarded").await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn priority_never_overrules_a_budget() {
    for queue in ["owner", "borrower"] {
        let world = lent().await;
        world
            .run("guarded", json!({"queue": queue, "gpus": 8}))
            .await;
        world.budget("guarded", 0).await;
        world
            .submit("urgent", json!({"queue": queue, "gpus": 8, "priority": 9}))
            .await;
        sleep(30 * OVERRULED_AFTER).await;
        world.until_waiting("urgent", "disruption budget").await;
        assert_untouched(&world, "guarded").await;
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn evening_out_waits_as_long_as_the_flag_says_and_never_overrules_a_budget() {
    let mut world = World::in_process().await;
    let patience = Duration::from_secs(600);
    world.settings.even_out_after = patience;
    world.start_operator();
    world.add(gpu_node("a", 8)).await;
    for queue in ["early", "late"] {
        world.queue(queue, json!({})).await;
    }
    for job in ["first", "second"] {
        world.run(job, json!({"queue": "early", "gpus": 4})).await;
        world.budget(job, 0).await;
    }
    world
        .submit("short", json!({"queue": "late", "gpus": 4}))
        .await;
    sleep(patience - Duration::from_secs(10)).await;
    let message = world.status("short").await.message;
    assert!(!message.contains("disruption budget"), "{message}");
    world.until_waiting("short", "disruption budget").await;

    sleep(30 * OVERRULED_AFTER).await;
    for job in ["first", "second"] {
        assert_untouched(&world, job).await;
    }
    world.budget("second", 1).await;
    world.until_attempt_runs("short", 1).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn the_refusals_of_the_api_server_count_too_and_other_pods_are_deleted_alike() {
    let world = lent().await;
    world.gang("guarded", 2, 4, "queue=borrower").await;
    for pod in ["guarded-0", "guarded-1"] {
        world.until_pod_phase(pod, "Running").await;
    }
    let stall = (world.server()).stall_watches(Match::all().resource("poddisruptionbudgets"));
    world.budget_by(names::GANG_LABEL, "guarded", 0).await;
    world
        .submit("entitled", json!({"queue": "owner", "gpus": 8}))
        .await;
    sleep(OVERRULED_AFTER - Duration::from_secs(1)).await;
    assert!(world.server().count(evictions()) > 1);
    assert_eq!(world.bound("guarded").await.len(), 2);

    world.until_attempt_runs("entitled", 1).await;
    for reason in ["Preempted", "BudgetOverruled"] {
        world.until_event(reason, "budget was overruled").await;
    }
    stall.lift();
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn the_budgets_of_several_victims_are_overruled_together() {
    let world = lent().await;
    for job in ["first", "second"] {
        world
            .run(job, json!({"queue": "borrower", "gpus": 4}))
            .await;
        world.budget(job, 0).await;
    }
    world
        .submit("entitled", json!({"queue": "owner", "gpus": 8}))
        .await;
    sleep(OVERRULED_AFTER + Duration::from_secs(10)).await;
    assert_eq!(world.status("entitled").await.phase, Phase::Running);
    assert_eq!(world.server().count(evictions()), 0);
    world.close().await;
}

//! A running job keeps its terms through an edit that the API server accepts and that does not decode.

use gpu_types::{GpuJob, Phase};
use kube::ResourceExt;
use reconcile_testkit::eventually;
use serde_json::{Value, json};

use crate::queues::gpus;
use crate::world::{World, gpu_node, reason};

crate::on_both_servers!(
    it_stays_charged,
    it_stays_charged_across_a_restart,
    it_can_be_preempted,
    it_can_be_preempted_after_a_restart,
    it_keeps_its_priority_across_a_restart,
    it_is_stopped_at_the_queues_time_limit,
    it_is_stopped_at_the_queues_time_limit_after_a_restart,
    it_is_charged_once_mended,
    it_is_charged_once_mended_under_a_new_leader,
    a_job_that_was_submitted_so_runs_and_is_charged_once_mended,
);

/// The port does not fit the 32 bits that Kubernetes' types give it.
fn unreadable_template() -> Value {
    let probe = json!({"tcpSocket": {"port": 3_000_000_000u32}});
    json!({"template": {"spec": {"containers": [{"readinessProbe": probe}]}}})
}

/// Runs the job `edited` on a node of `cards`, and then makes it unreadable.
async fn run_and_break(world: &World, cards: u32, spec: Value) {
    world.add(gpu_node("a", cards)).await;
    world.submit("edited", spec).await;
    world.until_phase("edited", Phase::Running).await;
    world.edit("edited", unreadable_template()).await;
    let read = world.api::<GpuJob>().get("edited").await;
    assert!(matches!(read, Err(kube::Error::SerdeError(_))), "{read:?}");
    world.until_jobs_seen().await;
}

async fn mend(world: &World) {
    world.edit("edited", json!({"template": null})).await;
    let job = world.api::<GpuJob>().get("edited").await.unwrap();
    let generation = job.metadata.generation;
    world
        .until("edited", |it| it.observed_generation == generation)
        .await;
}

async fn fill_the_limit_and_break(world: &World) {
    world.queue("default", json!({"limit": {"gpu": 7}})).await;
    run_and_break(world, 16, json!({"gpus": 7})).await;
}

async fn assert_the_limit_is_full(world: &World) {
    world.submit("more", json!({"gpus": 7})).await;
    world.assert_over_quota("more").await;
    world
        .until_queue("default", |it| {
            (gpus(&it.usage), it.running_jobs, it.waiting_jobs) == ("7", 1, 1)
        })
        .await;
}

async fn assert_its_end_frees_the_limit(world: &World) {
    assert_eq!(world.finish("edited").await.attempt, Some(1));
    world.until_attempt_runs("more", 1).await;
}

async fn it_stays_charged(world: &mut World) {
    fill_the_limit_and_break(world).await;
    assert_the_limit_is_full(world).await;
    mend(world).await;
    assert_its_end_frees_the_limit(world).await;
}

async fn it_stays_charged_across_a_restart(world: &mut World) {
    fill_the_limit_and_break(world).await;
    world.restart_operator().await;
    assert_the_limit_is_full(world).await;
    mend(world).await;
    assert_its_end_frees_the_limit(world).await;
}

async fn it_is_charged_once_mended(world: &mut World) {
    fill_the_limit_and_break(world).await;
    mend(world).await;
    assert_the_limit_is_full(world).await;
    assert_its_end_frees_the_limit(world).await;
}

async fn it_is_charged_once_mended_under_a_new_leader(world: &mut World) {
    fill_the_limit_and_break(world).await;
    world.restart_operator().await;
    world.until_jobs_seen().await;
    mend(world).await;
    assert_the_limit_is_full(world).await;
    assert_its_end_frees_the_limit(world).await;
}

async fn a_job_that_was_submitted_so_runs_and_is_charged_once_mended(world: &mut World) {
    world.add(gpu_node("a", 16)).await;
    world.queue("default", json!({"limit": {"gpu": 7}})).await;
    let mut spec = unreadable_template();
    spec["gpus"] = json!(7);
    world.submit("edited", spec).await;
    world.until("edited", |it| !it.message.is_empty()).await;
    mend(world).await;
    world.until_attempt_runs("edited", 1).await;
    assert_the_limit_is_full(world).await;
    assert_its_end_frees_the_limit(world).await;
}

async fn assert_it_is_preempted(world: &World) {
    let spec = json!({"gpus": 8, "priority": 1});
    world.submit("urgent", spec).await;
    world.until_attempt_runs("urgent", 1).await;
    mend(world).await;
    world.finish("urgent").await;
    world.until_attempt_runs("edited", 2).await;
    assert_eq!(world.status("edited").await.restarts.unwrap_or(0), 0);
}

async fn it_can_be_preempted(world: &mut World) {
    run_and_break(world, 8, json!({"gpus": 8})).await;
    assert_it_is_preempted(world).await;
}

async fn it_can_be_preempted_after_a_restart(world: &mut World) {
    run_and_break(world, 8, json!({"gpus": 8})).await;
    world.restart_operator().await;
    assert_it_is_preempted(world).await;
}

async fn it_keeps_its_priority_across_a_restart(world: &mut World) {
    run_and_break(world, 8, json!({"gpus": 8, "priority": 2})).await;
    let worker = world.pods("edited").await[0].uid();
    world.restart_operator().await;
    let spec = json!({"gpus": 8, "priority": 1});
    world.submit("lower", spec).await;
    let status = world.until_waiting("lower", "").await;
    assert_ne!(reason(&status, "Admitted"), "Preempting");
    mend(world).await;
    assert_eq!(world.finish("edited").await.attempt, Some(1));
    assert_eq!(world.pods("edited").await[0].uid(), worker);
}

/// The limit leaves the test time to make its edit first.
async fn run_under_a_time_limit_and_break(world: &World) {
    world.queue("default", json!({"maxTimeLimit": "15s"})).await;
    run_and_break(world, 8, json!({"gpus": 8})).await;
}

async fn assert_it_times_out(world: &World) {
    eventually("the worker to be stopped", async || {
        let pods = world.pods("edited").await;
        let runs = |pod| json!(pod)["status"]["phase"] == "Running";
        (!pods.iter().any(runs)).then_some(())
    })
    .await;
    world.edit("edited", json!({"template": null})).await;
    let status = world.until_phase("edited", Phase::Failed).await;
    assert_eq!(
        (reason(&status, "Failed"), status.attempt),
        ("TimedOut", Some(1))
    );
}

async fn it_is_stopped_at_the_queues_time_limit(world: &mut World) {
    run_under_a_time_limit_and_break(world).await;
    assert_it_times_out(world).await;
}

async fn it_is_stopped_at_the_queues_time_limit_after_a_restart(world: &mut World) {
    run_under_a_time_limit_and_break(world).await;
    world.restart_operator().await;
    assert_it_times_out(world).await;
}

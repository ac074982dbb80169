//! A namespace's pods are never charged to a queue that does not admit that namespace.

use gpu_types::{GpuJob, Phase, names};
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use reconcile_testkit::fresh_namespace;
use serde_json::json;

use crate::others::pod;
use crate::queues::gpus;
use crate::world::{World, gpu_node};

crate::on_both_servers!(
    an_orphaned_worker_cannot_name_another_teams_queue,
    an_orphaned_worker_cannot_name_it_to_a_new_leader,
    an_orphaned_worker_cannot_be_relabelled_into_it,
    a_pod_that_is_created_on_a_node_cannot_name_it,
);

/// Declares the queues `default` and `theirs`, and returns the only namespace that `theirs` admits.
async fn two_teams(world: &World) -> String {
    let theirs = fresh_namespace(&world.client).await.unwrap();
    world.add(gpu_node("a", 16)).await;
    world.queue("default", json!({"limit": {"gpu": 4}})).await;
    let spec = json!({"limit": {"gpu": 8}, "namespaces": [theirs]});
    world.queue("theirs", spec).await;
    theirs
}

/// Runs a job whose template has this queue label, deletes it with `--cascade=orphan`, and returns
/// the name of its worker.
async fn orphan_a_worker(world: &World, queue_label: Option<&str>) -> String {
    let mut spec = json!({"gpus": 4});
    if let Some(queue) = queue_label {
        spec["template"] = json!({"metadata": {"labels": {names::QUEUE_LABEL: queue}}});
    }
    world.submit("train", spec).await;
    let status = world.until_phase("train", Phase::Running).await;
    assert_eq!(status.queue.as_deref(), Some("default"));
    let worker = world.pods("train").await[0].name_any();

    let jobs = world.api::<GpuJob>();
    jobs.delete("train", &DeleteParams::orphan()).await.unwrap();
    // The garbage collector's part: disown the pod, then let the job go.
    let disown = json!({"metadata": {"ownerReferences": null}});
    world.patch_pod(&worker, disown).await;
    let (params, release) = (
        PatchParams::default(),
        Patch::Merge(json!({"metadata": {"finalizers": null}})),
    );
    jobs.patch("train", &params, &release).await.unwrap();
    worker
}

/// The other team can use all of its limit, and that is all that it is charged.
async fn assert_theirs_is_uncharged(world: &mut World, namespace: String) {
    world.until_pods_seen().await;
    let ours = std::mem::replace(&mut world.namespace, namespace);
    let spec = json!({"queue": "theirs", "gpus": 8});
    world.submit("rightful", spec).await;
    let status = world.until_placed_or_over_quota("rightful").await;
    assert!(status.placement.is_some(), "{}", status.message);
    world
        .until_queue("theirs", |it| {
            (gpus(&it.usage), it.running_jobs) == ("8", 1)
        })
        .await;
    world.namespace = ours;
}

/// The worker fills the limit of the queue that it was bound under, until it ends.
async fn assert_default_is_charged(world: &World, worker: &str) {
    world.submit("next", json!({})).await;
    world.assert_over_quota("next").await;
    world
        .until_queue("default", |it| {
            (gpus(&it.usage), it.waiting_jobs) == ("4", 1)
        })
        .await;
    world.end(worker, 0).await;
    world.until_attempt_runs("next", 1).await;
}

async fn an_orphaned_worker_cannot_name_another_teams_queue(world: &mut World) {
    let theirs = two_teams(world).await;
    let worker = orphan_a_worker(world, Some("theirs")).await;
    assert_theirs_is_uncharged(world, theirs).await;
    assert_default_is_charged(world, &worker).await;
}

async fn an_orphaned_worker_cannot_name_it_to_a_new_leader(world: &mut World) {
    let theirs = two_teams(world).await;
    let worker = orphan_a_worker(world, Some("theirs")).await;
    world.restart_operator().await;
    assert_theirs_is_uncharged(world, theirs).await;
    assert_default_is_charged(world, &worker).await;
}

async fn an_orphaned_worker_cannot_be_relabelled_into_it(world: &mut World) {
    let theirs = two_teams(world).await;
    let worker = orphan_a_worker(world, None).await;
    let label = json!({"metadata": {"labels": {names::QUEUE_LABEL: "theirs"}}});
    world.patch_pod(&worker, label).await;
    world.restart_operator().await;
    assert_theirs_is_uncharged(world, theirs).await;
    assert_default_is_charged(world, &worker).await;
}

async fn a_pod_that_is_created_on_a_node_cannot_name_it(world: &mut World) {
    let theirs = two_teams(world).await;
    let mut bound = pod("bound", 4, "queue=theirs");
    bound["spec"]["nodeName"] = json!("a");
    world.create(bound).await;
    assert_theirs_is_uncharged(world, theirs).await;
}

#[tokio::test(start_paused = true)]
async fn an_orphaned_worker_stays_under_its_queues_time_limit() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 4)).await;
    world.start_synced_operator().await;
    world.queue("default", json!({"maxTimeLimit": "15s"})).await;
    let worker = orphan_a_worker(&world, None).await;
    world.until_event("TimedOut", "15s").await;
    world.until_bound(&worker, 0).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn so_does_an_orphan_whose_only_record_is_its_queue() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 4)).await;
    world.start_synced_operator().await;
    world.queue("default", json!({"maxTimeLimit": "15s"})).await;
    let worker = orphan_a_worker(&world, None).await;
    world.kill_operator().await;
    let erase = json!({"metadata": {"annotations": {"gpucloud.dev/admission": null}}});
    world.patch_pod(&worker, erase).await;
    world.start_operator();
    world.until_event("TimedOut", "15s").await;
    world.until_bound(&worker, 0).await;
    world.close().await;
}

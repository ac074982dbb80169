//! A job's life: starting, ending, edits, deletion, and what the cluster does to its workers.

use std::time::Duration;

use gpu_types::{GpuJob, Phase};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, EvictParams, Patch, PatchParams};
use reconcile_core::conditions::is_true;
use reconcile_testkit::{Match, eventually};
use serde_json::json;
use tokio::time::sleep;

use crate::world::{World, gpu_node, reason};

crate::on_both_servers!(
    status_follows_the_pods_and_a_finished_job_never_runs_again,
    a_failed_worker_fails_the_job_and_frees_its_gpus,
    the_first_container_decides_success,
    changing_gpus_replaces_the_pods_and_keeps_the_jobs_turn,
    deleting_a_job_frees_its_gpus,
    a_job_made_again_under_its_name_gets_new_pods,
    an_orphaning_delete_leaves_the_pods,
    an_evicted_worker_restarts_the_gang,
    a_removed_node_moves_the_gang,
    a_finished_workers_pod_may_go_early,
    a_restarted_operator_leaves_running_jobs_alone,
);

async fn status_follows_the_pods_and_a_finished_job_never_runs_again(world: &mut World) {
    world
        .submit("train", json!({"gpus": 4, "workers": 2}))
        .await;
    let waiting = world.until_waiting("train", "").await;
    assert!(!is_true(&waiting.conditions, "Admitted") && !waiting.message.is_empty());
    assert!(world.pods("train").await.is_empty());

    world.add(gpu_node("a", 8)).await;
    let running = world
        .until("train", |status| is_true(&status.conditions, "Ready"))
        .await;
    assert_eq!(
        (running.phase, running.message.as_str()),
        (Phase::Running, "running 2 workers on a")
    );
    assert!(is_true(&running.conditions, "Admitted"));

    let done = world.finish("train").await;
    assert!(is_true(&done.conditions, "Complete") && !is_true(&done.conditions, "Ready"));

    world.edit("train", json!({"gpus": 1})).await;
    world.submit("next", json!({"gpus": 8})).await;
    world.finish("next").await;
    assert_eq!(world.status("train").await, done);
    assert_eq!(world.pods("train").await.len(), 2, "their logs stay");
}

async fn a_failed_worker_fails_the_job_and_frees_its_gpus(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .submit("train", json!({"gpus": 4, "workers": 2, "maxRestarts": 0}))
        .await;
    world.submit("next", json!({"gpus": 8})).await;
    world.until_phase("train", Phase::Running).await;
    let culprit = world.pods("train").await[1].name_any();
    world
        .kubelets
        .exit(&world.namespace, &culprit, 3)
        .await
        .unwrap();

    let failed = world.until_phase("train", Phase::Failed).await;
    assert_eq!(
        failed.message,
        format!("worker 1 (pod {culprit}) exited with code 3")
    );
    assert!(is_true(&failed.conditions, "Failed"));
    world.until_phase("next", Phase::Running).await;
    assert_eq!(world.pods("train").await.len(), 2, "their logs stay");
}

async fn the_first_container_decides_success(world: &mut World) {
    world.add(gpu_node("a", 1)).await;
    let containers = json!([{}, {"name": "a-sidecar", "image": "logs"}]);
    world
        .submit(
            "train",
            json!({"template": {"spec": {"containers": containers}}}),
        )
        .await;
    world.until_phase("train", Phase::Running).await;
    let pod = world.pods("train").await[0].name_any();
    world
        .kubelets
        .exit_container(&world.namespace, &pod, "worker", 0)
        .await
        .unwrap();
    world.until_phase("train", Phase::Succeeded).await;
    world.submit("next", json!({})).await;
    world.until_phase("next", Phase::Running).await;
    assert_eq!(world.pods("train").await.len(), 1, "its logs stay");
}

async fn changing_gpus_replaces_the_pods_and_keeps_the_jobs_turn(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.submit("train", json!({"gpus": 8})).await;
    world.until_attempt_runs("train", 1).await;
    world.submit("younger", json!({"gpus": 8})).await;
    world.until_waiting("younger", "").await;

    world.edit("train", json!({"gpus": 2})).await;
    world.until_attempt_runs("train", 2).await;
    let pods = world.pods("train").await;
    let limits: Vec<_> = pods
        .iter()
        .map(|pod| json!(pod)["spec"]["containers"][0]["resources"]["limits"].clone())
        .collect();
    assert_eq!(limits, [json!({"nvidia.com/gpu": "2"})]);
    assert_eq!(world.status("train").await.observed_generation, Some(2));
    assert!(world.pods("younger").await.is_empty());
}

async fn deleting_a_job_frees_its_gpus(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .submit("first", json!({"gpus": 2, "workers": 4}))
        .await;
    world.submit("second", json!({"gpus": 8})).await;
    world.until_phase("first", Phase::Running).await;
    world.until_waiting("second", "").await;
    world
        .api::<GpuJob>()
        .delete("first", &DeleteParams::default())
        .await
        .unwrap();
    world.until_phase("second", Phase::Running).await;
    world.until_no_pods("first").await;
}

async fn a_job_made_again_under_its_name_gets_new_pods(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.submit("train", json!({"gpus": 8})).await;
    world.until_phase("train", Phase::Running).await;
    let old = world.pods("train").await[0].uid();

    world.kill_operator().await;
    world
        .api::<GpuJob>()
        .delete("train", &DeleteParams::default())
        .await
        .unwrap();
    world.submit("train", json!({"gpus": 8})).await;
    world.start_operator();
    world.until_attempt_runs("train", 1).await;
    let pods = world.pods("train").await;
    assert!(pods.len() == 1 && pods[0].uid() != old);
}

async fn an_orphaning_delete_leaves_the_pods(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.submit("train", json!({"gpus": 4})).await;
    world.until_phase("train", Phase::Running).await;
    let pod = world.pods("train").await[0].name_any();

    // The garbage collector's part: disown the pod, then let the job go.
    let (jobs, params) = (world.api::<GpuJob>(), PatchParams::default());
    jobs.delete("train", &DeleteParams::orphan()).await.unwrap();
    world.submit("meanwhile", json!({"gpus": 4})).await;
    world.finish("meanwhile").await;
    world
        .api::<Pod>()
        .patch(
            &pod,
            &params,
            &Patch::Merge(json!({"metadata": {"ownerReferences": null}})),
        )
        .await
        .unwrap();
    jobs.patch(
        "train",
        &params,
        &Patch::Merge(json!({"metadata": {"finalizers": null}})),
    )
    .await
    .unwrap();

    world.submit("next", json!({"gpus": 8})).await;
    world.until_waiting("next", "").await;
    assert_eq!(
        world.pods("train").await[0].metadata.deletion_timestamp,
        None
    );
}

async fn an_evicted_worker_restarts_the_gang(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .submit("train", json!({"gpus": 2, "workers": 3}))
        .await;
    world.until_attempt_runs("train", 1).await;
    let victim = world.pods("train").await[1].name_any();
    world
        .api::<Pod>()
        .evict(&victim, &EvictParams::default())
        .await
        .unwrap();
    world.until_attempt_runs("train", 2).await;
    assert_eq!(world.nodes_of("train").await, ["a"; 3]);
}

async fn a_removed_node_moves_the_gang(world: &mut World) {
    world.add(gpu_node("lost", 8)).await;
    world
        .submit("train", json!({"gpus": 4, "workers": 2}))
        .await;
    world.until_attempt_runs("train", 1).await;
    world.add(gpu_node("spare", 8)).await;
    world
        .nodes()
        .delete("lost", &DeleteParams::default())
        .await
        .unwrap();
    world.until_attempt_runs("train", 2).await;
    assert_eq!(
        world
            .nodes_of("train")
            .await
            .iter()
            .filter(|node| *node == "spare")
            .count(),
        2
    );
}

async fn a_finished_workers_pod_may_go_early(world: &mut World) {
    world.add(gpu_node("a", 2)).await;
    world.submit("train", json!({"workers": 2})).await;
    world.until_phase("train", Phase::Running).await;
    let early = world.pods("train").await[0].name_any();
    world
        .kubelets
        .exit(&world.namespace, &early, 0)
        .await
        .unwrap();
    world
        .until("train", |status| {
            status.message.ends_with("1 of 2 workers succeeded")
        })
        .await;
    world
        .api::<Pod>()
        .delete(&early, &DeleteParams::default())
        .await
        .unwrap();

    world.kill_operator().await;
    world.start_operator();
    world.submit("other", json!({})).await;
    world.until_phase("other", Phase::Running).await;
    assert_eq!(world.finish("train").await.attempt, Some(1));
}

async fn a_restarted_operator_leaves_running_jobs_alone(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .submit("train", json!({"gpus": 3, "workers": 2}))
        .await;
    world.submit("waits", json!({"gpus": 4})).await;
    world.until_waiting("waits", "").await;
    world
        .until("train", |status| is_true(&status.conditions, "Ready"))
        .await;
    let version = async |world: &World| {
        world
            .api::<GpuJob>()
            .get("train")
            .await
            .unwrap()
            .resource_version()
    };
    let before = version(world).await;

    world.kill_operator().await;
    world.start_operator();
    world.submit("fits", json!({"gpus": 2})).await;
    world.until_phase("fits", Phase::Running).await;
    assert_eq!(version(world).await, before);
    assert!(world.pods("waits").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_job_costs_three_status_writes_and_an_idle_operator_writes_nothing() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.start_operator();
    let writes = Match::writes().client(&world.operator_name());
    world.submit("train", json!({})).await;
    world.finish("train").await;
    sleep(Duration::from_secs(60)).await;
    let written: Vec<_> = world
        .server()
        .requests(writes.clone())
        .into_iter()
        .map(|request| request.resource)
        .filter(|resource| resource != "events")
        .collect();
    assert_eq!(
        written,
        [
            "gpujobs/status",
            "pods",
            "pods/binding",
            "gpujobs/status",
            "gpujobs/status",
            // The finalizer goes once the status holds the outcome.
            "pods"
        ]
    );

    world.submit("runs", json!({"gpus": 8})).await;
    world.submit("waits", json!({"gpus": 8})).await;
    // Until the waiting job has its placeholder for autoscalers.
    sleep(Duration::from_secs(60)).await;
    world.server().clear_requests();
    sleep(Duration::from_secs(3 * 3600)).await;
    let mut written = world.server().requests(writes.clone());
    assert!(written.len() <= 3 * 60 + 1, "{}", written.len());
    written.retain(|it| it.resource != "gpuaccounts");
    assert!(written.is_empty(), "{written:?}");

    // With no pod on a GPU, the accounts rest too.
    world.finish("runs").await;
    world.finish("waits").await;
    sleep(Duration::from_secs(180)).await;
    world.server().clear_requests();
    sleep(Duration::from_secs(3 * 3600)).await;
    let written = world.server().requests(writes);
    assert!(written.is_empty(), "{written:?}");
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_stuck_on_a_dead_node_holds_the_job_up_only_for_a_while() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.add(gpu_node("lost", 8)).await;
    world.submit("train", json!({})).await;
    world.until_attempt_runs("train", 1).await;
    world.add(gpu_node("spare", 8)).await;
    world.kubelets.node_down("lost").await.unwrap();
    let stuck = world.pods("train").await[0].name_any();
    world
        .api::<Pod>()
        .delete(&stuck, &DeleteParams::default())
        .await
        .unwrap();

    let status = world.until("train", |it| it.message.contains(&stuck)).await;
    assert_eq!(reason(&status, "Ready"), "WorkersStopping");
    world.until_attempt_runs("train", 2).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_that_cannot_be_read_says_so_and_stops_no_other() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    let metadata = |name| json!({"name": name, "namespace": world.namespace});
    let kind = |mut job: serde_json::Value| {
        (job["apiVersion"], job["kind"]) = (json!("gpucloud.dev/v1"), json!("GpuJob"));
        job
    };
    let newer = json!({"phase": "Running", "placement": r#"{"v":9}"#});
    world.server().store_raw(
        "gpujobs",
        kind(json!({"metadata": metadata("broken"), "spec": {"image": "i", "gpus": "x"}})),
    );
    world.server().store_raw(
        "gpujobs",
        kind(json!({"metadata": metadata("newer"), "spec": {"image": "i"}, "status": newer})),
    );
    world.start_operator();

    world.submit("sound", json!({})).await;
    world.finish("sound").await;
    let status = world
        .until("newer", |status| status.message.contains("newer operator"))
        .await;
    assert_eq!(status.placement.as_deref(), Some(r#"{"v":9}"#));
    let resource = kube::api::ApiResource::erase::<GpuJob>(&());
    let raw = kube::Api::<kube::api::DynamicObject>::namespaced_with(
        world.client.clone(),
        &world.namespace,
        &resource,
    );
    let message = eventually("a message", async || {
        raw.get("broken").await.unwrap().data["status"]["message"]
            .as_str()
            .map(String::from)
    })
    .await;
    assert!(
        message.contains("cannot read this job") && message.contains("gpus"),
        "{message}"
    );
    world.close().await;
}

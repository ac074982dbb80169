//! Jobs beside the real kube-controller-manager: its quotas, its endpoints and its garbage collector.

use gpu_types::{GpuJob, Phase};
use k8s_openapi::api::core::v1::{Pod, ResourceQuota, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use reconcile_testkit::{ControlPlane, eventually};
use serde_json::json;

use crate::world::{World, gpu_node, reason};

/// One test, since a control plane takes long to start.
#[tokio::test]
async fn quotas_names_and_deletion_work_with_the_real_controllers() {
    let plane = ControlPlane::builder().controller_manager(&[]);
    let Some(plane) = plane.start_for_test().await else {
        return;
    };
    let mut world = World::on_own(&plane).await;
    world.add(gpu_node("a", 8)).await;
    world.start_synced_operator().await;
    a_quota_that_refuses_the_third_of_four_pods_leaves_none(&world).await;
    a_job_that_fills_its_quota_restarts_in_place(&world).await;
    each_worker_has_its_name_published(&world).await;
    a_job_waits_for_a_quota_that_another_has_used_up(&world).await;
    deleting_a_job_leaves_nothing(&world).await;
    world.close().await;
}

async fn allow_gpus(world: &World, gpus: u32) {
    let hard = json!({"requests.nvidia.com/gpu": gpus.to_string()});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}});
    let (quotas, params) = (world.api::<ResourceQuota>(), PatchParams::apply("test"));
    quotas
        .patch("team", &params, &Patch::Apply(quota))
        .await
        .unwrap();
    eventually("the quota to be in force", async || {
        let quota = json!(quotas.get("team").await.unwrap());
        (quota["status"]["hard"] == hard && quota["status"]["used"].is_object()).then_some(())
    })
    .await;
}

async fn a_quota_that_refuses_the_third_of_four_pods_leaves_none(world: &World) {
    allow_gpus(world, 2).await;
    world.submit("train", json!({"workers": 4})).await;
    let status = world.until_waiting("train", "exceeded quota").await;
    assert_eq!(reason(&status, "Admitted"), "PodRefused");
    assert!(status.attempt.is_some(), "it got past the dry run");
    world.until_no_pods("train").await;

    allow_gpus(world, 4).await;
    let status = world.until_phase("train", Phase::Running).await;
    assert_eq!(status.restarts, Some(0));
}

async fn a_job_that_fills_its_quota_restarts_in_place(world: &World) {
    let next = world.status("train").await.attempt.unwrap() + 1;
    let (pods, victim) = (world.api::<Pod>(), world.pods("train").await[0].name_any());
    pods.evict(&victim, &Default::default()).await.unwrap();
    world.until_attempt_runs("train", next).await;
    world.until_pods("train", 4).await;
}

async fn each_worker_has_its_name_published(world: &World) {
    eventually("an endpoint for each worker", async || {
        let slices = world.api::<EndpointSlice>().list(&Default::default()).await;
        let endpoints = slices.unwrap().into_iter().flat_map(|it| it.endpoints);
        let mut names: Vec<_> = endpoints.filter_map(|it| it.hostname).collect();
        names.sort();
        (names == ["train-0", "train-1", "train-2", "train-3"]).then_some(())
    })
    .await;
}

async fn a_job_waits_for_a_quota_that_another_has_used_up(world: &World) {
    world.submit("next", json!({"workers": 2})).await;
    let status = world.until_waiting("next", "exceeded quota").await;
    assert_eq!(status.phase, Phase::Pending);
    world.finish("train").await;
    world.until_phase("next", Phase::Running).await;
}

/// `next` runs, and `train` has finished.
async fn deleting_a_job_leaves_nothing(world: &World) {
    let (jobs, all) = (world.api::<GpuJob>(), Default::default());
    jobs.delete("train", &DeleteParams::foreground())
        .await
        .unwrap();
    jobs.delete("next", &DeleteParams::background())
        .await
        .unwrap();
    eventually("everything to go", async || {
        let left = [
            jobs.list(&all).await.unwrap().items.len(),
            world.api::<Pod>().list(&all).await.unwrap().items.len(),
            world.api::<Service>().list(&all).await.unwrap().items.len(),
            world
                .api::<EndpointSlice>()
                .list(&all)
                .await
                .unwrap()
                .items
                .len(),
        ];
        (left == [0; 4]).then_some(())
    })
    .await;
}

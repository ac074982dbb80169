//! The webhook and Kubernetes' own workloads, with the real kube-controller-manager.

use std::time::Duration;

use gpu_types::Phase;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use reconcile_testkit::{ControlPlane, eventually, fresh_namespace};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::cases::{self, object, template};
use crate::world::{World, gpu_node};

/// One test, since a control plane takes long to start.
#[tokio::test]
async fn one_label_brings_a_namespaces_pods_to_the_scheduler() {
    let plane = ControlPlane::builder().controller_manager(&[]);
    let Some(plane) = plane.start_for_test().await else {
        return;
    };
    let mut world = World::on_own(&plane).await;
    world.add(gpu_node("a", 8)).await;
    world.start_operator_with_webhook().await;
    world.manage_namespace().await;
    for mode in ["Indexed", "NonIndexed"] {
        preemption_spends_no_backoff_limit(&world, mode).await;
    }
    a_job_that_reaches_its_time_limit_ends(&world).await;
    a_pod_that_names_its_node_waits_in_its_queue(&world).await;
    only_a_container_with_gpus_can_see_cards(&world).await;
    only_managed_namespaces_depend_on_the_operator(&mut world).await;
    an_owner_that_may_not_be_read_gives_lone_pods(&mut world).await;
    world.close().await;
}

fn job(name: &str, mode: &str) -> Value {
    let spec = json!({"completionMode": mode, "parallelism": 2, "completions": 2, "backoffLimit": 0, "template": template(4)});
    object("batch/v1", "Job", name, spec)
}

async fn until_condition(world: &World, name: &str, kind: &str) -> Value {
    eventually(&format!("Job {name} to be {kind}"), async || {
        let status = json!(world.api::<Job>().get(name).await.unwrap().status);
        let has_it = status["conditions"]
            .as_array()?
            .iter()
            .any(|it| it["type"] == kind && it["status"] == "True");
        has_it.then_some(status)
    })
    .await
}

async fn preemption_spends_no_backoff_limit(world: &World, mode: &str) {
    let (name, urgent) = (mode.to_lowercase(), format!("urgent-{}", mode.len()));
    world.create(job(&name, mode)).await;
    world.until_bound(&name, 2).await;
    world
        .submit(&urgent, json!({"gpus": 8, "priority": 10}))
        .await;
    world.until_phase(&urgent, Phase::Running).await;
    world.finish(&urgent).await;
    world.until_bound(&name, 2).await;
    for pod in world.api::<Pod>().list(&Default::default()).await.unwrap() {
        if pod.name_any().starts_with(&name) {
            world.until_pod_phase(&pod.name_any(), "Running").await;
            world.end(&pod.name_any(), 0).await;
        }
    }
    let status = until_condition(world, &name, "Complete").await;
    assert_eq!(
        (&status["succeeded"], &status["failed"]),
        (&json!(2), &Value::Null)
    );
}

async fn a_job_that_reaches_its_time_limit_ends(world: &World) {
    let mut job = job("limited", "Indexed");
    job["spec"]["backoffLimit"] = json!(6);
    job["metadata"]["labels"] = json!({"kueue.x-k8s.io/max-exec-time-seconds": "2"});
    world.create(job).await;
    let status = until_condition(world, "limited", "Failed").await;
    assert!(status.to_string().contains("DeadlineExceeded"), "{status}");
}

fn pod(name: &str, gpus: u32) -> Pod {
    serde_json::from_value(object("v1", "Pod", name, template(gpus)["spec"].take())).unwrap()
}

async fn only_a_container_with_gpus_can_see_cards(world: &World) {
    let dry_run = PostParams {
        dry_run: true,
        field_manager: None,
    };
    let hidden = json!([{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]);
    for (gpus, variables) in [(0, hidden), (1, Value::Null)] {
        for scheduler in [None, Some("gpujob")] {
            let mut pod = pod("cuda", gpus);
            pod.spec.as_mut().unwrap().scheduler_name = scheduler.map(Into::into);
            let admitted = world.api::<Pod>().create(&dry_run, &pod).await.unwrap();
            let found = json!(admitted.spec.unwrap().containers[0].env);
            assert_eq!(found, variables, "{scheduler:?}");
        }
    }
}

async fn a_pod_that_names_its_node_waits_in_its_queue(world: &World) {
    world.queue("default", json!({"limit": {"gpu": 0}})).await;
    let mut pinned = pod("pinned", 1);
    let spec = pinned.spec.as_mut().unwrap();
    (spec.node_name, spec.scheduler_name) = (Some("b".into()), Some("other".into()));
    world.add(gpu_node("b", 8)).await;
    world
        .api::<Pod>()
        .create(&PostParams::default(), &pinned)
        .await
        .unwrap();
    world.until_told("pinned", "OverQuota", "").await;
    let queues = Api::<gpu_types::GpuQueue>::all(world.client.clone());
    queues
        .delete("default", &DeleteParams::default())
        .await
        .unwrap();
    assert_eq!(world.until_bound("pinned", 1).await, ["b"]);
}

fn daemon_set(name: &str, gpus: u32) -> Value {
    let mut pods = template(gpus);
    (pods["metadata"], pods["spec"]["restartPolicy"]) =
        (json!({"labels": {"app": name}}), json!("Always"));
    pods["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    object(
        "apps/v1",
        "DaemonSet",
        name,
        json!({"selector": {"matchLabels": {"app": name}}, "template": pods}),
    )
}

async fn only_managed_namespaces_depend_on_the_operator(world: &mut World) {
    world.kill_operator().await;
    // The server's connections end with their tasks.
    sleep(Duration::from_secs(1)).await;
    let (usual, other) = (
        PostParams::default(),
        fresh_namespace(&world.client).await.unwrap(),
    );
    let unmanaged = Api::<Pod>::namespaced(world.client.clone(), &other);
    let made = eventually("a pod", async || {
        unmanaged.create(&usual, &pod("p", 1)).await.ok()
    })
    .await;
    assert_eq!(
        made.spec.unwrap().scheduler_name.unwrap(),
        "default-scheduler"
    );
    let refused = world
        .api::<Pod>()
        .create(&usual, &pod("p", 1))
        .await
        .unwrap_err();
    assert!(
        refused.to_string().contains("failed calling webhook"),
        "{refused}"
    );

    let mut own = pod("own", 1);
    own.spec.as_mut().unwrap().scheduler_name = Some("gpujob".into());
    world.api::<Pod>().create(&usual, &own).await.unwrap();

    world.create(daemon_set("logs", 0)).await;
    eventually("the DaemonSet's pods", async || {
        let pods = world.api::<Pod>().list(&Default::default()).await.unwrap();
        pods.iter()
            .any(|it| it.name_any().starts_with("logs"))
            .then_some(())
    })
    .await;
    world.create(daemon_set("miner", 1)).await;
    world
        .until_event_on("DaemonSet", "FailedCreate", "GPUs are handed out by queues")
        .await;
}

async fn an_owner_that_may_not_be_read_gives_lone_pods(world: &mut World) {
    let roles = Api::<ClusterRole>::all(world.client.clone());
    let mut role = roles.get("gpujob-operator").await.unwrap();
    (role.rules.as_mut().unwrap()).retain(|it| it.api_groups != Some(vec!["kubeflow.org".into()]));
    roles
        .replace("gpujob-operator", &PostParams::default(), &role)
        .await
        .unwrap();
    world.settings.webhook = None;
    let _played = world
        .play(cases::pytorch_job().pods("w-a", |it| {
            it.manifest["spec"]["nodeSelector"] = json!({"no": "such"});
        }))
        .await;
    world.start_synced_operator().await;
    world.until_bound("w-b", 3).await;
    world
        .until_event_on(
            "PyTorchJob",
            "OwnerUnreadable",
            "list and watch pytorchjobs.kubeflow.org",
        )
        .await;
}

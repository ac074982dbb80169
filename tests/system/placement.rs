//! Where and when gangs are placed.

mod own_claims;
mod sharing;

use gpu_types::{Phase, manifest};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use reconcile_testkit::{NodeBuilder, eventually};
use serde_json::json;

use crate::world::{World, gpu_node, reason};

crate::on_both_servers!(
    jobs_start_in_the_order_of_arrival,
    a_job_too_large_for_the_cluster_says_so_and_blocks_no_one,
    other_schedulers_pods_count_for_every_resource,
    taints_and_node_selectors_are_honoured,
    a_waiting_jobs_numbers_stay_current,
    the_schedulers_scenario_of_segments_in_racks_gets_the_same_answer,
    workers_request_the_resource_of_the_cards_they_get,
    a_claim_that_waits_for_its_consumer_is_provisioned_before_binding,
);

async fn jobs_start_in_the_order_of_arrival(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .submit(
            "warm-up",
            json!({"gpus": 0, "template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}),
        )
        .await;
    world.until_phase("warm-up", Phase::Running).await;
    let order = ["z", "m", "x", "a"];
    for name in order {
        world.submit(name, json!({"workers": 5})).await;
    }
    for (turn, name) in order.iter().enumerate() {
        world.until_phase(name, Phase::Running).await;
        for later in &order[turn + 1..] {
            world.until_waiting(later, "").await;
            assert!(
                world.pods(later).await.is_empty(),
                "{later} holds nothing while it waits"
            );
        }
        world.finish(name).await;
    }
}

async fn a_job_too_large_for_the_cluster_says_so_and_blocks_no_one(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.submit("wide", json!({"gpus": 16})).await;
    world.submit("many", json!({"workers": 10_000})).await;
    world.submit("small", json!({})).await;
    world.finish("small").await;
    for (job, number) in [("wide", "16"), ("many", "10")] {
        let status = world
            .until(job, |status| reason(status, "Admitted") == "ExceedsCluster")
            .await;
        assert!(
            status.message.contains(number) && status.message.contains('8'),
            "{}",
            status.message
        );
    }
    world.add(gpu_node("large", 16)).await;
    world.until_phase("wide", Phase::Running).await;
}

async fn other_schedulers_pods_count_for_every_resource(world: &mut World) {
    let squatters = [
        ("gpus", gpu_node("gpus", 8), json!({"nvidia.com/gpu": 7})),
        ("cpu", gpu_node("cpu", 8), json!({"cpu": "62001m"})),
        ("memory", gpu_node("memory", 8), json!({"memory": "510Gi"})),
        ("pods", gpu_node("pods", 8).pods(1), json!({})),
    ];
    for (name, node, limits) in &squatters {
        world.add(node.clone()).await;
        world.occupy(name, name, limits.clone()).await;
    }
    // The operator may hear of the job before it hears of those pods; a new one lists them first.
    world.kill_operator().await;
    world.start_operator();
    for (name, ..) in squatters {
        world.submit(name, json!({"gpus": 2, "resources": {"limits": {"cpu": 2, "memory": "4Gi"}}, "workers": 1,
            "template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": name}}}})).await;
        world.until_waiting(name, "").await;
        world
            .kubelets
            .exit(&world.namespace, name, 0)
            .await
            .unwrap();
        assert_eq!(world.finish(name).await.attempt, Some(1));
    }
}

async fn taints_and_node_selectors_are_honoured(world: &mut World) {
    world
        .add(
            gpu_node("reserved", 8)
                .label("pool", "fast")
                .taint("team", "vision", "NoSchedule"),
        )
        .await;
    world.add(gpu_node("slow", 8).label("pool", "slow")).await;
    world.add(NodeBuilder::new("cpu")).await;
    let selector = json!({"pool": "fast"});
    let tolerations = json!([{"key": "team", "value": "vision"}]);
    world
        .submit(
            "stranger",
            json!({"template": {"spec": {"nodeSelector": selector}}}),
        )
        .await;
    world
        .submit(
            "member",
            json!({"template": {"spec": {"nodeSelector": selector, "tolerations": tolerations}}}),
        )
        .await;
    world.submit("plain", json!({})).await;
    world.submit("no-gpu", json!({"gpus": 0})).await;
    for (job, node) in [("member", "reserved"), ("plain", "slow"), ("no-gpu", "cpu")] {
        world.until_phase(job, Phase::Running).await;
        assert_eq!(world.nodes_of(job).await, [node]);
    }
    world.until_waiting("stranger", "team").await;
}

async fn a_waiting_jobs_numbers_stay_current(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.submit("four", json!({"gpus": 4})).await;
    world.submit("three", json!({"gpus": 3})).await;
    world.until_phase("three", Phase::Running).await;
    world.submit("six", json!({"workers": 6})).await;
    let before = world.until_waiting("six", "").await;
    world.finish("three").await;
    let after = world
        .until("six", |status| status.message != before.message)
        .await;
    assert!(after.message.contains('4'), "{}", after.message);
}

async fn the_schedulers_scenario_of_segments_in_racks_gets_the_same_answer(world: &mut World) {
    let text = include_str!("../../gpu-scheduler/tests/scenarios/topology-segments.yaml");
    let documents = manifest::parse("scenario", text).unwrap();
    let (jobs, cluster): (Vec<_>, Vec<_>) = documents.iter().partition(|it| it.kind() == "GpuJob");
    world.kill_operator().await;
    for object in cluster {
        world.create(object.value().clone()).await;
    }
    world.start_operator();

    let [placed, waiting] = jobs[..] else {
        panic!("the scenario has two jobs")
    };
    let answer = |job: &manifest::Document, key: &str| {
        job.value()["metadata"]["annotations"][key]
            .as_str()
            .unwrap()
            .to_owned()
    };
    world.create(placed.value().clone()).await;
    world.until_attempt_runs("segmented", 1).await;
    let nodes = world.nodes_of("segmented").await;
    let runs: Vec<_> = nodes
        .chunk_by(|a, b| a == b)
        .map(|run| format!("{}*{}", run[0], run.len()))
        .collect();
    assert_eq!(runs.join(" "), answer(placed, "test.gpucloud.dev/nodes"));

    world.create(waiting.value().clone()).await;
    let status = world.until_waiting("second", "").await;
    assert_eq!(
        format!("{}: {}", reason(&status, "Admitted"), status.message),
        answer(waiting, "test.gpucloud.dev/waits")
    );
}

async fn workers_request_the_resource_of_the_cards_they_get(world: &mut World) {
    world
        .add(NodeBuilder::new("a").resource("amd.com/gpu", 8).taint(
            "amd.com/gpu",
            "present",
            "NoSchedule",
        ))
        .await;
    world.submit("train", json!({"gpus": 2})).await;
    world.until_attempt_runs("train", 1).await;
    let pod = json!(world.pods("train").await[0]);
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"],
        json!({"amd.com/gpu": "2"})
    );
}

async fn a_claim_that_waits_for_its_consumer_is_provisioned_before_binding(world: &mut World) {
    world.add(gpu_node("a", 8).label("zone", "east")).await;
    world.add(gpu_node("b", 8).label("zone", "west")).await;
    let name = world.namespace.clone();
    let size = json!({"storage": "1Gi"});
    world
        .create(json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
            "provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": [{"matchLabelExpressions": [{"key": "zone", "values": ["west"]}]}],
        }))
        .await;
    world.create(json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"storageClassName": name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": size}},
    })).await;
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    world
        .submit("train", json!({"template": {"spec": {"volumes": volumes}}}))
        .await;

    let claims = world.api::<PersistentVolumeClaim>();
    let selected = async || {
        claims
            .get("data")
            .await
            .unwrap()
            .annotations()
            .get("volume.kubernetes.io/selected-node")
            .cloned()
    };
    assert_eq!(eventually("a selected node", selected).await, "b");
    assert_eq!(
        reason(&world.status("train").await, "Ready"),
        "WaitingForVolumes"
    );
    assert_eq!(world.nodes_of("train").await, [""]);

    // The provisioner's and the volume controller's part.
    world.create(json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {"capacity": size, "accessModes": ["ReadWriteOnce"], "csi": {"driver": "example.com", "volumeHandle": "1"}},
    })).await;
    let params = PatchParams::default();
    claims
        .patch(
            "data",
            &params,
            &Patch::Merge(json!({"spec": {"volumeName": name}})),
        )
        .await
        .unwrap();
    claims
        .patch_status(
            "data",
            &params,
            &Patch::Merge(json!({"status": {"phase": "Bound"}})),
        )
        .await
        .unwrap();
    world.until_attempt_runs("train", 1).await;
    assert_eq!(world.nodes_of("train").await, ["b"]);
}

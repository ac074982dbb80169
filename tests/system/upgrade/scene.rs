//! A cluster with jobs and pods in every state that leaves a record.
//!
//! Each queue has a node of the same name to itself, so that the states do not disturb one another.
//! Beside each record waits a job that would start if the record were lost.

use std::time::Duration;

use gpu_types::Phase;
use kube::ResourceExt;
use reconcile_testkit::eventually;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::others::{ownerless, pod};
use crate::queues::gpus;
use crate::world::{STOPS_IN, World, gpu_node};

/// The operator that stages this must have it as its `--usage-half-life`, so that recent use builds up.
pub const HALF_LIFE: Duration = Duration::from_secs(4);

/// Longer than any test, so that a pod that is told to stop stays until the test ends it.
pub const GRACE_SECONDS: u32 = 3600;

/// Each queue's usage, and how many of its gangs run.
pub const QUEUES: [(&str, &str, u32); 7] = [
    ("steady", "8", 4),
    ("backfill", "4", 1),
    ("contested", "4", 0),
    ("pods", "4", 0),
    ("flaky", "8", 1),
    ("heavy", "8", 1),
    ("light", "0", 0),
];

pub async fn stage(world: &World) {
    running_and_finished(world).await;
    reserved(world).await;
    preempting(world).await;
    preempting_pods(world).await;
    restarting(world).await;
    recent_use(world).await;
    for (queue, usage, running) in QUEUES {
        world
            .until_queue(queue, |it| {
                (gpus(&it.usage), it.running_jobs) == (usage, running)
            })
            .await;
    }
}

async fn queue_with_node(world: &World, name: &str, cards: u32, spec: Value) {
    let node = gpu_node(name, cards).label("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3");
    world.add(node).await;
    world.queue(name, spec).await;
}

fn keep_to(node: &str, pod: &mut Value) {
    pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node});
}

fn slow_to_stop() -> Value {
    json!({
        "metadata": {"annotations": {STOPS_IN: GRACE_SECONDS.to_string()}},
        "spec": {"terminationGracePeriodSeconds": GRACE_SECONDS},
    })
}

/// Submits a job for the node `pool`, in the queue of that name unless its spec names another.
async fn submit(world: &World, pool: &str, job: &str, mut spec: Value) {
    keep_to(pool, &mut spec["template"]);
    if spec["queue"].is_null() {
        spec["queue"] = json!(pool);
    }
    world.submit(job, spec).await;
}

async fn run(world: &World, pool: &str, job: &str, spec: Value) {
    submit(world, pool, job, spec).await;
    world.until_phase(job, Phase::Running).await;
}

/// Two pods of `gpus` each, named `NAME-0` and `NAME-1`.
fn gang(pool: &str, name: &str, gpus: u32, terms: &str) -> [Value; 2] {
    let terms = format!("queue={pool} gang={name} gang-size=2 {terms}");
    [0, 1].map(|at| {
        let mut pod = pod(&format!("{name}-{at}"), gpus, &terms);
        keep_to(pool, &mut pod);
        pod
    })
}

async fn run_pods(world: &World, pods: &[Value]) {
    for pod in pods {
        world.create(pod.clone()).await;
    }
    for pod in pods {
        let name = pod["metadata"]["name"].as_str().unwrap();
        world.until_pod_phase(name, "Running").await;
    }
}

async fn fail_first_worker(world: &World, job: &str) {
    let worker = world.pods(job).await[0].name_any();
    let exit = world.kubelets.exit(&world.namespace, &worker, 1);
    exit.await.unwrap();
}

async fn until_stopping(world: &World, prefix: &str, count: usize) {
    eventually(&format!("{count} stopping pods {prefix}*"), async || {
        let pods = world.all_pods().await;
        let pods = Vec::from_iter(pods.iter().filter(|it| it.name_any().starts_with(prefix)));
        let all_stop = (pods.iter()).all(|it| it.metadata.deletion_timestamp.is_some());
        (all_stop && pods.len() == count).then_some(())
    })
    .await;
}

/// Four gangs fill the queue's limit, on a node with room for more.
async fn running_and_finished(world: &World) {
    let spec = json!({"guarantee": {"gpu": 8}, "limit": {"gpu": 8}, "maxTimeLimit": "1d"});
    queue_with_node(world, "steady", 16, spec).await;
    submit(world, "steady", "succeeded", json!({"workers": 2})).await;
    world.finish("succeeded").await;
    run(world, "steady", "failed", json!({"maxRestarts": 0})).await;
    fail_first_worker(world, "failed").await;
    world.until_phase("failed", Phase::Failed).await;

    run(world, "steady", "running", json!({"workers": 2, "gpus": 2})).await;
    run(world, "steady", "shielded", json!({"preemptible": false})).await;
    run_pods(world, &gang("steady", "members", 1, "")).await;
    let mut notebook = ownerless(pod("notebook", 1, "queue=steady"));
    keep_to("steady", &mut notebook);
    run_pods(world, &[notebook]).await;
    submit(world, "steady", "waiting", json!({})).await;
    world.until_reason("waiting", "OverQuota").await;
}

async fn reserved(world: &World) {
    queue_with_node(world, "backfill", 8, json!({})).await;
    let limited = json!({"gpus": 4, "timeLimit": "10h"});
    run(world, "backfill", "in-the-way", limited).await;
    submit(world, "backfill", "reserved", json!({"gpus": 8})).await;
    let has_start = |it: &gpu_types::GpuJobStatus| it.expected_start.is_some();
    world.until("reserved", has_start).await;
    submit(world, "backfill", "behind", json!({"gpus": 4})).await;
    world.until_reason("behind", "Reserved").await;
}

async fn preempting(world: &World) {
    queue_with_node(world, "contested", 8, json!({})).await;
    let slow = json!({"gpus": 4, "template": slow_to_stop()});
    run(world, "contested", "victim", slow).await;
    let urgent = json!({"gpus": 8, "priority": 1});
    submit(world, "contested", "preemptor", urgent).await;
    world.until_reason("preemptor", "Preempting").await;
    world.until_waiting("victim", "/preemptor").await;
    until_stopping(world, "victim", 1).await;
    submit(world, "contested", "bystander", json!({"gpus": 4})).await;
    world.until_waiting("bystander", "").await;
}

async fn preempting_pods(world: &World) {
    queue_with_node(world, "pods", 8, json!({})).await;
    let low = gang("pods", "low", 2, "").map(|mut pod| {
        pod["metadata"]["annotations"][STOPS_IN] = json!(GRACE_SECONDS.to_string());
        pod["spec"]["terminationGracePeriodSeconds"] = json!(GRACE_SECONDS);
        pod
    });
    run_pods(world, &low).await;
    for pod in gang("pods", "high", 4, "priority=1") {
        world.create(pod).await;
    }
    until_stopping(world, "low", 2).await;
    world.until_told("high-1", "Preempting", "").await;
}

/// One worker has failed and gone, and the other is stopping.
async fn restarting(world: &World) {
    queue_with_node(world, "flaky", 8, json!({})).await;
    let spec = json!({"workers": 2, "gpus": 4, "template": slow_to_stop()});
    run(world, "flaky", "restarting", spec).await;
    submit(world, "flaky", "rival", json!({"gpus": 4})).await;
    world.until_waiting("rival", "").await;
    fail_first_worker(world, "restarting").await;
    world.until("restarting", |it| it.restarts == Some(1)).await;
    until_stopping(world, "restarting", 1).await;
}

/// The queues `heavy` and `light` share a node. Only recent use puts `newer` ahead of `older`.
async fn recent_use(world: &World) {
    queue_with_node(world, "heavy", 8, json!({})).await;
    world.queue("light", json!({})).await;
    run(world, "heavy", "hog", json!({"gpus": 8})).await;
    sleep(HALF_LIFE).await;
    submit(world, "heavy", "older", json!({"gpus": 8})).await;
    world.until_queue("heavy", |it| it.waiting_jobs == 1).await;
    // Creation times are in whole seconds.
    sleep(Duration::from_secs(2)).await;
    let light = json!({"gpus": 8, "queue": "light"});
    submit(world, "heavy", "newer", light).await;
    world.until_waiting("newer", "").await;
}

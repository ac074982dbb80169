//! What must hold once the new operator has the cluster that `scene` staged.

use std::collections::BTreeMap;
use std::time::Duration;

use gpu_types::{GpuJob, GpuJobStatus, GpuQueue, GpuQueueStatus, Phase};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::scene::{GRACE_SECONDS, QUEUES};
use crate::grace::LIMIT;
use crate::queues::gpus;
use crate::world::{World, gpu_node, reason};

/// The objects of the scene, by name.
pub struct Cluster {
    jobs: BTreeMap<String, GpuJobStatus>,
    pods: BTreeMap<String, Pod>,
    queues: BTreeMap<String, GpuQueueStatus>,
}

impl World {
    pub async fn all_pods(&self) -> Vec<Pod> {
        let pods = self.api::<Pod>().list(&Default::default()).await;
        pods.unwrap().items
    }
}

impl Cluster {
    pub async fn read(world: &World) -> Self {
        let all = Default::default();
        let jobs = world.api::<GpuJob>().list(&all).await.unwrap();
        let queues = Api::<GpuQueue>::all(world.client.clone());
        let queues = queues.list(&all).await.unwrap();
        let pods = world.all_pods().await.into_iter();
        Self {
            jobs: (jobs.into_iter())
                .map(|job| (job.name_any(), job.status.unwrap_or_default()))
                .collect(),
            pods: pods.map(|pod| (pod.name_any(), pod)).collect(),
            queues: (queues.into_iter())
                .map(|queue| (queue.name_any(), queue.status.unwrap_or_default()))
                .collect(),
        }
    }

    /// What a takeover must not change about a job. Messages and the form of records may change.
    fn job(&self, name: &str) -> Value {
        let status = &self.jobs[name];
        json!({
            "phase": status.phase,
            "attempt": status.attempt,
            "restarts": status.restarts,
            "queue": status.queue,
            "maxTimeLimit": status.max_time_limit,
            "preemptible": status.preemptible,
            "startTime": status.start_time,
            "completionTime": status.completion_time,
            "isPlaced": status.placement.is_some(),
            "hasReservation": status.reservation.is_some(),
        })
    }

    /// The same about the pods whose names start with `prefix`.
    fn pods(&self, prefix: &str) -> Vec<Value> {
        let facts = |pod: &Pod| {
            let spec = pod.spec.as_ref().unwrap();
            let deadline = pod.metadata.deletion_timestamp.as_ref();
            let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0);
            json!({
                "name": pod.metadata.name,
                "uid": pod.metadata.uid,
                "node": spec.node_name,
                "deletedAt": deadline.map(|it| it.0.as_second() - grace),
                "activeDeadlineSeconds": spec.active_deadline_seconds,
            })
        };
        let pods = self.pods.iter();
        let pods = pods.filter(|(name, _)| name.starts_with(prefix));
        pods.map(|(_, pod)| facts(pod)).collect()
    }

    fn recent_use(&self, queue: &str) -> f64 {
        let recent = self.queues[queue].recent_use.as_ref().unwrap();
        gpus(&recent.average).parse().unwrap()
    }
}

/// `before` is the cluster as the earlier release left it.
pub async fn check(world: &World, before: &Cluster) {
    until_taken_over(world).await;
    nothing_has_changed(world, before).await;
    only_victims_are_hastened(world).await;
    stopping_pods_end(world).await;
    each_record_is_carried_out(world).await;

    let after = Cluster::read(world).await;
    for job in ["running", "shielded", "succeeded", "failed"] {
        assert_eq!(after.job(job), before.job(job), "job {job}");
        assert_eq!(after.pods(job), before.pods(job));
    }
    assert_eq!(after.pods("members"), before.pods("members"));
    assert_eq!(world.finish("running").await.attempt, Some(1));
}

/// Returns once the new operator has placed a job, and has written every queue's status itself.
async fn until_taken_over(world: &World) {
    world.add(gpu_node("probe", 1)).await;
    world.queue("probe", json!({})).await;
    let on_its_node = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "probe"}}});
    let spec = json!({"queue": "probe", "template": on_its_node});
    world.submit("probe", spec).await;
    world.finish("probe").await;
    let jobs = world.api::<GpuJob>();
    jobs.delete("probe", &DeleteParams::default())
        .await
        .unwrap();
    world.until_no_pods("probe").await;
    if !world.is_real() {
        // Virtual time is free, so the operator's own timers get their chance to do harm.
        sleep(Duration::from_secs(45)).await;
    }

    let queues = Api::<GpuQueue>::all(world.client.clone());
    let harmless = Patch::Merge(json!({"spec": {"namespaces": [world.namespace]}}));
    for (name, usage, running) in QUEUES {
        let queue = queues.patch(name, &PatchParams::default(), &harmless).await;
        let generation = queue.unwrap().metadata.generation;
        let is_rewritten = |it: &GpuQueueStatus| it.observed_generation == generation;
        let status = world.until_queue(name, is_rewritten).await;
        assert_eq!(gpus(&status.usage), usage, "queue {name}");
        assert_eq!(status.running_jobs, running, "queue {name}");
    }
}

async fn nothing_has_changed(world: &World, before: &Cluster) {
    let now = Cluster::read(world).await;
    assert_eq!(now.pods(""), before.pods(""));
    for job in before.jobs.keys() {
        assert_eq!(now.job(job), before.job(job), "job {job}");
    }
    for (job, expected) in [
        ("waiting", "OverQuota"),
        ("behind", "Reserved"),
        ("preemptor", "Preempting"),
    ] {
        assert_eq!(reason(&now.jobs[job], "Admitted"), expected, "job {job}");
    }
    let start = |cluster: &Cluster| cluster.jobs["reserved"].expected_start.clone().unwrap();
    assert_eq!(start(&now), start(before));
    world.until_told("high-1", "Preempting", "").await;

    // With the default half-life of a day, eight cards add less than this in half an hour.
    let (was, is) = (before.recent_use("heavy"), now.recent_use("heavy"));
    assert!(was >= 3.0 && (is - was).abs() < 0.1, "{was}, then {is}");
}

async fn only_victims_are_hastened(world: &World) {
    for victim in ["victim", "low"] {
        world.until_grace(victim, LIMIT).await;
    }
    world.until_grace("restarting", GRACE_SECONDS.into()).await;
}

async fn stopping_pods_end(world: &World) {
    for pod in world.all_pods().await {
        if pod.metadata.deletion_timestamp.is_some() {
            let name = pod.name_any();
            let exit = world.kubelets.exit(&world.namespace, &name, 143);
            exit.await.unwrap();
        }
    }
    // Those of a cluster that was loaded from fixtures have been paused until now.
    for node in world.nodes().list(&Default::default()).await.unwrap() {
        world.kubelets.node_up(&node.name_any()).await.unwrap();
    }
}

async fn each_record_is_carried_out(world: &World) {
    let has_never_run = async |job| assert_eq!(world.status(job).await.attempt, None, "job {job}");

    world.until_attempt_runs("preemptor", 1).await;
    has_never_run("bystander").await;
    assert_eq!(world.until_bound("high", 2).await, ["pods"; 2]);

    world.until_attempt_runs("restarting", 2).await;
    assert_eq!(world.status("restarting").await.restarts, Some(1));
    assert_eq!(world.nodes_of("restarting").await, ["flaky"; 2]);
    has_never_run("rival").await;

    world.finish("hog").await;
    world.until_attempt_runs("newer", 1).await;
    has_never_run("older").await;

    world.finish("in-the-way").await;
    world.until_attempt_runs("reserved", 1).await;
    has_never_run("behind").await;

    has_never_run("waiting").await;
    world.end("notebook", 0).await;
    world.until_attempt_runs("waiting", 1).await;

    world.finish("preemptor").await;
    world.until_attempt_runs("victim", 2).await;
    let victim = world.status("victim").await;
    assert_eq!((victim.phase, victim.restarts), (Phase::Running, Some(0)));
}

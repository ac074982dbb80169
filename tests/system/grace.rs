//! No grace period keeps a preemptor waiting, or outlasts a queue's `maxTimeLimit`, by more than
//! `--max-eviction-grace`.

use std::time::Duration;

use gpu_types::{GpuJob, Phase};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::DeleteParams;
use reconcile_testkit::eventually;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::others::pod;
use crate::world::{STOPS_IN, World, gpu_node};

/// The flag's default, in seconds.
pub const LIMIT: i64 = 1800;
const ENDLESS: i64 = 1_000_000_000;

crate::on_both_servers!(
    a_victim_is_evicted_with_a_limited_grace_period,
    a_shrinking_job_is_too,
    no_pod_of_a_gang_gets_longer_than_its_own_grace_period,
    pods_that_stop_already_are_hastened_only_on_the_preemptors_nodes,
    so_are_those_elsewhere_that_fill_the_preemptors_limit,
    a_queues_time_limit_bounds_every_grace_period_but_a_services,
);

/// The template of a worker that has a huge grace period, and uses it.
pub fn endless() -> Value {
    json!({
        "metadata": {"annotations": {STOPS_IN: ENDLESS.to_string()}},
        "spec": {"terminationGracePeriodSeconds": ENDLESS},
    })
}

/// Another controller's pod that uses all of its grace period.
fn slow_pod(name: &str, gpus: u32, terms: &str, grace: i64) -> Value {
    let mut pod = pod(name, gpus, terms);
    pod["metadata"]["annotations"][STOPS_IN] = json!(ENDLESS.to_string());
    pod["spec"]["terminationGracePeriodSeconds"] = json!(grace);
    pod
}

impl World {
    async fn pods_named(&self, prefix: &str) -> Vec<Pod> {
        let mut pods = self
            .api::<Pod>()
            .list(&Default::default())
            .await
            .unwrap()
            .items;
        pods.retain(|pod| pod.name_any().starts_with(prefix));
        pods
    }

    /// Waits until the pods whose names start so are all being deleted with this grace period.
    pub async fn until_grace(&self, prefix: &str, seconds: i64) {
        let has_it = |pod: &Pod| pod.metadata.deletion_grace_period_seconds == Some(seconds);
        eventually(&format!("{prefix}* to have {seconds} s"), async || {
            let pods = self.pods_named(prefix).await;
            (!pods.is_empty() && pods.iter().all(has_it)).then_some(())
        })
        .await;
    }

    /// Has the pods whose names start so exit, which saves waiting for their grace period.
    pub async fn let_stop(&self, prefix: &str) {
        for pod in self.pods_named(prefix).await {
            self.kubelets
                .exit(&self.namespace, &pod.name_any(), 143)
                .await
                .unwrap();
        }
    }
}

async fn a_victim_is_evicted_with_a_limited_grace_period(world: &mut World) {
    world.add(gpu_node("a", 4)).await;
    world.add(gpu_node("b", 4)).await;
    // One of the two workers is not on the preemptor's node.
    world
        .run(
            "victim",
            json!({"workers": 2, "gpus": 4, "template": endless()}),
        )
        .await;
    world
        .submit("urgent", json!({"gpus": 4, "priority": 1}))
        .await;
    world.until_grace("victim", LIMIT).await;
    world.let_stop("victim").await;
    world.until_attempt_runs("urgent", 1).await;
}

async fn a_shrinking_job_is_too(world: &mut World) {
    world.add(gpu_node("a", 4)).await;
    world.add(gpu_node("b", 4)).await;
    let spec = json!({"workers": 2, "minWorkers": 1, "gpus": 4, "template": endless()});
    world.run("elastic", spec).await;
    world
        .submit("urgent", json!({"gpus": 4, "priority": 1}))
        .await;
    world.until_grace("elastic", LIMIT).await;
    world.let_stop("elastic").await;
    world.until_attempt_runs("urgent", 1).await;
    world.until_attempt_runs("elastic", 2).await;
    assert_eq!(world.status("elastic").await.preemptions, None);
}

async fn no_pod_of_a_gang_gets_longer_than_its_own_grace_period(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    for (name, grace) in [("long", ENDLESS), ("brief", 600)] {
        world
            .create(slow_pod(name, 4, "gang=g gang-size=2", grace))
            .await;
    }
    for name in ["long", "brief"] {
        world.until_pod_phase(name, "Running").await;
    }
    world
        .submit("urgent", json!({"gpus": 8, "priority": 1}))
        .await;
    world.until_grace("long", LIMIT).await;
    world.until_grace("brief", 600).await;
}

async fn pods_that_stop_already_are_hastened_only_on_the_preemptors_nodes(world: &mut World) {
    world.add(gpu_node("small", 1)).await;
    world.run("aside", json!({"template": endless()})).await;
    world.add(gpu_node("large", 8)).await;
    for job in ["suspended", "removed", "restarting"] {
        world
            .run(job, json!({"workers": 2, "template": endless()}))
            .await;
    }
    world.create(slow_pod("other", 2, "", 30)).await;
    world.until_pod_phase("other", "Running").await;

    for job in ["aside", "suspended"] {
        world.edit(job, json!({"suspend": true})).await;
    }
    let (pods, usual) = (world.api::<Pod>(), DeleteParams::default());
    world
        .api::<GpuJob>()
        .delete("removed", &usual)
        .await
        .unwrap();
    let worker = world.pods("restarting").await[0].name_any();
    pods.delete(&worker, &usual).await.unwrap();
    // A deletion may ask for more than the pod's own grace period.
    pods.delete("other", &usual.grace_period(ENDLESS as u32))
        .await
        .unwrap();
    let in_the_way = ["suspended", "removed", "restarting", "other"];
    for name in in_the_way {
        world.until_grace(name, ENDLESS).await;
    }

    world
        .submit("urgent", json!({"gpus": 8, "priority": 1}))
        .await;
    for name in in_the_way {
        world.until_grace(name, LIMIT).await;
        world.let_stop(name).await;
    }
    world.until_attempt_runs("urgent", 1).await;
    world.until_grace("aside", ENDLESS).await;
}

async fn so_are_those_elsewhere_that_fill_the_preemptors_limit(world: &mut World) {
    let eight = json!({"gpu": 8});
    world
        .queue("parent", json!({"guarantee": eight, "limit": eight}))
        .await;
    world
        .queue("owner", json!({"parent": "parent", "guarantee": eight}))
        .await;
    world.queue("sibling", json!({"parent": "parent"})).await;
    world.queue("stranger", json!({})).await;
    world.add(gpu_node("small", 5)).await;
    for (job, queue, gpus) in [("hog", "sibling", 4), ("aside", "stranger", 1)] {
        world
            .run(
                job,
                json!({"queue": queue, "gpus": gpus, "template": endless()}),
            )
            .await;
        world.edit(job, json!({"suspend": true})).await;
        world.until_grace(job, ENDLESS).await;
    }
    world.add(gpu_node("large", 8)).await;

    world
        .submit("entitled", json!({"queue": "owner", "gpus": 8}))
        .await;
    world.until_grace("hog", LIMIT).await;
    world.let_stop("hog").await;
    world.until_attempt_runs("entitled", 1).await;
    world.until_grace("aside", ENDLESS).await;
}

async fn a_queues_time_limit_bounds_every_grace_period_but_a_services(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.queue("default", json!({"maxTimeLimit": "1h"})).await;
    let mut replica = slow_pod("replica", 1, "", ENDLESS);
    replica["metadata"]["ownerReferences"][0]["kind"] = json!("StatefulSet");
    world.create(replica).await;
    world.until_pod_phase("replica", "Running").await;
    let pods = world.api::<Pod>();
    pods.delete("replica", &DeleteParams::default())
        .await
        .unwrap();

    world
        .create(slow_pod("late", 1, "time-limit=3s", ENDLESS))
        .await;
    world.run("suspended", json!({"template": endless()})).await;
    let worker = world.pods("suspended").await.remove(0).spec.unwrap();
    assert_eq!(worker.termination_grace_period_seconds, Some(LIMIT));
    world.edit("suspended", json!({"suspend": true})).await;
    world.until_grace("late", LIMIT).await;
    world.until_grace("suspended", LIMIT).await;
    world.until_grace("replica", ENDLESS).await;
}

#[tokio::test(start_paused = true)]
async fn a_peer_waits_as_long_as_the_flag_says_for_a_job_that_its_queue_has_stopped() {
    for end in ["timed out", "overstayed", "timed out under the last leader"] {
        let mut world = World::in_process().await;
        world.settings.max_eviction_grace = Duration::from_secs(300);
        world.start_operator();
        world.queue("default", json!({"maxTimeLimit": "1h"})).await;
        world.add(gpu_node("a", 8)).await;
        world
            .run("hog", json!({"gpus": 8, "template": endless()}))
            .await;
        world.submit("next", json!({"gpus": 8})).await;
        sleep(Duration::from_secs(1800)).await;
        if end == "overstayed" {
            world.crash("hog", 0, 1).await;
        }
        sleep(Duration::from_secs(1900)).await;
        if end == "timed out under the last leader" {
            world.restart_operator().await;
        }
        sleep(Duration::from_secs(190)).await;
        assert_eq!(world.status("next").await.attempt, None, "{end}");
        sleep(Duration::from_secs(30)).await;
        assert_eq!(world.status("next").await.phase, Phase::Running, "{end}");
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_guarantee_waits_as_long_as_the_flag_says_for_a_victim_or_a_job_that_has_ended() {
    for end in ["preempted", "timed out", "failed"] {
        let mut world = World::in_process().await;
        world.settings.max_eviction_grace = Duration::from_secs(300);
        world.start_operator();
        world.owner_and_borrower().await;
        world.add(gpu_node("large", 8)).await;
        let spec = json!({"queue": "borrower", "workers": 2, "gpus": 4, "maxRestarts": 0, "template": endless()});
        world.run("slow", spec).await;
        if end == "timed out" {
            world.edit("slow", json!({"timeLimit": "1s"})).await;
            world.until_phase("slow", Phase::Failed).await;
        } else if end == "failed" {
            world.end(&world.pods("slow").await[0].name_any(), 1).await;
            world.until("slow", |it| it.last_failure.is_some()).await;
        }
        world
            .submit("entitled", json!({"queue": "owner", "gpus": 8}))
            .await;
        sleep(Duration::from_secs(295)).await;
        assert_eq!(world.pods("slow").await.len(), 2, "{end}");
        assert_eq!(world.status("entitled").await.attempt, None);
        sleep(Duration::from_secs(15)).await;
        assert_eq!(
            world.status("entitled").await.phase,
            Phase::Running,
            "{end}"
        );
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_victim_whose_node_dies_waits_only_for_the_grace_period_that_it_got() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.add(gpu_node("a", 8)).await;
    world
        .run("victim", json!({"gpus": 8, "template": endless()}))
        .await;
    world
        .submit("urgent", json!({"gpus": 8, "priority": 1}))
        .await;
    world.until_grace("victim", LIMIT).await;
    world.kubelets.node_down("a").await.unwrap();
    world.add(gpu_node("b", 16)).await;
    sleep(Duration::from_secs(LIMIT as u64)).await;
    assert_eq!(world.status("victim").await.attempt, Some(1));
    world.until_attempt_runs("victim", 2).await;
    world.close().await;
}

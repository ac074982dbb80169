//! Queues: limits, access, status, suspension, time limits and backfill.

use std::time::Duration;

use futures::StreamExt;
use gpu_types::{GpuJobStatus, GpuQueue, GpuQueueStatus, Phase, names};
use http_body_util::{BodyStream, StreamBody};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use reconcile_core::{Manager, conditions};
use reconcile_testkit::{Match, eventually};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::{STOPS_IN, World, gpu_node, reason};

crate::on_both_servers!(
    a_limit_holds_while_the_caches_lag,
    a_queue_takes_jobs_only_from_its_namespaces,
    a_broken_or_deleted_queue_harms_no_running_job,
    suspension_stops_a_job_and_holds_up_a_queue,
    edits_of_policy_restart_nothing,
    a_limit_binds_a_job_that_waited_for_its_old_workers,
    a_time_limit_fails_the_job,
    only_jobs_that_end_in_time_fill_a_reserved_gap,
);

impl World {
    pub fn queues(&self) -> Api<GpuQueue> {
        Api::all(self.client.clone())
    }

    /// Creates or replaces a queue, and waits until the operator has seen it.
    pub async fn queue(&self, name: &str, spec: Value) -> GpuQueueStatus {
        let queue = json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuQueue", "spec": spec, "metadata": {"name": name}});
        let (queues, params) = (self.queues(), PatchParams::apply("test"));
        let queue = queues.patch(name, &params, &Patch::Apply(queue)).await;
        let generation = queue.unwrap().metadata.generation;
        self.until_queue(name, |status| status.observed_generation == generation)
            .await
    }

    pub async fn until_queue(
        &self,
        name: &str,
        accept: impl Fn(&GpuQueueStatus) -> bool,
    ) -> GpuQueueStatus {
        eventually(&format!("the status of queue {name}"), async || {
            self.queues()
                .get(name)
                .await
                .unwrap()
                .status
                .filter(&accept)
        })
        .await
    }

    /// Waits until the job waits for this reason, and returns its message.
    pub async fn until_reason(&self, job: &str, expected: &str) -> String {
        self.until(job, |status| reason(status, "Admitted") == expected)
            .await
            .message
    }

    pub async fn until_placed_or_over_quota(&self, job: &str) -> GpuJobStatus {
        self.until(job, |status| {
            status.attempt.is_some() || reason(status, "Admitted") == "OverQuota"
        })
        .await
    }

    /// Waits for the answer to a new job, which must be that its queue has no room.
    pub async fn assert_over_quota(&self, job: &str) {
        let status = self.until_placed_or_over_quota(job).await;
        assert_eq!(status.attempt, None, "job {job} was placed over the limit");
    }
}

pub fn gpus(
    amounts: &std::collections::BTreeMap<
        String,
        k8s_openapi::apimachinery::pkg::api::resource::Quantity,
    >,
) -> &str {
    amounts.get("gpu").map_or("0", |amount| &amount.0)
}

/// A client whose watches tell everything a second late.
fn lagging(client: Client) -> Client {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let client = client.clone();
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|it| it.contains("watch=true"));
        let lag = Duration::from_secs(is_watch.into());
        async move {
            let late = move |frame| async move {
                sleep(lag).await;
                frame
            };
            let response = client.send(request).await?;
            let body = |body| StreamBody::new(BodyStream::new(body).map(late).buffered(1000));
            Ok::<_, kube::Error>(response.map(body))
        }
    });
    Client::new(service, "default")
}

async fn a_limit_holds_while_the_caches_lag(world: &mut World) {
    world.kill_operator().await;
    let mut manager = Manager::new(gpujob_operator::NAME, lagging(world.client.clone()));
    gpujob_operator::install(&mut manager, Default::default());
    let operator = tokio::spawn(manager.run_until(std::future::pending()));
    world.add(gpu_node("a", 16)).await;
    world.queue("team", json!({"limit": {"gpu": 6}})).await;
    world
        .submit("running", json!({"queue": "team", "gpus": 4}))
        .await;
    world.until_phase("running", Phase::Running).await;

    for job in ["first", "second"] {
        world.submit(job, json!({"queue": "team", "gpus": 2})).await;
    }
    world.until_phase("first", Phase::Running).await;
    let message = world.until_reason("second", "OverQuota").await;
    assert!(message.contains("team"), "{message}");
    let status = world
        .until_queue("team", |it| (it.running_jobs, it.waiting_jobs) == (2, 1))
        .await;
    assert_eq!((gpus(&status.usage), gpus(&status.borrowed)), ("6", "6"));
    assert_eq!(world.status("second").await.attempt, None);

    world.finish("first").await;
    world.until_attempt_runs("second", 1).await;
    operator.abort();
}

async fn a_queue_takes_jobs_only_from_its_namespaces(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    let selector = json!({"matchLabels": {"team": "vision"}});
    world
        .queue(
            "vision",
            json!({"namespaces": ["other"], "namespaceSelector": selector}),
        )
        .await;
    world.submit("named", json!({"queue": "vision"})).await;
    world.submit("unnamed", json!({})).await;
    let message = world.until_reason("named", "QueueForbidden").await;
    assert!(message.contains(&world.namespace), "{message}");
    let message = world.until_reason("unnamed", "QueueNotFound").await;
    assert!(message.contains("default"), "{message}");

    let labels = json!({"metadata": {"labels": {"team": "vision", names::QUEUE_LABEL: "vision"}}});
    let namespaces = Api::<Namespace>::all(world.client.clone());
    namespaces
        .patch(
            &world.namespace,
            &PatchParams::default(),
            &Patch::Merge(labels),
        )
        .await
        .unwrap();
    for job in ["named", "unnamed"] {
        let status = world.until_phase(job, Phase::Running).await;
        assert_eq!(status.queue.as_deref(), Some("vision"));
    }
}

async fn a_broken_or_deleted_queue_harms_no_running_job(world: &mut World) {
    let is_ready = |status: &GpuQueueStatus| conditions::is_true(&status.conditions, "Ready");
    world.add(gpu_node("a", 8)).await;
    assert!(is_ready(
        &world.queue("team", json!({"guarantee": {"gpu": 4}})).await
    ));
    world
        .submit("old", json!({"queue": "team", "gpus": 4}))
        .await;
    world.until_phase("old", Phase::Running).await;

    let status = world
        .queue("team", json!({"parent": "org", "guarantee": {"gpu": 4}}))
        .await;
    assert!(
        !is_ready(&status) && status.message.contains("org"),
        "{status:?}"
    );
    world.submit("new", json!({"queue": "team"})).await;
    world.until_reason("new", "InvalidQueue").await;
    let status = world.queue("org", json!({"parent": "team"})).await;
    assert!(
        !is_ready(&status) && status.message.contains("team"),
        "{status:?}"
    );
    let status = world
        .queue("org", json!({"guarantee": {"gpu": 2}, "limit": {"gpu": 2}}))
        .await;
    let ready = conditions::find(&status.conditions, "Ready").unwrap();
    assert_eq!(ready.reason, "OverPromised");

    world
        .queues()
        .delete("team", &DeleteParams::default())
        .await
        .unwrap();
    world.until_reason("new", "QueueNotFound").await;
    world.kill_operator().await;
    world.start_operator();
    world.queue("team", json!({"limit": {"gpu": 4}})).await;
    world.until_reason("new", "OverQuota").await;
    assert_eq!(world.finish("old").await.attempt, Some(1));
    world.finish("new").await;
}

async fn suspension_stops_a_job_and_holds_up_a_queue(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.queue("default", json!({})).await;
    world.submit("older", json!({"gpus": 8})).await;
    world.until_phase("older", Phase::Running).await;
    world.queue("default", json!({"suspend": true})).await;
    world.submit("newer", json!({"gpus": 8})).await;
    world.until_reason("newer", "QueueSuspended").await;
    assert_eq!(world.status("older").await.phase, Phase::Running);

    world.edit("older", json!({"suspend": true})).await;
    world
        .until("older", |it| {
            conditions::is_true(&it.conditions, "Suspended")
        })
        .await;
    world.until_no_pods("older").await;
    world.edit("older", json!({"suspend": false})).await;
    world.until_reason("older", "QueueSuspended").await;

    world.queue("default", json!({})).await;
    world.until_attempt_runs("older", 2).await;
    let status = world.status("older").await;
    assert_eq!(
        (reason(&status, "Suspended"), status.restarts.unwrap_or(0)),
        ("Resumed", 0)
    );
    assert_eq!(world.status("newer").await.attempt, None);
}

async fn edits_of_policy_restart_nothing(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.queue("first", json!({"guarantee": {"gpu": 4}})).await;
    world.queue("second", json!({})).await;
    world
        .submit("train", json!({"queue": "first", "gpus": 4}))
        .await;
    world.until_phase("train", Phase::Running).await;
    let pod = world.pods("train").await[0].uid();

    let edit = json!({"queue": "second", "priority": 5, "preemptible": false, "timeLimit": "9h", "checkpointInterval": "10m", "maxRestarts": 0, "ttlAfterFinished": "1d"});
    world.edit("train", edit).await;
    let status = world
        .until("train", |it| it.observed_generation == Some(2))
        .await;
    assert_eq!((status.phase, status.attempt), (Phase::Running, Some(1)));
    assert_eq!(
        (status.queue.as_deref(), status.preemptible),
        (Some("first"), Some(false))
    );
    assert_eq!(world.pods("train").await[0].uid(), pod);

    world.edit("train", json!({"timeLimit": "1s"})).await;
    let status = world.until_phase("train", Phase::Failed).await;
    assert_eq!(reason(&status, "Failed"), "TimedOut");
}

async fn a_limit_binds_a_job_that_waited_for_its_old_workers(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.queue("team", json!({})).await;
    let slow = json!({"metadata": {"annotations": {STOPS_IN: "10"}}});
    let spec = json!({"queue": "team", "gpus": 2, "template": slow});
    world.submit("train", spec).await;
    world.until_phase("train", Phase::Running).await;
    world.edit("train", json!({"gpus": 4})).await;
    world.until_waiting("train", "spec has changed").await;
    sleep(Duration::from_secs(2)).await;
    world.queue("team", json!({"limit": {"gpu": 2}})).await;
    world.until_reason("train", "OverQuota").await;
}

async fn a_time_limit_fails_the_job(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.queue("default", json!({"maxTimeLimit": "4s"})).await;
    world.submit("greedy", json!({"timeLimit": "1h"})).await;
    world.submit("silent", json!({})).await;
    world.until_reason("greedy", "TimeLimitTooLong").await;
    world.until("silent", |it| it.start_time.is_some()).await;
    world.kill_operator().await;
    world.start_operator();

    let status = world.until_phase("silent", Phase::Failed).await;
    assert_eq!(
        (reason(&status, "Failed"), status.attempt),
        ("TimedOut", Some(1))
    );
    let ran = status
        .completion_time
        .unwrap()
        .0
        .duration_since(status.start_time.unwrap().0);
    assert!(ran.as_secs() >= 4, "{ran}");
    world.submit("next", json!({"gpus": 8})).await;
    world.until("next", |it| it.start_time.is_some()).await;
}

async fn only_jobs_that_end_in_time_fill_a_reserved_gap(world: &mut World) {
    for node in ["a", "b"] {
        world.add(gpu_node(node, 8)).await;
    }
    world
        .submit("running", json!({"gpus": 8, "timeLimit": "1h"}))
        .await;
    let started = world
        .until_phase("running", Phase::Running)
        .await
        .start_time
        .unwrap();
    world
        .submit("large", json!({"gpus": 8, "workers": 2}))
        .await;
    let status = world.until("large", |it| it.expected_start.is_some()).await;
    let wait = status
        .expected_start
        .unwrap()
        .0
        .duration_since(started.0)
        .as_secs();
    assert!(
        (3600..=3631).contains(&wait),
        "the limit and the grace period, not {wait}"
    );

    world.kill_operator().await;
    world.submit("long", json!({"timeLimit": "90m"})).await;
    world.submit("endless", json!({})).await;
    world.submit("short", json!({"timeLimit": "30m"})).await;
    world.start_operator();
    world.until_phase("short", Phase::Running).await;
    for job in ["long", "endless"] {
        let message = world.until_reason(job, "Reserved").await;
        assert!(message.contains("large"), "{message}");
    }

    world.finish("short").await;
    world.finish("running").await;
    let status = world.until_phase("large", Phase::Running).await;
    assert_eq!((status.expected_start, status.reservation), (None, None));
    assert_eq!(world.status("long").await.attempt, None);
}

#[tokio::test(start_paused = true)]
async fn recent_use_outlives_a_restart_without_being_written_while_nothing_changes() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.add(gpu_node("a", 8)).await;
    for queue in ["heavy", "light"] {
        world.queue(queue, json!({})).await;
    }
    world
        .submit("hog", json!({"queue": "heavy", "gpus": 8}))
        .await;
    world.until_phase("hog", Phase::Running).await;
    sleep(Duration::from_secs(60)).await;
    world.server().clear_requests();
    sleep(Duration::from_secs(6 * 3600)).await;
    let mut written = (world.server()).requests(Match::writes().client(&world.operator_name()));
    written.retain(|it| it.resource != "gpuaccounts");
    assert!(written.is_empty(), "{written:?}");

    world.kill_operator().await;
    world
        .submit("older", json!({"queue": "heavy", "gpus": 8}))
        .await;
    sleep(Duration::from_secs(5)).await;
    world
        .submit("newer", json!({"queue": "light", "gpus": 8}))
        .await;
    let hog = world.pods("hog").await[0].name_any();
    world
        .kubelets
        .exit(&world.namespace, &hog, 0)
        .await
        .unwrap();
    sleep(Duration::from_secs(5)).await;
    world.start_operator();
    world.until_attempt_runs("newer", 1).await;
    assert_eq!(world.status("older").await.attempt, None);

    // Eight cards for a quarter of the half-life.
    let status = world.until_queue("heavy", |it| it.waiting_jobs == 1).await;
    let average: f64 = gpus(&status.recent_use.unwrap().average).parse().unwrap();
    assert!(
        (average - 8.0 * (1.0 - 0.5f64.powf(0.25))).abs() < 0.02,
        "{average}"
    );
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_cannot_be_honoured_is_no_way_out_of_a_queue() {
    for edit in [
        json!({"timeLimit": "1s1h"}),
        json!({"env": [{"name": "GPUJOB_RANK"}]}),
    ] {
        let mut world = World::in_process().await;
        world.start_operator();
        world.add(gpu_node("a", 8)).await;
        world.queue("default", json!({"limit": {"gpu": 4}})).await;
        world.submit("edited", json!({"gpus": 4})).await;
        world.until_phase("edited", Phase::Running).await;
        world.edit("edited", edit).await;
        world.kill_operator().await;
        world.start_operator();

        world.submit("more", json!({})).await;
        world.until_reason("more", "OverQuota").await;
        world.edit("more", json!({"priority": 1})).await;
        world.until_attempt_runs("more", 1).await;
        world.until_reason("edited", "InvalidJob").await;
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_charges_the_stopping_workers_of_a_job_that_stays_out_of_the_queue() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.add(gpu_node("a", 8)).await;
    world.queue("default", json!({"limit": {"gpu": 4}})).await;
    let slow = json!({"metadata": {"annotations": {STOPS_IN: "25"}}});
    world
        .submit("old", json!({"gpus": 4, "template": slow}))
        .await;
    world.until_phase("old", Phase::Running).await;
    world.edit("old", json!({"suspend": true})).await;
    world.until("old", |it| it.placement.is_none()).await;
    world.kill_operator().await;
    world.edit("old", json!({"timeLimit": "1s1h"})).await;
    world.start_operator();

    world.submit("new", json!({})).await;
    world.until_reason("new", "OverQuota").await;
    world.until_attempt_runs("new", 1).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_charges_what_is_left_of_a_job_that_broke_and_was_edited() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.add(gpu_node("a", 16)).await;
    world.queue("default", json!({"limit": {"gpu": 8}})).await;
    let slow = json!({"metadata": {"annotations": {STOPS_IN: "25"}}});
    let spec = json!({"gpus": 4, "workers": 2, "template": slow});
    world.submit("old", spec).await;
    world.until_phase("old", Phase::Running).await;
    world.kill_operator().await;
    let (pods, lost) = (world.api::<Pod>(), world.pods("old").await[0].name_any());
    let at_once = DeleteParams::default().grace_period(0);
    pods.delete(&lost, &at_once).await.unwrap();
    world
        .edit("old", json!({"timeLimit": "1s1h", "gpus": 1}))
        .await;
    world.submit("new", json!({"gpus": 8})).await;
    world.start_operator();

    world.until_reason("new", "OverQuota").await;
    world.until_attempt_runs("new", 1).await;
    world.close().await;
}

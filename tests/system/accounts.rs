//! What the accounts and their counters say, and what they cost.

use std::collections::BTreeMap;
use std::time::Duration;

use gpu_types::names::{QUEUE_LABEL, submitter_key};
use gpu_types::{AccountKey, GpuAccount, Phase, Usage};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{Api, ResourceExt};
use reconcile_core::{Election, Manager, Monitor};
use reconcile_testkit::{Fault, Match, eventually};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::{RUNS_FOR, STARTS_IN, World, gpu_node};

/// Long enough for what has ended to be booked, even across midnight.
const BOOKED_WITHIN: Duration = Duration::from_secs(140);

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

async fn add_node(world: &World, name: &str, gpu_type: &str) {
    let node = gpu_node(name, 8).label("nvidia.com/gpu.product", gpu_type);
    world.add(node).await;
}

async fn add_queue(world: &World, name: &str, spec: Value) {
    let queue = json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuQueue", "metadata": {"name": name}, "spec": spec});
    world.create(queue).await;
}

/// A job that is named after its user, and succeeds after so many seconds.
async fn submit(world: &World, user: &str, seconds: u64, mut spec: Value) {
    spec["image"] = "train:1".into();
    spec["template"] = json!({"metadata": {"annotations": {RUNS_FOR: seconds.to_string()}}});
    let metadata = json!({"name": user, "annotations": {submitter_key("GpuJob"): user}});
    let job = json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "metadata": metadata, "spec": spec});
    world.create(job).await;
    world
        .until(user, |it| it.observed_generation.is_some())
        .await;
}

async fn accounts(world: &World) -> Vec<GpuAccount> {
    let all = Api::<GpuAccount>::all(world.client.clone());
    all.list(&Default::default()).await.unwrap().items
}

async fn by_user(world: &World) -> BTreeMap<String, Usage> {
    let mut users = BTreeMap::<_, Usage>::new();
    for entry in accounts(world)
        .await
        .into_iter()
        .flat_map(|it| it.spec.entries)
    {
        if entry.key.namespace == world.namespace {
            *users.entry(entry.key.user).or_default() += entry.usage;
        }
    }
    users
}

/// Asserts the seconds that were guaranteed, borrowed, preempted and failed, for a user who had so many `gpus`.
#[track_caller]
fn assert_seconds(usage: Usage, gpus: f64, expected: [u64; 4]) {
    let found = [
        usage.guaranteed,
        usage.borrowed,
        usage.lost_to_preemption,
        usage.lost_to_failure,
    ];
    let found = found.map(|it| it as f64 / 1000.0 / gpus);
    // A pod takes a moment to start and to stop, and each of its two times is a whole second.
    let is_near = |(found, expected): (&f64, u64)| (found - expected as f64).abs() <= 2.0;
    assert!(
        found.iter().zip(expected).all(is_near),
        "{found:?}, not {expected:?}"
    );
}

fn sum_of(monitor: &Monitor, name: &str, label: &str) -> f64 {
    let page = monitor.metrics();
    let series =
        (page.lines()).filter(|it| it.starts_with(&format!("{name}{{")) && it.contains(label));
    series
        .map(|it| it.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

#[tokio::test(start_paused = true)]
async fn cards_count_while_an_image_is_pulled_though_no_container_ever_runs() {
    let mut world = World::in_process().await;
    add_node(&world, "a", "NVIDIA-A100").await;
    world.start_operator();
    let template = json!({"metadata": {"annotations": {STARTS_IN: "500"}}});
    let spec = json!({"gpus": 8, "timeLimit": "50s", "template": template});
    world.submit("slow", spec).await;
    world.until_phase("slow", Phase::Failed).await;
    sleep(BOOKED_WITHIN).await;
    let usage = by_user(&world).await.into_values().next().unwrap();
    let seconds = usage.held() / 1000 / 8;
    assert!((49..=52).contains(&seconds), "{seconds}");
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_guarantee_by_type_covers_only_that_type_and_the_counters_agree() {
    let mut world = World::in_process().await;
    add_node(&world, "a", "NVIDIA-A100").await;
    add_node(&world, "h", "NVIDIA-H100").await;
    add_queue(&world, "team", json!({"guarantee": {"gpu/H100": 4}})).await;
    let monitor = world.start_operator();
    let job =
        |gpus: u32, gpu_type: &str| json!({"queue": "team", "gpus": gpus, "gpuTypes": [gpu_type]});
    submit(&world, "ada", 1000, job(8, "H100")).await;
    submit(&world, "bo", 400, job(2, "A100")).await;
    submit(&world, "cy", 200, job(4, "H100")).await;
    pass(30).await;
    let pod = r#"queue="team",workload_namespace="NS",user="bo",type="A100",workload_pod="#;
    assert_eq!(
        sum_of(
            &monitor,
            "gpujob_pod_gpus",
            &pod.replace("NS", &world.namespace)
        ),
        2.0
    );
    assert_eq!(
        sum_of(&monitor, "gpujob_queue_guarantee", r#"resource="gpu""#),
        4.0
    );
    pass(1200).await;
    sleep(BOOKED_WITHIN).await;

    let users = by_user(&world).await;
    assert_seconds(users["ada"], 8.0, [500, 500, 0, 0]);
    assert_seconds(users["bo"], 2.0, [0, 400, 0, 0]);
    assert_seconds(users["cy"], 4.0, [200, 0, 0, 0]);
    assert_eq!([users["ada"].starts, users["cy"].starts], [1, 1]);
    assert!((990..1010).contains(&users["cy"].wait_seconds), "{users:?}");
    for (user, usage) in users {
        let counted =
            |name, more| sum_of(&monitor, name, &format!(r#"user="{user}",type="{more}"#));
        assert_eq!(
            counted("gpujob_gpu_seconds_total", ""),
            usage.held() as f64 / 1000.0
        );
        assert_eq!(counted("gpujob_starts_total", ""), usage.starts as f64);
        assert_eq!(
            counted("gpujob_waited_seconds_total", ""),
            usage.wait_seconds as f64
        );
    }
    assert_eq!(sum_of(&monitor, "gpujob_pod_gpus", ""), 0.0);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_gang_loses_what_it_did_since_its_last_checkpoint_and_a_suspension_loses_nothing() {
    let mut world = World::in_process().await;
    add_node(&world, "a", "H100").await;
    add_node(&world, "b", "H100").await;
    let monitor = world.start_operator();
    let gang = json!({"gpus": 2, "workers": 2, "maxRestarts": 0, "priority": 1});
    submit(&world, "fails", 9000, gang.clone()).await;
    submit(&world, "suspended", 9000, gang).await;
    submit(
        &world,
        "preempted",
        9000,
        json!({"gpus": 4, "workers": 2, "checkpointInterval": "5m"}),
    )
    .await;
    pass(400).await;
    submit(&world, "urgent", 9000, json!({"gpus": 8, "priority": 1})).await;
    pass(100).await;
    world.edit("preempted", json!({"suspend": true})).await;
    world.edit("suspended", json!({"suspend": true})).await;
    let worker = world.pods("fails").await.remove(1).name_any();
    world
        .kubelets
        .exit(&world.namespace, &worker, 1)
        .await
        .unwrap();
    sleep(BOOKED_WITHIN).await;

    let users = by_user(&world).await;
    assert_seconds(users["preempted"], 8.0, [0, 400, 100, 0]);
    assert_seconds(users["fails"], 4.0, [0, 500, 0, 500]);
    assert_seconds(users["suspended"], 4.0, [0, 500, 0, 0]);
    assert_eq!(users["fails"].starts, 1);
    let lost = sum_of(
        &monitor,
        "gpujob_lost_gpu_seconds_total",
        r#"cause="failure""#,
    );
    assert_eq!(lost, users["fails"].lost_to_failure as f64 / 1000.0);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn other_pods_and_parts_of_cards_are_counted() {
    let mut world = World::in_process().await;
    let sliced = gpu_node("a", 4).label("nvidia.com/gpu.product", "H100-SHARED");
    let sliced = sliced
        .label("nvidia.com/gpu.replicas", "4")
        .label("nvidia.com/gpu.count", "1");
    world
        .add(sliced.label("nvidia.com/gpu.sharing-strategy", "time-slicing"))
        .await;
    world.start_operator();
    for name in ["p", "q"] {
        let annotations = json!({submitter_key("Pod"): "ada", "gpucloud.dev/gang-size": "2"});
        let metadata =
            json!({"name": name, "labels": {"gpucloud.dev/gang": "g"}, "annotations": annotations});
        let container =
            json!({"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 1}}});
        let spec = json!({"schedulerName": "gpujob", "restartPolicy": "Never", "containers": [container], "tolerations": [{"operator": "Exists"}]});
        world
            .create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
            .await;
    }
    pass(600).await;
    world.kubelets.exit(&world.namespace, "p", 1).await.unwrap();
    pass(1).await;
    let pods = world.api::<k8s_openapi::api::core::v1::Pod>();
    pods.delete("q", &Default::default()).await.unwrap();
    sleep(BOOKED_WITHIN).await;

    let usage = by_user(&world).await["ada"];
    assert_seconds(usage, 0.5, [0, 600, 0, 600]);
    assert_eq!(usage.starts, 1);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_evicted_from_a_faulty_node_has_failed_and_is_not_preempted() {
    let mut world = World::in_process().await;
    add_node(&world, "a", "H100").await;
    world.start_operator();
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "o", "uid": "o", "controller": true});
    let metadata = json!({"name": "p", "ownerReferences": [owner], "annotations": {submitter_key("Pod"): "ada"}});
    let container =
        json!({"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 1}}});
    let spec = json!({"schedulerName": "gpujob", "restartPolicy": "Never", "containers": [container], "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]});
    world
        .create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await;
    pass(600).await;
    let fault = json!({"type": "GpuMemWatch", "status": "True", "message": "a double-bit error"});
    let patch = kube::api::Patch::Strategic(json!({"status": {"conditions": [fault]}}));
    world
        .nodes()
        .patch_status("a", &Default::default(), &patch)
        .await
        .unwrap();
    sleep(2 * BOOKED_WITHIN).await;

    let usage = by_user(&world).await["ada"];
    assert_eq!(
        [usage.lost_to_preemption, usage.lost_to_failure],
        [0, usage.held()]
    );
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_busy_queue_costs_a_write_a_minute_through_lost_replies_and_an_idle_one_none() {
    let mut world = World::in_process().await;
    add_node(&world, "a", "H100").await;
    let monitor = world.start_operator();
    let of_accounts = || Match::writes().resource("gpuaccounts");
    let _lost = world
        .server()
        .inject_next(3, of_accounts(), Fault::LostReply);
    for user in 0..8 {
        submit(
            &world,
            &format!("u{user}"),
            100 * (user + 1),
            json!({"gpus": 1}),
        )
        .await;
    }
    pass(800).await;
    let writes = world.server().count(of_accounts());
    assert!((10..=800 / 60).contains(&writes), "{writes}");
    sleep(BOOKED_WITHIN).await;
    for (at, usage) in (1..).zip(by_user(&world).await.into_values()) {
        assert_seconds(usage, 1.0, [0, 100 * at, 0, 0]);
    }
    let all: u64 = by_user(&world).await.values().map(|it| it.held()).sum();
    assert_eq!(
        sum_of(&monitor, "gpujob_gpu_seconds_total", ""),
        all as f64 / 1000.0
    );

    // Neither a job that only waits, nor a new leader that finds the finished pods, writes anything.
    submit(&world, "too-large", 1, json!({"gpus": 16})).await;
    let writes = world.server().count(of_accounts());
    world.restart_operator().await;
    pass(3600).await;
    assert_eq!(world.server().count(of_accounts()), writes);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn days_without_an_operator_are_made_up_each_on_its_own_day() {
    let mut world = World::in_process().await;
    add_node(&world, "a", "H100").await;
    world.start_operator();
    submit(&world, "ada", 200_000, json!({"gpus": 1})).await;
    pass(200).await;
    world.kill_operator().await;
    pass(201_000).await;
    let monitor = world.start_operator();
    pass(30).await;
    // Prometheus sees the series at zero before it has what was made up.
    assert!(
        monitor
            .metrics()
            .contains(r#"user="ada",type="H100",quota="borrowed"} 0.0"#)
    );
    pass(600).await;

    assert_seconds(by_user(&world).await["ada"], 1.0, [0, 200_000, 0, 0]);
    let whole_day = &accounts(&world).await[1].spec;
    assert_eq!(whole_day.borrowed_by_hour, [3_600_000; 24]);
    world.close().await;
}

/// The leader goes before it has booked a job whose pods have been deleted.
async fn hand_over(world: &World, is_graceful: bool) {
    let replica = |name: &str, stop: tokio::sync::oneshot::Receiver<()>| {
        let mut manager =
            Manager::new(gpujob_operator::NAME, world.server().connect(name).client());
        manager.elect(Election::new("default", gpujob_operator::NAME).identity(name));
        gpujob_operator::install(&mut manager, Default::default());
        tokio::spawn(manager.run_until(async { drop(stop.await) }))
    };
    let [(stop_first, first), (_stop_second, second)] =
        [(); 2].map(|()| tokio::sync::oneshot::channel());
    add_node(world, "a", "H100").await;
    let leader = replica("first", first);
    pass(5).await;
    let standby = (!is_graceful).then(|| replica("second", second));
    submit(
        world,
        "ada",
        40,
        json!({"gpus": 8, "ttlAfterFinished": "0s"}),
    )
    .await;
    pass(45).await;
    let pods = world.api::<k8s_openapi::api::core::v1::Pod>();
    pods.delete_collection(&Default::default(), &Default::default())
        .await
        .unwrap();
    pass(1).await;
    assert!(accounts(world).await.is_empty() && world.pods("ada").await.is_empty());
    match is_graceful {
        true => drop(stop_first),
        false => leader.abort(),
    }
    sleep(BOOKED_WITHIN).await;
    assert_seconds(by_user(world).await["ada"], 8.0, [0, 40, 0, 0]);
    standby.iter().for_each(|it| it.abort());
}

#[tokio::test(start_paused = true)]
async fn a_standby_books_what_a_crashed_leader_had_not() {
    hand_over(&World::in_process().await, false).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_stopped_books_its_last_minute() {
    hand_over(&World::in_process().await, true).await;
}

#[test]
fn the_largest_account_has_the_stated_size_and_loses_no_time() {
    let mut account = GpuAccount::open(&"q".repeat(63), Timestamp::UNIX_EPOCH);
    let most = 1 << 40;
    let fields = "guaranteed borrowed lostToPreemption lostToFailure starts waitSeconds".split(' ');
    let usage: Usage = serde_json::from_value(fields.map(|it| (it, most)).collect()).unwrap();
    let key = |user: usize| AccountKey {
        namespace: "n".repeat(63),
        user: format!("{user:0width$}", width = GpuAccount::MAX_USER),
        gpu_type: "T".repeat(63),
    };
    account.add(23, (0..1500).map(|user| (key(user), usage)));
    let entries = &account.spec.entries;
    assert_eq!(entries.len(), GpuAccount::MAX_ENTRIES + 1);
    assert_eq!(
        entries.iter().map(|it| it.usage.borrowed).sum::<u64>(),
        1500 * most
    );
    assert!(serde_json::to_vec(&account).unwrap().len() < 600_000);
}

/// As clusters hold it. Every release must read this.
#[test]
fn format_1_is_written_and_read() {
    let entry = json!({"namespace": "n", "user": "u", "type": "H100", "guaranteed": 1, "borrowed": 2,
        "lostToPreemption": 3, "lostToFailure": 4, "starts": 5, "waitSeconds": 6});
    let stored = json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuAccount",
        "metadata": {"name": "q.1970-01-01", "labels": {QUEUE_LABEL: "q", "gpucloud.dev/month": "1970-01"}},
        "spec": {"queue": "q", "day": "1970-01-01", "until": "1970-01-01T00:00:00Z", "entries": [entry],
            "guaranteedByHour": [0, 1], "borrowedByHour": [0, 2]}});
    let read: GpuAccount = serde_json::from_value(stored.clone()).unwrap();
    let mut written = GpuAccount::open("q", Timestamp::UNIX_EPOCH);
    written.add(
        1,
        read.spec.entries.into_iter().map(|it| (it.key, it.usage)),
    );
    assert_eq!(json!(written), stored);
}

async fn use_outlives_its_job_and_only_months_past_thirteen_expire(world: &mut World) {
    for days in [390, 430] {
        let then = Timestamp::now() - SignedDuration::from_hours(24 * days);
        let (all, old) = (
            Api::all(world.client.clone()),
            GpuAccount::open("old", then),
        );
        all.create(&Default::default(), &old).await.unwrap();
    }
    add_node(world, "a", "H100").await;
    submit(world, "ada", 12, json!({"gpus": 8})).await;
    world.until_phase("ada", Phase::Succeeded).await;
    (world
        .api::<gpu_types::GpuJob>()
        .delete("ada", &Default::default())
        .await)
        .unwrap();
    pass(50).await;
    let booked = async || {
        by_user(world)
            .await
            .remove("ada")
            .filter(|it| it.held() >= 8 * 11_000)
    };
    let usage = eventually("the account", booked).await;
    assert_eq!([usage.guaranteed, usage.starts], [0, 1]);
    let one_is_left = async || {
        let old = accounts(world)
            .await
            .into_iter()
            .filter(|it| it.spec.queue == "old");
        (old.count() == 1).then_some(())
    };
    eventually("the older account to expire", one_is_left).await;
}

crate::on_both_servers!(use_outlives_its_job_and_only_months_past_thirteen_expire);

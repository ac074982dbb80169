//! What scenario files cannot show of queues and preemption: pods, restarts, refusals and edits.

mod preemption;
mod reservation;

use std::time::Duration;

use gpu_scheduler::{
    Decisions, Gang, Nomination, NominationKind, ObjectKind, Placement, ReasonKind, Stop,
};
use gpu_types::{GpuQueue, cluster::Pod};
use serde_json::{Value, from_value, json};

use crate::build::{bound, gang, job, node, other, worker};
use crate::harness::Harness;

const CARD: u128 = 1_000_000_000;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn set_queue(scheduler: &mut Harness, name: &str, spec: Value) {
    scheduler.set_queue(&GpuQueue::new(name, from_value(spec).unwrap()));
}

/// Nodes n0, n1... of 8 cards. Queue `owner` is guaranteed 8, and `guest` nothing.
fn cluster(nodes: usize) -> Harness {
    let mut scheduler = Harness::new();
    (0..nodes).for_each(|n| scheduler.set_node(&node(&format!("n{n}"), 8)));
    set_queue(&mut scheduler, "owner", json!({"guarantee": {"gpu": "8"}}));
    set_queue(&mut scheduler, "guest", json!({}));
    scheduler
}

fn submit(scheduler: &mut Harness, name: &str, spec: Value) {
    scheduler.submit(gang(&job(name, spec)), at(0));
}

/// Syncs a waiting job with the nomination that an earlier scheduler made.
fn resubmit(scheduler: &mut Harness, name: &str, spec: Value, nomination: Nomination) {
    let gang = gang(&job(name, spec)).observed_as(Some(nomination));
    scheduler.sync(gang).unwrap();
}

/// Submits a job that starts at once, and binds its pods.
fn run(scheduler: &mut Harness, name: &str, spec: Value, now: u64) -> Vec<Pod> {
    let job = job(name, spec);
    scheduler.submit(gang(&job), at(now));
    let decisions = scheduler.decide(at(now));
    assert_eq!(placed(&decisions), [name]);
    scheduler.report_bound(name, at(now));
    let workers = (0..).zip(&decisions.placed[0].1.workers);
    let pods = Vec::from_iter(workers.map(|(rank, to)| bound(&worker(&job, rank, 1), &to.node)));
    pods.iter().for_each(|pod| scheduler.set_pod(pod));
    pods
}

fn placed(decisions: &Decisions) -> Vec<&str> {
    decisions.placed.iter().map(|(id, _)| &**id).collect()
}

fn stopped(decisions: &Decisions) -> Vec<&str> {
    decisions.stop.iter().map(|(id, _)| &**id).collect()
}

fn kind(scheduler: &mut Harness, id: &str) -> ReasonKind {
    scheduler.reason(id).unwrap().kind()
}

fn reserves(scheduler: &Harness, id: &str) -> bool {
    let nomination = scheduler.nomination(id);
    nomination.is_some_and(|it| it.kind == NominationKind::Reservation)
}

fn guest(gpus: u32) -> Value {
    json!({"queue": "guest", "gpus": gpus})
}

fn owner(gpus: u32) -> Value {
    json!({"queue": "owner", "gpus": gpus})
}

#[test]
fn pods_that_are_left_behind_count_against_the_limit() {
    let mut scheduler = cluster(2);
    set_queue(&mut scheduler, "guest", json!({"limit": {"gpu": "4"}}));
    let pods = run(&mut scheduler, "deleted", guest(4), 0);
    scheduler.remove("deleted");
    submit(&mut scheduler, "next", guest(4));
    assert!(scheduler.decide(at(1)).placed.is_empty());
    assert_eq!(kind(&mut scheduler, "next"), ReasonKind::OverQuota);
    scheduler.delete(ObjectKind::Pod, &pods[0].name);
    assert_eq!(placed(&scheduler.decide(at(2))), ["next"]);
}

#[test]
fn edits_to_a_running_job_act_at_once_but_for_its_queue() {
    let mut scheduler = cluster(1);
    run(&mut scheduler, "job", guest(8), 0);
    // A guarantee of nothing has no room to shield it.
    submit(
        &mut scheduler,
        "job",
        json!({"queue": "owner", "gpus": 8, "preemptible": false, "timeLimit": "1m"}),
    );
    assert_eq!(scheduler.decide(at(1)).wake_at, Some(at(60)));
    let admission = scheduler.admission("job").unwrap();
    assert_eq!(
        (
            &*admission.queue,
            admission.shielded,
            admission.gpu_billionths
        ),
        ("guest", false, 8 * CARD)
    );

    submit(
        &mut scheduler,
        "job",
        json!({"queue": "owner", "gpus": 8, "suspend": true}),
    );
    assert_eq!(
        scheduler.decide(at(2)).stop,
        [("job".into(), Stop::Suspended)]
    );
    scheduler.requeue("job");
    assert_eq!(
        scheduler.decide(at(3)).waiting[0].1.kind(),
        ReasonKind::Suspended
    );
    assert_eq!(scheduler.queue_of("job").as_deref(), Some("owner"));
}

#[test]
fn deleting_or_shrinking_a_queue_loses_no_job() {
    let mut scheduler = cluster(1);
    run(&mut scheduler, "running", guest(8), 0);
    submit(&mut scheduler, "waiting", guest(4));
    scheduler.decide(at(1));

    let shrunk = json!({"limit": {"gpu": "2"}, "maxTimeLimit": "1s"});
    set_queue(&mut scheduler, "guest", shrunk);
    let decisions = scheduler.decide(at(2));
    assert_eq!(
        (stopped(&decisions), decisions.waiting[0].1.kind()),
        (vec![], ReasonKind::OverQuota)
    );

    scheduler.delete(ObjectKind::Queue, "guest");
    assert!(scheduler.decide(at(3)).stop.is_empty());
    assert_eq!(kind(&mut scheduler, "waiting"), ReasonKind::QueueNotFound);
    submit(&mut scheduler, "preemptor", owner(8));
    assert_eq!(stopped(&scheduler.decide(at(4))), ["running"]);

    set_queue(&mut scheduler, "guest", json!({}));
    scheduler.decide(at(5));
    assert_eq!(
        scheduler.queue_position("waiting"),
        Some(("guest".into(), 1))
    );
}

#[test]
fn a_report_has_usage_shares_counts_and_problems() {
    let mut scheduler = cluster(2);
    set_queue(
        &mut scheduler,
        "owner",
        json!({"guarantee": {"gpu": "4"}, "limit": {"gpu/B200": "1"}}),
    );
    set_queue(
        &mut scheduler,
        "child",
        json!({"parent": "owner", "guarantee": {"gpu": "6"}, "minRuntime": "1h"}),
    );
    run(
        &mut scheduler,
        "big",
        json!({"queue": "child", "gpus": 8, "workers": 2}),
        0,
    );
    submit(
        &mut scheduler,
        "other",
        json!({"queue": "guest", "gpus": 8}),
    );
    scheduler.decide(at(0));
    assert_eq!(scheduler.changed_queues(), ["owner", "guest", "child"]);
    assert!(scheduler.changed_queues().is_empty());

    let report = scheduler.queue_report("owner").unwrap();
    let cards = [&report.usage, &report.borrowed, &report.fair_share].map(|it| it["gpu"] / CARD);
    assert_eq!(
        (cards, report.running, report.waiting),
        ([16, 12, 10], 1, 0)
    );
    let problems = Vec::from_iter(report.problems.iter().map(|it| it.kind()));
    assert_eq!(
        problems,
        [ReasonKind::OverPromised, ReasonKind::NoMatchingGpus]
    );
    assert_eq!(scheduler.queue_report("guest").unwrap().waiting, 1);
    assert_eq!(scheduler.queue_report("default"), None);
}

#[test]
fn recent_use_that_is_restored_counts_against_a_queue() {
    let mut scheduler = cluster(1);
    set_queue(&mut scheduler, "owner", json!({}));
    scheduler.delete(ObjectKind::Queue, "guest");
    let status = json!({"recentUse": {"at": "1970-01-01T00:00:00Z", "average": {"gpu": "4"}}});
    let recorded = json!({"metadata": {"name": "guest"}, "spec": {}, "status": status});
    scheduler.set_queue(&from_value(recorded).unwrap());
    submit(&mut scheduler, "first", guest(8));
    submit(&mut scheduler, "second", owner(8));
    assert_eq!(placed(&scheduler.decide(at(86_400))), ["second"]);
    assert_eq!(
        scheduler.queue_report("guest").unwrap().recent_use["gpu"],
        2.0
    );
}

#[test]
fn an_elastic_job_grows_only_while_its_queue_is_open() {
    let mut scheduler = cluster(3);
    set_queue(&mut scheduler, "guest", json!({"limit": {"gpu": "8"}}));
    let elastic = json!({"queue": "guest", "gpus": 8, "workers": 3, "minWorkers": 1});
    assert_eq!(run(&mut scheduler, "elastic", elastic, 0).len(), 1);
    scheduler.delete(ObjectKind::Queue, "guest");
    assert!(scheduler.decide(at(1)).interrupted.is_empty());
    set_queue(&mut scheduler, "guest", json!({"suspend": true}));
    assert!(scheduler.decide(at(2)).interrupted.is_empty());
    set_queue(&mut scheduler, "guest", json!({}));
    assert_eq!(scheduler.decide(at(3)).interrupted.len(), 1);
}

#[test]
fn pods_that_are_stopping_are_charged_again_after_a_restart() {
    let mut pod = run(&mut cluster(1), "victim", guest(4), 0).remove(0);
    pod.annotations = [("gpucloud.dev/charged-to", "guest")].into_iter().collect();
    pod.deletion_timestamp = Some("2026-01-01T00:00:00Z".parse().unwrap());
    let mut after = cluster(1);
    set_queue(&mut after, "guest", json!({"limit": {"gpu": "4"}}));
    after.set_pod(&pod);
    submit(&mut after, "victim", guest(4));
    assert!(after.decide(at(1)).placed.is_empty());
    after.delete(ObjectKind::Pod, &pod.name);
    assert_eq!(placed(&after.decide(at(2))), ["victim"]);
}

#[test]
fn the_youngest_queues_beyond_ten_thousand_are_refused_in_any_order() {
    let queue = |name: &str, year: u32, spec: Value| {
        let mut queue = GpuQueue::new(name, from_value(spec).unwrap());
        let created = json!(format!("{year}-01-01T00:00:00Z"));
        queue.metadata.creation_timestamp = from_value(created).unwrap();
        queue
    };
    let mut queues = Vec::from_iter((0..9_997).map(|n| queue(&format!("q{n}"), 2020, json!({}))));
    queues.extend([
        queue("owner", 2020, json!({"guarantee": {"gpu": "8"}})),
        queue("child", 2020, json!({"parent": "alpha"})),
        queue("guess", 2021, json!({})),
        queue("guest", 2021, json!({})),
        queue("alpha", 2022, json!({})),
    ]);
    for _ in 0..2 {
        let mut scheduler = cluster(1);
        run(&mut scheduler, "running", guest(7), 0);
        queues.iter().for_each(|queue| scheduler.set_queue(queue));
        for name in ["guess", "guest", "child"] {
            submit(&mut scheduler, name, json!({"queue": name}));
        }
        let decisions = scheduler.decide(at(1));
        assert_eq!(
            (placed(&decisions), stopped(&decisions)),
            (vec!["guess"], vec![])
        );
        let refusal = scheduler.reason("guest").unwrap();
        assert_eq!(
            refusal.to_string(),
            "queue guest is refused, since the cluster has more than 10000 GpuQueues and only the \
             oldest count; delete some, or use an older queue"
        );
        let report = scheduler.queue_report("guest").unwrap();
        assert_eq!((report.running, report.problems), (1, vec![refusal]));
        assert_eq!(kind(&mut scheduler, "child"), ReasonKind::InvalidQueue);

        // It is created anew, and so gives its place up.
        scheduler.set_queue(&queue("q0", 2023, json!({})));
        assert_eq!(scheduler.queue_report("guest").unwrap().problems, []);
        queues.reverse();
    }
}

#[test]
fn a_limit_under_a_second_is_named_exactly() {
    let mut scheduler = cluster(1);
    set_queue(&mut scheduler, "guest", json!({"maxTimeLimit": "500ms"}));
    run(&mut scheduler, "brief", guest(1), 0);
    submit(
        &mut scheduler,
        "long",
        json!({"queue": "guest", "timeLimit": "1.5s"}),
    );
    let decisions = scheduler.decide(at(1));
    assert_eq!(
        decisions.stop[0].1.to_string(),
        "reached its time limit of 500ms"
    );
    let reason = decisions.waiting[0].1.to_string();
    assert!(
        reason.starts_with("its time limit is 1s500ms, and queue guest allows 500ms"),
        "{reason}"
    );
}

#[test]
fn a_job_that_ends_changes_the_reason_of_only_the_front_of_a_long_queue() {
    let mut scheduler = cluster(1);
    let timed = |gpus| json!({"queue": "guest", "gpus": gpus, "timeLimit": "1h"});
    run(&mut scheduler, "stays", timed(7), 0);
    run(&mut scheduler, "ends", timed(1), 0);
    submit(&mut scheduler, "large", guest(8));
    let line = Vec::from_iter((0..200).map(|n| format!("small-{n}")));
    let small = |n: usize| {
        let requests = json!({"requests": {"cpu": (1 + n % 3).to_string()}});
        json!({"queue": "guest", "resources": requests})
    };
    (line.iter().enumerate()).for_each(|(n, name)| submit(&mut scheduler, name, small(n)));
    assert_eq!(scheduler.decide(at(1)).waiting.len(), 201);

    scheduler.delete(ObjectKind::Pod, &worker(&job("ends", json!({})), 0, 1).name);
    scheduler.remove("ends");
    // Each has the reason of all that are like it worked out again.
    let new = ["new-0", "new-1", "new-2"];
    (0..3).for_each(|n| submit(&mut scheduler, new[n], small(n)));
    let told = scheduler.decide(at(2)).waiting;
    let expected = line[..50].iter().map(String::as_str).chain(new);
    assert_eq!(
        Vec::from_iter(told.iter().map(|(id, _)| &**id)),
        Vec::from_iter(expected)
    );
    assert_eq!(kind(&mut scheduler, "small-199"), ReasonKind::Reserved);

    // That waiting cannot help is news for all.
    scheduler.delete(ObjectKind::Node, "n0");
    assert_eq!(scheduler.decide(at(3)).waiting.len(), 204);
}

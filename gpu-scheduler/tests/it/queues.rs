//! What scenario files cannot show of queues and preemption: pods, restarts, refusals and edits.

use std::time::Duration;

use gpu_scheduler::{Decisions, Placement, PromiseKind, ReasonKind, Scheduler, Stop};
use gpu_types::{GpuQueue, cluster::Pod};
use serde_json::{Value, from_value, json};

use crate::build::{bound, gang, job, node, worker};

const CARD: u128 = 1_000_000_000;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn set_queue(scheduler: &mut Scheduler, name: &str, spec: Value) {
    scheduler.set_queue(&GpuQueue::new(name, from_value(spec).unwrap()));
}

/// Nodes n0, n1... of 8 cards. Queue `owner` is guaranteed 8, and `guest` nothing.
fn cluster(nodes: usize) -> Scheduler {
    let mut scheduler = Scheduler::new();
    (0..nodes).for_each(|n| scheduler.set_node(&node(&format!("n{n}"), 8)));
    set_queue(&mut scheduler, "owner", json!({"guarantee": {"gpu": "8"}}));
    set_queue(&mut scheduler, "guest", json!({}));
    scheduler
}

fn submit(scheduler: &mut Scheduler, name: &str, spec: Value) {
    scheduler.submit(gang(&job(name, spec)), at(0));
}

/// Submits a job that starts at once, and binds its pods.
fn run(scheduler: &mut Scheduler, name: &str, spec: Value, now: u64) -> Vec<Pod> {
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

fn kind(scheduler: &mut Scheduler, id: &str) -> ReasonKind {
    scheduler.reason(id).unwrap().kind()
}

fn reserves(scheduler: &Scheduler, id: &str) -> bool {
    let promise = scheduler.promise(id);
    promise.is_some_and(|it| it.kind == PromiseKind::Reservation)
}

fn guest(gpus: u32) -> Value {
    json!({"queue": "guest", "gpus": gpus})
}

fn owner(gpus: u32) -> Value {
    json!({"queue": "owner", "gpus": gpus})
}

#[test]
fn a_claimant_starts_when_its_victims_pods_are_gone() {
    let mut scheduler = cluster(1);
    let pods = ["v1", "v2"].map(|name| run(&mut scheduler, name, guest(4), 0).remove(0));
    submit(&mut scheduler, "claimant", owner(8));
    let decisions = scheduler.decide(at(10));
    assert_eq!(stopped(&decisions), ["v2", "v1"]);
    assert_eq!(decisions.promised, ["claimant".into()]);
    assert_eq!(
        decisions.stop[0].1.to_string(),
        "preempted by default/claimant of queue owner, which reclaimed what queue guest had borrowed"
    );
    assert_eq!(scheduler.expected_start("claimant"), Some(at(40)));
    assert_eq!(kind(&mut scheduler, "claimant"), ReasonKind::Preempting);

    ["v1", "v2"].iter().for_each(|id| scheduler.requeue(id));
    scheduler.remove_pod("default", &pods[0].name);
    let decisions = scheduler.decide(at(11));
    assert_eq!((placed(&decisions), stopped(&decisions)), (vec![], vec![]));
    assert_eq!(scheduler.capacity().allocated_thousandths, 4000);

    scheduler.remove_pod("default", &pods[1].name);
    assert_eq!(placed(&scheduler.decide(at(12))), ["claimant"]);
    assert_eq!(scheduler.queue_report("guest").unwrap().usage["gpu"], 0);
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
    scheduler.remove_pod("default", &pods[0].name);
    assert_eq!(placed(&scheduler.decide(at(2))), ["next"]);
}

#[test]
fn a_hold_survives_a_restart() {
    let mut before = cluster(1);
    let pods = ["gone", "slow"].map(|name| run(&mut before, name, guest(4), 0).remove(0));
    submit(&mut before, "claimant", owner(8));
    before.decide(at(10));
    let (promise, admission) = (
        before.promise("claimant").unwrap(),
        before.admission("slow").unwrap(),
    );
    assert_eq!(promise.kind, PromiseKind::Hold);

    let mut after = cluster(1);
    after.set_pod(&pods[1]);
    let recorded = Placement::recorded(["n0"], Some("nvidia.com/gpu"));
    // Its spec has been edited, but it stays charged where it was admitted.
    after
        .confirm(gang(&job("slow", owner(4))), at(0), &recorded)
        .unwrap();
    after.restore_admission("slow", &admission);
    submit(&mut after, "gone", guest(4));
    submit(&mut after, "claimant", owner(8));
    assert!(after.restore_promise("claimant", &promise, at(20)));
    let decisions = after.decide(at(20));
    assert_eq!(
        (placed(&decisions), stopped(&decisions)),
        (vec![], vec!["slow"])
    );

    after.remove("slow");
    after.remove_pod("default", &pods[1].name);
    assert_eq!(placed(&after.decide(at(21))), ["claimant"]);
}

#[test]
fn a_hold_whose_room_will_not_come_is_not_restored_and_stops_no_one() {
    let mut before = cluster(1);
    run(&mut before, "victim", guest(4), 0);
    submit(&mut before, "claimant", owner(8));
    before.decide(at(1));

    let mut after = cluster(1);
    run(&mut after, "victim", guest(4), 0);
    after.set_pod(&crate::build::other("foreign", "n0", 1, 0));
    submit(&mut after, "claimant", owner(8));
    assert!(!after.restore_promise("claimant", &before.promise("claimant").unwrap(), at(2)));
    assert!(after.decide(at(2)).stop.is_empty());
    assert_eq!(after.stopping("victim"), None);
}

#[test]
fn a_victim_that_may_not_be_evicted_is_planned_round() {
    let mut scheduler = cluster(2);
    run(&mut scheduler, "old", guest(8), 0);
    run(&mut scheduler, "young", guest(8), 1);
    submit(&mut scheduler, "claimant", owner(8));
    assert_eq!(stopped(&scheduler.decide(at(10))), ["young"]);
    assert!(scheduler.spare("young", at(100)).is_empty());
    assert_eq!(stopped(&scheduler.decide(at(11))), ["old"]);

    scheduler.spare("old", at(200));
    let decisions = scheduler.decide(at(12));
    assert_eq!(
        (stopped(&decisions), decisions.wake_at),
        (vec![], Some(at(100)))
    );
    assert_eq!(scheduler.promise("claimant"), None);
    assert_eq!(stopped(&scheduler.decide(at(100))), ["young"]);
}

#[test]
fn a_victim_that_is_stuck_is_planned_round() {
    let mut scheduler = cluster(2);
    run(&mut scheduler, "old", guest(8), 0);
    run(&mut scheduler, "stuck", guest(8), 1);
    submit(&mut scheduler, "claimant", owner(8));
    assert_eq!(stopped(&scheduler.decide(at(10))), ["stuck"]);
    scheduler.requeue("stuck");
    assert_eq!(scheduler.decide(at(11)).wake_at, Some(at(640)));
    assert_eq!(stopped(&scheduler.decide(at(640))), ["old"]);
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

    scheduler.remove_queue("guest");
    submit(&mut scheduler, "claimant", owner(8));
    assert!(scheduler.decide(at(3)).stop.is_empty());
    assert_eq!(kind(&mut scheduler, "waiting"), ReasonKind::QueueNotFound);

    set_queue(&mut scheduler, "guest", json!({}));
    assert_eq!(stopped(&scheduler.decide(at(4))), ["running"]);
    assert_eq!(
        scheduler.place_in_line("waiting"),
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
    scheduler.restore_recent_use("guest", &[("gpu".into(), 4.0)].into(), at(0));
    submit(&mut scheduler, "first", guest(8));
    submit(&mut scheduler, "second", owner(8));
    assert_eq!(placed(&scheduler.decide(at(86_400))), ["second"]);
    assert_eq!(
        scheduler.queue_report("guest").unwrap().recent_use["gpu"],
        2.0
    );
}

#[test]
fn a_place_drains_after_the_wait_but_not_behind_a_service() {
    for service in [false, true] {
        let mut scheduler = cluster(1);
        let endless = gang(&job("endless", guest(4)));
        let mut policy = endless.policy().clone();
        policy.service = service;
        scheduler.submit(endless.with_policy(policy), at(0));
        submit(&mut scheduler, "large", guest(8));
        scheduler.decide(at(0));
        assert!(!reserves(&scheduler, "large"));

        scheduler.submit(gang(&job("small", guest(1))), at(600));
        assert_eq!(scheduler.decide(at(600)).placed.len(), usize::from(service));
        assert_eq!(reserves(&scheduler, "large"), !service);
        assert_eq!(scheduler.expected_start("large"), None);
    }
}

#[test]
fn a_reservation_survives_a_restart() {
    let world = || {
        let mut scheduler = cluster(1);
        run(
            &mut scheduler,
            "timed",
            json!({"queue": "guest", "gpus": 4, "timeLimit": "1h"}),
            0,
        );
        scheduler.submit(gang(&job("large", guest(8))), at(5));
        scheduler
    };
    let mut before = world();
    before.decide(at(5));
    let promise = before.promise("large").unwrap();
    assert_eq!(
        (promise.kind, promise.start),
        (PromiseKind::Reservation, Some(at(3630)))
    );

    let mut after = world();
    assert!(after.restore_promise("large", &promise, at(9)));
    after.submit(gang(&job("small", guest(1))), at(9));
    assert!(after.decide(at(9)).placed.is_empty());
    assert_eq!(kind(&mut after, "small"), ReasonKind::Reserved);
}

#[test]
fn small_jobs_do_not_starve_a_large_one_behind_their_queues_limit() {
    let mut scheduler = cluster(2);
    set_queue(&mut scheduler, "guest", json!({"limit": {"gpu": "8"}}));
    let timed = |gpus, limit| json!({"queue": "guest", "gpus": gpus, "timeLimit": limit});
    run(&mut scheduler, "running", timed(4, "1h"), 0);
    submit(&mut scheduler, "large", guest(8));
    submit(&mut scheduler, "long", timed(1, "2h"));
    submit(&mut scheduler, "short", timed(1, "30m"));
    submit(&mut scheduler, "neighbour", owner(8));
    assert_eq!(placed(&scheduler.decide(at(1))), ["neighbour", "short"]);
    let reason = scheduler.reason("long").unwrap().to_string();
    assert!(
        reason.starts_with("would keep default/large from"),
        "{reason}"
    );

    scheduler.remove("large");
    assert_eq!(placed(&scheduler.decide(at(2))), ["long"]);
}

#[test]
fn queues_do_not_pass_the_reservation_round_for_ever() {
    let mut scheduler = cluster(2);
    set_queue(&mut scheduler, "guest", json!({"minRuntime": "2h"}));
    set_queue(&mut scheduler, "rival", json!({"guarantee": {"gpu": "8"}}));
    let full = json!({"queue": "guest", "gpus": 8, "workers": 2, "timeLimit": "1h"});
    run(&mut scheduler, "full", full, 0);
    // In each, a borrower is ahead of a job within the guarantee.
    for queue in ["owner", "rival"] {
        for workers in [2, 1] {
            let spec = json!({"queue": queue, "gpus": 8, "workers": workers});
            submit(&mut scheduler, &format!("{queue}-{workers}"), spec);
        }
    }
    assert_eq!(scheduler.decide(at(1)).wake_at, Some(at(3600)));
    assert!(reserves(&scheduler, "owner-1") || reserves(&scheduler, "rival-1"));
    assert!(scheduler.decide(at(2)).promised.is_empty());
}

#[test]
fn a_guarantee_is_reclaimed_from_a_sibling_and_from_another_branch_at_once() {
    let mut scheduler = cluster(0);
    scheduler.set_node(&node("n0", 16));
    set_queue(&mut scheduler, "parent", json!({}));
    for name in ["a", "b"] {
        set_queue(
            &mut scheduler,
            name,
            json!({"parent": "parent", "guarantee": {"gpu": "4"}}),
        );
    }
    for (queue, jobs) in [("b", 3), ("owner", 5)] {
        for n in 0..jobs {
            run(
                &mut scheduler,
                &format!("{queue}{n}"),
                json!({"queue": queue, "gpus": 2}),
                0,
            );
        }
    }
    submit(&mut scheduler, "claimant", json!({"queue": "a", "gpus": 4}));
    assert_eq!(stopped(&scheduler.decide(at(1))), ["b2", "owner4"]);
}

#[test]
fn a_place_that_drains_keeps_its_free_cards_but_shields_no_running_job() {
    let mut scheduler = cluster(1);
    run(&mut scheduler, "endless", guest(4), 0);
    set_queue(&mut scheduler, "third", json!({}));
    submit(
        &mut scheduler,
        "large",
        json!({"queue": "third", "gpus": 8}),
    );
    scheduler.decide(at(600));
    let urgent = |gpus| json!({"queue": "guest", "gpus": gpus, "priority": 1});
    submit(&mut scheduler, "wide", urgent(5));
    assert!(scheduler.decide(at(601)).stop.is_empty());
    submit(&mut scheduler, "narrow", urgent(4));
    assert_eq!(stopped(&scheduler.decide(at(602))), ["endless"]);
    assert!(reserves(&scheduler, "large"));
}

#[test]
fn a_claimant_starts_elsewhere_if_room_comes_free_first() {
    let mut scheduler = cluster(2);
    let pods = run(&mut scheduler, "short", guest(8), 0);
    run(&mut scheduler, "slow", guest(8), 1);
    submit(&mut scheduler, "claimant", owner(8));
    assert_eq!(stopped(&scheduler.decide(at(10))), ["slow"]);
    scheduler.remove_pod("default", &pods[0].name);
    scheduler.remove("short");
    assert_eq!(placed(&scheduler.decide(at(11))), ["claimant"]);
}

#[test]
fn an_elastic_job_grows_only_while_its_queue_is_open() {
    let mut scheduler = cluster(3);
    set_queue(&mut scheduler, "guest", json!({"limit": {"gpu": "8"}}));
    let elastic = json!({"queue": "guest", "gpus": 8, "workers": 3, "minWorkers": 1});
    assert_eq!(run(&mut scheduler, "elastic", elastic, 0).len(), 1);
    scheduler.remove_queue("guest");
    assert!(scheduler.decide(at(1)).interrupted.is_empty());
    set_queue(&mut scheduler, "guest", json!({"suspend": true}));
    assert!(scheduler.decide(at(2)).interrupted.is_empty());
    set_queue(&mut scheduler, "guest", json!({}));
    assert_eq!(scheduler.decide(at(3)).interrupted.len(), 1);
}

#[test]
fn pods_that_are_stopping_are_charged_again_after_a_restart() {
    let mut pod = run(&mut cluster(1), "victim", guest(4), 0).remove(0);
    pod.deletion_timestamp = Some("2026-01-01T00:00:00Z".parse().unwrap());
    let mut after = cluster(1);
    set_queue(&mut after, "guest", json!({"limit": {"gpu": "4"}}));
    after.set_pod(&pod);
    submit(&mut after, "victim", guest(4));
    assert!(after.decide(at(1)).placed.is_empty());
    after.remove_pod("default", &pod.name);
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
        submit(&mut scheduler, "claimant", owner(8));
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
fn a_job_that_ends_changes_the_reason_of_only_the_front_of_a_long_line() {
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

    scheduler.remove_pod("default", &worker(&job("ends", json!({})), 0, 1).name);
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
    scheduler.remove_node("n0");
    assert_eq!(scheduler.decide(at(3)).waiting.len(), 204);
}

#[test]
fn the_earliest_short_job_backfills_from_far_down_the_line() {
    let mut scheduler = cluster(1);
    let timed = |gpus, limit| json!({"queue": "guest", "gpus": gpus, "timeLimit": limit});
    run(&mut scheduler, "running", timed(6, "1h"), 0);
    submit(&mut scheduler, "large", guest(8));
    scheduler.decide(at(0));
    (0..9).for_each(|n| submit(&mut scheduler, &format!("long-{n}"), timed(1, "2h")));
    for (name, limit) in [("a", "30m"), ("b", "10m"), ("c", "30m"), ("d", "5m")] {
        submit(&mut scheduler, name, timed(1, limit));
    }
    assert_eq!(placed(&scheduler.decide(at(1))), ["a", "b"]);
}

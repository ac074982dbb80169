//! Rare orders of events that must leave cards, charges and admissions right.

use std::time::Duration;

use gpu_scheduler::{Admission, Attempt, AttemptPhase, ClusterObject, ObjectKind, Placement};
use gpu_types::{GpuQueue, Worker, cluster::Pod};
use serde_json::{Value, from_value, json};

use crate::{
    build::{bound, gang, job, node, worker},
    harness::Harness,
};

const NOW: Duration = Duration::ZERO;

fn one_node() -> Harness {
    let mut harness = Harness::thorough();
    harness.set_node(&node("n", 8));
    harness
}

#[test]
fn an_elastic_gang_that_cannot_grow_gets_no_card_of_a_stopping_worker() {
    let mut harness = one_node();
    let limit = from_value(json!({"limit": {"gpu": 8}})).unwrap();
    harness.set_queue(&GpuQueue::new("default", limit));
    let submit = |harness: &mut Harness, name, spec: Value, priority| {
        let gang = gang(&job(name, spec));
        let mut terms = gang.terms().clone();
        terms.priority = priority;
        harness.submit(gang.with_terms(terms), NOW);
    };
    submit(&mut harness, "stops", json!({"gpus": 4}), 20);
    submit(&mut harness, "stays", json!({"gpus": 2}), 10);
    harness.decide(NOW);
    harness.report_bound("stops", NOW);
    let suspended = json!({"gpus": 4, "suspend": true});
    submit(&mut harness, "stops", suspended, 20);

    // The large gang's search for victims fails, and is the last that the pass makes.
    submit(&mut harness, "large", json!({"gpus": 8}), 5);
    let elastic = json!({"gpus": 2, "workers": 2, "minWorkers": 1});
    submit(&mut harness, "elastic", elastic, 0);
    let placed = harness.decide(NOW).placed;
    assert_eq!(&*placed[0].0, "elastic");
    assert_eq!(placed[0].1.workers[0].cards(), [6, 7]);
}

#[test]
fn deleting_a_failed_pod_leaves_its_successor_charged() {
    let (mut harness, job) = (one_node(), job("a", json!({"gpus": 2})));
    harness.submit(gang(&job), NOW);
    harness.decide(NOW);
    harness.report_bound("a", NOW);
    let mut failed = job.worker_pod(Worker::new(0, 0)).unwrap();
    failed.status = from_value(json!({"phase": "Failed"})).unwrap();
    let failed = bound(&Pod::try_from(&failed).unwrap(), "n");
    harness.set_pod(&failed);
    harness.decide(NOW);

    harness.set_pod(&bound(&worker(&job, 0, 1), "n"));
    harness.delete(ObjectKind::Pod, &failed.name);
    let usage = harness.queue_report("default").unwrap().usage;
    assert_eq!(usage["gpu"], 2_000_000_000);
}

#[test]
fn an_attempt_has_its_recorded_admission_even_if_the_last_one_had_the_same() {
    let mut harness = one_node();
    let gang = gang(&job("a", json!({"gpus": 2})));
    let mut terms = gang.terms().clone();
    terms.restartable = false;
    let gang = gang.with_terms(terms);
    let mut admission = Admission::new("default");
    admission.max_time_limit = Some(Duration::from_secs(60));
    for (number, phase) in [(1, AttemptPhase::Stopped), (2, AttemptPhase::Active)] {
        let mut attempt = Attempt::new(Placement::recorded(["n"], Some("nvidia.com/gpu")));
        (attempt.number, attempt.phase) = (number, phase);
        attempt.admission = Some(admission.clone());
        harness.sync(gang.clone().observed_as(attempt)).unwrap();
    }
    let granted = harness.admission("a").unwrap();
    assert_eq!(granted.max_time_limit, admission.max_time_limit);
}

#[test]
fn a_pod_without_a_gang_is_charged_once_both_its_queue_and_its_node_are_known() {
    let job = job("gone", json!({"gpus": 2}));
    let mut pod = job.worker_pod(Worker::new(0, 0)).unwrap();
    let annotations = pod.metadata.annotations.get_or_insert_default();
    annotations.insert("gpucloud.dev/charged-to".into(), "team".into());
    let pod = bound(&Pod::try_from(&pod).unwrap(), "n");
    let (node, queue) = (node("n", 8), GpuQueue::new("team", Default::default()));
    let objects: [ClusterObject; 3] = [(&pod).into(), (&node).into(), (&queue).into()];

    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [2, 0, 1], [1, 2, 0]] {
        let mut harness = Harness::new();
        for at in order {
            harness.sync_object(objects[at]);
            harness.decide(NOW);
        }
        let usage = harness.queue_report("team").unwrap().usage;
        assert_eq!(usage["gpu"], 2_000_000_000, "{order:?}");

        harness.remove_object(ObjectKind::Node, "", "n");
        harness.decide(NOW);
        harness.sync_object(&node);
        let usage = harness.queue_report("team").unwrap().usage;
        assert_eq!(usage["gpu"], 2_000_000_000, "after its node came back");
    }
}

#[test]
fn a_recorded_shield_comes_first_in_whatever_order_gangs_are_synced() {
    for order in [["exposed", "shielded"], ["shielded", "exposed"]] {
        let mut harness = one_node();
        let spec = from_value(json!({"guarantee": {"gpu": 2}})).unwrap();
        harness.set_queue(&GpuQueue::new("default", spec));
        for name in order {
            let mut attempt = Attempt::new(Placement::recorded(["n"], Some("nvidia.com/gpu")));
            let admission = attempt.admission.insert(Admission::new("default"));
            admission.shielded = name == "shielded";
            let gang = gang(&job(name, json!({"gpus": 2, "preemptible": false})));
            harness.sync(gang.observed_as(attempt)).unwrap();
        }
        harness.decide(NOW);
        assert!(harness.admission("shielded").unwrap().shielded);
        assert!(!harness.admission("exposed").unwrap().shielded, "{order:?}");

        harness.remove("shielded");
        assert!(harness.admission("exposed").unwrap().shielded);
    }
}

/// An active attempt on the one node, bound after so many seconds.
fn bound_after(seconds: u64) -> Attempt {
    let mut attempt = Attempt::new(Placement::recorded(["n"], Some("nvidia.com/gpu")));
    attempt.bound_at = Some(Duration::from_secs(seconds));
    attempt
}

#[test]
fn min_runtime_counts_from_the_latest_word_on_a_first_binding() {
    let mut harness = one_node();
    let spec = from_value(json!({"minRuntime": "100s"})).unwrap();
    harness.set_queue(&GpuQueue::new("default", spec));
    let low = gang(&job("low", json!({"gpus": 8})));
    for seconds in [0, 90] {
        harness
            .sync(low.clone().observed_as(bound_after(seconds)))
            .unwrap();
    }
    harness.submit(gang(&job("high", json!({"gpus": 8, "priority": 1}))), NOW);
    assert_eq!(harness.decide(Duration::from_secs(189)).stop, []);
    assert_eq!(harness.decide(Duration::from_secs(190)).stop.len(), 1);
}

#[test]
fn an_attempt_that_only_seemed_broken_keeps_its_time_limit() {
    let mut harness = one_node();
    let train = gang(&job("train", json!({"timeLimit": "100s"})));
    for phase in [
        AttemptPhase::Stopping,
        AttemptPhase::Active,
        AttemptPhase::Stopping,
        AttemptPhase::Active,
    ] {
        let mut attempt = bound_after(0);
        attempt.phase = phase;
        harness.sync(train.clone().observed_as(attempt)).unwrap();
        assert_eq!(harness.decide(NOW).stop, []);
    }
    assert_eq!(harness.decide(Duration::from_secs(100)).stop.len(), 1);
}

#[test]
fn a_pod_of_another_namespace_cannot_pose_as_a_worker() {
    for comes_first in [true, false] {
        let mut harness = one_node();
        let job = job("a", json!({"gpus": 2}));
        let mut impostor = bound(&worker(&job, 0, 1), "n");
        impostor.namespace = "elsewhere".into();
        if comes_first {
            harness.set_pod(&impostor);
        }
        harness
            .sync(gang(&job).observed_as(bound_after(0)))
            .unwrap();
        harness.set_pod(&impostor);
        assert_eq!(harness.capacity().allocated_thousandths, 4000);
    }
}

#[test]
fn a_gang_with_no_admission_comes_under_the_time_limit_of_a_queue_that_is_created_for_it() {
    let mut harness = one_node();
    let train = gang(&job("train", json!({"queue": "late"})));
    harness.set_queue(&GpuQueue::new("default", from_value(json!({})).unwrap()));
    harness.sync(train.observed_as(bound_after(0))).unwrap();
    let spec = from_value(json!({"maxTimeLimit": "100s"})).unwrap();
    harness.set_queue(&GpuQueue::new("late", spec));
    assert_eq!(harness.decide(Duration::from_secs(100)).stop.len(), 1);
}

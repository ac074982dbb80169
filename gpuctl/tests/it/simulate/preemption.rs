//! What a preemption costs: the wait for slow victims, and the work since a checkpoint.

use super::{attempts, job, node, queue, simulate_yaml};

const ENDLESS: &str = "template: {spec: {terminationGracePeriodSeconds: 1000000000}}";

fn run(documents: &[String], arguments: &str) -> Vec<String> {
    attempts(&simulate_yaml(documents, arguments).json(0))
}

#[test]
fn a_victim_stops_within_the_limit() {
    let documents = [
        node("n1", ""),
        job("slow", &format!("gpus: 8, {ENDLESS}"), "stops-in=30d"),
        job("urgent", "gpus: 8, priority: 1", "submit-at=1m"),
    ];
    assert_eq!(run(&documents, ""), ["0-1860 Preempted", "1860-null null"]);
    assert_eq!(
        run(&documents, "--max-eviction-grace 2m"),
        ["0-180 Preempted", "180-null null"]
    );
    let refused = simulate_yaml(&documents, "--max-eviction-grace 0s");
    assert_eq!(refused.code, Some(2));
    assert!(refused.stderr.contains("use 1s or more"), "{refused:?}");
}

#[test]
fn a_job_that_stops_already_is_held_to_the_limit_only_for_a_preemptor() {
    for (queue_name, submitted, end) in [
        ("owner", "2m", 1860),
        ("owner", "1h", 3600),
        ("borrower", "2m", 86_460),
    ] {
        let slow = format!("queue: borrower, gpus: 8, timeLimit: 1m, {ENDLESS}");
        let documents = [
            node("n1", ""),
            queue("owner", "guarantee: {gpu: 8}"),
            queue("borrower", ""),
            job("slow", &slow, "stops-in=1d"),
            job(
                "next",
                &format!("gpus: 8, queue: {queue_name}"),
                &format!("submit-at={submitted}"),
            ),
        ];
        let (slow, next) = (format!("0-{end} TimedOut"), format!("{end}-null null"));
        assert_eq!(run(&documents, ""), [slow, next]);
    }
}

#[test]
fn the_surplus_is_evened_out_when_the_flag_says() {
    let documents = [
        node("n1", ""),
        queue("early", ""),
        queue("late", ""),
        job("first", "queue: early, gpus: 4", ""),
        job("second", "queue: early, gpus: 4", ""),
        job("short", "queue: late, gpus: 4", "submit-at=1m"),
    ];
    for (flag, start) in [("0s", 60), ("10m", 660)] {
        let ran = run(&documents, &format!("--even-out-after {flag}"));
        assert_eq!(ran[2], format!("{start}-null null"));
    }
}

#[test]
fn the_surplus_is_evened_out_against_jobs_that_are_days_old() {
    let documents = [
        node("n1", ""),
        queue("early", ""),
        queue("late", ""),
        job("older", "queue: early, gpus: 4", ""),
        job("old", "queue: early, gpus: 4", "submit-at=1d"),
        job("short", "queue: late, gpus: 4", "submit-at=5d"),
    ];
    assert_eq!(
        run(&documents, ""),
        ["0-null null", "86400-451800 Preempted", "451800-null null"]
    );
}

#[test]
fn a_preempted_job_resumes_from_its_last_checkpoint() {
    // It is told to stop after 25 s, and then after 19 s. What it does while it stops is lost.
    for (interval, end) in [
        ("", 200),
        ("checkpointInterval: 10s", 170),
        ("checkpointInterval: 25s", 175),
    ] {
        let documents = [
            node("n1", ""),
            job(
                "low",
                &format!("gpus: 8, {interval}"),
                "runs-for=100s stops-in=5s",
            ),
            job("one", "gpus: 8, priority: 1", "submit-at=25s runs-for=10s"),
            job("two", "gpus: 8, priority: 1", "submit-at=59s runs-for=36s"),
        ];
        let expected = format!("0-30 Preempted, 40-64 Preempted, 100-{end} Succeeded");
        assert_eq!(run(&documents, "")[0], expected);
    }
}

#[test]
fn so_does_one_that_loses_its_node_or_is_resized() {
    let spec = "gpus: 8, checkpointInterval: 10s";
    let documents = [
        node("n1", "down-at=25s up-at=40s"),
        job("lost", spec, "runs-for=100s"),
    ];
    assert_eq!(run(&documents, ""), ["0-25 NodeLost, 40-120 Succeeded"]);
    let documents = [
        node("n1", ""),
        node("n2", "up-at=25s"),
        job(
            "elastic",
            &format!("{spec}, workers: 2, minWorkers: 1"),
            "runs-for=100s",
        ),
    ];
    assert_eq!(run(&documents, ""), ["0-25 Resized, 25-105 Succeeded"]);
}

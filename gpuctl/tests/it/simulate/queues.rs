//! The figures of queues, and the settings that the operator has too.

use serde_json::json;

use super::{attempts, job, node, queue, simulate, simulate_yaml};

#[test]
fn a_queues_figures_include_those_below_it() {
    let documents = [
        node("n0", ""),
        queue("org", ""),
        queue("a", "parent: org, guarantee: {gpu: 2}"),
        queue("b", "parent: org, guarantee: {gpu: 2}"),
        queue("idle", ""),
        job("wide", "queue: a, gpus: 8", "stops-in=30m"),
        job("half", "queue: a, gpus: 4", "submit-at=1m"),
        job("owner", "queue: b, gpus: 2", "submit-at=30m"),
    ];
    let result = simulate_yaml(&documents, "--until 2h --drain-after 1d").json(0);
    let cause = result["jobs"][0]["attempts"][0]["cause"].as_str().unwrap();
    assert!(cause.contains("default/owner"), "{cause}");
    let figures = ["org", "a", "b", "idle"].map(|name| {
        let queue = &result["summary"]["queues"][name];
        json!(["parent", "jobs", "preemptions", "gpuHours"].map(|key| &queue[key]))
    });
    let expected = json!([
        [null, 3, 1, 14.0],
        ["org", 2, 1, 12.0],
        ["org", 1, 0, 2.0],
        [null, 0, 0, 0.0],
    ]);
    assert_eq!(json!(figures), expected);
    let last = json!({"usage": 4.0, "borrowed": 2.0, "fairShare": 6.0});
    assert_eq!(result["summary"]["queues"]["a"]["last"], last);

    let wide = simulate(
        &[("in.yaml", documents.join("---\n"))],
        "--until 2h --drain-after 1d -o wide",
    )
    .stdout;
    let row = wide.lines().find(|line| line.starts_with("a ")).unwrap();
    let row = Vec::from_iter(row.split_whitespace()).join(" ");
    assert_eq!(row, "a org 2 1 12.0 0s 59m 1 4 2 6");
}

#[test]
fn a_queues_use_of_a_class_of_nodes_is_shown() {
    let topology = "apiVersion: gpucloud.dev/v1\nkind: GpuTopology\nmetadata: {name: default}\n\
                    spec: {nodeClasses: [{name: spot}]}\n";
    let documents = [
        topology.into(),
        node("n0", ""),
        queue("a", "limit: {gpu@spot: 4}"),
        job("j", "queue: a, gpus: 3", ""),
    ];
    let result = simulate_yaml(&documents, "").json(0);
    let last = &result["summary"]["queues"]["a"]["last"];
    assert_eq!(last["resources"], json!({"gpu@spot": 3.0}));
    let wide = simulate(&[("in.yaml", documents.join("---\n"))], "-o wide").stdout;
    let is_it = |line: &str| line.split_whitespace().eq(["a", "gpu@spot", "3"]);
    assert!(wide.lines().any(is_it), "{wide}");
}

#[test]
fn a_queue_that_is_wrong_by_itself_is_refused_and_a_wrong_tree_is_noted() {
    let wrong = queue("a", "guarantee: {gpus: 2}");
    simulate_yaml(&[node("n0", ""), wrong], "").fails_with(&["in.yaml:9: GpuQueue a", "gpus"]);
    let twice = [node("n0", ""), queue("a", ""), queue("a", "")];
    simulate_yaml(&twice, "").fails_with(&["already has a queue"]);

    let documents = [
        node("n0", ""),
        queue("own-parent", "parent: own-parent"),
        queue("org", "guarantee: {gpu: 2}"),
        queue("a", "parent: org, guarantee: {gpu: 4}"),
        job("j", "queue: own-parent", ""),
    ];
    let ran = simulate_yaml(&documents, "");
    assert_eq!(ran.json(0)["summary"]["queues"]["own-parent"]["waiting"], 1);
    for name in ["own-parent", "org"] {
        assert!(
            ran.stderr.contains(&format!("note: GpuQueue {name}: ")),
            "{ran:?}"
        );
    }
}

#[test]
fn the_order_and_the_drain_wait_say_who_passes_a_blocked_job() {
    let documents = [
        node("n0", ""),
        job("no-limit", "gpus: 4", "runs-for=2h"),
        job("blocked", "gpus: 8", "submit-at=1s runs-for=1h"),
        job("small", "gpus: 1", "submit-at=30m runs-for=1m"),
    ];
    let (passes, waits) = ("1800-1860 Succeeded", "10800-10860 Succeeded");
    for (arguments, small) in [
        ("--drain-after 1h", passes),
        ("--drain-after 20m", waits),
        ("--drain-after 20m --order greedy", passes),
        ("--drain-after 1h --order strict", waits),
    ] {
        let result = simulate_yaml(&documents, arguments).json(0);
        assert_eq!(
            attempts(&result)[1..],
            ["7200-10800 Succeeded", small],
            "{arguments}"
        );
    }
}

#[test]
fn past_use_is_forgotten_with_the_half_life() {
    // `a` has used far more than `b`, but longer ago.
    let documents = [
        node("n0", ""),
        queue("a", ""),
        queue("b", ""),
        job("a-past", "queue: a, gpus: 8", "runs-for=10h"),
        job("b-past", "queue: b, gpus: 8", "submit-at=19h runs-for=1h"),
        job("a-next", "queue: a, gpus: 8", "submit-at=20h"),
        job("b-next", "queue: b, gpus: 8", "submit-at=20h"),
    ];
    for (half_life, next) in [
        ("7d", ["", "72000-null null"]),
        ("1h", ["72000-null null", ""]),
    ] {
        let result = simulate_yaml(&documents, &format!("--usage-half-life {half_life}")).json(0);
        assert_eq!(attempts(&result)[2..], next, "{half_life}");
    }
}

#[test]
fn fill_keeps_to_limits_and_preempts_nothing() {
    let documents = [
        node("n0", ""),
        queue("a", "limit: {gpu: 6}"),
        queue("b", "guarantee: {gpu: 8}"),
        job("borrower", "queue: a, gpus: 6", ""),
        job("over", "queue: a", ""),
        job("owner", "queue: b, gpus: 8", ""),
    ];
    let result = simulate_yaml(&documents, "--fill").json(0);
    assert_eq!(attempts(&result), ["0-null null", "", ""]);
    assert_eq!(result["jobs"][1]["reason"], "OverQuota");
}

//! Runs that start from a snapshot, which is taken at noon.

use serde_json::{Value, json};

use super::{attempts, job, queue, simulate};
use crate::Ran;

fn at(time: &str) -> String {
    format!("2026-03-01T{time}:00Z")
}

fn marker() -> Value {
    json!({"apiVersion": "sim.gpucloud.dev/v1", "kind": "Snapshot",
        "metadata": {"name": "snapshot"}, "takenAt": at("12:00")})
}

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
        "status": {"allocatable": {"nvidia.com/gpu": 8}}})
}

fn ours(kind: &str, name: &str, created: &str, spec: Value, status: Value) -> Value {
    let metadata =
        json!({"name": name, "uid": format!("uid-{name}"), "creationTimestamp": at(created)});
    json!({"apiVersion": "gpucloud.dev/v1", "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn open_queue(name: &str) -> Value {
    ours("GpuQueue", name, "08:00", json!({}), json!({}))
}

/// A job of whole nodes.
fn waiting(name: &str, created: &str, mut spec: Value) -> Value {
    (spec["image"], spec["gpus"]) = ("i".into(), 8.into());
    ours("GpuJob", name, created, spec, json!({"phase": "Pending"}))
}

/// A job in its second attempt since 11:00, and its pods.
fn running(name: &str, spec: Value, nodes: &[&str]) -> Vec<Value> {
    let mut job = waiting(name, "09:00", spec);
    job["status"] = json!({"phase": "Running", "attempt": 2, "workers": nodes.len(),
        "startTime": at("11:00"), "queue": job["spec"]["queue"]});
    let pods = nodes.iter().enumerate().map(|(rank, node)| {
        let labels = json!({"gpucloud.dev/job": name, "gpucloud.dev/rank": rank.to_string(), "gpucloud.dev/attempt": "2"});
        let owner = json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "name": name,
            "uid": format!("uid-{name}"), "controller": true});
        let name = format!("{name}-{rank}");
        json!({"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "uid": name, "labels": labels, "ownerReferences": [owner]},
            "spec": {"nodeName": node, "schedulerName": "gpujob",
                "containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}})
    });
    pods.chain([job]).collect()
}

fn replay(items: &[Vec<Value>], later: &[String]) -> Ran {
    let items = [vec![marker()], items.concat()].concat();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let files = [("snapshot.json", list), ("later.yaml", later.join("---\n"))];
    simulate(&files[..1 + later.len().min(1)], "-o json")
}

fn nodes(result: &Value, job: usize, attempt: usize) -> Vec<&str> {
    let workers = result["jobs"][job]["attempts"][attempt]["workers"].as_array();
    Vec::from_iter(workers.unwrap().iter().map(|w| w["node"].as_str().unwrap()))
}

#[test]
fn jobs_go_on_where_they_are_with_their_clocks_and_their_order() {
    let mut cordoned = node("n1");
    cordoned["spec"] = json!({"unschedulable": true});
    let items = [
        vec![cordoned, node("n2")],
        vec![
            waiting("younger", "11:30", json!({})),
            waiting("older", "10:00", json!({"timeLimit": "1h"})),
        ],
        running(
            "runs",
            json!({"workers": 2, "timeLimit": "90m"}),
            &["n2", "n1"],
        ),
    ];
    let ran = replay(&items, &[]);
    let result = ran.json(0);
    assert_eq!(
        attempts(&result),
        ["5400-null null", "1800-5400 TimedOut", "0-1800 TimedOut"]
    );
    assert_eq!(nodes(&result, 2, 0), ["n2", "n1"]);
    assert_eq!(result["jobs"][2]["resumed"], true);
    assert_eq!(result["summary"]["waits"]["mean"], 3600);
    assert_eq!(result["summary"]["allocation"]["peak"], 1.0);
    assert_eq!(ran.stderr, "");
}

#[test]
fn a_job_that_has_restarted_in_place_overstays_from_its_first_binding() {
    let mut crasher = running("crasher", json!({"queue": "a"}), &["n1"]);
    crasher[1]["status"]["maxTimeLimit"] = "3h".into();
    crasher[1]["status"]["firstStartTime"] = at("09:30").into();
    let next = waiting("next", "11:30", json!({"queue": "a", "timeLimit": "1h"}));
    let items = [vec![node("n1"), open_queue("a")], crasher, vec![next]];
    let expected = ["0-1800 Preempted, 5400-null null", "1800-5400 TimedOut"];
    assert_eq!(attempts(&replay(&items, &[]).json(0)), expected);
}

#[test]
fn a_job_that_has_overstayed_waits_behind_those_that_came_before_that() {
    let job = |name, created| waiting(name, created, json!({"timeLimit": "1h"}));
    let mut crasher = job("crasher", "09:00");
    crasher["status"]["conditions"] = json!([{"type": "Overstayed", "status": "True",
        "reason": "Overstayed", "lastTransitionTime": at("11:00")}]);
    let jobs = vec![crasher, job("before", "10:00"), job("after", "11:30")];
    assert_eq!(
        attempts(&replay(&[vec![node("n1")], jobs], &[]).json(0)),
        [
            "3600-7200 TimedOut",
            "0-3600 TimedOut",
            "7200-10800 TimedOut"
        ]
    );
}

#[test]
fn a_later_file_changes_a_quota() {
    let items = [
        vec![node("n1"), open_queue("a"), open_queue("b")],
        running("borrower", json!({"queue": "a"}), &["n1"]),
        vec![waiting(
            "owner",
            "11:30",
            json!({"queue": "b", "timeLimit": "1h"}),
        )],
    ];
    assert_eq!(attempts(&replay(&items, &[]).json(0)), ["0-null null", ""]);

    let later = [
        queue("a", "minRuntime: 70m"),
        queue("b", "guarantee: {gpu: 8}"),
    ];
    let ran = replay(&items, &later);
    let expected = ["0-600 Preempted, 4200-null null", "600-4200 TimedOut"];
    assert_eq!(attempts(&ran.json(0)), expected);
    assert_eq!(
        ran.stderr,
        "note: passed over: GpuQueue that a later file replaces (2)\n"
    );
}

#[test]
fn recent_use_counts_also_when_the_queue_is_replaced() {
    for (used, expected) in [("a", ["", "0-null null"]), ("b", ["0-null null", ""])] {
        let queues = ["a", "b"].map(|name| {
            let average = json!({"gpu": if name == used { "7500m" } else { "0" }});
            let status = json!({"recentUse": {"at": at("11:55"), "average": average}});
            ours("GpuQueue", name, "08:00", json!({}), status)
        });
        let jobs = ["a", "b"].map(|name| waiting(name, "11:59", json!({"queue": name})));
        let items = [vec![node("n1")], queues.into(), jobs.into()];
        let later = [queue(used, "limit: {gpu: 8}")];
        assert_eq!(attempts(&replay(&items, &later).json(0)), expected);
    }
}

#[test]
fn a_job_stays_charged_to_the_queue_that_it_started_in() {
    let mut moved = running("moved", json!({"queue": "a"}), &["n1"]);
    moved[1]["spec"]["queue"] = "b".into();
    let result = replay(
        &[vec![node("n1"), open_queue("a"), open_queue("b")], moved],
        &[],
    )
    .json(0);
    let usage = ["a", "b"].map(|name| &result["summary"]["queues"][name]["last"]["usage"]);
    assert_eq!(usage, [8.0, 0.0]);
    assert_eq!(result["summary"]["queues"]["a"]["running"], 1);
}

#[test]
fn a_job_that_lacks_a_worker_or_is_replaced_is_placed_afresh() {
    let whole = running("j", json!({"workers": 2}), &["n1", "n2"]);
    let replacement = [job("j", "gpus: 8", "")];
    for (objects, later, gpus) in [(&whole[1..], &[][..], 16.0), (&whole, &replacement, 8.0)] {
        let result = replay(&[vec![node("n1"), node("n2")], objects.into()], later).json(0);
        assert_eq!(attempts(&result), ["0-null null"]);
        assert_eq!(result["jobs"][0]["resumed"], false);
        assert_eq!(result["summary"]["allocation"]["last"], gpus / 16.0);
    }
}

#[test]
fn a_later_file_takes_a_node_down_and_an_elastic_job_goes_on_from_its_present_size() {
    let items = [
        vec![node("n1"), node("n2")],
        running(
            "elastic",
            json!({"workers": 4, "minWorkers": 1}),
            &["n2", "n1"],
        ),
    ];
    let result = replay(&items, &[super::node("n1", "down-at=1h")]).json(0);
    assert_eq!(attempts(&result), ["0-3600 NodeLost, 3600-null null"]);
    assert_eq!(
        [0, 1].map(|at| nodes(&result, 0, at)),
        [&["n2", "n1"][..], &["n2"]]
    );
}

#[test]
fn an_invalid_job_of_a_snapshot_waits_and_a_bad_marker_is_refused() {
    let bad = waiting("bad", "10:00", json!({"timeLimit": "soon"}));
    let result = replay(
        &[vec![node("n1"), bad, waiting("good", "11:00", json!({}))]],
        &[],
    )
    .json(0);
    assert_eq!(result["jobs"][0]["reason"], "InvalidJob");
    assert_eq!(attempts(&result), ["", "0-null null"]);

    replay(&[vec![node("n1"), marker()]], &[]).fails_with(&["one snapshot"]);
    for (field, value, cause) in [
        ("takenAt", "noon", "write a time"),
        (
            "apiVersion",
            "sim.gpucloud.dev/v2",
            "this release reads only",
        ),
    ] {
        let mut marker = marker();
        marker[field] = value.into();
        simulate(&[("s.json", marker.to_string())], "").fails_with(&["s.json", field, cause]);
    }
}

#[test]
fn other_pods_are_charged_as_they_were_admitted_and_wait_again_after_an_eviction() {
    let pod = |name: &str, gang: &str, node: Option<&str>| {
        // Admitted at 11:00.
        let admission = json!({"v": 1, "queue": "a", "start": 1_772_362_800}).to_string();
        let annotations =
            json!({"gpucloud.dev/admission": admission, "gpucloud.dev/gang-size": "2"});
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": gang, "uid": gang, "controller": true});
        json!({"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "uid": name, "annotations": annotations, "ownerReferences": [owner],
                "labels": {"gpucloud.dev/gang": gang, "gpucloud.dev/queue": "a"}},
            "spec": {"nodeName": node, "schedulerName": "gpujob",
                "containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}})
    };
    let pods = vec![
        pod("p0", "pair", Some("n2")),
        pod("p1", "pair", Some("n1")),
        pod("q0", "half", None),
    ];
    let later = [
        queue("a", "minRuntime: 70m"),
        queue("b", "guarantee: {gpu: 8}"),
        job("owner", "queue: b, gpus: 8", "runs-for=1h"),
    ];
    let ran = replay(&[vec![node("n1"), node("n2")], pods], &later);
    let result = ran.json(0);
    assert_eq!(
        attempts(&result),
        ["0-600 Preempted, 4200-null null", "600-4200 Succeeded"]
    );
    assert_eq!(result["jobs"][0]["name"], "gang/pair");
    assert_eq!(nodes(&result, 0, 0), ["n2", "n1"]);
    assert!(
        ran.stderr.contains("lacks pods or a gang-size (1)"),
        "{ran:?}"
    );
}

/// A pod of a whole node in queue `a`. A bound one has the admission `record`, and started at 11:00.
fn other_pod(name: &str, bound: Option<(&str, Value)>) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "uid": name, "labels": {"gpucloud.dev/queue": "a"}},
        "spec": {"schedulerName": "gpujob",
            "containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}});
    if let Some((node, mut record)) = bound {
        (record["v"], record["queue"], record["start"]) =
            (1.into(), "a".into(), 1_772_362_800.into());
        pod["metadata"]["annotations"] = json!({"gpucloud.dev/admission": record.to_string()});
        pod["spec"]["nodeName"] = node.into();
    }
    pod
}

fn names(result: &Value) -> Vec<&str> {
    let jobs = result["jobs"].as_array().unwrap();
    Vec::from_iter(jobs.iter().map(|job| job["name"].as_str().unwrap()))
}

#[test]
fn a_running_gang_keeps_the_max_time_limit_that_it_was_admitted_with() {
    let mut limited = running("limited", json!({"queue": "a"}), &["n1"]);
    limited[1]["status"]["maxTimeLimit"] = "2h".into();
    let items = [
        Vec::from(["n1", "n2", "n3", "n4"].map(node)),
        vec![open_queue("a")],
        limited,
        running("unlimited", json!({"queue": "a"}), &["n2"]),
        vec![
            other_pod("limited-pod", Some(("n3", json!({"limit": 10_800})))),
            other_pod("unlimited-pod", Some(("n4", json!({})))),
        ],
    ];
    let expected = [
        "0-3600 TimedOut",
        "0-null null",
        "0-7200 TimedOut",
        "0-null null",
    ];
    for later in [&[][..], &[queue("a", "maxTimeLimit: 70m")]] {
        assert_eq!(attempts(&replay(&items, later).json(0)), expected);
    }
}

#[test]
fn of_two_gangs_that_ask_for_it_the_one_recorded_as_shielded_is_not_preempted() {
    let job = |node: &str, shielded: bool| {
        let mut job = running(node, json!({"queue": "a", "preemptible": false}), &[node]);
        job[1]["status"]["preemptible"] = (!shielded).into();
        job
    };
    let pod = |node: &str, shielded: bool| {
        vec![other_pod(node, Some((node, json!({"shielded": shielded}))))]
    };
    let later = [
        queue("a", "guarantee: {gpu: 8}"),
        queue("b", "guarantee: {gpu: 8}"),
        super::job("owner", "queue: b, gpus: 8", ""),
    ];
    for gang in [job, pod] {
        for (shielded, preempted) in [("n1", "n2"), ("n2", "n1")] {
            let [first, second] = ["n1", "n2"].map(|node| gang(node, node == shielded));
            let items = [vec![node("n1"), node("n2")], first, second];
            assert_eq!(nodes(&replay(&items, &later).json(0), 2, 0), [preempted]);
        }
    }
}

/// `a` had used nothing a week ago, and a whole node ever since. `b` has lately used a little.
fn queues_with_recent_use() -> Vec<Value> {
    let a = json!({"recentUse": {"at": "2026-02-22T12:00:00Z", "average": {"gpu": "0"}}, "usage": {"gpu": "8"}});
    let b = json!({"recentUse": {"at": at("11:55"), "average": {"gpu": "1"}}});
    let queue = |(name, status)| ours("GpuQueue", name, "08:00", json!({}), status);
    [("a", a), ("b", b)].map(queue).into()
}

#[test]
fn recent_use_includes_the_usage_since_it_was_recorded() {
    let jobs = ["a", "b"].map(|name| waiting(name, "11:59", json!({"queue": name})));
    let items = [vec![node("n1")], queues_with_recent_use(), jobs.into()];
    for later in [&[][..], &[queue("a", "limit: {gpu: 8}")]] {
        assert_eq!(
            attempts(&replay(&items, later).json(0)),
            ["", "0-null null"]
        );
    }
}

#[test]
fn recent_use_outside_a_snapshot_does_not_count() {
    let jobs = ["b", "a"].map(|name| waiting(name, "11:59", json!({"queue": name})));
    let items = [vec![node("n1")], queues_with_recent_use(), jobs.into()].concat();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let result = simulate(&[("dump.json", list.to_string())], "-o json").json(0);
    assert_eq!(attempts(&result), ["0-null null", ""]);
}

#[test]
fn gangs_of_two_labels_with_one_value_stay_apart() {
    let member = |name: &str, label: &str, value: &str| {
        let mut pod = other_pod(name, None);
        pod["metadata"]["labels"] = json!({label: value});
        pod["metadata"]["annotations"] =
            json!({"gpucloud.dev/gang-by": label, "gpucloud.dev/gang-size": "1"});
        pod
    };
    let pods = vec![
        member("p", "team", "x"),
        member("q", "run", "x"),
        member("r", "run", "y"),
    ];
    let result = replay(&[vec![node("n1")], pods], &[]).json(0);
    assert_eq!(names(&result), ["gang/team=x", "gang/run=x", "gang/y"]);
    assert_eq!(attempts(&result), ["0-null null", "", ""]);
}

#[test]
fn a_pod_that_the_operator_would_refuse_is_passed_over() {
    let mut pod = other_pod("p", None);
    pod["metadata"]["annotations"] = json!({"gpucloud.dev/gang-by": "absent"});
    let ran = replay(
        &[vec![node("n1"), pod, waiting("j", "11:00", json!({}))]],
        &[],
    );
    assert_eq!(names(&ran.json(0)), ["j"]);
    assert!(
        ran.stderr.contains("annotations are invalid (1)"),
        "{ran:?}"
    );
}

#[test]
fn a_terminating_pod_keeps_its_node_until_its_grace_period_ends() {
    let ours = vec![other_pod("p", Some(("n1", json!({}))))];
    let mut foreign = ours.clone();
    foreign[0]["spec"]["schedulerName"] = "default-scheduler".into();
    let worker = running("stopping", json!({"suspend": true}), &["n1"]);
    for mut objects in [ours, foreign, worker] {
        for (deadline, expected) in [("12:10", "600-null null"), ("11:50", "0-null null")] {
            objects[0]["metadata"]["deletionTimestamp"] = at(deadline).into();
            let next = waiting("next", "11:00", json!({}));
            let result = replay(&[vec![node("n1"), next], objects.clone()], &[]).json(0);
            assert_eq!(attempts(&result)[0], expected);
        }
    }
}

#[test]
fn a_running_job_whose_spec_is_invalid_goes_on_until_it_is_preempted() {
    let items = [
        vec![node("n1")],
        running("edited", json!({"timeLimit": "soon"}), &["n1"]),
    ];
    let later = [job(
        "urgent",
        "gpus: 8, priority: 1",
        "submit-at=1h runs-for=1h",
    )];
    let result = replay(&items, &later).json(0);
    assert_eq!(
        attempts(&result),
        ["0-3600 Preempted", "3600-7200 Succeeded"]
    );
    assert_eq!(result["jobs"][0]["reason"], "InvalidJob");
}

#[test]
fn a_preemptor_shortens_the_grace_period_of_our_terminating_pods() {
    for (scheduler, expected) in [("gpujob", "1200-null null"), ("other", "6600-null null")] {
        // It was deleted at 11:50.
        let mut slow = running(
            "slow",
            json!({"queue": "borrower", "suspend": true}),
            &["n1"],
        );
        slow[0]["metadata"]["deletionTimestamp"] = at("13:50").into();
        slow[0]["metadata"]["deletionGracePeriodSeconds"] = 7200.into();
        slow[0]["metadata"]["annotations"] = json!({"gpucloud.dev/charged-to": "borrower"});
        slow[0]["spec"]["schedulerName"] = scheduler.into();
        let owner = ours(
            "GpuQueue",
            "owner",
            "08:00",
            json!({"guarantee": {"gpu": 8}}),
            json!({}),
        );
        let next = waiting("next", "11:00", json!({"queue": "owner"}));
        let items = [vec![node("n1"), owner, open_queue("borrower"), next], slow];
        assert_eq!(attempts(&replay(&items, &[]).json(0))[0], expected);
    }
}

#[test]
fn a_job_on_record_as_preempted_is_spared() {
    for (spared, victim) in [(0, 1), (1, 0)] {
        let mut jobs =
            [("a", "n1"), ("b", "n2")].map(|(name, node)| running(name, json!({}), &[node]));
        jobs[spared][1]["status"]["preemptions"] = 1.into();
        let later = [job("urgent", "gpus: 8, priority: 1", "submit-at=1m")];
        let result = replay(&[vec![node("n1"), node("n2")], jobs.concat()], &later).json(0);
        assert_eq!(attempts(&result)[victim], "0-60 Preempted");
    }
}

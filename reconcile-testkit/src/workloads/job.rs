//! The stand-in for Jobs: parallelism, completions, indexes, the backoff limit and suspension.
//!
//! It counts the pods that exist, and replaces a failed one at once.

use serde_json::{Value, json};

use super::{POD, Plan, condition, count, has_ended, is_deleting, is_ready, name, now, pod_of};
use crate::json::{fill, items, items_mut, put, text};

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub(super) fn plan(job: &Value, pods: &[&Value]) -> Plan {
    let (spec, old) = (&job["spec"], &job["status"]);
    let mut plan = Plan {
        status: old.clone(),
        ..Plan::default()
    };
    let is_final = |it: &Value| matches!(text(&it["type"]), "Complete" | "Failed");
    if items(&old["conditions"]).iter().any(is_final) {
        return plan;
    }
    let pods: Vec<&Value> = pods.iter().copied().filter(|it| !is_deleting(it)).collect();
    let in_phase = |phase| {
        pods.iter()
            .filter(|it| it["status"]["phase"] == phase)
            .count() as u64
    };
    let (succeeded, failed) = (in_phase("Succeeded"), in_phase("Failed"));
    let active: Vec<_> = pods.iter().filter(|it| !has_ended(it)).collect();
    let parallelism = spec["parallelism"].as_u64();
    let completions = spec["completions"]
        .as_u64()
        .or(parallelism.is_none().then_some(1));
    let parallelism = parallelism.unwrap_or(1);
    let containers = active
        .iter()
        .flat_map(|it| items(&it["status"]["containerStatuses"]));
    let restarts: u64 = containers
        .filter_map(|it| it["restartCount"].as_u64())
        .sum();
    let limit = spec["backoffLimit"].as_u64().unwrap_or(6);
    // The pods that restarted are deleted, so the verdict is kept in a condition.
    let is_doomed = items(&old["conditions"])
        .iter()
        .any(|it| it["type"] == "FailureTarget");
    let has_failed = is_doomed || failed > limit || restarts >= limit.max(1);
    let is_suspended = spec["suspend"] == true;
    let wanted = match completions {
        _ if has_failed || is_suspended => 0,
        Some(completions) => parallelism.min(completions.saturating_sub(succeeded)),
        // With no count to reach, the first success ends the work.
        None if succeeded > 0 => active.len() as u64,
        None => parallelism,
    } as usize;

    let is_indexed = spec["completionMode"] == "Indexed";
    let is_open = |index: &u64| {
        let has_it =
            |pod: &&&Value| text(&pod["metadata"]["annotations"][INDEX]).parse() == Ok(*index);
        pods.iter()
            .filter(has_it)
            .all(|pod| pod["status"]["phase"] == "Failed")
    };
    let missing = (0..)
        .filter(is_open)
        .take(wanted.saturating_sub(active.len()));
    plan.create = missing
        .map(|index| (POD, pod(job, is_indexed.then_some(index))))
        .collect();
    plan.delete = active.iter().skip(wanted).map(|pod| name(pod)).collect();

    let is_complete = completions.map_or(succeeded > 0, |it| succeeded >= it) && active.is_empty();
    let holds = |kinds: [&str; 2], reason| {
        kinds
            .map(|kind| condition(job, kind, true, reason))
            .to_vec()
    };
    let conditions = match () {
        () if has_failed && active.is_empty() => {
            holds(["FailureTarget", "Failed"], "BackoffLimitExceeded")
        }
        () if has_failed => vec![condition(
            job,
            "FailureTarget",
            true,
            "BackoffLimitExceeded",
        )],
        () if is_complete => holds(["SuccessCriteriaMet", "Complete"], "CompletionsReached"),
        () if is_suspended => vec![condition(job, "Suspended", true, "JobSuspended")],
        () if items(&old["conditions"]).is_empty() => Vec::new(),
        () => vec![condition(job, "Suspended", false, "JobResumed")],
    };
    plan.status = json!({
        "active": count(active.len()), "succeeded": count(succeeded), "failed": count(failed),
        "ready": active.iter().filter(|it| is_ready(it)).count(),
        "startTime": old["startTime"], "conditions": (!conditions.is_empty()).then_some(conditions),
        "completionTime": (is_complete && !has_failed).then(now),
    });
    fill(&mut plan.status, "startTime", (!is_suspended).then(now));
    plan
}

fn pod(job: &Value, index: Option<u64>) -> Value {
    let mut pod = pod_of(job);
    for prefix in ["", "batch.kubernetes.io/"] {
        let labels = &mut pod["metadata"]["labels"];
        labels[format!("{prefix}job-name")] = name(job).into();
        labels[format!("{prefix}controller-uid")] = job["metadata"]["uid"].clone();
    }
    if let Some(index) = index.map(|it| it.to_string()) {
        pod["metadata"]["generateName"] = format!("{}-{index}-", name(job)).into();
        pod["metadata"]["annotations"][INDEX] = json!(index);
        pod["metadata"]["labels"][INDEX] = json!(index);
        put(&mut pod, "spec.hostname", format!("{}-{index}", name(job)));
        for container in items_mut(&mut pod["spec"], "containers") {
            let variable = json!({"name": "JOB_COMPLETION_INDEX", "value": index});
            container["env"] = [items(&container["env"]), &[variable]].concat().into();
        }
    }
    pod
}

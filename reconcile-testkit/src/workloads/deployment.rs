//! The stand-ins for Deployments and their ReplicaSets.
//!
//! A rolling update starts all the new pods at once, and removes an old one for each that is ready.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::{
    POD, Plan, REPLICA_SET, condition, count, has_ended, is_deleting, is_ready, name, pod_of,
    replicas, template_hash,
};

const HASH: &str = "pod-template-hash";

pub(super) fn plan(deployment: &Value, sets: &[&Value]) -> Plan {
    let (wanted, hash) = (replicas(deployment), template_hash(deployment));
    let (new, mut old): (Vec<&Value>, Vec<_>) = sets
        .iter()
        .partition(|it| it["metadata"]["labels"][HASH] == hash);
    // The old pods that are kept meanwhile must be ones that work.
    old.sort_by_key(|it| Reverse(it["status"]["readyReplicas"].as_u64()));
    let sum = |sets: &[&Value], field| {
        sets.iter()
            .filter_map(|it| it["status"][field].as_u64())
            .sum::<u64>()
    };
    let recreates = deployment["spec"]["strategy"]["type"] == "Recreate";
    let new_size = if recreates && sum(&old, "replicas") > 0 {
        0
    } else {
        wanted
    };
    let mut kept = if recreates {
        0
    } else {
        wanted.saturating_sub(sum(&new, "readyReplicas"))
    };

    let mut plan = Plan::default();
    if deployment["spec"]["paused"] != true {
        for set in &old {
            let size = replicas(set).min(kept);
            kept -= size;
            plan.scale
                .extend((size != replicas(set)).then(|| (name(set), size)));
        }
        match new.first() {
            Some(set) => plan
                .scale
                .extend((new_size != replicas(set)).then(|| (name(set), new_size))),
            None => plan
                .create
                .push((REPLICA_SET, replica_set(deployment, &hash, new_size))),
        }
    }
    let (all, updated, ready) = (
        sum(sets, "replicas"),
        sum(&new, "replicas"),
        sum(sets, "readyReplicas"),
    );
    // A quarter may be missing, as by default.
    let is_available = ready >= wanted - if recreates { 0 } else { wanted / 4 };
    let availability = if is_available {
        "MinimumReplicasAvailable"
    } else {
        "MinimumReplicasUnavailable"
    };
    let progress = match [all, updated, ready] == [wanted; 3] {
        true => "NewReplicaSetAvailable",
        false => "ReplicaSetUpdated",
    };
    plan.status = json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": count(all), "updatedReplicas": count(updated),
        "readyReplicas": count(ready), "availableReplicas": count(ready),
        "unavailableReplicas": count(wanted.saturating_sub(ready)),
        "conditions": [
            condition(deployment, "Available", is_available, availability),
            condition(deployment, "Progressing", true, progress),
        ],
    });
    plan
}

fn replica_set(deployment: &Value, hash: &str, size: u64) -> Value {
    let spec = &deployment["spec"];
    let (mut template, mut selector) = (spec["template"].clone(), spec["selector"].clone());
    template["metadata"]["labels"][HASH] = hash.into();
    selector["matchLabels"][HASH] = hash.into();
    json!({
        "metadata": {"name": format!("{}-{hash}", name(deployment)), "labels": template["metadata"]["labels"]},
        "spec": {"replicas": size, "selector": selector, "template": template},
    })
}

pub(super) fn plan_replicas(set: &Value, pods: &[&Value]) -> Plan {
    let mut active: Vec<_> = pods
        .iter()
        .filter(|it| !is_deleting(it) && !has_ended(it))
        .collect();
    active.sort_by_key(|pod| !is_ready(pod));
    let (wanted, ready) = (
        replicas(set) as usize,
        active.iter().filter(|it| is_ready(it)).count(),
    );
    Plan {
        create: vec![(POD, pod_of(set)); wanted.saturating_sub(active.len())],
        delete: active.iter().skip(wanted).map(|pod| name(pod)).collect(),
        status: json!({
            "observedGeneration": set["metadata"]["generation"], "replicas": active.len(),
            "readyReplicas": count(ready), "availableReplicas": count(ready),
        }),
        ..Plan::default()
    }
}

//! The stand-in for StatefulSets: pods in order, each with its claims, and updated from the last.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    CLAIM, Kind, POD, Plan, count, has_ended, is_deleting, is_ready, name, pod_of, replicas,
    template_hash,
};
use crate::json::{items, put, text};

const REVISION: &str = "controller-revision-hash";
const INDEX: &str = "apps.kubernetes.io/pod-index";

pub(super) fn plan(set: &Value, pods: &[&Value]) -> Plan {
    let (spec, revision) = (
        &set["spec"],
        format!("{}-{}", name(set), template_hash(set)),
    );
    let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
    let wanted = first..first + replicas(set);
    let ordinal = |pod: &Value| text(&pod["metadata"]["labels"][INDEX]).parse::<u64>().ok();
    let by_ordinal: BTreeMap<_, _> = pods
        .iter()
        .filter_map(|pod| Some((ordinal(pod)?, *pod)))
        .collect();
    let is_up = |at| by_ordinal.get(&at).is_some_and(|pod| is_ready(pod));
    let is_updated = |pod: &Value| pod["metadata"]["labels"][REVISION] == revision;
    let in_order = spec["podManagementPolicy"] != "Parallel";

    let mut plan = Plan::default();
    for at in wanted
        .clone()
        .take_while(|at| !in_order || *at == first || is_up(at - 1))
    {
        match by_ordinal.get(&at) {
            None => plan.create.extend(replica(set, at, &revision)),
            Some(pod) if has_ended(pod) && !is_deleting(pod) => plan.delete.push(name(pod)),
            Some(_) => {}
        }
    }
    let surplus = by_ordinal
        .iter()
        .rev()
        .filter(|(at, _)| !wanted.contains(at));
    let surplus: Vec<_> = surplus
        .take(if in_order { 1 } else { usize::MAX })
        .map(|it| *it.1)
        .collect();
    plan.delete.extend(
        surplus
            .iter()
            .filter(|it| !is_deleting(it))
            .map(|it| name(it)),
    );
    if surplus.is_empty()
        && wanted.clone().all(is_up)
        && spec["updateStrategy"]["type"] != "OnDelete"
    {
        let partition = spec["updateStrategy"]["rollingUpdate"]["partition"]
            .as_u64()
            .unwrap_or(0);
        let mut updatable = by_ordinal.range(first + partition..).rev();
        plan.delete.extend(
            updatable
                .find(|(_, pod)| !is_updated(pod))
                .map(|(_, pod)| name(pod)),
        );
    }

    let ready = pods.iter().filter(|it| is_ready(it)).count();
    let updated = pods
        .iter()
        .filter(|it| is_updated(it) && !is_deleting(it))
        .count();
    let earlier = set["status"]["currentRevision"]
        .as_str()
        .filter(|_| updated < pods.len());
    let current = earlier.unwrap_or(&revision);
    let is_current = |pod: &&&Value| pod["metadata"]["labels"][REVISION] == current;
    plan.status = json!({
        "observedGeneration": set["metadata"]["generation"], "replicas": pods.len(),
        "readyReplicas": count(ready), "availableReplicas": ready, "updatedReplicas": count(updated),
        "currentReplicas": count(pods.iter().filter(is_current).count()),
        "currentRevision": current, "updateRevision": revision,
    });
    plan
}

/// One replica's claims, and then its pod.
fn replica(set: &Value, ordinal: u64, revision: &str) -> Vec<(Kind, Value)> {
    let (mut pod, pod_name) = (pod_of(set), format!("{}-{ordinal}", name(set)));
    pod["metadata"]["name"] = json!(pod_name);
    let labels = &mut pod["metadata"]["labels"];
    labels["statefulset.kubernetes.io/pod-name"] = json!(pod_name);
    (labels[INDEX], labels[REVISION]) = (json!(ordinal.to_string()), json!(revision));
    put(&mut pod, "spec.hostname", pod_name.as_str());
    put(
        &mut pod,
        "spec.subdomain",
        set["spec"]["serviceName"].clone(),
    );

    let (mut objects, mut volumes) = (Vec::new(), items(&pod["spec"]["volumes"]).to_vec());
    for template in items(&set["spec"]["volumeClaimTemplates"]) {
        let claim = format!("{}-{pod_name}", name(template));
        volumes.retain(|volume| volume["name"] != name(template));
        volumes
            .push(json!({"name": name(template), "persistentVolumeClaim": {"claimName": claim}}));
        let metadata = json!({"name": claim, "labels": set["spec"]["selector"]["matchLabels"]});
        objects.push((
            CLAIM,
            json!({"metadata": metadata, "spec": template["spec"]}),
        ));
    }
    put(&mut pod, "spec.volumes", volumes);
    objects.push((POD, pod));
    objects
}

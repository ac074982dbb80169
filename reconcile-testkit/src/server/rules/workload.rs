//! Defaults and validation for Deployments, ReplicaSets, StatefulSets and Jobs.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::json::{at, entries, fill, items};
use crate::server::failure::Problems;
use crate::server::kind::Kind;

/// What may change in a StatefulSet's spec.
const CHANGEABLE: [&str; 7] = [
    "minReadySeconds",
    "ordinals",
    "persistentVolumeClaimRetentionPolicy",
    "replicas",
    "revisionHistoryLimit",
    "template",
    "updateStrategy",
];

pub(super) fn default(kind: &Kind, object: &mut Value) {
    if kind.name != "Job" {
        return fill(object, "spec.replicas", 1);
    }
    if object["spec"]["parallelism"].is_null() {
        fill(object, "spec.completions", 1);
    }
    fill(object, "spec.parallelism", 1);
    fill(object, "spec.backoffLimit", 6);
}

pub(super) fn validate(kind: &Kind, object: &Value, old: Option<&Value>, problems: &mut Problems) {
    let (spec, template) = (&object["spec"], &object["spec"]["template"]);
    if items(&template["spec"]["containers"]).is_empty() {
        problems.required("spec.template.spec.containers");
    }
    let restart = template["spec"]["restartPolicy"]
        .as_str()
        .unwrap_or("Always")
        .into();
    let policies: &[_] = if kind.name == "Job" {
        &["OnFailure", "Never"]
    } else {
        &["Always"]
    };
    problems.one_of(
        "spec.template.spec.restartPolicy",
        &restart,
        policies.iter().copied(),
    );
    let labels = &template["metadata"]["labels"];
    if kind.name != "Job" && !selects(&spec["selector"], labels) {
        problems.invalid(
            "spec.template.metadata.labels",
            labels,
            "`selector` does not match template `labels`",
        );
    }
    let Some(old) = old else { return };
    let frozen: Vec<&str> = match &*kind.name {
        "StatefulSet" => {
            let fields = entries(spec).chain(entries(&old["spec"]));
            fields
                .map(|it| &**it.0)
                .filter(|it| !CHANGEABLE.contains(it))
                .collect()
        }
        "Job" => vec!["selector", "completionMode", "template.spec.containers"],
        _ => vec!["selector"],
    };
    if let Some(field) = frozen
        .iter()
        .find(|it| at(spec, it) != at(&old["spec"], it))
    {
        problems.invalid(
            &format!("spec.{field}"),
            at(spec, field),
            "field is immutable",
        );
    }
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let selector = Selector::try_from(LabelSelector::deserialize(selector).unwrap_or_default());
    let labels = BTreeMap::deserialize(labels).unwrap_or_default();
    selector.is_ok_and(|it| !it.selects_all() && it.matches(&labels))
}

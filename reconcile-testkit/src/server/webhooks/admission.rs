//! Finds the admission webhooks that a write matches, and does what they answer.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Callout, internal};
use crate::json::{items, text};
use crate::server::call::{Call, Verb};
use crate::server::failure::{Failure, Outcome};
use crate::server::kind::Kind;
use crate::server::store::Store;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::server) enum Phase {
    Mutating,
    Validating,
}

/// A write, as admission sees it.
struct Write<'a> {
    call: &'a Call,
    kind: &'a Kind,
    operation: &'static str,
    /// Null for a deletion.
    object: Value,
    /// Null for a creation.
    old: Value,
}

impl Store {
    /// Tells whether a webhook has changed `object`, which for a deletion is the stored one.
    pub(in crate::server) fn call_webhooks(
        &self,
        phase: Phase,
        call: &Call,
        kind: &Kind,
        verb: Verb,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Outcome<bool> {
        let configurations = match phase {
            Phase::Mutating => self.values(
                "mutatingwebhookconfigurations.admissionregistration.k8s.io",
                "",
            ),
            Phase::Validating => self.values(
                "validatingwebhookconfigurations.admissionregistration.k8s.io",
                "",
            ),
        };
        if configurations.is_empty() || kind.group == "admissionregistration.k8s.io" {
            return Ok(false);
        }
        let (operation, new, old) = match verb {
            Verb::Create => ("CREATE", object.clone(), Value::Null),
            Verb::Delete => ("DELETE", Value::Null, object.clone()),
            _ => ("UPDATE", object.clone(), old.cloned().unwrap_or_default()),
        };
        let mut write = Write {
            call,
            kind,
            operation,
            object: new,
            old,
        };
        for configuration in &configurations {
            for webhook in items(&configuration["webhooks"]) {
                if let Some(seen_as) = self.version_seen_by(webhook, &write)? {
                    let stored = &write.old["metadata"];
                    let [configuration, name] =
                        [&configuration["metadata"]["name"], &webhook["name"]];
                    let id = format!(
                        "{phase:?} {configuration} {name} {}",
                        stored["resourceVersion"]
                    );
                    self.review(phase, webhook, &id, seen_as, &mut write)?;
                }
            }
        }
        let is_changed = verb != Verb::Delete && write.object != *object;
        if is_changed {
            *object = write.object;
        }
        Ok(is_changed)
    }

    /// The version in which the webhook wants this write, if it does.
    fn version_seen_by<'a>(
        &'a self,
        webhook: &Value,
        write: &Write<'a>,
    ) -> Outcome<Option<&'a Kind>> {
        let equivalents = self.kinds.values().map(|it| &**it);
        let equivalents = equivalents
            .filter(|it| it.table == write.kind.table && webhook["matchPolicy"] != "Exact");
        let mut versions = std::iter::once(write.kind).chain(equivalents);
        let has_rule = |kind: &&Kind| {
            items(&webhook["rules"])
                .iter()
                .any(|it| rule_matches(it, kind, write))
        };
        let Some(kind) = versions.find(has_rule) else {
            return Ok(None);
        };
        let objects = [&write.object, &write.old]
            .into_iter()
            .filter(|it| !it.is_null());
        let labels: Vec<_> = objects.map(labels_of).collect();
        let namespace = match &*kind.table {
            "namespaces" => labels.first(),
            _ => self
                .find("namespaces", "", &write.call.namespace)
                .map(|it| &it.labels),
        };
        let is_selected = labels
            .iter()
            .any(|it| selects(&webhook["objectSelector"], it))
            && namespace.is_none_or(|it| selects(&webhook["namespaceSelector"], it));
        if is_selected && !items(&webhook["matchConditions"]).is_empty() {
            return Err(Failure::not_imitated("a webhook's matchConditions"));
        }
        Ok(is_selected.then_some(kind))
    }

    fn review(
        &self,
        phase: Phase,
        webhook: &Value,
        id: &str,
        seen_as: &Kind,
        write: &mut Write<'_>,
    ) -> Outcome {
        let (call, kind, name) = (write.call, write.kind, &webhook["name"]);
        let mut object = self.convert(call, &format!("{id} new"), &write.object, seen_as)?;
        let old = self.convert(call, &format!("{id} old"), &write.old, seen_as)?;
        let kind_of =
            |it: &Kind| json!({"group": it.group, "version": it.version, "kind": it.name});
        let resource_of =
            |it: &Kind| json!({"group": it.group, "version": it.version, "resource": it.plural});
        let subject = if object.is_null() { &old } else { &object };
        let request = json!({
            "kind": kind_of(seen_as), "resource": resource_of(seen_as), "subResource": call.subresource,
            "requestKind": kind_of(kind), "requestResource": resource_of(kind),
            "name": text(&subject["metadata"]["name"]), "namespace": call.namespace,
            "operation": write.operation, "userInfo": {"username": call.client},
            "object": object, "oldObject": old, "dryRun": call.dry_run,
        });
        let review = ["admission.k8s.io/v1", "AdmissionReview"];
        let callout = Callout {
            timeout: Duration::from_secs(webhook["timeoutSeconds"].as_u64().unwrap_or(10)),
            ..Callout::new(id.into(), &webhook["clientConfig"], review, request)
        };
        let response = match callout.answer(call)? {
            Ok(response) => response,
            Err(_) if webhook["failurePolicy"] == "Ignore" => return Ok(()),
            Err(why) => return Err(internal(format!("failed calling webhook {name}: {why}"))),
        };
        if response["allowed"] != true {
            return Err(denial(name, &response["status"]));
        }
        if let Ok(Some(ByteString(patch))) = Option::deserialize(&response["patch"]) {
            let patch = serde_json::from_slice::<json_patch::Patch>(&patch).ok();
            let patch =
                patch.filter(|_| phase == Phase::Mutating && response["patchType"] == "JSONPatch");
            if patch.is_none_or(|patch| json_patch::patch(&mut object, &patch).is_err()) {
                return Err(internal(format!(
                    "the patch of webhook {name} cannot be applied"
                )));
            }
            write.object = self.convert(call, &format!("{id} patched"), &object, kind)?;
        }
        Ok(())
    }
}

fn rule_matches(rule: &Value, kind: &Kind, write: &Write<'_>) -> bool {
    let has = |list: &str, wanted: &str| {
        items(&rule[list])
            .iter()
            .any(|it| it == wanted || it == "*")
    };
    let is_resource = |pattern: &Value| {
        let (plural, subresource) = text(pattern).split_once('/').unwrap_or((text(pattern), ""));
        (plural == "*" || plural == kind.plural)
            && (subresource == "*" || subresource == write.call.subresource)
    };
    let other_scope = if kind.namespaced {
        "Cluster"
    } else {
        "Namespaced"
    };
    has("operations", write.operation)
        && has("apiGroups", &kind.group)
        && has("apiVersions", &kind.version)
        && items(&rule["resources"]).iter().any(is_resource)
        && rule["scope"] != other_scope
}

fn labels_of(object: &Value) -> BTreeMap<String, String> {
    BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default()
}

fn selects(selector: &Value, labels: &BTreeMap<String, String>) -> bool {
    let selector = LabelSelector::deserialize(selector).unwrap_or_default();
    Selector::try_from(selector).is_ok_and(|it| it.matches(labels))
}

fn denial(webhook: &Value, status: &Value) -> Failure {
    let code = status["code"]
        .as_u64()
        .filter(|it| (400..600).contains(it))
        .unwrap_or(400);
    let mut known = ["BadRequest", "Conflict", "Forbidden", "Invalid"].into_iter();
    let reason = known.find(|it| status["reason"] == *it).unwrap_or_default();
    let why = match text(&status["message"]) {
        "" => " without explanation".to_owned(),
        message => format!(": {message}"),
    };
    Failure::new(
        code as u16,
        reason,
        format!("admission webhook {webhook} denied the request{why}"),
    )
}

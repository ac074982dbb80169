//! The two things that can be done to a pod only: binding it and evicting it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::call::{Call, Verb};
use super::failure::{Failure, Outcome, Problems};
use super::kind::{BUDGETS, Kind};
use super::object::Object;
use super::rules::pod::{is_finished, set_condition};
use super::store::Store;
use super::webhooks::Phase;
use super::write::check_uid;
use crate::json::{entries, items, put, text};

impl Store {
    pub(super) fn bind(&mut self, call: &Call, kind: &Kind) -> Outcome<(u16, Value)> {
        let binding = self.subresource_body(call, kind)?;
        let node = text(&binding["target"]["name"]);
        if node.is_empty() {
            let mut problems = Problems::default();
            problems.required("target.name");
            problems.into_outcome(kind, &call.name)?;
        }
        let stored = self.require(kind, &call.key())?;
        check_uid(kind, &call.name, &binding, &stored.uid)?;
        let mut pod = stored.value(kind);
        let (name, bound_to) = (&call.name, text(&pod["spec"]["nodeName"]));
        let version = text(&binding["metadata"]["resourceVersion"]);
        let obstacle = if !version.is_empty() && version != stored.version.to_string() {
            Some(format!(
                "Precondition failed: ResourceVersion in precondition: {version}"
            ))
        } else if stored.deleting {
            Some(format!(
                "pod {name} is being deleted, cannot be assigned to a host"
            ))
        } else if !bound_to.is_empty() {
            Some(format!(
                "pod {name} is already assigned to node {bound_to:?}"
            ))
        } else {
            let gated = !items(&pod["spec"]["schedulingGates"]).is_empty();
            gated.then(|| format!("pod {name} has non-empty .spec.schedulingGates"))
        };
        if let Some(obstacle) = obstacle {
            return Err(Failure::conflict(kind, name, obstacle));
        }
        put(&mut pod, "spec.nodeName", node);
        for (key, value) in entries(&binding["metadata"]["annotations"]) {
            json_patch::merge(
                &mut pod,
                &json!({"metadata": {"annotations": {key: value}}}),
            );
        }
        set_condition(
            &mut pod,
            json!({"type": "PodScheduled", "status": "True"}),
            &self.clock,
        );
        if !call.dry_run {
            self.save(kind, pod)?;
        }
        Ok(success())
    }

    pub(super) fn evict(&mut self, call: &Call, kind: &Kind) -> Outcome<(u16, Value)> {
        let options = &self.subresource_body(call, kind)?["deleteOptions"];
        let mut stored = self.require(kind, &call.key())?;
        let mut pod = stored.value(kind);
        if !stored.deleting && !is_finished(&pod) && pod["status"]["phase"] != "Pending" {
            self.spend_budget(&stored, &pod, call.dry_run)?;
        }
        self.delete(kind, &stored, options, true)?;
        if !call.dry_run {
            let condition = json!({
                "type": "DisruptionTarget", "status": "True",
                "reason": "EvictionByEvictionAPI", "message": "Eviction API: evicting",
            });
            if set_condition(&mut pod, condition, &self.clock) {
                self.save(kind, pod)?;
                stored = self.require(kind, &call.key())?;
            }
            let mut options = options.clone();
            put(&mut options, "preconditions", Value::Null);
            self.delete(kind, &stored, &options, false)?;
        }
        Ok(success())
    }

    fn subresource_body(&mut self, call: &Call, kind: &Kind) -> Outcome<Value> {
        let mut body = call.json()?;
        if body["metadata"]["name"] != call.name {
            return Err(Failure::bad_request(format!(
                "name in URL does not match name in the {}",
                call.subresource
            )));
        }
        self.admit(call, kind, Verb::Create, &mut body, None)?;
        self.call_webhooks(Phase::Validating, call, kind, Verb::Create, &mut body, None)?;
        Ok(body)
    }

    /// Takes one disruption from the pod's budget. As no controller counts pods here, the test
    /// writes the budget's status.
    fn spend_budget(&mut self, stored: &Object, pod: &Value, dry_run: bool) -> Outcome {
        let mut budgets = self.values(BUDGETS, &stored.key.0);
        budgets.retain(|budget| {
            let selector =
                serde_json::from_value::<LabelSelector>(budget["spec"]["selector"].clone()).ok();
            selector
                .and_then(|s| Selector::try_from(s).ok())
                .is_some_and(|s| s.matches(&stored.labels))
        });
        let Some(mut budget) = budgets.pop() else {
            return Ok(());
        };
        if !budgets.is_empty() {
            let message = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
            return Err(Failure::new(500, "", message));
        }
        let count = |field| budget["status"][field].as_i64().unwrap_or_default();
        let ready = items(&pod["status"]["conditions"])
            .iter()
            .any(|c| c["type"] == "Ready" && c["status"] == "True");
        let healthy =
            count("currentHealthy") >= count("desiredHealthy") && count("desiredHealthy") > 0;
        if !ready && (healthy || budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow") {
            return Ok(());
        }
        let stale = Some(count("observedGeneration")) < budget["metadata"]["generation"].as_i64();
        let allowed = count("disruptionsAllowed");
        if stale || allowed <= 0 {
            let cause = format!(
                "The disruption budget {} allows no disruption now",
                text(&budget["metadata"]["name"])
            );
            let message = "Cannot evict pod as it would violate the pod's disruption budget.";
            let failure =
                Failure::new(429, "TooManyRequests", message).cause("DisruptionBudget", &cause);
            return Err(if stale {
                failure.retry_after(10)
            } else {
                failure
            });
        }
        if !dry_run {
            let disrupted = json!({&stored.key.1: self.clock.stamp()});
            json_patch::merge(
                &mut budget,
                &json!({"status": {"disruptionsAllowed": allowed - 1, "disruptedPods": disrupted}}),
            );
            self.save(&self.tables[BUDGETS].kind.clone(), budget)?;
        }
        Ok(())
    }
}

fn success() -> (u16, Value) {
    (
        201,
        json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201}),
    )
}

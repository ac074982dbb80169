//! Foresees whether disruption budgets will let whole gangs be evicted.
//!
//! The API server judges one pod at a time, so it would let a gang be half evicted, and a dry run
//! spends no budget. The rules here are those of its eviction endpoint.

use std::collections::HashMap;
use std::sync::Arc;

use gpu_types::cluster::{LabelSelector, Pod, PodPhase};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;

/// What is left of each budget as one preemptor's victims are counted against them.
pub(super) struct Budgets<F> {
    in_namespace: F,
    seen: HashMap<String, Vec<Budget>>,
}

struct Budget {
    name: String,
    selector: LabelSelector,
    allowed: i32,
    spares_unready: bool,
}

impl<F: Fn(&str) -> Vec<Arc<PodDisruptionBudget>>> Budgets<F> {
    pub fn new(in_namespace: F) -> Self {
        Self {
            in_namespace,
            seen: HashMap::new(),
        }
    }

    /// Counts the eviction of a whole gang, or of none of it and says which budget refuses.
    pub fn spend_on(&mut self, gang: &[Arc<Pod>]) -> Result<(), String> {
        let Some(namespace) = gang.first().map(|pod| &pod.namespace) else {
            return Ok(());
        };
        let allowed: Vec<_> = self.of(namespace).iter().map(|it| it.allowed).collect();
        gang.iter()
            .try_for_each(|pod| self.spend(pod))
            .inspect_err(|_| {
                for (budget, allowed) in self.of(namespace).iter_mut().zip(allowed) {
                    budget.allowed = allowed;
                }
            })
    }

    fn of(&mut self, namespace: &str) -> &mut [Budget] {
        self.seen.entry(namespace.into()).or_insert_with(|| {
            let all = (self.in_namespace)(namespace);
            let mut all: Vec<_> = all.iter().filter_map(|it| Budget::of(it)).collect();
            all.sort_by(|a, b| a.name.cmp(&b.name));
            all
        })
    }

    fn spend(&mut self, pod: &Pod) -> Result<(), String> {
        if pod.phase == PodPhase::Pending || pod.has_ended() || pod.deletion_timestamp.is_some() {
            return Ok(());
        }
        let namespace = &pod.namespace;
        let budgets = self.of(namespace);
        let mut matching = budgets
            .iter_mut()
            .filter(|it| it.selector.matches(&pod.labels));
        match (matching.next(), matching.next()) {
            (None, _) => Ok(()),
            (Some(one), Some(other)) => Err(format!(
                "the disruption budgets {namespace}/{} and {} select the same pod, which then cannot be evicted",
                one.name, other.name
            )),
            (Some(budget), None) if !pod.ready && budget.spares_unready => Ok(()),
            (Some(budget), None) if budget.allowed > 0 => {
                budget.allowed -= 1;
                Ok(())
            }
            (Some(budget), None) => Err(format!(
                "the disruption budget {namespace}/{} does not allow it",
                budget.name
            )),
        }
    }
}

impl Budget {
    /// `None` if it selects no pod.
    fn of(budget: &PodDisruptionBudget) -> Option<Self> {
        let spec = budget.spec.as_ref()?;
        let status = budget.status.clone().unwrap_or_default();
        let is_current = status.observed_generation >= budget.metadata.generation;
        let is_healthy =
            status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
        Some(Self {
            name: budget.name_any(),
            selector: spec.selector.as_ref()?.into(),
            allowed: if is_current {
                status.disruptions_allowed
            } else {
                0
            },
            spares_unready: is_healthy
                || spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// How many of three like pods may go.
    fn evictable(phase: &str, ready: &str, budgets: &[(Value, i32, i64)]) -> usize {
        let pod: Pod = from_value(json!({
            "metadata": {"name": "p", "labels": {"app": "a"}},
            "status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]},
        }))
        .unwrap();
        let budget = |(spec, allowed, observed): &(Value, i32, i64)| {
            let status = json!({"disruptionsAllowed": allowed, "observedGeneration": observed,
                "currentHealthy": 0, "desiredHealthy": 1, "expectedPods": 3});
            let metadata = json!({"name": "b", "generation": 2});
            Arc::new(
                from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap(),
            )
        };
        let mut budgets = Budgets::new(|_: &str| budgets.iter().map(budget).collect());
        (0..3).filter(|_| budgets.spend(&pod).is_ok()).count()
    }

    #[test]
    fn budgets_are_spent_as_the_eviction_endpoint_spends_them() {
        let all = json!({"selector": {}});
        let other = json!({"selector": {"matchLabels": {"app": "b"}}});
        let lenient = json!({"selector": {}, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
        for (phase, ready, budgets, expected) in [
            ("Running", "True", vec![], 3),
            ("Running", "True", vec![(all.clone(), 2, 2)], 2),
            ("Running", "True", vec![(all.clone(), 2, 1)], 0),
            ("Running", "True", vec![(other, 0, 2), (json!({}), 0, 2)], 3),
            (
                "Running",
                "True",
                vec![(all.clone(), 9, 2), (all.clone(), 9, 2)],
                0,
            ),
            ("Running", "True", vec![(lenient.clone(), 0, 2)], 0),
            ("Running", "False", vec![(lenient, 0, 2)], 3),
            ("Running", "False", vec![(all.clone(), 0, 2)], 0),
            ("Pending", "False", vec![(all, 0, 2)], 3),
        ] {
            assert_eq!(
                evictable(phase, ready, &budgets),
                expected,
                "{phase} {ready} {budgets:?}"
            );
        }
    }
}

//! What the pods on one node have asked for, and whether one more fits.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::json::{entries, items, text};
use crate::quantity::{UNIT, nanos};

/// Amounts by resource, in billionths.
#[derive(Clone, Default)]
pub(super) struct Amounts(BTreeMap<String, i128>);

impl Amounts {
    fn parse(quantities: &Value) -> Self {
        Self(
            entries(quantities)
                .map(|(name, amount)| (name.clone(), nanos(text(amount)).unwrap_or_default()))
                .collect(),
        )
    }

    /// The most that a pod needs at any one time: init containers run one by one, beside the sidecars
    /// that came before them.
    pub fn requested_by(pod: &Value) -> Self {
        let spec = &pod["spec"];
        let requests = |holder: &Value| Self::parse(&holder["resources"]["requests"]);
        let (mut running, mut peak) = (Self::default(), Self::default());
        for init in items(&spec["initContainers"]) {
            let mut during = running.clone();
            during.add(&requests(init));
            peak.combine(&during, i128::max);
            if init["restartPolicy"] == "Always" {
                running = during;
            }
        }
        items(&spec["containers"])
            .iter()
            .for_each(|container| running.add(&requests(container)));
        peak.combine(&running, i128::max);
        peak.0.extend(requests(spec).0);
        peak.add(&Self::parse(&spec["overhead"]));
        for mapping in items(&pod["status"]["extendedResourceClaimStatus"]["requestMappings"]) {
            peak.0.remove(text(&mapping["resourceName"]));
        }
        peak.0.insert("pods".into(), UNIT);
        peak
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i128::saturating_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, i128::saturating_sub);
    }

    fn combine(&mut self, other: &Self, operation: fn(i128, i128) -> i128) {
        for (name, &amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = operation(*own, amount);
        }
    }

    /// The kubelet's reason and message, if these requests do not fit beside `used`. A node that
    /// states no limit on pods has none.
    pub fn shortage(&self, used: &Self, node: &Value) -> Option<(String, String)> {
        let allocatable = Self::parse(&node["status"]["allocatable"]);
        self.0
            .iter()
            .filter(|(_, requested)| **requested > 0)
            .find_map(|(name, &requested)| {
                let capacity = allocatable
                    .0
                    .get(name)
                    .copied()
                    .or((name != "pods").then_some(0))?;
                let used = used.0.get(name).copied().unwrap_or_default();
                (used.saturating_add(requested) > capacity).then(|| {
                    let unit = if name == "cpu" { UNIT / 1000 } else { UNIT };
                    let [requested, used, capacity] =
                        [requested, used, capacity].map(|amount| amount / unit);
                    let message = format!(
                        "Pod was rejected: Node didn't have enough resource: {name}, \
                     requested: {requested}, used: {used}, capacity: {capacity}"
                    );
                    (format!("OutOf{name}"), message)
                })
            })
    }
}

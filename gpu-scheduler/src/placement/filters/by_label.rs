//! The hosts by the values of the labels that node selectors have named.

use gpu_types::cluster::NodeRules;

use crate::{
    Map,
    cluster::{HostId, Ledger},
};

/// A key is indexed when it is first asked for, and all are forgotten when a node changes.
#[derive(Default)]
pub struct ByLabel(Map<String, Map<String, Vec<HostId>>>);

impl ByLabel {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// At least the hosts that a pod selects, with repeats. `None` if that may be any.
    pub fn candidates(&mut self, rules: &NodeRules, ledger: &Ledger) -> Option<Vec<HostId>> {
        let mut hosts = Vec::new();
        for (key, value) in rules.required_labels()? {
            let by_value = self.0.entry(key.into()).or_insert_with(|| {
                let mut by_value = Map::<_, Vec<_>>::default();
                for (host, node) in ledger.nodes() {
                    if let Some(value) = node.labels.get(key) {
                        by_value.entry(value.into()).or_default().push(host);
                    }
                }
                by_value
            });
            hosts.extend(by_value.get(value).into_iter().flatten());
        }
        Some(hosts)
    }
}

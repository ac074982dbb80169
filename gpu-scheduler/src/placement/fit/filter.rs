//! Which nodes a pod may use whatever runs on them, cached for each distinct set of rules.

use std::sync::Arc;

use gpu_types::{
    cluster::{Effect, Node, NodeRules, NodeSelector, Taint},
    names::gpu_taints,
};

use super::Obstacle;
use crate::{
    Map,
    cluster::{HostId, Ledger},
};

/// Every change to a node is checked against every filter, so their number is bounded.
const MAX_FILTERS: usize = 1024;

/// What the scheduler sees on a node that it avoids. The Node itself does not have it.
pub const SUSPECT_TAINT: &str = "gpucloud.dev/suspect";

pub type FilterId = u32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    pub pod: NodeRules,
    /// Workers tolerate the `NoSchedule` taints that go with their GPU resource.
    pub gpu_resource: Option<Arc<str>>,
    /// The labels of the topology levels that the gang must stay within.
    pub labels: Vec<String>,
    pub volumes: Vec<NodeSelector>,
    /// Whether `PreferNoSchedule` counts as `NoSchedule`.
    pub picky: bool,
}

impl Rules {
    /// The first obstacle, with those that last put before those that pass.
    pub fn judge(&self, node: Option<&Node>) -> Result<(), Obstacle> {
        let node = node.ok_or(Obstacle::Absent)?;
        let check = |holds: bool, obstacle| holds.then_some(()).ok_or(obstacle);
        let os = self
            .pod
            .os
            .as_deref()
            .zip(node.labels.get("kubernetes.io/os"));
        check(os.is_none_or(|(pod, node)| pod == node), Obstacle::Os)?;
        check(selects(&self.pod, node), Obstacle::Selector)?;
        check(self.lasting_taint(node).is_none(), Obstacle::Taint)?;
        let mut labels = self.labels.iter();
        check(
            labels.all(|l| node.labels.get(l).is_some()),
            Obstacle::Unlabelled,
        )?;
        check(
            self.volumes.iter().all(|v| v.matches(node)),
            Obstacle::VolumeReach,
        )?;
        check(node.ready, Obstacle::NotReady)?;
        check(
            !node.cordoned || self.tolerates(&cordon()),
            Obstacle::Cordoned,
        )?;
        check(
            node.taints.iter().all(|t| self.tolerates(t)),
            Obstacle::Condition,
        )
    }

    /// An untolerated taint that does not stand for a passing condition.
    pub fn lasting_taint<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        let mut taints = node.taints.iter();
        let passes = |key: &str| key.starts_with("node.kubernetes.io/") || key == SUSPECT_TAINT;
        taints.find(|t| !passes(&t.key) && !self.tolerates(t))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let implied = match taint.effect {
            Effect::PreferNoSchedule => !self.picky,
            Effect::NoSchedule => (self.gpu_resource.as_deref())
                .is_some_and(|resource| gpu_taints(resource).any(|key| key == taint.key)),
            _ => false,
        };
        implied || self.pod.tolerations.iter().any(|t| t.tolerates(taint))
    }
}

/// Whether a pod's node selector and node affinity both accept the node.
pub fn selects(rules: &NodeRules, node: &Node) -> bool {
    rules.selector.is_subset(&node.labels) && rules.affinity.iter().all(|a| a.matches(node))
}

fn cordon() -> Taint {
    Taint::new("node.kubernetes.io/unschedulable", Effect::NoSchedule)
}

pub struct Filter {
    pub rules: Arc<Rules>,
    verdicts: Vec<Result<(), Obstacle>>,
}

impl Filter {
    #[inline]
    pub fn verdict(&self, host: HostId) -> Result<(), Obstacle> {
        let known = self.verdicts.get(host as usize);
        known.copied().unwrap_or(Err(Obstacle::Absent))
    }
}

#[derive(Default)]
pub struct Filters {
    ids: Map<Arc<Rules>, FilterId>,
    filters: Vec<Filter>,
}

impl Filters {
    pub fn get(&self, id: FilterId) -> &Filter {
        &self.filters[id as usize]
    }

    /// Whether it is time to start afresh, which invalidates every [`FilterId`].
    pub fn is_full(&self) -> bool {
        self.filters.len() >= MAX_FILTERS
    }

    pub fn intern(&mut self, rules: Rules, ledger: &Ledger) -> FilterId {
        *self.ids.entry(Arc::new(rules)).or_insert_with_key(|rules| {
            let hosts = 0..ledger.id_limit();
            self.filters.push(Filter {
                rules: rules.clone(),
                verdicts: hosts.map(|host| rules.judge(ledger.node(host))).collect(),
            });
            self.filters.len() as FilterId - 1
        })
    }

    /// Judges a node again after it changed.
    pub fn update(&mut self, host: HostId, ledger: &Ledger) {
        for Filter { rules, verdicts } in &mut self.filters {
            verdicts.resize(ledger.id_limit() as usize, Err(Obstacle::Absent));
            verdicts[host as usize] = rules.judge(ledger.node(host));
        }
    }
}

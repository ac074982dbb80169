//! Where a pod would rather run, and how it is to be spread.

use super::{LabelSelector, Labels, NodeSelector, PodTerm};

/// The labels in which the replicas of one StatefulSet differ.
const OWN_LABELS: [&str; 3] = [
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
];

/// kube-scheduler's own default constraints: a key, and its `maxSkew`.
const DEFAULT_SPREAD: [(&str, u32); 2] = [
    ("kubernetes.io/hostname", 3),
    ("topology.kubernetes.io/zone", 5),
];

/// One of `spec.topologySpreadConstraints`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Spread {
    /// Its topology key, and the pods that it counts, with `matchLabelKeys` merged in.
    pub term: PodTerm,
    /// `maxSkew`.
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest counts as having no pod.
    pub min_domains: u32,
    /// Whether only the nodes count that the pod's node selector and affinity accept.
    pub honours_affinity: bool,
    /// Whether only the nodes count whose taints the pod tolerates.
    pub honours_taints: bool,
}

/// What ranks the nodes that a pod may run on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Preferences {
    /// Preferred node affinity, each term with its weight.
    pub nodes: Box<[(i32, NodeSelector)]>,
    /// Preferred affinity and anti-affinity to other pods.
    pub pods: Box<[PodTerm]>,
    /// The spread constraints with `ScheduleAnyway`.
    pub spread: Box<[Spread]>,
    /// Whether those are the default ones, which also rank a node that lacks one of their keys.
    pub is_default_spread: bool,
}

impl Preferences {
    /// Spreads a replica with these labels from its like, over nodes and zones.
    pub fn spread_by_default(&mut self, labels: &Labels, namespace: &str) {
        let shared = labels.iter().filter(|(key, _)| !OWN_LABELS.contains(key));
        let selector = LabelSelector::of(shared.collect());
        let spread = |(key, max_skew): (&str, u32)| Spread {
            term: PodTerm {
                topology_key: key.into(),
                weight: 0,
                selector: Some(selector.clone()),
                namespaces: vec![namespace.into()],
                namespace_selector: None,
            },
            max_skew,
            min_domains: 1,
            honours_affinity: true,
            honours_taints: false,
        };
        if !selector.is_empty() {
            (self.spread, self.is_default_spread) = (DEFAULT_SPREAD.map(spread).into(), true);
        }
    }
}

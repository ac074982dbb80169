//! The hard constraints that a pod puts on its node.

use serde::Deserialize;

use super::{
    Effect, LabelSelector, Labels, NodeSelector, Taint, selector::Operator, wire::nullable,
};

/// Everything but resources that decides where a pod may run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Constraints {
    /// Those that depend on the Node object alone.
    pub node: NodeRules,
    /// The host ports of its containers and sidecars.
    pub host_ports: Box<[HostPort]>,
    /// Its persistent volumes.
    pub volumes: Box<[PodVolume]>,
    /// Required affinity to other pods.
    pub affinity: Box<[PodTerm]>,
    /// Required anti-affinity to other pods.
    pub anti_affinity: Box<[PodTerm]>,
    /// The path of a field that holds a hard constraint which is not described here.
    pub unread: Option<&'static str>,
}

/// The constraints that a Node object alone settles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct NodeRules {
    /// `spec.nodeSelector`.
    pub selector: Labels,
    /// Required node affinity.
    pub affinity: Option<NodeSelector>,
    /// `spec.tolerations`.
    pub tolerations: Box<[Toleration]>,
    /// `spec.os.name`.
    pub os: Option<Box<str>>,
}

impl NodeRules {
    /// Labels of which every node that it accepts has at least one, if it names any such.
    pub fn required_labels(&self) -> Option<Vec<(&str, &str)>> {
        let of_terms = self
            .affinity
            .as_ref()
            .and_then(NodeSelector::required_labels);
        of_terms.or_else(|| Some(vec![self.selector.iter().last()?]))
    }
}

impl Constraints {
    /// Also rules out the node of this name.
    pub fn exclude(&mut self, node: &str) {
        self.narrow(None, Operator::NotIn, node);
    }

    /// Also rules out every node but the one of this name.
    pub fn only_on(&mut self, node: &str) {
        self.narrow(None, Operator::In, node);
    }

    /// Also rules out the nodes that do not have this value of this label.
    pub fn only_with(&mut self, label: &str, value: &str) {
        self.narrow(Some(label), Operator::In, value);
    }

    fn narrow(&mut self, label: Option<&str>, operator: Operator, value: &str) {
        let old = self.node.affinity.take();
        self.node.affinity = Some(NodeSelector::narrowed(old, label, operator, value));
    }
}

/// Lets a pod onto nodes with certain taints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(deserialize_with = "nullable")]
    key: Box<str>,
    #[serde(deserialize_with = "nullable")]
    operator: Comparison,
    #[serde(deserialize_with = "nullable")]
    value: Box<str>,
    #[serde(deserialize_with = "nullable")]
    effect: Effect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
enum Comparison {
    #[default]
    #[serde(alias = "")]
    Equal,
    Exists,
    #[serde(other)]
    Unknown,
}

impl Toleration {
    /// Whether it covers this taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect == Effect::Any || self.effect == taint.effect)
            && (self.key.is_empty() || *self.key == taint.key)
            && match self.operator {
                Comparison::Equal => *self.value == taint.value,
                Comparison::Exists => true,
                Comparison::Unknown => false,
            }
    }
}

/// A port that a pod takes on its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub(super) protocol: Box<str>,
    pub(super) port: i64,
    /// `None` stands for every address.
    pub(super) ip: Option<Box<str>>,
}

impl HostPort {
    /// Whether one node cannot give out both.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.ip.is_none() || other.ip.is_none() || self.ip == other.ip)
    }
}

/// A persistent volume that a pod mounts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodVolume {
    /// The name of a claim in the pod's namespace.
    Claim(String),
    /// A claim that Kubernetes makes for each pod, named `<pod>-<volume>`.
    #[non_exhaustive]
    Ephemeral {
        /// The volume's name.
        volume: String,
        /// The storage class. `None` asks for the default one.
        class: Option<String>,
    },
}

/// One term of required inter-pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    /// The node label whose values tell near from far.
    pub topology_key: String,
    pub(super) selector: Option<LabelSelector>,
    /// Holds the pod's own namespace if the term names none in either way.
    pub(super) namespaces: Vec<String>,
    pub(super) namespace_selector: Option<LabelSelector>,
}

impl PodTerm {
    /// The keys of the pod labels that bear on what it selects.
    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.selector.iter().flat_map(LabelSelector::keys)
    }

    /// Labels that every pod it selects has.
    pub fn required_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.selector.iter().flat_map(LabelSelector::required)
    }

    /// Whether it selects a pod with these `labels` in the given namespace.
    pub fn selects(&self, labels: &Labels, namespace: &str, namespace_labels: &Labels) -> bool {
        let selects = |selector: &Option<LabelSelector>, labels| {
            selector.as_ref().is_some_and(|s| s.matches(labels))
        };
        selects(&self.selector, labels)
            && (self.namespaces.iter().any(|name| name == namespace)
                || selects(&self.namespace_selector, namespace_labels))
    }
}

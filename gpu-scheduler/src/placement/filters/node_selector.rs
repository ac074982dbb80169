//! What a pod says about the labels and the features of its node.

use gpu_types::cluster::{Node, NodeRules};

use super::filter::Filter;

/// `spec.os`, against the label `kubernetes.io/os`.
pub const OPERATING_SYSTEM: Filter = Filter {
    accepts: |rules, node| {
        let (pod, node) = (rules.pod.os.as_deref(), node.labels.get("kubernetes.io/os"));
        pod.zip(node).is_none_or(|(pod, node)| pod == node)
    },
    words: |_| "running another operating system".into(),
    ..Filter::PERMANENT
};

/// `nodeSelector` and required node affinity.
pub const SELECTOR: Filter = Filter {
    accepts: |rules, node| selects(&rules.pod, node),
    words: |_| "outside its node selector or affinity".into(),
    ..Filter::PERMANENT
};

/// The features that a pod's fields need of the kubelet, if that declares any.
pub const FEATURES: Filter = Filter {
    accepts: |rules, node| {
        let is_declared = |needed: &&str| {
            node.features
                .iter()
                .all(|all| all.iter().any(|it| it == needed))
        };
        rules.pod.features.iter().all(is_declared)
    },
    words: |case| {
        format!(
            "not declaring the feature {}",
            case.rules.pod.features.join(" or ")
        )
    },
    ..Filter::PERMANENT
};

/// Whether a pod's node selector and node affinity both accept the node.
pub fn selects(rules: &NodeRules, node: &Node) -> bool {
    rules.selector.is_subset(&node.labels) && rules.affinity.iter().all(|a| a.matches(node))
}

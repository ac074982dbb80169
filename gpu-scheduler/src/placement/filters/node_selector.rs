//! What a pod says about the labels of its node.

use gpu_types::cluster::{Node, NodeRules};

use super::filter::{Case, Filter};
use crate::placement::fit::Rules;

/// `spec.os`, against the label `kubernetes.io/os`.
pub struct OperatingSystem;

impl Filter for OperatingSystem {
    const PASSES_WITH_TIME: bool = false;

    fn accepts(rules: &Rules, node: &Node) -> bool {
        let (pod, node) = (rules.pod.os.as_deref(), node.labels.get("kubernetes.io/os"));
        pod.zip(node).is_none_or(|(pod, node)| pod == node)
    }

    fn words(_: &Case) -> String {
        "running another operating system".into()
    }
}

/// `nodeSelector` and required node affinity.
pub struct NodeSelector;

impl Filter for NodeSelector {
    const PASSES_WITH_TIME: bool = false;

    fn accepts(rules: &Rules, node: &Node) -> bool {
        selects(&rules.pod, node)
    }

    fn words(_: &Case) -> String {
        "outside its node selector or affinity".into()
    }
}

/// Whether a pod's node selector and node affinity both accept the node.
pub fn selects(rules: &NodeRules, node: &Node) -> bool {
    rules.selector.is_subset(&node.labels) && rules.affinity.iter().all(|a| a.matches(node))
}

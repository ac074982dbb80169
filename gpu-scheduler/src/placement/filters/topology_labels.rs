//! A gang can stay within a topology level only on nodes that have its label.

use gpu_types::cluster::Node;

use super::filter::{Case, Filter};
use crate::placement::fit::Rules;

/// The labels of the required level and of the segments' level.
pub struct TopologyLabels;

impl Filter for TopologyLabels {
    const PASSES_WITH_TIME: bool = false;

    fn accepts(rules: &Rules, node: &Node) -> bool {
        rules.labels.iter().all(|it| node.labels.get(it).is_some())
    }

    fn words(case: &Case) -> String {
        format!("without the label {}", case.rules.labels.join(" or "))
    }
}

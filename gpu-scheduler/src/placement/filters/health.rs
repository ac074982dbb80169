//! The node must exist and be ready.

use gpu_types::cluster::Node;

use super::filter::{Case, Filter};
use crate::placement::fit::Rules;

/// Words the obstacle of a host without a Node, which no filter is asked about.
pub struct Exists;

impl Filter for Exists {
    const PASSES_WITH_TIME: bool = false;

    fn words(_: &Case) -> String {
        "gone".into()
    }
}

/// The `Ready` condition.
pub struct Ready;

impl Filter for Ready {
    const PASSES_WITH_TIME: bool = true;

    fn accepts(_: &Rules, node: &Node) -> bool {
        node.ready
    }

    fn words(_: &Case) -> String {
        "not ready".into()
    }
}

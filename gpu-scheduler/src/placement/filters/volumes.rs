//! Where a worker's persistent volumes can be attached.

use gpu_types::cluster::Node;

use super::filter::{Candidate, Case, Filter};
use crate::placement::fit::Rules;

/// The node affinity of bound volumes, and the allowed topologies of storage classes.
pub struct VolumeReach;

impl Filter for VolumeReach {
    const PASSES_WITH_TIME: bool = false;

    fn accepts(rules: &Rules, node: &Node) -> bool {
        rules.volumes.iter().all(|reach| reach.matches(node))
    }

    fn refusal(_: &Case) -> String {
        "out of reach of its volumes".into()
    }
}

/// A single-node volume stays on the node where it is in use or is being provisioned.
pub struct VolumeNode;

impl Filter for VolumeNode {
    const PASSES_WITH_TIME: bool = true;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        match &on.fit.pinned {
            Some(node) if on.now && **node != *on.host.name => 0,
            _ => most,
        }
    }

    fn refusal(case: &Case) -> String {
        let node = case.fit.pinned.as_deref().unwrap_or_default();
        format!("away from {node}, which holds its claim")
    }
}

/// The limits in the node's CSINode.
pub struct AttachLimit;

impl Filter for AttachLimit {
    const PASSES_WITH_TIME: bool = true;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        let Some(ours) = on.need.extras.as_ref().filter(|it| !it.mounts.is_empty()) else {
            return most;
        };
        let present = if on.now { &on.host.mounts[..] } else { &[] };
        on.cluster
            .storage
            .attach_slots(on.host, present, &ours.mounts)
    }

    fn refusal(_: &Case) -> String {
        "at the volume attach limit".into()
    }

    fn limit(_: &Case) -> String {
        "limited by the volume attach limit".into()
    }
}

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

    fn words(_: &Case) -> String {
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

    fn words(case: &Case) -> String {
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
        let (storage, present) = (&on.cluster.storage, &on.host.mounts[..]);
        match on.need.mounts() {
            [] => most,
            ours => storage.attach_slots(on.host, if on.now { present } else { &[] }, ours),
        }
    }

    fn words(case: &Case) -> String {
        case.either("at", "limited by") + " the volume attach limit"
    }
}

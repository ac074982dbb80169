//! Two pods on a node cannot have the same host port.

use super::filter::{Candidate, Case, Filter};

/// A worker with a host port conflicts with its like too, so a node takes one at most.
pub struct HostPorts;

impl Filter for HostPorts {
    const PASSES_WITH_TIME: bool = true;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        let Some(ours) = on.need.extras.as_ref().filter(|it| !it.ports.is_empty()) else {
            return most;
        };
        let conflicts = |port| ours.ports.iter().any(|it| it.conflicts_with(port));
        u64::from(!on.now || !on.host.ports.iter().any(conflicts))
    }

    fn words(case: &Case) -> String {
        let limit = "limited to one worker by its host port";
        case.either("already using its host port", limit)
    }
}

//! Two pods on a node cannot have the same host port.

use super::filter::{Candidate, Filter};

/// A worker with a host port conflicts with its like too, so a node takes one at most.
pub const PORTS: Filter = Filter {
    slots,
    words: |case| match case.is_limit {
        true => "limited to one worker by its host port".into(),
        false => "already using its host port".into(),
    },
    ..Filter::TEMPORARY
};

#[inline(always)]
fn slots(on: &Candidate, most: u64) -> u64 {
    let Some(ours) = on.need.extras.as_ref().filter(|it| !it.ports.is_empty()) else {
        return most;
    };
    let conflicts = |port| ours.ports.iter().any(|it| it.conflicts_with(port));
    u64::from(!on.now || !on.host.ports.iter().any(conflicts))
}

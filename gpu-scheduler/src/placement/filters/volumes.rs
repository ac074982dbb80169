//! Where a worker's persistent volumes can be attached.

use gpu_types::cluster::Disk;

use super::filter::{Candidate, Filter};
use crate::{cluster::Mount, wording::bytes};

/// The node affinity of bound volumes, and the allowed topologies of storage classes.
pub const REACH: Filter = Filter {
    accepts: |rules, node| rules.volumes.iter().all(|reach| reach.matches(node)),
    words: |_| "out of reach of its volumes".into(),
    ..Filter::PERMANENT
};

/// A single-node volume stays on the node where it is in use or is being provisioned.
pub const PINNED: Filter = Filter {
    slots: |on, most| match &on.fit.pinned {
        Some(node) if on.now && **node != *on.host.name => 0,
        _ => most,
    },
    words: |case| {
        let node = case.fit.pinned.as_deref().unwrap_or_default();
        format!("away from {node}, which holds its claim")
    },
    ..Filter::TEMPORARY
};

/// Two pods on one node cannot both write to a disk that they name themselves.
pub const DISKS: Filter = Filter {
    slots: |on, most| {
        let present = || disks(if on.now { &on.host.mounts } else { &[] });
        let each =
            disks(on.need.mounts()).map(|ours| match present().any(|it| it.conflicts_with(ours)) {
                true => 0,
                false if ours.conflicts_with(ours) => 1,
                false => most,
            });
        each.min().unwrap_or(most)
    },
    words: |case| {
        let ids = Vec::from_iter(disks(case.fit.need.mounts()).map(|it| &*it.id));
        case.either("already using", "limited to one worker by") + " its disk " + &ids.join(" or ")
    },
    ..Filter::TEMPORARY
};

fn disks(mounts: &[Mount]) -> impl Iterator<Item = &Disk> {
    mounts.iter().filter_map(|it| match it {
        Mount::Disk(disk) => Some(&**disk),
        _ => None,
    })
}

/// A claim that waits for its pod needs a vacant volume, or room for a new one. The cause is its index.
pub const SUPPLY: Filter = Filter {
    slots: |on, most| supply(on, most).0,
    cause: |on, slots| supply(on, slots + 1).1 as u16,
    words: |case| {
        let it = &case.fit.need.unbound()[usize::from(case.cause)];
        let (size, what) = (
            bytes(it.request.bytes),
            it.shared.as_ref().map_or("volume", |_| "claim"),
        );
        let start = case.either("without", "limited by the need for");
        format!(
            "{start} {size} of storage class {} for the {what} {}",
            it.class, it.name
        )
    },
    ..Filter::TEMPORARY
};

#[inline(always)]
fn supply(on: &Candidate, most: u64) -> (u64, usize) {
    match on.need.unbound() {
        [] => (most, 0),
        wanted => on
            .cluster
            .storage
            .supply_slots(on.host, wanted, on.now, most),
    }
}

/// The limits in the node's CSINode.
pub const ATTACH_LIMIT: Filter = Filter {
    slots: |on, most| match on.need.mounts() {
        [] => most,
        ours => on.cluster.storage.attach_slots(on.host, ours, on.now),
    },
    words: |case| case.either("at", "limited by") + " the volume attach limit",
    ..Filter::TEMPORARY
};

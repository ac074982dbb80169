//! Where a worker's persistent volumes can be attached.

use super::filter::Filter;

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

/// The limits in the node's CSINode.
pub const ATTACH_LIMIT: Filter = Filter {
    slots: |on, most| match on.need.mounts() {
        [] => most,
        ours => on.cluster.storage.attach_slots(on.host, ours, on.now),
    },
    words: |case| case.either("at", "limited by") + " the volume attach limit",
    ..Filter::TEMPORARY
};

//! The node must exist and be ready.

use super::filter::Filter;

/// Words the obstacle of a host without a Node, which no filter is asked about.
pub const EXISTS: Filter = Filter {
    words: |_| "gone".into(),
    ..Filter::PERMANENT
};

/// The `Ready` condition.
pub const READY: Filter = Filter {
    accepts: |_, node| node.ready,
    words: |_| "not ready".into(),
    ..Filter::TEMPORARY
};

//! The class of nodes that a gang's queue is asked for.

use super::filter::Filter;

/// The node must be in the class that was chosen for the gang, if one was.
pub const CLASS: Filter = Filter {
    slots: |on, most| match on.fit.class {
        Some(class) if class != on.host.class => 0,
        _ => most,
    },
    words: |_| "in another class of nodes".into(),
    ..Filter::PERMANENT
};

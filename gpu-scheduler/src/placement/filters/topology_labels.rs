//! A gang can stay within a topology level only on nodes that have its label.

use super::filter::Filter;

/// The labels of the required level and of the segments' level, and the keys of hard spread constraints.
pub const LABELS: Filter = Filter {
    accepts: |rules, node| rules.labels.iter().all(|it| node.labels.get(it).is_some()),
    words: |case| format!("without the label {}", case.rules.labels.join(" or ")),
    ..Filter::PERMANENT
};

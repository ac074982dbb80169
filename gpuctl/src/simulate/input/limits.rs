//! How much one run takes, and counts that refuse more before time is spent on decoding it.
//!
//! These counts may be too low but never too high. The reader checks exactly as it adds objects.

use std::fmt;

use anyhow::bail;

use super::table::Table;
use super::{API_VERSION, Reader, Refusal};

/// The most objects of one sort that a run takes. It displays as the error for exceeding it.
pub(super) struct Limit {
    pub max: usize,
    of: &'static str,
}

pub(super) const NODES: Limit = Limit {
    max: 100_000,
    of: "nodes",
};
pub(super) const JOBS: Limit = Limit {
    max: 1_000_000,
    of: "jobs",
};
/// Twice what a Kubernetes cluster is meant to hold.
pub(super) const PODS: Limit = Limit {
    max: 300_000,
    of: "pods",
};
pub(super) const OTHERS: Limit = Limit {
    max: 300_000,
    of: "queues, owners, claims and other objects that it reads",
};
/// The most workers of all jobs together. A short file can ask for more placements than fit in memory.
pub(super) const MAX_WORKERS: u64 = 10_000_000;

impl Limit {
    /// Counts one more, unless that is too many.
    pub fn add_to(&self, count: &mut usize) -> Refusal {
        *count += 1;
        match *count > self.max {
            true => Err(self.to_string()),
            false => Ok(()),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { max, of } = self;
        write!(f, "a run takes at most {max} {of}: simulate fewer")
    }
}

pub(super) fn count_rows<'a>(tables: impl Iterator<Item = Table<'a>>) -> anyhow::Result<()> {
    let (mut nodes, mut jobs) = (0, 0);
    for table in tables {
        let (count, limit) = if table.holds_nodes() {
            (&mut nodes, NODES)
        } else {
            (&mut jobs, JOBS)
        };
        for offset in table.row_offsets() {
            *count += 1;
            if *count > limit.max {
                return Err(table.error(offset, limit));
            }
        }
    }
    Ok(())
}

/// The `apiVersion` and `kind` of the objects in YAML that is laid out as kubectl does it, found
/// without parsing it. Objects in any other layout are missed.
pub(super) fn skim(text: &str) -> Vec<(&str, &str)> {
    let mut types = Vec::new();
    let (mut version, mut kind, mut in_items) = (None, None, false);
    for mut line in text.lines() {
        if line.starts_with("---") || line.starts_with("- ") {
            (version, kind) = (None, None);
        }
        match line.split_at_checked(2) {
            Some(("- " | "  ", rest)) if in_items => line = rest,
            _ => in_items = line == "items:",
        }
        version = line.strip_prefix("apiVersion: ").or(version);
        kind = line.strip_prefix("kind: ").or(kind);
        if let Some(found) = version.zip(kind) {
            types.push(found);
            (version, kind) = (None, None);
        }
    }
    types
}

/// Refuses a file with too many objects, given each one's `apiVersion` and `kind`. The error has no
/// line, because finding one parses the whole file.
pub(super) fn count_objects(
    file: &str,
    types: &[(&str, &str)],
    so_far: &Reader,
) -> anyhow::Result<()> {
    for (version, kind, before, limit) in [
        ("v1", "Node", so_far.scenario.nodes.len(), NODES),
        (API_VERSION, "GpuJob", so_far.scenario.jobs.len(), JOBS),
        ("v1", "Pod", so_far.pods, PODS),
    ] {
        let count = before + types.iter().filter(|one| **one == (version, kind)).count();
        if count > limit.max {
            bail!(
                "{file}: with this file there are {count} {}, but {limit}",
                limit.of
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn skimming_finds_objects_but_not_what_they_refer_to() {
        let text = "\
kind: Node
apiVersion: v1
---
apiVersion: v1
involvedObject:
  apiVersion: v1
  kind: Node
kind: Event
---
apiVersion: v1
items:
- apiVersion: longhorn.io/v1beta2
  kind: Node
- apiVersion: v1
  data:
    kind: Node
  kind: ConfigMap
kind: List
";
        let found = [
            ("v1", "Node"),
            ("v1", "Event"),
            ("longhorn.io/v1beta2", "Node"),
            ("v1", "ConfigMap"),
        ];
        assert_eq!(super::skim(text), found);
    }
}

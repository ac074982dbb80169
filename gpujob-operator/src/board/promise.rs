//! A waiting gang's hold or reservation, as the cluster stores it: one line of JSON.

use std::iter::repeat_n;
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::{Nomination, NominationKind};
use gpu_types::GpuJobSpec;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// With the longest list of nodes, this many still fit into a status. The next leader finds any
/// others again.
const MOST_VICTIMS: usize = 8000;

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u32,
    /// Whether the room is being freed for it, rather than awaited.
    hold: bool,
    /// Runs of consecutive ranks: a node, and how many are on it.
    nodes: Vec<(String, u32)>,
    /// Each victim's id, and how many workers it keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    victims: Vec<(String, u32)>,
    /// The expected start, in seconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
}

pub(super) fn encode(promise: &Nomination) -> String {
    let runs = promise.nodes.chunk_by(|a, b| a == b);
    let victims = promise.victims.iter().take(MOST_VICTIMS);
    let stored = Stored {
        v: VERSION,
        hold: promise.kind == NominationKind::Preemption,
        nodes: runs
            .map(|run| (run[0].to_string(), run.len() as u32))
            .collect(),
        victims: victims
            .map(|(id, keeps)| (id.to_string(), *keeps))
            .collect(),
        start: promise.start.map(|start| start.as_secs()),
    };
    serde_json::json!(stored).to_string()
}

/// `None` for a text that this release cannot read. The gang then has its promise made anew.
pub(super) fn decode(text: &str) -> Option<Nomination> {
    let stored: Stored = serde_json::from_str(text).ok()?;
    let workers: u64 = stored
        .nodes
        .iter()
        .map(|(_, count)| u64::from(*count))
        .sum();
    if stored.v != VERSION || workers > GpuJobSpec::MAX_WORKERS.into() {
        return None;
    }
    let kind = if stored.hold {
        NominationKind::Preemption
    } else {
        NominationKind::Reservation
    };
    let nodes = stored.nodes.iter();
    let nodes =
        nodes.flat_map(|(node, count)| repeat_n(Arc::<str>::from(&**node), *count as usize));
    let mut promise = Nomination::new(kind, nodes.collect::<Vec<_>>());
    promise.victims = stored
        .victims
        .into_iter()
        .map(|(id, keeps)| (id.into(), keeps))
        .collect();
    promise.start = stored
        .start
        .map(|seconds| Duration::from_secs(seconds.min(i64::MAX as u64)));
    Some(promise)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 1, as clusters hold it. Every release must read this line.
    const STORED: &str = r#"{"hold":true,"nodes":[["a",2],["b",1]],"start":1800000000,"v":1,"victims":[["u1",0],["u2",3]]}"#;

    #[test]
    fn format_1_is_read_and_written() {
        let promise = decode(STORED).unwrap();
        assert_eq!(promise.kind, NominationKind::Preemption);
        assert_eq!(promise.nodes, ["a", "a", "b"].map(Arc::from));
        assert_eq!(promise.victims, [("u1".into(), 0), ("u2".into(), 3)]);
        assert_eq!(promise.start, Some(Duration::from_secs(1_800_000_000)));
        assert_eq!(encode(&promise), STORED);
    }

    #[test]
    fn other_texts_are_passed_over() {
        for text in [
            "",
            r#"{"v":2,"hold":true,"nodes":[["a",1]]}"#,
            r#"{"v":1,"hold":true,"nodes":[["a",4000000000]]}"#,
        ] {
            assert!(decode(text).is_none(), "{text}");
        }
    }
}

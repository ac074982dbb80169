//! A waiting gang's nomination, as the cluster stores it: one line of JSON.

use gpu_types::{GpuJob, cluster::Pod};
use serde::{Deserialize, Serialize};

use super::values::{NodeRuns, VERSION, from_seconds};
use crate::model::{Nomination, NominationKind};

/// The annotation on a gang's oldest waiting pod: its UID, a space, and the gang's nomination.
pub const RESERVATION: &str = "gpucloud.dev/reservation";

/// With the longest list of nodes, this many victims still fit into a status. The next leader finds
/// any others again.
const MAX_VICTIMS: usize = 8000;

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u32,
    /// Whether gangs are preempted for the room, rather than awaited.
    hold: bool,
    nodes: NodeRuns,
    /// Each victim's id, and how many workers it keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    victims: Vec<(String, u32)>,
    /// The expected start, in seconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
}

/// The text of a job's `status.reservation`.
pub fn encode_nomination(nomination: &Nomination) -> String {
    let victims = nomination.victims.iter().take(MAX_VICTIMS);
    let stored = Stored {
        v: VERSION,
        hold: nomination.kind == NominationKind::Preemption,
        nodes: NodeRuns::new(&nomination.nodes, |node| node),
        victims: victims.map(|(id, n)| (id.to_string(), *n)).collect(),
        start: nomination.start.map(|start| start.as_secs()),
    };
    serde_json::json!(stored).to_string()
}

/// `None` for a text that this release cannot read. The gang is then nominated anew.
pub fn decode_nomination(text: &str) -> Option<Nomination> {
    let stored: Stored = serde_json::from_str(text).ok()?;
    if stored.v != VERSION || stored.nodes.ranks().is_none() {
        return None;
    }
    let kind = match stored.hold {
        true => NominationKind::Preemption,
        false => NominationKind::Reservation,
    };
    let mut nomination = Nomination::new(kind, stored.nodes.iter());
    let victims = stored.victims.into_iter();
    nomination.victims = victims.map(|(id, keeps)| (id.into(), keeps)).collect();
    nomination.start = stored.start.map(from_seconds);
    Some(nomination)
}

/// The nomination in a job's `status.reservation`.
pub fn job_nomination(job: &GpuJob) -> Option<Nomination> {
    decode_nomination(job.status.as_ref()?.reservation.as_deref()?)
}

/// The encoded nomination that was stored on this very pod, and not on one that it was copied from.
pub fn pod_reservation(pod: &Pod) -> Option<&str> {
    let text = pod.annotations.get(RESERVATION)?;
    text.strip_prefix(&*pod.uid)?.strip_prefix(' ')
}

/// The value of [`RESERVATION`] that stores an encoded nomination on `pod`.
pub fn reservation_for_pod(pod: &Pod, nomination: &str) -> String {
    format!("{} {nomination}", pod.uid)
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use super::*;

    /// Format 1, as clusters hold it. Every release must read this line.
    const STORED: &str = r#"{"hold":true,"nodes":[["a",2],["b",1]],"start":1800000000,"v":1,"victims":[["u1",0],["u2",3]]}"#;

    #[test]
    fn format_1_is_read_and_written() {
        let nomination = decode_nomination(STORED).unwrap();
        assert_eq!(nomination.kind, NominationKind::Preemption);
        assert_eq!(nomination.nodes, ["a", "a", "b"].map(Arc::from));
        assert_eq!(nomination.victims, [("u1".into(), 0), ("u2".into(), 3)]);
        assert_eq!(nomination.start, Some(Duration::from_secs(1_800_000_000)));
        assert_eq!(encode_nomination(&nomination), STORED);
    }

    #[test]
    fn other_texts_are_passed_over() {
        for text in [
            "",
            r#"{"v":2,"hold":true,"nodes":[["a",1]]}"#,
            r#"{"v":1,"hold":true,"nodes":[["a",4000000000]]}"#,
        ] {
            assert!(decode_nomination(text).is_none(), "{text}");
        }
    }
}

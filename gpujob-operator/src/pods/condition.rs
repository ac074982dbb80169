//! Tells waiting pods why they wait, in their `PodScheduled` condition.

use std::time::Duration;

use gpu_types::cluster::Pod;
use kube::Client;
use serde_json::json;
use tokio::time::Instant;

use crate::why::Why;
use crate::{clock, requests};

/// The reason that node autoscalers look for, whichever scheduler a pod names.
pub(crate) const UNSCHEDULABLE: &str = "Unschedulable";

/// Most waits are over by then, such as a gang's for its last pod, and cost no write.
const FIRST_AFTER: Duration = Duration::from_secs(2);

/// New numbers are written to every pod of a gang, so a larger one gets them less often.
const NUMBERS_EVERY: Duration = Duration::from_secs(5);
const PER_POD: Duration = Duration::from_millis(100);

/// Paces the writes to one gang's pods.
#[derive(Default)]
pub(super) struct Teller {
    waiting_since: Option<Instant>,
    last_written: Option<Instant>,
}

impl Teller {
    /// Writes what is due, and returns how long until the rest is. Only the first `wanted` pods are
    /// shown to autoscalers.
    pub async fn tell(
        &mut self,
        client: &Client,
        pods: &[&Pod],
        why: &Why,
        wanted: usize,
    ) -> Result<Option<Duration>, kube::Error> {
        let left = |since: Instant, span: Duration| span.checked_sub(since.elapsed());
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        if let Some(left) = left(since, FIRST_AFTER).filter(|left| !left.is_zero()) {
            return Ok(Some(left));
        }
        let pause = NUMBERS_EVERY + PER_POD * pods.len() as u32;
        let numbers_in = self.last_written.and_then(|last| left(last, pause));
        let numbers_in = numbers_in.filter(|left| !left.is_zero());
        let reason_of = |at| {
            if at < wanted {
                UNSCHEDULABLE
            } else {
                why.reason
            }
        };
        let (mut due, mut later) = (Vec::new(), None);
        for (at, pod) in pods.iter().enumerate() {
            match pod.unscheduled.as_deref() {
                Some(told) if told.reason != reason_of(at) => due.push(at),
                Some(told) if told.message == why.message => {}
                Some(_) if numbers_in.is_some() => later = numbers_in,
                _ => due.push(at),
            }
        }
        if !due.is_empty() {
            self.last_written = Some(Instant::now());
        }
        let write = |at: usize| write(client, pods[at], reason_of(at), &why.message);
        let written = requests::for_each(due, write).await;
        written.map(|()| later).map_err(|stop| stop.error)
    }
}

/// Sets the condition of an unbound pod, unless the pod has changed.
pub(crate) async fn write(
    client: &Client,
    pod: &Pod,
    reason: &str,
    message: &str,
) -> Result<(), kube::Error> {
    let mut condition =
        json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
    if pod.unscheduled.is_none() {
        condition["lastTransitionTime"] = json!(clock::to_status(clock::now()));
    }
    // The version keeps this from landing on a pod that has been bound meanwhile.
    let patch = json!({
        "metadata": {"resourceVersion": pod.resource_version},
        "status": {"conditions": [condition]},
    });
    super::patch(client, pod, Some("status"), &patch).await
}

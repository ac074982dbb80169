//! What has happened to each queue's jobs since this replica began to lead.

use std::collections::BTreeMap;

use reconcile_core::prometheus_client::metrics::histogram::Histogram;

use super::transition::{Kind, Transition};

/// From a second to a week.
const WAIT_SECONDS: [f64; 12] = [
    1., 5., 15., 60., 300., 900., 1800., 3600., 10_800., 28_800., 86_400., 604_800.,
];

/// `rate` and `increase` miss a series' first event unless the series was there before it.
const COMMON_INTERRUPTIONS: [&str; 4] = ["NodeLost", "Overstayed", "Preempted", "WorkerFailed"];

/// By the queue's label.
pub(crate) type Counters = BTreeMap<String, QueueCounters>;

pub(crate) struct QueueCounters {
    pub waits: Histogram,
    /// Succeeded, then failed.
    pub finished: [u64; 2],
    /// For priority, then to reclaim.
    pub evictions: [u64; 2],
    /// By the reasons that the operator writes, which are constants.
    pub interruptions: BTreeMap<String, u64>,
}

impl Default for QueueCounters {
    fn default() -> Self {
        Self {
            waits: Histogram::new(WAIT_SECONDS),
            finished: [0; 2],
            evictions: [0; 2],
            interruptions: COMMON_INTERRUPTIONS.map(|reason| (reason.into(), 0)).into(),
        }
    }
}

impl QueueCounters {
    pub(super) fn count(&mut self, transition: &Transition) {
        match transition.kind {
            Kind::Placed(Some(waited)) => self.waits.observe(waited.as_secs_f64()),
            Kind::Interrupted => {
                *self
                    .interruptions
                    .entry(transition.condition.reason.clone())
                    .or_default() += 1
            }
            Kind::Succeeded => self.finished[0] += 1,
            Kind::Failed => self.finished[1] += 1,
            Kind::Placed(None) | Kind::Waiting | Kind::Delayed => {}
        }
    }
}

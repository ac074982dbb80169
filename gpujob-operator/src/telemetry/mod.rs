//! Events and counters, which follow from the statuses that are written and the orders that are given.

mod counters;
mod events;
mod transition;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gpu_scheduler::workloads::Why;
use gpu_types::{GpuJob, GpuJobStatus, GpuQueue};
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use reconcile_core::prometheus_client::metrics::histogram::Histogram;
use reconcile_core::{Key, Manager, Severity};

use self::counters::{Counters, QueueCounters};
use self::events::Events;
pub(crate) use self::events::reference;
use self::transition::Transition;
pub(crate) use self::transition::{is_admitted, wait_that_ends, waited};
use crate::caches::Caches;

/// The label of every queue that is no GpuQueue. A job can name any, so those names are unbounded.
pub(crate) const UNKNOWN_QUEUE: &str = "<unknown>";

const DECISION_SECONDS: [f64; 11] = [
    1e-5, 1e-4, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0,
];

pub(crate) struct Telemetry {
    caches: Arc<Caches>,
    events: Events,
    pub counters: Mutex<Counters>,
    pub decisions: Histogram,
}

impl Telemetry {
    pub fn new(manager: &Manager, caches: Arc<Caches>) -> Self {
        Self {
            caches,
            events: Events::new(manager.recorder()),
            counters: Mutex::default(),
            decisions: Histogram::new(DECISION_SECONDS),
        }
    }

    /// Notes that `status` has replaced that of `job`.
    pub fn wrote(&self, job: &GpuJob, status: &GpuJobStatus) {
        if let Some(transition) = Transition::of(job, status) {
            self.count(status.queue.as_deref(), |queue| queue.count(&transition));
            self.events.record(job, &transition);
        }
    }

    /// Notes that a gang is told to make room.
    pub fn evicted(&self, queue: Option<&str>, reclaimed: bool) {
        self.count(queue, |queue| queue.evictions[usize::from(reclaimed)] += 1);
    }

    /// Leaves a warning on a job, however many other Events there are.
    pub fn warn_job(&self, job: &GpuJob, reason: &str, message: &str) {
        self.events.recorder.warning(job, reason, message);
    }

    /// The same on any object.
    pub fn warn(&self, object: ObjectReference, reason: &str, message: &str) {
        (self.events.recorder).record(object, Severity::Warning, reason, message);
    }

    /// Leaves an Event on a workload of other pods that `waits`, or else has started, unless there are too many.
    pub fn tell(&self, object: ObjectReference, waits: bool, why: &Why) {
        self.events.record_on(object, waits, why);
    }

    /// Notes how long other pods waited for their place.
    pub fn started(&self, queue: &str, waited: Duration) {
        self.count(Some(queue), |queue| {
            queue.waits.observe(waited.as_secs_f64())
        });
    }

    pub fn decided(&self, took: Duration) {
        self.decisions.observe(took.as_secs_f64());
    }

    pub fn suspect_node(&self, node: &str, message: &str) {
        tracing::warn!(node, "{message}");
        // As from a kubelet: `kubectl describe node` finds Events whose UID is the node's name.
        let object = ["v1", "Node", node, node];
        self.warn(reference(None, object), "SuspectNode", message);
    }

    pub fn skipped_events(&self) -> u64 {
        self.events.skipped.load(Ordering::Relaxed)
    }

    fn count(&self, queue: Option<&str>, count: impl FnOnce(&mut QueueCounters)) {
        let label = self.label(queue).to_owned();
        count(self.counters.lock().entry(label).or_default());
    }

    /// The value of a queue's label in metrics.
    pub fn label<'a>(&self, queue: Option<&'a str>) -> &'a str {
        let exists = |name| matches!(self.caches.queues.get(&Key::cluster(name)), Ok(Some(_)));
        let known = queue.filter(|name| *name == GpuQueue::DEFAULT || exists(name));
        known.unwrap_or(UNKNOWN_QUEUE)
    }
}

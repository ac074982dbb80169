//! Follows each of this scheduler's pods that has GPUs, from its binding until its use is booked.

use std::collections::HashMap;
use std::sync::Arc;

use gpu_scheduler::PodGpus;
use gpu_scheduler::records::PodAccounting;
use gpu_types::{AccountKey, cluster::Pod, names::SCHEDULER};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use reconcile_core::Event;
use tokio::sync::Notify;

use super::loss::{Loss, Losses};
use super::{DAY, Second};
use crate::caches::Caches;

/// How long a standby remembers a pod that has gone. The leader has long booked it by then.
const STANDBY_KEEPS: Second = 15 * 60;
/// How long a leader does, while it cannot write the accounts.
const LEADER_KEEPS: Second = DAY;

/// How far ahead of this replica's clock those of the API server and the nodes may be.
const MAX_SKEW: Second = 60;

pub(crate) struct Meter {
    pub(super) readings: Mutex<Readings>,
    /// Signalled when a pod is added to [`Readings::new`].
    pub(super) has_new: Notify,
}

pub(super) struct Readings {
    /// By the pod's UID.
    pub pods: HashMap<String, Reading>,
    /// The UIDs of the pods whose GPUs the scheduler has yet to be asked for. `None` on a standby.
    pub new: Option<Vec<String>>,
    pub losses: Losses,
    next_cleaning: Second,
}

/// One pod's time on its GPUs.
pub(super) struct Reading {
    /// As it was last seen.
    pub pod: Arc<Pod>,
    pub record: PodAccounting,
    /// `None` until the leader's scheduler has told.
    pub gpus: Option<PodGpus>,
    pub start: Second,
    /// It may lie ahead, at the end of a grace period. It only ever moves earlier.
    pub end: Option<Second>,
    pub loss: Option<Loss>,
    /// How this leader books it, once it has begun to.
    pub booking: Option<Booking>,
    gone_at: Option<Second>,
}

/// News of a pod can come after the time that it is about has been booked. These keep its total right.
#[derive(Clone, Copy)]
pub(super) struct Booking {
    /// How much later than it happened its use is booked, because its start was learnt late.
    pub delay: Second,
    /// Up to when it has been booked as running. Its end, and so its loss, is booked no earlier.
    pub running_until: Second,
}

fn second(time: Timestamp) -> Second {
    time.as_second().try_into().unwrap_or(0)
}

fn is_metered(pod: &Pod) -> bool {
    pod.node_name.is_some() && pod.scheduler_name == SCHEDULER && pod.may_have_gpus()
}

/// A time on a pod, unless it is so far ahead that a clock must be wrong. Going by the stamps, and not by
/// when it learns of them, every leader books the same.
fn stamped(time: Option<Timestamp>, now: Second) -> Option<Second> {
    time.map(second).filter(|it| *it <= now + MAX_SKEW)
}

/// When a pod gave its GPUs back, or will have to. Where the pod does not say, that is `unstated`.
fn end_of(pod: &Pod, unstated: Second, now: Second) -> Option<Second> {
    let deadline = pod.deletion_timestamp.map(second);
    if pod.has_ended() {
        // A kubelet's last deletion moves the deadline back to when the grace period began.
        let latest = deadline.map_or(Second::MAX, |it| it + Second::from(pod.grace_seconds));
        return Some(stamped(pod.ended_at, now).unwrap_or(unstated).min(latest));
    }
    // Past its grace period a pod runs no more, though a dead node never says so.
    deadline.map(|it| it.max(unstated))
}

impl Reading {
    fn new(pod: Arc<Pod>, now: Second) -> Self {
        let start = stamped(pod.bound_at.or(pod.creation_timestamp), now).unwrap_or(now);
        Self {
            record: PodAccounting::of(&pod),
            end: end_of(&pod, start, now),
            gpus: None,
            loss: None,
            booking: None,
            gone_at: None,
            start,
            pod,
        }
    }

    /// Sets the loss of a pod that has ended or is stopping. Its workload may tell only later, or be
    /// gone by then, so this is asked at each change of the pod and once more when it is booked.
    pub fn judge(&mut self, losses: &mut Losses) {
        let Some(end) = self.end else {
            return;
        };
        if self.pod.has_finished() {
            self.loss = None;
        } else if self.loss.is_none() {
            self.loss = losses.of(&self.pod, self.start, end);
        }
    }

    /// From when to when it is booked.
    pub fn booked_times(&self) -> (Second, Option<Second>) {
        let (delay, earliest) = self
            .booking
            .map_or((0, 0), |it| (it.delay, it.running_until));
        let end = self
            .end
            .map(|end| (end.max(self.start) + delay).max(earliest));
        (self.start + delay, end)
    }

    pub fn key(&self, gpus: &PodGpus) -> AccountKey {
        AccountKey {
            namespace: self.pod.namespace.clone(),
            user: self.record.user.clone(),
            gpu_type: gpus.gpu_type.clone(),
        }
    }
}

impl Meter {
    pub(super) fn new(caches: Arc<Caches>) -> Self {
        let readings = Readings {
            pods: HashMap::new(),
            new: None,
            losses: Losses::new(caches),
            next_cleaning: 0,
        };
        Self {
            readings: Mutex::new(readings),
            has_new: Notify::new(),
        }
    }

    /// Notes the `reason` for which the operator has stopped pods that are no GpuJob's. They would not show it.
    pub fn note_stopped(&self, pods: &[&Pod], reason: &str) {
        let mut readings = self.readings.lock();
        for pod in pods {
            if let Some(reading) = readings.pods.get_mut(&pod.uid) {
                reading.loss = Loss::for_reason(reason).or(reading.loss);
            }
        }
    }

    pub(super) fn observe(&self, event: Event<Pod>, now: Second) {
        let (old, new) = match event {
            Event::Added { new, .. } => (None, Some(new)),
            Event::Updated { old, new, .. } => (Some(old), Some(new)),
            Event::Deleted { old, .. } => (old, None),
            _ => return,
        };
        let [old, new] = [old, new].map(|pod| pod.filter(|it| is_metered(it)));
        if old.is_none() && new.is_none() {
            return;
        }
        let mut readings = self.readings.lock();
        match (old, new) {
            // A pod whose use has been booked has no reading any more, and must not get another.
            (Some(old), Some(new)) if old.uid == new.uid => readings.update(new, false, now),
            (old, new) => {
                if let Some(old) = old {
                    readings.update(old, true, now);
                }
                if let Some(new) = new {
                    readings.add(new, now);
                    self.has_new.notify_one();
                }
            }
        }
        readings.clean(now);
    }
}

impl Readings {
    fn add(&mut self, pod: Arc<Pod>, now: Second) {
        let mut reading = Reading::new(pod, now);
        reading.judge(&mut self.losses);
        if let Some(new) = &mut self.new {
            new.push(reading.pod.uid.clone());
        }
        self.pods.insert(reading.pod.uid.clone(), reading);
    }

    fn update(&mut self, pod: Arc<Pod>, is_gone: bool, now: Second) {
        let Some(reading) = self.pods.get_mut(&pod.uid) else {
            return;
        };
        reading.gone_at = is_gone.then_some(now);
        let left = reading.gone_at.filter(|_| !pod.has_ended());
        let ends = [reading.end, end_of(&pod, now, now), left];
        (reading.end, reading.pod) = (ends.into_iter().flatten().min(), pod);
        reading.judge(&mut self.losses);
    }

    fn clean(&mut self, now: Second) {
        if now < self.next_cleaning {
            return;
        }
        self.next_cleaning = now + 60;
        let keeps = self.new.as_ref().map_or(STANDBY_KEEPS, |_| LEADER_KEEPS);
        (self.pods).retain(|_, it| it.gone_at.is_none_or(|at| at + keeps > now));
        self.losses.forget_old(now);
    }
}

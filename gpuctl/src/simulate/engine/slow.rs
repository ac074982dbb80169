//! Holds what is slow to stop to `--max-eviction-grace` where the scheduler asks for that, as
//! the operator does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gpu_scheduler::GangId;
use gpu_types::{cluster::Pod, names};

use super::{Event, Run};
use crate::simulate::time::Time;

/// What is stopping, and would take longer than the limit.
pub(super) struct Slow {
    limit: Time,
    /// Jobs, each with the time at which it reaches the limit.
    jobs: BTreeMap<usize, Time>,
    /// The same for a snapshot's terminating pods.
    pods: BTreeMap<usize, Time>,
    /// The gangs that may be nominated for a preemption.
    nominees: BTreeSet<GangId>,
}

impl Slow {
    pub fn new(limit: Duration) -> Self {
        Self {
            limit: Time(limit),
            jobs: BTreeMap::new(),
            pods: BTreeMap::new(),
            nominees: BTreeSet::new(),
        }
    }

    /// Notes a job that is told to stop `now`.
    pub fn note_job(&mut self, job: usize, now: Time, stops_in: Time) {
        if stops_in > self.limit {
            self.jobs.insert(job, now + self.limit);
        }
    }

    pub fn forget_job(&mut self, job: usize) {
        self.jobs.remove(&job);
    }

    /// Notes a terminating pod whose grace period ends at `gone_at`.
    pub fn note_pod(&mut self, index: usize, pod: &Pod, gone_at: Time) {
        let excess = Time(Duration::from_secs(pod.deletion_grace_seconds.into())) - self.limit;
        if excess > Time::ZERO && pod.scheduler_name == names::SCHEDULER {
            self.pods.insert(index, gone_at - excess);
        }
    }

    pub fn forget_pod(&mut self, index: usize) {
        self.pods.remove(&index);
    }
}

impl Run<'_> {
    /// Holds a stopping job to the limit.
    pub(super) fn hasten_job(&mut self, job: usize) {
        if let Some(latest) = self.slow.jobs.remove(&job) {
            self.end_by(job, latest.max(self.now));
        }
    }

    /// Holds to the limit what the scheduler says must hurry. `nominated` is from the last decision.
    pub(super) fn hasten(&mut self, nominated: Vec<GangId>) {
        self.slow.nominees.extend(nominated);
        if self.slow.jobs.is_empty() && self.slow.pods.is_empty() {
            return;
        }
        let scheduler = &self.cluster.scheduler;
        (self.slow.nominees).retain(|id| scheduler.nomination(id).is_some());
        let hurry = scheduler.must_hurry(&self.slow.nominees);
        let must_hurry = |job: &usize| {
            let attempt = self.jobs[*job].attempts.last();
            let workers = attempt.iter().flat_map(|it| &it.placement.workers);
            hurry.has_gang(&self.scenario.jobs[*job].id(), workers.map(|it| &*it.node))
        };
        for job in Vec::from_iter(self.slow.jobs.keys().copied().filter(must_hurry)) {
            self.hasten_job(job);
        }
        self.slow.pods.retain(|&index, latest| {
            let pod = &self.scenario.pods[index];
            let must_hurry = hurry.has_pod(pod);
            if let Some(planned) = self.scenario.gone_at(pod).filter(|_| must_hurry) {
                self.events.remove(&(planned, Event::PodGone(index)));
                self.events
                    .insert((self.now.max(*latest), Event::PodGone(index)));
            }
            !must_hurry
        });
    }
}

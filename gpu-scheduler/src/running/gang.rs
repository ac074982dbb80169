//! One placed gang: its room, what its queue granted, its clocks, and the orders that it has.

use std::time::Duration;

use super::assignment::Assignment;
use crate::{
    model::{Gang, GangId, Interruption, Position, Stop},
    quota::{Amounts, QueueId, Tree},
};

/// How long after its grace period a pod counts as stuck, as on a node that has died.
pub const STUCK_AFTER: Duration = Duration::from_secs(10 * 60);

pub struct RunningGang {
    /// The gang as it was last synced, with its present terms.
    pub gang: Gang,
    pub position: Position,
    pub assignment: Assignment,
    pub source: Source,
    /// The queue that it is charged to, and that queue's `maxTimeLimit` when it was admitted.
    pub queue: QueueId,
    pub max_time_limit: Option<Duration>,
    /// Whether it is safe from preemption, as far as its queue's guarantee has room for that.
    pub shielded: bool,
    /// Set from when it is adopted until the charges are next brought up to date. Meanwhile it gains no
    /// shield, because a gang that has one on record may be yet to come.
    pub just_adopted: bool,
    /// The charge for the ranks that are to stay. [`Running`](super::Running) works it out.
    pub charge: Amounts,
    pub placed_at: Duration,
    pub bound_at: Option<Duration>,
    /// When its first attempt was bound. A restart in place does not renew its `minRuntime`.
    pub first_bound_at: Option<Duration>,
    /// It is no victim before this.
    pub spared_until: Duration,
    pub stopping: Option<Box<Stopping>>,
    /// Set while its workers are being stopped for a restart in place.
    pub restart: Option<Box<Restart>>,
    /// How often it has grown, and when it last began to.
    pub grown: (u32, Duration),
}

/// Where a gang's placement comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The present pass made it. Nobody has heard of it, so it can be taken back at no cost.
    ThisPass,
    /// A pass made it, and no attempt has been observed for it yet.
    Offered,
    /// Its attempt is observed, and a pass or a record has admitted it to its queue.
    Recorded,
    /// Its attempt is observed with no admission, so its queue is only the one that it names.
    Unadmitted,
}

/// An order to stop some ranks. They still count against limits, but their room is counted on.
#[derive(Clone)]
pub struct Stopping {
    pub order: Stop,
    /// The ranks below this one stay.
    pub keep: u32,
    /// When the grace period ends. `None` once the ranks are stuck.
    pub end: Option<Duration>,
    /// The charge for the ranks that stop. [`Running`](super::Running) works it out.
    pub charge: Amounts,
}

/// A restart in place that is under way.
pub struct Restart {
    /// Why, if the scheduler asked for it.
    pub why: Option<Interruption>,
    /// Whether enough ranks have room for the next attempt.
    pub has_room: bool,
}

impl RunningGang {
    pub fn new(
        gang: Gang,
        position: Position,
        assignment: Assignment,
        queue: QueueId,
        quota: &Tree,
        now: Duration,
    ) -> Box<Self> {
        Box::new(Self {
            gang,
            position,
            assignment,
            source: Source::ThisPass,
            queue,
            max_time_limit: quota[queue].max_time_limit,
            shielded: false,
            just_adopted: false,
            charge: Amounts::default(),
            placed_at: now,
            bound_at: None,
            first_bound_at: None,
            spared_until: Duration::ZERO,
            stopping: None,
            restart: None,
            grown: Default::default(),
        })
    }

    pub fn id(&self) -> &GangId {
        &self.gang.id
    }

    /// How many of its workers are to stay.
    pub fn staying(&self) -> u32 {
        let keep = self.stopping.as_ref().map_or(u32::MAX, |it| it.keep);
        keep.min(self.assignment.workers())
    }

    /// Whether it is suspended and has yet to be told to stop.
    pub fn must_suspend(&self) -> bool {
        self.gang.terms.suspended && self.staying() > 0
    }

    /// When a rank that was told to stop should be gone. `None` if it stays, or is stuck.
    pub fn stops_by(&self, rank: u32) -> Option<Duration> {
        self.stopping.as_ref().filter(|it| rank >= it.keep)?.end
    }

    pub fn time_limit(&self) -> Option<Duration> {
        let terms = &self.gang.terms;
        let max = self.max_time_limit.filter(|_| !terms.service);
        [terms.time_limit, max].into_iter().flatten().min()
    }

    /// When its present attempt began to count.
    pub fn since(&self) -> Duration {
        self.bound_at.unwrap_or(self.placed_at)
    }

    /// When its time is up, unless it has no limit or was told to stop.
    pub fn deadline(&self) -> Option<Duration> {
        let limit = self.time_limit().filter(|_| self.staying() > 0)?;
        Some(self.since().saturating_add(limit))
    }

    /// When its room is free at the latest, by its time limit and grace period.
    pub fn end(&self) -> Option<Duration> {
        Some(self.deadline()?.saturating_add(self.gang.terms.grace))
    }

    /// From when it may be preempted, if that is known.
    pub fn preemptible_from(&self, quota: &Tree) -> Option<Duration> {
        let queue = &quota[self.queue];
        (self.staying() > 0 && !self.shielded && queue.fault.is_none()).then_some(())?;
        let from = match self.source == Source::ThisPass || queue.min_runtime.is_zero() {
            true => Duration::ZERO,
            false => self.first_bound_at?.saturating_add(queue.min_runtime),
        };
        Some(from.max(self.spared_until))
    }

    /// Whether it is placed below its full size, and could be restarted larger.
    pub fn can_grow(&self) -> bool {
        let is_small = self.assignment.workers() < self.assignment.gang.max_workers();
        is_small && self.gang.terms.restartable && self.stopping.is_none() && self.restart.is_none()
    }
}

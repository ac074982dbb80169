//! What a search for victims needs to know of a placed gang, and the work that its eviction loses.

use std::time::Duration;

use super::gang::{RunningGang, Source};
use crate::{
    cluster::HostId,
    model::{GangId, Position},
    quota::{GPU, UNIT},
};

/// What a start is taken to cost, so that a small gang that has just started is cheaper than a large one.
const START: Duration = Duration::from_secs(60);

/// How much more its first preemption makes a gang count for. Each later one doubles that.
const FIRST_PREEMPTION: Duration = Duration::from_secs(15 * 60);

/// The most of its time before the present attempt that it counts for. More would sacrifice old gangs to it.
const MAX_WAITED: Duration = Duration::from_secs(2 * 3600);

/// The thousandths of a card that a worker counts for at least, as one without GPUs does.
const LEAST_WEIGHT: u64 = 10;

/// A placed gang that may be preempted now.
#[derive(Clone, Debug, PartialEq)]
pub struct Victim {
    pub id: GangId,
    pub position: Position,
    pub priority: i32,
    /// Whether only a guarantee that finds no other victim may displace it: it has a shield that no
    /// guarantee backs, or it [may be forced](RunningGang::may_be_forced).
    pub is_guarded: bool,
    /// In thousandths of a card, rounded up.
    pub gpus: u64,
    pub workers: u32,
    /// The host of its first worker.
    pub host: HostId,
    /// Whether it runs above its minimum size.
    pub has_extras: bool,
    /// When its work began. `None` if nobody has heard of its placement.
    pub since: Option<Duration>,
    checkpoint_interval: Duration,
    /// What counts as lost whatever it has done in this attempt.
    setback: Duration,
}

impl Victim {
    pub fn of(gang: &RunningGang, is_guarded: bool, priority: i32) -> Self {
        let (terms, assignment) = (&gang.gang.terms, &gang.assignment);
        // A gang that has been preempted counts the time since its submission as lost, or it would be the
        // youngest, and so the victim, every time.
        let waited = gang.since().saturating_sub(gang.position.0).min(MAX_WAITED);
        let setback = match gang.preemptions {
            0 => Duration::ZERO,
            times => waited.saturating_add(FIRST_PREEMPTION * (1 << (times - 1).min(20))),
        };
        Self {
            id: gang.id().clone(),
            position: gang.position,
            priority,
            is_guarded,
            gpus: (gang.charge.get(GPU).div_ceil(UNIT / 1000).try_into()).unwrap_or(u64::MAX),
            workers: gang.staying(),
            host: assignment.ranks[0].host,
            has_extras: assignment.gang.min_workers() < gang.staying(),
            since: (gang.source != Source::ThisPass).then(|| gang.since()),
            checkpoint_interval: terms.checkpoint_interval.unwrap_or(Duration::MAX),
            setback: setback.saturating_add(START),
        }
    }

    /// What its eviction counts for, in thousandths of a card times seconds.
    pub fn loss(&self, now: Duration) -> u128 {
        let weight = self.gpus.max(LEAST_WEIGHT * u64::from(self.workers));
        let seconds = self.since.map_or(0, |since| {
            let unsaved = now.saturating_sub(since).min(self.checkpoint_interval);
            unsaved.as_secs().saturating_add(self.setback.as_secs())
        });
        u128::from(weight) * u128::from(seconds)
    }
}

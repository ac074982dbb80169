//! The placed gangs by host, by when they end, and in the order in which they are victims.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
    time::Duration,
};

use super::gang::{RunningGang, STUCK_AFTER};
use crate::{
    cluster::HostId,
    model::{GangId, Position, Preemptible},
    quota::{GPU, QueueId, Tree},
    slot,
};

/// Orders the gangs of one queue that may be preempted. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimOrder {
    pub priority: i32,
    pub since: Reverse<Duration>,
    position: Reverse<Position>,
    /// In billionths of a card.
    pub gpus: u64,
}

/// Gangs by some time.
pub type Timeline = BTreeMap<(Duration, Position), GangId>;

/// The index keys of a gang that depend on the time and on its queue, kept to remove it by.
#[derive(Clone, Copy)]
pub struct Keys {
    /// `None` if it may not be preempted now.
    pub victim: Option<VictimOrder>,
    timer: Option<Duration>,
}

impl Keys {
    pub fn of(gang: &RunningGang, quota: &Tree, now: Duration) -> Self {
        let preemptible_from = gang.preemptible_from(quota);
        let timers = [
            gang.deadline().filter(|_| gang.bound_at.is_some()),
            preemptible_from.filter(|from| *from > now),
            gang.must_suspend().then_some(Duration::ZERO),
        ];
        let is_victim = preemptible_from.is_some_and(|from| from <= now);
        Self {
            victim: is_victim.then(|| VictimOrder {
                priority: gang.gang.terms.priority,
                since: Reverse(gang.since()),
                position: Reverse(gang.position),
                gpus: gang.charge.get(GPU).try_into().unwrap_or(u64::MAX),
            }),
            timer: timers.into_iter().flatten().min(),
        }
    }
}

#[derive(Default, PartialEq)]
pub struct OfQueue {
    pub count: usize,
    pub victims: BTreeMap<VictimOrder, GangId>,
    /// The victims that run above their minimum size.
    pub shrinkable: BTreeMap<VictimOrder, GangId>,
    /// The queue's part of [`Indexes::ends`].
    pub ends: Timeline,
    /// The gangs that ask to be safe from preemption and are not.
    unshielded: BTreeMap<Position, GangId>,
}

impl OfQueue {
    /// The lowest priority among the gangs that may be preempted.
    pub fn lowest_priority(&self) -> Option<i32> {
        Some(self.victims.first_key_value()?.0.priority)
    }

    pub fn first_unshielded(&self) -> Option<GangId> {
        self.unshielded.values().next().cloned()
    }
}

static NO_GANGS: LazyLock<OfQueue> = LazyLock::new(OfQueue::default);

#[derive(Default)]
pub struct Indexes {
    by_queue: Vec<OfQueue>,
    /// Each gang and rank on a host.
    by_host: Vec<Vec<(GangId, u32)>>,
    /// By when their room is free at the latest.
    pub ends: Timeline,
    /// By when they reach their time limit, may be preempted, or have been suspended.
    pub timers: Timeline,
    /// The gangs that were told to stop, by when they will count as stuck.
    pub stopping: Timeline,
    /// The gangs that [can grow](RunningGang::can_grow).
    pub growable: BTreeMap<Position, GangId>,
    /// How many victims there are in all, and how many of them are shrinkable.
    pub victims: usize,
    pub shrinkable: usize,
}

impl Indexes {
    pub fn of_queue(&self, queue: QueueId) -> &OfQueue {
        self.by_queue.get(queue).unwrap_or_else(|| &NO_GANGS)
    }

    pub fn on_host(&self, host: HostId) -> &[(GangId, u32)] {
        self.by_host.get(host as usize).map_or(&[], Vec::as_slice)
    }

    /// Enters a gang in every index, or takes it out. In between, only its ranks' stages may change.
    pub(super) fn update(&mut self, gang: &RunningGang, keys: Keys, present: bool) {
        fn set<K: Ord>(map: &mut BTreeMap<K, GangId>, key: Option<K>, id: Option<&GangId>) {
            match (key, id) {
                (Some(key), Some(id)) => drop(map.insert(key, id.clone())),
                (Some(key), None) => drop(map.remove(&key)),
                (None, _) => {}
            }
        }
        let count = |sum: &mut usize, counts: bool| match present {
            true => *sum += usize::from(counts),
            false => *sum -= usize::from(counts),
        };
        let (id, position) = (present.then(|| gang.id()), gang.position);
        let at = |time: Option<Duration>| time.map(|time| (time, position));
        let (staying, end) = (gang.staying(), at(gang.end()));
        let has_extras = || gang.assignment.gang.min_workers() < staying;
        let shrinkable = keys.victim.filter(|_| has_extras());
        let wants_shield = gang.gang.terms.preemptible != Preemptible::Yes && staying > 0;
        let unshielded = (wants_shield && !gang.shielded).then_some(position);
        let stuck_at = gang.stops_by(u32::MAX);
        let stuck_at = stuck_at.map(|end| end.saturating_add(STUCK_AFTER));

        let of_queue = slot(&mut self.by_queue, gang.queue);
        count(&mut of_queue.count, true);
        set(&mut of_queue.victims, keys.victim, id);
        set(&mut of_queue.shrinkable, shrinkable, id);
        set(&mut of_queue.ends, end, id);
        set(&mut of_queue.unshielded, unshielded, id);
        set(&mut self.ends, end, id);
        set(&mut self.timers, at(keys.timer), id);
        set(&mut self.stopping, at(stuck_at), id);
        set(&mut self.growable, gang.can_grow().then_some(position), id);
        count(&mut self.victims, keys.victim.is_some());
        count(&mut self.shrinkable, shrinkable.is_some());

        if present {
            for (rank, host) in gang.assignment.live_ranks() {
                slot(&mut self.by_host, host as usize).push((gang.id().clone(), rank));
            }
            return;
        }
        for ranks in gang.assignment.ranks.chunk_by(|a, b| a.host == b.host) {
            if let Some(there) = self.by_host.get_mut(ranks[0].host as usize) {
                there.retain(|(other, _)| other != gang.id());
            }
        }
    }

    /// Compares these with `rebuilt`. On hosts it overlooks the gangs that are `outdated`.
    pub fn check_against(&self, rebuilt: &Self, outdated: &BTreeSet<GangId>) -> Result<(), String> {
        for queue in 0..self.by_queue.len().max(rebuilt.by_queue.len()) {
            let is_same = self.of_queue(queue) == rebuilt.of_queue(queue);
            ensure!(is_same, "the running gangs of queue {queue} are misindexed");
        }
        for host in 0..self.by_host.len().max(rebuilt.by_host.len()) as HostId {
            let [ours, theirs] = [self, rebuilt].map(|it| {
                let mut there = it.on_host(host).to_vec();
                there.retain(|(id, _)| !outdated.contains(id));
                there.sort_unstable();
                there
            });
            ensure!(ours == theirs, "host {host} lists {ours:?}, not {theirs:?}");
        }
        let [ours, theirs] = [self, rebuilt].map(|it| {
            let timelines = [&it.ends, &it.timers, &it.stopping];
            (timelines, &it.growable, it.victims, it.shrinkable)
        });
        ensure!(ours == theirs, "running gangs: {ours:?}, not {theirs:?}");
        Ok(())
    }
}

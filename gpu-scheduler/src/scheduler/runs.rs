//! The placed gangs, indexed by host, by when they end, and in the order in which they are victims.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Scheduler, line::Turn};
use crate::{
    GangId, Preemptible,
    cluster::HostId,
    quota::{Ask, GPU, QueueId},
};

/// The lesser is preempted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    pub priority: i32,
    pub since: Reverse<Duration>,
    pub turn: Reverse<Turn>,
    /// In billionths of a card.
    pub gpus: u64,
}

/// A run's keys in the indexes.
pub struct Filed {
    /// `None` if it may not be preempted now.
    pub victim: Option<Standing>,
    /// When its room is free at the latest.
    pub end: Option<Duration>,
    timer: Option<Duration>,
}

#[derive(Default)]
pub struct OfQueue {
    count: usize,
    pub victims: BTreeMap<Standing, GangId>,
    /// Those of them that have extras.
    pub elastic: BTreeMap<Standing, GangId>,
    /// Its part of [`Runs::ends`].
    pub ends: BTreeMap<(Duration, Turn), GangId>,
    /// Those that ask for a shield and have none.
    exposed: BTreeMap<Turn, GangId>,
}

#[derive(Default)]
pub struct Runs {
    by_queue: Vec<OfQueue>,
    /// Each gang and rank.
    by_host: Vec<Vec<(GangId, u32)>>,
    pub ends: BTreeMap<(Duration, Turn), GangId>,
    /// When a gang has to be looked at again.
    timers: BTreeSet<(Duration, Turn, GangId)>,
    /// How many victims there are in all, and how many have extras.
    pub victims: usize,
    pub elastic: usize,
    /// The gangs that were told to stop since the last decision.
    pub ordered: Vec<GangId>,
}

impl Runs {
    pub fn of_queue(&self, queue: QueueId) -> Option<&OfQueue> {
        self.by_queue.get(queue)
    }

    pub fn count(&self, queue: QueueId) -> usize {
        self.of_queue(queue).map_or(0, |of| of.count)
    }

    /// Of a queue's gangs that may be preempted.
    pub fn lowest_priority(&self, queue: QueueId) -> Option<i32> {
        Some(self.of_queue(queue)?.victims.first_key_value()?.0.priority)
    }

    pub fn on_host(&self, host: HostId) -> &[(GangId, u32)] {
        self.by_host.get(host as usize).map_or(&[], Vec::as_slice)
    }

    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|timer| timer.0)
    }

    pub fn pop_timer(&mut self, now: Duration) -> Option<GangId> {
        self.next_timer().filter(|at| *at <= now)?;
        self.timers.pop_first().map(|timer| timer.2)
    }
}

impl Scheduler {
    /// Enters a run in its queue's books and in the indexes.
    pub(super) fn file(&mut self, id: &str) {
        let Some(entry) = self.gangs.get_mut(id) else {
            return;
        };
        let Some(run) = entry.run.as_mut().filter(|run| run.filed.is_none()) else {
            return;
        };
        let (id, policy, turn, runs) = (
            &entry.gang.id,
            &entry.gang.terms,
            entry.turn,
            &mut self.runs,
        );
        let (wants_shield, stays) = (policy.preemptible != Preemptible::Yes, run.kept > 0);
        let ask = Ask {
            queue: run.queue,
            charge: &run.charge,
            firm: true,
        };
        run.shielded = wants_shield && (run.shielded || self.tree.unshielded(ask).is_none());
        Self::book_run(&mut self.tree, run, true);

        let (queue, since) = (&self.tree[run.queue], run.bound_at.unwrap_or(run.placed_at));
        let ripe_at = match run.first_bound_at {
            _ if run.provisional || queue.min_runtime.is_zero() => Some(Duration::ZERO),
            bound_at => bound_at.map(|at| at.saturating_add(queue.min_runtime)),
        };
        let ripe_at = ripe_at.filter(|_| stays && !run.shielded && queue.fault.is_none());
        let ripe_at = ripe_at.map(|at| at.max(run.spared_until));
        let limit = run.time_limit(policy).filter(|_| stays);
        let deadline = limit.map(|limit| since.saturating_add(limit));
        let timers = [
            deadline.filter(|_| run.bound_at.is_some()),
            ripe_at.filter(|at| *at > self.now),
            (policy.suspended && stays).then_some(Duration::ZERO),
        ];
        let filed = Filed {
            victim: ripe_at.is_some_and(|at| at <= self.now).then(|| Standing {
                priority: policy.priority,
                since: Reverse(since),
                turn: Reverse(turn),
                gpus: run.charge.get(GPU).try_into().unwrap_or(u64::MAX),
            }),
            end: deadline.map(|deadline| deadline.saturating_add(policy.grace)),
            timer: timers.into_iter().flatten().min(),
        };

        runs.by_queue
            .resize_with(self.tree.id_limit(), OfQueue::default);
        let of_queue = &mut runs.by_queue[run.queue];
        of_queue.count += 1;
        if let Some(standing) = filed.victim {
            of_queue.victims.insert(standing, id.clone());
            runs.victims += 1;
            if entry.gang.min_workers() < run.staying() {
                of_queue.elastic.insert(standing, id.clone());
                runs.elastic += 1;
            }
        }
        of_queue
            .ends
            .extend(filed.end.map(|end| ((end, turn), id.clone())));
        if wants_shield && stays && !run.shielded {
            of_queue.exposed.insert(turn, id.clone());
        }
        runs.ends
            .extend(filed.end.map(|end| ((end, turn), id.clone())));
        runs.timers
            .extend(filed.timer.map(|at| (at, turn, id.clone())));
        let hosts = runs
            .by_host
            .len()
            .max(self.cluster.ledger.id_limit() as usize + 1);
        runs.by_host.resize_with(hosts, Vec::new);
        for (rank, host) in (0..).zip(&run.hosts) {
            runs.by_host[*host as usize].push((id.clone(), rank));
        }
        if entry.gang.max_workers() > run.hosts.len() as u32 {
            self.restarts.small.insert(turn, id.clone());
        }
        if let Some(reservation) = &mut self.promises.reservation {
            reservation.follow(run, filed.end, true);
        }
        run.filed = Some(filed);
        self.promises.run_changed(&run.hosts);
        (self.effort.due, self.reports.outdated) = (true, true);
    }

    /// Undoes [`file`](Self::file).
    pub(super) fn unfile(&mut self, id: &str) {
        let Some(entry) = self.gangs.get_mut(id) else {
            return;
        };
        let Some(run) = &mut entry.run else { return };
        let Some(filed) = run.filed.take() else {
            return;
        };
        let (id, turn, runs) = (&entry.gang.id, entry.turn, &mut self.runs);
        Self::book_run(&mut self.tree, run, false);
        let of_queue = &mut runs.by_queue[run.queue];
        of_queue.count -= 1;
        if let Some(standing) = filed.victim {
            of_queue.victims.remove(&standing);
            runs.victims -= 1;
            runs.elastic -= usize::from(of_queue.elastic.remove(&standing).is_some());
        }
        of_queue.exposed.remove(&turn);
        if let Some(end) = filed.end {
            runs.ends.remove(&(end, turn));
            of_queue.ends.remove(&(end, turn));
        }
        if let Some(at) = filed.timer {
            runs.timers.remove(&(at, turn, id.clone()));
        }
        for hosts in run.hosts.chunk_by(|a, b| a == b) {
            runs.by_host[hosts[0] as usize].retain(|(other, _)| other != id);
        }
        if let Some(reservation) = &mut self.promises.reservation {
            reservation.follow(run, filed.end, false);
        }
        self.promises.run_changed(&run.hosts);
    }

    /// Shields those of a queue's gangs that ask for it, as far as its guarantee has room.
    pub(super) fn shield_exposed(&mut self, queue: QueueId) {
        let first = |runs: &Runs| runs.of_queue(queue)?.exposed.values().next().cloned();
        while let Some(id) = first(&self.runs) {
            self.edit_run(&id, |_| {});
            if self.run(&id).is_none_or(|run| !run.shielded) {
                break;
            }
        }
    }
}

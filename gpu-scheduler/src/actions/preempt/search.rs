//! A search for victims: which it has taken so far, and the rules that entitle it to each.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use crate::{
    Set,
    model::GangId,
    nominations::{Site, Victims},
    quota::{Account, Amounts, Ask, QueueId},
    rules::{
        backfill,
        room::{self, Probe},
    },
    running::Source,
    state::{State, WhatIf},
    txn::{Reversible, Savepoint},
};

pub struct Search<'a> {
    pub txn: WhatIf<'a>,
    pub probe: Probe<'a>,
    pub ask: Ask<'a>,
    /// Gangs of the preemptor's own queue are candidates if their priority is below this.
    pub own_below: Option<i32>,
    /// Whether the preemptor must not delay the reservation.
    pub yields: bool,
    taken: Vec<Victim>,
    /// Whether it has ever taken from another queue, which gives only what it borrows.
    pub has_reclaimed: bool,
    /// What it has cost, in the steps of a [`SearchBudget`](crate::budget::SearchBudget).
    pub steps: usize,
}

/// Some ranks of a gang that a search has taken.
pub struct Victim {
    id: GangId,
    ranks: Range<u32>,
    charge: Amounts,
    /// `None` if it is of the preemptor's own queue.
    fork: Option<Fork>,
    /// The changes in the transaction that take it away.
    changes: Range<Savepoint>,
}

/// The two sibling queues under which the preemptor and a victim lie.
#[derive(Clone, Copy)]
struct Fork {
    ours: QueueId,
    theirs: QueueId,
    /// The share of the victim's branch before the victim was taken.
    share_before: f64,
}

/// How far a search has come.
#[derive(Clone, Copy)]
pub struct Mark {
    pub taken: usize,
    savepoint: Savepoint,
}

impl<'a> Search<'a> {
    pub fn new(
        state: &'a mut State,
        probe: Probe<'a>,
        ask: Ask<'a>,
        own_below: Option<i32>,
        yields: bool,
    ) -> Self {
        Self {
            txn: state.begin(),
            probe,
            ask,
            own_below,
            yields,
            taken: Vec::new(),
            has_reclaimed: false,
            steps: 4,
        }
    }

    pub fn mark(&self) -> Mark {
        let (taken, savepoint) = (self.taken.len(), self.txn.savepoint());
        Mark { taken, savepoint }
    }

    /// Puts back every victim that was taken since a mark.
    pub fn rollback_to(&mut self, mark: Mark) {
        self.taken.truncate(mark.taken);
        self.txn.rollback_to(mark.savepoint);
    }

    /// Each gang that it has taken from, with the number of workers that it keeps.
    pub fn victims(&self) -> Victims {
        let mut seen = Set::default();
        let last = self.taken.iter().rev().filter(|it| seen.insert(&it.id));
        let mut victims = Vec::from_iter(last.map(|it| (it.id.clone(), it.ranks.start)));
        victims.reverse();
        victims
    }

    pub fn has_quota(&mut self) -> bool {
        self.txn.quota.refusal_soon(self.ask).is_none()
            && !(self.yields && backfill::takes_reserved_quota(&mut self.txn, self.ask, false))
    }

    /// Whether the victims so far give the gang room and quota. See [`Probe::fits`] for `last`.
    pub fn suffices(&mut self, last: bool) -> bool {
        self.has_quota() && self.probe.fits(&mut self.txn, last)
    }

    /// How many workers a placed gang has left without the victims so far.
    pub fn workers_left(&self, id: &str) -> u32 {
        let evicted_from = self.txn.evicted.get(id).copied();
        evicted_from.unwrap_or_else(|| self.txn.running[id].staying())
    }

    /// The ranks of a gang that go next: the highest above its minimum, or else all that are left.
    pub fn next_ranks(&self, id: &str) -> Range<u32> {
        let (running, left) = (&self.txn.running[id], self.workers_left(id));
        let gang = &running.assignment.gang;
        let from = left.saturating_sub(gang.step());
        let shrinks = running.source != Source::ThisPass && from >= gang.min_workers();
        if shrinks { from..left } else { 0..left }
    }

    /// Takes a gang's [next ranks](Self::next_ranks), if the preemptor is entitled to them.
    pub fn take(&mut self, id: &GangId) -> bool {
        self.steps += 1;
        let (state, ask, ranks) = (&*self.txn, self.ask, self.next_ranks(id));
        let Some(order) = state.running.victim_order(id).filter(|_| !ranks.is_empty()) else {
            return false;
        };
        let (gang, quota) = (&state.running[id], &state.quota);
        let occupied = |ranks| gang.assignment.occupied(ranks, &state.running.pods);
        let charge_of = |ranks| quota.columns.charge(occupied(ranks), state.ledger());
        let charge = match ranks == (0..gang.staying()) {
            true => gang.charge.clone(),
            false => charge_of(ranks.clone()),
        };
        let fork = match quota.fork(ask.queue, gang.queue) {
            None if gang.queue == ask.queue && Some(order.priority) < self.own_below => None,
            Some((ours, theirs))
                if quota.counts(ours, ask.charge)
                    && quota.borrows_for(gang.queue, theirs, &charge) =>
            {
                Some(Fork {
                    ours,
                    theirs,
                    share_before: quota.share(theirs),
                })
            }
            _ => return false,
        };
        let (queue, start) = (gang.queue, self.txn.savepoint());
        self.txn.refund(Account::Used, queue, charge.clone());
        if fork.is_some_and(|fork| !self.is_entitled(fork) || self.overdraws(fork, &charge)) {
            self.txn.rollback_to(start);
            return false;
        }
        self.has_reclaimed |= fork.is_some();
        self.steps += self.txn.vacate(id, ranks.clone());
        self.txn.mark_evicted(id, ranks.start);
        self.taken.push(Victim {
            id: id.clone(),
            ranks,
            charge,
            fork,
            changes: start..self.txn.savepoint(),
        });
        true
    }

    /// The rule between two branches, with the victims off their accounts: the preemptor ends within
    /// its guarantee, or with a share no higher than the victim's.
    fn is_entitled(&self, fork: Fork) -> bool {
        let (quota, Fork { ours, theirs, .. }) = (&self.txn.quota, fork);
        quota.within(ours, self.ask) || {
            let share = quota.share_with(ours, self.ask);
            // The highest share must fall, or two queues could take turns for ever.
            share < fork.share_before && (share <= quota.share(theirs) || quota[theirs].weight == 0)
        }
    }

    /// Whether evicting `charge` for a borrower has dropped a queue of weight 0 below its guarantee.
    /// That queue would reclaim and borrow again, and the two would evict each other for ever.
    fn overdraws(&self, Fork { ours, theirs, .. }: Fork, charge: &Amounts) -> bool {
        let quota = &self.txn.quota;
        quota[theirs].weight == 0
            && quota.fell_short(theirs, charge)
            && !quota.within(ours, self.ask)
    }

    /// Whether a victim since a mark shares a branch with the preemptor, which may then be entitled to
    /// more from other branches.
    pub fn has_lowered_own_branch(&self, since: Mark) -> bool {
        let quota = &self.txn.quota;
        let is_near = |it: &Victim| it.fork.is_none_or(|fork| quota[fork.ours].depth > 1);
        quota.has_queues() && self.taken[since.taken..].iter().any(is_near)
    }

    /// Puts back the victims from the index `from` on, the last taken first, but for each that
    /// `is_kept` and each that turns out to be `needed`. Returns those that it has put back.
    pub fn put_back_unless(
        &mut self,
        from: usize,
        is_kept: impl Fn(&Self, &Victim) -> bool,
        needed: impl Fn(&mut Self) -> bool,
    ) -> Vec<Victim> {
        let (mut kept, mut spared) = (Vec::new(), Vec::new());
        for victim in self.taken.split_off(from).into_iter().rev() {
            // Ranks go from the top, so those above a needed one stay out too.
            if !is_kept(self, &victim) && self.workers_left(&victim.id) == victim.ranks.start {
                self.txn.toggle(victim.changes.clone());
                if !needed(self) {
                    spared.push(victim);
                    continue;
                }
                self.txn.toggle(victim.changes.clone());
            }
            kept.push(victim);
        }
        self.taken.extend(kept.into_iter().rev());
        spared
    }

    /// With victims that suffice, keeps only those that are needed, and finds the gang's site.
    pub fn keep_needed(&mut self) -> Option<Arc<Site>> {
        let (gang, request) = (self.probe.gang, self.probe.request);
        let (mut plan, mut spared) = (room::plan(&mut self.txn, gang, request).ok()?, Vec::new());
        if self.taken.len() > 1 {
            // Most victims are nowhere near the site. They need no search to be put back.
            if !self.probe.inter_pod {
                let hosts = Set::from_iter(plan.hosts.iter().copied());
                let is_there = |this: &Self, victim: &Victim| {
                    let Range { start, end } = victim.ranks;
                    let ranks = &this.txn.running[&victim.id].assignment.ranks;
                    let mut ranks = ranks[start as usize..end as usize].iter();
                    ranks.any(|rank| !rank.is_over() && hosts.contains(&rank.host))
                };
                spared = self.put_back_unless(0, is_there, |this| !this.has_quota());
            }
            let more = self.put_back_unless(0, |_, _| false, |this| !this.suffices(false));
            if !more.is_empty() {
                plan = room::plan(&mut self.txn, gang, request).ok()?;
            }
            spared.extend(more);
        }
        if !self.may_take_all() {
            self.retake_siblings(spared);
            self.may_take_all().then_some(())?;
        }
        Some(Site::new(&gang.demand, request, plan.choice, plan.hosts))
    }

    /// A preemptor within its own guarantee may reclaim further away only if its ancestors are within
    /// theirs. Takes again those of `spared` whose room is not needed, but whose charge prevents that.
    fn retake_siblings(&mut self, spared: Vec<Victim>) {
        if !self.txn.quota.within(self.ask.queue, self.ask) {
            return;
        }
        let forks = self.taken.iter().filter_map(|victim| victim.fork);
        let (branches, from) = (Set::from_iter(forks.map(|it| it.ours)), self.taken.len());
        for victim in spared.into_iter().rev() {
            let is_near = |fork: Fork| self.txn.quota[fork.ours].depth > 1;
            if victim.fork.is_some_and(is_near) && self.workers_left(&victim.id) == victim.ranks.end
            {
                self.txn.toggle(victim.changes.clone());
                self.taken.push(victim);
            }
        }
        let borrows = |it: &mut Self| !branches.iter().all(|at| it.txn.quota.within(*at, it.ask));
        self.put_back_unless(from, |_, _| false, borrows);
    }

    /// Whether the preemptor is entitled to its victims together, as it was to each when it took it.
    fn may_take_all(&self) -> bool {
        let mut forks = BTreeMap::new();
        for fork in self.taken.iter().filter_map(|victim| victim.fork) {
            forks.entry((fork.ours, fork.theirs)).or_insert(fork);
        }
        let overdraws = |it: &Victim| it.fork.is_some_and(|fork| self.overdraws(fork, &it.charge));
        forks.into_values().all(|fork| self.is_entitled(fork)) && !self.taken.iter().any(overdraws)
    }
}

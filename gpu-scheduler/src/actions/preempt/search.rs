//! A search for victims: those that it has taken so far, and putting back those that it can spare.

use std::{ops::Range, sync::Arc};

use super::{
    candidates::{Candidate, Cost},
    moves,
    rights::{Ground, Rights},
    shared_claims,
};
use crate::{
    Set,
    model::GangId,
    nominations::{Destination, Site, Slots, Victims},
    precedents::Entitlement,
    quota::{Account, Amounts},
    rules::{backfill, room::Probe},
    running::Source,
    state::{State, WhatIf},
    txn::{Reversible, Savepoint},
};

pub struct Search<'a> {
    pub txn: WhatIf<'a>,
    pub probe: Probe<'a>,
    pub rights: Rights<'a>,
    pub candidates: &'a [Candidate],
    /// The reservations that the preemptor must not delay.
    pub yields: Slots,
    pub taken: Vec<Taken>,
    /// Whether it has been refused a candidate that it might have had in another order.
    pub was_refused: bool,
    pub unmovable: moves::Unmovable,
    /// What it has cost, in the steps of a [`SearchBudget`](crate::budget::SearchBudget).
    pub steps: usize,
    /// Of all ranks that it has taken, also those that it has put back since.
    shared_claims: Vec<shared_claims::Part>,
}

/// Some ranks of a gang that a search has taken.
pub struct Taken {
    pub id: GangId,
    pub ranks: Range<u32>,
    pub charge: Amounts,
    pub ground: Ground,
    pub cost: Cost,
    /// The changes in the transaction that take it away.
    changes: Range<Savepoint>,
}

/// How far a search has come.
#[derive(Clone, Copy)]
pub struct Mark {
    pub taken: usize,
    savepoint: Savepoint,
}

/// A site for the preemptor, and the victims that have to stop for it.
pub struct Found {
    pub site: Arc<Site>,
    pub victims: Victims,
    /// Where those of them go that are moved.
    pub moves: Vec<(GangId, Destination)>,
    pub cost: Cost,
    pub entitlement: Entitlement,
}

impl<'a> Search<'a> {
    pub fn new(
        state: &'a mut State,
        probe: Probe<'a>,
        rights: Rights<'a>,
        candidates: &'a [Candidate],
        yields: Slots,
    ) -> Self {
        Self {
            steps: 4 + (candidates.len() + state.quota.id_limit()) / 16,
            txn: state.begin(),
            probe,
            rights,
            candidates,
            yields,
            taken: Vec::new(),
            was_refused: false,
            shared_claims: Vec::new(),
            unmovable: Default::default(),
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

    pub fn has_quota(&mut self) -> bool {
        if self.shared_claims.is_empty() {
            return self.accounts_have_room();
        }
        let start = self.txn.savepoint();
        shared_claims::pass_on(&mut self.txn, &self.shared_claims);
        let has_room = self.accounts_have_room();
        self.txn.rollback_to(start);
        has_room
    }

    fn accounts_have_room(&mut self) -> bool {
        let ask = self.rights.ask;
        if self.txn.quota.refusal_soon(ask).is_some() {
            return false;
        }
        let mut is_reserved =
            |exact| backfill::takes_reserved_quota(&mut self.txn, ask, self.yields, exact);
        // The exact answer is dearer, and seldom needed.
        !(is_reserved(false) && is_reserved(true))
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
        let from = left.saturating_sub(gang.step(left.saturating_sub(1)));
        let shrinks = running.source != Source::ThisPass && from >= gang.min_workers();
        if shrinks { from..left } else { 0..left }
    }

    /// What some ranks of a placed gang are charged.
    pub fn charge_of(&self, id: &str, ranks: &Range<u32>) -> Amounts {
        let (state, gang) = (&*self.txn, &self.txn.running[id]);
        if *ranks == (0..gang.staying()) {
            return gang.charge.clone();
        }
        let occupied = gang.assignment.occupied(ranks.clone(), &state.running.pods);
        state.quota.columns.charge(occupied, state.ledger())
    }

    /// Takes a gang's [next ranks](Self::next_ranks), if the preemptor has a ground. To move, all go.
    pub fn take(&mut self, Candidate { id, cost, .. }: &Candidate) -> bool {
        self.steps += 1;
        let (state, mut ranks) = (&*self.txn, self.next_ranks(id));
        if ranks.is_empty() {
            return false;
        }
        let gang = &state.running[id];
        let mut charge = self.charge_of(id, &ranks);
        let ground = self.rights.ground(state, gang, &charge);
        let Some(ground) = ground.filter(|it| *it != Ground::Move || self.unmovable.allows(gang))
        else {
            self.was_refused = true;
            return false;
        };
        if ground == Ground::Move {
            ranks.start = 0;
            charge = self.charge_of(id, &ranks);
        }
        let (queue, start) = (gang.queue, self.txn.savepoint());
        self.txn.refund(Account::Used, queue, charge.clone());
        if let Ground::Share(fork, before) = ground
            && !(self.rights).keeps_shares(&mut self.txn, fork, before, id, &charge)
        {
            self.txn.rollback_to(start);
            self.was_refused = true;
            return false;
        }
        shared_claims::note(&mut self.shared_claims, &self.txn, id, ranks.clone());
        self.steps += self.txn.vacate(id, ranks.clone());
        self.txn.mark_evicted(id, ranks.start);
        self.taken.push(Taken {
            id: id.clone(),
            // A gang that only shrinks keeps its work, and is taken before any whole one.
            cost: match ranks.start {
                0 => *cost,
                _ => cost.with_work(ranks.len() as u128),
            },
            ranks,
            charge,
            ground,
            changes: start..self.txn.savepoint(),
        });
        true
    }

    /// Takes a gang's ranks from the top down to `rank`, as far as it may. Says whether it took any.
    pub fn take_down_to(&mut self, candidate: &Candidate, rank: u32) -> bool {
        let before = self.taken.len();
        while self.workers_left(&candidate.id) > rank && self.take(candidate) {}
        self.taken.len() > before
    }

    /// Puts back the victims from the index `from` on, the dearest first, but for each that `is_kept`
    /// and each that turns out to be `needed`. Says whether it has put back any.
    pub fn put_back_unless(
        &mut self,
        from: usize,
        is_kept: impl Fn(&Self, &Taken) -> bool,
        needed: impl Fn(&mut Self) -> bool,
    ) -> bool {
        let (count, mut victims, mut kept) =
            (self.taken.len(), self.taken.split_off(from), Vec::new());
        // The sort is stable, so that the ranks of one gang come back from the lowest up.
        victims.sort_by_key(|victim| victim.cost);
        for victim in victims.into_iter().rev() {
            // Ranks go from the top, so those above a needed one stay out too.
            if !is_kept(self, &victim) && self.workers_left(&victim.id) == victim.ranks.start {
                self.txn.toggle(victim.changes.clone());
                if !needed(self) {
                    continue;
                }
                self.txn.toggle(victim.changes.clone());
            }
            kept.push(victim);
        }
        self.taken.extend(kept.into_iter().rev());
        self.taken.len() < count
    }

    /// With victims that suffice, keeps only those that are needed, and finds the gang's site. `None`
    /// if those break the rule for shares, undo a reclaim, or cannot move.
    pub fn conclude(&mut self) -> Option<Found> {
        let (gang, request) = (self.probe.gang, self.probe.request);
        let mut plan = self.probe.plan(&mut self.txn)?;
        if self.taken.len() > 1 {
            // Most victims are nowhere near the site. They need no search to be put back.
            if !self.probe.inter_pod && !self.probe.mixes {
                let hosts = Set::from_iter(plan.hosts.iter().copied());
                let is_there = |this: &Self, victim: &Taken| {
                    let Range { start, end } = victim.ranks;
                    let ranks = &this.txn.running[&victim.id].assignment.ranks;
                    let mut ranks = ranks[start as usize..end as usize].iter();
                    ranks.any(|rank| !rank.is_over() && hosts.contains(&rank.host))
                };
                self.put_back_unless(0, is_there, |this| !this.has_quota());
            }
            if self.put_back_unless(0, |_, _| false, |this| !this.suffices(false)) {
                plan = self.probe.plan(&mut self.txn)?;
            }
        }
        let site = Site::new(&gang.demand, request, plan.choice, plan.hosts);
        let holds = |it: &Taken| match it.ground {
            Ground::Share(fork, before) => {
                (self.rights).keeps_shares(&mut self.txn, fork, before, &it.id, &it.charge)
            }
            Ground::Priority => !self.rights.undoes_reclaim(&mut self.txn, &it.id),
            Ground::Guarantee => !self.rights.reopens_contest(&self.txn, &it.id, &it.charge),
            _ => true,
        };
        let grounds_hold = self.taken.iter().all(holds);
        let moves = grounds_hold.then(|| self.destinations(&site)).flatten();
        self.was_refused |= moves.is_none();
        Some(self.found(site, moves?))
    }

    fn destinations(&mut self, site: &Site) -> Option<Vec<(GangId, Destination)>> {
        let is_owed = |it: &&Taken| matches!(it.ground, Ground::Move | Ground::Guarantee);
        let whole = (self.taken.iter().filter(is_owed)).filter(|it| it.ranks.start == 0);
        let owed_their_type = match self.txn.quota.has_types {
            true => {
                let victims = whole.clone().map(|it| (&it.id, &it.charge));
                (self.rights).owed_their_type(&mut self.txn, victims.collect())
            }
            false => Vec::new(),
        };
        // A victim that ends up within its guarantee would take its room back at once: from a borrower,
        // or from a gang that has its GPU type.
        let must_move = |it: &&Taken| {
            let fork = self.rights.fork(&self.txn, self.txn.running[&it.id].queue);
            it.ground == Ground::Move
                || owed_their_type.contains(&it.id)
                || fork.is_some_and(|it| self.rights.stays_borrowing(&self.txn, it))
        };
        let (movers, others): (Vec<_>, Vec<_>) = whole.partition(must_move);
        if movers.is_empty() {
            return Some(Vec::new());
        }
        self.steps += self.candidates.len() + 16 * movers.len();
        let mover = |it: &Taken| (it.id.clone(), it.ranks.end, it.charge.clone());
        let victims = [movers, others].map(|all| Vec::from_iter(all.into_iter().map(mover)));
        let (state, unmovable) = (&mut *self.txn, &mut self.unmovable);
        moves::destinations(
            state,
            victims,
            site,
            self.rights,
            self.candidates,
            unmovable,
        )
    }

    fn found(&self, site: Arc<Site>, moves: Vec<(GangId, Destination)>) -> Found {
        let (state, mut seen) = (&*self.txn, Set::default());
        let gangs = self.taken.iter().filter(|it| seen.insert(&it.id));
        let uses_token = self.taken.iter().any(|victim| match victim.ground {
            Ground::Priority => false,
            Ground::Share(..) | Ground::Rollout => true,
            _ => self.rights.needs_token(state, &state.running[&victim.id]),
        });
        let level = self.rights.level;
        Found {
            site,
            victims: Vec::from_iter(gangs.map(|it| (it.id.clone(), self.workers_left(&it.id)))),
            moves,
            cost: self.cost_since(0),
            entitlement: Entitlement { level, uses_token },
        }
    }

    /// What the victims from this index on cost together.
    pub fn cost_since(&self, from: usize) -> Cost {
        let costs = self.taken[from..].iter().map(|victim| victim.cost);
        costs.fold(Cost::default(), Cost::plus)
    }
}

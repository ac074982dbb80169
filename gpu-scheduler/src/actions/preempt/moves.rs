//! Checks that the victims that are within their own guarantees can start again elsewhere.

use std::cmp::Reverse;

use super::{candidates::Candidate, rights::Rights};
use crate::{
    Set,
    model::{Gang, GangId},
    nominations::{Destination, Site},
    quota::{Account, Amounts, Ask, GPU, QueueId},
    rules::mixing,
    running::RunningGang,
    state::{State, WhatIf, routing},
    txn::Reversible,
};

/// Where a gang can move depends on the preemptor's site. Only after this many have failed are others
/// with the same demands passed over.
const TRIED_SINGLY: usize = 8;

/// The gangs that a search has found no other room for, and their demands.
#[derive(Default)]
pub struct Unmovable {
    gangs: Set<GangId>,
    demands: Set<u64>,
}

impl Unmovable {
    pub fn allows(&self, gang: &RunningGang) -> bool {
        let is_alike = || {
            self.demands
                .contains(&gang.assignment.gang.demand.fit_hash())
        };
        !self.gangs.contains(gang.id()) && (self.count() < TRIED_SINGLY || !is_alike())
    }

    pub fn count(&self) -> usize {
        self.gangs.len()
    }
}

/// A victim that is to move: its id, how many workers it has, and their charge.
pub type Mover = (GangId, u32, Amounts);

/// Where each mover has room once the preemptor is on `site`: room that is free, or that it can
/// reclaim in its turn from among the `candidates`. One that has none becomes `unmovable`.
pub fn destinations(
    state: &mut State,
    mut movers: Vec<Mover>,
    site: &Site,
    rights: Rights,
    candidates: &[Candidate],
    unmovable: &mut Unmovable,
) -> Option<Vec<(GangId, Destination)>> {
    let mut found = Vec::new();
    movers.sort_by_key(|(_, workers, charge)| Reverse(charge.get(GPU) / u128::from(*workers)));
    let mut txn = state.begin();
    site.distinct_hosts()
        .for_each(|host| _ = txn.occupy(site, host));
    txn.charge(rights.ask.queue, rights.ask.charge, false);
    let (mut has_reclaimed, mut placed) = (false, Set::default());
    for (id, workers, charge) in movers {
        let running = &txn.running[&id];
        let (queue, mut gang) = (running.queue, running.assignment.gang.clone());
        let is_new = placed.insert(gang.demand.fit_hash());
        let demand = gang.demand.fit_hash();
        if workers < gang.demand.workers() {
            gang = gang.resized(workers);
        }
        if borrows(&mut txn, &rights, queue, &charge) {
            continue;
        }
        let mut destination = restart(&mut txn, &rights, &gang, queue);
        let is_owed = txn.quota.owing(Ask::new(queue, &charge)).next().is_some();
        if destination.is_none() && is_owed && !std::mem::replace(&mut has_reclaimed, true) {
            candidates
                .iter()
                .for_each(|it| evict_if_borrowing(&mut txn, &rights, &it.id));
            destination = restart(&mut txn, &rights, &gang, queue);
        }
        if let Some(destination) = destination {
            found.push((id, destination));
            continue;
        }
        unmovable.gangs.insert(id);
        unmovable
            .demands
            .extend((is_new && placed.len() == 1).then_some(demand));
        return None;
    }
    Some(found)
}

/// Whether a victim would be a borrower beside the gangs that stay, and so needs no other room.
fn borrows(txn: &mut State, rights: &Rights, queue: QueueId, charge: &Amounts) -> bool {
    let mut with = txn.begin();
    with.charge(queue, charge, false);
    (rights.fork(&with, queue)).is_some_and(|fork| rights.may_reclaim(&with, queue, fork, charge))
}

/// Takes room and quota for a gang, if its queue would start it there and it would not borrow there.
fn restart(txn: &mut WhatIf, rights: &Rights, gang: &Gang, queue: QueueId) -> Option<Destination> {
    routing::route(txn, gang).ok().filter(|it| it.0 == queue)?;
    let permits = |state: &mut State, charge: &Amounts| {
        state.quota.refusal_soon(Ask::new(queue, charge)).is_none()
            && !borrows(state, rights, queue, charge)
    };
    let request = txn.request(&gang.demand).ok()?;
    let request = request.only(|it| {
        let charge = txn.charge_for(&gang.demand, it);
        permits(txn, &charge)
    })?;
    let plan = mixing::plan(txn, gang, &request, &permits).ok()?;
    let workers = plan.hosts.iter().zip(gang.demand.set_of_each_rank());
    let destination = Vec::from_iter(workers.map(|(host, set)| (*host, plan.choice[set].clone())));
    for (host, fit) in &destination {
        txn.take(*host, &fit.need);
    }
    let charge = txn.charge_on(&gang.demand, plan.choice, &plan.hosts);
    txn.charge(queue, &charge, false);
    Some(destination)
}

fn evict_if_borrowing(txn: &mut WhatIf, rights: &Rights, id: &GangId) {
    let gang = &txn.running[id];
    let (queue, charge, staying) = (gang.queue, gang.charge.clone(), gang.staying());
    let is_free = !txn.evicted.contains_key(id) && txn.running.is_guarded(id) == Some(false);
    let fork = rights.fork(txn, queue).filter(|_| is_free);
    if fork.is_some_and(|fork| rights.may_reclaim(txn, queue, fork, &charge)) {
        txn.refund(Account::Used, queue, charge);
        txn.vacate(id, 0..staying);
        txn.mark_evicted(id, 0);
    }
}

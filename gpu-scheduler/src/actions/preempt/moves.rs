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
    state::{State, WhatIf, restrictions, routing},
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
/// reclaim in its turn from among the `candidates`. One that has none is a borrower after all if
/// `other_victims` of its queue can move instead. If not, it becomes `unmovable`.
pub fn destinations(
    state: &mut State,
    [mut movers, mut other_victims]: [Vec<Mover>; 2],
    site: &Site,
    rights: Rights,
    candidates: &[Candidate],
    unmovable: &mut Unmovable,
) -> Option<Vec<(GangId, Destination)>> {
    movers.sort_by_key(|(_, workers, charge)| Reverse(charge.get(GPU) / u128::from(*workers)));
    let mut txn = state.begin();
    site.distinct_hosts()
        .for_each(|host| _ = txn.occupy(site, host));
    txn.charge(rights.ask.queue, rights.ask.charge, false);
    let (mut found, mut has_reclaimed) = (Vec::new(), false);
    let mut place = |txn: &mut WhatIf, (id, workers, charge): &Mover| {
        let running = &txn.running[id];
        let (queue, mut gang) = (running.queue, running.assignment.gang.clone());
        if *workers < gang.demand.workers() {
            gang = gang.resized(*workers);
        }
        let gang = restrictions::apply(txn, gang);
        let mut destination = restart(txn, &rights, &gang, queue);
        let is_owed =
            !gang.terms.never_preempts && txn.quota.owing(Ask::new(queue, charge)).next().is_some();
        if destination.is_none() && is_owed && !std::mem::replace(&mut has_reclaimed, true) {
            destination = reclaim(txn, &rights, &gang, Ask::new(queue, charge), candidates);
        }
        destination.map(|it| found.push((id.clone(), it))).is_some()
    };
    for (at, mover @ (id, _, charge)) in movers.iter().enumerate() {
        let queue = txn.running[id].queue;
        if borrows(&mut txn, &rights, queue, charge) || place(&mut txn, mover) {
            continue;
        }
        let own =
            Vec::from_iter(other_victims.extract_if(.., |it| txn.running[&it.0].queue == queue));
        if !own
            .iter()
            .any(|it| place(&mut txn, it) && borrows(&mut txn, &rights, queue, charge))
        {
            unmovable.gangs.insert(id.clone());
            let demand = txn.running[id].assignment.gang.demand.fit_hash();
            unmovable.demands.extend((at == 0).then_some(demand));
            return None;
        }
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

/// Restarts a mover in the room of borrowers. Taking one of a queue's gangs can leave the next within the guarantee,
/// so a few that were spared for that reason are also tried first.
fn reclaim(
    txn: &mut WhatIf,
    rights: &Rights,
    gang: &Gang,
    mover: Ask,
    candidates: &[Candidate],
) -> Option<Destination> {
    let all = || candidates.iter().map(|it| &it.id);
    let start = txn.savepoint();
    let evict_borrowers = |txn: &mut WhatIf, first: Option<&GangId>| {
        txn.rollback_to(start);
        if let Some(id) = first {
            evict_if_borrowing(txn, rights, mover, id);
        }
        all().for_each(|id| evict_if_borrowing(txn, rights, mover, id));
    };
    evict_borrowers(txn, None);
    restart(txn, rights, gang, mover.queue).or_else(|| {
        let mut spared = Vec::from_iter(all().filter(|id| !txn.evicted.contains_key(*id)));
        txn.rollback_to(start);
        spared.retain(|id| is_reclaimable(txn, rights, mover, id));
        let destination = spared.into_iter().take(TRIED_SINGLY).find_map(|id| {
            evict_borrowers(txn, Some(id));
            restart(txn, rights, gang, mover.queue)
        });
        if destination.is_none() {
            // Later movers may still use the borrowers' room.
            evict_borrowers(txn, None);
        }
        destination
    })
}

/// Whether a `mover` could reclaim a gang's room.
fn is_reclaimable(txn: &mut State, rights: &Rights, mover: Ask, id: &GangId) -> bool {
    let rights = &rights.of(txn, mover);
    let gang = &txn.running[id];
    let is_free = !txn.evicted.contains_key(id) && txn.running.is_guarded(id) == Some(false);
    let fork = rights
        .fork(txn, gang.queue)
        .filter(|it| is_free && rights.is_owed(txn, *it));
    fork.is_some_and(|fork| rights.may_reclaim(txn, gang.queue, fork, &gang.charge))
}

fn evict_if_borrowing(txn: &mut WhatIf, rights: &Rights, mover: Ask, id: &GangId) {
    if is_reclaimable(txn, rights, mover, id) {
        let gang = &txn.running[id];
        let (queue, charge, staying) = (gang.queue, gang.charge.clone(), gang.staying());
        txn.refund(Account::Used, queue, charge);
        txn.vacate(id, 0..staying);
        txn.mark_evicted(id, 0);
    }
}

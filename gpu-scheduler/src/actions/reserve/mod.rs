//! Reserves nodes for the first gang of each pool that does not fit, and keeps each reservation the best
//! there is.

mod earliest;
mod maintain;
mod making;

pub use maintain::maintain;
pub use making::make;

use crate::{
    model::Order,
    nominations::Slots,
    pending::Candidate,
    placement::Request,
    quota::QueueId,
    rules::backfill,
    state::{State, waiting},
};

/// Whether a gang might reserve: some running gang has a known end, or some waiting one may drain nodes.
pub fn is_possible(state: &State) -> bool {
    let waited = state.now.saturating_sub(state.pending.groups().oldest);
    let any_has = !state.nominations.reservations.all().is_empty();
    state.settings.order == Order::Backfill
        && (any_has || waited >= state.settings.drain_after || state.running.any_ending())
}

/// Whether another reservation can be made on nodes that are in no pool yet.
pub fn has_other_pools(state: &mut State) -> bool {
    let (reservations, ledger) = (&mut state.nominations.reservations, &state.cluster.ledger);
    if reservations.all().is_empty() {
        return true;
    }
    let unpooled = reservations.unpooled.unwrap_or_else(|| {
        let hosts = ledger
            .nodes()
            .filter(|(_, node)| node.ready && !node.cordoned);
        let hosts = hosts.map(|(host, _)| host as usize);
        let is_pooled = |host| {
            reservations
                .iter()
                .any(|it| it.pool.get(host) == Some(&true))
        };
        hosts.filter(|host| !is_pooled(*host)).count()
    });
    reservations.unpooled = Some(unpooled);
    unpooled > 0 && !reservations.is_full()
}

/// Whether a gang of this queue might take over the reservation of a borrower in another.
pub fn may_take_over(state: &State, queue: QueueId) -> bool {
    state.nominations.reservations.iter().any(|reservation| {
        let fork = state.quota.fork(queue, reservation.nominee.key.queue);
        fork.is_some_and(|(ours, theirs)| {
            let is_owed = state.quota.has_slack(queue);
            (is_owed || state.quota.has_slack(ours))
                && backfill::borrows(state, reservation, theirs, is_owed)
        })
    })
}

/// Gives a gang a reservation outside the pools of those that it `yields` to, if a site can be found.
/// It takes over from any other that wants the same nodes.
pub fn run(state: &mut State, candidate: &Candidate, request: &Request, yields: Slots) -> bool {
    let reservations = &state.nominations.reservations;
    let all = reservations.all();
    if all == yields && !has_other_pools(state) {
        return false;
    }
    let avoid = earliest::Avoid {
        pools: yields,
        sites: Slots::NONE,
    };
    let Some((site, start)) = earliest::find(state, candidate, request, avoid, None) else {
        return false;
    };
    let charge = state.charge_on(&candidate.gang.demand, &site.choice, &site.hosts);
    let ask = candidate.key.ask(&charge);
    if backfill::takes_reserved_quota(state, ask, yields, true) {
        return false;
    }
    let ours = backfill::borrowing(&backfill::usage_at(state, start), ask);
    let reservations = &state.nominations.reservations;
    let others = reservations.among(all.only(|slot| !yields.has(slot)));
    let rivals = others.filter(|(_, it)| {
        let is_in_pool = |host| it.pool.get(host as usize) == Some(&true);
        site.distinct_hosts().any(is_in_pool)
            || it.nominee.site.distinct_hosts().any(|it| site.has(it))
    });
    let rivals = Vec::from_iter(rivals.map(|(_, it)| it));
    // Each change of hands has to be for the better, or gangs could pass a reservation round for ever.
    let is_better = rivals.iter().all(|old| {
        ours < old.borrowing
            || ours == old.borrowing && old.nominee.key.queue == candidate.key.queue
    });
    if !is_better || rivals.is_empty() && reservations.is_full() {
        let steps = state.running.index.ends.len() + 1;
        state.reservation_budget.spend(steps);
        return false;
    }
    for id in Vec::from_iter(rivals.iter().map(|it| it.nominee.id.clone())) {
        waiting::cancel_reservation(state, &id);
    }
    make(state, candidate, site, start, false);
    true
}

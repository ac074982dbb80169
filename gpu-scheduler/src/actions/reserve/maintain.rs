//! Checks that each reservation still holds, and moves it if it does not or can start earlier.

use std::{cmp::Reverse, time::Duration};

use super::{
    earliest::{self, Avoid},
    making::{make, update_borrowing},
};
use crate::{
    nominations::{Nominee, Reservation, Site, Slot, Slots, Time},
    quota::ROOT,
    rules::backfill,
    state::{State, forecast, waiting},
    txn::Reversible,
};

/// How many reservations look for an earlier start in one round, those that have waited longest first.
const MAX_IMPROVED: usize = 4;

pub fn maintain(state: &mut State) {
    waiting::renew_nominations(state);
    let reservations = &mut state.nominations.reservations;
    let changed = std::mem::take(&mut reservations.changed) || state.preemption_budget.due;
    // Quota, and the passing of a start, may call for a new search though no host of the pool has changed.
    let by_quota = if state.quota.has_queues() {
        reservations.all()
    } else {
        reservations.with_start()
    };
    let by_quota = if changed { by_quota } else { Slots::NONE };
    let is_open = |it: &Reservation| {
        it.nominee.key.may_be_refused(&state.quota) || it.start.is_some_and(|at| at <= state.now)
    };
    reservations.may_improve =
        reservations.may_improve | by_quota.only(|slot| is_open(&reservations[slot]));
    let slots = by_quota | reservations.may_improve | reservations.unchecked;
    let mut slots = Vec::from_iter(slots.iter());
    slots.sort_by_key(|slot| reservations[*slot].improve_from);
    let mut improved = 0;
    for slot in slots {
        let reservations = &mut state.nominations.reservations;
        let is_due = reservations
            .get(slot)
            .is_some_and(|it| state.now >= it.improve_from);
        let improves = is_due && improved < MAX_IMPROVED && reservations.may_improve.has(slot);
        if improves {
            improved += 1;
            reservations.may_improve.set(slot, false);
        }
        reservations.unchecked.set(slot, false);
        let Some(reservation) = reservations.get_mut(slot) else {
            continue;
        };
        let unchecked = std::mem::take(&mut reservation.unchecked);
        if !unchecked.is_empty() {
            forecast::show(state, Time::Now);
        }
        if !state.nominations.reservations.all().has(slot) {
            continue;
        }
        if changed {
            update_borrowing(state, slot);
        }
        let fits = |host| {
            let mut txn = state.begin();
            txn.unfence(host);
            backfill::reservation_fits(&mut txn, host, true)
        };
        let holds = unchecked.into_iter().all(fits) && !(changed && is_refused(state, slot));
        if improves || !holds {
            search_again(state, slot, holds);
        }
    }
}

fn search_again(state: &mut State, slot: Slot, holds: bool) {
    let id = state.nominations.reservations[slot].nominee.id.clone();
    let Some(candidate) = state.pending.candidate(&id) else {
        return waiting::cancel_reservation(state, &id);
    };
    let request = state.request_for(&candidate).ok();
    waiting::renew_nominations(state);
    let reservations = &state.nominations.reservations;
    // The gangs behind it in its own queue give up their sites to it.
    let is_behind = |it: &Nominee| {
        it.key.queue == candidate.key.queue
            && it.order() >= (Reverse(candidate.key.priority), candidate.position)
    };
    let near = request
        .as_ref()
        .map_or(Slots::NONE, |it| backfill::reservations_near(state, it));
    let others = near.only(|it| it != slot && !is_behind(&reservations[it].nominee));
    // It keeps out of another's pool unless it is there already, having come first.
    let site = reservations.get(slot).map(|it| &it.nominee.site);
    let entered = reservations.pooling(site.iter().flat_map(|it| it.distinct_hosts()));
    let is_apart =
        |other| !entered.has(other) && reservations[other].nominee.position < candidate.position;
    let avoid = Avoid {
        pools: others.only(is_apart),
        sites: others,
    };
    let improving = holds.then_some(slot);
    let found = request.and_then(|it| earliest::find(state, &candidate, &it, avoid, improving));
    // A gang that outranks it may have reserved the quota since.
    let found = found.filter(|(site, _)| {
        forecast::show(state, Time::Now);
        let yields = backfill::binding(state, candidate.entry.group).only(|it| it != slot);
        let charge = state.charge_on(&candidate.gang.demand, &site.choice, &site.hosts);
        !backfill::takes_reserved_quota(state, candidate.key.ask(&charge), yields, true)
    });
    let Some(old) = state.nominations.reservations.get(slot) else {
        return;
    };
    let time = |start: Option<Duration>| start.map_or(Duration::MAX, |at| at.max(state.now));
    // The checks above ignore inter-pod constraints. Those may be why the reserved start has passed
    // with the gang still waiting, so an overdue reservation holds only if the gang fits now.
    let overdue = time(old.start) == state.now;
    let holds = holds && (!overdue || found.as_ref().is_some_and(|it| it.1 == Some(state.now)));
    let cost = |site: &Site, start| (time(start), idle_cards(state, site));
    match found {
        Some((site, start))
            if !holds || cost(&site, start) < cost(&old.nominee.site, old.start) =>
        {
            let (restored, reservations) = (old.nominee.restored, &state.nominations.reservations);
            let displaced = reservations.among(
                reservations
                    .on_hosts(site.distinct_hosts())
                    .only(|it| it != slot),
            );
            for id in Vec::from_iter(displaced.map(|(_, it)| it.nominee.id.clone())) {
                waiting::cancel_reservation(state, &id);
            }
            make(state, &candidate, site, start, restored);
        }
        None if !holds => waiting::cancel_reservation(state, &id),
        _ => {}
    }
}

/// How many of the cards that are free now a site takes.
fn idle_cards(state: &State, site: &Site) -> u64 {
    let idle = site.distinct_hosts().map(|host| {
        let needed = site.workers_on(host).map(|it| it.need.cards.thousandths());
        let free = state.ledger().room(host).cards;
        needed.sum::<u64>().div_ceil(1000).min(free.into())
    });
    idle.sum()
}

/// Whether quota would refuse a reserving gang at its start.
fn is_refused(state: &mut State, slot: Slot) -> bool {
    let Reservation { nominee, start, .. } = &state.nominations.reservations[slot];
    let (key, charge, start) = (nominee.key, nominee.charge.clone(), *start);
    // What others have borrowed drains along with the nodes.
    let refuses = |state: &State| {
        let refusal = state.quota.refusal_soon(key.ask(&charge));
        refusal.is_some_and(|it| start.is_some() || it.by != ROOT)
    };
    // A queue whose gangs end may withhold their quota again.
    state.quota.is_out_of_reach(key.ask(&charge))
        || (state.quota.withholds || refuses(state)) && refuses(&backfill::usage_at(state, start))
}

//! Reserves nodes for the first gang that does not fit, and keeps that reservation the best there is.

mod earliest;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    model::Order,
    nominations::{Reservation, Site, Time},
    pending::Candidate,
    placement::Request,
    quota::{QueueId, ROOT},
    rules::backfill,
    state::{State, forecast, waiting},
    txn::Reversible,
};

/// Whether nobody has the reservation and a gang might get it: some running gang has a known end, or
/// some waiting one may drain nodes.
pub fn is_open(state: &State) -> bool {
    let waited = state.now.saturating_sub(state.pending.groups().oldest);
    let is_free =
        state.settings.order == Order::Backfill && state.nominations.reservation.is_none();
    is_free && (waited >= state.settings.drain_after || state.running.any_ending())
}

/// Whether a gang of this queue might reserve, if only by taking the reservation over.
pub fn is_open_to(state: &State, queue: QueueId) -> bool {
    let Some(reservation) = &state.nominations.reservation else {
        return is_open(state);
    };
    let fork = state.quota.fork(queue, reservation.nominee.key.queue);
    fork.is_some_and(|(ours, theirs)| {
        let is_owed = state.quota.has_slack(queue);
        (is_owed || state.quota.has_slack(ours))
            && backfill::borrows(state, reservation, theirs, is_owed)
    })
}

/// Gives the reservation to a gang that need not yield to it, if a site can be found.
pub fn run(state: &mut State, candidate: &Candidate, request: &Request) -> bool {
    let Some((site, start)) = earliest::find(state, candidate, request, false) else {
        return false;
    };
    // Each change of hands has to be for the better, or gangs could pass the reservation round for ever.
    if let Some(old) = &state.nominations.reservation {
        let (queue, theirs) = (old.nominee.key.queue, old.borrowing);
        let charge = state.charge_for(&candidate.gang.demand, &site.choice);
        let ask = candidate.key.ask(&charge);
        let ours = backfill::borrowing(&backfill::usage_at(state, start), ask);
        if ours > theirs || ours == theirs && queue != candidate.key.queue {
            let steps = state.running.index.ends.len() + 1;
            state.reservation_budget.spend(steps);
            return false;
        }
    }
    make(state, candidate, site, start, false);
    true
}

/// Gives a gang the reservation in place of any other.
pub fn make(
    state: &mut State,
    candidate: &Candidate,
    site: Arc<Site>,
    start: Option<Duration>,
    restored: bool,
) {
    // This also retries the gangs that the old one kept out, which this round may have passed over.
    waiting::cancel_reservation(state);
    state.nominations.changed.insert(candidate.gang.id.clone());
    state.nominations.reservation = Some(Reservation {
        start,
        fences: BTreeMap::new(),
        borrowing: 0,
        unchecked: site.distinct_hosts().collect(),
        changed: false,
        nominee: state.nominee(candidate, site, restored),
    });
    update_borrowing(state);
}

/// Checks that the reservation still holds, and moves it if it does not or can start earlier.
pub fn maintain(state: &mut State) {
    waiting::renew_nominations(state);
    let Some(reservation) = &mut state.nominations.reservation else {
        return;
    };
    let id = reservation.nominee.id.clone();
    let unchecked = std::mem::take(&mut reservation.unchecked);
    let changed = std::mem::take(&mut reservation.changed) || state.preemption_budget.due;
    if changed {
        update_borrowing(state);
    }
    let fits = |host| {
        let mut txn = state.begin();
        txn.unfence(host);
        backfill::reservation_fits(&mut txn, host, true)
    };
    let holds = unchecked.into_iter().all(fits) && !(changed && is_refused(state));
    if holds && !(changed && state.now >= state.nominations.improve_from) {
        return;
    }
    let Some(candidate) = state.pending.candidate(&id) else {
        return waiting::cancel_reservation(state);
    };
    let request = state.request_of(candidate.key.class).ok();
    waiting::renew_nominations(state);
    let found = request.and_then(|request| earliest::find(state, &candidate, &request, holds));
    forecast::show(state, Time::Now);
    let Some(old) = &state.nominations.reservation else {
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
            make(state, &candidate, site, start, old.nominee.restored);
        }
        None if !holds => waiting::cancel_reservation(state),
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

/// Whether quota would refuse the reserving gang at its start.
fn is_refused(state: &mut State) -> bool {
    let Some((key, charge, start)) = state.nominations.reserved_quota() else {
        return false;
    };

    // What others have borrowed drains along with the nodes.
    let refuses = |state: &State| {
        let refusal = state.quota.refusal_soon(key.ask(&charge));
        refusal.is_some_and(|it| start.is_some() || it.by != ROOT)
    };
    // A queue whose gangs end may withhold their quota again.
    (state.quota.withholds || refuses(state)) && refuses(&backfill::usage_at(state, start))
}

/// Notes in which queues the reserving gang will borrow once it starts.
fn update_borrowing(state: &mut State) {
    let Some((key, charge, start)) = state.nominations.reserved_quota() else {
        return;
    };

    let mut borrowing = backfill::borrowing(state, key.ask(&charge));
    if borrowing != 0 {
        borrowing = backfill::borrowing(&backfill::usage_at(state, start), key.ask(&charge));
    }
    if let Some(it) = &mut state.nominations.reservation
        && std::mem::replace(&mut it.borrowing, borrowing) != borrowing
    {
        state.pending.classes.retry_fenced();
    }
}

//! Records a reservation.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use crate::{
    model::GangId,
    nominations::{Reservation, Site, Slot, Slots},
    pending::{Candidate, GroupId},
    rules::backfill,
    state::{State, waiting},
};

/// Gives a gang a reservation in place of any that it has. No other gang may have reserved its hosts.
pub fn make(
    state: &mut State,
    candidate: &Candidate,
    site: Arc<Site>,
    start: Option<Duration>,
    restored: bool,
) {
    let (id, reservations) = (&candidate.gang.id, &state.nominations.reservations);
    let old = reservations.of_gang(id).map(|slot| &reservations[slot]);
    let improve_from = old.map_or(Duration::ZERO, |old| old.improve_from);
    // This also retries the gangs that the old one kept out, which this round may have passed over.
    waiting::cancel_reservation(state, id);
    let request = state.request(&candidate.gang.demand).ok();
    let reservation = Reservation {
        start,
        pool: request.map(|it| state.pool(&it)).unwrap_or_default(),
        blocked: BTreeSet::new(),
        fences: BTreeMap::new(),
        borrowing: 0,
        is_distant: false,
        unchecked: site.distinct_hosts().collect(),
        improve_from,
        nominee: state.nominee(candidate, site, restored),
    };
    state.nominations.changed.insert(id.clone());
    let slot = state.nominations.reservations.insert(reservation);
    update_borrowing(state, slot);
}

/// Leaves a group out of the reviews for nodes to reserve until one of these reservations has ended.
pub fn block(state: &mut State, group: GroupId, by: Slots) {
    if !by.is_empty() && !std::mem::replace(&mut state.pending.group_mut(group).is_blocked, true) {
        for slot in by.iter() {
            if let Some(reservation) = state.nominations.reservations.get_mut(slot) {
                reservation.blocked.insert(group);
            }
        }
    }
}

/// Notes in which queues a reserving gang will borrow once it starts, and whether it is [distant](Reservation::is_distant).
pub fn update_borrowing(state: &mut State, slot: Slot) {
    let Reservation { nominee, start, .. } = &state.nominations.reservations[slot];
    let (key, charge, start) = (nominee.key, nominee.charge.clone(), *start);
    let mut borrowing = backfill::borrowing(state, key.ask(&charge));
    if borrowing != 0 {
        borrowing = backfill::borrowing(&backfill::usage_at(state, start), key.ask(&charge));
    }
    let site = state.nominations.reservations[slot].nominee.site.clone();
    let far = state.now.saturating_add(state.settings.even_out_after);
    let is_guaranteed = |(id, _): &(GangId, u32)| {
        let gang = &state.running[id];
        gang.queue != key.queue
            && gang.end().is_none_or(|end| end > far)
            && gang.staying() > 0
            && !state.quota.borrows_for(gang.queue, &gang.charge)
    };
    let mut present = site
        .distinct_hosts()
        .flat_map(|host| state.running.on_host(host));
    let is_distant =
        start.is_none_or(|at| at > far) && borrowing != 0 && present.any(is_guaranteed);
    if let Some(it) = state.nominations.reservations.get_mut(slot) {
        it.borrowing = borrowing;
        if !std::mem::replace(&mut it.is_distant, is_distant) && is_distant {
            (site.distinct_hosts()).for_each(|host| {
                state
                    .pending
                    .classes
                    .retry_fenced_on(host, &state.cluster.ledger)
            });
        }
    }
}

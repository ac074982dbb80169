//! Records a reservation.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    nominations::{Reservation, Site, Slot},
    pending::Candidate,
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
    let could_use = |host| request.as_ref().is_some_and(|it| state.could_use(it, host));
    let reservation = Reservation {
        start,
        pool: (0..state.ledger().id_limit()).map(could_use).collect(),
        fences: BTreeMap::new(),
        borrowing: 0,
        unchecked: site.distinct_hosts().collect(),
        may_improve: false,
        improve_from,
        nominee: state.nominee(candidate, site, restored),
    };
    state.nominations.changed.insert(id.clone());
    let slot = state.nominations.reservations.insert(reservation);
    update_borrowing(state, slot);
}

/// Notes in which queues a reserving gang will borrow once it starts.
pub fn update_borrowing(state: &mut State, slot: Slot) {
    let Reservation { nominee, start, .. } = &state.nominations.reservations[slot];
    let (key, charge, start) = (nominee.key, nominee.charge.clone(), *start);
    let mut borrowing = backfill::borrowing(state, key.ask(&charge));
    if borrowing != 0 {
        borrowing = backfill::borrowing(&backfill::usage_at(state, start), key.ask(&charge));
    }
    if let Some(it) = state.nominations.reservations.get_mut(slot) {
        it.borrowing = borrowing;
    }
}

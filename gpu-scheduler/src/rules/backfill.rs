//! What other gangs may do while some have reservations.

use std::time::Duration;

use crate::{
    cluster::{Free, HostId},
    nominations::{Reservation, Slot, Slots},
    pending::GroupId,
    placement::Request,
    quota::{Account, Ask, QueueId, ROOT},
    running::RunningGang,
    state::{State, WhatIf, forecast},
    txn::Reversible,
};

/// Up to this many reservations, looking at all is cheaper than finding those that matter.
pub const FEW_RESERVATIONS: usize = 8;

/// How long a gang may take if it is to use the nodes of a reservation.
pub fn window(state: &State, slot: Slot) -> Option<Duration> {
    let start = state.nominations.reservations.get(slot)?.start?;
    (start.checked_sub(state.now)).filter(|window| *window < Duration::MAX)
}

/// The reservations that a group's first gang must not delay. None binds a gang that is ahead of it in
/// its own queue, nor another queue's demand within its guarantee. A distant one binds no such demand at all.
pub fn binding(state: &State, id: GroupId) -> Slots {
    let (group, quota) = (state.pending.group(id), &state.quota);
    let reservations = &state.nominations.reservations;
    let all = reservations.all();
    // Among many pools, a reservation in another matters only if quota is in question.
    let request = state
        .pending
        .classes
        .request(group.key.class, state.placer.epoch());
    let request =
        request.filter(|_| all.count() > FEW_RESERVATIONS && !group.key.may_be_refused(quota));
    let hosts = request
        .map(|it| state.placer.selected(it))
        .filter(|it| it.len() < 4 * all.count());
    let near = hosts.map_or(all, |hosts| reservations.pooling(hosts.iter().copied()));
    let passed = near.only(|slot| !{
        let nominee = &reservations[slot].nominee;
        match quota.fork(group.key.queue, nominee.key.queue) {
            None if nominee.key.queue != group.key.queue => true,
            None => {
                let is_within = || group.asks().any(|ask| quota.within(ask.queue, ask));
                group.order() > nominee.order() && !(reservations[slot].is_distant && is_within())
            }
            Some((ours, _)) => !group
                .asks()
                .any(|ask| quota.owing(ask).any(|at| at == ours)),
        }
    });
    all.without(passed)
}

/// At least the reservations that have a host which a gang could use.
pub fn reservations_near(state: &State, request: &Request) -> Slots {
    let reservations = &state.nominations.reservations;
    if reservations.all().count() <= FEW_RESERVATIONS {
        return reservations.all();
    }
    reservations.on_hosts(state.placer.selected(request).iter().copied())
}

/// Whether the reserving gang will borrow at `branch` or, with `or_own`, in its own queue.
pub fn borrows(state: &State, reservation: &Reservation, branch: QueueId, or_own: bool) -> bool {
    let borrows = |at| reservation.borrowing & depth_bit(state, at) != 0;
    borrows(branch) || or_own && borrows(reservation.nominee.key.queue)
}

/// The queues up the path that a charge would take beyond their guarantee. A queue nearer to the root
/// has a higher bit, so the smaller number borrows less.
pub fn borrowing(state: &State, ask: Ask) -> u64 {
    let quota = &state.quota;
    let path = quota.path(ask.queue).filter(|_| quota.has_queues());
    let beyond = path.filter(|at| !quota.within(*at, ask));
    beyond.map(|at| depth_bit(state, at)).sum()
}

fn depth_bit(state: &State, queue: QueueId) -> u64 {
    1 << (63 - state.quota[queue].depth)
}

/// The queues' usage as it will be at a time, if that is known: without the gangs that end by then.
pub fn usage_at(state: &mut State, time: Option<Duration>) -> WhatIf<'_> {
    let ending = state.running.ending_by(time);
    let is_ending = |it: &&RunningGang| it.end().zip(time).is_some_and(|(end, time)| end <= time);
    let victims = state
        .evicted
        .keys()
        .map(|id| &state.running[id])
        .filter(is_ending);
    let victims = Vec::from_iter(victims.map(|it| (it.queue, it.charge.clone())));
    let mut txn = state.begin();
    // The victims of an open search are off their accounts already, and must not go twice.
    victims
        .iter()
        .for_each(|(queue, charge)| txn.charge(*queue, charge, false));
    for (queue, charge) in ending {
        txn.refund(Account::Used, queue, charge);
    }
    txn
}

/// Whether a charge that lasts would leave one of these reserving gangs without quota. Unless `exact`,
/// the gangs that end before its start count as staying.
pub fn takes_reserved_quota(state: &mut State, ask: Ask, slots: Slots, exact: bool) -> bool {
    slots
        .iter()
        .any(|slot| takes_quota_of(state, ask, slot, exact))
}

fn takes_quota_of(state: &mut State, ask: Ask, slot: Slot, exact: bool) -> bool {
    let reservation = state.nominations.reservations.get(slot);
    let Some(it) = reservation.filter(|it| it.nominee.key.may_be_refused(&state.quota)) else {
        return false;
    };
    let (key, charge, start) = (it.nominee.key, it.nominee.charge.clone(), it.start);
    let mut txn = state.begin();
    txn.charge(ask.queue, ask.charge, ask.non_preemptible);
    let refuses = |state: &State| {
        // Ignore a refusal for a resource or a queue that this charge does not touch.
        let refusal = state.quota.refusal_soon(key.ask(&charge));
        refusal.is_some_and(|it| {
            let mut path = state.quota.path(ask.queue).chain([ROOT]);
            ask.charge.get(it.column) > 0
                && path.any(|at| at == it.by)
                && (ask.non_preemptible || !it.unshielded)
        })
    };
    match exact {
        true => (txn.quota.withholds || refuses(&txn)) && refuses(&usage_at(&mut txn, start)),
        false => refuses(&txn),
    }
}

/// Whether the reserving gang fits an unfenced host at its start. A host that drains is judged as it
/// is, or as it will be `in_the_end`.
pub fn reservation_fits(txn: &mut WhatIf, host: HostId, in_the_end: bool) -> bool {
    let reservations = &txn.nominations.reservations;
    let Some(reservation) = reservations.on_host(host).map(|slot| &reservations[slot]) else {
        return true;
    };
    let site = reservation.nominee.site.clone();
    let until = reservation.start.or(in_the_end.then_some(Duration::MAX));
    forecast::foresee(txn, host, until);
    txn.occupy(&site, host)
}

/// Takes the part of the free room that the reserving gang will need.
pub fn fence_reservation(txn: &mut WhatIf, slot: Slot) {
    let Some(reservation) = txn.nominations.reservations.get_mut(slot) else {
        return;
    };
    let site = reservation.nominee.site.clone();
    let mut fences = std::mem::take(&mut reservation.fences);
    for host in site.distinct_hosts() {
        let fence = fences.entry(host).or_insert_with(|| {
            let needs = site.workers_on(host).map(|fit| &fit.need);
            let free = Free::of(host, needs, &txn.cluster.ledger);
            let mut then = txn.begin();
            then.unfence(host);
            reservation_fits(&mut then, host, false);
            free.lost(host, &mut then.cluster.ledger)
        });
        fence.iter().for_each(|need| txn.take(host, need));
    }
    if let Some(reservation) = txn.nominations.reservations.get_mut(slot) {
        reservation.fences = fences;
    }
}

/// Keeps a search for victims from delaying these reservations. Backfill never evicts, so nodes with
/// a known start are closed. Those that drain may do so for ever, and keep only what is free.
pub fn guard_reservations(txn: &mut WhatIf, slots: Slots) {
    slots.iter().for_each(|slot| guard(txn, slot));
}

fn guard(txn: &mut WhatIf, slot: Slot) {
    let Some(reservation) = txn.nominations.reservations.get(slot) else {
        return;
    };
    let site = reservation.nominee.site.clone();
    let drains = reservation.start.is_none();
    for host in site.distinct_hosts() {
        if !drains {
            txn.close(host);
            continue;
        }
        let needs = site.workers_on(host).map(|fit| &fit.need);
        let (free, before) = (Free::of(host, needs, &txn.cluster.ledger), txn.savepoint());
        txn.occupy(&site, host);
        let fence = free.lost(host, &mut txn.cluster.ledger);
        txn.rollback_to(before);
        fence.iter().for_each(|need| txn.take(host, need));
    }
}

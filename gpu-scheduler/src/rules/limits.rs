//! What quota permits a waiting gang, and when a gang ahead of it has first call on a limit.

use std::time::Duration;

use super::backfill;
use crate::{
    model::{Demand, Gang, GangId, Order},
    nominations::Slots,
    pending::{GroupId, GroupKey},
    placement::{Request, When},
    quota::{Account, Amounts, Ask, QueueId, ROOT, Refusal},
    state::{State, WhatIf},
    txn::Reversible,
};

/// How many groups at the front of a queue are protected. Every later group looks at each.
const MAX_PROTECTED: usize = 64;

/// Why quota leaves a gang no GPU product to run on.
pub enum Refused {
    /// This is the highest queue that refuses.
    By(QueueId),
    /// A reserving gang will need the quota.
    Reserved,
}

/// The request without the GPU products that quota refuses, or `None` if it refuses none. The
/// quota of the reservations that the gang `yields` to must stay free too.
pub fn permitted(
    state: &mut State,
    gang: &Gang,
    key: GroupKey,
    request: &Request,
    yields: Slots,
) -> Result<Option<Request>, Refused> {
    if !key.may_be_refused(&state.quota) {
        return Ok(None);
    }
    let (mut highest, mut reserved) = (None::<QueueId>, false);
    let mut permits = |choice: &_| {
        let charge = state.charge_for(&gang.demand, choice);
        if let Some(refusal) = state.quota.refusal_now(key.ask(&charge)) {
            let refusers = highest.into_iter().chain([refusal.by]);
            highest = refusers.min_by_key(|at| state.quota[*at].depth);
            return false;
        }
        let takes = backfill::takes_reserved_quota(state, key.ask(&charge), yields, true);
        reserved |= takes;
        !takes
    };
    if request.choices().all(&mut permits) {
        return Ok(None);
    }
    match request.only(permits) {
        None if reserved => Err(Refused::Reserved),
        None => Err(Refused::By(highest.unwrap_or(ROOT))),
        narrowed => Ok(narrowed),
    }
}

/// Whether a gang may start now with a charge, and leaves their quota to the reservations that it
/// `yields` to.
pub fn permits_now(key: GroupKey, yields: Slots) -> impl Fn(&mut State, &Amounts) -> bool {
    move |state, charge| {
        !key.may_be_refused(&state.quota)
            || state.quota.refusal_now(key.ask(charge)).is_none()
                && !backfill::takes_reserved_quota(state, key.ask(charge), yields, true)
    }
}

/// Whether a gang may have a charge once the workers that are stopping have gone.
pub fn permits_soon(key: GroupKey) -> impl Fn(&mut State, &Amounts) -> bool {
    move |state, charge| state.quota.refusal_soon(key.ask(charge)).is_none()
}

/// The request with the choices first that a queue's guarantee covers, since those will not be reclaimed.
/// `None` if no queue is guaranteed one choice and not another.
pub fn ranked(
    state: &State,
    demand: &Demand,
    queue: QueueId,
    request: &Request,
) -> Option<Request> {
    let reluctance =
        |it: &_| (state.quota).reluctance(Ask::new(queue, &state.charge_for(demand, it)));
    state.quota.has_types.then(|| request.ranked(reluctance))
}

/// Backfill against a limit. If a group's first gang would take quota that an earlier gang waits for,
/// returns that gang, and how long a gang may run without delaying it. A gang that waits for a limit
/// reserves no nodes, so queues that are not under that limit are not affected.
pub fn would_starve(state: &mut State, id: GroupId) -> Option<(GangId, Duration)> {
    let group = state.pending.group(id);
    let backfills = state.settings.order == Order::Backfill && state.quota[group.key.queue].limited;
    (backfills && !state.nominations.has_reservation(&group.first()?.0)).then_some(())?;
    let own =
        first_over_limit(state, id).and_then(|ahead| Some((ahead, window(state, id, ahead)?)));
    let (ahead, window) = own.or_else(|| Some((older_sibling(state, id)?, Duration::ZERO)))?;

    // A gang that the cluster could never hold is no reason to wait.
    let starved = state.pending.group(ahead).first()?.0.clone();
    let demand = state.gang(&starved)?.demand.clone();
    let request = state.request(&demand).ok()?;
    let fits = state.has_room(&demand, &request, When::Idle);
    fits.then_some((starved, window))
}

/// How long a gang may run without delaying the group `ahead` of it in its queue, if that binds the
/// first of group `id`. Where time limits do not say, the queue drains.
fn window(state: &mut State, id: GroupId, ahead: GroupId) -> Option<Duration> {
    let mut txn = state.begin();
    let Some(at) = end_gangs_until_permitted(&mut txn, ahead) else {
        drop(txn);
        return drains_for(state, id, ahead).then_some(Duration::ZERO);
    };
    let (window, group) = (at.saturating_sub(txn.now), txn.pending.group(id));
    (group.first()?.1 > window).then_some(())?;
    keeps_over_limit(&mut txn, id, ahead).then_some(window)
}

/// Whether a limit would refuse the group `ahead` once a gang of group `id` has started, in any way.
fn keeps_over_limit(state: &mut State, id: GroupId, ahead: GroupId) -> bool {
    let group = state.pending.group(id);
    let (queue, charges) = (group.key.queue, group.charges.clone());
    charges.iter().all(|charge| {
        let mut started = state.begin();
        started.charge(queue, charge, false);
        let is_in_the_way = |refusal: Refusal| {
            charge.get(refusal.column) > 0 && started.quota.path(queue).any(|at| at == refusal.by)
        };
        let mut asks = started.pending.group(ahead).asks();
        asks.all(|ask| started.quota.refusal_soon(ask).is_some_and(is_in_the_way))
    })
}

/// Whether group `id` has to leave the quota that comes free to the group `ahead`: that has waited long
/// enough, and would be permitted once all but services have ended.
fn drains_for(state: &mut State, id: GroupId, ahead: GroupId) -> bool {
    let (group, quota) = (state.pending.group(ahead), &state.quota);
    let has_waited = state.now.saturating_sub(group.order().1.0) >= state.settings.drain_after;
    let services = |at| {
        let below = (state.running.index.services.iter())
            .filter(move |(it, _)| quota.path(**it).any(|up| up == at));
        below.map(|(_, charge)| charge)
    };
    has_waited
        && group
            .asks()
            .any(|ask| quota.fits_limits_beside(ask, services))
        && keeps_over_limit(state, id, ahead)
        && !idles_guarantee(state, id, ahead)
}

/// Whether group `id` is within its queue's guarantee, and the group `ahead` waits for other queues
/// too: it would be refused even if all gangs of that queue had ended.
fn idles_guarantee(state: &mut State, id: GroupId, ahead: GroupId) -> bool {
    let (group, quota) = (state.pending.group(id), &state.quota);
    let queue = group.key.queue;
    group.asks().any(|ask| quota.within(queue, ask)) && {
        let (used, mut txn) = (quota.used(queue).clone(), state.begin());
        txn.refund(Account::Used, queue, used);
        is_over_limit(&txn, ahead)
    }
}

/// A group of another queue that an ancestor's limit has refused, and that group `id` must not pass.
fn older_sibling(state: &mut State, id: GroupId) -> Option<GroupId> {
    let (groups, quota) = (state.pending.groups(), &state.quota);
    let (group, queue) = (&groups[id], groups[id].key.queue);
    let older = quota.path(queue).skip(1).filter_map(|at| {
        let ahead = groups.oldest_refused(at)?;
        let (ours, _) = quota.fork(queue, groups[ahead].key.queue)?;
        let is_owed = group
            .asks()
            .any(|ask| quota.owing(ask).any(|it| it == ours));
        (!is_owed && groups[ahead].order().1 < group.order().1).then_some(ahead)
    });
    Vec::from_iter(older).into_iter().find(|ahead| {
        state.update_charges(*ahead);
        drains_for(state, id, *ahead)
    })
}

/// The first group ahead of this one in its queue that a limit holds back, but not for ever.
fn first_over_limit(state: &State, id: GroupId) -> Option<GroupId> {
    let groups = state.pending.groups();
    let front = groups.of_queue(groups[id].key.queue).take(MAX_PROTECTED);
    let front = front.map(|(_, other)| other);
    let mut ahead = front.take_while(|other| groups[*other].order() < groups[id].order());
    ahead.find(|&other| {
        let mut asks = groups[other].asks();
        is_over_limit(state, other) && !asks.all(|ask| state.quota.is_out_of_reach(ask))
    })
}

fn is_over_limit(state: &State, id: GroupId) -> bool {
    let asks = state.pending.group(id).asks();
    let mut refusals = asks.map(|it| state.quota.refusal_soon(it));
    refusals.all(|refusal| refusal.is_some_and(|it| it.by != ROOT))
}

/// Ends the gangs of a group's queue in turn until the limits permit the group. Returns when that is.
fn end_gangs_until_permitted(txn: &mut WhatIf, id: GroupId) -> Option<Duration> {
    let queue = txn.pending.group(id).key.queue;
    let (mut after, mut time) = (std::ops::Bound::Unbounded, None);
    loop {
        let ends = &txn.running.of_queue(queue).ends;
        let next = ends.range((after, std::ops::Bound::Unbounded)).next();
        let Some((&key, gang)) = next.filter(|(key, _)| time.is_none_or(|at| key.0 <= at)) else {
            return time;
        };
        txn.refund(Account::Used, queue, txn.running[gang].charge.clone());
        time = time.or((!is_over_limit(txn, id)).then_some(key.0));
        after = std::ops::Bound::Excluded(key);
    }
}

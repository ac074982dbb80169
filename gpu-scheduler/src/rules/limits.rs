//! What quota permits a waiting gang, and when a gang ahead of it has first call on its queue's limit.

use std::time::Duration;

use super::backfill;
use crate::{
    model::{Gang, GangId, Order},
    pending::{GroupId, GroupKey},
    placement::{Request, When},
    quota::{Account, QueueId, ROOT},
    state::{State, WhatIf},
    txn::Reversible,
};

/// How many groups at the front of a queue are protected. Every later group looks at each.
const MAX_PROTECTED: usize = 64;

/// Why quota leaves a gang no GPU product to run on.
pub enum Refused {
    /// This is the highest queue that refuses.
    By(QueueId),
    /// The reserving gang will need the quota.
    Reserved,
}

/// The request without the GPU products that quota refuses, or `None` if it refuses none. If the
/// gang `yields` to the reservation, that one's quota must stay free too.
pub fn permitted(
    state: &mut State,
    gang: &Gang,
    key: GroupKey,
    request: &Request,
    yields: bool,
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
        let takes = yields && backfill::takes_reserved_quota(state, key.ask(&charge), true);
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

/// Backfill against a queue's limit. If a group's first gang would take quota that an earlier gang of
/// its queue waits for, returns that gang, and how long a gang may run without delaying it. A gang
/// that waits for a limit reserves no nodes, so other queues are not affected.
pub fn would_starve(state: &mut State, id: GroupId) -> Option<(GangId, Duration)> {
    let queue = state.pending.group(id).key.queue;
    let any_ends = !state.running.of_queue(queue).ends.is_empty();
    let backfills = state.settings.order == Order::Backfill;
    (any_ends && backfills && state.quota[queue].limited).then_some(())?;
    let ahead = first_over_limit(state, id)?;
    let mut txn = state.begin();
    let window = end_gangs_until_permitted(&mut txn, ahead)?.saturating_sub(txn.now);
    let group = txn.pending.group(id);
    let (first, length) = group.first()?;
    (*length > window && !txn.nominations.has_reservation(first)).then_some(())?;
    for charge in group.charges.clone() {
        let mut started = txn.begin();
        started.charge(queue, &charge, false);
        is_over_limit(&started, ahead).then_some(())?;
    }
    drop(txn);

    // A gang that the cluster could never hold is no reason to wait.
    let starved = state.pending.group(ahead).first()?.0.clone();
    let demand = state.gang(&starved)?.demand.clone();
    let request = state.request(&demand).ok()?;
    let fits = state.has_room(&demand, &request, When::Idle);
    fits.then_some((starved, window))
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

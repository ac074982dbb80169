//! What quota permits a waiting gang.

use super::backfill;
use crate::{
    model::{Demand, Gang},
    nominations::Slots,
    pending::GroupKey,
    placement::Request,
    quota::{Amounts, Ask, QueueId, ROOT},
    state::State,
};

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

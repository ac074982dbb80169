//! Backfill against a limit: a later gang may not keep a gang ahead of it from what the limit allows.
//!
//! A gang that waits for a limit reserves no nodes, so queues that are not under that limit are not affected.

use std::{ops::Bound, time::Duration};

use crate::{
    model::{GangId, Order},
    pending::{Candidate, GroupId, GroupKey, QueueOrder},
    placement::Request,
    quota::{Account, Amounts, Ask, QueueId, ROOT, Refusal},
    state::{State, WhatIf},
    txn::Reversible,
};

/// How many groups at the front of a queue are protected, without those that could never start, and how
/// many are looked at to find them. Every later group looks at each.
const MAX_PROTECTED: usize = 64;
const MAX_LOOKS: usize = 1024;

/// A group that a limit holds back, and its charge on each choice that is refused.
struct Held {
    group: GroupId,
    key: GroupKey,
    charges: Vec<Amounts>,
}

impl Held {
    /// `None` if limits refuse the group no choice, or only those that they always will.
    fn of(state: &mut State, id: GroupId) -> Option<Self> {
        state.update_charges(id);
        let (group, quota) = (state.pending.group(id), &state.quota);
        let is_held = |ask: &Ask| is_over_limit(state, *ask) && !quota.is_out_of_reach(*ask);
        let charges = Vec::from_iter(
            group
                .possible_asks()
                .filter(is_held)
                .map(|it| it.charge.clone()),
        );
        (!charges.is_empty()).then_some(Self {
            group: id,
            key: group.key,
            charges,
        })
    }

    fn asks(&self) -> impl Iterator<Item = Ask<'_>> {
        self.charges.iter().map(|charge| self.key.ask(charge))
    }

    fn is_over_limit(&self, state: &State) -> bool {
        self.asks().all(|ask| is_over_limit(state, ask))
    }

    /// Whether it would be permitted once all but services have ended.
    fn can_drain(&self, state: &State) -> bool {
        let quota = &state.quota;
        let services = |at| {
            let below = (state.running.index.services.iter())
                .filter(move |(it, _)| quota.path(**it).any(|up| up == at));
            below.map(|(_, charge)| charge)
        };
        self.asks()
            .any(|ask| quota.fits_limits_beside(ask, services))
    }

    /// Whether, with a further charge to a queue, a limit that counts that charge refuses it every choice.
    fn is_kept_out_by(&self, state: &mut State, queue: QueueId, charge: &Amounts) -> bool {
        let mut started = state.begin();
        started.charge(queue, charge, false);
        let is_in_the_way = |refusal: Refusal| {
            charge.get(refusal.column) > 0 && started.quota.path(queue).any(|at| at == refusal.by)
        };
        self.asks()
            .all(|ask| started.quota.refusal_soon(ask).is_some_and(is_in_the_way))
    }
}

/// A gang that another would keep from its quota.
pub struct Starved {
    pub gang: GangId,
    /// How long the other may run without delaying it.
    pub window: Duration,
    /// The charges with which the other would not delay it at all.
    harmless: Vec<Amounts>,
}

impl Starved {
    /// A candidate's request, with only the choices that delay nobody.
    pub fn spare(
        &self,
        state: &State,
        candidate: &Candidate,
        request: &Request,
    ) -> Option<Request> {
        request.only(|it| {
            self.harmless
                .contains(&state.charge_for(&candidate.gang.demand, it))
        })
    }

    pub fn has_harmless_choice(&self) -> bool {
        !self.harmless.is_empty()
    }
}

/// The earlier gang that a group's first would keep from its quota, on some of its choices.
pub fn by(state: &mut State, id: GroupId) -> Option<Starved> {
    let group = state.pending.group(id);
    let backfills = state.settings.order == Order::Backfill && state.quota[group.key.queue].limited;
    (backfills && !state.nominations.has_reservation(&group.first()?.0)).then_some(())?;
    let (queue, order) = (group.key.queue, group.order());
    state.update_charges(id);
    let own = first_over_limit(state, queue, Some(order))
        .and_then(|ahead| in_own_queue(state, id, &ahead));
    own.or_else(|| {
        older_siblings(state, id).into_iter().find_map(|ahead| {
            let ahead = Held::of(state, ahead)?;
            drain(state, id, &ahead)
        })
    })
}

/// Has the queues that refuse a group some of its choices protect it from its siblings' gangs.
pub fn note_refusals(state: &mut State, id: GroupId) {
    let asks = state.pending.group(id).possible_asks();
    for refusal in Vec::from_iter(asks.filter_map(|ask| state.quota.refusal_now(ask))) {
        state.pending.groups_mut().note_refusal(id, refusal.by);
    }
}

/// Whether an elastic gang's extra workers would take quota that a waiting gang is held back for.
pub fn by_growth(state: &mut State, queue: QueueId, charge: &Amounts) -> bool {
    if state.settings.order != Order::Backfill || !state.quota[queue].limited {
        return false;
    }
    let above = state
        .quota
        .path(queue)
        .filter_map(|at| state.pending.groups().oldest_refused(at));
    let above = Vec::from_iter(above)
        .into_iter()
        .filter_map(|id| Held::of(state, id));
    let mut held = Vec::from_iter(above);
    held.extend(first_over_limit(state, queue, None));
    held.iter()
        .any(|it| it.can_drain(state) && it.is_kept_out_by(state, queue, charge))
}

/// Where time limits do not say when the limit permits the group `ahead`, the queue drains.
fn in_own_queue(state: &mut State, id: GroupId, ahead: &Held) -> Option<Starved> {
    let mut txn = state.begin();
    let Some(at) = end_gangs_until_permitted(&mut txn, ahead) else {
        drop(txn);
        return drain(state, id, ahead);
    };
    let window = at.saturating_sub(txn.now);
    (txn.pending.group(id).first()?.1 > window).then_some(())?;
    starved(&mut txn, id, ahead, window)
}

/// The group `ahead`, if a limit would refuse it once a gang of group `id` has started on some choice.
fn starved(state: &mut State, id: GroupId, ahead: &Held, window: Duration) -> Option<Starved> {
    let group = state.pending.group(id);
    let (queue, mut harmless) = (
        group.key.queue,
        Vec::from_iter(group.possible_asks().map(|it| it.charge.clone())),
    );
    let choices = harmless.len();
    harmless.retain(|charge| !ahead.is_kept_out_by(state, queue, charge));
    let gang = state.pending.group(ahead.group).first()?.0.clone();
    (harmless.len() < choices).then_some(Starved {
        gang,
        window,
        harmless,
    })
}

/// Group `id` has to leave the quota that comes free to the group `ahead` if that has waited long
/// enough, and would be permitted once all but services have ended.
fn drain(state: &mut State, id: GroupId, ahead: &Held) -> Option<Starved> {
    let waited = state
        .now
        .saturating_sub(state.pending.group(ahead.group).order().1.0);
    let drains = waited >= state.settings.drain_after && ahead.can_drain(state);
    (drains && !idles_guarantee(state, id, ahead)).then_some(())?;
    starved(state, id, ahead, Duration::ZERO)
}

/// Whether group `id` is within its queue's guarantee, and the group `ahead` waits for other queues
/// too: it would be refused even if all gangs of that queue had ended.
fn idles_guarantee(state: &mut State, id: GroupId, ahead: &Held) -> bool {
    let (group, quota) = (state.pending.group(id), &state.quota);
    let queue = group.key.queue;
    group.asks().any(|ask| quota.within(queue, ask)) && {
        let (used, mut txn) = (quota.used(queue).clone(), state.begin());
        txn.refund(Account::Used, queue, used);
        ahead.is_over_limit(&txn)
    }
}

/// The groups of other queues that an ancestor's limit has refused, and that group `id` must not pass.
fn older_siblings(state: &State, id: GroupId) -> Vec<GroupId> {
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
    older.collect()
}

/// The first group of a queue that a limit holds back, if it is ahead of `before`.
fn first_over_limit(state: &mut State, queue: QueueId, before: Option<QueueOrder>) -> Option<Held> {
    let (mut last, mut protected) = (None, 0);
    for _ in 0..MAX_LOOKS {
        let other = state.pending.groups().next_in(queue, last)?;
        let is_ahead = before.is_none_or(|it| state.pending.group(other).order() < it);
        (protected < MAX_PROTECTED && is_ahead).then_some(())?;
        if let Some(held) = Held::of(state, other) {
            return Some(held);
        }
        protected += usize::from(state.pending.group(other).possible.contains(&true));
        last = Some(other);
    }
    None
}

fn is_over_limit(state: &State, ask: Ask) -> bool {
    state
        .quota
        .refusal_soon(ask)
        .is_some_and(|it| it.by != ROOT)
}

/// Ends the gangs of a group's queue in turn until the limits permit the group. Returns when that is.
fn end_gangs_until_permitted(txn: &mut WhatIf, held: &Held) -> Option<Duration> {
    let queue = held.key.queue;
    let (mut after, mut time) = (Bound::Unbounded, None);
    loop {
        let ends = &txn.running.of_queue(queue).ends;
        let next = ends.range((after, Bound::Unbounded)).next();
        let Some((&key, gang)) = next.filter(|(key, _)| time.is_none_or(|at| key.0 <= at)) else {
            return time;
        };
        txn.refund(Account::Used, queue, txn.running[gang].charge.clone());
        time = time.or((!held.is_over_limit(txn)).then_some(key.0));
        after = Bound::Excluded(key);
    }
}

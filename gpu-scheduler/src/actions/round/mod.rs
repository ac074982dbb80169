//! One round through the pending queue: each gang is admitted, or else preempts, or else reserves.

mod listing;
mod surplus;

use std::{sync::Arc, time::Duration};

use super::{
    admit::{self, Outcome},
    preempt, reserve,
};
use crate::{
    model::{Gang, GangId, Order, Position},
    nominations::{Slots, Time},
    pending::{Candidate, GroupId, Ranking, Searches},
    placement::{Request, When},
    report::reasons,
    rules::{backfill, starvation},
    state::{State, forecast, waiting},
};

/// What a round has done so far.
struct Round<'a> {
    /// The gangs that the pass has placed.
    placed: &'a mut Vec<GangId>,
    /// Those of them that a preemptor has displaced. They wait again from the next round.
    recalled: Vec<(Gang, Position)>,
    /// Whether one has started on the nodes of a reservation that does not bind it.
    took_reserved_room: bool,
}

/// Adds the gangs that it starts to `placed`, and returns whether another round may find more to do.
pub fn run(state: &mut State, placed: &mut Vec<GangId>) -> bool {
    forecast::show(state, Time::Now);
    admit::preemptors(state, placed);
    reserve::maintain(state);
    retry_for_freed_room(state);
    admit::moved(state, placed);
    let recalled = Vec::new();
    let mut round = Round {
        placed,
        recalled,
        took_reserved_room: false,
    };
    let progress = try_groups(state, &mut round);
    if !round.recalled.is_empty() {
        round.placed.retain(|id| state.running.get(id).is_some());
    }
    for (gang, position) in round.recalled {
        waiting::enqueue(state, gang, position);
    }
    state.preemption_budget.due |= progress;
    if state.pending.is_empty() {
        state.imbalances.clear();
        return false;
    }
    progress
        || state.pending.groups().has_fresh()
        || std::mem::take(&mut state.nominations.freed_room)
}

fn retry_for_freed_room(state: &mut State) {
    if !state.backlog.freed.is_empty() {
        forecast::show(state, Time::Now);
    }
    let (freed, classes) = (&mut state.backlog.freed, &mut state.pending.classes);
    freed.sort_unstable();
    freed.dedup();
    for host in freed.drain(..) {
        classes.retry_for_room(host, &state.cluster.ledger);
    }
}

fn ranking(state: &State) -> Ranking<'_> {
    Ranking {
        quota: &state.quota,
        groups: state.pending.groups(),
        now: state.now,
    }
}

/// Tries the groups in order, and returns whether any gang has left its group.
fn try_groups(state: &mut State, round: &mut Round) -> bool {
    let mut order = std::mem::take(&mut state.pending.order);
    order.round += 1;
    let number = order.round;
    let searchers = listing::list(state, number, |state, id| order.add(id, ranking(state)));
    order.open(ranking(state));
    let mut progress = false;
    while (state.pending.classes.any_may_start() || !searchers.is_empty())
        && let Some(id) = order.next()
    {
        let searches = std::mem::take(&mut state.pending.group_mut(id).searches);
        let could_reserve = reserve::is_possible(state);
        let reserved = state.nominations.reservations.all().count();
        let next = try_group(state, id, searches, round);
        progress |= next.is_some();
        if next.is_none() && state.settings.order == Order::Strict && blocks_all(state, id) {
            break;
        }
        let moved = next.filter(|next| state.pending.group(*next).listed != order.round);
        for again in next.map(|_| id).into_iter().chain(moved) {
            if !state.pending.group(again).members.is_empty() {
                state.update_charges(again);
                let group = state.pending.group_mut(again);
                (group.listed, group.searches) = (order.round, searches);
                order.add(again, ranking(state));
            }
        }
        // If reserving has only now become possible, or a pool has lost its reservation, the gangs ahead
        // try for one before any other starts.
        let has_opened = !could_reserve || state.nominations.reservations.all().count() < reserved;
        let reserves =
            has_opened && reserve::is_possible(state) && state.reservation_budget.affords(false);
        // And nobody is to be evicted to keep clear of a reservation that no longer holds.
        if reserves || round.took_reserved_room && !searchers.is_empty() {
            listing::postpone(state, &searchers);
            state.nominations.freed_room = true;
            break;
        }
        let groups = state.pending.groups();
        let worthwhile = |id| is_worthwhile(state, id, groups[id].searches);
        order.resume(groups[id].key.queue, ranking(state), worthwhile);
    }
    order.clear();
    state.pending.order = order;
    progress
}

/// Tries the first gang of a group. If a gang has left the group, returns the group to go on with.
fn try_group(
    state: &mut State,
    id: GroupId,
    mut searches: Searches,
    round: &mut Round,
) -> Option<GroupId> {
    is_worthwhile(state, id, searches).then_some(())?;
    let (first, _) = state.pending.group(id).first()?;
    let mut candidate = state.pending.candidate(first)?;
    let mut request = match state.request_of(candidate.key.class) {
        Ok(request) => request,
        Err(reason) => {
            let classes = &mut state.pending.classes;
            classes.set_unschedulable(candidate.key.class, Some(reason), false);
            waiting::cancel_reservation(state, &candidate.gang.id);
            return None;
        }
    };
    waiting::renew_nominations(state);
    let (yields, mut longest) = (backfill::binding(state, id), Duration::MAX);
    let mut is_narrowed = false;
    if let Some(starved) = starvation::by(state, id) {
        state.pending.group_mut(id).failed = true;
        searches.reserve = false;
        if let Some(short) = state.pending.group(id).first_within(starved.window) {
            (candidate, longest) = (state.pending.candidate(short)?, starved.window);
        } else if starved.has_harmless_choice() && candidate.relaxed.is_some() {
            return Some(state.pending.reclassify(&candidate, None));
        } else {
            (request, is_narrowed) = (starved.spare(state, &candidate, &request)?.into(), true);
        }
    }

    if state.pending.classes.may_start(id) {
        let mut tried = candidate.gang.id.clone();
        let mut outcome = admit::queued(state, &candidate, &request, is_narrowed, yields);
        if matches!(outcome, Outcome::Fenced) && !yields.is_empty() && !is_narrowed {
            let mut short = Vec::from_iter(short_members(state, id, longest).cloned());
            short.retain(|it| *it != tried);
            short.dedup();
            for short in short {
                if let (Outcome::Fenced, Some(it)) = (&outcome, state.pending.candidate(&short)) {
                    (outcome, tried) = (admit::queued(state, &it, &request, false, yields), short);
                }
            }
        }
        state.pending.group_mut(id).failed = matches!(outcome, Outcome::Fenced | Outcome::Failed);
        match outcome {
            Outcome::Started => {
                let taken = state
                    .nominations
                    .reservations
                    .on_hosts(state.running[&tried].assignment.hosts());
                round.took_reserved_room |= !taken.without(yields).is_empty();
                round.placed.push(tried);
                return Some(id);
            }
            Outcome::Moved(group) => return Some(group),
            Outcome::Fenced | Outcome::Failed => {}
        }
    }
    search(state, &candidate, request, searches, yields, round)
}

/// Has a gang that cannot start preempt, or else reserve. Returns as [`try_group`] does.
fn search(
    state: &mut State,
    candidate: &Candidate,
    mut request: Arc<Request>,
    searches: Searches,
    yields: Slots,
    round: &mut Round,
) -> Option<GroupId> {
    let (id, is_relaxed) = (candidate.entry.group, candidate.relaxed.is_some());
    let own = state.nominations.reservations.of_gang(&candidate.gang.id);
    reserve::block(state, id, own.into_iter().fold(Slots::NONE, Slots::with));
    let reserves = searches.reserve && own.is_none();
    (searches.first || searches.preempt || reserves).then_some(())?;
    if is_relaxed {
        match state.request_for(candidate) {
            Ok(own) if state.has_room(&candidate.gang.demand, &own, When::Idle) => request = own,
            _ => return Some(state.pending.reclassify(candidate, None)),
        }
    }
    if searches.first || searches.preempt {
        if !state.preemption_budget.affords(searches.first) {
            state.preemption_budget.unfinished = true;
            state.pending.group_mut(id).preemption_review = 0;
        } else if let Some(recalled) = preempt::run(state, candidate, &request, yields) {
            round.recalled.extend(recalled);
            return Some(id);
        } else if searches.preempt && is_relaxed {
            // The next of its group may need less, and find victims.
            return Some(state.pending.reclassify(candidate, None));
        } else if searches.preempt {
            state.pending.group_mut(id).preemption_review = state.preemption_budget.review;
        }
    }
    if reserves {
        if !state.reservation_budget.affords(false) {
            state.reservation_budget.unfinished = true;
        } else if !reserve::run(state, candidate, &request, yields) {
            state.pending.group_mut(id).reservation_review = state.reservation_budget.review;
        }
    }
    None
}

/// Whether trying a group could come to anything.
fn is_worthwhile(state: &State, id: GroupId, searches: Searches) -> bool {
    let classes = &state.pending.classes;
    let (may_start, all) = (classes.may_start(id), state.nominations.reservations.all());
    let fenced = || classes.is_fenced(classes.groups[id].key.class);
    searches.first
        || searches.preempt
        || may_start && (!fenced() || short_members(state, id, Duration::MAX).next().is_some())
        || searches.reserve
        || may_start && (all.is_empty() || backfill::binding(state, id) != all)
}

/// For each reservation, the first member of a group that takes `longest` at most and is gone in time.
fn short_members(state: &State, id: GroupId, longest: Duration) -> impl Iterator<Item = &GangId> {
    let slots = state.nominations.reservations.with_start().iter();
    let windows = slots.filter_map(|slot| backfill::window(state, slot));
    windows.filter_map(move |it| state.pending.group(id).first_within(it.min(longest)))
}

/// Whether, in strict order, a group that has failed keeps those behind it waiting.
fn blocks_all(state: &mut State, id: GroupId) -> bool {
    let kind = reasons::of_group(state, id).map(|reason| reason.kind());
    kind.is_some_and(|kind| !kind.is_permanent() && !kind.is_quota())
}

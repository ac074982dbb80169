//! Which groups a round has to try, and which searches it owes each.

use super::surplus;
use crate::{
    actions::reserve,
    model::Order,
    pending::{GroupId, Searches},
    state::{State, rollouts},
};

/// Looking at this many groups or queues takes about as long as one step of a search.
const LOOKS_A_STEP: usize = 16;

/// Calls `add` once with each group that the round is to try. Returns those that are owed a search.
pub fn list(state: &mut State, round: u64, mut add: impl FnMut(&State, GroupId)) -> Vec<GroupId> {
    let mut first = state.pending.groups_mut().take_fresh();
    let (mut preempting, mut reserving) = (Vec::new(), Vec::new());
    state.reservation_budget.due |= state.preemption_budget.due;
    if state.settings.order == Order::Strict {
        // Every group is searched for anyway, so no review is needed.
        state.preemption_budget.due = false;
        state.preemption_budget.unfinished = false;
        surplus::review(state);
        first.extend(state.pending.groups().all());
    } else if state.preemption_budget.begin_review() {
        preempting = might_preempt(state);
    }
    if state.reservation_budget.begin_review() {
        reserving = might_reserve(state);
    }
    first.retain(|id| !state.pending.group(*id).members.is_empty());
    let mut listed = [&first[..], &preempting, &reserving].concat();
    let searchers = listed.len();
    listed.extend(state.pending.classes.active_groups());
    for &id in &listed {
        let group = state.pending.group_mut(id);
        if std::mem::replace(&mut group.listed, round) != round {
            group.searches = Searches::default();
            if state.quota.has_queues() {
                state.update_charges(id);
            }
            add(state, id);
        }
    }
    let groups = state.pending.groups_mut();
    for id in first {
        groups[id].searches.first = true;
    }
    for id in preempting {
        groups[id].searches.preempt = true;
    }
    for id in reserving {
        groups[id].searches.reserve = true;
    }
    listed.truncate(searchers);
    listed
}

/// Leaves to the next round the searches for victims that these groups are still owed.
pub fn postpone(state: &mut State, searchers: &[GroupId]) {
    for &id in searchers {
        let Searches { first, preempt, .. } = state.pending.group(id).searches;
        state.preemption_budget.unfinished |= preempt;
        if first {
            state.pending.groups_mut().refresh(id);
        }
    }
}

/// At least the groups that could preempt, and that this review has not seen yet.
fn might_preempt(state: &mut State) -> Vec<GroupId> {
    let mut found = Vec::new();
    let (highest, mut looks) = (surplus::review(state), 0);
    if state.pending.groups().waiting == 0
        || state.running.index.victims == 0 && !state.running.any_stopping()
    {
        return found;
    }
    for queue in 0..state.quota.id_limit() {
        looks += 1;
        let (quota, groups) = (&state.quota, state.pending.groups());
        if groups.of_queue(queue).next().is_none() {
            continue;
        }
        let is_due = state
            .evens_out_at(queue)
            .is_some_and(|[a, b]| a.min(b) <= state.now);
        let evens_out = is_due || quota.has_weightless && state.evens_out_at(queue).is_some();
        let reclaims = evens_out || quota.path(queue).any(|at| quota.has_slack(at));
        let lowest = state.running.of_queue(queue).lowest_priority();
        let outranks = |priority| lowest.is_some_and(|lowest| priority > lowest);
        for (priority, id) in (groups.of_queue(queue)).take_while(|it| reclaims || outranks(it.0)) {
            looks += 1;
            let reclaims = |ask| {
                quota.owing(ask).next().is_some()
                    || evens_out
                        && surplus::rival(quota, ask, &highest)
                            .is_some_and(|[_, share]| is_due || share.is_infinite())
            };
            if groups[id].preemption_review != state.preemption_budget.review
                && (outranks(priority) || groups[id].asks().any(reclaims))
            {
                found.push(id);
            }
        }
    }
    let review = state.preemption_budget.review;
    let is_unseen = |id: &GroupId| state.pending.group(*id).preemption_review != review;
    found.extend(rollouts::groups(state).filter(is_unseen));
    looks += found.len();
    state.preemption_budget.spend(looks / LOOKS_A_STEP);
    found
}

/// At least the groups that could reserve, and that this review has not seen yet.
fn might_reserve(state: &mut State) -> Vec<GroupId> {
    if state.pending.groups().waiting == 0 || !reserve::is_possible(state) {
        return Vec::new();
    }
    let has_other_pools = reserve::has_other_pools(state);
    let (groups, mut found, mut looks) = (state.pending.groups(), Vec::new(), 0);
    for queue in (0..state.quota.id_limit()).filter(|it| groups.of_queue(*it).next().is_some()) {
        let all = has_other_pools || reserve::may_take_over(state, queue);
        let reserving = state.nominations.reservations.iter().map(|it| &it.nominee);
        let last = reserving
            .filter(|it| it.key.queue == queue)
            .map(|it| it.order())
            .max();
        let is_ahead = |id: GroupId| last.is_some_and(|last| groups[id].order() < last);
        for (_, id) in (groups.of_queue(queue)).take_while(|it| all || is_ahead(it.1)) {
            looks += 1;
            if groups[id].reservation_review != state.reservation_budget.review {
                found.push(id);
            }
        }
    }
    looks += found.len();
    state.reservation_budget.spend(looks / LOOKS_A_STEP);
    found
}

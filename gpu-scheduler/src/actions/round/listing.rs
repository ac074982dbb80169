//! Which groups a round has to try, and which searches it owes each.

use std::collections::BTreeSet;

use super::surplus;
use crate::{
    actions::reserve,
    model::Order,
    nominations::Reservation,
    pending::{GroupId, Searches},
    quota::{Ask, QueueId},
    state::{State, rollouts, waiting},
};

/// Looking at this many groups or queues takes about as long as one step of a search.
const LOOKS_A_STEP: usize = 16;

/// Calls `add` once with each group that the round is to try. Returns those that are owed a search.
pub fn list(state: &mut State, round: u64, mut add: impl FnMut(&State, GroupId)) -> Vec<GroupId> {
    let mut first = state.pending.groups_mut().take_fresh();
    first.retain(|id| !state.pending.group(*id).members.is_empty());
    let (mut preempting, mut reserving) = (Vec::new(), Vec::new());
    state.reservation_budget.due |= state.preemption_budget.due;
    if state.settings.order == Order::Strict {
        // Every group is searched for anyway, so no review is needed.
        state.preemption_budget.due = false;
        state.preemption_budget.unfinished = false;
        surplus::review(state);
        first.extend(state.pending.groups().all());
    } else if state.preemption_budget.begin_review() {
        preempting = might_preempt(state, first.len());
    }
    if state.reservation_budget.begin_review() {
        reserving = might_reserve(state);
    }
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

/// The groups of a queue that are within a guarantee or outrank a running gang, and those that `shares`.
fn with_rights(
    state: &State,
    queue: QueueId,
    shares: Option<&dyn Fn(Ask) -> bool>,
    looks: &mut usize,
) -> Vec<GroupId> {
    let (quota, groups) = (&state.quota, state.pending.groups());
    let reclaims = shares.is_some() || quota.path(queue).any(|at| quota.has_slack(at));
    let lowest = state.running.of_queue(queue).lowest_priority();
    let outranks = |priority| lowest.is_some_and(|lowest| priority > lowest);
    let front = groups
        .of_queue(queue)
        .take_while(|it| reclaims || outranks(it.0));
    let has_right = |ask| quota.owing(ask).next().is_some() || shares.is_some_and(|it| it(ask));
    let found = front
        .inspect(|_| *looks += 1)
        .filter(|(priority, id)| outranks(*priority) || groups[*id].asks().any(has_right));
    found.map(|(_, id)| id).collect()
}

/// The leaf queues among the [contenders](crate::pending::Groups::contenders) in which gangs wait.
fn contenders(state: &mut State) -> BTreeSet<QueueId> {
    let (quota, groups) = (&state.quota, state.pending.groups_mut());
    let (mut open, mut leaves) = (
        Vec::from_iter(groups.contenders.iter().copied()),
        BTreeSet::new(),
    );
    while let Some(queue) = open.pop() {
        open.extend(&quota[queue].children);
        leaves.extend(groups.of_queue(queue).next().map(|_| queue));
    }
    groups.contenders.clone_from(&leaves);
    leaves
}

/// At least the groups that could preempt, and that this review has not seen yet. `fresh` groups get
/// their first search anyway.
fn might_preempt(state: &mut State, fresh: usize) -> Vec<GroupId> {
    let (highest, mut looks, mut found) = (surplus::review(state), 0, Vec::new());
    if state.pending.groups().waiting == fresh
        || state.running.index.victims == 0 && !state.running.any_stopping()
    {
        return found;
    }
    let mut queues = contenders(state);
    queues.extend(
        state
            .imbalances
            .queues()
            .take_while(|_| !highest.is_empty()),
    );
    for queue in queues {
        if state.quota.has_queues() {
            waiting::update_queue_charges(state, queue);
        }
        let (quota, times) = (
            &state.quota,
            state.evens_out_at(queue).filter(|_| !highest.is_empty()),
        );
        let is_due = times.is_some_and(|it| it.is_due(state.now));
        let shares = |ask: Ask| {
            surplus::gap(quota, ask, &highest).is_some_and(|gap| is_due || gap.rival.is_infinite())
        };
        let evens_out = is_due || quota.has_weightless && times.is_some();
        let ids = with_rights(state, queue, evens_out.then_some(&shares), &mut looks);
        let groups = state.pending.groups_mut();
        if ids.is_empty() {
            groups.contenders.remove(&queue);
        }
        let is_new = |id: &GroupId| groups[*id].preemption_review != state.preemption_budget.review;
        found.extend(ids.into_iter().filter(is_new));
        looks += 1;
    }
    let review = state.preemption_budget.review;
    let is_unseen = |id: &GroupId| state.pending.group(*id).preemption_review != review;
    found.extend(rollouts::groups(state).filter(is_unseen));
    state
        .preemption_budget
        .spend((looks + found.len()) / LOOKS_A_STEP);
    found
}

/// At least the groups that could reserve, and that this review has not seen yet.
fn might_reserve(state: &mut State) -> Vec<GroupId> {
    if state.pending.groups().waiting == 0 || !reserve::is_possible(state) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for queue in contenders(state) {
        if reserve::may_take_over(state, queue) {
            found.extend(state.pending.groups().of_queue(queue).map(|(_, id)| id));
        }
    }
    if reserve::is_exhausted(state) {
        let groups = state.pending.groups();
        for Reservation { nominee, .. } in state.nominations.reservations.iter() {
            let ids = groups.of_queue(nominee.key.queue).map(|(_, id)| id);
            found.extend(ids.take_while(|id| groups[*id].order() < nominee.order()));
        }
    } else {
        let until = reserve::submitted_by(state).unwrap_or_default();
        found.extend(state.pending.groups_mut().reservers(until));
    }
    let (looks, groups) = (found.len(), state.pending.groups());
    found.retain(|id| {
        groups[*id].reservation_review != state.reservation_budget.review
            && reserve::has_waited(state, groups[*id].order().1)
    });
    state
        .reservation_budget
        .spend((looks + found.len()) / LOOKS_A_STEP);
    found
}

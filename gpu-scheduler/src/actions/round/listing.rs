//! Which groups a round has to try, and which searches it owes each.

use crate::{
    actions::reserve,
    model::Order,
    pending::{GroupId, Searches},
    quota::{Amounts, Ask, QueueId, Tree},
    state::State,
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
    if state.pending.groups().waiting == 0 || state.running.index.victims == 0 {
        return found;
    }
    let (highest, mut looks) = (highest_shares(&state.quota), state.quota.id_limit());
    for queue in 0..state.quota.id_limit() {
        let reclaims = state.quota.has_queues() && queue_might_reclaim(state, queue, &highest);
        let groups = state.pending.groups();
        let lowest = state.running.of_queue(queue).lowest_priority();
        let outranks = |priority| lowest.is_some_and(|lowest| priority > lowest);
        for (priority, id) in (groups.of_queue(queue)).take_while(|it| reclaims || outranks(it.0)) {
            looks += 1;
            let reclaims = |ask| might_reclaim(&state.quota, ask, false, &highest);
            if groups[id].preemption_review != state.preemption_budget.review
                && (outranks(priority) || groups[id].asks().any(reclaims))
            {
                found.push(id);
            }
        }
    }
    looks += found.len();
    state.preemption_budget.spend(looks / LOOKS_A_STEP);
    found
}

/// By queue, the highest share among its children.
fn highest_shares(quota: &Tree) -> Vec<f64> {
    let highest = |id: QueueId| {
        let shares = quota[id].children.iter().map(|child| quota.share(*child));
        shares.fold(0.0, f64::max)
    };
    (0..quota.id_limit()).map(highest).collect()
}

/// Whether a charge, or `any_larger` one, might be entitled to reclaim from another queue.
fn might_reclaim(quota: &Tree, ask: Ask, any_larger: bool, highest: &[f64]) -> bool {
    quota.path(ask.queue).any(|at| {
        let highest = highest[quota[at].parent];
        let is_owed = || match any_larger {
            true => quota.has_slack(at),
            false => quota.within(at, ask),
        };
        highest > 0.0 && (quota.share_with(at, ask) < highest || is_owed())
    })
}

/// Whether some gang that waits in a queue might reclaim. Its groups' charges are current afterwards.
fn queue_might_reclaim(state: &mut State, queue: QueueId, highest: &[f64]) -> bool {
    let groups = state.pending.groups();
    if groups.of_queue(queue).next().is_none() {
        return false;
    }
    if groups.least_charge(queue, state.placer.epoch()).is_none() {
        let ids = Vec::from_iter(groups.of_queue(queue).map(|(_, id)| id));
        ids.iter().for_each(|id| state.update_charges(*id));
        let groups = state.pending.groups_mut();
        let charges = ids.iter().flat_map(|id| &groups[*id].charges);
        let least = charges.cloned().reduce(Amounts::least).unwrap_or_default();
        groups.set_least_charge(queue, state.placer.epoch(), least);
    }
    let epoch = state.placer.epoch();
    let least = state.pending.groups().least_charge(queue, epoch);
    least.is_some_and(|charge| might_reclaim(&state.quota, Ask::new(queue, charge), true, highest))
}

/// At least the groups that could reserve, and that this review has not seen yet.
fn might_reserve(state: &mut State) -> Vec<GroupId> {
    let (groups, mut found, mut looks) = (state.pending.groups(), Vec::new(), 0);
    let reserving = state.nominations.reservation.as_ref().map(|it| &it.nominee);
    for queue in (0..state.quota.id_limit()).filter(|it| groups.of_queue(*it).next().is_some()) {
        let all = reserve::is_open_to(state, queue);
        let reserving = reserving.filter(|it| it.key.queue == queue);
        let may_be_ahead = |priority| reserving.is_some_and(|it| priority >= it.key.priority);
        for (_, id) in (groups.of_queue(queue)).take_while(|it| all || may_be_ahead(it.0)) {
            looks += 1;
            let is_ahead = all || reserving.is_some_and(|it| groups[id].order() < it.order());
            if is_ahead && groups[id].reservation_review != state.reservation_budget.review {
                found.push(id);
            }
        }
    }
    looks += found.len();
    state.reservation_budget.spend(looks / LOOKS_A_STEP);
    found
}

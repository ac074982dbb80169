//! Keeps restarts in place from renewing a queue's `maxTimeLimit` while other gangs wait.

use crate::{
    model::{GangId, Stop},
    pending::GroupId,
    quota::ROOT,
    report::reasons,
    running::Source,
    state::{State, placed},
};

/// Sends the gangs that have overstayed to the back of their queues, if others wait for what they have.
pub fn run(state: &mut State) {
    for id in Vec::from_iter(state.running.index.overstaying.values().cloned()) {
        let gang = &state.running[&id];
        // One that has just been placed again is stopped once its attempt is on record.
        let Some(limit) = gang
            .max_time_limit
            .filter(|_| gang.source != Source::Offered)
        else {
            continue;
        };
        let mut groups = Vec::from_iter(state.pending.groups().all()).into_iter();
        if groups.any(|group| waits_for(state, group, &id)) {
            placed::edit(state, &id, |state, gang| gang.position.0 = state.now);
            placed::order_stop(state, &id, Stop::Overstayed { limit }, 0);
        }
    }
}

/// Whether a group lacks room or quota of which a placed gang has some.
fn waits_for(state: &mut State, id: GroupId, placed: &GangId) -> bool {
    let Ok(request) = state.request_of(state.pending.group(id).key.class) else {
        return false;
    };
    state.update_charges(id);
    let (gang, group, quota) = (
        &state.running[placed],
        state.pending.group(id),
        &state.quota,
    );
    let is_in_the_way = match group.over_quota {
        Some(by) => by == ROOT || quota.path(gang.queue).any(|at| at == by),
        None => (gang.assignment.hosts()).any(|host| state.could_use(&request, host)),
    };
    is_in_the_way
        && !group.asks().all(|ask| quota.is_out_of_reach(ask))
        && reasons::of_group(state, id).is_some_and(|it| !it.kind().is_permanent())
}

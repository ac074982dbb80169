//! The quantity that every preemption lowers while demand is unchanged. See docs/administrators/preemption.md.

use std::cmp::Reverse;

use crate::{
    model::Gang,
    quota::ROOT,
    state::{State, routing},
};

/// How many tokens are left, and then the ranks of the gangs that have a place, the highest first.
pub type Quantity = (u32, Reverse<Vec<(usize, i32)>>);

pub fn of(state: &State) -> Quantity {
    let (precedents, nominations) = (&state.precedents, &state.nominations);
    let tokens = |gang: &Gang| {
        let queue = state.quota.id(routing::wanted_queue(state, gang));
        let left = precedents.tokens(&gang.id, queue.unwrap_or(ROOT));
        match nominations
            .preemptor(&gang.id)
            .is_some_and(|it| it.entitlement.uses_token)
        {
            true => left.to_reclaim.saturating_sub(1),
            false => left.to_reclaim + u32::from(left.to_share),
        }
    };
    let waiting = state.pending.iter().map(|it| &it.gang);
    let all = waiting.chain(state.running.iter().map(|it| &it.gang));
    let running = state.running.iter().filter(|it| it.staying() > 0);
    let running = running.map(|it| (state.entitlement_of(it).level, it.priority(&state.quota)));
    let preemptors = nominations.preemptors();
    let preemptors = preemptors.map(|it| (it.entitlement.level, it.nominee.key.priority));
    let mut ranks = Vec::from_iter(running.chain(preemptors));
    ranks.sort_unstable_by_key(|rank| Reverse(*rank));
    (all.map(tokens).sum(), Reverse(ranks))
}

//! The quantity that every preemption lowers while demand is unchanged. See docs/preemption.md.

use std::cmp::Reverse;

use crate::state::State;

/// How many gangs have their token, and then the ranks of those that have a place, the highest first.
pub type Quantity = (usize, Reverse<Vec<(usize, i32)>>);

pub fn of(state: &State) -> Quantity {
    let (precedents, nominations) = (&state.precedents, &state.nominations);
    let has_token = |id: &&str| {
        precedents.token_used(id) != Some(precedents.generation())
            && nominations
                .preemptor(id)
                .is_none_or(|it| !it.entitlement.uses_token)
    };
    let waiting = state.pending.iter().map(|it| &*it.gang.id);
    let all = waiting.chain(state.running.iter().map(|it| &**it.id()));
    let running = state.running.iter().filter(|it| it.staying() > 0);
    let running = running.map(|it| (state.entitlement_of(it).level, it.priority(&state.quota)));
    let preemptors = nominations.preemptors();
    let preemptors = preemptors.map(|it| (it.entitlement.level, it.nominee.key.priority));
    let mut ranks = Vec::from_iter(running.chain(preemptors));
    ranks.sort_unstable_by_key(|rank| Reverse(*rank));
    (all.filter(has_token).count(), Reverse(ranks))
}

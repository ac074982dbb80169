//! Takes victims in the order of their cost, wherever they are. It frees quota as well as room, and
//! suits a gang that needs many nodes.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{candidates::Candidate, search::Search};
use crate::quota::ROOT;

/// Takes victims until they suffice, and returns whether they do. With `extras` it only shrinks gangs.
pub fn take(search: &mut Search, extras: bool) -> bool {
    let candidates = search.candidates.iter();
    let candidates = candidates.filter(|it| !extras || it.has_extras);
    let mut heap = BinaryHeap::from_iter(candidates.map(Reverse));
    while let Some(Reverse(candidate)) = heap.pop() {
        while helps(search, candidate)
            && (!extras || search.next_ranks(&candidate.id).start > 0)
            && search.take(candidate)
        {
            if search.suffices(false) {
                return true;
            }
        }
    }
    false
}

/// Whether a candidate has room or quota that the preemptor could use.
pub fn helps(search: &mut Search, candidate: &Candidate) -> bool {
    let lacks_quota = !search.has_quota();
    let (state, gang) = (&*search.txn, &search.txn.running[&candidate.id]);
    let has_quota = || match state.quota.refusal_soon(search.rights.ask) {
        Some(refusal) if refusal.by != ROOT => {
            state.quota.path(gang.queue).any(|it| it == refusal.by)
        }
        _ => true,
    };
    let is_of_use = |host| state.could_use(search.probe.request, host);
    search.probe.inter_pod || lacks_quota && has_quota() || gang.assignment.hosts().any(is_of_use)
}

//! Tries sets of victims one by one. A borrower gives only what it borrows, so which of its gangs can
//! go together is a packing problem, which taking them in any one order may fail to solve.

use super::{
    candidates::Candidate,
    in_order,
    search::{Found, Search},
};
use crate::quota::Account;

/// The most candidates among which every set is tried, and the most sets.
const MAX_CANDIDATES: usize = 32;
const MAX_TRIES: usize = 2048;

/// Searches the whole cluster, if it has few candidates that could help.
pub fn find(search: &mut Search) -> Option<Found> {
    let helpful = (search.candidates.iter()).filter(|it| in_order::helps(search, it));
    let helpful = Vec::from_iter(helpful.take(MAX_CANDIDATES + 1).map(|it| (it, 0)));
    (helpful.len() <= MAX_CANDIDATES).then_some(())?;
    let mut found = None;
    let suffices = |search: &mut Search| search.suffices(false);
    // Concluding puts victims back out of order, so the walk begins again after a set that fails.
    let start = search.mark();
    let mut sets = Vec::new();
    let mut tries = MAX_TRIES;
    while found.is_none() {
        let mut is_new = |search: &mut Search| {
            let set = Vec::from_iter(search.taken.iter().map(|it| it.id.clone()));
            let is_new = !sets.contains(&set);
            sets.push(set);
            is_new
        };
        take(search, helpful.clone(), &suffices, &mut is_new, &mut tries).then_some(())?;
        found = search.conclude();
        search.rollback_to(start);
    }
    found
}

/// Takes some of `gangs`, each down to a rank, so that the victims are `enough` and `accepted`. Or else
/// it changes nothing, and returns false.
pub fn take(
    search: &mut Search,
    mut gangs: Vec<(&Candidate, u32)>,
    enough: &impl Fn(&mut Search) -> bool,
    accepted: &mut impl FnMut(&mut Search) -> bool,
    tries: &mut usize,
) -> bool {
    // Only a queue's last victim may be larger than what it still borrows.
    gangs.sort_by_key(|(gang, _)| (gang.gpus, gang.cost));
    extend(search, &gangs, enough, accepted, tries)
}

fn extend(
    search: &mut Search,
    gangs: &[(&Candidate, u32)],
    enough: &impl Fn(&mut Search) -> bool,
    accepted: &mut impl FnMut(&mut Search) -> bool,
    tries: &mut usize,
) -> bool {
    let start = search.mark();
    for (at, (gang, rank)) in gangs.iter().enumerate() {
        *tries = tries.saturating_sub(1);
        if *tries == 0 || !would_be_enough(search, &gangs[at..], enough) {
            return false;
        }
        if search.take_down_to(gang, *rank)
            && match enough(search) {
                true => accepted(search),
                false => extend(search, &gangs[at + 1..], enough, accepted, tries),
            }
        {
            return true;
        }
        search.rollback_to(start);
    }
    false
}

/// Whether all of these gangs would be enough, whatever the rules.
fn would_be_enough(
    search: &mut Search,
    gangs: &[(&Candidate, u32)],
    enough: &impl Fn(&mut Search) -> bool,
) -> bool {
    let start = search.mark();
    for (Candidate { id, .. }, _) in gangs {
        let (left, gang) = (search.workers_left(id), &search.txn.running[id]);
        if left > 0 {
            let (queue, charge) = (gang.queue, search.charge_of(id, &(0..left)));
            search.txn.refund(Account::Used, queue, charge);
            search.steps += search.txn.vacate(id, 0..left);
            search.txn.mark_evicted(id, 0);
        }
    }
    let is_enough = enough(search);
    search.rollback_to(start);
    is_enough
}

//! Takes victims in the order of the rules: extra workers before whole gangs, from the queue with the
//! highest share, the lowest priority first, and then the one that loses the least work.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Bound, time::Duration};

use super::search::Search;
use crate::{
    model::GangId,
    quota::{Ask, QueueId, Tree},
    running::VictimOrder,
    state::State,
};

/// How many of a queue's youngest candidates are compared by the work that they would lose.
const COMPARED: usize = 32;

/// A victim that may take longer than this to stop comes after those of its priority that may not.
const LONG_GRACE: Duration = Duration::from_secs(3600);

/// The candidates of one queue.
struct Candidates {
    queue: QueueId,
    /// For another queue than the preemptor's: the preemptor's branch, and the sibling above this queue.
    fork: Option<(QueueId, QueueId)>,
    /// Whether only workers above their gang's minimum are to be taken.
    extras: bool,
    /// The last candidate that was put into `next`.
    after: Option<VictimOrder>,
    /// The next few candidates, the first at the end.
    next: Vec<GangId>,
    /// Whether the queue's children have been listed.
    opened: bool,
}

/// Orders queues to take from, the greatest first: the widest fork, then the highest share of the
/// branch, then that of the queue.
type Urgency = (Reverse<usize>, u64, u64);

/// The branches that a charge may reclaim from, each after the preemptor's own branch beside it.
pub fn borrowers(quota: &Tree, ask: Ask) -> impl Iterator<Item = (QueueId, QueueId)> {
    let path = quota.path(ask.queue);
    let levels = path.filter(move |ours| quota.counts(*ours, ask.charge));
    levels.flat_map(move |ours| {
        let least = match quota.within(ours, ask) {
            true => 0.0,
            false => quota.share_with(ours, ask),
        };
        let siblings = quota[quota[ours].parent].children.iter();
        let above =
            siblings.filter(move |theirs| **theirs != ours && quota.share(**theirs) > least);
        above.map(move |theirs| (ours, *theirs))
    })
}

/// Takes victims until they suffice, and returns whether they do.
pub fn take(search: &mut Search) -> bool {
    loop {
        let before = search.mark();
        let any_extras = search.txn.running.index.shrinkable > 0;
        if any_extras && take_each_once(search, true) || take_each_once(search, false) {
            return true;
        }
        if !search.has_lowered_own_branch(before) {
            return false;
        }
    }
}

fn take_each_once(search: &mut Search, extras: bool) -> bool {
    let mut own = Candidates::new(search.ask.queue, None, extras);
    while search.own_below.is_some() && own.take_next(search) {
        if search.suffices(false) {
            return true;
        }
    }
    search.txn.quota.has_queues() && take_from_borrowers(search, extras)
}

fn take_from_borrowers(search: &mut Search, extras: bool) -> bool {
    let branches = borrowers(&search.txn.quota, search.ask);
    let mut queues =
        Vec::from_iter(branches.map(|fork| Candidates::new(fork.1, Some(fork), extras)));
    let ranked = (queues.iter().enumerate()).filter_map(|(at, it)| Some((it.urgency(search)?, at)));
    let mut heap = BinaryHeap::from_iter(ranked);

    search.steps += queues.len() / 4;
    while let Some((known, at)) = heap.pop() {
        let Some(urgency) = queues[at].urgency(search) else {
            continue;
        };
        if urgency < known {
            heap.push((urgency, at));
            continue;
        }
        if !std::mem::replace(&mut queues[at].opened, true) {
            for &child in &search.txn.quota[queues[at].queue].children {
                let child = Candidates::new(child, queues[at].fork, extras);
                heap.extend(child.urgency(search).map(|urgency| (urgency, queues.len())));
                queues.push(child);
            }
        }
        if queues[at].take_next(search) {
            if search.suffices(false) {
                return true;
            }
            heap.push((urgency, at));
        }
    }
    false
}

impl Candidates {
    fn new(queue: QueueId, fork: Option<(QueueId, QueueId)>, extras: bool) -> Self {
        Self {
            queue,
            fork,
            extras,
            after: None,
            next: Vec::new(),
            opened: false,
        }
    }

    /// `None` if nothing more can be reclaimed from the queue.
    fn urgency(&self, search: &Search) -> Option<Urgency> {
        let (quota, ask, (ours, theirs)) = (&search.txn.quota, search.ask, self.fork?);
        let share = quota.share(theirs);
        let entitled = quota.within(ours, ask) || quota.share_with(ours, ask) < share;
        (entitled && quota.borrows(self.queue, theirs)).then(|| {
            let own = quota.share(self.queue);
            (Reverse(quota[theirs].depth), share.to_bits(), own.to_bits())
        })
    }

    /// Takes the next candidate that can help, and returns whether there was one.
    fn take_next(&mut self, search: &mut Search) -> bool {
        let helps_anywhere = !search.has_quota()
            || self.weakens_guarantee(&search.txn.quota, search.ask)
            || search.probe.inter_pod;
        loop {
            if self.next.is_empty() {
                let below = search.own_below.filter(|_| self.fork.is_none());
                self.refill(&search.txn, below);
                search.steps += self.next.len() / 4;
            }
            let Some(id) = self.next.last() else {
                return false;
            };
            let of_use = |host| search.probe.could_use(&search.txn, host);
            let helps = helps_anywhere || search.txn.running[id].assignment.hosts().any(of_use);
            let taken =
                helps && (!self.extras || search.next_ranks(id).start > 0) && search.take(id);
            if !taken || search.workers_left(id) == 0 {
                self.next.pop();
            }
            if taken {
                return true;
            }
        }
    }

    /// Whether the preemptor, though within its own guarantee, would push an ancestor that it shares
    /// with this queue over that ancestor's. It may then not reclaim from outside the ancestor.
    fn weakens_guarantee(&self, quota: &Tree, ask: Ask) -> bool {
        self.fork.is_some_and(|(ours, _)| {
            let mut shared = quota.path(ours).skip(1);
            shared.any(|at| !quota.within(at, ask)) && quota.within(ask.queue, ask)
        })
    }

    fn refill(&mut self, state: &State, below: Option<i32>) {
        let of_queue = state.running.of_queue(self.queue);
        let all = match self.extras {
            true => &of_queue.shrinkable,
            false => &of_queue.victims,
        };
        let after = self.after.map_or(Bound::Unbounded, Bound::Excluded);
        let rest = all.range((after, Bound::Unbounded)).take(COMPARED);
        let rest = rest.take_while(|(it, _)| below.is_none_or(|below| it.priority < below));
        let mut next = Vec::from_iter(rest);
        self.after = next.last().map(|(order, _)| **order).or(self.after);
        next.sort_by_cached_key(|(order, id)| {
            let ran = state.now.saturating_sub(order.since.0).as_millis();
            let is_slow = state.running[id].gang.terms.grace > LONG_GRACE;
            let lost_work = ran.saturating_mul(order.gpus.max(1).into());
            (order.priority, is_slow, lost_work)
        });
        self.next = next.into_iter().rev().map(|(_, id)| id.clone()).collect();
    }
}

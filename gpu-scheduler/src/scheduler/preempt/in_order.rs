//! Takes victims in the order of the rules: extras before whole gangs, from the queue with the
//! highest share, the lowest priority first, and then the one that loses the least work.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Bound, time::Duration};

use super::Hunt;
use crate::{
    GangId,
    quota::{Ask, QueueId},
    scheduler::{Scheduler, runs::Standing},
};

/// How many of a queue's youngest candidates are compared by the work that they would lose.
const COMPARED: usize = 32;

/// A victim that may take longer than this to stop comes after those of its priority that may not.
const LONG_GRACE: Duration = Duration::from_secs(3600);

/// The candidates of one queue.
struct Source {
    queue: QueueId,
    /// For another queue: the claimant's branch, and its own.
    fork: Option<(QueueId, QueueId)>,
    extras: bool,
    /// The last that was put into `next`.
    after: Option<Standing>,
    /// Last first.
    next: Vec<GangId>,
}

/// The greater is taken from first: the widest fork, then the highest share of the branch, then
/// that of the queue.
type Urgency = (Reverse<usize>, u64, u64);

impl Scheduler {
    /// The branches that a charge may reclaim from, each with the claimant's own beside it.
    pub(super) fn prey(&self, ask: Ask) -> impl Iterator<Item = (QueueId, QueueId)> {
        let tree = &self.tree;
        let levels = tree
            .path(ask.queue)
            .filter(move |ours| tree.counts(*ours, ask.charge));
        levels.flat_map(move |ours| {
            let least = if tree.within(ours, ask) {
                0.0
            } else {
                tree.share_with(ours, ask)
            };
            let siblings = tree[tree[ours].parent].children.iter();
            let prey =
                siblings.filter(move |theirs| **theirs != ours && tree.share(**theirs) > least);
            prey.map(move |theirs| (ours, *theirs))
        })
    }

    pub(super) fn has_prey(&mut self, ask: Ask) -> bool {
        let found = self.prey(ask).next().is_some();
        let siblings = self
            .tree
            .path(ask.queue)
            .map(|at| self.tree[self.tree[at].parent].children.len());
        self.effort.spend(if found {
            0
        } else {
            siblings.sum::<usize>() / 16
        });
        found
    }

    /// Returns whether what it has lifted suffices.
    pub(super) fn take_in_order(&mut self, hunt: &mut Hunt) -> bool {
        loop {
            let before = hunt.taken.len();
            if self.take_each_once(hunt) {
                return true;
            }
            if !self.has_lowered_own_branch(before, hunt) {
                return false;
            }
        }
    }

    /// Whether a victim from `from` on shares a branch with the claimant, which may then be
    /// entitled to more from other branches.
    pub(super) fn has_lowered_own_branch(&self, from: usize, hunt: &Hunt) -> bool {
        let is_near =
            |taken: &super::Taken| taken.fork.is_none_or(|fork| self.tree[fork.0].depth > 1);
        self.tree.has_queues() && hunt.taken[from..].iter().any(is_near)
    }

    fn take_each_once(&mut self, hunt: &mut Hunt) -> bool {
        let phases = (self.runs.elastic > 0)
            .then_some(true)
            .into_iter()
            .chain([false]);
        phases.into_iter().any(|extras| {
            let mut own = Source::new(hunt.ask.queue, None, extras);
            while hunt.own_below.is_some() && self.take_next(&mut own, hunt) {
                if self.suffices(hunt, false) {
                    return true;
                }
            }
            self.tree.has_queues() && self.take_borrowers(extras, hunt)
        })
    }

    fn take_borrowers(&mut self, extras: bool, hunt: &mut Hunt) -> bool {
        let branches = self
            .prey(hunt.ask)
            .map(|fork| Source::new(fork.1, Some(fork), extras));
        let mut sources = Vec::from_iter(branches);
        let ranked = sources
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((self.urgency(it, hunt)?, at)));
        let mut heap = BinaryHeap::from_iter(ranked);
        let mut opened = vec![false; sources.len()];
        hunt.steps += sources.len() / 4;
        while let Some((known, at)) = heap.pop() {
            let Some(urgency) = self.urgency(&sources[at], hunt) else {
                continue;
            };
            if urgency < known {
                heap.push((urgency, at));
                continue;
            }
            if !std::mem::replace(&mut opened[at], true) {
                for &child in &self.tree[sources[at].queue].children {
                    let source = Source::new(child, sources[at].fork, extras);
                    heap.extend(
                        self.urgency(&source, hunt)
                            .map(|urgency| (urgency, sources.len())),
                    );
                    sources.push(source);
                    opened.push(false);
                }
            }
            if self.take_next(&mut sources[at], hunt) {
                if self.suffices(hunt, false) {
                    return true;
                }
                heap.push((urgency, at));
            }
        }
        false
    }

    /// `None` if nothing more can be reclaimed from a source.
    fn urgency(&self, source: &Source, hunt: &Hunt) -> Option<Urgency> {
        let (tree, (ours, theirs)) = (&self.tree, source.fork?);
        let share = tree.share(theirs);
        let entitled = tree.within(ours, hunt.ask) || tree.share_with(ours, hunt.ask) < share;
        (entitled && tree.borrows(source.queue, theirs)).then(|| {
            (
                Reverse(tree[theirs].depth),
                share.to_bits(),
                tree.share(source.queue).to_bits(),
            )
        })
    }

    /// Lifts the next candidate of a source that can help, and returns whether there was one.
    fn take_next(&mut self, source: &mut Source, hunt: &mut Hunt) -> bool {
        let helps_anywhere = !self.has_quota(hunt) || self.weakens_claim(source, hunt.ask);
        loop {
            if source.next.is_empty() {
                self.refill(source, hunt.own_below.filter(|_| source.fork.is_none()));
                hunt.steps += source.next.len() / 4;
            }
            let Some(id) = source.next.last().cloned() else {
                return false;
            };
            let of_use = |host: &_| self.is_of_use(&hunt.probe, *host);
            let helps = helps_anywhere
                || hunt.probe.entangled
                || self
                    .run(&id)
                    .is_some_and(|run| run.hosts.iter().any(of_use));
            let taken = helps && (!source.extras || self.next_cut(&id) > 0) && self.take(&id, hunt);
            if !taken || self.left_to(&id) == 0 {
                source.next.pop();
            }
            if taken {
                return true;
            }
        }
    }

    /// Whether a claim within its own guarantee shares with a source an ancestor that it takes
    /// beyond that one's, and so may not reclaim from further away.
    fn weakens_claim(&self, source: &Source, ask: Ask) -> bool {
        source.fork.is_some_and(|(ours, _)| {
            let mut shared = self.tree.path(ours).skip(1);
            shared.any(|at| !self.tree.within(at, ask)) && self.tree.within(ask.queue, ask)
        })
    }

    fn refill(&self, source: &mut Source, below: Option<i32>) {
        let Some(of_queue) = self.runs.of_queue(source.queue) else {
            return;
        };
        let all = if source.extras {
            &of_queue.elastic
        } else {
            &of_queue.victims
        };
        let after = source.after.map_or(Bound::Unbounded, Bound::Excluded);
        let rest = all.range((after, Bound::Unbounded)).take(COMPARED);
        let mut next = Vec::from_iter(
            rest.take_while(|(it, _)| below.is_none_or(|below| it.priority < below)),
        );
        source.after = next.last().map(|(standing, _)| **standing).or(source.after);
        next.sort_by_cached_key(|(standing, id)| {
            let ran = self.now.saturating_sub(standing.since.0).as_millis();
            let is_slow = self.gangs[*id].gang.terms.grace > LONG_GRACE;
            (
                standing.priority,
                is_slow,
                ran.saturating_mul(standing.gpus.max(1).into()),
            )
        });
        source
            .next
            .extend(next.into_iter().rev().map(|(_, id)| id.clone()));
    }
}

impl Source {
    fn new(queue: QueueId, fork: Option<(QueueId, QueueId)>, extras: bool) -> Self {
        Self {
            queue,
            fork,
            extras,
            after: None,
            next: Vec::new(),
        }
    }
}

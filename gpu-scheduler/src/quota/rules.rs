//! What a queue may take, what it borrows, and how it compares with its siblings.

use std::time::Duration;

use super::{Account, Amounts, Column, Counting, Decimal, QueueId, ROOT, Tree, amounts::to_float};
use crate::{Reason, ReasonKind};

/// A charge that a gang asks its queue for.
#[derive(Clone, Copy)]
pub struct Ask<'a> {
    pub queue: QueueId,
    pub charge: &'a Amounts,
    /// Whether the gang may not be preempted, and so needs room in the guarantee.
    pub non_preemptible: bool,
}

impl<'a> Ask<'a> {
    /// The charge of a gang that may be preempted.
    pub fn new(queue: QueueId, charge: &'a Amounts) -> Self {
        Self {
            queue,
            charge,
            non_preemptible: false,
        }
    }
}

/// Why a charge is not permitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The queue that refuses. The root does so for lending limits.
    pub by: QueueId,
    pub column: Column,
    /// The amount that is in use, and the most that may be.
    used: u128,
    most: u128,
    /// Whether it is the guarantee that has no room for a gang that may not be preempted.
    pub unshielded: bool,
}

impl Tree {
    /// The usage of `at` with a charge to a queue at or below it.
    fn usage_with(&self, counting: Counting, at: QueueId, ask: Ask, column: Column) -> u128 {
        let below = self.path(ask.queue).take_while(|id| *id != at);
        let rise = below.fold(ask.charge.get(column), |step, id| {
            (self[id].usage(counting, column) + step)
                .saturating_sub(self[id].charge(counting, column))
        });
        self[at].usage(counting, column) + rise
    }

    /// Why a charge would not be permitted once the workers that are stopping have gone.
    pub fn refusal_soon(&self, ask: Ask) -> Option<Refusal> {
        self.refusal(Counting::Soon, ask)
    }

    /// Why a charge is not permitted now.
    pub fn refusal_now(&self, ask: Ask) -> Option<Refusal> {
        self.refusal(Counting::Throughout, ask)
    }

    /// Whether a preemptor, which is charged already, can start beside the workers that are stopping.
    pub fn permits_nominated(&self, ask: Ask) -> bool {
        self.refusal(Counting::Present, Ask::new(ask.queue, ask.charge))
            .is_none()
    }

    fn refusal(&self, counting: Counting, ask: Ask) -> Option<Refusal> {
        if let Some(refusal) = ask
            .non_preemptible
            .then(|| self.refusal_to_shield(ask))
            .flatten()
        {
            return Some(refusal);
        }
        self[ask.queue].limited.then_some(())?;
        let refusal = |by, column, used, most| Refusal {
            by,
            column,
            used,
            most,
            unshielded: false,
        };
        for at in self.path(ask.queue) {
            let queue = &self[at];
            for &(column, limit) in &queue.limits {
                let (amount, usage) = (ask.charge.get(column), queue.usage(counting, column));
                let held = queue.held(counting, column);
                if amount > 0 && held + amount > limit {
                    return Some(refusal(at, column, held, limit));
                }
                if self.usage_with(counting, at, ask, column) > limit.max(usage) {
                    return Some(refusal(at, column, usage, limit));
                }
            }
        }
        // Unless something is withheld, it is for the nodes to say whether there is room. A preemptor
        // and its victims are never on them together.
        let (root, ways) = match counting {
            _ if !self.withholds => return None,
            Counting::Throughout => (&self[ROOT], [Some(Counting::Soon), Some(Counting::Present)]),
            counting => (&self[ROOT], [Some(counting), None]),
        };
        ways.into_iter().flatten().find_map(|counting| {
            ask.charge.iter().find_map(|(column, amount)| {
                let (usage, capacity) = (root.usage(counting, column), self.capacity.get(column));
                let held = root.held(counting, column) + amount;
                let bearable = capacity.max(usage).max(held);
                let over = self.usage_with(counting, ROOT, ask, column) > bearable;
                over.then(|| refusal(ROOT, column, usage, capacity))
            })
        })
    }

    /// Whether no preemption could make a charge permitted.
    pub fn is_out_of_reach(&self, ask: Ask) -> bool {
        let mut limits = self.path(ask.queue).flat_map(|at| &self[at].limits);
        limits.any(|&(column, limit)| ask.charge.get(column) > limit)
            || ask.non_preemptible && self.refusal_to_shield(ask).is_some()
    }

    /// Why the guarantees up the path have no room to shield this charge.
    pub fn refusal_to_shield(&self, ask: Ask) -> Option<Refusal> {
        self.has_queues().then_some(())?;
        self.path(ask.queue).find_map(|by| {
            self.asked(by, ask.charge).find_map(|column| {
                let used = self[by].balance(Account::Shielded, column);
                let most = self[by].guarantee.get(column);
                let over = used + ask.charge.get(column) > most;
                over.then_some(Refusal {
                    by,
                    column,
                    used,
                    most,
                    unshielded: true,
                })
            })
        })
    }

    pub fn explain(&self, ask: Ask, refusal: Refusal) -> Reason {
        let Refusal { by, column, .. } = refusal;
        let (needs, name) = (Decimal(ask.charge.get(column)), self.columns.name(column));
        let (used, most) = (Decimal(refusal.used), Decimal(refusal.most));
        let message = if by == ROOT {
            format!(
                "needs {needs} {name}; of the cluster's {most}, {used} are in use or kept by other \
                 queues' lending limits"
            )
        } else if refusal.unshielded {
            format!(
                "needs {needs} {name} within a guarantee, as it is not preemptible; {} is \
                 guaranteed {most}, of which such jobs use {used}",
                self.subject(by, ask.queue)
            )
        } else {
            let subject = self.subject(by, ask.queue);
            format!("needs {needs} {name}; {subject} is limited to {most} and uses {used}")
        };
        Reason::new(ReasonKind::OverQuota, message)
    }

    /// The columns by which a queue is compared with its siblings.
    pub(super) fn counted(&self, at: QueueId) -> impl Iterator<Item = Column> {
        self[self[at].parent].counted.iter().copied()
    }

    /// The [counted](Self::counted) columns that a charge has.
    fn asked(&self, at: QueueId, charge: &Amounts) -> impl Iterator<Item = Column> {
        self.counted(at).filter(|column| charge.get(*column) > 0)
    }

    /// Whether a charge has anything that counts among `at` and its siblings.
    pub fn counts(&self, at: QueueId, charge: &Amounts) -> bool {
        self.asked(at, charge).next().is_some()
    }

    /// Whether the charge counts at `at`, and leaves it within its guarantee.
    pub fn within(&self, at: QueueId, ask: Ask) -> bool {
        let fits = |column| {
            self.usage_with(Counting::Soon, at, ask, column) <= self[at].guarantee.get(column)
        };
        self.counts(at, ask.charge) && self.asked(at, ask.charge).all(fits)
    }

    /// Whether some charge might be [within](Self::within) the guarantee.
    pub fn has_slack(&self, at: QueueId) -> bool {
        let queue = &self[at];
        let mut counted = self.counted(at);
        counted.any(|column| queue.balance(Account::Used, column) < queue.guarantee.get(column))
    }

    /// Whether the loss of `charge` has taken a queue from above its guarantee to below it.
    pub fn fell_short(&self, at: QueueId, charge: &Amounts) -> bool {
        let queue = &self[at];
        self.asked(at, charge).any(|column| {
            let left = queue.usage(Counting::Soon, column);
            let owed = queue.guarantee.get(column);
            left < owed && owed < left + charge.get(column)
        })
    }

    pub(super) fn borrowed(&self, at: QueueId, column: Column) -> u128 {
        let usage = self[at].usage(Counting::Soon, column);
        usage.saturating_sub(self[at].guarantee.get(column))
    }

    /// Whether every queue from `at` up to `branch` borrows something that counts for `branch`
    /// and is `wanted`.
    fn borrows_any(&self, at: QueueId, branch: QueueId, wanted: impl Fn(Column) -> bool) -> bool {
        let steps = self[at].depth - self[branch].depth + 1;
        self.counted(branch).any(|column| {
            let mut path = self.path(at).take(steps);
            wanted(column) && path.all(|id| self.borrowed(id, column) > 0)
        })
    }

    /// Whether `at` has a part in what `branch`, which is at or above it, borrows.
    pub fn borrows(&self, at: QueueId, branch: QueueId) -> bool {
        self.borrows_any(at, branch, |_| true)
    }

    /// Whether a gang of `at` with this charge has a part in what `branch` borrows.
    pub fn borrows_for(&self, at: QueueId, branch: QueueId, charge: &Amounts) -> bool {
        self.borrows_any(at, branch, |column| charge.get(column) > 0)
    }

    /// The largest of the counted amounts, as a part of the cluster and for each unit of weight.
    fn dominant(&self, at: QueueId, amount: impl Fn(Column) -> f64) -> f64 {
        let weight = u128::from(self[at].weight);
        // One division of exact numbers, so that equal shares compare equal.
        let shares = self.counted(at).map(|column| match amount(column) {
            0.0 => 0.0,
            amount => amount / to_float(self.capacity.get(column).max(1) * weight),
        });
        shares.fold(0.0, f64::max)
    }

    /// The weighted dominant share of what a queue borrows.
    pub fn share(&self, at: QueueId) -> f64 {
        self.dominant(at, |column| to_float(self.borrowed(at, column)))
    }

    /// A queue's [share](Self::share) with one more charge.
    pub fn share_with(&self, at: QueueId, ask: Ask) -> f64 {
        let guarantee = &self[at].guarantee;
        self.dominant(at, |column| {
            let usage = self.usage_with(Counting::Soon, at, ask, column);
            to_float(usage.saturating_sub(guarantee.get(column)))
        })
    }

    /// Who gets surplus first: the share, with recent use counted as if it were borrowed.
    pub fn share_with_recent_use(&self, at: QueueId, now: Duration) -> f64 {
        if self[at].weight == 0 {
            return f64::INFINITY;
        }
        let recent = self[at].history.at(now, self.half_life);
        self.dominant(at, |column| {
            to_float(self.borrowed(at, column)) + recent(column)
        })
    }

    /// The two children of the lowest common ancestor that two queues lie under. `None` if one
    /// queue is at or above the other.
    pub fn fork(&self, mut a: QueueId, mut b: QueueId) -> Option<(QueueId, QueueId)> {
        while self[a].parent != self[b].parent {
            match self[a].depth > self[b].depth {
                true => a = self[a].parent,
                false => b = self[b].parent,
            }
        }
        (a != b).then_some((a, b))
    }
}

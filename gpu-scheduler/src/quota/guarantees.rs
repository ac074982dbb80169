//! What a queue's guarantee covers, what it borrows, and how it compares with its siblings.
//!
//! A gang with GPUs is judged by its GPUs alone, so a guarantee of cards carries the CPU and memory that
//! it takes to use them. Any other gang is judged by the other resources that the guarantee names.

use std::time::Duration;

use super::{
    Account, Amounts, Ask, Column, Counting, GPU, Queue, QueueId, ROOT, Tree, amounts::to_float,
};

impl Queue {
    /// How many cards its guarantee covers at this `usage`. What is guaranteed of a type, or on a class of
    /// nodes, covers no other.
    pub(super) fn guaranteed_gpus(&self, usage: impl Fn(Column) -> u128) -> u128 {
        self.ties.covered(&self.guarantee, usage)
    }

    pub fn borrowed_gpus(&self, usage: impl Fn(Column) -> u128) -> u128 {
        usage(GPU).saturating_sub(self.guaranteed_gpus(&usage))
    }

    fn is_over(&self, column: Column) -> bool {
        self.usage(Counting::Soon, column) > self.guarantee.get(column)
    }
}

impl Tree {
    /// The columns by which a queue is compared with its siblings.
    pub(super) fn counted(&self, at: QueueId) -> impl Iterator<Item = Column> {
        self[self[at].parent].counted.iter().copied()
    }

    /// Whether a charge has anything that counts among `at` and its siblings.
    pub fn counts(&self, at: QueueId, charge: &Amounts) -> bool {
        self.counted(at).any(|column| charge.get(column) > 0)
    }

    /// The resources of a charge that a queue is guaranteed some of, each with that guarantee.
    pub(super) fn guaranteed(
        &self,
        at: QueueId,
        charge: &Amounts,
    ) -> impl Iterator<Item = (Column, u128)> {
        let all = self[at].guarantee.iter();
        all.filter(|(column, _)| charge.get(*column) > 0)
    }

    /// Whether the guarantee of `at` has room for a charge to a queue at or below it.
    pub fn within(&self, at: QueueId, ask: Ask) -> bool {
        let (queue, with) = (&self[at], |it| self.usage_with(Counting::Soon, at, ask, it));
        if ask.has_gpus() {
            return queue.borrowed_gpus(with) <= self.borrowed(at, GPU);
        }
        let mut owed = self.guaranteed(at, ask.charge).peekable();
        owed.peek().is_some() && owed.all(|(column, most)| with(column) <= most)
    }

    /// The queues of a charge's path, from its own up, whose siblings owe it room: those that it is
    /// [within](Self::within), and their ancestors as far as these can keep their children's guarantees.
    pub fn owing(&self, ask: Ask) -> impl Iterator<Item = QueueId> {
        let mut is_owed = false;
        self.path(ask.queue).filter(move |at| {
            is_owed = is_owed && self[*at].overcommitted.is_none() || self.within(*at, ask);
            is_owed
        })
    }

    pub fn has_guarantee(&self, at: QueueId) -> bool {
        self[at].guarantee.iter().next().is_some()
    }

    /// Whether a shield on a gang of this charge rests on a guarantee that is still there.
    pub fn backs_shield(&self, queue: QueueId, charge: &Amounts) -> bool {
        let is_open = self[queue].fault.is_none() && self[queue].children.is_empty();
        is_open && (charge.get(GPU) > 0 || self.guaranteed(queue, charge).next().is_some())
    }

    /// Whether some charge might be [within](Self::within) the guarantee.
    pub fn has_slack(&self, at: QueueId) -> bool {
        let mut guarantee = self[at].guarantee.iter();
        guarantee.any(|(column, most)| self[at].balance(Account::Used, column) < most)
    }

    /// Whether the loss of `charge` has taken a queue from above its guarantee to below it.
    pub fn fell_short(&self, at: QueueId, charge: &Amounts) -> bool {
        let left = |column| self[at].usage(Counting::Soon, column);
        let before = |column| left(column) + charge.get(column);
        // Where a guarantee names types, a queue can borrow cards while it is within its total.
        let returned = self[at].borrowed_gpus(before) - self[at].borrowed_gpus(left);
        let mut guaranteed = self.guaranteed(at, charge);
        (1..charge.get(GPU)).contains(&returned)
            || guaranteed.any(|(column, owed)| left(column) < owed && owed < before(column))
    }

    /// What a queue borrows of one resource at this `usage`.
    pub(super) fn borrowed_at(
        &self,
        at: QueueId,
        column: Column,
        usage: impl Fn(Column) -> u128,
    ) -> u128 {
        let over = usage(column).saturating_sub(self[at].guarantee.get(column));
        match column {
            GPU => self[at].borrowed_gpus(usage),
            _ if self.columns.is_kind_of_gpu(column) => over.min(self[at].borrowed_gpus(usage)),
            _ => over,
        }
    }

    fn borrowed(&self, at: QueueId, column: Column) -> u128 {
        self.borrowed_at(at, column, |it| self[at].usage(Counting::Soon, it))
    }

    /// How many billionths of cards a queue holds that its guarantee does not cover.
    pub fn borrowed_gpus(&self, at: QueueId) -> u128 {
        let queue = &self[at];
        match queue.ties.is_empty() {
            true => (queue.usage(Counting::Soon, GPU)).saturating_sub(queue.guarantee.get(GPU)),
            false => self.borrowed(at, GPU),
        }
    }

    /// Whether a queue would borrow less without a gang of this charge, or has no guarantee for it.
    pub fn borrows_for(&self, at: QueueId, charge: &Amounts) -> bool {
        let queue = &self[at];
        if charge.get(GPU) > 0 {
            let without = |it| (queue.usage(Counting::Soon, it)).saturating_sub(charge.get(it));
            return queue.borrowed_gpus(without) < self.borrowed(at, GPU);
        }
        let mut owed = self.guaranteed(at, charge).peekable();
        owed.peek().is_none() || owed.any(|(column, _)| queue.is_over(column))
    }

    /// Whether a queue holds more than it is guaranteed of something that `ours` is guaranteed, and
    /// that both `wanted` and `held` have.
    pub fn borrows_from(
        &self,
        at: QueueId,
        ours: QueueId,
        wanted: &Amounts,
        held: &Amounts,
    ) -> bool {
        let mut owed = self.guaranteed(ours, wanted);
        owed.any(|(column, _)| held.get(column) > 0 && self[at].is_over(column))
    }

    /// The GPU type or class of a charge that `at` is guaranteed enough of by name, and that has run out.
    pub fn exhausted_type(&self, at: QueueId, ask: Ask) -> Option<Column> {
        let with = |column| self.usage_with(Counting::Soon, ROOT, ask, column);
        (self.named_types(at, ask)).find(|column| with(*column) > self.capacity.get(*column))
    }

    /// The GPU types and classes of nodes of a charge for which a queue's guarantee has room by name.
    pub fn named_types(&self, at: QueueId, ask: Ask) -> impl Iterator<Item = Column> {
        let owed = self
            .guaranteed(at, ask.charge)
            .filter(move |&(column, most)| {
                self.columns.is_kind_of_gpu(column)
                    && self.usage_with(Counting::Soon, at, ask, column) <= most
            });
        owed.map(|(column, _)| column)
    }

    /// Whether a queue holds more of a GPU type than it is guaranteed by name.
    pub fn is_over(&self, at: QueueId, column: Column) -> bool {
        self[at].is_over(column)
    }

    /// Orders the GPU products and classes of nodes that a gang could run on, the least first: one that
    /// its guarantee covers, then one that no other queue is guaranteed by name, then its own class.
    pub fn reluctance(&self, ask: Ask) -> [bool; 4] {
        // Whether a queue is guaranteed the type by name, and whether the class.
        let names = |at| {
            let owed = self.guaranteed(at, ask.charge);
            owed.fold((false, false), |(gpu_type, class), (it, _)| {
                (
                    gpu_type || self.columns.gpu_type(it).is_some(),
                    class || self.columns.node_class(it).is_some(),
                )
            })
        };
        let owed = self.owing(ask).next();
        let ((our_type, our_class), (any_type, any_class)) =
            (owed.map(names).unwrap_or_default(), names(ROOT));
        [
            owed.is_none(),
            !our_type && any_type,
            !our_class && any_class,
            !our_class,
        ]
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

    /// The share that `at` and its siblings that borrow would each have, if they all had the same.
    pub fn mean_share_beside(&self, at: QueueId) -> f64 {
        let siblings = self[self[at].parent].children.iter();
        let weighted = siblings.filter(|it| self[**it].weight > 0);
        let parts = weighted.map(|it| (*it, self.share(*it), f64::from(self[*it].weight)));
        let parts = parts.filter(|(it, share, _)| *it == at || *share > 0.0);
        let (sum, weights) = parts.fold((0.0, 0.0), |(sum, weights), (_, share, weight)| {
            (sum + share * weight, weights + weight)
        });
        // Rounding must not put an equal share above the mean.
        sum / f64::max(weights, 1.0) * (1.0 + 1e-9)
    }

    /// A queue's [share](Self::share) with one more charge.
    pub fn share_with(&self, at: QueueId, ask: Ask) -> f64 {
        let with = |column| self.usage_with(Counting::Soon, at, ask, column);
        self.dominant(at, |column| to_float(self.borrowed_at(at, column, with)))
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

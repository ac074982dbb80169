//! What a queue may take.

use super::{Account, Amounts, Ask, Column, Counting, Decimal, GPU, QueueId, ROOT, Tree};
use crate::{Reason, ReasonKind};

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
        self.refusal_of_nominated(ask).is_none()
    }

    /// Why a preemptor cannot start beside the workers that are stopping.
    pub fn refusal_of_nominated(&self, ask: Ask) -> Option<Refusal> {
        self.refusal(Counting::Present, Ask::new(ask.queue, ask.charge))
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

    /// Whether a charge would be refused even if every gang that can be preempted had gone.
    pub fn is_out_of_reach(&self, ask: Ask) -> bool {
        let passes = |at: QueueId, column, most: u128| {
            let idle = self[at].unlent_when_idle.get(column);
            ask.charge.get(column) > most || self.idle_usage_with(at, ask, column) > most.max(idle)
        };
        let is_over = |at: QueueId| (self[at].limits.iter()).any(|it| passes(at, it.0, it.1));
        let is_unlent = |(column, amount)| {
            // What the cluster lacks altogether is for the nodes to refuse.
            passes(ROOT, column, self.capacity.get(column).max(amount))
        };
        self.path(ask.queue).any(is_over)
            || self.withholds && ask.charge.iter().any(is_unlent)
            || ask.non_preemptible && self.refusal_to_shield(ask).is_some()
    }

    /// Whether the limits up the path have room for a charge beside those that `stay` under each queue.
    pub fn fits_limits_beside<'a, I: Iterator<Item = &'a Amounts>>(
        &self,
        ask: Ask,
        stay: impl Fn(QueueId) -> I,
    ) -> bool {
        let fits = |at: QueueId| {
            self[at].limits.iter().all(|&(column, limit)| {
                let staying: u128 = stay(at).map(|it| it.get(column)).sum();
                ask.charge.get(column) == 0 || staying + ask.charge.get(column) <= limit
            })
        };
        self.path(ask.queue).all(fits) && !self.is_out_of_reach(ask)
    }

    /// Why the guarantees up the path have no room to shield this charge.
    pub fn refusal_to_shield(&self, ask: Ask) -> Option<Refusal> {
        self.has_queues().then_some(())?;
        self.path(ask.queue).find_map(|by| {
            let queue = &self[by];
            let used = |column| queue.balance(Account::Shielded, column);
            let with = |column| used(column) + ask.charge.get(column);
            let (column, most) = if ask.has_gpus() {
                let borrows = queue.borrowed_gpus(with) > queue.borrowed_gpus(used);
                borrows.then(|| (GPU, queue.guaranteed_gpus(with)))?
            } else {
                // A queue that is guaranteed none of it has no room, if its siblings are.
                let is_named = self.guaranteed(by, ask.charge).next().is_some();
                let asked = self.counted(by).filter(|it| ask.charge.get(*it) > 0);
                let mut owed = asked.map(|column| (column, queue.guarantee.get(column)));
                owed.find(|&(column, most)| with(column) > most && (most > 0 || !is_named))?
            };
            Some(Refusal {
                by,
                column,
                used: used(column),
                most,
                unshielded: true,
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
}

//! A charge that a gang asks for, and what it would add to the queues above it.

use super::{Amounts, Column, Counting, GPU, QueueId, Tree};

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

    pub fn has_gpus(self) -> bool {
        self.charge.get(GPU) > 0
    }
}

impl Tree {
    /// The usage of `at` with a charge to a queue at or below it.
    pub(super) fn usage_with(
        &self,
        counting: Counting,
        at: QueueId,
        ask: Ask,
        column: Column,
    ) -> u128 {
        let below = self.path(ask.queue).take_while(|id| *id != at);
        let rise = below.fold(ask.charge.get(column), |step, id| {
            (self[id].usage(counting, column) + step)
                .saturating_sub(self[id].charge(counting, column))
        });
        self[at].usage(counting, column) + rise
    }

    /// The same, were nothing else running: what is withheld below `at`, and the charge.
    pub(super) fn idle_usage_with(&self, at: QueueId, ask: Ask, column: Column) -> u128 {
        let below = self.path(ask.queue).take_while(|id| *id != at);
        let rise = below.fold(ask.charge.get(column), |step, id| {
            let idle = self[id].unlent_when_idle.get(column);
            (idle + step).saturating_sub(idle.max(self[id].withheld.get(column)))
        });
        self[at].unlent_when_idle.get(column) + rise
    }
}

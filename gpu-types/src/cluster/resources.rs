//! Amounts of CPU, memory and any other resource.

use std::{collections::BTreeMap, sync::Arc};

use super::Quantity;
use super::shared::{Recent, share};

type Amounts = [(Box<str>, u64)];

thread_local!(static RECENT: Recent<Amounts> = const { Recent::new() });

/// What a node offers or a pod requests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// Thousandths of a core.
    pub cpu_millis: u64,
    /// Bytes.
    pub memory: u64,
    /// Sorted by name, without zeros.
    others: Arc<Amounts>,
}

impl Resources {
    /// Only CPU and memory.
    pub fn new(cpu_millis: u64, memory: u64) -> Self {
        Self {
            cpu_millis,
            memory,
            others: Arc::default(),
        }
    }

    /// The resources other than CPU and memory that are not zero, by name, in whole units.
    pub fn others(&self) -> impl Iterator<Item = (&str, u64)> {
        self.others.iter().map(|(name, amount)| (&**name, *amount))
    }

    /// The amount of one of the [`others`](Self::others). Missing means zero.
    pub fn other(&self, name: &str) -> u64 {
        self.others().find(|(n, _)| *n == name).map_or(0, |r| r.1)
    }

    /// Sets one of the [`others`](Self::others).
    #[must_use]
    pub fn with(mut self, name: &str, amount: u64) -> Self {
        let mut others = self.others.to_vec();
        others.retain(|(n, _)| **n != *name);
        others.extend((amount > 0).then(|| (name.into(), amount)));
        others.sort();
        self.others = share(&RECENT, others.into());
        self
    }
}

/// Exact amounts. Kubernetes adds first and rounds afterwards.
pub(super) type ResourceList = BTreeMap<Box<str>, Quantity>;

pub(super) fn round_up(mut list: ResourceList) -> Resources {
    let (cpu, memory) = (list.remove("cpu"), list.remove("memory"));
    let others = list
        .into_iter()
        .map(|(name, amount)| (name, amount.units()));
    let others = others.filter(|(_, amount)| *amount > 0);
    Resources {
        cpu_millis: cpu.unwrap_or_default().millis(),
        memory: memory.unwrap_or_default().units(),
        others: share(&RECENT, others.collect()),
    }
}

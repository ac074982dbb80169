//! The sizes of the nodes that a job ran on, by which its workers are made to fit.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::repeat_n;

use super::records::NodeRecord;
use super::tres::{Gpus, Gres};

/// What one node of the replay has. A node of Slurm has a part for each type of card.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    pub cards: Gpus,
    pub cpu_millis: u64,
    pub memory_mib: u64,
}

/// The size of a node of Slurm. Larger nodes compare as greater.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Host {
    pub cards: u64,
    /// At least one. They divide the node's CPUs and memory as they do its cards.
    pub parts: Vec<Part>,
    /// Its MIG instances, which go with the first part.
    pub instances: Vec<Gpus>,
}

impl Host {
    pub fn of(node: &NodeRecord) -> Self {
        let gpus = node.gres.gpus.iter().cloned();
        let (instances, mut kinds): (Vec<_>, Vec<_>) = gpus.partition(|it| it.mig().is_some());
        let cards = kinds.iter().map(|it| it.count).sum();
        if kinds.is_empty() {
            let kind = instances.first().and_then(Gpus::mig).map_or("", |it| it.0);
            let (kind, count) = (kind.into(), 0);
            kinds.push(Gpus { kind, count });
        }
        let part = |own: Gpus| {
            let share = |all: u64| (all * own.count).checked_div(cards).unwrap_or(all);
            Part {
                cpu_millis: share(node.cpus * 1000),
                memory_mib: share(node.memory_mib),
                cards: own,
            }
        };
        Self {
            cards,
            parts: kinds.into_iter().map(part).collect(),
            instances,
        }
    }

    /// Its parts with at least `cards` cards of a `kind`, which is empty for any.
    fn parts_with<'a>(&'a self, cards: u64, kind: &'a str) -> impl Iterator<Item = &'a Part> {
        let suits = move |it: &Gpus| it.count >= cards && (kind.is_empty() || *it.kind == *kind);
        self.parts.iter().filter(move |it| suits(&it.cards))
    }
}

/// Some nodes: how many there are of each size.
#[derive(Default)]
pub(super) struct Hosts(BTreeMap<Host, u64>);

impl Hosts {
    pub fn add(&mut self, host: &Host) {
        match self.0.get_mut(host) {
            Some(count) => *count += 1,
            None => _ = self.0.insert(host.clone(), 1),
        }
    }

    pub fn cards(&self) -> u64 {
        self.0.iter().map(|(host, count)| host.cards * count).sum()
    }

    /// Their MIG instances, by type.
    pub fn instances(&self) -> Vec<Gpus> {
        let mut all = Gres::default();
        for (host, nodes) in &self.0 {
            (host.instances.iter()).for_each(|it| all.add("gpu", &it.kind, it.count * nodes));
        }
        all.gpus
    }

    /// Whether `gpus` have a type that these nodes lack, while some have cards of no stated type.
    pub fn lack_type_of(&self, gpus: &Gpus) -> bool {
        let profile = |it: &Gpus| it.mig().map(|it| it.1.to_owned());
        let has_type = |host: &Host| {
            host.parts_with(1, &gpus.kind).next().is_some()
                || host.instances.iter().any(|it| profile(it) == profile(gpus))
        };
        let is_untyped = |it: &Part| it.cards.count > 0 && it.cards.kind.is_empty();
        !self.0.keys().any(has_type) && self.0.keys().flat_map(|it| &it.parts).any(is_untyped)
    }

    /// Whether `workers` parts of one type have `cards` cards each.
    pub fn have(&self, workers: u64, cards: u64, kind: &str) -> bool {
        let mut counts = BTreeMap::<&str, u64>::new();
        for (host, nodes) in &self.0 {
            for part in host.parts_with(cards, kind) {
                *counts.entry(&part.cards.kind).or_default() += nodes;
            }
        }
        workers == 0 || cards == 0 || counts.values().any(|it| *it >= workers)
    }

    /// The cards that `gpus` take from each part of the largest `nodes` nodes, if those have enough.
    pub fn deal(&self, gpus: &Gpus, nodes: u64) -> Option<Vec<Gpus>> {
        let suitable = |it: &(&Host, &u64)| it.0.parts_with(1, &gpus.kind).next().is_some();
        let sizes = self.0.iter().rev().filter(suitable);
        let hosts = sizes.flat_map(|(host, count)| repeat_n(host, *count as usize));
        let parts = (hosts.take(nodes as usize)).flat_map(|it| it.parts_with(1, &gpus.kind));
        let (mut dealt, mut left) = (Vec::new(), gpus.count);
        for part in parts {
            let (kind, count) = (part.cards.kind.clone(), part.cards.count.min(left));
            dealt.push(Gpus { kind, count });
            left -= count;
            if left == 0 {
                return Some(dealt);
            }
        }
        None
    }

    /// The most of an `amount` that `nodes` of these all have beside `cards` cards of a `kind`.
    pub fn most(
        &self,
        amount: fn(&Part) -> u64,
        nodes: u64,
        cards: u64,
        kind: &str,
    ) -> Option<u64> {
        let mut sizes = Vec::from_iter(self.0.iter().filter_map(|(host, count)| {
            Some((host.parts_with(cards, kind).map(amount).max()?, *count))
        }));
        sizes.sort_unstable_by_key(|it| Reverse(it.0));
        let mut seen = 0;
        let enough = sizes.iter().find(|it| {
            seen += it.1;
            seen >= nodes
        });
        Some(enough.or(sizes.last())?.0)
    }
}

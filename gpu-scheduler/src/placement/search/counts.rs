//! How many workers of one kind each topology domain takes.

use std::collections::BTreeMap;

use super::ranked::Ranked;
use crate::{
    Map,
    cluster::{Domain, HostId, Level, Segment, Tree, same},
    placement::filters::{Obstacle, Slots, Verdict},
};

/// A slot is room for one worker. There is a count for each domain of each level of a [`Tree`].
pub struct SlotCounts {
    pub segment: Option<Segment>,
    layers: Vec<Layer>,
    /// The verdict on each node, by its number in the tree.
    verdicts: Vec<Option<Verdict>>,
    /// How many nodes have each verdict.
    pub nodes_by_verdict: BTreeMap<Verdict, u32>,
    /// Counts the updates, from 1.
    version: u64,
    /// Answers about a domain, each with the version that it was worked out at.
    memos: Map<(Question, Level), Vec<(u64, u64)>>,
    dirty: Vec<Domain>,
}

/// Asks for the fewest domains of a level that together take this many workers.
pub type Question = (Level, u64);

struct Layer {
    /// The sum over each domain's children.
    sums: Vec<u64>,
    /// The same, but at the segments' level only what whole segments can use. So at that level and
    /// above, every count is a multiple of the segment size.
    usable: Ranked,
    /// The version in which anything in each domain last changed.
    changed: Vec<u64>,
}

impl SlotCounts {
    pub fn new(
        tree: &Tree,
        segment: Option<Segment>,
        slots: impl Fn(HostId) -> Result<Slots, Obstacle>,
    ) -> Self {
        let layers = (0..=tree.host_level()).map(|level| Layer {
            sums: vec![0; tree.width(level) as usize],
            usable: Ranked::new(tree.width(level)),
            changed: vec![0; tree.width(level) as usize],
        });
        let mut counts = Self {
            segment,
            layers: layers.collect(),
            verdicts: vec![None; tree.width(tree.host_level()) as usize],
            nodes_by_verdict: BTreeMap::new(),
            version: 0,
            memos: Map::default(),
            dirty: Vec::new(),
        };
        counts.update(tree, tree.hosts(0, 0), slots);
        counts
    }

    pub fn level(&self, level: Level) -> &Ranked {
        &self.layers[level].usable
    }

    /// Some node that has this verdict.
    pub fn example(&self, verdict: Verdict, tree: &Tree) -> Option<HostId> {
        let leaf = self.verdicts.iter().position(|v| *v == Some(verdict))?;
        Some(tree.host(leaf as Domain))
    }

    /// Offers `pick` each domain of `level` that takes the workers, tightest first, with the
    /// answer to the question, until it returns false. Answers last while their domain is unchanged.
    pub fn ask_each(
        &mut self,
        question: Question,
        level: Level,
        answer: impl Fn(&Self, Domain) -> u64,
        mut pick: impl FnMut(Domain, u64) -> bool,
    ) {
        let layer = &self.layers[level];
        let memo = self.memos.remove(&(question, level));
        let mut memo = memo.unwrap_or_else(|| vec![(0, 0); layer.sums.len()]);
        for domain in layer.usable.with_room_for(question.1) {
            let (version, known) = &mut memo[domain as usize];
            if *version < layer.changed[domain as usize] {
                (*version, *known) = (self.version, answer(self, domain));
            }
            if !pick(domain, *known) {
                break;
            }
        }
        if self.memos.len() >= 32 {
            self.memos.clear();
        }
        self.memos.insert((question, level), memo);
    }

    /// Compares it with counts that were made from scratch.
    pub fn check_against(&self, fresh: &Self) -> Result<(), String> {
        same("the nodes' verdicts", &self.verdicts, &fresh.verdicts)?;
        for (kept, fresh) in self.layers.iter().zip(&fresh.layers) {
            same("the slots of a level", &kept.sums, &fresh.sums)?;
            same(
                "the ranking of a level",
                kept.usable.sorted(),
                fresh.usable.sorted(),
            )?;
        }
        let nodes = self
            .nodes_by_verdict
            .iter()
            .filter(|(_, nodes)| **nodes > 0);
        same(
            "the nodes by verdict",
            Vec::from_iter(nodes),
            Vec::from_iter(&fresh.nodes_by_verdict),
        )
    }

    /// Counts these hosts again, and the domains that they lie in.
    pub fn update(
        &mut self,
        tree: &Tree,
        hosts: &[HostId],
        slots: impl Fn(HostId) -> Result<Slots, Obstacle>,
    ) {
        self.version += 1;
        let leaves = &mut self.layers[tree.host_level()];
        for &host in hosts {
            let Some(leaf) = tree.leaf(host) else {
                continue;
            };
            let (slots, at) = (slots(host), leaf as usize);
            let verdict = slots.map(|slots| slots.limit);
            let old = self.verdicts[at].replace(verdict);
            if old != Some(verdict) {
                *self.nodes_by_verdict.entry(verdict).or_default() += 1;
                if let Some(old) = old {
                    *self.nodes_by_verdict.entry(old).or_default() -= 1;
                }
            }
            let slots = slots.map_or(0, |slots| slots.count);
            if std::mem::replace(&mut leaves.sums[at], slots) != slots {
                self.dirty.push(leaf);
            }
        }
        for level in (0..self.layers.len()).rev() {
            let (above, rest) = self.layers.split_at_mut(level);
            let (mut above, layer) = (above.last_mut(), &mut rest[0]);
            let segment = self.segment.filter(|segment| segment.within == level);
            // The changed domains of this level are replaced by their parents, each listed once.
            self.dirty.retain_mut(|domain| {
                let sum = layer.sums[*domain as usize];
                let usable = segment.map_or(sum, |segment| sum - sum % segment.size);
                let old = layer.usable.set(*domain, usable);
                let Some(above) = &mut above else {
                    return false;
                };
                *domain = tree.parent(level, *domain);
                let parent = *domain as usize;
                above.sums[parent] = above.sums[parent] + usable - old;
                std::mem::replace(&mut above.changed[parent], self.version) != self.version
            });
        }
    }
}

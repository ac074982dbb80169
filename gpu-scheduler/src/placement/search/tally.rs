//! How many workers of one kind each domain takes, kept up to date from the ledger's journal.

use std::{collections::BTreeMap, sync::Arc};

use super::ranked::Ranked;
use crate::{
    Map,
    cluster::{Cluster, HostId},
    cluster::{Domain, Level, Segment, Tree},
    placement::fit::{Filters, Fit, Obstacle, Slots, When},
};

/// How many nodes all tallies together may count, at some 25 bytes each.
const MAX_LEAVES: usize = 4 << 20;

pub struct Tally {
    pub segment: Option<Segment>,
    layers: Vec<Layer>,
    /// By leaf.
    verdicts: Vec<Option<Verdict>>,
    /// How many nodes have each verdict.
    pub census: BTreeMap<Verdict, u32>,
    /// Counts the updates, from 1.
    version: u64,
    /// Answers about a domain, each with the version that it was worked out at.
    memos: Map<(Question, Level), Vec<(u64, u64)>>,
    dirty: Vec<Domain>,
}

/// What limits a node that takes some workers, or what keeps it from taking any.
pub type Verdict = Result<Obstacle, Obstacle>;

/// How few domains of a level take this many workers.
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

impl Tally {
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
        let mut tally = Self {
            segment,
            layers: layers.collect(),
            verdicts: vec![None; tree.width(tree.host_level()) as usize],
            census: BTreeMap::new(),
            version: 0,
            memos: Map::default(),
            dirty: Vec::new(),
        };
        tally.update(tree, tree.hosts(0, 0), slots);
        tally
    }

    pub fn level(&self, level: Level) -> &Ranked {
        &self.layers[level].usable
    }

    /// Some node that has this obstacle.
    pub fn example(&self, obstacle: Obstacle, tree: &Tree) -> Option<HostId> {
        let leaf = self
            .verdicts
            .iter()
            .position(|v| *v == Some(Err(obstacle)))?;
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
        for domain in layer.usable.holding(question.1) {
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

    fn update(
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
                *self.census.entry(verdict).or_default() += 1;
                if let Some(old) = old {
                    *self.census.entry(old).or_default() -= 1;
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
            // Each dirty domain gives way to its parent, once.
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

struct Cached {
    tally: Tally,
    cursor: u64,
    last_used: u64,
}

/// The tallies that were used last. All are of one [`Tree`].
#[derive(Default)]
pub struct Tallies {
    cached: Map<(Arc<Fit>, Option<Segment>, When), Cached>,
    uses: u64,
}

impl Tallies {
    pub fn get(
        &mut self,
        key: (Arc<Fit>, Option<Segment>, When),
        tree: &Tree,
        cluster: &Cluster,
        filters: &Filters,
    ) -> &mut Tally {
        self.uses += 1;
        let most = (MAX_LEAVES / tree.hosts(0, 0).len().max(256)).max(64);
        if self.cached.len() > most {
            let mut uses: Vec<_> = self.cached.values().map(|c| c.last_used).collect();
            let oldest_kept = *uses.select_nth_unstable(most / 4).1;
            self.cached.retain(|_, c| c.last_used >= oldest_kept);
        }
        let (fit, segment, when) = key.clone();
        let slots = |host| fit.slots(host, when, cluster, filters);
        let end = cluster.ledger.journal.end();
        let cached = self.cached.entry(key).or_insert_with(|| Cached {
            tally: Tally::new(tree, segment, slots),
            cursor: end,
            last_used: 0,
        });
        if cached.cursor != end {
            let changed = cluster.ledger.journal.since(cached.cursor);
            let all = tree.hosts(0, 0);
            let hosts = changed.filter(|hosts| hosts.len() < all.len());
            cached.tally.update(tree, hosts.unwrap_or(all), slots);
        }
        (cached.cursor, cached.last_used) = (end, self.uses);
        &mut cached.tally
    }

    /// Drops the tallies that depend on filters about volumes.
    pub fn forget_volumes(&mut self) {
        let mounts = |fit: &Fit| fit.need.ties.iter().any(|ties| !ties.mounts.is_empty());
        self.cached.retain(|(fit, ..), _| !mounts(fit));
    }
}

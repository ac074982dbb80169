//! The cached topology trees and slot counts, which follow the ledger's journal.

use std::sync::Arc;

use super::counts::SlotCounts;
use crate::{
    Map,
    cluster::{Cluster, NvlinkView, Segment, Span, Tree, same},
    placement::{
        filters::Filters,
        fit::{Fit, When},
    },
};

/// How many nodes the counts of one tree may cover together, at some 25 bytes each.
const MAX_LEAVES: usize = 4 << 20;

/// Each tree is built when it is next needed, so that a burst of new nodes costs one build.
#[derive(Default)]
pub struct Indexes(Map<Option<NvlinkView>, (Tree, CountCache)>);

impl Indexes {
    /// To be called when a node comes or moves, and when the levels or the ids of rules change.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Drops the counts that depend on volumes, whose changes the ledger's journal does not record.
    pub fn forget_volumes(&mut self) {
        let mounts = |fit: &Fit| {
            fit.need
                .extras
                .iter()
                .any(|extras| !extras.mounts.is_empty())
        };
        for (_, counts) in self.0.values_mut() {
            counts.cached.retain(|(fit, ..), _| !mounts(fit));
        }
    }

    pub fn get(&mut self, span: Span, cluster: &Cluster) -> (&Tree, &mut CountCache) {
        let build = || Tree::new(cluster.topology.levels(), span.view, &cluster.ledger);
        let entry = self.0.entry(span.view);
        let (tree, counts) = entry.or_insert_with(|| (build(), CountCache::default()));
        (tree, counts)
    }

    /// Builds the trees again, and the counts that claim to be current, and compares.
    pub fn check_invariants(&self, cluster: &Cluster, filters: &Filters) -> Result<(), String> {
        let ledger = &cluster.ledger;
        for (view, (tree, counts)) in &self.0 {
            let placed = ledger.nodes().all(|(host, _)| tree.leaf(host).is_some());
            same("whether the tree has every node", placed, true)?;
            // A removed node stays in a tree, and may have decided which levels a view ignores.
            if view.is_none() {
                let fresh = Tree::new(cluster.topology.levels(), None, ledger);
                same("the tree", tree.outline(ledger), fresh.outline(ledger))?;
            }
            for ((fit, segment, when), cached) in &counts.cached {
                if cached.cursor == ledger.journal.end() {
                    let slots = |host| filters.slots(fit, host, *when, cluster);
                    cached
                        .counts
                        .check_against(&SlotCounts::new(tree, *segment, slots))?;
                }
            }
        }
        Ok(())
    }
}

/// The counts of one [`Tree`] that were used last.
#[derive(Default)]
pub struct CountCache {
    cached: Map<Key, Cached>,
    uses: u64,
}

type Key = (Arc<Fit>, Option<Segment>, When);

struct Cached {
    counts: SlotCounts,
    cursor: u64,
    last_used: u64,
}

impl CountCache {
    pub fn get(
        &mut self,
        key: Key,
        tree: &Tree,
        cluster: &Cluster,
        filters: &Filters,
    ) -> &mut SlotCounts {
        self.uses += 1;
        let most = (MAX_LEAVES / tree.hosts(0, 0).len().max(256)).max(64);
        if self.cached.len() > most {
            let mut uses: Vec<_> = self.cached.values().map(|c| c.last_used).collect();
            let oldest_kept = *uses.select_nth_unstable(most / 4).1;
            self.cached.retain(|_, c| c.last_used >= oldest_kept);
        }
        let (fit, segment, when) = key.clone();
        let slots = |host| filters.slots(&fit, host, when, cluster);
        let end = cluster.ledger.journal.end();
        let cached = self.cached.entry(key).or_insert_with(|| Cached {
            counts: SlotCounts::new(tree, segment, slots),
            cursor: end,
            last_used: 0,
        });
        if cached.cursor != end {
            let changed = cluster.ledger.journal.since(cached.cursor);
            let all = tree.hosts(0, 0);
            let hosts = changed.filter(|hosts| hosts.len() < all.len());
            cached.counts.update(tree, hosts.unwrap_or(all), slots);
        }
        (cached.cursor, cached.last_used) = (end, self.uses);
        &mut cached.counts
    }
}

//! Places a gang's missing ranks beside those that it keeps, inside its topology.
//!
//! For like workers without inter-pod constraints it completes as many segments as any search could,
//! given that no kept rank leaves a segment that can be completed where it is.

use std::{cmp::Reverse, ops::Range};

use crate::{
    Set,
    cluster::{Change, Cluster, Domain, HostId, Level, Span, Tree},
    placement::{
        filters::{Affinity, Filters},
        fit::Choice,
    },
    txn::Txn,
};

/// A missing rank looks for room near its neighbour only in a domain of at most this many hosts, so
/// that many missing ranks do not each search the cluster.
const NEIGHBOURHOOD: usize = 256;

/// Where a rank is before the search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whereabouts {
    /// The ledger has room taken for it on this host.
    Assigned(HostId),
    /// It goes to this host if there is room.
    Wanted(HostId),
    Missing,
}

pub struct Beside<'a> {
    /// The set of each rank.
    pub sets: Vec<usize>,
    pub choice: &'a Choice,
    pub tree: &'a Tree,
    pub filters: &'a Filters,
    pub affinity: Option<Affinity>,
    pub txn: Txn<'a, Cluster>,
    /// The host of each rank so far.
    pub hosts: Vec<Option<HostId>>,
}

impl Beside<'_> {
    /// The host of each rank, but for the segments that could not be completed. `None` if no rank is
    /// kept, since nothing then says where the gang is.
    pub fn search(
        mut self,
        whereabouts: &[Whereabouts],
        span: Span,
    ) -> Option<Vec<Option<HostId>>> {
        let required = span.required;
        let (size, within) = span
            .segment
            .map_or((1, 0), |it| (it.size as usize, it.within));
        let within = within.max(required);
        let firsts = (0..whereabouts.len()).step_by(size);
        let segments: Vec<_> = firsts
            .map(|at| at..whereabouts.len().min(at + size))
            .collect();
        let bounds = self.keep(whereabouts, &segments, required, within)?;
        self.complete(&segments, self.tree.hosts(required, bounds), within);
        Some(self.hosts)
    }

    /// Places the ranks that stay, and returns their domain of the `required` level.
    fn keep(
        &mut self,
        whereabouts: &[Whereabouts],
        segments: &[Range<usize>],
        required: Level,
        within: Level,
    ) -> Option<Domain> {
        let mut bounds = None;
        for segment in segments {
            let mut domain = None;
            for rank in segment.clone() {
                let (Whereabouts::Assigned(host) | Whereabouts::Wanted(host)) = whereabouts[rank]
                else {
                    continue;
                };
                // Labels may have changed since the gang was placed.
                let (ours, own) = (
                    self.tree.domain_of(host, required),
                    self.tree.domain_of(host, within),
                );
                if ours.is_none() || bounds.or(ours) != ours || domain.or(own) != own {
                    continue;
                }
                if whereabouts[rank] == Whereabouts::Assigned(host) {
                    self.assign(rank, host);
                } else if !self.try_host(rank, host) {
                    continue;
                }
                (bounds, domain) = (ours, own);
            }
        }
        bounds
    }

    fn complete(&mut self, segments: &[Range<usize>], inside: &[HostId], within: Level) {
        // Segments with a kept rank come first, as they must be completed in its domain.
        let mut unplaced = Vec::new();
        for segment in segments {
            let hosts = &self.hosts[segment.clone()];
            if hosts.contains(&None) {
                let domain = hosts.iter().flatten().next();
                let domain = domain.and_then(|host| self.tree.domain_of(*host, within));
                let hosts = domain.map(|domain| self.tree.hosts(within, domain));
                if !hosts.is_some_and(|hosts| self.fill(segment.clone(), hosts)) {
                    self.hosts[segment.clone()].fill(None);
                    unplaced.push(segment.clone());
                }
            }
        }
        if unplaced.is_empty() {
            return;
        }
        let nearest = self.nearest_first(inside);
        let mut seen = Set::default();
        let domains = nearest
            .iter()
            .filter_map(|host| self.tree.domain_of(*host, within));
        let domains: Vec<_> = domains.filter(|domain| seen.insert(*domain)).collect();
        let (mut at, mut previous) = (0, 0..0);
        for segment in unplaced {
            // A place that was too small for one segment is too small for the next, if they are alike.
            if self.sets[segment.clone()] != self.sets[previous] {
                at = 0;
            }
            previous = segment.clone();
            let lone = segment.len() == 1;
            if lone && self.join_neighbour(segment.start, within) {
                continue;
            }
            let place = |at: usize| match lone {
                true => nearest.get(at..=at),
                false => Some(self.tree.hosts(within, *domains.get(at)?)),
            };
            while place(at).is_some_and(|hosts| !self.fill(segment.clone(), hosts)) {
                at += 1;
            }
        }
    }

    /// Those of `hosts` that have room, ordered by the narrowest domain that they share with the gang.
    fn nearest_first(&self, hosts: &[HostId]) -> Vec<HostId> {
        let levels = || 0..=self.tree.host_level();
        let path =
            |host: HostId| levels().map(move |level| (level, self.tree.domain_of(host, level)));
        let used: Set<_> = self
            .hosts
            .iter()
            .flatten()
            .flat_map(|it| path(*it))
            .collect();
        let has_room = |host: &HostId| {
            self.choice
                .iter()
                .any(|fit| self.filters.accepts(fit, *host, &self.txn))
        };
        let mut hosts: Vec<_> = hosts.iter().copied().filter(has_room).collect();
        hosts.sort_by_cached_key(|host| {
            Reverse(path(*host).take_while(|step| used.contains(step)).count())
        });
        hosts
    }

    /// Tries the hosts around that of the rank before or after, no wider than a domain of `widest`.
    fn join_neighbour(&mut self, rank: usize, widest: Level) -> bool {
        let neighbours = [rank.wrapping_sub(1), rank + 1].map(|rank| *self.hosts.get(rank)?);
        let (tree, hosts) = (self.tree, self.tree.host_level());
        // The whole cluster is no neighbourhood.
        (widest.max(hosts - 1).max(1)..=hosts).rev().any(|level| {
            neighbours.into_iter().flatten().any(|host| {
                let near = self
                    .tree
                    .domain_of(host, level)
                    .map(|it| tree.hosts(level, it));
                let near = near.filter(|near| near.len() <= NEIGHBOURHOOD);
                near.is_some_and(|near| self.fill(rank..rank + 1, near))
            })
        })
    }

    /// Places all of `ranks` that have no host on `hosts`, or none.
    fn fill(&mut self, ranks: Range<usize>, hosts: &[HostId]) -> bool {
        let missing: Vec<_> = ranks.filter(|rank| self.hosts[*rank].is_none()).collect();
        // A single rank that fails leaves the affinity as it was, so that needs no copy.
        let affinity = (missing.len() > 1).then(|| self.affinity.clone());
        let (taken, mut left) = (self.txn.savepoint(), hosts.iter().peekable());
        for (at, &rank) in missing.iter().enumerate() {
            // A host that refused one rank refuses the next of the same set.
            if at > 0 && self.sets[missing[at - 1]] != self.sets[rank] {
                left = hosts.iter().peekable();
            }
            while left.next_if(|host| !self.try_host(rank, **host)).is_some() {}
            if self.hosts[rank].is_none() {
                self.txn.rollback_to(taken);
                missing.iter().for_each(|rank| self.hosts[*rank] = None);
                if let Some(affinity) = affinity {
                    self.affinity = affinity;
                }
                return false;
            }
        }
        true
    }

    fn try_host(&mut self, rank: usize, host: HostId) -> bool {
        let (set, cluster) = (self.sets[rank], &*self.txn);
        let fit = &self.choice[set];
        let allowed = |affinity: &Affinity| {
            let node = self.txn.ledger.node(host);
            node.is_some_and(affinity.test(set, rank, cluster))
        };
        let fits =
            self.filters.accepts(fit, host, cluster) && self.affinity.as_ref().is_none_or(allowed);
        if fits {
            self.txn.make(Change::take(host, &fit.need, &self.txn));
            self.assign(rank, host);
        }
        fits
    }

    fn assign(&mut self, rank: usize, host: HostId) {
        self.hosts[rank] = Some(host);
        if let Some((affinity, node)) = self.affinity.as_mut().zip(self.txn.ledger.node(host)) {
            affinity.place(self.sets[rank], rank, node, &self.txn);
        }
    }
}

//! Places a gang's missing ranks beside those that it keeps, inside its topology.
//!
//! For like workers without inter-pod constraints it completes as many segments as any search could,
//! given that no kept rank leaves a segment that can be completed where it is.

use std::{cmp::Reverse, ops::Range};

use super::Search;
use crate::{
    Set,
    cluster::{Change, Cluster, HostId},
    cluster::{Domain, Level, Tree},
    model::Demand,
    placement::fit::{Affinity, Choice, Filters, Request},
    txn::{Reversible, Txn},
};

/// A missing rank looks for room near its neighbour only in a domain of at most this many hosts, so
/// that many missing ranks do not each search the cluster.
const NEIGHBOURHOOD: usize = 256;

/// Where a rank stands before the search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whereabouts {
    /// The ledger has room taken for it on this host.
    Assigned(HostId),
    /// It goes to this host if there is room.
    Wanted(HostId),
    Missing,
}

struct Beside<'a> {
    /// The set of each rank.
    sets: Vec<usize>,
    choice: &'a Choice,
    tree: &'a Tree,
    filters: &'a Filters,
    affinity: Option<Affinity>,
    trial: Txn<'a, Cluster>,
    hosts: Vec<Option<HostId>>,
}

impl Search {
    /// The host of each rank, but for the segments that could not be completed. `None` if no rank is
    /// kept, since nothing then says where the gang is.
    pub fn beside(
        &mut self,
        seats: &[Whereabouts],
        (demand, request, choice): (&Demand, &Request, &Choice),
        affinity: Option<Affinity>,
        cluster: &mut Cluster,
        filters: &Filters,
    ) -> Option<Vec<Option<HostId>>> {
        let (tree, _) = self.indexes.get(request, cluster);
        let mut search = Beside {
            sets: demand.set_of_each_rank().collect(),
            choice,
            tree,
            filters,
            affinity,
            trial: cluster.begin(),
            hosts: vec![None; seats.len()],
        };
        let required = request.span.required;
        let segment = request.span.segment;
        let (size, within) = segment.map_or((1, 0), |it| (it.size as usize, it.within));
        let within = within.max(required);
        let firsts = (0..seats.len()).step_by(size);
        let segments: Vec<_> = firsts.map(|at| at..seats.len().min(at + size)).collect();
        let bounds = search.keep(seats, &segments, required, within)?;
        search.complete(&segments, tree.hosts(required, bounds), within);
        Some(search.hosts)
    }
}

impl Beside<'_> {
    /// Seats the ranks that stay, and returns their domain of the `required` level.
    fn keep(
        &mut self,
        seats: &[Whereabouts],
        segments: &[Range<usize>],
        required: Level,
        within: Level,
    ) -> Option<Domain> {
        let mut bounds = None;
        for segment in segments {
            let mut holder = None;
            for rank in segment.clone() {
                let (Whereabouts::Assigned(host) | Whereabouts::Wanted(host)) = seats[rank] else {
                    continue;
                };
                // Labels may have changed since the gang was placed.
                let (ours, own) = (self.domain(host, required), self.domain(host, within));
                if ours.is_none() || bounds.or(ours) != ours || holder.or(own) != own {
                    continue;
                }
                if seats[rank] == Whereabouts::Assigned(host) {
                    self.seat(rank, host);
                } else if !self.try_host(rank, host) {
                    continue;
                }
                (bounds, holder) = (ours, own);
            }
        }
        bounds
    }

    fn complete(&mut self, segments: &[Range<usize>], inside: &[HostId], within: Level) {
        // Segments that have a place come first, as they have no choice.
        let mut homeless = Vec::new();
        for segment in segments {
            let hosts = &self.hosts[segment.clone()];
            if hosts.contains(&None) {
                let holder = hosts.iter().flatten().next();
                let holder = holder.and_then(|host| self.domain(*host, within));
                let hosts = holder.map(|holder| self.tree.hosts(within, holder));
                if !hosts.is_some_and(|hosts| self.fill(segment.clone(), hosts)) {
                    self.hosts[segment.clone()].fill(None);
                    homeless.push(segment.clone());
                }
            }
        }
        if homeless.is_empty() {
            return;
        }
        let nearest = self.nearest_first(inside);
        let mut seen = Set::default();
        let holders = nearest.iter().filter_map(|host| self.domain(*host, within));
        let holders: Vec<_> = holders.filter(|holder| seen.insert(*holder)).collect();
        let (mut at, mut previous) = (0, 0..0);
        for segment in homeless {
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
                false => Some(self.tree.hosts(within, *holders.get(at)?)),
            };
            while place(at).is_some_and(|hosts| !self.fill(segment.clone(), hosts)) {
                at += 1;
            }
        }
    }

    /// Those of `hosts` that have room, ordered by the narrowest domain that they share with the gang.
    fn nearest_first(&self, hosts: &[HostId]) -> Vec<HostId> {
        let levels = || 0..=self.tree.host_level();
        let path = |host: HostId| levels().map(move |level| (level, self.domain(host, level)));
        let used: Set<_> = self
            .hosts
            .iter()
            .flatten()
            .flat_map(|it| path(*it))
            .collect();
        let has_room = |host: &HostId| {
            self.choice
                .iter()
                .any(|fit| fit.accepts(*host, &self.trial, self.filters))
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
                let near = self.domain(host, level).map(|it| tree.hosts(level, it));
                let near = near.filter(|near| near.len() <= NEIGHBOURHOOD);
                near.is_some_and(|near| self.fill(rank..rank + 1, near))
            })
        })
    }

    /// Seats all of `ranks` that have no host on `hosts`, or none.
    fn fill(&mut self, ranks: Range<usize>, hosts: &[HostId]) -> bool {
        let missing: Vec<_> = ranks.filter(|rank| self.hosts[*rank].is_none()).collect();
        // One rank changes nothing when it fails.
        let affinity = (missing.len() > 1).then(|| self.affinity.clone());
        let (taken, mut left) = (self.trial.savepoint(), hosts.iter().peekable());
        let mut set = None;
        for &rank in &missing {
            // A host that refused one rank refuses the next of the same set.
            if set.replace(self.sets[rank]) != set {
                left = hosts.iter().peekable();
            }
            while left.next_if(|host| !self.try_host(rank, **host)).is_some() {}
            if self.hosts[rank].is_none() {
                self.trial.rollback_to(taken);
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
        let (set, cluster) = (self.sets[rank], &*self.trial);
        let fit = &self.choice[set];
        let allowed = |affinity: &Affinity| {
            let node = self.trial.ledger.node(host);
            node.is_some_and(affinity.test(set, rank, cluster))
        };
        let fits = fit.accepts(host, &self.trial, self.filters)
            && self.affinity.as_ref().is_none_or(allowed);
        if fits {
            self.trial.make(Change::take(host, &fit.need, &self.trial));
            self.seat(rank, host);
        }
        fits
    }

    fn seat(&mut self, rank: usize, host: HostId) {
        self.hosts[rank] = Some(host);
        if let Some((affinity, node)) = self.affinity.as_mut().zip(self.trial.ledger.node(host)) {
            affinity.place(self.sets[rank], rank, node, &self.trial);
        }
    }

    fn domain(&self, host: HostId, level: Level) -> Option<Domain> {
        let leaf = self.tree.leaf(host)?;
        Some(self.tree.ancestor(self.tree.host_level(), leaf, level))
    }
}

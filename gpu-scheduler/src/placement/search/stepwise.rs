//! A bounded search, worker by worker, for gangs whose workers differ or depend on other pods.

use std::cmp::Reverse;

use super::{
    counts::SlotCounts,
    domains::{Filler, choose_site},
};
use crate::{
    Set,
    cluster::{Change, Cluster, HostId, Span, Tree},
    model::Gang,
    placement::{
        filters::{Affinity, Filters, GONE, Slots},
        fit::{Choice, When},
    },
    txn::{Reversible, Txn},
};

/// How many times one search may ask whether a node takes a worker, beyond a few passes.
const BUDGET: usize = 200_000;

pub struct Stepwise<'a> {
    pub gang: &'a Gang,
    pub choice: &'a Choice,
    pub span: Span,
    pub affinity: Option<&'a Affinity>,
    pub tree: &'a Tree,
    pub filters: &'a Filters,
}

/// The workers placed so far in one attempt.
struct Attempt<'a> {
    txn: Txn<'a, Cluster>,
    affinity: Option<Affinity>,
    /// Each with its rank, in the order of placing.
    placed: Vec<(usize, HostId)>,
    budget: &'a mut usize,
}

impl Stepwise<'_> {
    /// The host of each rank. The ledger is left as it was.
    pub fn search(&self, cluster: &mut Cluster) -> Option<Vec<HostId>> {
        let sets: Vec<_> = self.gang.demand.set_of_each_rank().collect();
        let budget = &mut (BUDGET + 4 * (sets.len() + self.tree.hosts(0, 0).len()));
        if let Some(hosts) = self.as_like_workers(cluster)
            && self.affinity.is_some_and(|a| a.allows(&hosts, cluster))
        {
            return Some(hosts);
        }
        // The narrowest domain that works keeps the gang together.
        for level in (self.span.required..=self.tree.host_level()).rev() {
            // Narrow domains must not use up the budget before the required ones are tried.
            let mut allowance = *budget / (level - self.span.required + 1);
            *budget -= allowance;
            for domain in 0..self.tree.width(level) {
                for hosts in self.starts(self.tree.hosts(level, domain), cluster) {
                    let attempt = Attempt {
                        txn: cluster.begin(),
                        affinity: self.affinity.cloned(),
                        placed: Vec::new(),
                        budget: &mut allowance,
                    };
                    if let Some(hosts) = self.first_fit(attempt, &sets, hosts) {
                        return Some(hosts);
                    }
                }
                if allowance == 0 {
                    break;
                }
            }
            *budget += allowance;
        }
        None
    }

    /// The exact search over the nodes that the first worker could use. It is right for the usual
    /// terms, which concern other pods or keep workers one to a host, but has to be verified.
    fn as_like_workers(&self, cluster: &Cluster) -> Option<Vec<HostId>> {
        let ([fit], Some(affinity)) = (&self.choice[..], self.affinity) else {
            return None;
        };
        let allows = affinity.test(0, 0, cluster);
        let alone = affinity.keys_apart(cluster).next().is_some();
        let mut counts = SlotCounts::new(self.tree, self.span.segment, |host| {
            let slots = self.filters.slots(fit, host, When::Now, cluster)?;
            let allowed = cluster.ledger.node(host).filter(|node| allows(node));
            let count = if alone { 1 } else { slots.count };
            allowed.map(|_| Slots { count, ..slots }).ok_or(GONE)
        });
        let workers = self.gang.demand.workers().into();
        let site = choose_site(&mut counts, self.tree, workers, self.span)?;
        Some(Filler::new(&counts, self.tree, &|_| 0).fill(site, workers, self.span))
    }

    /// The suffixes of `hosts` to try. The first worker of a gang with affinity to itself fixes the
    /// topology domain of all others, so each such domain is tried as the first.
    fn starts<'h>(&self, hosts: &'h [HostId], cluster: &Cluster) -> Vec<&'h [HostId]> {
        let Some(affinity) = self.affinity else {
            return vec![hosts];
        };
        let mut seen = Set::default();
        let mut is_new = |host| {
            let node = cluster.ledger.node(host);
            node.is_some_and(|node| seen.insert(affinity.affinity_domain(node)))
        };
        let firsts = (0..hosts.len()).filter(|at| is_new(hosts[*at]));
        firsts.map(|at| &hosts[at..]).collect()
    }

    fn first_fit(
        &self,
        mut attempt: Attempt,
        sets: &[usize],
        hosts: &[HostId],
    ) -> Option<Vec<HostId>> {
        let mut ranks: Vec<_> = (0..sets.len()).collect();
        match self.span.segment {
            Some(segment) => {
                let domain = |host: &HostId| self.tree.domain_of(*host, segment.within);
                let domains: Vec<_> = hosts.chunk_by(|a, b| domain(a) == domain(b)).collect();
                let mut at = 0;
                for ranks in ranks.chunks(segment.size as usize) {
                    let (kept, affinity) = (attempt.placed.len(), attempt.affinity.clone());
                    while !self.place_all(&mut attempt, sets, ranks, domains.get(at)?) {
                        attempt.txn.rollback_to(kept);
                        attempt.placed.truncate(kept);
                        attempt.affinity.clone_from(&affinity);
                        at += 1;
                    }
                }
            }
            None => {
                // Large workers first, unless a later rank may have affinity to an earlier one.
                if self.affinity.is_none() {
                    ranks.sort_by_key(|rank| {
                        let need = &self.choice[sets[*rank]].need;
                        Reverse((need.cards.thousandths(), need.cpu, need.memory))
                    });
                }
                self.place_all(&mut attempt, sets, &ranks, hosts)
                    .then_some(())?;
            }
        }
        attempt.placed.sort_unstable();
        Some(attempt.placed.iter().map(|(_, host)| *host).collect())
    }

    fn place_all(
        &self,
        attempt: &mut Attempt,
        sets: &[usize],
        ranks: &[usize],
        hosts: &[HostId],
    ) -> bool {
        ranks.chunk_by(|a, b| sets[*a] == sets[*b]).all(|like| {
            // A host that refused one worker of a set will refuse the next.
            let mut from = 0;
            like.iter().all(|&rank| {
                let skipped = self.place(attempt, sets[rank], rank, &hosts[from..]);
                skipped.map(|skipped| from += skipped).is_some()
            })
        })
    }

    /// Places one worker on the first of `hosts` that takes it, and returns that host's index.
    fn place(
        &self,
        attempt: &mut Attempt,
        set: usize,
        rank: usize,
        hosts: &[HostId],
    ) -> Option<usize> {
        let (fit, cluster) = (&self.choice[set], &*attempt.txn);
        let allows = attempt.affinity.as_ref();
        let allows = allows.map(|affinity| affinity.test(set, rank, cluster));
        let found = hosts.iter().take(*attempt.budget).position(|&host| {
            self.filters.accepts(fit, host, cluster)
                && allows
                    .iter()
                    .all(|test| cluster.ledger.node(host).is_some_and(test))
        });
        drop(allows);
        let asked = found.map_or(hosts.len(), |at| at + 1);
        *attempt.budget = attempt.budget.saturating_sub(asked);
        let host = hosts[found?];
        if let Some(affinity) = &mut attempt.affinity {
            affinity.place(set, rank, cluster.ledger.node(host)?, cluster);
        }
        let change = Change::take(host, &fit.need, cluster);
        attempt.txn.make(change);
        attempt.placed.push((rank, host));
        found
    }
}

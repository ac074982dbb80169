//! Places a gang that has preferences or must be spread: each worker in turn on the best node for it.

use std::{cmp::Reverse, ops::Range};

use super::draft::Draft;
use crate::{
    Set,
    cluster::{Cluster, HostId, Level, Span, Tree},
    model::Demand,
    placement::{
        filters::{Affinity, Filters, Nodes},
        fit::{Choice, Fit, Plan, When},
        preferred::Preferred,
        request::Request,
    },
};

/// How many times one search may score a node, beyond once for each worker.
const BUDGET: usize = 2_000_000;

pub struct Search<'a> {
    pub demand: &'a Demand,
    pub affinity: Option<&'a Affinity>,
    pub preferred: Option<&'a Preferred>,
    pub filters: &'a Filters,
    pub tree: &'a Tree,
    /// Where packing and topology alone would put the ranks, if they are alike. It breaks ties.
    pub packed: &'a [HostId],
}

/// One try at the whole gang.
struct Attempt<'a> {
    draft: Draft<'a>,
    preferred: Option<Preferred>,
    /// By host, how many more workers it has in [`Search::packed`].
    packed: Vec<u16>,
    budget: &'a mut usize,
}

impl Search<'_> {
    pub fn run<'r>(&self, request: &'r Request, cluster: &mut Cluster) -> Option<Plan<'r>> {
        let (workers, all) = (self.demand.workers() as usize, self.tree.hosts(0, 0).len());
        let (scopes, mut budget) = (self.scopes(request.span), BUDGET + 2 * workers * all);
        let tries = request.tiers.iter().flat_map(|tier| {
            scopes
                .iter()
                .flat_map(move |domains| tier.best_first().map(move |choices| (choices, domains)))
        });
        for (choices, domains) in tries {
            let pairs = Vec::from_iter(
                choices
                    .iter()
                    .flat_map(|choice| domains.iter().map(move |it| (choice, &**it))),
            );
            let parts = pairs.iter().map(|(choice, hosts)| (&*choice[0], *hosts));
            let first_set = self.demand.sets[0].count.into();
            for at in best_first(
                parts,
                first_set,
                0,
                self.preferred,
                self.filters.on(cluster),
            ) {
                let (choice, hosts) = pairs[at];
                if let Some(hosts) = self.attempt(choice, hosts, request.span, &mut budget, cluster)
                {
                    let shared = cluster
                        .ledger
                        .host(hosts[0])
                        .tightest_part(choice[0].need.cards);
                    return Some(Plan {
                        choice,
                        shared: shared.filter(|_| workers == 1),
                        hosts,
                    });
                }
            }
        }
        None
    }

    /// The lists of domains to try, each domain as its hosts. `topology.preferred` outranks preferences.
    fn scopes(&self, span: Span) -> Vec<Vec<Vec<HostId>>> {
        let tree = self.tree;
        let each = |level: Level| {
            Vec::from_iter((0..tree.width(level)).map(|it| tree.hosts(level, it).to_vec()))
        };
        let preferred = span
            .preferred
            .filter(|it| *it > span.required && self.demand.workers() > 1);
        let closest = preferred.map(|level| {
            let used = Set::from_iter(self.packed.iter().map(|host| tree.domain_of(*host, level)));
            let hosts = tree.hosts(0, 0).iter().copied();
            match used.len() > 1 {
                true => vec![
                    hosts
                        .filter(|host| used.contains(&tree.domain_of(*host, level)))
                        .collect(),
                ],
                false => each(level),
            }
        });
        closest.into_iter().chain([each(span.required)]).collect()
    }

    fn attempt(
        &self,
        choice: &Choice,
        hosts: &[HostId],
        span: Span,
        budget: &mut usize,
        cluster: &mut Cluster,
    ) -> Option<Vec<HostId>> {
        let mut packed = vec![0; cluster.ledger.id_limit() as usize];
        (self.packed.iter()).for_each(|host| packed[*host as usize] += 1);
        let draft = Draft::new(
            self.demand,
            choice,
            self.affinity.cloned(),
            self.filters,
            cluster,
        );
        let (workers, preferred) = (draft.hosts.len(), self.preferred.cloned());
        let mut attempt = Attempt {
            draft,
            preferred,
            packed,
            budget,
        };
        match span.segment {
            None => attempt.place(0..workers, hosts)?,
            Some(segment) => {
                let domain = |host: &HostId| self.tree.domain_of(*host, segment.within);
                let domains = Vec::from_iter(hosts.chunk_by(|a, b| domain(a) == domain(b)));
                for first in (0..workers).step_by(segment.size as usize) {
                    attempt.place_segment(
                        first..workers.min(first + segment.size as usize),
                        &domains,
                    )?;
                }
            }
        }
        attempt.draft.hosts.into_iter().collect()
    }
}

impl Attempt<'_> {
    fn place_segment(&mut self, ranks: Range<usize>, domains: &[&[HostId]]) -> Option<()> {
        let (fit, set) = (self.draft.fit(ranks.start), self.draft.sets[ranks.start]);
        let alike = self.draft.sets[ranks.clone()]
            .iter()
            .filter(|it| **it == set)
            .count();
        let parts = domains.iter().map(|hosts| (fit, *hosts));
        let order = best_first(
            parts,
            alike as u64,
            set,
            self.preferred.as_ref(),
            self.draft.nodes(),
        );
        order.into_iter().find_map(|at| {
            let (mark, before) = (
                self.draft.mark(),
                (self.preferred.clone(), self.packed.clone()),
            );
            self.place(ranks.clone(), domains[at]).or_else(|| {
                self.draft.rollback_to(mark, ranks.clone());
                (self.preferred, self.packed) = before;
                None
            })
        })
    }

    /// Puts each rank on the host with the best score, and among equals where packing would.
    fn place(&mut self, ranks: Range<usize>, hosts: &[HostId]) -> Option<()> {
        let mut open = Vec::new();
        for rank in ranks.clone() {
            let (fit, set, nodes) = (
                self.draft.fit(rank),
                self.draft.sets[rank],
                self.draft.nodes(),
            );
            // For a lone worker it is cheaper to score every host, and to ask only those that would win.
            let asks_last =
                ranks.len() == 1 && !self.preferred.iter().any(|it| it.mixes_kinds(set));
            if asks_last {
                open = hosts.to_vec();
            } else if rank == ranks.start || set != self.draft.sets[rank - 1] {
                open = Vec::from_iter(
                    hosts
                        .iter()
                        .copied()
                        .filter(|host| nodes.accepts(fit, *host)),
                );
            }
            *self.budget = self.budget.checked_sub(open.len())?;
            let scores = self.preferred.as_ref().map(|it| it.scores(set, &open));
            let (allows, mut best) = (self.draft.allows(rank), None::<((_, _, _), _)>);
            for (at, &host) in open.iter().enumerate() {
                let score = scores.as_ref().map_or(0, |it| it[at]);
                if best.is_some_and(|((highest, ..), _)| score < highest) {
                    continue;
                }
                let is_packed = self.packed.get(host as usize).is_some_and(|it| *it > 0);
                let merit = (
                    score,
                    is_packed,
                    Reverse(nodes.cluster.ledger.room(host).cards),
                );
                if best.is_none_or(|(most, _)| merit > most)
                    && allows(host)
                    && (!asks_last || nodes.accepts(fit, host))
                {
                    best = Some((merit, at));
                }
            }
            drop(allows);
            let (at, host) = best.map(|(_, at)| (at, open[at]))?;
            self.draft.take(rank, host, &fit.need);
            self.packed[host as usize] = self.packed[host as usize].saturating_sub(1);
            let nodes = self.draft.nodes();
            self.preferred
                .iter_mut()
                .for_each(|it| it.place(rank, host, nodes.cluster));
            if !nodes.accepts(fit, host) {
                open.remove(at);
            }
        }
        Some(())
    }
}

/// The indexes of the `parts` of the cluster that take so many `workers`, by the score of their best host.
fn best_first<'a>(
    parts: impl ExactSizeIterator<Item = (&'a Fit, &'a [HostId])>,
    workers: u64,
    set: usize,
    preferred: Option<&Preferred>,
    nodes: Nodes,
) -> Vec<usize> {
    if parts.len() == 1 {
        return vec![0];
    }
    let (mut open, mut roomy) = (Vec::new(), Vec::new());
    for (at, (fit, hosts)) in parts.enumerate() {
        let (first, mut room) = (open.len(), 0);
        for &host in hosts {
            if let Ok(slots) = nodes.slots(fit, host, When::Now) {
                open.push(host);
                room += slots.count;
            }
        }
        match room >= workers {
            true => roomy.push((at, first..open.len(), room)),
            false => open.truncate(first),
        }
    }
    let scores = preferred.map_or_else(|| vec![0; open.len()], |it| it.scores(set, &open));
    // Among equals, the tightest leaves the most room elsewhere.
    roomy.sort_by_cached_key(|(_, hosts, room)| {
        (Reverse(scores[hosts.clone()].iter().max().copied()), *room)
    });
    roomy.into_iter().map(|it| it.0).collect()
}

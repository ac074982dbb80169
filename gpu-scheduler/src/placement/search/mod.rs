//! Finds a place for every worker of a gang, or says why there is none.

pub mod beside;
mod buckets;
mod counts;
mod domains;
pub mod explain;
mod indexes;
mod locality;
mod ranked;
mod segments;
mod single;
mod stepwise;

use buckets::Buckets;
use domains::{Filler, choose_site};
use indexes::Indexes;
use stepwise::Stepwise;

use super::{
    filters::{Affinity, Filters},
    fit::{Choice, When},
    request::{Request, Tier},
    scores::{Scores, Spot},
};
use crate::{
    cluster::{Cluster, HostId},
    model::{Demand, Gang},
};

/// Where a gang would go.
pub struct Plan<'a> {
    pub choice: &'a Choice,
    /// By rank.
    pub hosts: Vec<HostId>,
    /// The partly used card that a lone worker shares.
    pub shared: Option<u16>,
}

/// The indexes that searches keep between calls.
#[derive(Default)]
pub struct Search {
    pub buckets: Buckets,
    pub indexes: Indexes,
}

impl Search {
    /// The exact search, for a gang of one set. It disregards inter-pod constraints.
    pub fn like_workers<'a>(
        &mut self,
        demand: &Demand,
        request: &'a Request,
        scores: &Scores,
        cluster: &Cluster,
        filters: &Filters,
    ) -> Option<Plan<'a>> {
        let (workers, span, ledger) = (u64::from(demand.workers()), request.span, &cluster.ledger);
        let mut tiers = request.tiers.iter().peekable();
        // Whole cards come before pieces, of which the tightest host is taken below.
        while let Some(tier) = tiers.next_if(|tier| workers == 1 && !tier.is_of_pieces(ledger)) {
            let choose = |choices: &'a Vec<_>| {
                single::choose(choices, &mut self.buckets, scores, cluster, filters)
            };
            if let Some((choice, Spot { host, shared })) = tier.best_first().find_map(choose) {
                let hosts = vec![host];
                return Some(Plan {
                    choice,
                    hosts,
                    shared,
                });
            }
        }
        let key = |choice: &Choice| (choice[0].clone(), span.segment, When::Now);
        let mut best = |choices: &'a Vec<Choice>| {
            let possible = choices.iter().filter(|it| has_cards(it, demand, cluster));
            let sites = possible.filter_map(|choice| {
                let (tree, cache) = self.indexes.get(span, cluster);
                let counts = cache.get(key(choice), tree, cluster, filters);
                Some((choose_site(counts, tree, workers, span)?, choice))
            });
            sites.min_by_key(|(site, _)| *site)
        };
        let (site, choice) = tiers.find_map(|tier| {
            let plain = best(&tier.plain)?;
            let mut narrowed = tier.narrowed.iter().filter_map(&mut best);
            let as_close = narrowed.find(|(site, _)| site.spans == plain.0.spans);
            as_close.or(Some(plain))
        })?;
        let (tree, cache) = self.indexes.get(span, cluster);
        let counts = cache.get(key(choice), tree, cluster, filters);
        let cost = |host| {
            let shared = ledger.host(host).tightest_part(choice[0].need.cards);
            scores.cost(&choice[0], Spot { host, shared }, cluster)
        };
        Some(Plan {
            choice,
            hosts: Filler::new(counts, tree, &cost).fill(site, workers, span),
            shared: None,
        })
    }

    /// The bounded search, for any gang.
    pub fn stepwise<'a>(
        &mut self,
        gang: &Gang,
        request: &'a Request,
        affinity: Option<&Affinity>,
        cluster: &mut Cluster,
        filters: &Filters,
    ) -> Option<Plan<'a>> {
        let (span, (tree, _)) = (request.span, self.indexes.get(request.span, cluster));
        let choices = request.tiers.iter().flat_map(Tier::best_first);
        choices.flatten().find_map(|choice| {
            let hosts = Stepwise {
                gang,
                choice,
                span,
                affinity,
                tree,
                filters,
            }
            .search(cluster)?;
            let shared = cluster
                .ledger
                .host(hosts[0])
                .tightest_part(choice[0].need.cards);
            Some(Plan {
                choice,
                hosts,
                shared,
            })
        })
    }

    /// Whether each set of workers fits by itself. It finds no place, and is cheap after small changes.
    pub fn has_room(
        &mut self,
        demand: &Demand,
        request: &Request,
        when: When,
        cluster: &Cluster,
        filters: &Filters,
    ) -> bool {
        // A segment may be completed by the workers of another set.
        let segment = request.span.segment.filter(|_| demand.sets.len() == 1);
        let possible = |choice: &&Choice| when == When::Idle || has_cards(choice, demand, cluster);
        request.choices().filter(possible).any(|choice| {
            let (tree, cache) = self.indexes.get(request.span, cluster);
            demand.sets.iter().zip(choice).all(|(set, fit)| {
                let counts = cache.get((fit.clone(), segment, when), tree, cluster, filters);
                let domains = counts.level(request.span.required);
                domains.with_room_for(set.count.into()).next().is_some()
            })
        })
    }
}

/// Whether the whole cluster has enough free cards of a choice's product.
fn has_cards(choice: &Choice, demand: &Demand, cluster: &Cluster) -> bool {
    let enough = |product| cluster.ledger.free_cards(product) >= demand.whole_cards();
    choice[0].product.is_none_or(enough)
}

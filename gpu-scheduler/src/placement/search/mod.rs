//! Finds a place for every worker of a gang, or says why there is none. Takes nothing.

mod beside;
mod domains;
mod explain;
mod ranked;
mod room;
mod segments;
mod stepwise;
mod tally;
mod ties;
pub mod wording;

pub use beside::Whereabouts;
use domains::{Filler, survey};
pub use explain::explain_affinity;
use stepwise::Stepwise;
use tally::Tallies;

use crate::{
    Gang, Map,
    cluster::{Cluster, HostId},
    cluster::{Lens, Tree},
    model::Demand,
    placement::fit::{Affinity, Choice, Filters, Request, Tier, When},
    placement::packing::Packer,
};

/// Where a gang would go.
pub struct Plan<'a> {
    pub choice: &'a Choice,
    /// By rank.
    pub hosts: Vec<HostId>,
    /// The partly used card that a lone worker shares.
    pub shared: Option<u16>,
}

#[derive(Default)]
pub struct Search {
    pub packer: Packer,
    pub indexes: Indexes,
}

/// Each is built when it is next needed, so that a burst of new nodes costs one build.
#[derive(Default)]
pub struct Indexes(Map<Option<Lens>, (Tree, Tallies)>);

impl Indexes {
    /// To be called when a node comes or moves, and when the levels or the filters' ids change.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// To be called when a fact about volumes changes, which the ledger's journal does not record.
    pub fn forget_volumes(&mut self) {
        self.0.values_mut().for_each(|(_, t)| t.forget_volumes());
    }

    fn get(&mut self, request: &Request, cluster: &Cluster) -> (&Tree, &mut Tallies) {
        let (levels, lens) = (cluster.topology.levels(), request.span.lens);
        let build = || (Tree::new(levels, lens, &cluster.ledger), Tallies::default());
        let (tree, tallies) = self.0.entry(lens).or_insert_with(build);
        (tree, tallies)
    }
}

impl Search {
    /// The exact search, for a gang of one set. It disregards inter-pod constraints.
    pub fn like_workers<'a>(
        &mut self,
        demand: &Demand,
        request: &'a Request,
        cluster: &Cluster,
        filters: &Filters,
    ) -> Option<Plan<'a>> {
        self.packer.learn(&cluster.ledger);
        let (workers, span) = (u64::from(demand.workers()), request.span);
        let mut tiers = request.tiers.iter().peekable();
        if workers == 1 {
            // Whole cards come before pieces, of which the tightest host is taken below.
            while let Some(tier) = tiers.next_if(|tier| !tier.is_of_pieces(&cluster.ledger)) {
                let mut choices = tier.best_first();
                let found =
                    choices.find_map(|choices| self.packer.choose(choices, cluster, filters));
                if let Some((choice, spot)) = found {
                    return Some(Plan {
                        choice,
                        hosts: vec![spot.host],
                        shared: spot.shared,
                    });
                }
            }
        }
        let key = |choice: &Choice| (choice[0].clone(), span.segment, When::Now);
        let enough = |product| cluster.ledger.free_cards(product) >= demand.whole_cards();
        let mut best = |choices: &'a Vec<Choice>| {
            let hopeful = choices.iter().filter(|c| c[0].product.is_none_or(enough));
            let sites = hopeful.filter_map(|choice| {
                let (tree, tallies) = self.indexes.get(request, cluster);
                let tally = tallies.get(key(choice), tree, cluster, filters);
                Some((survey(tally, tree, workers, span)?, choice))
            });
            sites.min_by_key(|(site, _)| *site)
        };
        let (site, choice) = tiers.find_map(|tier| {
            let plain = best(&tier.plain)?;
            let mut narrowed = tier.narrowed.iter().filter_map(&mut best);
            narrowed
                .find(|(site, _)| site.spans == plain.0.spans)
                .or(Some(plain))
        })?;
        let (tree, tallies) = self.indexes.get(request, cluster);
        let tally = tallies.get(key(choice), tree, cluster, filters);
        let cost = |host| self.packer.cost(&choice[0].need, host, cluster);
        Some(Plan {
            choice,
            hosts: Filler::new(tally, tree, &cost).fill(site, workers, span),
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
        let (tree, _) = self.indexes.get(request, cluster);
        let choices = request.tiers.iter().flat_map(Tier::best_first);
        choices.flatten().find_map(|choice| {
            let stepwise = Stepwise {
                gang,
                choice,
                span: request.span,
                affinity,
                tree,
                filters,
            };
            let hosts = stepwise.search(cluster)?;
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
}

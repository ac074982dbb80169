//! Says whether there is room for a gang without finding its place. Cheap after small changes.

use super::Search;
use crate::{
    cluster::{Cluster, HostId},
    model::Demand,
    placement::fit::{Choice, Filters, Request, When},
};

impl Search {
    /// Whether each set of workers fits by itself. Exact for one set without inter-pod constraints.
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
        let enough = |product| {
            when == When::Idle || cluster.ledger.free_cards(product) >= demand.whole_cards()
        };
        let hopeful = |choice: &&Choice| choice[0].product.is_none_or(enough);
        request.choices().filter(hopeful).any(|choice| {
            let (tree, tallies) = self.indexes.get(request, cluster);
            demand.sets.iter().zip(choice).all(|(set, fit)| {
                let tally = tallies.get((fit.clone(), segment, when), tree, cluster, filters);
                let mut holding = tally.level(request.span.required).holding(set.count.into());
                holding.next().is_some()
            })
        })
    }

    /// The hosts of each domain that the gang could be confined to.
    pub fn domains(&mut self, request: &Request, cluster: &Cluster) -> Vec<Vec<HostId>> {
        let (tree, level) = (self.indexes.get(request, cluster).0, request.span.required);
        let domains = 0..tree.width(level);
        domains
            .map(|domain| tree.hosts(level, domain).to_vec())
            .collect()
    }
}

//! Says whether there is room for a gang without finding its place. Cheap after small changes.

use super::Search;
use crate::{
    fit::{Choice, Facts, Request, When},
    ledger::{HostId, Ledger},
    model::Demand,
};

impl Search {
    /// Whether each set of workers fits by itself. Exact for one set without inter-pod constraints.
    pub fn has_room(
        &mut self,
        demand: &Demand,
        request: &Request,
        when: When,
        ledger: &Ledger,
        facts: &Facts,
    ) -> bool {
        // A segment may be completed by the workers of another set.
        let segment = request.span.segment.filter(|_| demand.sets.len() == 1);
        let enough =
            |product| when == When::Idle || ledger.free_cards(product) >= demand.whole_cards();
        let hopeful = |choice: &&Choice| choice[0].product.is_none_or(enough);
        request.choices().filter(hopeful).any(|choice| {
            let (tree, tallies) = self.indexes.get(request, ledger, facts);
            demand.sets.iter().zip(choice).all(|(set, fit)| {
                let tally = tallies.get((fit.clone(), segment, when), tree, ledger, facts);
                let mut holding = tally.level(request.span.required).holding(set.count.into());
                holding.next().is_some()
            })
        })
    }

    /// The hosts of each domain that the gang could be confined to.
    pub fn domains(
        &mut self,
        request: &Request,
        ledger: &Ledger,
        facts: &Facts,
    ) -> Vec<Vec<HostId>> {
        let (tree, level) = (
            self.indexes.get(request, ledger, facts).0,
            request.span.required,
        );
        let domains = 0..tree.width(level);
        domains
            .map(|domain| tree.hosts(level, domain).to_vec())
            .collect()
    }
}

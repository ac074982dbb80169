//! Lets DRA devices serve a pod's extended resources, where a DeviceClass maps those.

use std::{collections::BTreeSet, sync::Arc};

use gpu_types::cluster::PodClaim;

use crate::{
    cluster::Ledger,
    model::{Ask, Cards, Demand, LikeWorkers},
};

/// With more mapped resources than this, a gang gets all of them from DRA or none.
const MAX_APART: usize = 3;

/// The demands in which some of a gang's extended resources have become a claim.
pub fn demands(demand: &Demand, ledger: &Ledger) -> Vec<Arc<Demand>> {
    let requested = demand.sets.iter().flat_map(open_resources);
    let mapped = requested.filter(|it| ledger.pools.rules.class_for(it).is_some());
    let mapped = Vec::from_iter(BTreeSet::from_iter(mapped));
    let subset = |bits: usize| {
        let chosen = mapped
            .iter()
            .enumerate()
            .filter(|(at, _)| bits >> at & 1 == 1);
        Vec::from_iter(chosen.map(|(_, it)| *it))
    };
    let subsets = match mapped.len() {
        count @ ..=MAX_APART => (1..1 << count).map(subset).collect(),
        _ => vec![mapped],
    };
    let each = subsets.iter().map(|resources| {
        demand.with_sets(
            demand
                .sets
                .iter()
                .map(|it| claiming(it, resources))
                .collect(),
        )
    });
    each.collect()
}

/// A pod gets one claim for them at most, so it has none left once it has that.
fn open_resources(set: &LikeWorkers) -> impl Iterator<Item = &str> {
    let is_open = !set.constraints.claims.iter().any(PodClaim::is_extended);
    let requests = set.constraints.extended.iter().filter(move |_| is_open);
    requests.map(|it| &*it.resource)
}

fn claiming(set: &LikeWorkers, resources: &[&str]) -> LikeWorkers {
    let own = BTreeSet::from_iter(open_resources(set).filter(|it| resources.contains(it)));
    let mut new = set.clone();
    if set.written().is_some_and(|(name, _)| own.contains(name)) {
        (new.cards, new.ask) = (Cards::NONE, Ask::Cards);
    }
    if !own.is_empty() {
        new.requests = own.iter().fold(new.requests, |all, it| all.with(it, 0));
        let claims = set.constraints.claims.iter().cloned();
        Arc::make_mut(&mut new.constraints).claims =
            claims.chain([PodClaim::extended(own)]).collect();
    }
    new
}

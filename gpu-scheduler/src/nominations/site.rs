//! The hosts on which a waiting gang is to start.

use std::{collections::BTreeMap, sync::Arc};

use smallvec::SmallVec;

use crate::{
    cluster::{HostId, ProductId},
    model::Demand,
    placement::{Choice, Fit, Request},
};

#[derive(Clone)]
pub struct Site {
    /// The GPU product that it is to run on, valid for [`Nominations::epoch`](super::Nominations::epoch).
    pub choice: Choice,
    /// The host of each rank.
    pub hosts: Vec<HostId>,
    /// For each host, the index into `choice` of each worker there.
    by_host: BTreeMap<HostId, SmallVec<[u32; 2]>>,
}

/// The GPU product of a choice.
pub fn product_of(choice: &Choice) -> Option<ProductId> {
    choice.iter().find_map(|fit| fit.product)
}

/// The choice of a request that runs on the same GPUs and class of nodes as another choice.
pub fn same_product<'a>(request: &'a Request, other: &Choice) -> Option<&'a Choice> {
    let mut on_class = request.choices().filter(|it| it[0].class == other[0].class);
    on_class.find(|it| has_same_gpus(it, other))
}

/// Whether each set of a choice has the product and the devices that it has in another, if it needs any.
pub fn has_same_gpus(choice: &Choice, other: &Choice) -> bool {
    choice.iter().zip(other).all(|(ours, theirs)| {
        let [our_wish, their_wish] =
            [ours, theirs].map(|it| it.need.wish().map(|it| (&it.claims, &it.gpus)));
        ours.product.is_none_or(|it| Some(it) == theirs.product) && our_wish == their_wish
    })
}

impl Site {
    /// `choice` may be one that the request narrows by soft preferences. Those are dropped.
    pub fn new(
        demand: &Demand,
        request: &Request,
        choice: &Choice,
        hosts: Vec<HostId>,
    ) -> Arc<Self> {
        let mut by_host = BTreeMap::<_, SmallVec<_>>::new();
        for (host, set) in hosts.iter().zip(demand.set_of_each_rank()) {
            by_host.entry(*host).or_default().push(set as u32);
        }
        Arc::new(Self {
            choice: same_product(request, choice).unwrap_or(choice).clone(),
            hosts,
            by_host,
        })
    }

    /// Its hosts in order, each once.
    pub fn distinct_hosts(&self) -> impl Iterator<Item = HostId> {
        self.by_host.keys().copied()
    }

    pub fn has(&self, host: HostId) -> bool {
        self.by_host.contains_key(&host)
    }

    /// What each of its workers on a host needs.
    pub fn workers_on(&self, host: HostId) -> impl Iterator<Item = &Fit> {
        let sets = self.by_host.get(&host).into_iter().flatten();
        sets.map(|set| &*self.choice[*set as usize])
    }
}

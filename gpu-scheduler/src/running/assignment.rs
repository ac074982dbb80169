//! The room that a placed gang has on its nodes, rank by rank, until its pods take it over.

use std::{ops::Range, sync::Arc};

use super::pods::{PodKey, Pods};
use crate::{
    cluster::{CardList, HostId, Ledger, Need, Occupant, ProductId},
    model::{Gang, Placement, Worker},
    placement::Fit,
};

pub struct Assignment {
    /// The gang at the size at which it is placed. Its terms may be outdated.
    pub gang: Gang,
    pub ranks: Vec<Rank>,
    /// The GPU product that the scheduler last chose for it.
    pub product: Option<ProductId>,
    /// The former room of ranks that have moved, kept because their workers may not have stopped.
    pub vacated: Vec<Occupant>,
}

pub struct Rank {
    pub host: HostId,
    pub stage: Stage,
}

pub enum Stage {
    /// It has no bound pod, so the ledger holds this need and these cards for it.
    Assigned(Arc<Fit>, CardList),
    /// The gang's copy of its pod is bound, but that pod has not been synced. The ledger holds this.
    Unseen(Box<Need>),
    /// This pod is bound, and the ledger counts it.
    Bound(PodKey),
    /// Its pod has ended or is gone, and `host` means nothing any more.
    Over,
}

impl Rank {
    pub const OVER: Self = Self {
        host: 0,
        stage: Stage::Over,
    };

    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    /// What the ledger holds for it in place of a pod.
    pub fn held(&self) -> Option<(&Need, &[u16])> {
        match &self.stage {
            Stage::Assigned(fit, cards) => Some((&fit.need, cards)),
            Stage::Unseen(need) => Some((need, &[])),
            Stage::Bound(_) | Stage::Over => None,
        }
    }

    pub fn pod(&self) -> Option<&PodKey> {
        match &self.stage {
            Stage::Bound(key) => Some(key),
            _ => None,
        }
    }
}

impl Assignment {
    pub fn new(gang: Gang, ranks: Vec<Rank>, product: Option<ProductId>) -> Self {
        Self {
            gang,
            ranks,
            product,
            vacated: Vec::new(),
        }
    }

    pub fn workers(&self) -> u32 {
        self.ranks.len() as u32
    }

    /// The number and host of each rank that is not over.
    pub fn live_ranks(&self) -> impl Iterator<Item = (u32, HostId)> {
        let live = (0..).zip(&self.ranks).filter(|(_, rank)| !rank.is_over());
        live.map(|(at, rank)| (at, rank.host))
    }

    /// What the ledger holds for some ranks, or for their pods.
    pub fn occupied<'a>(
        &'a self,
        ranks: Range<u32>,
        pods: &'a Pods,
    ) -> impl Iterator<Item = (HostId, &'a Need, &'a [u16])> {
        let some = self.ranks.iter().take(ranks.end as usize);
        some.skip(ranks.start as usize).filter_map(|rank| {
            let of_pod = || Some((&pods.occupied_by(rank.pod()?)?.1, &[][..]));
            let (need, cards) = rank.held().or_else(of_pod)?;
            Some((rank.host, need, cards))
        })
    }

    /// All that the ledger holds for it in place of pods.
    pub fn held(&self) -> impl Iterator<Item = (HostId, &Need, &[u16])> {
        let ranks = self.ranks.iter().filter_map(|rank| {
            let (need, cards) = rank.held()?;
            Some((rank.host, need, cards))
        });
        ranks.chain((self.vacated.iter()).map(|it| (it.host, &it.need, &it.cards[..])))
    }

    pub fn placement(&self, ledger: &Ledger) -> Placement {
        let workers = self.ranks.iter().map(|rank| Worker {
            node: ledger.host(rank.host).name.clone(),
            cards: (rank.held()).map_or_else(CardList::new, |(need, cards)| {
                ledger.card_indexes(rank.host, need, cards)
            }),
        });
        let product = self.product.filter(|_| self.gang.demand.wants_gpus());
        let product = product.and_then(|id| ledger.catalog.product(id));
        Placement {
            workers: workers.collect(),
            gpu_resource: product.map(|it| ledger.catalog.resource_name(it.resource).clone()),
        }
    }
}

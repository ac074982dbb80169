//! What a placed gang holds, until its pods take over or it is given up.

use super::Scheduler;
use crate::{
    Gang, Placement, Worker,
    cluster::{CardList, HostId, Need, Occupant},
    placement::Plan,
    placement::{Choice, terms_select},
};

pub struct Hold {
    /// The gang as it was placed. Its entry may since have been updated.
    pub gang: Gang,
    pub choice: Choice,
    pub ranks: Vec<Rank>,
    /// What was held for ranks that have moved, and whose workers may not have stopped yet.
    pub left: Vec<Occupant>,
}

pub struct Rank {
    pub host: HostId,
    /// Its index into [`Hold::choice`].
    pub set: u32,
    pub stage: Stage,
}

pub enum Stage {
    /// The ledger holds its need, and these cards.
    Held(CardList),
    /// Its pod is known to be bound but has not been reported, so the ledger holds this.
    Unseen(Box<Need>),
    /// Its pod is bound and counted in its stead.
    Bound,
    /// Its pod has ended or is gone, and `host` means nothing any more.
    Over,
}

impl Rank {
    /// What the ledger holds for it.
    pub fn held<'a>(&'a self, choice: &'a Choice) -> Option<(&'a Need, &'a [u16])> {
        match &self.stage {
            Stage::Held(cards) => Some((&choice[self.set as usize].need, cards)),
            Stage::Unseen(need) => Some((need, &[])),
            Stage::Bound | Stage::Over => None,
        }
    }
}

impl Scheduler {
    /// Takes what a plan found.
    pub(super) fn hold(&mut self, gang: &Gang, plan: Plan) -> (Hold, Placement) {
        let mut ranks = Vec::with_capacity(plan.hosts.len());
        let mut workers = Vec::with_capacity(plan.hosts.len());
        for (host, set) in plan.hosts.into_iter().zip(gang.demand.set_of_each_rank()) {
            let cards = self
                .cluster
                .ledger
                .take(host, &plan.choice[set].need, plan.shared);
            workers.push(Worker {
                node: self.cluster.ledger.host(host).name.clone(),
                cards: self
                    .cluster
                    .ledger
                    .card_indexes(host, &plan.choice[set].need, &cards),
            });
            let (set, stage) = (set as u32, Stage::Held(cards));
            ranks.push(Rank { host, set, stage });
        }
        let catalog = &self.cluster.ledger.catalog;
        let product = plan.choice.iter().find_map(|fit| fit.product);
        let product = product.filter(|_| gang.demand.wants_gpus());
        let product = product.and_then(|id| catalog.product(id));
        let placement = Placement {
            workers,
            gpu_resource: product.map(|p| catalog.resource_name(p.resource).clone()),
        };
        self.gang_moved(gang, false);
        let hold = Hold {
            gang: gang.clone(),
            choice: plan.choice.clone(),
            ranks,
            left: Vec::new(),
        };
        (hold, placement)
    }

    pub(super) fn release(&mut self, hold: Hold) {
        for rank in &hold.ranks {
            if let Some((need, cards)) = rank.held(&hold.choice) {
                self.vacate(rank.host, need, cards);
            }
        }
        for left in &hold.left {
            self.vacate(left.host, &left.need, &left.cards);
        }
        self.pods.disown(&hold.gang.id);
        self.gang_moved(&hold.gang, true);
    }

    /// Gives something back, and notes who may gain by it.
    pub(super) fn vacate(&mut self, host: HostId, need: &Need, cards: &[u16]) {
        self.cluster.ledger.give_back(host, need, cards);
        if self.line.has_sleepers() {
            self.freed.push(host);
            for claim in need.claims() {
                self.line.wake_for_volume(Some(claim));
            }
        }
        if self.cluster.ledger.node(host).is_none() {
            self.abandoned.push(host);
        }
    }

    /// Notes for inter-pod constraints that `moved` has come or left, and wakes whom that may help.
    pub(super) fn gang_moved(&mut self, moved: &Gang, left: bool) {
        let (namespace, mut sets) = (&moved.demand.namespace, moved.demand.sets.iter());
        let repelled = left && sets.any(|set| !set.constraints.anti_affinity.is_empty());
        self.residents.track_gang(moved, !left);
        self.pods.expect(moved, !left);
        self.line.wake_for_pod(|waiting| {
            let mut labels = moved.distinct_labels();
            repelled || labels.any(|labels| terms_select(waiting, labels, namespace, &self.cluster))
        });
    }
}

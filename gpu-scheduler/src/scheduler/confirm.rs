//! Adopts a recorded placement, and checks one again before its pods are bound.

use gpu_types::names::is_claimed;

use super::{
    Scheduler, State,
    holds::{Hold, Rank, Stage},
    pods::{self, PodKey, Role},
};
use crate::{
    Gang, Member, Placement, Reason, ReasonKind,
    cluster::{CLAIMED, CardList, Need},
    placement::{Choice, ephemeral_claims},
};

/// A claim that must be bound before a placed gang's pods are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct PendingVolumeClaim {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The node to write into its [`SELECTED_NODE`](gpu_types::cluster::Claim::SELECTED_NODE)
    /// annotation. `None` if there is nothing to do but wait.
    pub select_node: Option<String>,
}

/// How far a rank has come.
#[derive(Clone)]
pub enum Found {
    /// It must still fit.
    Unbound,
    /// The gang's copy of its pod is bound, but that has not been reported yet.
    Unseen,
    Bound(PodKey),
    Over,
}

fn lost(message: String) -> Reason {
    Reason::new(ReasonKind::PlacementLost, message)
}

impl Scheduler {
    /// The claims of a placed gang's unbound workers that are not bound yet.
    ///
    /// Claims of ephemeral volumes are known only after [`confirm`](Self::confirm) with the pods.
    /// Once none is left, confirm again: the new volumes must be in reach of the nodes.
    pub fn pending_volume_claims(&self, id: &str) -> Vec<PendingVolumeClaim> {
        let Some(State::Placed(hold)) = self.gangs.get(id).map(|entry| &entry.state) else {
            return Vec::new();
        };
        let storage = &self.cluster.storage;
        let mut pending = std::collections::BTreeMap::new();
        let ranks = hold.ranks.iter().enumerate();
        for (at, rank) in ranks.filter(|(_, rank)| matches!(rank.stage, Stage::Held(_))) {
            let named = hold.choice[rank.set as usize].need.claims().cloned();
            let pod = hold.gang.pod(at);
            let own = ephemeral_claims(&hold.gang, at);
            let claims = named
                .map(|key| (key, None))
                .chain(own.map(|key| (key, pod)));
            for (key, owner) in claims {
                // Kubernetes will not mount a namesake that is left over from another pod.
                let claim = storage.claims.get(&key).filter(|claim| {
                    owner.is_none_or(|pod| claim.owner_uid.as_deref() == Some(pod.uid()))
                });
                if claim.is_none_or(|claim| claim.volume.is_none()) {
                    let select = claim.is_some_and(|claim| storage.waits_for_node(claim));
                    let node = || self.cluster.ledger.host(rank.host).name.to_string();
                    pending.entry(key).or_insert_with(|| select.then(node));
                }
            }
        }
        let pending = pending.into_iter();
        let claims = pending.map(|((namespace, name), select_node)| PendingVolumeClaim {
            namespace,
            name,
            select_node,
        });
        claims.collect()
    }

    pub(super) fn find_pods(&self, gang: &Gang, placement: &Placement) -> Vec<Found> {
        let workers = placement.workers.iter().enumerate();
        let as_given = workers.map(|(rank, worker)| match gang.pod(rank) {
            Some(pod) if pod.has_ended => Found::Over,
            Some(pod) if pod.node_name.as_deref() == Some(&worker.node) => Found::Unseen,
            _ => Found::Unbound,
        });
        let mut found: Vec<_> = as_given.collect();
        for (key, pod) in self.pods.owned_by(&gang.id) {
            if let Some(worker) = &pod.worker
                && let Some(placed) = placement.workers.get(worker.rank)
                && *placed.node == *worker.node
                && gang
                    .pod(worker.rank)
                    .map_or(worker.role != Role::Leftover, |ours| {
                        pod.uid == ours.uid
                            && **key == pods::key(&gang.demand.namespace, &ours.name)
                    })
            {
                let found = &mut found[worker.rank];
                match pod.occupies {
                    Some(_) => *found = Found::Bound(key.clone()),
                    None if matches!(found, Found::Bound(_)) => {}
                    None => *found = Found::Over,
                }
            }
        }
        found
    }

    pub(super) fn adopt(
        &mut self,
        gang: &Gang,
        placement: &Placement,
        found: Vec<Found>,
    ) -> Result<Hold, Reason> {
        let (placed, workers) = (placement.workers.len(), gang.demand.workers());
        if placed != workers as usize {
            return Err(lost(format!("{placed} workers were placed, not {workers}")));
        }
        let sets = gang.demand.set_of_each_rank();
        let mut ranks = Vec::with_capacity(placed);
        for (at, (set, worker)) in sets.zip(&placement.workers).enumerate() {
            let (node, host) = (&worker.node, self.cluster.ledger.id(&worker.node));
            let host = host.filter(|host| self.cluster.ledger.node(*host).is_some());
            let elsewhere = gang.pod(at).and_then(|pod| pod.node_name.as_deref());
            let (host, stage) = match (&found[at], host, elsewhere) {
                (Found::Over, ..) => (0, Stage::Over),
                (_, None, _) => {
                    return Err(lost(format!("{node}, the node of worker {at}, is gone")));
                }
                (Found::Unbound, _, Some(other)) => {
                    return Err(lost(format!("worker {at} is bound to {other}, not {node}")));
                }
                (_, Some(host), _) => (host, Stage::Bound),
            };
            let set = set as u32;
            ranks.push(Rank { host, set, stage });
        }

        // What is bound stays, whatever has become of its node's labels or of its volumes.
        let unbound = |at: &usize| matches!(found[*at], Found::Unbound);
        let unbound: Vec<_> = (0..placed).filter(unbound).collect();
        let choice = match unbound.first() {
            Some(first) => {
                let with_gpus =
                    |at: &&usize| gang.demand.sets[ranks[**at].set as usize].wants_gpus();
                let rank = &ranks[*unbound.iter().find(with_gpus).unwrap_or(first)];
                let choice = self.choice_for(gang, placement, rank)?;
                self.recheck(gang, &choice, &ranks, &unbound)?;
                choice
            }
            None => Choice::new(),
        };
        for (at, (rank, found)) in ranks.iter_mut().zip(found).enumerate() {
            match (found, gang.pod(at)) {
                (Found::Unbound, _) if self.allocated_claim(gang, at).is_some() => {
                    let need = &choice[rank.set as usize].need;
                    self.cluster.ledger.retake(rank.host, need, CLAIMED);
                    rank.stage = Stage::Held(CardList::from_slice(CLAIMED));
                }
                (Found::Unbound, _) => {
                    let need = &choice[rank.set as usize].need;
                    let shared = self
                        .cluster
                        .ledger
                        .host(rank.host)
                        .tightest_part(need.cards);
                    rank.stage = Stage::Held(self.cluster.ledger.take(rank.host, need, shared));
                }
                (Found::Unseen, Some(pod)) => {
                    let need = Need::of_member(
                        &gang.demand.namespace,
                        pod,
                        &mut self.cluster.ledger.catalog,
                    );
                    self.cluster.ledger.take(rank.host, &need, None);
                    rank.stage = Stage::Unseen(Box::new(need));
                }
                (Found::Bound(key), _) => self.pods.set_role(&key, Role::Serving),
                _ => {}
            }
        }
        self.gang_moved(gang, false);
        let gang = gang.clone();
        Ok(Hold {
            gang,
            choice,
            ranks,
            left: Vec::new(),
        })
    }

    /// The way to run the gang on the GPUs of one rank's host.
    fn choice_for(
        &mut self,
        gang: &Gang,
        placement: &Placement,
        rank: &Rank,
    ) -> Result<Choice, Reason> {
        let request = self.new_request(&gang.demand)?;
        let (catalog, host) = (
            &self.cluster.ledger.catalog,
            self.cluster.ledger.host(rank.host),
        );
        let (set, name) = (rank.set as usize, &host.name);
        let offers = |id| id == host.supply.whole || host.supply.pieces.contains(&id);
        let resource = |choice: &Choice| {
            let product = choice[set]
                .product
                .filter(|_| gang.demand.sets[set].wants_gpus());
            Some(catalog.resource_name(catalog.product(product?)?.resource))
        };
        let is_recorded = |choice: &Choice| {
            resource(choice).is_none_or(|it| placement.gpu_resource.as_ref() == Some(it))
        };
        let offered = request
            .choices()
            .filter(|it| it[set].product.is_none_or(offers));
        let choice = offered.min_by_key(|choice| !is_recorded(choice));
        let choice =
            choice.ok_or_else(|| lost(format!("{name} has no GPUs that the job accepts")))?;
        if let Some(resource) = resource(choice) {
            let sets = gang.demand.set_of_each_rank().enumerate();
            let mut with_gpus = sets.filter(|(_, set)| gang.demand.sets[*set].wants_gpus());
            let asks = |pod: &Member| match is_claimed(resource) {
                true => pod.has_own_claim(),
                false => pod.requests.other(resource) > 0,
            };
            if !is_recorded(choice) || !with_gpus.all(|(rank, _)| gang.pod(rank).is_none_or(asks)) {
                return Err(lost(format!(
                    "{name} offers its GPUs as {resource}, unlike the pods"
                )));
            }
        }
        if self.last_choice != *choice {
            self.last_choice.clone_from(choice);
        }
        Ok(self.last_choice.clone())
    }

    /// Whether the `unbound` ranks fit their nodes, each beside those before it.
    fn recheck(
        &mut self,
        gang: &Gang,
        choice: &Choice,
        ranks: &[Rank],
        unbound: &[usize],
    ) -> Result<(), Reason> {
        // The devices of a rank whose claim is allocated are taken already, by that claim.
        let mut claimed = crate::Set::default();
        for &at in unbound {
            let host = self.cluster.ledger.host(ranks[at].host);
            if let Some(claim) = self.allocated_claim(gang, at) {
                if !host.devices.as_ref().is_some_and(|it| it.is_sound(&claim)) {
                    return Err(lost(format!(
                        "a GPU of worker {at} on {} is gone, or another claim was given it too",
                        host.name
                    )));
                }
                claimed.insert(at);
            }
        }
        let ranks = Vec::from_iter(unbound.iter().map(|at| (*at, ranks[*at].host)));
        let affinity = self.affinity(gang);
        self.placer.check(
            gang,
            choice,
            &ranks,
            |at| claimed.contains(&at),
            affinity,
            &mut self.cluster,
        )
    }
}

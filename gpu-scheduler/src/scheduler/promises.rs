//! The places that are kept for waiting gangs, and how they are recorded and restored.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use smallvec::SmallVec;

use super::{
    Scheduler, claimants::Claim, effort::Effort, line::Turn, reservation::Reservation, view::Time,
};
use crate::{
    GangId, Nomination, NominationKind, Order,
    cluster::{Cluster, HostId, Need, ProductId},
    model::Demand,
    placement::{Choice, Placer, Request, When},
    scheduler::what_if::WhatIf,
};

/// Where a waiting gang is to go.
pub struct Place {
    /// Valid for [`Promises::epoch`].
    pub choice: Choice,
    /// By rank.
    pub hosts: Vec<HostId>,
    /// The set of each worker on each host.
    pub by_host: BTreeMap<HostId, SmallVec<[u32; 2]>>,
}

/// What tells a choice from the others of its request.
pub fn product_of(choice: &Choice) -> Option<ProductId> {
    choice.iter().find_map(|fit| fit.product)
}

impl Place {
    /// `choice` may be one of those that a request narrows by soft preferences. They are dropped.
    pub fn new(demand: &Demand, request: &Request, choice: &Choice, hosts: Vec<HostId>) -> Self {
        let mut by_host = BTreeMap::<_, SmallVec<_>>::new();
        for (host, set) in hosts.iter().zip(demand.set_of_each_rank()) {
            by_host.entry(*host).or_default().push(set as u32);
        }
        let choice = same_way(request, choice).unwrap_or(choice).clone();
        Self {
            choice,
            hosts,
            by_host,
        }
    }

    pub fn needs_on(&self, host: HostId) -> impl Iterator<Item = &Need> {
        let sets = self.by_host.get(&host).into_iter().flatten();
        sets.map(|set| &self.choice[*set as usize].need)
    }

    /// Takes what its workers need of one host, and says whether they all fitted.
    pub fn settle_on(
        &self,
        host: HostId,
        what_if: &mut WhatIf,
        cluster: &mut Cluster,
        placer: &Placer,
    ) -> bool {
        let mut fitted = true;
        for set in self.by_host.get(&host).into_iter().flatten() {
            let fit = &self.choice[*set as usize];
            fitted &= placer.accepts(fit, host, cluster);
            what_if.take(host, &fit.need, &mut cluster.ledger);
        }
        fitted
    }
}

/// The choice of a request that runs on the same GPUs as another.
pub fn same_way<'a>(request: &'a Request, other: &Choice) -> Option<&'a Choice> {
    let same = |choice: &&Choice| product_of(choice).is_none_or(|it| Some(it) == product_of(other));
    request.choices().find(same)
}

#[derive(Default)]
pub struct Promises {
    pub holds: BTreeMap<GangId, Claim>,
    /// The claimants of each host. No list is empty.
    pub by_host: BTreeMap<HostId, Vec<GangId>>,
    /// The claimants that have all their room.
    pub ready: BTreeMap<Turn, GangId>,
    pub deadlines: BTreeSet<(Duration, GangId)>,
    pub reservation: Option<Reservation>,
    /// For the searches for a place to reserve, so that those for victims cannot crowd them out.
    pub effort: Effort,
    /// No better place for the reservation is sought before this.
    pub rests_until: Duration,
    /// The epoch that the places' choices are valid for.
    epoch: u64,
    /// Whose promise has changed since the last decision.
    pub changed: BTreeSet<GangId>,
    /// The claimants whose place was found in the present decision, and so needs no check.
    pub just_found: crate::Set<GangId>,
    /// Whether a promise has given up room in the present round.
    pub moved: bool,
}

impl Promises {
    pub fn places_on(&self, host: HostId) -> impl Iterator<Item = (&GangId, &Place)> {
        let claimants = self.by_host.get(&host).into_iter().flatten();
        claimants.map(|id| (id, &self.holds[id].place))
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.deadlines.first().map(|deadline| deadline.0)
    }

    /// To be called when what is on these hosts, or when it ends, has changed.
    pub fn run_changed(&mut self, hosts: &[HostId]) {
        if let Some(reservation) = &mut self.reservation {
            reservation.doubt(hosts);
        }
    }
}

impl Scheduler {
    /// The place that is kept for a waiting gang, if any.
    pub fn nomination(&self, id: &str) -> Option<Nomination> {
        let (kind, place, victims) = match (self.promises.holds.get(id), self.reservation_of(id)) {
            (Some(hold), _) => (
                NominationKind::Preemption,
                &hold.place,
                hold.victims.clone(),
            ),
            (_, reservation) => (NominationKind::Reservation, &reservation?.place, Vec::new()),
        };
        Some(Nomination {
            kind,
            nodes: place
                .hosts
                .iter()
                .map(|host| self.cluster.ledger.host(*host).name.clone())
                .collect(),
            victims,
            start: self.expected_start(id),
        })
    }

    /// When a waiting gang starts at the latest, if it has a [`promise`](Self::promise) that says.
    pub fn expected_start(&self, id: &str) -> Option<Duration> {
        match self.promises.holds.get(id) {
            Some(hold) => Some(hold.start),
            None => self.reservation_of(id)?.start,
        }
    }

    /// The names of the nodes that are held or reserved for waiting gangs, in order.
    pub fn nominated_nodes(&self) -> Vec<Arc<str>> {
        let names = self
            .promised_hosts()
            .map(|host| self.cluster.ledger.host(host).name.clone());
        Vec::from_iter(BTreeSet::from_iter(names))
    }

    /// Takes up a promise that was recorded before a restart, and says whether it still holds.
    ///
    /// Call it once the nodes, pods, queues and placed gangs are known and this gang has been
    /// submitted. The victims that still run are told to stop again.
    pub fn restore_promise(&mut self, id: &str, promise: &Nomination, now: Duration) -> bool {
        self.now = now;
        self.settle_queues();
        let Some(applicant) = self.applicant(id) else {
            return false;
        };
        let (demand, request) = (&applicant.gang.demand, self.request(applicant.key.class));
        let hosts: Option<Vec<_>> = promise
            .nodes
            .iter()
            .map(|node| self.cluster.ledger.id(node))
            .collect();
        let hosts = hosts.filter(|hosts| hosts.len() == demand.workers() as usize);
        let (Ok(request), Some(hosts)) = (request, hosts) else {
            return false;
        };
        self.renew_promises();
        let suits = |choice: &&Choice| {
            let mut workers = hosts.iter().zip(demand.set_of_each_rank());
            workers.all(|(host, set)| {
                self.placer
                    .slots(&choice[set], *host, When::Idle, &self.cluster)
                    > 0
            })
        };
        let Some(choice) = request.choices().find(suits) else {
            return false;
        };
        let place = Place::new(demand, &request, choice, hosts);
        match promise.kind {
            NominationKind::Preemption => self.restore_hold(&applicant, place, &promise.victims),
            NominationKind::Reservation
                if self.settings.order == Order::Backfill
                    && self.promises.reservation.is_none() =>
            {
                self.show(Time::Now);
                self.make_reservation(&applicant, place, promise.start);
                // If the place will not do, the gang is still the one that gets another.
                self.tend_reservation();
            }
            NominationKind::Reservation => {}
        }
        self.show(Time::Now);
        self.promises.holds.contains_key(id) || self.reservation_of(id).is_some()
    }

    pub(super) fn reservation_of(&self, id: &str) -> Option<&Reservation> {
        self.promises
            .reservation
            .as_ref()
            .filter(|it| *it.id == *id)
    }

    /// With repeats.
    pub(super) fn promised_hosts(&self) -> impl Iterator<Item = HostId> {
        let reserved = self
            .promises
            .reservation
            .iter()
            .flat_map(|it| it.place.by_host.keys());
        self.promises.by_host.keys().chain(reserved).copied()
    }

    /// Makes the places' choices valid again after a new epoch. It invalidates no request.
    pub(super) fn renew_promises(&mut self) {
        if std::mem::replace(&mut self.promises.epoch, self.placer.epoch()) == self.placer.epoch() {
            return;
        }
        let promises = &mut self.promises;
        let holds = promises
            .holds
            .iter_mut()
            .map(|(id, hold)| (id, &mut hold.place));
        let reserved = promises
            .reservation
            .iter_mut()
            .map(|it| (&it.id, &mut it.place));
        let mut lost = Vec::new();
        for (id, place) in holds.chain(reserved) {
            let request = self
                .placer
                .request(&self.gangs[id].gang.demand, &mut self.cluster);
            match request
                .as_ref()
                .ok()
                .and_then(|it| same_way(it, &place.choice))
            {
                Some(choice) => place.choice = choice.clone(),
                None => lost.push(id.clone()),
            }
        }
        for id in lost {
            match self.reservation_of(&id) {
                Some(_) => self.drop_reservation(),
                None => self.give_up_hold(&id),
            }
        }
    }

    /// Charges the promises to a tree that has been built anew.
    pub(super) fn recharge_promises(&mut self) {
        let price = |id: &GangId, place: &Place| {
            self.tree.columns.price(
                &self.gangs[id].gang.demand,
                &place.choice,
                &self.cluster.ledger,
            )
        };
        for (id, hold) in &mut self.promises.holds {
            hold.charge = price(id, &hold.place);
        }
        if let Some(reservation) = &mut self.promises.reservation {
            reservation.charge = price(&reservation.id, &reservation.place);
            reservation.doubt(&[]);
        }
        self.promises
            .holds
            .values()
            .for_each(|hold| hold.book(&mut self.tree, true));
    }
}

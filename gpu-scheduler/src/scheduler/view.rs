//! Makes the ledger show the cluster as it is now, or as it will be soon.
//!
//! *Now*, each host that is held for a claimant carries a fence: as much of its free room as the
//! claimant needs beyond what is leaving. *Soon*, the workers that are leaving have gone and the
//! claimants have come. Between decisions the ledger shows now.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Scheduler, pods::Role, residents::Who};
use crate::{
    Gang, GangId, Map,
    cluster::{CardList, Free, HostId, Occupant},
    placement::Plan,
    scheduler::what_if::WhatIf,
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Time {
    #[default]
    Now,
    Soon,
}

#[derive(Default)]
pub struct View {
    time: Time,
    /// Each with the thousandths of cards that it has taken.
    fences: BTreeMap<HostId, (Occupant, u64)>,
    /// The sum of those.
    pub fenced_thousandths: u64,
    foreseen: BTreeMap<HostId, WhatIf>,
    /// The hosts that do not show `time`.
    stale: BTreeSet<HostId>,
    /// The gangs that an open what-if has lifted, each with its lowest lifted rank.
    pub lifted: Map<GangId, u32>,
    /// The end of the ledger's journal after the last decision.
    pub seen: u64,
}

impl Scheduler {
    /// Takes in which hosts have changed since the last decision.
    pub(super) fn notice_changes(&mut self) {
        if self.view.seen == self.cluster.ledger.journal.end() {
            return;
        }
        self.effort.due = true;
        let mut hosts = match self.cluster.ledger.journal.since(self.view.seen) {
            Some(changed) => changed.to_vec(),
            None => self.promised_hosts().collect(),
        };
        hosts.sort_unstable();
        hosts.dedup();
        hosts.into_iter().for_each(|host| self.touch(host));
    }

    /// To be called when what is on a host, leaves it or is promised there has changed.
    pub(super) fn touch(&mut self, host: HostId) {
        self.promises.run_changed(&[host]);
        let view = &mut self.view;
        if view.time == Time::Soon
            || self.promises.by_host.contains_key(&host)
            || view.fences.contains_key(&host)
        {
            view.stale.insert(host);
        }
    }

    /// Makes a host show only what really occupies it, until the next [`show`](Self::show).
    pub(super) fn bare(&mut self, host: HostId) {
        self.touch(host);
        if let Some((fence, thousandths)) = self.view.fences.remove(&host) {
            fence.lift(&mut self.cluster.ledger);
            self.view.fenced_thousandths -= thousandths;
        }
        if let Some(what_if) = self.view.foreseen.remove(&host) {
            what_if.undo(&mut self.cluster.ledger);
        }
    }

    pub(super) fn show(&mut self, time: Time) {
        let view = &mut self.view;
        if std::mem::replace(&mut view.time, time) != time {
            view.stale
                .extend(view.foreseen.keys().chain(self.promises.by_host.keys()));
            if time == Time::Soon {
                view.stale.extend(self.departures.hosts());
                self.effort.spend(view.stale.len());
            }
        }
        self.renew_promises();
        while let Some(&host) = self.view.stale.first() {
            let was_fenced = self
                .view
                .fences
                .get(&host)
                .map(|(fence, _)| fence.need.clone());
            self.bare(host);
            self.view.stale.remove(&host);
            let (broken, what_if) = match time {
                Time::Now => (self.fence(host), None),
                Time::Soon => {
                    let mut what_if = WhatIf::default();
                    (self.foresee(host, None, &mut what_if), Some(what_if))
                }
            };
            self.view
                .foreseen
                .extend(what_if.map(|what_if| (host, what_if)));
            let fence = self.view.fences.get(&host).map(|(fence, _)| &fence.need);
            if time == Time::Now && was_fenced.is_some_and(|was| Some(&was) != fence) {
                self.freed.push(host);
            }
            broken.iter().for_each(|id| self.give_up_hold(id));
        }
    }

    /// Fences a bare host, and notes which of its claimants have their room. Returns those whose
    /// room will not come.
    fn fence(&mut self, host: HostId) -> Vec<GangId> {
        if !self.promises.by_host.contains_key(&host) {
            return Vec::new();
        }
        self.note_room(host);
        let needs = self
            .promises
            .places_on(host)
            .flat_map(|(_, place)| place.needs_on(host));
        let free = Free::of(host, needs, &self.cluster.ledger);
        let mut claimants = self.promises.by_host[&host].iter();
        if free.is_nothing() && claimants.all(|id| self.promises.just_found.contains(id)) {
            return Vec::new();
        }
        let mut what_if = WhatIf::default();
        let broken = self.foresee(host, None, &mut what_if);
        let need = free.lost(host, &mut self.cluster.ledger);
        what_if.undo(&mut self.cluster.ledger);
        if let Some(need) = need {
            let before = self.cluster.ledger.gpus().allocated_thousandths;
            let fence = Occupant::arrive(host, need, &mut self.cluster.ledger);
            let thousandths = self
                .cluster
                .ledger
                .gpus()
                .allocated_thousandths
                .saturating_sub(before);
            self.view.fenced_thousandths += thousandths;
            self.view.fences.insert(host, (fence, thousandths));
        }
        broken
    }

    /// Moves a bare host on in time: those that are leaving go, and so do those that end by
    /// `until`; then its claimants come. Returns the claimants that did not fit.
    ///
    /// With `Duration::MAX`, all gangs but services end, claimants too.
    pub(super) fn foresee(
        &mut self,
        host: HostId,
        until: Option<Duration>,
        what_if: &mut WhatIf,
    ) -> Vec<GangId> {
        let mut gone = Vec::new();
        for (id, rank) in self.runs.on_host(host) {
            let entry = &self.gangs[id];
            let Some(run) = &entry.run else { continue };
            let goes = match run.filed.as_ref().and_then(|filed| filed.end) {
                _ if *rank >= run.kept => self.departures.end(id, self.now).is_some(),
                Some(end) => until.is_some_and(|until| end <= until),
                None => until == Some(Duration::MAX) && !entry.gang.terms.service,
            };
            if goes {
                gone.extend(
                    self.occupants(id, *rank..rank + 1)
                        .into_iter()
                        .filter(|it| it.host == host),
                );
            }
        }
        gone.extend(self.leftovers(host).map(|(need, _)| Occupant {
            host,
            need: need.clone(),
            cards: CardList::new(),
        }));
        gone.into_iter()
            .for_each(|occupant| what_if.lift(occupant, &mut self.cluster.ledger));
        let stays = |id: &GangId| until != Some(Duration::MAX) || self.gangs[id].gang.terms.service;
        let places = self.promises.places_on(host).filter(|(id, _)| stays(id));
        let broken = places
            .filter(|(_, place)| !place.settle_on(host, what_if, &mut self.cluster, &self.placer));
        broken.map(|(id, _)| id.clone()).collect()
    }

    /// The pods that gangs have left behind on a host and that are counted on to go, and by when.
    fn leftovers(&self, host: HostId) -> impl Iterator<Item = (&crate::cluster::Need, Duration)> {
        let keys = self
            .pods
            .by_host
            .get(&host)
            .filter(|_| self.departures.any());
        keys.into_iter().flatten().filter_map(|key| {
            let pod = &self.pods.by_key[key];
            let worker = pod.worker.as_ref().filter(|it| it.role == Role::Leftover)?;
            Some((
                &pod.occupies.as_ref()?.1,
                self.departures.end(&worker.owner, self.now)?,
            ))
        })
    }

    /// When all that is leaving these hosts should be gone. Not before now.
    pub(super) fn cleared_at(&self, hosts: impl Iterator<Item = HostId>) -> Duration {
        let ends = hosts.flat_map(|host| {
            let ranks = self.runs.on_host(host).iter();
            let ranks =
                ranks.filter(|(id, rank)| self.run(id).is_some_and(|run| *rank >= run.kept));
            let ranks = ranks.filter_map(|(id, _)| self.departures.end(id, self.now));
            ranks.chain(self.leftovers(host).map(|(_, end)| end))
        });
        ends.fold(self.now, Duration::max)
    }

    /// Asks something of a host that shows only what really occupies it, and undoes the what-if.
    pub(super) fn on_bare_host<T>(
        &mut self,
        host: HostId,
        ask: impl FnOnce(&mut Self, &mut WhatIf) -> T,
    ) -> T {
        debug_assert!(self.view.time == Time::Now);
        let fence = self.view.fences.get(&host).map(|(fence, _)| fence.clone());
        let mut what_if = WhatIf::default();
        fence
            .into_iter()
            .for_each(|fence| what_if.lift(fence, &mut self.cluster.ledger));
        let answer = ask(self, &mut what_if);
        what_if.undo(&mut self.cluster.ledger);
        answer
    }

    /// The hosts on which a plan would harm a hold or, if its gang is `barred`, the reservation.
    /// `fenced` says that the plan was found with the reservation's fences up.
    pub(super) fn harmed(
        &mut self,
        gang: &Gang,
        plan: &Plan,
        barred: bool,
        fenced: bool,
    ) -> Vec<HostId> {
        let reservation = self.promises.reservation.as_ref().filter(|_| barred);
        // A place that drains has no room to spare, but only cards can slip through its fences.
        let reservation =
            reservation.filter(|it| it.start.is_some() || !fenced || gang.demand.wants_gpus());
        if reservation.is_none() && self.promises.by_host.is_empty() {
            return Vec::new();
        }
        let mut promised = BTreeMap::<_, Vec<_>>::new();
        for (host, set) in plan.hosts.iter().zip(gang.demand.set_of_each_rank()) {
            let reserved = reservation.is_some_and(|it| it.place.by_host.contains_key(host));
            if reserved || self.promises.by_host.contains_key(host) {
                promised.entry((*host, reserved)).or_default().push(set);
            }
        }
        let harmed = promised
            .into_iter()
            .filter(|&((host, reserved), ref sets)| {
                let arrive = |this: &mut Self, what_if: &mut WhatIf| {
                    for set in sets {
                        let need = plan.choice[*set].need.clone();
                        what_if.take_shared(host, need, plan.shared, &mut this.cluster.ledger);
                    }
                };
                let held = self.promises.by_host.contains_key(&host);
                held && self.on_bare_host(host, |this, what_if| {
                    arrive(this, what_if);
                    !this.foresee(host, None, what_if).is_empty()
                }) || reserved
                    && self.on_bare_host(host, |this, what_if| {
                        arrive(this, what_if);
                        !this.reservation_fits(host, false, what_if)
                    })
            });
        harmed.map(|((host, _), _)| host).collect()
    }

    /// Whether inter-pod terms are to overlook a resident, because the ledger shows it gone.
    pub(super) fn is_lifted(&self, who: &Who) -> bool {
        let soon = self.view.time == Time::Soon;
        if !soon {
            return false;
        }
        let (id, rank, leftover) = match who {
            Who::Gang(id) => (id, 0, false),
            Who::Pod(key) => match self
                .pods
                .by_key
                .get(key)
                .and_then(|pod| pod.worker.as_ref())
            {
                Some(worker) => (
                    &worker.owner,
                    worker.rank as u32,
                    worker.role == Role::Leftover,
                ),
                None => return false,
            },
        };
        let leaves = leftover || self.run(id).is_some_and(|run| rank >= run.kept);
        match leaves {
            true => self.departures.end(id, self.now).is_some(),
            false => self
                .view
                .lifted
                .get(id)
                .is_some_and(|lowest| rank >= *lowest),
        }
    }
}

//! Gangs for which room is being freed: from the orders to their victims until they start.

use std::{collections::BTreeSet, time::Duration};

use super::{
    Scheduler, State,
    decide::Decisions,
    departures::PATIENCE,
    groups::Key,
    promises::{Place, same_way},
    serve::Applicant,
    view::Time,
};
use crate::{
    Gang, GangId, Stop,
    cluster::HostId,
    placement::Choice,
    placement::Plan,
    quota::{Amounts, Book, Tree},
    scheduler::what_if::WhatIf,
};

/// How many claimants look for other room after a change.
const MOST_DIVERTED: usize = 8;

/// The room and the quota that are held for a claimant.
pub struct Claim {
    pub place: Place,
    /// Its class is not kept.
    pub key: Key,
    pub charge: Amounts,
    /// Each with the number of workers that it keeps.
    pub victims: Vec<(GangId, u32)>,
    /// When their grace periods have ended.
    pub start: Duration,
    /// The hosts where its room is not free yet.
    pending: BTreeSet<HostId>,
}

impl Claim {
    pub fn book(&self, tree: &mut Tree, charged: bool) {
        let shielded = self.key.firm.then_some(Book::Shielded);
        for book in [Book::Used, Book::Claimed].into_iter().chain(shielded) {
            match charged {
                true => tree.add(book, self.key.queue, &self.charge),
                false => tree.subtract(book, self.key.queue, &self.charge),
            }
        }
    }
}

impl Scheduler {
    /// Tells the victims to stop, and holds a place for the applicant.
    pub(super) fn claim(
        &mut self,
        applicant: &Applicant,
        place: Place,
        mut victims: Vec<(GangId, u32)>,
    ) {
        let Applicant { gang, key, .. } = applicant;
        // A gang that no one has heard of yet simply goes back into the line.
        victims.retain(|(victim, keep)| {
            let Some(run) = self.run(victim) else {
                return true;
            };
            if run.provisional {
                run.hosts
                    .clone()
                    .into_iter()
                    .for_each(|host| self.bare(host));
                self.set_aside(victim);
                self.recalled.push(victim.clone());
                return false;
            }
            self.displace(victim, *keep, applicant);
            true
        });
        self.time_departures();
        self.set_aside(&gang.id);
        let ends = victims
            .iter()
            .filter_map(|(id, _)| self.departures.end(id, self.now));
        let claim = Claim {
            start: ends.fold(
                self.cleared_at(place.by_host.keys().copied()),
                Duration::max,
            ),
            charge: self
                .tree
                .columns
                .price(&gang.demand, &place.choice, &self.cluster.ledger),
            pending: place.by_host.keys().copied().collect(),
            key: *key,
            place,
            victims,
        };
        claim.book(&mut self.tree, true);
        for &host in claim.place.by_host.keys() {
            self.promises
                .by_host
                .entry(host)
                .or_default()
                .push(gang.id.clone());
            self.touch(host);
        }
        let promises = &mut self.promises;
        promises
            .deadlines
            .insert((claim.start.saturating_add(PATIENCE), gang.id.clone()));
        promises.holds.insert(gang.id.clone(), claim);
        promises.changed.insert(gang.id.clone());
        self.untold.insert(gang.id.clone());
        if let Some(entry) = self.gangs.get_mut(&gang.id) {
            entry.state = State::Claiming;
        }
    }

    fn displace(&mut self, victim: &GangId, keep: u32, Applicant { gang, key, .. }: &Applicant) {
        let Some(run) = self.run(victim).filter(|run| keep < run.kept) else {
            return;
        };
        let (by, reclaimed) = (self.name_of(&gang.id), run.queue != key.queue);
        let verb = match keep {
            0 => "preempted".into(),
            keep => format!("shrunk to {keep} of {} workers", run.hosts.len()),
        };
        let message = match reclaimed {
            true => format!(
                "{verb} by {by} of queue {}, which reclaimed what queue {} had borrowed",
                self.tree[key.queue].name, self.tree[run.queue].name
            ),
            false => format!(
                "{verb} by {by}, which has the higher priority {}",
                key.priority
            ),
        };
        let (by, message) = (gang.id.clone(), message.into());
        self.order_stop(
            victim,
            Stop::Preempted {
                by,
                reclaimed,
                keep,
                message,
            },
            keep,
        );
    }

    /// Takes up a recorded hold. It is dropped again if its room will not come.
    pub(super) fn restore_hold(
        &mut self,
        applicant: &Applicant,
        place: Place,
        recorded: &[(GangId, u32)],
    ) {
        let charge =
            self.tree
                .columns
                .price(&applicant.gang.demand, &place.choice, &self.cluster.ledger);
        let ask = applicant.key.ask(&charge);
        // A victim may have been stopped and placed again since. Only if it is in the way is it the same.
        let is_in_the_way = |run: &super::running::Run| {
            let refusal = self.tree.refusal_soon(ask);
            let has_quota =
                refusal.is_some_and(|it| self.tree.path(run.queue).any(|at| at == it.by));
            !run.shielded
                && (has_quota
                    || run
                        .hosts
                        .iter()
                        .any(|host| place.by_host.contains_key(host)))
        };
        let mut victims = recorded.to_vec();
        victims.retain(|(id, _)| self.run(id).is_none_or(is_in_the_way));
        let running = victims
            .iter()
            .filter(|(id, _)| self.run(id).is_some_and(|run| run.stop.is_none()));
        let running = Vec::from_iter(running.map(|(id, _)| id.clone()));
        for (id, _) in &victims {
            let pods = self
                .pods
                .owned_by(id)
                .filter_map(|(_, pod)| pod.occupies.as_ref());
            let hosts = Vec::from_iter(pods.map(|(host, _)| *host));
            if self.run(id).is_none()
                && self.departures.charge(id).is_none()
                && self.has_leftovers(id)
            {
                let grace = self.gangs.get(id).map(|entry| entry.gang.terms.grace);
                let (queue, grace) = (applicant.key.queue, grace.unwrap_or_default());
                self.depart(id, queue, &Amounts::default(), &hosts, grace);
            }
        }
        let id = &applicant.gang.id;
        self.claim(applicant, place, victims);
        self.show(Time::Now);
        if let Some(claim) = self.promises.holds.get(id) {
            claim.book(&mut self.tree, false);
            let refused = self.tree.refusal_soon(ask).is_some();
            claim.book(&mut self.tree, true);
            if !refused {
                return;
            }
            self.give_up_hold(id);
        }
        for victim in running {
            self.spare(&victim, Duration::ZERO);
        }
    }

    /// Notes which claimants of a bare host could start there now.
    pub(super) fn note_room(&mut self, host: HostId) {
        let promises = &mut self.promises;
        for id in promises.by_host.get(&host).into_iter().flatten() {
            let Some(claim) = promises.holds.get_mut(id) else {
                continue;
            };
            let mut what_if = WhatIf::default();
            // Most often not even one worker fits, and nothing has to be tried.
            let place = &claim.place;
            let mut fits = place.by_host[&host]
                .iter()
                .map(|set| &place.choice[*set as usize]);
            match fits.all(|fit| self.placer.accepts(fit, host, &self.cluster))
                && place.settle_on(host, &mut what_if, &mut self.cluster, &self.placer)
            {
                true => claim.pending.remove(&host),
                false => claim.pending.insert(host),
            };
            what_if.undo(&mut self.cluster.ledger);
            match claim.pending.is_empty() {
                true => promises.ready.insert(self.gangs[id].turn, id.clone()),
                false => promises.ready.remove(&self.gangs[id].turn),
            };
        }
    }

    /// Starts the claimants whose room and quota are free.
    pub(super) fn start_claimants(&mut self, decisions: &mut Decisions) {
        for (turn, id) in self.promises.ready.clone() {
            // One that has started may have taken room that another counted as free.
            self.show(Time::Now);
            let claim = self.promises.holds.get(&id);
            let Some(claim) = claim.filter(|_| self.promises.ready.contains_key(&turn)) else {
                continue;
            };
            let started =
                self.tree.may_collect(claim.key.ask(&claim.charge)) && self.collect(&id, decisions);
            if !started && !self.departures.any() {
                self.give_up_hold(&id);
            }
        }
        // Those that would wait longest, but not for a hold that has only just been made.
        let waiting = self.promises.deadlines.iter().rev().map(|(_, id)| id);
        let waiting = waiting
            .take(MOST_DIVERTED)
            .filter(|id| !self.promises.changed.contains(*id));
        for id in Vec::from_iter(waiting.filter(|_| self.effort.due).cloned()) {
            self.divert(&id, decisions);
        }
        self.show(Time::Now);
    }

    /// Starts a claimant in room that has come free outside its hold, if there is enough.
    fn divert(&mut self, id: &GangId, decisions: &mut Decisions) -> Option<()> {
        let gang = self.gangs.get(id)?.gang.clone();
        let request = self.new_request(&gang.demand).ok()?;
        self.show(Time::Now);
        let claim = self.promises.holds.get(id)?;
        self.tree
            .may_collect(claim.key.ask(&claim.charge))
            .then_some(())?;
        let (queue, columns) = (claim.key.queue, &self.tree.columns);
        let request = request
            .only(|it| columns.price(&gang.demand, it, &self.cluster.ledger) == claim.charge)?;
        let barred = self.promises.reservation.is_some();
        let plan = self.find(&gang, &request, barred).ok()?;
        let placement = self.start(id, queue, plan);
        decisions.placed.push((id.clone(), placement));
        Some(())
    }

    /// Starts a claimant in its place, if all that a placement needs holds there now.
    fn collect(&mut self, id: &GangId, decisions: &mut Decisions) -> bool {
        let gang = self.gangs[id].gang.clone();
        let Ok(request) = self.new_request(&gang.demand) else {
            return false;
        };
        let claim = &self.promises.holds[id];
        let (queue, hosts) = (claim.key.queue, claim.place.hosts.clone());
        let Some(choice) = same_way(&request, &claim.place.choice) else {
            return false;
        };
        hosts.iter().for_each(|host| self.bare(*host));
        if !self.takes(&gang, choice, &hosts) {
            return false;
        }
        let shared = self
            .cluster
            .ledger
            .host(hosts[0])
            .tightest_part(choice[0].need.cards);
        let placement = self.start(
            id,
            queue,
            Plan {
                choice,
                hosts,
                shared,
            },
        );
        decisions.placed.push((id.clone(), placement));
        true
    }

    /// Whether these hosts take a gang's ranks now.
    fn takes(&mut self, gang: &Gang, choice: &Choice, hosts: &[HostId]) -> bool {
        let (affinity, ranks) = (
            self.affinity(gang),
            Vec::from_iter(hosts.iter().copied().enumerate()),
        );
        self.placer
            .check(gang, choice, &ranks, |_| false, affinity, &mut self.cluster)
            .is_ok()
    }

    /// Frees what is held for a claimant, whose state the caller changes.
    pub(super) fn drop_hold(&mut self, id: &GangId) {
        let Some(claim) = self.promises.holds.remove(id) else {
            return;
        };
        claim.book(&mut self.tree, false);
        for &host in claim.place.by_host.keys() {
            self.touch(host);
            let claimants = self.promises.by_host.entry(host).or_default();
            claimants.retain(|other| other != id);
            if claimants.is_empty() {
                self.promises.by_host.remove(&host);
            }
            self.freed.push(host);
        }
        let promises = &mut self.promises;
        promises.ready.remove(&self.gangs[id].turn);
        promises
            .deadlines
            .remove(&(claim.start.saturating_add(PATIENCE), id.clone()));
        promises.changed.insert(id.clone());
        promises.moved = true;
        self.line.wake_fenced();
        self.quota_freed(claim.key.queue);
    }

    /// Returns a claimant to the line.
    pub(super) fn give_up_hold(&mut self, id: &GangId) {
        if self.promises.holds.contains_key(id) {
            self.set_aside(id);
            self.enter(id);
        }
    }

    /// Gives up the holds whose victims are stuck.
    pub(super) fn expire_holds(&mut self) {
        while let Some((_, id)) = self
            .promises
            .deadlines
            .first()
            .filter(|(at, _)| *at <= self.now)
        {
            self.give_up_hold(&id.clone());
        }
    }

    /// Gives up the holds that need a victim to go, and returns their other victims that still run.
    pub(super) fn drop_holds_needing(&mut self, victim: &str) -> Vec<GangId> {
        let holds = self.promises.holds.iter();
        let needing =
            holds.filter(|(_, claim)| claim.victims.iter().any(|(id, _)| **id == *victim));
        let needing =
            Vec::from_iter(needing.map(|(id, claim)| (id.clone(), claim.victims.clone())));
        let mut others = BTreeSet::new();
        for (claimant, victims) in needing {
            self.give_up_hold(&claimant);
            others.extend(victims.into_iter().map(|(id, _)| id));
        }
        others.retain(|id| matches!(self.stopping(id), Some(Stop::Preempted { .. })));
        others.into_iter().collect()
    }
}

//! One round through the line: each gang starts if it can, or else preempts, or else reserves.

mod limits;
mod listing;

use std::time::Duration;

use super::{
    Scheduler, State,
    agenda::Scales,
    decide::Decisions,
    groups::{Errand, GroupId, Key, Seat},
    line::Turn,
    planning::Failure,
    reservation::Prospect,
};
use crate::{
    Gang, GangId, Order,
    placement::Request,
    quota::{Amounts, QueueId, ROOT},
};

/// A waiting gang that is being tried.
pub struct Applicant {
    pub gang: Gang,
    pub turn: Turn,
    pub seat: Seat,
    pub key: Key,
}

/// What became of an attempt to start.
enum Outcome {
    Started,
    /// It has moved to this group.
    Moved(GroupId),
    /// Only a reservation or a hold is in the way.
    Fenced,
    Failed,
}

impl Scheduler {
    /// Returns whether it has changed anything.
    pub(super) fn serve(&mut self, decisions: &mut Decisions) -> bool {
        self.round += 1;
        let errands = self.list_groups();
        let mut agenda = std::mem::take(&mut self.agenda);
        let mut progress = false;
        agenda.open(self.scales());
        while self.line.has_hope() || !errands.is_empty() {
            let Some(id) = agenda.next() else { break };
            let (errand, before) = (
                std::mem::take(&mut self.line.groups[id].errand),
                self.prospect(),
            );
            let next = self.visit(id, errand, decisions);
            progress |= next.is_some();
            if next.is_none() && self.settings.order == Order::Strict && self.blocks_all(id) {
                break;
            }
            let moved = next.filter(|next| self.line.groups[*next].listed != self.round);
            for again in next.map(|_| id).into_iter().chain(moved) {
                if !self.line.groups[again].members.is_empty() {
                    self.price(again);
                    let group = &mut self.line.groups[again];
                    (group.listed, group.errand) = (self.round, errand);
                    agenda.add(again, self.scales());
                }
            }
            // Those ahead in line get their turn to reserve before anyone else starts.
            let opened = before != Prospect::Open && self.prospect() == Prospect::Open;
            if opened && self.promises.effort.affords(false) {
                for &id in &errands {
                    let Errand { first, preempt, .. } = self.line.groups[id].errand;
                    self.effort.unfinished |= preempt;
                    if first {
                        self.line.groups.refresh(id);
                    }
                }
                self.promises.moved = true;
                break;
            }
            let worthwhile = |id| self.is_worthwhile(id, self.line.groups[id].errand);
            agenda.resume(self.line.groups[id].key.queue, self.scales(), worthwhile);
        }
        agenda.clear();
        self.agenda = agenda;
        progress
    }

    pub(super) fn scales(&self) -> Scales<'_> {
        Scales {
            tree: &self.tree,
            groups: &self.line.groups,
            now: self.now,
        }
    }

    /// Works out what a group's gangs would be charged.
    pub(super) fn price(&mut self, id: GroupId) {
        let group = &self.line.groups[id];
        if group.priced == Some(self.placer.epoch()) {
            return;
        }
        let class = group.key.class;
        let (request, demand) = (self.request(class), self.line.class(class).demand.clone());
        let (columns, ledger) = (&self.tree.columns, &self.cluster.ledger);
        let group = &mut self.line.groups[id];
        group.priced = Some(self.placer.epoch());
        group.prices = match request {
            Ok(request) => request
                .choices()
                .map(|c| columns.price(&demand, c, ledger))
                .collect(),
            Err(_) => [columns.guess(&demand, ledger)].into_iter().collect(),
        };
    }

    pub(super) fn applicant(&self, id: &str) -> Option<Applicant> {
        let entry = self.gangs.get(id)?;
        let State::Waiting(seat) = entry.state else {
            return None;
        };
        let (gang, key) = (entry.gang.clone(), self.line.groups[seat.group].key);
        Some(Applicant {
            gang,
            turn: entry.turn,
            seat,
            key,
        })
    }

    /// Tries the first gang of a group. If it has left the group, returns where to go on.
    fn visit(
        &mut self,
        id: GroupId,
        mut errand: Errand,
        decisions: &mut Decisions,
    ) -> Option<GroupId> {
        if !self.is_worthwhile(id, errand) {
            return None;
        }
        let mut applicant = self.applicant(&self.line.groups[id].members.values().next()?.0)?;
        let request = match self.request(applicant.key.class) {
            Ok(request) => request,
            Err(reason) => {
                self.line.sleep(applicant.key.class, Some(reason), false);
                if self.reservation_of(&applicant.gang.id).is_some() {
                    self.drop_reservation();
                }
                return None;
            }
        };
        self.renew_promises();
        let (yields, mut longest) = (self.must_yield(id), Duration::MAX);
        if let Some((_, window)) = self.would_starve(id) {
            self.line.groups[id].stalled = true;
            applicant = self.applicant(self.line.groups[id].first_within(window)?)?;
            (longest, errand.reserve) = (window, false);
        }
        if self.line.may_start(id) {
            let mut outcome = self.try_start(&applicant, &request, yields, decisions);
            if matches!(outcome, Outcome::Fenced)
                && let Some(short) = self.first_short(id, longest).filter(|_| yields)
                && *short != applicant.gang.id
                && let Some(short) = self.applicant(short)
            {
                outcome = self.try_start(&short, &request, yields, decisions);
            }
            self.line.groups[id].stalled = matches!(outcome, Outcome::Fenced | Outcome::Failed);
            match outcome {
                Outcome::Started => return Some(id),
                Outcome::Moved(group) => return Some(group),
                Outcome::Fenced | Outcome::Failed => {}
            }
        }
        if errand.first || errand.preempt {
            if !self.effort.affords(errand.first) {
                self.effort.unfinished = true;
                self.line.groups[id].hunted = 0;
            } else if self.preempt(&applicant, &request, yields) {
                return Some(id);
            } else if errand.preempt {
                self.line.groups[id].hunted = self.effort.review;
            }
        }
        if errand.reserve && !yields && self.reservation_of(&applicant.gang.id).is_none() {
            if !self.promises.effort.affords(false) {
                self.promises.effort.unfinished = true;
            } else if !self.reserve(&applicant, &request) {
                self.line.groups[id].sought = self.promises.effort.review;
            }
        }
        None
    }

    /// Whether a visit could come to anything.
    fn is_worthwhile(&self, id: GroupId, errand: Errand) -> bool {
        let may_start = self.line.may_start(id);
        let fenced = || self.line.is_fenced(self.line.groups[id].key.class);
        errand.first
            || errand.preempt
            || may_start && (!fenced() || self.first_short(id, Duration::MAX).is_some())
            || (may_start || errand.reserve) && !self.must_yield(id)
    }

    /// The first member of a group that takes `longest` at most, and is gone before the reservation starts.
    fn first_short(&self, id: GroupId, longest: Duration) -> Option<&GangId> {
        self.line.groups[id].first_within(self.backfill_window()?.min(longest))
    }

    fn try_start(
        &mut self,
        applicant: &Applicant,
        request: &Request,
        yields: bool,
        decisions: &mut Decisions,
    ) -> Outcome {
        let Applicant {
            gang,
            key,
            seat,
            turn,
        } = applicant;
        let is_short = |window| seat.length <= window && seat.length < Duration::MAX;
        let barred = yields && !self.backfill_window().is_some_and(is_short);
        if barred && self.line.is_fenced(key.class) {
            return Outcome::Fenced;
        }
        let narrowed = match self.permitted(gang, *key, request, barred) {
            Ok(narrowed) => narrowed,
            Err(Some(by)) => {
                self.line.park(seat.group, by);
                return Outcome::Failed;
            }
            Err(None) => return Outcome::Fenced,
        };
        let (reason, fenced) = match self.find(gang, narrowed.as_ref().unwrap_or(request), barred) {
            Ok(plan) => {
                let placement = self.start(&gang.id, key.queue, plan);
                decisions.placed.push((gang.id.clone(), placement));
                return Outcome::Started;
            }
            Err(Failure::Entangled(likeness, reason)) => {
                let class = self.line.class_of(&gang.demand, Some(likeness));
                if class != key.class {
                    let group = self.line.groups.id_of(Key { class, ..*key });
                    self.reseat(&gang.id, *turn, *seat, Seat { group, ..*seat });
                    return Outcome::Moved(group);
                }
                (Some(reason), false)
            }
            Err(Failure::Shared(reason)) => (Some(reason), false),
            Err(Failure::NoRoom) => (None, false),
            Err(Failure::Fenced) => (None, true),
        };
        // With fewer GPU types to choose from, its failure says nothing about the rest of its class.
        if narrowed.is_none() {
            self.line.sleep(key.class, reason, fenced);
        }
        if fenced {
            Outcome::Fenced
        } else {
            Outcome::Failed
        }
    }

    /// The request without the ways that quota refuses, or `None` if it refuses none. If `barred`,
    /// the reservation's quota must stay free too.
    ///
    /// If no way is left, gives the highest queue that refuses, or `None` if the reservation does.
    pub(super) fn permitted(
        &mut self,
        gang: &Gang,
        key: Key,
        request: &Request,
        barred: bool,
    ) -> Result<Option<Request>, Option<QueueId>> {
        if !key.firm && !self.tree[key.queue].limited {
            return Ok(None);
        }
        let (mut highest, mut reserved) = (None::<QueueId>, false);
        let mut permits = |choice: &_| {
            let charge: Amounts =
                self.tree
                    .columns
                    .price(&gang.demand, choice, &self.cluster.ledger);
            if let Some(refusal) = self.tree.refusal_now(key.ask(&charge)) {
                let refusers = highest.into_iter().chain([refusal.by]);
                highest = refusers.min_by_key(|at| self.tree[*at].depth);
                return false;
            }
            let spoils = barred && self.spoils_reservation(key.ask(&charge), true);
            reserved |= spoils;
            !spoils
        };
        if request.choices().all(&mut permits) {
            return Ok(None);
        }
        let narrowed = request.only(permits);
        narrowed
            .map(Some)
            .ok_or(highest.or(Some(ROOT)).filter(|_| !reserved))
    }

    fn reseat(&mut self, id: &GangId, turn: Turn, from: Seat, to: Seat) {
        self.line.leave(from, turn);
        self.line.join(to, turn, id.clone());
        if let Some(entry) = self.gangs.get_mut(id) {
            entry.state = State::Waiting(to);
        }
    }

    /// Whether, in strict order, a group that has failed keeps those behind it waiting.
    fn blocks_all(&mut self, id: GroupId) -> bool {
        let kind = self.reason_of(id).map(|reason| reason.kind());
        kind.is_some_and(|kind| !kind.is_permanent() && !kind.is_quota())
    }
}

//! Why a gang waits, and where.

use std::sync::Arc;

use super::{
    Scheduler, State,
    groups::{GroupId, Key, MOST_RETOLD},
    line::ClassId,
};
use crate::{
    GangId, Map, Order, Reason, ReasonKind,
    model::Demand,
    placement::Request,
    quota::{Ask, ROOT, Refusal},
    wording,
};

/// Each class's shortfall, while nothing changes.
type Shortfalls = Map<ClassId, Option<Reason>>;

impl Scheduler {
    /// Why a gang waits, with the numbers as they are now.
    ///
    /// `None` if it does not wait, or if something has changed since the last
    /// [`decide`](Self::decide) that may let it fit.
    pub fn reason(&mut self, id: &str) -> Option<Reason> {
        match &self.gangs.get(id)?.state {
            State::Waiting(seat) => self.reason_of(seat.group),
            State::Refused(reason, _) => Some(reason.clone()),
            State::Claiming => self.promises.holds.get(id).map(|hold| {
                let message = match hold.victims.len() as u64 {
                    0 => "has a place, and waits for the pods that are stopping there".into(),
                    victims => format!(
                        "has a place, and waits for {} to stop",
                        wording::count(victims, "preempted job")
                    ),
                };
                Reason::new(ReasonKind::Preempting, message)
            }),
            _ => None,
        }
    }

    /// The queue that a gang waits in, and its place in that queue's line, from 1.
    pub fn queue_position(&self, id: &str) -> Option<(Arc<str>, usize)> {
        let (entry, groups) = (self.gangs.get(id)?, &self.line.groups);
        let State::Waiting(seat) = entry.state else {
            return None;
        };
        let Key {
            queue, priority, ..
        } = groups[seat.group].key;
        let ahead = groups.of_queue(queue).map(|(theirs, group)| {
            let members = &groups[group].members;
            match theirs.cmp(&priority) {
                std::cmp::Ordering::Greater => members.len(),
                std::cmp::Ordering::Equal => members.range(..entry.turn).count(),
                std::cmp::Ordering::Less => 0,
            }
        });
        Some((self.tree[queue].name.clone(), 1 + ahead.sum::<usize>()))
    }

    /// The gangs that have to be told why they wait.
    pub(super) fn tell_reasons(&mut self) -> Vec<(GangId, Reason)> {
        let (mut told, mut retold) = (Vec::new(), Vec::new());
        let mut shortfalls = Shortfalls::default();
        for id in std::mem::take(&mut self.line.groups.doubtful) {
            let group = &self.line.groups[id];
            let still_refused = group.parked.is_some_and(|by| by != ROOT);
            if group.members.is_empty() || still_refused && group.knows(ReasonKind::OverQuota) {
                continue;
            }
            if let Some(reason) = self.group_reason(id, &mut shortfalls) {
                let [must, may] = self.line.groups[id].tell(reason.kind());
                let with_reason = |(turn, id)| (turn, id, reason.clone());
                told.extend(must.into_iter().map(with_reason));
                retold.extend(may.into_iter().map(with_reason));
            }
        }
        retold.sort_unstable_by_key(|(turn, ..)| *turn);
        told.extend(retold.into_iter().take(MOST_RETOLD));
        for id in std::mem::take(&mut self.untold) {
            let state = self.gangs.get(&id).map(|entry| &entry.state);
            if matches!(state, Some(State::Refused(..) | State::Claiming)) {
                told.extend(
                    self.reason(&id)
                        .map(|reason| (self.gangs[&id].turn, id, reason)),
                );
            }
        }
        told.sort_unstable_by_key(|(turn, ..)| *turn);
        told.into_iter()
            .map(|(_, id, reason)| (id, reason))
            .collect()
    }

    pub(super) fn reason_of(&mut self, id: GroupId) -> Option<Reason> {
        self.group_reason(id, &mut Shortfalls::default())
    }

    fn group_reason(&mut self, id: GroupId, shortfalls: &mut Shortfalls) -> Option<Reason> {
        let group = &self.line.groups[id];
        let (key, strict) = (group.key, self.settings.order == Order::Strict);
        let asleep = self.line.is_asleep(key.class);
        (asleep || group.parked.is_some() || group.stalled || strict).then_some(())?;

        // A limit comes first, since no number of nodes would help.
        let mut refusals = Vec::new();
        if key.firm || self.tree[key.queue].limited {
            self.price(id);
            let asks = self.line.groups[id].asks();
            refusals.extend(asks.map(|ask| {
                let refusal = self.tree.refusal_now(ask)?;
                Some((refusal.by == ROOT, self.tree.explain(ask, refusal)))
            }));
        }
        let limited = |refusal: &Option<(bool, Reason)>| matches!(refusal, Some((false, _)));
        if !refusals.is_empty() && refusals.iter().all(limited) {
            return refusals.swap_remove(0).map(|(_, reason)| reason);
        }

        if let Some((ahead, _)) = self.would_starve(id) {
            let message = format!(
                "would keep {} from what the queue's limit allows; only a job whose timeLimit and \
                 grace period end before that is free may go first",
                self.name_of(&ahead)
            );
            return Some(Reason::new(ReasonKind::OverQuota, message));
        }

        let class = self.line.class(key.class);
        let (known, demand) = (
            class.reason.clone().filter(|_| asleep),
            class.demand.clone(),
        );
        let shortfall = shortfalls.entry(key.class);
        let shortfall =
            shortfall.or_insert_with(|| known.or_else(|| self.shortfall(&demand, key.class)));
        let hopeless = shortfall
            .as_ref()
            .is_some_and(|it| it.kind().is_permanent());
        self.line.class(key.class).hopeless = Some(hopeless);
        if let Some(reason) = shortfall {
            return Some(reason.clone());
        }
        if let Some((_, reason)) = refusals.into_iter().flatten().next() {
            return Some(reason);
        }
        if strict {
            let message = "waits behind an earlier job that does not fit".into();
            return Some(Reason::new(ReasonKind::Reserved, message));
        }
        let yields = self.must_yield(id);
        let fenced = self.line.is_fenced(key.class) || !asleep;
        (fenced && (yields || !self.promises.holds.is_empty())).then(|| self.fenced_out(yields))
    }

    /// The reason of a gang that would fit but for the reservation, to which it `yields`, or a hold.
    pub(super) fn fenced_out(&self, yields: bool) -> Reason {
        let message = match self.promises.reservation.as_ref().filter(|_| yields) {
            None => "would fit only where room is being freed for another job".into(),
            Some(reservation) => {
                let remedy = match reservation.start {
                    Some(_) => {
                        "; only a job whose timeLimit and grace period end before that starts may go first"
                    }
                    None => ", whose start is not known",
                };
                format!(
                    "would fit, but would delay {}{remedy}",
                    self.name_of(&reservation.id)
                )
            }
        };
        Reason::new(ReasonKind::Reserved, message)
    }

    /// Why quota refuses every way to run a gang.
    pub(super) fn refusal_of(&self, demand: &Demand, key: Key, request: &Request) -> Reason {
        let explain = |ask: Ask, refusal: Refusal| self.tree.explain(ask, refusal);
        let reason = request.choices().find_map(|choice| {
            let charge = self
                .tree
                .columns
                .price(demand, choice, &self.cluster.ledger);
            let ask = key.ask(&charge);
            Some(explain(ask, self.tree.refusal_now(ask)?))
        });
        reason.unwrap_or_else(|| self.fenced_out(true))
    }

    /// What messages call a gang.
    pub(super) fn name_of<'a>(&'a self, id: &'a str) -> &'a str {
        let name = self.gangs.get(id).map(|entry| &*entry.gang.terms.name);
        name.filter(|name| !name.is_empty()).unwrap_or(id)
    }
}

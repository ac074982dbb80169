//! One decision: what has changed is taken in, and the line is served until nothing more moves.

use std::{sync::Arc, time::Duration};

use super::{
    Scheduler, State,
    effort::PAUSE,
    groups::Key,
    planning::{Failure, search_limit},
    view::Time,
};
pub(super) use crate::Decisions;
use crate::{Gang, GangId, Placement, Preemptible, Reason};

/// One gang's start can let another preempt. After this many rounds the rest waits for a moment.
const MOST_ROUNDS: usize = 16;

impl Scheduler {
    /// Serves the line: demand within a guarantee first, then by fair share; inside a queue by
    /// priority, then by turn. A gang that does not fit preempts if it may, or else reserves a
    /// place, and blocks only those that would delay it there.
    ///
    /// Times are counted from any instant that the caller keeps to.
    pub fn decide(&mut self, now: Duration) -> Decisions {
        let mut decisions = Decisions {
            lost: self.take_lost(),
            ..Decisions::default()
        };
        self.now = now;
        self.effort.earn(now);
        self.promises.effort.earn(now);
        self.settle_queues();
        for (id, nomination) in std::mem::take(&mut self.recorded) {
            self.restore_promise(&id, &nomination, now);
        }
        self.notice_changes();
        self.fire_timers();
        self.follow_departures();
        self.expire_holds();
        self.tend_restarts(&mut decisions);
        let (changed, mut enlarged) = (self.effort.due, crate::Set::default());
        let settled = loop {
            let settled = (0..MOST_ROUNDS).any(|_| !self.round(&mut decisions));
            // A gang that is enlarged may move, and leave room for another.
            if !self.enlarge(&mut decisions, &mut enlarged) {
                break settled;
            }
        };
        self.grow(changed || !self.promises.changed.is_empty(), &mut decisions);
        self.time_departures();
        self.show(Time::Now);
        self.promises.just_found.clear();
        self.announce(&decisions.placed);
        self.tree.record_usage(now);
        // Only now, so that the numbers count what was placed behind them.
        decisions.waiting = self.tell_reasons();
        decisions.stop = self.take_orders();
        decisions.nominated = Vec::from_iter(std::mem::take(&mut self.promises.changed));
        for (id, placement) in &decisions.placed {
            if self.synced.contains_key(id) {
                self.offers.insert(id.clone(), placement.clone());
            }
        }
        self.line.sweep();
        self.view.seen = self.cluster.ledger.journal.end();

        let unfinished = self.line.groups.waiting > 0
            && (self.effort.wants_review() || self.promises.effort.wants_review());
        let times = [
            self.runs.next_timer(),
            self.restarts.next_timer(),
            self.promises.next_deadline(),
            self.departures
                .next_deadline()
                .filter(|_| self.line.groups.waiting > 0),
            (unfinished || !settled).then(|| now.saturating_add(PAUSE)),
        ];
        decisions.wake_at = times.into_iter().flatten().min();
        decisions
    }

    /// Returns whether another round may find more to do.
    fn round(&mut self, decisions: &mut Decisions) -> bool {
        self.show(Time::Now);
        self.start_claimants(decisions);
        self.tend_reservation();
        if !self.freed.is_empty() {
            self.show(Time::Now);
        }
        self.freed.sort_unstable();
        self.freed.dedup();
        for host in self.freed.drain(..) {
            self.line.wake_for_room(host, &self.cluster.ledger);
        }
        let progress = self.serve(decisions);
        let recalled = std::mem::take(&mut self.recalled);
        if !recalled.is_empty() {
            let stands = |id: &GangId| matches!(self.gangs[id].state, State::Placed(_));
            decisions.placed.retain(|(id, _)| stands(id));
            recalled.iter().for_each(|id| self.enter(id));
        }
        self.effort.due |= progress;
        progress || self.line.groups.has_fresh() || std::mem::take(&mut self.promises.moved)
    }

    /// Places a gang at once, ahead of the line and of any reservation, or forgets it. It replaces
    /// any gang with its id. Its queue's rules apply, and nothing is preempted.
    ///
    /// # Errors
    ///
    /// Why it does not fit.
    pub fn place_now(&mut self, gang: Gang) -> Result<Placement, Reason> {
        self.remove(&gang.id);
        self.placer.observe(&gang.demand);
        self.line.sweep();
        self.settle_queues();
        let (queue, _) = self.route(&gang)?;
        let key = Key {
            class: self.line.class_of(&gang.demand, None),
            queue,
            priority: gang.terms.priority,
            firm: gang.terms.preemptible == Preemptible::No,
        };
        let request = self.request(key.class)?;
        let Ok(narrowed) = self.permitted(&gang, key, &request, false) else {
            return Err(self.refusal_of(&gang.demand, key, &request));
        };
        let request = narrowed.as_ref().unwrap_or(&request);
        match self.find(&gang, request, false) {
            Ok(plan) => {
                let (id, entry) = (gang.id.clone(), self.new_entry(gang, Duration::ZERO));
                self.gangs.insert(id.clone(), entry);
                let placed = [(id.clone(), self.start(&id, queue, plan))];
                self.announce(&placed);
                let [(_, placement)] = placed;
                Ok(placement)
            }
            Err(Failure::Shared(reason) | Failure::Entangled(_, reason)) => Err(reason),
            Err(Failure::Fenced) => Err(self.fenced_out(false)),
            Err(Failure::NoRoom) => {
                let reason = self.explain(&gang.demand, request);
                Err(reason.unwrap_or_else(|| search_limit(&gang.demand)))
            }
        }
    }

    /// The gangs that had a live worker on a removed node, each with the node of its lowest such rank.
    fn take_lost(&mut self) -> Vec<(GangId, Arc<str>)> {
        let mut ranks = Vec::new();
        for host in std::mem::take(&mut self.removed) {
            for (id, rank) in self.runs.on_host(host) {
                if self.is_live(id, *rank as usize) {
                    ranks.push((self.gangs[id].turn, *rank, id.clone(), host));
                }
            }
            self.abandoned.push(host);
        }
        ranks.sort_unstable();
        ranks.dedup_by_key(|(turn, ..)| *turn);
        let named = |(_, _, id, host)| (id, self.cluster.ledger.host(host).name.clone());
        let lost = ranks.into_iter().map(named).collect();
        for host in self.abandoned.drain(..) {
            self.cluster.ledger.forget(host);
        }
        lost
    }
}

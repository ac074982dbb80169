//! Gives gangs with `minWorkers` the room that the line leaves over.
//!
//! Such a gang waits at its least size, so quota, preemption and reservations treat it like any other.

use std::{sync::Arc, time::Duration};

use super::{
    Scheduler,
    decide::Decisions,
    holds::Stage,
    repair::{Home, by_likeness},
    restarts::Interruption,
    running::Run,
    view::Time,
};
use crate::{
    Gang, GangId, Placement, Preemptible, Set,
    cluster::HostId,
    placement::Whereabouts as Seat,
    placement::{Choice, Fit},
    quota::Ask,
    scheduler::what_if::WhatIf,
};

/// The pause between one growth and the next, each of which restarts all workers. It doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const MOST_DOUBLINGS: u32 = 4;

impl Scheduler {
    /// Enlarges the gangs that were placed in this decision and are not `seen` yet, which costs them
    /// no restart. Says whether it has enlarged any.
    pub(super) fn enlarge(&mut self, decisions: &mut Decisions, seen: &mut Set<GangId>) -> bool {
        let mut enlarged = false;
        for (id, placement) in &mut decisions.placed {
            let Some(run) = self.run(id).filter(|_| self.may_grow(id)) else {
                continue;
            };
            if seen.insert(id.clone()) {
                let larger = match run.provisional {
                    true => self.place_larger(id),
                    // It restarts, so its ranks are to stay where they are.
                    false => self.extend_restart(id),
                };
                if let Some(larger) = larger {
                    enlarged |= larger.workers.len() > placement.workers.len();
                    *placement = larger;
                }
            }
        }
        enlarged
    }

    /// Holds more room for the running gangs that can use it, and asks them to restart. Unless
    /// something has `changed`, there is no more room than at the last decision.
    pub(super) fn grow(&mut self, changed: bool, decisions: &mut Decisions) {
        if !changed && self.restarts.next_growth.is_none_or(|at| at > self.now) {
            return;
        }
        let mut small = std::mem::take(&mut self.restarts.small);
        // One that may grow again is entered again when its run is next filed.
        small.retain(|_, id| self.may_grow(id));
        let mut paused = Vec::new();
        for id in small.values() {
            let Some(run) = self.run(id).filter(|run| run.bound_at.is_some()) else {
                continue;
            };
            let (times, last) = run.life.grown;
            let pause = times
                .checked_sub(1)
                .map(|it| FIRST_PAUSE * (1 << it.min(MOST_DOUBLINGS)));
            let from = pause.map(|pause| last.saturating_add(pause));
            if let Some(from) = from.filter(|from| *from > self.now) {
                paused.push(from);
            } else if let Some((gang, fit, extras)) = self.extras(id) {
                let (had, now) = (gang.demand.workers() as usize, self.now);
                for (at, host) in (had..).zip(&extras) {
                    self.move_rank(id, at, *host, &fit);
                }
                let workers = (had + extras.len()) as u32;
                let why = Interruption::Growing { workers };
                decisions.interrupted.push((id.clone(), why.clone()));
                self.begin_ending(&gang, Some(why));
                self.edit_run(id, |run| run.life.grown = (times.saturating_add(1), now));
                self.recharge(id);
            }
        }
        self.restarts.next_growth = paused.into_iter().min();
        self.restarts.small.extend(small);
    }

    /// Whether a gang is placed below its full size, nothing is ending its attempt, and its queue
    /// would still take it.
    fn may_grow(&self, id: &str) -> bool {
        let Some((hold, run)) = self.hold_of(id).zip(self.run(id)) else {
            return false;
        };
        let most = hold.gang.max_workers() * u32::from(hold.gang.terms.restartable);
        hold.ranks.len() < most as usize
            && run.stop.is_none()
            && !run.life.ending
            && self
                .entrance(&self.tree[run.queue].name, &hold.gang)
                .is_ok()
    }

    /// Places a new gang again, at the largest size that fits anywhere.
    fn place_larger(&mut self, id: &GangId) -> Option<Placement> {
        let hold = self.hold_of(id)?;
        let (gang, choice) = (hold.gang.clone(), hold.choice.clone());
        let mut best = (
            choice,
            Vec::from_iter(hold.ranks.iter().map(|rank| rank.host)),
        );
        let request = self.new_request(&gang.demand).ok()?;
        let run = self.lift(id)?;
        let barred = self.promises.reservation.is_some();
        largest(&gang, |workers| {
            let larger = gang.resized(workers);
            // Volumes may allow a lone worker what they do not allow several.
            let own = larger
                .demand
                .has_volumes()
                .then(|| self.new_request(&larger.demand));
            let Ok(own) = own.transpose() else {
                return false;
            };
            let request = own.as_ref().unwrap_or(&request);
            let request = request.only(|choice| self.may_add(&larger, choice, &run));
            let plan = request
                .as_ref()
                .and_then(|it| self.find(&larger, it, barred).ok());
            plan.map(|plan| best = (plan.choice.clone(), plan.hosts))
                .is_some()
        });
        Some(self.settle(&gang, &best.0, best.1, run))
    }

    fn extend_restart(&mut self, id: &GangId) -> Option<Placement> {
        let (gang, fit, extras) = self.extras(id)?;
        let kept = self.hold_of(id)?.ranks.iter().map(|rank| rank.host);
        let hosts = kept.chain(extras).collect();
        let run = self.lift(id)?;
        Some(self.settle(&gang, &vec![fit], hosts, run))
    }

    /// A placed gang at its present size, and as many more hosts beside its own as it may have.
    fn extras(&mut self, id: &GangId) -> Option<(Gang, Arc<Fit>, Vec<HostId>)> {
        self.show(Time::Now);
        let hold = self.hold_of(id)?;
        // A worker that has finished would have to run again. And the restart begins a new time
        // limit, which a reservation has not counted on.
        let reserved = self
            .promises
            .reservation
            .as_ref()
            .map(|it| &it.place.by_host);
        let homes = hold.ranks.iter().map(|rank| {
            let is_reserved = reserved.is_some_and(|hosts| hosts.contains_key(&rank.host));
            (!is_reserved && !matches!(rank.stage, Stage::Over)).then_some(Home::Held(rank.host))
        });
        let homes: Vec<_> = homes.collect::<Option<_>>()?;
        let (had, last) = (homes.len() as u32, hold.choice.last().cloned());
        let gang = hold.gang.resized(had);
        let request = self.new_request(&gang.resized(had + 1).demand).ok()?;
        let (choice, mut seats) = by_likeness(&request, last.as_deref())
            .into_iter()
            .find_map(|choice| {
                let seats = self.seats(&homes, &choice[0]);
                (!seats.contains(&Seat::Missing)).then_some((choice, seats))
            })?;
        let cards = gang.resized(gang.step()).demand.whole_cards();
        if choice[0]
            .product
            .is_some_and(|it| self.cluster.ledger.free_cards(it) < cards)
        {
            return None;
        }
        // Its run stays in the books, so only the extras are asked for.
        let run = self.gangs.get_mut(id)?.run.take()?;
        let most = largest(&gang, |workers| {
            self.may_add(&gang.resized(workers - had), choice, &run)
        });
        self.gangs.get_mut(id)?.run = Some(run);
        seats.resize(most as usize, Seat::Missing);
        (most > had).then_some(())?;

        let (affinity, mut what_if) = (self.affinity(&gang), WhatIf::default());
        for host in Vec::from_iter(self.promised_hosts()) {
            what_if.close(host, &mut self.cluster.ledger);
        }
        let hosts = self.placer.beside(
            &gang.demand.with_sets(vec![crate::model::LikeWorkers {
                count: seats.len() as u32,
                ..gang.demand.sets[0].clone()
            }]),
            &seats,
            &request,
            choice,
            affinity,
            &mut self.cluster,
        );
        what_if.undo(&mut self.cluster.ledger);
        let hosts = hosts?;
        let (kept, extras) = hosts.split_at(had as usize);
        let stays = |(host, seat): (&Option<_>, &Seat)| host.map(Seat::Assigned) == Some(*seat);
        let extras = Vec::from_iter(extras.iter().flatten().copied());
        (kept.iter().zip(&seats).all(stays) && !extras.is_empty())
            .then(|| (gang, choice[0].clone(), extras))
    }

    /// Whether a run's queue, and the reservation's, have room for these workers.
    fn may_add(&mut self, workers: &Gang, choice: &Choice, run: &Run) -> bool {
        let charge = self
            .tree
            .columns
            .price(&workers.demand, choice, &self.cluster.ledger);
        let ask = Ask {
            queue: run.queue,
            charge: &charge,
            firm: run.shielded || workers.terms.preemptible == Preemptible::No,
        };
        self.tree.refusal_now(ask).is_none() && !self.spoils_reservation(ask, false)
    }
}

/// The largest size that `fits`, in whole segments, from the gang's own up to its full size. It is the
/// last one for which `fits` said yes.
fn largest(gang: &Gang, mut fits: impl FnMut(u32) -> bool) -> u32 {
    let (step, most) = (gang.step(), gang.max_workers());
    let (mut good, mut bad) = (gang.demand.workers() / step, most / step + 1);
    // Most often all of it fits.
    let mut next = bad - 1;
    while good + 1 < bad {
        *if fits(next * step) {
            &mut good
        } else {
            &mut bad
        } = next;
        next = good.midpoint(bad);
    }
    good * step
}

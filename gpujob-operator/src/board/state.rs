//! What the board holds under its lock: the scheduler, and each gang's standing with it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use gpu_scheduler::{Gang, GangId, PendingVolumeClaim, Placement, Reason, Scheduler};
use gpu_types::cluster::Pod;
use reconcile_core::{Key, Trigger};
use tokio::sync::watch;
use tokio::time::Instant;

use super::door::Ticket;
use super::evictions::Promised;
use super::feed::Feed;
use super::jobs::Jobs;
use super::refresh::Refresh;
use crate::caches::Caches;
use crate::monitor::Monitor;
use crate::{Settings, clock};

/// How often one decision is taken again without the victims that disruption budgets protect.
const MOST_ROUNDS: usize = 32;

/// Where a gang stands with the scheduler.
#[derive(Clone, Debug)]
pub(crate) enum Standing {
    /// It holds nothing and is not in line.
    Out,
    /// It has joined the line. Its reconcile is woken when there is an answer.
    Submitted,
    Waiting(Reason),
    /// The scheduler holds these places for it, and the cluster has no record of that yet.
    Offered(Placement),
    /// The scheduler holds what is recorded.
    Placed,
}

/// A controller that carries out decisions for some kind of gang.
pub(crate) struct Desk {
    pub trigger: Trigger,
    pub pods: Box<PodsOf>,
}

/// Finds the pods of the gang with a key.
type PodsOf = dyn Fn(&Key) -> Vec<Arc<Pod>> + Send + Sync;

/// The reconcile that looks after a gang.
#[derive(Clone)]
pub(crate) struct Keeper {
    pub desk: Arc<Desk>,
    pub key: Key,
}

impl Keeper {
    pub(super) fn wake(&self) {
        self.desk.trigger.wake(self.key.clone());
    }
}

pub(super) struct Entry {
    pub keeper: Keeper,
    pub ticket: Ticket,
    pub standing: Standing,
    /// Whether the scheduler has it. One that is `Submitted` may still be at the door.
    pub is_known: bool,
    /// Few gangs ever have one.
    pub promised: Option<Box<Promised>>,
}

pub(crate) struct State {
    pub(super) scheduler: Scheduler,
    pub(super) caches: Arc<Caches>,
    pub(super) monitor: Arc<Monitor>,
    feed: Feed,
    /// Boxed, since up to half of a table is empty.
    pub(super) gangs: HashMap<GangId, Box<Entry>>,
    pub(super) jobs: Jobs,
    pub(super) refresh: Refresh,
    /// Victims that may not be evicted until their claimant's hold is stored.
    pub(super) doomed: BTreeSet<GangId>,
    arrivals: u32,
    /// Whether anything has changed since the last decision.
    pub(super) undecided: bool,
    /// Whether one was taken ahead of the board's loop, which has yet to learn when to wake.
    pub(super) overtook: bool,
    /// Is sent `true` at every decision.
    pub(super) decided: watch::Sender<bool>,
}

impl State {
    pub(super) fn new(
        caches: Arc<Caches>,
        monitor: Arc<Monitor>,
        settings: &Settings,
        jobs: Trigger,
        queues: Trigger,
    ) -> Self {
        let mut scheduler = Scheduler::new();
        scheduler.configure(settings.of_scheduler());
        Self {
            scheduler,
            feed: Feed::new(&caches),
            gangs: HashMap::new(),
            jobs: Jobs::new(&caches, jobs),
            refresh: Refresh::new(queues),
            doomed: BTreeSet::new(),
            arrivals: 0,
            undecided: false,
            overtook: false,
            decided: watch::Sender::default(),
            caches,
            monitor,
        }
    }

    pub(super) fn catch_up(&mut self, cx: &mut Context<'_>) {
        self.undecided |= self.feed.drain(&mut self.scheduler, cx);
        self.follow_jobs(cx);
    }

    /// The scheduler, to be asked.
    pub fn view(&self) -> &Scheduler {
        &self.scheduler
    }

    /// The scheduler, to be changed.
    pub fn scheduler(&mut self) -> &mut Scheduler {
        self.undecided = true;
        &mut self.scheduler
    }

    /// Gives a gang its ticket, unless it has one. `created` counts from the Unix epoch.
    pub fn enter(&mut self, id: GangId, keeper: Keeper, created: Duration) -> Ticket {
        let entry = self.gangs.entry(id).or_insert_with(|| {
            self.arrivals = (self.arrivals + 1) % 1_000_000_000;
            Box::new(Entry {
                keeper,
                ticket: Ticket::new(created.as_secs(), self.arrivals),
                standing: Standing::Out,
                is_known: false,
                promised: None,
            })
        });
        entry.ticket
    }

    pub fn standing(&self, id: &str) -> Standing {
        self.gangs
            .get(id)
            .map_or(Standing::Out, |entry| entry.standing.clone())
    }

    /// As [`standing`](Self::standing), but never an answer that a pending decision would overturn.
    pub fn decided_standing(&mut self, id: &str) -> Standing {
        if matches!(self.standing(id), Standing::Waiting(_)) {
            self.decide_now();
        }
        self.standing(id)
    }

    /// Puts a gang in line at its old place. It gives up a placement, but keeps a hold or reservation.
    pub fn submit(&mut self, gang: Gang) {
        let id = gang.id().clone();
        let Some(entry) = self.gangs.get_mut(&id) else {
            return;
        };
        self.scheduler.submit(gang, entry.ticket);
        match entry.standing {
            // The scheduler does not repeat an answer.
            Standing::Waiting(_) => entry.keeper.wake(),
            Standing::Offered(_) | Standing::Placed => {
                self.scheduler.requeue(&id);
                entry.standing = Standing::Submitted;
            }
            Standing::Out | Standing::Submitted => entry.standing = Standing::Submitted,
        }
        entry.is_known = true;
        self.undecided = true;
    }

    /// Takes a gang out of line, and gives up whatever it held. It keeps its ticket.
    pub fn withdraw(&mut self, id: &str) {
        let Some(entry) = self.gangs.get_mut(id) else {
            return;
        };
        self.undecided |= self.jobs.door.cancel(entry.ticket);
        (entry.standing, entry.promised) = (Standing::Out, None);
        if std::mem::take(&mut entry.is_known) {
            self.scheduler.remove(id);
            self.undecided = true;
        }
    }

    pub fn forget(&mut self, id: &str) {
        self.withdraw(id);
        self.gangs.remove(id);
    }

    /// Notes that the cluster has a record of the offer.
    pub fn accept(&mut self, id: &str) {
        if let Some(entry) = self.gangs.get_mut(id)
            && matches!(entry.standing, Standing::Offered(_))
        {
            entry.standing = Standing::Placed;
        }
    }

    /// Checks that the workers that are not bound yet fit their nodes now, and holds their places.
    /// Returns the claims that must be bound before they are, or `None` if the gang is forgotten.
    pub fn confirm(
        &mut self,
        gang: Gang,
        placement: &Placement,
    ) -> Option<Result<Vec<PendingVolumeClaim>, Reason>> {
        let id = gang.id().clone();
        let entry = self.gangs.get_mut(&id)?;
        self.jobs.door.cancel(entry.ticket);
        let result = self.scheduler.confirm(gang, entry.ticket, placement);
        entry.standing = if result.is_ok() {
            Standing::Placed
        } else {
            Standing::Out
        };
        (entry.is_known, self.undecided) = (true, true);
        Some(result.map(|()| self.scheduler.pending_volume_claims(&id)))
    }

    pub fn key_of(&self, id: &str) -> Option<&Key> {
        Some(&self.gangs.get(id)?.keeper.key)
    }

    /// The gangs that lack only nodes, until they have `most_pods` together.
    pub fn short_of_nodes(&mut self, most_pods: usize) -> Vec<GangId> {
        self.decide_now();
        self.scheduler.short_of_nodes(most_pods)
    }

    pub fn wake(&self, id: &str) {
        if let Some(entry) = self.gangs.get(id) {
            entry.keeper.wake();
        }
    }

    /// Takes any pending decision ahead of the board's loop.
    pub(super) fn decide_now(&mut self) {
        if self.undecided {
            self.schedule(Instant::now());
            self.overtook = true;
        }
    }

    /// Wakes the gangs whose standing has changed, and says when to call this again at the latest.
    pub(super) fn decide(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let times = [
            self.schedule(now),
            self.jobs.door.deadline(),
            self.refresh(now),
        ];
        times.into_iter().flatten().min()
    }

    /// Has the scheduler decide, and returns when it wants to again.
    fn schedule(&mut self, now: Instant) -> Option<Instant> {
        if std::mem::take(&mut self.undecided) {
            self.refresh.outdate();
        }
        while let Some(gang) = self.jobs.door.admit(now) {
            self.submit(gang);
        }
        self.undecided = false;
        if let Some(opens) = self.jobs.door.opens_at(now) {
            return Some(opens);
        }
        for _ in 0..MOST_ROUNDS {
            let wake_at = self.take_decisions();
            if !self.review_victims() {
                return wake_at.map(|at| now + clock::until(at).unwrap_or_default());
            }
        }
        self.undecided = true;
        None
    }

    fn take_decisions(&mut self) -> Option<Duration> {
        let began = Instant::now();
        let decisions = self.scheduler.decide(clock::now());
        self.monitor.decided(began.elapsed());
        self.decided.send_replace(true);
        if !decisions.waiting.is_empty() {
            // It may list only the oldest of those whose reason has changed.
            self.refresh.outdate();
        }
        let offers = decisions.placed.into_iter();
        let offers = offers.map(|(id, placement)| (id, Standing::Offered(placement)));
        let reasons = decisions.waiting.into_iter();
        let reasons = reasons.map(|(id, reason)| (id, Standing::Waiting(reason)));
        for (id, standing) in reasons.chain(offers) {
            if let Some(entry) = self.gangs.get_mut(&id) {
                if matches!(standing, Standing::Offered(_)) {
                    entry.promised = None;
                }
                entry.standing = standing;
                entry.keeper.wake();
            }
        }
        decisions
            .nominated
            .iter()
            .for_each(|id| self.note_promise(id));
        for (id, stop) in decisions.stop {
            self.note_stop(id, &stop);
        }
        // Its reconcile finds the node gone, and ends the attempt.
        decisions.lost.iter().for_each(|(id, _)| self.wake(id));
        (decisions.interrupted.iter()).for_each(|(id, _)| self.wake(id));
        decisions.wake_at
    }
}

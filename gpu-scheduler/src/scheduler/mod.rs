//! The state machine: the life of a gang from submission to removal.

mod agenda;
mod claimants;
mod cluster;
mod confirm;
mod decide;
mod departures;
mod devices;
mod effort;
mod elastic;
mod forecast;
mod groups;
mod health;
mod holds;
mod joining;
mod line;
mod planning;
mod pods;
mod preempt;
mod promises;
mod queues;
mod reasons;
mod repair;
mod reservation;
mod residents;
mod restarts;
mod running;
mod runs;
mod serve;
mod shortage;
mod sleepers;
mod sync;
mod view;
mod what_if;

use std::{collections::BTreeSet, time::Duration};

use agenda::Agenda;
pub use confirm::PendingVolumeClaim;
use departures::Departures;
use effort::Effort;
use groups::Seat;
use health::Health;
pub use health::Suspicion;
use holds::Hold;
use line::{Line, Turn};
use pods::Pods;
use promises::Promises;
use queues::Reports;
use residents::Residents;
use restarts::Restarts;
use running::Run;
use runs::Runs;
use view::View;

use crate::{
    Gang, GangId, Map, Placement, Reason, Settings,
    cluster::{Cluster, GpuCapacity, HostId},
    placement::{Choice, Placer},
    quota::{QueueId, Tree},
};

/// Places gangs on a cluster that it is told about. See the [crate] page for an example.
///
/// Changes may come in any order: a pod before its node, or a gang before its claim. A call about
/// something that the scheduler does not know does nothing.
#[derive(Default)]
pub struct Scheduler {
    synced: Map<GangId, (Gang, crate::Observed)>,
    offers: Map<GangId, Placement>,
    recorded: Vec<(GangId, std::sync::Arc<crate::Nomination>)>,
    cluster: Cluster,
    placer: Placer,
    line: Line,
    pods: Pods,
    residents: Residents,
    /// Boxed, since up to half of a table is empty.
    gangs: Map<GangId, Box<Entry>>,
    /// That of the gang last confirmed, which like gangs share.
    last_choice: Choice,
    settings: Settings,
    tree: Tree,
    reports: Reports,
    runs: Runs,
    departures: Departures,
    promises: Promises,
    restarts: Restarts,
    health: Health,
    view: View,
    effort: Effort,
    agenda: Agenda,
    /// The time of the present or the last decision.
    now: Duration,
    /// Counts the rounds through the line.
    round: u64,
    submissions: u64,
    /// Gangs that were placed and taken back in the present round.
    recalled: Vec<GangId>,
    /// Gangs that wait outside the line, and have not been told why.
    untold: BTreeSet<GangId>,
    /// Hosts that may have gained room since the last decision, with repeats.
    freed: Vec<HostId>,
    /// Hosts whose node was removed since the last decision.
    removed: BTreeSet<HostId>,
    /// Hosts without a node that may have lost their last occupant.
    abandoned: Vec<HostId>,
    /// Whether a node has come, gone or changed since the last decision.
    nodes_changed: bool,
    /// Namespaces whose labels have changed since the last decision.
    relabelled: BTreeSet<String>,
}

struct Entry {
    gang: Gang,
    turn: Turn,
    state: State,
    /// While it is placed.
    run: Option<Box<Run>>,
}

enum State {
    /// Out of line and holding nothing, but keeping its turn.
    Aside,
    /// Its queue does not take it. If that is only suspended, it counts as waiting there.
    Refused(Reason, Option<QueueId>),
    Waiting(Seat),
    /// It has a hold in [`Promises`].
    Claiming,
    Placed(Hold),
}

impl Scheduler {
    /// A scheduler that knows of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts a gang in line, or updates the one that has its id.
    ///
    /// Among its equals a gang's turn is by `submitted`, then by first submission, and it keeps that
    /// until it is [removed](Self::remove). A placed gang goes on holding what it holds: but for its
    /// [`Terms`](crate::Terms), the update takes effect when it is [requeued](Self::requeue).
    pub fn submit(&mut self, gang: Gang, submitted: Duration) {
        self.settle_queues();
        let (id, gang) = (gang.id.clone(), gang.at_minimum());
        let Some(entry) = self.gangs.get_mut(&id) else {
            self.placer.observe(&gang.demand);
            let entry = self.new_entry(gang, submitted);
            self.gangs.insert(id.clone(), entry);
            self.charge_leftovers(&id);
            return self.enter(&id);
        };
        let old = std::mem::replace(&mut entry.gang, gang);
        let (changed, revised) = (old != entry.gang, old.terms != entry.gang.terms);
        match entry.state {
            State::Placed(_) if revised => self.recharge(&id),
            State::Waiting(_) | State::Refused(..) | State::Claiming if changed => {
                self.requeue(&id)
            }
            State::Aside => self.enter(&id),
            _ => {}
        }
    }

    /// Makes `placement` the gang's placement, if it still holds.
    ///
    /// Call it for a recorded placement after a restart, once the nodes and pods are known, and
    /// with the [actual pods](Gang::from_job_pods) just before binding them. Ranks that are not bound
    /// yet must fit their nodes now. `submitted` counts only for a gang that is new.
    ///
    /// Quota is charged but not asked. A gang that is placed already keeps its
    /// [admission](Self::admission), its time of binding and any order to stop.
    ///
    /// # Errors
    ///
    /// Why it does not hold. The gang then holds nothing, and keeps its turn but is out of line
    /// until it is submitted or requeued.
    pub fn confirm(
        &mut self,
        gang: Gang,
        submitted: Duration,
        placement: &Placement,
    ) -> Result<(), Reason> {
        self.settle_queues();
        for worker in &placement.workers {
            if let Some(host) = self.cluster.ledger.id(&worker.node) {
                self.bare(host);
            }
        }
        let size = placement.workers.len() as u32;
        let resizes =
            gang.members().is_empty() && (gang.min_workers()..=gang.max_workers()).contains(&size);
        let gang = if resizes { gang.resized(size) } else { gang };
        let (id, grace, run) = (gang.id.clone(), gang.terms.grace, self.take_run(&gang.id));
        self.pods.enlist(&gang);
        let found = self.find_pods(&gang, placement);
        self.set_aside(&gang.id);
        let (state, result) = match self.adopt(&gang, placement, found) {
            Ok(hold) => (State::Placed(hold), Ok(())),
            Err(reason) => (State::Aside, Err(reason)),
        };
        let known = self.gangs.remove(&gang.id);
        let mut entry = known.unwrap_or_else(|| self.new_entry(gang.clone(), submitted));
        (entry.gang, entry.state) = (gang, state);
        self.gangs.insert(id.clone(), entry);
        match (&result, run) {
            (Ok(()), run) => self.resume_run(&id, run),
            (Err(_), Some(run)) => self.end_run(&id, &run, grace),
            (Err(_), None) => {}
        }
        result
    }

    /// Gives up a gang's placement, if it has one, and returns it to its place in line.
    ///
    /// Those of its pods that are bound occupy their nodes until they are gone.
    pub fn requeue(&mut self, id: &str) {
        self.settle_queues();
        self.set_aside(id);
        self.enter(id);
    }

    /// Forgets a gang. Those of its pods that are bound occupy their nodes until they are gone.
    pub fn remove(&mut self, id: &str) {
        self.set_aside(id);
        self.gangs.remove(id);
        self.synced.remove(id);
        self.offers.remove(id);
    }

    /// The cluster's cards, and how much of them is taken.
    pub fn capacity(&self) -> GpuCapacity {
        let mut gpus = self.cluster.ledger.gpus();
        gpus.allocated_thousandths = gpus
            .allocated_thousandths
            .saturating_sub(self.view.fenced_thousandths);
        gpus
    }

    fn new_entry(&mut self, gang: Gang, submitted: Duration) -> Box<Entry> {
        self.submissions += 1;
        Box::new(Entry {
            gang,
            turn: (submitted, self.submissions),
            state: State::Aside,
            run: None,
        })
    }

    /// Takes a gang out of line, and frees all that it holds or is promised.
    fn set_aside(&mut self, id: &str) {
        let run = self.take_run(id);
        let Some(entry) = self.gangs.get_mut(id) else {
            return;
        };
        let state = std::mem::replace(&mut entry.state, State::Aside);
        let (id, turn, grace) = (entry.gang.id.clone(), entry.turn, entry.gang.terms.grace);
        self.reports.outdated = true;
        match state {
            State::Aside | State::Refused(_, None) => {}
            State::Refused(_, Some(queue)) => {
                *self.reports.suspended.entry(queue).or_default() -= 1
            }
            State::Waiting(seat) => {
                self.line.leave(seat, turn);
                if self.reservation_of(&id).is_some() {
                    self.drop_reservation();
                }
            }
            State::Claiming => self.drop_hold(&id),
            State::Placed(hold) => {
                self.release(hold);
                if let Some(run) = run {
                    self.end_run(&id, &run, grace);
                }
            }
        }
    }
}

impl std::fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Scheduler")
            .field("gangs", &self.gangs.len())
            .field("capacity", &self.capacity())
            .finish_non_exhaustive()
    }
}

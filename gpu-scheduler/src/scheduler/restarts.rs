//! A job's gang from the end of one attempt to the start of the next.
//!
//! It stays placed and charged throughout. While its workers stop, its hold takes back the room of
//! each pod that goes, and gets spares for the ranks that must move. When they have stopped it is
//! placed again, in that room, before the line is served.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    Scheduler, State,
    decide::Decisions,
    holds::{Hold, Rank, Stage},
    line::Turn,
    pods::Role,
    repair::Home,
    running::Run,
    view::Time,
};
use crate::{Gang, GangId, Placement, cluster::HostId, placement::Choice, placement::Plan};

pub(super) use crate::Interruption;

/// What a run has to know of its restarts.
#[derive(Default)]
pub struct Life {
    /// Whether its workers are being stopped for a restart.
    pub ending: bool,
    pub lacks_room: bool,
    /// Why, if the scheduler asked for that.
    pub why: Option<Interruption>,
    /// How often it has grown, and when it last began to.
    pub grown: (u32, Duration),
}

#[derive(Default)]
pub struct Restarts {
    /// The ranks whose pods have gone unfinished since the last decision, with their hosts.
    pub fallen: BTreeMap<GangId, Vec<(usize, HostId)>>,
    /// The gangs whose workers have stopped.
    stopped: BTreeMap<Turn, GangId>,
    /// At least the placed gangs that have fewer workers than they can use.
    pub small: BTreeMap<Turn, GangId>,
    /// When one of those may next grow, and when the nodes' health is next due for a look.
    pub next_growth: Option<Duration>,
    next_check: Option<Duration>,
}

impl Restarts {
    pub fn next_timer(&self) -> Option<Duration> {
        self.next_growth.into_iter().chain(self.next_check).min()
    }
}

impl Scheduler {
    /// Says that a job's attempt on `placement` has broken, as when a worker has failed or was
    /// evicted. Stop its other workers, and then [restart](Self::restart) it. It may be said again,
    /// and of a gang that is not placed, as after a crash. `submitted` counts only for one that is new.
    ///
    /// Returns whether it holds room for its next attempt. If not, requeue it.
    pub fn interrupt(&mut self, gang: Gang, submitted: Duration, placement: &Placement) -> bool {
        if placement.workers.is_empty() {
            return false;
        }
        self.settle_queues();
        self.keep_room_of_the_fallen();
        let id = gang.id.clone();
        if self.run(&id).is_none() {
            self.adopt_broken(&gang, submitted, placement);
        }
        if self.run(&id).is_some_and(|run| !run.life.ending) {
            self.begin_ending(&gang, None);
        }
        let nodes = placement.workers.iter();
        let hosts = Vec::from_iter(nodes.map(|worker| self.cluster.ledger.id(&worker.node)));
        self.secure(&id, &hosts)
    }

    /// Why the scheduler has asked for a placed gang to restart, if it has.
    pub fn interruption(&self, id: &str) -> Option<&Interruption> {
        self.run(id)?.life.why.as_ref()
    }

    /// Says that the workers of a gang that was interrupted or shrunk have stopped. The next decision
    /// places it again ahead of the line, each rank on its node if it can, or else requeues it.
    ///
    /// For any other gang this is [`requeue`](Self::requeue).
    pub fn restart(&mut self, id: &str) {
        let Some(entry) = self.gangs.get(id) else {
            return;
        };
        let goes_on = |run: &Run| run.kept > 0 && (run.life.ending || run.stop.is_some());
        if entry.run.as_deref().is_some_and(goes_on) && entry.gang.terms.restartable {
            (self.restarts.stopped).insert(entry.turn, entry.gang.id.clone());
            self.edit_run(id, |run| run.life.ending = true);
        } else {
            self.release_whole(id);
        }
    }

    /// All that comes before the line is served.
    pub(super) fn tend_restarts(&mut self, decisions: &mut Decisions) {
        let suspects = self.review_suspects(self.now);
        let (unready, next) = (self.health).take_lost(self.now, self.settings.lost_node_timeout);
        self.restarts.next_check = next.into_iter().chain(suspects).min();
        self.keep_room_of_the_fallen();

        let mut lost = decisions.lost.clone();
        for host in unready {
            let ranks = self.runs.on_host(host).iter();
            let mut ids = Vec::from_iter(ranks.filter(|(id, at)| self.is_live(id, *at as usize)));
            ids.dedup_by_key(|(id, _)| id.clone());
            let name = &self.cluster.ledger.host(host).name;
            lost.extend(ids.into_iter().map(|(id, _)| (id.clone(), name.clone())));
        }
        lost.sort_by_key(|(id, _)| self.gangs.get(id).map(|entry| entry.turn));
        lost.dedup_by_key(|(id, _)| id.clone());
        for (id, node) in lost {
            self.lose_node(&id, node, decisions);
        }
        for id in std::mem::take(&mut self.restarts.stopped).into_values() {
            if self.run(&id).is_some_and(|run| run.life.ending) {
                let placed = self.place_again(&id);
                decisions
                    .placed
                    .extend(placed.map(|placement| (id, placement)));
            }
        }
    }

    pub(super) fn is_live(&self, id: &str, rank: usize) -> bool {
        let rank = self.hold_of(id).and_then(|hold| hold.ranks.get(rank));
        rank.is_some_and(|rank| !matches!(rank.stage, Stage::Over))
    }

    fn lose_node(&mut self, id: &GangId, node: Arc<str>, decisions: &mut Decisions) {
        let Some((hold, run)) = self.hold_of(id).zip(self.run(id)) else {
            return;
        };
        if !hold.gang.terms.restartable || run.kept == 0 {
            return;
        }
        if !run.life.ending && run.stop.is_none() {
            let why = Interruption::NodeLost { node };
            decisions.interrupted.push((id.clone(), why.clone()));
            self.begin_ending(&hold.gang.clone(), Some(why));
        }
        self.secure(id, &[]);
    }

    /// Makes a placed gang's hold that of the next attempt, whose workers are like those of `gang`.
    pub(super) fn begin_ending(&mut self, gang: &Gang, why: Option<Interruption>) {
        if let Some(hold) = self.hold_mut(&gang.id) {
            let next = gang.resized(hold.ranks.len() as u32);
            let last = std::mem::replace(&mut hold.gang, next.clone());
            self.gang_moved(&last, true);
            self.gang_moved(&next, false);
        }
        let now = self.now;
        self.edit_run(&gang.id, |run| {
            (run.life.ending, run.life.why) = (true, why);
            (run.placed_at, run.bound_at) = (now, None);
        });
    }

    /// Places a gang with nothing held but what its pods still occupy.
    fn adopt_broken(&mut self, gang: &Gang, submitted: Duration, placement: &Placement) {
        let id = &gang.id;
        self.set_aside(id);
        let over = |_| Rank {
            host: 0,
            set: 0,
            stage: Stage::Over,
        };
        let mut ranks = Vec::from_iter(placement.workers.iter().map(over));
        let mut serving = Vec::new();
        for (key, pod) in self.pods.owned_by(id) {
            if let (Some(worker), Some((host, _))) = (&pod.worker, &pod.occupies)
                && let Some(rank) = ranks.get_mut(worker.rank)
                && matches!(rank.stage, Stage::Over)
                && *placement.workers[worker.rank].node == *worker.node
            {
                (rank.host, rank.stage) = (*host, Stage::Bound);
                serving.push(key.clone());
            }
        }
        for key in serving {
            self.pods.set_role(&key, Role::Serving);
        }
        let known = self.gangs.remove(id);
        let mut entry = known.unwrap_or_else(|| self.new_entry(gang.clone(), submitted));
        entry.gang = gang.clone();
        let gang = gang.resized(ranks.len() as u32);
        self.gang_moved(&gang, false);
        entry.state = State::Placed(Hold {
            gang,
            choice: Choice::new(),
            ranks,
            left: Vec::new(),
        });
        self.gangs.insert(id.clone(), entry);
        self.end_departure(id);
        self.resume_run(id, None);
    }

    /// Starts the next attempt of a gang whose workers have stopped, or requeues it.
    fn place_again(&mut self, id: &GangId) -> Option<Placement> {
        let (hold, kept) = (self.hold_of(id)?, self.run(id)?.kept as usize);
        // It was suspended, or ran out of time, after it had asked to restart.
        if kept == 0 {
            self.release_whole(id);
            return None;
        }
        let (gang, last) = (hold.gang.clone(), hold.choice.last().cloned());
        let home = |rank: &Rank| match rank.stage {
            Stage::Over => Home::None,
            _ => Home::Left(rank.host),
        };
        let homes = Vec::from_iter(hold.ranks.iter().take(kept).map(home));
        let mut run = self.lift(id)?;
        self.end_departure(id);
        self.show(Time::Now);
        let found = self.relocate(&gang, &homes, last.as_deref(), &run);
        let Some((choice, hosts)) = found else {
            self.end_run(id, &run, gang.terms.grace);
            self.release_whole(id);
            return None;
        };
        (run.stop, run.kept, run.life.why) = (None, u32::MAX, None);
        (run.life.ending, run.placed_at, run.bound_at) = (false, self.now, None);
        Some(self.settle(&gang, &choice, hosts.into_iter().flatten().collect(), run))
    }

    fn release_whole(&mut self, id: &str) {
        // It may have been confirmed with the pods of its last attempt, and at that attempt's size.
        self.set_aside(id);
        let entry = self.gangs.get_mut(id);
        if let Some(entry) = entry.filter(|entry| entry.gang.terms.restartable) {
            entry.gang = entry.gang.resized(entry.gang.min_workers());
        }
        self.requeue(id);
    }

    /// Frees all that a placed gang holds and is charged, until it [settles](Self::settle) again.
    pub(super) fn lift(&mut self, id: &str) -> Option<Box<Run>> {
        let run = self.take_run(id)?;
        self.set_aside(id);
        run.hosts.iter().for_each(|host| self.touch(*host));
        Some(run)
    }

    /// Places a gang that was lifted, with a worker like those of `gang` on each of `hosts`.
    pub(super) fn settle(
        &mut self,
        gang: &Gang,
        choice: &Choice,
        hosts: Vec<HostId>,
        run: Box<Run>,
    ) -> Placement {
        let gang = gang.resized(hosts.len() as u32);
        hosts.iter().for_each(|host| self.touch(*host));
        let lone = self.cluster.ledger.host(hosts[0]);
        let shared = lone.tightest_part(choice[0].need.cards);
        let plan = Plan {
            choice,
            shared: shared.filter(|_| hosts.len() == 1),
            hosts,
        };
        let (hold, placement) = self.hold(&gang, plan);
        if let Some(entry) = self.gangs.get_mut(&gang.id) {
            (entry.state, entry.run) = (State::Placed(hold), Some(run));
        }
        self.recharge(&gang.id);
        placement
    }

    pub(super) fn hold_of(&self, id: &str) -> Option<&Hold> {
        match &self.gangs.get(id)?.state {
            State::Placed(hold) => Some(hold),
            _ => None,
        }
    }

    pub(super) fn hold_mut(&mut self, id: &str) -> Option<&mut Hold> {
        match &mut self.gangs.get_mut(id)?.state {
            State::Placed(hold) => Some(hold),
            _ => None,
        }
    }
}

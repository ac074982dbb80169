//! A placed gang's standing with its queue: its charge, its shield, its clock and its order to stop.

use std::{ops::Range, time::Duration};

use smallvec::SmallVec;

use super::{
    Scheduler, State,
    holds::Stage,
    pods::{BoundPod, Role},
    restarts::Life,
    runs::Filed,
};
use crate::{
    Admission, GangId, Placement, Stop,
    cluster::{CardList, HostId, Need, Occupant},
    placement::Plan,
    quota::{Amounts, Book, GPU, QueueId},
};

pub struct Run {
    pub queue: QueueId,
    pub max_time_limit: Option<Duration>,
    pub shielded: bool,
    /// Of the ranks that it keeps.
    pub charge: Amounts,
    /// By rank, as they were when it was last filed.
    pub hosts: SmallVec<[HostId; 2]>,
    /// The ranks from this one up have been told to stop.
    pub kept: u32,
    pub stop: Option<Box<Stop>>,
    pub placed_at: Duration,
    pub bound_at: Option<Duration>,
    /// Of its first attempt. A resize or a restart in place does not renew its `minRuntime`.
    pub first_bound_at: Option<Duration>,
    /// It is no victim before this.
    pub spared_until: Duration,
    /// Whether it was placed in the present decision, and so can be taken back at no cost.
    pub provisional: bool,
    pub life: Life,
    /// `None` while it is in no book and no index.
    pub filed: Option<Filed>,
}

impl Run {
    pub fn time_limit(&self, policy: &crate::Terms) -> Option<Duration> {
        let most = self.max_time_limit.filter(|_| !policy.service);
        [policy.time_limit, most].into_iter().flatten().min()
    }

    /// How many of its workers are to stay.
    pub fn staying(&self) -> u32 {
        self.kept.min(self.hosts.len() as u32)
    }
}

impl Scheduler {
    /// Says when a placed gang's pods were bound. Its time limit and its queue's `minRuntime` count
    /// from then.
    pub fn report_bound(&mut self, id: &str, at: Duration) {
        if self.run(id).is_some_and(|run| run.bound_at != Some(at)) {
            self.edit_run(id, |run| {
                run.first_bound_at = Some(run.first_bound_at.map_or(at, |first| first.min(at)));
                run.bound_at = Some(at);
            });
        }
    }

    /// The terms on which a gang was placed, to be recorded with its placement.
    pub fn admission(&self, id: &str) -> Option<Admission> {
        let run = self.run(id)?;
        let leaving = self.departures.charge(id).filter(|_| run.stop.is_some());
        Some(Admission {
            queue: self.tree[run.queue].name.clone(),
            max_time_limit: run.max_time_limit,
            shielded: run.shielded,
            gpu_billionths: run.charge.get(GPU) + leaving.map_or(0, |charge| charge.get(GPU)),
        })
    }

    /// Puts a gang that has been [confirmed](Self::confirm) after a restart back on its terms.
    pub fn restore_admission(&mut self, id: &str, admission: &Admission) {
        let Some(old) = self.run(id).map(|run| run.queue) else {
            return;
        };
        let queue = self.tree.intern(&admission.queue);
        self.edit_run(id, |run| {
            (run.queue, run.shielded) = (queue, admission.shielded);
            run.max_time_limit = admission.max_time_limit;
        });
        self.quota_freed(old);
    }

    /// The order to stop that a placed gang has been given, if any.
    pub fn stopping(&self, id: &str) -> Option<&Stop> {
        self.run(id)?.stop.as_deref()
    }

    /// Keeps a placed gang from being preempted before the time `until`, as when a disruption
    /// budget refuses its eviction. If it was preempted, that order and the holds that depend on it
    /// are cancelled.
    ///
    /// Returns the other victims of those holds. Their orders stand until they are spared too.
    pub fn spare(&mut self, id: &str, until: Duration) -> Vec<GangId> {
        let Some(run) = self.run(id) else {
            return Vec::new();
        };
        let preempted = matches!(run.stop.as_deref(), Some(Stop::Preempted { .. }));
        self.unfile(id);
        if let Some(run) = self.run_mut(id) {
            run.spared_until = run.spared_until.max(until);
            if preempted {
                (run.stop, run.kept) = (None, u32::MAX);
                self.end_departure(id);
                self.reckon(id);
            }
        }
        self.file(id);
        match preempted {
            true => self.drop_holds_needing(id),
            false => Vec::new(),
        }
    }

    pub(super) fn run(&self, id: &str) -> Option<&Run> {
        self.gangs.get(id)?.run.as_deref()
    }

    pub(super) fn run_mut(&mut self, id: &str) -> Option<&mut Run> {
        self.gangs.get_mut(id)?.run.as_deref_mut()
    }

    /// The one way to change a run, so that the books and the indexes follow.
    pub(super) fn edit_run(&mut self, id: &str, edit: impl FnOnce(&mut Run)) {
        self.unfile(id);
        self.run_mut(id).map(edit);
        self.file(id);
    }

    /// To be called after a placed gang's [`Hold`](super::holds::Hold) has changed.
    pub(super) fn recharge(&mut self, id: &str) {
        self.unfile(id);
        self.reckon(id);
        self.file(id);
        if let Some(queue) = self.run(id).map(|run| run.queue) {
            self.quota_freed(queue);
        }
    }

    pub(super) fn new_run(&self, queue: QueueId) -> Box<Run> {
        Box::new(Run {
            queue,
            max_time_limit: self.tree[queue].max_time_limit,
            shielded: false,
            charge: Amounts::default(),
            hosts: SmallVec::new(),
            kept: u32::MAX,
            stop: None,
            placed_at: self.now,
            bound_at: None,
            first_bound_at: None,
            spared_until: Duration::ZERO,
            provisional: false,
            life: Default::default(),
            filed: None,
        })
    }

    /// Places a gang that is not placed, and charges it. It stays provisional until it is
    /// [announced](Self::announce).
    pub(super) fn start(&mut self, id: &GangId, queue: QueueId, plan: Plan) -> Placement {
        self.set_aside(id);
        let gang = self.gangs[id].gang.clone();
        let (hold, placement) = self.hold(&gang, plan);
        let mut run = self.new_run(queue);
        run.provisional = true;
        if let Some(entry) = self.gangs.get_mut(id) {
            (entry.state, entry.run) = (State::Placed(hold), Some(run));
        }
        self.reckon(id);
        self.file(id);
        if self.tree[queue].limited {
            let groups = Vec::from_iter(self.line.groups.of_queue(queue).map(|(_, group)| group));
            self.line.groups.doubtful.extend(groups);
        }
        placement
    }

    pub(super) fn announce(&mut self, placed: &[(GangId, Placement)]) {
        for (id, _) in placed {
            let Some(run) = self.run_mut(id) else {
                continue;
            };
            run.provisional = false;
            let queue = run.queue;
            if !self.tree[queue].min_runtime.is_zero() {
                self.edit_run(id, |_| {});
            }
        }
    }

    /// Works out the hosts and the charge of a run that is not filed.
    pub(super) fn reckon(&mut self, id: &str) {
        let Some(entry) = self.gangs.get(id) else {
            return;
        };
        let (State::Placed(hold), Some(run)) = (&entry.state, &entry.run) else {
            return;
        };
        let hosts = hold.ranks.iter().map(|rank| rank.host).collect();
        let charge = self.charge_of(id, 0..run.kept);
        if let Some(run) = self.run_mut(id) {
            (run.hosts, run.charge) = (hosts, charge);
        }
    }

    /// What some ranks of a placed gang count for.
    pub(super) fn charge_of(&self, id: &str, ranks: Range<u32>) -> Amounts {
        let mut sum = Amounts::default();
        for (host, need, _) in self.workers(id, ranks) {
            self.tree
                .columns
                .charge(&mut sum, host, need, &self.cluster.ledger);
        }
        sum
    }

    /// What the ledger holds for some ranks of a placed gang, or for the pods that stand for them.
    pub(super) fn workers<'a>(
        &'a self,
        id: &'a str,
        ranks: Range<u32>,
    ) -> impl Iterator<Item = (HostId, &'a Need, &'a [u16])> {
        let hold = match self.gangs.get(id).map(|entry| &entry.state) {
            Some(State::Placed(hold)) => Some(hold),
            _ => None,
        };
        let count = hold.map_or(0, |hold| hold.ranks.len());
        (ranks.start as usize..count.min(ranks.end as usize)).filter_map(move |at| {
            let (hold, rank) = (hold?, &hold?.ranks[at]);
            if !matches!(rank.stage, Stage::Bound) {
                let (need, cards) = rank.held(&hold.choice)?;
                return Some((rank.host, need, cards));
            }
            let serving = |pod: &'a BoundPod| {
                let (worker, (host, need)) = (pod.worker.as_ref()?, pod.occupies.as_ref()?);
                let serves = worker.role == Role::Serving && worker.rank == at;
                (serves && *worker.owner == *id).then_some((*host, need, &[][..]))
            };
            // Whichever has fewer pods to look through: the gang or the host.
            match count {
                1 => self.pods.owned_by(id).find_map(|(_, pod)| serving(pod)),
                _ => {
                    let mut keys = self.pods.by_host.get(&rank.host)?.iter();
                    keys.find_map(|key| serving(&self.pods.by_key[key]))
                }
            }
        })
    }

    /// The same, to be lifted.
    pub(super) fn occupants(&self, id: &str, ranks: Range<u32>) -> SmallVec<[Occupant; 1]> {
        let occupants = self.workers(id, ranks).map(|(host, need, cards)| Occupant {
            host,
            need: need.clone(),
            cards: CardList::from_slice(cards),
        });
        occupants.collect()
    }

    /// Tells the ranks of a placed gang from `keep` up to stop.
    pub(super) fn order_stop(&mut self, id: &GangId, stop: Stop, keep: u32) {
        self.unfile(id);
        let part = (keep > 0).then(|| Some(self.charge_of(id, keep..self.run(id)?.kept)));
        let grace = self.gangs[id].gang.terms.grace;
        let Some(run) = self.run_mut(id) else { return };
        let charge = part.flatten().unwrap_or_else(|| run.charge.clone());
        let hosts = run.hosts[keep.min(run.staying()) as usize..].to_vec();
        run.charge.subtract(&charge);
        (run.stop, run.kept) = (Some(Box::new(stop)), keep);
        let queue = run.queue;
        self.file(id);
        self.depart(id, queue, &charge, &hosts, grace);
        self.quota_freed(queue);
        self.shield_exposed(queue);
        self.runs.ordered.push(id.clone());
    }

    /// The orders that were given since the last decision, and still stand.
    pub(super) fn take_orders(&mut self) -> Vec<(GangId, Stop)> {
        let mut seen = crate::Set::default();
        let ordered = std::mem::take(&mut self.runs.ordered).into_iter();
        let ordered = ordered.filter(|id| seen.insert(id.clone()));
        ordered
            .filter_map(|id| Some((id.clone(), self.stopping(&id)?.clone())))
            .collect()
    }

    /// Stops the gangs that are suspended or out of time, and lets others become victims.
    pub(super) fn fire_timers(&mut self) {
        while let Some(id) = self.runs.pop_timer(self.now) {
            let entry = &self.gangs[&id];
            let (policy, Some(run)) = (&entry.gang.terms, &entry.run) else {
                continue;
            };
            let is_over = |limit: &Duration| {
                run.bound_at
                    .is_some_and(|at| at.saturating_add(*limit) <= self.now)
            };
            let timed_out = run
                .time_limit(policy)
                .filter(is_over)
                .map(|limit| Stop::TimedOut { limit });
            let stop = timed_out.or(policy.suspended.then_some(Stop::Suspended));
            match stop.filter(|_| run.kept > 0) {
                Some(stop) => self.order_stop(&id, stop, 0),
                None => self.edit_run(&id, |_| {}),
            }
        }
    }

    /// Takes a gang's run out of its entry, of the books and of the indexes.
    pub(super) fn take_run(&mut self, id: &str) -> Option<Box<Run>> {
        self.unfile(id);
        self.gangs.get_mut(id)?.run.take()
    }

    /// Ends a run whose hold has been released. Its pods that are left stay charged.
    pub(super) fn end_run(&mut self, id: &GangId, run: &Run, grace: Duration) {
        match self.has_leftovers(id) {
            true => self.depart(id, run.queue, &run.charge, &run.hosts, grace),
            false => self.end_departure(id),
        }
        self.quota_freed(run.queue);
        if run.shielded {
            self.shield_exposed(run.queue);
        }
    }

    /// Gives a gang that has been confirmed its earlier run, or a new one.
    pub(super) fn resume_run(&mut self, id: &GangId, earlier: Option<Box<Run>>) {
        let gang = &self.gangs[id].gang;
        let workers = gang.demand.workers();
        let mut run = earlier.unwrap_or_else(|| {
            let name = self.wanted_queue(&self.gangs[id].gang).to_owned();
            let queue = self.tree.intern(&name);
            self.new_run(queue)
        });
        let shrunk = run.stop.is_some() && workers <= run.kept;
        if shrunk {
            (run.stop, run.kept) = (None, u32::MAX);
        }
        if let Some(entry) = self.gangs.get_mut(id) {
            entry.run = Some(run);
        }
        if self.stopping(id).is_none() && !self.has_leftovers(id) {
            self.end_departure(id);
        }
        self.recharge(id);
        self.charge_latecomers(id);
    }

    /// Charges a gang that was told to stop for the workers that it has gained since.
    fn charge_latecomers(&mut self, id: &GangId) {
        let (Some(run), Some(known)) = (self.run(id), self.departures.charge(id)) else {
            return;
        };
        let mut more = self.charge_of(id, run.kept..u32::MAX);
        more.subtract(known);
        if more.iter().next().is_some() {
            let hosts = run.hosts[run.staying() as usize..].to_vec();
            let grace = self.gangs[id].gang.terms.grace;
            self.depart(id, run.queue, &more, &hosts, grace);
        }
    }

    /// Charges a queue for a run, or stops doing so.
    pub(super) fn book_run(tree: &mut crate::quota::Tree, run: &Run, charged: bool) {
        let books = [Some(Book::Used), run.shielded.then_some(Book::Shielded)];
        for book in books.into_iter().flatten() {
            match charged {
                true => tree.add(book, run.queue, &run.charge),
                false => tree.subtract(book, run.queue, &run.charge),
            }
        }
    }
}

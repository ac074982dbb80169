//! Changes to queues, which queue a gang enters, and how each queue stands.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gpu_types::{GpuQueue, Span, cluster::Labels, names::QUEUE_LABEL};

use super::{
    Scheduler, State,
    groups::{Key, Seat},
};
use crate::{
    Gang, GangId, Preemptible, QueueReport, Reason, ReasonKind, Settings,
    quota::{Amounts, Book, QueueId, ROOT, UNIT},
};

#[derive(Default)]
pub struct Reports {
    /// By queue, without the recent use.
    latest: Vec<Option<QueueReport>>,
    /// Whether each has changed since [`Scheduler::changed_queues`] was last called.
    changed: Vec<bool>,
    pub outdated: bool,
    /// By queue, the gangs that wait for it to be resumed.
    pub suspended: BTreeMap<QueueId, usize>,
}

impl Scheduler {
    /// Replaces the settings.
    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
        self.tree.half_life = settings.usage_half_life;
        self.effort.due = true;
        if settings.order != crate::Order::Backfill {
            self.drop_reservation();
        }
    }

    /// Adds or updates a queue. One whose spec has not changed costs a comparison.
    ///
    /// An invalid queue starts nothing, and its [report](Self::queue_report) says why.
    pub fn set_queue(&mut self, queue: &GpuQueue) {
        let name = queue.metadata.name.as_deref().unwrap_or_default();
        self.tree.declare(name, Some(queue));
    }

    /// Removes a queue. Its placed gangs stay, and its waiting ones wait for it to return.
    pub fn remove_queue(&mut self, name: &str) {
        self.tree.declare(name, None);
    }

    /// Takes up a [`QueueReport::recent_use`] that was true at the time `as_of`.
    pub fn restore_recent_use(
        &mut self,
        queue: &str,
        recent_use: &BTreeMap<String, f64>,
        as_of: Duration,
    ) {
        let (mut average, columns) = (Vec::new(), self.tree.columns.count());
        for (name, units) in recent_use
            .iter()
            .filter(|(_, u)| u.is_finite() && **u > 0.0)
        {
            let column = self.tree.columns.intern(name, &mut self.cluster.ledger);
            average.resize(average.len().max(column + 1), 0.0);
            average[column] = units * UNIT as f64;
        }
        self.tree.outdated |= self.tree.columns.count() > columns;
        let queue = self.tree.intern(queue);
        self.tree.restore_history(queue, average, as_of);
    }

    /// The queue that a gang waits in or is charged to.
    pub fn queue_of(&self, id: &str) -> Option<Arc<str>> {
        let entry = self.gangs.get(id)?;
        Some(match &entry.run {
            Some(run) => self.tree[run.queue].name.clone(),
            None => self.wanted_queue(&entry.gang).into(),
        })
    }

    /// How a queue stands. With no GpuQueue, `default` has a report too.
    pub fn queue_report(&mut self, name: &str) -> Option<QueueReport> {
        self.update_reports();
        let id = self.tree.id(name)?;
        let mut report = self.reports.latest.get(id)?.clone()?;
        report.recent_use = self.tree.recent_use(id, self.now);
        Some(report)
    }

    /// The queues whose report has changed since the last call, leaving their recent use aside.
    ///
    /// After any change it takes time in proportion to the number of queues.
    pub fn changed_queues(&mut self) -> Vec<String> {
        self.update_reports();
        let changed = self
            .reports
            .changed
            .iter_mut()
            .map(std::mem::take)
            .enumerate();
        let changed = changed.filter(|(_, changed)| *changed);
        changed
            .map(|(id, _)| self.tree[id].name.to_string())
            .collect()
    }

    fn update_reports(&mut self) {
        self.settle_queues();
        if !std::mem::take(&mut self.reports.outdated) {
            return;
        }
        let count = self.tree.id_limit();
        let (mut demand, mut waiting) = (vec![Amounts::default(); count], vec![0; count]);
        for id in Vec::from_iter(self.line.groups.all()) {
            self.price(id);
            let group = &self.line.groups[id];
            waiting[group.key.queue] += group.members.len();
            if let Some(price) = group.prices.first() {
                demand[group.key.queue].add_times(price, group.members.len());
            }
        }
        self.promises
            .holds
            .values()
            .for_each(|hold| waiting[hold.key.queue] += 1);
        self.reports
            .suspended
            .iter()
            .for_each(|(queue, gangs)| waiting[*queue] += gangs);

        let shares = self.tree.fair_shares(&demand);
        let report = |id| {
            self.tree
                .exists(id)
                .then(|| self.tree.report(id, &shares[id], &self.cluster.ledger))
        };
        let mut reports = Vec::from_iter((0..count).map(report));
        for (id, waiting) in waiting.into_iter().enumerate() {
            for at in self.tree.path(id) {
                if let Some(report) = &mut reports[at] {
                    report.waiting += waiting;
                    report.running += self.runs.count(id);
                }
            }
        }
        self.reports.changed.resize(count, false);
        for (id, report) in reports.iter().enumerate() {
            let known = self.reports.latest.get(id).and_then(Option::as_ref);
            self.reports.changed[id] |= report.is_some() && report.as_ref() != known;
        }
        self.reports.latest = reports;
    }

    /// Follows the changes to queues, to nodes and to namespaces' labels.
    pub(super) fn settle_queues(&mut self) {
        let rebuilt = self.tree.outdated;
        if rebuilt {
            self.rebuild();
        }
        if std::mem::take(&mut self.nodes_changed) || rebuilt {
            self.tree.columns.learn(&self.cluster.ledger);
            self.line.unpark(ROOT);
            (self.effort.due, self.reports.outdated) = (true, true);
        }
        if rebuilt || !self.relabelled.is_empty() {
            let relabelled = std::mem::take(&mut self.relabelled);
            for id in
                self.gangs_where(|gang| rebuilt || relabelled.contains(&gang.demand.namespace))
            {
                self.reroute(&id);
            }
        }
    }

    /// In the order of their turns.
    fn gangs_where(&self, test: impl Fn(&Gang) -> bool) -> Vec<GangId> {
        let entries = self.gangs.values().filter(|entry| test(&entry.gang));
        let mut found = Vec::from_iter(entries.map(|entry| (entry.turn, entry.gang.id.clone())));
        found.sort_unstable_by_key(|(turn, _)| *turn);
        found.into_iter().map(|(_, id)| id).collect()
    }

    /// Builds the tree anew, and charges everything to it again.
    fn rebuild(&mut self) {
        let mut placed = self.gangs_where(|_| true);
        placed.retain(|id| self.gangs[id].run.is_some());
        // Those that have a shield keep it, so they are counted first.
        placed.sort_by_key(|id| !self.gangs[id].run.as_ref().is_some_and(|run| run.shielded));
        placed.iter().for_each(|id| self.unfile(id));
        self.tree.build(&mut self.cluster.ledger);
        self.tree.columns.learn(&self.cluster.ledger);
        let hosts = 0..self.cluster.ledger.id_limit();
        self.tree.capacity = self.tree.columns.capacity(hosts, &self.cluster.ledger);
        for (queue, charge) in self.departures.charges() {
            self.tree.add(Book::Leaving, queue, charge);
        }
        for id in &placed {
            self.reckon(id);
            self.file(id);
        }
        self.recharge_promises();
        (0..self.tree.id_limit()).for_each(|queue| self.line.unpark(queue));
        for id in Vec::from_iter(self.line.groups.all()) {
            self.line.groups.doubtful.insert(id);
        }
        // Prices depend on the columns.
        self.placer.invalidate();
        self.line.wake_fenced();
    }

    /// Lets a gang that is not placed follow a change to its queue or its namespace.
    fn reroute(&mut self, id: &GangId) {
        let entry = &self.gangs[id];
        let stays = match (&entry.state, self.route(&entry.gang)) {
            (State::Waiting(seat), Ok((queue, length))) => {
                self.line.groups[seat.group].key.queue == queue && seat.length == length
            }
            (State::Claiming, Ok((queue, _))) => self.promises.holds[id].key.queue == queue,
            (State::Refused(old, _), Err(new)) => *old == new,
            (State::Waiting(_) | State::Claiming | State::Refused(..), _) => false,
            _ => true,
        };
        if !stays {
            self.set_aside(id);
            self.enter(id);
        }
    }

    pub(super) fn wanted_queue<'a>(&'a self, gang: &'a Gang) -> &'a str {
        let usual = || {
            self.cluster
                .namespaces
                .get(&gang.demand.namespace)?
                .get(QUEUE_LABEL)
        };
        let named = gang.terms.queue.as_deref().or_else(usual);
        named
            .filter(|name| !name.is_empty())
            .unwrap_or(GpuQueue::DEFAULT)
    }

    /// The queue of this name, if it starts gangs of this one's namespace.
    pub(super) fn entrance(&self, name: &str, gang: &Gang) -> Result<QueueId, Reason> {
        let namespace = &gang.demand.namespace;
        match self.cluster.namespaces.get(namespace) {
            Some(labels) => self.tree.entrance(name, namespace, labels),
            None => self.tree.entrance(name, namespace, &Labels::default()),
        }
    }

    /// The queue that a gang may wait in, and its [`Seat::length`] there.
    pub(super) fn route(&self, gang: &Gang) -> Result<(QueueId, Duration), Reason> {
        let policy = &gang.terms;
        if policy.suspended {
            let message = "suspended; set spec.suspend to false to let it start".into();
            return Err(Reason::new(ReasonKind::Suspended, message));
        }
        let name = self.wanted_queue(gang);
        let queue = self.entrance(name, gang)?;
        let most = self.tree[queue].max_time_limit.filter(|_| !policy.service);
        if let Some((limit, most)) = policy
            .time_limit
            .zip(most)
            .filter(|(limit, most)| limit > most)
        {
            let message = format!(
                "its time limit is {}, and queue {name} allows {}; lower it, or use another queue",
                Span::from(limit),
                Span::from(most)
            );
            return Err(Reason::new(ReasonKind::TimeLimitTooLong, message));
        }
        let limit = policy.time_limit.or(most).unwrap_or(Duration::MAX);
        Ok((queue, limit.saturating_add(policy.grace)))
    }

    /// Puts a gang that is aside into its queue's line, or notes why it is refused.
    pub(super) fn enter(&mut self, id: &str) {
        let Some(entry) = self.gangs.get(id) else {
            return;
        };
        let (gang, policy) = (&entry.gang, &entry.gang.terms);
        let state = match self.route(gang) {
            Ok((queue, length)) => {
                let group = Key {
                    class: self.line.class_of(&gang.demand, None),
                    queue,
                    priority: policy.priority,
                    firm: policy.preemptible == Preemptible::No,
                };
                let seat = Seat {
                    group: self.line.groups.id_of(group),
                    length,
                };
                self.line.join(seat, entry.turn, gang.id.clone());
                State::Waiting(seat)
            }
            Err(reason) => {
                let suspended = reason.kind() == ReasonKind::QueueSuspended;
                let queue = self.tree.id(self.wanted_queue(gang)).filter(|_| suspended);
                if let Some(queue) = queue {
                    *self.reports.suspended.entry(queue).or_default() += 1;
                }
                self.untold.insert(gang.id.clone());
                State::Refused(reason, queue)
            }
        };
        (self.effort.due, self.reports.outdated) = (true, true);
        if let Some(entry) = self.gangs.get_mut(id) {
            entry.state = state;
        }
    }

    /// To be called when the usage of a queue has fallen.
    pub(super) fn quota_freed(&mut self, queue: QueueId) {
        for at in self.tree.path(queue).chain([ROOT]) {
            self.line.unpark(at);
        }
        (self.effort.due, self.reports.outdated) = (true, true);
    }
}

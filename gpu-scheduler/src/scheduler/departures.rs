//! Workers that are on their way out. They still count against limits, but their room is counted on.

use std::{collections::BTreeSet, time::Duration};

use gpu_types::cluster::Pod;

use super::{
    Scheduler,
    pods::{self, Role},
};
use crate::{
    GangId, Map,
    cluster::HostId,
    quota::{Amounts, Book, QueueId},
};

/// How long after its grace period a worker counts as stuck, as on a node that has died.
pub const PATIENCE: Duration = Duration::from_secs(10 * 60);

/// The ranks of one gang that were told to stop, or the pods that it has left behind.
struct Departure {
    queue: QueueId,
    charge: Amounts,
    hosts: Vec<HostId>,
    grace: Duration,
    /// When its grace period ends. `None` until the next decision tells the time.
    end: Option<Duration>,
    stuck: bool,
}

#[derive(Default)]
pub struct Departures {
    by_gang: Map<GangId, Departure>,
    /// Those without an end.
    new: Vec<GangId>,
    /// When each that is not stuck will be.
    deadlines: BTreeSet<(Duration, GangId)>,
}

impl Departures {
    /// Whether any is counted on.
    pub fn any(&self) -> bool {
        !self.deadlines.is_empty() || !self.new.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.deadlines.first().map(|deadline| deadline.0)
    }

    pub fn charge(&self, id: &str) -> Option<&Amounts> {
        self.by_gang.get(id).map(|departure| &departure.charge)
    }

    pub fn charges(&self) -> impl Iterator<Item = (QueueId, &Amounts)> {
        self.by_gang.values().map(|it| (it.queue, &it.charge))
    }

    /// With repeats, and in no fixed order.
    pub fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.by_gang
            .values()
            .flat_map(|departure| &departure.hosts)
            .copied()
    }

    /// When a gang's workers that are leaving should be gone, unless there are none or they are stuck.
    pub fn end(&self, id: &str, now: Duration) -> Option<Duration> {
        let departure = self.by_gang.get(id).filter(|departure| !departure.stuck)?;
        Some(departure.end.unwrap_or(now.saturating_add(departure.grace)))
    }
}

impl Scheduler {
    /// Charges `queue` for a bound pod until it has stopped, unless it is charged with a gang.
    ///
    /// It is for a pod that its gang has been [confirmed](Self::confirm) without, and after a restart
    /// for one whose gang is gone.
    pub fn report_stopping(&mut self, pod: &Pod, queue: &str) {
        self.settle_queues();
        let key = pods::key(&pod.namespace, &pod.name);
        let id = GangId::from(format!("stopping {}", pod.uid));
        let known = self.pods.by_key.get(&*key).filter(|it| *it.uid == pod.uid);
        let (Some(known), Some(node)) = (known, &pod.node_name) else {
            return;
        };
        let is_charged = known.worker.as_ref().is_some_and(|worker| {
            let leaves = worker.owner == id || self.departures.charge(&worker.owner).is_some();
            leaves || worker.role == Role::Serving
        });
        let occupies = known.occupies.as_ref().filter(|_| !is_charged);
        // Nobody will report the end of a pod whose node is gone.
        let Some((host, need)) =
            occupies.filter(|(host, _)| self.cluster.ledger.node(*host).is_some())
        else {
            return;
        };
        let (host, mut charge) = (*host, Amounts::default());
        self.tree
            .columns
            .charge(&mut charge, host, need, &self.cluster.ledger);
        self.pods.assign(&key, &id, 0, node, Role::Leftover);
        let (queue, grace) = (self.tree.intern(queue), pod.grace_seconds.into());
        self.depart(&id, queue, &charge, &[host], Duration::from_secs(grace));
    }

    /// Notes that workers with this charge have begun to leave these hosts.
    pub(super) fn depart(
        &mut self,
        id: &GangId,
        queue: QueueId,
        charge: &Amounts,
        hosts: &[HostId],
        grace: Duration,
    ) {
        let departures = &mut self.departures;
        let departure = departures.by_gang.entry(id.clone()).or_insert_with(|| {
            departures.new.push(id.clone());
            Departure {
                queue,
                charge: Amounts::default(),
                hosts: Vec::new(),
                grace,
                end: None,
                stuck: false,
            }
        });
        // More of the gang leaves than before, and its grace period begins only now.
        if charge.iter().next().is_some()
            && let Some(end) = departure.end.take()
        {
            departures
                .deadlines
                .remove(&(end.saturating_add(PATIENCE), id.clone()));
            departures.new.push(id.clone());
            departure.stuck = false;
        }
        self.tree
            .subtract(Book::Leaving, departure.queue, &departure.charge);
        departure.charge.add(charge);
        departure.queue = queue;
        self.tree.add(Book::Leaving, queue, &departure.charge);
        departure.hosts.extend(hosts);
        departure.hosts.sort_unstable();
        departure.hosts.dedup();
        if departure.stuck && self.run(id).is_none() {
            return self.end_departure(id);
        }
        hosts.iter().for_each(|host| self.touch(*host));
    }

    pub(super) fn end_departure(&mut self, id: &str) {
        let Some((id, departure)) = self.departures.by_gang.remove_entry(id) else {
            return;
        };
        if let Some(end) = departure.end {
            self.departures
                .deadlines
                .remove(&(end.saturating_add(PATIENCE), id));
        }
        self.tree
            .subtract(Book::Leaving, departure.queue, &departure.charge);
        self.quota_freed(departure.queue);
        departure
            .hosts
            .into_iter()
            .for_each(|host| self.touch(host));
    }

    /// Whether pods of a placement that a gang has given up still occupy nodes.
    pub(super) fn has_leftovers(&self, id: &str) -> bool {
        self.pods.owned_by(id).any(|(_, pod)| {
            let worker = pod.worker.as_ref().filter(|_| pod.occupies.is_some());
            worker.is_some_and(|worker| worker.role == Role::Leftover)
        })
    }

    /// Charges a gang that is new for the pods of it that are stopping, as after a restart.
    pub(super) fn charge_leftovers(&mut self, id: &GangId) {
        if !self.has_leftovers(id)
            || self
                .departures
                .charge(id)
                .is_some_and(|it| it.iter().next().is_some())
        {
            return;
        }
        let (mut charge, mut hosts) = (Amounts::default(), Vec::new());
        for (_, pod) in self.pods.owned_by(id) {
            if let (Some(worker), Some((host, need))) = (&pod.worker, &pod.occupies)
                && worker.role == Role::Leftover
            {
                self.tree
                    .columns
                    .charge(&mut charge, *host, need, &self.cluster.ledger);
                hosts.push(*host);
            }
        }
        let gang = &self.gangs[id].gang;
        let (name, grace) = (self.wanted_queue(gang).to_owned(), gang.terms.grace);
        let queue = self.tree.intern(&name);
        self.depart(id, queue, &charge, &hosts, grace);
    }

    /// Starts the clock of the departures that have begun.
    pub(super) fn time_departures(&mut self) {
        for id in self.departures.new.drain(..) {
            if let Some(departure) = self.departures.by_gang.get_mut(&id) {
                let end = *departure
                    .end
                    .get_or_insert(self.now.saturating_add(departure.grace));
                self.departures
                    .deadlines
                    .insert((end.saturating_add(PATIENCE), id));
            }
        }
    }

    /// Ends the departures whose last pod has gone, and gives up on those that are stuck.
    pub(super) fn follow_departures(&mut self) {
        self.time_departures();
        for id in std::mem::take(&mut self.pods.left) {
            if self.stopping(&id).is_none() && !self.has_leftovers(&id) {
                self.end_departure(&id);
            }
        }
        while self
            .departures
            .next_deadline()
            .is_some_and(|at| at <= self.now)
            && let Some((_, id)) = self.departures.deadlines.pop_first()
        {
            // A pod on a dead node must not keep its queue at the limit for ever.
            if self.stopping(&id).is_none() {
                self.end_departure(&id);
            } else if let Some(departure) = self.departures.by_gang.get_mut(&id) {
                departure.stuck = true;
                departure
                    .hosts
                    .clone()
                    .into_iter()
                    .for_each(|host| self.touch(host));
                self.effort.due = true;
            }
        }
    }
}

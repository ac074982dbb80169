//! Nodes that cannot be trusted: those on which job after job fails, and those that stay unready.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use gpu_types::cluster::{Effect, Node, Taint};

use super::Scheduler;
use crate::{GangId, cluster::HostId, placement::SUSPECT_TAINT};

/// How many different jobs must fail on a node, and on no other, within `MEMORY`.
const WITNESSES: usize = 3;
const MEMORY: Duration = Duration::from_secs(3600);

/// At most one node in this many is avoided, so that a sweep of broken jobs cannot close the cluster.
const ONE_SUSPECT_IN: usize = 10;

/// So many unready nodes, if they are also the majority, point at the control plane's network. Their
/// jobs are then likely to be running on.
const OUTAGE: usize = 10;

/// A node that has begun to be avoided.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Suspicion {
    /// The jobs that failed there and nowhere else, by [name](crate::Terms::name).
    pub jobs: Vec<Arc<str>>,
    /// When it is used again.
    pub until: Duration,
}

struct Failure {
    job: Arc<str>,
    /// `None` once the job has failed on several nodes.
    node: Option<Arc<str>>,
    at: Duration,
}

#[derive(Clone, Copy)]
enum Unready {
    New,
    Since(Duration),
    Lost,
}

#[derive(Default)]
pub struct Health {
    /// Each job's latest.
    failures: BTreeMap<GangId, Failure>,
    /// With when each is used again.
    suspects: BTreeMap<Arc<str>, Duration>,
    unready: BTreeMap<HostId, Unready>,
    nodes: usize,
}

impl Health {
    /// The node as the scheduler is to see it.
    pub fn view<'a>(&self, node: &'a Node) -> Cow<'a, Node> {
        let mut node = Cow::Borrowed(node);
        if self.suspects.contains_key(&*node.name) {
            node.to_mut()
                .taints
                .push(Taint::new(SUSPECT_TAINT, Effect::NoSchedule));
        }
        node
    }

    pub fn replace_node(&mut self, host: HostId, old: Option<&Node>, new: Option<&Node>) {
        self.nodes = self.nodes + usize::from(new.is_some()) - usize::from(old.is_some());
        if new.is_some_and(|node| !node.ready) {
            self.unready.entry(host).or_insert(Unready::New);
        } else {
            self.unready.remove(&host);
        }
    }

    /// The hosts that have now been unready for `patience`, and when the next will have been.
    pub fn take_lost(
        &mut self,
        now: Duration,
        patience: Duration,
    ) -> (Vec<HostId>, Option<Duration>) {
        let unready = self.unready.len();
        let outage = unready == self.nodes || (unready >= OUTAGE && 2 * unready > self.nodes);
        let (mut lost, mut next) = (Vec::new(), None);
        for (host, state) in &mut self.unready {
            let since = match *state {
                Unready::Lost => continue,
                // When it ends, the nodes do not all come back at once.
                _ if outage => {
                    *state = Unready::New;
                    continue;
                }
                Unready::New => now,
                Unready::Since(since) => since,
            };
            let due = since.saturating_add(patience);
            if due <= now {
                *state = Unready::Lost;
                lost.push(*host);
            } else {
                *state = Unready::Since(since);
                next = Some(due.min(next.unwrap_or(due)));
            }
        }
        (lost, next)
    }

    fn witnesses(&self, node: &str) -> Vec<Arc<str>> {
        let failures = self.failures.values();
        let there = failures.filter(|failure| failure.node.as_deref() == Some(node));
        there.map(|failure| failure.job.clone()).collect()
    }
}

impl Scheduler {
    /// Notes that an attempt of a gang began to fail on `node`, and says if that makes the node suspect.
    ///
    /// A suspect node takes no workers for [a while](crate::Settings::suspect_node_time). A gang that
    /// also fails elsewhere counts against no node, which can end a suspicion early.
    pub fn report_failure(&mut self, id: &str, node: &str, now: Duration) -> Option<Suspicion> {
        let name = self
            .gangs
            .get(id)
            .map(|entry| entry.gang.terms.name.clone());
        let health = &mut self.health;
        (health.failures).retain(|_, failure| now.saturating_sub(failure.at) < MEMORY);
        let failure = health.failures.entry(id.into()).or_insert_with(|| Failure {
            job: name.filter(|name| !name.is_empty()).unwrap_or(id.into()),
            node: Some(node.into()),
            at: now,
        });
        failure.at = now;
        if let Some(first) = failure.node.take_if(|first| **first != *node) {
            if health.witnesses(&first).len() < WITNESSES {
                self.acquit(&first);
            }
            return None;
        }

        let jobs = health.witnesses(node);
        let most = (health.nodes / ONE_SUSPECT_IN).max(usize::from(health.nodes > 1));
        let is_new = !health.suspects.contains_key(node);
        (jobs.len() >= WITNESSES && is_new && health.suspects.len() < most).then_some(())?;
        let found = self
            .cluster
            .ledger
            .node(self.cluster.ledger.id(node)?)?
            .clone();
        let until = now.saturating_add(self.settings.suspect_node_time);
        self.health.suspects.insert(node.into(), until);
        self.set_node(&found);
        Some(Suspicion { jobs, until })
    }

    /// Ends the suspicions whose time is up, and returns when the next is.
    pub(super) fn review_suspects(&mut self, now: Duration) -> Option<Duration> {
        let suspects = self.health.suspects.iter();
        let due = suspects.filter(|(_, until)| **until <= now);
        for node in Vec::from_iter(due.map(|(node, _)| node.clone())) {
            self.acquit(&node);
            // It may have been mended, so it takes new witnesses.
            (self.health.failures).retain(|_, failure| failure.node.as_ref() != Some(&node));
        }
        self.health.suspects.values().min().copied()
    }

    fn acquit(&mut self, name: &str) {
        let node = self
            .cluster
            .ledger
            .id(name)
            .and_then(|host| self.cluster.ledger.node(host));
        if self.health.suspects.remove(name).is_some()
            && let Some(mut node) = node.cloned()
        {
            // Ours is the last.
            node.taints.pop();
            self.set_node(&node);
        }
    }
}

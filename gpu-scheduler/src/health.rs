//! Nodes that cannot be trusted: those on which job after job fails, and those that stay unready.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gpu_types::cluster::Node;

use crate::{cluster::HostId, model::GangId};

/// A node is suspect once this many different jobs have failed on it, and on no other, within `MEMORY`.
const FAILED_JOBS: usize = 3;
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
    /// Each job's latest failure.
    failures: BTreeMap<GangId, Failure>,
    /// The nodes that are avoided, each with the time when it is used again.
    suspects: BTreeMap<Arc<str>, Duration>,
    /// The nodes that have become suspect or been cleared, until the cluster shows that.
    pub changed: Vec<Arc<str>>,
    unready: BTreeMap<HostId, Unready>,
    nodes: usize,
}

impl Health {
    pub fn is_suspect(&self, node: &str) -> bool {
        self.suspects.contains_key(node)
    }

    pub fn replace_node(&mut self, host: HostId, old: Option<&Node>, new: Option<&Node>) {
        self.nodes = self.nodes + usize::from(new.is_some()) - usize::from(old.is_some());
        if new.is_some_and(|node| !node.ready) {
            self.unready.entry(host).or_insert(Unready::New);
        } else {
            self.unready.remove(&host);
        }
    }

    /// The hosts that have now been unready for `timeout`. Each is returned once.
    pub fn take_lost(&mut self, now: Duration, timeout: Duration) -> Vec<HostId> {
        let unready = self.unready.len();
        let outage = unready == self.nodes || (unready >= OUTAGE && 2 * unready > self.nodes);
        let mut lost = Vec::new();
        for (host, state) in &mut self.unready {
            let since = match *state {
                Unready::Lost => continue,
                // The clock starts again after an outage, since nodes do not all come back at once.
                _ if outage => {
                    *state = Unready::New;
                    continue;
                }
                Unready::New => now,
                Unready::Since(since) => since,
            };
            *state = Unready::Since(since);
            if since.saturating_add(timeout) <= now {
                *state = Unready::Lost;
                lost.push(*host);
            }
        }
        lost
    }

    /// When a node will next be lost or cleared, if nothing changes.
    pub fn next_timer(&self, timeout: Duration) -> Option<Duration> {
        let losses = self.unready.values().filter_map(|state| match state {
            Unready::Since(since) => Some(since.saturating_add(timeout)),
            _ => None,
        });
        losses.chain(self.suspects.values().copied()).min()
    }

    /// Notes that an attempt of the job `id`, called `name`, began to fail on `node`. If the job has
    /// failed elsewhere too it counts against no node, which can clear one.
    pub fn record_failure(&mut self, id: &str, name: &str, node: &str, now: Duration) {
        let is_recent = |failure: &Failure| now.saturating_sub(failure.at) < MEMORY;
        self.failures.retain(|_, it| is_recent(it));
        let failure = self.failures.entry(id.into()).or_insert_with(|| Failure {
            job: name.into(),
            node: Some(node.into()),
            at: now,
        });
        failure.at = now;
        if let Some(first) = failure.node.take_if(|first| **first != *node)
            && self.failed_on(&first).len() < FAILED_JOBS
            && self.suspects.remove(&first).is_some()
        {
            self.changed.push(first);
        }
    }

    /// Avoids a node until the given time, if enough jobs have failed on it alone.
    pub fn suspect(&mut self, node: &str, until: Duration) -> Option<Suspicion> {
        let jobs = self.failed_on(node);
        let max = (self.nodes / ONE_SUSPECT_IN).max(usize::from(self.nodes > 1));
        if jobs.len() < FAILED_JOBS || self.is_suspect(node) || self.suspects.len() >= max {
            return None;
        }
        self.suspects.insert(node.into(), until);
        self.changed.push(node.into());
        Some(Suspicion { jobs, until })
    }

    /// Clears the suspects whose time is up. They may have been mended, so old failures are forgotten.
    pub fn expire_suspects(&mut self, now: Duration) {
        for (node, _) in self.suspects.extract_if(.., |_, until| *until <= now) {
            self.failures
                .retain(|_, it| it.node.as_ref() != Some(&node));
            self.changed.push(node);
        }
    }

    fn failed_on(&self, node: &str) -> Vec<Arc<str>> {
        let failures = self.failures.values();
        let there = failures.filter(|failure| failure.node.as_deref() == Some(node));
        there.map(|failure| failure.job.clone()).collect()
    }
}

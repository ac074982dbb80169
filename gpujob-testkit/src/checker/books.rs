//! The cluster as the changes so far have left it, with as much of its past as the rules need.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::accounts::Ledger;
use super::facts::{Claim, Fact, Job, Node, Pod, Queue, Service, Slice};
use super::log::Change;

/// A lower bound on how long the operator must wait for a pod on a node that has gone quiet.
const STRANDED_AFTER: Duration = Duration::from_secs(60);

/// Everything but nodes and queues is kept by UID.
pub struct Books {
    pub lag: Duration,
    pub now: Instant,
    pub fouls: Vec<String>,
    pub bindings: Bindings,
    pub ledger: Ledger,
    pub nodes: BTreeMap<String, Past<Node>>,
    pub queues: BTreeMap<String, Past<Queue>>,
    /// When a queue last moved or went.
    pub tree_changed: Option<Instant>,
    pub pods: BTreeMap<String, Resident>,
    pub jobs: BTreeMap<String, Life>,
    pub services: BTreeMap<String, Service>,
    /// Each with when it got its devices.
    pub claims: BTreeMap<String, (Claim, Instant)>,
    pub slices: BTreeMap<String, Slice>,
    /// By namespace and name, whether some job that has ended did succeed.
    pub ended: BTreeMap<(String, String), bool>,
    /// By sweep and index, whether the job that it has had did succeed.
    pub indexes: BTreeMap<(String, String), bool>,
}

/// How many pods the operator has bound.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bindings {
    /// Those that the checker has judged.
    pub judged: usize,
    /// Those made while the checker's own watches were broken.
    pub missed: usize,
}

/// Every version of the objects of one name. `None` is an absence.
pub struct Past<T> {
    uid: String,
    versions: Vec<(Instant, Option<T>)>,
}

pub struct Resident {
    pub pod: Pod,
    pub created: Instant,
    pub bound: Option<Instant>,
    /// The queue that it was bound under.
    pub queue: Option<String>,
    pub deleted: Option<Instant>,
    node_faltered: bool,
    pub node_went: bool,
}

pub struct Life {
    pub job: Job,
    /// When it last went from waiting to placed, and in which queue.
    pub admitted: Option<(Instant, String)>,
    pub attempts: BTreeMap<u64, Attempt>,
    pub had_time_limit: bool,
    pub fewest_max_restarts: u64,
    /// Part of its life was missed.
    pub is_blurred: bool,
}

#[derive(Default)]
pub struct Attempt {
    pub workers: usize,
    pub created: BTreeSet<u64>,
    pub bound: BTreeSet<u64>,
    pub succeeded: BTreeSet<u64>,
    /// Those of them that had exited before anyone asked for their pods to go.
    pub finished: BTreeSet<u64>,
    /// The ranks that its success does not depend on.
    pub idle: BTreeSet<u64>,
    pub failed: bool,
}

impl Attempt {
    /// Whether these are all the ranks that decide.
    pub fn is_decided_by(&self, ranks: &BTreeSet<u64>) -> bool {
        ranks.union(&self.idle).count() == self.workers
    }
}

impl Life {
    /// Whether every worker that decides its latest attempt has finished its work.
    pub fn has_succeeded(&self) -> bool {
        let latest = self.attempts.get(&self.job.attempt);
        latest.is_some_and(|it| it.is_decided_by(&it.finished))
    }
}

impl<T> Past<T> {
    pub fn latest(&self) -> Option<&T> {
        self.versions.last()?.1.as_ref()
    }

    /// The versions that were in force at some time from `start` on.
    pub fn since(&self, start: Instant) -> impl Iterator<Item = Option<&T>> {
        let first = self.versions.iter().rposition(|(at, _)| *at < start);
        let versions = self.versions[first.unwrap_or(0)..].iter();
        versions.map(|(_, version)| version.as_ref())
    }

    pub fn began(&self) -> Instant {
        self.versions[0].0
    }
}

fn extend<T>(all: &mut BTreeMap<String, Past<T>>, name: String, uid: &str, version: (Instant, T)) {
    let past = all.entry(name).or_insert_with(|| Past {
        uid: String::new(),
        versions: Vec::new(),
    });
    past.uid = uid.into();
    past.versions.push((version.0, Some(version.1)));
}

/// Returns the name of the object that had this UID.
fn end<T>(all: &mut BTreeMap<String, Past<T>>, uid: &str, at: Instant) -> Option<String> {
    let (name, past) = all.iter_mut().find(|(_, past)| past.uid == uid)?;
    past.versions.push((at, None));
    Some(name.clone())
}

impl Resident {
    /// Whether it takes up room on its node.
    pub fn is_live(&self) -> bool {
        self.pod.node.is_some() && !self.pod.has_ended
    }

    /// Whether no one can know that it has stopped, so that it need not be waited for.
    pub fn is_stranded(&self, now: Instant) -> bool {
        let is_overdue = self.deleted.is_some_and(|at| now - at >= STRANDED_AFTER);
        self.node_went || (self.node_faltered && is_overdue)
    }

    pub fn is_worker_of(&self, job: &str) -> bool {
        self.pod.worker.as_ref().is_some_and(|it| it.job == job)
    }
}

impl Books {
    pub fn new(lag: Duration) -> Self {
        Self {
            lag,
            now: Instant::now(),
            fouls: Vec::new(),
            bindings: Bindings::default(),
            ledger: Ledger::new(),
            nodes: BTreeMap::new(),
            queues: BTreeMap::new(),
            tree_changed: None,
            pods: BTreeMap::new(),
            jobs: BTreeMap::new(),
            services: BTreeMap::new(),
            claims: BTreeMap::new(),
            slices: BTreeMap::new(),
            ended: BTreeMap::new(),
            indexes: BTreeMap::new(),
        }
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name)?.latest()
    }

    pub fn queue(&self, name: &str) -> Option<&Queue> {
        self.queues.get(name)?.latest()
    }

    /// What others did before this, the operator must have known at `time`.
    pub fn horizon(&self, time: Instant) -> Instant {
        time.checked_sub(self.lag).unwrap_or(time)
    }

    /// Applies a change, and judges it if it `is_exact`.
    pub fn enter(&mut self, change: Change, is_exact: bool) {
        let Change { uid, at, fact, .. } = change;
        self.now = self.now.max(at);
        let fouls = match fact {
            Some(Fact::Pod(pod)) => self.enter_pod(uid, pod, is_exact),
            Some(Fact::Job(job)) => self.enter_job(uid, job),
            Some(Fact::Claim(claim)) => self.enter_claim(uid, Some(claim)),
            None if self.claims.contains_key(&uid) => self.enter_claim(uid, None),
            other => {
                self.enter_other(uid, other);
                Vec::new()
            }
        };
        if is_exact {
            self.fouls.extend(fouls);
        } else {
            (self.jobs.values_mut()).for_each(|life| life.is_blurred = true);
        }
    }

    fn enter_pod(&mut self, uid: String, pod: Pod, is_exact: bool) -> Vec<String> {
        let old = self.pods.remove(&uid);
        let was_unbound = old.as_ref().is_some_and(|old| old.pod.node.is_none());
        let mut new = match old {
            Some(old) => Resident { pod, ..old },
            None => Resident {
                pod,
                created: self.now,
                bound: None,
                queue: None,
                deleted: None,
                node_faltered: false,
                node_went: false,
            },
        };
        if new.pod.is_deleting {
            new.deleted.get_or_insert(self.now);
        }
        let node = new.pod.node.as_ref().filter(|_| new.bound.is_none());
        let is_binding = node.is_some() && new.pod.is_ours;
        if let Some(node) = node {
            new.bound = Some(self.now);
            new.node_went = self.node(node).is_none();
            new.node_faltered = self.node(node).is_some_and(|node| !node.ready);
        }
        if is_binding {
            // A pod that is created on its node has only its own word for its queue.
            let is_believed = |queue: &String| {
                let admitted = self.queue(queue).and_then(|it| it.namespaces.as_ref());
                was_unbound || admitted.is_none_or(|it| it.contains(&new.pod.namespace))
            };
            new.queue = (self.admission(&new).map(|(_, queue)| queue)).filter(is_believed);
            *match is_exact {
                true => &mut self.bindings.judged,
                false => &mut self.bindings.missed,
            } += 1;
        }
        self.pods.insert(uid.clone(), new);
        self.meter(&uid);
        let mut fouls = self.follow_worker(&uid, is_binding);
        // Whoever creates a pod with its node has passed the scheduler by.
        if is_binding && was_unbound {
            fouls.extend(self.judge_room(&uid));
        }
        fouls
    }

    /// No later than when a pod's gang was given its quota, and in which queue.
    pub fn admission(&self, resident: &Resident) -> Option<(Instant, String)> {
        match &resident.pod.worker {
            Some(worker) => self.jobs.get(&worker.job)?.admitted.clone(),
            None => Some((resident.created, resident.pod.queue.clone()?)),
        }
    }

    fn enter_job(&mut self, uid: String, job: Job) -> Vec<String> {
        let old = self.jobs.remove(&uid);
        let fouls = old.as_ref().map(|old| self.judge_status(old, &job));
        let was_placed = old.as_ref().is_some_and(|old| old.job.is_placed);
        let is_new = old.is_none();
        let mut life = match old {
            Some(old) => Life { job, ..old },
            None => Life {
                job,
                admitted: None,
                attempts: BTreeMap::new(),
                had_time_limit: false,
                fewest_max_restarts: u64::MAX,
                is_blurred: false,
            },
        };
        if life.job.is_placed && !was_placed {
            life.admitted = Some((self.now, life.job.queue.clone()));
        }
        life.had_time_limit |= life.job.has_time_limit;
        life.fewest_max_restarts = life.fewest_max_restarts.min(life.job.max_restarts);
        self.jobs.insert(uid.clone(), life);
        [
            fouls.unwrap_or_default(),
            self.follow_pipelines(&uid, is_new, was_placed),
        ]
        .concat()
    }

    fn enter_claim(&mut self, uid: String, claim: Option<Claim>) -> Vec<String> {
        let old = self.claims.remove(&uid);
        let old = old.filter(|(old, _)| !old.devices.is_empty());
        let has_devices = claim.as_ref().is_some_and(|it| !it.devices.is_empty());
        let since = old.as_ref().map_or(self.now, |(_, since)| *since);
        (self.claims).extend(claim.map(|claim| (uid.clone(), (claim, since))));
        match (old, has_devices) {
            (None, true) => self.judge_allocation(&self.claims[&uid].0),
            (Some((old, _)), false) => self.judge_release(&old),
            _ => Vec::new(),
        }
    }

    fn enter_other(&mut self, uid: String, fact: Option<Fact>) {
        let now = self.now;
        match fact {
            Some(Fact::Node(node)) => {
                (self.residents_of(&node.name)).for_each(|it| it.node_faltered |= !node.ready);
                extend(&mut self.nodes, node.name.clone(), &uid, (now, node));
            }
            Some(Fact::Queue(queue)) => {
                let old = self.queues.get(&queue.name).map(Past::latest);
                if old.is_some_and(|old| old.is_none_or(|old| old.parent != queue.parent)) {
                    self.tree_changed = Some(now);
                }
                extend(&mut self.queues, queue.name.clone(), &uid, (now, queue));
            }
            Some(Fact::Service(service)) => drop(self.services.insert(uid, service)),
            Some(Fact::Slice(slice)) => drop(self.slices.insert(uid, slice)),
            Some(Fact::Account(account)) => self.ledger.enter(uid, account, now),
            _ => self.remove(&uid),
        }
    }

    fn remove(&mut self, uid: &str) {
        self.pods.remove(uid);
        self.meter(uid);
        if let Some(node) = end(&mut self.nodes, uid, self.now) {
            self.residents_of(&node).for_each(|it| it.node_went = true);
            Vec::from_iter(self.pods.keys().cloned())
                .iter()
                .for_each(|pod| self.meter(pod));
        }
        if end(&mut self.queues, uid, self.now).is_some() {
            self.tree_changed = Some(self.now);
        }
        self.jobs.remove(uid);
        self.services.remove(uid);
        self.slices.remove(uid);
    }

    fn residents_of(&mut self, node: &str) -> impl Iterator<Item = &mut Resident> {
        let residents = self.pods.values_mut();
        residents.filter(move |it| it.pod.node.as_deref() == Some(node))
    }
}

//! Bound pods of every scheduler, and which of them stand for a rank of a placed gang.

use std::sync::Arc;

use gpu_types::{
    cluster::{Labels, Pod},
    names::RANK_LABEL,
};
use smallvec::SmallVec;

use super::{Scheduler, State, holds::Stage, residents::Who};
use crate::{
    Gang, GangId, Map,
    cluster::{HostId, Need},
    placement::{Resident, terms_select},
};

/// `namespace/name`.
pub type PodKey = Arc<str>;

pub fn key(namespace: &str, name: &str) -> String {
    [namespace, name].join("/")
}

pub struct BoundPod {
    pub uid: Box<str>,
    pub labels: Labels,
    /// `None` once it has ended.
    pub occupies: Option<(HostId, Need)>,
    pub worker: Option<Box<WorkerPod>>,
}

/// What a pod has besides if it is or was a gang's: by its UID, or by its owner and rank label.
pub struct WorkerPod {
    pub owner: GangId,
    pub rank: usize,
    pub node: Box<str>,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A recorded placement may still adopt it.
    Stray,
    /// It stands for its rank in its owner's present placement.
    Serving,
    /// It is terminating, or its placement was given up. Only its UID can get it adopted.
    Leftover,
}

/// Pods that occupy a node, and workers that have ended.
#[derive(Default)]
pub struct Pods {
    pub by_key: Map<PodKey, Box<BoundPod>>,
    /// Sorted.
    by_owner: Map<GangId, SmallVec<[PodKey; 1]>>,
    /// The workers that occupy each host.
    pub by_host: Map<HostId, Vec<PodKey>>,
    /// The gangs of which a leftover has changed or gone since the last decision.
    pub left: Vec<GangId>,
    /// The gang and rank of each pod that a placed gang was made from, by the pod's UID.
    expected: Map<Box<str>, (GangId, usize)>,
}

impl Pods {
    pub fn resident<'a>(&self, key: &'a str) -> Option<Resident<'a>> {
        let pod = self.by_key.get(key)?;
        Some(Resident {
            host: pod.occupies.as_ref()?.0,
            namespace: key.split_once('/')?.0,
            labels: pod.labels.clone(),
        })
    }

    pub fn owned_by(&self, id: &str) -> impl Iterator<Item = (&PodKey, &BoundPod)> {
        let keys = self.by_owner.get(id).into_iter().flatten();
        keys.map(|key| (key, &*self.by_key[key]))
    }

    pub fn set_role(&mut self, key: &str, role: Role) {
        if let Some(worker) = self.by_key.get_mut(key).and_then(|p| p.worker.as_mut()) {
            worker.role = role;
        }
    }

    /// Makes leftovers of all the pods of a gang.
    pub fn disown(&mut self, id: &str) {
        for key in self.by_owner.get(id).cloned().into_iter().flatten() {
            self.set_role(&key, Role::Leftover);
        }
    }

    /// Makes a known pod stand for a rank of `owner`, whatever it stood for before.
    pub fn assign(&mut self, key: &str, owner: &GangId, rank: usize, node: &str, role: Role) {
        if let Some(mut pod) = self.remove(key) {
            pod.worker = Some(Box::new(WorkerPod {
                owner: owner.clone(),
                rank,
                node: node.into(),
                role,
            }));
            self.insert(key.into(), pod);
        }
    }

    /// Begins or ends to recognise the pods of a placed gang by their UIDs.
    pub fn expect(&mut self, gang: &Gang, placed: bool) {
        for (rank, pod) in (0..).map_while(|rank| Some((rank, gang.pod(rank)?))) {
            let uid = pod.uid();
            if placed && !uid.is_empty() {
                self.expected.insert(uid.into(), (gang.id.clone(), rank));
            } else if self.expected.get(uid).is_some_and(|(id, _)| *id == gang.id) {
                self.expected.remove(uid);
            }
        }
    }

    /// Gives their ranks in `gang` to those of its pods that were seen bound before it named them.
    pub fn enlist(&mut self, gang: &Gang) {
        for (rank, pod) in (0..).map_while(|rank| Some((rank, gang.pod(rank)?))) {
            let key = key(&gang.demand.namespace, &pod.name);
            let has_rank = |worker: &WorkerPod| worker.owner == gang.id && worker.rank == rank;
            if let Some(node) = &pod.node_name
                && let Some(known) = self.by_key.get(&*key)
                && known.uid == pod.uid
                && !known.worker.as_deref().is_some_and(has_rank)
            {
                self.assign(&key, &gang.id, rank, node, Role::Stray);
            }
        }
    }

    fn insert(&mut self, key: PodKey, pod: BoundPod) {
        if let Some(worker) = &pod.worker {
            let keys = self.by_owner.entry(worker.owner.clone()).or_default();
            if let Err(at) = keys.binary_search(&key) {
                keys.insert(at, key.clone());
            }
            if let Some((host, _)) = pod.occupies {
                self.by_host.entry(host).or_default().push(key.clone());
            }
        }
        self.by_key.insert(key, Box::new(pod));
    }

    fn remove(&mut self, key: &str) -> Option<BoundPod> {
        let pod = *self.by_key.remove(key)?;
        if let (Some(worker), Some((host, _))) = (&pod.worker, &pod.occupies) {
            let keys = self.by_host.entry(*host).or_default();
            keys.retain(|other| **other != *key);
            if worker.role == Role::Leftover {
                self.left.push(worker.owner.clone());
            }
        }
        if let Some(worker) = &pod.worker
            && let Some(keys) = self.by_owner.get_mut(&worker.owner)
            && let Ok(at) = keys.binary_search_by(|other| (**other).cmp(key))
        {
            keys.remove(at);
            if keys.is_empty() {
                self.by_owner.remove(&worker.owner);
            }
        }
        Some(pod)
    }
}

impl Scheduler {
    /// Adds or updates a pod of any scheduler. Bound pods occupy their node until they end or are
    /// removed, also while they terminate.
    ///
    /// A pod whose controlling owner is a placed gang, and which is first seen bound on the node of
    /// the rank in its label, takes over what was held for that rank. So does a pod that the gang
    /// was made from.
    pub fn set_pod(&mut self, pod: &Pod) {
        let key = key(&pod.namespace, &pod.name);
        let known = self.pods.by_key.get(&*key);
        if known.is_some_and(|known| *known.uid != pod.uid || pod.node_name.is_none()) {
            self.remove_pod(&pod.namespace, &pod.name);
        }
        let Some(node) = &pod.node_name else { return };
        let occupies =
            (!pod.has_ended()).then(|| (self.cluster.ledger.enrol(node), self.need_of(pod)));
        let known = self.pods.by_key.get(&*key);
        if known.is_some_and(|known| known.occupies == occupies && known.labels == pod.labels) {
            return;
        }

        if let Some((host, need)) = &occupies {
            self.cluster.ledger.take(*host, need, None);
        }
        let worker = match self.pods.remove(&key) {
            Some(old) => self.vacate_pod(&key, &pod.namespace, old),
            None => self.first_sight(pod, node),
        };
        if occupies.is_some() {
            self.wake_selecting(&pod.labels, &pod.namespace, false);
        } else if let Some(worker) = &worker {
            self.worker_ended(worker, pod.has_finished());
        } else {
            return;
        }
        let pod = BoundPod {
            uid: pod.uid.as_str().into(),
            labels: pod.labels.clone(),
            occupies,
            worker,
        };
        let key = PodKey::from(key);
        self.residents
            .track(&pod.labels, true, || Who::Pod(key.clone()));
        self.pods.insert(key, pod);
    }

    /// Removes a pod. If it stood for a rank, nothing is held for that rank any more, unless it is a
    /// job's worker that had not finished: its room is kept for the job's [restart](Self::restart).
    pub fn remove_pod(&mut self, namespace: &str, name: &str) {
        let key = key(namespace, name);
        if let Some(pod) = self.pods.remove(&key)
            && let Some(worker) = self.vacate_pod(&key, namespace, pod)
        {
            self.worker_ended(&worker, false);
        }
    }

    fn need_of(&mut self, pod: &Pod) -> Need {
        Need::of_pod(pod, &mut self.cluster.ledger.catalog)
    }

    fn vacate_pod(&mut self, key: &str, namespace: &str, pod: BoundPod) -> Option<Box<WorkerPod>> {
        self.residents
            .track(&pod.labels, false, || Who::Pod(key.into()));
        if let Some((host, need)) = &pod.occupies {
            self.vacate(*host, need, &[]);
            let repelled = need
                .extras
                .iter()
                .any(|extras| !extras.anti_affinity.is_empty());
            self.wake_selecting(&pod.labels, namespace, repelled);
        }
        pod.worker
    }

    fn wake_selecting(&mut self, labels: &Labels, namespace: &str, all: bool) {
        let selects = |waiting: &_| terms_select(waiting, labels, namespace, &self.cluster);
        self.line.wake_for_pod(|waiting| all || selects(waiting));
    }

    /// Lets a pod that is newly bound take over its rank's hold, if it is that rank's pod.
    fn first_sight(&mut self, pod: &Pod, node: &str) -> Option<Box<WorkerPod>> {
        let terminating = pod.deletion_timestamp.is_some();
        let (owner, rank) = match self.pods.expected.get(&*pod.uid) {
            Some(expected) => expected.clone(),
            None => (
                pod.owner.as_ref()?.uid.as_str().into(),
                pod.labels.get(RANK_LABEL)?.parse().ok()?,
            ),
        };
        let mut worker = Box::new(WorkerPod {
            owner,
            rank,
            node: node.into(),
            role: if terminating {
                Role::Leftover
            } else {
                Role::Stray
            },
        });
        if let Some(entry) = self.gangs.get_mut(&worker.owner)
            && let State::Placed(hold) = &mut entry.state
            && let Some(rank) = hold.ranks.get_mut(worker.rank)
            && let Some((need, cards)) = rank.held(&hold.choice)
            && self.cluster.ledger.id(node) == Some(rank.host)
            && hold.gang.pod(worker.rank).map_or(!terminating, |ours| {
                (ours.name(), ours.uid()) == (&*pod.name, &*pod.uid)
            })
        {
            let (host, need, cards) = (rank.host, need.clone(), cards.to_vec());
            rank.stage = Stage::Bound;
            worker.role = Role::Serving;
            self.vacate(host, &need, &cards);
            if pod.has_ended() {
                self.line.wake_for_pod(|_| true);
            }
        }
        Some(worker)
    }

    fn worker_ended(&mut self, worker: &WorkerPod, finished: bool) {
        if worker.role == Role::Serving
            && let Some(entry) = self.gangs.get_mut(&worker.owner)
            && let State::Placed(hold) = &mut entry.state
            && let rank = &mut hold.ranks[worker.rank]
            && matches!(rank.stage, Stage::Bound)
        {
            rank.stage = Stage::Over;
            let is_ending = entry.run.as_ref().is_some_and(|run| run.life.ending);
            if hold.gang.terms.restartable && (is_ending || !finished) {
                let fallen = self.restarts.fallen.entry(worker.owner.clone());
                fallen.or_default().push((worker.rank, rank.host));
            }
        }
    }
}

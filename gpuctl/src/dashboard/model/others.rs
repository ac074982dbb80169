//! The rows of the workloads that are not GpuJobs, as `gpuctl list` works them out from pods and owners.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use gpu_scheduler::workloads::job::owner_of;
use gpu_scheduler::workloads::owners::{Directory, Kind, Lookup, Owner, Unseen};
use gpu_scheduler::workloads::pods::group_of;
use gpu_types::cluster::{Namespace, Pod};
use gpu_types::{GpuQueue, names};

use super::{grouped::Grouped, id, workload::Row};
use crate::dashboard::feed::Key;
use crate::dashboard::tables::{Batch, Table};
use crate::workloads::{Names, Queues, Summary};

/// An owner's kind, by its name, and its key.
type OwnerId = (&'static str, Key);

/// A [`Directory`] that notes what it is asked for, so that a change to an owner reaches just its pods.
#[derive(Default)]
struct Owners {
    objects: HashMap<OwnerId, Arc<Owner>>,
    /// The names of the GpuQueues. If they are not known, any is taken to exist.
    queues: Option<BTreeSet<String>>,
    /// What was looked up since this was last emptied.
    asked: RefCell<Vec<OwnerId>>,
    /// The kinds that have ever been looked up.
    kinds: RefCell<BTreeSet<&'static str>>,
}

impl Directory for Owners {
    fn find(&self, kind: &'static Kind, namespace: &str, name: &str) -> Lookup {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        let id = (kind.name, (namespace.into(), name.into()));
        let found = self.objects.get(&id).cloned();
        self.kinds.borrow_mut().insert(kind.name);
        self.asked.borrow_mut().push(id);
        found.map_or(Lookup::Missing, Lookup::Found)
    }

    fn is_gone(&self, _: &Unseen) -> bool {
        false
    }

    fn has_queue(&self, name: &str) -> bool {
        name == GpuQueue::DEFAULT || self.queues.as_ref().is_none_or(|it| it.contains(name))
    }
}

#[derive(Default)]
pub struct Others {
    /// This scheduler's pods that no GpuJob owns, by the owners that were looked up to name each.
    pods: Grouped<Arc<Pod>, OwnerId>,
    /// The key of each pod's workload, by that key.
    workloads: Grouped<String, String>,
    owners: Owners,
    queues: Queues,
    /// The pods that have to be named anew.
    stale: HashSet<Key>,
}

fn key_of(pod: &Pod) -> Key {
    (pod.namespace.clone(), pod.name.clone())
}

impl Others {
    pub fn set_pod(&mut self, key: &Key, pod: Option<Arc<Pod>>) {
        let pod = pod.filter(|it| it.scheduler_name == names::SCHEDULER && owner_of(it).is_none());
        if self.pods.get(key) != pod.as_ref() {
            self.pods.set(key, pod.map(|it| (it, Vec::new())));
            self.stale.insert(key.clone());
        }
    }

    pub fn set_owner(&mut self, kind: &'static str, key: &Key, owner: Option<Owner>) {
        let (id, objects) = ((kind, key.clone()), &mut self.owners.objects);
        let old = match owner {
            Some(owner) => objects.insert(id.clone(), owner.into()),
            None => objects.remove(&id),
        };
        if old.as_ref() != objects.get(&id) {
            self.stale.extend(self.pods.keys_in(&id).cloned());
        }
    }

    pub fn set_namespace(&mut self, namespace: Option<Namespace>) {
        if let Some(namespace) = namespace {
            self.queues.insert(&namespace);
            let pods = self
                .pods
                .values()
                .filter(|it| it.namespace == namespace.name);
            self.stale.extend(pods.map(|it| key_of(it)));
        }
    }

    pub fn set_queues(&mut self, names: Option<BTreeSet<String>>) {
        if std::mem::replace(&mut self.owners.queues, names) != self.owners.queues {
            self.stale.extend(self.pods.values().map(|it| key_of(it)));
        }
    }

    /// The names of the kinds that pods have led to.
    pub fn wanted_kinds(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.owners.kinds.borrow().clone().into_iter()
    }

    /// The key of the row of a pod's workload.
    pub fn workload_of(&self, pod: &Pod) -> Option<&str> {
        self.workloads.get(&key_of(pod)).map(String::as_str)
    }

    pub fn pods_of(&self, namespace: &str, name: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        let keys = self.workloads.keys_in(&id(namespace, name));
        keys.filter_map(|it| Some(&**self.pods.get(it)?))
    }

    /// Returns the pods whose workloads may have other names now.
    pub fn publish(&mut self, batch: &mut Batch) -> HashSet<Key> {
        let stale = std::mem::take(&mut self.stale);
        for id in BTreeSet::from_iter(stale.iter().flat_map(|it| self.name(it))) {
            let (namespace, name) = id.split_once('/').expect("a key starts with its namespace");
            let pods = Vec::from_iter(self.pods_of(namespace, name));
            let row = (!pods.is_empty()).then(|| {
                let summary = Summary::of(name.into(), &pods, &self.owners, &self.queues);
                Row::of_pods(summary, &pods)
            });
            self.owners.asked.take();
            batch.set(Table::Workloads, &id, row);
        }
        stale
    }

    /// Puts a pod in its workload. Returns the workloads that it was or is in.
    fn name(&mut self, key: &Key) -> Vec<String> {
        let Some(pod) = self.pods.get(key).cloned() else {
            return self.workloads.set(key, None);
        };
        let workload = group_of(&pod, &self.owners).map(|_| {
            let name = Names::of(&pod, &self.owners).workload;
            let id = id(&pod.namespace, &name.to_string());
            (id.clone(), vec![id])
        });
        let asked = BTreeSet::from_iter(self.owners.asked.take());
        self.pods.set(key, Some((pod, asked.into_iter().collect())));
        self.workloads.set(key, workload)
    }
}

//! Registers GpuJobs with the scheduler in the order in which they appear, and forgets deleted ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::workloads::job::Job;
use gpu_scheduler::{GangId, records};
use gpu_types::GpuJob;
use parking_lot::Mutex;
use reconcile_core::{Event, Key, Trigger};

use super::unreadable;
use crate::caches::{Caches, uid_of};
use crate::scheduling::{Feed, Kind, State, feed};

pub(super) struct Registration {
    caches: Arc<Caches>,
    kind: Arc<Kind>,
    /// Jobs that were deleted while placed. A binding may be in flight, so they keep their room until
    /// their key's next reconcile.
    deleted: Mutex<HashMap<Key, Vec<GangId>>>,
}

impl Registration {
    pub fn new(caches: Arc<Caches>, trigger: Trigger) -> Arc<Self> {
        let pods = caches.clone();
        let pods_of = Box::new(move |key: &Key| pods.pods_of(key));
        Arc::new(Self {
            caches,
            kind: Arc::new(Kind { trigger, pods_of }),
            deleted: Mutex::default(),
        })
    }

    pub fn feed(self: Arc<Self>) -> Feed {
        // The deletion of a job that has never decoded does not name its UID.
        let mut quarantined = HashMap::<Key, GangId>::new();
        feed(&self.caches.jobs.clone(), move |state, event| match event {
            Event::Added { new, .. } => self.on_added(state, &new),
            Event::Quarantined(job) => {
                let readable = unreadable::salvage(&job);
                quarantined.insert(job.key().clone(), uid_of(&readable).into());
                self.on_added(state, &readable);
            }
            Event::Deleted { key, old, .. } => {
                let noted = quarantined.remove(&key);
                if let Some(id) = old.map(|job| uid_of(&job).into()).or(noted) {
                    self.on_deleted(state, key, id);
                }
            }
            _ => {}
        })
    }

    /// Syncs what is recorded of a job at once, so that no decision can give its room away. A new
    /// leader sees every job added.
    fn on_added(&self, state: &mut State, job: &GpuJob) {
        let (id, key) = (GangId::from(uid_of(job)), Key::of(job));
        let status = job.status.as_ref();
        let is_placed = status.is_some_and(|it| it.placement.is_some());
        let is_nominated = status.is_some_and(|it| it.reservation.is_some());
        // The order within a second is lost at a restart, and must not cost a job its reservation.
        let queued_at = records::job_queued_at(job).unwrap_or_default();
        let queued_at = queued_at.saturating_sub(Duration::from_secs(is_nominated.into()));
        if !state.register(&id, &self.kind, &key, queued_at)
            || status.is_some_and(|it| it.phase.is_finished())
        {
            return;
        }
        if is_placed || is_nominated {
            let pods = self.caches.pods_of(&key);
            let pods = pods.iter().map(|pod| &**pod);
            let pods = Vec::from_iter(pods.filter(|pod| pod.owner.iter().any(|it| *it.uid == *id)));
            if let Ok(gang) = Job::new(&id, job, &pods).gang(|node| self.caches.node_exists(node)) {
                // The reconcile finds out again if the placement does not hold.
                let _ = state.sync(gang);
            }
        }
        if !is_placed {
            state.expect(&id);
        }
        // Its reconcile may have come and gone before it was registered.
        state.wake(&id);
    }

    fn on_deleted(&self, state: &mut State, key: Key, id: GangId) {
        if state.scheduler().admission(&id).is_none() {
            return state.forget(&id);
        }
        // The reconcile that the deletion itself brings may have run before this.
        state.wake(&id);
        self.deleted.lock().entry(key).or_default().push(id);
    }

    /// Frees the room of the deleted jobs that had this key. Only its reconcile may call this.
    pub fn forget_deleted(&self, state: &mut State, key: &Key) {
        for id in self.deleted.lock().remove(key).unwrap_or_default() {
            state.forget(&id);
        }
    }
}

//! Which jobs of each sweep this operator has seen succeed.
//!
//! A sweep's status follows its jobs a moment later. A job that is deleted in that moment, as by a tool that
//! clears finished jobs away, would count as failed without this.

use std::collections::HashMap;

use gpu_types::{GpuJob, Indexes};
use kube::ResourceExt;
use parking_lot::Mutex;
use reconcile_core::Key;

use crate::caches::{Caches, uid_of};

/// By the sweep's key: its UID, and the indexes.
#[derive(Default)]
pub(super) struct Successes(Mutex<HashMap<Key, (String, Indexes)>>);

impl Successes {
    /// Does nothing for a job that is in no sweep.
    pub fn note(&self, job: &GpuJob, caches: &Caches) {
        let Some(((name, uid), index)) = job.sweep().zip(job.index()) else {
            return;
        };
        let key = Key::new(&job.namespace().unwrap_or_default(), name);
        // Locked first, so that a sweep that is still cached is forgotten only after this.
        let mut all = self.0.lock();
        if matches!(caches.jobs.get(&key), Ok(Some(sweep)) if uid_of(&sweep) == uid) {
            let known = all.entry(key).or_default();
            if known.0 != uid {
                *known = (uid.into(), Indexes::default());
            }
            known.1.insert(index);
        }
    }

    pub fn includes(&self, sweep: &GpuJob, index: u32) -> bool {
        let key = Key::new(&sweep.namespace().unwrap_or_default(), &sweep.name_any());
        let all = self.0.lock();
        (all.get(&key))
            .is_some_and(|(uid, indexes)| uid == uid_of(sweep) && indexes.contains(index))
    }

    pub fn forget(&self, sweep: &Key) {
        self.0.lock().remove(sweep);
    }
}

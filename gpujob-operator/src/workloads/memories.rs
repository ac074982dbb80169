//! What a controller remembers of each of its workloads between reconciles.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use reconcile_core::Key;

/// Only a key's own reconcile takes its inner lock, so that lock is never contended. It keeps the
/// memory in place when a reconcile is cut short.
#[derive(Default)]
pub(super) struct Memories<T>(Mutex<HashMap<Key, Arc<tokio::sync::Mutex<T>>>>);

impl<T: Default> Memories<T> {
    pub fn of(&self, key: &Key) -> Arc<tokio::sync::Mutex<T>> {
        self.0.lock().entry(key.clone()).or_default().clone()
    }

    pub fn remove(&self, key: &Key) {
        self.0.lock().remove(key);
    }
}

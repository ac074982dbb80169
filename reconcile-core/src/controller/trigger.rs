//! The handle through which the world outside Kubernetes asks for reconciles.

use std::sync::Arc;
use std::time::Duration;

use super::brake::{Brake, Cause};
use crate::key::Key;
use crate::queue::{Priority, Queue};

/// Asks a controller for reconciles, from any thread and without waiting. Clones share the queue.
///
/// Requests made before the controller starts are kept, one for each key.
#[derive(Clone)]
pub struct Trigger {
    pub(super) queue: Queue<Key>,
    pub(super) brake: Arc<Brake>,
    pub(super) debounce: Duration,
}

impl std::fmt::Debug for Trigger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trigger").finish_non_exhaustive()
    }
}

impl Trigger {
    /// Asks that `key` be reconciled as soon as possible, or when it has been
    /// [debounced](Self::debounced).
    pub fn wake(&self, key: Key) {
        self.schedule(key, Priority::Normal, self.debounce);
    }

    /// Asks that `key` be reconciled within `delay`. A reconcile that starts sooner counts.
    pub fn schedule(&self, key: Key, priority: Priority, delay: Duration) {
        self.brake.note(&key, &Cause::Other);
        self.queue.schedule(key, priority, delay);
    }

    /// Has [`wake`](Self::wake) wait `window` for further requests, as
    /// [`Controller::debounce`](crate::Controller::debounce) does for changes.
    #[must_use]
    pub fn debounced(mut self, window: Duration) -> Self {
        self.debounce = window;
        self
    }
}

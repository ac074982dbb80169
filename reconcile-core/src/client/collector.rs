//! Gathers the writes that one reconcile or task makes, however deep in its futures.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Barrier, Observers, wait_for_all};
use crate::cache::Entry;
use crate::controller::Written;
use crate::key::Key;
use crate::wire::ResourceType;

tokio::task_local! {
    static CURRENT: Collector;
}

/// Gathers the writes of one future, and of all the futures that it polls.
#[derive(Clone, Default)]
pub(crate) struct Collector(Arc<Mutex<Collected>>);

#[derive(Default)]
struct Collected {
    barriers: Vec<Barrier>,
    written: Vec<Written>,
    /// Requests and answers are large, so they are kept only for a key that may be in a hot loop.
    keeps_bodies: bool,
    /// Set for a controller's worker.
    observers: Option<Arc<Observers>>,
}

impl Collector {
    pub fn of_worker(observers: Arc<Observers>) -> Self {
        let collector = Self::default();
        collector.0.lock().observers = Some(observers);
        collector
    }

    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    pub fn around<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), future)
    }

    pub fn extend(&self, barriers: Vec<Barrier>) {
        self.0.lock().barriers.extend(barriers);
    }

    pub fn note(&self, mut written: Written) {
        let mut collected = self.0.lock();
        written.bodies.take_if(|_| !collected.keeps_bodies);
        collected.written.push(written);
    }

    /// It lasts until the next `take`.
    pub fn keep_bodies(&self) {
        self.0.lock().keeps_bodies = true;
    }

    pub fn take(&self) -> (Vec<Barrier>, Vec<Written>) {
        let collected = &mut *self.0.lock();
        collected.keeps_bodies = false;
        let barriers = std::mem::take(&mut collected.barriers);
        (barriers, std::mem::take(&mut collected.written))
    }

    /// What the reconcile's manager has cached under this key, if it follows such objects at all.
    pub fn cached(&self, resource: &ResourceType, key: &Key) -> Option<Option<Entry>> {
        let observers = self.0.lock().observers.clone()?;
        let feeds = observers.feeds.read();
        let mut feeds = feeds.iter().filter(|feed| {
            feed.resource.is(&resource.api.group, &resource.api.plural)
                && feed.covers(key.namespace())
        });
        feeds.next().map(|feed| feed.cache.get(key))
    }
}

/// Runs `writes`, and then waits until the informers and their subscriptions show whatever it
/// wrote through [`Manager::client`](crate::Manager::client).
///
/// Reconciles get this without asking. It is for tasks, and for reading a write back from the
/// cache within one reconcile, where it also waits for that reconcile's earlier writes. The
/// manager must be running.
pub async fn settled<F: Future>(writes: F) -> F::Output {
    // Within a reconcile, earlier writes must be passed first, and all stay on its account.
    let collector = Collector::current().unwrap_or_default();
    let output = collector.around(writes).await;
    let barriers = collector.0.lock().barriers.clone();
    wait_for_all(barriers).await;
    // One that a list skipped stays, so that the ledger has the key run again.
    let barriers = &mut collector.0.lock().barriers;
    let is_done = |it: &&Barrier| it.is_passed() && !it.was_skipped();
    let done = barriers.iter().take_while(is_done).count();
    barriers.drain(..done);
    output
}

//! Remembers which writes each key's next reconcile must see.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::target::Target;
use super::{Barrier, wait_for_all};
use crate::cache::Owner;
use crate::key::Key;
use crate::queue::{Priority, Queue, Request};
use crate::wire::ResourceType;

/// A barrier still standing after this long gets a reconcile of its own, which clears it.
const OLDEST_BARRIER: Duration = Duration::from_secs(300);

/// With fewer accounts than this, those that are settled can wait for the periodic sweep.
const FEW_ACCOUNTS: usize = 128;

tokio::task_local! {
    static CURRENT: Collector;
}

/// Gathers the writes of one future, and of all the futures that it polls.
#[derive(Clone, Default)]
pub(crate) struct Collector(Arc<Mutex<Vec<Barrier>>>);

impl Collector {
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    pub fn around<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), future)
    }

    pub fn extend(&self, barriers: Vec<Barrier>) {
        self.0.lock().extend(barriers);
    }

    pub fn take(&self) -> Vec<Barrier> {
        std::mem::take(&mut self.0.lock())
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
    let barriers = collector.0.lock().clone();
    wait_for_all(barriers).await;
    drop_passed(&mut collector.0.lock());
    output
}

/// One controller's barriers.
pub(crate) struct Ledger {
    primary: Arc<ResourceType>,
    owned: Vec<Arc<ResourceType>>,
    queue: Queue<Key>,
    accounts: Mutex<HashMap<Key, Account>>,
    /// False only if `accounts` is empty, which spares most reconciles the lock.
    any: AtomicBool,
    /// How many accounts the last sweep left.
    swept: AtomicUsize,
}

#[derive(Default)]
struct Account {
    /// Oldest first.
    barriers: Vec<Barrier>,
    /// The key has just waited. It runs without waiting for what others wrote meanwhile, or a
    /// steady writer would starve it.
    has_waited: bool,
}

impl Ledger {
    pub fn new(
        primary: Arc<ResourceType>,
        owned: Vec<Arc<ResourceType>>,
        queue: Queue<Key>,
    ) -> Self {
        Self {
            primary,
            owned,
            queue,
            accounts: Mutex::default(),
            any: AtomicBool::new(false),
            swept: AtomicUsize::new(0),
        }
    }

    /// Files a write, whoever made it, under the primary object that it changed or that owns it.
    pub(super) fn record_write(
        &self,
        target: &Target,
        key: Option<&Key>,
        owners: &[Owner],
        barriers: &[Barrier],
    ) {
        let is_target = |resource: &Arc<ResourceType>| resource.is(&target.group, &target.plural);
        if let Some(key) = key.filter(|_| is_target(&self.primary)) {
            self.record(key, barriers.to_vec());
        }
        if self.owned.iter().any(is_target) {
            let key_of = |owner| {
                self.primary
                    .key_of_owner(owner, target.namespace.as_deref())
            };
            for key in owners.iter().filter_map(key_of) {
                self.record(&key, barriers.to_vec());
            }
        }
    }

    pub fn record(&self, key: &Key, barriers: Vec<Barrier>) {
        if !barriers.is_empty() {
            self.update(key, |account| account.barriers.extend(barriers));
        }
    }

    /// Notes that the barriers last taken for `key` have been passed.
    pub fn record_wait(&self, key: &Key) {
        self.update(key, |account| account.has_waited = true);
    }

    fn update(&self, key: &Key, change: impl FnOnce(&mut Account)) {
        let mut accounts = self.accounts.lock();
        change(accounts.entry(key.clone()).or_default());
        self.any.store(true, Ordering::Release);
        // Behind a long queue, a key's next reconcile comes long after its writes are seen.
        if accounts.len() > FEW_ACCOUNTS + 2 * self.swept.load(Ordering::Relaxed) {
            self.drop_settled(&mut accounts);
        }
    }

    fn drop_settled(&self, accounts: &mut HashMap<Key, Account>) {
        accounts.retain(|_, account| {
            drop_passed(&mut account.barriers);
            !account.barriers.is_empty() || account.has_waited
        });
        self.swept.store(accounts.len(), Ordering::Relaxed);
    }

    /// Removes and returns the barriers that `key` must wait for before it runs.
    pub fn take_standing(&self, key: &Key) -> Vec<Barrier> {
        if !self.any.load(Ordering::Acquire) {
            return Vec::new();
        }
        let mut accounts = self.accounts.lock();
        if let Some(account) = accounts.get_mut(key)
            && std::mem::take(&mut account.has_waited)
            && !account.barriers.is_empty()
        {
            return Vec::new();
        }
        let mut barriers = accounts.remove(key).unwrap_or_default().barriers;
        self.any.store(!accounts.is_empty(), Ordering::Release);
        drop(accounts);
        drop_passed(&mut barriers);
        barriers
    }

    /// Forgets the barriers of keys that have not been reconciled again.
    pub fn sweep(&self) {
        let mut accounts = self.accounts.lock();
        self.drop_settled(&mut accounts);
        let is_old = |barrier: &Barrier| barrier.since.elapsed() > OLDEST_BARRIER;
        let stuck = (accounts.iter()).filter(|(_, it)| it.barriers.first().is_some_and(is_old));
        let mut stuck: Vec<_> = stuck.map(|(key, _)| key.clone()).collect();
        drop(accounts);
        stuck.sort();
        let request = Request::now(Priority::Low, "unconfirmed write");
        self.queue
            .add_all(stuck.into_iter().map(|key| (key, request)));
    }
}

fn drop_passed(barriers: &mut Vec<Barrier>) {
    let passed = barriers.iter().take_while(|it| it.is_passed()).count();
    barriers.drain(..passed);
}

//! Remembers which writes each key's next reconcile must see.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Barrier;
use super::target::Target;
use crate::cache::Owner;
use crate::key::Key;
use crate::queue::{Priority, Queue, Request};
use crate::wire::ResourceType;

/// A barrier still standing after this long gets a reconcile of its own, which clears it.
const OLDEST_BARRIER: Duration = Duration::from_secs(300);

/// With fewer accounts than this, those that are settled can wait for the periodic sweep.
const FEW_ACCOUNTS: usize = 128;

/// One controller's barriers.
pub(crate) struct Ledger {
    /// `None` if the controller's keys are not objects.
    primary: Option<Arc<ResourceType>>,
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
        primary: Option<Arc<ResourceType>>,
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
        let Some(primary) = &self.primary else { return };
        let is_target = |resource: &Arc<ResourceType>| resource.is(&target.group, &target.plural);
        if let Some(key) = key.filter(|_| is_target(primary)) {
            self.record(key, barriers.to_vec());
        }
        if self.owned.iter().any(is_target) {
            let key_of = |owner| primary.key_of_owner(owner, target.namespace.as_deref());
            for key in owners.iter().filter_map(key_of) {
                self.record(&key, barriers.to_vec());
            }
        }
    }

    pub fn record(&self, key: &Key, barriers: Vec<Barrier>) {
        if barriers.is_empty() {
            return;
        }
        self.update(key, |account| {
            // Under the lock, so that a list is noticed either here or by the sweep that follows it.
            if barriers.iter().any(Barrier::was_skipped) {
                self.wake_for_skipped_write(key);
            }
            account.barriers.extend(barriers);
        });
    }

    fn wake_for_skipped_write(&self, key: &Key) {
        let request = Request::now(Priority::Normal, "a relist skipped a write");
        self.queue.add_all([(key.clone(), request)]);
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
        let mut skipped = Vec::new();
        accounts.retain(|key, account| {
            if drop_passed(&mut account.barriers).any(|it| it.was_skipped()) {
                skipped.push(key.clone());
            }
            !account.barriers.is_empty() || account.has_waited
        });
        skipped.sort();
        skipped
            .iter()
            .for_each(|key| self.wake_for_skipped_write(key));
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

    /// Forgets the barriers of keys that have not been reconciled again. It runs after each relist.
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

fn drop_passed(barriers: &mut Vec<Barrier>) -> std::vec::Drain<'_, Barrier> {
    let passed = barriers.iter().take_while(|it| it.is_passed()).count();
    barriers.drain(..passed)
}

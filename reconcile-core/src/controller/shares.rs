//! Keeps one namespace's reconciles from taking all of a controller's workers.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use crate::key::Key;
use crate::queue::Guard;

/// Of so many keys that leave a namespace's backlog, one has its lowest priority, as in the queue.
const LOWEST_EVERY: u32 = 8;

/// A namespace may start another reconcile only while it runs fewer than there are idle workers.
pub(crate) struct Shares {
    /// The workers that no namespace has taken. It is negative while more keys are admitted than
    /// there are workers, which happens only as keys that were put back wait in the queue.
    idle: isize,
    /// Exactly the namespaces that have taken a worker.
    namespaces: HashMap<String, Share>,
    /// Keys that have taken a worker and were put back into the queue to be handed to one.
    admitted: HashSet<Key>,
}

#[derive(Default)]
struct Share {
    taken: isize,
    /// By priority, the keys that wait for one of the namespace's reconciles to end. They keep their
    /// guards, so the queue does not hand them out again.
    backlog: [VecDeque<Guard<Key>>; 3],
    released: u32,
}

impl Share {
    fn may_take(&self, idle: isize) -> bool {
        self.taken == 0 || self.taken < idle
    }

    fn next(&mut self) -> Option<Guard<Key>> {
        self.released = self.released.wrapping_add(1);
        let mut lanes = self.backlog.iter_mut();
        match self.released.is_multiple_of(LOWEST_EVERY) {
            true => lanes.find_map(VecDeque::pop_front),
            false => lanes.rev().find_map(VecDeque::pop_front),
        }
    }
}

impl Shares {
    pub fn new(workers: usize) -> Self {
        Self {
            idle: workers as isize,
            namespaces: HashMap::default(),
            admitted: HashSet::default(),
        }
    }

    /// Returns the guard if its key may run now, and then [`release`](Self::release) must follow.
    pub fn admit(&mut self, guard: Guard<Key>) -> Option<Guard<Key>> {
        if self.admitted.remove(guard.key()) {
            return Some(guard);
        }
        let namespace = guard.key().namespace().unwrap_or_default();
        let share = self.namespaces.entry(namespace.into()).or_default();
        if share.may_take(self.idle) && share.backlog.iter().all(VecDeque::is_empty) {
            (share.taken, self.idle) = (share.taken + 1, self.idle - 1);
            return Some(guard);
        }
        share.backlog[guard.priority() as usize].push_back(guard);
        None
    }

    /// Gives a key's worker back, and queues those of its namespace that may now run.
    pub fn release(&mut self, key: &Key) {
        let namespace = key.namespace().unwrap_or_default();
        let Some(share) = self.namespaces.get_mut(namespace) else {
            return;
        };
        (share.taken, self.idle) = (share.taken - 1, self.idle + 1);
        while share.may_take(self.idle)
            && let Some(guard) = share.next()
        {
            (share.taken, self.idle) = (share.taken + 1, self.idle - 1);
            self.admitted.insert(guard.key().clone());
            // Through the queue, so that the requests made for it meanwhile merge into this run.
            guard.put_back();
        }
        if share.taken == 0 {
            self.namespaces.remove(namespace);
        }
    }

    /// How many keys wait here, by priority.
    pub fn depths(&self) -> [usize; 3] {
        let shares = || self.namespaces.values();
        std::array::from_fn(|lane| shares().map(|share| share.backlog[lane].len()).sum())
    }
}

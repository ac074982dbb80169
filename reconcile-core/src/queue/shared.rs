//! The queue's lock and wake-ups. Time is passed in, so that loom can run this file as it is.
//!
//! The invariant: while a key is ready or a timer is set, and anyone waits, some waiter has been
//! woken or knows the earliest timer. Every change wakes one waiter, and a waiter that leaves,
//! with a key or cancelled, wakes the next, unless it has promised to be straight back.

use std::hash::Hash;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::state::{Item, Outcome, Request, State};
use crate::sync::Mutex;

pub(crate) struct Shared<K> {
    inner: Mutex<Inner<K>>,
}

struct Inner<K> {
    state: State<K>,
    /// Waiters that have not been woken since they last looked.
    asleep: Vec<(u64, Waker)>,
    waiter_ids: u64,
    drainers: Vec<Waker>,
}

impl<K: Clone + Eq + Hash> Inner<K> {
    fn next_to_wake(&mut self) -> Option<Waker> {
        let sleeper = self.asleep.pop_if(|_| self.state.needs_a_waiter());
        sleeper.map(|(_, waker)| waker)
    }

    fn forget_waiter(&mut self, id: u64) {
        if let Some(at) = self.asleep.iter().rposition(|(other, _)| *other == id) {
            self.asleep.swap_remove(at);
        }
    }
}

fn wake(wakers: impl IntoIterator<Item = Waker>) {
    wakers.into_iter().for_each(Waker::wake);
}

impl<K: Clone + Eq + Hash> Shared<K> {
    pub fn new() -> Arc<Self> {
        let inner = Mutex::new(Inner {
            state: State::new(),
            asleep: Vec::new(),
            waiter_ids: 0,
            drainers: Vec::new(),
        });
        Arc::new(Self { inner })
    }

    /// Adds a batch under one lock.
    pub fn add(&self, requests: impl IntoIterator<Item = (K, Request)>, now: Instant) {
        let mut inner = self.inner.lock();
        for (key, request) in requests {
            inner.state.add(key, request, now);
        }
        let next = inner.next_to_wake();
        drop(inner);
        wake(next);
    }

    /// Gives the wake-up that a waiter who was to be straight back left out.
    pub fn wake_next(&self) {
        let stand_in = self.inner.lock().next_to_wake();
        wake(stand_in);
    }

    pub fn close(&self) {
        let mut inner = self.inner.lock();
        inner.state.close();
        let asleep = std::mem::take(&mut inner.asleep);
        drop(inner);
        wake(asleep.into_iter().map(|(_, waker)| waker));
    }

    /// Ready once the queue is closed and no key is queued or held.
    pub fn poll_drained(&self, waker: &Waker) -> Poll<()> {
        let mut inner = self.inner.lock();
        if inner.state.is_drained() {
            return Poll::Ready(());
        }
        if !inner.drainers.iter().any(|known| known.will_wake(waker)) {
            inner.drainers.push(waker.clone());
        }
        Poll::Pending
    }

    /// The depth of each lane, and the number of adds so far.
    pub fn measure(&self, now: Instant) -> ([usize; 3], u64) {
        let mut inner = self.inner.lock();
        // Whoever sleeps on a timer fired here still wakes at that time and finds the key.
        inner.state.fire_timers(now);
        (inner.state.depths(), inner.state.adds())
    }

    pub fn waiter(self: &Arc<Self>) -> Waiter<'_, K> {
        Waiter {
            queue: self,
            id: None,
            straight_back: false,
        }
    }
}

/// What a waiter found.
pub(crate) enum Found<K: Clone + Eq + Hash> {
    Key(Held<K>),
    Closed,
    /// The waiter must look again when it is woken, and at this time if there is one.
    Nothing(Option<Instant>),
}

/// One call of `get`.
pub(crate) struct Waiter<'a, K: Clone + Eq + Hash> {
    queue: &'a Arc<Shared<K>>,
    /// Set while others may count on this waiter.
    id: Option<u64>,
    /// A promise to look again, or else to call `wake_next`, without waiting for anything first.
    pub straight_back: bool,
}

impl<K: Clone + Eq + Hash> Waiter<'_, K> {
    pub fn look(&mut self, waker: &Waker, now: Instant) -> Found<K> {
        let mut inner = self.queue.inner.lock();
        if let Some(id) = self.id.take() {
            inner.forget_waiter(id);
        }
        if let Some(item) = inner.state.take(now) {
            let next = (!self.straight_back)
                .then(|| inner.next_to_wake())
                .flatten();
            drop(inner);
            wake(next);
            return Found::Key(Held {
                queue: self.queue.clone(),
                item,
                outcome: Outcome::Succeeded,
                again: None,
            });
        }
        if inner.state.is_closed() {
            return Found::Closed;
        }
        inner.waiter_ids += 1;
        let id = inner.waiter_ids;
        inner.asleep.push((id, waker.clone()));
        self.id = Some(id);
        Found::Nothing(inner.state.next_timer())
    }
}

impl<K: Clone + Eq + Hash> Drop for Waiter<'_, K> {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        let mut inner = self.queue.inner.lock();
        inner.forget_waiter(id);
        let successor = inner.next_to_wake();
        drop(inner);
        wake(successor);
    }
}

/// A key that no one else can get until this is dropped.
pub(crate) struct Held<K: Clone + Eq + Hash> {
    queue: Arc<Shared<K>>,
    pub item: Item<K>,
    outcome: Outcome,
    again: Option<Request>,
}

impl<K: Clone + Eq + Hash> Held<K> {
    pub fn other_failing_keys(&self) -> usize {
        let inner = self.queue.inner.lock();
        inner.state.failing_besides(&self.item.key)
    }

    /// Gives the key back and asks, in the same step, that it run again with the same priority.
    pub fn again(mut self, outcome: Outcome, reason: &'static str, due: Option<Instant>) {
        self.outcome = outcome;
        self.again = Some(Request {
            due,
            ..Request::now(self.item.priority, reason)
        });
    }
}

impl<K: Clone + Eq + Hash> Drop for Held<K> {
    fn drop(&mut self) {
        let mut inner = self.queue.inner.lock();
        if let Some(request) = self.again {
            inner
                .state
                .add(self.item.key.clone(), request, self.item.ready_since);
        }
        let still_wanted = inner.state.release(&self.item, self.outcome);
        let next = still_wanted.then(|| inner.next_to_wake()).flatten();
        let drainers = match inner.state.is_drained() {
            true => std::mem::take(&mut inner.drainers),
            false => Vec::new(),
        };
        drop(inner);
        wake(next);
        wake(drainers);
    }
}

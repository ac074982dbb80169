//! The work queue behind every controller, for those who want one of their own.
//!
//! - Adding a key that already waits changes nothing but its priority and time, which become the
//!   highest and the earliest asked for.
//! - No two workers hold one key. Adding a held key runs it exactly once more.
//! - A worker gives its key back by dropping a [`Guard`], so it can neither forget nor repeat that.
//!
//! ```
//! use reconcile_core::queue::Queue;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let queue = Queue::new();
//! queue.add("a");
//! queue.add("a");
//! queue.shut_down();
//!
//! let mut runs = 0;
//! while let Some(guard) = queue.get().await {
//!     assert_eq!(*guard.key(), "a");
//!     runs += 1;
//! }
//! assert_eq!(runs, 1);
//! # }
//! ```

mod limiter;
mod shared;
mod state;

use std::future::poll_fn;
use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

pub use self::limiter::{Backoff, RateLimiter, Retry, TokenBucket};
use self::shared::{Found, Held, Shared};
use self::state::Outcome;
pub use self::state::Priority;
pub(crate) use self::state::Request;
use crate::time::after;

/// A deduplicating queue of keys, with priorities, delays and retries. Clones share one queue.
#[derive(Clone)]
pub struct Queue<K> {
    shared: Arc<Shared<K>>,
    limiter: Arc<dyn RateLimiter>,
}

impl<K> std::fmt::Debug for Queue<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

impl<K: Clone + Eq + Hash> Default for Queue<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Clone + Eq + Hash> Queue<K> {
    /// An empty queue. A key's retries wait 5 ms, doubling up to 1,000 s, and all retries together
    /// are held to ten a second after a burst of a hundred.
    pub fn new() -> Self {
        let per_key = Backoff::new(Duration::from_millis(5), Duration::from_secs(1000));
        let overall = TokenBucket::new(Duration::from_millis(100), 100);
        Self {
            shared: Shared::new(),
            limiter: Arc::new(per_key.and(overall)),
        }
    }

    /// Paces the retries of keys got through this handle, and its later clones, with `limiter`.
    #[must_use]
    pub fn rate_limiter(mut self, limiter: impl RateLimiter) -> Self {
        self.limiter = Arc::new(limiter);
        self
    }

    /// Asks that `key` run as soon as possible, at normal priority.
    pub fn add(&self, key: K) {
        self.schedule(key, Priority::Normal, Duration::ZERO);
    }

    /// Asks that `key` run within `delay`. If it runs sooner for another reason, that run counts.
    pub fn schedule(&self, key: K, priority: Priority, delay: Duration) {
        let request = Request {
            due: due_in(delay),
            ..Request::now(priority, "triggered")
        };
        self.add_all([(key, request)]);
    }

    pub(crate) fn add_all(&self, requests: impl IntoIterator<Item = (K, Request)>) {
        self.shared.add(requests, Instant::now().into_std());
    }

    /// Waits for a key. Returns `None` once the queue is shut down and has none to hand out.
    ///
    /// This is cancel-safe: dropping the future loses neither a key nor another worker's wake-up.
    pub async fn get(&self) -> Option<Guard<K>> {
        self.take(false).await
    }

    /// With `straight_back`, no other worker is woken for the remaining keys. The caller must then
    /// come back for them without waiting for anything, or call `wake_next` first.
    pub(crate) async fn take(&self, straight_back: bool) -> Option<Guard<K>> {
        let mut waiter = self.shared.waiter();
        waiter.straight_back = straight_back;
        let mut timer = pin!(None::<Sleep>);
        poll_fn(|cx| {
            loop {
                let now = Instant::now();
                let due = match waiter.look(cx.waker(), now.into_std()) {
                    Found::Key(held) => {
                        return Poll::Ready(Some(Guard {
                            held,
                            taken: now,
                            limiter: self.limiter.clone(),
                        }));
                    }
                    Found::Closed => return Poll::Ready(None),
                    Found::Nothing(due) => due,
                };
                timer.set(due.map(|due| sleep_until(due.into())));
                let timer = timer.as_mut().as_pin_mut();
                if timer.is_none_or(|timer| timer.poll(cx).is_pending()) {
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    pub(crate) fn wake_next(&self) {
        self.shared.wake_next();
    }

    /// How many keys could be handed out now. Held and delayed keys do not count.
    pub fn depth(&self) -> usize {
        self.measure().0.iter().sum()
    }

    pub(crate) fn measure(&self) -> ([usize; 3], u64) {
        self.shared.measure(Instant::now().into_std())
    }

    /// Ignores further adds and drops delayed keys. Keys that are ready are still handed out.
    pub fn shut_down(&self) {
        self.shared.close();
    }

    /// Shuts down, and waits until the workers have finished every ready and held key.
    ///
    /// If the future is dropped, the queue stays shut down.
    pub async fn drain(&self) {
        self.shut_down();
        poll_fn(|cx| self.shared.poll_drained(cx.waker())).await;
    }
}

pub(crate) fn due_in(delay: Duration) -> Option<std::time::Instant> {
    (!delay.is_zero()).then(|| after(Instant::now(), delay).into_std())
}

/// The sole right to work on a key. Dropping it reports success, and clears the key's failures, so
/// call [`retry`](Self::retry) on every path that fails, an early return too.
#[must_use = "dropping the guard gives the key back"]
pub struct Guard<K: Clone + Eq + Hash> {
    held: Held<K>,
    taken: Instant,
    limiter: Arc<dyn RateLimiter>,
}

impl<K: Clone + Eq + Hash + std::fmt::Debug> std::fmt::Debug for Guard<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Guard")
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}

impl<K: Clone + Eq + Hash> Guard<K> {
    /// The key to work on.
    pub fn key(&self) -> &K {
        &self.held.item.key
    }

    /// How many times in a row the key had failed when it was handed out.
    pub fn failures(&self) -> u32 {
        self.held.item.failures
    }

    /// Reports failure. The key runs again within the delay returned, which the limiter chose.
    pub fn retry(self) -> Duration {
        let delay = self.limiter.delay(&Retry {
            earlier_failures: self.held.item.backoffs,
            other_failing_keys: self.held.other_failing_keys(),
        });
        self.retry_after(delay)
    }

    pub(crate) fn retry_after(self, delay: Duration) -> Duration {
        let due = due_in(delay);
        self.run_again(Outcome::Failed(due), "retry", due);
        delay
    }

    /// Reports success, and asks that the key run again within `delay`.
    pub fn requeue_after(self, delay: Duration) {
        self.run_again(Outcome::Succeeded, "requeue", due_in(delay));
    }

    fn run_again(
        mut self,
        outcome: Outcome,
        reason: &'static str,
        due: Option<std::time::Instant>,
    ) {
        self.held.item.ready_since = Instant::now().into_std();
        self.held.again(outcome, reason, due);
    }

    /// Queues the key again as if it had not been handed out.
    pub(crate) fn put_back(self) {
        let reason = self.reason();
        self.held.again(Outcome::NotRun, reason, None);
    }

    /// Like `put_back`, but the key waits until `due` unless something asks for it again.
    pub(crate) fn put_off(self, due: std::time::Instant) {
        let reason = self.reason();
        self.held.again(Outcome::NotRun, reason, Some(due));
    }

    pub(crate) fn priority(&self) -> Priority {
        self.held.item.priority
    }

    pub(crate) fn reason(&self) -> &'static str {
        self.held.item.reason
    }

    pub(crate) fn taken(&self) -> Instant {
        self.taken
    }

    pub(crate) fn waited(&self) -> Duration {
        self.taken - Instant::from_std(self.held.item.ready_since)
    }
}

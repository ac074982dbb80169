//! How long a failed key waits before it runs again.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::time::after;

/// What a [`RateLimiter`] is told of a failure.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Retry {
    /// How many times in a row this key had failed before. A run that an event began before the
    /// last delay was over does not count.
    pub earlier_failures: u32,
    /// How many of the queue's other keys failed in their last run.
    pub other_failing_keys: usize,
}

/// Decides how long a failed key waits. New events for the key do not wait.
///
/// ```
/// use std::time::Duration;
/// use reconcile_core::queue::{Backoff, RateLimiter, Retry, TokenBucket};
///
/// let limiter = Backoff::new(Duration::from_secs(1), Duration::from_secs(60))
///     .and(TokenBucket::new(Duration::from_millis(100), 100));
/// let mut retry = Retry::default();
/// retry.earlier_failures = 3;
/// assert_eq!(limiter.delay(&retry), Duration::from_secs(8));
/// ```
pub trait RateLimiter: Send + Sync + 'static {
    /// The wait before `retry`. It is asked once for each failure.
    fn delay(&self, retry: &Retry) -> Duration;

    /// A limiter that waits for whichever of the two asks for longer.
    fn and(self, other: impl RateLimiter) -> impl RateLimiter
    where
        Self: Sized,
    {
        Longer(self, other)
    }
}

struct Longer<A, B>(A, B);

impl<A: RateLimiter, B: RateLimiter> RateLimiter for Longer<A, B> {
    fn delay(&self, retry: &Retry) -> Duration {
        self.0.delay(retry).max(self.1.delay(retry))
    }
}

/// Doubles a key's wait with each failure in a row.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// Waits `first` after one failure, and never more than `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    pub(crate) fn after(&self, earlier_failures: u32) -> Duration {
        let factor = 2u128.saturating_pow(earlier_failures);
        let nanos = self.first.as_nanos().saturating_mul(factor);
        Duration::from_nanos_u128(nanos.min(self.longest.as_nanos()))
    }
}

impl RateLimiter for Backoff {
    fn delay(&self, retry: &Retry) -> Duration {
        self.after(retry.earlier_failures)
    }
}

/// Limits the retries of all keys together. No key waits longer than one interval for each key
/// that is failing.
#[derive(Debug)]
pub struct TokenBucket {
    interval: Duration,
    burst: u32,
    /// When the bucket will be full again if nothing more is taken.
    full_at: Mutex<Option<Instant>>,
}

impl TokenBucket {
    /// Lets `burst` retries through at once, and then one every `interval`.
    pub const fn new(interval: Duration, burst: u32) -> Self {
        Self {
            interval,
            burst,
            full_at: Mutex::new(None),
        }
    }

    /// Takes a token if there is one now.
    pub(crate) fn try_take(&self) -> bool {
        let mut full_at = self.full_at.lock();
        let (then, wait) = self.price(*full_at);
        if wait.is_zero() {
            *full_at = Some(then);
        }
        wait.is_zero()
    }

    fn price(&self, full_at: Option<Instant>) -> (Instant, Duration) {
        let now = Instant::now();
        let then = after(full_at.map_or(now, |at| at.max(now)), self.interval);
        let credit = self.interval.saturating_mul(self.burst);
        (then, (then - now).saturating_sub(credit))
    }
}

impl RateLimiter for TokenBucket {
    fn delay(&self, retry: &Retry) -> Duration {
        // A key that an event runs early leaves its turn unused. Were those turns all kept, one
        // busy key could book the bucket for hours, and every other failure would wait that long.
        let others = u32::try_from(retry.other_failing_keys).unwrap_or(u32::MAX);
        let longest = self.interval.saturating_mul(others.saturating_add(1));
        let mut full_at = self.full_at.lock();
        let (then, wait) = self.price(*full_at);
        *full_at = Some(then - wait.saturating_sub(longest));
        wait.min(longest)
    }
}

//! The time since the Unix epoch, in which the scheduler counts and statuses are written.
//!
//! It is the system's time at the start plus tokio's since, so it never runs backwards, and it
//! follows a test that pauses tokio's clock.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

static START: LazyLock<(Instant, Duration)> = LazyLock::new(|| {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (std::time::Instant::now().into(), since_epoch)
});

pub(crate) fn now() -> Duration {
    let ((start, since_epoch), now) = (*START, Instant::now());
    // A paused clock can be behind the start.
    (since_epoch + now.saturating_duration_since(start))
        .saturating_sub(start.saturating_duration_since(now))
}

/// How long until `time`. `None` once it has come.
pub(crate) fn until(time: Duration) -> Option<Duration> {
    time.checked_sub(now()).filter(|left| !left.is_zero())
}

/// The same for an instant.
pub(crate) fn left_until(instant: Instant) -> Option<Duration> {
    Some(instant.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero())
}

/// A backoff: `first` doubled so many `times`, up to `max`.
pub(crate) fn doubled(first: Duration, times: u32, max: Duration) -> Duration {
    (first * (1 << times.min(16))).min(max)
}

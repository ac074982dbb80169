//! The time since the Unix epoch, in which the scheduler counts and statuses are written.
//!
//! It is the system's time at the start plus tokio's since, so it never runs backwards, and it
//! follows a test that pauses tokio's clock.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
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

/// A time as a status holds it, which is in whole seconds.
pub(crate) fn to_status(time: Duration) -> Time {
    let seconds = time.as_secs().try_into().unwrap_or(i64::MAX);
    Time(Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX))
}

pub(crate) fn from_status(time: &Time) -> Duration {
    Duration::from_secs(time.0.as_second().try_into().unwrap_or(0))
}

//! What the launcher remembers of one gang: its failures, and what it does about them.

use std::time::Duration;

use tokio::time::Instant;

use crate::clock;

/// The longest pause between two failed starts.
pub(crate) const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// How long a gang keeps its GPUs while the requests that start it fail without progress.
pub(super) const MAX_STALL: Duration = Duration::from_secs(60);

/// Losing it costs a request or a pause, no more.
#[derive(Default)]
pub(crate) struct LaunchState {
    /// Starts that came to nothing since the gang last ran.
    pub failures: u32,
    paused_until: Option<Instant>,
    stalled_since: Option<Instant>,
    /// Nodes that turned its pods away. They are used again only when no others will do.
    pub avoided_nodes: Vec<String>,
    /// Whether a Binding may have been sent since its placement was recorded.
    pub has_sent_bindings: bool,
}

impl LaunchState {
    /// Counts a failure and pauses: not after the first, then for one second, doubling.
    pub fn back_off(&mut self) {
        self.failures += 1;
        self.stalled_since = None;
        self.pause_until(Instant::now() + self.backoff());
    }

    /// The pause that the last failure brought.
    pub fn backoff(&self) -> Duration {
        let pause = |doublings| clock::doubled(Duration::from_secs(1), doublings, MAX_BACKOFF);
        self.failures.checked_sub(2).map_or(Duration::ZERO, pause)
    }

    /// Keeps the gang out of the pending queue until then at least.
    pub fn pause_until(&mut self, end: Instant) {
        self.paused_until = self.paused_until.max(Some(end));
    }

    /// How much is left of its pause.
    pub fn pause(&self) -> Option<Duration> {
        clock::left_until(self.paused_until?)
    }

    pub fn avoid(&mut self, node: &str) {
        if !self.avoided_nodes.iter().any(|known| known == node) {
            self.avoided_nodes.push(node.into());
        }
    }

    /// Forgets the failures of a gang that runs.
    pub fn reset(&mut self) {
        self.failures = 0;
        self.avoided_nodes.clear();
    }

    /// Passes on the outcome of a write. Room may be kept for the gang meanwhile, so one whose writes
    /// keep failing backs off, and its next reconcile leaves the pending queue.
    pub fn track<T, E>(&mut self, written: Result<T, E>) -> Result<T, E> {
        if written.is_ok() {
            self.progressed();
        } else if self.stalled_for() >= MAX_STALL {
            self.back_off();
        }
        written
    }

    /// How long the gang has had its room and come no closer to being bound.
    pub(super) fn stalled_for(&mut self) -> Duration {
        self.stalled_since
            .get_or_insert_with(Instant::now)
            .elapsed()
    }

    pub(super) fn progressed(&mut self) {
        self.stalled_since = None;
    }
}

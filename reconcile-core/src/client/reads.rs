//! Rations the consistent reads that settle writes of unknown outcome.
//!
//! Such writes come in crowds, and when the API server is already in trouble. So a feed makes one
//! read at a time, and each read serves every write that came before it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::informer::BACKOFF;
use crate::time::after;
use crate::wire::Failure;

/// The pause after a read of more than one object.
const SPACING: Duration = Duration::from_secs(1);
/// Forgetting a read costs at most another.
const MAX_REMEMBERED: usize = 1024;

/// Some of a feed's objects. `None` is any.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Selection {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Default)]
pub(crate) struct Reads {
    begun: AtomicU64,
    turn: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The number of the last read of each selection that the cache has caught up with.
    settled: HashMap<Selection, u64>,
    not_before: Option<Instant>,
    failures: u32,
}

impl Reads {
    /// The number of the first read that will begin from now on.
    pub(super) fn next_number(&self) -> u64 {
        self.begun.load(Ordering::SeqCst) + 1
    }

    /// Returns once `settle` has succeeded for `selection`, for this caller or another, in a read
    /// numbered `first` or later. It is cancel-safe.
    pub(super) async fn share<F>(&self, selection: &Selection, first: u64, settle: impl Fn() -> F)
    where
        F: Future<Output = Result<(), Failure>>,
    {
        let mut history = self.turn.lock().await;
        let namespace = Selection {
            name: None,
            ..selection.clone()
        };
        let served = |by| {
            history
                .settled
                .get(by)
                .is_some_and(|number| *number >= first)
        };
        if served(selection) || served(&namespace) {
            return;
        }
        loop {
            if let Some(time) = history.not_before.filter(|time| *time > Instant::now()) {
                sleep_until(time).await;
            }
            let number = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
            if let Err(failure) = settle().await {
                let delay = BACKOFF.after(history.failures).max(failure.retry_after());
                history.not_before = Some(after(Instant::now(), delay));
                history.failures = history.failures.saturating_add(1);
                continue;
            }
            if history.settled.len() >= MAX_REMEMBERED {
                history.settled.clear();
            }
            history.settled.insert(selection.clone(), number);
            history.not_before = selection.name.is_none().then(|| Instant::now() + SPACING);
            history.failures = 0;
            return;
        }
    }
}

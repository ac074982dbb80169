//! Judges the operator by what the API server shows, and shares no code with it or the scheduler.
//!
//! | File | Job |
//! |---|---|
//! | `log` | Records every change to the objects that matter, in the server's one order |
//! | `facts` | Reads those objects |
//! | `books` | Replays the changes |
//! | `room`, `conduct` | What must hold at every moment |
//! | `pipelines` | The same for sweeps and dependencies |
//! | `accounts` | The GPU time that the operator must have booked |
//! | `rest` | What must hold once nothing disturbs the cluster |

mod accounts;
mod books;
mod conduct;
mod facts;
mod log;
mod pipelines;
mod rest;
mod room;

use std::time::Duration;

use kube::Client;
use tokio::time::{Instant, sleep};

pub use self::accounts::Outages;
pub use self::books::Bindings;
use self::books::Books;
use self::log::Log;

/// Watches one API server, and reports what breaks the operator's guarantees.
pub struct Checker {
    log: Log,
    books: Books,
}

impl Checker {
    /// Starts to watch. What has happened before is not judged.
    pub async fn start(client: Client) -> Self {
        Self {
            log: Log::start(client).await,
            books: Books::new(Duration::from_secs(10)),
        }
    }

    /// Sets how long the operator may take to learn of what others do. Nothing excuses it from
    /// knowing what it has done itself.
    pub fn allow_lag(&mut self, lag: Duration) {
        self.books.lag = lag;
    }

    /// All that has happened so far and never should.
    pub async fn fouls(&mut self) -> Vec<String> {
        self.catch_up().await;
        self.books.fouls.clone()
    }

    /// All that the operator has yet to put right.
    pub async fn unfinished(&mut self) -> Vec<String> {
        self.catch_up().await;
        self.books.unfinished()
    }

    /// Waits until the operator has nothing left to put right, and panics at any foul.
    pub async fn settle(&mut self, patience: Duration) {
        let start = Instant::now();
        loop {
            let unfinished = self.unfinished().await;
            assert_eq!(self.books.fouls, [""; 0]);
            if unfinished.is_empty() {
                return;
            }
            let waited = start.elapsed();
            assert!(waited < patience, "after {waited:?}: {unfinished:#?}");
            sleep(waited.clamp(Duration::from_secs(2), Duration::from_secs(600))).await;
        }
    }

    /// Waits until the operator has had time to book every pod that has ended, and panics if its accounts
    /// differ from what the pods add up to. No pod may still have GPUs.
    pub async fn check_accounts(&mut self, outages: &Outages) {
        // A write that has failed is tried again after a minute, and midnight takes one more.
        sleep(Duration::from_secs(200)).await;
        self.catch_up().await;
        assert_eq!(self.books.judge_accounts(outages), [""; 0]);
    }

    /// As of the last judgement.
    pub fn bindings(&self) -> Bindings {
        self.books.bindings
    }

    async fn catch_up(&mut self) {
        for (change, is_exact) in self.log.take().await {
            self.books.enter(change, is_exact);
        }
    }
}

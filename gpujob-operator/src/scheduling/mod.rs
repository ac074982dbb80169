//! Owns the scheduler: the cluster's changes go in, and the reconciles that decisions concern wake.
//!
//! Every use first applies the changes that the informers have seen. A reconcile starts only once
//! they show its own earlier writes, so room that a gang gives up here is never offered to another
//! without the pods that were just bound to it.

mod arrivals;
mod budgets;
mod feed;
mod gangs;
mod preemptions;
mod refresh;
mod state;

use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use futures::task::ArcWake;
use reconcile_core::Result;
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, sleep, sleep_until};

pub(crate) use self::feed::{Feed, cluster_feeds, feed};
pub(crate) use self::gangs::{GroupFacts, Kind};
pub(crate) use self::preemptions::overrules_budget;
pub(crate) use self::state::{Answer, State};

const POISONED: &str = "the scheduler has panicked, so its state cannot be trusted";

/// The handle through which controllers reach the scheduler.
#[derive(Default)]
pub(crate) struct SharedScheduler {
    /// Set once this replica leads. A panic poisons the lock, so half-changed state is never used.
    leading: SetOnce<Mutex<(State, Vec<Feed>)>>,
    signal: Arc<Signal>,
}

/// Tells the scheduling loop that there may be something to decide.
#[derive(Default)]
struct Signal(Notify);

impl ArcWake for Signal {
    fn wake_by_ref(signal: &Arc<Self>) {
        signal.0.notify_one();
    }
}

/// A turn of the scheduling loop that takes longer is followed by a pause as long, up to [`MAX_PAUSE`].
const LONG_TURN: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// Wakes the scheduling loop if it is dropped by a panic, which its own task may well catch.
struct WakeOnPanic(Waker);

impl Drop for WakeOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.wake_by_ref();
        }
    }
}

impl SharedScheduler {
    /// Schedules until the scheduler panics. The feeds begin with all that exists, what earlier
    /// leaders recorded included, so taking over is no separate step.
    pub async fn run(&self, state: State, feeds: Vec<Feed>) -> Result<()> {
        let _ = self.leading.set(Mutex::new((state, feeds)));
        loop {
            let began = Instant::now();
            let wake_at = self.try_with(State::run_timers).ok_or(POISONED)?;
            // The lock is not fair. Without this pause, long turns that follow each other would keep it
            // from the reconciles that carry their decisions out.
            if began.elapsed() > LONG_TURN {
                sleep(began.elapsed().min(MAX_PAUSE)).await;
            }
            // Decisions can follow each other without a pause.
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                biased;
                () = self.signal.0.notified() => {}
                Some(()) = async { sleep_until(wake_at?).await; Some(()) } => {}
            }
        }
    }

    /// Waits until this replica leads, and runs `act` on the state, brought up to date.
    ///
    /// # Panics
    /// If an earlier use has. The operator is then exiting.
    pub async fn with<R>(&self, act: impl FnOnce(&mut State) -> R) -> R {
        self.leading.wait().await;
        self.try_with(act).expect(POISONED)
    }

    /// As [`with`](Self::with), but `None` if this replica does not lead or the scheduler has panicked.
    pub fn try_with<R>(&self, act: impl FnOnce(&mut State) -> R) -> Option<R> {
        // Declared before the lock's guard, so that the loop wakes to a poisoned lock.
        let waker = WakeOnPanic(futures::task::waker(self.signal.clone()));
        let (state, feeds) = &mut *self.leading.get()?.lock().ok()?;
        for feed in feeds {
            feed(state, &mut Context::from_waker(&waker.0));
        }
        let result = act(state);
        if state.take_need_for_loop() {
            waker.0.wake_by_ref();
        }
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use reconcile_core::{Controller, Manager};
    use reconcile_testkit::ApiServer;

    use super::*;
    use crate::{Settings, caches::Caches, telemetry::Telemetry};

    fn empty_state() -> State {
        let mut manager = Manager::new("test", ApiServer::new().client());
        let caches = Arc::new(Caches::new(&mut manager));
        let telemetry = Arc::new(Telemetry::new(&manager, caches.clone()));
        let queues = Controller::new("queues", &caches.queues).trigger();
        State::new(
            caches,
            telemetry,
            &Settings::default(),
            [queues.clone(), queues],
        )
    }

    #[tokio::test]
    async fn long_turns_that_call_for_more_let_reconciles_in_between() {
        let turns = Arc::new(AtomicU32::new(0));
        let counted = turns.clone();
        let slow: Feed = Box::new(move |_, cx| {
            counted.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(LONG_TURN * 2);
            cx.waker().wake_by_ref();
        });
        let scheduler = Arc::new(SharedScheduler::default());
        let looping = scheduler.clone();
        tokio::spawn(async move { looping.run(empty_state(), vec![slow]).await });
        scheduler.with(|_| ()).await;
        assert_eq!(turns.load(Ordering::Relaxed), 2, "the loop's, and this one");
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_that_a_reconcile_catches_ends_the_loop_and_every_later_use() {
        let state = empty_state();
        let scheduler = Arc::new(SharedScheduler::default());
        let (looping, panicking) = (scheduler.clone(), scheduler.clone());
        let running = tokio::spawn(async move { looping.run(state, Vec::new()).await });

        let reconcile = tokio::spawn(async move { panicking.with(|_| panic!("a bug")).await });
        assert!(reconcile.await.is_err());
        assert_eq!(running.await.unwrap().unwrap_err().to_string(), POISONED);
        assert_eq!(scheduler.try_with(|_| ()), None);
    }
}

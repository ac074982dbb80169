//! The scheduler, and where each gang stands with it.
//!
//! Every use first applies the changes that the informers have seen. A reconcile starts only once
//! they show its job's earlier writes, so capacity that a job gives up here is never offered
//! without the pods that were just bound to it.

mod budgets;
mod door;
mod evictions;
mod feed;
mod figures;
mod jobs;
mod promise;
mod refresh;
mod state;

use std::sync::Arc;
use std::task::{Context, Waker};

use futures::task::ArcWake;
use parking_lot::Mutex;
use reconcile_core::Trigger;
use tokio::sync::{Notify, SetOnce, watch};
use tokio::time::{Instant, sleep_until};

pub(crate) use self::jobs::id_of;
pub(crate) use self::state::{Desk, Keeper, Standing, State};
use crate::Settings;
use crate::caches::Caches;
use crate::monitor::Monitor;

pub(crate) struct Board {
    caches: Arc<Caches>,
    pub monitor: Arc<Monitor>,
    jobs: Trigger,
    queues: Trigger,
    /// Set once this replica leads and has taken over the recorded placements.
    state: SetOnce<Mutex<State>>,
    bell: Arc<Bell>,
    /// Rings the bell. Whoever drains the subscriptions leaves this with them.
    waker: Waker,
}

/// Tells the scheduling loop that there may be something to decide.
#[derive(Default)]
struct Bell(Notify);

impl ArcWake for Bell {
    fn wake_by_ref(bell: &Arc<Self>) {
        bell.0.notify_one();
    }
}

impl Board {
    pub fn new(caches: Arc<Caches>, monitor: Arc<Monitor>, jobs: Trigger, queues: Trigger) -> Self {
        let bell = Arc::new(Bell::default());
        Self {
            caches,
            monitor,
            jobs,
            queues,
            state: SetOnce::new(),
            waker: futures::task::waker(bell.clone()),
            bell,
        }
    }

    /// Has `recover` take over what earlier leaders recorded, then schedules for ever.
    pub async fn run(&self, settings: &Settings, recover: impl FnOnce(&mut State)) {
        let mut state = State::new(
            self.caches.clone(),
            self.monitor.clone(),
            settings,
            self.jobs.clone(),
            self.queues.clone(),
        );
        state.catch_up(&mut Context::from_waker(&self.waker));
        state.jobs.door.await_all(Instant::now());
        recover(&mut state);
        let _ = self.state.set(Mutex::new(state));

        loop {
            let wake_at = self.with(State::decide).await;
            // Decisions can follow each other without a pause.
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                biased;
                () = self.bell.0.notified() => {}
                Some(()) = async { sleep_until(wake_at?).await; Some(()) } => {}
            }
        }
    }

    /// Returns once this replica leads and has taken over.
    pub async fn opened(&self) {
        self.state.wait().await;
    }

    /// Returns after the first decision, with news of every later one.
    pub async fn decisions(&self) -> watch::Receiver<bool> {
        let mut decisions = self.with(|state| state.decided.subscribe()).await;
        let _ = decisions.wait_for(|any| *any).await;
        decisions
    }

    /// Runs `act` on the state, brought up to date.
    pub async fn with<R>(&self, act: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.wait().await.lock();
        state.catch_up(&mut Context::from_waker(&self.waker));
        let result = act(&mut state);
        if std::mem::take(&mut state.overtook) || state.undecided {
            self.waker.wake_by_ref();
        }
        result
    }
}

//! Runs a controller: a fixed set of tasks that take keys from the queue and reconcile them.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures::{FutureExt, poll};
use kube_client::Client;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::source::{Enqueuer, Relation, Route};
use super::{Action, Context, Dispatch, Plan, Shares};
use crate::cache::Sink;
use crate::client::{Collector, Ledger, wait_for_all};
use crate::error::{Error, NextTry, Result, describe_panic};
use crate::informer::Untyped;
use crate::key::Key;
use crate::manager::Stop;
use crate::metrics::{ControllerMetrics, Metrics};
use crate::queue::{Guard, Priority, Queue, Request};
use crate::recorder::Recorder;
use crate::time::jitter;

/// Most reconciles find nothing to do. While they are this quick, one worker gets through the queue
/// sooner than several that contend for it, so the others sleep until a reconcile has to wait.
const QUICK: Duration = Duration::from_micros(10);
/// So many quick reconciles count as one step towards yielding the thread. A worker that yielded
/// sooner would fall behind the informer, and the queue would outgrow the processor's cache.
const QUICK_PER_BUDGET: u32 = 8;

/// A controller that has been added to a manager.
pub(crate) struct Running {
    pub name: String,
    pub ledger: Arc<Ledger>,
    primary: Arc<Untyped>,
    sources: Vec<Arc<Enqueuer>>,
    queue: Queue<Key>,
    shares: Option<Arc<Mutex<Shares>>>,
    timeout: Option<Duration>,
    resync: Option<Duration>,
    dispatch: Box<dyn Dispatch>,
    client: Client,
    recorder: Recorder,
    metrics: Arc<ControllerMetrics>,
    stopping: AtomicBool,
}

impl Plan {
    /// What is wrong with the plan, for a manager that has these informers.
    pub fn fault(&self, informers: &[Arc<Untyped>]) -> Option<String> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        let known = |route: &Route| informers.iter().any(|it| Arc::ptr_eq(it, &route.informer));
        let fault = if self.name.is_empty() || !self.name.chars().all(plain) {
            "its name must be made of letters, digits and -_./"
        } else if !(1..=10_000).contains(&self.concurrency) {
            "its concurrency must be from 1 to 10,000"
        } else if self.resync.is_some_and(|period| period.is_zero()) {
            "its resync period must not be zero"
        } else if !self.routes.iter().all(known) {
            "it uses an informer of another manager; get its informers from this one"
        } else {
            return None;
        };
        Some(format!("controller {:?}: {fault}", self.name))
    }
}

impl Running {
    pub fn new(
        plan: Plan,
        dispatch: Box<dyn Dispatch>,
        client: Client,
        recorder: Recorder,
        metrics: &Metrics,
    ) -> Self {
        let queue = plan.queue;
        let is_owned = |route: &&Route| matches!(route.relation, Relation::OwnedBy(_));
        let owned = plan.routes.iter().filter(is_owned);
        let owned = owned.map(|route| route.informer.resource.clone()).collect();
        let source = |route| {
            let queue = queue.clone();
            Arc::new(Enqueuer { route, queue })
        };
        let shares =
            (plan.fair_by_namespace).then(|| Arc::new(Shares::new(plan.concurrency).into()));
        Self {
            ledger: Arc::new(Ledger::new(
                plan.primary.resource.clone(),
                owned,
                queue.clone(),
            )),
            metrics: metrics.controller(
                &plan.name,
                queue.clone(),
                shares.clone(),
                plan.concurrency,
            ),
            sources: plan.routes.into_iter().map(source).collect(),
            name: plan.name,
            primary: plan.primary,
            timeout: plan.timeout,
            resync: plan.resync,
            queue,
            shares,
            dispatch,
            client,
            recorder,
            stopping: AtomicBool::new(false),
        }
    }

    /// Runs until `stop`, and then until the reconciles under way have finished. Keys that are
    /// still queued are left to the next leader, who starts with all of them.
    pub async fn run(self: Arc<Self>, stop: Stop) -> Result<()> {
        for source in &self.sources {
            let sink: Arc<dyn Sink> = source.clone();
            source.route.informer.cache.subscribe(&sink);
        }
        let mut workers = JoinSet::new();
        for worker in 0..self.metrics.concurrency() {
            let writes = Collector::default();
            let work = writes.around(self.clone().work(worker, writes.clone()));
            workers.spawn(work.in_current_span());
        }
        tokio::select! {
            biased;
            () = stop.requested() => {}
            () = self.resync() => {}
            // Only a bug outside the reconciler, as in a rate limiter, ends a worker.
            Some(ended) = workers.join_next() => ended?,
        }
        self.stopping.store(true, Ordering::Relaxed);
        self.queue.shut_down();
        while let Some(ended) = workers.join_next().await {
            ended?;
        }
        Ok(())
    }

    async fn resync(&self) {
        let Some(period) = self.resync else {
            return std::future::pending().await;
        };
        loop {
            sleep(jitter(period, 0.1)).await;
            let cache = &self.primary.cache;
            let keys: Vec<Key> = cache.read(|objects| objects.entries().keys().cloned().collect());
            let request = Request::now(Priority::Low, "resync");
            self.queue
                .add_all(keys.into_iter().map(|key| (key, request)));
        }
    }

    async fn work(self: Arc<Self>, worker: usize, writes: Collector) {
        // A key that waits for the caches keeps its guard, but no worker.
        let mut parked = JoinSet::new();
        let mut quick = false;
        let mut turns = 0u32;
        while let Some(guard) = self.queue.take(quick).await {
            if self.stopping.load(Ordering::Relaxed) {
                break;
            }
            let (guard, _share) = match &self.shares {
                Some(shares) => match shares.lock().admit(guard) {
                    Some(guard) => {
                        let share = Taken(shares, guard.key().clone());
                        (guard, Some(share))
                    }
                    None => continue,
                },
                None => (guard, None),
            };
            let barriers = self.ledger.take_standing(guard.key());
            if barriers.is_empty() {
                let span = tracing::info_span!(
                    "reconcile",
                    controller = self.name,
                    object = %guard.key(),
                    reason = guard.reason(),
                );
                let mut process = pin!(self.process(guard, worker, &writes).instrument(span));
                quick = match poll!(&mut process) {
                    Poll::Ready(took) => took < QUICK,
                    Poll::Pending => {
                        self.queue.wake_next();
                        process.await;
                        false
                    }
                };
            } else {
                while parked.try_join_next().is_some() {}
                let ledger = self.ledger.clone();
                parked.spawn(async move {
                    wait_for_all(barriers).await;
                    ledger.record_wait(guard.key());
                    guard.put_back();
                });
            }
            turns = turns.wrapping_add(1);
            if !quick || turns.is_multiple_of(QUICK_PER_BUDGET) {
                tokio::task::coop::consume_budget().await;
            }
        }
    }

    /// Returns how long the reconcile took.
    async fn process(&self, guard: Guard<Key>, worker: usize, writes: &Collector) -> Duration {
        let metrics = &self.metrics;
        metrics.started(worker, guard.taken(), guard.waited());
        let result = self.reconcile(&guard).await;
        // The reconcile's future is gone by now, so the writes that it abandoned are here too.
        self.ledger.record(guard.key(), writes.take());
        let took = guard.taken().elapsed();
        metrics.finished(worker, took);
        match result.map(|action| action.requeue) {
            Ok(None) => drop(metrics.successes.inc()),
            Ok(Some(delay)) => {
                match delay.is_zero() {
                    true => metrics.requeues.inc(),
                    false => metrics.delayed_requeues.inc(),
                };
                guard.requeue_after(delay);
            }
            Err(error) if error.is_terminal() => {
                metrics.errors.inc();
                metrics.terminal_errors.inc();
                tracing::error!("failed, and waits for a change: {error}");
            }
            Err(error) => {
                metrics.errors.inc();
                metrics.retries.inc();
                let retry_in = match error.next_try {
                    NextTry::After(delay) => guard.retry_after(delay),
                    _ => guard.retry(),
                };
                if is_conflict(&error) {
                    tracing::debug!(?retry_in, "failed: {error}");
                } else {
                    tracing::warn!(?retry_in, "failed: {error}");
                }
            }
        }
        took
    }

    async fn reconcile(&self, guard: &Guard<Key>) -> Result<Action> {
        let cx = Context {
            key: guard.key(),
            failures: guard.failures(),
            client: &self.client,
            recorder: &self.recorder,
        };
        let limited = async {
            let reconcile = self.dispatch.call(&cx);
            let Some(limit) = self.timeout else {
                return reconcile.await;
            };
            timeout(limit, reconcile).await.unwrap_or_else(|_| {
                self.metrics.timeouts.inc();
                Err(format!("took longer than {limit:?}").into())
            })
        };
        let caught = AssertUnwindSafe(limited).catch_unwind().await;
        caught.unwrap_or_else(|panic| {
            self.metrics.panics.inc();
            Err(describe_panic(&*panic).into())
        })
    }
}

/// A worker that a key has taken from its namespace's share, until this is dropped.
struct Taken<'a>(&'a Mutex<Shares>, Key);

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.lock().release(&self.1);
    }
}

/// Losing a race for an object is routine, and not worth a warning.
fn is_conflict(error: &Error) -> bool {
    matches!(error.downcast_ref(), Some(kube_client::Error::Api(status)) if status.is_conflict())
}

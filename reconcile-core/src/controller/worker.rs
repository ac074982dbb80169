//! Runs a controller: a fixed set of tasks that take keys from the queue and reconcile them.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures::future::join3;
use futures::stream::{BoxStream, select_all};
use futures::{FutureExt, StreamExt, poll};
use kube_client::Client;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::brake::{HotLoop, Verdict};
use super::source::{Enqueuer, Relation, Route};
use super::{Action, Context, Dispatch, Plan, Shares, Trigger};
use crate::cache::Sink;
use crate::client::{Barrier, Collector, Ledger, Observers, wait_for_all};
use crate::error::{Error, NextTry, Result, describe_panic};
use crate::informer::{Feed, Untyped};
use crate::key::Key;
use crate::manager::Stop;
use crate::metrics::ControllerMetrics;
use crate::queue::{Guard, Priority, Request};
use crate::recorder::Recorder;
use crate::time::jitter;

/// Most reconciles find nothing to do. While they are this quick, one worker gets through the queue
/// sooner than several that contend for it, so the others sleep until a reconcile has to wait.
const QUICK: Duration = Duration::from_micros(10);
/// So many quick reconciles count as one step towards yielding the thread. A worker that yielded
/// sooner would fall behind the informer, and the queue would outgrow the processor's cache.
const QUICK_PER_BUDGET: u32 = 8;

const SWEEP_PERIOD: Duration = Duration::from_secs(30);

/// A controller that has been added to a manager.
pub(crate) struct Running {
    name: String,
    pub ledger: Arc<Ledger>,
    pub metrics: Arc<ControllerMetrics>,
    sources: Vec<Arc<Enqueuer>>,
    /// Taken when it starts.
    events: Mutex<Vec<BoxStream<'static, Key>>>,
    trigger: Trigger,
    debounce: Duration,
    shares: Option<Arc<Mutex<Shares>>>,
    timeout: Option<Duration>,
    resync: Option<(Duration, Arc<Untyped>)>,
    dispatch: Box<dyn Dispatch>,
    client: Client,
    recorder: Recorder,
    stopping: AtomicBool,
}

impl Running {
    pub fn new(
        plan: Plan,
        dispatch: Box<dyn Dispatch>,
        client: Client,
        recorder: Recorder,
    ) -> Self {
        let Trigger { queue, brake, .. } = plan.trigger.clone();
        let is_owned = |route: &&Route| matches!(route.relation, Relation::OwnedBy(_));
        let owned = plan.routes.iter().filter(is_owned);
        let owned = owned.map(|route| route.informer.resource.clone()).collect();
        let source = |route: Route| {
            Arc::new(Enqueuer {
                resource: route.informer.resource.to_string().into(),
                trigger: plan.trigger.clone().debounced(plan.debounce),
                route,
            })
        };
        let shares =
            (plan.fair_by_namespace).then(|| Arc::new(Shares::new(plan.concurrency).into()));
        let primary = plan.primary.as_ref().map(|it| it.resource.clone());
        Self {
            ledger: Arc::new(Ledger::new(primary, owned, queue.clone())),
            metrics: ControllerMetrics::new(
                &plan.name,
                queue,
                brake,
                shares.clone(),
                plan.concurrency,
            ),
            sources: plan.routes.into_iter().map(source).collect(),
            events: plan.events.into(),
            name: plan.name,
            trigger: plan.trigger,
            debounce: plan.debounce,
            timeout: plan.timeout,
            resync: plan.resync.zip(plan.primary),
            shares,
            dispatch,
            client,
            recorder,
            stopping: AtomicBool::new(false),
        }
    }

    /// Runs until `stop`, and then until the reconciles under way have finished. Keys that are
    /// still queued are left to the next leader, who starts with all of them.
    ///
    /// Keys in the namespace of one of the `unlisted` feeds wait for its first list.
    pub async fn run(
        self: Arc<Self>,
        stop: Stop,
        observers: Arc<Observers>,
        unlisted: Arc<[Arc<Feed>]>,
    ) -> Result<()> {
        for source in &self.sources {
            let sink: Arc<dyn Sink> = source.clone();
            source.route.informer.cache.subscribe(&sink);
        }
        let mut workers = JoinSet::new();
        for worker in 0..self.metrics.concurrency() {
            let writes = Collector::of_worker(observers.clone());
            let work = self.clone().work(worker, writes.clone(), unlisted.clone());
            workers.spawn(writes.around(work).in_current_span());
        }
        tokio::select! {
            biased;
            () = stop.requested() => {}
            _ = join3(self.resync(), self.follow_events(), self.sweep()) => {}
            // Only a bug outside the reconciler, as in a rate limiter, ends a worker.
            Some(ended) = workers.join_next() => ended?,
        }
        self.stopping.store(true, Ordering::Relaxed);
        self.trigger.queue.shut_down();
        while let Some(ended) = workers.join_next().await {
            ended?;
        }
        Ok(())
    }

    async fn resync(&self) {
        while let Some((period, primary)) = &self.resync {
            sleep(jitter(*period, 0.1)).await;
            let keys: Vec<Key> = primary
                .cache
                .read(|it| it.entries().keys().cloned().collect());
            let request = Request::now(Priority::Low, "resync");
            self.trigger
                .queue
                .add_all(keys.into_iter().map(|key| (key, request)));
        }
    }

    async fn follow_events(&self) {
        let mut keys = select_all(std::mem::take(&mut *self.events.lock()));
        while let Some(key) = keys.next().await {
            self.trigger.schedule(key, Priority::Normal, self.debounce);
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Never returns.
    async fn sweep(&self) {
        loop {
            sleep(SWEEP_PERIOD).await;
            self.trigger.brake.sweep(Instant::now().into_std());
            let stuck = self.dispatch.report_stuck(&self.recorder);
            self.metrics.stuck_finalizers.set(stuck as i64);
        }
    }

    async fn work(self: Arc<Self>, worker: usize, writes: Collector, unlisted: Arc<[Arc<Feed>]>) {
        // A key that waits for the caches keeps its guard, but no worker.
        let mut parked = JoinSet::new();
        let mut quick = false;
        let mut turns = 0u32;
        while let Some(guard) = self.trigger.queue.take(quick).await {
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
            let mut barriers = self.ledger.take_standing(guard.key());
            let is_missed = |feed: &&Arc<Feed>| {
                feed.namespace.as_deref() == guard.key().namespace() && !feed.is_listed()
            };
            barriers.extend(
                unlisted
                    .iter()
                    .filter(is_missed)
                    .cloned()
                    .map(Barrier::until_listed),
            );
            if barriers.is_empty() {
                match self
                    .trigger
                    .brake
                    .judge(guard.key(), guard.taken().into_std())
                {
                    Verdict::Run => {}
                    Verdict::RunWatched => writes.keep_bodies(),
                    Verdict::PutOff(due) => {
                        self.metrics.braked.inc();
                        guard.put_off(due);
                        quick = false;
                        continue;
                    }
                }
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
                        self.trigger.queue.wake_next();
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
        let (barriers, written) = writes.take();
        self.ledger.record(guard.key(), barriers);
        let now = Instant::now();
        let took = now - guard.taken();
        metrics.finished(worker, took);
        let requeue = match result.as_ref().map_err(|error| error.next_try) {
            Ok(action) => action.requeue,
            Err(NextTry::After(delay)) => Some(delay),
            Err(_) => None,
        };
        let brake = &self.trigger.brake;
        if let Some(HotLoop {
            resource,
            object,
            field,
        }) = brake.finish(guard.key(), written, requeue, now.into_std())
        {
            tracing::warn!(
                "each reconcile changes {field} of {resource} {object} and so causes the next; \
                 they are now slowed down; write that field only when its meaning changes"
            );
        }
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
                // The interop module keeps its own timers, and gives a delay without end here.
                let retry_in =
                    (retry_in < Duration::MAX).then_some(tracing::field::debug(retry_in));
                if is_conflict(&error) {
                    tracing::debug!(retry_in, "failed: {error}");
                } else {
                    tracing::warn!(retry_in, "failed: {error}");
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
            trigger: Some(&self.trigger),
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

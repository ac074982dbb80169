//! A manager's life: sync, win the election, catch up, work, and stop in order.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, join_all};
use tokio::time::{sleep, timeout};

use super::election::Elector;
use super::signals::Signals;
use super::task::Group;
use super::{Manager, Monitor, RunError, server};
use crate::client::catch_up;
use crate::informer::{Reflector, Untyped};

const SWEEP_PERIOD: Duration = Duration::from_secs(60);
/// How long a stopping manager waits for its last Events to be sent.
const EVENT_FLUSH: Duration = Duration::from_secs(2);
/// Enough that one slow request does not hold up the others.
const EVENT_SENDERS: usize = 4;

/// Marks the end of a manager, however it comes.
pub(super) struct Ending(pub Monitor);

impl Drop for Ending {
    fn drop(&mut self) {
        let signs = &self.0.0;
        signs.observers.fence.close();
        signs.leading.store(false, Ordering::Relaxed);
        signs.stopping.store(true, Ordering::Relaxed);
        signs.metrics.leading.clear();
        // The informers' clients count requests in the metrics, so this breaks a cycle.
        for informer in std::mem::take(&mut *signs.metrics.informers.lock()) {
            informer.cache.close();
        }
    }
}

impl Manager {
    /// Runs until SIGTERM or Ctrl-C, and then stops as [`run_until`](Self::run_until) does. A
    /// second signal drops the work at once.
    ///
    /// # Errors
    /// See [`RunError`]. The process should then exit.
    pub async fn run(self) -> Result<(), RunError> {
        let mut signals = Signals::new().map_err(|source| RunError::Io { source })?;
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let impatience = async {
            signals.next().await;
            let asked = tokio::time::Instant::now();
            let _ = stop.send(());
            signals.next().await;
            asked.elapsed()
        };
        tokio::select! {
            biased;
            ended = self.run_until(stopped.map(drop)) => ended,
            waited = impatience => Err(RunError::GraceExpired { waited }),
        }
    }

    /// Runs until `shutdown` completes. Then it starts no more reconciles, waits out the
    /// [grace period](Self::grace_period) for running ones and for tasks, and releases the lease.
    ///
    /// Dropping the future instead stops everything at once, as a crash would.
    ///
    /// # Errors
    /// See [`RunError`]. The process should then exit.
    pub async fn run_until(
        self,
        shutdown: impl Future<Output = ()> + Send,
    ) -> Result<(), RunError> {
        let shutdown: Pin<&mut (dyn Future<Output = ()> + Send)> = pin!(shutdown);
        Box::pin(self.live(shutdown.fuse())).await
    }

    async fn live(
        mut self,
        mut shutdown: Fuse<Pin<&mut (dyn Future<Output = ()> + Send)>>,
    ) -> Result<(), RunError> {
        let monitor = self.monitor();
        let signs = &*monitor.0;
        let informers = signs.metrics.informers.lock().clone();
        let mut faults = std::mem::take(&mut self.faults);
        faults.extend(informers.iter().filter_map(|informer| informer.fault()));
        if !faults.is_empty() {
            return Err(RunError::Invalid { faults });
        }
        let background = self.start_background();
        let mut background = background.map_err(|source| RunError::Io { source })?;
        let (mut everywhere, mut as_leader) = (Group::default(), Group::default());
        let leader_tasks = std::mem::take(&mut self.leader_tasks);

        let (election, client) = (self.election.take(), self.unfenced.clone());
        let labels = election
            .as_ref()
            .map(|it| vec![("name", it.lease.name().to_owned())]);
        let gauge = labels
            .as_ref()
            .map(|it| signs.metrics.leading.get_or_create_owned(it));
        let mut elector = election.as_ref().zip(labels).map(|(election, labels)| {
            let slow = signs.metrics.slow_renewals.get_or_create_owned(&labels);
            Elector::new(election, &client, &signs.observers.fence, slow)
        });

        // The first attempt comes before the first lists, so that its winner need not catch up.
        let won_at_once = tokio::select! {
            biased;
            () = &mut shutdown => return Ok(()),
            won = attempt(&mut elector, &monitor) => won,
        };
        self.start_informers(&mut background);
        self.tasks.drain(..).for_each(|task| everywhere.start(task));
        let sync_timeout = self.sync_timeout;
        let mut breakdown = pin!(async {
            tokio::select! {
                biased;
                error = background.failure() => error,
                error = sync_failure(&informers, sync_timeout) => error,
            }
        });

        let campaign = async {
            let mut won = won_at_once;
            while let Some(candidate) = elector.as_ref().filter(|_| !won) {
                candidate.pause().await;
                won = attempt(&mut elector, &monitor).await;
            }
        };
        let ended_as_standby = tokio::select! {
            biased;
            () = &mut shutdown => Some(Ok(())),
            error = everywhere.failure() => Some(Err(error)),
            error = &mut breakdown => Some(Err(error)),
            () = campaign => None,
        };
        if let Some(outcome) = ended_as_standby {
            return outcome.and(self.wind_down(&mut [&mut everywhere]).await);
        }

        signs.leading.store(true, Ordering::Relaxed);
        if let Some((gauge, election)) = gauge.zip(election.as_ref()) {
            gauge.set(1);
            tracing::info!(lease = %election.lease, "leading");
        }
        let work = async {
            let lead = async {
                join_all(informers.iter().map(|informer| informer.synced())).await;
                if !won_at_once {
                    let feeds = signs.observers.feeds.read().clone();
                    if timeout(sync_timeout, catch_up(feeds)).await.is_err() {
                        let mut causes = vec!["catching up took too long".to_owned()];
                        causes.extend(informers.iter().flat_map(|it| it.troubles()));
                        return RunError::NotSynced { causes };
                    }
                }
                leader_tasks
                    .into_iter()
                    .for_each(|task| as_leader.start(task));
                as_leader.failure().await
            };
            let outcome = tokio::select! {
                biased;
                () = &mut shutdown => Ok(()),
                error = everywhere.failure() => Err(error),
                error = &mut breakdown => Err(error),
                error = lead => Err(error),
            };
            (
                outcome,
                self.wind_down(&mut [&mut as_leader, &mut everywhere]).await,
            )
        };
        let Some((elector, election)) = elector.as_mut().zip(election.as_ref()) else {
            let (outcome, stopped) = work.await;
            return outcome.and(stopped);
        };
        let (outcome, stopped) = tokio::select! {
            biased;
            () = elector.hold() => return Err(RunError::LeaseLost { lease: election.lease.clone() }),
            ended = work => ended,
        };
        // Work that was dropped may have writes on their way, so then the lease is left to expire.
        if !matches!(stopped, Err(RunError::GraceExpired { .. })) {
            signs.leading.store(false, Ordering::Relaxed);
            elector.release().await;
        }
        outcome.and(stopped)
    }

    /// Starts what runs on every replica until the very end.
    fn start_background(&mut self) -> std::io::Result<Group> {
        let mut background = Group::default();
        for listener in std::mem::take(&mut self.listeners) {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            background.keep("the probe server", server::serve(listener, self.monitor()));
        }
        for _ in 0..EVENT_SENDERS {
            background.keep(
                "the Event recorder",
                self.recorder().send_all(self.client()),
            );
        }
        let (recorder, observers) = (self.recorder(), self.signs().observers.clone());
        background.keep("housekeeping", async move {
            loop {
                sleep(SWEEP_PERIOD).await;
                recorder.sweep();
                for ledger in observers.ledgers.read().iter() {
                    ledger.sweep();
                }
            }
        });
        Ok(background)
    }

    fn start_informers(&mut self, background: &mut Group) {
        let feeds = self.signs().observers.feeds.read().clone();
        for feed in feeds {
            let name = format!("the informer of {feed}");
            background.keep(&name, async move { Reflector::new(&feed).run().await });
        }
    }

    /// Stops the groups one after the other. The informers and the lease are kept up meanwhile.
    async fn wind_down(&mut self, groups: &mut [&mut Group]) -> Result<(), RunError> {
        self.signs().stopping.store(true, Ordering::Relaxed);
        let stop_all = async {
            let mut outcome = Ok(());
            for group in groups {
                outcome = outcome.and(group.stop().await);
            }
            outcome
        };
        let waited = self.grace_period;
        let stopped = timeout(waited, stop_all).await;
        let stopped = stopped.map_err(|_| RunError::GraceExpired { waited })?;
        // Events are not worth failing for.
        let _ = timeout(EVENT_FLUSH, self.recorder().flush()).await;
        stopped
    }
}

/// Without an election, every attempt wins.
async fn attempt(elector: &mut Option<Elector<'_>>, monitor: &Monitor) -> bool {
    let Some(elector) = elector else { return true };
    let outcome = elector.attempt().await;
    *monitor.0.election_trouble.lock() = outcome.clone().err();
    outcome == Ok(true)
}

/// Completes only if the informers fail to sync in time.
async fn sync_failure(informers: &[Arc<Untyped>], limit: Duration) -> RunError {
    let synced = join_all(informers.iter().map(|informer| informer.synced()));
    if timeout(limit, synced).await.is_ok() {
        return std::future::pending().await;
    }
    let unsynced = informers.iter().filter(|informer| !informer.is_synced());
    let causes = unsynced.flat_map(|informer| informer.troubles()).collect();
    RunError::NotSynced { causes }
}

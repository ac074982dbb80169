//! A manager's life: sync, win the election, catch up, work, and stop in order.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::Fuse;
use tokio::time::timeout;

use super::election::Elector;
use super::lane::Lane;
use super::leading::sync_failure;
use super::monitor::{Phase, Signs};
use super::signals::Signals;
use super::task::Group;
use super::{Manager, Monitor, RunError};
use crate::client::Ledger;
use crate::metrics::ControllerMetrics;

/// How long a stopping manager waits for its last Events to be sent.
const EVENT_FLUSH: Duration = Duration::from_secs(2);

pub(super) type Shutdown<'a> = Fuse<Pin<&'a mut (dyn Future<Output = ()> + Send + 'a)>>;

/// Marks the end of a manager, however it comes.
pub(super) struct Ending {
    pub monitor: Monitor,
    /// False for a submanager.
    pub is_top: bool,
    pub controllers: Vec<(Arc<Ledger>, Arc<ControllerMetrics>)>,
}

impl Drop for Ending {
    fn drop(&mut self) {
        let signs = &self.monitor.0;
        if self.is_top {
            return signs.end_work();
        }
        for (ledger, metrics) in &self.controllers {
            (signs.observers.ledgers.write()).retain(|it| !Arc::ptr_eq(it, ledger));
            (signs.metrics.controllers.lock()).retain(|it| !Arc::ptr_eq(it, metrics));
        }
    }
}

impl Signs {
    fn end_work(&self) {
        self.observers.fence.close();
        self.leading.store(false, Ordering::Relaxed);
        self.stopping.store(true, Ordering::Relaxed);
        self.metrics.leading.clear();
        self.phase.send_replace(Phase::Ended);
    }

    async fn informer_failure(&self) -> RunError {
        let mut broken = self.broken_informer.subscribe();
        // `self` holds the sender, so this cannot fail.
        let broken = broken.wait_for(Option::is_some).await.map(|it| it.clone());
        let (name, panic) = broken.ok().flatten().unwrap_or_default();
        RunError::Task {
            name,
            error: panic.into(),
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

    async fn live(mut self, mut shutdown: Shutdown<'_>) -> Result<(), RunError> {
        self.check_setup()?;
        if !self.ending.is_top {
            return self.live_as_submanager(shutdown).await;
        }
        let mut background = Group::default();
        tokio::select! {
            biased;
            () = &mut shutdown => return Ok(()),
            started = self.start(&mut background) => started?,
        }
        let outcome = self.campaign_and_lead(shutdown, &mut background).await;
        self.signs().end_work();
        #[cfg(feature = "webhooks")]
        if let Some(webhooks) = self.webhooks.clone() {
            webhooks.drain().await;
        }
        outcome
    }

    async fn campaign_and_lead(
        &mut self,
        mut shutdown: Shutdown<'_>,
        background: &mut Group,
    ) -> Result<(), RunError> {
        let monitor = self.monitor();
        let signs = &*monitor.0;
        let informers = self.informers.lock().clone();
        let (leader, mut as_leader) = (self.take_leader(), Group::default());

        let election = self.election.take();
        let lane = self.lane.take().filter(|_| election.is_some());
        let lane = lane.unwrap_or_else(|| Lane::shared(self.unfenced.clone()));
        let labels = election
            .as_ref()
            .map(|it| vec![("name", it.lease.name().to_owned())]);
        let gauge = labels
            .as_ref()
            .map(|it| signs.metrics.leading.get_or_create_owned(it));
        let mut elector = election.as_ref().zip(labels).map(|(election, labels)| {
            let slow = signs.metrics.slow_renewals.get_or_create_owned(&labels);
            Elector::new(election, &lane, &signs.observers.fence, slow)
        });

        // The first attempt comes before the first lists, so that its winner need not catch up.
        let won_at_once = tokio::select! {
            biased;
            () = &mut shutdown => return Ok(()),
            won = attempt(&mut elector, &monitor) => won,
        };
        let mut everywhere = self.start_informers_and_tasks();
        let sync_timeout = self.sync_timeout;
        let mut breakdown = pin!(async {
            tokio::select! {
                biased;
                error = background.failure() => error,
                error = signs.informer_failure() => error,
                error = sync_failure(&informers, sync_timeout) => error,
            }
        });

        let campaign = async {
            let mut won = won_at_once;
            while let Some(candidate) = elector.as_ref().filter(|_| !won) {
                candidate.pause().await;
                won = attempt(&mut elector, &monitor).await;
                if let Some(error) = elector.as_ref().and_then(Elector::restored) {
                    return Some(Err(error));
                }
            }
            None
        };
        let ended_as_standby = tokio::select! {
            biased;
            () = &mut shutdown => Some(Ok(())),
            error = everywhere.failure() => Some(Err(error)),
            error = &mut breakdown => Some(Err(error)),
            ended = campaign => ended,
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
            let lead = leader.run(!won_at_once, &mut as_leader);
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
        let Some(elector) = elector.as_mut() else {
            let (outcome, stopped) = work.await;
            return outcome.and(stopped);
        };
        let (outcome, stopped) = tokio::select! {
            biased;
            error = lane.carry(elector.hold()) => return Err(error),
            ended = work => ended,
        };
        // Work that was dropped may have writes on their way, so then the lease is left to expire.
        if !matches!(stopped, Err(RunError::GraceExpired { .. })) {
            signs.leading.store(false, Ordering::Relaxed);
            elector.release().await;
        }
        outcome.and(stopped)
    }

    /// Stops the groups one after the other. The informers and the lease are kept up meanwhile.
    pub(super) async fn wind_down(&mut self, groups: &mut [&mut Group]) -> Result<(), RunError> {
        let (signs, is_top) = (self.signs().clone(), self.ending.is_top);
        if is_top {
            signs.stopping.store(true, Ordering::Relaxed);
            signs.phase.send_replace(Phase::Stopping);
            #[cfg(feature = "webhooks")]
            self.webhooks.iter().for_each(|it| it.begin_drain());
        }
        let stop_all = async {
            let mut outcome = Ok(());
            for group in groups {
                outcome = outcome.and(group.stop().await);
            }
            if is_top {
                signs.phase.closed().await;
            }
            outcome
        };
        let waited = self.grace_period;
        let stopped = timeout(waited, stop_all).await;
        let stopped = stopped.map_err(|_| RunError::GraceExpired { waited })?;
        if is_top {
            // Events are not worth failing for.
            let _ = timeout(EVENT_FLUSH, self.recorder().flush()).await;
        }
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

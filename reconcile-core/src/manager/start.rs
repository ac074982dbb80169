//! What comes before the informers: checks of the set-up, servers, webhooks and definitions.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::task::Group;
use super::{Manager, RunError, server};
use crate::definitions::{self, Crd, Setback};
use crate::informer::BACKOFF;
use crate::time::jitter;

const SWEEP_PERIOD: Duration = Duration::from_secs(60);
/// Enough that one slow request does not hold up the others.
const EVENT_SENDERS: usize = 4;

impl Manager {
    /// Applies this CustomResourceDefinition at the start, and waits until it is served before any
    /// informer lists. It is also among the [`manifests`](Self::manifests).
    ///
    /// Every replica does so, an older one that restarts too. Leave it out where the cluster's
    /// administrators install definitions.
    pub fn install(&mut self, definition: Crd) {
        self.definitions.push(definition);
    }

    /// Serves these webhooks on every replica, from before its informers start until five seconds after
    /// it was asked to stop.
    #[cfg(feature = "webhooks")]
    pub fn webhooks(&mut self, webhooks: crate::webhooks::Webhooks) -> crate::webhooks::Endpoint {
        self.faults.extend(webhooks.faults());
        if self.webhooks.is_some() || !self.ending.is_top {
            (self.faults).push("webhooks: give them all at once, to the top manager".into());
        }
        let server = self.register_metrics(|registry| webhooks.into_server(&self.name, registry));
        if self.ending.is_top {
            *self.signs().webhooks_are_ready.lock() = Some(false);
        }
        let endpoint = server.endpoint();
        self.webhooks = Some(server);
        endpoint
    }

    pub(super) fn check_setup(&mut self) -> Result<(), RunError> {
        let mut faults = std::mem::take(&mut self.faults);
        faults.extend(
            self.informers
                .lock()
                .iter()
                .filter_map(|it| it.informer.fault()),
        );
        if !self.routes.is_empty() && self.listeners.is_empty() {
            faults.push("routes are served only where the manager listens; call `listen`".into());
        }
        if self.election.is_some() && !self.ending.is_top {
            faults.push("a submanager leads with its manager, and can have no election".into());
        }
        match faults.is_empty() {
            true => Ok(()),
            false => Err(RunError::Invalid { faults }),
        }
    }

    /// Starts in `background` what runs until the very end, and installs what the informers need.
    pub(super) async fn start(&mut self, background: &mut Group) -> Result<(), RunError> {
        let failed_to_listen = |source| RunError::Io { source };
        for listener in std::mem::take(&mut self.listeners) {
            let listener = tokio::net::TcpListener::from_std(listener).map_err(failed_to_listen)?;
            let serve = server::serve(listener, self.monitor(), self.routes.clone());
            background.keep("the probe server", serve);
        }
        if self.ending.is_top {
            self.start_housekeeping(background);
        }
        let (client, limit) = (self.unfenced.clone(), self.sync_timeout);
        let definitions = std::mem::take(&mut self.definitions);
        #[cfg(feature = "webhooks")]
        if let Some(webhooks) = self.webhooks.clone() {
            let serve = webhooks.clone().listen().await.map_err(failed_to_listen)?;
            background.keep("the webhook server", serve);
            let keeper = persist(limit, || webhooks.start(&client, &definitions)).await?;
            background.keep("the webhooks' certificate", keeper.run());
            *self.signs().webhooks_are_ready.lock() = Some(true);
            return Ok(());
        }
        let name = self.name.clone();
        persist(limit, || definitions::install(&client, &name, &definitions)).await
    }

    pub(super) fn start_informers_and_tasks(&mut self) -> Group {
        self.informers.lock().iter().for_each(|it| it.start());
        let mut tasks = Group::default();
        self.tasks.drain(..).for_each(|task| tasks.start(task));
        tasks
    }

    fn start_housekeeping(&self, background: &mut Group) {
        for _ in 0..EVENT_SENDERS {
            background.keep(
                "the Event recorder",
                self.recorder().send_all(self.client()),
            );
        }
        let observers = self.signs().observers.clone();
        background.keep("the sweep of writes", async move {
            loop {
                let _ = timeout(SWEEP_PERIOD, observers.relisted.notified()).await;
                observers.ledgers.read().iter().for_each(|it| it.sweep());
            }
        });
        let (recorder, metrics) = (self.recorder(), self.signs().metrics.clone());
        background.keep("the sweep of caches", async move {
            loop {
                sleep(SWEEP_PERIOD).await;
                recorder.sweep();
                let informers = metrics.informers.lock().clone();
                informers.iter().for_each(|it| it.cache.age());
            }
        });
    }
}

/// Tries `step` again for as long as its failures may pass, up to `limit`.
async fn persist<T, F>(limit: Duration, step: impl Fn() -> F) -> Result<T, RunError>
where
    F: Future<Output = Result<T, Setback>>,
{
    let mut cause = format!("the API server did not answer within {limit:?}");
    let attempts = async {
        for failures in 0.. {
            match step().await {
                Ok(done) => return Some(done),
                Err(setback) => {
                    cause = setback.to_string();
                    if !setback.may_pass {
                        break;
                    }
                    if !setback.is_conflict {
                        tracing::warn!("{cause}");
                    }
                }
            }
            sleep(jitter(BACKOFF.after(failures) / 4, 1.0)).await;
        }
        None
    };
    let done = timeout(limit, attempts).await.ok().flatten();
    done.ok_or(RunError::NotStarted { cause })
}

//! Managers that start and stop while another runs, and lead when it does.

use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use kube_client::Client;

use super::leading::sync_failure;
use super::monitor::Phase;
use super::run::Shutdown;
use super::task::Group;
use super::{Manager, Monitor, RunError};
use crate::recorder::Recorder;

/// Makes submanagers, whose informers and controllers start and stop while their manager runs: when
/// a CRD appears, or a tenant is added. [`Manager::handle`] gives one.
///
/// ```
/// # use k8s_openapi::api::core::v1::ConfigMap;
/// # use reconcile_core::{Handle, Result, Watch};
/// # async fn tenant(handle: Handle, tenant_leaves: impl Future<Output = ()> + Send) -> Result<()> {
/// let tenant = handle.submanager();
/// let maps = tenant.informer::<ConfigMap>(Watch::all().namespaces(["vision"]));
/// // Add controllers and tasks as to any manager.
/// tenant.run_until(tenant_leaves).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Handle {
    pub(super) name: Arc<str>,
    pub(super) client: Client,
    pub(super) unfenced: Client,
    pub(super) recorder: Recorder,
    pub(super) monitor: Monitor,
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

impl Handle {
    /// An empty manager that shares the top one's client, recorder, metrics, probes and lease. Set it
    /// up, and call [`run_until`](Manager::run_until).
    ///
    /// An informer that it asks for is shared with any other manager that has an equal one, and stops
    /// with the last of them. Its controllers run while the top manager leads, and it stops with that
    /// one at the latest. If it fails, only its own `run_until` returns the error. It can have no
    /// election and no webhooks, and metrics that it registers stay.
    pub fn submanager(&self) -> Manager {
        Manager::within(self.clone(), false)
    }
}

impl Manager {
    /// A handle with which to start and stop informers and controllers while this manager runs.
    pub fn handle(&self) -> Handle {
        Handle {
            name: self.name.clone(),
            client: self.client(),
            unfenced: self.unfenced.clone(),
            recorder: self.recorder(),
            monitor: self.monitor(),
        }
    }

    pub(super) async fn live_as_submanager(
        &mut self,
        shutdown: Shutdown<'_>,
    ) -> Result<(), RunError> {
        // The top manager sets its phase, and then waits for every receiver to be dropped. So work
        // starts only under a receiver that was made before the phase is read.
        let phase = self.signs().phase.subscribe();
        let reaches = |wanted| {
            let mut phase = phase.clone();
            async move { drop(phase.wait_for(|it| *it >= wanted).await) }
        };
        let life = async {
            let stop = futures::future::select(shutdown, Box::pin(reaches(Phase::Stopping)));
            let mut stop = pin!(stop.map(drop));
            let mut background = Group::default();
            tokio::select! {
                biased;
                () = &mut stop => return Ok(()),
                started = self.start(&mut background) => started?,
            }
            let (mut everywhere, mut as_leader) =
                (self.start_informers_and_tasks(), Group::default());
            let informers = self.informers.lock().clone();
            let leader = self.take_leader();
            let lead = async {
                reaches(Phase::Leading).await;
                leader.run(true, &mut as_leader).await
            };
            let outcome = tokio::select! {
                biased;
                () = stop => Ok(()),
                error = everywhere.failure() => Err(error),
                error = sync_failure(&informers, self.sync_timeout) => Err(error),
                error = lead => Err(error),
            };
            outcome.and(self.wind_down(&mut [&mut as_leader, &mut everywhere]).await)
        };
        tokio::select! {
            biased;
            () = reaches(Phase::Ended) => Ok(()),
            outcome = life => outcome,
        }
    }
}

//! Sees to it that no success goes unseen.
//!
//! Every worker's pod has a finalizer. It comes off when the job's status has all that the pod could tell.

use std::sync::Arc;

use gpu_scheduler::workloads::job::{Outcome, owner_of};
use gpu_types::cluster::Pod;
use kube::Client;
use reconcile_core::{
    Action, Context, Controller, Event, Informer, Manager, Reconciler, Result, async_trait,
};
use tokio::time::Instant;

use super::reconcile::{Reconcile, Requeue};
use super::{blame, status};
use crate::{controllers, requests};

/// How many orphans of one namespace are released at once.
const CONCURRENCY: usize = 8;

/// Records that the latest attempt has succeeded.
pub(super) async fn succeed(it: &mut Reconcile<'_>) -> Result<Requeue> {
    it.successes.note(it.job, &it.launcher.caches);
    let workers = it.with_pods().workers();
    // Pods without the finalizer may be gone before a write that fails is tried again.
    it.attempt_memory().unwritten = Some(((0..workers.len() as u32).collect(), Instant::now()));
    let mut status = status::succeeded(it.job, workers.len());
    it.note_start(&mut status);
    let nodes = workers
        .iter()
        .flatten()
        .filter_map(|pod| pod.node_name.as_deref());
    blame::after_good_run(it, &mut status, &Vec::from_iter(nodes)).await;
    it.write(status).await
}

/// Lets those of `pods` go that are being deleted, unless the `outcome` still depends on them.
pub(super) async fn release_deleted(
    client: &Client,
    pods: &[&Pod],
    outcome: &Outcome,
) -> Result<()> {
    let mut pods = pods.to_vec();
    pods.retain(|pod| pod.deletion_timestamp.is_some() && !outcome.needs(pod));
    Ok(requests::release(client, &pods).await?)
}

struct Orphans;

/// Adds the controller for pods that have the finalizer and no job, as after `kubectl delete --cascade=orphan`.
pub(super) fn install(manager: &mut Manager, pods: &Informer<Pod>) {
    let orphans = pods.filter(|event| {
        matches!(event, Event::Added { new, .. } | Event::Updated { new, .. } if is_orphan(new))
    });
    manager.add(
        controllers::for_tenants(Controller::new("orphans", orphans), CONCURRENCY),
        Orphans,
    );
}

fn is_orphan(pod: &Pod) -> bool {
    pod.outcome_finalizer.is_some() && owner_of(pod).is_none()
}

#[async_trait]
impl Reconciler for Orphans {
    type Object = Pod;

    async fn reconcile(&self, pod: Arc<Pod>, cx: &Context<'_>) -> Result<Action> {
        if is_orphan(&pod) {
            requests::release(cx.client(), &[&pod]).await?;
        }
        Ok(Action::done())
    }
}

//! One reconcile of one job: what every stage needs, and how a job stores the launcher's steps.

use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::records::{self, JobRecord, PodAccounting, PodAdmission};
use gpu_scheduler::workloads::Why;
use gpu_scheduler::workloads::job::{Job, attempt_of};
use gpu_scheduler::{Attempt, AttemptPhase, Gang, Placement, Reason};
use gpu_types::cluster::Pod;
use gpu_types::{GpuJob, GpuJobStatus};
use kube::core::{NamespaceResourceScope, ObjectMeta};
use kube::{Api, Client, Resource, ResourceExt};
use reconcile_core::{Result, async_trait, set_status};
use tokio::time::Instant;

use super::memory::{AttemptMemory, Memory};
use super::status;
use super::successes::Successes;
use crate::clock;
use crate::launcher::{self, FailedBinding, LaunchState, Launcher, Workload};
use crate::scheduling::State;
use crate::telemetry::{self, Telemetry};

/// How long past its grace period a pod on a node that is not ready counts as perhaps alive.
const LOST_NODE_PATIENCE: Duration = Duration::from_secs(120);

/// How often a job looks again at pods that are slow to stop. Their nodes may have died.
pub(super) const STOPPING_POLL: Duration = Duration::from_secs(5);

/// How long such pods are awaited before the status says so, and the job leaves the pending queue.
/// Until then it has first call on their GPUs. Any longer, and it could keep other GPUs idle.
pub(super) const SLOW_TO_STOP: Duration = Duration::from_secs(60);

/// How soon a stage wants another reconcile though nothing happens.
pub(super) type Requeue = Option<Duration>;

pub(super) struct Reconcile<'a> {
    pub id: &'a str,
    pub job: &'a Arc<GpuJob>,
    /// The message for a job that does not decode, of which `job` is then only a part.
    pub unreadable: Option<&'a str>,
    /// Its pods, of every attempt, but for those that are `kept`.
    pub pods: &'a [&'a Pod],
    /// The failed pods of earlier attempts that stay for their logs.
    pub kept: &'a [&'a Pod],
    pub memory: &'a mut Memory,
    pub successes: &'a Successes,
    pub launcher: &'a Launcher,
    pub telemetry: &'a Telemetry,
}

impl<'a> Reconcile<'a> {
    pub fn client(&self) -> &'a Client {
        &self.launcher.client
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        let namespace = self.job.metadata.namespace.as_deref().unwrap_or_default();
        Api::namespaced(self.client().clone(), namespace)
    }

    pub async fn scheduling<R>(&self, act: impl FnOnce(&mut State) -> R) -> R {
        self.launcher.scheduler.with(act).await
    }

    pub async fn withdraw(&self) {
        self.scheduling(|state| state.withdraw(self.id)).await;
    }

    pub fn with_pods(&self) -> Job<'a> {
        Job::new(self.id, self.job, self.pods)
    }

    pub fn gang(&self) -> Result<Gang, Reason> {
        (self.with_pods()).gang(|node| self.launcher.caches.node_exists(node))
    }

    /// Tells the scheduler how a placed job is now. Should it refuse, bound pods are still charged by
    /// their own records, and unbound ones are refused again before they are bound.
    pub async fn sync(&self) {
        let is_active = |it: &Attempt| it.phase == AttemptPhase::Active;
        match self.gang() {
            // A success that is not written yet can look like a lost worker. The end of an attempt
            // cannot be taken back, so it is synced only once it is recorded.
            Ok(gang) if !gang.observed().attempt().is_some_and(is_active) => {}
            Ok(gang) => _ = self.scheduling(|state| state.sync(gang)).await,
            Err(_) => self.withdraw().await,
        }
    }

    /// Why the spec cannot be honoured, if it cannot.
    pub fn spec_problem(&self) -> Option<String> {
        let invalid = || self.job.validate().err().map(|it| it.to_string());
        self.unreadable.map(String::from).or_else(invalid)
    }

    pub fn attempt_memory(&mut self) -> &mut AttemptMemory {
        self.memory.attempt(status::attempt(self.job))
    }

    /// Puts into `status` when the workers were bound, unless it has that, and returns the time.
    pub fn note_start(&mut self, status: &mut GpuJobStatus) -> Duration {
        let bound_at = *self
            .attempt_memory()
            .bound_at
            .get_or_insert_with(clock::now);
        records::from_time(status.start_time.get_or_insert(records::to_time(bound_at)))
    }

    /// Writes `status`, with how the job stands in its queue, unless the job has that already. The
    /// write's event brings the next reconcile.
    pub async fn write(&mut self, mut status: GpuJobStatus) -> Result<Requeue> {
        (self.scheduling(|state| status::add_queue_state(self.job, &mut status, state))).await;
        status::add_past_attempt(self.job, &mut status);
        if let Some(message) = self.unreadable.filter(|_| !status.phase.is_finished()) {
            status.message = message.into();
        }
        if set_status(self.client(), &**self.job, &status).await? {
            tracing::info!(phase = %status.phase, "{}", status.message);
            self.telemetry.wrote(self.job, &status);
            // By the new status, since this write may have begun the next attempt.
            self.memory.attempt(status.attempt.unwrap_or(0)).unwritten = None;
        }
        if let Some(text) = &status.reservation {
            (self.scheduling(|state| state.nomination_stored(self.id, text))).await;
        }
        Ok(None)
    }

    /// To be asked before something is made again. If the job's deletion has not been seen yet, the
    /// garbage collector removes it as fast as it is made.
    pub async fn is_gone(&self) -> kube::Result<bool> {
        let found = (self.api::<GpuJob>().get_metadata_opt(&self.job.name_any())).await?;
        let is_this_job =
            |it: &ObjectMeta| it.uid == self.job.metadata.uid && it.deletion_timestamp.is_none();
        Ok(!found.is_some_and(|found| is_this_job(&found.metadata)))
    }

    /// If a pod of an earlier attempt may still run: that reason to wait, and how long it has held.
    pub fn lingering(&mut self) -> Option<(Why, Duration)> {
        if self.pods.iter().all(|pod| pod.has_ended()) {
            self.memory.clearing_since = None;
            return None;
        }
        let waited = (self.memory.clearing_since.get_or_insert_with(Instant::now)).elapsed();
        let caches = &self.launcher.caches;
        let may_run = |pod: &&&Pod| match pod.node_name.as_deref() {
            _ if pod.has_ended() => false,
            None => pod.deletion_timestamp.is_none(),
            Some(node) => {
                let grace = Duration::from_secs(pod.deletion_grace_seconds.into());
                let is_overdue = waited >= grace + LOST_NODE_PATIENCE;
                // Such a pod was given up on before the last attempt began.
                let is_older = attempt_of(pod) < Some(status::attempt(self.job));
                caches.node_exists(node) && (!is_overdue && !is_older || caches.node_is_ready(node))
            }
        };
        let name = &self.pods.iter().find(may_run)?.name;
        let why = format!("waits for pod {name} of its last attempt to stop");
        Some((Why::new("WorkersStopping", why), waited))
    }
}

#[async_trait]
impl Workload for Reconcile<'_> {
    fn launch_state(&mut self) -> &mut LaunchState {
        &mut self.memory.launch
    }

    /// The one write that begins an attempt. It fails if the job has changed since it was read.
    async fn record(&mut self, _: &Gang, placement: &Placement) -> Result<()> {
        let mut record = JobRecord::new(&self.job.spec, placement);
        record.waited = telemetry::wait_that_ends(self.job).map(|it| it.as_secs());
        let status = status::placed(self.job, &record);
        // Before the write, which may land though it fails.
        self.memory.attempt(status.attempt.unwrap_or(0)).is_ours = true;
        self.write(status).await?;
        self.memory.admitted.cancel_dry_run();
        Ok(())
    }

    async fn report_waiting(&mut self, why: &Why) -> Result<Requeue> {
        self.write(status::waiting(self.job, why)).await
    }

    async fn report_delay(&mut self, why: &Why) -> Result<()> {
        // An error is told once, since each write brings another reconcile and errors seldom read
        // the same twice.
        if why.reason != launcher::API_ERROR || !status::is_delayed_by(self.job, why) {
            self.write(status::delayed(self.job, why)).await?;
        }
        Ok(())
    }

    async fn abandon(&mut self, why: &Why) -> Result<()> {
        self.write(status::waiting(self.job, why)).await.map(drop)
    }

    /// What a worker is charged to, should it outlast its job.
    fn binding_annotations(&self, _: &Pod) -> Vec<(&'static str, String)> {
        let Some(admission) = self.job.status.as_ref().and_then(records::job_admission) else {
            return Vec::new();
        };
        let mut annotations = vec![(records::CHARGED_TO, admission.queue.to_string())];
        // Orphaning a worker must not lift the queue's time limit.
        if admission.max_time_limit.is_some() {
            let record = PodAdmission::new(None, &admission, clock::now());
            annotations.push((records::ADMISSION, record.encode()));
        }
        annotations
    }

    fn accounting(&self, gang: &Gang) -> PodAccounting {
        let mut record = PodAccounting::new(self.job.submitter(), gang.terms());
        record.waited = JobRecord::of(self.job).and_then(|it| it.ok()?.waited);
        record
    }

    fn describe(&self, failure: &FailedBinding<'_>) -> String {
        let (rank, node, cause) = (failure.rank, failure.node, &failure.cause);
        match failure.is_refusal {
            true => format!("the API server refused to bind worker {rank} to {node}: {cause}"),
            false => format!("its workers could not be bound: {cause}"),
        }
    }
}

//! The job controller: finds out which stage of its life a job is in, and hands it to that stage.
//!
//! Everything that must outlive a crash is in the job's status and its pods. A status is written
//! before the pods are changed to match it, and only if the job is as it was read, so each stage can
//! be cut short anywhere and run again.

mod attempt;
mod devices;
mod dry_runs;
mod finished;
mod likeness;
mod notes;
mod progress;
mod record;
mod recovery;
mod restart;
mod service;
mod status;
mod stopping;
mod terms;
mod waiting;

use std::collections::HashMap;
use std::sync::Arc;

use gpu_types::cluster::Pod;
use gpu_types::{GpuJob, GpuJobStatus};
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use kube::{Api, Client};
use parking_lot::Mutex;
use reconcile_core::{
    Action, Context, Key, Quarantined, Reconciler, Recorder, Result, Trigger, async_trait,
    set_status,
};
use serde::de::IgnoredAny;
use serde_json::json;

use self::dry_runs::DryRuns;
use self::notes::Notes;
use self::record::Record;
pub(crate) use self::recovery::restore;
use self::terms::Terms;
use crate::board::{Board, id_of};
use crate::caches::Caches;
use crate::why::one_line;
use crate::{Settings, requests};

pub(crate) struct JobController {
    caches: Arc<Caches>,
    board: Arc<Board>,
    settings: Arc<Settings>,
    dry_runs: DryRuns,
    /// Only a job's own reconcile takes the inner lock, so it is never contended.
    notes: Mutex<HashMap<Key, Arc<tokio::sync::Mutex<Notes>>>>,
}

/// One reconcile of one job. Each stage adds its methods in its own file.
struct Pass<'a> {
    job: &'a GpuJob,
    /// The same, for work that outlasts the reconcile.
    shared_job: &'a Arc<GpuJob>,
    /// Its pods, of every attempt.
    pods: &'a [Arc<Pod>],
    notes: &'a mut Notes,
    board: &'a Board,
    dry_runs: &'a DryRuns,
    caches: &'a Caches,
    settings: &'a Settings,
    client: &'a Client,
    recorder: &'a Recorder,
}

#[async_trait]
impl Reconciler for JobController {
    type Object = GpuJob;

    async fn reconcile(&self, job: Arc<GpuJob>, cx: &Context<'_>) -> Result<Action> {
        self.board.with(|board| board.visit(&job)).await;
        let notes = self
            .notes
            .lock()
            .entry(cx.key().clone())
            .or_default()
            .clone();
        let mut notes = notes.lock().await;
        notes.turn_to(&job);
        let (pods, strays): (Vec<_>, Vec<_>) = self
            .caches
            .pods_of(cx.key())
            .into_iter()
            .partition(|pod| owner_uid(pod) == id_of(&job));
        let mut pass = Pass {
            job: &job,
            shared_job: &job,
            pods: &pods,
            notes: &mut notes,
            board: &self.board,
            dry_runs: &self.dry_runs,
            caches: &self.caches,
            settings: &self.settings,
            client: cx.client(),
            recorder: cx.recorder(),
        };
        let action = pass.run().await;
        remove_strays(cx, strays).await?;
        action
    }

    async fn absent(&self, cx: &Context<'_>) -> Result<Action> {
        self.notes.lock().remove(cx.key());
        self.board.with(|board| board.bury(cx.key())).await;
        remove_strays(cx, self.caches.pods_of(cx.key())).await?;
        Ok(Action::done())
    }

    /// Its workers, if it has any, are left alone.
    async fn quarantined(&self, job: Quarantined, cx: &Context<'_>) -> Result<Action> {
        let uid = job.metadata().uid.as_deref().unwrap_or_default();
        self.board
            .with(|board| {
                board.bury(cx.key());
                board.withdraw(uid);
            })
            .await;
        let message = format!(
            "the operator cannot read this job ({}): correct that field",
            job.error()
        );
        let patch = json!({"metadata": {"uid": uid}, "status": {"message": one_line(&message)}});
        let jobs = jobs_beside(cx.client(), cx.key());
        let request = Request::new(jobs.resource_url()).patch_subresource(
            "status",
            cx.key().name(),
            &PatchParams::default(),
            &Patch::Merge(patch),
        )?;
        let IgnoredAny = cx.client().request(request).await?;
        Ok(Action::done())
    }
}

impl JobController {
    pub fn new(
        caches: Arc<Caches>,
        board: Arc<Board>,
        settings: Arc<Settings>,
        trigger: Trigger,
    ) -> Self {
        Self {
            caches,
            board,
            settings,
            dry_runs: DryRuns::new(trigger),
            notes: Mutex::default(),
        }
    }
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<Action> {
        let metadata = &self.job.metadata;
        if metadata.deletion_timestamp.is_some() {
            // `kubectl delete --cascade=orphan` asks for the pods to stay.
            let keep = metadata
                .finalizers
                .iter()
                .flatten()
                .any(|finalizer| finalizer == "orphan");
            return self.let_go(keep).await;
        }
        if self
            .job
            .status
            .as_ref()
            .is_some_and(|status| status.phase.is_finished())
        {
            return self.tidy_up().await;
        }
        match Record::of(self.job) {
            None => self.wait().await,
            Some(Ok(record)) => match self.stop_if_told(&record).await? {
                Some(action) => Ok(action),
                None => self.carry_out(&record).await,
            },
            Some(Err(unreadable)) => {
                self.write(&status::unreadable(self.job, &unreadable))
                    .await?;
                Ok(Action::done())
            }
        }
    }

    /// Gives up the job's places, and deletes its pods unless they are to be kept.
    async fn let_go(&self, keep: bool) -> Result<Action> {
        self.board
            .with(|board| board.withdraw(id_of(self.job)))
            .await;
        let pods: Vec<_> = self
            .pods
            .iter()
            .map(|pod| &**pod)
            .filter(|_| !keep)
            .collect();
        requests::delete(self.client, &pods).await?;
        Ok(Action::done())
    }

    /// To be asked before something is made again. If the job's deletion has not been seen yet, the
    /// garbage collector removes it as fast as it is made.
    async fn is_gone(&self) -> Result<bool, kube::Error> {
        let key = Key::of(self.job);
        let jobs = jobs_beside(self.client, &key);
        let found = jobs.get_metadata_opt(key.name()).await?;
        Ok(found.is_none_or(|found| {
            found.metadata.uid != self.job.metadata.uid
                || found.metadata.deletion_timestamp.is_some()
        }))
    }

    /// Writes `status` with the job's [`Terms`], unless the job has it already.
    async fn write(&mut self, status: &GpuJobStatus) -> Result<()> {
        let (id, mut status) = (id_of(self.job), status.clone());
        let terms = self.board.with(|board| Terms::of(board, id)).await;
        terms.stamp(self.job, &mut status);
        if set_status(self.client, self.job, &status).await? {
            tracing::info!(phase = %status.phase, "{}", status.message);
            self.board.monitor.wrote(self.job, &status);
            self.notes.wrote_status();
        }
        if let Some(text) = &status.reservation {
            self.board
                .with(|board| board.reservation_stored(id, text))
                .await;
        }
        Ok(())
    }
}

fn owner_uid(pod: &Pod) -> &str {
    pod.owner.as_ref().map_or("", |owner| &owner.uid)
}

fn jobs_beside(client: &Client, key: &Key) -> Api<GpuJob> {
    Api::namespaced(client.clone(), key.namespace().unwrap_or_default())
}

/// Deletes pods whose job is gone. The garbage collector would too, but it can be minutes behind.
async fn remove_strays(cx: &Context<'_>, mut pods: Vec<Arc<Pod>>) -> Result<()> {
    pods.retain(|pod| pod.deletion_timestamp.is_none());
    if pods.is_empty() {
        return Ok(());
    }
    // Ending someone's training is too much to do on a cache's word.
    let living = jobs_beside(cx.client(), cx.key())
        .get_metadata_opt(cx.key().name())
        .await?
        .and_then(|job| job.metadata.uid);
    let strays: Vec<_> = pods
        .iter()
        .map(|pod| &**pod)
        .filter(|pod| living.as_deref() != Some(owner_uid(pod)))
        .collect();
    Ok(requests::delete_unchanged(cx.client(), &strays).await?)
}

//! The controller for GpuJobs: finds out which stage of its life a job is in, and hands it to that.
//!
//! | Stage | The job has |
//! |---|---|
//! | `waiting` | No placement |
//! | `attempt` | A placement, whose workers start or run |
//! | `restart` | A placement whose attempt has broken |
//! | `stopping` | A placement, and an order to give it up |
//! | `sweep` | No workers, but a job for each index |
//! | `finished` | Succeeded or failed |
//!
//! Everything that must outlive a crash is in the job's status and its pods. A status is written
//! before the pods are changed to match it, and only if the job is as it was read, so each stage can
//! be cut short anywhere and run again.

mod attempt;
mod blame;
mod clearing;
mod compute_domain;
mod dependencies;
mod dry_run;
mod dry_run_cache;
mod finished;
mod heartbeat;
mod memory;
mod outcome;
mod reconcile;
mod registration;
mod restart;
mod service;
mod ssh_key;
mod status;
mod stopping;
mod successes;
mod sweep;
mod unreadable;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::records::JobRecord;
use gpu_scheduler::workloads::job::{Job, attempt_of};
use gpu_types::GpuJob;
use gpu_types::cluster::Pod;
use kube::{Api, ResourceExt};
use reconcile_core::{
    Action, Context, Controller, Manager, Quarantined, Reconciler, Result, async_trait,
};

use self::dry_run::DryRuns;
pub(crate) use self::finished::halted_at;
use self::memory::Memory;
use self::reconcile::{Reconcile, Requeue, STOPPING_POLL};
use self::registration::Registration;
use self::successes::Successes;
use super::memories::Memories;
use crate::caches::uid_of;
use crate::launcher::Launcher;
use crate::scheduling::Feed;
use crate::telemetry::Telemetry;
use crate::{Settings, clock, controllers, requests};

/// How many jobs of one namespace are reconciled at once.
const CONCURRENCY: usize = 32;

/// How long after a worker's exit its kubelet may take to end the pod, before the job can be stopped all the same.
const KUBELET_REPORTS_WITHIN: Duration = Duration::from_secs(120);

struct JobController {
    launcher: Arc<Launcher>,
    telemetry: Arc<Telemetry>,
    registration: Arc<Registration>,
    dry_runs: DryRuns,
    ready_timeout: Duration,
    memories: Memories<Memory>,
    successes: Successes,
}

/// Adds the controller, and returns the feed that registers jobs with the scheduler.
pub(crate) fn install(
    manager: &mut Manager,
    launcher: Arc<Launcher>,
    telemetry: Arc<Telemetry>,
    settings: &Settings,
) -> Feed {
    let caches = launcher.caches.clone();
    outcome::install(manager, &caches.pods);
    let controller = Controller::new("gpujob", &caches.jobs);
    let controller = controller.owns(&caches.pods).owns(&caches.services);
    let (related, news) = (caches.clone(), dependencies::News::default());
    let controller = controller.watches(&caches.jobs, move |job: &GpuJob| {
        let dependents = news.concerned(job, &related).into_iter();
        dependents.chain(sweep::concerned(job, &related))
    });
    let registration = Registration::new(caches, controller.trigger());
    let reconciler = JobController {
        dry_runs: DryRuns::new(
            launcher.client.clone(),
            launcher.caches.jobs.clone(),
            controller.trigger(),
        ),
        registration: registration.clone(),
        ready_timeout: settings.ready_timeout,
        memories: Memories::default(),
        successes: Successes::default(),
        launcher,
        telemetry,
    };
    manager.add(
        controllers::for_tenants(controller, CONCURRENCY),
        reconciler,
    );
    registration.feed()
}

#[async_trait]
impl Reconciler for JobController {
    type Object = GpuJob;

    async fn reconcile(&self, job: Arc<GpuJob>, cx: &Context<'_>) -> Result<Action> {
        self.visit(&job, None, cx).await
    }

    async fn quarantined(&self, job: Quarantined, cx: &Context<'_>) -> Result<Action> {
        let readable = Arc::new(unreadable::salvage(&job));
        (self.visit(&readable, Some(&unreadable::message(&job)), cx)).await
    }

    async fn absent(&self, cx: &Context<'_>) -> Result<Action> {
        self.memories.remove(cx.key());
        self.successes.forget(cx.key());
        let scheduler = &self.launcher.scheduler;
        (scheduler.with(|state| self.registration.forget_deleted(state, cx.key()))).await;
        let pods = self.launcher.caches.pods_of(cx.key());
        remove_strays(cx, pods.iter().map(|pod| &**pod).collect()).await?;
        sweep::remove_strays(cx.client(), &self.launcher.caches, cx.key(), None).await?;
        Ok(Action::done())
    }
}

impl JobController {
    async fn visit(
        &self,
        job: &Arc<GpuJob>,
        unreadable: Option<&str>,
        cx: &Context<'_>,
    ) -> Result<Action> {
        let (id, launcher) = (uid_of(job), &*self.launcher);
        let begin = launcher.scheduler.with(|state| {
            self.registration.forget_deleted(state, cx.key());
            state.start_waiting_for(id);
        });
        begin.await;
        let (memory, pods) = (
            self.memories.of(cx.key()),
            launcher.caches.pods_of(cx.key()),
        );
        let mut memory = memory.lock().await;
        memory.reset_unless_for(job);
        let pods = pods.iter().map(|pod| &**pod);
        let (mut pods, strays): (Vec<_>, _) = pods.partition(|pod| owner_uid(pod) == id);
        let failed = Job::new(id, job, &pods)
            .failed_first()
            .map(|it| it.map(|pod| pod.uid.clone()));
        let is_kept = |pod: &mut &Pod| {
            pod.has_ended()
                && attempt_of(pod) < Some(status::attempt(job))
                && failed.iter().flatten().any(|it| *it == pod.uid)
        };
        let kept = Vec::from_iter(pods.extract_if(.., is_kept));
        let mut reconcile = Reconcile {
            id,
            job,
            unreadable,
            pods: &pods,
            kept: &kept,
            memory: &mut memory,
            successes: &self.successes,
            launcher,
            telemetry: &self.telemetry,
        };
        let again = self.run_stage(&mut reconcile).await;
        let expiry = heartbeat::check(&mut reconcile).await?;
        remove_strays(cx, strays).await?;
        sweep::remove_strays(cx.client(), &launcher.caches, cx.key(), Some(id)).await?;
        Ok(controllers::requeue(again?.into_iter().chain(expiry).min()))
    }

    async fn run_stage(&self, it: &mut Reconcile<'_>) -> Result<Requeue> {
        let job = it.job;
        if job.metadata.deletion_timestamp.is_some() {
            it.withdraw().await;
            let pods = [it.pods, it.kept].concat();
            // `kubectl delete --cascade=orphan` asks for the pods to stay.
            if !job.finalizers().iter().any(|it| it == "orphan") {
                requests::delete(it.client(), &pods).await?;
            }
            requests::release(it.client(), &pods).await?;
            return Ok(None);
        }
        if job.status.as_ref().is_some_and(|it| it.phase.is_finished()) {
            return finished::run(it).await;
        }
        if let Some(array) = &job.spec.array {
            return sweep::run(it, array).await;
        }
        // The job may have been preempted, suspended or edited as its workers finished.
        let outcome = it.with_pods().outcome();
        if outcome.has_succeeded {
            return outcome::succeed(it).await;
        }
        // Workers that have all exited with 0 are left alone until their kubelets have ended the pods, since a
        // deletion now would make the exits look like answers to it. A slow sidecar must not put off a stop for ever.
        let caches = &it.launcher.caches;
        let reports =
            |pod: &&Pod| pod.has_ended() || pod.node_name.iter().all(|it| caches.node_is_ready(it));
        let is_recent = |pod: &&Pod| {
            let exited_at = finished::exited_at(pod).filter(|_| !pod.has_ended());
            exited_at.is_some_and(|at| clock::until(at + KUBELET_REPORTS_WITHIN).is_some())
        };
        if outcome.has_exited && it.pods.iter().all(reports) && it.pods.iter().any(is_recent) {
            return Ok(Some(STOPPING_POLL));
        }
        let released = outcome::release_deleted(it.client(), it.pods, &outcome).await;
        let again = self.run_unfinished(it).await;
        released.and(again)
    }

    async fn run_unfinished(&self, it: &mut Reconcile<'_>) -> Result<Requeue> {
        let job = it.job;
        let Some(record) = JobRecord::of(job) else {
            return waiting::run(it, &self.dry_runs).await;
        };
        if stopping::run(it, record.as_ref().ok()).await? {
            return Ok(None);
        }
        match record {
            Ok(record) => match record.ending {
                None => attempt::run(it, &record, self.ready_timeout).await,
                Some(ending) => restart::run(it, &record, ending).await,
            },
            Err(problem) => {
                it.sync().await;
                it.write(status::with_message(job, &problem.to_string()))
                    .await
            }
        }
    }
}

fn owner_uid(pod: &Pod) -> &str {
    pod.owner.as_ref().map_or("", |owner| &owner.uid)
}

/// Deletes pods whose job is gone. The garbage collector would too, but it can be minutes behind.
async fn remove_strays(cx: &Context<'_>, mut pods: Vec<&Pod>) -> Result<()> {
    pods.retain(|pod| pod.deletion_timestamp.is_none() || pod.outcome_finalizer.is_some());
    let Some(first) = pods.first() else {
        return Ok(());
    };
    // Ending someone's training is too much to do on a cache's word.
    let jobs = Api::<GpuJob>::namespaced(cx.client().clone(), &first.namespace);
    let living = jobs.get_metadata_opt(cx.key().name()).await?;
    let living = living.and_then(|job| job.metadata.uid);
    pods.retain(|pod| living.as_deref() != Some(owner_uid(pod)));
    let deleted = requests::delete_unchanged(cx.client(), &pods).await;
    Ok(requests::release(cx.client(), &pods).await.and(deleted)?)
}

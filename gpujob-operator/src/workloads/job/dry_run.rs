//! Asks the API server what admission makes of a worker: limit ranges and webhooks add requests,
//! sidecars and tolerations.
//!
//! A webhook can take half a minute to fail. So dry runs happen beside the reconciles, and each
//! namespace has its own share of them: one team's broken webhook holds up no other team.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use gpu_scheduler::Gang;
use gpu_scheduler::workloads::Why;
use gpu_types::cluster::Pod;
use gpu_types::{GpuJob, names};
use k8s_openapi::api::core::v1 as core;
use kube::Client;
use parking_lot::Mutex;
use reconcile_core::{Informer, Key, Trigger};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::dry_run_cache::DryRunCache;
use super::status;
use crate::caches::uid_of;
use crate::launcher::{API_ERROR, LaunchState, MAX_BACKOFF};
use crate::{clock, requests};

const PER_NAMESPACE: usize = 16;
const BETWEEN_REPEATS: Duration = Duration::from_millis(50);
/// The API server's own limit for a request.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Limit ranges and webhooks change unannounced, so a waiting job's dry run is repeated: after this
/// long, and then twice as long each time.
const FIRST_REVIEW: Duration = Duration::from_secs(60);
const MAX_REVIEW: Duration = Duration::from_secs(30 * 60);

/// One job's gang as admission leaves it.
#[derive(Default)]
pub(super) struct AdmittedGang {
    /// With the time to ask again.
    known: Option<(Gang, Instant)>,
    /// Whether that time was booked with a [`Pace`].
    is_booked: bool,
    /// How many answers there have been since the job last ran.
    pub reviews: u32,
    dry_run: Option<DryRun>,
}

impl AdmittedGang {
    pub fn gang(&self) -> Option<&Gang> {
        self.known.as_ref().map(|(gang, _)| gang)
    }

    pub fn set(&mut self, gang: Gang) {
        let review_in = clock::doubled(FIRST_REVIEW, self.reviews, MAX_REVIEW);
        self.known = Some((gang, Instant::now() + review_in));
        (self.reviews, self.is_booked) = (self.reviews + 1, false);
    }

    pub fn forget(&mut self) {
        self.known = None;
    }

    pub fn cancel_dry_run(&mut self) {
        self.dry_run = None;
    }

    /// How long until the dry run is repeated. `None` if it is due.
    pub fn review_in(&self) -> Option<Duration> {
        clock::left_until(self.known.as_ref()?.1)
    }

    /// The gang, or `None` until the first dry run is answered. One is started if there is none yet, or
    /// if the job `is_waiting` and a review is due. A job that is refused backs off.
    pub fn poll(
        &mut self,
        dry_runs: &DryRuns,
        job: &GpuJob,
        unreadable: Option<&str>,
        is_waiting: bool,
        launch: &mut LaunchState,
    ) -> Result<Option<Gang>, Why> {
        let checked = match unreadable {
            Some(message) => Err(Why::invalid(message)),
            None if self.known.is_none() || is_waiting && self.is_due(&dry_runs.reviews) => {
                // Only a first dry run may be a like job's. Were that wrong, the job could wait for ever.
                self.advance(dry_runs, job, launch.failures == 0 && self.reviews == 0)
            }
            None => Ok(()),
        };
        if checked.is_err() {
            self.forget();
            back_off(launch, &dry_runs.retries);
        }
        checked.map(|()| self.gang().cloned())
    }

    /// Whether a review is due, and has had its turn among all that are.
    fn is_due(&mut self, pace: &Pace) -> bool {
        if self.review_in().is_none()
            && let Some((_, at)) = &mut self.known
            && !std::mem::replace(&mut self.is_booked, true)
        {
            *at = pace.book();
        }
        self.review_in().is_none()
    }

    /// Starts a dry run of one worker of each role, or takes its answer.
    fn advance(&mut self, dry_runs: &DryRuns, job: &GpuJob, may_share: bool) -> Result<(), Why> {
        let Some(dry_run) = &mut self.dry_run else {
            job.validate().map_err(|it| Why::invalid(it.to_string()))?;
            self.dry_run = Some(dry_runs.start(Key::of(job), may_share));
            return Ok(());
        };
        let Ok(answer) = dry_run.answer.try_recv() else {
            return Ok(());
        };
        self.dry_run = None;
        let gang = match (answer, self.gang()) {
            (Ok(pods), _) => Gang::from_job_samples(uid_of(job), job, &Vec::from_iter(&pods))
                .map_err(|it| Why::from(&it))?,
            // A review that merely fails keeps the last answer.
            (Err(why), Some(earlier)) if why.reason == API_ERROR => earlier.clone(),
            (Err(why), _) => return Err(why),
        };
        self.set(gang);
        Ok(())
    }
}

/// A pause that has stopped doubling is drawn out if many other jobs have one too.
fn back_off(launch: &mut LaunchState, pace: &Pace) {
    launch.back_off();
    if launch.backoff() == MAX_BACKOFF {
        launch.pause_until(pace.book());
    }
}

/// What the dry runs of all jobs share.
pub(super) struct DryRuns {
    client: Client,
    jobs: Informer<GpuJob>,
    trigger: Trigger,
    cache: Arc<DryRunCache>,
    /// The permits of each namespace that has dry runs under way.
    permits: Mutex<HashMap<String, Weak<Semaphore>>>,
    /// For jobs in the pending queue, and for those that admission keeps out of it.
    reviews: Pace,
    retries: Pace,
}

/// Spreads out the dry runs that are repeated, however many jobs there are.
#[derive(Default)]
struct Pace(Mutex<Option<Instant>>);

impl Pace {
    /// The next free time.
    fn book(&self) -> Instant {
        let mut next = self.0.lock();
        let booked = next.map_or_else(Instant::now, |next| next.max(Instant::now()));
        *next = Some(booked + BETWEEN_REPEATS);
        booked
    }
}

/// A dry run that is under way. Dropping it calls it off.
struct DryRun {
    answer: oneshot::Receiver<Result<Vec<Pod>, Why>>,
    task: AbortHandle,
}

impl Drop for DryRun {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl DryRuns {
    pub fn new(client: Client, jobs: Informer<GpuJob>, trigger: Trigger) -> Self {
        Self {
            client,
            jobs,
            trigger,
            cache: Arc::default(),
            permits: Mutex::default(),
            reviews: Pace::default(),
            retries: Pace::default(),
        }
    }

    /// The reconcile of the job is woken when the answer is there.
    fn start(&self, key: Key, may_share: bool) -> DryRun {
        let permits = self.permits_of(key.namespace().unwrap_or_default());
        let cache = may_share.then(|| self.cache.clone());
        let (client, jobs, trigger) =
            (self.client.clone(), self.jobs.clone(), self.trigger.clone());
        let (reply, answer) = oneshot::channel();
        // A new leader has a task for every waiting job. So one that waits for a permit is kept small: it
        // holds no copy of its job, and its future is boxed. If the job changes meanwhile, its reconcile
        // calls the dry run off.
        let task = tokio::spawn(async move {
            let _permit = permits.acquire().await;
            let _ = reply.send(match jobs.get(&key) {
                Ok(Some(job)) => Box::pin(admitted_workers(&client, &job, cache.as_deref())).await,
                _ => Err(failed("the job has gone, or cannot be read")),
            });
            trigger.wake(key);
        });
        let task = task.abort_handle();
        DryRun { answer, task }
    }

    fn permits_of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut all = self.permits.lock();
        let known = all.get(namespace).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let permits = Arc::new(Semaphore::new(PER_NAMESPACE));
            all.retain(|_, permits| permits.strong_count() > 0);
            all.insert(namespace.into(), Arc::downgrade(&permits));
            permits
        })
    }
}

async fn admitted_workers(
    client: &Client,
    job: &GpuJob,
    cache: Option<&DryRunCache>,
) -> Result<Vec<Pod>, Why> {
    let pods = job.first_pods(status::attempt(job).saturating_add(1));
    let pods = pods.map_err(|invalid| Why::invalid(invalid.to_string()))?;
    let (roles, mut admitted) = (job.spec.resolved_roles(), Vec::with_capacity(pods.len()));
    for (at, mut pod) in pods.into_iter().enumerate() {
        if roles
            .get(at)
            .map_or(&job.spec, |it| &it.spec)
            .share
            .is_some()
        {
            omit_card(&mut pod);
        }
        admitted.push(admitted_worker(client, pod, cache).await?);
    }
    Ok(admitted)
}

async fn admitted_worker(
    client: &Client,
    pod: core::Pod,
    cache: Option<&DryRunCache>,
) -> Result<Pod, Why> {
    let admitted = match cache {
        Some(cache) => cache.or_ask(&pod, || ask(client, &pod)).await?,
        None => ask(client, &pod).await?,
    };
    let admitted = Pod::try_from(&admitted).map_err(|error| failed(&error.to_string()))?;
    if admitted.scheduler_name != names::SCHEDULER || admitted.node_name.is_some() {
        return Err(refused(
            "an admission webhook gives its workers a node or another scheduler, which would split \
             the gang: exempt pods with the label gpucloud.dev/job from it",
        ));
    }
    Ok(admitted)
}

/// Which resource a worker with a share will request is not known yet, and a
/// ResourceQuota on whole cards must not hold it up.
fn omit_card(pod: &mut core::Pod) {
    let worker = pod.spec.iter_mut().flat_map(|it| it.containers.first_mut());
    for resources in worker.flat_map(|container| &mut container.resources) {
        for amounts in resources.requests.iter_mut().chain(&mut resources.limits) {
            amounts.remove(names::NVIDIA_GPU);
        }
    }
}

async fn ask(client: &Client, pod: &core::Pod) -> Result<core::Pod, Why> {
    let answer = tokio::time::timeout(TIMEOUT, requests::dry_run(client, pod)).await;
    let answer = answer.map_err(|_| failed("the API server did not answer"))?;
    answer.map_err(|error| match requests::refusal(&error) {
        Some(refusal) => refused(&format!("the API server refuses its workers: {refusal}")),
        None => failed(&requests::explain(&error)),
    })
}

fn failed(cause: &str) -> Why {
    let message = format!("its workers cannot be checked: {cause}");
    Why::new(API_ERROR, message)
}

fn refused(message: &str) -> Why {
    Why::new("PodRefused", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_jobs_that_are_refused_for_long_wait_for_each_other() {
        let pace = Pace::default();
        let pause_after = |refusals| {
            let mut launch = LaunchState::default();
            (1..refusals).for_each(|_| launch.back_off());
            back_off(&mut launch, &pace);
            launch.pause().unwrap().as_secs()
        };
        let pauses = Vec::from_iter((0..=2000).map(|_| pause_after(8)));
        assert_eq!([pauses[0], pauses[1200], pauses[2000]], [60, 60, 100]);
        assert_eq!(pause_after(7), 32);
    }
}

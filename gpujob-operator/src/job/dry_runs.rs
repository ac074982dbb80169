//! Asks the API server what admission makes of a worker: limit ranges and webhooks add requests,
//! sidecars and tolerations.
//!
//! A webhook can take half a minute to fail. So dry runs happen beside the reconciles, and each
//! namespace has its own share of them: one team's broken webhook holds up no other team.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use gpu_types::cluster::Pod;
use gpu_types::{GpuJob, Worker, names};
use k8s_openapi::api::core::v1 as core;
use kube::Client;
use parking_lot::Mutex;
use reconcile_core::{Key, Trigger};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::likeness::Precedents;
use super::status;
use crate::requests;
use crate::why::Why;

const PER_NAMESPACE: usize = 16;
const BETWEEN_REPEATS: Duration = Duration::from_millis(50);
/// The API server's own limit for a request.
const LONGEST_ANSWER: Duration = Duration::from_secs(60);

/// The worker as admission leaves it.
pub(super) type Answer = Result<Box<Pod>, Denial>;

pub(super) enum Denial {
    /// Asking again would get the same answer.
    Refused(Why),
    Failed(Why),
}

pub(super) struct DryRuns {
    trigger: Trigger,
    precedents: Arc<Precedents>,
    /// Of the namespaces with dry runs under way.
    shares: Mutex<HashMap<String, Weak<Semaphore>>>,
    /// For jobs that wait in line, and for those that admission keeps out of it.
    pub reviews: Pace,
    pub retries: Pace,
}

/// Spreads out the dry runs that are repeated, however many jobs there are.
#[derive(Default)]
pub(super) struct Pace(Mutex<Option<Instant>>);

impl Pace {
    /// The next free time.
    pub fn book(&self) -> Instant {
        let mut next = self.0.lock();
        let booked = next.map_or_else(Instant::now, |next| next.max(Instant::now()));
        *next = Some(booked + BETWEEN_REPEATS);
        booked
    }
}

/// One that is under way. Dropping it calls it off.
pub(super) struct DryRun {
    answer: oneshot::Receiver<Answer>,
    task: AbortHandle,
}

impl DryRuns {
    pub fn new(trigger: Trigger) -> Self {
        Self {
            trigger,
            precedents: Arc::default(),
            shares: Mutex::default(),
            reviews: Pace::default(),
            retries: Pace::default(),
        }
    }

    /// The reconcile of `job` is woken when the answer is there. Unless it is to be `its_own`, that
    /// may be the answer for a like job.
    pub fn start(&self, client: Client, job: Arc<GpuJob>, its_own: bool) -> DryRun {
        let share = self.share(job.metadata.namespace.as_deref().unwrap_or_default());
        let precedents = (!its_own).then(|| self.precedents.clone());
        let trigger = self.trigger.clone();
        let (reply, answer) = oneshot::channel();
        let task = tokio::spawn(async move {
            let _turn = share.acquire().await;
            // Boxed, so that those that wait for their turn are small.
            let _ = reply.send(Box::pin(judge(&client, &job, precedents.as_deref())).await);
            trigger.wake(Key::of(&*job));
        });
        DryRun {
            answer,
            task: task.abort_handle(),
        }
    }

    fn share(&self, namespace: &str) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        shares
            .get(namespace)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let share = Arc::new(Semaphore::new(PER_NAMESPACE));
                shares.retain(|_, share| share.strong_count() > 0);
                shares.insert(namespace.into(), Arc::downgrade(&share));
                share
            })
    }
}

impl DryRun {
    pub fn answer(&mut self) -> Option<Answer> {
        self.answer.try_recv().ok()
    }
}

impl Drop for DryRun {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn judge(client: &Client, job: &GpuJob, precedents: Option<&Precedents>) -> Answer {
    let pod = job.worker_pod(Worker::new(0, status::attempt(job).saturating_add(1)));
    let mut pod = pod.map_err(|invalid| Denial::Refused(Why::invalid(invalid.to_string())))?;
    if job.spec.share.is_some() {
        omit_card(&mut pod);
    }
    let admitted = match precedents {
        Some(precedents) => precedents.or_ask(&pod, || ask(client, &pod)).await?,
        None => ask(client, &pod).await?,
    };
    let admitted = Pod::try_from(&admitted).map_err(|error| failed(&error.to_string()))?;
    if admitted.scheduler_name != names::SCHEDULER || admitted.node_name.is_some() {
        return Err(refused(
            "an admission webhook gives its workers a node or another scheduler, which would split \
             the gang: exempt pods with the label gpucloud.dev/job from it",
        ));
    }
    Ok(Box::new(admitted))
}

/// Which resource a worker with a share will request is not known yet, and a
/// ResourceQuota on whole cards must not hold it up.
fn omit_card(pod: &mut core::Pod) {
    let worker = pod.spec.iter_mut().flat_map(|it| it.containers.first_mut());
    for resources in worker.flat_map(|container| &mut container.resources) {
        for amounts in [&mut resources.requests, &mut resources.limits]
            .into_iter()
            .flatten()
        {
            amounts.remove(names::NVIDIA_GPU);
        }
    }
}

async fn ask(client: &Client, pod: &core::Pod) -> Result<core::Pod, Denial> {
    let answer = tokio::time::timeout(LONGEST_ANSWER, requests::dry_run(client, pod)).await;
    let answer = answer.map_err(|_| failed("the API server did not answer"))?;
    answer.map_err(|error| match requests::refusal(&error) {
        Some(refusal) => refused(&format!("the API server refuses its workers: {refusal}")),
        None => failed(&requests::explain(&error)),
    })
}

fn failed(cause: &str) -> Denial {
    let message = format!("its workers cannot be checked: {cause}");
    Denial::Failed(Why::new("ApiError", message))
}

fn refused(message: &str) -> Denial {
    Denial::Refused(Why::new("PodRefused", message))
}

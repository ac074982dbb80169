//! A job with a recorded placement: create all its pods, bind them, and follow them to the end of the
//! attempt.

use std::time::Duration;

use gpu_scheduler::Observed;
use gpu_scheduler::records::JobRecord;
use gpu_scheduler::workloads::Why;
use gpu_scheduler::workloads::job::{
    Progress, Tally, attempt_of, blame::runs_well_after, is_ready,
};
use gpu_types::cluster::Pod;
use gpu_types::{Phase, Span, Worker, names};
use k8s_openapi::api::core::v1 as core;
use reconcile_core::Result;
use tokio::time::Instant;

use super::reconcile::{Reconcile, Requeue};
use super::{blame, compute_domain, outcome, restart, service, ssh_key, status};
use crate::launcher::Outcome;
use crate::{clock, requests};

/// How long a binding goes unreported, so that one write can also tell that the workers run.
const USUAL_START: Duration = Duration::from_secs(5);

/// How long after a restart a ResourceQuota may still count the last attempt's pods.
const QUOTA_LAG: Duration = Duration::from_secs(20);

/// The pause after a gang was not ready in time. Each try keeps its GPUs idle for long, so it grows long.
const FIRST_TIMEOUT_PAUSE: Duration = Duration::from_secs(60);
const MAX_TIMEOUT_PAUSE: Duration = Duration::from_secs(4 * 3600);

pub(super) async fn run(
    it: &mut Reconcile<'_>,
    record: &JobRecord,
    ready_timeout: Duration,
) -> Result<Requeue> {
    (it.memory.clearing_since, it.memory.halted) = (None, false);
    let (id, job, caches) = (it.id, it.job, &it.launcher.caches);
    let unwritten = it.attempt_memory().unwritten.as_ref();
    let newer = unwritten.map(|(done, _)| record.with_done(done));
    let record = newer.as_ref().unwrap_or(record);
    let may_create = it.attempt_memory().is_ours && !it.memory.launch.has_sent_bindings;
    let (interruption, has_decided) = it
        .scheduling(|state| {
            (
                state.scheduler().interruption(id).cloned(),
                state.has_decided(),
            )
        })
        .await;
    let again = match it
        .with_pods()
        .progress(record, |node| caches.node_exists(node))
    {
        Progress::Succeeded => outcome::succeed(it).await,
        // An edit that cannot be honoured must not cost the workers that run.
        Progress::Bound(tally) if it.spec_problem().is_some() => {
            report(it, record, &tally, ready_timeout).await
        }
        _ if !record.is_for(&job.spec) => it.write(status::replaced(job)).await,
        Progress::Failed(failure) => restart::after_failure(it, record, failure).await,
        // The last leader may have evicted it. Only this one's first decision brings that order back.
        Progress::Disrupted(_) if !has_decided => Ok(Some(Duration::from_secs(1))),
        Progress::Disrupted(why) => restart::after_disruption(it, record, &why).await,
        Progress::Rejected(why, node) => {
            it.memory.launch.avoid(&node);
            restart::after_disruption(it, record, &why).await
        }
        _ if let Some(why) = &interruption => restart::after_interruption(it, record, why).await,
        Progress::Bound(tally) => report(it, record, &tally, ready_timeout).await,
        _ if let Some(problem) = it.spec_problem() => {
            (it.launcher.abandon(it, Why::invalid(problem)).await).map(Outcome::requeue)
        }
        Progress::Uncreated(ranks) if may_create => {
            create(it, record, &ranks).await.map(Outcome::requeue)
        }
        // The pod may have run and gone unseen, and no rank runs twice under one number.
        Progress::Uncreated(ranks) => {
            let why = Why::new("WorkerLost", format!("worker {} has no pod", ranks[0]));
            restart::after_disruption(it, record, &why).await
        }
        Progress::Unbound(pods) => bind(it, &pods).await.map(Outcome::requeue),
    };
    // Such as a pod whose creation was thought to have failed.
    let mut older = it.pods.to_vec();
    older.retain(|pod| attempt_of(pod) != Some(status::attempt(job)));
    requests::delete(it.client(), &older).await?;
    again
}

async fn create(it: &mut Reconcile<'_>, record: &JobRecord, ranks: &[u32]) -> Result<Outcome> {
    let (job, launcher) = (it.job, it.launcher);
    // The offer becomes an attempt. Its placement is checked once the pods exist.
    it.sync().await;
    if it.attempt_memory().was_created && it.is_gone().await? {
        return Ok(Outcome::Done);
    }
    match service::publish(it).await {
        Ok(None) => {}
        Ok(Some(refusal)) => return launcher.abandon(it, refusal).await,
        Err(error) => return launcher.failed(it, "named", error.into()).await,
    }
    match compute_domain::create(it).await {
        Ok(None) => {}
        Ok(Some(refusal)) => return launcher.abandon(it, refusal).await,
        Err(error) => {
            return launcher
                .failed(it, "given their ComputeDomain", error.into())
                .await;
        }
    }
    match ssh_key::create(it).await {
        Ok(None) => {}
        Ok(Some(refusal)) => return launcher.abandon(it, refusal).await,
        Err(error) => return launcher.failed(it, "given their key", error.into()).await,
    }
    let placement = record.placement();
    let max_grace = (launcher
        .scheduler
        .with(|state| state.scheduler().max_grace(it.id)))
    .await;
    let pod = |rank: usize| {
        let resource = placement.gpu_resource_of(rank as u32);
        let worker = Worker::new(rank as u32, status::attempt(job)).of(record.workers());
        let worker = record.roles().map_or(worker, |roles| worker.among(roles));
        let pod = job.worker_pod(worker.on(resource.unwrap_or(names::NVIDIA_GPU)));
        let pod = pod.map_err(|invalid| kube::Error::Service(invalid.into()))?;
        Ok(with_grace_within(pod, max_grace))
    };
    let ranks = ranks.iter().map(|&rank| rank as usize).collect();
    let quota_may_lag = (it.memory.restarted).is_some_and(|at| at.elapsed() < QUOTA_LAG);
    let outcome = launcher.create(it, ranks, pod, quota_may_lag).await?;
    match outcome {
        Outcome::Done => it.attempt_memory().was_created = true,
        Outcome::Abandoned => {
            it.memory.admitted.forget();
            // A ResourceQuota may count them, or their ephemeral volumes.
            requests::delete(it.client(), it.kept).await?;
        }
        _ => {}
    }
    Ok(outcome)
}

/// The limit goes into the pod from the start, because a kubelet may not shorten a stop that has begun.
fn with_grace_within(mut pod: core::Pod, limit: Duration) -> core::Pod {
    let limit = limit.as_secs().try_into().unwrap_or(i64::MAX);
    let spec = pod.spec.get_or_insert_default();
    if let Some(own) = &mut spec.termination_grace_period_seconds {
        *own = limit.min(*own);
    }
    pod
}

async fn bind(it: &mut Reconcile<'_>, pods: &[&Pod]) -> Result<Outcome> {
    let gang = match it.gang() {
        Ok(gang) => gang,
        Err(reason) => return it.launcher.abandon(it, Why::from(&reason)).await,
    };
    let outcome = it.launcher.bind(it, &gang, pods).await?;
    if outcome == Outcome::DoesNotFit {
        // Admission may have treated the real pods otherwise than the dry run.
        it.memory.admitted.set(gang.observed_as(Observed::Waiting));
    }
    Ok(outcome)
}

/// Follows workers that are all bound.
async fn report(
    it: &mut Reconcile<'_>,
    record: &JobRecord,
    tally: &Tally,
    ready_timeout: Duration,
) -> Result<Requeue> {
    it.sync().await;
    let mut status = status::under_way(it.job, record, tally, it.spec_problem());
    // Each write stores the whole job again, so a large one counts its workers less often.
    let delay = (status.start_time.as_ref()).map_or(USUAL_START, |_| Duration::from_secs(1));
    let delay = delay + Duration::from_millis(tally.workers as u64);
    let started = it.note_start(&mut status);
    if status.phase == Phase::Running {
        it.memory.launch.reset();
        it.memory.admitted.reviews = 0;
    }
    let mut again = None;
    if status::has_been_ready(&status) {
        it.memory.ready_timeouts = 0;
    } else {
        again = clock::until(started.saturating_add(ready_timeout));
        if again.is_none() {
            return time_out(it, tally, ready_timeout).await;
        }
    }
    if let Some(length) =
        runs_well_after(&status.failed_nodes).filter(|_| status.phase == Phase::Running)
    {
        match clock::until(started.saturating_add(length)) {
            Some(left) => again = Some(again.map_or(left, |it| it.min(left))),
            None => blame::after_good_run(it, &mut status, &Vec::from_iter(record.nodes())).await,
        }
    }
    if let Some(message) = it.unreadable {
        status.message = message.into();
    }
    if it.job.status.as_ref() != Some(&status) {
        let unwritten = &mut it.attempt_memory().unwritten;
        let since = unwritten
            .take()
            .map_or_else(Instant::now, |(_, since)| since);
        *unwritten = Some((tally.done.clone(), since));
        match clock::left_until(since + delay) {
            Some(left) if !status::is_news(it.job, &status) => again = Some(left),
            _ => _ = it.write(status).await?,
        }
    }
    service::keep_published(it).await?;
    Ok(again)
}

/// Releases a gang that was not ready in time.
async fn time_out(it: &mut Reconcile<'_>, tally: &Tally, limit: Duration) -> Result<Requeue> {
    let (late, all, limit) = (
        tally.workers - tally.ready,
        tally.workers,
        Span::from(limit),
    );
    let cause = (tally.obstacle.as_ref()).map_or(String::new(), |it| format!(": {it}"));
    let why =
        format!("released, since {late} of {all} workers were not ready within {limit}{cause}");
    (it.write(status::waiting(it.job, &Why::new("ReadyTimeout", why)))).await?;
    let memory = &mut *it.memory;
    let pause = clock::doubled(
        FIRST_TIMEOUT_PAUSE,
        memory.ready_timeouts,
        MAX_TIMEOUT_PAUSE,
    );
    memory.launch.pause_until(Instant::now() + pause);
    memory.ready_timeouts += 1;
    // Where others did start, the trouble may be with the node.
    let late = it
        .pods
        .iter()
        .filter(|pod| tally.ready > 0 && !is_ready(pod));
    for node in late.filter_map(|pod| pod.node_name.as_deref()) {
        memory.launch.avoid(node);
    }
    Ok(None)
}

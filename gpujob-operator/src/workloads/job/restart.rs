//! An attempt that has broken: record whose fault it was, stop all its workers, and begin the next.

use std::time::Duration;

use gpu_scheduler::records::{Ending, EndingCause, JobRecord};
use gpu_scheduler::workloads::Why;
use gpu_scheduler::{AttemptPhase, Gang};
use gpu_types::{Span, WorkerFailure};
use reconcile_core::Result;
use tokio::time::Instant;

use super::reconcile::{Reconcile, Requeue, SLOW_TO_STOP, STOPPING_POLL};
use super::{finished, status};
use crate::launcher::Outcome;
use crate::scheduling::{Answer, State};
use crate::{clock, requests};

/// The pause after a worker has failed. The gang keeps its GPUs meanwhile, so it stays short.
const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const MAX_BACKOFF: Duration = Duration::from_secs(120);

/// A job whose attempts keep being disrupted before they run pauses for longer each time. From this
/// long, it gives its GPUs up meanwhile.
const LONG_PAUSE: Duration = Duration::from_secs(5);

const NO_ROOM: &str = "there is no room for the workers that must move";

/// Records that a worker has failed, which spends a restart unless a node has been lost.
pub(super) async fn after_failure(
    it: &mut Reconcile<'_>,
    record: &JobRecord,
    failure: WorkerFailure,
) -> Result<Requeue> {
    if let Some(why) = lost_node(it, record) {
        return after_disruption(it, record, &why).await;
    }
    let (job, spent, most) = (it.job, status::restarts(it.job), it.job.spec.max_restarts);
    let why = |rest: &str| Why::new("WorkerFailed", format!("{rest}: {}", failure.message));
    let mut status = if spent < most {
        let why = why(&format!("restart {} of {most}", spent + 1));
        status::ending(job, record, EndingCause::Failure, &why)
    } else if it.pods.iter().all(|pod| pod.has_ended()) {
        status::failed(job, &final_failure(&failure, spent))
    } else {
        let why = why("stopping, with no restart left");
        status::ending(job, record, EndingCause::LastFailure, &why)
    };
    match spent < most {
        true => status.restarts = Some(spent + 1),
        false => _ = it.note_start(&mut status),
    }
    let node = status.last_failure.insert(failure).node.clone();
    it.write(status).await?;
    blame(it, &node).await;
    Ok(None)
}

/// Records that the cluster has taken a worker away, which spends no restart.
pub(super) async fn after_disruption(
    it: &mut Reconcile<'_>,
    record: &JobRecord,
    why: &Why,
) -> Result<Requeue> {
    (it.write(status::ending(it.job, record, EndingCause::Disruption, why))).await?;
    it.memory.launch.back_off();
    Ok(None)
}

/// Takes an attempt whose end is recorded on to the next.
pub(super) async fn run(
    it: &mut Reconcile<'_>,
    record: &JobRecord,
    ending: Ending,
) -> Result<Requeue> {
    let (id, job, restarts) = (it.id, it.job, status::restarts(it.job));
    if !record.is_for(&job.spec) {
        return it.write(status::replaced(job)).await;
    }
    // A node's peers crash long before Kubernetes notices that it has died.
    if ending.cause != EndingCause::Disruption
        && let Some(why) = lost_node(it, record)
    {
        let mut status = status::ending(job, record, EndingCause::Disruption, &why);
        if ending.cause == EndingCause::Failure {
            status.restarts = Some(restarts.saturating_sub(1));
        }
        return it.write(status).await;
    }
    if ending.cause == EndingCause::LastFailure {
        return fail_once_stopped(it, ending).await;
    }
    if it
        .memory
        .launch
        .pause()
        .is_some_and(|pause| pause >= LONG_PAUSE)
    {
        return release(it, "it has not run for several attempts").await;
    }
    let gang = match (it.spec_problem(), it.gang()) {
        (None, Ok(gang)) => as_admitted(it, gang),
        (Some(problem), _) => return release(it, &problem).await,
        (_, Err(reason)) => return release(it, &reason.to_string()).await,
    };
    if !it.scheduling(|state| keeps_room(state, &gang)).await {
        return release(it, NO_ROOM).await;
    }
    requests::delete(it.client(), it.pods).await?;
    if let Some((why, waited)) = it.lingering() {
        if waited >= SLOW_TO_STOP && !status::is_delayed_by(job, &why) {
            it.write(status::delayed(job, &why)).await?;
        }
        return Ok(Some(STOPPING_POLL));
    }
    let backoff = clock::doubled(FIRST_BACKOFF, restarts.saturating_sub(1), MAX_BACKOFF);
    let pause = match ending.cause {
        EndingCause::Failure => clock::until(ending.time() + backoff),
        _ => it.memory.launch.pause(),
    };
    if pause.is_some() {
        return Ok(pause);
    }
    let answer = it.scheduling(|state| {
        let _ = state.sync(stopped(&gang));
        state.decide_now();
        state.answer(id)
    });
    match answer.await {
        Answer::Offer(placement) => {
            it.memory.restarted = Some(Instant::now());
            (it.launcher.record(it, &gang, &placement).await).map(Outcome::requeue)
        }
        Answer::Wait(_) => release(it, NO_ROOM).await,
        Answer::Undecided => Ok(None),
    }
}

/// The stopping gang as its pods showed it. Once they are gone, only the memory can tell.
fn as_admitted(it: &mut Reconcile<'_>, gang: Gang) -> Gang {
    let memory = &mut *it.memory;
    let admitted = memory.admitted.gang().filter(|_| it.pods.is_empty());
    let gang = match admitted {
        Some(admitted) => admitted.clone().observed_as(gang.observed().clone()),
        None => gang,
    };
    if memory.admitted.gang().is_none() && !it.pods.is_empty() {
        memory.admitted.set(gang.clone());
    }
    gang.avoiding(&memory.launch.avoided_nodes)
}

/// Syncs a stopping gang, and says whether it may still have room for its next attempt.
fn keeps_room(state: &mut State, gang: &Gang) -> bool {
    let _ = state.sync(gang.clone());
    state.decide_now();
    match state.answer(gang.id()) {
        Answer::Offer(_) => true,
        Answer::Wait(_) => false,
        Answer::Undecided => {
            !state.has_decided() || state.scheduler().has_room_to_restart(gang.id())
        }
    }
}

fn stopped(gang: &Gang) -> Gang {
    let Some(mut attempt) = gang.observed().attempt().cloned() else {
        return gang.clone();
    };
    attempt.phase = AttemptPhase::Stopped;
    gang.clone().observed_as(attempt)
}

/// Gives up the restart in place. The next reconcile puts the job into the pending queue.
async fn release(it: &mut Reconcile<'_>, cause: &str) -> Result<Requeue> {
    let before = it.job.status.as_ref().map_or("", |it| &it.message);
    let why = format!("gave up its nodes, since {cause}; {before}");
    (it.write(status::waiting(it.job, &Why::new("Released", why)))).await
}

/// The job fails once all its workers have stopped, which shows that none had lost its node.
async fn fail_once_stopped(it: &mut Reconcile<'_>, ending: Ending) -> Result<Requeue> {
    it.withdraw().await;
    if let Some(left) = finished::halt(it, ending.time()).await? {
        return Ok(Some(left.min(STOPPING_POLL)));
    }
    let failure = (it.job.status.as_ref()).and_then(|status| status.last_failure.clone());
    let why = final_failure(&failure.unwrap_or_default(), status::restarts(it.job));
    it.write(status::failed(it.job, &why)).await
}

/// Counts a failure against a node, and reports the node if that makes it suspect.
async fn blame(it: &Reconcile<'_>, node: &str) {
    let now = clock::now();
    let report = |state: &mut State| state.scheduler_mut().report_failure(it.id, node, now);
    if let Some(suspicion) = it.scheduling(report).await {
        let (time, jobs) = (
            Span::from(suspicion.until.saturating_sub(now)),
            suspicion.jobs.join(", "),
        );
        let message = format!(
            "gets no workers for {time}, since these jobs failed there and nowhere else: {jobs}"
        );
        it.telemetry.suspect_node(node, &message);
    }
}

/// Whether a worker that has not succeeded is on a node that is gone or not ready.
fn lost_node(it: &Reconcile<'_>, record: &JobRecord) -> Option<Why> {
    let (caches, mut ranks) = (&it.launcher.caches, (0..).zip(record.nodes()));
    let (rank, node) =
        ranks.find(|(rank, node)| !record.is_done(*rank) && !caches.node_is_ready(node))?;
    let message = format!("worker {rank} lost its node {node}");
    Some(Why::new("NodeLost", message))
}

fn final_failure(failure: &WorkerFailure, restarts: u32) -> Why {
    let after = match restarts {
        0 => String::new(),
        1 => "after 1 restart, ".into(),
        _ => format!("after {restarts} restarts, "),
    };
    Why::new("WorkerFailed", after + &failure.message)
}

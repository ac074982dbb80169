//! The status for each stage of a job's life. Nothing here talks to a cluster.

use std::collections::HashSet;

use gpu_scheduler::records::{self, EndingCause, JobRecord, OVERSTAYED};
use gpu_scheduler::workloads::job::dependencies::{self, DEPENDENCIES_MET};
use gpu_scheduler::workloads::{Why, abridged, job::Tally};
use gpu_types::{GpuJob, GpuJobStatus, Indexes, PastAttempt, Phase};
use reconcile_core::conditions;

use crate::{caches::uid_of, clock, scheduling::State};

/// The reason of `Ready` only after it has been true, which is how that is remembered.
const NO_LONGER_READY: &str = "WorkersNotReady";

/// The number of the job's latest attempt, or 0.
pub(super) fn attempt(job: &GpuJob) -> u32 {
    job.status.as_ref().and_then(|it| it.attempt).unwrap_or(0)
}

pub(super) fn restarts(job: &GpuJob) -> u32 {
    job.status.as_ref().and_then(|it| it.restarts).unwrap_or(0)
}

/// Whether all workers of the current attempt have been ready together.
pub(super) fn has_been_ready(status: &GpuJobStatus) -> bool {
    let ready = conditions::find(&status.conditions, "Ready");
    ready.is_some_and(|ready| ready.status == "True" || ready.reason == NO_LONGER_READY)
}

pub(super) fn is_delayed_by(job: &GpuJob, why: &Why) -> bool {
    let ready = (job.status.as_ref()).and_then(|it| conditions::find(&it.conditions, "Ready"));
    ready.is_some_and(|ready| ready.reason == why.reason)
}

/// Whether `new` tells more than how many workers have come how far.
pub(super) fn is_news(job: &GpuJob, new: &GpuJobStatus) -> bool {
    let outline = |status: &GpuJobStatus| {
        let conditions = status.conditions.iter();
        let conditions =
            Vec::from_iter(conditions.map(|it| (it.status.clone(), it.reason.clone())));
        (
            status.phase,
            status.observed_generation,
            status.failed_nodes.len(),
            conditions,
        )
    };
    job.status.as_ref().map(outline) != Some(outline(new))
}

pub(super) fn waiting(job: &GpuJob, why: &Why) -> GpuJobStatus {
    let mut status = build(
        job,
        Phase::Pending,
        why,
        &[("Admitted", false), ("Ready", false)],
    );
    (status.placement, status.succeeded_ranks) = (None, records::encode_succeeded_ranks(job));
    let displaced = conditions::find(&status.conditions, "Preempted");
    if let Some(displaced) = displaced.filter(|it| it.status == "True" && it.message != why.message)
    {
        status.message = format!("{}; {}", displaced.message, why.message);
    }
    status
}

/// The job waits for its dependencies for this reason, or else they have just ended.
pub(super) fn held(job: &GpuJob, hold: Option<&Why>) -> GpuJobStatus {
    let met = Why::new(
        "DependenciesEnded",
        "the jobs that it waited for have ended",
    );
    let mut status = waiting(job, hold.unwrap_or(&met));
    set(
        job,
        &mut status,
        DEPENDENCIES_MET,
        hold.is_none(),
        hold.unwrap_or(&met),
    );
    status
}

pub(super) fn of_sweep(job: &GpuJob, phase: Phase, why: &Why) -> GpuJobStatus {
    let runs = phase == Phase::Running;
    let mut status = match phase {
        Phase::Succeeded => complete(job, why),
        Phase::Failed => failed(job, why),
        _ => build(job, phase, why, &[("Admitted", runs), ("Ready", runs)]),
    };
    if runs && status.start_time.is_none() {
        status.start_time = Some(records::to_time(clock::now()));
    }
    status
}

pub(super) fn replaced(job: &GpuJob) -> GpuJobStatus {
    let why = "its spec has changed, so its workers are being replaced";
    waiting(job, &Why::new("SpecChanged", why))
}

/// Says who displaced the job, until it is placed again, and counts the preemption.
pub(super) fn preempted(job: &GpuJob, why: &Why) -> GpuJobStatus {
    let mut status = waiting(job, why);
    status.message.clone_from(&why.message);
    status.preemptions = Some(records::job_preemptions(job).saturating_add(1));
    set(job, &mut status, "Preempted", true, why);
    status
}

/// Records that the job goes to the back of its queue now.
pub(super) fn overstayed(job: &GpuJob, why: &Why) -> GpuJobStatus {
    let mut status = waiting(job, why);
    let mut condition = conditions::new(
        OVERSTAYED,
        true,
        why.reason,
        &why.message,
        job.metadata.generation,
    );
    // Queue positions are on the scheduler's clock, and an earlier condition must not keep its time.
    condition.last_transition_time = records::to_time(clock::now());
    status.conditions.retain(|it| it.type_ != OVERSTAYED);
    status.conditions.push(condition);
    status
}

/// Begins the next attempt.
pub(super) fn placed(job: &GpuJob, record: &JobRecord) -> GpuJobStatus {
    let tally = Tally {
        workers: record.workers() as usize,
        ..Tally::default()
    };
    let mut status = under_way(job, record, &tally, None);
    status.attempt = Some(attempt(job).saturating_add(1));
    status.workers = Some(record.workers());
    let in_order = || job.spec.role_runs(record.workers());
    let deciding = job
        .spec
        .deciding_ranks(&record.roles().cloned().unwrap_or_else(in_order));
    status.deciding_ranks = deciding.and_then(|it| Indexes::from_iter(it).stored());
    status.restarts = Some(restarts(job));
    (status.start_time, status.succeeded_ranks) = (None, None);
    status
}

/// The job keeps its placement, and its workers do not run for this reason.
pub(super) fn delayed(job: &GpuJob, why: &Why) -> GpuJobStatus {
    build(job, Phase::Pending, why, &[("Ready", false)])
}

/// The attempt breaks now, and its workers are to be stopped.
pub(super) fn ending(
    job: &GpuJob,
    record: &JobRecord,
    cause: EndingCause,
    why: &Why,
) -> GpuJobStatus {
    let mut status = delayed(job, why);
    status.placement = Some(record.ended_by(cause, clock::now()).encode());
    match &job.status {
        Some(old) if cause == EndingCause::LastFailure => status.phase = old.phase,
        _ => {
            // Its time limit no longer runs. A worker can fail before its binding has been reported.
            let failed_at = (cause == EndingCause::Failure).then(|| records::to_time(clock::now()));
            let bound_at = status.start_time.take().or(failed_at);
            status.first_start_time = status.first_start_time.or(bound_at);
        }
    }
    status
}

/// The workers start or run. With a `spec_problem`, they were made from an earlier spec.
pub(super) fn under_way(
    job: &GpuJob,
    record: &JobRecord,
    tally: &Tally,
    spec_problem: Option<String>,
) -> GpuJobStatus {
    let (all, nodes, done) = (
        count(tally.workers),
        describe_nodes(record),
        tally.done.len(),
    );
    let was_running = job.status.iter().any(|it| it.phase == Phase::Running);
    let is_running = tally.started == tally.workers || was_running;
    let mut message = match &tally.obstacle {
        _ if is_running && done > 0 => format!("running on {nodes}; {done} of {all} succeeded"),
        _ if is_running => format!("running {all} on {nodes}"),
        Some(obstacle) => format!("starting {all} on {nodes}; {obstacle}"),
        None => format!("starting {all} on {nodes}"),
    };
    message.extend(spec_problem.map(|problem| format!("; the edit is not applied: {problem}")));
    let (phase, why) = match is_running {
        true => (Phase::Running, Why::new("Running", message)),
        false => (Phase::Pending, Why::new("Starting", message)),
    };
    let mut status = build(job, phase, &why, &[]);
    status.placement = Some(record.with_done(&tally.done).encode());
    let placed = Why::new("Placed", format!("placed on {nodes}"));
    set(job, &mut status, "Admitted", true, &placed);
    if is_running && tally.ready < tally.workers {
        let reason = match has_been_ready(&status) {
            true => NO_LONGER_READY,
            false => "WorkersNotReadyYet",
        };
        let why = Why::new(reason, format!("{} of {all} ready", tally.ready));
        set(job, &mut status, "Ready", false, &why);
    } else {
        set(job, &mut status, "Ready", is_running, &why);
    }
    status
}

pub(super) fn succeeded(job: &GpuJob, workers: usize) -> GpuJobStatus {
    let deciding = job
        .status
        .as_ref()
        .and_then(|it| it.deciding_ranks.as_deref());
    let message = match Indexes::from_stored(deciding).len() {
        some @ 1.. if some < workers => {
            format!(
                "succeeded with {some} of {}; the others are stopped",
                count(workers)
            )
        }
        _ => format!("{} succeeded", count(workers)),
    };
    complete(job, &Why::new("Succeeded", message))
}

fn complete(job: &GpuJob, why: &Why) -> GpuJobStatus {
    let mut status = build(job, Phase::Succeeded, why, &[("Complete", true)]);
    // To Flux and Helm, an object whose Ready is false is still in progress.
    status.conditions.retain(|it| it.type_ != "Ready");
    status
}

pub(super) fn failed(job: &GpuJob, why: &Why) -> GpuJobStatus {
    // Stalled is how Flux and Helm tell a failure.
    let conditions = [("Ready", false), ("Failed", true), ("Stalled", true)];
    build(job, Phase::Failed, why, &conditions)
}

/// Puts the job's attempt among its past ones, if `status` cuts it short.
pub(super) fn add_past_attempt(job: &GpuJob, status: &mut GpuJobStatus) {
    const KEPT: usize = 5;
    let is_active = |it: &JobRecord| it.ending.is_none();
    let old = JobRecord::of(job).and_then(Result::ok).filter(is_active);
    let new = JobRecord::in_status(status).and_then(Result::ok);
    let Some(record) = old.filter(|_| !status.phase.is_finished() && !new.iter().any(is_active))
    else {
        return;
    };
    let mut past = PastAttempt::default();
    (past.attempt, past.nodes) = (attempt(job), describe_nodes(&record));
    past.start_time = job.status.as_ref().and_then(|it| it.start_time.clone());
    (past.end_time, past.message) = (
        Some(records::to_time(clock::now())),
        abridged(&status.message),
    );
    let ready = conditions::find(&status.conditions, "Ready");
    past.reason = ready.map(|it| it.reason.clone()).unwrap_or_default();
    let all = &mut status.past_attempts;
    all.push(past);
    all.drain(..all.len().saturating_sub(KEPT));
}

/// Changes nothing but the message.
pub(super) fn with_message(job: &GpuJob, message: &str) -> GpuJobStatus {
    let mut status = job.status.clone().unwrap_or_default();
    status.message = message.into();
    status
}

/// Adds how the job stands in its queue, which every write carries.
pub(super) fn add_queue_state(job: &GpuJob, status: &mut GpuJobStatus, state: &State) {
    let (id, scheduler) = (uid_of(job), state.scheduler());
    let is_placed = status.placement.is_some();
    let waits = !is_placed && !status.phase.is_finished();
    if let Some(priority) = scheduler.priority_of(id) {
        status.priority = Some(priority).filter(|it| *it != 0 && job.spec.priority.is_none());
    }
    if let Some(queue) = scheduler.queue_of(id) {
        status.queue = Some(queue.to_string());
    }
    status.reservation = state.nomination(id).filter(|_| waits).map(String::from);
    status.expected_start = (scheduler.expected_start(id).filter(|_| waits)).map(records::to_time);
    let is_queued = waits && !job.spec.suspend && scheduler.queue_of(id).is_some();
    let forecast = state.forecast(id).cloned().or(status.forecast.take());
    status.forecast = forecast.filter(|_| is_queued);
    if !is_placed {
        records::set_job_admission(status, None);
        status.first_start_time = None;
    } else if let Some(admission) = scheduler.admission(id) {
        records::set_job_admission(status, Some(&admission));
    }
    if dependencies::open(job).next().is_none() {
        // It would stay false after the dependencies were edited away.
        (status.conditions).retain(|it| it.type_ != DEPENDENCIES_MET || it.status == "True");
    }

    let mut update = |kind, holds, reason, message| {
        if holds || conditions::find(&status.conditions, kind).is_some() {
            set(job, status, kind, holds, &Why::new(reason, message));
        }
    };
    if waits && job.spec.suspend {
        update("Suspended", true, "Suspended", "spec.suspend is set");
    } else if !job.spec.suspend {
        update("Suspended", false, "Resumed", "spec.suspend is not set");
    }
    if is_placed {
        update("Preempted", false, "Placed", "it has been placed again");
    }
}

/// The job's status with this phase, and with `why` as its message and the reason of `conditions`.
fn build(job: &GpuJob, phase: Phase, why: &Why, conditions: &[(&str, bool)]) -> GpuJobStatus {
    let mut status = with_message(job, &why.message);
    (status.phase, status.observed_generation) = (phase, job.metadata.generation);
    if phase.is_finished() {
        (status.placement, status.succeeded_ranks) = (None, None);
        status.completion_time = Some(records::to_time(clock::now()));
    }
    for (kind, holds) in conditions {
        set(job, &mut status, kind, *holds, why);
    }
    status
}

fn set(job: &GpuJob, status: &mut GpuJobStatus, kind: &str, holds: bool, why: &Why) {
    let condition = conditions::new(
        kind,
        holds,
        why.reason,
        &why.message,
        job.metadata.generation,
    );
    conditions::set(&mut status.conditions, condition);
}

fn count(workers: usize) -> String {
    match workers {
        1 => "1 worker".into(),
        _ => format!("{workers} workers"),
    }
}

/// As in "a, b, c and 5 more".
fn describe_nodes(record: &JobRecord) -> String {
    const SHOWN: usize = 3;
    let mut seen = HashSet::new();
    let nodes: Vec<_> = record.nodes().filter(|node| seen.insert(*node)).collect();
    match nodes.split_at_checked(SHOWN) {
        Some((shown, rest)) if rest.len() > 1 => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => nodes.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use gpu_scheduler::Placement;
    use gpu_types::GpuJobSpec;

    use super::*;

    #[test]
    fn nodes_are_named_once_and_only_a_few() {
        for (nodes, expected) in [("aaba", "a, b"), ("abcde", "a, b, c and 2 more")] {
            let placement = Placement::recorded(nodes.chars().map(String::from), None);
            let record = JobRecord::new(&GpuJobSpec::new("i"), &placement);
            assert_eq!(describe_nodes(&record), expected);
        }
    }
}

//! The status for each stage of a job's life. Nothing here talks to a cluster.

use gpu_types::{GpuJob, GpuJobStatus, Phase};
use reconcile_core::conditions;

use super::progress::Tally;
use super::record::{Cause, Record, Unreadable};
use crate::clock;
use crate::why::Why;

/// The reason of `Ready` only after it has been true, which is how that is remembered.
const NO_LONGER_READY: &str = "WorkersNotReady";

/// The number of the job's latest attempt, or 0.
pub(super) fn attempt(job: &GpuJob) -> u32 {
    job.status
        .as_ref()
        .and_then(|status| status.attempt)
        .unwrap_or(0)
}

pub(super) fn is_running(job: &GpuJob) -> bool {
    (job.status.as_ref()).is_some_and(|status| status.phase == Phase::Running)
}

pub(super) fn restarts(job: &GpuJob) -> u32 {
    let status = job.status.as_ref();
    status.and_then(|status| status.restarts).unwrap_or(0)
}

/// Whether all workers of the current attempt have been ready together.
pub(super) fn has_been_ready(status: &GpuJobStatus) -> bool {
    let ready = conditions::find(&status.conditions, "Ready");
    ready.is_some_and(|ready| ready.status == "True" || ready.reason == NO_LONGER_READY)
}

pub(super) fn waiting(job: &GpuJob, why: &Why) -> GpuJobStatus {
    let conditions = [("Admitted", false, why), ("Ready", false, why)];
    let mut status = build(job, Phase::Pending, None, why, &conditions);
    let displaced = conditions::find(&status.conditions, "Preempted");
    if let Some(displaced) = displaced.filter(|it| it.status == "True" && it.message != why.message)
    {
        status.message = format!("{}; {}", displaced.message, why.message);
    }
    status
}

/// Says who displaced the job, until it is placed again.
pub(super) fn preempted(job: &GpuJob, why: &Why) -> GpuJobStatus {
    let conditions = [
        ("Admitted", false, why),
        ("Ready", false, why),
        ("Preempted", true, why),
    ];
    build(job, Phase::Pending, None, why, &conditions)
}

/// Begins the next attempt.
pub(super) fn placed(job: &GpuJob, record: &Record) -> GpuJobStatus {
    let mut status = under_way(
        job,
        record,
        &Tally {
            workers: record.nodes().count(),
            ..Tally::default()
        },
    );
    status.attempt = Some(attempt(job).saturating_add(1));
    status.workers = Some(record.workers());
    status.restarts = Some(restarts(job));
    status.start_time = None;
    status
}

/// The attempt has broken, and its workers are being stopped.
pub(super) fn ending(job: &GpuJob, record: &Record, why: &Why) -> GpuJobStatus {
    let is_last = record.ending.map(|it| it.cause) == Some(Cause::LastFailure);
    let mut status = held_up(job, record, why);
    match &job.status {
        Some(old) if is_last => status.phase = old.phase,
        // Its time limit no longer runs.
        _ => status.start_time = None,
    }
    status
}

pub(super) fn under_way(job: &GpuJob, record: &Record, tally: &Tally) -> GpuJobStatus {
    let Tally {
        workers,
        started,
        ready,
        ..
    } = *tally;
    let (all, nodes, done) = (count(workers), record.describe_nodes(), tally.done.len());
    let is_running = started == workers || is_running(job);
    let why = match &tally.obstacle {
        _ if is_running && done > 0 => Why::new(
            "Running",
            format!("running on {nodes}; {done} of {all} succeeded"),
        ),
        _ if is_running => Why::new("Running", format!("running {all} on {nodes}")),
        Some(obstacle) => Why::new("Starting", format!("starting {all} on {nodes}; {obstacle}")),
        None => Why::new("Starting", format!("starting {all} on {nodes}")),
    };
    let why = match job.validate() {
        Ok(()) => why,
        Err(invalid) => Why::new(
            why.reason,
            format!("{}; the edit is not applied: {invalid}", why.message),
        ),
    };
    let was_ready = job.status.as_ref().is_some_and(has_been_ready);
    let unready = if was_ready {
        NO_LONGER_READY
    } else {
        "WorkersNotReadyYet"
    };
    let unready = Why::new(unready, format!("{ready} of {all} ready"));
    let is_ready = is_running && ready == workers;
    let conditions = [
        (
            "Admitted",
            true,
            &Why::new("Placed", format!("placed on {nodes}")),
        ),
        (
            "Ready",
            is_ready,
            if is_running && !is_ready {
                &unready
            } else {
                &why
            },
        ),
    ];
    let phase = if is_running {
        Phase::Running
    } else {
        Phase::Pending
    };
    build(
        job,
        phase,
        Some(&record.with_done(&tally.done)),
        &why,
        &conditions,
    )
}

/// The job is placed, and `why` it is not bound yet.
pub(super) fn held_up(job: &GpuJob, record: &Record, why: &Why) -> GpuJobStatus {
    build(
        job,
        Phase::Pending,
        Some(record),
        why,
        &[("Ready", false, why)],
    )
}

pub(super) fn is_held_up_by(job: &GpuJob, why: &Why) -> bool {
    let ready = job
        .status
        .as_ref()
        .and_then(|status| conditions::find(&status.conditions, "Ready"));
    ready.is_some_and(|ready| ready.reason == why.reason)
}

pub(super) fn succeeded(job: &GpuJob, record: &Record) -> GpuJobStatus {
    let why = Why::new(
        "Succeeded",
        format!("{} succeeded", count(record.nodes().count())),
    );
    let mut status = build(
        job,
        Phase::Succeeded,
        None,
        &why,
        &[("Complete", true, &why)],
    );
    // To Flux and Helm, an object whose Ready is false is still in progress.
    status.conditions.retain(|it| it.type_ != "Ready");
    status
}

pub(super) fn failed(job: &GpuJob, why: &Why) -> GpuJobStatus {
    build(
        job,
        Phase::Failed,
        None,
        why,
        // Stalled is how Flux and Helm tell a failure.
        &[
            ("Ready", false, why),
            ("Failed", true, why),
            ("Stalled", true, why),
        ],
    )
}

/// Changes nothing but the message.
pub(super) fn unreadable(job: &GpuJob, problem: &Unreadable) -> GpuJobStatus {
    let mut status = job.status.clone().unwrap_or_default();
    status.message = problem.to_string();
    status
}

/// Whether `new` tells more than how many workers have come how far.
pub(super) fn is_news(job: &GpuJob, new: &GpuJobStatus) -> bool {
    let outline = |status: &GpuJobStatus| {
        let conditions = status
            .conditions
            .iter()
            .map(|it| (it.status.clone(), it.reason.clone()));
        (
            status.phase,
            status.observed_generation,
            conditions.collect::<Vec<_>>(),
        )
    };
    job.status
        .as_ref()
        .is_none_or(|old| outline(old) != outline(new))
}

fn build(
    job: &GpuJob,
    phase: Phase,
    record: Option<&Record>,
    why: &Why,
    changed: &[(&str, bool, &Why)],
) -> GpuJobStatus {
    let mut status = job.status.clone().unwrap_or_default();
    status.phase = phase;
    status.message.clone_from(&why.message);
    status.observed_generation = job.metadata.generation;
    status.placement = record.map(Record::encode);
    if phase.is_finished() {
        status.completion_time = Some(clock::to_status(clock::now()));
    }
    for (kind, holds, why) in changed {
        let condition = conditions::new(
            kind,
            *holds,
            why.reason,
            &why.message,
            job.metadata.generation,
        );
        conditions::set(&mut status.conditions, condition);
    }
    status
}

fn count(workers: usize) -> String {
    if workers == 1 {
        "1 worker".into()
    } else {
        format!("{workers} workers")
    }
}

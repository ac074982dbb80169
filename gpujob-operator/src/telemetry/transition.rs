//! What a change of a job's status means. Most changes are only progress, and mean nothing here.

use std::time::Duration;

use gpu_scheduler::records;
use gpu_scheduler::workloads::job::dependencies::DEPENDENCIES_MET;
use gpu_types::{GpuJob, GpuJobStatus, Phase};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use reconcile_core::conditions;

use crate::clock;

/// Reasons of `Ready` that are ordinary steps between two transitions. Workers stop being ready
/// whenever one of them ends.
const STEPS: [&str; 5] = [
    "Starting",
    "Running",
    "WorkersNotReadyYet",
    "WorkersNotReady",
    RELEASED,
];

/// The job goes from one attempt straight to the next, and keeps its nodes.
const RELEASED: &str = "Released";

pub(super) struct Transition<'a> {
    pub kind: Kind,
    /// The condition whose reason and message tell of it.
    pub condition: &'a Condition,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// It waits for a new kind of reason.
    Waiting,
    /// It has a place, after this long in the pending queue unless it kept its nodes.
    Placed(Option<Duration>),
    /// It has a place, but something holds it up.
    Delayed,
    /// An attempt has ended, and the job has not.
    Interrupted,
    Succeeded,
    Failed,
}

impl<'a> Transition<'a> {
    pub fn of(job: &GpuJob, new: &'a GpuJobStatus) -> Option<Self> {
        let none = GpuJobStatus::default();
        let old = job.status.as_ref().unwrap_or(&none);
        let told = |kind, by| {
            let condition = find(new, by)?;
            Some(Self { kind, condition })
        };
        match new.phase {
            _ if old.phase.is_finished() => return None,
            Phase::Succeeded => return told(Kind::Succeeded, "Complete"),
            Phase::Failed => return told(Kind::Failed, "Failed"),
            Phase::Pending | Phase::Running => {}
        }
        if new.attempt > old.attempt {
            return told(Kind::Placed(wait_that_ends(job)), "Admitted");
        }
        let is_under_way =
            |status: &GpuJobStatus| is_admitted(status) && status.start_time.is_some();
        if is_under_way(old) && !is_under_way(new) {
            return told(Kind::Interrupted, "Ready");
        }
        reason(new).filter(|now| !STEPS.contains(now) && reason(old) != Some(now))?;
        match is_admitted(new) {
            true => told(Kind::Delayed, "Ready"),
            false => told(Kind::Waiting, "Ready"),
        }
    }
}

/// How long a job that is placed now has waited. `None` if it keeps the nodes of its last attempt.
pub(crate) fn wait_that_ends(job: &GpuJob) -> Option<Duration> {
    let keeps_nodes = |old| is_admitted(old) || reason(old) == Some(RELEASED);
    (!job.status.iter().any(keeps_nodes)).then(|| waited(job))
}

/// How long a job has been in the pending queue: since it was made, last lost its place, or was let in.
pub(crate) fn waited(job: &GpuJob) -> Duration {
    let status = job.status.as_ref();
    let changed = |kind| Some(&find(status?, kind)?.last_transition_time);
    let has_run = status.is_some_and(|status| status.attempt.is_some());
    let times = [
        job.metadata.creation_timestamp.as_ref(),
        changed("Admitted").filter(|_| has_run),
        changed("Suspended"),
        changed(DEPENDENCIES_MET),
    ];
    let since = times.into_iter().flatten().max().map(records::from_time);
    since.map_or(Duration::ZERO, |since| clock::now().saturating_sub(since))
}

pub(crate) fn is_admitted(status: &GpuJobStatus) -> bool {
    find(status, "Admitted").is_some_and(|it| it.status == "True")
}

fn reason(status: &GpuJobStatus) -> Option<&str> {
    Some(&find(status, "Ready")?.reason)
}

fn find<'a>(status: &'a GpuJobStatus, kind: &str) -> Option<&'a Condition> {
    conditions::find(&status.conditions, kind)
}

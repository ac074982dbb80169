//! A workload's row, which is the same for a GpuJob and for any other kind.

use std::collections::BTreeMap;

use gpu_scheduler::{Nomination, NominationKind, records};
use gpu_types::cluster::Pod;
use gpu_types::{GpuJob, GpuJobSpec, Phase};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use crate::jobs::{self, describe};
use crate::workloads::Summary;

#[derive(Clone, Copy, PartialEq, Serialize)]
enum State {
    Running,
    /// It has a place, and not all of its workers run yet.
    Starting,
    Waiting,
    Suspended,
    Succeeded,
    Failed,
}

impl State {
    fn of(phase: Phase, waits: bool) -> Self {
        match phase {
            Phase::Pending if waits => Self::Waiting,
            Phase::Pending => Self::Starting,
            Phase::Running => Self::Running,
            Phase::Succeeded => Self::Succeeded,
            Phase::Failed => Self::Failed,
        }
    }
}

/// The nodes that are kept for a waiting workload.
#[derive(Serialize)]
struct Reservation {
    /// How many of its workers each node is to get.
    nodes: BTreeMap<String, u32>,
    /// Whether others have been told to stop for it.
    preempts: bool,
}

impl Reservation {
    fn of(nomination: Nomination) -> Self {
        let mut nodes = BTreeMap::new();
        for node in nomination.nodes {
            *nodes.entry(node.to_string()).or_default() += 1;
        }
        Self {
            nodes,
            preempts: nomination.kind == NominationKind::Preemption,
        }
    }
}

/// Times are in seconds since the Unix epoch. What is absent is left out, since a page gets very many rows.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    namespace: String,
    /// A GpuJob's name, or else `kind/name`.
    name: String,
    state: State,
    /// Whether it, or some of its pods, waits for a place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    waits: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    workers: u32,
    /// The cards of all its workers. A part that is given in bytes or as a MIG profile is not counted.
    gpus: f64,
    /// Such a part, or `claim`.
    #[serde(skip_serializing_if = "Option::is_none")]
    share: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    message: String,
    created: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    reservation: Option<Reservation>,
    /// The name of the sweep that it is a job of.
    #[serde(skip_serializing_if = "Option::is_none")]
    sweep: Option<String>,
    /// A sweep's cards are its jobs', and must not be added to them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_sweep: bool,
}

fn cards_of_worker(spec: &GpuJobSpec) -> f64 {
    let part = spec.share.as_ref().map(|it| it.fraction.unwrap_or(0.0));
    part.unwrap_or(spec.gpus.into())
}

impl Row {
    pub fn of_job(job: &GpuJob) -> Self {
        let (spec, status) = (&job.spec, jobs::status(job));
        let waits = status.phase == Phase::Pending && status.placement.is_none();
        let workers = status.workers.filter(|_| !waits);
        let workers = workers.unwrap_or_else(|| spec.total_workers());
        let gpus = match &spec.resolved_roles()[..] {
            [] => f64::from(workers) * cards_of_worker(spec),
            roles => {
                let runs = spec.role_runs(workers);
                let sizes = (0..).map(|at| f64::from(runs.size(at)));
                (roles
                    .iter()
                    .zip(sizes)
                    .map(|(it, size)| size * cards_of_worker(&it.spec)))
                .sum()
            }
        };
        let mut shares = describe::roles(spec)
            .into_iter()
            .map(|[_, _, gpus, ..]| gpus);
        let admitted = jobs::condition(&status.conditions, "Admitted").filter(|_| waits);
        Self {
            namespace: job.namespace().unwrap_or_default(),
            name: job.name_any(),
            state: match State::of(status.phase, waits) {
                State::Waiting if spec.suspend => State::Suspended,
                state => state,
            },
            waits,
            user: job.submitter().map(String::from),
            workers,
            gpus,
            share: shares.find(|it| it.parse::<f64>().is_err()),
            reason: admitted.map(|it| it.reason.clone()),
            queue: status.queue.or(spec.queue.clone()),
            message: status.message,
            created: job.creation_timestamp().map_or(0, |it| it.0.as_second()),
            reservation: records::job_nomination(job)
                .filter(|_| waits)
                .map(Reservation::of),
            sweep: job.sweep().map(|(name, _)| name.into()),
            is_sweep: spec.array.is_some(),
        }
    }

    pub fn of_pods(summary: Summary, pods: &[&Pod]) -> Self {
        let waiting = pods
            .iter()
            .filter(|it| it.node_name.is_none() && !it.has_ended());
        let mut nominations =
            waiting.filter_map(|it| records::decode_nomination(records::pod_reservation(it)?));
        let waits = summary.waiting_pods > 0;
        Self {
            namespace: summary.namespace,
            name: summary.name,
            state: State::of(summary.phase, waits && summary.started.is_none()),
            waits,
            queue: summary.queue,
            user: summary.user,
            workers: summary.pods as u32,
            gpus: summary.gpus as f64,
            share: None,
            reason: summary.reason,
            message: summary.message,
            created: summary.created.map_or(0, Timestamp::as_second),
            reservation: nominations.next().map(Reservation::of),
            sweep: None,
            is_sweep: false,
        }
    }
}

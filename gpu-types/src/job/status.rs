//! What the operator reports about a GpuJob.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ArrayStatus, Span};

/// What has become of the job. Only the operator writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GpuJobStatus {
    /// Pending until every worker has started, then Running, then Succeeded or Failed. A job whose
    /// workers are replaced is Pending again; a finished job never runs again.
    #[serde(default)]
    pub phase: Phase,

    /// Why the job waits, how far it is, or how it ended.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,

    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// The number of the latest attempt, from 1. Each placement starts a new one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,

    /// The queue that the job waits in or is charged to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,

    /// The priority that the job has from a PriorityClass, if it states none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,

    /// The maxTimeLimit of its queue when this attempt was admitted. Later changes to the queue do not
    /// reach it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_time_limit: Option<Span>,

    /// Whether this attempt may be preempted. It stays true if the spec is edited to say otherwise and
    /// the queue's guarantee has no room for the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemptible: Option<bool>,

    /// How many workers the latest attempt has. An elastic job's may be fewer than the spec's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workers: Option<u32>,

    /// The ranks whose success is the latest attempt's, such as 0-1, if it does not take all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deciding_ranks: Option<String>,

    /// How far a sweep has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub array: Option<ArrayStatus>,

    /// The jobs of spec.after that have ended as required. They count even once they are deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub met_dependencies: Vec<String>,

    /// How many of spec.maxRestarts are spent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarts: Option<u32>,

    /// How often the job has been preempted. A job that has been is spared where another will do.
    /// Shrinking an elastic job does not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemptions: Option<u32>,

    /// The last five attempts that were cut short, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub past_attempts: Vec<PastAttempt>,

    /// The worker that failed first, in the latest attempt in which one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<WorkerFailure>,

    /// The nodes on which a worker has lately failed first. It is emptied once the job runs well elsewhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_nodes: Vec<FailedNode>,

    /// When a waiting job should start, if the time limits of running jobs make that known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<Time>,

    /// What other namespaces' jobs mean for a waiting job. It is renewed at a limited rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,

    /// The ranks that had succeeded when the latest attempt lost its place, such as 0-3,7. Should the
    /// others turn out to have succeeded too, so has the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succeeded_ranks: Option<String>,

    /// When the workers of the latest attempt were bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,

    /// When its first attempt in this room was bound, if it has since restarted in place. Its queue's
    /// maxTimeLimit and minRuntime count from then. A job that waits has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_start_time: Option<Time>,

    /// When the job succeeded or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,

    /// Admitted (the job has a place for every worker), Ready (all workers are ready), Suspended,
    /// Preempted (who displaced it), Overstayed (when it went to the back of its queue), and at the
    /// end Complete, or Failed and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The operator's record of where the workers go. It is opaque: read the pods instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<String>,

    /// The operator's record of the nodes that are kept or being freed for a waiting job. It is opaque.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservation: Option<String>,
}

/// An attempt that was cut short.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PastAttempt {
    /// Its number.
    pub attempt: u32,
    /// Its first few nodes.
    pub nodes: String,
    /// When its workers were bound, if that was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Time>,
    /// Why it ended, as one word such as Preempted or WorkerFailed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why it ended, in words for people.
    pub message: String,
}

/// What a waiting job's owner cannot see from within their namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Forecast {
    /// How many other workloads are ahead of it in its queue, apart from its own namespace's GpuJobs.
    #[serde(default)]
    pub others_ahead: u32,
    /// When it starts, if running jobs take their whole time limits and no new job goes before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Time>,
}

/// A worker that failed of its own accord.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerFailure {
    /// The attempt that it belonged to.
    pub attempt: u32,
    /// Its rank.
    pub rank: u32,
    /// The node that it ran on.
    pub node: String,
    /// Its exit code, or that of the init container that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// What happened, with its termination message or else the end of its log, line by line.
    pub message: String,
}

/// A node on which a job's worker has failed before any other of its attempt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FailedNode {
    /// Its name.
    pub node: String,
    /// How many attempts have failed there.
    pub failures: u32,
    /// How many restarts those have spent. They are given back if the node turns out to be at fault.
    pub restarts: u32,
    /// When the latest did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// How many seconds that attempt had run.
    pub ran_for_seconds: u32,
    /// The job's generation then. After an edit, a good run elsewhere says nothing against the node.
    pub generation: i64,
    /// Whether the job keeps off it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub avoided: bool,
}

/// The stage of a job's life.
// The variants have no doc comments, since those would turn the schema's `enum` into a `oneOf`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

impl Phase {
    /// Whether the job has ended for good.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pending => "Pending",
            Self::Running => "Running",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
        })
    }
}

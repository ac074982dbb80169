//! The `gpucloud.dev/v1` resources, and the model of a GPU cluster that their scheduler reads.
//!
//! - [`GpuJob`] is a gang of workers, and [`GpuJob::worker_pod`] the pod that each runs in.
//! - [`GpuQueue`] is a team's share of the cluster.
//! - [`GpuTopology`] names the levels of a cluster's network, its classes of nodes, and signs of sick ones.
//! - [`GpuAccount`] is what a queue used on one day.
//! - [`crds`] gives the definitions to install.
//! - [`cluster`] reads Nodes, Pods and volumes; [`manifest`] reads files of manifests.
//!
//! ```
//! use gpu_types::{GpuJob, GpuJobSpec};
//!
//! let mut spec = GpuJobSpec::new("train:1");
//! spec.gpus = 8;
//! spec.workers = 4;
//! let job = GpuJob::new("train", spec);
//! assert!(job.validate().is_ok());
//! ```

mod account;
pub mod cluster;
mod crd;
mod health_rule;
mod indexes;
mod invalid;
mod job;
pub mod manifest;
pub mod names;
mod queue;
mod span;
mod topology;

pub use account::{AccountEntry, AccountKey, GpuAccount, GpuAccountSpec, Usage};
pub use crd::crds;
pub use health_rule::{HealthRule, Severity};
pub use indexes::{Indexes, IndexesError};
pub use invalid::Invalid;
pub use job::{
    Array, ArrayStatus, Dependency, Ending, FailedNode, Forecast, Framework, GpuJob, GpuJobSpec,
    GpuJobStatus, JobTopology, OnTimeLimit, PastAttempt, Phase, ResolvedRole, Role, RoleRuns,
    Segment, Share, Worker, WorkerFailure, hide_cards,
};
pub use queue::{GpuQueue, GpuQueueSpec, GpuQueueStatus, RecentUse};
pub use span::{Span, SpanError};
pub use topology::{GpuTopology, GpuTopologySpec, NodeClass, TopologyLevel};

//! A gang scheduler for GPU clusters, as a state machine with no I/O, clock or threads.
//!
//! Tell a [`Scheduler`] what changes in the cluster, submit a [`Gang`] for each job, and call
//! [`Scheduler::decide`]. Each gang gets a [`Placement`] for all of its workers, or a [`Reason`]
//! to wait. The same calls always give the same decisions.
//!
//! ```
//! use std::time::Duration;
//!
//! use gpu_scheduler::{Gang, Scheduler};
//! use gpu_types::{GpuJob, GpuJobSpec, cluster::Node};
//!
//! let mut scheduler = Scheduler::new();
//! scheduler.set_node(&Node::from_table("n1", 64_000, 512 << 30, 8, "H100"));
//!
//! let mut spec = GpuJobSpec::new("train:1");
//! spec.workers = 5;
//! for name in ["first", "second"] {
//!     let job = GpuJob::new(name, spec.clone());
//!     scheduler.submit(Gang::from_job(name, &job, None)?, Duration::ZERO);
//! }
//! let decisions = scheduler.decide(Duration::ZERO);
//! assert_eq!(&*decisions.placed[0].0, "first");
//! assert_eq!(
//!     decisions.waiting[0].1.to_string(),
//!     "needs room for 5 workers with 1 free GPU each; the cluster has room for 3",
//! );
//! # Ok::<(), gpu_scheduler::Reason>(())
//! ```

// A gang passes through the modules in this order:
//
// gang       who its workers are
// demand     what they ask for
// policy     its queue, priority and limits
// scheduler  its state and its place in line
// quota      whether its queue permits it, and whose turn it is
// fit        what one of its workers needs of a node, in this cluster's terms
// search     where all of its workers go, by `topology` and `packing`, or why nowhere
// ledger     what it then holds

mod cluster;
mod model;
#[allow(dead_code)]
mod placement;
mod quota;
pub mod records;
mod scheduler;
#[allow(dead_code)]
mod txn;
mod wording;
pub mod workloads;

pub use cluster::{GpuCapacity, GpuHolding, GpuStock, GpuUsage, NodeGpuUsage, gpu_usage};
pub use model::{
    Admission, Attempt, AttemptPhase, Cards, ClusterObject, Decisions, Gang, GangId, Interruption,
    Member, Nomination, NominationKind, ObjectKind, Observed, Order, Placement, Preemptible,
    Reason, ReasonKind, Settings, Stop, Terms, Worker,
};
pub use quota::QueueReport;
pub use scheduler::{PendingVolumeClaim, Scheduler, Suspicion};
pub use workloads::Task;

/// No decision may depend on the order in which one of these is iterated.
type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
type Set<K> = std::collections::HashSet<K, foldhash::fast::RandomState>;

//! A gang scheduler for GPU clusters, as a state machine with no I/O, clock or threads.
//!
//! Tell a [`Scheduler`] what changes in the cluster, submit a [`Gang`] for each job, and call
//! [`Scheduler::decide`]. Each gang gets a [`Placement`] for all of its workers, or a [`Reason`]
//! to wait. From then on, [`Scheduler::sync`] says what has become of it. The same calls always give
//! the same decisions.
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

// Each module imports only those above it. docs/contributors/architecture.md follows a gang through them.
//
// wording, txn       numbers in messages; the transaction behind every what-if
// model              gangs, and the decisions about them
// records, workloads what is stored in a cluster; how each kind of workload becomes a gang
// budget             the bound on searches that find nothing
// cluster, health, quota, precedents, placement, pending, running, nominations
//                    the parts, each of which owns its data
// state              the parts together, and the changes that concern several
// rules, report      what a gang may have; why it waits, and how queues stand
// sync, actions      changes in; what a pass can do
// pass, scheduler    the actions in order; the public face

/// Returns an error with this message unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

mod actions;
mod budget;
mod cluster;
mod forecast;
mod health;
mod imbalances;
mod model;
mod nominations;
mod pass;
mod pending;
mod placement;
mod precedents;
mod quota;
pub mod records;
mod report;
mod rules;
mod running;
mod scheduler;
mod state;
mod sync;
mod text;
mod txn;
mod wording;
pub mod workloads;

pub use cluster::{GpuCapacity, GpuHolding, GpuStock, GpuUsage, NodeGpuUsage, gpu_usage};
pub use forecast::Forecast;
pub use health::CheckResult;
pub use model::{
    Admission, Attempt, AttemptPhase, Cards, ClusterObject, Decisions, Gang, GangId, Interruption,
    Member, Nomination, NominationKind, ObjectKind, Observed, Order, PlacedRoles, Placement,
    Preemptible, Reason, ReasonKind, Settings, Stop, Terms, Unfit, Worker,
};
pub use quota::{ExcessGuarantee, QueueReport};
pub use report::{
    allocation::PendingClaim,
    binding::PendingVolumeClaim,
    holdings::{GpuKind, PodGpus},
    hurry::MustHurry,
    needs::NodeNeeds,
    shortage::Shortfall,
};
pub use scheduler::Scheduler;
pub use workloads::Task;

/// No decision may depend on the order in which one of these is iterated.
type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
type Set<K> = std::collections::HashSet<K, foldhash::fast::RandomState>;

/// Inserts a key into a set if it is to be `present`, and removes it if not.
fn set_presence<K: Ord>(set: &mut std::collections::BTreeSet<K>, key: K, present: bool) {
    match present {
        true => set.insert(key),
        false => set.remove(&key),
    };
}

/// An item of a table that is indexed by id, which is made longer if it has to be.
fn slot<T: Default>(table: &mut Vec<T>, id: usize) -> &mut T {
    table.resize_with(table.len().max(id + 1), T::default);
    &mut table[id]
}

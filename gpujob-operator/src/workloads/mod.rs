//! One controller for each kind of workload.
//!
//! A controller reads its workload as a gang with [`gpu_scheduler::workloads`], sees which step is
//! next, and has the [launcher](crate::launcher) take it. What it adds is how the kind stores its
//! placement and shows its state.

pub(crate) mod job;
mod memories;
pub(crate) mod pods;

//! Makes a [`Gang`](crate::Gang) of each kind of workload, for the operator and the simulator alike.

mod job;
mod pods;
mod task;

pub use task::Task;

//! What the launcher needs of a kind of workload: how it stores things, and how it words them.

use std::time::Duration;

use gpu_scheduler::records::PodAccounting;
use gpu_scheduler::workloads::Why;
use gpu_scheduler::{Gang, Placement};
use gpu_types::cluster::Pod;
use reconcile_core::{Result, async_trait};

use super::backoff::LaunchState;

/// One workload, during one of its reconciles.
#[async_trait]
pub(crate) trait Workload: Send + Sync {
    fn launch_state(&mut self) -> &mut LaunchState;

    /// Stores the scheduler's offer. No pod is created or bound before this has returned.
    async fn record(&mut self, gang: &Gang, placement: &Placement) -> Result<()>;

    /// Stores the gang's nomination, and tells the owner why it waits. Returns how soon to do so again.
    async fn report_waiting(&mut self, why: &Why) -> Result<Option<Duration>>;

    /// Tells the owner why the gang is not bound yet, though it is placed.
    async fn report_delay(&mut self, why: &Why) -> Result<()>;

    /// Drops the stored placement. The next reconcile, which sees every binding made so far, frees
    /// the room.
    async fn abandon(&mut self, why: &Why) -> Result<()>;

    /// The annotations that a pod's Binding leaves on it.
    fn binding_annotations(&self, pod: &Pod) -> Vec<(&'static str, String)>;

    /// Whose use the pods of `gang` are, and how long it waited.
    fn accounting(&self, gang: &Gang) -> PodAccounting;

    /// A further annotation that must be stored before the other pods are bound, for a kind that has
    /// nowhere else to keep its placement. The first Binding carries it, and goes alone.
    fn first_binding_annotation(&self) -> Option<(&'static str, String)> {
        None
    }

    /// The message for a Binding that has failed.
    fn describe(&self, failure: &FailedBinding<'_>) -> String;
}

pub(crate) struct FailedBinding<'a> {
    pub rank: usize,
    pub pod: &'a Pod,
    pub node: &'a str,
    /// What the API server said.
    pub cause: String,
    /// Whether asking again would get the same answer.
    pub is_refusal: bool,
}

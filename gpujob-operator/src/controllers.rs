//! What the controllers that act in tenants' namespaces have in common.

use std::time::Duration;

use reconcile_core::queue::Backoff;
use reconcile_core::{Action, Controller};

/// A reconcile can be cut short anywhere and run again, so this only bounds a request that hangs.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A gang that fails to start keeps its GPUs meanwhile, so it never waits long to try again, however
/// many others fail.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(15));

/// Lets one namespace have `concurrency` reconciles at once, and keeps as many workers for the
/// others, so that its slow webhooks hold up nobody else.
pub(crate) fn for_tenants<T: Send + Sync + 'static>(
    controller: Controller<T>,
    concurrency: usize,
) -> Controller<T> {
    let controller = controller.concurrency(2 * concurrency).fair_by_namespace();
    controller.timeout(TIMEOUT).rate_limiter(RETRIES)
}

pub(crate) fn requeue(after: Option<Duration>) -> Action {
    after.map_or(Action::done(), Action::requeue_after)
}

//! Runs code written for kube-runtime on this crate's controllers.
//!
//! ```no_run
//! # use std::{sync::Arc, time::Duration};
//! # use k8s_openapi::api::core::v1::ConfigMap;
//! use kube_runtime::controller::Action;
//! use reconcile_core::{Controller, Manager, Watch, interop};
//!
//! // Both as they were under kube-runtime.
//! async fn reconcile(_map: Arc<ConfigMap>, _data: Arc<()>) -> Result<Action, kube::Error> {
//!     Ok(Action::requeue(Duration::from_secs(300)))
//! }
//! fn error_policy(_map: Arc<ConfigMap>, _error: &kube::Error, _data: Arc<()>) -> Action {
//!     Action::requeue(Duration::from_secs(5))
//! }
//!
//! # async fn run() -> reconcile_core::Result<()> {
//! let mut manager = Manager::infer("maps").await?;
//! let maps = manager.informer::<ConfigMap>(Watch::all());
//! let reconciler = interop::reconciler(reconcile, Arc::new(())).error_policy(error_policy);
//! manager.add(Controller::new("maps", &maps), reconciler);
//! Ok(manager.run().await?)
//! # }
//! ```

mod stream;
mod timers;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use kube_runtime::controller::Action as TheirAction;

pub use self::stream::informer;
use self::timers::Timers;
use crate::{Action, Context, Error, Reconciler, Result};

type ReconcileFn<K, C, E> =
    Box<dyn Fn(Arc<K>, Arc<C>) -> BoxFuture<'static, Result<TheirAction, E>> + Send + Sync>;
type PolicyFn<K, C, E> = Box<dyn Fn(Arc<K>, &E, Arc<C>) -> TheirAction + Send + Sync>;

/// A kube-runtime reconcile function as a [`Reconciler`]. [`reconciler`] makes one.
#[must_use]
pub struct Adapter<K, C, E> {
    reconcile: ReconcileFn<K, C, E>,
    error_policy: Option<PolicyFn<K, C, E>>,
    context: Arc<C>,
    timers: OnceLock<Timers>,
}

impl<K, C, E> std::fmt::Debug for Adapter<K, C, E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}

/// Adapts the `reconcile` and `context` that were passed to kube-runtime's `Controller::run`.
///
/// Put [`Manager::client`](crate::Manager::client) in the context, and the function reads its own writes.
pub fn reconciler<K, C, E, F>(
    reconcile: impl Fn(Arc<K>, Arc<C>) -> F + Send + Sync + 'static,
    context: Arc<C>,
) -> Adapter<K, C, E>
where
    F: Future<Output = Result<TheirAction, E>> + Send + 'static,
{
    Adapter {
        reconcile: Box::new(move |object, context| reconcile(object, context).boxed()),
        error_policy: None,
        context,
        timers: OnceLock::new(),
    }
}

impl<K, C, E> Adapter<K, C, E> {
    /// Lets an existing error policy choose when to retry, in place of the per-key backoff.
    pub fn error_policy(
        mut self,
        policy: impl Fn(Arc<K>, &E, Arc<C>) -> TheirAction + Send + Sync + 'static,
    ) -> Self {
        self.error_policy = Some(Box::new(policy));
        self
    }

    /// Has the key run again when `action` says, in place of what its last run asked. Returns the
    /// delay for the controller's queue, which has no end where the timers will wake the key.
    fn schedule(&self, action: TheirAction, cx: &Context<'_>) -> Option<Duration> {
        let (delay, timer) = match action {
            _ if action == TheirAction::await_change() => (None, None),
            _ if action == TheirAction::requeue(Duration::ZERO) => (Some(Duration::ZERO), None),
            _ => (Some(Duration::MAX), Some(action)),
        };
        let timers = match cx.trigger.filter(|_| timer.is_some()) {
            Some(trigger) => Some(self.timers.get_or_init(|| Timers::start(trigger.clone()))),
            None => self.timers.get(),
        };
        if let Some(timers) = timers {
            timers.set(cx.key(), timer);
        }
        delay
    }
}

#[async_trait]
impl<K, C, E> Reconciler for Adapter<K, C, E>
where
    K: Send + Sync + 'static,
    C: Send + Sync + 'static,
    E: Into<Error> + 'static,
{
    type Object = K;

    async fn reconcile(&self, object: Arc<K>, cx: &Context<'_>) -> Result<Action> {
        let outcome = (self.reconcile)(object.clone(), self.context.clone()).await;
        match (outcome, &self.error_policy) {
            (Ok(action), _) => Ok(self
                .schedule(action, cx)
                .map_or(Action::done(), Action::requeue_after)),
            (Err(error), None) => {
                self.schedule(TheirAction::await_change(), cx);
                Err(error.into())
            }
            (Err(error), Some(policy)) => {
                let action = policy(object, &error, self.context.clone());
                Err(match self.schedule(action, cx) {
                    Some(delay) => Error::retry_after(error, delay),
                    None => Error::terminal(error),
                })
            }
        }
    }

    async fn absent(&self, cx: &Context<'_>) -> Result<Action> {
        self.schedule(TheirAction::await_change(), cx);
        Ok(Action::done())
    }
}

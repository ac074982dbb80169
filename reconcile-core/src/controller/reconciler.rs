//! The trait that an operator's author implements, and what it is given and gives back.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use kube_client::Client;

use super::Trigger;
use crate::cache::Quarantined;
use crate::error::Result;
use crate::key::Key;
use crate::recorder::Recorder;

/// Brings the world in line with one object at a time.
///
/// For each key, exactly one of these methods runs at a time, and it sees in the informers every
/// write that the one before made through the manager's client. An error or a panic has the key
/// tried again after a backoff.
#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    /// What the controller's own informer holds: a resource, or a projection of one. For a
    /// [keyed](crate::Controller::keyed) controller it is [`Key`].
    type Object: Send + Sync + 'static;

    /// Called when the object, or something that it owns or watches, may have changed.
    async fn reconcile(&self, object: Arc<Self::Object>, cx: &Context<'_>) -> Result<Action>;

    /// Called in place of `reconcile` for an object that is being deleted and still has the
    /// controller's [finalizer](crate::Controller::finalizer). Returning [`Action::done`] removes
    /// the finalizer, and [`Action::requeue_after`] polls a clean-up that is still under way.
    ///
    /// Implement it as an `async fn`, like the others. A controller that has no finalizer never calls
    /// it, and logs an error if it is implemented.
    // Written out as `async_trait` would, so that the default's future is the only one with no size.
    fn finalize<'life0, 'life1, 'life2, 'async_trait>(
        &'life0 self,
        _object: Arc<Self::Object>,
        _cx: &'life1 Context<'life2>,
    ) -> BoxFuture<'async_trait, Result<Action>>
    where
        'life0: 'async_trait,
        'life1: 'async_trait,
        'life2: 'async_trait,
        Self: 'async_trait,
    {
        Box::pin(poll_fn(|_| Poll::Ready(Ok(Action::done()))))
    }

    /// Called in place of `reconcile` when the informer has no object with [`Context::key`]: it was
    /// deleted, the selectors exclude it, or a child or a trigger names an object that is not there.
    ///
    /// It does not prove a deletion: a child's event can overtake that of its new owner.
    /// A deletion while no replica runs is not reported. Cleanup that must happen needs a finalizer.
    async fn absent(&self, _cx: &Context<'_>) -> Result<Action> {
        Ok(Action::done())
    }

    /// Called in place of `reconcile` for an object that exists but does not decode. Such an
    /// object is not finalized, so its deletion waits until it is corrected.
    async fn quarantined(&self, _object: Quarantined, _cx: &Context<'_>) -> Result<Action> {
        Ok(Action::done())
    }
}

/// What should follow a successful reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Action {
    pub(super) requeue: Option<Duration>,
}

impl Action {
    /// Nothing, until something changes.
    pub const fn done() -> Self {
        Self { requeue: None }
    }

    /// Another reconcile after `delay`. One that comes sooner, for a change, takes its place.
    pub const fn requeue_after(delay: Duration) -> Self {
        Self {
            requeue: Some(delay),
        }
    }
}

/// What one reconcile is about, and the means to act.
pub struct Context<'a> {
    pub(super) key: &'a Key,
    pub(super) failures: u32,
    pub(super) client: &'a Client,
    pub(super) recorder: &'a Recorder,
    /// `None` in a unit test.
    #[cfg_attr(not(feature = "kube-runtime"), expect(dead_code))]
    pub(crate) trigger: Option<&'a Trigger>,
}

impl std::fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context")
            .field("key", &self.key)
            .field("failures", &self.failures)
            .finish_non_exhaustive()
    }
}

impl<'a> Context<'a> {
    /// A context with which a unit test calls a reconciler itself.
    ///
    /// ```
    /// # use reconcile_core::{Context, Key, Manager, Recorder};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # let client = Manager::offline("tests").client();
    /// let (key, recorder) = (Key::new("default", "hi"), Recorder::detached());
    /// let cx = Context::new(&key, &client, &recorder).with_failures(3);
    /// assert_eq!(cx.failures(), 3);
    /// # }
    /// ```
    pub fn new(key: &'a Key, client: &'a Client, recorder: &'a Recorder) -> Self {
        Self {
            key,
            failures: 0,
            client,
            recorder,
            trigger: None,
        }
    }

    /// The same context, as after so many failed reconciles.
    #[must_use]
    pub fn with_failures(self, failures: u32) -> Self {
        Self { failures, ..self }
    }

    /// The key being reconciled.
    pub fn key(&self) -> &Key {
        self.key
    }

    /// How many reconciles of this key have failed in a row.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// The same as [`Manager::client`](crate::Manager::client).
    pub fn client(&self) -> &Client {
        self.client
    }

    /// The same as [`Manager::recorder`](crate::Manager::recorder).
    pub fn recorder(&self) -> &Recorder {
        self.recorder
    }
}

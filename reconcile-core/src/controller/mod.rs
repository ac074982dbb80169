//! Describes a controller: what wakes it, and how its reconciles run.

mod brake;
mod difference;
mod dispatch;
mod finalizer;
mod plan;
mod reconciler;
mod shares;
mod source;
mod trigger;
mod worker;

use std::sync::{Arc, Once};
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube_client::Resource;

pub(crate) use self::brake::{Bodies, Brake, Written};
pub(crate) use self::dispatch::Dispatch;
use self::dispatch::{Subjects, Typed};
use self::finalizer::Finalizer;
pub(crate) use self::plan::Plan;
pub use self::reconciler::{Action, Context, Reconciler};
pub(crate) use self::shares::Shares;
use self::source::Relation;
pub use self::source::Source;
pub use self::trigger::Trigger;
pub(crate) use self::worker::Running;
use crate::cache::{Entry, Object};
use crate::informer::{Informer, Untyped};
use crate::key::Key;
use crate::permissions::Permission;
use crate::queue::RateLimiter;

/// Says what wakes a [`Reconciler`] and how it runs. [`Manager::add`](crate::Manager::add) joins
/// the two.
#[must_use = "a controller does nothing until it is added to a manager"]
pub struct Controller<T> {
    plan: Plan,
    subjects: Subjects<T>,
    finalizer: Option<Finalizer<T>>,
    finalizer_patience: Duration,
}

impl<T> std::fmt::Debug for Controller<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Controller")
            .field("name", &self.plan.name)
            .finish_non_exhaustive()
    }
}

impl<T: Send + Sync + 'static> Controller<T> {
    /// A controller that reconciles each of these objects at the start and when it changes.
    ///
    /// `name` labels its metrics and spans. It may have letters, digits and `-_./`, and no other
    /// controller of the manager may share it.
    pub fn new(name: impl Into<String>, objects: impl Into<Source<T>>) -> Self {
        let objects = objects.into();
        let informer = objects.informer.clone();
        let subjects = Subjects::Cached(Informer::new(informer.clone()));
        let mut controller = Self::of(name.into(), Some(informer), subjects);
        controller.plan.routes.push(objects.route(Relation::Same));
        controller
    }

    fn of(name: String, primary: Option<Arc<Untyped>>, subjects: Subjects<T>) -> Self {
        Self {
            plan: Plan::new(name, primary),
            subjects,
            finalizer: None,
            finalizer_patience: Duration::from_secs(300),
        }
    }

    /// Also reconciles an object when one of these that names it as an owner changes or goes.
    ///
    /// Owners are matched by group and kind. A projection need not keep the owner references.
    pub fn owns<C>(mut self, children: impl Into<Source<C>>) -> Self {
        if let Some(primary) = self.primary("owns objects") {
            let route = children.into().route(Relation::OwnedBy(primary));
            self.plan.routes.push(route);
        }
        self
    }

    /// Also reconciles the keys that `keys_of` gives for the old and the new state of one of these.
    ///
    /// `keys_of` may read informers and indexes. It runs on the informer's task, so it must be quick.
    pub fn watches<W, I>(
        mut self,
        others: impl Into<Source<W>>,
        keys_of: impl Fn(&W) -> I + Send + Sync + 'static,
    ) -> Self
    where
        W: 'static,
        I: IntoIterator<Item = Key>,
    {
        let mapper = move |entry: &Entry, keys: &mut Vec<Key>| {
            let object = entry.object.as_ref().map(Object::peek);
            let object = object.as_deref().and_then(|it| it.downcast_ref());
            keys.extend(object.into_iter().flat_map(&keys_of));
        };
        let relation = Relation::Mapped(Box::new(mapper));
        self.plan.routes.push(others.into().route(relation));
        self
    }

    /// Stores this finalizer on each object before its first reconcile, and calls
    /// [`Reconciler::finalize`] when the object is being deleted. Name it like `example.com/cleanup`.
    ///
    /// The start of a deletion passes any [filter](Informer::filter) that would accept the object
    /// as `Added`. But an object that leaves the informer's selectors keeps the finalizer, with no
    /// one to remove it.
    pub fn finalizer(mut self, name: impl Into<String>) -> Self
    where
        T: Resource,
    {
        if let Some(primary) = self.primary("has a finalizer") {
            self.plan.routes[0].finalizes = true;
            self.plan
                .permissions
                .push(Permission::within(&primary, ["patch"]));
            self.finalizer = Some(Finalizer::new(name.into(), primary, T::meta));
        }
        self
    }

    /// Reports an object whose [finalizing](Self::finalizer) takes longer than this, five minutes by
    /// default: in the log, by a `FinalizerStuck` Event, and in `reconcile_core_stuck_finalizers`.
    pub fn report_finalizing_after(mut self, patience: Duration) -> Self {
        self.finalizer_patience = patience;
        self
    }

    /// Reconciles up to this many different keys at once: from 1 to 10,000, and 8 by default.
    pub fn concurrency(mut self, reconciles: usize) -> Self {
        self.plan.concurrency = reconciles;
        self
    }

    /// Keeps a namespace whose reconciles are slow, as behind an admission webhook, from holding up
    /// the others: it starts another reconcile only while it runs fewer than there are idle workers.
    ///
    /// So one namespace alone gets half of the [`concurrency`](Self::concurrency), a second half of
    /// the rest, and busy ones tend to equal shares. Cluster-scoped objects count as one namespace.
    pub fn fair_by_namespace(mut self) -> Self {
        self.plan.fair_by_namespace = true;
        self
    }

    /// Drops a reconcile that takes longer than this, and counts it as failed. By default none is.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.plan.timeout = Some(limit);
        self
    }

    /// Reconciles every cached object about this often, at low priority and without listing, to
    /// notice drift in things that Kubernetes does not report. By default that never happens.
    pub fn resync(mut self, period: Duration) -> Self {
        self.plan.resync = self.primary("resyncs").map(|_| period);
        self
    }

    /// Paces retries with `limiter`, in place of the default that [`Queue::new`](crate::queue::Queue::new) describes.
    pub fn rate_limiter(mut self, limiter: impl RateLimiter) -> Self {
        self.plan.trigger.queue = self.plan.trigger.queue.rate_limiter(limiter);
        self
    }

    /// Gathers the changes that come within `window` of a key's first into one reconcile at its end.
    /// The first list, retries and requeues do not wait.
    pub fn debounce(mut self, window: Duration) -> Self {
        self.plan.debounce = window;
        self
    }

    /// Also reconciles each key that `keys` gives, such as those of a message queue. The stream is
    /// polled only while the controller runs, and so only on the leader. It may end.
    pub fn events(mut self, keys: impl Stream<Item = Key> + Send + 'static) -> Self {
        self.plan.events.push(keys.boxed());
        self
    }

    /// Declares that the reconciler calls [`set_status`](crate::set_status) on its objects, for
    /// [`Manager::permissions`](crate::Manager::permissions).
    pub fn sets_status(mut self) -> Self {
        if let Some(primary) = self.primary("sets a status") {
            let permission = Permission::within(&primary, ["patch"]).subresource("status");
            self.plan.permissions.push(permission);
        }
        self
    }

    /// A handle through which anything outside Kubernetes can ask for a reconcile.
    pub fn trigger(&self) -> Trigger {
        self.plan.trigger.clone()
    }

    /// The informer of the controller's own objects, for a setting that makes no sense without one.
    fn primary(&mut self, setting: &str) -> Option<Arc<Untyped>> {
        if self.plan.primary.is_none() {
            self.plan.misuse = Some(format!("it {setting}, but its keys are not objects"));
        }
        self.plan.primary.clone()
    }

    pub(crate) fn join<R: Reconciler<Object = T>>(
        mut self,
        reconciler: R,
    ) -> (Plan, Box<dyn Dispatch>) {
        if let Some(finalizer) = &mut self.finalizer {
            finalizer.patience = self.finalizer_patience;
        }
        let dispatch = Typed {
            subjects: self.subjects,
            finalizer: self.finalizer,
            reconciler,
            finalize_checked: Once::new(),
        };
        (self.plan, Box::new(dispatch))
    }
}

impl Controller<Key> {
    /// A controller whose keys name no object: a group of pods, a tenant, a row in a database. They
    /// come from [`watches`](Self::watches), [`events`](Self::events) and its [`trigger`](Self::trigger).
    ///
    /// Its reconciler is given the key as its object. Any text makes a key, with [`Key::cluster`].
    pub fn keyed(name: impl Into<String>) -> Self {
        Self::of(name.into(), None, Subjects::Keys(std::convert::identity))
    }
}

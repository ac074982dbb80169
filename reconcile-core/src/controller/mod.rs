//! Describes a controller: what wakes it, and how its reconciles run.

mod finalizer;
mod reconciler;
mod shares;
mod source;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use kube_client::Resource;

use self::finalizer::Finalizer;
pub use self::reconciler::{Action, Context, Reconciler};
pub(crate) use self::shares::Shares;
pub use self::source::Source;
use self::source::{Relation, Route};
pub(crate) use self::worker::Running;
use crate::cache::Entry;
use crate::error::Result;
use crate::informer::{Informer, Untyped};
use crate::key::Key;
use crate::queue::{Priority, Queue, RateLimiter};

/// Says what wakes a [`Reconciler`] and how it runs. [`Manager::add`](crate::Manager::add) joins
/// the two.
#[must_use = "a controller does nothing until it is added to a manager"]
pub struct Controller<T> {
    plan: Plan,
    finalizer: Option<Finalizer<T>>,
}

impl<T> std::fmt::Debug for Controller<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Controller")
            .field("name", &self.plan.name)
            .finish_non_exhaustive()
    }
}

/// The part of a controller that does not depend on its type.
pub(crate) struct Plan {
    name: String,
    primary: Arc<Untyped>,
    /// The primary's comes first.
    routes: Vec<Route>,
    queue: Queue<Key>,
    concurrency: usize,
    fair_by_namespace: bool,
    timeout: Option<Duration>,
    resync: Option<Duration>,
}

impl<T: Send + Sync + 'static> Controller<T> {
    /// A controller that reconciles each of these objects at the start and when it changes.
    ///
    /// `name` labels its metrics and spans. It may have letters, digits and `-_./`, and no other
    /// controller of the manager may share it.
    pub fn new(name: impl Into<String>, objects: impl Into<Source<T>>) -> Self {
        let objects = objects.into();
        let plan = Plan {
            name: name.into(),
            primary: objects.informer.clone(),
            routes: vec![objects.route(Relation::Same)],
            queue: Queue::new(),
            concurrency: 8,
            fair_by_namespace: false,
            timeout: None,
            resync: None,
        };
        Self {
            plan,
            finalizer: None,
        }
    }

    /// Also reconciles an object when one of these that names it as an owner changes or goes.
    ///
    /// Owners are matched by group and kind. A projection need not keep the owner references.
    pub fn owns<C>(mut self, children: impl Into<Source<C>>) -> Self {
        let relation = Relation::OwnedBy(self.plan.primary.clone());
        self.plan.routes.push(children.into().route(relation));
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
            let object = entry.object.as_deref().and_then(|it| it.downcast_ref());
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
        self.plan.routes[0].finalizes = true;
        self.finalizer = Some(Finalizer {
            name: name.into(),
            resource: self.plan.primary.resource.clone(),
            metadata: T::meta,
        });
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
        self.plan.resync = Some(period);
        self
    }

    /// Paces retries with `limiter`, in place of the default that [`Queue::new`] describes.
    pub fn rate_limiter(mut self, limiter: impl RateLimiter) -> Self {
        self.plan.queue = self.plan.queue.rate_limiter(limiter);
        self
    }

    /// A handle through which anything outside Kubernetes can ask for a reconcile.
    pub fn trigger(&self) -> Trigger {
        Trigger(self.plan.queue.clone())
    }

    pub(crate) fn join<R: Reconciler<Object = T>>(
        self,
        reconciler: R,
    ) -> (Plan, Box<dyn Dispatch>) {
        let dispatch = Typed {
            objects: Informer::new(self.plan.primary.clone()),
            finalizer: self.finalizer,
            reconciler,
        };
        (self.plan, Box::new(dispatch))
    }
}

/// Asks a controller for reconciles, from any thread and without waiting. Clones share the queue.
///
/// Requests made before the controller starts are kept, one for each key.
#[derive(Clone, Debug)]
pub struct Trigger(Queue<Key>);

impl Trigger {
    /// Asks that `key` be reconciled as soon as possible.
    pub fn wake(&self, key: Key) {
        self.0.add(key);
    }

    /// Asks that `key` be reconciled within `delay`. A reconcile that starts sooner counts.
    pub fn schedule(&self, key: Key, priority: Priority, delay: Duration) {
        self.0.schedule(key, priority, delay);
    }
}

/// Calls the reconciler's method that fits the key's state in the cache.
pub(crate) trait Dispatch: Send + Sync {
    fn call<'a>(&'a self, cx: &'a Context<'a>) -> BoxFuture<'a, Result<Action>>;
}

struct Typed<R: Reconciler> {
    objects: Informer<R::Object>,
    finalizer: Option<Finalizer<R::Object>>,
    reconciler: R,
}

impl<R: Reconciler> Dispatch for Typed<R> {
    fn call<'a>(&'a self, cx: &'a Context<'a>) -> BoxFuture<'a, Result<Action>> {
        match (self.objects.get(cx.key()), &self.finalizer) {
            (Ok(Some(object)), None) => self.reconciler.reconcile(object, cx),
            (Ok(Some(object)), Some(it)) => Box::pin(it.run(&self.reconciler, object, cx)),
            (Ok(None), _) => self.reconciler.absent(cx),
            (Err(object), _) => self.reconciler.quarantined(object, cx),
        }
    }
}

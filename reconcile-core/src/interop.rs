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

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use kube_client::Resource;
use kube_runtime::controller::Action as TheirAction;
use kube_runtime::watcher;
use serde::de::DeserializeOwned;

use crate::cache::{Change, Entry, Listing, Owner, Uid, Version};
use crate::error::describe;
use crate::informer::{BACKOFF, Feed};
use crate::time::jitter;
use crate::{Action, Context, Error, Informer, Key, Manager, Reconciler, Result};

/// How many of a stream's events are stored at a time, if that many are ready.
const BATCH: usize = 256;

type ReconcileFn<K, C, E> =
    Box<dyn Fn(Arc<K>, Arc<C>) -> BoxFuture<'static, Result<TheirAction, E>> + Send + Sync>;
type PolicyFn<K, C, E> = Box<dyn Fn(Arc<K>, &E, Arc<C>) -> TheirAction + Send + Sync>;

/// A kube-runtime reconcile function as a [`Reconciler`]. [`reconciler`] makes one.
#[must_use]
pub struct Adapter<K, C, E> {
    reconcile: ReconcileFn<K, C, E>,
    error_policy: Option<PolicyFn<K, C, E>>,
    context: Arc<C>,
}

impl<K, C, E> std::fmt::Debug for Adapter<K, C, E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}

/// Adapts the `reconcile` and `context` that were passed to kube-runtime's `Controller::run`.
///
/// Put [`Manager::client`] in the context, and the function reads its own writes.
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
}

#[async_trait]
impl<K, C, E> Reconciler for Adapter<K, C, E>
where
    K: Send + Sync + 'static,
    C: Send + Sync + 'static,
    E: Into<Error> + 'static,
{
    type Object = K;

    async fn reconcile(&self, object: Arc<K>, _cx: &Context<'_>) -> Result<Action> {
        let outcome = (self.reconcile)(object.clone(), self.context.clone()).await;
        match (outcome, &self.error_policy) {
            (Ok(action), _) => Ok(delay_of(&action).map_or(Action::done(), Action::requeue_after)),
            (Err(error), None) => Err(error.into()),
            (Err(error), Some(policy)) => {
                let action = policy(object, &error, self.context.clone());
                Err(match delay_of(&action) {
                    Some(delay) => Error::retry_after(error, delay),
                    None => Error::terminal(error),
                })
            }
        }
    }
}

/// kube-runtime shows an action's delay only through `Debug`, so what is read there is checked
/// against the action. A delay that cannot be read still gets a requeue.
fn delay_of(action: &TheirAction) -> Option<Duration> {
    const FALLBACK: Duration = Duration::from_secs(300);
    if *action == TheirAction::await_change() {
        return None;
    }
    let text = format!("{action:?}");
    let delay = text.split(['(', ')']).nth(1);
    let delay = delay.and_then(|delay| delay.parse::<jiff::SignedDuration>().ok());
    let delay = delay.map(|delay| delay.unsigned_abs());
    Some(
        delay
            .filter(|delay| *action == TheirAction::requeue(*delay))
            .unwrap_or(FALLBACK),
    )
}

/// An informer that an existing `watcher` stream fills. It backs off after the stream's errors, and
/// the manager fails if the stream ends.
///
/// Relists are atomic and reveal deletions, as with [`Manager::informer`]. But the manager does not
/// know what the stream selects, so nothing waits for this informer to show a write, or to catch up
/// after a takeover; and an object that does not decode fails the stream's whole list.
pub fn informer<K>(
    manager: &mut Manager,
    stream: impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send + 'static,
) -> Informer<K>
where
    K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
{
    let informer = manager.unfed_informer::<K>();
    let feed = informer.untyped.feeds[0].clone();
    manager.task(format!("the watcher of {feed}"), |stop| async move {
        tokio::select! {
            biased;
            () = stop.requested() => Ok(()),
            () = follow(&feed, stream.map(Step::of).boxed()) => Err("its stream ended".into()),
        }
    });
    informer
}

/// A watcher's event, with the object already where the cache will keep it.
enum Step {
    Changed(Key, Option<Entry>),
    ListBegun,
    Listed(Key, Entry),
    ListEnded,
    Failed(String),
}

impl Step {
    fn of<K: Resource + Send + Sync + 'static>(event: watcher::Result<watcher::Event<K>>) -> Self {
        use watcher::Event;
        match event {
            Ok(Event::Apply(object)) => {
                Self::Changed(Key::of(&object), Some(entry(Arc::new(object))))
            }
            Ok(Event::Delete(object)) => Self::Changed(Key::of(&object), None),
            Ok(Event::Init) => Self::ListBegun,
            Ok(Event::InitApply(object)) => Self::Listed(Key::of(&object), entry(Arc::new(object))),
            Ok(Event::InitDone) => Self::ListEnded,
            Err(error) => Self::Failed(describe(&error)),
        }
    }
}

async fn follow(feed: &Feed, mut steps: BoxStream<'static, Step>) {
    let (mut listing, mut batch, mut failures) = (Listing::default(), Vec::new(), 0u32);
    loop {
        let ready = (batch.len() < BATCH).then(|| steps.next().now_or_never());
        let step = match ready.flatten() {
            Some(step) => step,
            None => {
                feed.cache.apply(&mut batch);
                tokio::task::yield_now().await;
                steps.next().await
            }
        };
        if !matches!(step, Some(Step::Changed(..))) && !batch.is_empty() {
            feed.cache.apply(&mut batch);
        }
        match step {
            Some(Step::Changed(key, new)) => {
                failures = 0;
                batch.push(Change {
                    key,
                    old: None,
                    new,
                });
            }
            Some(Step::ListBegun) => listing.clear(),
            Some(Step::Listed(key, new)) => {
                let cached = feed.cache.get(&key);
                let same = cached.filter(|old| old.is_at(new.uid, &new.version));
                listing.insert(key, same.unwrap_or(new));
            }
            Some(Step::ListEnded) => {
                feed.cache.replace(None, std::mem::take(&mut listing));
                feed.progress.send_modify(|progress| {
                    progress.version = Some(Version::parse(""));
                    progress.trouble = None;
                });
                failures = 0;
            }
            Some(Step::Failed(mut cause)) => {
                // A decoding error may quote a Secret's value.
                if feed.resource.is("", "secrets") {
                    cause = "the cause is not shown for Secrets".into();
                }
                let trouble = format!("cannot list or watch {feed}: {cause}");
                tracing::warn!("{trouble}");
                // A resumed watch gives no sign until something changes, so only a failing first
                // list counts against readiness.
                feed.progress
                    .send_modify(|it| it.trouble = it.version.is_none().then_some(trouble));
                tokio::time::sleep(jitter(BACKOFF.after(failures), 1.0)).await;
                failures = failures.saturating_add(1);
            }
            None => return,
        }
    }
}

fn entry<K: Resource + Send + Sync + 'static>(mut object: Arc<K>) -> Entry {
    if object.meta().managed_fields.is_some()
        && let Some(object) = Arc::get_mut(&mut object)
    {
        object.meta_mut().managed_fields = None;
    }
    let meta = object.meta();
    let owners = meta.owner_references.as_ref().map(|owners| {
        let owners = owners.iter();
        owners
            .map(|it| Owner::new(&it.api_version, &it.kind, &it.name, &it.uid))
            .collect()
    });
    Entry {
        quarantined: None,
        uid: Uid::of(meta.uid.as_deref().unwrap_or_default()),
        version: Version::parse(meta.resource_version.as_deref().unwrap_or_default()),
        owners,
        deleting: meta.deletion_timestamp.is_some(),
        bound: false,
        object: Some(object),
    }
}

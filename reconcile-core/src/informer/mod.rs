//! The typed handle to a shared cache of one kind of object.

mod decode;
mod event;
mod feed;
mod list;
mod reflector;
mod stream;
mod subscription;
mod untyped;
mod watch;

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use kube_client::Resource;

pub(crate) use self::decode::{DecodeFn, decode_projection, decode_whole};
pub use self::event::Event;
pub(crate) use self::event::{events_of, typed};
pub(crate) use self::feed::{Feed, ListQuery};
pub(crate) use self::reflector::{BACKOFF, Reflector};
pub use self::subscription::Subscription;
pub(crate) use self::untyped::Untyped;
pub use self::watch::Watch;
use crate::cache::{Cache, Entry, Quarantined};
use crate::key::Key;

/// A cache of one kind of object, which a [`Manager`](crate::Manager) keeps up to date. Clones
/// share it.
///
/// Reads never wait for the network, and each sees one snapshot, even during a relist. The cache
/// is empty until it [has synced](Self::synced); reconcilers and leader-only tasks start after that.
pub struct Informer<T> {
    pub(crate) untyped: Arc<Untyped>,
    holds: PhantomData<fn() -> T>,
}

impl<T> std::fmt::Debug for Informer<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Informer")
            .field("resource", &self.untyped.resource.to_string())
            .finish_non_exhaustive()
    }
}

impl<T> Clone for Informer<T> {
    fn clone(&self) -> Self {
        Self::new(self.untyped.clone())
    }
}

impl<T> Informer<T> {
    pub(crate) fn new(untyped: Arc<Untyped>) -> Self {
        Self {
            untyped,
            holds: PhantomData,
        }
    }
}

impl<T: Send + Sync + 'static> Informer<T> {
    /// The object with this key, if it exists.
    ///
    /// # Errors
    /// If it exists but does not decode, so that no one takes it for deleted.
    pub fn get(&self, key: &Key) -> Result<Option<Arc<T>>, Quarantined> {
        let cache = &self.untyped.cache;
        cache.read(|objects| objects.entries().get(key).map_or(Ok(None), current))
    }

    /// Every object. One in quarantine appears in its last state that decoded. If it had none it
    /// is left out, so consult [`quarantined`](Self::quarantined) before acting on an absence.
    pub fn list(&self) -> Vec<Arc<T>> {
        let cache = &self.untyped.cache;
        cache.read(|objects| objects.entries().values().filter_map(typed).collect())
    }

    /// The objects that name `owner`, by its UID, in their owner references. As for the garbage
    /// collector, a namespaced owner has children only in its own namespace.
    ///
    /// # Errors
    /// If one of them does not decode, so that no one creates another in its place.
    pub fn owned_by(&self, owner: &impl Resource) -> Result<Vec<Arc<T>>, Quarantined> {
        let Untyped {
            cache, owner_index, ..
        } = &*self.untyped;
        let uids = |entry: &Entry| entry.owners().iter().map(|it| it.uid.to_string()).collect();
        let index = *owner_index.get_or_init(|| cache.add_index(Box::new(uids)));
        let uid = owner.meta().uid.as_deref().unwrap_or_default();
        let namespace = owner.meta().namespace.as_deref();
        let namespace = namespace.filter(|namespace| !namespace.is_empty());
        cache.read(|objects| {
            let children = objects.indexed(index, uid);
            children
                .filter(|(key, _)| namespace.is_none() || key.namespace() == namespace)
                .filter_map(|(_, entry)| current(entry).transpose())
                .collect()
        })
    }

    /// The objects that exist but do not decode.
    pub fn quarantined(&self) -> Vec<Quarantined> {
        self.untyped.cache.read(|objects| {
            let report = |key| objects.entries().get::<Key>(key)?.quarantined.clone();
            objects.quarantine().iter().filter_map(report).collect()
        })
    }

    /// Adds an index, which finds an object under each of the strings that `values_of` gives.
    ///
    /// It may be added at any time, and is kept up to date for as long as the informer lives.
    /// `values_of` runs while the cache is locked: it must be quick, depend only on the object,
    /// and not read this informer. An object for which it panics is left out.
    pub fn index<I>(&self, values_of: impl Fn(&T) -> I + Send + Sync + 'static) -> Index<T>
    where
        I: IntoIterator<Item = String>,
    {
        let values_of = move |entry: &Entry| {
            let object = entry.object.as_deref().and_then(|it| it.downcast_ref());
            let values = || object.into_iter().flat_map(&values_of).collect();
            catch_unwind(AssertUnwindSafe(values)).unwrap_or_default()
        };
        Index {
            cache: self.untyped.cache.clone(),
            index: self.untyped.cache.add_index(Box::new(values_of)),
            holds: PhantomData,
        }
    }

    /// Starts a stream of every object and then every change, with no gap between the two.
    pub fn subscribe(&self) -> Subscription<T> {
        Subscription::new(&self.untyped.cache)
    }

    /// Whether the first list has reached the cache.
    pub fn is_synced(&self) -> bool {
        self.untyped.is_synced()
    }

    /// Waits until the first list has reached the cache, which needs the manager to run.
    pub async fn synced(&self) {
        self.untyped.synced().await;
    }
}

fn current<T: Send + Sync + 'static>(entry: &Entry) -> Result<Option<Arc<T>>, Quarantined> {
    entry
        .quarantined
        .clone()
        .map_or_else(|| Ok(typed(entry)), Err)
}

/// Finds an informer's objects by a value. [`Informer::index`] makes one.
pub struct Index<T> {
    cache: Arc<Cache>,
    index: usize,
    holds: PhantomData<fn() -> T>,
}

impl<T> std::fmt::Debug for Index<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Index").finish_non_exhaustive()
    }
}

impl<T> Clone for Index<T> {
    fn clone(&self) -> Self {
        Self {
            cache: self.cache.clone(),
            ..*self
        }
    }
}

impl<T: Send + Sync + 'static> Index<T> {
    /// The objects filed under `value`, as [`Informer::list`] would show them.
    pub fn get(&self, value: &str) -> Vec<Arc<T>> {
        self.cache.read(|objects| {
            let entries = objects.indexed(self.index, value);
            entries.filter_map(|(_, entry)| typed(entry)).collect()
        })
    }
}

//! The typed handle to an index of an informer's cache.

use std::marker::PhantomData;
use std::sync::Arc;

use super::decode_all;
use crate::cache::{Cache, IndexFn};

/// Finds an informer's objects by a value. [`Informer::index`](crate::Informer::index) makes one.
pub struct Index<T> {
    place: Arc<Place>,
    holds: PhantomData<fn() -> T>,
}

/// Where in the cache the index is. It is removed when this is dropped, since the informer may outlive
/// the submanager that added it.
struct Place(Arc<Cache>, usize);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.remove_index(self.1);
    }
}

impl<T> std::fmt::Debug for Index<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Index").finish_non_exhaustive()
    }
}

impl<T> Clone for Index<T> {
    fn clone(&self) -> Self {
        Self {
            place: self.place.clone(),
            holds: PhantomData,
        }
    }
}

impl<T: Send + Sync + 'static> Index<T> {
    pub(super) fn new(cache: Arc<Cache>, values_of: IndexFn) -> Self {
        let index = cache.add_index(values_of);
        Self {
            place: Arc::new(Place(cache, index)),
            holds: PhantomData,
        }
    }

    /// The objects filed under `value`, as [`Informer::list`](crate::Informer::list) would show them.
    pub fn get(&self, value: &str) -> Vec<Arc<T>> {
        let Place(cache, index) = &*self.place;
        decode_all(cache.read(|objects| {
            let entries = objects.indexed(*index, value);
            entries.filter_map(|(_, it)| it.object.clone()).collect()
        }))
    }
}

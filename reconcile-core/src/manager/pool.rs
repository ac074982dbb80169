//! Shares things among managers without keeping any alive. Loom runs this file as it is.

use std::sync::{Arc, Weak};

use crate::sync::Mutex;

pub(super) struct Pool<T>(Mutex<Vec<Weak<T>>>);

impl<T> Pool<T> {
    pub fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// The one that someone still holds, or else a new one. Of callers who race, one makes it.
    ///
    /// A `T` may be dropped while the pool is locked, so dropping it must not use the pool.
    pub fn find_or_make(
        &self,
        is_it: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<T>> {
        let mut all = self.0.lock();
        all.retain(|it| it.strong_count() > 0);
        if let Some(found) = all.iter().filter_map(Weak::upgrade).find(|it| is_it(it)) {
            return Some(found);
        }
        let made = Arc::new(make()?);
        all.push(Arc::downgrade(&made));
        Some(made)
    }
}

//! What subscribers and predicates are told.

use std::sync::Arc;

use crate::cache::{Change, Decoded, Entry, Object, Quarantined};
use crate::key::Key;

/// A change to an informer's objects. An object that was deleted and created again gives
/// `Deleted` and then `Added`, even if the watch missed both.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<T> {
    /// The object is new to the receiver.
    #[non_exhaustive]
    Added {
        /// Its key.
        key: Key,
        /// Its state.
        new: Arc<T>,
    },
    /// The object changed. States between the two may have been skipped.
    #[non_exhaustive]
    Updated {
        /// Its key.
        key: Key,
        /// The state last delivered.
        old: Arc<T>,
        /// The newest state.
        new: Arc<T>,
    },
    /// The object was deleted, or no longer matches the selectors.
    #[non_exhaustive]
    Deleted {
        /// Its key.
        key: Key,
        /// The state last delivered; `None` if it was only ever quarantined.
        old: Option<Arc<T>>,
    },
    /// The object exists, but its newest state does not decode. Any state delivered before stands.
    Quarantined(Quarantined),
    /// Every object that existed at the start has been delivered. It comes once, and only to a
    /// [`Subscription`](crate::Subscription).
    Synced,
}

/// One of [`Object`]'s ways to read it, which differ in whether the decoded copy is kept.
pub(crate) type Access = fn(&Object) -> Decoded;

/// The entry's object, which the informer's decoder made a `T`.
fn typed<T: Send + Sync + 'static>(entry: &Entry, access: Access) -> Option<Arc<T>> {
    access(entry.object.as_ref()?).downcast().ok()
}

/// The events that tell of one change.
pub(crate) fn events_of<T: Send + Sync + 'static>(
    change: &Change,
    access: Access,
) -> impl Iterator<Item = Event<T>> + use<T> {
    let typed = |entry| typed(entry, access);
    let key = || change.key.clone();
    let new = change.new.as_ref();
    let survives = |old: &&Entry| new.is_some_and(|new| new.uid == old.uid);
    let before = change.old.as_ref().filter(survives);
    let deleted = change.old.as_ref().filter(|_| before.is_none());
    let deleted = deleted.map(|old| Event::Deleted {
        key: key(),
        old: typed(old),
    });
    let is_unchanged = |new: &&Entry| before.is_some_and(|old| old.shares_object_with(new));
    let changed = new.filter(|new| !is_unchanged(new));
    let stored = match (before.and_then(typed), changed.and_then(typed)) {
        (None, Some(new)) => Some(Event::Added { key: key(), new }),
        (Some(old), Some(new)) => Some(Event::Updated {
            key: key(),
            old,
            new,
        }),
        _ => None,
    };
    let quarantined = new.and_then(|new| new.quarantined.clone());
    let events = [deleted, stored, quarantined.map(Event::Quarantined)];
    events.into_iter().flatten()
}

//! Turns an informer's changes into keys in a controller's queue.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Trigger;
use super::brake::Cause;
use crate::cache::{Change, Entry, Object, Sink};
use crate::informer::{Event, Informer, Untyped, events_of};
use crate::key::Key;
use crate::queue::{Priority, Request, due_in};

type Filter = Box<dyn Fn(&Change) -> bool + Send + Sync>;
type Mapper = Box<dyn Fn(&Entry, &mut Vec<Key>) + Send + Sync>;

/// An informer's changes, perhaps [filtered](Informer::filter). `&informer` converts into one.
pub struct Source<T> {
    pub(super) informer: Arc<Untyped>,
    filter: Option<Filter>,
    holds: PhantomData<fn() -> T>,
}

impl<T> std::fmt::Debug for Source<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Source")
            .field("resource", &self.informer.resource.to_string())
            .finish_non_exhaustive()
    }
}

impl<T> From<&Informer<T>> for Source<T> {
    fn from(informer: &Informer<T>) -> Self {
        Self {
            informer: informer.untyped.clone(),
            filter: None,
            holds: PhantomData,
        }
    }
}

impl<T: Send + Sync + 'static> Informer<T> {
    /// This informer as a source that wakes a controller only for the events that `predicate`
    /// accepts. It has no bearing on the controller's other sources, nor on the cache.
    ///
    /// [`predicates`](crate::predicates) has the usual ones. It runs on the informer's task, so it
    /// must be quick. Entering and leaving quarantine always pass. For the start of a deletion, see
    /// [`Controller::finalizer`](crate::Controller::finalizer).
    pub fn filter(
        &self,
        predicate: impl Fn(&Event<T>) -> bool + Send + Sync + 'static,
    ) -> Source<T> {
        let filter = move |change: &Change| {
            sides(change).any(|entry| entry.quarantined.is_some())
                || events_of(change, Object::peek).any(|event| predicate(&event))
        };
        Source {
            filter: Some(Box::new(filter)),
            ..self.into()
        }
    }
}

impl<T> Source<T> {
    pub(super) fn route(self, relation: Relation) -> Route {
        Route {
            informer: self.informer,
            filter: self.filter,
            relation,
            finalizes: false,
        }
    }
}

/// How a source's objects bear on the controller's own.
pub(super) enum Relation {
    Same,
    OwnedBy(Arc<Untyped>),
    Mapped(Mapper),
}

pub(super) struct Route {
    pub informer: Arc<Untyped>,
    filter: Option<Filter>,
    pub relation: Relation,
    /// Whether these objects carry the controller's finalizer.
    pub finalizes: bool,
}

fn sides(change: &Change) -> impl Iterator<Item = &Entry> {
    change.old.iter().chain(&change.new)
}

/// Runs on the informer's task, and so misses no state: a buffer that merged changes could hide a
/// child that a reconcile saw in the cache and that has gone since.
pub(super) struct Enqueuer {
    pub route: Route,
    /// As the brake knows the informer's type.
    pub resource: Arc<str>,
    pub trigger: Trigger,
}

impl Enqueuer {
    /// A predicate that panics lets the change through.
    fn accepts(&self, change: &Change) -> bool {
        let Some(filter) = &self.route.filter else {
            return true;
        };
        let passes =
            |change: &Change| catch_unwind(AssertUnwindSafe(|| filter(change))).unwrap_or(true);
        // A predicate on the spec would leave the object waiting on its finalizer for ever. One
        // that refuses the object itself still holds, since another controller may be in charge.
        let as_added = || Change {
            old: None,
            ..change.clone()
        };
        passes(change) || (self.route.finalizes && change.begins_deletion() && passes(&as_added()))
    }
}

impl Sink for Enqueuer {
    fn deliver(&self, changes: &[Change], initial: bool) {
        let mut requests = Vec::with_capacity(changes.len());
        let mut keys = Vec::new();
        let due = due_in(self.trigger.debounce);
        for change in changes.iter().filter(|change| self.accepts(change)) {
            let same_object =
                matches!((&change.old, &change.new), (Some(old), Some(new)) if old.uid == new.uid);
            let reason = match &self.route.relation {
                Relation::Same => {
                    keys.push(change.key.clone());
                    match change.new {
                        None => "deleted",
                        Some(_) if same_object => "updated",
                        Some(_) => "created",
                    }
                }
                Relation::OwnedBy(primary) => {
                    let namespace = change.key.namespace();
                    let owners = sides(change).flat_map(Entry::owners);
                    let owners =
                        owners.filter_map(|it| primary.resource.key_of_owner(it, namespace));
                    keys.extend(owners.filter(|key| primary.covers(key.namespace())));
                    "owned object changed"
                }
                Relation::Mapped(mapper) => {
                    for entry in sides(change) {
                        if catch_unwind(AssertUnwindSafe(|| mapper(entry, &mut keys))).is_err() {
                            tracing::error!(object = %change.key, "a `watches` mapper panicked");
                        }
                    }
                    "watched object changed"
                }
            };
            let request = Request {
                forget_failures: matches!(self.route.relation, Relation::Same) && !same_object,
                ..match initial {
                    true => Request::now(Priority::Low, "initial list"),
                    false => Request {
                        due,
                        ..Request::now(Priority::Normal, reason)
                    },
                }
            };
            let cause = match (&self.route.relation, &change.new) {
                (Relation::Same, Some(new)) => Cause::Own(&new.version),
                (Relation::Same, None) => Cause::Other,
                (_, new) => Cause::Related {
                    resource: &self.resource,
                    key: &change.key,
                    is_deleted: new.is_none(),
                },
            };
            keys.dedup();
            keys.iter()
                .for_each(|key| self.trigger.brake.note(key, &cause));
            requests.extend(keys.drain(..).map(|key| (key, request)));
        }
        if !requests.is_empty() {
            self.trigger.queue.add_all(requests);
        }
    }
}

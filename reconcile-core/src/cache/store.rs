//! The cache's two locks: changes are stored in one step, and then announced in order.

use std::sync::{Arc, Weak};

use super::objects::Objects;
use super::{Change, Entry, IndexFn, Listing, Object};
use crate::key::Key;
use crate::sync::{Mutex, RwLock};

/// How many objects of a snapshot are copied at a time.
const SNAPSHOT_CHUNK: usize = 1024;

/// Hears of every change, on the writer's thread. It may read the cache, and must not block.
pub(crate) trait Sink: Send + Sync {
    /// `initial` marks objects that were there before the sink, or that a first list found.
    fn deliver(&self, changes: &[Change], initial: bool);
    /// All initial objects have been delivered.
    fn synced(&self) {}
    /// Nothing more will be delivered.
    fn closed(&self) {}
}

pub(crate) struct Cache {
    /// Held from before a write until it has been announced, so that a new sink finds each change
    /// either in its snapshot or among its deliveries. Always taken before `objects`.
    audience: Mutex<Audience>,
    objects: RwLock<Objects>,
}

struct Audience {
    sinks: Vec<Weak<dyn Sink>>,
    /// The parts that have not been listed yet: namespaces, or `None` for everything.
    unlisted: Vec<Option<String>>,
    any_listed: bool,
    /// The sinks have been told so.
    synced: bool,
    closed: bool,
}

impl Audience {
    fn stop_waiting_for(&mut self, namespace: Option<&str>) {
        self.unlisted.retain(|part| part.as_deref() != namespace);
        if !self.synced && self.any_listed && self.unlisted.is_empty() {
            self.synced = true;
            self.tell(|sink| sink.synced());
        }
    }

    fn tell(&mut self, tell: impl Fn(&dyn Sink)) {
        self.sinks
            .retain(|sink| sink.upgrade().inspect(|sink| tell(&**sink)).is_some());
    }
}

impl Cache {
    /// A cache that is synced once each of `parts` has been [replaced](Self::replace).
    pub fn new(parts: Vec<Option<String>>) -> Self {
        Self {
            audience: Mutex::new(Audience {
                sinks: Vec::new(),
                unlisted: parts,
                any_listed: false,
                synced: false,
                closed: false,
            }),
            objects: RwLock::new(Objects::default()),
        }
    }

    /// Runs `query` on one snapshot.
    pub fn read<R>(&self, query: impl FnOnce(&Objects) -> R) -> R {
        query(&self.objects.read())
    }

    pub fn get(&self, key: &Key) -> Option<Entry> {
        self.read(|objects| objects.entries().get(key).cloned())
    }

    /// Like `get`, but every sink has already heard of what it returns.
    pub fn get_announced(&self, key: &Key) -> Option<Entry> {
        let _no_write_under_way = self.audience.lock();
        self.get(key)
    }

    pub fn add_index(&self, values_of: IndexFn) -> usize {
        self.objects.write().add_index(values_of)
    }

    pub fn remove_index(&self, index: usize) {
        // It is dropped with the lock released, since it may hold another index of this cache.
        let values_of = self.objects.write().remove_index(index);
        drop(values_of);
    }

    /// Stores the `new` side of each change, fills in its `old` side, and announces the batch.
    /// Leaves `batch` empty.
    pub fn apply(&self, batch: &mut Vec<Change>) {
        let mut audience = self.audience.lock();
        let mut objects = self.objects.write();
        batch.retain_mut(|change| {
            change.old = objects.set(&change.key, &mut change.new);
            change.old.is_some() || change.new.is_some()
        });
        drop(objects);
        audience.tell(|sink| sink.deliver(batch, false));
        drop(audience);
        batch.clear();
    }

    /// Makes `listing` the whole content of `namespace`, or of the cache, in one step. Deletions
    /// are announced first; entries that are clones of the cached ones are not announced.
    pub fn replace(&self, namespace: Option<&str>, listing: Listing) {
        let mut audience = self.audience.lock();
        // Only the holder of `audience` changes entries, so readers may go on meanwhile.
        let (gone, fresh) = self.read(|objects| {
            let cached = objects.entries();
            let in_part = |key: &&Key| namespace.is_none() || key.namespace() == namespace;
            let missing = |key: &&Key| !listing.contains_key(*key);
            let gone: Vec<Key> = cached
                .keys()
                .filter(in_part)
                .filter(missing)
                .cloned()
                .collect();
            let differs = |(key, new)| !cached.get::<Key>(key).is_some_and(|old| old.is(new));
            (gone, listing.iter().map(differs).collect::<Vec<bool>>())
        });
        let mut objects = self.objects.write();
        objects.reserve(listing.len());
        objects.listed.insert(namespace.map(String::from));
        let removals = gone.into_iter().map(|key| (key, None));
        let fresh = listing.into_iter().zip(fresh).filter(|(_, fresh)| *fresh);
        let mut changes = Vec::new();
        for (key, mut new) in removals.chain(fresh.map(|((key, new), _)| (key, Some(new)))) {
            let old = objects.set(&key, &mut new);
            if !audience.sinks.is_empty() {
                changes.push(Change { key, old, new });
            }
        }
        drop(objects);

        let initial = audience
            .unlisted
            .iter()
            .any(|it| it.as_deref() == namespace);
        audience.tell(|sink| sink.deliver(&changes, initial));
        audience.any_listed = true;
        audience.stop_waiting_for(namespace);
    }

    /// Lets the cache be synced without a namespace that cannot be listed, once another has been.
    pub fn set_aside(&self, namespace: Option<&str>) {
        self.audience.lock().stop_waiting_for(namespace);
    }

    /// Gives up the decoded copies that have not been read since the last call.
    pub fn age(&self) {
        let total = self.read(|objects| objects.entries().len());
        for start in (0..total).step_by(SNAPSHOT_CHUNK) {
            self.read(|objects| {
                let chunk = objects.entries().get_range(start..);
                let chunk = chunk
                    .into_iter()
                    .flat_map(|it| it.values().take(SNAPSHOT_CHUNK));
                chunk.flat_map(|it| &it.object).for_each(Object::age);
            });
        }
    }

    /// Delivers what is cached to `sink`, and then every later change for as long as it lives.
    pub fn subscribe(&self, sink: &Arc<dyn Sink>) {
        let mut audience = self.audience.lock();
        let as_added = |(key, entry): (&Key, &Entry)| Change {
            key: key.clone(),
            old: None,
            new: Some(entry.clone()),
        };
        let total = self.read(|objects| objects.entries().len());
        for start in (0..total).step_by(SNAPSHOT_CHUNK) {
            let range = start..total.min(start + SNAPSHOT_CHUNK);
            let chunk: Vec<Change> =
                self.read(|objects| objects.entries()[range].iter().map(as_added).collect());
            sink.deliver(&chunk, true);
        }
        if audience.synced {
            sink.synced();
        }
        if audience.closed {
            sink.closed();
        } else {
            audience.sinks.push(Arc::downgrade(sink));
        }
    }

    /// Tells the sinks that no writer is left.
    pub fn close(&self) {
        let mut audience = self.audience.lock();
        audience.closed = true;
        audience.tell(|sink| sink.closed());
        audience.sinks.clear();
    }
}

//! The server's state: tables of objects, their recent history, and who watches them.
//!
//! Every change goes through [`Store::commit`], whose cost depends on the object, its dependents and
//! the table's watchers, and only logarithmically on how many objects there are.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::admission::Hook;
use super::failure::{Failure, Outcome};
use super::kind::{CRDS, Kind};
use super::object::{Key, Object, Place, key_of, restore};
use crate::clock::Clock;

/// How many changes a table remembers for resumed watches and continued lists.
const HISTORY: usize = 10_000;

/// The default limit of etcd on one request.
const MAX_OBJECT_BYTES: usize = 1536 * 1024;

pub(super) struct Store {
    /// By `apiVersion` and plural.
    pub kinds: BTreeMap<(String, String), Arc<Kind>>,
    pub tables: BTreeMap<Arc<str>, Table>,
    /// The newest resourceVersion: one counter serves all tables.
    pub version: u64,
    pub by_uid: HashMap<String, Place>,
    /// By the owner's UID, whether or not the owner exists.
    pub dependents: HashMap<String, BTreeSet<Place>>,
    /// Objects that the built-in controllers have yet to look at.
    pub chores: VecDeque<Place>,
    /// By UID, the owners whose finalizer the garbage collector is about to remove.
    pub lingering: BTreeSet<String>,
    /// Those of them for which no timer runs yet.
    pub newly_lingering: Vec<String>,
    pub hooks: Vec<Hook>,
    pub collect_garbage: bool,
    pub streaming_lists: bool,
    pub clock: Clock,
    pub rng: fastrand::Rng,
}

pub(super) struct Table {
    /// The version in which the server itself reads and writes these objects.
    pub kind: Arc<Kind>,
    pub objects: BTreeMap<Key, Arc<Object>>,
    /// Every change after `forgotten`, oldest first.
    pub history: VecDeque<Change>,
    pub forgotten: u64,
    pub watchers: Vec<UnboundedSender<Change>>,
}

#[derive(Clone)]
pub(super) struct Change {
    pub version: u64,
    pub at: Instant,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

impl Store {
    pub fn new(clock: Clock) -> Self {
        Self {
            kinds: BTreeMap::new(),
            tables: BTreeMap::new(),
            version: 1,
            by_uid: HashMap::new(),
            dependents: HashMap::new(),
            chores: VecDeque::new(),
            lingering: BTreeSet::new(),
            newly_lingering: Vec::new(),
            hooks: Vec::new(),
            collect_garbage: true,
            streaming_lists: true,
            clock,
            rng: fastrand::Rng::with_seed(0),
        }
    }

    pub fn serve(&mut self, kind: Kind) {
        let kind = Arc::new(kind);
        let table = self
            .tables
            .entry(kind.table.clone())
            .or_insert_with(|| Table {
                kind: kind.clone(),
                objects: BTreeMap::new(),
                history: VecDeque::new(),
                forgotten: self.version,
                watchers: Vec::new(),
            });
        if kind.renames.is_empty() {
            table.kind = kind.clone();
        }
        self.kinds
            .insert((kind.api_version(), kind.plural.clone()), kind);
    }

    pub fn find(&self, table: &str, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        self.tables
            .get(table)?
            .objects
            .get(&(namespace.into(), name.into()))
    }

    pub fn require(&self, kind: &Kind, (namespace, name): &Key) -> Outcome<Arc<Object>> {
        let found = self.find(&kind.table, namespace, name);
        found.cloned().ok_or_else(|| Failure::not_found(kind, name))
    }

    pub fn at(&self, place: &Place) -> Option<(Arc<Kind>, Arc<Object>)> {
        let table = self.tables.get(&place.table)?;
        let object = table.objects.get(&place.key)?;
        let stored_as = (table.kind.converter.as_ref()).and_then(|_| {
            self.kinds
                .get(&(object.api_version.clone(), table.kind.plural.clone()))
        });
        Some((stored_as.unwrap_or(&table.kind).clone(), object.clone()))
    }

    /// The objects of a table in one namespace, parsed.
    pub fn values(&self, table: &str, namespace: &str) -> Vec<Value> {
        let table = &self.tables[table];
        table
            .within(namespace)
            .map(|object| object.value(&table.kind))
            .collect()
    }

    /// Stores `value` under the next version.
    pub fn save(&mut self, kind: &Kind, mut value: Value) -> Outcome<Value> {
        let object = Arc::new(Object::new(kind, &mut value, self.version + 1));
        restore(kind, &mut value);
        if object.size() > MAX_OBJECT_BYTES {
            return Err(Failure::new(500, "", "etcdserver: request is too large"));
        }
        self.commit(&kind.table, key_of(&value), Some(object));

        if &*kind.table == CRDS {
            self.serve_definition(&value);
        }
        Ok(value)
    }

    pub fn remove(&mut self, kind: &Kind, key: &Key) {
        self.commit(&kind.table, key.clone(), None);
        if &*kind.table == CRDS {
            self.kinds.retain(|_, kind| *kind.table != key.1);
            self.tables.remove(key.1.as_str());
        }
    }

    fn commit(&mut self, table: &Arc<str>, key: Key, new: Option<Arc<Object>>) {
        let place = Place {
            table: table.clone(),
            key,
        };
        let Some(table) = self.tables.get_mut(table) else {
            return;
        };
        self.version += 1;
        let old = match &new {
            Some(new) => table.objects.insert(place.key.clone(), new.clone()),
            None => table.objects.remove(&place.key),
        };
        let change = Change {
            version: self.version,
            at: Instant::now(),
            old,
            new,
        };
        table
            .watchers
            .retain(|watcher| watcher.send(change.clone()).is_ok());
        table.history.push_back(change.clone());
        if table.history.len() > HISTORY {
            table.forgotten = table.history.pop_front().map_or(0, |oldest| oldest.version);
        }
        self.index(&place, &change);
        self.note_chores(place, &change);
    }

    fn index(&mut self, place: &Place, change: &Change) {
        if let Some(old) = &change.old {
            self.by_uid.remove(&old.uid);
            for owner in &old.owners {
                let siblings = self.dependents.entry(owner.uid.clone()).or_default();
                siblings.remove(place);
                if siblings.is_empty() {
                    self.dependents.remove(&owner.uid);
                }
            }
        }
        if let Some(new) = &change.new {
            self.by_uid.insert(new.uid.clone(), place.clone());
            for owner in &new.owners {
                self.dependents
                    .entry(owner.uid.clone())
                    .or_default()
                    .insert(place.clone());
            }
        }
    }

    /// Forgets all history. It takes a version itself, so every version seen so far is too old.
    pub fn compact(&mut self) {
        self.version += 1;
        for table in self.tables.values_mut() {
            table.history.clear();
            table.forgotten = self.version;
        }
    }

    pub fn new_uid(&mut self) -> String {
        let hex = format!("{:032x}", self.rng.u128(..));
        format!(
            "{}-{}-4{}-8{}-{}",
            &hex[..8],
            &hex[8..12],
            &hex[13..16],
            &hex[17..20],
            &hex[20..]
        )
    }
}

impl Table {
    /// The objects in one namespace; for a cluster-scoped kind, "" has them all.
    pub fn within(&self, namespace: &str) -> impl Iterator<Item = &Arc<Object>> {
        let from = (namespace.to_owned(), String::new());
        let objects = self.objects.range(from..).map(|(_, object)| object);
        objects.take_while(move |object| object.key.0 == namespace)
    }

    pub fn changes_after(&self, version: u64) -> impl DoubleEndedIterator<Item = &Change> {
        let first = self
            .history
            .partition_point(|change| change.version <= version);
        self.history.range(first..)
    }
}

//! The map of objects and the indexes that follow it. No lock.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::Entry;
use crate::key::Key;

/// Objects by key, in a repeatable order.
pub(crate) type Listing = IndexMap<Key, Entry, RandomState>;

/// Gives the values under which an entry is found. The same entry must give the same values.
pub(crate) type IndexFn = Box<dyn Fn(&Entry) -> Vec<String> + Send + Sync>;

struct Index {
    values_of: IndexFn,
    keys: HashMap<Box<str>, Keys>,
}

/// The objects under one value: never none, and most often one.
enum Keys {
    One(Key),
    Many(Box<IndexSet<Key, RandomState>>),
}

impl Keys {
    fn insert(&mut self, key: Key) {
        match self {
            Self::One(first) if *first == key => {}
            Self::One(first) => {
                *self = Self::Many(Box::new([first.clone(), key].into_iter().collect()))
            }
            Self::Many(keys) => drop(keys.insert(key)),
        }
    }

    /// Says whether none is left.
    fn remove(&mut self, key: &Key) -> bool {
        match self {
            Self::One(only) => only == key,
            Self::Many(keys) => keys.swap_remove(key) && keys.is_empty(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Key> {
        let (one, many) = match self {
            Self::One(key) => (Some(key), None),
            Self::Many(keys) => (None, Some(&**keys)),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }
}

impl Index {
    fn update(&mut self, key: &Key, old: Option<&Entry>, new: Option<&Entry>) {
        let old = old.map(&self.values_of).unwrap_or_default();
        let new = new.map(&self.values_of).unwrap_or_default();
        if old == new {
            return;
        }
        for value in old {
            if self
                .keys
                .get_mut(&*value)
                .is_some_and(|keys| keys.remove(key))
            {
                self.keys.remove(&*value);
            }
        }
        for value in new {
            let keys = self.keys.entry(value.into());
            keys.and_modify(|keys| keys.insert(key.clone()))
                .or_insert_with(|| Keys::One(key.clone()));
        }
    }
}

#[derive(Default)]
pub(crate) struct Objects {
    entries: Listing,
    indexes: Vec<Index>,
    quarantine: IndexSet<Key, RandomState>,
    /// The parts that have been listed: namespaces, or `None` for everything.
    pub(super) listed: HashSet<Option<String>>,
}

impl Objects {
    pub fn entries(&self) -> &Listing {
        &self.entries
    }

    pub fn is_listed(&self, part: &Option<String>) -> bool {
        self.listed.contains(part)
    }

    pub fn quarantine(&self) -> &IndexSet<Key, RandomState> {
        &self.quarantine
    }

    pub fn indexed(&self, index: usize, value: &str) -> impl Iterator<Item = (&Key, &Entry)> {
        let keys = self.indexes[index]
            .keys
            .get(value)
            .into_iter()
            .flat_map(Keys::iter);
        keys.filter_map(|key| self.entries.get_key_value(key))
    }

    pub(super) fn add_index(&mut self, values_of: IndexFn) -> usize {
        let mut index = Index {
            values_of,
            keys: HashMap::default(),
        };
        for (key, entry) in &self.entries {
            index.update(key, None, Some(entry));
        }
        self.indexes.push(index);
        self.indexes.len() - 1
    }

    pub(super) fn reserve(&mut self, total: usize) {
        self.entries
            .reserve(total.saturating_sub(self.entries.len()));
    }

    /// Stores or removes an entry, and returns the one before. An entry in quarantine takes over
    /// the last state that decoded.
    pub(super) fn set(&mut self, key: &Key, new: &mut Option<Entry>) -> Option<Entry> {
        if let Some(new) = new
            && new.quarantined.is_some()
        {
            let same = self.entries.get(key).filter(|old| old.uid == new.uid);
            new.object = same.and_then(|old| old.object.clone());
            self.quarantine.insert(key.clone());
        } else if !self.quarantine.is_empty() {
            self.quarantine.swap_remove(key);
        }
        let old = match new {
            Some(new) => self.entries.insert(key.clone(), new.clone()),
            None => self.entries.swap_remove(key),
        };
        for index in &mut self.indexes {
            index.update(key, old.as_ref(), new.as_ref());
        }
        old
    }
}

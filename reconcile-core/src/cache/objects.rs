//! The map of objects and the indexes that follow it. No lock.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::Entry;
use crate::key::Key;

/// Objects by key, in a repeatable order.
pub(crate) type Listing = IndexMap<Key, Entry, RandomState>;

/// Gives the values under which an entry is found. The same entry must give the same values.
pub(crate) type IndexFn = Box<dyn Fn(&Entry) -> Vec<String> + Send + Sync>;

struct Index {
    values_of: IndexFn,
    /// No set is empty.
    keys: HashMap<String, IndexSet<Key, RandomState>>,
}

impl Index {
    fn update(&mut self, key: &Key, old: Option<&Entry>, new: Option<&Entry>) {
        let old = old.map(&self.values_of).unwrap_or_default();
        let new = new.map(&self.values_of).unwrap_or_default();
        if old == new {
            return;
        }
        for value in old {
            if let Some(keys) = self.keys.get_mut(&value) {
                keys.swap_remove(key);
                if keys.is_empty() {
                    self.keys.remove(&value);
                }
            }
        }
        for value in new {
            self.keys.entry(value).or_default().insert(key.clone());
        }
    }
}

#[derive(Default)]
pub(crate) struct Objects {
    entries: Listing,
    indexes: Vec<Index>,
    quarantine: IndexSet<Key, RandomState>,
}

impl Objects {
    pub fn entries(&self) -> &Listing {
        &self.entries
    }

    pub fn quarantine(&self) -> &IndexSet<Key, RandomState> {
        &self.quarantine
    }

    pub fn indexed(&self, index: usize, value: &str) -> impl Iterator<Item = (&Key, &Entry)> {
        let keys = self.indexes[index].keys.get(value).into_iter().flatten();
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

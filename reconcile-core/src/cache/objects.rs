//! The map of objects and the indexes that follow it. No lock.

use std::cell::OnceCell;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::{Decoded, Entry, Object};
use crate::key::Key;

/// Objects by key, in a repeatable order.
pub(crate) type Listing = IndexMap<Key, Entry, RandomState>;

/// Gives the values under which an entry is found. The same entry must give the same values.
pub(crate) type IndexFn = Box<dyn Fn(&Indexed<'_>) -> Vec<String> + Send + Sync>;

/// An entry as the indexes see it, which decodes its object once for them all.
pub(crate) struct Indexed<'a> {
    pub entry: &'a Entry,
    decoded: OnceCell<Option<Decoded>>,
}

impl<'a> Indexed<'a> {
    fn new(entry: &'a Entry) -> Self {
        Self {
            entry,
            decoded: OnceCell::new(),
        }
    }

    pub fn object<T: 'static>(&self) -> Option<&T> {
        let decode = || self.entry.object.as_ref().map(Object::peek);
        self.decoded.get_or_init(decode).as_deref()?.downcast_ref()
    }
}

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
    fn update(&mut self, key: &Key, old: Option<&Indexed<'_>>, new: Option<&Indexed<'_>>) {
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
    /// A place is empty once its index has been removed.
    indexes: Vec<Option<Index>>,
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
            .as_ref()
            .and_then(|it| it.keys.get(value))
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
            index.update(key, None, Some(&Indexed::new(entry)));
        }
        let place = self
            .indexes
            .iter()
            .position(Option::is_none)
            .unwrap_or_else(|| {
                self.indexes.push(None);
                self.indexes.len() - 1
            });
        self.indexes[place] = Some(index);
        place
    }

    pub(super) fn remove_index(&mut self, index: usize) -> Option<IndexFn> {
        self.indexes[index].take().map(|it| it.values_of)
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
        let [before, after] = [&old, &*new].map(|it| it.as_ref().map(Indexed::new));
        for index in self.indexes.iter_mut().flatten() {
            index.update(key, before.as_ref(), after.as_ref());
        }
        drop((before, after));
        old
    }
}

//! Objects by their keys, with an index that says which groups a change concerns.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use crate::dashboard::feed::Key;

/// Objects of which each is in any number of groups `G`, such as pods on their nodes.
pub struct Grouped<T, G> {
    objects: HashMap<Key, (T, Vec<G>)>,
    /// No set is empty.
    members: HashMap<G, BTreeSet<Key>>,
}

impl<T, G> Default for Grouped<T, G> {
    fn default() -> Self {
        Self {
            objects: HashMap::new(),
            members: HashMap::new(),
        }
    }
}

impl<T, G: Clone + Eq + Hash> Grouped<T, G> {
    /// Sets an object with its groups, or removes it. Returns the groups that it was or is in.
    pub fn set(&mut self, key: &Key, new: Option<(T, Vec<G>)>) -> Vec<G> {
        let mut concerned = self.objects.remove(key).map(|it| it.1).unwrap_or_default();
        for group in &concerned {
            if let Some(members) = self.members.get_mut(group)
                && members.remove(key)
                && members.is_empty()
            {
                self.members.remove(group);
            }
        }
        if let Some((object, groups)) = new {
            for group in &groups {
                let members = self.members.entry(group.clone()).or_default();
                members.insert(key.clone());
            }
            concerned.extend(groups.iter().cloned());
            self.objects.insert(key.clone(), (object, groups));
        }
        concerned
    }

    pub fn get(&self, key: &Key) -> Option<&T> {
        Some(&self.objects.get(key)?.0)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.objects.values().map(|it| &it.0)
    }

    /// The keys of a group's objects, in order.
    pub fn keys_in(&self, group: &G) -> impl Iterator<Item = &Key> + use<'_, T, G> {
        self.members.get(group).into_iter().flatten()
    }

    /// A group's objects, in the order of their keys.
    pub fn values_in(&self, group: &G) -> impl Iterator<Item = &T> + use<'_, T, G> {
        self.keys_in(group).map(|key| &self.objects[key].0)
    }
}

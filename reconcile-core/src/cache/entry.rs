//! What the cache keeps of one object.

use std::sync::Arc;

use super::{Object, Quarantined, Version};
use crate::key::{Key, hash_text};

/// A digest of a UID: enough to tell an object from an earlier one of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Uid(u64);

impl Uid {
    pub fn of(text: &str) -> Self {
        Self(hash_text(text))
    }
}

/// An owner reference.
#[derive(Debug)]
pub(crate) struct Owner {
    pub group: Box<str>,
    pub kind: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub is_controller: bool,
}

impl Owner {
    pub fn new(api_version: &str, kind: &str, name: &str, uid: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self {
            group: group.into(),
            kind: kind.into(),
            name: name.into(),
            uid: uid.into(),
            is_controller: false,
        }
    }
}

/// An object, with the metadata that the machinery needs even if a projection leaves it out.
#[derive(Clone)]
pub(crate) struct Entry {
    /// The last state that decoded. `None` only in quarantine.
    pub object: Option<Object>,
    pub quarantined: Option<Quarantined>,
    pub uid: Uid,
    pub version: Version,
    pub owners: Option<Arc<[Owner]>>,
    pub deleting: bool,
    /// Whether `spec.nodeName` is set, which is the only trace that a Binding leaves.
    pub bound: bool,
}

impl Entry {
    pub fn owners(&self) -> &[Owner] {
        self.owners.as_deref().unwrap_or_default()
    }

    /// Whether this is that very state of that object. Without a version, no one can tell.
    pub fn is_at(&self, uid: Uid, version: &Version) -> bool {
        self.uid == uid && self.version.reaches(version) && version.reaches(&self.version)
    }

    /// Whether both hold the very same allocation.
    pub fn shares_object_with(&self, other: &Self) -> bool {
        match (&self.object, &other.object) {
            (Some(this), Some(other)) => this.is(other),
            (this, other) => this.is_none() && other.is_none(),
        }
    }

    /// Whether `other` is a clone of this entry.
    pub fn is(&self, other: &Self) -> bool {
        self.shares_object_with(other)
            && self.uid == other.uid
            && self.version == other.version
            && self.quarantined.is_some() == other.quarantined.is_some()
    }
}

/// A step in one key's history. If the UIDs differ, the object was deleted and created again.
#[derive(Clone)]
pub(crate) struct Change {
    pub key: Key,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Change {
    pub fn begins_deletion(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if new.deleting && !old.deleting)
    }
}

//! What the cache keeps of one object.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use kube_client::core::ObjectMeta;

use super::Version;
use crate::key::{Key, hash_text};

/// A decoded object or projection. The typed informer knows what is inside.
pub(crate) type Object = Arc<dyn Any + Send + Sync>;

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
}

impl Owner {
    pub fn new(api_version: &str, kind: &str, name: &str, uid: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self {
            group: group.into(),
            kind: kind.into(),
            name: name.into(),
            uid: uid.into(),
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
            (Some(this), Some(other)) => Arc::ptr_eq(this, other),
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

/// An object that exists, but whose newest state does not decode into the informer's type.
///
/// It leaves quarantine when it is corrected or deleted. Neither `Display` nor `Debug` shows any
/// of its values.
#[derive(Clone)]
pub struct Quarantined(Arc<Report>);

struct Report {
    kind: String,
    key: Key,
    metadata: ObjectMeta,
    field: String,
    cause: String,
    json: Box<[u8]>,
}

impl Quarantined {
    pub(crate) fn new(
        kind: &str,
        metadata: ObjectMeta,
        field: String,
        cause: String,
        json: &[u8],
    ) -> Self {
        let key = Key::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        );
        Self(Arc::new(Report {
            kind: kind.to_owned(),
            key,
            metadata,
            field,
            cause,
            json: json.into(),
        }))
    }

    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.0.key
    }

    /// The metadata of its newest state.
    pub fn metadata(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    /// Decodes its newest state as another type, such as one with only the fields that must be acted
    /// on whatever is wrong with the rest.
    ///
    /// # Errors
    /// If that type does not fit either. Always for a Secret, whose contents are not kept.
    pub fn decode<T: serde::de::DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.0.json)
    }

    /// The field at fault and what is wrong with it, fit for the object's status.
    ///
    /// It may quote the value, unless the object is a Secret.
    pub fn error(&self) -> String {
        format!("{}: {}", self.0.field, self.0.cause)
    }
}

impl fmt::Display for Quarantined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report {
            kind, key, field, ..
        } = &*self.0;
        write!(
            f,
            "{kind} {key} does not decode at {field}; it is set aside until that is corrected"
        )
    }
}

impl fmt::Debug for Quarantined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Quarantined {}

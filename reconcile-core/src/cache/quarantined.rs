//! The report of an object that an informer cannot give, and must not call absent.

use std::fmt;
use std::sync::Arc;

use kube_client::core::ObjectMeta;

use crate::key::Key;

/// An object that an informer cannot give, and that must not be taken for absent.
///
/// Usually it [exists](Self::exists), but its newest state does not decode into the informer's type.
/// It leaves quarantine when it is corrected or deleted. A lookup also fails with this for a key that
/// the informer does not watch. Neither `Display` nor `Debug` shows any of an object's values.
#[derive(Clone)]
pub struct Quarantined(Arc<Report>);

struct Report {
    kind: String,
    key: Key,
    metadata: ObjectMeta,
    /// Where decoding failed. `None` for a key that is not watched.
    field: Option<String>,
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
            field: Some(field),
            cause,
            json: json.into(),
        }))
    }

    pub(crate) fn unwatched(kind: &str, key: &Key, cause: &str) -> Self {
        Self(Arc::new(Report {
            kind: kind.to_owned(),
            key: key.clone(),
            metadata: ObjectMeta {
                name: Some(key.name().into()),
                namespace: key.namespace().map(String::from),
                ..ObjectMeta::default()
            },
            field: None,
            cause: cause.to_owned(),
            json: Box::default(),
        }))
    }

    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.0.key
    }

    /// Whether the object is known to exist. If not, the informer cannot tell, and knows only its key.
    pub fn exists(&self) -> bool {
        self.0.field.is_some()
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
        match &self.0.field {
            Some(field) => format!("{field}: {}", self.0.cause),
            None => self.0.cause.clone(),
        }
    }
}

impl fmt::Display for Quarantined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report {
            kind, key, cause, ..
        } = &*self.0;
        match &self.0.field {
            Some(field) => write!(
                f,
                "{kind} {key} does not decode at {field}; it is set aside until that is corrected"
            ),
            None => write!(
                f,
                "the informer cannot tell whether {kind} {key} exists: {cause}"
            ),
        }
    }
}

impl fmt::Debug for Quarantined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Quarantined {}

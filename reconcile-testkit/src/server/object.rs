//! One stored version of one object: its JSON text, and the little that is read without parsing it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::kind::Kind;
use crate::json::{at, entries, items, put, text};

/// Namespace (empty for none) and name.
pub(super) type Key = (String, String);

/// An object's place in the store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub table: Arc<str>,
    pub key: Key,
}

pub(super) struct Owner {
    pub uid: String,
    pub api_version: String,
    pub kind: String,
    pub blocks_deletion: bool,
}

pub(super) struct Object {
    /// Without `apiVersion` and `kind`, which depend on who asks.
    json: Box<str>,
    /// The version that `json` is in.
    pub api_version: String,
    /// What a conversion webhook has made of it, by `apiVersion`.
    converted: Mutex<BTreeMap<String, Value>>,
    pub key: Key,
    pub uid: String,
    pub version: u64,
    pub labels: BTreeMap<String, String>,
    /// The values of the kind's selectable fields, in its order.
    pub fields: Vec<String>,
    pub owners: Vec<Owner>,
    pub finalizers: Vec<String>,
    pub deleting: bool,
}

/// How a client wants objects shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum View {
    Whole,
    /// As an item of a list, where built-in kinds leave out `apiVersion` and `kind`.
    Item,
    Metadata,
}

impl Object {
    /// Leaves `value` in its stored form, which [`restore`] undoes.
    pub fn new(kind: &Kind, value: &mut Value, version: u64) -> Self {
        put(value, "apiVersion", Value::Null);
        put(value, "kind", Value::Null);
        put(value, "metadata.resourceVersion", version.to_string());
        for (shown, stored) in kind.renames {
            rename(value, shown, stored);
        }
        let meta = &value["metadata"];
        let field = |path: &String| match at(value, path) {
            Value::Null if path == "spec.unschedulable" => "false".into(),
            Value::Null => String::new(),
            Value::String(string) => string.clone(),
            other => other.to_string(),
        };
        let owner = |owner: &Value| Owner {
            uid: text(&owner["uid"]).into(),
            api_version: text(&owner["apiVersion"]).into(),
            kind: text(&owner["kind"]).into(),
            blocks_deletion: owner["blockOwnerDeletion"] == true,
        };
        Self {
            json: value.to_string().into(),
            api_version: kind.api_version(),
            converted: Mutex::default(),
            key: key_of(value),
            uid: text(&meta["uid"]).into(),
            version,
            labels: entries(&meta["labels"])
                .map(|(k, v)| (k.clone(), text(v).into()))
                .collect(),
            fields: kind.selectable.iter().map(field).collect(),
            owners: items(&meta["ownerReferences"]).iter().map(owner).collect(),
            finalizers: items(&meta["finalizers"])
                .iter()
                .map(|f| text(f).into())
                .collect(),
            deleting: !meta["deletionTimestamp"].is_null(),
        }
    }

    pub fn size(&self) -> usize {
        self.json.len()
    }

    /// Whether it is being deleted and waits for this finalizer.
    pub fn awaits(&self, finalizer: &str) -> bool {
        self.deleting && self.finalizers.iter().any(|f| f == finalizer)
    }

    /// Whether a webhook must convert it before it can be shown as `kind`.
    pub fn needs_conversion(&self, kind: &Kind) -> bool {
        kind.converter.is_some() && {
            let wanted = kind.api_version();
            wanted != self.api_version && !self.converted.lock().contains_key(&wanted)
        }
    }

    /// As it is stored, for a conversion webhook.
    pub fn unconverted(&self, kind: &Kind) -> Value {
        let mut value = self.value(kind);
        put(&mut value, "apiVersion", self.api_version.as_str());
        value
    }

    pub fn keep_conversion(&self, kind: &Kind, value: Value) {
        self.converted.lock().insert(kind.api_version(), value);
    }

    pub fn value(&self, kind: &Kind) -> Value {
        if kind.converter.is_some()
            && let Some(converted) = self.converted.lock().get(&kind.api_version())
        {
            return converted.clone();
        }
        let mut value = serde_json::from_str(&self.json).unwrap_or_default();
        restore(kind, &mut value);
        value
    }

    pub fn render(&self, kind: &Kind, view: View) -> String {
        if view == View::Metadata || !kind.renames.is_empty() || kind.converter.is_some() {
            render(self.value(kind), view)
        } else if view == View::Item && kind.schema().is_none() {
            self.json.to_string()
        } else {
            // The text is an object that has at least `metadata`, so a comma may follow.
            let (name, version, rest) = (&kind.name, kind.api_version(), &self.json[1..]);
            format!(r#"{{"kind":"{name}","apiVersion":"{version}",{rest}"#)
        }
    }
}

/// Turns the stored form of an object into the one that this kind's clients see.
pub(super) fn restore(kind: &Kind, value: &mut Value) {
    put(value, "apiVersion", kind.api_version());
    put(value, "kind", kind.name.as_str());
    for (shown, stored) in kind.renames {
        rename(value, stored, shown);
    }
}

pub(super) fn key_of(value: &Value) -> Key {
    let meta = &value["metadata"];
    (text(&meta["namespace"]).into(), text(&meta["name"]).into())
}

pub(super) fn render(mut value: Value, view: View) -> String {
    if view == View::Metadata && value["kind"] != "Status" {
        let metadata = value["metadata"].take();
        value = json!({
            "kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": metadata,
        });
    }
    value.to_string()
}

fn rename(value: &mut Value, from: &str, to: &str) {
    if let Some(moved) = value.as_object_mut().and_then(|map| map.remove(from)) {
        value[to] = moved;
    }
}

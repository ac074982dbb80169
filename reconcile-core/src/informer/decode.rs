//! Turns an object's JSON into a cache entry, or into a report of why it cannot be one.

use std::panic::catch_unwind;
use std::sync::Arc;

use kube_client::core::ObjectMeta;
use serde::de::DeserializeOwned;

use crate::cache::{Entry, Object, Quarantined, Uid, Version};
use crate::wire::{Head, ResourceType, field_at, lookup};

pub(crate) type DecodeFn = fn(&str) -> serde_json::Result<Object>;

pub(crate) fn decode_projection<T>(json: &str) -> serde_json::Result<Object>
where
    T: DeserializeOwned + Send + Sync + 'static,
{
    Ok(Arc::new(serde_json::from_str::<T>(json)?))
}

pub(crate) fn decode_whole<T>(json: &str) -> serde_json::Result<Object>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    let object: T = serde_json::from_str(json)?;
    // A decoded Vec has room for at least four elements, and a Container takes over a kilobyte.
    // A clone has no spare room.
    let has_lists = memchr::memchr(b'[', json.as_bytes()).is_some();
    Ok(Arc::new(if has_lists { object.clone() } else { object }))
}

pub(super) struct Decoder<'a> {
    resource: &'a ResourceType,
    decode: DecodeFn,
    keep_managed_fields: bool,
    scratch: Vec<u8>,
}

impl<'a> Decoder<'a> {
    pub fn new(resource: &'a ResourceType, decode: DecodeFn, keep_managed_fields: bool) -> Self {
        Self {
            resource,
            decode,
            keep_managed_fields,
            scratch: Vec::new(),
        }
    }

    /// Whether this is an object of the informer's type at all. Items of a list name no kind.
    pub fn accepts(&self, head: &Head<'_>) -> bool {
        let kind = &*head.kind;
        let accepted = !head.name.is_empty()
            && (kind == self.resource.api.kind || matches!(kind, "" | "PartialObjectMetadata"));
        if !accepted {
            let resource = self.resource;
            tracing::warn!(%resource, kind, "skipped an object of another kind or without a name");
        }
        accepted
    }

    pub fn entry(&mut self, head: &Head<'_>) -> Entry {
        let json = match &head.managed_fields {
            Some(range) if !self.keep_managed_fields => {
                self.scratch.clear();
                self.scratch.extend_from_slice(&head.json[..range.start]);
                self.scratch.extend_from_slice(b"null");
                self.scratch.extend_from_slice(&head.json[range.end..]);
                &self.scratch
            }
            _ => head.json,
        };
        let (object, quarantined) = match decode(self.decode, json) {
            Ok(object) => (Some(object), None),
            Err((offset, cause)) => {
                let report = report(self.resource, head, json, offset, cause);
                tracing::warn!("{report}");
                (None, Some(report))
            }
        };
        Entry {
            object,
            quarantined,
            uid: Uid::of(&head.uid),
            version: Version::parse(&head.version),
            owners: head.owners(),
            deleting: head.deleting,
            bound: head.bound,
        }
    }
}

/// Fails with the offset of the fault and its description.
fn decode(decode: DecodeFn, json: &[u8]) -> Result<Object, (usize, String)> {
    let text = str::from_utf8(json).map_err(|error| (error.valid_up_to(), "not UTF-8".into()))?;
    let decoded = catch_unwind(|| decode(text)).map_err(|_| (0, "decoding panicked".into()))?;
    decoded.map_err(|error| {
        let lines = text.split_inclusive('\n');
        let line_start: usize = lines
            .take(error.line().saturating_sub(1))
            .map(str::len)
            .sum();
        let place = format!(" at line {} column {}", error.line(), error.column());
        let cause = error.to_string().replace(&place, "");
        // serde_json points at the last byte that it read. It refuses a list or a map unread, and
        // then points just before it.
        let unread = ["invalid type: map", "invalid type: sequence"];
        let read = usize::from(!unread.iter().any(|start| cause.starts_with(start)));
        ((line_start + error.column()).saturating_sub(read), cause)
    })
}

fn report(
    resource: &ResourceType,
    head: &Head<'_>,
    json: &[u8],
    offset: usize,
    mut cause: String,
) -> Quarantined {
    let mut kept = json;
    if resource.is("", "secrets") {
        kept = &[];
        cause = "the value, which is not shown, is not of the expected type".into();
    }
    let metadata = lookup(json, ["metadata"]).and_then(|json| serde_json::from_slice(json).ok());
    let present = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let metadata = metadata.unwrap_or_else(|| ObjectMeta {
        name: present(&head.name),
        namespace: present(&head.namespace),
        uid: present(&head.uid),
        resource_version: present(&head.version),
        ..ObjectMeta::default()
    });
    Quarantined::new(
        &resource.api.kind,
        metadata,
        field_at(json, offset),
        cause,
        kept,
    )
}

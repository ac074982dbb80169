//! Turns an object's JSON into a cache entry, or into a report of why it cannot be one.

use std::panic::catch_unwind;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_client::Resource;
use kube_client::core::ObjectMeta;
use serde::de::DeserializeOwned;

use super::Feed;
use crate::cache::{Codec, Decoded, Entry, Object, Owner, Quarantined, Uid, Version};
use crate::wire::{Head, ResourceType, field_at, lookup};

impl Codec {
    pub(crate) fn of_projection<T: DeserializeOwned + Send + Sync + 'static>() -> &'static Self {
        &const {
            Self {
                decode: decode_as::<T>,
                shrink: None,
            }
        }
    }

    pub(crate) fn of_whole<T: DeserializeOwned + Clone + Send + Sync + 'static>() -> &'static Self {
        &const {
            Self {
                decode: decode_as::<T>,
                shrink: Some(shrink::<T>),
            }
        }
    }
}

fn decode_as<T>(json: &str) -> serde_json::Result<Decoded>
where
    T: DeserializeOwned + Send + Sync + 'static,
{
    Ok(Arc::new(serde_json::from_str::<T>(json)?))
}

/// A decoded Vec has room for at least four elements, and a Container takes over a kilobyte. A
/// clone has no spare room.
fn shrink<T: Clone + Send + Sync + 'static>(object: Decoded) -> Decoded {
    match object.downcast_ref::<T>() {
        Some(typed) => Arc::new(typed.clone()),
        None => object,
    }
}

/// How objects arrive, which tells whether their decoded copies are worth keeping for a reconcile.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    /// In a list or a backlog. Their copies would set the peak of memory, and freeing each on another
    /// thread costs more than decoding it again.
    InBulk,
    /// A few at a time, with reconciles about to follow.
    Singly,
}

pub(super) struct Decoder<'a> {
    resource: &'a ResourceType,
    codec: &'static Codec,
    keep_managed_fields: bool,
    arrival: Arrival,
    scratch: Vec<u8>,
}

impl<'a> Decoder<'a> {
    pub fn new(feed: &'a Feed, arrival: Arrival) -> Self {
        Self {
            resource: &feed.resource,
            codec: feed.codec,
            keep_managed_fields: feed.watch.managed_fields,
            arrival,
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
        let (object, quarantined) = match decode(self.codec, json) {
            Ok((_, decoded)) if self.codec.shrink.is_none() => {
                (Some(Object::decoded(decoded)), None)
            }
            Ok((text, decoded)) => {
                let copy = (self.arrival == Arrival::Singly).then_some(decoded);
                (Some(Object::compact(text, self.codec, copy)), None)
            }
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

impl Entry {
    /// The entry of an object that is decoded already.
    pub(crate) fn of<K: Resource + Send + Sync + 'static>(mut object: K) -> Self {
        object.meta_mut().managed_fields = None;
        let meta = object.meta();
        let owner = |it: &OwnerReference| Owner {
            is_controller: it.controller == Some(true),
            ..Owner::new(&it.api_version, &it.kind, &it.name, &it.uid)
        };
        let owners = meta.owner_references.as_ref();
        Self {
            quarantined: None,
            uid: Uid::of(meta.uid.as_deref().unwrap_or_default()),
            version: Version::parse(meta.resource_version.as_deref().unwrap_or_default()),
            owners: owners.map(|owners| owners.iter().map(owner).collect()),
            deleting: meta.deletion_timestamp.is_some(),
            bound: false,
            object: Some(Object::decoded(Arc::new(object))),
        }
    }
}

/// Fails with the offset of the fault and its description.
fn decode<'a>(codec: &Codec, json: &'a [u8]) -> Result<(&'a str, Decoded), (usize, String)> {
    let text = str::from_utf8(json).map_err(|error| (error.valid_up_to(), "not UTF-8".into()))?;
    let decoded =
        catch_unwind(|| (codec.decode)(text)).map_err(|_| (0, "decoding panicked".into()))?;
    decoded.map(|object| (text, object)).map_err(|error| {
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

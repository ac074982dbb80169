//! Makes an [`Owner`] of JSON: what all kinds share, and then what its kind's reader adds.

use std::time::Duration;

use gpu_types::names::is_for_schedulers;
use serde::{Deserialize, Deserializer, de::Error};

use super::{
    kinds::{self, Kind},
    owner::Owner,
    reading::{Object, Reading},
};
use crate::records;

impl<'de> Deserialize<'de> for Owner {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(deserializer, false)
    }
}

impl Owner {
    pub(super) fn read<'de, D: Deserializer<'de>>(
        deserializer: D,
        keeps_templates: bool,
    ) -> Result<Self, D::Error> {
        let mut object = Object::deserialize(deserializer)?;
        let metadata = &mut object.metadata;
        // Only the annotation of a submitter is guarded, so a label of that name must not pass for it.
        let labels = (metadata.labels.iter())
            .filter(|(key, _)| !key.starts_with(gpu_types::names::SUBMITTER_PREFIX));
        let words = labels.chain(metadata.annotations.iter());
        let created = metadata.creation_timestamp.as_ref();
        let owner = Self {
            words: words.filter(|(key, _)| is_for_schedulers(key)).collect(),
            created: created.map_or(Duration::ZERO, records::from_time),
            controller: (metadata.owner_references.drain(..).find(|it| it.controller))
                .map(Box::new),
            name: std::mem::take(&mut metadata.name),
            namespace: std::mem::take(&mut metadata.namespace),
            uid: std::mem::take(&mut metadata.uid),
            is_unedited: metadata.generation <= 1,
            priority: object.value,
            ..Self::default()
        };
        // The items of a list of one of Kubernetes' own kinds do not say which they are.
        let kind = Kind::of(&object.api_version, &object.kind);
        let read = kind.map_or(kinds::READ_BUILT_IN, |kind| kind.read);
        let mut reading = Reading {
            owner,
            object,
            keeps_templates,
        };
        read(&mut reading).map_err(D::Error::custom)?;
        if reading.owner.finished {
            reading.owner.roles = Vec::new();
        }
        Ok(reading.owner)
    }
}

//! Recognises a snapshot, and leaves out those of its objects that later files replace.

use std::collections::HashSet;

use gpu_types::GpuQueue;
use gpu_types::manifest::{self, Document, Error};
use jiff::Timestamp;
use serde::Deserialize;

use super::{File, Reader, metadata, namespace};

const API_VERSION: &str = "sim.gpucloud.dev/v1";
const KIND: &str = "Snapshot";

/// Kind, namespace and name.
type Key = [String; 3];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marker {
    taken_at: String,
}

fn is_marker(document: &Document) -> bool {
    document.api_version().starts_with("sim.gpucloud.dev/")
}

fn key(document: &Document) -> Option<Key> {
    let name = metadata(document, "name")?;
    Some([document.kind(), namespace(document), name].map(Into::into))
}

/// Finds out whether the file that `documents` come from is a snapshot. If so, returns the keys of
/// the objects in `later` files.
pub(super) fn open(
    reader: &mut Reader,
    documents: &[Document],
    later: &[File],
) -> Result<HashSet<Key>, Error> {
    reader.in_snapshot = false;
    let mut replaced = HashSet::new();
    for marker in documents.iter().filter(|document| is_marker(document)) {
        if (marker.api_version(), marker.kind()) != (API_VERSION, KIND) {
            let problem = format!("this release reads only a {KIND} of {API_VERSION}");
            return Err(marker.error("apiVersion", problem));
        }
        if reader.scenario.taken_at.is_some() {
            return Err(marker.error("", "a run starts from one snapshot: leave the other out"));
        }
        let taken_at: Timestamp = (marker.decode::<Marker>()?.taken_at.parse())
            .map_err(|_| marker.error("takenAt", "write a time such as 2026-01-31T12:00:00Z"))?;
        reader.scenario.taken_at = Some(taken_at.as_duration().try_into().unwrap_or_default());
        reader.in_snapshot = true;
        // A file that cannot be parsed is refused later, when it is read.
        for file in later
            .iter()
            .filter(|file| file.table().is_none() && !file.is_slurms())
        {
            let documents = manifest::parse(&file.name, &file.text).unwrap_or_default();
            replaced.extend(documents.into_iter().filter_map(|it| key(&it)));
        }
    }
    Ok(replaced)
}

/// Whether the object is the snapshot's marker or is among the `replaced`.
pub(super) fn skips(
    reader: &mut Reader,
    document: &Document,
    replaced: &HashSet<Key>,
) -> Result<bool, Error> {
    let key = reader.in_snapshot.then(|| key(document)).flatten();
    let Some([kind, _, name]) = key.filter(|key| replaced.contains(key)) else {
        return Ok(is_marker(document));
    };
    // A new quota does not undo what the queue has used.
    if (document.api_version(), &*kind) == (super::API_VERSION, "GpuQueue") {
        let queue: GpuQueue = document.decode()?;
        reader.replaced_queues.insert(name, queue.status);
    }
    reader.pass_over(&format!("{kind} that a later file replaces"));
    Ok(true)
}

//! Tells an object of a kind that plays no part from one whose kind is misspelt.

use std::sync::LazyLock;

use gpu_scheduler::workloads::owners::KINDS;
use gpu_types::manifest::{Document, Error};

use super::Reader;
use crate::cluster::Kind;
use crate::unread;

const BUILT_IN: [Kind; 17] = [
    Kind::JOB,
    Kind::QUEUE,
    Kind::TOPOLOGY,
    Kind::NODE,
    Kind::POD,
    Kind::NAMESPACE,
    Kind::VOLUME,
    Kind::VOLUME_CLAIM,
    Kind::STORAGE_CLASS,
    Kind::CSI_NODE,
    Kind::CSI_DRIVER,
    Kind::STORAGE_CAPACITY,
    Kind::DEVICE_CLASS,
    Kind::TAINT_RULE,
    Kind::CLAIM_TEMPLATE,
    Kind::RESOURCE_SLICE,
    Kind::RESOURCE_CLAIM,
];

/// Every kind that a run reads.
static READ: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let owners = KINDS.iter().map(|it| Kind {
        api_version: format!("{}/{}", it.group, it.versions[0]).leak(),
        kind: it.kind,
        plural: it.plural,
    });
    BUILT_IN.into_iter().chain(owners).collect()
});

/// Counts an object of a kind that no run reads, or refuses it if it was meant to be of one.
pub(super) fn pass_over(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let sort = format!("{} {}", document.api_version(), document.kind());
    let is_known = reader.passed_over.contains_key(&sort);
    if !is_known && let Some(it) = unread::misspelling(document, &READ) {
        return Err(document.error(it.field, it.problem));
    }
    reader.pass_over(&sort);
    Ok(())
}

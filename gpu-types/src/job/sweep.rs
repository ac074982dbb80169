//! A GpuJob that stands for many like jobs, one for each index.

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::GpuJob;
use super::worker::{MAX_LABEL, hash};
use crate::{Indexes, IndexesError, names};

/// The jobs of a sweep. Each is a GpuJob of its own, with its index in GPUJOB_INDEX.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Array {
    /// Up to 20,000 numbers, such as 0-99, 1,3,7 or 0-15:4 for every fourth. They cannot be edited.
    #[serde(deserialize_with = "text_or_number")]
    #[schemars(length(min = 1, max = Array::MAX_TEXT))]
    pub indexes: String,

    /// How many of the jobs may run or wait at once. Defaults to as many as there is room for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = Indexes::MAX))]
    pub parallel: Option<u32>,
}

/// How far a sweep has come. Indexes are written as in 0-3,7.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ArrayStatus {
    /// The indexes whose jobs have been created. None is created twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<String>,
    /// The indexes whose jobs have succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<String>,
    /// The indexes whose jobs have failed, or were deleted before they had finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed: Option<String>,
    /// How many jobs have a place on nodes.
    #[serde(default)]
    pub running: u32,
}

/// YAML reads a lone index as a number.
fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => Ok(text),
        other => Ok(other.to_string()),
    }
}

impl Array {
    pub(crate) const MAX_TEXT: usize = 120_000;

    /// How many of a sweep's jobs wait in its queue at once. The others do not exist yet, so a large sweep
    /// costs no more than a small one, and other people's jobs get in between.
    pub const MAX_WAITING: usize = 50;

    /// A job for each of `indexes`.
    pub fn new(indexes: impl Into<String>) -> Self {
        Self {
            indexes: indexes.into(),
            parallel: None,
        }
    }

    /// The indexes as numbers.
    ///
    /// # Errors
    ///
    /// If they are malformed or too many.
    pub fn parsed(&self) -> Result<Indexes, IndexesError> {
        self.indexes.parse()
    }

    /// How many more jobs may be created beside so many that run and that wait.
    pub fn vacancies(&self, running: usize, waiting: usize) -> usize {
        let parallel = self.parallel.map_or(usize::MAX, |it| it as usize);
        let in_queue = Self::MAX_WAITING.saturating_sub(waiting);
        parallel.saturating_sub(running + waiting).min(in_queue)
    }
}

impl GpuJob {
    /// The name of this sweep's job for an index.
    pub fn member_name(&self, index: u32) -> String {
        const LONGEST: usize = MAX_LABEL - "-4294967295".len();
        let name = self.name_any();
        if name.len() <= LONGEST {
            return format!("{name}-{index}");
        }
        let start = name[..name.floor_char_boundary(LONGEST - 9)].trim_end_matches(['.', '-']);
        format!("{start}-{:08x}-{index}", hash(name.as_bytes()) >> 32)
    }

    /// This sweep's job for an index. It has the sweep's labels, and goes when the sweep does.
    pub fn member(&self, index: u32) -> Self {
        let mut spec = self.spec.clone();
        (spec.array, spec.after, spec.ttl_after_finished) = (None, Vec::new(), None);
        let given = hash(&serde_json::to_vec(&spec).unwrap_or_default());
        let mut member = Self::new(&self.member_name(index), spec);
        (member.annotations_mut())
            .insert(names::SWEEP_SPEC_ANNOTATION.into(), format!("{given:016x}"));
        let submitter = self.submitter().map(String::from);
        (member.annotations_mut()).extend(submitter.map(|it| (names::submitter_key("GpuJob"), it)));
        member.metadata.namespace = self.namespace();
        member.metadata.owner_references = self.as_owner();
        // Argo CD, Flux and Helm would take a job with their labels for one that has left their source.
        let is_tracking = |key: &str| {
            key.starts_with("app.kubernetes.io/")
                || key.starts_with("applyset.kubernetes.io/")
                || key.contains("fluxcd.io/")
        };
        let inherited = self.labels().iter().filter(|(key, _)| !is_tracking(key));
        let labels = member.labels_mut();
        labels.extend(inherited.map(|(key, value)| (key.clone(), value.clone())));
        labels.insert(names::SWEEP_LABEL.into(), self.label());
        labels.insert(names::INDEX_LABEL.into(), index.to_string());
        member
    }

    /// The name and UID of the sweep that this job is one of.
    pub fn sweep(&self) -> Option<(&str, &str)> {
        let mut owners = self.owner_references().iter();
        let owner = owners.find(|it| {
            it.controller == Some(true)
                && it.kind == "GpuJob"
                && it.api_version == "gpucloud.dev/v1"
        })?;
        Some((&owner.name, &owner.uid))
    }

    /// Its index in its sweep.
    pub fn index(&self) -> Option<u32> {
        self.labels().get(names::INDEX_LABEL)?.parse().ok()
    }
}

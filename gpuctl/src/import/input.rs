//! Finds the other systems' objects, in files or in a cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gpu_types::manifest::{self, Document};
use serde_json::Value;

use super::object::Object;
use crate::cluster::{Cluster, Kind};
use crate::output;
use crate::unread::{self, PassedOver, group};

const KUEUE_GROUP: &str = "kueue.x-k8s.io";
/// The newest first. Older releases serve Cohort and Topology only as `v1alpha1`.
const KUEUE: &[&str] = &[
    "kueue.x-k8s.io/v1beta2",
    "kueue.x-k8s.io/v1beta1",
    "kueue.x-k8s.io/v1alpha1",
];
const VOLCANO: &[&str] = &["scheduling.volcano.sh/v1beta1"];
const KAI: &[&str] = &["scheduling.run.ai/v2"];

/// A kind of object that is imported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    ClusterQueue,
    Cohort,
    Flavor,
    LocalQueue,
    Topology,
    Volcano,
    Kai,
}

/// Each source with its API versions, kind and plural.
const SOURCES: [(Source, &[&str], &str, &str); 7] = [
    (Source::ClusterQueue, KUEUE, "ClusterQueue", "clusterqueues"),
    (Source::Cohort, KUEUE, "Cohort", "cohorts"),
    (Source::Flavor, KUEUE, "ResourceFlavor", "resourceflavors"),
    (Source::LocalQueue, KUEUE, "LocalQueue", "localqueues"),
    (Source::Topology, KUEUE, "Topology", "topologies"),
    (Source::Volcano, VOLCANO, "Queue", "queues"),
    (Source::Kai, KAI, "Queue", "queues"),
];

#[derive(Default)]
pub struct Input {
    /// In the order read, with those that are only reported on.
    objects: Vec<Object>,
    /// The places in `objects` of those to import, by source, namespace and name.
    accepted: BTreeMap<(Source, String, String), usize>,
    /// Files and kinds that could not be read at all.
    failures: Vec<anyhow::Error>,
    /// The objects that have no bearing on queues.
    passed_over: PassedOver,
}

impl Input {
    pub fn from_files(files: &[PathBuf]) -> Self {
        let mut input = Self::default();
        for path in files {
            let name = path.display().to_string();
            match manifest::read_text(path).and_then(|text| manifest::parse_any(&name, &text)) {
                Ok(documents) => documents.into_iter().for_each(|it| input.add(it, true)),
                Err(error) => input.failures.push(error.into()),
            }
        }
        input
    }

    pub fn from_cluster(cluster: &Cluster) -> Self {
        let mut input = Self::default();
        for (_, versions, kind, plural) in SOURCES {
            let versions = versions.iter().map(|api_version| Kind {
                api_version,
                kind,
                plural,
            });
            match list_newest(cluster, versions) {
                Ok(documents) => documents.into_iter().for_each(|it| input.add(it, false)),
                Err(error) => input.failures.push(error),
            }
        }
        input
    }

    /// The objects of one source, by namespace and name.
    pub fn of(&self, source: Source) -> impl Iterator<Item = &Object> {
        let all = self.accepted.iter();
        all.filter(move |((its, ..), _)| *its == source)
            .map(|(_, index)| &self.objects[*index])
    }

    /// Prints all notes and errors. Returns whether there was an error.
    pub fn report(&self) -> bool {
        self.failures.iter().for_each(output::error);
        self.objects.iter().for_each(Object::report);
        self.passed_over.note("what is no queue");
        !self.failures.is_empty() || self.objects.iter().any(Object::is_rejected)
    }

    fn add(&mut self, document: Document, in_file: bool) {
        let (version, kind) = (
            document.api_version().to_owned(),
            document.kind().to_owned(),
        );
        let known = SOURCES
            .into_iter()
            .find(|(_, versions, its, _)| *its == kind && group(versions[0]) == group(&version));
        let read = SOURCES.map(|(_, versions, kind, plural)| Kind {
            api_version: versions[0],
            kind,
            plural,
        });
        let misspelling = unread::misspelling(&document, &read);
        let is_complete = !kind.is_empty() && !version.is_empty();
        if is_complete && known.is_none() && misspelling.is_none() && group(&version) != KUEUE_GROUP
        {
            return self.passed_over.add(&document);
        }
        let object = Object::new(document, in_file);
        match known {
            Some((source, versions, ..)) if versions.contains(&&*version) => {
                self.accept(source, &object)
            }
            Some((_, versions, ..)) => object.reject(
                "apiVersion",
                format_args!("this version is not known: use {}", versions[0]),
            ),
            None if !is_complete => object.reject("", "a document needs `apiVersion` and `kind`"),
            None if let Some(it) = misspelling => object.reject(it.field, it.problem),
            None if kind == "WorkloadPriorityClass" => object.note(
                "",
                "does not carry over: it holds while Kueue is installed; before you remove that, make a PriorityClass of the same name and value",
            ),
            None => object.note(
                "",
                "does not carry over: only queues, cohorts, flavors and topologies do",
            ),
        }
        self.objects.push(object);
    }

    /// Marks for import the object that is about to be pushed, unless it is malformed or repeated.
    fn accept(&mut self, source: Source, object: &Object) {
        let namespace = object.namespace().filter(|_| source == Source::LocalQueue);
        let key = (
            source,
            namespace.unwrap_or_default().into(),
            object.name().into(),
        );
        match self.accepted.get(&key) {
            Some(first) if self.objects[*first].value()["spec"] == object.value()["spec"] => {}
            Some(_) => object.reject(
                "metadata.name",
                "an earlier one has this name and another spec: remove one of the two",
            ),
            None if object.check_metadata() => {
                self.accepted.insert(key, self.objects.len());
            }
            None => {}
        }
    }
}

/// The objects of a kind, in the first of its versions that is served. None if no version is.
fn list_newest(
    cluster: &Cluster,
    versions: impl Iterator<Item = Kind>,
) -> anyhow::Result<Vec<Document>> {
    for kind in versions {
        match cluster.list::<Value>(kind, None) {
            Err(failure) if failure.is_unserved() => {}
            listed => {
                let text = String::from_iter(listed?.iter().map(Value::to_string));
                return Ok(manifest::parse(kind.plural, &text)?);
            }
        }
    }
    Ok(Vec::new())
}

//! Gathers the input files into one scenario, within limits and with no object twice.

mod cells;
mod defaults;
mod file;
mod gangs;
mod kinds;
mod limits;
mod manifests;
mod owners;
mod pod_jobs;
mod priorities;
mod rows;
mod script;
mod slurm;
mod snapshot;
mod sweeps;
mod table;
mod workers;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::bail;
use gpu_types::GpuQueueStatus;
use gpu_types::cluster::Pod;
use gpu_types::manifest::{self, Document};

use super::scenario::{DEFAULT, Job, PriorityClass, Scenario, ScriptedNode};
use super::stored::Store;
use file::File;
use limits::{JOBS, MAX_WORKERS, NODES, OTHERS};

const API_VERSION: &str = "gpucloud.dev/v1";

/// The scenario, and notes on what was passed over. `progress` is called with each file's name.
pub fn read(paths: &[PathBuf], progress: impl Fn(&str)) -> anyhow::Result<(Scenario, Vec<String>)> {
    let files: Vec<_> = paths
        .iter()
        .map(|path| File::read(path, &progress))
        .collect::<Result<_, _>>()?;
    gather(&files, progress)
}

/// The scenario of a snapshot that was just taken.
pub fn read_snapshot(snapshot: &serde_json::Value) -> anyhow::Result<Scenario> {
    let file = File {
        name: "the snapshot".into(),
        extension: "json".into(),
        text: snapshot.to_string(),
    };
    Ok(gather(&[file], |_| ())?.0)
}

fn gather(files: &[File], progress: impl Fn(&str)) -> anyhow::Result<(Scenario, Vec<String>)> {
    limits::count_rows(files.iter().filter_map(File::table))?;
    let mut reader = Reader::default();
    for (at, input) in files.iter().enumerate() {
        let file = &input.name;
        progress(file);
        reader.file = file.clone();
        let before = reader.objects_seen();
        match input.table() {
            Some(table) => rows::read(&mut reader, &table)?,
            None if input.is_slurms() => slurm::read(&mut reader, input)?,
            None if matches!(&*input.extension, "csv" | "tsv") => {
                bail!("{file}:1: {}", table::no_header());
            }
            None => {
                limits::count_objects(file, &limits::skim(&input.text), &reader)?;
                let documents = manifest::parse(file, &input.text)?;
                let types = documents.iter().map(|one| (one.api_version(), one.kind()));
                limits::count_objects(file, &Vec::from_iter(types), &reader)?;
                let replaced = snapshot::open(&mut reader, &documents, &files[at + 1..])?;
                // Each document is dropped once it is read, and its value with it.
                for document in documents {
                    if !snapshot::skips(&mut reader, &document, &replaced)? {
                        manifests::add(&mut reader, &document)?;
                    }
                }
            }
        }
        // A failed export leaves an empty file, which should not go unnoticed.
        if reader.objects_seen() == before {
            reader.notes.push(format!("{file} holds nothing"));
        }
    }
    reader.finish()
}

/// A field of an object's metadata, unless it is empty or no string.
fn metadata<'a>(document: &'a Document, field: &str) -> Option<&'a str> {
    let text = document.value()["metadata"][field].as_str();
    text.filter(|text| !text.is_empty())
}

fn namespace(document: &Document) -> &str {
    metadata(document, "namespace").unwrap_or(DEFAULT)
}

#[derive(Default)]
struct Reader {
    scenario: Scenario,
    store: Store,
    slurm: slurm::Records,
    /// The file being read.
    file: Rc<str>,
    /// Whether that file is the snapshot.
    in_snapshot: bool,
    /// The snapshot's queues that a later file replaces, which keep their recent use.
    replaced_queues: HashMap<String, Option<GpuQueueStatus>>,
    /// The file that each object came from, by kind and name.
    origins: HashMap<(&'static str, String), Rc<str>>,
    /// The pods that will be part of jobs.
    members: Vec<gangs::Member>,
    /// The pods that have no node and ask for none, but may count towards a gang.
    idle_pods: Vec<Pod>,
    /// The snapshot's sweeps, whose remaining jobs have yet to be made.
    unexpanded: Vec<(usize, script::JobScript)>,
    owners: owners::Owners,
    priority_classes: BTreeMap<String, PriorityClass>,
    workers: u64,
    /// How many objects count towards the limits of these names.
    pods: usize,
    others: usize,
    /// How many of each sort of object play no part.
    passed_over: BTreeMap<String, usize>,
    notes: Vec<String>,
}

/// Why an object is refused, if it is. The caller adds the file and line.
type Refusal = Result<(), String>;

impl Reader {
    fn add_node(&mut self, node: ScriptedNode) -> Refusal {
        if self.scenario.nodes.len() == NODES.max {
            return Err(NODES.to_string());
        }
        self.register("node", node.node.name.clone())?;
        self.scenario.nodes.push(node);
        Ok(())
    }

    fn add_job(&mut self, job: Job) -> Refusal {
        self.count_workers(job.workers().into())?;
        self.add_pod_job(job)
    }

    fn count_workers(&mut self, more: u64) -> Refusal {
        self.workers += more;
        if self.workers > MAX_WORKERS {
            return Err(format!(
                "a run takes at most {MAX_WORKERS} workers in all: simulate fewer or smaller jobs"
            ));
        }
        Ok(())
    }

    /// Adds a job whose workers need no counting.
    fn add_pod_job(&mut self, job: Job) -> Refusal {
        if self.scenario.jobs.len() == JOBS.max {
            return Err(JOBS.to_string());
        }
        self.register("job", job.id())?;
        self.scenario.jobs.push(job);
        Ok(())
    }

    /// Notes which file an object comes from, and refuses a second of its kind and name.
    fn register(&mut self, kind: &'static str, name: String) -> Refusal {
        if !matches!(kind, "node" | "job" | "pod") {
            OTHERS.add_to(&mut self.others)?;
        }
        match self.origins.insert((kind, name), self.file.clone()) {
            Some(file) => Err(format!(
                "{file} already has a {kind} of this name: rename or remove one"
            )),
            None => Ok(()),
        }
    }

    /// The [`Job::created`] of an object that states this time of creation.
    fn created(&self, stated: Option<Duration>) -> Option<Duration> {
        let taken_at = self.scenario.taken_at.filter(|_| self.in_snapshot)?;
        Some(stated.map_or(taken_at, |time| time.min(taken_at)))
    }

    fn pass_over(&mut self, sort: &str) {
        *self.passed_over.entry(sort.into()).or_default() += 1;
    }

    fn objects_seen(&self) -> usize {
        self.origins.len() + self.slurm.seen + self.passed_over.values().sum::<usize>()
    }

    fn finish(mut self) -> anyhow::Result<(Scenario, Vec<String>)> {
        sweeps::finish(&mut self)?;
        owners::finish(&mut self)?;
        slurm::finish(&mut self)?;
        priorities::apply(&mut self);
        pod_jobs::add(&mut self)?;
        workers::assign(&mut self);
        defaults::apply(&mut self.scenario)?;

        if !self.passed_over.is_empty() {
            let sorts = self
                .passed_over
                .iter()
                .map(|(sort, n)| format!("{sort} ({n})"));
            let sorts = Vec::from_iter(sorts).join(", ");
            self.notes.push(format!("passed over: {sorts}"));
        }
        let Scenario { nodes, jobs, .. } = &self.scenario;
        match (nodes.is_empty(), jobs.is_empty()) {
            (true, true) => bail!(
                "the input has no nodes and no jobs; {}",
                self.notes.join("; ")
            ),
            (true, false) => self.notes.push("the input has no nodes".into()),
            (false, true) => self.notes.push("the input has no jobs".into()),
            (false, false) => {}
        }
        Ok((self.scenario, self.notes))
    }
}

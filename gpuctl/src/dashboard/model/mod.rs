//! Turns objects into the rows that pages show. A change costs only the rows that it concerns.

mod grouped;
mod nodes;
mod others;
mod queues;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use gpu_types::GpuJob;
use gpu_types::cluster::Pod;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::nodes::Nodes;
use self::others::Others;
use self::queues::Queues;
use self::workload::Row;
use super::feed::{Access, Inbox, Key, Source, Update};
use super::tables::{Batch, Table, Tables};
use crate::output;
use crate::utilization::IdleRule;

/// Rows are published after at most this many updates, so that a flood of them still shows.
const MAX_UPDATES: usize = 4096;

/// Until these are listed, a card that is in use could look free.
const MAP: [Source; 5] = [
    Source::Nodes,
    Source::Pods,
    Source::Slices,
    Source::Claims,
    Source::Topologies,
];

pub struct Model {
    server: String,
    namespace: String,
    access: BTreeMap<Source, Access>,
    /// Why the last list of a kind has failed.
    failures: BTreeMap<Source, String>,
    /// Since when the cluster has not answered, and why.
    lost: Option<(Timestamp, String)>,
    /// `None` without a Prometheus.
    idle_rule: Option<IdleRule>,
    /// Why Prometheus has given no readings.
    unmeasured: Option<String>,
    nodes: Nodes,
    queues: Queues,
    others: Others,
    /// The GpuJobs' rows, which depend on nothing else, and so are made at once.
    batch: Batch,
}

/// Blocks until the feeds have ended.
pub fn keep_current(model: &Mutex<Model>, tables: &Tables, mut inbox: Inbox) {
    let mut updates = Vec::new();
    while inbox.updates.blocking_recv_many(&mut updates, MAX_UPDATES) > 0 {
        let mut model = model.lock().expect("only this thread changes it");
        updates.drain(..).for_each(|it| model.update(it));
        let batch = model.publish(|source| _ = inbox.wanted.send(source));
        drop(model);
        tables.apply(batch);
    }
}

/// An object that cannot be read is noted, and counts as gone.
fn decode<T: DeserializeOwned>(source: Source, key: &Key, object: Option<&RawValue>) -> Option<T> {
    let note = |error: &_| {
        let (kind, name) = (source.kinds().0[0].kind, &key.1);
        output::note(format_args!(
            "left out {kind} {name}, which cannot be read: {error}"
        ));
    };
    serde_json::from_str(object?.get()).inspect_err(note).ok()
}

/// The key of a workload's row.
fn id(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

impl Model {
    pub fn new(server: &str, namespace: &str, idle_rule: Option<IdleRule>) -> Self {
        Self {
            server: server.into(),
            namespace: namespace.into(),
            access: Source::FIRST.map(|it| (it, Access::Loading)).into(),
            failures: BTreeMap::new(),
            lost: None,
            idle_rule,
            unmeasured: None,
            nodes: Nodes::default(),
            queues: Queues::default(),
            others: Others::default(),
            batch: Batch::default(),
        }
    }

    /// The pods of the workload with this `kind/name`.
    pub fn pods_of(&self, namespace: &str, name: &str) -> Vec<Pod> {
        self.others.pods_of(namespace, name).cloned().collect()
    }

    fn update(&mut self, update: Update) {
        match update {
            Update::Object(source, key, object) => self.set(source, key, object.as_deref()),
            Update::Listed(source, Ok(access)) => {
                self.access.insert(source, access);
                self.failures.remove(&source);
            }
            Update::Listed(source, Err(cause)) => _ = self.failures.insert(source, cause),
            Update::Readings(readings) => {
                self.unmeasured = readings.as_ref().err().cloned();
                self.nodes.set_readings(readings.ok());
            }
            Update::Pulse(cause) => {
                let since = self.lost.take().map_or_else(Timestamp::now, |it| it.0);
                self.lost = cause.map(|it| (since, it));
                self.nodes.time_has_passed();
            }
        }
    }

    fn set(&mut self, source: Source, key: Key, object: Option<&RawValue>) {
        match source {
            Source::Nodes => self.nodes.set_node(&key, decode(source, &key, object)),
            Source::Slices => self.nodes.set_slice(&key, decode(source, &key, object)),
            Source::Claims => self.nodes.set_claim(&key, decode(source, &key, object)),
            Source::Topologies => self.nodes.set_topology(&key, decode(source, &key, object)),
            Source::Queues => self.queues.set(&key, decode(source, &key, object)),
            Source::Namespaces => self.others.set_namespace(decode(source, &key, object)),
            Source::Owners(kind) => self
                .others
                .set_owner(kind, &key, decode(source, &key, object)),
            Source::Pods => {
                let pod = decode(source, &key, object).map(Arc::new);
                self.nodes.set_pod(&key, pod.clone());
                self.others.set_pod(&key, pod);
            }
            Source::Jobs => {
                let job: Option<GpuJob> = decode(source, &key, object);
                let row = job.as_ref().map(Row::of_job);
                self.batch.set(Table::Workloads, &id(&key.0, &key.1), row);
            }
        }
    }

    /// The rows that may have changed. `follow` gets each kind of owner that is newly needed.
    fn publish(&mut self, mut follow: impl FnMut(Source)) -> Batch {
        let mut batch = std::mem::take(&mut self.batch);
        self.queues.publish(&mut batch);
        let knows_queues = self.access[&Source::Queues] == Access::All;
        self.others
            .set_queues(knows_queues.then(|| self.queues.names()));
        for pod in self.others.publish(&mut batch) {
            self.nodes.touch_pod(&pod);
        }
        for source in self.others.wanted_kinds().map(Source::Owners) {
            self.access.entry(source).or_insert_with(|| {
                follow(source);
                Access::Loading
            });
        }
        if MAP.iter().all(|it| self.access[it] != Access::Loading) {
            self.nodes.publish(&mut batch, &self.others);
        }
        batch.set(Table::Status, "", Some(self.status()));
        batch
    }

    fn status(&self) -> Value {
        let real_use = self.idle_rule.map(|rule| {
            json!({"isMeasured": self.nodes.has_readings(), "problem": self.unmeasured, "idleBelow": rule.below, "idleFor": rule.lasting.as_secs()})
        });
        json!({
            "realUse": real_use,
            "server": self.server,
            "namespace": self.namespace,
            "lost": self.lost.as_ref().map(|(since, cause)| json!({"since": since, "cause": cause})),
            "kinds": BTreeMap::from_iter(self.access.iter().map(|(source, it)| (source.name(), it))),
            "failures": BTreeMap::from_iter(self.failures.iter().map(|(source, it)| (source.name(), it))),
            "levels": self.nodes.level_names(),
        })
    }
}

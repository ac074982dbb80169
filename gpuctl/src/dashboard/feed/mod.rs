//! Follows the cluster: the objects of each kind that the model needs, whether it answers at all,
//! and how busy its cards are.

mod kind;

use std::time::Duration;

use gpu_scheduler::workloads::owners;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::cluster::{Cluster, Kind};
use crate::utilization::{Prometheus, Readings};
use crate::workloads;

/// How often the cluster is asked for a sign of life, and how long it has to give one.
const PULSE: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(5);
/// How often the cards' real use is read. The exporter samples no more often.
const MEASURE: Duration = Duration::from_secs(30);
/// Feeds wait while the model has this many updates before it.
const BACKLOG: usize = 2048;

/// A kind of object that is followed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Nodes,
    Pods,
    Jobs,
    Queues,
    Topologies,
    Namespaces,
    Slices,
    Claims,
    /// One of other projects' kinds, by its name.
    Owners(&'static str),
}

impl Source {
    /// Those that are followed from the start. Owners are followed once a pod leads to them.
    pub const FIRST: [Self; 8] = [
        Self::Nodes,
        Self::Pods,
        Self::Jobs,
        Self::Queues,
        Self::Topologies,
        Self::Namespaces,
        Self::Slices,
        Self::Claims,
    ];

    /// What the page calls it. No two have the same name.
    pub fn name(self) -> String {
        let kind = self.kinds().0[0];
        match (self, kind.api_version.split_once('/')) {
            (Self::Owners(_), Some((group, _))) => format!("{}.{group}", kind.plural),
            _ => kind.plural.into(),
        }
    }

    /// The kind in each version that a cluster may serve it in, and whether it has namespaces.
    pub fn kinds(self) -> (Vec<Kind>, bool) {
        match self {
            Self::Nodes => (vec![Kind::NODE], false),
            Self::Pods => (vec![Kind::POD], true),
            Self::Jobs => (vec![Kind::JOB], true),
            Self::Queues => (vec![Kind::QUEUE], false),
            Self::Topologies => (vec![Kind::TOPOLOGY], false),
            Self::Namespaces => (vec![Kind::NAMESPACE], false),
            Self::Slices => (vec![Kind::RESOURCE_SLICE], false),
            Self::Claims => (vec![Kind::RESOURCE_CLAIM], true),
            Self::Owners(name) => {
                let kind = owners::Kind::named(name).expect("it is a kind's own name");
                (workloads::versions(kind).collect(), kind.is_namespaced())
            }
        }
    }
}

/// How much of a kind the user gets.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    Loading,
    All,
    /// Only the objects in the context's namespace.
    Namespace,
    Forbidden,
    Unserved,
}

/// An object's namespace, which may be empty, and its name.
pub type Key = (String, String);

pub enum Update {
    /// An object as it now is. `None` if it is gone.
    Object(Source, Key, Option<Box<RawValue>>),
    /// Follows the objects of a list. After a failure, what was read before is kept, and grows old.
    Listed(Source, Result<Access, String>),
    /// Why the cluster does not answer, if it does not. It comes every few seconds.
    Pulse(Option<String>),
    /// The cards' real use, or why it is not known.
    Readings(Result<Readings, String>),
}

/// The model's end of the feeds.
pub struct Inbox {
    pub updates: mpsc::Receiver<Update>,
    /// Starts the feed of a further kind.
    pub wanted: mpsc::UnboundedSender<Source>,
}

pub struct Feeds {
    cluster: Cluster,
    updates: mpsc::Sender<Update>,
    wanted: mpsc::UnboundedReceiver<Source>,
}

impl Feeds {
    pub fn new(cluster: &Cluster) -> (Self, Inbox) {
        let (sender, updates) = mpsc::channel(BACKLOG);
        let (wanted, receiver) = mpsc::unbounded_channel();
        let feeds = Self {
            cluster: cluster.clone(),
            updates: sender,
            wanted: receiver,
        };
        (feeds, Inbox { updates, wanted })
    }

    /// Ends once the inbox is dropped.
    pub async fn run(mut self, prometheus: Option<Prometheus>) {
        let (recoveries, recovered) = watch::channel(());
        let mut tasks = JoinSet::new();
        tasks.spawn(pulse(
            self.cluster.clone(),
            self.updates.clone(),
            recoveries,
        ));
        if let Some(prometheus) = prometheus {
            tasks.spawn(measure(prometheus, self.updates.clone()));
        }
        let mut start = |source| {
            let feed = kind::Feed::new(&self.cluster, source, &self.updates);
            tasks.spawn(feed.run(recovered.clone()));
        };
        Source::FIRST.into_iter().for_each(&mut start);
        while let Some(source) = self.wanted.recv().await {
            start(source);
        }
    }
}

async fn measure(prometheus: Prometheus, updates: mpsc::Sender<Update>) {
    loop {
        let readings = match prometheus.now().await {
            Ok(readings) if readings.is_empty() => Err(prometheus.has_no_cards()),
            read => read.map_err(|error| format!("{error:#}")),
        };
        let pause = if readings.is_ok() { MEASURE } else { SILENCE };
        _ = updates.send(Update::Readings(readings)).await;
        tokio::time::sleep(pause).await;
    }
}

/// A quiet watch looks the same as one whose packets are lost, so the cluster is asked.
async fn pulse(cluster: Cluster, updates: mpsc::Sender<Update>, recoveries: watch::Sender<()>) {
    let mut was_lost = false;
    loop {
        let lost = cluster.ping(SILENCE).await.err().map(|it| it.to_string());
        if std::mem::replace(&mut was_lost, lost.is_some()) && lost.is_none() {
            recoveries.send_replace(());
        }
        _ = updates.send(Update::Pulse(lost)).await;
        tokio::time::sleep(PULSE).await;
    }
}

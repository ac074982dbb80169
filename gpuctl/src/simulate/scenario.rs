//! What the input files describe: a cluster, and jobs with their scripts.

use std::collections::BTreeMap;
use std::time::Duration;

use gpu_scheduler::{Gang, Placement, Reason, Task};
use gpu_types::cluster::{
    Claim, CsiNode, Namespace, Node, Pod, ResourceClaim, ResourceSlice, StorageClass, Volume,
};
use gpu_types::names::QUEUE_LABEL;
use gpu_types::{GpuJob, GpuQueue, GpuTopology};

use super::time::Time;

/// The namespace of what names none.
pub const DEFAULT: &str = "default";

#[derive(Default)]
pub struct Scenario {
    /// Time 0 on the scheduler's clock. A snapshot's past comes before it.
    pub origin: Duration,
    pub nodes: Vec<ScriptedNode>,
    /// In file order.
    pub jobs: Vec<Job>,
    pub topology: Option<GpuTopology>,
    pub queues: Vec<GpuQueue>,
    pub recent_use: Vec<RecentUse>,
    /// Those that occupy their nodes for the whole run.
    pub pods: Vec<Pod>,
    /// Sorted by name.
    pub namespaces: Vec<Namespace>,
    pub claims: Vec<Claim>,
    pub volumes: Vec<Volume>,
    pub storage_classes: Vec<StorageClass>,
    pub csi_nodes: Vec<CsiNode>,
    pub resource_slices: Vec<ResourceSlice>,
    pub resource_claims: Vec<ResourceClaim>,
}

impl Scenario {
    /// The queue that the job names, or else its namespace.
    pub fn queue_of<'a>(&'a self, job: &'a Job) -> &'a str {
        let named = match &job.demand {
            Demand::Manifest(job) => job.spec.queue.as_deref(),
            Demand::Task(_) => None,
            Demand::Pods(pods) => pods.iter().find_map(|pod| pod.labels.get(QUEUE_LABEL)),
        };
        let of_namespace = || {
            let at = self
                .namespaces
                .binary_search_by(|one| one.name.cmp(&job.namespace));
            self.namespaces[at.ok()?].labels.get(QUEUE_LABEL)
        };
        named.or_else(of_namespace).unwrap_or(GpuQueue::DEFAULT)
    }
}

/// What a snapshot says that a queue has used.
pub struct RecentUse {
    pub queue: String,
    pub average: BTreeMap<String, f64>,
    /// On the scheduler's clock.
    pub at: Duration,
}

pub struct ScriptedNode {
    pub node: Node,
    pub down_at: Option<Time>,
    pub up_at: Option<Time>,
}

impl ScriptedNode {
    /// A node whose first event is to come up joins the cluster then.
    pub fn starts_up(&self) -> bool {
        self.up_at
            .is_none_or(|up| self.down_at.is_some_and(|down| down <= up))
    }
}

pub struct Job {
    pub namespace: String,
    pub name: String,
    pub demand: Demand,
    /// The cards of all its workers, as far as that is known before it is placed.
    pub gpus: f64,
    pub submit_at: Time,
    /// `None` is for ever.
    pub runs_for: Option<Time>,
    pub stops_in: Time,
    /// Its status says so, and a finished job never runs again.
    pub finished: bool,
    pub past: Option<Box<Past>>,
}

/// What a snapshot says of a job. Times are on the scheduler's clock.
pub struct Past {
    pub created: Duration,
    /// When its attempt began.
    pub started: Duration,
    /// The queue that it is charged to.
    pub queue: Option<String>,
    /// Its bound pods, if it runs. A GpuJob's are in rank order.
    pub pods: Vec<Pod>,
}

pub enum Demand {
    Manifest(Box<GpuJob>),
    Task(Task),
    /// Pods that others created, without their nodes.
    Pods(Vec<Pod>),
}

impl Job {
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn gang(&self) -> Result<Gang, Reason> {
        match &self.demand {
            Demand::Manifest(job) => Gang::from_job(&self.id(), job, None),
            Demand::Task(task) => Ok(Gang::from_task(&self.id(), task)),
            Demand::Pods(pods) => self.gang_of(pods),
        }
    }

    /// The gang as it runs in the snapshot, and each rank's node.
    pub fn running_gang(&self, past: &Past) -> Option<(Gang, Placement)> {
        let gang = match &self.demand {
            Demand::Manifest(job) => {
                Gang::from_job_pods(&self.id(), job, &Vec::from_iter(&past.pods))
            }
            _ => self.gang_of(&past.pods),
        };
        let gang = gang.ok()?;
        let nodes = gang.members().iter().filter_map(|pod| pod.node_name());
        let placement = Placement::recorded(nodes, None);
        Some((gang, placement))
    }

    fn gang_of(&self, pods: &[Pod]) -> Result<Gang, Reason> {
        let id = self.id();
        Gang::from_members(id.clone(), &id, &Vec::from_iter(pods), &[])
    }

    /// Its past, if it runs when the simulation begins.
    pub fn running(&self) -> Option<&Past> {
        self.past.as_deref().filter(|past| !past.pods.is_empty())
    }

    pub fn workers(&self) -> u32 {
        match &self.demand {
            Demand::Manifest(job) => job.spec.workers,
            Demand::Task(_) => 1,
            Demand::Pods(pods) => pods.len() as u32,
        }
    }
}

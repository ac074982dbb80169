//! What the input files describe: a cluster, and jobs with their scripts.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Duration;

use gpu_scheduler::workloads::{Why, job};
use gpu_scheduler::{ClusterObject, Gang, Scheduler, Task};
use gpu_types::cluster::{
    Claim, ClaimTemplate, CsiDriver, CsiNode, DeviceClass, DeviceTaintRule, Namespace, Node, Pod,
    ResourceClaim, ResourceSlice, StorageCapacity, StorageClass, Volume,
};
use gpu_types::names::QUEUE_LABEL;
use gpu_types::{GpuJob, GpuQueue, GpuTopology, Span};
use serde::{Deserialize, Serialize};

use super::pods::Pods;
use super::stored::StoredJob;
use super::time::Time;

/// The namespace of an object that names none.
pub const DEFAULT: &str = "default";

#[derive(Default)]
pub struct Scenario {
    /// When the snapshot was taken, since the Unix epoch, if the run starts from one.
    pub taken_at: Option<Duration>,
    /// When time 0 is otherwise, which matters only to maintenance windows.
    pub starts_at: Duration,
    pub nodes: Vec<ScriptedNode>,
    /// In file order.
    pub jobs: Vec<Job>,
    pub sweeps: Vec<Sweep>,
    pub topology: Option<GpuTopology>,
    pub queues: Vec<GpuQueue>,
    /// The bound pods that belong to no simulated job.
    pub pods: Vec<Pod>,
    /// Sorted by name.
    pub namespaces: Vec<Namespace>,
    pub claims: Vec<Claim>,
    pub volumes: Vec<Volume>,
    pub classes: Vec<StorageClass>,
    pub csi_nodes: Vec<CsiNode>,
    pub csi_drivers: Vec<CsiDriver>,
    pub capacities: Vec<StorageCapacity>,
    pub device_classes: Vec<DeviceClass>,
    pub taint_rules: Vec<DeviceTaintRule>,
    pub claim_templates: Vec<ClaimTemplate>,
    pub slices: Vec<ResourceSlice>,
    pub resource_claims: Vec<ResourceClaim>,
}

impl Scenario {
    /// Time 0 on the scheduler's clock.
    pub fn origin(&self) -> Duration {
        self.taken_at.unwrap_or(self.starts_at)
    }

    /// Every object that is there from the start, other than nodes and jobs.
    pub fn objects(&self) -> impl Iterator<Item = ClusterObject<'_>> {
        (self.topology.iter().map(ClusterObject::from))
            .chain(self.namespaces.iter().map(Into::into))
            .chain(self.queues.iter().map(Into::into))
            .chain(self.classes.iter().map(Into::into))
            .chain(self.volumes.iter().map(Into::into))
            .chain(self.claims.iter().map(Into::into))
            .chain(self.csi_nodes.iter().map(Into::into))
            .chain(self.csi_drivers.iter().map(Into::into))
            .chain(self.capacities.iter().map(Into::into))
            .chain(self.device_classes.iter().map(Into::into))
            .chain(self.taint_rules.iter().map(Into::into))
            .chain(self.claim_templates.iter().map(Into::into))
            .chain(self.slices.iter().map(Into::into))
            .chain(self.resource_claims.iter().map(Into::into))
            .chain(self.pods.iter().map(Into::into))
    }

    /// Refuses a run in which a job would come to its time limit and go on for ever, or nearly so.
    pub fn check_requeues(&self, until: Option<Time>) -> anyhow::Result<()> {
        const MAX_ATTEMPTS: u128 = 100_000;
        let length = |span: &Span| span.get().ok();
        let of_queues = self
            .queues
            .iter()
            .filter_map(|it| length(it.spec.max_time_limit.as_ref()?));
        let of_queues = of_queues.min();
        for job in self.jobs.iter().filter(|it| !it.finished) {
            let manifest = job.manifest();
            let spec = manifest
                .as_ref()
                .map(|it| &it.spec)
                .filter(|it| it.requeues());
            let limit = spec.and_then(|it| it.time_limit.as_ref().and_then(length).or(of_queues));
            let end = job.runs_for.into_iter().chain(until).min();
            anyhow::ensure!(
                limit.is_none_or(|limit| end
                    .is_some_and(|end| end.0.as_nanos() <= MAX_ATTEMPTS * limit.as_nanos())),
                "GpuJob {} would be requeued at its time limit over {MAX_ATTEMPTS} times: \
                 pass an earlier --until, or shorten its sim.gpucloud.dev/runs-for",
                job.id()
            );
        }
        Ok(())
    }

    /// When a terminating pod's grace period ends, which is what its `deletionTimestamp` says. Only
    /// a snapshot ties such a time to the run.
    pub fn gone_at(&self, pod: &Pod) -> Option<Time> {
        let deadline = pod.deletion_timestamp?.as_duration().try_into();
        Some(Time(deadline.unwrap_or_default()) - Time(self.taken_at?))
    }

    /// The queue that a job or else its namespace names. Unlike the scheduler, this also answers for
    /// a job that is invalid, finished or not yet submitted.
    pub fn queue_of(&self, job: &Job) -> String {
        let manifest = job.manifest();
        let named = match &job.workload {
            Workload::Manifest(_) => manifest.as_ref().and_then(|it| it.spec.queue.as_deref()),
            Workload::Task(_) => None,
            Workload::Pods(it) => match &it.terms {
                Ok(terms) => terms.queue.as_deref(),
                Err(_) => it.pods.iter().find_map(|pod| pod.labels.get(QUEUE_LABEL)),
            },
        };
        let of_namespace = || {
            let at = self
                .namespaces
                .binary_search_by(|one| one.name.cmp(&job.namespace));
            self.namespaces[at.ok()?].labels.get(QUEUE_LABEL)
        };
        named
            .or_else(of_namespace)
            .unwrap_or(GpuQueue::DEFAULT)
            .into()
    }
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

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
    pub preemption_policy: Option<String>,
}

impl PriorityClass {
    /// Fills in what admission would, unless the pod has been through that.
    pub fn admit(&self, pod: &mut Pod) {
        if pod.unresolved_class.take().is_some() {
            pod.priority = self.value;
            pod.never_preempts |= self.preemption_policy.as_deref() == Some("Never");
        }
    }
}

pub struct Job {
    pub namespace: String,
    pub name: String,
    pub workload: Workload,
    /// The PriorityClass of a GpuJob's workers.
    pub class: Option<PriorityClass>,
    /// The cards of all its workers, as far as that is known before it is placed.
    pub gpus: f64,
    pub start: Start,
    pub submit_at: Time,
    /// How long it needs to run to succeed. `None` is for ever.
    pub runs_for: Option<Time>,
    pub stops_in: Time,
    /// Whether its status says that it has finished. Such a job never runs again.
    pub finished: bool,
    /// When it was created or last went to the back of its queue, on the scheduler's clock, if it exists
    /// already in the snapshot.
    pub created: Option<Duration>,
    /// Its pods that have a node in the input. Unless it goes on running, they are gone at time 0.
    pub bound_pods: Vec<Pod>,
    pub slurm: Option<Box<SlurmJob>>,
}

/// What really became of a job from a Slurm site's history. The field names are those of `-o json`.
#[derive(Serialize)]
pub struct SlurmJob {
    pub name: Box<str>,
    pub partition: Box<str>,
    pub state: Box<str>,
    /// From when it became eligible until it started.
    pub wait: Time,
}

/// A GpuJob with `spec.array`. It is not among the jobs, but those that it stands for are.
pub struct Sweep {
    pub manifest: StoredJob,
    pub submit_at: Time,
    /// The positions in [`Scenario::jobs`] of those that have not finished.
    pub members: Vec<usize>,
}

/// When a job is submitted. The numbers are positions in [`Scenario::jobs`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Start {
    /// At its `submit_at`.
    Scripted,
    /// Once that job has succeeded.
    After(usize),
    /// Whenever that job starts. It runs for no longer than that job does.
    With(usize),
    /// When its sweep has room for one more.
    InSweep,
}

pub enum Workload {
    Manifest(StoredJob),
    Task(Task),
    Pods(Box<Pods>),
}

impl Job {
    /// A job that is submitted at time 0 and runs for ever.
    pub fn new(namespace: &str, name: &str, workload: Workload) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            workload,
            class: None,
            gpus: 0.0,
            start: Start::Scripted,
            submit_at: Time::ZERO,
            runs_for: None,
            stops_in: Time::ZERO,
            finished: false,
            created: None,
            bound_pods: Vec::new(),
            slurm: None,
        }
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn manifest(&self) -> Option<Cow<'_, GpuJob>> {
        match &self.workload {
            Workload::Manifest(job) => Some(job.get()),
            _ => None,
        }
    }

    pub fn requeues(&self) -> bool {
        self.manifest().is_some_and(|it| it.spec.requeues())
    }

    /// A GpuJob's first worker with its PriorityClass, if it has one.
    fn admitted_worker(&self) -> Option<Pod> {
        let class = self.class.as_ref()?;
        let mut pod = Pod::try_from(&self.manifest()?.worker_pod(Default::default()).ok()?).ok()?;
        class.admit(&mut pod);
        Some(pod)
    }

    /// Its priority, be it its own or that of its class.
    pub fn priority(&self) -> Option<i32> {
        if let Workload::Pods(pods) = &self.workload {
            return Some(pods.terms.as_ref().ok()?.priority);
        }
        let of_class = self.class.as_ref().map_or(0, |it| it.value);
        Some(self.manifest()?.spec.priority.unwrap_or(of_class))
    }

    /// The gang that it is while it waits. Of other workloads' pods, it has those that are `kept`.
    pub fn gang(&self, scheduler: &Scheduler, kept: Option<&HashSet<String>>) -> Result<Gang, Why> {
        let id = &*self.id();
        match &self.workload {
            Workload::Manifest(job) => {
                Gang::from_job(id, &job.get(), self.admitted_worker().as_ref())
                    .map_err(|it| Why::from(&it))
            }
            Workload::Task(task) => Ok(Gang::from_task(id, task)),
            Workload::Pods(pods) => pods.gang(id, scheduler, |pod| {
                kept.is_none_or(|it| it.contains(&pod.uid))
            }),
        }
    }

    /// The gang of its bound pods with their recorded attempt, if it runs whole in the snapshot.
    pub fn running_gang(&self) -> Option<Gang> {
        let created = self.created.filter(|_| !self.bound_pods.is_empty())?;
        let (id, pods) = (self.id(), Vec::from_iter(&self.bound_pods));
        let manifest = self.manifest();
        let gang = match manifest.as_ref().map(|it| job::Job::new(&id, it, &pods)) {
            Some(job) if job.workers().contains(&None) => None,
            Some(job) => job.bound_gang().ok(),
            None => match &self.workload {
                Workload::Pods(pods) => pods.running.clone(),
                _ => None,
            },
        };
        Some(gang?.submitted_at(created))
    }

    pub fn workers(&self) -> u32 {
        match &self.workload {
            Workload::Manifest(job) => job.get().spec.total_workers(),
            Workload::Task(_) => 1,
            Workload::Pods(it) => it.pods.len() as u32,
        }
    }
}

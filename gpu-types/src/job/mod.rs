//! The GpuJob resource. Comments on its fields are what `kubectl explain` prints.

// The derive repeats `printcolumn(type_ = ..)` by design.
#![expect(clippy::duplicated_attributes)]

mod compute_domain;
mod dependency;
mod launch;
mod role;
mod share;
mod status;
mod sweep;
mod validate;
mod worker;

use k8s_openapi::api::core::v1::{EnvVar, PodTemplateSpec, ResourceRequirements};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use dependency::{Dependency, Ending};
pub use role::{ResolvedRole, Role, RoleRuns};
pub use share::Share;
pub use status::{FailedNode, Forecast, GpuJobStatus, PastAttempt, Phase, WorkerFailure};
pub use sweep::{Array, ArrayStatus};
pub(crate) use validate::{is_gpu, messages};
pub use worker::{Worker, hide_cards};

use crate::{GpuQueue, Span};

/// What to run, and on how many GPUs. An image alone makes a job: one worker with one GPU.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpucloud.dev",
    version = "v1",
    kind = "GpuJob",
    namespaced,
    shortname = "gj",
    status = "GpuJobStatus",
    derive = "PartialEq",
    doc = "A gang of workers that start together or not at all.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Queue", type_ = "string", json_path = ".status.queue"),
    printcolumn(name = "Workers", type_ = "integer", json_path = ".spec.workers"),
    printcolumn(
        name = "GPUs",
        type_ = "integer",
        json_path = ".spec.gpus",
        description = "Whole cards per worker"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GpuJobSpec {
    /// The worker's container image. Required, unless the template's first container names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,

    /// The worker's entrypoint, as on a container. Defaults to the image's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,

    /// Arguments to the entrypoint, as on a container. Defaults to the image's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,

    /// The worker's environment, as on a container. GPUJOB_RANK, GPUJOB_WORKERS, GPUJOB_ATTEMPT
    /// and GPUJOB_LEADER are set first, so values and arguments can refer to them as
    /// $(GPUJOB_RANK).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub env: Option<Vec<EnvVar>>,

    /// CPU, memory and other resources of each worker, as on a container. Ask for GPUs with `gpus`.
    /// Write a fraction as 500m or in quotes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,

    /// Whole cards per worker; without `share`, never time-sliced replicas or MIG instances. Defaults
    /// to 1; 0 is allowed.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = GpuJobSpec::MAX_GPUS))]
    pub gpus: u32,

    /// How many workers run. They start together or not at all. Defaults to 1.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = GpuJobSpec::MAX_WORKERS))]
    pub workers: u32,

    /// Makes the job elastic: it may run with as few workers as this. It grows when there is room and
    /// shrinks when its cards are wanted, and every change of size restarts all workers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = GpuJobSpec::MAX_WORKERS))]
    pub min_workers: Option<u32>,

    /// Several kinds of worker that start together. Each takes the values above and below unless it
    /// states its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = GpuJobSpec::MAX_ROLES))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub roles: Vec<Role>,

    /// The role whose success is the job's. The other roles are then stopped. Defaults to all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = Role::MAX_NAME))]
    pub completes_with: Option<String>,

    /// Makes it a sweep: one job with this spec for each index. They are edited, suspended and deleted
    /// through it. It cannot be added or removed later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub array: Option<Array>,

    /// Jobs that have to end before it joins its queue. Until then it takes no quota and reserves nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = Dependency::MAX))]
    pub after: Vec<Dependency>,

    /// Acceptable GPU types in order of preference; the whole gang gets one type. A family such as
    /// H100 matches all its products, and a full product name matches that product. Defaults to any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = GpuJobSpec::MAX_GPU_TYPES), inner(length(min = 1, max = 63)))]
    pub gpu_types: Vec<String>,

    /// Gives each worker part of a card in place of a whole one. `gpus` must be 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,

    /// How close together the workers must be, in the levels of the cluster's topology.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<JobTopology>,

    /// Gives the job an NVIDIA ComputeDomain of its own, so that its workers can share memory over NVLink
    /// between nodes. They then run in one NVLink clique. Needs NVIDIA's DRA driver.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compute_domain: bool,

    /// The GpuQueue that the job is charged to. Defaults to its namespace's label gpucloud.dev/queue,
    /// or else to default. A change takes effect only while the job waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = GpuQueue::MAX_NAME))]
    pub queue: Option<String>,

    /// Within its queue, the job goes before and may preempt those of lower priority. Defaults to that
    /// of its workers' PriorityClass, or else 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,

    /// Whether the job may be stopped to make room for another. One that may not must fit within its
    /// queue's guarantee. Defaults to true.
    #[serde(default = "yes")]
    pub preemptible: bool,

    /// How long an attempt may run from its binding, such as 2h. A job that states one
    /// can start sooner, in the gaps before larger jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<Span>,

    /// What happens at the time limit, its own or its queue's. With Requeue the workers get their grace
    /// period, and the job goes to the back of its queue and spends no restart. Defaults to Fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_time_limit: Option<OnTimeLimit>,

    /// How often the job saves its work, such as 30m. That is the most that a preemption loses, so a job
    /// that states it may be chosen before one that would lose more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_interval: Option<Span>,

    /// How often the gang restarts after a worker has failed, before the job fails. Defaults to 3.
    #[serde(default = "three")]
    #[schemars(range(min = 0, max = GpuJobSpec::MAX_RESTARTS))]
    pub max_restarts: u32,

    /// Stops the workers and keeps the job from starting. It keeps its queue position.
    #[serde(default)]
    pub suspend: bool,

    /// How long a finished job and its pods are kept, such as 7d. Defaults to for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_after_finished: Option<Span>,

    /// Sets the workers up for this framework's launcher, which then needs no flags. With MPI the command
    /// runs in a launcher of its own, and with Ray on the head, which is rank 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub framework: Option<Framework>,

    /// A pod template for everything else: volumes, tolerations, node selectors, sidecars. Its first
    /// container is the worker, which takes the fields above and decides success; it may omit its name
    /// and image, and the template may omit `containers`. For its fields, see `kubectl explain
    /// pod.spec`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<PodTemplateSpec>,
}

fn one() -> u32 {
    1
}

fn three() -> u32 {
    3
}

fn yes() -> bool {
    true
}

impl GpuJob {
    /// Who created it, if that was recorded.
    pub fn submitter(&self) -> Option<&str> {
        let annotations = self.metadata.annotations.as_ref()?;
        Some(annotations.get(&crate::names::submitter_key("GpuJob"))?)
    }

    /// The priority that it states, or else that which its status has from a PriorityClass, or else 0.
    pub fn priority(&self) -> i32 {
        let of_class = self.status.as_ref().and_then(|it| it.priority);
        self.spec.priority.or(of_class).unwrap_or(0)
    }
}

impl GpuJobSpec {
    /// The most workers in one job. Their placement has to fit into its status.
    pub const MAX_WORKERS: u32 = 10_000;
    /// The most cards for one worker.
    pub const MAX_GPUS: u32 = 1024;
    pub(crate) const MAX_GPU_TYPES: usize = 32;
    pub(crate) const MAX_RESTARTS: u32 = 1_000_000;

    /// One worker with one GPU that runs `image`.
    pub fn new(image: impl Into<String>) -> Self {
        Self {
            image: Some(image.into()),
            command: None,
            args: None,
            env: None,
            resources: None,
            gpus: 1,
            workers: 1,
            min_workers: None,
            roles: Vec::new(),
            completes_with: None,
            array: None,
            after: Vec::new(),
            gpu_types: Vec::new(),
            share: None,
            topology: None,
            compute_domain: false,
            queue: None,
            priority: None,
            preemptible: true,
            time_limit: None,
            on_time_limit: None,
            checkpoint_interval: None,
            max_restarts: three(),
            suspend: false,
            ttl_after_finished: None,
            framework: None,
            template: None,
        }
    }

    /// Whether its workers have claims of their own and no `gpus`, so that only those can say what they take.
    pub fn has_only_claims(&self) -> bool {
        let pod = self.template.as_ref().and_then(|it| it.spec.as_ref());
        self.gpus == 0
            && pod
                .and_then(|it| it.resource_claims.as_ref())
                .is_some_and(|it| !it.is_empty())
    }

    /// The resources of its worker's container, wherever it states them.
    pub fn worker_resources(&self) -> Option<&ResourceRequirements> {
        let pod = self.template.as_ref().and_then(|it| it.spec.as_ref());
        let in_template = pod.and_then(|it| it.containers.first()?.resources.as_ref());
        self.resources.as_ref().or(in_template)
    }

    /// Whether it goes back into its queue at its time limit.
    pub fn requeues(&self) -> bool {
        self.on_time_limit == Some(OnTimeLimit::Requeue)
    }

    /// The PriorityClass that its template names.
    pub fn priority_class(&self) -> Option<&str> {
        self.template
            .as_ref()?
            .spec
            .as_ref()?
            .priority_class_name
            .as_deref()
    }
}

/// A framework whose launcher needs to be told of the other workers.
// The variants have no doc comments, since those would turn the schema's `enum` into a `oneOf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs)]
#[non_exhaustive]
pub enum Framework {
    PyTorch,
    Jax,
    #[serde(rename = "MPI")]
    Mpi,
    Ray,
}

/// What becomes of a job at its time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs)]
#[non_exhaustive]
pub enum OnTimeLimit {
    Fail,
    Requeue,
}

/// How close together a job's workers must be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct JobTopology {
    /// All workers are in one domain of this level, or the job waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub required: Option<String>,

    /// The workers span as few domains of this level as they can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub preferred: Option<String>,

    /// Keeps each run of consecutive ranks in one domain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segment: Option<Segment>,
}

/// A run of consecutive ranks that shares one domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Segment {
    /// Workers in each segment. It must divide `workers`.
    #[schemars(range(min = 1, max = GpuJobSpec::MAX_WORKERS))]
    pub size: u32,

    /// The level of the domain that holds a segment.
    #[schemars(length(min = 1, max = 63))]
    pub within: String,
}

impl Segment {
    /// Segments of `size` workers, each in one domain of the level `within`.
    pub fn new(size: u32, within: impl Into<String>) -> Self {
        Self {
            size,
            within: within.into(),
        }
    }
}

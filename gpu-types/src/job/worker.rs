//! The pod that one worker of a GpuJob runs in.

use k8s_openapi::api::core::v1::{
    Container, Pod, PodResourceClaim, PodSpec, ResourceClaim, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

use super::launch::{Peers, prepend};
use super::{GpuJob, GpuJobSpec, RoleRuns};
use crate::{Invalid, names};

/// The fields of a spec that can be edited under running workers.
const LIVE_FIELDS: [&str; 11] = [
    "array",
    "after",
    "onTimeLimit",
    "queue",
    "priority",
    "preemptible",
    "timeLimit",
    "checkpointInterval",
    "maxRestarts",
    "suspend",
    "ttlAfterFinished",
];

/// The longest label value, and the longest host name.
pub(super) const MAX_LABEL: usize = 63;

/// Which worker of a job a pod is for. The default is rank 0 of attempt 1, on NVIDIA cards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Worker<'a> {
    rank: u32,
    attempt: u32,
    /// How many workers the attempt has, if not as many as the spec.
    workers: Option<u32>,
    /// The role of each rank, if elastic roles have not grown in their order.
    roles: Option<&'a RoleRuns>,
    gpu_resource: &'a str,
}

impl<'a> Worker<'a> {
    /// The worker `rank` (from 0) of `attempt` (from 1), on NVIDIA cards.
    pub fn new(rank: u32, attempt: u32) -> Self {
        Self {
            rank,
            attempt,
            workers: None,
            roles: None,
            gpu_resource: names::NVIDIA_GPU,
        }
    }

    /// The same worker in an attempt of `workers`, to which an elastic job has been cut.
    #[must_use]
    pub fn of(mut self, workers: u32) -> Self {
        self.workers = Some(workers);
        self
    }

    /// The same worker in an attempt whose ranks have these roles.
    #[must_use]
    pub fn among(mut self, roles: &'a RoleRuns) -> Self {
        self.roles = Some(roles);
        self
    }

    /// The same worker on cards, or parts of them, that are advertised as `gpu_resource`. For one
    /// that [is claimed](names::is_claimed), the pod names a ResourceClaim instead of requesting it.
    #[must_use]
    pub fn on(self, gpu_resource: &'a str) -> Self {
        Self {
            gpu_resource,
            ..self
        }
    }
}

impl Default for Worker<'_> {
    fn default() -> Self {
        Self::new(0, 1)
    }
}

impl GpuJob {
    /// The unbound pod of one worker, as it is sent to the API server.
    ///
    /// Its name follows from the job's UID, the rank and the attempt, so creating it twice cannot
    /// make two pods, and it never collides with a pod that is still terminating.
    ///
    /// # Errors
    ///
    /// As [`validate`](Self::validate).
    pub fn worker_pod(&self, worker: Worker<'_>) -> Result<Pod, Invalid> {
        self.validate()?;
        let workers = worker.workers.unwrap_or_else(|| self.spec.total_workers());
        let (roles, in_order) = (self.spec.resolved_roles(), self.spec.role_runs(workers));
        let runs = worker.roles.filter(|it| !it.0.is_empty());
        let peers = Peers {
            job: self,
            roles: &roles,
            runs: runs.unwrap_or(&in_order),
            workers,
            rank: worker.rank,
            attempt: worker.attempt,
        };
        let own = peers.spec();
        let template = own.template.clone().unwrap_or_default();
        let mut metadata = template.metadata.unwrap_or_default();
        let name = self.pod_name(worker);
        metadata.name = Some(name.clone());
        metadata.namespace = self.namespace();
        metadata.owner_references = self.as_owner();
        (metadata.finalizers.get_or_insert_default()).push(names::OUTCOME_FINALIZER.into());
        let labels = metadata.labels.get_or_insert_default();
        labels.extend([
            (names::JOB_LABEL.into(), self.label()),
            (names::RANK_LABEL.into(), worker.rank.to_string()),
            (names::ATTEMPT_LABEL.into(), worker.attempt.to_string()),
        ]);
        labels.extend((peers.role()).map(|it| (names::ROLE_LABEL.into(), it.name.clone())));
        let sweep = self.labels().get_key_value(names::SWEEP_LABEL);
        labels.extend(sweep.map(|(key, value)| (key.clone(), value.clone())));
        let mut spec = pod_spec(own, template.spec.unwrap_or_default());
        if own.gpus > 0 {
            add_gpus(&mut spec, &name, worker.gpu_resource, own.gpus);
        } else if roles.iter().any(|it| it.spec.gpus > 0) {
            // The template may confine every role to the nodes with GPUs.
            tolerate(&mut spec, [names::NVIDIA_GPU, names::AMD_GPU].into_iter());
        }
        if own.compute_domain {
            self.add_channel(&mut spec);
        }
        peers.equip(&mut spec);
        let has_plugins_cards = own.gpus > 0 && !names::is_claimed(worker.gpu_resource);
        hide_other_cards(&mut spec, has_plugins_cards);
        let worker = spec.containers[0].name.clone();
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.insert(names::WORKER_ANNOTATION.into(), worker);
        for &(key, value) in names::KEEP_POD {
            annotations
                .entry(key.into())
                .or_insert_with(|| value.into());
        }
        Ok(Pod {
            metadata,
            spec: Some(spec),
            status: None,
        })
    }

    /// The first worker of each role, or rank 0 of a job without roles, as they are sent to the API server.
    ///
    /// # Errors
    ///
    /// As [`validate`](Self::validate).
    pub fn first_pods(&self, attempt: u32) -> Result<Vec<Pod>, Invalid> {
        self.validate()?;
        let runs = self.spec.role_runs(self.spec.total_workers());
        let pod = |rank| self.worker_pod(Worker::new(rank, attempt));
        runs.first_ranks().map(pod).collect()
    }

    /// The value of its workers' [`JOB_LABEL`](names::JOB_LABEL): the job's name, or, if that is too
    /// long for a label, its start and a hash.
    pub fn label(&self) -> String {
        let name = self.name_any();
        if name.len() <= MAX_LABEL {
            return name;
        }
        with_suffix(&name, &format!("-{:08x}", hash(name.as_bytes()) >> 32))
    }

    pub(super) fn as_owner(&self) -> Option<Vec<OwnerReference>> {
        let mut owner = self.controller_owner_ref(&())?;
        // So that `kubectl delete --cascade=foreground` waits for the workers.
        owner.block_owner_deletion = Some(true);
        Some(vec![owner])
    }

    /// A name that ends in `suffix`, and that no other job has, nor an earlier one of this name.
    pub(super) fn unique_name(&self, suffix: &str) -> String {
        let job = hash(self.uid().unwrap_or_default().as_bytes()) >> 32;
        with_suffix(&self.name_any(), &format!("-{job:08x}{suffix}"))
    }

    fn pod_name(&self, worker: Worker<'_>) -> String {
        // Adding the attempt to the hash, instead of hashing it too, keeps attempts distinct for sure.
        let job = hash(self.uid().unwrap_or_default().as_bytes()) >> 32;
        let tag = (job as u32).wrapping_add(worker.attempt);
        with_suffix(&self.name_any(), &format!("-{}-{tag:08x}", worker.rank))
    }
}

impl GpuJobSpec {
    /// A hash of all that shapes the workers and their placement. When it changes, they are replaced.
    ///
    /// Running jobs record it, so it is the same in every release for the same spec.
    pub fn fingerprint(&self) -> u64 {
        let mut value = serde_json::to_value(self).unwrap_or_default();
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|name, _| !LIVE_FIELDS.contains(&name.as_str()));
        }
        value.sort_all_objects();
        hash(value.to_string().as_bytes())
    }
}

fn pod_spec(job: &GpuJobSpec, mut pod: PodSpec) -> PodSpec {
    pod.scheduler_name = Some(names::SCHEDULER.into());
    pod.restart_policy = Some("Never".into());
    if pod.containers.is_empty() {
        pod.containers.push(Container::default());
    }

    let first = &mut pod.containers[0];
    if first.name.is_empty() {
        first.name = "worker".into();
    }
    first.image = job.image.clone().or(first.image.take());
    first.command = job.command.clone().or(first.command.take());
    first.args = job.args.clone().or(first.args.take());
    first.env = job.env.clone().or(first.env.take());
    first.resources = job.resources.clone().or(first.resources.take());
    // So that the job's status can say why a worker failed, after its pod has been replaced.
    first
        .termination_message_policy
        .get_or_insert_with(|| "FallbackToLogsOnError".into());
    pod
}

/// Has the worker's container ask for `count` of `resource`, or use the claim that has the pod's name.
fn add_gpus(pod: &mut PodSpec, name: &str, resource: &str, count: u32) {
    let resources = pod.containers[0].resources.get_or_insert_default();
    if names::is_claimed(resource) {
        resources
            .claims
            .get_or_insert_default()
            .push(ResourceClaim {
                name: names::GPU_CLAIM.into(),
                request: None,
            });
        pod.resource_claims
            .get_or_insert_default()
            .push(PodResourceClaim {
                name: names::GPU_CLAIM.into(),
                resource_claim_name: Some(name.into()),
                resource_claim_template_name: None,
            });
    } else {
        for amounts in [&mut resources.requests, &mut resources.limits] {
            let amounts = amounts.get_or_insert_default();
            amounts.insert(resource.into(), Quantity(count.to_string()));
        }
    }
    tolerate(pod, names::gpu_taints(resource));
}

/// A device plugin names the cards of the container that it serves, so only the others are told to have none.
fn hide_other_cards(pod: &mut PodSpec, worker_has_plugins_cards: bool) {
    let served = usize::from(worker_has_plugins_cards);
    let init = pod.init_containers.iter_mut().flatten();
    (pod.containers.iter_mut().skip(served).chain(init)).for_each(hide_cards);
}

/// Keeps a container from seeing all of its node's cards, as it would by the [`names::VISIBLE_DEVICES`] of CUDA's
/// images. It keeps the devices of its claims.
pub fn hide_cards(container: &mut Container) {
    prepend(container, &[(names::VISIBLE_DEVICES, "void")]);
}

fn tolerate<'a>(pod: &mut PodSpec, taints: impl Iterator<Item = &'a str>) {
    let tolerations = taints.map(|key| Toleration {
        key: Some(key.into()),
        operator: Some("Exists".into()),
        effect: Some("NoSchedule".into()),
        ..Toleration::default()
    });
    pod.tolerations.get_or_insert_default().extend(tolerations);
}

/// As much of `name` as leaves room for `suffix` in a label, then `suffix`.
fn with_suffix(name: &str, suffix: &str) -> String {
    let start = &name[..name.floor_char_boundary(MAX_LABEL - suffix.len())];
    // A dot may not stand beside a dash in an object's name.
    format!("{}{suffix}", start.trim_end_matches(['.', '-']))
}

/// FNV-1a. Names in a cluster depend on it, so it must never change.
pub(super) fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

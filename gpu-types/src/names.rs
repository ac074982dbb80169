//! The names that appear on objects in a cluster.

/// The `schedulerName` of every worker. It keeps kube-scheduler away from them.
pub const SCHEDULER: &str = "gpujob";

/// The resource that a worker requests unless it is placed on another vendor's cards.
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";

/// NVIDIA's runtime gives a container the cards that this variable names, whatever it has requested.
pub const VISIBLE_DEVICES: &str = "NVIDIA_VISIBLE_DEVICES";

/// The resource of AMD's whole cards.
pub const AMD_GPU: &str = "amd.com/gpu";

/// NVIDIA's DRA driver for GPUs.
pub const GPU_DRIVER: &str = "gpu.nvidia.com";

/// The DeviceClass of that driver's MIG instances. That of its cards has the driver's name.
pub const MIG_CLASS: &str = "mig.nvidia.com";

/// The node label that names an NVLink clique.
pub const CLIQUE_LABEL: &str = "nvidia.com/gpu.clique";

/// The DeviceClass of a ComputeDomain's channel.
pub const CHANNEL_CLASS: &str = "compute-domain-default-channel.nvidia.com";

/// The name under which a worker's pod lists its ResourceClaim. The claim has the pod's own name.
pub const GPU_CLAIM: &str = "gpujob-gpu";

/// The name under which a worker's pod lists the channel of its job's own ComputeDomain.
pub const CHANNEL_CLAIM: &str = "gpujob-channel";

/// The label on a worker's ResourceClaim that holds the UID of its job.
pub const JOB_UID_LABEL: &str = "gpucloud.dev/job-uid";

/// Whether a placement's GPU resource stands for DRA devices, which a pod claims and does not
/// request. Such a name is the device plugin's under [`GPU_DRIVER`], as in `gpu.nvidia.com/gpu`.
pub fn is_claimed(resource: &str) -> bool {
    resource.split_once('/').map(|(domain, _)| domain) == Some(GPU_DRIVER)
}

/// The keys of the `NoSchedule` taints that a worker on this GPU resource tolerates: the resource's
/// own, and that of its vendor's whole cards, which nodes keep when they share them out.
pub fn gpu_taints(resource: &str) -> impl Iterator<Item = &str> {
    let whole = match resource.split_once('/') {
        Some(("nvidia.com" | GPU_DRIVER, _)) => NVIDIA_GPU,
        Some(("amd.com", _)) => AMD_GPU,
        _ => resource,
    };
    let own = Some(resource).filter(|own| *own != whole && !is_claimed(own));
    own.into_iter().chain([whole])
}

/// The label that holds a worker's job, as [`GpuJob::label`](crate::GpuJob::label) gives it.
pub const JOB_LABEL: &str = "gpucloud.dev/job";

/// The label that holds a worker's rank, from 0.
pub const RANK_LABEL: &str = "gpucloud.dev/rank";

/// The label that holds the attempt that a worker belongs to, from 1.
pub const ATTEMPT_LABEL: &str = "gpucloud.dev/attempt";

/// The label that holds a worker's role, if its job has roles.
pub const ROLE_LABEL: &str = "gpucloud.dev/role";

/// The label on a sweep's jobs and their workers that holds the sweep, as [`JOB_LABEL`] does a job.
pub const SWEEP_LABEL: &str = "gpucloud.dev/sweep";

/// The label that holds a job's index in its sweep.
pub const INDEX_LABEL: &str = "gpucloud.dev/index";

/// The annotation of a sweep's job that holds a hash of the spec which the sweep last gave it.
pub const SWEEP_SPEC_ANNOTATION: &str = "gpucloud.dev/sweep-spec";

/// The annotation of a job that is deleted once the value has not changed for [`HEARTBEAT_TIMEOUT`].
pub const HEARTBEAT_ANNOTATION: &str = "gpucloud.dev/heartbeat";

/// How long an interactive job outlasts its client.
pub const HEARTBEAT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(90);

/// The annotation that names a worker pod's deciding container. A webhook may put others before it.
pub const WORKER_ANNOTATION: &str = "gpucloud.dev/worker-container";

/// The narrowest level of every topology: one node.
pub const HOST_LEVEL: &str = "host";

/// The label that names the queue of a pod, or of all jobs in a namespace that name none.
pub const QUEUE_LABEL: &str = "gpucloud.dev/queue";

/// The label that holds the month of a GpuAccount, such as `2027-01`.
pub const MONTH_LABEL: &str = "gpucloud.dev/month";

/// The start of every [`submitter_key`].
pub const SUBMITTER_PREFIX: &str = "submitter.gpucloud.dev/";

/// The annotation that names who created an object of this `kind`. Controllers copy annotations to
/// objects of other kinds, where a key that names its kind means nothing and needs no guarding.
pub fn submitter_key(kind: &str) -> String {
    format!("{SUBMITTER_PREFIX}{}", kind.to_ascii_lowercase())
}

/// The label that pods of one gang share, in one namespace.
pub const GANG_LABEL: &str = "gpucloud.dev/gang";

/// The annotation that says how many pods a pod's gang has.
pub const GANG_SIZE_ANNOTATION: &str = "gpucloud.dev/gang-size";

/// The annotation that names another label, whose value then names a pod's gang.
pub const GANG_BY_ANNOTATION: &str = "gpucloud.dev/gang-by";

/// The annotation that stands for a job's `priority` on a pod.
pub const PRIORITY_ANNOTATION: &str = "gpucloud.dev/priority";

/// The annotation that stands for a job's `preemptible` on a pod.
pub const PREEMPTIBLE_ANNOTATION: &str = "gpucloud.dev/preemptible";

/// The annotation that stands for a job's `timeLimit` on a pod.
pub const TIME_LIMIT_ANNOTATION: &str = "gpucloud.dev/time-limit";

/// The annotation that stands for a job's `checkpointInterval` on a pod.
pub const CHECKPOINT_INTERVAL_ANNOTATION: &str = "gpucloud.dev/checkpoint-interval";

/// The annotation that stands for a job's `topology.required` on a pod.
pub const TOPOLOGY_REQUIRED_ANNOTATION: &str = "gpucloud.dev/topology-required";

/// The annotation that stands for a job's `topology.preferred` on a pod.
pub const TOPOLOGY_PREFERRED_ANNOTATION: &str = "gpucloud.dev/topology-preferred";

/// The annotations that keep Cluster Autoscaler and Karpenter from removing a running pod's node.
pub const KEEP_POD: &[(&str, &str)] = &[
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("karpenter.sh/do-not-disrupt", "true"),
];

/// The namespace label that, if `"true"`, brings all new pods to this scheduler.
pub const MANAGED_LABEL: &str = "gpucloud.dev/managed";

/// The annotation that the operator puts on a pod which names another scheduler that it answers to.
pub const ADOPTED_ANNOTATION: &str = "gpucloud.dev/adopted";

/// The node annotation that holds a [`Window`](crate::cluster::Window).
pub const MAINTENANCE_ANNOTATION: &str = "gpucloud.dev/maintenance";

/// The node annotation that records a suspicion, and the key of the taint that a pod tolerates to run
/// on a suspect node. No Node has that taint.
pub const SUSPECT: &str = "gpucloud.dev/suspect";

/// The finalizer that keeps a worker's pod until its job has recorded whether it succeeded.
pub const OUTCOME_FINALIZER: &str = "gpucloud.dev/outcome";

/// The finalizer by which the Job controller counts a pod's failure against `backoffLimit`.
pub const JOB_TRACKING_FINALIZER: &str = "batch.kubernetes.io/job-tracking";

/// Whether a label or annotation tells this scheduler, or one that it stands in for, how to treat a
/// workload. No other annotations are cached.
pub fn is_for_schedulers(key: &str) -> bool {
    const PREFIXES: [&str; 6] = [
        "gpucloud.dev/",
        SUBMITTER_PREFIX,
        "kueue.x-k8s.io/",
        "kai.scheduler/",
        "scheduling.volcano.sh/",
        "volcano.sh/queue-name",
    ];
    const KEYS: [&str; 6] = [
        "scheduling.k8s.io/group-name",
        "leaderworkerset.sigs.k8s.io/size",
        "pod-group-name",
        "priorityClassName",
        "gpu-fraction",
        "gpu-memory",
    ];
    PREFIXES.iter().any(|prefix| key.starts_with(prefix)) || KEYS.contains(&key)
}

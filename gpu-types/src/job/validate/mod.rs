//! Every check of a GpuJob's spec: those that the API server makes too, for jobs that come from a
//! file, and those that are too deep for its rules.

mod others;
mod roles;

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::launch::WORKER_VARIABLES;
use super::{GpuJob, GpuJobSpec};
use crate::cluster::{Quantity, Vendor};
use crate::invalid::{
    Invalid, ZERO_INTERVAL, check_above_zero, check_limit, check_span, refuse_if,
};
use crate::names::VISIBLE_DEVICES;
use crate::{GpuQueue, names, queue};

/// Refusals that the definition's rules give in the same words.
pub(crate) mod messages {
    pub const NO_IMAGE: &str = "a job needs an image: set spec.image";
    pub const SET_TWICE: &str = "also set on the template's first container: remove one of the two";
    pub const NODE_NAME: &str = "nodeName would bypass gang scheduling: use a nodeSelector instead";
    pub const SCHEDULER_NAME: &str =
        "workers are placed by the scheduler gpujob: remove schedulerName";
    pub const RESTART_POLICY: &str =
        "a worker that restarts alone breaks its gang: remove restartPolicy or set it to Never";
    pub const SCHEDULING_GATES: &str =
        "workers are bound as soon as they are created: remove schedulingGates";
    pub const EPHEMERAL: &str =
        "a pod cannot be created with ephemeralContainers: use kubectl debug on the running worker";
    pub const GPU_RESOURCE: &str = "ask for GPUs with spec.gpus, and remove them from resources";
    pub const TYPES_WITHOUT_GPUS: &str =
        "a job with gpus: 0 gets no GPU of any type: remove gpuTypes or ask for a GPU";
    pub const SEGMENT: &str = "the segment size must divide spec.workers: change one of the two";
    pub const MIN_WORKERS: &str =
        "minWorkers must be from 1 to spec.workers: change one of the two";
    pub const MIN_SEGMENT: &str =
        "the segment size must divide spec.minWorkers: change one of the two";
    pub const SHARE_GPUS: &str = "a share is part of one card: set gpus to 1, or remove share";
    pub const SHARE_KIND: &str = "set exactly one of memory, fraction and mig";
    pub const ARRAY_EDITED: &str =
        "a sweep's indexes cannot be added, changed or removed: submit another job";
    pub const DECIDING_ROLE: &str = "no role has this name: name one of spec.roles";
    pub const MIG_PROFILE: &str = "not the name of a MIG profile: write it as in 1g.10gb";
}

impl GpuJob {
    /// Checks that the spec can be honoured. The API server checks the rest of the template when the
    /// workers are created.
    ///
    /// # Errors
    ///
    /// The first field that is wrong.
    pub fn validate(&self) -> Result<(), Invalid> {
        let spec = &self.spec;
        policy(spec)?;
        others::validate(spec)?;
        let template = spec.template.as_ref();
        let pod = template.and_then(|template| template.spec.as_ref());
        set_once(spec)?;
        match spec.has_roles() {
            true => roles::validate(spec)?,
            false => workers(spec)?,
        }
        roles::launcher(spec)?;
        template
            .and_then(|template| template.metadata.as_ref())
            .map_or(Ok(()), metadata)?;
        pod.map_or(Ok(()), pod_spec)
    }
}

/// The fields of a job without roles, or those of one role.
fn workers(spec: &GpuJobSpec) -> Result<(), Invalid> {
    counts(spec)?;
    placement(spec)?;
    let image = spec.image.as_ref();
    let image = image.or(first_container(spec).and_then(|it| it.image.as_ref()));
    refuse_if(
        image.is_none_or(|image| image.trim().is_empty()),
        "spec.image",
        messages::NO_IMAGE,
    )?;
    environment("spec.env", spec.env.as_deref())?;
    let in_template = first_container(spec).and_then(|it| it.env.as_ref());
    for (field, variables) in [
        ("spec.env", spec.env.as_ref()),
        ("spec.template.spec.containers[0].env", in_template),
    ] {
        refuse_if(
            spec.gpus > 0 && variables.into_iter().flatten().any(hides_cards),
            field,
            "NVIDIA_VISIBLE_DEVICES may hide the worker's own cards: remove it, or set gpus to 0",
        )?;
    }
    resources("spec.resources", spec.resources.as_ref())
}

fn first_container(spec: &GpuJobSpec) -> Option<&Container> {
    spec.template.as_ref()?.spec.as_ref()?.containers.first()
}

fn counts(spec: &GpuJobSpec) -> Result<(), Invalid> {
    let (most_gpus, most_workers) = (GpuJobSpec::MAX_GPUS, GpuJobSpec::MAX_WORKERS);
    if spec.gpus > most_gpus {
        let problem =
            format!("counts the cards of one worker: use 0 to {most_gpus}, and more workers");
        return Err(Invalid::new("spec.gpus", problem));
    }
    if !(1..=most_workers).contains(&spec.workers) {
        return Err(Invalid::new(
            "spec.workers",
            format!("must be from 1 to {most_workers}"),
        ));
    }
    let beyond = spec
        .min_workers
        .is_some_and(|min| !(1..=spec.workers).contains(&min));
    refuse_if(beyond, "spec.minWorkers", messages::MIN_WORKERS)?;
    let Some(share) = &spec.share else {
        return Ok(());
    };
    refuse_if(spec.gpus != 1, "spec.share", messages::SHARE_GPUS)?;
    share.validate()
}

fn policy(spec: &GpuJobSpec) -> Result<(), Invalid> {
    let is_name = |name: &String| (1..=GpuQueue::MAX_NAME).contains(&name.len());
    refuse_if(
        !spec.queue.iter().all(is_name),
        "spec.queue",
        queue::messages::NAME,
    )?;
    let most = GpuJobSpec::MAX_RESTARTS;
    refuse_if(
        spec.max_restarts > most,
        "spec.maxRestarts",
        &format!("must be from 0 to {most}"),
    )?;
    check_limit("spec.timeLimit", spec.time_limit.as_ref())?;
    let interval = spec.checkpoint_interval.as_ref();
    check_above_zero("spec.checkpointInterval", interval, ZERO_INTERVAL)?;
    check_span("spec.ttlAfterFinished", spec.ttl_after_finished.as_ref())
}

fn placement(spec: &GpuJobSpec) -> Result<(), Invalid> {
    let types = &spec.gpu_types;
    refuse_if(
        spec.gpus == 0 && !types.is_empty(),
        "spec.gpuTypes",
        messages::TYPES_WITHOUT_GPUS,
    )?;
    if types.len() > GpuJobSpec::MAX_GPU_TYPES {
        let problem = format!("name at most {} types", GpuJobSpec::MAX_GPU_TYPES);
        return Err(Invalid::new("spec.gpuTypes", problem));
    }
    let name = |field, name: Option<&String>| {
        let wrong = name.is_some_and(|name| !(1..=63).contains(&name.chars().count()));
        refuse_if(wrong, field, "a name must have 1 to 63 characters")
    };
    types
        .iter()
        .try_for_each(|kind| name("spec.gpuTypes", Some(kind)))?;
    let Some(topology) = &spec.topology else {
        return Ok(());
    };
    name("spec.topology.required", topology.required.as_ref())?;
    name("spec.topology.preferred", topology.preferred.as_ref())?;
    let Some(segment) = &topology.segment else {
        return Ok(());
    };
    name("spec.topology.segment.within", Some(&segment.within))?;
    let uneven = !spec.workers.is_multiple_of(segment.size);
    refuse_if(uneven, "spec.topology.segment.size", messages::SEGMENT)?;
    let uneven = spec
        .min_workers
        .is_some_and(|min| !min.is_multiple_of(segment.size));
    refuse_if(uneven, "spec.minWorkers", messages::MIN_SEGMENT)
}

/// The top-level fields, against the container that takes them.
fn set_once(spec: &GpuJobSpec) -> Result<(), Invalid> {
    let Some(container) = first_container(spec) else {
        return Ok(());
    };
    for (field, twice) in [
        (
            "spec.image",
            spec.image.is_some() && container.image.is_some(),
        ),
        (
            "spec.command",
            spec.command.is_some() && container.command.is_some(),
        ),
        ("spec.args", spec.args.is_some() && container.args.is_some()),
        ("spec.env", spec.env.is_some() && container.env.is_some()),
        (
            "spec.resources",
            spec.resources.is_some() && container.resources.is_some(),
        ),
    ] {
        refuse_if(twice, field, messages::SET_TWICE)?;
    }
    refuse_if(
        container
            .restart_policy
            .as_ref()
            .is_some_and(|policy| policy != "Never"),
        "spec.template.spec.containers[0].restartPolicy",
        messages::RESTART_POLICY,
    )
}

fn metadata(metadata: &ObjectMeta) -> Result<(), Invalid> {
    let rest = ObjectMeta {
        labels: None,
        annotations: None,
        ..metadata.clone()
    };
    refuse_if(
        rest != ObjectMeta::default(),
        "spec.template.metadata",
        "only labels and annotations reach the workers: remove the other fields",
    )?;
    for label in [names::JOB_LABEL, names::RANK_LABEL, names::ATTEMPT_LABEL] {
        if metadata
            .labels
            .as_ref()
            .is_some_and(|labels| labels.contains_key(label))
        {
            let problem = format!("the operator sets {label} on every worker: remove it");
            return Err(Invalid::new("spec.template.metadata.labels", problem));
        }
    }
    // Some of them are records that the operator trusts, and it is the operator that creates the pods.
    let mut keys = metadata.annotations.iter().flatten().map(|(key, _)| key);
    if let Some(key) = keys.find(|key| key.starts_with("gpucloud.dev/")) {
        let problem = format!("{key} does not apply to a job's workers: remove it");
        return Err(Invalid::new("spec.template.metadata.annotations", problem));
    }
    Ok(())
}

fn pod_spec(pod: &PodSpec) -> Result<(), Invalid> {
    let other_than =
        |value: &Option<String>, only| value.as_ref().is_some_and(|value| value != only);
    for (field, wrong, problem) in [
        ("nodeName", pod.node_name.is_some(), messages::NODE_NAME),
        (
            "hostname",
            pod.hostname.is_some(),
            "each worker gets a host name of its own: remove hostname",
        ),
        (
            "schedulerName",
            other_than(&pod.scheduler_name, names::SCHEDULER),
            messages::SCHEDULER_NAME,
        ),
        (
            "restartPolicy",
            other_than(&pod.restart_policy, "Never"),
            messages::RESTART_POLICY,
        ),
        (
            "schedulingGates",
            pod.scheduling_gates.is_some(),
            messages::SCHEDULING_GATES,
        ),
        (
            "ephemeralContainers",
            pod.ephemeral_containers.is_some(),
            messages::EPHEMERAL,
        ),
    ] {
        refuse_if(wrong, &format!("spec.template.spec.{field}"), problem)?;
    }
    resources("spec.template.spec.resources", pod.resources.as_ref())?;
    let init = pod.init_containers.as_deref().unwrap_or_default();
    for (list, containers) in [
        ("containers", &pod.containers[..]),
        ("initContainers", init),
    ] {
        for (index, container) in containers.iter().enumerate() {
            let at = |field| format!("spec.template.spec.{list}[{index}].{field}");
            if (list, index) != ("containers", 0) {
                let problem = "only the first container may omit this: set it";
                refuse_if(container.name.is_empty(), &at("name"), problem)?;
                refuse_if(container.image.is_none(), &at("image"), problem)?;
            }
            environment(&at("env"), container.env.as_deref())?;
            resources(&at("resources"), container.resources.as_ref())?;
        }
    }
    Ok(())
}

fn environment(field: &str, variables: Option<&[EnvVar]>) -> Result<(), Invalid> {
    for (index, variable) in variables.unwrap_or_default().iter().enumerate() {
        if WORKER_VARIABLES.contains(&variable.name.as_str()) {
            let problem = format!(
                "the operator sets {} on every worker: remove it",
                variable.name
            );
            return Err(Invalid::new(format!("{field}[{index}].name"), problem));
        }
        if variable.name == VISIBLE_DEVICES && !hides_cards(variable) {
            let problem = format!(
                "{VISIBLE_DEVICES} would take other jobs' cards: remove it, and ask for GPUs with spec.gpus"
            );
            return Err(Invalid::new(format!("{field}[{index}].name"), problem));
        }
    }
    Ok(())
}

fn hides_cards(variable: &EnvVar) -> bool {
    variable.name == VISIBLE_DEVICES && matches!(variable.value.as_deref(), Some("void" | "none"))
}

fn resources(field: &str, resources: Option<&ResourceRequirements>) -> Result<(), Invalid> {
    let Some(resources) = resources else {
        return Ok(());
    };
    for (list, amounts) in [
        ("requests", &resources.requests),
        ("limits", &resources.limits),
    ] {
        for (name, amount) in amounts.iter().flatten() {
            let invalid = |problem: &str| Invalid::new(format!("{field}.{list}[{name}]"), problem);
            if is_gpu(name) {
                return Err(invalid(messages::GPU_RESOURCE));
            }
            amount
                .0
                .parse::<Quantity>()
                .map_err(|error| invalid(&error.to_string()))?;
        }
    }
    Ok(())
}

/// Whether a resource is a card or part of one, which `gpus` alone must account for.
pub(crate) fn is_gpu(resource: &str) -> bool {
    Vendor::of_resource(resource).is_some()
}

//! Reads a [`Pod`] from its JSON.

use std::mem::take;

use serde::de::IgnoredAny;

use super::shared::{Recent, share};
use super::{
    Constraints, ContainerState, Labels, Pod, PodClaim, PodCondition, PodPhase, SchedulingGroup,
    Toleration,
    constraints_wire::{self, Affinity, Owner, WireSpread, WireVolume},
    extended, requests,
    resources::ResourceList,
    stop_order::was_stopped,
    wire::{Condition, Metadata, Time, holds, lenient},
};
use crate::names::{
    ADOPTED_ANNOTATION, JOB_LABEL, JOB_TRACKING_FINALIZER, OUTCOME_FINALIZER, SCHEDULER,
    is_for_schedulers,
};

lenient! {
    struct WirePod {
        metadata: Metadata,
        spec: Spec,
        status: Status,
    }
    struct Spec {
        node_name: String,
        scheduler_name: String,
        priority: Option<i32>,
        priority_class_name: Box<str>,
        preemption_policy: String,
        termination_grace_period_seconds: Option<i64>,
        scheduling_gates: Vec<IgnoredAny>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Requirements,
        overhead: ResourceList,
        host_network: bool,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Box<[Toleration]>,
        os: Option<Os>,
        volumes: Vec<WireVolume>,
        topology_spread_constraints: Vec<WireSpread>,
        host_users: Option<bool>,
        workload_ref: Option<Box<SchedulingGroup>>,
        scheduling_group: Option<Box<SchedulingGroup>>,
        resource_claims: Vec<WirePodClaim>,
    }
    struct WirePodClaim {
        name: String,
        resource_claim_name: Option<String>,
        resource_claim_template_name: Option<String>,
    }
    struct ExtendedClaim {
        resource_claim_name: Option<String>,
        request_mappings: Vec<Mapping>,
    }
    struct Mapping {
        resource_name: String,
    }
    struct Container {
        name: String,
        restart_policy: String,
        resources: Requirements,
        ports: Vec<Port>,
        restart_policy_rules: Vec<RestartRule>,
        volume_mounts: Vec<VolumeMount>,
    }
    struct RestartRule {
        action: String,
    }
    struct VolumeMount {
        bind_mount_options: Vec<IgnoredAny>,
    }
    struct Requirements {
        requests: ResourceList,
        limits: ResourceList,
    }
    struct Port {
        container_port: i64,
        host_port: i64,
        #[serde(rename = "hostIP")]
        host_ip: String,
        protocol: String,
    }
    struct Os {
        name: Box<str>,
    }
    struct Status {
        phase: PodPhase,
        observed_generation: i64,
        start_time: Time,
        reason: String,
        message: String,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<WirePodClaim>,
        extended_resource_claim_status: ExtendedClaim,
    }
    struct ContainerStatus {
        name: String,
        state: State,
        ready: bool,
        resources: Option<Requirements>,
        allocated_resources: ResourceList,
    }
    struct State {
        waiting: Option<Detail>,
        running: Option<IgnoredAny>,
        terminated: Option<Detail>,
    }
    struct Detail {
        exit_code: i32,
        reason: String,
        message: String,
        finished_at: Time,
    }
}

impl Container {
    /// Only meaningful for an init container.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

thread_local!(static RECENT: Recent<Constraints> = const { Recent::new() });

impl From<WirePod> for Pod {
    fn from(pod: WirePod) -> Self {
        let (mut metadata, mut spec, mut status) = (pod.metadata, pod.spec, pod.status);
        let namespace = metadata.take_namespace();
        let annotations = metadata.annotations.clone();
        let main = main_container(&spec, &annotations).to_owned();
        let ours = |(key, _): &(&str, &str)| {
            is_for_schedulers(key) || crate::names::KEEP_POD.iter().any(|(mark, _)| mark == key)
        };
        // The chart's policy keeps users from writing the annotation on any pod but kube-scheduler's.
        if annotations.get(ADOPTED_ANNOTATION).is_some()
            && !["", "default-scheduler"].contains(&&*spec.scheduler_name)
        {
            spec.scheduler_name = SCHEDULER.into();
        }
        // What a claim serves is no longer asked of the node.
        let claimed = status
            .extended_resource_claim_status
            .request_mappings
            .iter();
        let requests = claimed.fold(requests::effective(&spec, &status), |requests, claimed| {
            requests.with(&claimed.resource_name, 0)
        });
        let seconds = |seconds: i64| seconds.clamp(0, u32::MAX.into()) as u32;
        let grace_seconds = spec.termination_grace_period_seconds.map_or(30, seconds);
        let resource_claims = resource_claims(&mut spec, &status, &metadata.name);
        let generated = take(&mut status.resource_claim_statuses).into_iter();
        let mut generated = Vec::from_iter(generated.map(|it| (it.name, it.resource_claim_name)));
        let owner = Owner {
            namespace: &namespace,
            labels: &metadata.labels,
        };
        let (mut constraints, mut extended_containers) =
            (constraints_wire::read(&mut spec, owner), Vec::new());
        if spec.scheduler_name == SCHEDULER && metadata.labels.get(JOB_LABEL).is_none() {
            let requests;
            (requests, extended_containers) = extended::requests(&spec);
            constraints.extended = requests.into();
            let mapped = take(&mut status.extended_resource_claim_status);
            if !mapped.request_mappings.is_empty() {
                let claim =
                    PodClaim::extended(mapped.request_mappings.iter().map(|it| &*it.resource_name));
                generated.push((claim.name.clone(), mapped.resource_claim_name));
                constraints.claims = constraints.claims.into_iter().chain([claim]).collect();
            }
        }
        let worker = status.container_statuses.iter().find(|it| it.name == main);
        let exited_at = worker.and_then(|it| it.state.terminated.as_ref()?.finished_at.0);
        let finalizer = |name| {
            metadata
                .finalizers
                .iter()
                .position(|it| it == name)?
                .try_into()
                .ok()
        };
        Self {
            was_stopped: was_stopped(&metadata, &status, exited_at, grace_seconds),
            requests,
            resource_claims,
            has_been_ready: has_been_ready(&status),
            start_time: status.start_time.0,
            bound_at: holds(&status.conditions, "PodScheduled")
                .and_then(|it| it.last_transition_time.0),
            ended_at: ended_at(&status),
            job_tracking: finalizer(JOB_TRACKING_FINALIZER),
            outcome_finalizer: finalizer(OUTCOME_FINALIZER),
            scheduling_group: spec.scheduling_group.take().or(spec.workload_ref.take()),
            generated_claims: generated.into(),
            extended_containers: extended_containers.into(),
            constraints: share(&RECENT, constraints.into()),
            all_exited: all_exited(&spec, &status),
            main_ready: (status.container_statuses.iter()).any(|it| it.ready && it.name == main),
            main_container: take_state(&main, &mut status.container_statuses).map(Box::new),
            troubled_init: troubled_init(&spec, &mut status).map(Box::new),
            unscheduled: unscheduled(&spec, &mut status).map(Box::new),
            priority: spec.priority.unwrap_or_default(),
            unresolved_class: (spec.priority.is_none()).then_some(spec.priority_class_name),
            never_preempts: spec.preemption_policy == "Never",
            grace_seconds,
            deletion_grace_seconds: (metadata.deletion_grace_period_seconds)
                .map_or(grace_seconds, seconds),
            creation_timestamp: metadata.creation_timestamp.0,
            owner: metadata.take_controller(),
            name: metadata.name,
            namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            labels: metadata.labels,
            annotations: annotations.iter().filter(ours).collect(),
            deletion_timestamp: metadata.deletion_timestamp.0,
            node_name: Some(spec.node_name).filter(|name| !name.is_empty()),
            scheduler_name: spec.scheduler_name,
            gated: !spec.scheduling_gates.is_empty(),
            phase: status.phase,
            reason: status.reason,
            message: status.message,
            ready: holds(&status.conditions, "Ready").is_some(),
            disruption: holds(&status.conditions, "DisruptionTarget").map(|condition| {
                Box::new(PodCondition {
                    reason: condition.reason.clone(),
                    message: condition.message.clone(),
                })
            }),
        }
    }
}

/// A kubelet's first status has the start time and a false `Ready`, which it stamps moments apart.
fn has_been_ready(status: &Status) -> bool {
    const FIRST_STATUS_WITHIN: i64 = 2;
    let has_changed = |it: &Condition| {
        let times = it.last_transition_time.0.zip(status.start_time.0);
        times.is_some_and(|(at, start)| at.as_second() > start.as_second() + FIRST_STATUS_WITHIN)
    };
    let mut ready = status.conditions.iter().filter(|it| it.r#type == "Ready");
    ready.any(|it| it.status == "True" || has_changed(it))
}

fn ended_at(status: &Status) -> Option<jiff::Timestamp> {
    matches!(status.phase, PodPhase::Succeeded | PodPhase::Failed).then_some(())?;
    let last_exit = |containers: &[ContainerStatus], counts: fn(i32) -> bool| {
        let exits = containers
            .iter()
            .filter_map(|it| it.state.terminated.as_ref());
        (exits
            .filter(|it| counts(it.exit_code))
            .filter_map(|it| it.finished_at.0))
        .max()
    };
    last_exit(&status.container_statuses, |_| true)
        .or_else(|| last_exit(&status.init_container_statuses, |code| code != 0))
}

fn unscheduled(spec: &Spec, status: &mut Status) -> Option<PodCondition> {
    (spec.scheduler_name == SCHEDULER).then_some(())?;
    let mut conditions = status.conditions.iter_mut();
    let condition = conditions.find(|c| c.r#type == "PodScheduled" && c.status == "False")?;
    Some(PodCondition {
        reason: take(&mut condition.reason),
        message: take(&mut condition.message),
    })
}

/// Takes a worker's own claim out of `spec`: the scheduler makes that one, so it is no constraint.
fn resource_claims(spec: &mut Spec, status: &Status, pod: &str) -> Box<[String]> {
    let claims = spec.resource_claims.iter();
    let claims = claims.chain(&status.resource_claim_statuses);
    let names = claims.map(|claim| &claim.resource_claim_name);
    let names = names.chain([&status.extended_resource_claim_status.resource_claim_name]);
    let names = names.flatten().cloned().collect();
    spec.resource_claims.retain(|claim| {
        claim.name != crate::names::GPU_CLAIM || claim.resource_claim_name.as_deref() != Some(pod)
    });
    names
}

fn all_exited(spec: &Spec, status: &Status) -> bool {
    let exited = status
        .container_statuses
        .iter()
        .filter(|status| status.state.terminated.is_some());
    exited.count() >= spec.containers.len().max(1)
}

fn main_container<'a>(spec: &'a Spec, annotations: &Labels) -> &'a str {
    let named = annotations.get(crate::names::WORKER_ANNOTATION);
    let mut names = spec.containers.iter().map(|container| &*container.name);
    let found = names.clone().find(|name| Some(*name) == named);
    found.or(names.next()).unwrap_or_default()
}

fn troubled_init(spec: &Spec, status: &mut Status) -> Option<(String, ContainerState)> {
    spec.init_containers.iter().find_map(|container| {
        let state = take_state(&container.name, &mut status.init_container_statuses)?;
        // A sidecar is killed when the pod ends, however that came about.
        let stopped = container.is_sidecar() && matches!(state, ContainerState::Terminated { .. });
        (state.is_trouble() && !stopped).then(|| (container.name.clone(), state))
    })
}

fn take_state(name: &str, statuses: &mut [ContainerStatus]) -> Option<ContainerState> {
    let state = take(
        &mut statuses
            .iter_mut()
            .find(|status| status.name == name)?
            .state,
    );
    if let Some(detail) = state.terminated {
        Some(ContainerState::Terminated {
            exit_code: detail.exit_code,
            reason: detail.reason,
            message: detail.message,
            finished_at: detail.finished_at.0,
        })
    } else if let Some(Detail {
        reason, message, ..
    }) = state.waiting
    {
        Some(ContainerState::Waiting { reason, message })
    } else {
        state.running.map(|_| ContainerState::Running)
    }
}

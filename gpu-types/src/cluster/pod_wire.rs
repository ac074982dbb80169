//! Reads a [`Pod`] from its JSON.

use std::mem::take;

use serde::de::IgnoredAny;

use super::shared::{Recent, share};
use super::{
    Constraints, ContainerState, HostPort, LabelSelector, Labels, NodeRules, NodeSelector, Pod,
    PodCondition, PodPhase, PodTerm, PodVolume, Toleration, requests,
    resources::ResourceList,
    selector::{Operator, Requirement},
    storage::ClaimSpec,
    wire::{Condition, Metadata, Time, holds, lenient},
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
        priority: i32,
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
        volumes: Vec<Volume>,
        topology_spread_constraints: Vec<Spread>,
        resource_claims: Vec<PodClaim>,
    }
    struct PodClaim {
        name: String,
        resource_claim_name: Option<String>,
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
    struct Spread {
        when_unsatisfiable: String,
    }
    struct Affinity {
        node_affinity: NodeAffinity,
        pod_affinity: PodAffinity,
        pod_anti_affinity: PodAffinity,
    }
    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
    }
    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<Term>,
    }
    struct Term {
        topology_key: String,
        label_selector: Option<LabelSelector>,
        namespaces: Vec<String>,
        namespace_selector: Option<LabelSelector>,
        match_label_keys: Vec<String>,
        mismatch_label_keys: Vec<String>,
    }
    struct Volume {
        name: String,
        persistent_volume_claim: Option<ClaimSource>,
        ephemeral: Option<Ephemeral>,
        aws_elastic_block_store: Option<IgnoredAny>,
        azure_disk: Option<IgnoredAny>,
        cinder: Option<IgnoredAny>,
        gce_persistent_disk: Option<IgnoredAny>,
        iscsi: Option<IgnoredAny>,
        rbd: Option<IgnoredAny>,
    }
    struct ClaimSource {
        claim_name: String,
    }
    struct Ephemeral {
        volume_claim_template: ClaimTemplate,
    }
    struct ClaimTemplate {
        spec: ClaimSpec,
    }
    struct Status {
        phase: PodPhase,
        reason: String,
        message: String,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<PodClaim>,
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
            key.starts_with("gpucloud.dev/")
                || crate::names::KEEP_POD.iter().any(|(mark, _)| mark == key)
        };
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
        Self {
            requests,
            resource_claims: resource_claims(&mut spec, &status, &metadata.name),
            constraints: share(
                &RECENT,
                constraints(&mut spec, &namespace, &metadata.labels).into(),
            ),
            all_exited: all_exited(&spec, &status),
            main_ready: (status.container_statuses.iter()).any(|it| it.ready && it.name == main),
            main_container: take_state(&main, &mut status.container_statuses).map(Box::new),
            troubled_init: troubled_init(&spec, &mut status).map(Box::new),
            unscheduled: unscheduled(&spec, &mut status).map(Box::new),
            priority: spec.priority,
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

fn unscheduled(spec: &Spec, status: &mut Status) -> Option<PodCondition> {
    (spec.scheduler_name == crate::names::SCHEDULER).then_some(())?;
    let mut conditions = status.conditions.iter_mut();
    let condition = conditions.find(|c| c.r#type == "PodScheduled" && c.status == "False")?;
    Some(PodCondition {
        reason: take(&mut condition.reason),
        message: take(&mut condition.message),
    })
}

/// Takes a worker's own claim out of `spec`: what is left there is a constraint that is not read.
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

fn constraints(spec: &mut Spec, namespace: &str, labels: &Labels) -> Constraints {
    let affinity = take(&mut spec.affinity);
    let terms = |affinity: PodAffinity| {
        let terms = affinity.required.into_iter();
        terms.map(|t| pod_term(t, namespace, labels)).collect()
    };
    Constraints {
        unread: unread(spec),
        host_ports: host_ports(spec),
        node: NodeRules {
            selector: take(&mut spec.node_selector),
            affinity: affinity.node_affinity.required,
            tolerations: take(&mut spec.tolerations),
            os: spec.os.take().map(|os| os.name),
        },
        volumes: spec.volumes.drain(..).filter_map(pod_volume).collect(),
        affinity: terms(affinity.pod_affinity),
        anti_affinity: terms(affinity.pod_anti_affinity),
    }
}

fn unread(spec: &Spec) -> Option<&'static str> {
    let hard = |spread: &Spread| spread.when_unsatisfiable != "ScheduleAnyway";
    if spec.topology_spread_constraints.iter().any(hard) {
        return Some("spec.topologySpreadConstraints with DoNotSchedule");
    }
    if !spec.resource_claims.is_empty() {
        return Some("spec.resourceClaims");
    }
    // Disks named in the pod itself have attach limits and conflicts of their own.
    spec.volumes.iter().find_map(|volume| {
        let disks = [
            (
                volume.aws_elastic_block_store,
                "spec.volumes[].awsElasticBlockStore",
            ),
            (volume.azure_disk, "spec.volumes[].azureDisk"),
            (volume.cinder, "spec.volumes[].cinder"),
            (
                volume.gce_persistent_disk,
                "spec.volumes[].gcePersistentDisk",
            ),
            (volume.iscsi, "spec.volumes[].iscsi"),
            (volume.rbd, "spec.volumes[].rbd"),
        ];
        disks.iter().find_map(|(disk, path)| disk.map(|_| *path))
    })
}

fn host_ports(spec: &Spec) -> Box<[HostPort]> {
    let sidecars = spec.init_containers.iter().filter(|c| c.is_sidecar());
    let ports = sidecars.chain(&spec.containers).flat_map(|c| &c.ports);
    ports
        .map(|port| HostPort {
            protocol: match &*port.protocol {
                "" => "TCP".into(),
                named => named.into(),
            },
            port: match port.host_port {
                0 if spec.host_network => port.container_port,
                named => named,
            },
            ip: match &*port.host_ip {
                "" | "0.0.0.0" => None,
                named => Some(named.into()),
            },
        })
        .filter(|port| port.port > 0)
        .collect()
}

fn pod_volume(volume: Volume) -> Option<PodVolume> {
    if let Some(source) = volume.persistent_volume_claim {
        return Some(PodVolume::Claim(source.claim_name));
    }
    let claim = volume.ephemeral?.volume_claim_template.spec;
    Some(PodVolume::Ephemeral {
        volume: volume.name,
        class: claim.storage_class_name,
    })
}

fn pod_term(mut term: Term, namespace: &str, labels: &Labels) -> PodTerm {
    if let Some(selector) = &mut term.label_selector {
        let same = term.match_label_keys.into_iter().map(|k| (k, Operator::In));
        let different = term.mismatch_label_keys.into_iter();
        for (key, operator) in same.chain(different.map(|k| (k, Operator::NotIn))) {
            // The API server merges these keys when it creates a pod, but not in a template.
            let requirements = &mut selector.match_expressions;
            let merged = |r: &Requirement| r.key == key && r.operator == operator;
            if let Some(value) = labels.get(&key)
                && !requirements.iter().any(merged)
            {
                requirements.push(Requirement {
                    key,
                    operator,
                    values: vec![value.into()],
                });
            }
        }
    }
    if term.namespaces.is_empty() && term.namespace_selector.is_none() {
        term.namespaces.push(namespace.into());
    }
    PodTerm {
        topology_key: term.topology_key,
        selector: term.label_selector,
        namespaces: term.namespaces,
        namespace_selector: term.namespace_selector,
    }
}

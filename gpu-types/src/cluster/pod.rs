//! Pods: what they occupy, where they may run, and how they fare.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::{Constraints, Labels, Resources, pod_wire::WirePod, wire::from_openapi};

/// A pod, as a scheduler and a job controller see it. `==` ignores `resource_version`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WirePod")]
#[non_exhaustive]
pub struct Pod {
    /// `metadata.name`.
    pub name: String,
    /// `metadata.namespace`, or `default`.
    pub namespace: String,
    /// `metadata.uid`.
    pub uid: String,
    /// `metadata.resourceVersion`.
    pub resource_version: String,
    /// `metadata.labels`.
    pub labels: Labels,
    /// Only the annotations [for schedulers](crate::names::is_for_schedulers), and those of
    /// [`KEEP_POD`](crate::names::KEEP_POD).
    pub annotations: Labels,
    /// Its controlling owner.
    pub owner: Option<Box<Owner>>,
    /// `metadata.creationTimestamp`.
    pub creation_timestamp: Option<Timestamp>,
    /// `metadata.deletionTimestamp`.
    pub deletion_timestamp: Option<Timestamp>,
    /// The node that it is bound to.
    pub node_name: Option<String>,
    /// `spec.schedulerName`, or this scheduler's if it has [adopted](crate::names::ADOPTED_ANNOTATION) the pod.
    pub scheduler_name: String,
    /// `spec.schedulingGroup`, or `spec.workloadRef`.
    pub scheduling_group: Option<Box<SchedulingGroup>>,
    /// The index of [`JOB_TRACKING_FINALIZER`](crate::names::JOB_TRACKING_FINALIZER) among its finalizers.
    pub job_tracking: Option<u8>,
    /// The same of [`OUTCOME_FINALIZER`](crate::names::OUTCOME_FINALIZER).
    pub outcome_finalizer: Option<u8>,
    /// `spec.priority`, or 0.
    pub priority: i32,
    /// `spec.priorityClassName`, or empty, if no API server has yet set the priority from it.
    pub unresolved_class: Option<Box<str>>,
    /// Whether its `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    /// `spec.terminationGracePeriodSeconds`, or Kubernetes' default of 30.
    pub grace_seconds: u32,
    /// `metadata.deletionGracePeriodSeconds`, which a deletion may set to anything, or else
    /// [`grace_seconds`](Self::grace_seconds).
    pub deletion_grace_seconds: u32,
    /// Whether it has scheduling gates.
    pub gated: bool,
    /// Its effective requests, as the kubelet counts them.
    pub requests: Resources,
    /// The names of the ResourceClaims that it uses, as far as they are known yet.
    pub resource_claims: Box<[String]>,
    /// The container behind each of its [extended requests](Constraints::extended).
    pub extended_containers: Box<[String]>,
    /// For each [template](super::PodClaim::is_template) that Kubernetes has dealt with, the pod's name for
    /// it, and the ResourceClaim that it made unless none is needed.
    pub generated_claims: Box<[(String, Option<String>)]>,
    /// Where it may run.
    pub constraints: Arc<Constraints>,
    /// `status.phase`.
    pub phase: PodPhase,
    /// `status.reason`, or empty.
    pub reason: String,
    /// `status.message`, or empty.
    pub message: String,
    /// Whether its `Ready` condition is true.
    pub ready: bool,
    /// Whether that condition is true, or has changed since the pod started.
    pub has_been_ready: bool,
    /// `status.startTime`: when its kubelet took it.
    pub start_time: Option<Timestamp>,
    /// When its `PodScheduled` condition became true.
    pub bound_at: Option<Timestamp>,
    /// If it has ended: when its last container exited, or else an init container failed. `None` if its
    /// kubelet has reported neither, as for a pod that was stopped while its image was pulled.
    pub ended_at: Option<Timestamp>,
    /// Its `PodScheduled` condition, if that is false and its scheduler is ours.
    pub unscheduled: Option<Box<PodCondition>>,
    /// Its `DisruptionTarget` condition, if that is true.
    pub disruption: Option<Box<PodCondition>>,
    /// The state of the container that [`WORKER_ANNOTATION`](crate::names::WORKER_ANNOTATION) names,
    /// or else of its first, once the kubelet reports one.
    pub main_container: Option<Box<ContainerState>>,
    /// Whether that container is ready, whatever the others are.
    pub main_ready: bool,
    /// Whether all its ordinary containers have exited. Its phase, its reason and its disruption
    /// follow only once the kubelet has torn it down.
    pub all_exited: bool,
    /// Whether it was told to stop while that container may still have run.
    pub was_stopped: bool,
    /// The name and state of its first init container that has failed or cannot start.
    pub troubled_init: Option<Box<(String, ContainerState)>>,
}

impl Pod {
    /// Whether it has succeeded or failed, and so occupies nothing.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Whether it asks for GPUs, or for devices that may be some.
    pub fn may_have_gpus(&self) -> bool {
        let is_gpu = |(name, _): (&str, _)| super::Vendor::of_resource(name).is_some();
        self.requests.others().any(is_gpu)
            || !self.resource_claims.is_empty()
            || !self.constraints.claims.is_empty()
            || !self.constraints.extended.is_empty()
    }

    /// When its main container exited, if it has and its kubelet says when.
    pub fn exited_at(&self) -> Option<jiff::Timestamp> {
        match self.main_container.as_deref()? {
            ContainerState::Terminated { finished_at, .. } => *finished_at,
            _ => None,
        }
    }

    /// Whether its main container has exited with 0 of its own accord, whatever the others do. One
    /// that is told to stop may save a checkpoint and exit with 0, but has not finished.
    pub fn has_finished(&self) -> bool {
        let exited_well = match self.main_container.as_deref() {
            Some(ContainerState::Terminated { exit_code, .. }) => *exit_code == 0,
            _ => self.phase == PodPhase::Succeeded,
        };
        exited_well && !self.was_stopped
    }
}

impl PartialEq for Pod {
    fn eq(&self, other: &Self) -> bool {
        macro_rules! same {
            ($($field:ident)*) => {{
                // Stops compiling when a field is added and not listed.
                let Self { resource_version: _, $($field),* } = self;
                $(*$field == other.$field)&&*
            }};
        }
        same! {
            phase ready node_name uid name namespace labels annotations owner deletion_timestamp
            scheduler_name gated requests constraints reason message disruption main_container
            main_ready all_exited troubled_init resource_claims creation_timestamp priority
            grace_seconds deletion_grace_seconds unscheduled unresolved_class never_preempts
            generated_claims extended_containers scheduling_group job_tracking has_been_ready start_time
            outcome_finalizer was_stopped bound_at ended_at
        }
    }
}

impl Eq for Pod {}

from_openapi!(Pod: k8s_openapi::api::core::v1::Pod);

/// A pod's group in Kubernetes' own gang API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulingGroup {
    /// The name of its PodGroup or, in Kubernetes 1.35, of its Workload.
    #[serde(alias = "podGroupName")]
    pub name: String,
    /// Which of that Workload's groups it is in.
    pub pod_group: Option<String>,
    /// Which copy of that group, or empty.
    pub pod_group_replica_key: String,
}

/// The object that controls another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

/// A pod's `status.phase`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PodPhase {
    /// Some container has not started.
    #[default]
    Pending,
    /// Some container runs.
    Running,
    /// All containers exited with 0.
    Succeeded,
    /// It ended in any other way.
    Failed,
    /// Its node does not report.
    #[serde(other)]
    Unknown,
}

/// What one of a pod's conditions says. Texts that were left out are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodCondition {
    /// Such as `Unschedulable` or `EvictionByEvictionAPI`.
    pub reason: String,
    /// The same for people.
    pub message: String,
}

/// What a container is doing. Texts that the kubelet left out are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ContainerState {
    /// It has not started.
    #[non_exhaustive]
    Waiting {
        /// Such as `ImagePullBackOff`.
        reason: String,
        /// The same for people.
        message: String,
    },
    /// It runs.
    #[non_exhaustive]
    Running,
    /// It has exited.
    #[non_exhaustive]
    Terminated {
        /// Its exit code.
        exit_code: i32,
        /// Such as `OOMKilled`.
        reason: String,
        /// Its termination message.
        message: String,
        /// When it exited.
        finished_at: Option<Timestamp>,
    },
}

impl ContainerState {
    /// Whether it has failed, or waits for more than the usual steps of a start.
    pub fn is_trouble(&self) -> bool {
        match self {
            Self::Waiting { reason, .. } => {
                !["", "ContainerCreating", "PodInitializing"].contains(&reason.as_str())
            }
            Self::Running => false,
            Self::Terminated { exit_code, .. } => *exit_code != 0,
        }
    }
}

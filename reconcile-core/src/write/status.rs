//! Writes an object's status, if it differs.

use http::Method;
use k8s_openapi::api::{apps, autoscaling, batch, certificates, core, networking, policy, storage};
use kube_client::core::object::HasStatus;
use kube_client::{Client, Error, Resource};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::key::Key;
use crate::wire::{MERGE_PATCH, ResourceType, call};

/// A resource whose status is an `S`.
///
/// Every type that derives `CustomResource` with a status has this, as do Kubernetes' common kinds.
/// `Via` only keeps those two families apart, and the compiler infers it. For another kind,
/// implement `WithStatus<ItsStatus, AnyTypeOfYours>`.
#[diagnostic::on_unimplemented(message = "`{S}` is not the status of `{Self}`")]
pub trait WithStatus<S, Via> {}

#[derive(Debug)]
pub enum Derived {}

#[derive(Debug)]
pub enum BuiltIn {}

impl<K: HasStatus> WithStatus<K::Status, Derived> for K {}

macro_rules! built_in {
    ($($group:ident::$version:ident: $($kind:ident $status:ident),+;)*) => {$($(
        impl WithStatus<$group::$version::$status, BuiltIn> for $group::$version::$kind {}
    )+)*};
}

built_in! {
    apps::v1: DaemonSet DaemonSetStatus, Deployment DeploymentStatus, ReplicaSet ReplicaSetStatus,
        StatefulSet StatefulSetStatus;
    autoscaling::v1: HorizontalPodAutoscaler HorizontalPodAutoscalerStatus;
    autoscaling::v2: HorizontalPodAutoscaler HorizontalPodAutoscalerStatus;
    batch::v1: CronJob CronJobStatus, Job JobStatus;
    certificates::v1: CertificateSigningRequest CertificateSigningRequestStatus;
    core::v1: Namespace NamespaceStatus, Node NodeStatus, PersistentVolume PersistentVolumeStatus,
        PersistentVolumeClaim PersistentVolumeClaimStatus, Pod PodStatus,
        ReplicationController ReplicationControllerStatus, ResourceQuota ResourceQuotaStatus, Service ServiceStatus;
    networking::v1: Ingress IngressStatus;
    policy::v1: PodDisruptionBudget PodDisruptionBudgetStatus;
    storage::v1: VolumeAttachment VolumeAttachmentStatus;
}

k8s_openapi::k8s_if_ge_1_34! {
    use k8s_openapi::api::resource;

    built_in! { resource::v1: ResourceClaim ResourceClaimStatus; }
}

/// Makes `status` the status of `object`, unless it is already. Returns whether it wrote.
///
/// The write succeeds only if the object is still at the version passed in, so a status is never
/// based on a spec that has since changed. Only the fields that differ are sent. A write moves
/// the version on, so call this once in a reconcile, or read the object again in between.
///
/// ```compile_fail,E0308
/// # use k8s_openapi::api::core::v1::{NodeStatus, Pod};
/// # async fn wrong_status(client: &kube::Client, pod: &Pod) {
/// reconcile_core::set_status(client, pod, &NodeStatus::default()).await;
/// # }
/// ```
///
/// # Errors
/// A 409 if the object has changed, a 404 if it is gone or its type has no status subresource, or
/// any other failure of the request.
pub async fn set_status<K, S, Via>(client: &Client, object: &K, status: &S) -> Result<bool, Error>
where
    K: Resource<DynamicType = ()> + WithStatus<S, Via> + Serialize + 'static,
    S: Serialize,
{
    let old = serde_json::to_value(object).map_err(Error::SerdeError)?;
    let new = serde_json::to_value(status).map_err(Error::SerdeError)?;
    let Some(difference) = merge_patch(&old["status"], new) else {
        return Ok(false);
    };
    let path = ResourceType::of::<K>().object_path(&Key::of(object)) + "/status";
    let mut patch = json!({"status": difference});
    if let Some(version) = &object.meta().resource_version {
        patch["metadata"] = json!({"resourceVersion": version});
    }
    let IgnoredAny = call(client, Method::PATCH, &path, Some((MERGE_PATCH, &patch))).await?;
    Ok(true)
}

/// The JSON merge patch that turns `old` into `new`, if they differ. Null counts as absent.
fn merge_patch(old: &Value, new: Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(_)) = (old, &new) else {
        return (*old != new).then_some(new);
    };
    let removed = before
        .iter()
        .filter(|(name, was)| !was.is_null() && new.get(name).is_none());
    let mut patch: Map<_, _> = removed
        .map(|(name, _)| (name.clone(), Value::Null))
        .collect();
    if let Value::Object(after) = new {
        for (name, value) in after {
            patch.extend(merge_patch(&old[&name], value).map(|change| (name, change)));
        }
    }
    (!patch.is_empty()).then_some(Value::Object(patch))
}

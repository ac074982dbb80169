//! The requests about pods that do not run yet: those that create, annotate and bind them.

use std::collections::BTreeMap;

use gpu_scheduler::records;
use gpu_types::cluster::{Claim, Pod, Volume};
use k8s_openapi::api::core::v1 as core;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::{Client, Error, Resource, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::answers::allow;
use super::send::{in_namespace, post_params, send};
use crate::clock;

/// The reason that node autoscalers look for, whichever scheduler a pod names.
pub(crate) const UNSCHEDULABLE: &str = "Unschedulable";

/// The pod as admission would leave it.
pub(crate) async fn dry_run(client: &Client, pod: &core::Pod) -> Result<core::Pod> {
    post(client, pod, true).await
}

pub(crate) async fn create(client: &Client, pod: &core::Pod) -> Result<()> {
    post(client, pod, false).await.map(|IgnoredAny| ())
}

async fn post<T: DeserializeOwned>(client: &Client, pod: &core::Pod, dry_run: bool) -> Result<T> {
    let body = serde_json::to_vec(pod).map_err(Error::SerdeError)?;
    let pods = in_namespace::<core::Pod>(pod.metadata.namespace.as_deref().unwrap_or_default());
    let mut params = post_params();
    params.dry_run = dry_run;
    send(client, pods.create(&params, body)).await
}

/// Binds this very pod, not another of its name. The API server copies `annotations` to it.
pub(crate) async fn bind(
    client: &Client,
    pod: &Pod,
    node: &str,
    annotations: Vec<(&'static str, String)>,
) -> Result<()> {
    let annotations = BTreeMap::from_iter(annotations);
    let binding = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid, "annotations": annotations},
        "target": {"apiVersion": "v1", "kind": "Node", "name": node},
    });
    let (pods, body) = (
        in_namespace::<core::Pod>(&pod.namespace),
        binding.to_string(),
    );
    let request =
        pods.create_subresource("binding", &pod.name, &PostParams::default(), body.into());
    send(client, request).await.map(|IgnoredAny| ())
}

/// Tells the claim's provisioner which node its volume is for.
pub(crate) async fn select_node(
    client: &Client,
    namespace: &str,
    claim: &str,
    node: &str,
) -> Result<()> {
    let claims = in_namespace::<core::PersistentVolumeClaim>(namespace);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {Claim::SELECTED_NODE: node}}}));
    let request = claims.patch(claim, &PatchParams::default(), &patch);
    send(client, request).await.map(|IgnoredAny| ())
}

/// Keeps a vacant volume for a claim, unless it has changed. Kubernetes then binds the two.
pub(crate) async fn take_volume(client: &Client, volume: &Volume, claim: &Claim) -> Result<()> {
    let Some(vacancy) = volume.vacancy.as_ref().filter(|it| it.kept_for.is_none()) else {
        return Ok(());
    };
    let patch = Patch::Merge(json!({
        "metadata": {"resourceVersion": vacancy.resource_version, "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
        "spec": {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim.namespace, "name": claim.name, "uid": claim.uid}},
    }));
    let volumes = Request::new(core::PersistentVolume::url_path(&(), None));
    let request = volumes.patch(&volume.name, &PatchParams::default(), &patch);
    allow::<IgnoredAny>(&[404, 409], send(client, request).await).map(drop)
}

/// Sets or removes an annotation. A pod that is gone or replaced is no error, since its event brings
/// another reconcile.
pub(crate) async fn annotate(
    client: &Client,
    pod: &Pod,
    key: &str,
    value: Option<String>,
) -> Result<()> {
    let patch = json!({"metadata": {"uid": pod.uid, "annotations": {key: value}}});
    let pods = in_namespace::<core::Pod>(&pod.namespace);
    let request = pods.patch(&pod.name, &PatchParams::default(), &Patch::Strategic(patch));
    allow::<IgnoredAny>(&[404, 409], send(client, request).await).map(drop)
}

/// Sets the `PodScheduled` condition of an unbound pod, unless the pod has changed or is gone.
pub(crate) async fn set_unscheduled(
    client: &Client,
    pod: &Pod,
    reason: &str,
    message: &str,
) -> Result<()> {
    let mut condition =
        json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
    if pod.unscheduled.is_none() {
        condition["lastTransitionTime"] = json!(records::to_time(clock::now()));
    }
    // The version keeps this from landing on a pod that has been bound meanwhile.
    let patch = Patch::Strategic(json!({
        "metadata": {"resourceVersion": pod.resource_version},
        "status": {"conditions": [condition]},
    }));
    let pods = in_namespace::<core::Pod>(&pod.namespace);
    let request = pods.patch_subresource("status", &pod.name, &PatchParams::default(), &patch);
    allow::<IgnoredAny>(&[404, 409], send(client, request).await).map(drop)
}

//! The requests that create and bind pods.

use std::collections::BTreeMap;

use gpu_types::cluster::{Claim, Pod};
use k8s_openapi::api::core::v1 as core;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Error};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::pods_in;

/// The pod as admission would leave it.
pub(crate) async fn dry_run(client: &Client, pod: &core::Pod) -> Result<core::Pod, Error> {
    post(client, pod, true).await
}

pub(crate) async fn create(client: &Client, pod: &core::Pod) -> Result<(), Error> {
    post(client, pod, false).await.map(|IgnoredAny| ())
}

async fn post<T: DeserializeOwned>(
    client: &Client,
    pod: &core::Pod,
    dry_run: bool,
) -> Result<T, Error> {
    let body = serde_json::to_vec(pod).map_err(Error::SerdeError)?;
    let pods = pods_in(pod.metadata.namespace.as_deref().unwrap_or_default());
    let request = pods.create(
        &PostParams {
            dry_run,
            field_manager: Some(crate::NAME.into()),
        },
        body,
    );
    client.request(request.map_err(Error::BuildRequest)?).await
}

/// Binds this very pod, not another of its name. The API server copies `annotations` to it.
pub(crate) async fn bind(
    client: &Client,
    pod: &Pod,
    node: &str,
    annotations: &[(&str, &str)],
) -> Result<(), Error> {
    let annotations: BTreeMap<_, _> = annotations.iter().copied().collect();
    let binding = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid, "annotations": annotations},
        "target": {"apiVersion": "v1", "kind": "Node", "name": node},
    });
    let request = pods_in(&pod.namespace).create_subresource(
        "binding",
        &pod.name,
        &PostParams::default(),
        binding.to_string().into(),
    );
    client
        .request(request.map_err(Error::BuildRequest)?)
        .await
        .map(|IgnoredAny| ())
}

/// Tells the claim's provisioner which node its volume is for.
pub(crate) async fn select_node(
    client: &Client,
    namespace: &str,
    claim: &str,
    node: &str,
) -> Result<(), Error> {
    let claims: Api<core::PersistentVolumeClaim> = Api::namespaced(client.clone(), namespace);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {Claim::SELECTED_NODE: node}}}));
    claims
        .patch(claim, &PatchParams::default(), &patch)
        .await
        .map(drop)
}

//! The requests that evict, delete and end pods.

use futures::StreamExt;
use gpu_types::cluster::Pod;
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Client, Error, Result};
use serde::de::IgnoredAny;
use serde_json::json;

use super::answers::{refusal, unless_gone};
use super::many::{IN_FLIGHT, for_each};
use super::send::{in_namespace, only, send};

/// Deletes, with their grace period, those of `pods` that are not being deleted yet.
pub(crate) async fn delete(client: &Client, pods: &[&Pod]) -> Result<()> {
    delete_if(client, pods, false).await
}

/// As [`delete`], but only pods that are as the cache has them: a change may have been to their owner.
pub(crate) async fn delete_unchanged(client: &Client, pods: &[&Pod]) -> Result<()> {
    delete_if(client, pods, true).await
}

async fn delete_if(client: &Client, pods: &[&Pod], unchanged: bool) -> Result<()> {
    let living = pods.iter().filter(|pod| pod.deletion_timestamp.is_none());
    let requests: Vec<_> = living
        .map(|pod| delete_one(client, pod, unchanged))
        .collect();
    // One pod that may not be deleted must not keep the others on their GPUs, so all are sent.
    let answers = futures::stream::iter(requests).buffer_unordered(IN_FLIGHT);
    let answers: Vec<_> = answers.collect().await;
    answers.into_iter().collect()
}

async fn delete_one(client: &Client, pod: &Pod, unchanged: bool) -> Result<()> {
    let this_one = only(&pod.uid, unchanged.then(|| pod.resource_version.clone()));
    let params = DeleteParams::default().preconditions(this_one);
    let request = in_namespace::<core::Pod>(&pod.namespace).delete(&pod.name, &params);
    unless_gone::<IgnoredAny>(send(client, request).await)
}

/// Has the kubelets end bound pods, by a deadline that has passed. If that is refused, deletes them.
pub(crate) async fn terminate(client: &Client, pods: &[&Pod]) -> Result<()> {
    let end = |at: usize| async move {
        let (pod, params) = (pods[at], PatchParams::default());
        let patch = json!({"metadata": {"uid": pod.uid}, "spec": {"activeDeadlineSeconds": 1}});
        let pods = in_namespace::<core::Pod>(&pod.namespace);
        let request = pods.patch_metadata(&pod.name, &params, &Patch::Merge(patch));
        unless_gone::<IgnoredAny>(send(client, request).await)
    };
    let running = Vec::from_iter((0..pods.len()).filter(|at| !pods[*at].all_exited));
    match for_each(running, end).await {
        Err(failure) if refusal(&failure.error).is_some() => delete(client, pods).await,
        sent => Ok(sent?),
    }
}

/// How the eviction of a gang ended.
pub(crate) enum Evicted {
    All,
    /// Its pods are untouched. This is what the API server said.
    Refused(String),
}

/// Evicts the pods of one gang, each with its grace period.
///
/// A gang that has lost one pod does no more work, so from then on a pod that a disruption budget
/// holds back is deleted.
pub(crate) async fn evict_gang(client: &Client, pods: &[&Pod]) -> Result<Evicted> {
    let is_leaving = |pod: &Pod| pod.deletion_timestamp.is_some();
    let broken = pods.iter().any(|pod| is_leaving(pod) && !pod.has_ended());
    let mut rest: Vec<_> = pods
        .iter()
        .filter(|pod| !is_leaving(pod) && !pod.has_ended())
        .collect();
    // Budgets guard ready pods most, so one of those goes first.
    rest.sort_by_key(|pod| pod.ready);
    if !broken
        && let Some(first) = rest.pop()
        && let Some(refusal) = evict_one(client, first).await?
    {
        return Ok(Evicted::Refused(refusal));
    }
    let rest = &rest;
    let remove = |at: usize| async move {
        match evict_one(client, rest[at]).await? {
            Some(_) => delete_one(client, rest[at], false).await,
            None => Ok(()),
        }
    };
    for_each(0..rest.len(), remove).await?;
    Ok(Evicted::All)
}

/// Returns the refusal of a disruption budget or a webhook, if there is one.
async fn evict_one(client: &Client, pod: &Pod) -> Result<Option<String>> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let (pods, body) = (
        in_namespace::<core::Pod>(&pod.namespace),
        eviction.to_string(),
    );
    let request =
        pods.create_subresource("eviction", &pod.name, &PostParams::default(), body.into());
    match send(client, request).await {
        Ok(IgnoredAny) => Ok(None),
        Err(Error::Api(status)) if status.code == 404 => Ok(None),
        // A budget answers 429, as throttling does, and two budgets answer 500.
        Err(Error::Api(status))
            if ["disruption budget", "PodDisruptionBudget", "denied"]
                .iter()
                .any(|words| status.message.contains(words)) =>
        {
            Ok(Some(status.message))
        }
        Err(error) => refusal(&error).map(|text| Some(text.into())).ok_or(error),
    }
}

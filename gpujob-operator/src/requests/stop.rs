//! The requests that evict and delete pods.

use futures::StreamExt;
use gpu_types::cluster::Pod;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Client, Error};
use serde::de::IgnoredAny;
use serde_json::json;

use super::many::IN_FLIGHT;
use super::{for_each, pods_in, refusal, unless_gone};

/// Deletes, with their grace period, those of `pods` that are not being deleted yet.
pub(crate) async fn delete(client: &Client, pods: &[&Pod]) -> Result<(), Error> {
    delete_if(client, pods, false).await
}

/// As [`delete`], but only pods that are as the cache has them: a change may have been to their owner.
pub(crate) async fn delete_unchanged(client: &Client, pods: &[&Pod]) -> Result<(), Error> {
    delete_if(client, pods, true).await
}

async fn delete_if(client: &Client, pods: &[&Pod], unchanged: bool) -> Result<(), Error> {
    let living = pods.iter().filter(|pod| pod.deletion_timestamp.is_none());
    let requests: Vec<_> = living
        .map(|pod| delete_one(client, pod, unchanged))
        .collect();
    // One pod that may not be deleted must not keep the others on their GPUs, so all are sent.
    let answers = futures::stream::iter(requests).buffer_unordered(IN_FLIGHT);
    let answers: Vec<_> = answers.collect().await;
    answers
        .into_iter()
        .filter_map(Result::err)
        .next_back()
        .map_or(Ok(()), Err)
}

async fn delete_one(client: &Client, pod: &Pod, unchanged: bool) -> Result<(), Error> {
    let preconditions = Preconditions {
        uid: Some(pod.uid.clone()),
        resource_version: unchanged.then(|| pod.resource_version.clone()),
    };
    let params = DeleteParams::default().preconditions(preconditions);
    let request = pods_in(&pod.namespace).delete(&pod.name, &params);
    unless_gone::<IgnoredAny>(client.request(request.map_err(Error::BuildRequest)?).await)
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
pub(crate) async fn evict_gang(client: &Client, pods: &[&Pod]) -> Result<Evicted, Error> {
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
    let sent = for_each((0..rest.len()).collect(), remove).await;
    sent.map(|()| Evicted::All).map_err(|stop| stop.error)
}

/// Returns the refusal of a disruption budget or a webhook, if there is one.
async fn evict_one(client: &Client, pod: &Pod) -> Result<Option<String>, Error> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let request = pods_in(&pod.namespace).create_subresource(
        "eviction",
        &pod.name,
        &PostParams::default(),
        eviction.to_string().into(),
    );
    match client.request(request.map_err(Error::BuildRequest)?).await {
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

//! The requests that create, bind, evict and delete pods.

use std::collections::BTreeMap;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use gpu_types::cluster::{Claim, Pod};
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Api, Client, Error, Resource};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

/// How many of one job's requests are in flight at once.
const IN_FLIGHT: usize = 32;

/// The first error among many requests.
pub(crate) struct Interrupted {
    pub error: Error,
    /// The item whose request it was.
    pub item: usize,
    /// Whether some of the others succeeded.
    pub progressed: bool,
}

/// Sends the request for each item until one fails. Those in flight are then awaited, not dropped,
/// so that their outcome is known.
pub(crate) async fn for_each<F>(
    items: Vec<usize>,
    send: impl Fn(usize) -> F,
) -> Result<(), Interrupted>
where
    F: Future<Output = Result<(), Error>>,
{
    let send = |item| send(item).map(move |result| result.map_err(|error| (item, error)));
    let mut items = items.into_iter();
    let mut in_flight: FuturesUnordered<_> = items.by_ref().take(IN_FLIGHT).map(&send).collect();
    let (mut first_error, mut progressed) = (None, false);
    while let Some(result) = in_flight.next().await {
        progressed |= result.is_ok();
        first_error = first_error.or(result.err());
        if first_error.is_none() {
            in_flight.extend(items.next().map(&send));
        }
    }
    first_error.map_or(Ok(()), |(item, error)| {
        Err(Interrupted {
            error,
            item,
            progressed,
        })
    })
}

/// What the API server said, if asking again would get the same answer.
pub(crate) fn refusal(error: &Error) -> Option<&str> {
    match error {
        Error::Api(status) if [400, 403, 404, 413, 422].contains(&status.code) => {
            Some(&status.message)
        }
        _ => None,
    }
}

/// Counts these answers of the API server as success.
pub(crate) fn allow<T>(codes: &[u16], answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(Error::Api(status)) if codes.contains(&status.code) => Ok(None),
        answer => answer.map(Some),
    }
}

/// An object that is not found needs nothing more done to it.
pub(crate) fn unless_gone<T>(answer: Result<T, Error>) -> Result<(), Error> {
    allow(&[404], answer).map(drop)
}

/// The error without the client's wrapping.
pub(crate) fn explain(error: &Error) -> String {
    match error {
        Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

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

fn pods_in(namespace: &str) -> Request {
    Request::new(core::Pod::url_path(&(), Some(namespace)))
}

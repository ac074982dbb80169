//! Finds the pods of a workload that is not a GpuJob, for its logs.

use std::collections::HashSet;

use gpu_scheduler::workloads::job::owner_of;
use gpu_types::cluster::Pod;
use gpu_types::names::WORKER_ANNOTATION;
use kube::api::ListParams;
use serde_json::Value;

use super::{Sight, Worker};
use crate::cluster::{self, Cluster, Failure, Kind};
use crate::workloads::{Named, Names, Owners};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Reads the object and then its pods, so that no pod of one that has finished is missed. The
/// workload is over if neither is there.
pub(super) async fn look(cluster: &Cluster, named: &Named) -> Result<Sight, Failure> {
    let object = match named.get(cluster).await {
        Err(failure) if failure.is_forbidden() => None,
        read => read?,
    };
    let (namespace, mut pods) = (Some(cluster.namespace()), Vec::new());
    let keep = |object: Value| {
        let pod = cluster::decode::<Pod>(&object).filter(|pod| owner_of(pod).is_none());
        pods.extend(pod.map(|pod| (pod, main_container(&object))));
    };
    cluster
        .visit(Kind::POD, namespace, ListParams::default(), keep)
        .await?;
    let mut owners = Owners::default();
    owners
        .load(
            cluster,
            namespace,
            &Vec::from_iter(pods.iter().map(|it| &it.0)),
            |_, _| (),
        )
        .await?;
    pods.retain(|(pod, _)| Names::of(pod, &owners).find(named).is_some());
    pods.sort_by_cached_key(|(pod, _)| natural_order(&pod.name));

    let (is_over, message) = match &object {
        Some(found) if found.owner.finished => (true, "it has finished"),
        Some(found) if found.owner.suspended => (false, "it is suspended"),
        None if pods.iter().all(|it| it.0.has_ended()) => (true, "it has finished or is gone"),
        _ => (false, "none of its pods runs"),
    };
    let told = pods
        .iter()
        .find_map(|(pod, _)| Some(&*pod.unscheduled.as_ref()?.message));
    Ok(Sight {
        message: told.unwrap_or(message).into(),
        exists: object.is_some() || !pods.is_empty(),
        is_over,
        workers: workers(pods, &named.name),
    })
}

/// The API server wants a container's name if there are several.
pub fn main_container(pod: &Value) -> Option<String> {
    let annotations = &pod["metadata"]["annotations"];
    let names = [
        &annotations[WORKER_ANNOTATION],
        &annotations[DEFAULT_CONTAINER],
        &pod["spec"]["containers"][0]["name"],
    ];
    names.into_iter().find_map(Value::as_str).map(String::from)
}

/// Puts `worker-2` before `worker-10`.
pub fn natural_order(name: &str) -> Vec<Result<u64, String>> {
    name.split('-')
        .map(|part| part.parse().map_err(|_| part.into()))
        .collect()
}

/// A pod's rank is its index in an Indexed Job, and else its position among the `pods`.
fn workers(pods: Vec<(Pod, Option<String>)>, name: &str) -> Vec<Worker> {
    let controllers =
        HashSet::<_>::from_iter(pods.iter().map(|it| it.0.owner.as_ref().map(|it| &it.uid)));
    let has_one_controller = controllers.len() == 1;
    let worker = |((pod, container), position): ((Pod, _), u32)| {
        let index = pod
            .labels
            .get(COMPLETION_INDEX)
            .and_then(|it| it.parse().ok());
        let short = pod
            .name
            .strip_prefix(name)
            .and_then(|it| it.strip_prefix('-'));
        Worker {
            job: String::new(),
            attempt: 0,
            rank: index.filter(|_| has_one_controller).unwrap_or(position),
            prefix: short.unwrap_or(&pod.name).into(),
            title: format!("pod {}", pod.name),
            container,
            pod,
        }
    };
    pods.into_iter().zip(0..).map(worker).collect()
}

//! What a page asks about one workload: its attempts and pods, why it waits, and its logs. All of it blocks.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::AsyncReadExt;
use gpu_scheduler::records::{self, PodAdmission};
use gpu_scheduler::workloads::{job::attempt_of, owners};
use gpu_types::cluster::{Pod, PodPhase};
use gpu_types::{GpuJob, names};
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::{ListParams, LogParams};
use kube::core::Request;
use serde_json::{Value, json};

use super::{Shared, http::Query};
use crate::cluster::{Cluster, Failure, Kind, object_name};
use crate::jobs::describe::{self, Attempt};
use crate::jobs::{self, logs, selection::Chosen, workers};
use crate::workloads::Target;

/// How much of the end of a log is shown.
const LOG_LINES: i64 = 2000;
const MAX_LOG_BYTES: usize = 1 << 20;
/// How long a log may take to arrive, once it has begun.
const LOG_PATIENCE: Duration = Duration::from_secs(20);
const MAX_EVENTS: usize = 50;

pub fn why(shared: &Shared, query: &Query) -> anyhow::Result<Value> {
    let cluster = shared.cluster.in_namespace(&query.name("namespace")?);
    let chosen = match query.parsed("name", Target::parse)? {
        Target::GpuJob(name) => Chosen::GpuJob(jobs::get(&cluster, &name)?.into()),
        Target::Other(named) => Chosen::Other(named),
    };
    let report = crate::why::explain(&cluster, chosen)?;
    let mut data = json!(report);
    data["advice"] = report.advice.into();
    Ok(data)
}

pub fn detail(shared: &Shared, query: &Query) -> anyhow::Result<Value> {
    let cluster = shared.cluster.in_namespace(&query.name("namespace")?);
    let name = query.get("name").unwrap_or_default();
    let (mut data, pods, involved) = if let Some((kind, own)) = name.split_once('/') {
        let model = shared.model.lock().expect("its thread has not panicked");
        let mut pods = model.pods_of(cluster.namespace(), name);
        pods.sort_by_cached_key(|it| logs::natural_order(&it.name));
        (
            json!({"attempts": attempts_of(&pods)}),
            pods,
            involving(kind, own),
        )
    } else {
        let job = jobs::get(&cluster, &query.name("name")?)?;
        let pods = cluster.block_on(workers::of(&cluster, &job))?;
        let involved = job.uid().map(|it| format!("involvedObject.uid={it}"));
        (of_job(&job, &pods), pods, involved)
    };
    data["pods"] = pods.iter().map(pod_row).collect();
    // A pod's own Events say why it does not start, as when a Secret is missing.
    let late = pods.iter().find(|it| !it.has_ended() && !it.main_ready);
    let late = late.map(|it| format!("involvedObject.uid={},type=Warning", it.uid));
    data["events"] = events(&cluster, involved.into_iter().chain(late))?.into();
    Ok(data)
}

/// The field selector for the Events of a workload that is no GpuJob. A gang is no object, and an
/// owner's name is whatever text a pod gives.
fn involving(kind: &str, name: &str) -> Option<String> {
    let name = object_name(name).ok().filter(|_| kind != "gang")?;
    let known = owners::Kind::named(kind).map(|it| it.kind);
    let kind = known.or((kind == "pod").then_some(Kind::POD.kind));
    let kind = kind.map(|it| format!(",involvedObject.kind={it}"));
    Some(format!(
        "involvedObject.name={name}{}",
        kind.unwrap_or_default()
    ))
}

fn of_job(job: &GpuJob, pods: &[Pod]) -> Value {
    let (spec, status) = (&job.spec, jobs::status(job));
    let latest = pods.iter().filter(|it| attempt_of(it) == status.attempt);
    let words = spec.command.iter().chain(&spec.args).flatten();
    json!({
        "attempts": describe::attempts(job, &Vec::from_iter(latest.cloned())),
        "job": {
            "roles": describe::roles(spec),
            "command": shlex::try_join(words.map(String::as_str)).ok(),
            "priority": job.priority(),
            "timeLimit": spec.time_limit.as_ref().or(status.max_time_limit.as_ref()),
            "restarts": status.restarts.unwrap_or(0),
            "maxRestarts": spec.max_restarts,
            "preemptions": status.preemptions.unwrap_or(0),
            "after": Vec::from_iter(spec.after.iter().map(|it| &it.job)),
            "lastFailure": status.last_failure,
        },
    })
}

/// Other kinds keep no record of attempts, so the pods that were admitted together stand for one.
fn attempts_of(pods: &[Pod]) -> Vec<Attempt> {
    let mut placed = BTreeMap::<_, Vec<_>>::new();
    for pod in pods.iter().filter(|it| it.node_name.is_some()) {
        let start = records::to_time(PodAdmission::start_of(pod)).0;
        placed.entry(start).or_default().push(pod);
    }
    let attempt = |(number, (start, pods)): (u32, (_, Vec<&Pod>))| {
        let is_over = pods.iter().all(|it| it.has_ended());
        let failed = pods.iter().find(|it| it.phase == PodPhase::Failed);
        let stopped = pods.iter().find_map(|it| it.disruption.as_deref());
        let end = pods.iter().filter_map(|it| it.exited_at()).max();
        Attempt {
            number,
            start: Some(start),
            end: end.filter(|_| is_over),
            outcome: match (stopped, failed) {
                (Some(disruption), _) => disruption.message.clone(),
                (_, Some(pod)) => format!("pod {} has failed", pod.name),
                _ if is_over => "succeeded".into(),
                _ => String::new(),
            },
            nodes: describe::first_nodes(pods),
        }
    };
    (1..).zip(placed).map(attempt).collect()
}

fn pod_row(pod: &Pod) -> Value {
    json!({
        "name": pod.name,
        "node": pod.node_name,
        "state": describe::state_of(pod),
        "attempt": attempt_of(pod),
        "rank": workers::rank_of(pod),
        "role": pod.labels.get(names::ROLE_LABEL),
    })
}

/// The latest Events that any of the field selectors picks, newest first. `None` if the user may list none.
fn events(
    cluster: &Cluster,
    selectors: impl Iterator<Item = String>,
) -> anyhow::Result<Option<Value>> {
    let mut events = Vec::<Event>::new();
    for selector in selectors {
        let about = ListParams::default().fields(&selector);
        match cluster.block_on(cluster.select(Kind::EVENT, Some(cluster.namespace()), about)) {
            Err(failure) if failure.is_forbidden() => return Ok(None),
            listed => events.extend(listed?),
        }
    }
    events.sort_by_key(|it| (describe::time_of(it), it.uid()));
    events.dedup_by_key(|it| it.uid());
    let row = |it: &Event| json!({"time": describe::time_of(it), "type": it.type_, "reason": it.reason, "message": it.message});
    Ok(Some(
        events.iter().rev().take(MAX_EVENTS).map(row).collect(),
    ))
}

/// The end of a container's log, or the `problem` with it, and the pod's containers either way.
pub fn log(shared: &Shared, query: &Query) -> anyhow::Result<Value> {
    let (cluster, namespace, name) = (
        &shared.cluster,
        query.name("namespace")?,
        query.name("pod")?,
    );
    let chosen = query.optional("container", object_name)?;
    let pod: Value = cluster.get(Kind::POD, Some(&namespace), &name)?;
    let containers = ["containers", "initContainers"].map(|it| pod["spec"][it].as_array());
    let containers = Vec::from_iter(
        containers
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| &it["name"]),
    );
    let parameters = LogParams {
        container: chosen.or_else(|| logs::main_container(&pod)),
        tail_lines: Some(LOG_LINES),
        ..LogParams::default()
    };
    let request = Request::new(Kind::POD.path(Some(&namespace))).logs(&name, &parameters);
    let read = cluster.block_on(async {
        let mut log = pin!(cluster.stream(request).await?);
        // The API's own limit would cut off the end, which matters most.
        let (mut end, mut is_cut) = (Vec::new(), false);
        let read_all = async {
            while (&mut log)
                .take(MAX_LOG_BYTES as u64)
                .read_to_end(&mut end)
                .await?
                > 0
            {
                is_cut |= end.drain(..end.len().saturating_sub(MAX_LOG_BYTES)).len() > 0;
            }
            Ok(())
        };
        let read = tokio::time::timeout(LOG_PATIENCE, read_all).await;
        read.unwrap_or_else(|late| Err(late.into()))
            .map_err(|error| cluster.stream_failure(error))?;
        let text = String::from_utf8_lossy(&end).into_owned();
        Ok::<_, Failure>((is_cut || text.lines().count() as i64 >= LOG_LINES, text))
    });
    let problem = read.as_ref().err().map(ToString::to_string);
    let (is_cut, text) = read.unwrap_or_default();
    Ok(
        json!({"containers": containers, "container": parameters.container, "text": text, "isCut": is_cut, "problem": problem}),
    )
}

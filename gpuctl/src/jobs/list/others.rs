//! The lines of `gpuctl list` for the workloads that are not GpuJobs.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::Value;

use super::{Arguments, or_dash};
use crate::cluster::{Cluster, Failure, Kind};
use crate::jobs::between;
use crate::output;
use crate::workloads::{Queues, Summary, Target, Workloads};

/// The workloads other than GpuJobs that the arguments choose.
pub(super) fn read(
    cluster: &Cluster,
    arguments: &Arguments,
    namespace: Option<&str>,
) -> anyhow::Result<Vec<Summary>> {
    let named = Vec::from_iter(arguments.names.iter().filter_map(|it| match it {
        Target::GpuJob(_) => None,
        Target::Other(named) => Some(named),
    }));
    if named.is_empty() && !arguments.names.is_empty() {
        return Ok(Vec::new());
    }
    let mut workloads = match Workloads::read(cluster, namespace) {
        Err(failure) if failure.is_forbidden() && named.is_empty() => {
            output::note("you may not list pods, so only GpuJobs are shown");
            return Ok(Vec::new());
        }
        read => read?,
    };
    let queues = Queues::read(cluster, namespace, &mut workloads.owners);
    let (mut chosen, mut summaries) = (Vec::new(), Vec::new());
    if named.is_empty() {
        chosen.extend(workloads.all());
    }
    for named in named {
        match (workloads.named(named), namespace) {
            (found, _) if !found.is_empty() => chosen.extend(found),
            (_, Some(_)) => summaries.push(workloads.one(cluster, named, &queues)?),
            (_, None) => bail!(
                "no {named} with pods of this scheduler in any namespace: see `{} list -A`",
                crate::program()
            ),
        }
    }
    if let Some(selector) = arguments.selector.as_deref().filter(|_| !chosen.is_empty()) {
        let labelled = labelled(cluster, &workloads, namespace, selector)?;
        chosen.retain(|((namespace, name), pods)| {
            let mut names = pods
                .iter()
                .map(|pod| format!("pod/{}", pod.name))
                .chain([name.clone()]);
            names.any(|name| labelled.contains(&format!("{namespace}/{name}")))
        });
    }
    summaries.extend(
        chosen
            .into_iter()
            .map(|((_, name), pods)| Summary::of(name, &pods, &workloads.owners, &queues)),
    );
    summaries.retain(|it| arguments.queue.is_none() || it.queue == arguments.queue);
    summaries.sort_by_key(|it| it.created);
    Ok(summaries)
}

/// The pods and owners that have these labels, as `namespace/kind/name`.
fn labelled(
    cluster: &Cluster,
    workloads: &Workloads,
    namespace: Option<&str>,
    selector: &str,
) -> Result<HashSet<String>, Failure> {
    let mut labelled = HashSet::new();
    for (name, kind) in workloads.owners.served().chain([("pod", Kind::POD)]) {
        let note = |object: Value| {
            let field = |key| object["metadata"][key].as_str().unwrap_or_default();
            labelled.insert(format!("{}/{name}/{}", field("namespace"), field("name")));
        };
        match cluster.block_on(cluster.visit(
            kind,
            namespace,
            ListParams::default().labels(selector),
            note,
        )) {
            // A kind that cannot be listed here, such as one without namespaces, has no workload to match.
            Err(failure) if failure.is_unserved() || failure.is_forbidden() => {}
            listed => _ = listed?,
        }
    }
    Ok(labelled)
}

pub(super) fn row(it: &Summary, now: Timestamp) -> [String; 14] {
    let pods = match it.pods - it.waiting_pods {
        bound if bound > 0 && bound < it.pods => format!("{bound}/{}", it.pods),
        _ => it.pods.to_string(),
    };
    let length = |it: Duration| {
        Some(between(
            Timestamp::UNIX_EPOCH,
            Timestamp::UNIX_EPOCH.checked_add(it).ok()?,
        ))
    };
    [
        it.namespace.clone(),
        it.name.clone(),
        it.state(),
        or_dash(it.queue.clone()),
        or_dash(it.user.clone()),
        pods,
        it.gpus_per_pod.to_string(),
        or_dash(None),
        or_dash(it.terms.as_ref().map(|it| it.priority.to_string())),
        or_dash(None),
        or_dash(it.started.map(|time| between(time, now))),
        or_dash(it.terms.as_ref().and_then(|it| length(it.time_limit?))),
        or_dash(it.created.map(|time| between(time, now))),
        it.message.clone(),
    ]
}

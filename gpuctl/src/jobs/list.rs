//! `gpuctl list`: the jobs of a namespace or of all, oldest first.

use std::process::ExitCode;

use gpu_types::{GpuJob, GpuJobSpec, Phase};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::between;
use crate::cluster::{self, Connection, Kind};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Arguments {
    /// List the jobs of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only jobs with these labels, such as team=vision
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Only jobs in this queue
    #[arg(short, long, value_name = "NAME")]
    queue: Option<String>,
    /// JSON and YAML give the objects, as kubectl does
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let cluster = connection.open()?;
    let namespace = (!arguments.all_namespaces).then(|| cluster.namespace());
    let selectors = ListParams {
        label_selector: arguments.selector.clone(),
        ..ListParams::default()
    };
    let mut objects: Vec<Value> =
        cluster.block_on(cluster.select(Kind::JOB, namespace, selectors))?;
    if let Some(queue) = &arguments.queue {
        objects.retain(|job| {
            let charged = job.pointer("/status/queue").or(job.pointer("/spec/queue"));
            charged.is_some_and(|charged| charged == queue)
        });
    }
    objects.sort_by_cached_key(|job| job["metadata"]["creationTimestamp"].to_string());
    for object in &mut objects {
        cluster::drop_managed_fields(object);
    }

    let data = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    output::show(arguments.output, &data, |out| {
        if objects.is_empty() {
            output::note(namespace.map_or("no jobs found".into(), |name| {
                format!("no jobs found in namespace {name}")
            }));
            return Ok(());
        }
        let now = Timestamp::now();
        let first = if arguments.all_namespaces {
            "NAMESPACE"
        } else {
            "+NAMESPACE"
        };
        let heading = [
            first,
            "NAME",
            "PHASE",
            "QUEUE",
            "WORKERS",
            "GPUS",
            "+TYPES",
            "+PRIORITY",
            "+RESTARTS",
            "+RAN",
            "+LIMIT",
            "AGE",
            "MESSAGE",
        ];
        let jobs = objects.iter().filter_map(cluster::decode::<GpuJob>);
        output::table_for(
            arguments.output,
            out,
            heading,
            jobs.map(|job| row(&job, now)),
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

fn row(job: &GpuJob, now: Timestamp) -> [String; 13] {
    let (spec, status) = (&job.spec, super::status(job));
    let or_dash = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or("-".into());
    let workers = match status.workers {
        Some(present) if present != spec.workers && status.placement.is_some() => {
            format!("{present}/{}", spec.workers)
        }
        _ => spec.workers.to_string(),
    };
    let ended = status.completion_time.map_or(now, |time| time.0);
    let started = status.start_time.filter(|_| status.phase != Phase::Pending);
    [
        job.namespace().unwrap_or_default(),
        job.name_any(),
        status.phase.to_string(),
        or_dash(status.queue.or(spec.queue.clone())),
        workers,
        gpus(spec),
        or_dash(Some(spec.gpu_types.join(","))),
        job.priority().to_string(),
        format!("{}/{}", status.restarts.unwrap_or(0), spec.max_restarts),
        or_dash(started.map(|time| between(time.0, ended))),
        or_dash(spec.time_limit.as_ref().map(ToString::to_string)),
        or_dash(job.creation_timestamp().map(|time| between(time.0, now))),
        status.message,
    ]
}

/// What one worker gets.
fn gpus(spec: &GpuJobSpec) -> String {
    let part = spec.share.as_ref().and_then(|share| {
        let memory = share.memory.as_ref().map(|memory| memory.0.clone());
        memory
            .or(share.mig.clone())
            .or(share.fraction.map(|part| part.to_string()))
    });
    let claimed = spec.has_only_claims().then(|| "claim".into());
    part.or(claimed).unwrap_or_else(|| spec.gpus.to_string())
}

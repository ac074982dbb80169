//! `gpuctl list`: the workloads of a namespace or of all, oldest first.

mod others;
mod watch;

use std::process::ExitCode;

use anyhow::bail;
use gpu_types::{Array, GpuJob, GpuJobSpec, Phase};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{between, selection::without_members};
use crate::cluster::{self, Cluster, Connection, Kind};
use crate::output::{self, Format};
use crate::workloads::Target;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these: a GpuJob's name, or KIND/NAME such as rayjob/tune
    #[arg(value_name = "[KIND/]NAME", value_parser = Target::parse)]
    names: Vec<Target>,
    /// List the jobs of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only jobs with these labels, such as team=vision
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Also each job of a sweep
    #[arg(long)]
    all: bool,
    /// Only jobs in this queue
    #[arg(short, long, value_name = "NAME")]
    queue: Option<String>,
    /// Go on, with a line for each change
    #[arg(short, long)]
    watch: bool,
    /// JSON and YAML give the GpuJobs as kubectl does, and the others under `workloads`
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

type Row = [String; 14];

impl Arguments {
    fn heading(&self) -> [&'static str; 14] {
        let first = if self.all_namespaces {
            "NAMESPACE"
        } else {
            "+NAMESPACE"
        };
        [
            first,
            "NAME",
            "PHASE",
            "QUEUE",
            "USER",
            "WORKERS",
            "GPUS",
            "+TYPES",
            "+PRIORITY",
            "+RESTARTS",
            "+RAN",
            "+LIMIT",
            "AGE",
            "MESSAGE",
        ]
    }

    fn job_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter_map(|it| match it {
            Target::GpuJob(name) => Some(&**name),
            Target::Other(_) => None,
        })
    }

    fn job_selector(&self) -> Option<String> {
        match self.all || !self.names.is_empty() {
            true => self.selector.clone(),
            false => Some(without_members(self.selector.as_deref())),
        }
    }

    /// Whether a GpuJob that the selector chooses is to be shown.
    fn shows(&self, job: &Value) -> bool {
        let charged = job.pointer("/status/queue").or(job.pointer("/spec/queue"));
        let is_named = self.job_names().any(|name| job["metadata"]["name"] == name);
        let is_chosen = self.names.is_empty() || is_named;
        is_chosen && (self.queue.as_ref()).is_none_or(|queue| charged.is_some_and(|it| it == queue))
    }
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let cluster = connection.open()?;
    let namespace = (!arguments.all_namespaces).then(|| cluster.namespace());
    if arguments.watch {
        return watch::run(&cluster, arguments, namespace);
    }
    let (objects, _) = gpujobs(&cluster, arguments, namespace, true)?;
    let others = others::read(&cluster, arguments, namespace)?;
    let mut data = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    if !others.is_empty() {
        data["workloads"] = json!(others);
    }
    output::show(arguments.output, &data, |out| {
        if objects.is_empty() && others.is_empty() {
            output::note(namespace.map_or("no jobs found".into(), |name| {
                format!("no jobs found in namespace {name}")
            }));
            return Ok(());
        }
        let now = Timestamp::now();
        let jobs = objects.iter().filter_map(cluster::decode::<GpuJob>);
        let jobs = jobs.map(|job| (job.creation_timestamp().map(|it| it.0), row(&job, now)));
        let mut rows =
            Vec::from_iter(jobs.chain(others.iter().map(|it| (it.created, others::row(it, now)))));
        rows.sort_by_key(|it| it.0);
        output::table_for(
            arguments.output,
            out,
            arguments.heading(),
            rows.into_iter().map(|it| it.1),
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

/// The GpuJobs that the arguments choose, oldest first, and the version to watch them from. It fails if one
/// that is named `must_exist` and does not.
fn gpujobs(
    cluster: &Cluster,
    arguments: &Arguments,
    namespace: Option<&str>,
    must_exist: bool,
) -> anyhow::Result<(Vec<Value>, String)> {
    let mut missing = Vec::from_iter(arguments.job_names());
    if missing.is_empty() && !arguments.names.is_empty() {
        return Ok(Default::default());
    }
    let selectors = ListParams {
        label_selector: arguments.job_selector(),
        ..ListParams::default()
    };
    let mut jobs = Vec::new();
    let version = cluster.block_on(cluster.visit(Kind::JOB, namespace, selectors, |mut job| {
        missing.retain(|name| job["metadata"]["name"] != *name);
        cluster::drop_managed_fields(&mut job);
        jobs.extend(Some(job).filter(|it| arguments.shows(it)));
    }))?;
    jobs.sort_by_cached_key(|job| job["metadata"]["creationTimestamp"].to_string());
    if let Some(name) = missing
        .first()
        .filter(|_| must_exist && arguments.selector.is_none())
    {
        bail!(
            "no job {name} in {}: see `{} list -A`, and write other workloads as KIND/NAME",
            namespace.map_or("any namespace".into(), |it| format!("namespace {it}")),
            crate::program()
        );
    }
    Ok((jobs, version))
}

pub(super) fn or_dash(text: Option<String>) -> String {
    text.filter(|text| !text.is_empty()).unwrap_or("-".into())
}

fn row(job: &GpuJob, now: Timestamp) -> Row {
    let (spec, status) = (&job.spec, super::status(job));
    let size = spec.total_workers();
    let workers = match (status.workers, spec.array.as_ref().map(Array::parsed)) {
        (_, Some(Ok(indexes))) => format!("{}x{size}", indexes.len()),
        (Some(present), _) if present != size && status.placement.is_some() => {
            format!("{present}/{size}")
        }
        _ => size.to_string(),
    };
    let roles = spec.resolved_roles();
    let specs = Vec::from_iter(
        roles
            .iter()
            .map(|it| &it.spec)
            .chain(roles.is_empty().then_some(spec)),
    );
    let cards = Vec::from_iter(specs.iter().map(|it| gpus(it)));
    let mut types = Vec::from_iter(specs.iter().flat_map(|it| &it.gpu_types).cloned());
    types.dedup();
    let ended = status.completion_time.map_or(now, |time| time.0);
    let started = status.start_time.filter(|_| status.phase != Phase::Pending);
    [
        job.namespace().unwrap_or_default(),
        job.name_any(),
        status.phase.to_string(),
        or_dash(status.queue.or(spec.queue.clone())),
        or_dash(job.submitter().map(String::from)),
        workers,
        cards.join(","),
        or_dash(Some(types.join(","))),
        job.priority().to_string(),
        format!("{}/{}", status.restarts.unwrap_or(0), spec.max_restarts),
        or_dash(started.map(|time| between(time.0, ended))),
        or_dash(spec.time_limit.as_ref().map(ToString::to_string)),
        or_dash(job.creation_timestamp().map(|time| between(time.0, now))),
        status.message,
    ]
}

/// What one worker gets.
pub(super) fn gpus(spec: &GpuJobSpec) -> String {
    let part = spec.share.as_ref().and_then(|share| {
        let memory = share.memory.as_ref().map(|memory| memory.0.clone());
        memory
            .or(share.mig.clone())
            .or(share.fraction.map(|part| part.to_string()))
    });
    let claimed = spec.has_only_claims().then(|| "claim".into());
    part.or(claimed).unwrap_or_else(|| spec.gpus.to_string())
}

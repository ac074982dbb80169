//! `gpuctl submit`: makes a GpuJob of flags, and creates or prints it.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use gpu_types::{GpuJob, Phase};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{job_name, wait};
use crate::cluster::{self, Connection, Kind, object_name};
use crate::output::{self, BadUsage, Format};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("part").conflicts_with("gpus")))]
pub struct Arguments {
    /// The job's name [default: job- and five random characters]
    #[arg(value_parser = job_name)]
    name: Option<String>,
    /// What each worker runs [default: the image's entrypoint]
    #[arg(last = true)]
    command: Vec<String>,
    /// The workers' container image
    #[arg(long)]
    image: String,
    /// Set a variable in each worker; repeat for more
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = assignment)]
    env: Vec<(String, String)>,
    /// Label the job; repeat for more
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Mount a PersistentVolumeClaim in each worker; repeat for more
    #[arg(long, value_name = "CLAIM:/PATH", value_parser = mount)]
    volume: Vec<(String, String)>,
    /// Set the environment that this framework's launcher expects
    #[arg(long, value_enum, ignore_case = true)]
    framework: Option<Framework>,
    /// Print the job and create nothing; with =server the cluster checks it first
    #[arg(long, value_enum, num_args = 0..=1, require_equals = true, default_missing_value = "client", value_name = "WHERE")]
    dry_run: Option<DryRun>,
    /// Wait until the job has finished, and exit with 1 if it failed
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Stop waiting after this long; the job goes on
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = cluster::duration)]
    timeout: Option<Duration>,
    /// JSON and YAML give the object
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,

    /// Workers that start together [default: 1]
    #[arg(long, value_name = "N", help_heading = "Size")]
    workers: Option<u32>,
    /// Let the job run with as few workers as this
    #[arg(long, value_name = "N", help_heading = "Size")]
    min_workers: Option<u32>,
    /// Whole cards for each worker [default: 1]
    #[arg(long, value_name = "N", help_heading = "Size")]
    gpus: Option<u32>,
    /// Acceptable GPU types in order of preference, such as H200,H100
    #[arg(
        long,
        value_name = "TYPE",
        value_delimiter = ',',
        help_heading = "Size"
    )]
    gpu_type: Vec<String>,
    /// Part of a card with at least this memory, such as 10Gi
    #[arg(long, value_name = "QUANTITY", group = "part", help_heading = "Size")]
    gpu_memory: Option<String>,
    /// Part of a card, such as 0.25
    #[arg(long, value_name = "FRACTION", group = "part", value_parser = fraction, help_heading = "Size")]
    gpu_fraction: Option<f64>,
    /// A MIG instance, such as 1g.10gb
    #[arg(long, value_name = "PROFILE", group = "part", help_heading = "Size")]
    mig: Option<String>,
    /// For a part of a card, accept only MIG or a whole card
    #[arg(long, requires = "part", help_heading = "Size")]
    isolated: bool,
    /// CPUs that each worker requests
    #[arg(long, value_name = "QUANTITY", help_heading = "Size")]
    cpu: Option<String>,
    /// Memory that each worker requests, such as 64Gi
    #[arg(long, value_name = "QUANTITY", help_heading = "Size")]
    memory: Option<String>,

    /// The queue [default: the namespace's, or else default]
    #[arg(short, long, value_name = "NAME", help_heading = "Scheduling")]
    queue: Option<String>,
    /// Orders and preempts within the queue [default: that of the cluster's default PriorityClass, or 0]
    #[arg(
        long,
        value_name = "N",
        allow_negative_numbers = true,
        help_heading = "Scheduling"
    )]
    priority: Option<i32>,
    /// Whether it may be stopped to make room for another job [default: true]
    #[arg(long, value_name = "BOOL", help_heading = "Scheduling")]
    preemptible: Option<bool>,
    /// Fail an attempt after this long, such as 2h; a job with a limit can start sooner
    #[arg(long, value_name = "DURATION", help_heading = "Scheduling")]
    time_limit: Option<String>,
    /// How often it saves its work, such as 30m, which is the most that a preemption loses
    #[arg(long, value_name = "DURATION", help_heading = "Scheduling")]
    checkpoint_interval: Option<String>,
    /// Restarts of the gang after a worker has failed [default: 3]
    #[arg(long, value_name = "N", help_heading = "Scheduling")]
    max_restarts: Option<u32>,
    /// Delete the job this long after it has finished, such as 7d
    #[arg(long, value_name = "DURATION", help_heading = "Scheduling")]
    ttl: Option<String>,
    /// Keep all workers in one domain of this level, such as rack
    #[arg(long, value_name = "LEVEL", help_heading = "Scheduling")]
    topology_required: Option<String>,
    /// Span as few domains of this level as possible
    #[arg(long, value_name = "LEVEL", help_heading = "Scheduling")]
    topology_preferred: Option<String>,
    /// Give it an NVIDIA ComputeDomain of its own, in one NVLink clique
    #[arg(long, help_heading = "Scheduling")]
    compute_domain: bool,
    /// Create it suspended
    #[arg(long, help_heading = "Scheduling")]
    suspend: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRun {
    Client,
    Server,
}

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[value(rename_all = "lower")]
enum Framework {
    PyTorch,
    Jax,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write a name, = and a value"),
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = assignment(text)?;
    let plain = |c: char| c.is_ascii_alphanumeric();
    let is_word = |word: &str| {
        word.len() <= 63
            && word.starts_with(plain)
            && word.ends_with(plain)
            && word.chars().all(|c| plain(c) || "-_.".contains(c))
    };
    let is_key = match key.split_once('/') {
        Some((domain, name)) => object_name(domain).is_ok() && is_word(name),
        None => is_word(&key),
    };
    if is_key && (value.is_empty() || is_word(&value)) {
        return Ok((key, value));
    }
    Err(
        "a label's key, after any DOMAIN/, and its value have up to 63 letters, digits, '-', '_' and '.'",
    )
}

fn mount(text: &str) -> Result<(String, String), String> {
    match text.split_once(':') {
        Some((claim, path)) if path.starts_with('/') && !path.contains(':') => {
            Ok((object_name(claim)?, path.into()))
        }
        _ => Err("write a claim's name, : and an absolute path, as in data:/data".into()),
    }
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
    number.ok_or("write a number such as 0.25")
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let manifest = manifest(arguments, connection.namespace.as_deref());
    check(&manifest)
        .map_err(|problem| BadUsage(format!("the flags make no valid job: {problem}")))?;
    if arguments.dry_run == Some(DryRun::Client) {
        output::show(arguments.output, &manifest, |out| {
            output::yaml(out, &manifest)
        })?;
        return Ok(ExitCode::SUCCESS);
    }

    let cluster = connection.open()?;
    let dry_run = arguments.dry_run.is_some();
    let mut created = cluster.create(Kind::JOB, Some(cluster.namespace()), &manifest, dry_run)?;
    cluster::drop_managed_fields(&mut created);
    if dry_run {
        output::show(arguments.output, &created, |out| {
            output::yaml(out, &created)
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let job = GpuJob::deserialize(&created).context("the job was created, but cannot be read")?;
    let name = job.name_any();
    // With --wait, the one document to print is that of the finished job.
    if !arguments.wait || matches!(arguments.output, Format::Table | Format::Wide) {
        output::show(arguments.output, &created, |out| {
            writeln!(out, "gpujob/{name} created")
        })?;
    }
    if !arguments.wait {
        return Ok(ExitCode::SUCCESS);
    }

    let patience = arguments.timeout.unwrap_or(Duration::MAX);
    let waited = cluster.block_on(async {
        tokio::time::timeout(patience, wait::until_finished(&cluster, job)).await
    });
    let mut job = waited
        .map_err(|_| anyhow!("job {name} has not finished within --timeout; it goes on"))??;
    job.metadata.managed_fields = None;
    let status = super::status(&job);
    output::show(arguments.output, &job, |out| {
        writeln!(
            out,
            "gpujob/{name} {}",
            status.phase.to_string().to_lowercase()
        )
    })?;
    if status.phase == Phase::Failed {
        bail!("job {name} failed: {}", status.message);
    }
    Ok(ExitCode::SUCCESS)
}

fn check(manifest: &Value) -> anyhow::Result<()> {
    let mut job = GpuJob::deserialize(manifest)?;
    job.metadata.name.get_or_insert_with(|| "job".into());
    Ok(job.validate()?)
}

/// The job's manifest. It has only what the flags state, so that it is a good start for a file.
fn manifest(flags: &Arguments, namespace: Option<&str>) -> Value {
    let env = flags
        .env
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}));
    let labels = flags
        .label
        .iter()
        .map(|(key, value)| (key.clone(), json!(value)));
    let mut claims: Vec<_> = flags.volume.iter().map(|(claim, _)| claim).collect();
    // A pod that names one claim in two volumes never starts.
    claims.sort();
    claims.dedup();
    let volume_of = |claim| format!("volume-{}", claims.partition_point(|other| *other < claim));
    let volumes = claims.iter().map(
        |claim| json!({"name": volume_of(*claim), "persistentVolumeClaim": {"claimName": claim}}),
    );
    let mounts = flags
        .volume
        .iter()
        .map(|(claim, path)| json!({"name": volume_of(claim), "mountPath": path}));
    let template = json!({"spec": {
        "containers": [{"volumeMounts": Vec::from_iter(mounts)}],
        "volumes": Vec::from_iter(volumes),
    }});
    let mut job = json!({
        "apiVersion": Kind::JOB.api_version,
        "kind": Kind::JOB.kind,
        "metadata": {
            "name": flags.name,
            "generateName": flags.name.is_none().then_some("job-"),
            "namespace": namespace,
            "labels": Map::from_iter(labels),
        },
        "spec": {
            "image": flags.image,
            "command": flags.command,
            "env": Vec::from_iter(env),
            "resources": {"requests": {"cpu": flags.cpu, "memory": flags.memory}},
            "workers": flags.workers,
            "minWorkers": flags.min_workers,
            "gpus": flags.gpus,
            "gpuTypes": flags.gpu_type,
            "share": {
                "memory": flags.gpu_memory,
                "fraction": flags.gpu_fraction,
                "mig": flags.mig,
                "isolated": flags.isolated.then_some(true),
            },
            "topology": {"required": flags.topology_required, "preferred": flags.topology_preferred},
            "computeDomain": flags.compute_domain.then_some(true),
            "queue": flags.queue,
            "priority": flags.priority,
            "preemptible": flags.preemptible,
            "timeLimit": flags.time_limit,
            "checkpointInterval": flags.checkpoint_interval,
            "maxRestarts": flags.max_restarts,
            "suspend": flags.suspend.then_some(true),
            "ttlAfterFinished": flags.ttl,
            "framework": flags.framework,
            "template": (!flags.volume.is_empty()).then_some(template),
        },
    });
    prune(&mut job);
    job
}

/// Removes the fields that hold nothing, and says whether anything is left.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => {
            fields.retain(|_, field| prune(field));
            !fields.is_empty()
        }
        _ => true,
    }
}

//! `gpuctl shell`: a terminal in a running worker, or in a new job that lasts as long as the terminal.

mod session;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use gpu_scheduler::records::JobRecord;
use gpu_types::GpuJob;
use gpu_types::names::{HEARTBEAT_ANNOTATION, HEARTBEAT_TIMEOUT};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use serde::Deserialize;
use serde_json::{Value, json};

use super::submit::{self, JobFlags};
use super::{job_name, workers};
use crate::cluster::{Cluster, Connection, Kind};
use crate::output::{self, BadUsage};
use crate::signals;

/// Several heartbeats in a row may fail before the job is deleted.
const BETWEEN_HEARTBEATS: Duration = Duration::from_secs(HEARTBEAT_TIMEOUT.as_secs() / 6);

/// What a new job's workers do meanwhile. A shell that is process 1 ignores SIGTERM unless it has a trap.
const IDLE: &str = "trap 'exit 0' TERM; while :; do sleep 3600 & wait; done";

#[derive(clap::Args)]
pub struct Arguments {
    /// The job to enter or, with the flags of a new one, its name [default: shell- and five random characters]
    #[arg(value_parser = job_name)]
    job: Option<String>,
    /// What to run [default: bash, or else sh]
    #[arg(last = true)]
    command: Vec<String>,
    /// The worker to enter or, with --role NAME, its number in that role
    #[arg(short, long, value_name = "N", default_value_t)]
    rank: u32,
    /// Another container than the worker's, such as a sidecar
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    #[command(flatten)]
    new: JobFlags,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let role = arguments
        .new
        .lone_role()
        .filter(|_| arguments.job.is_some());
    if role.is_none() && arguments.new != JobFlags::default() {
        return in_new_job(arguments, connection);
    }
    let Some(name) = &arguments.job else {
        bail!(BadUsage(
            "name a job to enter, or ask for a new one with --image and --gpus".into()
        ));
    };
    let cluster = &connection.open()?;
    let job = super::get(cluster, name)?;
    let rank = role.map_or(Ok(arguments.rank), |it| rank_in(&job, it, arguments.rank))?;
    cluster.block_on(signals::until_ending(enter(cluster, &job, rank, arguments)))
}

/// The rank of a role's worker with this `number`.
fn rank_in(job: &GpuJob, role: &str, number: u32) -> anyhow::Result<u32> {
    let (name, size) = (job.name_any(), job.spec.total_workers());
    let at = job
        .spec
        .resolved_roles()
        .iter()
        .position(|it| it.name == role);
    let at =
        at.with_context(|| format!("job {name} has no role {role}: `describe` lists its roles"))?;
    let recorded = JobRecord::of(job).and_then(|it| it.ok()?.roles().cloned());
    let runs = recorded.unwrap_or_else(|| job.spec.role_runs(size));
    let rank = (0..size).find(|rank| runs.locate(*rank) == (at, number));
    rank.with_context(|| {
        format!("role {role} of job {name} has no worker {number}: they count from 0")
    })
}

async fn enter(
    cluster: &Cluster,
    job: &GpuJob,
    rank: u32,
    arguments: &Arguments,
) -> anyhow::Result<ExitCode> {
    let pod = workers::running(cluster, job, rank).await?;
    session::run(
        cluster,
        &pod,
        arguments.container.as_deref(),
        &arguments.command,
    )
    .await
}

fn in_new_job(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let idle = ["sh", "-c", IDLE].map(String::from);
    let mut draft = arguments
        .new
        .draft(arguments.job.as_deref(), "shell-", &idle, connection)?;
    if arguments.new.array.is_some() {
        bail!(BadUsage("a shell is one job: leave out --array".into()));
    }
    // A job's file gives the shell that job's pods, but not its name or its part in a sweep or a pipeline.
    json_patch::merge(&mut draft.manifest, &json!({"spec": {"array": null}}));
    if arguments.new.after.is_empty() {
        json_patch::merge(&mut draft.manifest, &json!({"spec": {"after": null}}));
    }
    if arguments.job.is_none() {
        json_patch::merge(
            &mut draft.manifest,
            &json!({"metadata": {"name": null, "generateName": "shell-"}}),
        );
    }
    // A restart would leave it running without its terminal.
    draft.manifest["spec"]["maxRestarts"] = json!(0);
    draft.manifest["metadata"]["annotations"][HEARTBEAT_ANNOTATION] = json!("0");
    let cluster = &draft.connection.open()?;
    submit::note_missing(cluster, &arguments.new);
    let created = submit::create(cluster, draft.manifest, draft.archive.as_ref())?;
    let job = GpuJob::deserialize(&created).context("the job was created, but cannot be read")?;
    let name = job.name_any();
    output::note(format_args!(
        "job {name} is created, and ends with this shell"
    ));

    let outcome = cluster.block_on(signals::until_ending(async {
        tokio::select! {
            outcome = enter(cluster, &job, arguments.rank, arguments) => outcome,
            never = beat(cluster, &job) => match never {},
        }
    }));
    match cluster.block_on(super::delete_exactly(cluster, &job)) {
        Err(failure) if !failure.is_missing() && !failure.is_conflict() => {
            output::note(format_args!(
                "the operator deletes job {name} within {}s, since this failed: {failure}",
                HEARTBEAT_TIMEOUT.as_secs()
            ))
        }
        _ => {}
    }
    outcome
}

/// Keeps the operator from deleting the job.
async fn beat(cluster: &Cluster, job: &GpuJob) -> std::convert::Infallible {
    let (request, mut count) = (
        Request::new(Kind::JOB.path(Some(cluster.namespace()))),
        0u64,
    );
    loop {
        tokio::time::sleep(BETWEEN_HEARTBEATS).await;
        count += 1;
        let annotations = json!({HEARTBEAT_ANNOTATION: count.to_string()});
        let patch =
            Patch::Merge(json!({"metadata": {"uid": job.uid(), "annotations": annotations}}));
        let patch = request.patch(&job.name_any(), &PatchParams::default(), &patch);
        _ = tokio::time::timeout(BETWEEN_HEARTBEATS, cluster.send::<Value>(Kind::JOB, patch)).await;
    }
}

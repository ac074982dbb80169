//! `gpuctl rerun`: submits a job again, with the code that it had.

use std::collections::{HashMap, HashSet};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use gpu_types::{Dependency, GpuJob, names};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::submit::{self, code::Archive};
use super::{about, each, selection::Selection, status};
use crate::cluster::{Cluster, Connection, Kind};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: Selection,
    /// Only what has failed: such jobs, and such indexes of a sweep
    #[arg(long)]
    failed: bool,
    /// Delete the finished job and take its name, so that jobs which wait for it go on
    #[arg(long)]
    replace: bool,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let cluster = &connection.open()?;
    // The name of each job's successor, or `None` if that could not be made.
    let mut successors = HashMap::new();
    each(dependencies_first(arguments.jobs.find(cluster)?), |job| {
        let job = job?;
        let name = job.name_any();
        let Some(mut manifest) = manifest(&job, arguments.failed) else {
            output::note(format_args!("nothing of job {name} has failed"));
            return Ok(());
        };
        successors.insert(name.clone(), None);
        let again = || {
            manifest["spec"]["after"] = json!(after(&job, &successors)?);
            let archive = Archive::of_job(cluster, &job)?;
            match arguments.replace {
                true => replace(cluster, &job, manifest, archive.as_ref()),
                false => submit::create(cluster, manifest, archive.as_ref()),
            }
        };
        let created = again().with_context(|| format!("cannot run job {name} again"))?;
        let created = created["metadata"]["name"].as_str().unwrap_or_default();
        successors.insert(name, Some(created.to_owned()));
        output::print(|out| writeln!(out, "gpujob/{created} created"))
    })
}

/// Puts each job behind those among them that it waits for.
fn dependencies_first(mut jobs: Vec<anyhow::Result<GpuJob>>) -> Vec<anyhow::Result<GpuJob>> {
    let mut ordered = Vec::new();
    while !jobs.is_empty() {
        let left = HashSet::<_>::from_iter(jobs.iter().flatten().map(ResourceExt::name_any));
        let waits = |job: &GpuJob| job.spec.after.iter().any(|it| left.contains(&it.job));
        let free = Vec::from_iter(jobs.extract_if(.., |it| !it.as_ref().is_ok_and(waits)));
        // Only jobs in or behind a circle are left if none is free.
        ordered.extend(if free.is_empty() {
            std::mem::take(&mut jobs)
        } else {
            free
        });
    }
    ordered
}

/// What a job's successor waits for: the successors of its dependencies, and the other dependencies that have not ended.
fn after(
    job: &GpuJob,
    successors: &HashMap<String, Option<String>>,
) -> anyhow::Result<Vec<Dependency>> {
    let (met, mut after) = (status(job).met_dependencies, Vec::new());
    for mut dependency in job.spec.after.clone() {
        match successors.get(&dependency.job) {
            Some(Some(successor)) => dependency.job = successor.clone(),
            Some(None) => bail!("it waits for {}, which was not run again", dependency.job),
            None if met.contains(&dependency.job) => continue,
            None => {}
        }
        after.push(dependency);
    }
    Ok(after)
}

/// The job as a new one with a name of its own. `None` if only what has `failed` is wanted, and nothing has.
fn manifest(job: &GpuJob, failed: bool) -> Option<Value> {
    let (mut spec, status) = (job.spec.clone(), status(job));
    match &mut spec.array {
        Some(array) if failed => array.indexes = status.array?.failed?,
        None if failed && status.phase != gpu_types::Phase::Failed => return None,
        _ => {}
    }
    spec.suspend = false;
    let (mut labels, mut annotations) = (job.labels().clone(), job.annotations().clone());
    labels.remove(names::SWEEP_LABEL);
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    let stem = job.metadata.generate_name.clone();
    Some(json!({
        "apiVersion": Kind::JOB.api_version,
        "kind": Kind::JOB.kind,
        "metadata": {
            "generateName": stem.unwrap_or_else(|| job.name_any() + "-"),
            "labels": labels,
            "annotations": annotations,
        },
        "spec": spec,
    }))
}

fn replace(
    cluster: &Cluster,
    old: &GpuJob,
    mut manifest: Value,
    archive: Option<&Archive>,
) -> anyhow::Result<Value> {
    let (name, namespace) = (old.name_any(), Some(cluster.namespace()));
    ensure!(
        status(old).phase.is_finished(),
        "it has not finished: delete it, or leave out --replace"
    );
    if let Some((sweep, _)) = old.sweep() {
        bail!("it is one of the sweep {sweep}: use --failed on that, or leave out --replace");
    }
    // What the server would refuse must not cost the old job.
    submit::sign(cluster, &mut manifest);
    cluster.create(Kind::JOB, namespace, &manifest, true)?;
    (cluster.delete(Kind::JOB, namespace, &name)).map_err(|it| about(cluster, &name, it))?;
    let mut named = manifest.clone();
    named["metadata"]["name"] = name.clone().into();
    named["metadata"]["generateName"] = Value::Null;
    submit::create(cluster, named, archive).or_else(|error| {
        output::note(format_args!("the name {name} cannot be had: {error:#}"));
        submit::create(cluster, manifest.take(), archive)
    })
}

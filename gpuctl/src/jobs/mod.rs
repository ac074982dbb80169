//! The commands that act on GpuJobs, and what they share in reading one.

pub mod change;
pub mod describe;
pub mod list;
pub mod logs;
pub mod port_forward;
pub mod rerun;
pub mod selection;
pub mod shell;
pub mod submit;
pub mod wait;
pub mod workers;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use gpu_types::{GpuJob, GpuJobStatus, names};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{DeleteParams, GetParams, ListParams, Preconditions};
use kube::{ResourceExt, core::Request};

use crate::cluster::{Cluster, Failure, Kind};
use crate::output;
use crate::workloads::Target;

/// How long a command that follows a job keeps retrying while the cluster fails.
const OUTAGE: Duration = Duration::from_secs(120);

/// A GpuJob's name, also as kubectl prints and takes it: `gj/train`.
pub fn job_name(text: &str) -> Result<String, String> {
    match Target::parse(text)? {
        Target::GpuJob(name) => Ok(name),
        Target::Other(named) => Err(format!(
            "this command works only on GpuJobs: use kubectl for {named}, or write a GpuJob's name alone"
        )),
    }
}

pub fn get(cluster: &Cluster, name: &str) -> anyhow::Result<GpuJob> {
    let job = cluster.get(Kind::JOB, Some(cluster.namespace()), name);
    job.map_err(|failure| about(cluster, name, failure))
}

fn about(cluster: &Cluster, name: &str, failure: Failure) -> anyhow::Error {
    if !failure.is_missing() {
        return failure.into();
    }
    anyhow!(
        "no job {name} in namespace {}: see `{} list -A`, and write other workloads as KIND/NAME",
        cluster.namespace(),
        crate::program()
    )
}

/// The job as it is now. `None` if it has been deleted, though another may have its name.
async fn current(cluster: &Cluster, job: &GpuJob) -> Result<Option<GpuJob>, Failure> {
    let request = Request::new(Kind::JOB.path(Some(cluster.namespace())));
    let request = request.get(&job.name_any(), &GetParams::default());
    match cluster.send::<GpuJob>(Kind::JOB, request).await {
        Err(failure) if failure.is_missing() => Ok(None),
        read => read.map(|now| Some(now).filter(|it| it.uid() == job.uid())),
    }
}

/// Deletes this job, and no other of its name.
async fn delete_exactly(cluster: &Cluster, job: &GpuJob) -> Result<(), Failure> {
    let only = Preconditions {
        uid: job.uid(),
        resource_version: None,
    };
    let request = Request::new(Kind::JOB.path(Some(cluster.namespace())));
    let request = request.delete(
        &job.name_any(),
        &DeleteParams::background().preconditions(only),
    );
    cluster
        .send::<serde_json::Value>(Kind::JOB, request)
        .await
        .map(drop)
}

/// Waits for a request to a pod's `subresource` that turns its connection into a stream.
async fn upgraded<T>(
    cluster: &Cluster,
    subresource: &str,
    answer: impl Future<Output = kube::Result<T>>,
) -> anyhow::Result<T> {
    use kube::{Error::UpgradeConnection, client::UpgradeConnectionError::ProtocolSwitch};

    let answer = cluster.ask(None, async {
        match answer.await {
            Err(UpgradeConnection(ProtocolSwitch(code))) => Ok(Err(code)),
            other => other.map(Ok),
        }
    });
    answer.await?.map_err(|code| match code.as_u16() {
        403 => anyhow!("you may not use pods/{subresource} in namespace {}; the role gpujob-user allows that", cluster.namespace()),
        _ => anyhow!("the cluster refuses pods/{subresource} with {code}: see whether the worker and its container run"),
    })
}

/// The jobs that a sweep has now, by index.
pub fn members(cluster: &Cluster, sweep: &GpuJob) -> Result<Vec<GpuJob>, Failure> {
    let of_sweep =
        ListParams::default().labels(&format!("{}={}", names::SWEEP_LABEL, sweep.label()));
    let listed = cluster.select(Kind::JOB, Some(cluster.namespace()), of_sweep);
    let mut members: Vec<GpuJob> = cluster.block_on(listed)?;
    members.retain(|it| it.sweep().map(|(_, uid)| uid) == sweep.uid().as_deref());
    members.sort_by_key(GpuJob::index);
    Ok(members)
}

/// Acts on each item. One that fails is reported, and does not stop the others.
pub fn each<T>(
    items: impl IntoIterator<Item = T>,
    mut act: impl FnMut(T) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for error in items.into_iter().filter_map(|it| act(it).err()) {
        output::error(&error);
        code = ExitCode::FAILURE;
    }
    Ok(code)
}

pub fn status(job: &GpuJob) -> GpuJobStatus {
    job.status.clone().unwrap_or_default()
}

pub fn condition<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// The time from `from` to `to` in at most two units, as in `3h20m`.
pub fn between(from: Timestamp, to: Timestamp) -> String {
    let seconds = to.duration_since(from).as_secs().max(0);
    let two = |large: i64, large_unit, small: i64, small_unit| match seconds % large / small {
        0 => format!("{}{large_unit}", seconds / large),
        rest => format!("{}{large_unit}{rest}{small_unit}", seconds / large),
    };
    match seconds {
        ..120 => format!("{seconds}s"),
        120..3600 => format!("{}m", seconds / 60),
        3600..172_800 => two(3600, 'h', 60, 'm'),
        _ => two(86_400, 'd', 3600, 'h'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_short_and_never_negative() {
        let cases = [
            (-5, "0s"),
            (119, "119s"),
            (600, "10m"),
            (3600, "1h"),
            (12_000, "3h20m"),
            (180_000, "2d2h"),
        ];
        for (seconds, text) in cases {
            assert_eq!(
                between(
                    Timestamp::UNIX_EPOCH,
                    Timestamp::from_second(seconds).unwrap()
                ),
                text
            );
        }
    }
}

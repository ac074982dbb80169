//! Prints each change of the jobs' status until nothing more will happen.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use gpu_types::{GpuJob, GpuJobStatus, Phase};
use reconcile_core::{Event, Informer, Key};
use tokio::time::{Instant, timeout};

/// Ends when all of `jobs` have finished, or when those left all wait and `patience` brings no news.
pub async fn follow(
    informer: &Informer<GpuJob>,
    jobs: &[Key],
    patience: Duration,
    out: &mut impl Write,
) -> io::Result<()> {
    let start = Instant::now();
    let several_namespaces = jobs
        .iter()
        .any(|job| job.namespace() != jobs[0].namespace());
    let name = |job: &Key| {
        if several_namespaces {
            job.to_string()
        } else {
            job.name().to_owned()
        }
    };
    let width = jobs
        .iter()
        .map(|job| name(job).len())
        .fold("JOB".len(), usize::max);
    if !jobs.is_empty() {
        writeln!(
            out,
            "{:>5}  {:width$}  {:9}  MESSAGE",
            "TIME", "JOB", "PHASE"
        )?;
    }

    let mut latest: HashMap<&Key, Option<GpuJobStatus>> =
        jobs.iter().map(|job| (job, None)).collect();
    let mut events = informer.subscribe();
    while !latest.values().all(|status| {
        status
            .as_ref()
            .is_some_and(|status| status.phase.is_finished())
    }) {
        let (key, status) = match timeout(patience, events.recv()).await {
            Ok(Some(Event::Added { key, new, .. } | Event::Updated { key, new, .. })) => {
                (key, new.status.clone())
            }
            Ok(Some(Event::Deleted { key, .. })) => {
                latest.remove(&key);
                continue;
            }
            Ok(None) => break,
            Err(_)
                if latest
                    .values()
                    .all(|status| status.as_ref().is_some_and(is_at_rest)) =>
            {
                break;
            }
            _ => continue,
        };
        if let (Some(shown), Some(status)) = (latest.get_mut(&key), status) {
            if shown
                .as_ref()
                .is_none_or(|shown| shown.message != status.message)
            {
                let seconds = start.elapsed().as_secs_f32();
                writeln!(
                    out,
                    "{seconds:4.1}s  {:width$}  {:9}  {}",
                    name(&key),
                    status.phase,
                    status.message
                )?;
            }
            *shown = Some(status);
        }
    }

    let count = |phase| {
        latest
            .values()
            .flatten()
            .filter(|status| status.phase == phase)
            .count()
    };
    writeln!(
        out,
        "\n{} succeeded, {} failed, {} still waiting.",
        count(Phase::Succeeded),
        count(Phase::Failed),
        count(Phase::Pending)
    )
}

/// Whether only someone else can move the job on. The simulated cluster provisions no volumes.
fn is_at_rest(status: &GpuJobStatus) -> bool {
    status.placement.is_none()
        || status
            .conditions
            .iter()
            .any(|condition| condition.reason == "WaitingForVolumes")
}

//! Tells a new leader's scheduler what earlier leaders recorded in the jobs.

use gpu_scheduler::{Gang, Placement};
use gpu_types::cluster::{Pod, PodPhase};
use gpu_types::{GpuJob, GpuJobSpec, Span};
use reconcile_core::Key;

use super::progress::Progress;
use super::record::Record;
use super::{owner_uid, progress, status};
use crate::board::{State, id_of};
use crate::caches::{Caches, job_of};

/// On every bound worker: its queue, for when it outlasts its job.
pub(super) const CHARGED_TO: &str = "gpucloud.dev/charged-to";

pub(crate) fn restore(board: &mut State, caches: &Caches) {
    let mut jobs = caches.jobs.list();
    jobs.sort_by_cached_key(|job| (job.metadata.creation_timestamp.clone(), Key::of(&**job)));
    let recorded = jobs
        .iter()
        .filter_map(|job| Some((job, recorded_gang(caches, job)?)));
    let (broken, sound): (Vec<_>, Vec<_>) = recorded.partition(|(_, found)| found.is_broken);
    for (job, found) in sound {
        board.restore_job(job, found.gang, &found.placement);
    }
    // Only now, so that their spares are not another job's places.
    for (job, found) in broken {
        board.restore_broken_job(job, found.gang, &found.placement);
    }
    charge_remains(board, caches);
    // Only now, since a hold names placed gangs.
    for job in &jobs {
        if let Some(text) = job.status.as_ref().and_then(|it| it.reservation.as_ref())
            && let Ok(gang) = Gang::from_job(id_of(job), job, None)
        {
            board.restore_waiting(gang, text);
        }
    }
}

/// Charges the workers that no restored placement accounts for: their job is gone, over, out of line
/// or about to replace them. Only those of a job whose record is damaged may go on running.
fn charge_remains(board: &mut State, caches: &Caches) {
    let is_damaged = |job: &GpuJob| {
        job.metadata.deletion_timestamp.is_none() && matches!(Record::of(job), Some(Err(_)))
    };
    for pod in caches.pods.list() {
        if let (Some(owner), Some(queue)) = (job_of(&pod), pod.annotations.get(CHARGED_TO))
            && board.view().admission(&owner.uid).is_none()
            && let Ok(job) = caches.jobs.get(&Key::new(&pod.namespace, &owner.name))
            && job.is_none_or(|job| id_of(&job) != owner.uid || !is_damaged(&job))
        {
            board.scheduler().report_stopping(&pod, queue);
        }
    }
}

/// The placement in a job's status, with the gang to check it for.
struct Recorded {
    gang: Gang,
    placement: Placement,
    /// Whether its attempt has ended, or will once the job is reconciled.
    is_broken: bool,
}

fn recorded_gang(caches: &Caches, job: &GpuJob) -> Option<Recorded> {
    let record = Record::of(job)?.ok()?;
    let is_edited = !record.is_for(&job.spec) || job.validate().is_err();
    let pods = caches.pods_of(&Key::of(job));
    let current = |pod: &&Pod| {
        owner_uid(pod) == id_of(job) && progress::attempt_of(pod) == Some(status::attempt(job))
    };
    let ranks = progress::by_rank(&record, pods.iter().map(|pod| &**pod).filter(current));
    let exists = |node: &str| caches.node_exists(node);
    let is_broken = record.ending.is_some()
        || matches!(
            progress::read(&record, &ranks, status::is_running(job), exists),
            Progress::Failed(_) | Progress::Disrupted(_) | Progress::Rejected(..)
        );
    let sample = ranks.iter().flatten().next().copied();
    // Stands in for the pods of finished workers that are gone, so that nothing is held for them.
    let finished = sample.cloned().map(|mut pod| {
        (pod.phase, pod.uid) = (PodPhase::Succeeded, String::new());
        pod
    });
    let all = (0..)
        .zip(ranks)
        .map(|(rank, pod)| pod.or(finished.as_ref().filter(|_| record.is_done(rank))));
    let gang = match all.collect::<Option<Vec<_>>>().filter(|_| !is_broken) {
        Some(all) if is_edited => Gang::from_job_pods(id_of(job), &stand_in(job, &record), &all),
        Some(all) => Gang::from_job_pods(id_of(job), job, &all),
        None if is_edited => return None,
        None => Gang::from_job(id_of(job), job, sample),
    };
    Some(Recorded {
        gang: gang.ok()?,
        placement: record.placement(),
        is_broken,
    })
}

/// A valid job for workers that were made from an earlier spec. They run on after an edit that cannot
/// be honoured, and must stay charged to their queue, within its time limit and preemptible.
fn stand_in(job: &GpuJob, record: &Record) -> GpuJob {
    let mut spec = GpuJobSpec::new("unknown");
    spec.workers = record.workers();
    spec.share = job.spec.share.clone().filter(|it| it.validate().is_ok());
    spec.priority = job.spec.priority;
    spec.preemptible = job.spec.preemptible;
    let is_sound = |limit: &Span| limit.get().is_ok_and(|it| !it.is_zero());
    spec.time_limit = job.spec.time_limit.clone().filter(is_sound);
    GpuJob {
        metadata: job.metadata.clone(),
        spec,
        status: None,
    }
}

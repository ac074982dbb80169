//! Makes jobs of the pods that name our scheduler and belong to no GpuJob.

use std::time::Duration;

use gpu_types::cluster::Pod;
use gpu_types::names::{
    GANG_BY_ANNOTATION, GANG_LABEL, GANG_SIZE_ANNOTATION, JOB_LABEL, SCHEDULER,
};

use super::{Reader, Refusal, snapshot};
use crate::pods::{Admitted, is_placeholder, job_of};
use crate::simulate::scenario::{Demand, Job, Past};
use crate::simulate::time::Time;

/// Whether the scheduler has a say in the pod's fate. Only a snapshot's bound pods can be evicted.
pub(super) fn is_member(reader: &Reader, pod: &Pod) -> bool {
    pod.scheduler_name == SCHEDULER
        && pod.labels.get(JOB_LABEL).is_none()
        && !is_placeholder(pod)
        && job_of(pod).is_none()
        && !(pod.has_ended() || pod.gated || pod.deletion_timestamp.is_some())
        && (pod.node_name.is_none() || reader.in_snapshot)
}

fn gang_of(pod: &Pod) -> Option<&str> {
    let label = pod.annotations.get(GANG_BY_ANNOTATION);
    pod.labels.get(label.unwrap_or(GANG_LABEL))
}

/// `script` has `submit-at`, `runs-for` and `stops-in`. Any pod may state them for its gang.
pub(super) fn add(reader: &mut Reader, mut pod: Pod, script: [Option<Time>; 3]) -> Refusal {
    let name = match gang_of(&pod) {
        Some(gang) => format!("gang/{gang}"),
        None => format!("pod/{}", pod.name),
    };
    let id = format!("{}/{name}", pod.namespace);
    let (at, stated) = reader
        .gangs
        .entry(id)
        .or_insert((reader.scenario.jobs.len(), script));
    for (stated, own) in stated.iter_mut().zip(script) {
        if own.is_some_and(|own| *stated.get_or_insert(own) != own) {
            return Err("another pod of its gang is scripted otherwise: make them agree".into());
        }
    }
    let (at, [submit_at, runs_for, stops_in]) = (*at, *stated);
    if at == reader.scenario.jobs.len() {
        reader.add_job(Job {
            namespace: pod.namespace.clone(),
            name,
            demand: Demand::Pods(Vec::new()),
            gpus: 0.0,
            submit_at: Time::ZERO,
            runs_for: None,
            stops_in: Time::ZERO,
            finished: false,
            past: reader
                .in_snapshot
                .then(|| past(reader.scenario.origin, &pod)),
        })?;
    }
    let job = &mut reader.scenario.jobs[at];
    (job.submit_at, job.runs_for) = (submit_at.unwrap_or_default(), runs_for);
    job.stops_in = stops_in.unwrap_or_default();
    job.past = job.past.take().filter(|_| submit_at.is_none());
    if pod.uid.is_empty() {
        pod.uid = format!("{}/{}", pod.namespace, pod.name);
    }
    if let Some(past) = job.past.as_mut().filter(|_| pod.node_name.is_some()) {
        past.pods.push(pod.clone());
    }
    if let Demand::Pods(pods) = &mut job.demand {
        pod.node_name = None;
        pods.push(pod);
    }
    Ok(())
}

fn past(origin: Duration, pod: &Pod) -> Box<Past> {
    let created = pod.creation_timestamp.map_or(origin, snapshot::since_epoch);
    let admitted = Admitted::of(pod);
    let started = admitted.as_ref().map(|one| Duration::from_secs(one.start));
    Box::new(Past {
        created: created.min(origin),
        started: started.unwrap_or(created).min(origin),
        queue: admitted.map(|one| one.queue),
        pods: Vec::new(),
    })
}

/// A gang that is partly bound is placed afresh, and one that still lacks pods is passed over.
pub(super) fn finish(reader: &mut Reader) {
    let mut incomplete = 0;
    reader.scenario.jobs.retain_mut(|job| {
        let Demand::Pods(pods) = &job.demand else {
            return true;
        };
        if let Some(past) = &mut job.past {
            if past.pods.len() == pods.len() {
                return true;
            }
            past.pods.clear();
        }
        let size = pods
            .iter()
            .find_map(|pod| pod.annotations.get(GANG_SIZE_ANNOTATION));
        let whole = match size {
            Some(size) => size.parse().is_ok_and(|size: usize| pods.len() >= size),
            None => pods.iter().all(|pod| gang_of(pod).is_none()),
        };
        incomplete += if whole { 0 } else { pods.len() };
        whole
    });
    for _ in 0..incomplete {
        reader.pass_over("Pod of a gang that lacks pods or a gang-size");
    }
}

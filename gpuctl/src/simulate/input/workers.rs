//! Finds the workers of the simulated GpuJobs among the bound pods.

use std::collections::{HashMap, HashSet};

use gpu_scheduler::workloads::job::{Job, owner_of};
use gpu_types::cluster::Pod;

use super::Reader;
use crate::simulate::scenario::Workload;

/// A snapshot's job with a whole attempt keeps its workers. Any other job is placed afresh, so its
/// workers are dropped, or it would count twice. Terminating pods stay until they are gone.
pub(super) fn assign(reader: &mut Reader) {
    let scenario = &mut reader.scenario;
    let ids = scenario.jobs.iter().map(|job| job.id());
    let jobs: HashMap<_, usize> = ids.zip(0..).collect();
    let mut workers = HashMap::<usize, Vec<Pod>>::new();
    for mut pod in std::mem::take(&mut scenario.pods) {
        let owner = owner_of(&pod).filter(|_| scenario.gone_at(&pod).is_none());
        let id = owner.map(|owner| format!("{}/{}", pod.namespace, owner.name));
        match (id.and_then(|id| jobs.get_key_value(&id)), &mut pod.owner) {
            (Some((id, job)), Some(owner)) => {
                // The scheduler knows a simulated job by this id.
                owner.uid.clone_from(id);
                workers.entry(*job).or_default().push(pod);
            }
            _ => scenario.pods.push(pod),
        }
    }

    let mut dropped = Vec::new();
    for (job, mut pods) in workers {
        let job = &mut scenario.jobs[job];
        if let (Workload::Manifest(manifest), Some(_)) = (&job.workload, job.created) {
            let (id, all) = (job.id(), Vec::from_iter(&pods));
            let ranks = Job::new(&id, manifest, &all).workers().into_iter();
            let whole: Option<Vec<_>> = ranks.map(Option::<&Pod>::cloned).collect();
            job.bound_pods = whole.unwrap_or_default();
        }
        let kept: HashSet<_> = job.bound_pods.iter().map(|pod| &pod.name).collect();
        dropped.extend(pods.extract_if(.., |pod| !kept.contains(&pod.name)));
    }
    let mut claims = HashSet::new();
    for pod in &dropped {
        claims.extend((pod.resource_claims.iter()).map(|name| (&*pod.namespace, &**name)));
        reader.pass_over("Pod of a simulated GpuJob");
    }
    (reader.scenario.resource_claims).retain(|it| !claims.contains(&(&it.namespace, &it.name)));
}

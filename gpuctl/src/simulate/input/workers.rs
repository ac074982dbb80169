//! Finds the workers of the simulated GpuJobs among the bound pods.

use std::collections::HashMap;

use gpu_scheduler::workloads::job::owner_of;

use super::Reader;
use crate::simulate::scenario::Job;

/// Gives each job its workers, so that a job that is placed afresh does not count twice. Terminating
/// workers serve no job, and keep their nodes until they are gone.
pub(super) fn assign(reader: &mut Reader) {
    let scenario = &mut reader.scenario;
    let jobs: HashMap<_, usize> = scenario.jobs.iter().map(Job::id).zip(0..).collect();
    for mut pod in std::mem::take(&mut scenario.pods) {
        let owner = owner_of(&pod).filter(|_| scenario.gone_at(&pod).is_none());
        let id = owner.map(|owner| format!("{}/{}", pod.namespace, owner.name));
        match (id.and_then(|id| jobs.get_key_value(&id)), &mut pod.owner) {
            (Some((id, job)), Some(owner)) => {
                // The scheduler knows a simulated job by this id.
                owner.uid.clone_from(id);
                scenario.jobs[*job].bound_pods.push(pod);
            }
            _ => scenario.pods.push(pod),
        }
    }
    let afresh = (scenario.jobs.iter()).filter(|job| job.running_gang().is_none());
    for _ in 0..afresh.map(|job| job.bound_pods.len()).sum() {
        reader.pass_over("Pod of a simulated GpuJob");
    }
}

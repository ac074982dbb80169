//! Lets the jobs of a sweep share one dry run.
//!
//! Workers are alike if they differ only in names, commands, arguments and the values of variables.
//! Admission seldom looks at those. Where it does, the real pods show it before any is bound.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use gpu_types::names::{ATTEMPT_LABEL, JOB_LABEL};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

const FRESH_FOR: Duration = Duration::from_secs(5);
const MAX_KEPT: usize = 64;

/// The labels that tell like workers apart.
const OWN_LABELS: [&str; 2] = [JOB_LABEL, ATTEMPT_LABEL];

/// What admission made of the first of some like workers. `None` if that holds for it alone.
type Answer = Arc<OnceCell<Option<Pod>>>;

#[derive(Default)]
pub(super) struct DryRunCache {
    hasher: RandomState,
    /// Oldest first.
    recent: Mutex<VecDeque<(Instant, u64, Answer)>>,
}

impl DryRunCache {
    /// What `ask` answers for `pod`, unless a like pod has just been admitted or is about to be.
    pub async fn or_ask<E, F>(&self, pod: &Pod, ask: impl Fn() -> F) -> Result<Pod, E>
    where
        F: Future<Output = Result<Pod, E>>,
    {
        let (answer, mut own) = (self.answer_for(pod), None);
        let first = answer.get_or_init(|| async {
            let admitted = own.insert(ask().await).as_ref().ok();
            admitted.filter(|pod| !selects_other_pods(pod)).cloned()
        });
        match (first.await, own) {
            (_, Some(own)) => own,
            (Some(admitted), None) => Ok(renamed(admitted.clone(), pod)),
            (None, None) => ask().await,
        }
    }

    fn answer_for(&self, pod: &Pod) -> Answer {
        let text = serde_json::to_vec(&anonymous(pod.clone())).unwrap_or_default();
        let (hash, mut recent) = (self.hasher.hash_one(text), self.recent.lock());
        recent.retain(|(asked, ..)| asked.elapsed() < FRESH_FOR);
        if let Some((.., answer)) = recent.iter().find(|(_, its, _)| *its == hash) {
            return answer.clone();
        }
        if recent.len() == MAX_KEPT {
            recent.pop_front();
        }
        let answer = Answer::default();
        recent.push_back((Instant::now(), hash, answer.clone()));
        answer
    }
}

fn anonymous(mut pod: Pod) -> Pod {
    (pod.metadata.name, pod.metadata.owner_references) = (None, None);
    pod.labels_mut()
        .retain(|key, _| !OWN_LABELS.contains(&key.as_str()));
    let spec = pod.spec.get_or_insert_default();
    (spec.hostname, spec.subdomain) = (None, None);
    let init = spec.init_containers.iter_mut().flatten();
    for container in spec.containers.iter_mut().chain(init) {
        (container.command, container.args) = (None, None);
        let variables = container.env.iter_mut().flatten();
        variables.for_each(|variable| variable.value = None);
    }
    pod
}

/// Through `matchLabelKeys`, the API server writes a pod's own labels into such constraints.
fn selects_other_pods(pod: &Pod) -> bool {
    pod.spec.iter().any(|spec| {
        let mut affinity = spec.affinity.iter();
        spec.topology_spread_constraints.is_some()
            || affinity.any(|it| it.pod_affinity.is_some() || it.pod_anti_affinity.is_some())
    })
}

fn renamed(mut admitted: Pod, after: &Pod) -> Pod {
    admitted.metadata.name.clone_from(&after.metadata.name);
    (admitted.metadata.owner_references).clone_from(&after.metadata.owner_references);
    let mut own = after.labels().clone();
    own.retain(|key, _| OWN_LABELS.contains(&key.as_str()));
    admitted.labels_mut().extend(own);
    admitted
}

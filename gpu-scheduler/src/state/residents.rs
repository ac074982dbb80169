//! Finds the pods and placed workers that inter-pod terms may select.

use std::collections::BTreeSet;

use gpu_types::cluster::PodTerm;

use super::State;
use crate::{
    cluster::anchor_label,
    nominations::Time,
    placement::Resident,
    running::{BoundPod, Who},
};

/// At least the residents that some of these terms select, each once. They must be indexed by the terms' labels.
pub fn candidates<'a>(state: &State, terms: impl Iterator<Item = &'a PodTerm>) -> Vec<Who> {
    let (running, labels) = (&state.running, terms.map(anchor_label));
    let with_label = |(key, value)| running.residents.with_label(key, value).cloned();
    let mut candidates: Vec<Who> = match labels.collect::<Option<BTreeSet<_>>>() {
        Some(labels) => labels.into_iter().flat_map(with_label).collect(),
        None => running.all_residents().map(|(_, who)| who).collect(),
    };
    candidates.sort();
    candidates.dedup();
    candidates
}

/// Shows `visit` a pod, or each worker of a gang that has no pod yet. Its rank label is right only if `by_rank`.
pub fn visit(state: &State, who: &Who, by_rank: bool, visit: &mut dyn FnMut(Resident)) {
    match who {
        Who::Pod(key) => {
            if let Some(pod) = state.running.pods.get(key)
                && let Some((host, _)) = pod.occupies
                && let Some((namespace, _)) = key.split_once('/')
            {
                let (labels, is_terminating) = (pod.labels.clone(), pod.is_terminating);
                visit(Resident {
                    host,
                    namespace,
                    labels,
                    is_terminating,
                });
            }
        }
        Who::Gang(id) => {
            let Some(assignment) = state.running.get(id).map(|it| &it.assignment) else {
                return;
            };
            let (gang, ranks) = (&assignment.gang, assignment.ranks.iter().enumerate());
            for (at, rank) in ranks.filter(|(_, rank)| rank.held().is_some()) {
                let (namespace, labels) = (&gang.demand.namespace, gang.labels(at, by_rank));
                visit(Resident {
                    host: rank.host,
                    namespace,
                    labels,
                    is_terminating: false,
                });
            }
        }
    }
}

/// Whether the ledger shows a resident gone, so that inter-pod terms are to overlook it too.
pub fn is_gone(state: &State, who: &Who) -> bool {
    let running = &state.running;
    let (id, rank) = match who {
        _ if state.outlook.time == Time::Now => return false,
        Who::Gang(id) => (id, 0),
        Who::Pod(key) => match running.pods.get(key).and_then(BoundPod::serves) {
            Some(worker) => (&worker.gang, worker.rank as u32),
            None => return running.leftovers.end(key, state.now).is_some(),
        },
    };
    running[id].stops_by(rank).is_some() || state.evicted.get(id).is_some_and(|from| rank >= *from)
}

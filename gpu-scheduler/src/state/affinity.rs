//! Gathers what a gang's inter-pod terms have to be judged against.

use std::collections::BTreeSet;

use gpu_types::cluster::PodTerm;

use super::State;
use crate::{
    cluster::{Cluster, anchor_label},
    model::{Gang, reads_rank},
    nominations::Time,
    placement::{Affinity, Preferred, Resident},
    running::{BoundPod, Who},
};

/// The inter-pod constraints on a gang, with the workers that they select. `None` if there are none.
pub fn of(state: &mut State, gang: &Gang) -> Option<Affinity> {
    let mut affinity = state.placer.affinity(gang, &state.cluster)?;
    visit_residents(state, gang.demand.terms(), |it, cluster| {
        affinity.observe(it, cluster)
    });
    Some(affinity)
}

/// The same of its preferences.
pub fn preferred(state: &mut State, gang: &Gang) -> Option<Preferred> {
    let mut preferred = state.placer.preferred(gang, &state.cluster)?;
    visit_residents(state, Preferred::terms(gang), |it, cluster| {
        preferred.observe(it, cluster)
    });
    Some(preferred)
}

/// Shows `visit` at least the residents that some of these terms select, each once.
fn visit_residents<'a>(
    state: &mut State,
    terms: impl Iterator<Item = &'a PodTerm> + Clone,
    mut visit: impl FnMut(Resident, &Cluster),
) {
    let labels: Option<BTreeSet<_>> = terms.clone().map(anchor_label).collect();
    for (key, _) in labels.iter().flatten() {
        state.running.index_residents_by(key);
    }
    let running = &state.running;
    let with_label = |(key, value)| running.residents.with_label(key, value).cloned();
    let mut candidates: Vec<Who> = match labels {
        Some(labels) => labels.into_iter().flat_map(with_label).collect(),
        None => running.all_residents().map(|(_, who)| who).collect(),
    };
    candidates.sort();
    candidates.dedup();
    let by_rank = terms.clone().any(reads_rank);
    let mut observe = |host, namespace, labels, is_terminating| {
        visit(
            Resident {
                host,
                namespace,
                labels,
                is_terminating,
            },
            &state.cluster,
        );
    };
    for who in candidates.iter().filter(|who| !is_gone(state, who)) {
        match who {
            Who::Pod(key) => {
                if let Some(pod) = running.pods.get(key)
                    && let Some((host, _)) = &pod.occupies
                    && let Some((namespace, _)) = key.split_once('/')
                {
                    observe(*host, namespace, pod.labels.clone(), pod.is_terminating);
                }
            }
            Who::Gang(id) => {
                let assignment = &running[id].assignment;
                let (gang, ranks) = (&assignment.gang, assignment.ranks.iter().enumerate());
                for (at, rank) in ranks.filter(|(_, rank)| rank.held().is_some()) {
                    observe(
                        rank.host,
                        &gang.demand.namespace,
                        gang.labels(at, by_rank),
                        false,
                    );
                }
            }
        }
    }
}

/// Whether the ledger shows a resident gone, so that inter-pod terms are to overlook it too.
fn is_gone(state: &State, who: &Who) -> bool {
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

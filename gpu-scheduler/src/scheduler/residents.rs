//! Finds the pods and held workers that a gang's inter-pod terms may select, without a scan.

use std::collections::BTreeSet;

use gpu_types::cluster::Labels;

use super::{Scheduler, State, holds::Hold, pods::PodKey};
use crate::{
    Gang, GangId, Map,
    cluster::{Anchor, anchor, anchor_label},
    placement::{Affinity, Resident},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Pod(PodKey),
    /// The held ranks of a placed gang.
    Gang(GangId),
}

/// Residents by label, but only for the label keys that some term has selected by. So a cluster
/// without inter-pod terms pays nothing.
#[derive(Default)]
pub struct Residents {
    keys: Vec<String>,
    by_label: Map<Anchor, BTreeSet<Who>>,
}

impl Residents {
    pub fn track(&mut self, labels: &Labels, present: bool, who: impl Fn() -> Who) {
        for key in &self.keys {
            let Some(label) = labels.get(key).map(|value| anchor(key, value)) else {
                continue;
            };
            let residents = self.by_label.entry(label).or_default();
            if present {
                residents.insert(who());
            } else {
                residents.remove(&who());
            }
            if residents.is_empty() {
                self.by_label.remove(&label);
            }
        }
    }

    pub fn track_gang(&mut self, gang: &Gang, present: bool) {
        for labels in gang.distinct_labels() {
            self.track(labels, present, || Who::Gang(gang.id.clone()));
        }
    }
}

impl Scheduler {
    /// The inter-pod constraints on a gang. `None` if there are none.
    pub(super) fn affinity(&mut self, gang: &Gang) -> Option<Affinity> {
        let mut affinity = Affinity::new(gang, &self.cluster)?;
        let labels: Option<Vec<_>> = gang.demand.terms().map(anchor_label).collect();
        let mut candidates: Vec<Who> = match labels {
            Some(labels) => {
                labels.iter().for_each(|(key, _)| self.index_by(key));
                let labels = labels.iter().map(|(key, value)| anchor(key, value));
                let found = labels.filter_map(|label| self.residents.by_label.get(&label));
                found.flatten().cloned().collect()
            }
            None => {
                let pods = self.pods.by_key.keys().cloned().map(Who::Pod);
                let gangs = self.gangs.keys().cloned().map(Who::Gang);
                pods.chain(gangs).collect()
            }
        };
        candidates.retain(|who| !self.is_lifted(who));
        let by_rank = gang.demand.terms().any(crate::model::reads_rank);
        let mut observe = |resident| affinity.observe(resident, &self.cluster);
        for who in &candidates {
            match who {
                Who::Pod(key) => self.pods.resident(key).into_iter().for_each(&mut observe),
                Who::Gang(id) => {
                    if let State::Placed(hold) = &self.gangs[id].state {
                        held(hold, by_rank).for_each(&mut observe);
                    }
                }
            }
        }
        Some(affinity)
    }

    fn index_by(&mut self, key: &str) {
        if self.residents.keys.iter().any(|known| known == key) {
            return;
        }
        let keys = vec![key.into()];
        let by_label = std::mem::take(&mut self.residents.by_label);
        let mut adding = Residents { keys, by_label };
        for (key, pod) in &self.pods.by_key {
            adding.track(&pod.labels, true, || Who::Pod(key.clone()));
        }
        for entry in self.gangs.values() {
            if let State::Placed(hold) = &entry.state {
                adding.track_gang(&hold.gang, true);
            }
        }
        self.residents.keys.append(&mut adding.keys);
        self.residents.by_label = adding.by_label;
    }
}

fn held(hold: &Hold, by_rank: bool) -> impl Iterator<Item = Resident<'_>> {
    let ranks = hold.ranks.iter().enumerate();
    let held = ranks.filter(|(_, rank)| rank.held(&hold.choice).is_some());
    held.map(move |(at, rank)| Resident {
        host: rank.host,
        namespace: &hold.gang.demand.namespace,
        labels: hold.gang.labels(at, by_rank),
    })
}

//! Finds the pods and assigned workers that have a label, without a scan.

use std::collections::BTreeSet;

use gpu_types::cluster::Labels;

use super::pods::PodKey;
use crate::{
    Map,
    cluster::{Anchor, anchor},
    model::GangId,
    set_presence,
};

/// Something on a node that inter-pod terms can select.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Pod(PodKey),
    /// The ranks of a placed gang that have no bound pod.
    Gang(GangId),
}

/// Residents by label, but only for the label keys that some term has selected by. So a cluster
/// without inter-pod terms pays nothing.
#[derive(Default, PartialEq)]
pub struct Residents {
    keys: Vec<String>,
    by_label: Map<Anchor, BTreeSet<Who>>,
}

impl Residents {
    /// An index of `all` by the given label keys.
    pub fn of<'a>(keys: Vec<String>, all: impl Iterator<Item = (&'a Labels, Who)>) -> Self {
        let by_label = Map::default();
        let mut residents = Self { keys, by_label };
        all.for_each(|(labels, who)| residents.track(labels, true, || who.clone()));
        residents
    }

    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// Adds an index by other keys.
    pub fn merge(&mut self, other: Self) {
        self.keys.extend(other.keys);
        for (label, residents) in other.by_label {
            self.by_label.entry(label).or_default().extend(residents);
        }
    }

    pub fn with_label(&self, key: &str, value: &str) -> impl Iterator<Item = &Who> {
        self.by_label.get(&anchor(key, value)).into_iter().flatten()
    }

    pub fn track(&mut self, labels: &Labels, present: bool, who: impl Fn() -> Who) {
        for key in &self.keys {
            let Some(label) = labels.get(key).map(|value| anchor(key, value)) else {
                continue;
            };
            let residents = self.by_label.entry(label).or_default();
            set_presence(residents, who(), present);
            if residents.is_empty() {
                self.by_label.remove(&label);
            }
        }
    }
}

//! Topology spread constraints with `DoNotSchedule`, followed as a gang's workers are placed.

use gpu_types::cluster::{Constraints, PodTerm};

use super::label_domains::{LabelDomains, Tally};
use crate::cluster::{HostId, Ledger};

/// One constraint, with the pods that it has counted.
#[derive(Clone)]
pub struct Skew {
    pub tally: Tally,
    max: u32,
    min_domains: u32,
}

impl Skew {
    pub fn all(
        constraints: &Constraints,
        domains: &mut LabelDomains,
        ledger: &Ledger,
    ) -> Vec<Self> {
        let Constraints { spread, node, .. } = constraints;
        let all = spread.iter().map(|it| Self {
            tally: domains.for_spread(it, spread, node, ledger),
            max: it.max_skew,
            min_domains: it.min_domains,
        });
        all.collect()
    }

    pub fn term(&self) -> &PodTerm {
        &self.tally.term
    }

    /// A test of whether a host's domain may have so many `more` pods.
    pub fn test(&self, more: u32) -> impl Fn(HostId) -> bool {
        let counts = self.tally.counts();
        let least = counts
            .iter()
            .min()
            .filter(|_| counts.len() >= self.min_domains as usize);
        let most = least.unwrap_or(&0).saturating_add(self.max);
        move |host| {
            self.tally
                .at(host)
                .is_some_and(|count| count + more <= most)
        }
    }

    /// Such as "topology spread over zone, with maxSkew 1".
    pub fn words(&self) -> String {
        let (key, domains) = (&self.term().topology_key, self.tally.counts().len());
        let mut words = format!("topology spread over {key}, with maxSkew {}", self.max);
        if domains < self.min_domains as usize {
            words += &format!(" and only {domains} of its {} minDomains", self.min_domains);
        }
        words
    }
}

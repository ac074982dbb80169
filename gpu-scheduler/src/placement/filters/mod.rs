//! The constraints that decide how many workers a node takes.
//!
//! To add one, define a [`filter::Filter`] in a new file and name it in [`list`]. Inter-pod affinity
//! depends on where a gang's other workers go, so the searches follow it through an [`Affinity`].

mod filter;
mod gpus;
mod health;
mod host_ports;
mod list;
mod node_class;
mod node_selector;
mod pod_affinity;
mod resources;
mod taints;
mod topology_labels;
mod volumes;

use std::sync::Arc;

use filter::{Candidate, Case, Example};
use gpu_types::GpuJobSpec;
pub use list::{GONE, OTHER_GPUS, OUT_OF_REACH, Obstacle, SHORT_OF_GPUS, Slots};
pub use node_selector::selects;
pub use pod_affinity::{Affinity, Likeness, Resident, terms_select};
pub use taints::SUSPECT_TAINT;

use super::fit::{Fit, Rules, RulesId, When};
use crate::{
    Map,
    cluster::{Cluster, HostId, Ledger, same},
};

/// Every change to a node is judged by all cached rules, so their number is bounded.
const MAX_RULES: usize = 1024;

/// What limits a node that takes some workers, or what keeps it from taking any.
pub type Verdict = Result<Obstacle, Obstacle>;

/// Runs the filters, and caches what they say of each Node object for each distinct [`Rules`].
#[derive(Default)]
pub struct Filters {
    ids: Map<Arc<Rules>, RulesId>,
    cached: Vec<Cached>,
}

struct Cached {
    rules: Arc<Rules>,
    /// By host.
    verdicts: Vec<Result<(), Obstacle>>,
}

fn judge(rules: &Rules, host: HostId, ledger: &Ledger) -> Result<(), Obstacle> {
    list::judge(rules, ledger.node(host).ok_or(GONE)?)
}

impl Filters {
    /// Whether it is time to start afresh, which invalidates every [`RulesId`].
    pub fn is_full(&self) -> bool {
        self.cached.len() >= MAX_RULES
    }

    pub fn intern(&mut self, rules: Rules, ledger: &Ledger) -> RulesId {
        *self.ids.entry(Arc::new(rules)).or_insert_with_key(|rules| {
            let verdicts = (0..ledger.id_limit()).map(|host| judge(rules, host, ledger));
            let (rules, verdicts) = (rules.clone(), verdicts.collect());
            self.cached.push(Cached { rules, verdicts });
            self.cached.len() as RulesId - 1
        })
    }

    /// Judges a node again after it changed.
    pub fn update(&mut self, host: HostId, ledger: &Ledger) {
        for Cached { rules, verdicts } in &mut self.cached {
            verdicts.resize(ledger.id_limit() as usize, Err(GONE));
            verdicts[host as usize] = judge(rules, host, ledger);
        }
    }

    /// What the filters say of the host's Node object, whatever runs there.
    #[inline]
    pub fn verdict(&self, rules: RulesId, host: HostId) -> Result<(), Obstacle> {
        let known = self.cached[rules as usize].verdicts.get(host as usize);
        known.copied().unwrap_or(Err(GONE))
    }

    pub fn on<'a>(&'a self, cluster: &'a Cluster) -> Nodes<'a> {
        let filters = self;
        Nodes { filters, cluster }
    }

    pub fn check_invariants(&self, ledger: &Ledger) -> Result<(), String> {
        for (rules, id) in &self.ids {
            for host in 0..ledger.id_limit() {
                let fresh = judge(rules, host, ledger);
                same("a cached verdict", self.verdict(*id, host), fresh)?;
            }
        }
        Ok(())
    }
}

/// A cluster's nodes as the filters see them, which is what every search asks.
#[derive(Clone, Copy)]
pub struct Nodes<'a> {
    pub filters: &'a Filters,
    pub cluster: &'a Cluster,
}

impl<'a> Nodes<'a> {
    /// Whether the host takes one worker now.
    pub fn accepts(self, fit: &Fit, host: HostId) -> bool {
        self.count(1, fit, host, When::Now).is_ok()
    }

    /// How many workers the host takes.
    pub fn slots(self, fit: &Fit, host: HostId, when: When) -> Result<Slots, Obstacle> {
        self.count(GpuJobSpec::MAX_WORKERS.into(), fit, host, when)
    }

    // Inlined, so that `accepts` is compiled for one worker and divides nothing.
    #[inline(always)]
    fn count(self, most: u64, fit: &Fit, id: HostId, when: When) -> Result<Slots, Obstacle> {
        let (ledger, now) = (&self.cluster.ledger, when == When::Now);
        let host = ledger.host(id);
        let candidate = Candidate {
            fit,
            need: &fit.need,
            host,
            room: if now { ledger.room(id) } else { &host.capacity },
            now,
            cluster: self.cluster,
        };
        list::count(&candidate, most, || self.filters.verdict(fit.rules, id))
    }

    /// Words that follow "3 nodes" or "is".
    pub fn words(self, verdict: Verdict, fit: &'a Fit, when: When, example: Example<'a>) -> String {
        let (Ok(obstacle) | Err(obstacle)) = verdict;
        (obstacle.filter().words)(&Case {
            fit,
            rules: &self.filters.cached[fit.rules as usize].rules,
            when,
            is_limit: verdict.is_ok(),
            cause: obstacle.1,
            example,
            cluster: self.cluster,
        })
    }
}

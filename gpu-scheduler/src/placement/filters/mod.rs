//! The constraints that decide how many workers a node takes.
//!
//! To add one, implement [`filter::Filter`] in a new file and name it in [`list`]. Inter-pod affinity
//! depends on where a gang's other workers go, so the searches follow it through an [`Affinity`].

mod filter;
mod gpus;
mod health;
mod host_ports;
mod list;
mod node_selector;
mod pod_affinity;
mod resources;
mod taints;
mod topology_labels;
mod volumes;

use std::sync::Arc;

use filter::{Candidate, Case};
use gpu_types::{GpuJobSpec, cluster::Node};
use list::Listed;
pub use list::{Obstacle, Slots};
pub use node_selector::selects;
pub use pod_affinity::{Affinity, Likeness, Resident, terms_select};
pub use taints::SUSPECT_TAINT;

use super::fit::{Fit, Rules, RulesId, When};
use crate::{
    Map,
    cluster::{Cluster, HostId, Ledger, same},
};

pub const SHORT_OF_GPUS: Obstacle = gpus::Gpus::OBSTACLE;
pub const OTHER_GPUS: Obstacle = gpus::GpuProduct::OBSTACLE;
pub const GONE: Obstacle = health::Exists::OBSTACLE;
pub const OUT_OF_REACH: Obstacle = volumes::VolumeReach::OBSTACLE;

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
            let verdicts = (0..ledger.id_limit())
                .map(|host| judge(rules, host, ledger))
                .collect();
            self.cached.push(Cached {
                rules: rules.clone(),
                verdicts,
            });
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

    /// Whether the host takes one worker now.
    pub fn accepts(&self, fit: &Fit, host: HostId, cluster: &Cluster) -> bool {
        self.count(1, fit, host, When::Now, cluster).is_ok()
    }

    /// How many workers the host takes.
    pub fn slots(
        &self,
        fit: &Fit,
        host: HostId,
        when: When,
        cluster: &Cluster,
    ) -> Result<Slots, Obstacle> {
        self.count(GpuJobSpec::MAX_WORKERS.into(), fit, host, when, cluster)
    }

    // Inlined, so that `accepts` is compiled for one worker and divides nothing.
    #[inline(always)]
    fn count(
        &self,
        most: u64,
        fit: &Fit,
        id: HostId,
        when: When,
        cluster: &Cluster,
    ) -> Result<Slots, Obstacle> {
        let (host, need, now) = (cluster.ledger.host(id), &fit.need, when == When::Now);
        let room = if now {
            cluster.ledger.room(id)
        } else {
            &host.capacity
        };
        list::count(
            &Candidate {
                fit,
                need,
                host,
                room,
                now,
                cluster,
            },
            most,
            || self.verdict(fit.rules, id),
        )
    }

    /// Words that follow "3 nodes" or "is". `example` finds a node that has the obstacle.
    pub fn words<'a>(
        &'a self,
        verdict: Verdict,
        fit: &'a Fit,
        when: When,
        example: &'a dyn Fn() -> Option<&'a Node>,
        cluster: &'a Cluster,
    ) -> String {
        let (Ok(obstacle) | Err(obstacle)) = verdict;
        let (rules, cause) = (&*self.cached[fit.rules as usize].rules, obstacle.1);
        obstacle.words(
            verdict.is_ok(),
            &Case {
                fit,
                rules,
                when,
                cause,
                example,
                cluster,
            },
        )
    }

    pub fn check_invariants(&self, ledger: &Ledger) -> Result<(), String> {
        for (rules, id) in &self.ids {
            for host in 0..ledger.id_limit() {
                same(
                    "a cached verdict",
                    self.verdict(*id, host),
                    judge(rules, host, ledger),
                )?;
            }
        }
        Ok(())
    }
}

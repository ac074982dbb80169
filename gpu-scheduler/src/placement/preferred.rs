//! Ranks nodes by a gang's preferred affinity and soft spread, and by other pods' preferences about it.

use std::sync::Arc;

use super::filters::{LabelDomains, Resident, Tally, selects_pod};
use crate::{
    cluster::{Cluster, HostId},
    model::Gang,
};

/// The score of the best node in each kind of preference. That of the worst is 0.
const FULL_SCORE: f64 = 1e6;

/// The preferences of one set of workers.
#[derive(Clone, Default)]
struct Own {
    /// By host.
    nodes: Option<Arc<[i32]>>,
    pods: Vec<Tally>,
    spread: Vec<Tally>,
    is_default_spread: bool,
}

#[derive(Clone)]
pub struct Preferred {
    gang: Gang,
    sets: Vec<Own>,
    /// Other pods' preferred terms that select a worker, each counting the pods that have it.
    facing: Vec<Tally>,
}

impl Preferred {
    /// `None` if no preference touches the gang. The residents that its own terms select
    /// have yet to be [observed](Self::observe).
    pub fn new(gang: &Gang, domains: &mut LabelDomains, cluster: &Cluster) -> Option<Self> {
        let (ledger, sets, mut facing) = (&cluster.ledger, &gang.demand.sets, Vec::new());
        for (term, owners) in ledger.preferences.candidates(gang.distinct_labels()) {
            if (gang.distinct_labels())
                .any(|it| selects_pod(term, it, &gang.demand.namespace, cluster))
            {
                let mut tally = domains.for_term(term, ledger);
                owners
                    .iter()
                    .for_each(|(host, pods)| tally.add(*host, *pods));
                facing.push(tally);
            }
        }
        if facing.is_empty() && sets.iter().all(|it| it.constraints.preferences.is_none()) {
            return None;
        }
        let sets = sets.iter().map(|set| {
            let (it, rules) = (set.constraints.preferences.as_ref()?, &set.constraints.node);
            let beside = if it.is_default_spread {
                &[][..]
            } else {
                &it.spread
            };
            Some(Own {
                nodes: (!it.nodes.is_empty()).then(|| domains.weights(&it.nodes, ledger)),
                pods: it
                    .pods
                    .iter()
                    .map(|it| domains.for_term(it, ledger))
                    .collect(),
                spread: it
                    .spread
                    .iter()
                    .map(|it| domains.for_spread(it, beside, rules, ledger))
                    .collect(),
                is_default_spread: it.is_default_spread,
            })
        });
        let sets = sets.map(Option::unwrap_or_default).collect();
        Some(Self {
            gang: gang.clone(),
            sets,
            facing,
        })
    }

    /// Counts a pod that is there already towards the preferred inter-pod terms.
    pub fn observe(&mut self, it: Resident, cluster: &Cluster) {
        for tally in self.sets.iter_mut().flat_map(|set| &mut set.pods) {
            tally.add(
                it.host,
                selects_pod(&tally.term, &it.labels, it.namespace, cluster).into(),
            );
        }
    }

    /// The tallies of its spread constraints, for the caller to count the present pods into.
    pub fn tallies(&mut self) -> impl Iterator<Item = &mut Tally> {
        self.sets.iter_mut().flat_map(|set| &mut set.spread)
    }

    /// Records that a rank goes to a host.
    pub fn place(&mut self, rank: usize, host: HostId, cluster: &Cluster) {
        let (labels, namespace) = (self.gang.labels(rank, false), &self.gang.demand.namespace);
        for tally in
            (self.sets.iter_mut()).flat_map(|set| set.pods.iter_mut().chain(&mut set.spread))
        {
            tally.add(
                host,
                selects_pod(&tally.term, &labels, namespace, cluster).into(),
            );
        }
    }

    /// Whether [`place`](Self::place) can change a score.
    pub fn counts_pods(&self) -> bool {
        self.sets
            .iter()
            .any(|it| it.pods.len() + it.spread.len() > 0)
    }

    /// Whether a set has several kinds of preference. Otherwise the order of two hosts does not depend on
    /// which others are scored with them.
    pub fn mixes_kinds(&self, set: usize) -> bool {
        let own = &self.sets[set];
        let kinds = [
            own.nodes.is_some(),
            own.pods.len() + self.facing.len() > 0,
            !own.spread.is_empty(),
        ];
        kinds.into_iter().filter(|it| *it).count() > 1
    }

    /// The score of each of these hosts for the next worker of a set. The highest is the best.
    pub fn scores(&self, set: usize, hosts: &[HostId]) -> Vec<u32> {
        let (own, mut scores) = (&self.sets[set], vec![0; hosts.len()]);
        if let Some(weights) = &own.nodes {
            let merits = hosts.iter().map(|host| weights[*host as usize].into());
            add_scaled(&mut scores, &Vec::from_iter(merits));
        }
        if own.pods.len() + self.facing.len() > 0 {
            let terms = own.pods.iter().chain(&self.facing);
            let terms = terms.map(|it| (it, it.term.weight.into()));
            add_scaled(&mut scores, &weighted_counts(terms, hosts, 0.0));
        }
        if !own.spread.is_empty() {
            // As in kube-scheduler, a pod counts for more in a key that has more domains.
            let terms = (own.spread.iter()).map(|it| (it, -(it.counts().len() as f64 + 2.0).ln()));
            let outside = if own.is_default_spread { 0.0 } else { f64::NAN };
            add_scaled(&mut scores, &weighted_counts(terms, hosts, outside));
        }
        scores
    }
}

/// For each host, the sum of its domains' counts, each times its weight. A host that is in none of a
/// tally's domains counts as `outside`.
fn weighted_counts<'a>(
    tallies: impl Iterator<Item = (&'a Tally, f64)>,
    hosts: &[HostId],
    outside: f64,
) -> Vec<f64> {
    let mut sums = vec![0.0; hosts.len()];
    for (tally, weight) in tallies {
        for (sum, host) in sums.iter_mut().zip(hosts) {
            *sum += weight * tally.at(*host).map_or(outside, f64::from);
        }
    }
    sums
}

/// Adds each host's merit, scaled so that the best has the full score. A merit of NaN is the worst.
fn add_scaled(scores: &mut [u32], merits: &[f64]) {
    let (mut least, mut most) = (f64::MAX, f64::MIN);
    for &merit in merits {
        least = if merit < least { merit } else { least };
        most = if merit > most { merit } else { most };
    }
    let least = least - f64::from(u8::from(merits.iter().any(|it| it.is_nan())));
    if most > least {
        let scale = FULL_SCORE / (most - least);
        for (score, merit) in scores.iter_mut().zip(merits) {
            // NaN converts to 0.
            *score += ((merit - least) * scale + 0.5) as u32;
        }
    }
}

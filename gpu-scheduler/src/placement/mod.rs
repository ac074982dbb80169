//! Where the workers of a gang go in a cluster, or why nowhere. Nothing here takes any room.
//!
//! A [`Request`] says what a gang's workers need in this cluster. The `filters` say how many of them a
//! node takes, the `scores` rank the nodes that take any, and `search` places the whole gang.

mod check;
mod filters;
mod fit;
mod products;
mod request;
mod scores;
mod search;
#[cfg(test)]
mod tests;

pub use check::ephemeral_claims;
use filters::Filters;
pub use filters::{Affinity, Likeness, Resident, SUSPECT_TAINT, selects, terms_select};
pub use fit::{Choice, Fit, When};
use gpu_types::{TopologyLevel, cluster::Node};
pub use request::Request;
use scores::Scores;
pub use search::{Plan, beside::Whereabouts};
use search::{Search, beside::Beside, explain};

use crate::{
    cluster::{Cluster, HostId},
    model::{Demand, Gang, Reason, ReasonKind},
    txn::Reversible,
};

/// Why [`Placer::find`] found no place.
pub enum Failure {
    /// The exact search found no room. [`Placer::explain`] has the numbers.
    NoRoom,
    /// The reason applies to every gang with this demand.
    Shared(Reason),
    /// The reason applies to the gangs with this demand whose pods have these labels.
    Affinity(Likeness, Reason),
}

/// Answers questions about placement. All that it keeps is caches.
#[derive(Default)]
pub struct Placer {
    filters: Filters,
    search: Search,
    scores: Scores,
    epoch: u64,
}

impl Placer {
    /// Rises whenever every [`Request`] and [`Fit`] goes stale.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Raises the epoch.
    pub fn invalidate(&mut self) {
        self.epoch += 1;
    }

    /// Empties the filter cache if it is full. A [`Fit`] from before must then not be used.
    pub fn trim(&mut self) {
        if self.filters.is_full() {
            self.filters = Filters::default();
            self.search.indexes.clear();
            self.invalidate();
        }
    }

    /// Tells the scores of a new gang, so that they leave room for its like.
    pub fn observe(&mut self, demand: &Demand) {
        self.scores.all_mut().for_each(|it| it.observe(demand));
    }

    /// Must follow every change to the cluster's storage.
    pub fn volumes_changed(&mut self) {
        self.search.indexes.forget_volumes();
    }

    /// Adds, updates or removes the node of a host.
    pub fn set_node(&mut self, cluster: &mut Cluster, host: HostId, new: Option<&Node>) {
        let (ledger, topology) = (&mut cluster.ledger, &mut cluster.topology);
        let old = ledger.node(host);
        let mut stale = topology.replace_node(old, new);
        let stays = new.is_none_or(|new| old.is_some_and(|old| topology.same_place(old, new)));
        if stale || !stays {
            self.search.indexes.clear();
        }
        for score in self.scores.all_mut() {
            stale |= score.replace_node(old, new);
        }

        let offered = ledger.catalog.offered();
        ledger.set_node(host, new);
        self.filters.update(host, ledger);
        if stale || offered != ledger.catalog.offered() {
            self.invalidate();
        }
    }

    /// Sets the declared topology levels. Without any, well-known node labels are used.
    pub fn set_topology(&mut self, cluster: &mut Cluster, levels: Option<&[TopologyLevel]>) {
        if cluster.topology.declare(levels) {
            self.search.indexes.clear();
            self.invalidate();
        }
    }

    /// Translates a demand into this cluster's GPU products and topology levels.
    pub fn request(&mut self, demand: &Demand, cluster: &mut Cluster) -> Result<Request, Reason> {
        Request::new(demand, &self.scores, cluster, &mut self.filters)
    }

    /// Whether the host takes one worker now.
    pub fn accepts(&self, fit: &Fit, host: HostId, cluster: &Cluster) -> bool {
        self.filters.accepts(fit, host, cluster)
    }

    /// How many workers the host takes.
    pub fn slots(&self, fit: &Fit, host: HostId, when: When, cluster: &Cluster) -> u64 {
        let slots = self.filters.slots(fit, host, when, cluster);
        slots.map_or(0, |slots| slots.count)
    }

    /// How many workers the host would take if its pods left. None if it takes no new pods now.
    pub fn slots_if_empty(&self, fit: &Fit, host: HostId, cluster: &Cluster) -> u64 {
        let verdict = self.filters.verdict(fit.rules, host);
        verdict.map_or(0, |()| self.slots(fit, host, When::Idle, cluster))
    }

    /// A place for every worker. The cluster is left as it was.
    pub fn find<'a>(
        &mut self,
        gang: &Gang,
        request: &'a Request,
        affinity: Option<&Affinity>,
        cluster: &mut Cluster,
    ) -> Result<Plan<'a>, Failure> {
        let (demand, search, filters) = (&gang.demand, &mut self.search, &self.filters);
        let exact = (demand.sets.len() == 1).then(|| {
            self.scores
                .all_mut()
                .for_each(|it| it.prepare(&cluster.ledger));
            search
                .like_workers(demand, request, &self.scores, cluster, filters)
                .ok_or(Failure::NoRoom)
        });
        let exact = exact.transpose()?;
        let plan = exact.filter(|plan| affinity.is_none_or(|it| it.allows(&plan.hosts, cluster)));
        let plan = plan.or_else(|| search.stepwise(gang, request, affinity, cluster, filters));
        plan.ok_or_else(|| match affinity {
            _ if demand.sets.len() > 1 && self.explain(demand, request, cluster).is_some() => {
                Failure::NoRoom
            }
            None => Failure::Shared(search_limit(demand)),
            Some(affinity) => {
                let reason = explain::affinity(demand, request, affinity, cluster, &self.filters);
                Failure::Affinity(affinity.likeness(), reason)
            }
        })
    }

    /// Whether each set of workers fits by itself. Exact for one set without inter-pod constraints.
    pub fn has_room(
        &mut self,
        demand: &Demand,
        request: &Request,
        when: When,
        cluster: &Cluster,
    ) -> bool {
        self.search
            .has_room(demand, request, when, cluster, &self.filters)
    }

    /// Why some set of workers does not fit even by itself.
    pub fn explain(
        &mut self,
        demand: &Demand,
        request: &Request,
        cluster: &Cluster,
    ) -> Option<Reason> {
        let (indexes, filters) = (&mut self.search.indexes, &self.filters);
        let explain = |set| explain::shortfall(indexes, demand, set, request, cluster, filters);
        let reasons = (0..demand.sets.len()).filter_map(explain);
        reasons.min_by_key(|reason| !reason.kind().is_permanent())
    }

    /// The hosts of each domain that the gang could be confined to.
    pub fn domains(&mut self, request: &Request, cluster: &Cluster) -> Vec<Vec<HostId>> {
        let (tree, _) = self.search.indexes.get(request.span, cluster);
        let level = request.span.required;
        let hosts = |domain| tree.hosts(level, domain).to_vec();
        (0..tree.width(level)).map(hosts).collect()
    }

    /// The names of the nodes that would take the gang's first worker now, in order.
    pub fn accepting_nodes(
        &self,
        request: &Request,
        affinity: Option<&Affinity>,
        cluster: &Cluster,
    ) -> Vec<String> {
        let allows = affinity.map(|it| it.test(0, 0, cluster));
        let accepting = cluster.ledger.nodes().filter(|(host, node)| {
            let mut choices = request.choices();
            choices.any(|choice| self.accepts(&choice[0], *host, cluster))
                && allows.iter().all(|allows| allows(node))
        });
        let mut names: Vec<_> = accepting.map(|(_, node)| node.name.clone()).collect();
        names.sort();
        names
    }

    /// Whether these ranks fit these hosts now, each beside those before it. `claimed` says whether
    /// a rank's GPUs are taken already by its ResourceClaim.
    pub fn check(
        &self,
        gang: &Gang,
        choice: &Choice,
        ranks: &[(usize, HostId)],
        claimed: impl Fn(usize) -> bool,
        affinity: Option<Affinity>,
        cluster: &mut Cluster,
    ) -> Result<(), Reason> {
        check::check(
            gang,
            choice,
            ranks,
            claimed,
            affinity,
            cluster,
            &self.filters,
        )
    }

    /// Places a gang's missing ranks beside those that it keeps. Returns the host of each rank, but
    /// for the segments that could not be completed, or `None` if no rank is kept.
    pub fn beside(
        &mut self,
        demand: &Demand,
        ranks: &[Whereabouts],
        request: &Request,
        choice: &Choice,
        affinity: Option<Affinity>,
        cluster: &mut Cluster,
    ) -> Option<Vec<Option<HostId>>> {
        let beside = Beside {
            sets: demand.set_of_each_rank().collect(),
            choice,
            tree: self.search.indexes.get(request.span, cluster).0,
            filters: &self.filters,
            affinity,
            txn: cluster.begin(),
            hosts: vec![None; ranks.len()],
        };
        beside.search(ranks, request.span)
    }

    /// Recomputes every cache that claims to be current. The error names the first that differs.
    pub fn check_invariants(&self, cluster: &Cluster) -> Result<(), String> {
        let (ledger, Search { buckets, indexes }) = (&cluster.ledger, &self.search);
        self.filters.check_invariants(ledger)?;
        self.scores
            .all()
            .try_for_each(|it| it.check_invariants(ledger))?;
        buckets.check_invariants(ledger)?;
        indexes.check_invariants(cluster, &self.filters)
    }
}

/// The reason for a gang of unlike workers that the bounded search could not place.
pub fn search_limit(demand: &Demand) -> Reason {
    let message = format!(
        "its {} workers are not all alike, and a bounded search found no place for them together",
        demand.workers()
    );
    Reason::new(ReasonKind::SearchLimit, message)
}

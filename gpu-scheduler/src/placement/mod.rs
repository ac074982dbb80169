//! Where the workers of a gang go in a cluster, or why nowhere. Nothing here takes any room.

mod check;
mod fit;
mod packing;
mod search;

pub use check::ephemeral_claims;
use fit::Filters;
pub use fit::{
    Affinity, Choice, Fit, Likeness, Request, Resident, SUSPECT_TAINT, When, selects, terms_select,
};
use gpu_types::{
    TopologyLevel,
    cluster::{Effect, Node},
};
pub use search::{Plan, Whereabouts};
use search::{Search, explain_affinity};

use crate::{
    cluster::{Cluster, HostId},
    model::{Demand, Gang, Reason, ReasonKind},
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
    /// How many nodes have a `PreferNoSchedule` taint.
    reluctant_nodes: usize,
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

    /// Counts a new gang in the mix of arrivals that packing leaves room for.
    pub fn observe(&mut self, demand: &Demand) {
        self.search.packer.observe(demand);
    }

    /// Must follow every change to the cluster's storage.
    pub fn volumes_changed(&mut self) {
        self.search.indexes.forget_volumes();
    }

    /// Adds, updates or removes the node of a host.
    pub fn set_node(&mut self, cluster: &mut Cluster, host: HostId, new: Option<&Node>) {
        let Cluster {
            ledger, topology, ..
        } = cluster;
        let old = ledger.node(host);
        let mut stale = topology.replace_node(old, new);
        let stays = new.is_none_or(|new| old.is_some_and(|old| topology.same_place(old, new)));
        if stale || !stays {
            self.search.indexes.clear();
        }
        let any_reluctant = self.reluctant_nodes > 0;
        self.reluctant_nodes = self.reluctant_nodes + reluctant(new) - reluctant(old);
        stale |= any_reluctant != (self.reluctant_nodes > 0);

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
        Request::new(demand, self.reluctant_nodes > 0, cluster, &mut self.filters)
    }

    /// Whether the host takes one worker now.
    pub fn accepts(&self, fit: &Fit, host: HostId, cluster: &Cluster) -> bool {
        fit.accepts(host, cluster, &self.filters)
    }

    /// How many workers the host takes.
    pub fn slots(&self, fit: &Fit, host: HostId, when: When, cluster: &Cluster) -> u64 {
        let slots = fit.slots(host, when, cluster, &self.filters);
        slots.map_or(0, |slots| slots.count)
    }

    /// How many workers the host would take if its pods left. None if it takes no new pods now.
    pub fn slots_if_empty(&self, fit: &Fit, host: HostId, cluster: &Cluster) -> u64 {
        let verdict = self.filters.get(fit.filter).verdict(host);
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
        let exact = (demand.sets.len() == 1)
            .then(|| search.like_workers(demand, request, cluster, filters));
        let exact = exact.map(|plan| plan.ok_or(Failure::NoRoom)).transpose()?;
        let plan = exact.filter(|plan| affinity.is_none_or(|it| it.allows(&plan.hosts, cluster)));
        let plan = plan.or_else(|| search.stepwise(gang, request, affinity, cluster, filters));
        plan.ok_or_else(|| match affinity {
            _ if demand.sets.len() > 1 && self.explain(demand, request, cluster).is_some() => {
                Failure::NoRoom
            }
            None => Failure::Shared(search_limit(demand)),
            Some(affinity) => {
                let reason = explain_affinity(demand, request, affinity, cluster, &self.filters);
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
        let explain = |set| {
            self.search
                .explain(demand, set, request, cluster, &self.filters)
        };
        let reasons = (0..demand.sets.len()).filter_map(explain);
        reasons.min_by_key(|reason| !reason.kind().is_permanent())
    }

    /// The hosts of each domain that the gang could be confined to.
    pub fn domains(&mut self, request: &Request, cluster: &Cluster) -> Vec<Vec<HostId>> {
        self.search.domains(request, cluster)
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
        self.search.beside(
            ranks,
            (demand, request, choice),
            affinity,
            cluster,
            &self.filters,
        )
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

fn reluctant(node: Option<&Node>) -> usize {
    let mut taints = node.iter().flat_map(|node| &node.taints);
    taints.any(|t| t.effect == Effect::PreferNoSchedule).into()
}

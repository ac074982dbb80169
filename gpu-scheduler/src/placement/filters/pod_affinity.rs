//! Required inter-pod affinity, anti-affinity and spread, followed as a gang's workers are placed.

use std::collections::BTreeSet;

use gpu_types::cluster::{Labels, Node, PodTerm};

use super::{
    filter::Filter,
    label_domains::{LabelDomains, Tally},
    spread::Skew,
};
use crate::{
    Set,
    cluster::{Cluster, HostId},
    model::{Demand, Gang, reads_rank},
};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// The most common anti-affinity, as far as a node can be judged by itself.
pub const ONE_PER_HOST: Filter = Filter {
    slots: |on, most| {
        let is_named = || {
            on.host
                .node
                .iter()
                .any(|it| it.labels.get(HOSTNAME).is_some())
        };
        if on.fit.one_per_host && is_named() {
            1
        } else {
            most
        }
    },
    words: |_| "limited to one worker by its anti-affinity".into(),
    ..Filter::TEMPORARY
};

/// Whether the only inter-pod term of a gang keeps its workers on different hosts.
pub fn only_keeps_apart(gang: &Gang, cluster: &Cluster) -> bool {
    let constraints = &gang.demand.sets[0].constraints;
    let ([term], []) = (&*constraints.anti_affinity, &*constraints.affinity) else {
        return false;
    };
    let is_selected = |labels| selects(term, labels, &gang.demand.namespace, cluster);
    term.topology_key == HOSTNAME && !reads_rank(term) && gang.distinct_labels().all(is_selected)
}

/// A pod that occupies a node, or a placed worker that has no pod yet.
pub struct Resident<'a> {
    pub host: HostId,
    pub namespace: &'a str,
    pub labels: Labels,
    /// Spread does not count a pod that is being deleted.
    pub is_terminating: bool,
}

/// A term, and the values of its topology key where it has found a pod.
#[derive(Clone)]
struct TermDomains {
    term: PodTerm,
    values: Set<String>,
}

impl TermDomains {
    fn new(term: &PodTerm) -> Self {
        let (term, values) = (term.clone(), Set::default());
        Self { term, values }
    }

    fn mark(&mut self, node: &Node) {
        if let Some(value) = node.labels.get(&self.term.topology_key) {
            self.values.insert(value.into());
        }
    }

    /// `None` if the node lacks the topology key.
    fn covers(&self, node: &Node) -> Option<bool> {
        let value = node.labels.get(&self.term.topology_key)?;
        Some(self.values.contains(value))
    }
}

/// The terms of one set of workers, each marking where the pods are that it selects.
#[derive(Clone)]
struct OwnTerms {
    /// As in kube-scheduler, a pod counts for these only if all of them select it.
    affinity: Vec<TermDomains>,
    anti_affinity: Vec<TermDomains>,
    /// Where the `anti_affinity` terms are in [`Affinity::owners`].
    owners: std::ops::Range<usize>,
    spread: Vec<Skew>,
}

#[derive(Clone)]
pub struct Affinity {
    gang: Gang,
    sets: Vec<OwnTerms>,
    /// Anti-affinity terms that may select a worker, each marking where its owners are.
    owners: Vec<TermDomains>,
    /// Whether some term tells the gang's ranks apart.
    by_rank: bool,
}

/// The labels that inter-pod terms read. Gangs with the same demand and likeness fit the same nodes.
pub type Likeness = Vec<(String, Option<String>)>;

impl Affinity {
    /// `None` if no inter-pod constraint touches the gang. The residents that its own terms select
    /// have yet to be [observed](Self::observe).
    pub fn new(gang: &Gang, domains: &mut LabelDomains, cluster: &Cluster) -> Option<Self> {
        let namespace = &gang.demand.namespace;
        let may_select = |term: &PodTerm| {
            let mut labels = gang.distinct_labels();
            reads_rank(term) || labels.any(|labels| selects(term, labels, namespace, cluster))
        };
        let mut owners = Vec::new();
        let index = &cluster.ledger.anti_affinity;
        let facing = index.candidates(gang.distinct_labels());
        for (term, hosts) in facing.filter(|(term, _)| may_select(term)) {
            let mut it = TermDomains::new(term);
            let nodes = hosts.keys().filter_map(|host| cluster.ledger.node(*host));
            nodes.for_each(|node| it.mark(node));
            owners.push(it);
        }
        if owners.is_empty() && gang.demand.terms().next().is_none() {
            return None;
        }
        let unmarked = |terms: &[PodTerm]| Vec::from_iter(terms.iter().map(TermDomains::new));
        let sets = gang.demand.sets.iter().map(|set| {
            let start = owners.len();
            owners.extend(unmarked(&set.constraints.anti_affinity));
            OwnTerms {
                affinity: unmarked(&set.constraints.affinity),
                anti_affinity: unmarked(&set.constraints.anti_affinity),
                owners: start..owners.len(),
                spread: Skew::all(&set.constraints, domains, &cluster.ledger),
            }
        });
        let sets = sets.collect();
        let terms = owners.iter().map(|it| &it.term);
        let by_rank = terms.chain(gang.demand.terms()).any(reads_rank);
        Some(Self {
            by_rank,
            gang: gang.clone(),
            sets,
            owners,
        })
    }

    pub fn observe(&mut self, resident: Resident, cluster: &Cluster) {
        if let Some(node) = cluster.ledger.node(resident.host) {
            self.mark(&resident.labels, resident.namespace, node, cluster);
        }
    }

    /// The tallies of its spread constraints, for the caller to count the present pods into.
    pub fn tallies(&mut self) -> impl Iterator<Item = &mut Tally> {
        let all = self.sets.iter_mut().flat_map(|set| &mut set.spread);
        all.map(|it| &mut it.tally)
    }

    pub fn likeness(&self) -> Likeness {
        let mut distinct = self.gang.distinct_labels();
        let (Some(labels), None, []) = (distinct.next(), distinct.next(), self.gang.members())
        else {
            return vec![(self.gang.id.to_string(), None)];
        };
        let terms = self.owners.iter().map(|it| &it.term);
        let terms = terms.chain(self.gang.demand.terms());
        let keys = BTreeSet::from_iter(terms.flat_map(PodTerm::label_keys));
        let label = |key: &str| (key.into(), labels.get(key).map(String::from));
        keys.into_iter().map(label).collect()
    }

    fn mark(&mut self, labels: &Labels, namespace: &str, node: &Node, cluster: &Cluster) {
        let selected = |it: &TermDomains| selects(&it.term, labels, namespace, cluster);
        for set in &mut self.sets {
            if set.affinity.iter().all(selected) {
                set.affinity.iter_mut().for_each(|it| it.mark(node));
            }
            let anti_affinity = set.anti_affinity.iter_mut().filter(|it| selected(it));
            anti_affinity.for_each(|it| it.mark(node));
        }
    }

    fn count(&mut self, labels: &Labels, namespace: &str, host: HostId, cluster: &Cluster) {
        for it in self.sets.iter_mut().flat_map(|set| &mut set.spread) {
            it.tally
                .add(host, selects(it.term(), labels, namespace, cluster).into());
        }
    }

    /// The spread constraints of all sets.
    pub fn spread(&self) -> impl Iterator<Item = &Skew> {
        self.sets.iter().flat_map(|set| &set.spread)
    }

    /// A test of hosts for the worker `rank` of `set`, beside the workers placed so far.
    pub fn test(&self, set: usize, rank: usize, cluster: &Cluster) -> impl Fn(HostId) -> bool {
        let (terms, spread) = (
            self.test_terms(set, rank, cluster),
            self.test_spread(set, rank, cluster),
        );
        move |host| spread(host).is_none() && terms(host)
    }

    /// The same for spread alone. It gives a constraint that refuses the host.
    pub fn test_spread<'a>(
        &'a self,
        set: usize,
        rank: usize,
        cluster: &Cluster,
    ) -> impl Fn(HostId) -> Option<&'a Skew> + use<'a> {
        let (spread, namespace) = (&self.sets[set].spread, &self.gang.demand.namespace);
        let counts = |it: &Skew| {
            selects(
                it.term(),
                &self.gang.labels(rank, self.by_rank),
                namespace,
                cluster,
            )
        };
        let tests = Vec::from_iter(spread.iter().map(|it| (it, it.test(counts(it).into()))));
        move |host| tests.iter().find(|(_, test)| !test(host)).map(|it| it.0)
    }

    /// Whether a set's spread holds on the hosts that its workers have been placed on, in whichever order.
    pub fn is_spread(&self, set: usize, hosts: &[HostId]) -> bool {
        (self.sets[set].spread.iter()).all(|it| hosts.iter().copied().all(it.test(0)))
    }

    /// A [test](Self::test) for affinity and anti-affinity alone.
    pub fn test_terms(
        &self,
        set: usize,
        rank: usize,
        cluster: &Cluster,
    ) -> impl Fn(HostId) -> bool {
        let (own, namespace) = (&self.sets[set], &self.gang.demand.namespace);
        let labels = self.gang.labels(rank, self.by_rank);
        let selected = |it: &TermDomains| selects(&it.term, &labels, namespace, cluster);
        let repelling = self.owners.iter().filter(|it| selected(it));
        let avoided = Vec::from_iter(repelling.chain(&own.anti_affinity));
        // The first pod of a group with affinity to itself may go anywhere that has the keys.
        let is_unmet = |it: &TermDomains| it.values.is_empty() && selected(it);
        let first = own.affinity.iter().all(is_unmet);
        move |host| {
            cluster.ledger.node(host).is_some_and(|node| {
                let reached = |it: &TermDomains| it.covers(node).is_some_and(|is| is || first);
                own.affinity.iter().all(reached)
                    && avoided.iter().all(|it| it.covers(node) != Some(true))
            })
        }
    }

    /// Records that the worker `rank` of `set` goes to `host`.
    pub fn place(&mut self, set: usize, rank: usize, host: HostId, cluster: &Cluster) {
        if let Some(node) = cluster.ledger.node(host) {
            let labels = self.gang.labels(rank, self.by_rank);
            let demand = self.gang.demand.clone();
            self.mark(&labels, &demand.namespace, node, cluster);
            self.count(&labels, &demand.namespace, host, cluster);
            let own = &mut self.owners[self.sets[set].owners.clone()];
            own.iter_mut().for_each(|it| it.mark(node));
        }
    }

    /// Whether a gang of like workers may have its ranks on these hosts.
    pub fn allows(&self, hosts: &[HostId], cluster: &Cluster) -> bool {
        let mut growing = self.clone();
        hosts.iter().enumerate().all(|(rank, &host)| {
            let allowed = growing.test_terms(0, rank, cluster)(host);
            growing.place(0, rank, host, cluster);
            allowed
        }) && growing.is_spread(0, hosts)
    }

    /// The node labels in which the gang's workers must all differ.
    pub fn keys_apart<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a str> {
        let (labels, namespace) = (self.gang.labels(0, false), &self.gang.demand.namespace);
        let is_own =
            move |it: &&PodTerm| !reads_rank(it) && selects(it, &labels, namespace, cluster);
        let anti_affinity = self.sets.iter().flat_map(|set| &set.anti_affinity);
        let own = anti_affinity.map(|it| &it.term).filter(is_own);
        own.map(|term| &*term.topology_key)
    }

    /// The node's values for the keys within which workers must stay together.
    pub fn affinity_domain<'a>(&self, node: &'a Node) -> Vec<Option<&'a str>> {
        let affinity = self.sets.iter().flat_map(|set| &set.affinity);
        Vec::from_iter(affinity.map(|it| node.labels.get(&it.term.topology_key)))
    }
}

/// Whether any of a gang's own terms may select a pod with these labels.
pub fn terms_select(demand: &Demand, labels: &Labels, namespace: &str, cluster: &Cluster) -> bool {
    let mut terms = demand.terms();
    terms.any(|term| reads_rank(term) || selects(term, labels, namespace, cluster))
}

/// Whether a term selects a pod with these labels.
pub fn selects(term: &PodTerm, labels: &Labels, namespace: &str, cluster: &Cluster) -> bool {
    match cluster.namespaces.get(namespace) {
        Some(namespace_labels) => term.selects(labels, namespace, namespace_labels),
        None => term.selects(labels, namespace, &Labels::default()),
    }
}

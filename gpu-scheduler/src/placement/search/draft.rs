//! A gang that is placed rank by rank in a transaction, each rank beside those before it.

use std::ops::Range;

use crate::{
    cluster::{Change, Cluster, HostId, Need},
    model::Demand,
    placement::{
        filters::{Affinity, Filters, Nodes},
        fit::{Choice, Fit},
    },
    txn::{Reversible, Savepoint, Txn},
};

/// The room that it takes is given back when it is dropped.
pub struct Draft<'a> {
    /// The set of each rank.
    pub sets: Vec<usize>,
    pub choice: &'a Choice,
    pub affinity: Option<Affinity>,
    /// The host of each rank so far.
    pub hosts: Vec<Option<HostId>>,
    /// How many more times it may ask whether a host takes a rank.
    pub budget: usize,
    filters: &'a Filters,
    txn: Txn<'a, Cluster>,
}

impl<'a> Draft<'a> {
    pub fn new(
        demand: &Demand,
        choice: &'a Choice,
        affinity: Option<Affinity>,
        filters: &'a Filters,
        cluster: &'a mut Cluster,
    ) -> Self {
        Self {
            sets: demand.set_of_each_rank().collect(),
            choice,
            affinity,
            hosts: vec![None; demand.workers() as usize],
            budget: usize::MAX,
            filters,
            txn: cluster.begin(),
        }
    }

    /// The nodes, with the ranks so far on them.
    pub fn nodes(&self) -> Nodes<'_> {
        self.filters.on(&self.txn)
    }

    pub fn fit(&self, rank: usize) -> &'a Fit {
        &self.choice[self.sets[rank]]
    }

    /// A test of whether inter-pod constraints allow a rank on a host, and the workers that share its claims.
    pub fn allows(&self, rank: usize) -> impl Fn(HostId) -> bool {
        let affinity = self.affinity.as_ref();
        let test = affinity.map(|it| it.test(self.sets[rank], rank, &self.txn));
        let users = &self.txn.ledger.wish_users;
        let sharers = Vec::from_iter(
            self.fit(rank)
                .need
                .shared_claims()
                .filter_map(|it| users.get(it)),
        );
        move |host| {
            sharers.iter().all(|on| on.contains_key(&host))
                && test.as_ref().is_none_or(|test| test(host))
        }
    }

    /// Puts a rank on a host where its room is taken already.
    pub fn assign(&mut self, rank: usize, host: HostId) {
        self.hosts[rank] = Some(host);
        if let Some(affinity) = &mut self.affinity {
            affinity.place(self.sets[rank], rank, host, &self.txn);
        }
    }

    /// Puts a rank on a host and takes its room, whether or not it fits.
    pub fn take(&mut self, rank: usize, host: HostId, need: &Need) {
        self.txn.make(Change::take(host, need, &self.txn));
        self.assign(rank, host);
    }

    /// Puts a rank on the first of `hosts` that takes it, and returns that host's index.
    pub fn place(&mut self, rank: usize, hosts: &[HostId]) -> Option<usize> {
        let (fit, nodes, allows) = (self.fit(rank), self.nodes(), self.allows(rank));
        let takes = move |&host: &HostId| nodes.accepts(fit, host) && allows(host);
        let found = hosts.iter().take(self.budget).position(takes);
        let asked = found.map_or(hosts.len(), |at| at + 1);
        self.budget = self.budget.saturating_sub(asked);
        self.take(rank, hosts[found?], &fit.need);
        found
    }

    /// Puts each of `ranks` on the first of `hosts` that takes it, or else none of them.
    pub fn fill(&mut self, ranks: &[usize], hosts: &[HostId]) -> bool {
        self.all_or_none(ranks, |draft| {
            let mut from = 0;
            for (at, &rank) in ranks.iter().enumerate() {
                // A host that refused one rank refuses the next of the same set.
                if at > 0 && draft.sets[ranks[at - 1]] != draft.sets[rank] {
                    from = 0;
                }
                // But spread lets it take one again once the other domains have theirs.
                let is_spread = draft.is_spread();
                from = match draft.place(rank, &hosts[from..]) {
                    Some(at) => from + at,
                    None => draft.place(rank, hosts.get(..from).filter(|_| is_spread)?)?,
                };
            }
            Some(())
        })
    }

    /// Whether the gang has a hard spread constraint.
    pub fn is_spread(&self) -> bool {
        self.affinity.iter().any(|it| it.spread().next().is_some())
    }

    /// A point to [roll back to](Self::rollback_to).
    pub fn mark(&self) -> (Savepoint, Option<Affinity>) {
        (self.txn.savepoint(), self.affinity.clone())
    }

    /// Takes off their hosts the `ranks` that were placed since a mark.
    pub fn rollback_to(
        &mut self,
        (savepoint, affinity): (Savepoint, Option<Affinity>),
        ranks: Range<usize>,
    ) {
        self.txn.rollback_to(savepoint);
        self.affinity = affinity;
        self.hosts[ranks].fill(None);
    }

    /// Lets `place` place these ranks, and takes them off their hosts again if it gives up.
    pub fn all_or_none(
        &mut self,
        ranks: &[usize],
        place: impl FnOnce(&mut Self) -> Option<()>,
    ) -> bool {
        // A single rank that fails leaves the affinity as it was, so that needs no copy.
        let affinity = (ranks.len() > 1).then(|| self.affinity.clone());
        let before = self.txn.savepoint();
        let placed = place(self).is_some();
        if !placed {
            self.txn.rollback_to(before);
            ranks.iter().for_each(|rank| self.hosts[*rank] = None);
            if let Some(affinity) = affinity {
                self.affinity = affinity;
            }
        }
        placed
    }
}

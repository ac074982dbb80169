//! What each queue uses, borrows and is due.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use gpu_types::NodeClass;

use super::{Account, Amounts, Counting, Queue, QueueId, ROOT, Tree, UNIT, amounts::Column};
use crate::{Reason, ReasonKind, cluster::Ledger, model::Wanted};

/// The state of a queue and all below it.
///
/// Amounts are keyed as in a GpuQueue, and counted in billionths of a card, a core or a byte.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct QueueReport {
    /// What its gangs hold, those that are stopping too.
    pub usage: BTreeMap<String, u128>,
    /// The part of that beyond its guarantee.
    pub borrowed: BTreeMap<String, u128>,
    /// What it is due at the present demand.
    pub fair_share: BTreeMap<String, u128>,
    /// The fading average of its usage, in whole units.
    pub recent_use: BTreeMap<String, f64>,
    /// How many gangs wait.
    pub waiting: usize,
    /// How many gangs are placed.
    pub running: usize,
    /// What is wrong with it: [`InvalidQueue`](ReasonKind::InvalidQueue),
    /// [`OverPromised`](ReasonKind::OverPromised), [`NoMatchingGpus`](ReasonKind::NoMatchingGpus) or
    /// [`NoMatchingNodes`](ReasonKind::NoMatchingNodes).
    pub problems: Vec<Reason>,
}

/// A queue's claim on the surplus that its parent divides.
pub(super) struct Bid {
    pub weight: u32,
    /// The most that it takes.
    pub wants: u128,
    pub gets: u128,
}

/// Adds `surplus` to what the bidders get, by weight and up to what each wants.
pub(super) fn divide(mut surplus: u128, bids: &mut [Bid]) {
    // Those without weight share equally what the others leave.
    for weighted in [true, false] {
        let weight = |bid: &Bid| u128::from(bid.weight.max(1));
        let mut open = Vec::from_iter(bids.iter_mut().filter(|bid| (bid.weight > 0) == weighted));
        open.sort_by_key(|bid| (bid.wants - bid.gets) / weight(bid));
        let mut weights: u128 = open.iter().map(|bid| weight(bid)).sum();
        for bid in open {
            let part = surplus / weights * weight(bid) + surplus % weights * weight(bid) / weights;
            let part = part.min(bid.wants - bid.gets);
            (bid.gets, surplus, weights) = (bid.gets + part, surplus - part, weights - weight(bid));
        }
    }
}

/// The GPU types and the classes that a queue names, and that no node has.
fn unmatched(queue: &Queue, ledger: &Ledger) -> Vec<Reason> {
    let keys = || queue.keys().map(NodeClass::split_key);
    let types = BTreeSet::from_iter(keys().filter_map(|it| it.0.strip_prefix("gpu/")));
    let types = types.into_iter().filter(|name| {
        let wanted = Wanted::Named((*name).into());
        !ledger.catalog.products().any(|(_, it)| it.is(&wanted))
    });
    let types = types.map(|name| {
        let message = format!(
            "queue {} names gpu/{name}, but no node has GPUs of that type; check the spelling",
            queue.name
        );
        Reason::new(ReasonKind::NoMatchingGpus, message)
    });
    // The classes that only a broken queue names are not told apart.
    let classes = keys().filter_map(|it| it.1.filter(|_| queue.fault.is_none()));
    let classes = BTreeSet::from_iter(classes).into_iter().filter_map(|name| {
        let trouble = match ledger.classes.id(name) {
            Some(id) if ledger.classes.offers(id, None) => return None,
            Some(_) => {
                "no node is in it; check its matchLabels, and those of the classes before it"
            }
            None => "the GpuTopology named default has no such class; add it to spec.nodeClasses",
        };
        let message = format!("queue {} names the class {name}, but {trouble}", queue.name);
        Some(Reason::new(ReasonKind::NoMatchingNodes, message))
    });
    types.chain(classes).collect()
}

impl Tree {
    /// The fair share of each queue, given what waits in each.
    pub fn fair_shares(&self, waiting: &[Amounts]) -> Vec<Amounts> {
        let mut order = vec![ROOT];
        for at in 0.. {
            let Some(id) = order.get(at) else { break };
            order.extend_from_slice(&self[*id].children);
        }
        let mut shares = vec![Amounts::default(); self.id_limit()];
        shares[ROOT] = self.capacity.clone();
        for column in 0..self.columns.count() {
            let mut demand = Vec::from_iter(waiting.iter().map(|amounts| amounts.get(column)));
            for &id in order[1..].iter().rev() {
                let queue = &self[id];
                let limit = queue.limits.iter().find(|limit| limit.0 == column);
                let used = queue.balance(Account::Used, column);
                let all = demand[id].saturating_add(used);
                demand[id] = limit.map_or(all, |limit| all.min(limit.1));
                let more = demand[id].saturating_sub(used);
                demand[queue.parent] = demand[queue.parent].saturating_add(more);
            }
            for &id in &order {
                let children = &self[id].children;
                let mut surplus = shares[id].get(column);
                let bids = children.iter().map(|&child| {
                    let (queue, wants) = (&self[child], demand[child]);
                    let gets = wants.min(queue.guarantee.get(column));
                    surplus = surplus.saturating_sub(gets.max(queue.withheld.get(column)));
                    Bid {
                        weight: queue.weight,
                        wants,
                        gets,
                    }
                });
                let mut bids = Vec::from_iter(bids);
                divide(surplus, &mut bids);
                for (child, bid) in children.iter().zip(bids) {
                    *shares[*child].at(column) = bid.gets;
                }
            }
        }
        shares
    }

    /// The columns that count for a queue or that it limits, and those that any queue names and it uses.
    fn shown(&self, id: QueueId) -> impl Iterator<Item = Column> {
        let limited = self[id].limits.iter().map(|limit| limit.0);
        let is_used = move |it: &Column| self[id].held(Counting::Present, *it) > 0;
        let used = self.named.iter().copied().filter(is_used);
        self.counted(id).chain(limited).chain(used)
    }

    /// All of a report but the counts of gangs and the recent use.
    pub fn report(&self, id: QueueId, fair_share: &Amounts, ledger: &Ledger) -> QueueReport {
        let queue = &self[id];
        let usage = |column| queue.held(Counting::Present, column);
        let name = |column| self.columns.name(column).to_string();
        // Another resource is borrowed only where a guarantee names it.
        let is_lent = |it: &Column| self.is_cards(*it) || queue.guarantee.get(*it) > 0;
        let lent = self.counted(id).chain(self.shown(id).filter(is_lent));
        let borrowed = lent.map(|it| (name(it), self.borrowed_at(id, it, usage)));
        let shares = self.counted(id).map(|it| (name(it), fair_share.get(it)));
        let problems = queue.fault.iter().chain(&queue.overcommitted).cloned();
        QueueReport {
            usage: self.shown(id).map(|c| (name(c), usage(c))).collect(),
            borrowed: borrowed.collect(),
            fair_share: shares.collect(),
            problems: problems.chain(unmatched(queue, ledger)).collect(),
            ..QueueReport::default()
        }
    }

    pub fn recent_use(&self, id: QueueId, now: Duration) -> BTreeMap<String, f64> {
        let recent = self[id].history.at(now, self.half_life);
        let name = |column| self.columns.name(column).to_string();
        let entry = |column| (name(column), recent(column) / UNIT as f64);
        self.counted(id).map(entry).collect()
    }
}

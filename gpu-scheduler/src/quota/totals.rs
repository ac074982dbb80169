//! What guarantees come to under one key, with the narrower keys that it includes: a guarantee of
//! `gpu/H100@spot` is also one of `gpu/H100`, of `gpu@spot` and of `gpu`.

use std::collections::{BTreeMap, BTreeSet};

use gpu_types::NodeClass;

use super::{Column, GPU, QueueId, ROOT, Tree};
use crate::cluster::Ledger;

/// A resource of which the queues are guaranteed more than the ready nodes have. Amounts are in
/// billionths of a card, a core or a byte.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ExcessGuarantee {
    /// Its key in a GpuQueue, such as `gpu/H100`.
    pub resource: String,
    /// The queues with no parent that are guaranteed some, each with its amount.
    pub queues: Vec<(String, u128)>,
    /// What the ready nodes have.
    pub capacity: u128,
}

impl Tree {
    /// What each queue that is guaranteed any of a resource is guaranteed.
    pub fn guarantees_of(&self, key: &str) -> BTreeMap<String, u128> {
        let is_it = |it: &Column| self.columns.name(*it).eq_ignore_ascii_case(key);
        let Some(column) = (0..self.columns.count()).find(is_it) else {
            return BTreeMap::new();
        };
        let totals = self.totals(column, |it| self.includes(column, it));
        let named = (totals.into_iter().enumerate()).filter(|&(id, it)| id != ROOT && it > 0);
        named
            .map(|(id, it)| (self[id].name.to_string(), it))
            .collect()
    }

    /// The resources of which the guarantees cannot all be kept at once.
    pub fn excess_guarantees(&self, ledger: &Ledger) -> Vec<ExcessGuarantee> {
        let columns_of = |host| {
            let capacity = self.columns.capacity([host], ledger);
            Vec::from_iter(capacity.iter().map(|it| it.0))
        };
        let kinds_of_node = BTreeSet::from_iter((0..ledger.id_limit()).map(columns_of));
        // Names do not show that all H100s are on reserved nodes, or that two types are the same cards.
        let lies_in = |part: Column, whole: Column| {
            let mut nodes = kinds_of_node
                .iter()
                .filter(|it| it.contains(&part))
                .peekable();
            nodes.peek().is_some() && nodes.all(|it| it.contains(&whole))
        };
        let excess = self[ROOT].guarantee.iter().filter_map(|(column, _)| {
            let totals = self.totals(column, |part| {
                self.includes(column, part)
                    || self.is_cards(column) && self.is_cards(part) && lies_in(part, column)
            });
            let capacity = self.capacity.get(column);
            let tops = self[ROOT].children.iter().filter(|id| totals[**id] > 0);
            (totals[ROOT] > capacity).then(|| ExcessGuarantee {
                resource: self.columns.name(column).into(),
                queues: (tops.map(|id| (self[*id].name.to_string(), totals[*id]))).collect(),
                capacity,
            })
        });
        excess.collect()
    }

    pub(super) fn is_cards(&self, column: Column) -> bool {
        column == GPU || self.columns.is_kind_of_gpu(column)
    }

    /// Whether their names say that `whole` counts all that `part` counts.
    fn includes(&self, whole: Column, part: Column) -> bool {
        let [wide, narrow] = [whole, part].map(|it| NodeClass::split_key(self.columns.name(it)));
        let is_its_resource =
            wide.0.eq_ignore_ascii_case(narrow.0) || wide.0 == "gpu" && self.is_cards(part);
        is_its_resource && (wide.1.is_none() || wide.1 == narrow.1)
    }

    /// By queue, how much of a column its guarantee takes, given the columns that are parts of it.
    fn totals(&self, column: Column, is_part: impl Fn(Column) -> bool) -> Vec<u128> {
        let is_part = Vec::from_iter((0..self.columns.count()).map(is_part));
        let mut totals = vec![0; self.id_limit()];
        self.add_total(ROOT, column, &is_part, &mut totals);
        totals
    }

    fn add_total(&self, id: QueueId, column: Column, is_part: &[bool], totals: &mut [u128]) {
        let (queue, mut below) = (&self[id], 0u128);
        for &child in &queue.children {
            self.add_total(child, column, is_part, totals);
            below = below.saturating_add(totals[child]);
        }
        let mut keys = queue.spec().into_iter().flat_map(|it| it.guarantee.keys());
        if keys.any(|it| it.eq_ignore_ascii_case(self.columns.name(column))) {
            below = 0;
        }
        let whole = queue.guarantee.get(column).max(below);
        let part = |it: Column| {
            if is_part[it] {
                queue.guarantee.get(it)
            } else {
                0
            }
        };
        totals[id] = match self.is_cards(column) {
            true => (whole.max(queue.ties.cards(part))).min(queue.guarantee.get(GPU)),
            // The parts of any other resource are on classes, which share no node.
            false => {
                let parts = (0..is_part.len()).filter(|it| *it != column).map(part);
                whole.max(parts.fold(0, u128::saturating_add))
            }
        };
    }
}

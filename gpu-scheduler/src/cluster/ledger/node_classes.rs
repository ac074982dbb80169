//! The classes of nodes that quota tells apart, and the GPU products that each has.

use std::collections::{BTreeMap, BTreeSet};

use gpu_types::{NodeClass, cluster::Labels};

use super::{
    catalog::{NO_CARDS, ProductId},
    supply::Supply,
};

/// A class that some queue names, or [`OTHER_NODES`].
pub type NodeClassId = usize;

/// The nodes that are in no class, or in one that no queue names.
pub const OTHER_NODES: NodeClassId = 0;

#[derive(Clone, PartialEq)]
struct Class {
    name: String,
    labels: Labels,
    id: NodeClassId,
}

#[derive(Clone, Default)]
pub struct NodeClasses {
    /// What the GpuTopology says. It takes effect when the queues' tree is next built.
    pub declared: Vec<NodeClass>,
    /// The classes in effect, in their order. Empty unless a queue names one of them.
    classes: Vec<Class>,
    /// How many nodes of each class offer a product. Every node also counts under [`NO_CARDS`].
    pub(super) nodes: BTreeMap<(NodeClassId, ProductId), usize>,
}

impl NodeClasses {
    /// Whether any queue names a class that is declared.
    pub fn are_used(&self) -> bool {
        !self.classes.is_empty()
    }

    /// The id of a class that is declared, and that a queue names.
    pub fn id(&self, name: &str) -> Option<NodeClassId> {
        let class = self.classes.iter().find(|it| it.name == name)?;
        Some(class.id).filter(|id| *id != OTHER_NODES)
    }

    /// The class of a node with these labels.
    pub(super) fn of(&self, labels: &Labels) -> NodeClassId {
        let first = self.classes.iter().find(|it| it.labels.is_subset(labels));
        first.map_or(OTHER_NODES, |class| class.id)
    }

    /// Whether some node of a class offers a product or, without one, whether the class has any node.
    pub fn offers(&self, class: NodeClassId, product: Option<ProductId>) -> bool {
        (self.nodes).contains_key(&(class, product.unwrap_or(NO_CARDS)))
    }

    /// Every class with every product that it offers.
    pub fn offered(&self) -> Vec<(NodeClassId, ProductId)> {
        self.nodes.keys().copied().collect()
    }

    /// The classes that a node could be in if it has the labels of a pod's `selector`.
    pub fn selected_by(&self, selector: &Labels) -> BTreeSet<NodeClassId> {
        let mut possible = BTreeSet::new();
        for Class { labels, id, .. } in &self.classes {
            let agrees = |(key, value)| selector.get(key).is_none_or(|it| it == value);
            possible.extend(labels.iter().all(agrees).then_some(*id));
            if labels.is_subset(selector) {
                return possible;
            }
        }
        possible.insert(OTHER_NODES);
        possible
    }

    /// Puts the declared classes into effect, telling apart those that are `named`. Says whether that
    /// has changed them, in which case no node is counted any more.
    pub(super) fn apply(&mut self, named: &BTreeSet<&str>) -> bool {
        let classes = (1..).zip(&self.declared).map(|(id, class)| Class {
            name: class.name.clone(),
            labels: class.match_labels.clone().into_iter().collect(),
            id: match named.contains(&*class.name) {
                true => id,
                false => OTHER_NODES,
            },
        });
        let mut classes = Vec::from_iter(classes);
        if classes.iter().all(|it| it.id == OTHER_NODES) {
            classes.clear();
        }
        let has_changed = self.classes != classes;
        if has_changed {
            (self.classes, self.nodes) = (classes, BTreeMap::new());
        }
        has_changed
    }

    /// Counts a node with a `step` of 1, and stops counting it with -1.
    pub(super) fn count(&mut self, class: NodeClassId, supply: &Supply, step: isize) {
        if !self.are_used() {
            return;
        }
        for product in [NO_CARDS, supply.whole].iter().chain(&supply.pieces) {
            let key = (class, *product);
            let nodes = self.nodes.entry(key).or_default();
            *nodes = nodes.wrapping_add_signed(step);
            if *nodes == 0 {
                self.nodes.remove(&key);
            }
        }
    }
}

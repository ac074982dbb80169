//! What one worker asks of a node, in the terms of this cluster, and where a gang would go.

use std::sync::Arc;

use gpu_types::cluster::{NodeRules, NodeSelector};

use crate::cluster::{HostId, Need, NodeClassId, ProductId};

/// One kind of worker, on one GPU product.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fit {
    pub rules: RulesId,
    /// `None` accepts every node.
    pub product: Option<ProductId>,
    /// The class of nodes that it is confined to, if any.
    pub class: Option<NodeClassId>,
    /// The node that one of its volumes is already mounted on, or is being provisioned for, or that a
    /// ResourceClaim which it shares is about to be allocated on.
    pub pinned: Option<String>,
    pub one_per_host: bool,
    pub need: Need,
}

/// One GPU product and class of nodes that a gang could run on: a [`Fit`] for each of its sets.
pub type Choice = Vec<Arc<Fit>>;

/// The same choice on another class of nodes, or on any.
pub fn on_class(choice: &Choice, class: Option<NodeClassId>) -> Choice {
    let moved = |fit: &Arc<Fit>| {
        Arc::new(Fit {
            class,
            ..Fit::clone(fit)
        })
    };
    choice.iter().map(moved).collect()
}

/// Where a gang would go.
pub struct Plan<'a> {
    pub choice: &'a Choice,
    /// By rank.
    pub hosts: Vec<HostId>,
    /// The partly used card that a lone worker shares.
    pub shared: Option<u16>,
}

/// The number of some [`Rules`] in the filters' cache.
pub type RulesId = u32;

/// What a worker asks of the Node object itself, whatever runs there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    pub pod: NodeRules,
    /// Workers tolerate the `NoSchedule` taints that go with their GPU resource.
    pub gpu_resource: Option<Arc<str>>,
    /// The labels of the topology levels that the gang must stay within, and the keys that it is spread over.
    pub labels: Vec<String>,
    /// Where its volumes, and its allocated ResourceClaims, can be used.
    pub volumes: Vec<NodeSelector>,
    pub claims: Vec<NodeSelector>,
    /// Whether `PreferNoSchedule` counts as `NoSchedule`.
    pub strict_taints: bool,
}

/// The state of the cluster that a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum When {
    Now,
    /// Nothing runs, and every node is healthy and uncordoned.
    Idle,
}

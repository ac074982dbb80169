//! Has every part follow a change to a node.

use gpu_types::cluster::{Effect, Node, Taint};

use super::{State, placed, waiting};
use crate::{cluster::HostId, placement::SUSPECT_TAINT};

/// Shows the nodes that have become suspect with a taint, and those that were cleared without it.
pub fn taint_suspects(state: &mut State) {
    for name in std::mem::take(&mut state.health.changed) {
        if let Some(host) = state.ledger().id(&name)
            && let Some(mut node) = state.ledger().node(host).cloned()
        {
            node.taints.pop_if(|taint| taint.key == SUSPECT_TAINT);
            set_node(state, host, &node);
        }
    }
}

/// Adds or updates the node of a host, with a taint if it is suspect.
pub fn set_node(state: &mut State, host: HostId, node: &Node) {
    let mut node = std::borrow::Cow::Borrowed(node);
    if state.health.is_suspect(&node.name) {
        (node.to_mut().taints).push(Taint::new(SUSPECT_TAINT, Effect::NoSchedule));
    }
    if state.cluster.ledger.node(host) != Some(&node) {
        replace_node(state, host, Some(&node));
    }
}

/// Adds, replaces or removes the node of a host.
pub fn replace_node(state: &mut State, host: HostId, new: Option<&Node>) {
    let (cluster, quota) = (&mut state.cluster, &mut state.quota);
    let (classes, old) = (&mut state.pending.classes, cluster.ledger.node(host));
    classes.retry_for_node(host, false, &cluster.ledger);
    state.health.replace_node(host, old, new);
    let (epoch, node_class) = (state.placer.epoch(), cluster.ledger.host(host).class);
    let before = quota.columns.capacity([host], &cluster.ledger);
    state.placer.set_node(cluster, host, new);
    let after = quota.columns.capacity([host], &cluster.ledger);
    quota.capacity.subtract(&before);
    quota.capacity.add(&after);
    if state.placer.epoch() != epoch {
        classes.retry_all();
        // No limit may hold on a GPU product or a class of nodes that is new.
        (0..quota.id_limit()).for_each(|queue| classes.retry_for_quota(queue));
    }
    classes.retry_for_node(host, true, &cluster.ledger);
    classes.retry_for_pod(|_| true);
    state.backlog.nodes_changed = true;
    state.room_freed(host);
    recharge_host(state, host);
    if state.ledger().host(host).class != node_class {
        waiting::cancel_nominations(state, |site| site.has(host));
    }
}

/// To be called when what the pods on a host count for may have changed.
pub fn recharge_host(state: &mut State, host: HostId) {
    state.running.outdate_host(host);
    let leftovers = state.running.leftovers.on_host(host);
    for key in Vec::from_iter(leftovers.map(|(key, _)| key.clone())) {
        placed::recharge_leftover(state, &key);
    }
}

//! Keeps pods that join a running gang inside its required topology domain.

use super::Scheduler;
use crate::Gang;

impl Scheduler {
    /// The same gang, confined to the domain of its required level that `node` lies in.
    #[must_use]
    pub fn confined_beside(&self, gang: Gang, node: &str) -> Gang {
        let (topology, old) = (&self.cluster.topology, &gang.demand);
        let peer = self
            .cluster
            .ledger
            .id(node)
            .and_then(|host| self.cluster.ledger.node(host));
        let (Some(peer), Ok(span)) = (peer, topology.span(&old.topology)) else {
            return gang;
        };
        // A domain is its whole path of labels, but an NVLink domain may straddle the wider ones.
        let widest = if span.view.is_some() {
            span.required
        } else {
            1
        };
        let labels = (widest..=span.required).filter_map(|level| topology.label(level));
        let path =
            Vec::from_iter(labels.filter_map(|label| Some((label, peer.labels.get(label)?))));
        gang.constrained(|constraints| {
            if span.required == topology.host_level() {
                constraints.only_on(node);
            }
            path.iter()
                .for_each(|(label, value)| constraints.only_with(label, value));
        })
    }
}

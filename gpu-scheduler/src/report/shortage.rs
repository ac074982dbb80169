//! Which waiting gangs lack nothing but nodes.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::{
    model::{GangId, ReasonKind},
    pending::GroupId,
    quota::ROOT,
    state::State,
    txn::Reversible,
};

/// The reasons that another node can remove.
const CURABLE: [ReasonKind; 9] = [
    ReasonKind::InsufficientResources,
    ReasonKind::ExceedsCluster,
    ReasonKind::NoMatchingNodes,
    ReasonKind::NoMatchingGpus,
    ReasonKind::NoMatchingDevices,
    ReasonKind::PodAffinity,
    ReasonKind::TopologySpread,
    ReasonKind::SearchLimit,
    ReasonKind::Reserved,
];

pub fn short_of_nodes(state: &mut State, max_workers: usize) -> Vec<GangId> {
    let (mut short, mut workers) = (Vec::new(), 0);
    let lacking = lacking_room(state, max_workers);
    let mut txn = state.begin();
    for (id, group) in lacking {
        if workers >= max_workers {
            break;
        }
        let key = txn.pending.group(group).key;
        if key.may_be_refused(&txn.quota) {
            txn.update_charges(group);
            // The root refuses only for lack of capacity, which is what new nodes bring.
            let permitted = |ask: &_| txn.quota.refusal_soon(*ask).is_none_or(|it| it.by == ROOT);
            let Some(ask) = txn.pending.group(group).asks().find(permitted) else {
                continue;
            };
            txn.charge(key.queue, &ask.charge.clone(), key.non_preemptible);
        }
        workers += txn.gang(&id).map_or(0, |it| it.demand.workers() as usize);
        short.push(id);
    }
    short
}

/// Up to `max` gangs of each queue that wait for a curable reason: every queue's first, then every
/// queue's second, and so on.
fn lacking_room(state: &State, max: usize) -> Vec<(GangId, GroupId)> {
    let (groups, mut all) = (state.pending.groups(), Vec::new());
    for queue in 0..state.quota.id_limit() {
        let is_curable = |group: &GroupId| CURABLE.iter().any(|it| groups[*group].waits_for(*it));
        let curable = groups.of_queue(queue).map(|(_, it)| it).filter(is_curable);
        // The next member of each group.
        let head = |it: GroupId| Reverse((groups[it].order(), it));
        let mut heads = BinaryHeap::from_iter(curable.take(max).map(head));
        for nth in 0..max {
            let Some(Reverse(((priority, position), group))) = heads.pop() else {
                break;
            };
            let mut members = groups[group].members.range(position..);
            let (this, next) = (members.next(), members.next());
            all.extend(this.map(|(_, (id, _))| (nth, position, id, group)));
            heads.extend(next.map(|(at, _)| Reverse(((priority, *at), group))));
        }
    }
    all.sort_unstable();
    Vec::from_iter(all.into_iter().map(|(.., id, group)| (id.clone(), group)))
}

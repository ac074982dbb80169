//! Which waiting gangs lack nothing but nodes.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{Scheduler, groups::GroupId};
use crate::{
    GangId, ReasonKind,
    quota::{Book, ROOT},
};

/// The reasons that another node can remove.
const CURABLE: [ReasonKind; 7] = [
    ReasonKind::InsufficientResources,
    ReasonKind::ExceedsCluster,
    ReasonKind::NoMatchingNodes,
    ReasonKind::NoMatchingGpus,
    ReasonKind::PodAffinity,
    ReasonKind::SearchLimit,
    ReasonKind::Reserved,
];

impl Scheduler {
    /// The gangs that would start if there were more nodes, as of the last [`decide`](Self::decide).
    ///
    /// Their queues would let all of them run at once. Queues take turns, each in the order of its
    /// line, until the gangs have `most_workers` together.
    pub fn short_of_nodes(&mut self, most_workers: usize) -> Vec<GangId> {
        let (mut short, mut charged, mut workers) = (Vec::new(), Vec::new(), 0);
        for (id, group) in self.lacking_room(most_workers) {
            if workers >= most_workers {
                break;
            }
            let key = self.line.groups[group].key;
            if key.firm || self.tree[key.queue].limited {
                self.price(group);
                // The root refuses only for lack of capacity, which is what new nodes bring.
                let permitted =
                    |ask: &_| self.tree.refusal_soon(*ask).is_none_or(|it| it.by == ROOT);
                let Some(ask) = self.line.groups[group].asks().find(permitted) else {
                    continue;
                };
                let books = [Some(Book::Used), key.firm.then_some(Book::Shielded)];
                for book in books.into_iter().flatten() {
                    self.tree.add(book, key.queue, ask.charge);
                    charged.push((book, key.queue, ask.charge.clone()));
                }
            }
            workers += self.gangs[&id].gang.demand.workers() as usize;
            short.push(id);
        }
        for (book, queue, charge) in charged {
            self.tree.subtract(book, queue, &charge);
        }
        short
    }

    /// Up to `most` gangs of each queue that wait for a curable reason: every queue's first, then
    /// every queue's second, and so on.
    fn lacking_room(&self, most: usize) -> Vec<(GangId, GroupId)> {
        let (groups, mut all) = (&self.line.groups, Vec::new());
        for queue in 0..self.tree.id_limit() {
            let is_curable = |group: &GroupId| CURABLE.iter().any(|it| groups[*group].knows(*it));
            let curable = groups.of_queue(queue).map(|(_, it)| it).filter(is_curable);
            // The next member of each group.
            let heads = curable
                .take(most)
                .map(|it| Reverse((groups[it].rank(), it)));
            let mut heads = BinaryHeap::from_iter(heads);
            for place in 0..most {
                let Some(Reverse(((priority, turn), group))) = heads.pop() else {
                    break;
                };
                let mut members = groups[group].members.range(turn..);
                all.extend(members.next().map(|(_, (id, _))| (place, turn, id, group)));
                heads.extend(
                    members
                        .next()
                        .map(|(next, _)| Reverse(((priority, *next), group))),
                );
            }
        }
        all.sort_unstable();
        all.into_iter()
            .map(|(_, _, id, group)| (id.clone(), group))
            .collect()
    }
}

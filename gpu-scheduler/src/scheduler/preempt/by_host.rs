//! Takes victims host by host. A borrower gives only what it borrows, and victims taken in order
//! may be so scattered that they make room for nothing.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::Hunt;
use crate::{
    cluster::HostId,
    placement::When,
    scheduler::{Scheduler, promises::Place},
};

impl Scheduler {
    /// Starts the hunt afresh in each domain that the gang could be confined to.
    pub(super) fn hunt_by_host(&mut self, hunt: &mut Hunt) -> Option<Place> {
        self.give_back_to(0, hunt);
        let mut domains = self.placer.domains(hunt.probe.request, &self.cluster);
        hunt.steps += self.cluster.ledger.id_limit() as usize / 8;
        let has_candidates = self.hosts_with_candidates(hunt);
        domains.sort_by_cached_key(|hosts| {
            Reverse(
                hosts
                    .iter()
                    .map(|host| u64::from(self.cluster.ledger.room(*host).cards))
                    .sum::<u64>(),
            )
        });
        for hosts in &mut domains {
            hosts.retain(|host| {
                has_candidates[*host as usize] && self.is_of_use(&hunt.probe, *host)
            });
        }
        // The last victim of a queue may be larger than what it borrows, so the order can decide.
        for largest_first in [false, true] {
            let mut sizes_differ = false;
            for hosts in &domains {
                let has_room = self.clear_hosts(hosts, largest_first, &mut sizes_differ, hunt);
                if has_room
                    && (self.suffices(hunt, true) || self.take_in_order(hunt))
                    && let Some(place) = self.trim(hunt)
                {
                    return Some(place);
                }
                self.give_back_to(0, hunt);
            }
            sizes_differ.then_some(())?;
        }
        None
    }

    /// By host, whether a gang of a queue that the hunt may take from is there.
    fn hosts_with_candidates(&self, hunt: &mut Hunt) -> Vec<bool> {
        let mut found = vec![false; self.cluster.ledger.id_limit() as usize + 1];
        let mut queues = Vec::from_iter(self.prey(hunt.ask).map(|(_, theirs)| (theirs, theirs)));
        queues.extend(hunt.own_below.map(|_| (hunt.ask.queue, hunt.ask.queue)));
        while let Some((queue, branch)) = queues.pop() {
            let children = self.tree[queue].children.iter();
            let borrowers = children.filter(|child| self.tree.borrows(**child, branch));
            queues.extend(borrowers.map(|child| (*child, branch)));
            if let Some(of_queue) = self.runs.of_queue(queue) {
                hunt.steps += of_queue.victims.len() / 8;
                for run in of_queue.victims.values().filter_map(|id| self.run(id)) {
                    run.hosts
                        .iter()
                        .for_each(|host| found[*host as usize] = true);
                }
            }
        }
        found
    }

    /// Makes room for one worker after another, where the fewest cards are missing, until all fit.
    fn clear_hosts(
        &mut self,
        hosts: &[HostId],
        largest_first: bool,
        sizes_differ: &mut bool,
        hunt: &mut Hunt,
    ) -> bool {
        let needs = hunt
            .probe
            .request
            .choices()
            .flatten()
            .map(|fit| fit.need.cards.thousandths());
        let each = needs.max().unwrap_or(0).div_ceil(1000).max(1);
        let head_start = |this: &Self, host| u64::from(this.cluster.ledger.room(host).cards) % each;
        let ranked = hosts
            .iter()
            .enumerate()
            .map(|(at, host)| (head_start(self, *host), Reverse(at)));
        let mut heap = BinaryHeap::from_iter(ranked);
        while let Some((_, Reverse(at))) = heap.pop() {
            if self.clear_slot(hosts[at], largest_first, sizes_differ, hunt) {
                if self.fits(&mut hunt.probe, false) {
                    return true;
                }
                heap.push((head_start(self, hosts[at]), Reverse(at)));
            }
        }
        false
    }

    /// Makes room for one more worker on a host, with no victim too many, or changes nothing.
    fn clear_slot(
        &mut self,
        host: HostId,
        largest_first: bool,
        sizes_differ: &mut bool,
        hunt: &mut Hunt,
    ) -> bool {
        let candidates = self.runs.on_host(host).iter().filter_map(|(id, rank)| {
            let standing = self.run(id)?.filed.as_ref()?.victim?;
            let size = if largest_first {
                u64::MAX - standing.gpus
            } else {
                standing.gpus
            };
            Some(((size, standing, Reverse(*rank)), id.clone()))
        });
        let mut candidates = Vec::from_iter(candidates);
        candidates.sort_unstable_by_key(|(order, _)| *order);
        *sizes_differ |= candidates.windows(2).any(|pair| pair[0].0.0 != pair[1].0.0);

        let (slots, kept) = (self.slots_on(host, hunt), hunt.taken.len());
        // Those that were refused get a second turn if the first has lowered the claimant's branch.
        for (at, ((.., Reverse(rank)), id)) in candidates.iter().chain(&candidates).enumerate() {
            if at == candidates.len() && !self.has_lowered_own_branch(kept, hunt) {
                break;
            }
            let before = hunt.taken.len();
            while self.left_to(id) > *rank && self.take(id, hunt) {}
            if hunt.taken.len() > before && self.slots_on(host, hunt) > slots {
                // Victims of one size are all needed, or the last would not have been taken.
                if *sizes_differ {
                    self.put_back_unless(
                        kept,
                        hunt,
                        |_| false,
                        |this, hunt| this.slots_on(host, hunt) <= slots,
                    );
                }
                return true;
            }
        }
        self.give_back_to(kept, hunt);
        false
    }

    /// How many workers a host takes, summed over the gang's sets.
    fn slots_on(&self, host: HostId, hunt: &Hunt) -> u64 {
        let fits = hunt.probe.request.choices().flatten();
        fits.map(|fit| self.placer.slots(fit, host, When::Now, &self.cluster))
            .sum()
    }
}

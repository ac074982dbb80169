//! Takes victims host by host. A borrower gives only what it borrows, and victims taken in order
//! may be so scattered that they make room for nothing.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use super::{
    in_order,
    search::{Mark, Search},
};
use crate::{cluster::HostId, nominations::Site, placement::When};

/// The order in which the gangs on a host are taken, and whether it has mattered.
struct Sizes {
    largest_first: bool,
    differ: bool,
}

/// Begins the search again from `start`, in each domain that the gang could be confined to.
pub fn find(search: &mut Search, start: Mark) -> Option<Arc<Site>> {
    search.rollback_to(start);
    let has_candidates = hosts_with_candidates(search);
    let state = &mut *search.txn;
    let mut domains = state.placer.domains(search.probe.request, &state.cluster);
    let ledger = &state.cluster.ledger;
    search.steps += ledger.id_limit() as usize / 8;
    let free_cards = |host: &HostId| u64::from(ledger.room(*host).cards);
    domains.sort_by_cached_key(|hosts| Reverse(hosts.iter().map(free_cards).sum::<u64>()));
    for hosts in &mut domains {
        hosts.retain(|host| has_candidates[*host as usize] && search.probe.could_use(state, *host));
    }
    // The last victim of a queue may be larger than what it borrows, so the order can decide.
    for largest_first in [false, true] {
        let mut sizes = Sizes {
            largest_first,
            differ: false,
        };
        for hosts in &domains {
            if clear_hosts(search, hosts, &mut sizes)
                && (search.suffices(true) || in_order::take(search))
                && let Some(site) = search.keep_needed()
            {
                return Some(site);
            }
            search.rollback_to(start);
        }
        sizes.differ.then_some(())?;
    }
    None
}

/// By host, whether it has a gang of a queue that the search may take from.
fn hosts_with_candidates(search: &mut Search) -> Vec<bool> {
    let (state, own) = (&*search.txn, search.ask.queue);
    let mut found = vec![false; state.cluster.ledger.id_limit() as usize];
    let branches = in_order::borrowers(&state.quota, search.ask);
    let mut queues = Vec::from_iter(branches.map(|(_, theirs)| (theirs, theirs)));
    queues.extend(search.own_below.map(|_| (own, own)));
    while let Some((queue, branch)) = queues.pop() {
        let children = state.quota[queue].children.iter();
        let borrowers = children.filter(|child| state.quota.borrows(**child, branch));
        queues.extend(borrowers.map(|child| (*child, branch)));
        let victims = &state.running.of_queue(queue).victims;
        search.steps += victims.len() / 8;
        for id in victims.values() {
            let hosts = state.running[id].assignment.hosts();
            hosts.for_each(|host| found[host as usize] = true);
        }
    }
    found
}

/// Makes room for one worker after another, where the fewest cards are missing, until all fit.
fn clear_hosts(search: &mut Search, hosts: &[HostId], sizes: &mut Sizes) -> bool {
    let fits = search.probe.request.choices().flatten();
    let each = fits.map(|fit| fit.need.cards.thousandths()).max();
    let each = each.unwrap_or(0).div_ceil(1000).max(1);
    let head_start = |search: &Search, at: usize| {
        let free = u64::from(search.txn.cluster.ledger.room(hosts[at]).cards);
        (free % each, Reverse(at))
    };
    let mut heap = BinaryHeap::from_iter((0..hosts.len()).map(|at| head_start(search, at)));
    while let Some((_, Reverse(at))) = heap.pop() {
        if clear_slot(search, hosts[at], sizes) {
            if search.probe.fits(&mut search.txn, false) {
                return true;
            }
            heap.push(head_start(search, at));
        }
    }
    false
}

/// Makes room for one more worker on a host, with no victim too many, or changes nothing.
fn clear_slot(search: &mut Search, host: HostId, sizes: &mut Sizes) -> bool {
    let running = &search.txn.running;
    let candidates = running.on_host(host).iter().filter_map(|(id, rank)| {
        let order = running.victim_order(id)?;
        let size = match sizes.largest_first {
            true => u64::MAX - order.gpus,
            false => order.gpus,
        };
        Some(((size, order, Reverse(*rank)), id.clone()))
    });
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_unstable_by_key(|(order, _)| *order);
    sizes.differ |= candidates.windows(2).any(|pair| pair[0].0.0 != pair[1].0.0);

    let (slots, start) = (slots_on(search, host), search.mark());
    // Refused candidates are tried again if evictions have lowered the preemptor's own queue's share.
    for (at, ((.., Reverse(rank)), id)) in candidates.iter().chain(&candidates).enumerate() {
        if at == candidates.len() && !search.has_lowered_own_branch(start) {
            break;
        }
        let before = search.mark();
        while search.workers_left(id) > *rank && search.take(id) {}
        if search.mark().taken > before.taken && slots_on(search, host) > slots {
            // Victims of one size are all needed, or the last would not have been taken.
            if sizes.differ {
                search.put_back_unless(start.taken, |_, _| false, |it| slots_on(it, host) <= slots);
            }
            return true;
        }
    }
    search.rollback_to(start);
    false
}

/// How many workers a host takes, summed over the gang's sets.
fn slots_on(search: &Search, host: HostId) -> u64 {
    let (state, fits) = (&*search.txn, search.probe.request.choices().flatten());
    fits.map(|fit| state.slots(fit, host, When::Now)).sum()
}

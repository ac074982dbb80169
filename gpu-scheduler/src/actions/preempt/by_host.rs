//! Takes victims host by host: room for one worker after another, wherever that costs least.

use std::{cmp::Reverse, collections::BinaryHeap};

use smallvec::SmallVec;

use super::{
    candidates::{Candidate, Cost},
    combinations, in_order,
    search::{Found, Search},
};
use crate::{cluster::HostId, model::CARD, placement::When};

/// How many hosts are priced for all workers together once one would do, and how many domains are compared.
const MAX_PRICED: usize = 64;
const MAX_DOMAINS: usize = 8;

/// The most sets of victims that are tried on one host.
const MAX_TRIES: usize = 128;

/// The candidates on each host.
type ByHost<'a> = Vec<SmallVec<[&'a Candidate; 4]>>;

/// The cheapest victims in the first few domains that the gang could be confined to.
pub fn find(search: &mut Search) -> Option<Found> {
    let (start, state) = (search.mark(), &mut *search.txn);
    let mut by_host: ByHost = vec![SmallVec::new(); state.ledger().id_limit() as usize];
    for candidate in search.candidates {
        if candidate.workers == 1 {
            by_host[candidate.host as usize].push(candidate);
            continue;
        }
        for host in state.running[&candidate.id].assignment.hosts() {
            let there = &mut by_host[host as usize];
            if there.last().is_none_or(|last| last.id != candidate.id) {
                there.push(candidate);
            }
        }
    }
    let mut domains = state.placer.domains(search.probe.request, &state.cluster);
    if domains.len() > 1 {
        let free_cards = |host: &HostId| u64::from(state.ledger().room(*host).cards);
        let least = |hosts: &Vec<HostId>| {
            let costs = hosts.iter().flat_map(|host| &by_host[*host as usize]);
            costs.map(|it| it.cost).min()
        };
        domains
            .sort_by_cached_key(|it| (Reverse(it.iter().map(free_cards).sum::<u64>()), least(it)));
    }
    search.steps += by_host.len() / 16;
    let found = domains.iter().filter_map(|hosts| {
        let has_room = clear_hosts(search, hosts, &by_host);
        let suffices = has_room && (search.suffices(true) || in_order::take(search, false));
        let found = suffices.then(|| search.conclude()).flatten();
        search.rollback_to(start);
        found
    });
    found.take(MAX_DOMAINS).min_by_key(|found| found.cost)
}

/// Makes room for one worker after another until all fit.
fn clear_hosts(search: &mut Search, hosts: &[HostId], by_host: &ByHost) -> bool {
    let fits = search.probe.request.choices().flatten();
    let each = fits.map(|fit| fit.need.cards.thousandths()).min();
    // A host is in the heap with the least that it could cost, until it comes up and is priced.
    let unpriced = |search: &Search, host: HostId| {
        let least = least_cost(search, host, &by_host[host as usize], each.unwrap_or(0))?;
        Some(Reverse((least, true, host)))
    };
    let mut heap = BinaryHeap::from_iter(hosts.iter().filter_map(|host| unpriced(search, *host)));
    let (mut priced, mut has_room) = (0, search.probe.fits(&mut search.txn, false));
    let is_priced = (search.probe.gang.demand.workers() as usize) < MAX_PRICED;
    while !has_room && let Some(Reverse((_, is_unpriced, host))) = heap.pop() {
        let start = search.mark();
        if !search.txn.could_use(search.probe.request, host)
            || !clear_slot(search, host, &by_host[host as usize])
        {
            continue;
        }
        let cost = cost_of_slot(search, start.taken);
        priced += 1;
        let next = heap.peek().map(|Reverse((cost, ..))| *cost);
        if is_unpriced && is_priced && next.is_some_and(|next| next < cost) {
            search.rollback_to(start);
            heap.push(Reverse((cost, false, host)));
            if priced * search.probe.gang.demand.workers() as usize >= MAX_PRICED {
                // The cheapest so far has to do.
                let best = heap.iter().filter(|it| !it.0.1).max().map(|it| it.0.2);
                heap.retain(|it| Some(it.0.2) != best);
                heap.extend(best.map(|host| Reverse((Cost::default(), false, host))));
            }
            continue;
        }
        (priced, has_room) = (0, search.probe.fits(&mut search.txn, false));
        if by_host[host as usize]
            .iter()
            .any(|it| search.workers_left(&it.id) > 0)
        {
            heap.extend(unpriced(search, host));
        }
    }
    has_room
}

/// No more than what room for one more worker of `each` thousandths of GPU costs on a host.
fn least_cost(search: &Search, host: HostId, there: &[&Candidate], each: u64) -> Option<Cost> {
    let workers = search.probe.gang.demand.workers();
    let part = |it: &Candidate| it.cost.work / u128::from(it.workers.min(workers).max(1));
    let cheapest = there.iter().map(|it| it.cost.with_work(part(it))).min()?;
    if there.iter().any(|it| it.has_extras) {
        return Some(cheapest.with_work(0));
    }
    // The missing cards at the lowest prices, as if a gang could be taken in part.
    let free = u64::from(search.txn.ledger().room(host).cards) * u64::from(CARD);
    let mut missing = if each < CARD.into() {
        0
    } else {
        each.saturating_sub(free)
    };
    let gpus = |it: &Candidate| it.gpus.min(it.gpus.div_ceil(it.workers.into()).max(each));
    let with_gpus = there.iter().filter(|it| it.gpus > 0 && free < each);
    let mut offers = SmallVec::<[_; 8]>::from_iter(with_gpus.map(|it| (part(it), gpus(it))));
    offers.sort_unstable_by(|a, b| {
        (a.0.saturating_mul(b.1.into())).cmp(&b.0.saturating_mul(a.1.into()))
    });
    let prices = offers.into_iter().map(|(work, gpus)| {
        let taken = gpus.min(missing);
        missing -= taken;
        work.saturating_mul(taken.into()) / u128::from(gpus)
    });
    let price = prices.fold(0, u128::saturating_add);
    Some(cheapest.with_work(price.max(cheapest.work)))
}

/// What the victims from this index on cost for one worker. A gang makes room for as many as it has.
fn cost_of_slot(search: &Search, from: usize) -> Cost {
    let workers = search.probe.gang.demand.workers();
    let parts = search.taken[from..].iter().map(|victim| {
        let slots = workers.min(victim.ranks.len() as u32);
        victim.cost.with_work(victim.cost.work / u128::from(slots))
    });
    parts.fold(Cost::default(), Cost::plus)
}

/// Makes room for one more worker on a host, with no victim too many, or changes nothing.
fn clear_slot(search: &mut Search, host: HostId, there: &[&Candidate]) -> bool {
    let ranks = search.txn.running.on_host(host);
    let gangs = there.iter().flat_map(|candidate| {
        let its = ranks.iter().filter(|(id, _)| *id == candidate.id);
        its.map(|(_, rank)| (*candidate, *rank))
    });
    let mut gangs = Vec::from_iter(gangs.filter(|(it, rank)| search.workers_left(&it.id) > *rank));
    gangs.sort_by_key(|(candidate, rank)| (*candidate, Reverse(*rank)));
    let (slots, start) = (slots_on(search, host), search.mark());
    let has_more = |search: &mut Search| slots_on(search, host) > slots;

    let was_refused = std::mem::take(&mut search.was_refused);
    let mut is_clear =
        (gangs.iter()).any(|(it, rank)| search.take_down_to(it, *rank) && has_more(search));
    if !is_clear {
        search.rollback_to(start);
        let mut tries = MAX_TRIES;
        is_clear = search.was_refused
            && combinations::take(search, gangs.clone(), &has_more, &mut |_| true, &mut tries);
    }
    search.was_refused |= was_refused;
    // Victims that are alike are all needed, or the last would not have been taken.
    let are_alike = gangs
        .iter()
        .all(|(it, _)| it.gpus == gangs[0].0.gpus && it.gpus > 0);
    if is_clear && !are_alike && search.taken.len() > start.taken + 1 {
        search.put_back_unless(start.taken, |_, _| false, |it| !has_more(it));
    }
    is_clear
}

/// How many workers a host takes, summed over the gang's sets.
fn slots_on(search: &Search, host: HostId) -> u64 {
    let (state, fits) = (&*search.txn, search.probe.request.choices().flatten());
    fits.map(|fit| state.slots(fit, host, When::Now)).sum()
}

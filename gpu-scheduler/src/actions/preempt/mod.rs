//! Makes room for a gang that cannot start, by telling the fewest gangs that it may displace to stop.
//!
//! A search takes candidates off their nodes and their queues' accounts, in a transaction, until the
//! gang fits. It puts back those that it can do without, and checks that the gang is still entitled
//! to the rest. Only then is any gang told to stop.

mod by_host;
mod in_order;
mod nominate;
mod search;

use std::sync::Arc;

pub use nominate::{nominate, spare};
use search::Search;

use crate::{
    model::{Gang, Position},
    nominations::{Site, Time, Victims, product_of},
    pending::Candidate,
    placement::{Request, When},
    quota::Ask,
    rules::{backfill, room::Probe},
    state::{State, forecast},
};

/// Nominates a gang if victims can be found for it. Returns the victims that the present pass had
/// placed. Those are neither placed nor pending now, and the caller has to enqueue them.
pub fn run(
    state: &mut State,
    candidate: &Candidate,
    request: &Request,
    yields: bool,
) -> Option<Vec<(Gang, Position)>> {
    let Candidate { gang, key, .. } = candidate;
    let lowest = state.running.of_queue(key.queue).lowest_priority();
    let outranks = lowest.is_some_and(|lowest| lowest < key.priority);
    let has_queues = state.quota.has_queues();
    (outranks || has_queues && state.running.index.victims > 0).then_some(())?;
    // Reclaiming from other queues comes first, and then the lower priorities of its own too.
    let own_below = [
        has_queues.then_some(None),
        outranks.then_some(Some(key.priority)),
    ];
    let wants_gpus = gang.demand.wants_gpus();
    // Without GPUs, every choice is charged the same.
    let distinct = if wants_gpus { usize::MAX } else { 1 };
    for choice in request.choices().take(distinct) {
        let charge = state.charge_for(&gang.demand, choice);
        let ask = key.ask(&charge);
        if state.quota.is_out_of_reach(ask) {
            continue;
        }
        for own_below in own_below.into_iter().flatten() {
            if own_below.is_none() && !can_reclaim(state, ask) {
                continue;
            }
            let is_same = |it: &_| !wants_gpus || product_of(it) == product_of(choice);
            let Some(request) = request.only(is_same) else {
                continue;
            };
            let probe = Probe::new(state, gang, &request);
            // Whether it fits an idle cluster is cheap to ask only once its reason has been worked out.
            let was_told = state.pending.classes.class(key.class).never_fits.is_some();
            if was_told && !state.has_room(&gang.demand, probe.request, When::Idle) {
                continue;
            }
            forecast::show(state, Time::Soon);
            let mut search = Search::new(state, probe, ask, own_below, yields);
            let (found, steps) = (find(&mut search), search.steps);
            drop(search);
            if let Some((site, victims)) = found {
                state.nominations.just_found.insert(gang.id.clone());
                return Some(nominate(state, candidate, site, victims, false));
            }
            state.preemption_budget.spend(steps);
        }
    }
    None
}

fn can_reclaim(state: &mut State, ask: Ask) -> bool {
    let quota = &state.quota;
    let found = in_order::borrowers(quota, ask).next().is_some();
    if !found {
        let siblings = (quota.path(ask.queue)).map(|at| quota[quota[at].parent].children.len());
        state.preemption_budget.spend(siblings.sum::<usize>() / 16);
    }
    found
}

/// A site for the gang, and the victims that have to stop for it.
fn find(search: &mut Search) -> Option<(Arc<Site>, Victims)> {
    let mut site = beside_reservation(search);
    if site.is_none() {
        if search.yields {
            backfill::guard_reservation(&mut search.txn);
        }
        let start = search.mark();
        search.steps += search.txn.savepoint();
        if search.suffices(false) || in_order::take(search) || search.suffices(true) {
            site = search.keep_needed();
        }
        if site.is_none() && search.has_reclaimed {
            site = by_host::find(search, start);
        }
    }
    // With no victim of its own, a gang needs a right to be first for the room that is coming free.
    let state = &search.txn;
    let is_first = search.own_below.is_some() || state.quota.within(search.ask.queue, search.ask);
    let may_await = is_first && state.running.any_stopping();
    let victims = search.victims();
    Some((site.filter(|_| !victims.is_empty() || may_await)?, victims))
}

/// A site that is coming free on reserved hosts, where no victim may be sought. Without it the gang
/// would evict others for room that it is about to get anyway.
fn beside_reservation(search: &mut Search) -> Option<Arc<Site>> {
    (search.yields && search.txn.running.any_stopping()).then_some(())?;
    search.txn.nominations.reservation.as_ref()?.start?;
    let reserved = search.txn.nominations.reserved_site()?.clone();
    for host in reserved.distinct_hosts() {
        search.txn.occupy(&reserved, host);
    }
    search.steps += search.txn.savepoint();
    let site = search.suffices(false).then(|| search.keep_needed());
    search.txn.rollback_to(0);
    site.flatten()
}

//! Makes room for a gang that cannot start, by telling the gangs that cost least to stop.
//!
//! A search takes candidates off their nodes and their queues' accounts, in a transaction, until the
//! gang fits. It puts back those that it can do without. Only then is any gang told to stop.

mod by_host;
mod candidates;
mod combinations;
mod in_order;
mod moves;
mod nominate;
mod rights;
mod search;
mod shared_claims;

use std::cmp::Reverse;

pub use nominate::{nominate, refuse, spare};
use rights::{Reach, Rights};
use search::{Found, Search};

use crate::{
    model::{Gang, Position},
    nominations::{Reservation, Site, Slots, Time, has_same_gpus},
    pending::Candidate,
    placement::{Choice, Request, When},
    quota::{Account, Amounts, GPU, UNIT},
    rules::{backfill, limits, room::Probe},
    running::Source,
    state::{self, State, forecast},
    txn::Reversible,
};

/// A gang with more workers than this is not placed host by host unless it has to be.
const MAX_BY_HOST: u32 = 64;

/// How often a search begins again without a gang that has turned out to have nowhere to move.
const MAX_UNMOVABLE: usize = 16;

/// Nominates a gang if victims can be found for it. Returns the victims that the present pass had
/// placed. Those are neither placed nor pending now, and the caller has to enqueue them.
pub fn run(
    state: &mut State,
    candidate: &Candidate,
    request: &Request,
    yields: Slots,
) -> Option<Vec<(Gang, Position)>> {
    let Candidate { gang, key, .. } = candidate;
    (!key.never_preempts).then_some(())?;
    let lowest = state.running.of_queue(key.queue).lowest_priority();
    let outranks = lowest.is_some_and(|lowest| lowest < key.priority);
    let (index, has_queues) = (&state.running.index, state.quota.has_queues());
    let any_stopping = state.running.any_stopping();
    let reaches = [
        (
            Reach::Borrowed,
            has_queues && (index.victims > 0 || any_stopping),
        ),
        (Reach::Own, outranks),
        (Reach::Movable, has_queues && index.victims > 0),
        (Reach::Guarded, has_queues && index.guarded > 0),
    ];
    // Without GPUs or classes of nodes, every choice is charged the same.
    let distinct = if gang.demand.may_have_gpus() || request.has_classes {
        usize::MAX
    } else {
        1
    };
    let found = reaches
        .into_iter()
        .filter(|it| it.1)
        .find_map(|(reach, _)| {
            // As at a start, a gang mixes classes of nodes only if it must.
            [false, true].into_iter().find_map(|mixes| {
                let choices = request.choices().take(distinct);
                let choices = choices.filter(|it| request.mixes(it) == mixes);
                let found = choices
                    .filter_map(|it| on_choice(state, candidate, request, it, reach, yields));
                found.min_by_key(|found| found.cost)
            })
        })?;
    let may_await = outranks || found.entitlement.level > 0 || key.surges;
    let goes_ahead = match found.victims.is_empty() {
        // With no victim of its own, a gang needs a right to be first for the room that is coming free.
        true => {
            may_await
                && state.running.any_stopping()
                && !is_behind_on(state, candidate, &found.site)
        }
        false => !starts_as_soon(state, candidate, request, &found, yields),
    };
    goes_ahead.then(|| {
        state.nominations.just_found.insert(gang.id.clone());
        let recalled = nominate(
            state,
            candidate,
            found.site,
            found.victims,
            Some(found.entitlement),
        );
        for (id, destination) in found.moves {
            state::moves::keep_room(state, &id, destination);
        }
        recalled
    })
}

/// Whether a gang ahead of this one in its queue is to start on a host of the site before all that is
/// stopping there has gone. A nomination on that host would make it wait for them all.
fn is_behind_on(state: &State, Candidate { key, position, .. }: &Candidate, site: &Site) -> bool {
    let reservations = &state.nominations.reservations;
    site.distinct_hosts().any(|host| {
        let reservation = reservations.on_host(host).map(|slot| &reservations[slot]);
        reservation.is_some_and(|Reservation { nominee, start, .. }| {
            nominee.key.queue == key.queue
                && nominee.order() < (Reverse(key.priority), *position)
                && start.is_some_and(|at| at < forecast::cleared_at(state, [host].into_iter()))
        })
    })
}

/// The cheapest victims that it finds for a gang on one GPU product and class of nodes.
fn on_choice(
    state: &mut State,
    candidate: &Candidate,
    request: &Request,
    choice: &Choice,
    reach: Reach,
    yields: Slots,
) -> Option<Found> {
    let charge = state.charge_for(&candidate.gang.demand, choice);
    let search = |state: &mut State, charge: &Amounts| {
        search(state, candidate, request, (choice, charge), reach, yields)
    };
    search(state, &charge).or_else(|| {
        // A gang that cannot keep to its guaranteed classes may still preempt as a borrower.
        let (columns, mut borrowed) = (&state.quota.columns, charge.clone());
        let undecided = charge.iter().filter(|it| columns.is_undecided(it.0));
        undecided.for_each(|(column, _)| *borrowed.at(column) = 0);
        (borrowed != charge).then(|| search(state, &borrowed))?
    })
}

/// The same, with the rights that this charge gives it.
fn search(
    state: &mut State,
    candidate: &Candidate,
    request: &Request,
    (choice, charge): (&Choice, &Amounts),
    reach: Reach,
    yields: Slots,
) -> Option<Found> {
    let Candidate { gang, key, .. } = candidate;
    let ask = key.ask(charge);
    (!state.quota.is_out_of_reach(ask)).then_some(())?;
    let rights = Rights::new(state, candidate, ask, reach);
    let takes_borrowed = reach == Reach::Borrowed && rights.reach_others(state);
    (rights.level > 0 || reach == Reach::Own || takes_borrowed).then_some(())?;
    let wants_gpus = gang.demand.may_have_gpus();
    let request = request
        .only(|it| it[0].class == choice[0].class && (!wants_gpus || has_same_gpus(it, choice)))?;
    // Whether it fits an idle cluster is cheap to ask only once its reason has been worked out.
    let was_told = state.pending.classes.class(key.class).never_fits.is_some();
    (!was_told || state.has_room(&gang.demand, &request, When::Idle)).then_some(())?;

    let candidates = candidates::list(state, &rights);
    let is_new = match reach {
        Reach::Borrowed => candidates.any_foreign || state.running.any_stopping(),
        Reach::Own => true,
        // A reach that finds nobody in other queues would only repeat the one before it.
        _ => candidates.any_foreign,
    };
    if !is_new || has_too_few_cards(state, gang, charge, candidates.most) {
        let looks = candidates.all.len() + state.quota.id_limit();
        state.preemption_budget.spend(looks / 16);
        return None;
    }
    forecast::show(state, Time::Soon);
    let permits = |state: &mut State, charge: &Amounts| {
        state.quota.refusal_soon(key.ask(charge)).is_none()
            && !backfill::takes_reserved_quota(state, key.ask(charge), yields, false)
            && rights.hold_for(state, charge)
    };
    let probe = Probe::new(state, gang, &request, &permits);
    // Clearing hosts goes by cards, and cannot tell what other pods' labels are in the way.
    let is_small = gang.demand.workers() <= MAX_BY_HOST;
    let by_host = wants_gpus && !probe.inter_pod && (is_small || candidates.is_rationed);
    let mut search = Search::new(state, probe, rights, &candidates.all, yields);
    let found = beside_reservation(&mut search).or_else(|| find(&mut search, by_host));
    let steps = search.steps;
    drop(search);
    if found.is_none() {
        state.preemption_budget.spend(steps);
    }
    found
}

/// Whether the cluster lacks cards for a gang even with the `most` thousandths that victims can give up.
fn has_too_few_cards(state: &mut State, gang: &Gang, charge: &Amounts, most: Option<u64>) -> bool {
    let cards = gang.demand.whole_cards();
    let takes_whole_cards = charge.get(GPU) == u128::from(cards) * UNIT;
    most.is_some_and(|most| {
        takes_whole_cards && most < cards * 1000 && {
            forecast::show(state, Time::Soon);
            let gpus = state.ledger().gpus();
            (gpus.cards * 1000).saturating_sub(gpus.allocated_thousandths) + most < cards * 1000
        }
    })
}

fn find(search: &mut Search, by_host_first: bool) -> Option<Found> {
    backfill::guard_reservations(&mut search.txn, search.yields);
    search.steps += search.txn.savepoint();
    let start = search.mark();
    let conclude = |search: &mut Search, suffices: bool| {
        let found = suffices.then(|| search.conclude()).flatten();
        search.rollback_to(start);
        found
    };
    if search.suffices(false) {
        return conclude(search, true);
    }
    (!search.candidates.is_empty()).then_some(())?;
    let in_order = |search: &mut Search| {
        let suffices =
            in_order::take(search, true) || in_order::take(search, false) || search.suffices(true);
        conclude(search, suffices)
    };
    if search.txn.running.index.shrinkable > 0 {
        let suffices = in_order::take(search, true);
        if let Some(found) = conclude(search, suffices) {
            return Some(found);
        }
    }
    loop {
        let unmovable = search.unmovable.count();
        let found = match by_host_first {
            true => by_host::find(search).or_else(|| in_order(search)),
            false => {
                in_order(search).or_else(|| search.was_refused.then(|| by_host::find(search))?)
            }
        };
        if found.is_some() {
            return found;
        }
        if !(unmovable + 1..MAX_UNMOVABLE).contains(&search.unmovable.count()) {
            search.unmovable = Default::default();
            return search.was_refused.then(|| combinations::find(search))?;
        }
    }
}

/// A site that is coming free on reserved hosts, where no victim may be sought. Without it the gang
/// would evict others for room that it is about to get anyway.
fn beside_reservation(search: &mut Search) -> Option<Found> {
    search.txn.running.any_stopping().then_some(())?;
    let reserved = search.txn.nominations.reservations.among(search.yields);
    reserved.clone().find(|(_, it)| it.start.is_some())?;
    for site in Vec::from_iter(reserved.map(|(_, it)| it.nominee.site.clone())) {
        (site.distinct_hosts()).for_each(|host| _ = search.txn.occupy(&site, host));
    }
    search.steps += search.txn.savepoint();
    let found = search.suffices(false).then(|| search.conclude());
    search.txn.rollback_to(0);
    found.flatten()
}

/// Whether time limits make room for a gang before its victims would have stopped.
fn starts_as_soon(
    state: &mut State,
    Candidate { gang, key, .. }: &Candidate,
    request: &Request,
    found: &Found,
    yields: Slots,
) -> bool {
    let victims = found.victims.iter().map(|(id, _)| &state.running[id]);
    let victims = victims.filter(|it| it.source != Source::ThisPass);
    let grace = victims.map(|it| state.eviction_grace(it)).max();
    let stopped = state.now.saturating_add(grace.unwrap_or_default());
    let ending = state.running.index.ends.iter();
    let ending = ending.take_while(|((end, _), _)| *end <= stopped);
    let ending = Vec::from_iter(ending.map(|(_, id)| id.clone()));
    if ending.is_empty() {
        return false;
    }
    let mut txn = state.begin();
    backfill::guard_reservations(&mut txn, yields);
    for id in ending {
        let gang = &txn.running[&id];
        let (queue, charge, staying) = (gang.queue, gang.charge.clone(), gang.staying());
        txn.refund(Account::Used, queue, charge);
        txn.vacate(&id, 0..staying);
        txn.mark_evicted(&id, 0);
    }
    let refusal = |it: &_| {
        txn.quota
            .refusal_soon(key.ask(&txn.charge_for(&gang.demand, it)))
    };
    let request = request.only(|choice| refusal(choice).is_none());
    let permits = &limits::permits_soon(*key);
    request.is_some_and(|it| Probe::new(&mut txn, gang, &it, permits).fits(&mut txn, true))
}

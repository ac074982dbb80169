//! Takes up recorded nominations, as far as they still hold.

use std::{sync::Arc, time::Duration};

use super::{preempt, reserve};
use crate::{
    model::{Gang, Nomination, NominationKind, Order},
    nominations::{Site, Time, Victims},
    pending::Candidate,
    placement::{Choice, When},
    running::RunningGang,
    state::{State, forecast, waiting},
    txn::Reversible,
};

pub fn run(state: &mut State) {
    if state.nominations.recorded.is_empty() {
        return;
    }
    let mut recorded = Vec::from_iter(std::mem::take(&mut state.nominations.recorded));
    recorded.sort_by_key(|(id, _)| state.pending.get(id).map(|it| it.position));
    for (id, nomination) in recorded {
        state.nominations.changed.insert(id.clone());
        let Some((candidate, site)) = site_of(state, &id, &nomination) else {
            continue;
        };
        forecast::show(state, Time::Now);
        if nomination.kind == NominationKind::Preemption {
            preemption(state, &candidate, site, nomination.victims.clone());
        } else if state.settings.order == Order::Backfill && is_free(state, &site) {
            reserve::make(state, &candidate, site, nomination.start, true);
            // If the site will not do, this gang is still the one that gets another.
            reserve::maintain(state);
        }
    }
}

fn is_free(state: &State, site: &Site) -> bool {
    let reservations = &state.nominations.reservations;
    !reservations.is_full() && (site.distinct_hosts()).all(|it| reservations.on_host(it).is_none())
}

/// The recorded nodes, if the gang is queued and would fit each when that is idle.
fn site_of(state: &mut State, id: &str, recorded: &Nomination) -> Option<(Candidate, Arc<Site>)> {
    let candidate = state.pending.candidate(id)?;
    let demand = &candidate.gang.demand;
    let request = state.request_for(&candidate).ok()?;
    waiting::renew_nominations(state);
    let hosts = recorded.nodes.iter().map(|node| state.ledger().id(node));
    let hosts: Vec<_> = hosts.collect::<Option<_>>()?;
    (hosts.len() == demand.workers() as usize).then_some(())?;
    let suits = |choice: &&Choice| {
        let mut workers = hosts.iter().zip(demand.set_of_each_rank());
        workers.all(|(host, set)| state.slots(&choice[set], *host, When::Idle) > 0)
    };
    let site = Site::new(demand, &request, request.choices().find(suits)?, hosts);
    Some((candidate, site))
}

/// Tells the victims that still run to stop again, unless the room or the quota will not come anyway.
fn preemption(state: &mut State, candidate: &Candidate, site: Arc<Site>, mut victims: Victims) {
    let Gang { id, demand, .. } = &candidate.gang;
    let charge = state.charge_on(demand, &site.choice, &site.hosts);
    let ask = candidate.key.ask(&charge);
    // A victim may have been placed again since the record, so it is stopped only if it is in the way.
    let refusal = state.quota.refusal_soon(ask);
    let is_in_the_way = |victim: &RunningGang| {
        let has_quota =
            refusal.is_some_and(|it| state.quota.path(victim.queue).any(|at| at == it.by));
        let has_room = || victim.assignment.hosts().any(|host| site.has(host));
        !victim.shielded && (has_quota || has_room())
    };
    victims.retain(|(id, _)| state.running.get(id).is_none_or(is_in_the_way));
    let placed = victims.iter().filter_map(|(id, _)| state.running.get(id));
    let running = placed.filter(|it| it.stopping.is_none());
    let running = Vec::from_iter(running.map(|it| it.id().clone()));

    preempt::nominate(state, candidate, site, victims, None);
    forecast::show(state, Time::Now);
    if let Some(preemptor) = state.nominations.preemptor(id) {
        let accounts = Vec::from_iter(preemptor.charges().map(|(account, ..)| account));
        let mut without = state.begin();
        for account in accounts {
            without.refund(account, ask.queue, charge.clone());
        }
        if without.quota.refusal_soon(ask).is_none() {
            return;
        }
    }
    waiting::requeue(state, id);
    for victim in running {
        preempt::spare(state, &victim, Duration::ZERO);
    }
}

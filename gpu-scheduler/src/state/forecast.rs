//! What a host will look like once its stopping workers have gone and its preemptors have come.

use std::time::Duration;

use super::{State, WhatIf, waiting};
use crate::{
    cluster::{self, Free, HostId, Occupant},
    model::GangId,
    nominations::Time,
    txn::Reversible,
};

/// Makes the ledger show the cluster as it is now, or as it will be soon. A preemptor whose room
/// will not come is returned to its queue. No transaction on room may be open.
pub fn show(state: &mut State, time: Time) {
    if std::mem::replace(&mut state.outlook.time, time) != time {
        let mut hosts = Vec::from_iter(state.outlook.patched());
        hosts.extend(state.nominations.preempted_hosts());
        if time == Time::Soon {
            let gangs = state.running.index.stopping.values();
            hosts.extend(gangs.flat_map(|id| state.running[id].assignment.hosts()));
            hosts.extend(state.running.leftovers.iter().map(|(_, it)| it.host));
        }
        state.outlook.outdated.extend(hosts);
        if time == Time::Soon {
            state.preemption_budget.spend(state.outlook.outdated.len());
        }
    }
    waiting::renew_nominations(state);
    while let Some(&host) = state.outlook.outdated.first() {
        let fence_before = state.outlook.fence(host).map(|it| it.need.clone());
        state.outlook.clear(host, &mut state.cluster);
        state.outlook.outdated.remove(&host);
        state.nominations.reservations.hosts_changed([host]);
        let displaced = match time {
            Time::Now => fence(state, host),
            Time::Soon => {
                let mut txn = state.begin();
                let displaced = foresee(&mut txn, host, None);
                let undo = txn.commit_room();
                state.outlook.patch(host, undo, 0);
                displaced
            }
        };
        let fence = state.outlook.fence(host).map(|it| &it.need);
        if time == Time::Now && fence_before.is_some_and(|before| Some(&before) != fence) {
            state.backlog.freed.push(host);
        }
        displaced.iter().for_each(|id| waiting::requeue(state, id));
    }
}

/// Fences a host, and notes which of its preemptors have their room there. Returns those whose room
/// will not come.
fn fence(state: &mut State, host: HostId) -> Vec<GangId> {
    let nominees = state.nominations.preemptors_on(host).iter();
    let nominees = nominees.filter_map(|id| state.nominations.nominee(id));
    let sites = Vec::from_iter(nominees.map(|it| (it.id.clone(), it.site.clone())));
    for (id, site) in &sites {
        // Most often not even one worker fits, and nothing has to be tried.
        let accepts = |fit| state.placer.accepts(fit, host, &state.cluster);
        let is_free = site.workers_on(host).all(accepts) && state.begin().occupy(site, host);
        state.nominations.set_free(id, host, is_free);
    }
    let workers = sites.iter().flat_map(|(_, site)| site.workers_on(host));
    let free = Free::of(host, workers.map(|fit| &fit.need), &state.cluster.ledger);
    let is_checked = |(id, _): &(GangId, _)| state.nominations.just_found.contains(id);
    if free.is_nothing() && sites.iter().all(is_checked) {
        return Vec::new();
    }
    let mut txn = state.begin();
    let displaced = foresee(&mut txn, host, None);
    let need = free.lost(host, &mut txn.cluster.ledger);
    txn.rollback_to(0);
    if let Some(need) = need {
        let allocated = |txn: &WhatIf| txn.cluster.ledger.gpus().allocated_thousandths;
        let before = allocated(&txn);
        txn.take(host, &need);
        let fenced = allocated(&txn).saturating_sub(before);
        let undo = txn.commit_room();
        state.outlook.patch(host, undo, fenced);
    }
    displaced
}

/// Shows the future of a host that has no fence: the workers that are stopping go or, with `until`,
/// all that end by then; then its preemptors come. Returns the preemptors that did not fit.
///
/// With `Duration::MAX`, all gangs but services end, preemptors too.
pub fn foresee(txn: &mut WhatIf, host: HostId, until: Option<Duration>) -> Vec<GangId> {
    let (running, in_the_end) = (&txn.running, until == Some(Duration::MAX));
    // A preemptor needs all that are stopping gone.
    let has_preemptor = !txn.nominations.preemptors_on(host).is_empty();
    let is_gone = |end: Duration| has_preemptor || until.is_none_or(|it| end <= it.max(txn.now));
    let ranks = running.on_host(host).iter().filter_map(|(id, rank)| {
        let gang = &running[id];
        let goes = match gang.end() {
            _ if *rank >= gang.staying() => gang.stops_by(*rank).is_some_and(is_gone),
            Some(end) => until.is_some_and(|until| end <= until),
            None => in_the_end && !gang.gang.terms.service,
        };
        goes.then(|| gang.assignment.ranks[*rank as usize].occupied(&running.pods))?
    });
    let leftovers = running.leftovers.on_host(host);
    let leftovers = leftovers.filter(|(_, it)| it.end(txn.now).is_some_and(is_gone));
    let leftovers = leftovers.filter_map(|(key, _)| running.pods.occupied_by(key));
    for occupant in Vec::from_iter(ranks.chain(leftovers).map(Occupant::from)) {
        txn.make(cluster::Change::GiveBack(occupant));
    }
    let mut displaced = txn.nominations.preemptors_on(host).to_vec();
    displaced.retain(|id| {
        let stays = !in_the_end || txn.gang(id).is_some_and(|gang| gang.terms.service);
        let site = txn.nominations.nominee(id).map(|it| it.site.clone());
        stays && site.is_some_and(|site| !txn.occupy(&site, host))
    });
    displaced
}

/// When all that is stopping on these hosts should be gone. Not before now.
pub fn cleared_at(state: &State, hosts: impl Iterator<Item = HostId>) -> Duration {
    let running = &state.running;
    let ends = hosts.flat_map(|host| {
        let ranks = running.on_host(host).iter();
        let ranks = ranks.filter_map(|(id, rank)| running[id].stops_by(*rank));
        ranks.chain((running.leftovers.on_host(host)).filter_map(|(_, it)| it.end(state.now)))
    });
    ends.fold(state.now, Duration::max)
}

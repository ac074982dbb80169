//! Keeps room for a gang while it stops in order to move, so that no other gang starts there.

use std::{sync::Arc, time::Duration};

use super::{State, WhatIf, forecast, placed};
use crate::{
    cluster::{Change, Occupant},
    model::{Gang, GangId},
    nominations::{Destination, Move, Time},
    precedents::lineage,
    running::{STUCK_AFTER, Source},
    txn::Reversible,
};

/// How long room is kept for a gang whose pods have gone, and whose owner has yet to replace them.
const REPLACED_WITHIN: Duration = Duration::from_secs(2 * 60);

/// Takes as much of a destination as is free already. The gang has a right to reclaim the rest.
pub fn keep_room(state: &mut State, id: &GangId, destination: Destination) {
    let Some(gang) = state.running.get(id).filter(|it| it.is_preempted()) else {
        return;
    };
    let successor = identity(&gang.gang);
    let until = (gang.stops_by(0).unwrap_or(state.now)).saturating_add(STUCK_AFTER);
    cancel(state, id);
    let mut placeholders = Vec::new();
    for (host, fit) in destination {
        forecast::show(state, Time::Now);
        if state.placer.accepts(&fit, host, &state.cluster) {
            state.outlook.clear(host, &mut state.cluster);
            placeholders.push(Occupant::arrive(
                host,
                fit.need.clone(),
                &mut state.cluster.ledger,
            ));
            state.hosts_changed([host]);
        }
    }
    let kept = Move {
        placeholders,
        successor,
        returned: None,
        until,
    };
    state.nominations.moves.0.insert(id.clone(), kept);
}

fn identity(gang: &Gang) -> (u64, Option<Arc<str>>) {
    (lineage(gang), gang.terms.queue.clone())
}

/// Notes a gang that the scheduler did not know, which may be a moved one or its replacement.
pub fn on_added(state: &mut State, gang: &Gang) {
    let moves = &mut state.nominations.moves.0;
    if moves.is_empty() {
        return;
    }
    let identity = identity(gang);
    let awaited = moves.iter_mut().filter(|(_, it)| it.returned.is_none());
    let matching = awaited.filter(|(id, it)| **id == gang.id || it.successor == identity);
    if let Some((_, it)) = matching.min_by_key(|(id, _)| **id != gang.id) {
        it.returned = Some(gang.id.clone());
    }
}

/// Has the next pass end the move of a gang that will not come back, if it has one.
pub fn give_up(state: &mut State, id: &str) {
    if let Some(it) = state.nominations.moves.0.get_mut(id) {
        it.until = Duration::ZERO;
    }
}

/// Frees the room of the gangs that wait again, for them to take in this pass, and ends the moves
/// that are done, called off or overdue.
pub fn release_finished(state: &mut State) {
    for id in Vec::from_iter(state.nominations.moves.0.keys().cloned()) {
        let (running, now) = (&state.running, state.now);
        let Some(it) = state.nominations.moves.0.get_mut(&id) else {
            continue;
        };
        let is_over = match running.get(&id) {
            Some(gang) if gang.is_preempted() => gang.stops_by(0).is_none(),
            Some(gang) => gang.source != Source::Offered || it.returned.is_none(),
            None => {
                if state.pending.get(&id).is_some() {
                    it.returned = Some(id.clone());
                }
                let mut pods = running.pods.of_gang(&id);
                if pods.all(|(_, pod, _)| pod.occupies.is_none()) {
                    it.until = it.until.min(now.saturating_add(REPLACED_WITHIN));
                }
                false
            }
        };
        if is_over || it.until <= now {
            cancel(state, &id);
        } else if it.returned.is_some() {
            let placeholders = std::mem::take(&mut it.placeholders);
            release(state, placeholders);
        }
    }
}

/// Ends a gang's move, if it has one, and frees the room that is kept for it.
fn cancel(state: &mut State, id: &str) {
    if let Some(it) = state.nominations.moves.0.remove(id) {
        release(state, it.placeholders);
    }
}

fn release(state: &mut State, placeholders: Vec<Occupant>) {
    for it in placeholders {
        state.outlook.clear(it.host, &mut state.cluster);
        placed::give_back(state, (it.host, &it.need, &it.cards));
        state.hosts_changed([it.host]);
        state.changed();
    }
}

/// The cluster with only what is really taken of it: without fences, and without the room that is kept here.
pub fn without_placeholders(state: &mut State) -> WhatIf<'_> {
    let mut txn = state.begin();
    for host in Vec::from_iter(txn.outlook.patched()) {
        txn.unfence(host);
    }
    for it in Vec::from_iter(txn.nominations.moves.placeholders().cloned()) {
        txn.make(Change::GiveBack(it));
    }
    txn
}

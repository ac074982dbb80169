//! Keeps room for a gang while it stops in order to move, so that no other gang starts there.

use super::{State, WhatIf, forecast, placed};
use crate::{
    cluster::{Change, Occupant},
    model::GangId,
    nominations::{Destination, Time},
    txn::Reversible,
};

/// Takes as much of a destination as is free already. The gang has a right to reclaim the rest.
pub fn keep_room(state: &mut State, id: &GangId, destination: Destination) {
    if !state.running.get(id).is_some_and(|it| it.is_preempted()) {
        return;
    }
    release_room(state, id);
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
    state.nominations.moves.0.insert(id.clone(), placeholders);
}

/// Frees the room of the gangs that are no longer stopping for a move.
pub fn release_finished(state: &mut State) {
    let is_over = |id: &&GangId| {
        let gang = state.running.get(id);
        gang.is_none_or(|it| !it.is_preempted() || it.stops_by(0).is_none())
    };
    for id in Vec::from_iter(state.nominations.moves.0.keys().filter(is_over).cloned()) {
        release_room(state, &id);
    }
}

fn release_room(state: &mut State, id: &str) {
    for it in state.nominations.moves.0.remove(id).into_iter().flatten() {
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

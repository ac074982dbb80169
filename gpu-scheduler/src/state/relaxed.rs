//! Lets gangs wait as one although each asks for its own CPU and memory, or has its own anti-affinity.
//!
//! While many kinds of gang wait, a new one joins the class of its *relaxed* demand, which leaves those
//! out. Where that has no room, no member has. A member for which that says too little moves to the
//! class of its own demand.

use std::sync::Arc;

use super::State;
use crate::{
    model::{Demand, Gang},
    pending::ClassId,
    placement::{When, only_keeps_apart},
};

/// A gang that accepts this many nodes, or a quarter of all, may be relaxed.
const MANY_HOSTS: usize = 32;

/// The class that a gang is to wait in.
pub fn class_for(state: &mut State, gang: &Gang) -> ClassId {
    let relaxed = state
        .pending
        .classes
        .is_crowded()
        .then(|| demand(state, gang));
    let relaxed = relaxed.flatten().filter(|_| could_run_widely(state, gang));
    let demand = relaxed.as_ref().unwrap_or(&gang.demand);
    state.pending.classes.class_of(demand, None)
}

/// Whether a gang may stay in its class after a change to the queues.
pub fn may_stay(state: &State, gang: &Gang, class: ClassId) -> bool {
    let its = state.pending.classes.demand(class);
    its.fits_alike(&gang.demand) || demand(state, gang).is_some_and(|it| it.fits_alike(its))
}

/// Whether a gang fits the idle cluster, and accepts enough of its nodes that others will wait for the same.
fn could_run_widely(state: &mut State, gang: &Gang) -> bool {
    state.request(&gang.demand).is_ok_and(|request| {
        let hosts = state.placer.selected(&request).len();
        hosts >= MANY_HOSTS.min(state.ledger().id_limit() as usize / 4)
            && state.has_room(&gang.demand, &request, When::Idle)
    })
}

/// It keeps what any queue counts, so that all gangs of a group are charged the same.
fn demand(state: &State, gang: &Gang) -> Option<Arc<Demand>> {
    let [set] = &gang.demand.sets[..] else {
        return None;
    };
    let mut set = set.wants_gpus().then(|| set.clone())?;
    let (requests, columns) = (&mut set.requests, &state.quota.columns);
    requests.cpu_millis *= u64::from(columns.counts_cpu());
    requests.memory *= u64::from(columns.counts_memory());
    if only_keeps_apart(gang, &state.cluster) {
        Arc::make_mut(&mut set.constraints).anti_affinity = Box::default();
        set.one_per_host = true;
    }
    (set != gang.demand.sets[0]).then(|| gang.demand.with_sets(vec![set]))
}

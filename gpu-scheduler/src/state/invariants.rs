//! Recomputes every index and total from scratch, to find one that has drifted.

use super::{State, rollouts, spread};
use crate::{nominations::Time, pending::Status};

/// The first thing that is wrong, if any. It holds between any two calls of the scheduler.
pub fn check_invariants(state: &State) -> Result<(), String> {
    let (running, nominations, ledger) = (&state.running, &state.nominations, state.ledger());
    let is_real = state.evicted.is_empty() && state.outlook.time == Time::Now;
    ensure!(is_real, "a what-if has been left open");

    let (pods, outlook) = (&running.pods, &state.outlook);
    let bound = pods.iter().filter_map(|(key, _)| pods.occupied_by(key));
    let assigned = running.iter().flat_map(|gang| gang.assignment.held());
    let fences = outlook.patched().filter_map(|host| outlook.fence(host));
    let fences = fences.chain(nominations.moves.placeholders());
    let fences = fences.map(|it| (it.host, &it.need, &it.cards[..]));
    let occupants = bound.chain(assigned).chain(fences);
    state.cluster.check_invariants(occupants)?;
    state.placer.check_invariants(&state.cluster)?;
    let charges = running.charges().chain(nominations.charges());
    state.quota.check_invariants(charges, ledger)?;
    state.pending.check_invariants()?;
    running.check_invariants(&state.quota, ledger)?;
    nominations.check_invariants()?;
    rollouts::check_invariants(state)?;
    spread::check_invariants(state)?;
    (state.precedents).check_invariants(|id| state.gang(id).is_some())?;

    let mut nominated = 0;
    for pending in state.pending.iter() {
        let id = &pending.gang.id;
        ensure!(running.get(id).is_none(), "{id} both waits and is placed");
        let is_nominated = match pending.status {
            Status::Preempting => nominations.preemptor(id).is_some(),
            Status::Queued(_) if nominations.has_reservation(id) => true,
            _ => continue,
        };
        ensure!(is_nominated, "{id} preempts, but has no nomination");
        nominated += 1;
    }
    let nominees = nominations.preemptors().count() + nominations.reservations.all().count();
    ensure!(nominated == nominees, "a nominated gang does not wait");
    Ok(())
}

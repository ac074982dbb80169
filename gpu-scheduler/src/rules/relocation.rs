//! Which ranks of a gang that restarts can keep their nodes, and where the others may go.

use super::{limits, mixing, room};
use crate::{
    Map,
    cluster::{HostId, ProductId},
    model::{Demand, Gang},
    nominations::product_of,
    placement::{Choice, Request, Whereabouts},
    quota::{Amounts, Ask, QueueId},
    running::RunningGang,
    state::State,
};

/// What a gang had in the attempt that is ending.
pub struct Previous {
    pub gang: Gang,
    product: Option<ProductId>,
    pub queue: QueueId,
    pub charge: Amounts,
}

impl Previous {
    pub fn of(gang: &RunningGang) -> Self {
        Self {
            gang: gang.assignment.gang.clone(),
            product: gang.assignment.product,
            queue: gang.queue,
            charge: gang.charge.clone(),
        }
    }
}

/// The GPU product for a gang's next attempt, and the host of each rank that goes on: at least as many
/// as the gang needs. Its queue must not be charged for it meanwhile.
pub fn find(
    state: &mut State,
    was: &Previous,
    ranks: &[Whereabouts],
) -> Option<(Choice, Vec<Option<HostId>>)> {
    let (min, gang) = (was.gang.min_workers(), was.gang.resized(ranks.len() as u32));
    let permits = &|state: &mut State, charge: &_| is_affordable(state, charge, was);
    // The ranks that stay may be on any class of nodes.
    let request = state.request(&gang.demand).ok()?;
    let request = affordable(state, &gang.demand, &request.across_classes(), was)?;
    for choice in by_product(&request, was.product) {
        let ranks = staying(state, &gang.demand, ranks, choice);
        if ranks.iter().all(|rank| *rank == Whereabouts::Missing) {
            continue;
        }
        let hosts = mixing::beside(state, &gang, &ranks, &request, choice, permits);
        let Some(mut hosts) = hosts else { continue };
        // Identical workers are renumbered to fill a missing rank. Workers that differ cannot be,
        // because a rank decides the pod set.
        let gap = hosts.iter().position(Option::is_none);
        if let Some(gap) = gap.filter(|_| choice.len() > 1) {
            hosts[gap..].fill(None);
        }
        return (hosts.iter().flatten().count() >= min as usize).then(|| (choice.clone(), hosts));
    }
    // No rank can stay, so nothing ties the gang to a domain or to a type of GPU.
    let yields = state.nominations.reservations.all();
    let sizes = [gang.clone(), gang.resized(min)];
    sizes.into_iter().find_map(|gang| {
        let request = state.request(&gang.demand).ok()?;
        let request = affordable(state, &gang.demand, &request, was)?;
        let request = limits::ranked(state, &gang.demand, was.queue, &request).unwrap_or(request);
        let plan = room::find(state, &gang, &request, yields, permits).ok()?;
        let hosts = (0..ranks.len()).map(|at| plan.hosts.get(at).copied());
        Some((plan.choice.clone(), hosts.collect()))
    })
}

/// The choices that quota permits.
fn affordable(
    state: &State,
    demand: &Demand,
    request: &Request,
    was: &Previous,
) -> Option<Request> {
    request.only(|choice| is_affordable(state, &state.charge_for(demand, choice), was))
}

/// A gang may keep what it was charged, whatever has become of its queue.
fn is_affordable(state: &State, charge: &Amounts, was: &Previous) -> bool {
    let is_kept = |(at, it)| it <= was.charge.get(at) || state.quota.columns.is_undecided(at);
    let ask = Ask::new(was.queue, charge);
    charge.iter().all(is_kept) || state.quota.refusal_now(ask).is_none()
}

/// A request's choices, with that of the given GPU product first.
pub fn by_product(request: &Request, product: Option<ProductId>) -> impl Iterator<Item = &Choice> {
    let mut choices = Vec::from_iter(request.choices());
    choices.sort_by_key(|choice| product_of(choice) != product);
    choices.into_iter()
}

/// The ranks again, with those missing whose hosts take no new pods or are too small for them.
pub fn staying(
    state: &State,
    demand: &Demand,
    ranks: &[Whereabouts],
    choice: &Choice,
) -> Vec<Whereabouts> {
    let mut slots = Map::default();
    let ranks = ranks.iter().zip(demand.set_of_each_rank());
    let ranks = ranks.map(|(rank, set)| {
        let (Whereabouts::Assigned(host) | Whereabouts::Wanted(host)) = *rank else {
            return Whereabouts::Missing;
        };
        let all = || state.slots_if_empty(&choice[set], host);
        let left = slots.entry((host, set)).or_insert_with(all);
        let stays = left.checked_sub(1).map(|fewer| *left = fewer);
        stays.map_or(Whereabouts::Missing, |()| *rank)
    });
    ranks.collect()
}

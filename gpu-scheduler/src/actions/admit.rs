//! Starts a waiting gang for which there is free room and quota.

use std::time::Duration;

use crate::{
    cluster::HostId,
    model::{Gang, GangId, Placement, Position, Reason},
    nominations::{Slots, Time, same_product},
    pending::{Candidate, GroupId, GroupKey},
    placement::{Choice, Failure, Plan, Request, When, search_limit},
    report::reasons,
    rules::{
        backfill,
        limits::{self, Refused},
        room::{self, NoRoom},
        starvation,
    },
    state::{State, affinity, forecast, placed, routing, waiting},
};

/// How many preemptors look for other room after a change.
const MAX_DIVERTED: usize = 8;

pub enum Outcome {
    Started,
    /// It failed where others of its class might not, and now waits in this group.
    Moved(GroupId),
    /// Only a nomination is in the way.
    Fenced,
    Failed,
}

/// Why a search found no place.
enum Miss {
    Quota(Refused),
    Room {
        why: NoRoom,
        /// Whether quota left the gang fewer choices.
        is_narrowed: bool,
    },
}

/// The reservations that a gang would delay, and those of them that it must not.
#[derive(Clone, Copy)]
struct Reserved {
    delayed: Slots,
    yields: Slots,
}

/// Starts a queued gang if it can. If not, notes what has to change before it is tried again.
/// `request` is that of its class, or else `is_partial`.
pub fn queued(
    state: &mut State,
    candidate: &Candidate,
    request: &Request,
    is_partial: bool,
    yields: Slots,
) -> Outcome {
    let (gang, key, entry) = (&candidate.gang, candidate.key, candidate.entry);
    let all = state.nominations.reservations.all();
    let is_short =
        |slot| backfill::window(state, slot).is_some_and(|window| entry.length <= window);
    let harmless = match entry.length {
        Duration::MAX => Slots::NONE,
        _ => all.only(is_short),
    };
    let reserved = Reserved {
        delayed: all.without(harmless),
        yields: yields.without(harmless),
    };
    if reserved.yields == all && !all.is_empty() && state.pending.classes.is_fenced(key.class) {
        return Outcome::Fenced;
    }
    let start = |state: &mut State, plan: Plan| placed::start(state, &gang.id, key.queue, plan);
    let found = match &candidate.relaxed {
        None => search(state, gang, key, request, reserved, start),
        Some(demand) => {
            let mut relaxed = gang.clone();
            relaxed.demand = demand.clone();
            let keep = |_: &mut State, plan: Plan| (plan.choice.clone(), plan.hosts);
            match search(state, &relaxed, key, request, reserved, keep) {
                Ok(hint) => return start_relaxed(state, candidate, reserved, hint),
                Err(miss) => Err(miss),
            }
        }
    };
    let (no_room, is_narrowed) = match found {
        Ok(()) => return Outcome::Started,
        Err(Miss::Quota(Refused::Reserved)) => return Outcome::Fenced,
        Err(Miss::Quota(_)) if is_partial => return Outcome::Failed,
        Err(Miss::Quota(Refused::By(queue))) => {
            state.pending.classes.set_over_quota(entry.group, queue);
            return Outcome::Failed;
        }
        Err(Miss::Room { why, is_narrowed }) => (why, is_narrowed),
    };
    if is_narrowed {
        starvation::note_refusals(state, entry.group);
    }
    let (reason, fenced) = match no_room {
        NoRoom::Failure(Failure::Affinity(likeness, reason)) => {
            match state.pending.reclassify(candidate, Some(likeness)) {
                group if group != entry.group => return Outcome::Moved(group),
                _ => (Some(reason), false),
            }
        }
        NoRoom::Failure(Failure::Shared(reason)) => (Some(reason), false),
        NoRoom::Failure(Failure::NoRoom) => (None, false),
        NoRoom::Fenced => (None, true),
    };
    // With fewer choices, its failure says nothing about the rest of its class, unless none has room.
    let demand = candidate.relaxed.as_ref().unwrap_or(&gang.demand);
    let lacks_room = !fenced && reason.is_none();
    if !is_partial && (!is_narrowed || lacks_room && !state.has_room(demand, request, When::Now)) {
        let classes = &mut state.pending.classes;
        classes.set_unschedulable(key.class, reason, fenced);
    }
    match fenced {
        true => Outcome::Fenced,
        false => Outcome::Failed,
    }
}

/// Finds a plan that quota permits and that harms no nomination, and hands it to `then`.
fn search<T>(
    state: &mut State,
    gang: &Gang,
    key: GroupKey,
    request: &Request,
    Reserved { delayed, yields }: Reserved,
    then: impl FnOnce(&mut State, Plan) -> T,
) -> Result<T, Miss> {
    let narrowed = limits::permitted(state, gang, key, request, yields).map_err(Miss::Quota)?;
    let request = narrowed.as_ref().unwrap_or(request);
    let ranked = limits::ranked(state, &gang.demand, key.queue, request);
    let request = ranked.as_ref().unwrap_or(request);
    let permits = &limits::permits_now(key, yields);
    // Even a gang that need not yield takes reserved room only if there is no other.
    let found = match room::find(state, gang, request, delayed, permits) {
        Err(NoRoom::Fenced) if yields != delayed => {
            room::find(state, gang, request, yields, permits)
        }
        found => found,
    };
    let plan = found.map_err(|why| Miss::Room {
        why,
        is_narrowed: narrowed.is_some(),
    })?;
    Ok(then(state, plan))
}

/// Starts a gang whose relaxed demand has room on these hosts, or else has it wait by its own demand.
fn start_relaxed(
    state: &mut State,
    candidate: &Candidate,
    reserved: Reserved,
    (product, hosts): (Choice, Vec<HostId>),
) -> Outcome {
    let (gang, key) = (&candidate.gang, candidate.key);
    let start = |state: &mut State, plan: Plan| placed::start(state, &gang.id, key.queue, plan);
    let started = state.request_for(candidate).is_ok_and(|request| {
        // A search for several workers counts every node, and would mostly find the same hosts.
        let are_open = hosts.len() > 1 && !hosts.iter().any(|it| state.nominations.is_on(*it));
        let choice = same_product(&request, &product).filter(|_| are_open);
        match choice.filter(|choice| fits_on(state, gang, choice, &hosts)) {
            Some(choice) => {
                start(state, placed::plan_on(state, choice, hosts));
                true
            }
            None => search(state, gang, key, &request, reserved, start).is_ok(),
        }
    });
    match started {
        true => Outcome::Started,
        false => Outcome::Moved(state.pending.reclassify(candidate, None)),
    }
}

fn fits_on(state: &mut State, gang: &Gang, choice: &Choice, hosts: &[HostId]) -> bool {
    let ranks = Vec::from_iter(hosts.iter().copied().enumerate());
    let (affinity, cluster) = (affinity::of(state, gang), &mut state.cluster);
    let placer = &state.placer;
    placer
        .check(gang, choice, &ranks, |_| false, affinity, cluster)
        .is_ok()
}

/// Starts the preemptors whose room and quota are free, and adds them to `placed`.
pub fn preemptors(state: &mut State, placed: &mut Vec<GangId>) {
    for (position, id) in state.nominations.ready.clone() {
        // One that has started may have taken room that another counted as free.
        forecast::show(state, Time::Now);
        if !state.nominations.ready.contains_key(&position) {
            continue;
        }
        if on_its_site(state, &id).is_some() {
            placed.push(id);
        } else if !state.running.any_stopping() {
            waiting::requeue(state, &id);
        }
    }
    // The preemptors that would wait longest look for other room, unless they are newly nominated.
    let last = state.nominations.expiries.iter().rev().take(MAX_DIVERTED);
    let last = last.map(|(_, id)| id.clone());
    let due = |id: &GangId| state.preemption_budget.due && !state.nominations.changed.contains(id);
    for id in Vec::from_iter(last.filter(due)) {
        placed.extend(elsewhere(state, &id).map(|()| id));
    }
    forecast::show(state, Time::Now);
}

/// Starts the gangs that have stopped in order to move, before any other can take their new room.
pub fn moved(state: &mut State, placed: &mut Vec<GangId>) {
    for id in Vec::from_iter(state.nominations.moves.returned().cloned()) {
        if let Some(candidate) = state.pending.candidate(&id)
            && let Ok(request) = state.request_of(candidate.key.class)
        {
            waiting::renew_nominations(state);
            let yields = backfill::binding(state, candidate.entry.group);
            if let Outcome::Started = queued(state, &candidate, &request, true, yields) {
                placed.push(id);
            }
        }
    }
}

/// A preemptor's gang and request, if quota lets it start beside the workers that are still stopping.
fn permitted_preemptor(state: &mut State, id: &str) -> Option<(Gang, Request)> {
    let nominee = &state.nominations.preemptor(id)?.nominee;
    state.quota.permits_nominated(nominee.ask()).then_some(())?;
    let gang = state.gang(id)?.clone();
    let request = state.request(&gang.demand).ok()?;
    Some((gang, request))
}

/// Starts a preemptor on its nominated hosts, if all that a placement needs holds there now.
fn on_its_site(state: &mut State, id: &str) -> Option<()> {
    let (gang, request) = permitted_preemptor(state, id)?;
    let nominee = state.nominations.nominee(id)?;
    let (queue, hosts) = (nominee.key.queue, nominee.site.hosts.clone());
    let choice = same_product(&request, &nominee.site.choice)?;
    for host in &hosts {
        state.outlook.clear(*host, &mut state.cluster);
    }
    fits_on(state, &gang, choice, &hosts).then_some(())?;
    placed::start(state, id, queue, placed::plan_on(state, choice, hosts));
    Some(())
}

/// Starts a preemptor in room that has come free outside its nomination, if there is enough.
fn elsewhere(state: &mut State, id: &str) -> Option<()> {
    forecast::show(state, Time::Now);
    let (gang, request) = permitted_preemptor(state, id)?;
    let nominee = state.nominations.nominee(id)?;
    // Quota has granted it this charge and no other, which only a choice on one class is sure to have.
    let is_granted = |it: &_| state.charge_for(&gang.demand, it) == nominee.charge;
    let request = request.only(|it| !request.mixes(it) && is_granted(it))?;
    let (queue, yields) = (nominee.key.queue, state.nominations.reservations.all());
    let plan = room::find(state, &gang, &request, yields, &|_, _| false).ok()?;
    placed::start(state, id, queue, plan);
    Some(())
}

/// Starts a gang that the scheduler does not know yet ahead of all others and of any reservation, or says why not.
pub fn at_once(state: &mut State, gang: Gang, position: Position) -> Result<Placement, Reason> {
    state.placer.observe(&gang.demand);
    state.pending.classes.drop_empty();
    let (queue, _) = routing::route(state, &gang)?;
    let key = waiting::group_key(state, &gang, queue);
    let request = state.request_of(key.class)?;
    let Ok(narrowed) = limits::permitted(state, &gang, key, &request, Slots::NONE) else {
        return Err(reasons::over_quota(state, &gang.demand, key, &request));
    };
    let (all, request) = (&request, narrowed.as_ref().unwrap_or(&request));
    let permits = &limits::permits_now(key, Slots::NONE);
    let plan =
        room::find(state, &gang, request, Slots::NONE, permits).map_err(|why| match why {
            NoRoom::Fenced => reasons::fenced(state, None),
            NoRoom::Failure(Failure::Shared(reason) | Failure::Affinity(_, reason)) => reason,
            NoRoom::Failure(Failure::NoRoom) => {
                let reason = state.placer.explain(&gang.demand, request, &state.cluster);
                reason.unwrap_or_else(|| match narrowed.is_some() && all.has_classes {
                    true => reasons::over_quota(state, &gang.demand, key, all),
                    false => search_limit(&gang.demand),
                })
            }
        })?;
    let id = gang.id.clone();
    placed::place(state, gang, position, queue, plan);
    Ok(placed::offer(state, &id))
}

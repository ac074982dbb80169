//! Why a gang waits.

use crate::{
    Map,
    model::{Demand, GangId, Order, Reason, ReasonKind},
    pending::{ClassId, GroupId, GroupKey, MAX_RETOLD, Status},
    placement::Request,
    quota::ROOT,
    rules::{backfill, limits},
    state::State,
    wording,
};

/// Each class's lack of room, worked out once while nothing changes.
type Shortfalls = Map<ClassId, Option<Reason>>;

pub fn of_gang(state: &mut State, id: &str) -> Option<Reason> {
    match &state.pending.get(id)?.status {
        Status::Queued(entry) => of_group(state, entry.group),
        Status::Refused(reason, _) => Some(reason.clone()),
        Status::Preempting => {
            let message = match state.nominations.preemptor(id)?.victims.len() as u64 {
                0 => "has a place, and waits for the pods that are stopping there".into(),
                victims => format!(
                    "has a place, and waits for {} to stop",
                    wording::count(victims, "preempted job")
                ),
            };
            Some(Reason::new(ReasonKind::Preempting, message))
        }
    }
}

/// The gangs that have to be told why they wait, the oldest first.
pub fn take_news(state: &mut State) -> Vec<(GangId, Reason)> {
    if state.pending.groups().unexplained.is_empty() && state.pending.untold.is_empty() {
        return Vec::new();
    }
    let (mut told, mut retold) = (Vec::new(), Vec::new());
    let mut shortfalls = Shortfalls::default();
    for id in std::mem::take(&mut state.pending.groups_mut().unexplained) {
        let group = state.pending.group(id);
        let still_refused = group.over_quota.is_some_and(|by| by != ROOT);
        if group.members.is_empty() || still_refused && group.waits_for(ReasonKind::OverQuota) {
            continue;
        }
        if let Some(reason) = explain(state, id, &mut shortfalls) {
            let [must, may] = state.pending.group_mut(id).tell(reason.kind());
            let with_reason = |(position, id)| (position, id, reason.clone());
            told.extend(must.into_iter().map(with_reason));
            retold.extend(may.into_iter().map(with_reason));
        }
    }
    retold.sort_unstable_by_key(|(position, ..)| *position);
    told.extend(retold.into_iter().take(MAX_RETOLD));
    for id in std::mem::take(&mut state.pending.untold) {
        let position = state.pending.get(&id).map(|it| it.position);
        told.extend((position.zip(of_gang(state, &id))).map(|(at, reason)| (at, id, reason)));
    }
    told.sort_unstable_by_key(|(position, ..)| *position);
    Vec::from_iter(told.into_iter().map(|(_, id, reason)| (id, reason)))
}

pub fn of_group(state: &mut State, id: GroupId) -> Option<Reason> {
    explain(state, id, &mut Shortfalls::default())
}

fn explain(state: &mut State, id: GroupId, shortfalls: &mut Shortfalls) -> Option<Reason> {
    let group = state.pending.group(id);
    let (key, strict) = (group.key, state.settings.order == Order::Strict);
    let unschedulable = state.pending.classes.is_unschedulable(key.class);
    (unschedulable || group.over_quota.is_some() || group.failed || strict).then_some(())?;

    // A limit comes first, since no number of nodes would help.
    let mut refusals = Vec::new();
    if key.may_be_refused(&state.quota) {
        state.update_charges(id);
        refusals.extend(state.pending.group(id).asks().map(|ask| {
            let refusal = state.quota.refusal_now(ask)?;
            Some((refusal.by == ROOT, state.quota.explain(ask, refusal)))
        }));
    }
    let limited = |refusal: &Option<(bool, Reason)>| matches!(refusal, Some((false, _)));
    if !refusals.is_empty() && refusals.iter().all(limited) {
        return refusals.swap_remove(0).map(|(_, reason)| reason);
    }
    if let Some((ahead, _)) = limits::would_starve(state, id) {
        let message = format!(
            "would keep {} from what the queue's limit allows; only a job whose timeLimit and \
             grace period end before that is free may go first",
            state.name_of(&ahead)
        );
        return Some(Reason::new(ReasonKind::OverQuota, message));
    }

    let class = state.pending.classes.class(key.class);
    let (known, demand) = (class.reason.clone(), class.demand.clone());
    let shortfall = shortfalls.entry(key.class).or_insert_with(|| {
        (known.filter(|_| unschedulable)).or_else(|| match state.request_of(key.class) {
            Ok(request) => state.placer.explain(&demand, &request, &state.cluster),
            Err(reason) => Some(reason),
        })
    });
    let never_fits = shortfall.iter().any(|it| it.kind().is_permanent());
    state.pending.classes.class(key.class).never_fits = Some(never_fits);
    let lent = refusals.into_iter().flatten().map(|(_, reason)| reason);
    if let Some(reason) = shortfall.clone().into_iter().chain(lent).next() {
        return Some(reason);
    }
    if strict {
        let message = "waits behind an earlier job that does not fit".into();
        return Some(Reason::new(ReasonKind::Reserved, message));
    }
    let yields = backfill::must_yield(state, id);
    let is_fenced = state.pending.classes.is_fenced(key.class) || !unschedulable;
    let any_preemptor = state.nominations.preemptors().next().is_some();
    (is_fenced && (yields || any_preemptor)).then(|| fenced(state, yields))
}

/// The reason of a gang that would fit but for a preemptor, or the reservation to which it `yields`.
pub fn fenced(state: &State, yields: bool) -> Reason {
    let message = match state.nominations.reservation.as_ref().filter(|_| yields) {
        None => "would fit only where room is being freed for another job".into(),
        Some(reservation) => {
            let remedy = match reservation.start {
                Some(_) => {
                    "; only a job whose timeLimit and grace period end before that starts may go first"
                }
                None => ", whose start is not known",
            };
            let name = state.name_of(&reservation.nominee.id);
            format!("would fit, but would delay {name}{remedy}")
        }
    };
    Reason::new(ReasonKind::Reserved, message)
}

/// Why quota refuses a gang on every GPU product.
pub fn over_quota(state: &State, demand: &Demand, key: GroupKey, request: &Request) -> Reason {
    let reason = request.choices().find_map(|choice| {
        let charge = state.charge_for(demand, choice);
        let ask = key.ask(&charge);
        Some(state.quota.explain(ask, state.quota.refusal_now(ask)?))
    });
    reason.unwrap_or_else(|| fenced(state, true))
}

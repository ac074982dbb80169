//! Finds room for one gang, clear of what is nominated for others.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    backfill,
    mixing::{self, Permits},
};
use crate::{
    cluster::{Change, HostId},
    model::Gang,
    nominations::{Slots, Time},
    placement::{Failure, Plan, Request, When},
    state::{State, WhatIf, affinity, forecast},
    txn::Reversible,
};

/// After this many plans that would harm a nomination, all nominated hosts are ruled out.
const MAX_DETOURS: usize = 16;

/// How often the bounded search may fail for one [`Probe`] before it is asked less often.
const MAX_FAILURES: u32 = 12;

/// What it costs the search budget to find that a gang's classes of nodes lack the quota.
const MIXING_STEPS: usize = 4;

pub enum NoRoom {
    /// There is room only on nodes that are nominated for others.
    Fenced,
    Failure(Failure),
}

/// Room that is free now and harms no preemptor nor a reservation that the gang `yields` to.
pub fn find<'a>(
    state: &mut State,
    gang: &Gang,
    request: &'a Request,
    yields: Slots,
    permits: Permits,
) -> Result<Plan<'a>, NoRoom> {
    // Changing the view is dear, and room that harms no preemptor is free in both.
    if state.outlook.time == Time::Soon {
        forecast::show(state, Time::Soon);
        if !state.has_room(&gang.demand, request, When::Now) {
            return Err(NoRoom::Failure(Failure::NoRoom));
        }
    }
    forecast::show(state, Time::Now);
    let mut found = mixing::plan(state, gang, request, permits).map_err(NoRoom::Failure)?;
    // Fences keep plain amounts only, so each plan is checked, and hosts that fail are closed.
    let (mut closed, mut fenced) = (BTreeSet::new(), false);
    let mut near = None;
    for detour in 0..=MAX_DETOURS + 1 {
        let harmed = harmed(state, gang, &found, yields, fenced);
        if harmed.is_empty() {
            return Ok(found);
        }
        if detour == MAX_DETOURS {
            closed.extend(state.nominations.hosts());
        } else if fenced || yields.is_empty() {
            closed.extend(harmed);
        }
        fenced = !yields.is_empty();
        let near =
            *near.get_or_insert_with(|| backfill::reservations_near(state, request) & yields);
        let mut txn = state.begin();
        near.iter()
            .for_each(|slot| backfill::fence_reservation(&mut txn, slot));
        closed.iter().for_each(|host| txn.close(*host));
        found = mixing::plan(&mut txn, gang, request, permits).map_err(|_| NoRoom::Fenced)?;
    }
    Err(NoRoom::Fenced)
}

/// The hosts on which a plan would harm a preemptor or a reservation that its gang `yields` to.
/// `fenced` says that the plan was found with the reservations' fences up.
fn harmed(state: &mut State, gang: &Gang, plan: &Plan, yields: Slots, fenced: bool) -> Vec<HostId> {
    let nominations = &state.nominations;
    // On a draining node the fence blocks everything but GPUs, so only GPUs need checking.
    let may_slip = !fenced || gang.demand.may_have_gpus();
    let reservations = &nominations.reservations;
    let counts = |slot| yields.has(slot) && (reservations[slot].start.is_some() || may_slip);
    if yields.is_empty() && nominations.preempted_hosts().next().is_none() {
        return Vec::new();
    }
    let mut nominated = BTreeMap::<_, Vec<_>>::new();
    for (&host, set) in plan.hosts.iter().zip(gang.demand.set_of_each_rank()) {
        let reserved = reservations.on_host(host).is_some_and(counts);
        let preempted = !nominations.preemptors_on(host).is_empty();
        if reserved || preempted {
            let key = (host, preempted, reserved);
            nominated.entry(key).or_default().push(set);
        }
    }
    nominated.retain(|&(host, preempted, reserved), sets| {
        let mut txn = state.begin();
        txn.unfence(host);
        for set in sets {
            let (need, shared) = (plan.choice[*set].need.clone(), plan.shared);
            txn.make(Change::Take { host, need, shared });
        }
        let displaces = |txn: &mut WhatIf| !forecast::foresee(txn, host, None).is_empty();
        preempted && displaces(&mut txn.begin())
            || reserved && !backfill::reservation_fits(&mut txn, host, false)
    });
    nominated.into_keys().map(|(host, ..)| host).collect()
}

/// Asks again and again whether one gang fits, while a transaction changes the ledger.
pub struct Probe<'a> {
    pub gang: &'a Gang,
    pub request: &'a Request,
    /// Whether inter-pod constraints touch the gang.
    pub inter_pod: bool,
    /// Whether it may mix classes of nodes, so that whether it fits depends on quota too.
    pub mixes: bool,
    permits: Permits<'a>,
    failures: u32,
    /// After a failure of the bounded search, so many more questions are answered no without it.
    skips: u32,
}

impl<'a> Probe<'a> {
    pub fn new(
        state: &mut State,
        gang: &'a Gang,
        request: &'a Request,
        permits: Permits<'a>,
    ) -> Self {
        Self {
            gang,
            request,
            inter_pod: affinity::of(state, gang).is_some(),
            mixes: request.has_classes && request.choices().any(|it| request.mixes(it)),
            permits,
            failures: 0,
            skips: 0,
        }
    }

    /// Room for the gang in the ledger as it is.
    pub fn plan(&self, state: &mut State) -> Option<Plan<'a>> {
        mixing::plan(state, self.gang, self.request, self.permits).ok()
    }

    /// Whether the gang fits. Exact for like workers without inter-pod constraints. For others it
    /// may miss a fit, more often the more it has failed, unless it is the `last` question.
    pub fn fits(&mut self, state: &mut State, last: bool) -> bool {
        if !state.has_room(&self.gang.demand, self.request, When::Now) {
            return false;
        }
        if self.gang.demand.sets.len() == 1 && !self.inter_pod {
            let fits = !self.mixes || mixing::fits(state, self.gang, self.request, self.permits);
            state
                .preemption_budget
                .spend(usize::from(!fits) * MIXING_STEPS);
            return fits;
        }
        if !last && (self.skips > 0 || self.failures >= 2 * MAX_FAILURES) {
            self.skips = self.skips.saturating_sub(1);
            return false;
        }
        let fits = self.plan(state).is_some();
        if !fits {
            self.failures += 1;
            self.skips = (1 << self.failures.saturating_sub(MAX_FAILURES).min(16)) - 1;
            let hosts = state.cluster.ledger.id_limit();
            state.preemption_budget.spend(hosts as usize);
        }
        fits
    }
}

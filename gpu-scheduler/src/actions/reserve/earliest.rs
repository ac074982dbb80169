//! Finds the earliest site that the running gangs' time limits allow, or else one to drain.

use std::{
    cmp::Reverse,
    ops::{Bound, Range},
    sync::Arc,
    time::Duration,
};

use crate::{
    Set,
    cluster::{Free, HostId},
    model::GangId,
    nominations::{Site, Time},
    pending::Candidate,
    placement::{Request, When},
    quota::{Account, Ask, ROOT},
    rules::{
        backfill,
        room::{self, Probe},
    },
    state::{State, WhatIf, forecast},
    txn::{Reversible, Savepoint},
};

/// How many hosts with free cards a site tries to do without.
const MAX_SPARED: usize = 256;

/// The delay before the next search for an earlier start, for each step spent over `FREE_STEPS`.
const PAUSE_A_STEP: Duration = Duration::from_millis(20);
const FREE_STEPS: usize = 512;

/// Ends running gangs in a transaction until a waiting one fits.
struct Search<'a> {
    txn: WhatIf<'a>,
    probe: Probe<'a>,
    /// The gang's charge on each GPU product. Empty if quota is sure to permit them all.
    asks: Vec<Ask<'a>>,
    /// How many workers it has taken off their nodes.
    ended: usize,
}

/// A site for a gang, and when it is free. With `improving`, the gang has one that quota permits, and
/// only a site with a known start is of use.
pub fn find(
    state: &mut State,
    candidate: &Candidate,
    request: &Request,
    improving: bool,
) -> Option<(Arc<Site>, Option<Duration>)> {
    let Candidate { gang, key, .. } = candidate;
    let waited = state.now.saturating_sub(candidate.position.0);
    let drains = !improving && waited >= state.settings.drain_after;
    (drains || improving || state.running.any_ending()).then_some(())?;
    // Any refusal rules a product out, but for a lending limit: what is borrowed comes back like room.
    let refusal = |state: &State, charge: &_| state.quota.refusal_soon(key.ask(charge));
    let charge = |choice: &_| state.charge_for(&gang.demand, choice);
    let is_permitted = |it: &_| refusal(state, &charge(it)).is_none_or(|it| it.by == ROOT);
    let request = &request.only(|it| improving || is_permitted(it))?;
    let charges = Vec::from_iter(request.choices().map(charge));
    let contested = state.quota.withholds || charges.iter().any(|it| refusal(state, it).is_some());
    let probe = Probe::new(state, gang, request);
    state
        .has_room(&gang.demand, probe.request, When::Idle)
        .then_some(())?;
    forecast::show(state, Time::Soon);
    let hosts = state.cluster.ledger.id_limit();
    let idle = (0..hosts).map(|host| (Reverse(state.cluster.ledger.room(host).cards), host));
    let mut idle = Vec::from_iter(idle.filter(|(Reverse(cards), _)| *cards > 0));
    idle.sort_unstable();
    idle.truncate(MAX_SPARED);

    let mut search = Search {
        txn: state.begin(),
        probe,
        asks: Vec::from_iter(charges.iter().filter(|_| contested).map(|it| key.ask(it))),
        ended: 0,
    };
    let start = search.end_by_time_limits();
    if start.is_some() {
        search.spare_idle(&idle);
    }
    let fits = start.is_some() || drains && search.drain();
    let plan = fits.then(|| room::plan(&mut search.txn, gang, request));
    let plan = plan.and_then(Result::ok);
    let steps = search.ended + idle.len() + 1;
    drop(search);
    if improving {
        let pause = PAUSE_A_STEP * steps.saturating_sub(FREE_STEPS) as u32;
        state.nominations.improve_from = state.now.saturating_add(pause);
    } else if plan.is_none() {
        state.reservation_budget.spend(steps + hosts as usize / 64);
    }

    let site = plan.map(|plan| Site::new(&gang.demand, request, plan.choice, plan.hosts))?;
    let start = start.map(|at| at.max(forecast::cleared_at(state, site.distinct_hosts())));
    if contested {
        let charge = state.charge_for(&gang.demand, &site.choice);
        let refusal = refusal(&backfill::usage_at(state, start), &charge);
        (refusal.is_none_or(|it| start.is_none() && it.by == ROOT)).then_some(())?;
    }
    Some((site, start))
}

impl Search<'_> {
    /// Whether the gang has both quota and room. See [`Probe::fits`] for `last`.
    fn suffices(&mut self, last: bool) -> bool {
        let permitted = |ask: &Ask| self.txn.quota.refusal_soon(*ask).is_none();
        (self.asks.is_empty() || self.asks.iter().any(permitted))
            && self.probe.fits(&mut self.txn, last)
    }

    /// Frees a gang's quota and room. Returns the changes that free the room.
    fn end(&mut self, id: &GangId) -> Range<Savepoint> {
        let gang = &self.txn.running[id];
        let (queue, staying) = (gang.queue, gang.staying());
        if let Some(charge) = (!self.asks.is_empty()).then(|| gang.charge.clone()) {
            self.txn.refund(Account::Used, queue, charge);
        }
        let start = self.txn.savepoint();
        self.ended += self.txn.vacate(id, 0..staying);
        if self.probe.inter_pod {
            self.txn.mark_evicted(id, 0);
        }
        start..self.txn.savepoint()
    }

    /// Ends the gangs with time limits one after the other, until that suffices. Returns when it does.
    fn end_by_time_limits(&mut self) -> Option<Duration> {
        let (mut after, mut time) = (Bound::Unbounded, self.txn.now);
        loop {
            let next = (self.txn.running.index.ends.range((after, Bound::Unbounded))).next();
            let next = next.map(|(key, id)| (*key, id.clone()));
            let more_at_once = next.as_ref().is_some_and(|((end, _), _)| *end <= time);
            if !more_at_once && self.suffices(next.is_none()) {
                return Some(time);
            }
            let (key, id) = next?;
            (after, time) = (Bound::Excluded(key), time.max(key.0));
            self.end(&id);
        }
    }

    /// Takes the cards that are free now out of reach, as far as the gang fits without them. Gangs
    /// with no time limit can then have them.
    fn spare_idle(&mut self, idle: &[(Reverse<u16>, HostId)]) {
        let (gang, request) = (self.probe.gang, self.probe.request);
        // The fewest domains matter more, and a gang that fits now needs no other site.
        if request.span.preferred.is_some() || !gang.demand.wants_gpus() || self.ended == 0 {
            return;
        }
        for &(Reverse(cards), host) in idle {
            let ledger = &mut self.txn.cluster.ledger;
            let product = Some(ledger.room(host).product);
            let mut fits = request.choices().flatten();
            let fit = fits.find(|fit| fit.product == product);
            if let Some(need) = fit.and_then(|fit| Free::cards(cards, &fit.need, ledger)) {
                let before = self.txn.savepoint();
                self.txn.take(host, &need);
                if !self.probe.fits(&mut self.txn, false) {
                    self.txn.rollback_to(before);
                }
            }
        }
    }

    /// Ends gangs with no time limit, from the hosts that are closest to empty, until that suffices.
    /// Then puts back those that are not needed.
    fn drain(&mut self) -> bool {
        let (state, ledger) = (&*self.txn, &self.txn.cluster.ledger);
        let hosts = ledger.nodes().map(|(host, _)| host);
        let mut hosts = Vec::from_iter(hosts.filter(|host| self.probe.could_use(state, *host)));
        let workers = |host| state.running.on_host(host).len();
        hosts.sort_by_key(|it| (Reverse(ledger.room(*it).cards), workers(*it)));
        let (mut seen, mut drained) = (Set::default(), Vec::new());
        let suffices = hosts.into_iter().any(|host| {
            let before = drained.len();
            for (id, _) in self.txn.running.on_host(host).to_vec() {
                let gang = &self.txn.running[&id];
                if gang.end().is_none() && !gang.gang.terms.service && seen.insert(id.clone()) {
                    drained.push(self.end(&id));
                }
            }
            drained.len() > before && self.suffices(false)
        });
        if !suffices && !self.suffices(true) {
            return false;
        }
        for changes in drained.into_iter().rev() {
            self.txn.toggle(changes.clone());
            match self.probe.fits(&mut self.txn, false) {
                true => self.ended = self.ended.saturating_sub(changes.len()),
                false => self.txn.toggle(changes),
            }
        }
        true
    }
}

//! Finds the earliest place that the running gangs' time limits allow, or else one to drain.

use std::{cmp::Reverse, collections::BTreeMap, ops::Bound, time::Duration};

use super::{Scheduler, planning::Probe, promises::Place, serve::Applicant, view::Time};
use crate::{
    GangId,
    cluster::{Free, HostId, Occupant},
    placement::{Request, When},
    quota::{Amounts, Ask, Book, QueueId, ROOT},
    scheduler::what_if::WhatIf,
};

/// How many hosts with free cards a place tries to do without.
const MOST_SPARED: usize = 256;

/// After a search for a better place, the next waits so long for each step beyond the free ones.
const REST_A_STEP: Duration = Duration::from_millis(20);
const FREE_STEPS: usize = 512;

/// By queue, the charges of gangs that end.
pub type Ending = BTreeMap<QueueId, Amounts>;

/// The books' side of a forecast.
struct Quota<'a> {
    /// One for each way to run. Empty if quota is sure to permit them all.
    asks: Vec<Ask<'a>>,
    /// What has been taken out of the books.
    freed: Ending,
}

impl Scheduler {
    /// A place for an applicant, and when it is free. With `improving`, it has one that quota
    /// permits, and only a place with a known start is of use.
    pub(super) fn earliest_place(
        &mut self,
        applicant: &Applicant,
        request: &Request,
        improving: bool,
    ) -> Option<(Place, Option<Duration>)> {
        let Applicant {
            gang, key, turn, ..
        } = applicant;
        let drains = !improving && self.now.saturating_sub(turn.0) >= self.settings.drain_after;
        if !drains && !improving && self.runs.ends.is_empty() && !self.departures.any() {
            return None;
        }
        // A lending limit is no limit of its own: what is borrowed comes back like any other room.
        let price = |this: &Self, choice: &_| {
            this.tree
                .columns
                .price(&gang.demand, choice, &this.cluster.ledger)
        };
        let refusal = |this: &Self, price: &_| this.tree.refusal_soon(key.ask(price));
        let request = &request.only(|choice| {
            improving || refusal(self, &price(self, choice)).is_none_or(|it| it.by == ROOT)
        })?;
        let prices = Vec::from_iter(request.choices().map(|choice| price(self, choice)));
        let contested = self.tree.withholds || prices.iter().any(|it| refusal(self, it).is_some());
        let mut quota = Quota {
            asks: Vec::from_iter(prices.iter().filter(|_| contested).map(|it| key.ask(it))),
            freed: Ending::new(),
        };
        let mut probe = self.probe(gang, request);
        self.has_room(&probe, When::Idle).then_some(())?;
        self.show(Time::Soon);
        let idle = (0..self.cluster.ledger.id_limit())
            .map(|host| (Reverse(self.cluster.ledger.room(host).cards), host));
        let mut idle = Vec::from_iter(idle.filter(|(Reverse(cards), _)| *cards > 0));
        idle.sort_unstable();

        let mut what_if = WhatIf::default();
        let mut start = self.await_ends(&mut probe, &mut quota, &mut what_if);
        let steps = what_if.steps();
        let mut drained = Vec::new();
        let fits = match start {
            Some(_) => {
                self.spare_idle(&mut probe, &idle, &mut what_if);
                true
            }
            None => drains && self.drain(&mut probe, &mut quota, &mut drained),
        };
        let plan = fits.then(|| self.plan(gang, request).ok()).flatten();
        let place = plan.map(|plan| Place::new(&gang.demand, request, plan.choice, plan.hosts));
        let drained = Vec::from_iter(drained.into_iter().flat_map(|(_, occupants)| occupants));
        drained
            .iter()
            .for_each(|occupant| occupant.put_back(&mut self.cluster.ledger));
        what_if.undo(&mut self.cluster.ledger);
        self.view.lifted.clear();
        for (queue, charge) in &quota.freed {
            self.tree.add(Book::Used, *queue, charge);
        }
        let steps = steps + drained.len() + idle.len().min(MOST_SPARED) + 1;
        if improving {
            let rest = REST_A_STEP * steps.saturating_sub(FREE_STEPS) as u32;
            self.promises.rests_until = self.now.saturating_add(rest);
        } else if place.is_none() {
            self.promises
                .effort
                .spend(steps + self.cluster.ledger.id_limit() as usize / 64);
        }
        let place = place?;
        if let Some(start) = &mut start {
            *start = self.cleared_at(place.by_host.keys().copied()).max(*start);
        }
        if contested {
            let (price, ending) = (price(self, &place.choice), self.ending_by(start));
            let refusal = self.without(&ending, |this| refusal(this, &price));
            refusal
                .is_none_or(|it| start.is_none() && it.by == ROOT)
                .then_some(())?;
        }
        Some((place, start))
    }

    pub(super) fn ending_by(&self, time: Option<Duration>) -> Ending {
        let mut ending = Ending::new();
        let ends = self
            .runs
            .ends
            .iter()
            .take_while(|((end, _), _)| Some(*end) <= time);
        for run in ends.filter_map(|(_, id)| self.run(id)) {
            ending.entry(run.queue).or_default().add(&run.charge);
        }
        ending
    }

    /// Asks something of the books with some charges taken out.
    pub(super) fn without<T>(&mut self, ending: &Ending, ask: impl Fn(&Self) -> T) -> T {
        for (queue, charge) in ending {
            self.tree.subtract(Book::Used, *queue, charge);
        }
        let answer = ask(self);
        for (queue, charge) in ending {
            self.tree.add(Book::Used, *queue, charge);
        }
        answer
    }

    fn has_both(&mut self, probe: &mut Probe, quota: &Quota, last: bool) -> bool {
        let permitted = |ask: &Ask| self.tree.refusal_soon(*ask).is_none();
        (quota.asks.is_empty() || quota.asks.iter().any(permitted)) && self.fits(probe, last)
    }

    /// Lets the gangs with time limits end, one after the other, until the probe fits. Returns when
    /// that is.
    fn await_ends(
        &mut self,
        probe: &mut Probe,
        quota: &mut Quota,
        what_if: &mut WhatIf,
    ) -> Option<Duration> {
        let (mut after, mut time) = (Bound::Unbounded, self.now);
        loop {
            let next = self.runs.ends.range((after, Bound::Unbounded)).next();
            let next = next.map(|(key, id)| (*key, id.clone()));
            let more_at_once = next.as_ref().is_some_and(|((end, _), _)| *end <= time);
            if !more_at_once && self.has_both(probe, quota, next.is_none()) {
                return Some(time);
            }
            let (key, id) = next?;
            (after, time) = (Bound::Excluded(key), time.max(key.0));
            for occupant in self.let_end(&id, probe, quota) {
                what_if.lift(occupant, &mut self.cluster.ledger);
            }
        }
    }

    /// Frees a gang's quota, and returns what has to be lifted off the ledger for it.
    fn let_end(&mut self, id: &GangId, probe: &Probe, quota: &mut Quota) -> Vec<Occupant> {
        if !quota.asks.is_empty()
            && let Some(run) = &self.gangs[id].run
        {
            self.tree.subtract(Book::Used, run.queue, &run.charge);
            quota.freed.entry(run.queue).or_default().add(&run.charge);
        }
        if probe.entangled {
            self.view.lifted.insert(id.clone(), 0);
        }
        let kept = self.run(id).map_or(0, |run| run.kept);
        self.occupants(id, 0..kept).into_vec()
    }

    /// Takes the cards that are free now out of reach, as far as the probe fits without them.
    /// Gangs with no time limit can then have them.
    fn spare_idle(
        &mut self,
        probe: &mut Probe,
        idle: &[(Reverse<u16>, HostId)],
        what_if: &mut WhatIf,
    ) {
        let demand = &probe.gang.demand;
        // The fewest domains matter more, and a gang that fits now needs no other place.
        if probe.request.span.preferred.is_some() || !demand.wants_gpus() || what_if.steps() == 0 {
            return;
        }
        for &(Reverse(cards), host) in idle.iter().take(MOST_SPARED) {
            let mut fits = probe.request.choices().flatten();
            let fit = fits.find(|fit| fit.product == Some(self.cluster.ledger.room(host).product));
            let need = fit.and_then(|fit| Free::cards(cards, &fit.need, &mut self.cluster.ledger));
            let Some(need) = need else { continue };
            let kept = what_if.steps();
            what_if.take(host, &need, &mut self.cluster.ledger);
            if !self.fits(probe, false) {
                what_if.undo_to(kept, &mut self.cluster.ledger);
            }
        }
    }

    /// Lifts gangs with no time limit, from the hosts that are closest to empty, until the probe
    /// fits. Leaves in `drained` those that are needed.
    fn drain(
        &mut self,
        probe: &mut Probe,
        quota: &mut Quota,
        drained: &mut Vec<(GangId, Vec<Occupant>)>,
    ) -> bool {
        let hosts = self.cluster.ledger.nodes().map(|(host, _)| host);
        let mut hosts = Vec::from_iter(hosts.filter(|host| self.is_of_use(probe, *host)));
        hosts.sort_by_key(|host| {
            (
                Reverse(self.cluster.ledger.room(*host).cards),
                self.runs.on_host(*host).len(),
            )
        });
        let mut seen = crate::Set::default();
        let fits = hosts.into_iter().any(|host| {
            let before = drained.len();
            for (id, _) in self.runs.on_host(host).to_vec() {
                let entry = &self.gangs[&id];
                let filed = entry.run.as_ref().and_then(|run| run.filed.as_ref());
                let endless = filed.is_some_and(|filed| filed.end.is_none());
                if endless && !entry.gang.terms.service && seen.insert(id.clone()) {
                    let occupants = self.let_end(&id, probe, quota);
                    occupants
                        .iter()
                        .for_each(|occupant| occupant.lift(&mut self.cluster.ledger));
                    drained.push((id, occupants));
                }
            }
            drained.len() > before && self.has_both(probe, quota, false)
        });
        if !fits && !self.has_both(probe, quota, true) {
            return false;
        }
        drained.reverse();
        drained.retain(|(id, occupants)| {
            occupants
                .iter()
                .for_each(|occupant| occupant.put_back(&mut self.cluster.ledger));
            let lifted = self.view.lifted.remove_entry(id);
            let needed = !self.fits(probe, false);
            if needed {
                occupants
                    .iter()
                    .for_each(|occupant| occupant.lift(&mut self.cluster.ledger));
                self.view.lifted.extend(lifted);
            }
            needed
        });
        true
    }

    /// Whether some worker of the probe could go to a host if it were empty.
    pub(super) fn is_of_use(&self, probe: &Probe, host: HostId) -> bool {
        probe
            .request
            .choices()
            .flatten()
            .any(|fit| self.placer.slots_if_empty(fit, host, &self.cluster) > 0)
    }
}

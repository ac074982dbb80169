//! Finds a place for one gang, clear of what is promised to others.

use std::{collections::BTreeSet, sync::Arc};

use super::{Scheduler, line::ClassId, view::Time};
use crate::{
    Gang, Reason,
    model::Demand,
    placement::Plan,
    placement::{Likeness, Request, When},
    scheduler::what_if::WhatIf,
};

/// After this many places that would harm a promise, all promised hosts are ruled out.
const MOST_DETOURS: usize = 16;

/// How often the bounded search may fail in one what-if.
const MOST_FAILURES: u32 = 12;

pub use crate::placement::search_limit;

pub enum Failure {
    /// The exact search found no room. [`Scheduler::shortfall`] has the numbers.
    NoRoom,
    /// There is room only in places that are promised to others.
    Fenced,
    /// It holds for every gang with this demand.
    Shared(Reason),
    /// It holds for those that also have these labels.
    Entangled(Likeness, Reason),
}

/// Asks again and again whether one gang fits, while a what-if changes the ledger.
pub struct Probe<'a> {
    pub gang: &'a Gang,
    pub request: &'a Request,
    /// Whether inter-pod constraints touch it.
    pub entangled: bool,
    failures: u32,
    /// After a failure of the bounded search, so many more questions are answered no without it.
    skips: u32,
}

impl Scheduler {
    /// A place that is free now and harms no hold nor, if the gang is `barred`, the reservation.
    pub(super) fn find<'a>(
        &mut self,
        gang: &Gang,
        request: &'a Request,
        barred: bool,
    ) -> Result<Plan<'a>, Failure> {
        self.show(Time::Now);
        let mut plan = self.plan(gang, request)?;
        // Fences keep plain amounts only, so each place is checked, and hosts that fail are closed.
        let (mut closed, mut fenced) = (BTreeSet::new(), false);
        for detour in 0..=MOST_DETOURS + 1 {
            let harmed = self.harmed(gang, &plan, barred, fenced);
            if harmed.is_empty() {
                return Ok(plan);
            }
            if detour == MOST_DETOURS {
                closed.extend(self.promised_hosts());
            } else if fenced || !barred {
                closed.extend(harmed);
            }
            fenced = barred;
            let mut what_if = WhatIf::default();
            if barred {
                self.fence_reservation(&mut what_if);
            }
            closed
                .iter()
                .for_each(|host| what_if.close(*host, &mut self.cluster.ledger));
            let next = self.plan(gang, request);
            what_if.undo(&mut self.cluster.ledger);
            plan = next.map_err(|_| Failure::Fenced)?;
        }
        Err(Failure::Fenced)
    }

    /// A place in the ledger as it is.
    pub(super) fn plan<'a>(
        &mut self,
        gang: &Gang,
        request: &'a Request,
    ) -> Result<Plan<'a>, Failure> {
        let affinity = self.affinity(gang);
        self.placer
            .find(gang, request, affinity.as_ref(), &mut self.cluster)
            .map_err(|f| match f {
                crate::placement::Failure::NoRoom => Failure::NoRoom,
                crate::placement::Failure::Shared(r) => Failure::Shared(r),
                crate::placement::Failure::Affinity(l, r) => Failure::Entangled(l, r),
            })
    }

    pub(super) fn probe<'a>(&mut self, gang: &'a Gang, request: &'a Request) -> Probe<'a> {
        let entangled = self.affinity(gang).is_some();
        Probe {
            gang,
            request,
            entangled,
            failures: 0,
            skips: 0,
        }
    }

    pub(super) fn has_room(&mut self, probe: &Probe, when: When) -> bool {
        self.placer
            .has_room(&probe.gang.demand, probe.request, when, &self.cluster)
    }

    /// Whether the gang fits. Exact for like workers without inter-pod constraints. For others it
    /// may miss a fit, more often the more it has failed, unless it is the `last` question.
    pub(super) fn fits(&mut self, probe: &mut Probe, last: bool) -> bool {
        if !self.has_room(probe, When::Now) {
            return false;
        }
        if probe.gang.demand.sets.len() == 1 && !probe.entangled {
            return true;
        }
        if !last && (probe.skips > 0 || probe.failures >= 2 * MOST_FAILURES) {
            probe.skips = probe.skips.saturating_sub(1);
            return false;
        }
        let fits = self.plan(probe.gang, probe.request).is_ok();
        if !fits {
            probe.failures += 1;
            probe.skips = (1 << probe.failures.saturating_sub(MOST_FAILURES).min(16)) - 1;
            self.effort.spend(self.cluster.ledger.id_limit() as usize);
        }
        fits
    }

    /// The names of the nodes that would take the gang's first worker now, in order.
    ///
    /// It serves the tests that compare the filters with kube-scheduler's, and may change at any time.
    #[doc(hidden)]
    pub fn accepting_nodes(&mut self, gang: &Gang) -> Vec<String> {
        let Ok(request) = self.new_request(&gang.demand) else {
            return Vec::new();
        };
        let affinity = self.affinity(gang);
        self.placer
            .accepting_nodes(&request, affinity.as_ref(), &self.cluster)
    }

    /// Why some set of workers would not fit even by itself.
    pub(super) fn shortfall(&mut self, demand: &Demand, class: ClassId) -> Option<Reason> {
        match self.request(class) {
            Ok(request) => self.explain(demand, &request),
            Err(reason) => Some(reason),
        }
    }

    pub(super) fn explain(&mut self, demand: &Demand, request: &Request) -> Option<Reason> {
        self.placer.explain(demand, request, &self.cluster)
    }

    pub(super) fn request(&mut self, id: ClassId) -> Result<Arc<Request>, Reason> {
        let class = self.line.class(id);
        match &class.request {
            Some((epoch, request)) if *epoch == self.placer.epoch() => Ok(request.clone()),
            _ => {
                let demand = class.demand.clone();
                let request = Arc::new(self.new_request(&demand)?);
                // Who mounts a claim changes with every placement, not with the epoch.
                let lasting =
                    (!demand.has_volumes()).then(|| (self.placer.epoch(), request.clone()));
                self.line.class(id).request = lasting;
                Ok(request)
            }
        }
    }

    /// It may make every other request and choice invalid. See [`Scheduler::renew_promises`].
    pub(super) fn new_request(&mut self, demand: &Demand) -> Result<Request, Reason> {
        self.placer.trim();
        self.placer.request(demand, &mut self.cluster)
    }
}

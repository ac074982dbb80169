//! Each queue's latest report, and whether it has changed.

use crate::{
    quota::{Amounts, QueueReport},
    state::{State, catch_up},
};

#[derive(Default)]
pub struct QueueReports {
    /// By queue, without the recent use.
    latest: Vec<Option<QueueReport>>,
    /// By queue, whether the report has changed since [`take_changed`](Self::take_changed).
    changed: Vec<bool>,
}

impl QueueReports {
    pub fn get(&mut self, state: &mut State, name: &str) -> Option<QueueReport> {
        self.update(state);
        let id = state.quota.id(name)?;
        let mut report = self.latest.get(id)?.clone()?;
        report.recent_use = state.quota.recent_use(id, state.now);
        Some(report)
    }

    pub fn take_changed(&mut self, state: &mut State) -> Vec<String> {
        self.update(state);
        let changed = self.changed.iter_mut().map(std::mem::take).enumerate();
        let ids = changed.filter_map(|(id, changed)| changed.then_some(id));
        ids.map(|id| state.quota[id].name.to_string()).collect()
    }

    fn update(&mut self, state: &mut State) {
        catch_up::charges(state);
        if !std::mem::take(&mut state.backlog.reports_outdated) {
            return;
        }
        let count = state.quota.id_limit();
        let mut demand = vec![Amounts::default(); count];
        let mut waiting = Vec::from_iter((0..count).map(|id| state.pending.suspended_in(id)));
        for id in Vec::from_iter(state.pending.groups().all()) {
            state.update_charges(id);
            let group = state.pending.group(id);
            waiting[group.key.queue] += group.members.len();
            if let Some(charge) = group.charges.first() {
                demand[group.key.queue].add_times(charge, group.members.len());
            }
        }
        for preemptor in state.nominations.preemptors() {
            waiting[preemptor.nominee.key.queue] += 1;
        }

        let (quota, ledger) = (&state.quota, &state.cluster.ledger);
        let shares = quota.fair_shares(&demand);
        let report = |id| (quota.exists(id)).then(|| quota.report(id, &shares[id], ledger));
        let mut reports = Vec::from_iter((0..count).map(report));
        for (id, waiting) in waiting.into_iter().enumerate() {
            for at in quota.path(id) {
                if let Some(report) = &mut reports[at] {
                    report.waiting += waiting;
                    report.running += state.running.of_queue(id).count;
                }
            }
        }
        self.changed.resize(count, false);
        for (id, report) in reports.iter().enumerate() {
            let known = self.latest.get(id).and_then(Option::as_ref);
            self.changed[id] |= report.is_some() && report.as_ref() != known;
        }
        self.latest = reports;
    }
}

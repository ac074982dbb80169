//! Says which stopping pods may not take longer than the limit on grace periods.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use gpu_types::cluster::Pod;

use crate::{
    model::{GangId, NominationKind},
    quota::{Amounts, QueueId, ROOT},
    running::{PodKey, pod_key},
    state::State,
};

/// What gets at most [`max_eviction_grace`](crate::Settings::max_eviction_grace) to stop, whatever
/// has stopped it. See [`Scheduler::must_hurry`](crate::Scheduler::must_hurry).
#[derive(Debug, Default)]
pub struct MustHurry {
    nodes: BTreeSet<Arc<str>>,
    gangs: BTreeSet<GangId>,
    pods: BTreeSet<PodKey>,
}

impl MustHurry {
    /// Whether it includes nothing.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.gangs.is_empty() && self.pods.is_empty()
    }

    /// Whether it includes a gang that stops on these nodes.
    pub fn has_gang<'a>(&self, id: &str, mut nodes: impl Iterator<Item = &'a str>) -> bool {
        self.gangs.contains(id) || nodes.any(|node| self.nodes.contains(node))
    }

    /// Whether it includes a pod, if that is stopping.
    pub fn has_pod(&self, pod: &Pod) -> bool {
        let is_on = |node: &str| self.nodes.contains(node);
        pod.node_name.as_deref().is_some_and(is_on)
            || self.pods.contains(&*pod_key(&pod.namespace, &pod.name))
    }
}

pub fn of<'a>(state: &State, preemptors: impl Iterator<Item = &'a GangId>) -> MustHurry {
    let (running, quota) = (&state.running, &state.quota);
    let (mut hurry, mut refusing) = (MustHurry::default(), BTreeSet::new());
    for id in preemptors {
        let nomination = state.nominations.nomination(id, state.ledger());
        let preemption = nomination.filter(|it| it.kind == NominationKind::Preemption);
        hurry
            .nodes
            .extend(preemption.into_iter().flat_map(|it| it.nodes));
        let preemptor = state.nominations.preemptor(id);
        let refusal = preemptor.and_then(|it| quota.refusal_of_nominated(it.nominee.ask()));
        refusing.extend(refusal.map(|it| (it.by, it.column)));
    }
    let must_hurry = |queue: QueueId, charge: &Amounts, is_service: bool| {
        let is_under = |by| by == ROOT || quota.path(queue).any(|at| at == by);
        state.max_grace(queue, is_service) < Duration::MAX
            || (refusing.iter()).any(|&(by, column)| charge.get(column) > 0 && is_under(by))
    };
    for id in running.index.stopping.values() {
        let gang = &running[id];
        let charge = gang.stopping.as_ref().map(|it| &it.charge);
        if charge.is_some_and(|it| must_hurry(gang.queue, it, gang.gang.terms.service)) {
            hurry.gangs.insert(id.clone());
            (hurry.pods).extend(running.pods.of_gang(id).map(|(key, ..)| key.clone()));
        }
    }
    for (key, leftover) in running.leftovers.iter() {
        let is_service = running.pods.get(key).is_some_and(|it| it.is_service);
        if must_hurry(leftover.queue, &leftover.charge, is_service) {
            hurry.pods.insert(key.clone());
        }
    }
    hurry
}

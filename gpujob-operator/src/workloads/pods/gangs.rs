//! Syncs the gangs of one group of pods with the scheduler, and says what to do next. No I/O.
//!
//! The running pods are one gang, under the group's id. Pods that join them, such as replacements,
//! wait and start under a second id, and become part of the first once they are bound.

use std::sync::Arc;

use gpu_scheduler::records::{self, PodAdmission, PodPlacement};
use gpu_scheduler::workloads::{Why, pods::PodGroup};
use gpu_scheduler::{Attempt, Gang, GangId, Stop};
use gpu_types::cluster::Pod;
use reconcile_core::Key;

use crate::clock;
use crate::scheduling::{Kind, State};

/// What remains to be done for a group.
pub(super) enum Next {
    Nothing,
    /// Its waiting pods cannot ask for a place.
    Blocked(Why),
    Enqueue(Gang),
    Bind(Gang),
    Stop(GangId, Stop),
}

/// A placement that is being carried out. It is stored only with the first Binding.
pub(super) struct Start {
    pub id: GangId,
    pub placement: PodPlacement,
    pub admission: PodAdmission,
    /// Whether some of its pods are bound.
    pub has_begun: bool,
}

#[derive(Default)]
pub(super) struct GroupGangs {
    /// The group's id, and the one for pods that join it. `None` while it is not registered.
    pub ids: Option<[GangId; 2]>,
    pub start: Option<Box<Start>>,
    /// Whether the scheduler has refused the running pods, as when it does not know their node yet.
    pub is_out_of_sync: bool,
}

impl GroupGangs {
    /// Registers the group, or forgets it if it has no pods to speak of.
    pub fn register(&mut self, state: &mut State, kind: &Arc<Kind>, key: &Key, group: &PodGroup) {
        let oldest = group.active().min_by_key(|pod| pod.creation_timestamp);
        let id = match (group.gang_name(), oldest) {
            // The pods that replace evicted ones inherit their queue position.
            (Some(_), None) if group.terminating > 0 => return,
            (_, None) => None,
            (Some(_), _) => Some(key.to_string()),
            (None, Some(pod)) => Some(pod.uid.clone()),
        };
        if self.ids.as_ref().map(|[id, _]| &**id) == id.as_deref() {
            return;
        }
        let old = std::mem::take(self).ids;
        old.iter().flatten().for_each(|id| state.forget(id));
        let Some((id, oldest)) = id.map(GangId::from).zip(oldest) else {
            return;
        };
        // Nobody joins a lone pod.
        let joining = (group.gang_name()).map_or(id.clone(), |_| format!("{id}+").into());
        for id in [&id, &joining] {
            state.register(id, kind, key, records::created_at(oldest));
        }
        self.start = group.unfinished_start().map(|(placement, admission)| {
            let (id, has_begun) = (joining.clone(), true);
            Box::new(Start {
                id,
                placement,
                admission,
                has_begun,
            })
        });
        self.ids = Some([id, joining]);
    }

    /// Syncs the running pods, and withdraws the ids that are not in use. The gang of the other pods
    /// is returned for the caller to sync, unless a `pause` keeps it out of the pending queue.
    pub fn sync(&mut self, state: &mut State, group: &PodGroup, pause: Option<&Why>) -> Next {
        let Some([id, joining]) = self.ids.clone() else {
            return Next::Nothing;
        };
        let starting = self.start.as_mut().and_then(|start| {
            let is_stopped = state.scheduler().stopping(&start.id).is_some();
            start.gang(group, start.id == id).filter(|_| !is_stopped)
        });
        self.start.take_if(|_| starting.is_none());
        let running = match &self.start {
            Some(start) if start.id == id => None,
            start => group.running_gang(&id, start.as_ref().map(|it| &it.placement)),
        };
        let is_running = running.is_some();
        self.is_out_of_sync = running.is_some_and(|gang| state.sync(gang).is_err());

        let next = match (starting, pause) {
            _ if let Some(order) = state.stop_order(&id).filter(|_| is_running) => {
                self.start = None;
                Next::Stop(id.clone(), order)
            }
            (Some(gang), _) => Next::Bind(gang),
            _ if group.waiting.is_empty() => Next::Nothing,
            (_, Some(why)) => Next::Blocked(why.clone()),
            _ if let Some(why) = group.waiting.iter().find_map(|pod| lacks_claim(pod)) => {
                Next::Blocked(why)
            }
            _ => (group.waiting_gang(if is_running { &joining } else { &id }))
                .map_or_else(Next::Blocked, Next::Enqueue),
        };
        for unused in [&id, &joining] {
            let is_next = matches!(&next, Next::Enqueue(it) | Next::Bind(it) if it.id() == unused);
            if !(is_next || is_running && *unused == id) {
                state.withdraw(unused);
            }
        }
        next
    }
}

/// Room is neither kept nor freed for a pod until Kubernetes has made its claims, which a quota may forbid.
fn lacks_claim(pod: &Pod) -> Option<Why> {
    let mut templates = pod.constraints.claims.iter().filter(|it| it.is_template);
    let unmade = templates.find(|own| pod.generated_claims.iter().all(|it| it.0 != own.name))?;
    let (pod, template) = (&pod.name, &unmade.source);
    let message = format!(
        "Kubernetes has yet to make the ResourceClaim of pod {pod} from the template {template}: see the pod's Events"
    );
    Some(Why::new("ClaimUnavailable", message))
}

impl Start {
    /// The gang of its pods as an active attempt. `None` once all are bound, or if one has gone
    /// before any was. Pods that are `first` start the group's time limit.
    pub fn gang(&mut self, group: &PodGroup, first: bool) -> Option<Gang> {
        let is_placed = |pod: &&Pod| self.placement.node_of(pod).is_some();
        let pods: Vec<_> = group.active().filter(is_placed).collect();
        let bound = pods.iter().filter(|pod| pod.node_name.is_some()).count();
        self.has_begun |= bound > 0;
        if bound == pods.len() || (pods.len() < self.placement.size() && !self.has_begun) {
            return None;
        }
        self.placement.keep(&pods);
        let admission = self.admission.admission();
        if first && !self.has_begun {
            self.admission = PodAdmission::new(group.gang_name(), &admission, clock::now());
        }
        let gang = group.gang_of(&self.id, &pods).ok()?;
        let mut attempt = Attempt::new(self.placement.placement(&gang));
        attempt.admission = Some(admission);
        attempt.bound_at = first.then(|| self.admission.start());
        Some(gang.observed_as(attempt))
    }
}

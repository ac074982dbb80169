//! Whether the end of a pod undid its work, and what was to blame.

use std::collections::HashMap;
use std::sync::Arc;

use gpu_scheduler::records::PodAdmission;
use gpu_scheduler::workloads::job::{attempt_of, owner_of};
use gpu_scheduler::workloads::owners::Lineage;
use gpu_types::cluster::{Pod, PodPhase};
use reconcile_core::Key;

use super::Second;
use crate::caches::{Caches, uid_of};

/// A pod that is stopped this soon after another of its gang has failed goes because of that failure.
const FOLLOWS_WITHIN: Second = 5 * 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    Preemption,
    Failure,
}

impl Loss {
    /// What a gang loses that is stopped for the reason of this name.
    pub fn for_reason(reason: &str) -> Option<Self> {
        match reason {
            "Preempted" | "Overstayed" | "Maintenance" => Some(Self::Preemption),
            "WorkerFailed" | "WorkerLost" | "WorkerRejected" | "NodeLost" | "NodeUnhealthy"
            | "ReadyTimeout" | "GangReleased" => Some(Self::Failure),
            _ => None,
        }
    }
}

pub(super) struct Losses {
    caches: Arc<Caches>,
    /// By namespace and name, when a pod of each gang that is no GpuJob's last failed.
    failed_gangs: HashMap<(String, String), Second>,
}

impl Losses {
    pub fn new(caches: Arc<Caches>) -> Self {
        Self {
            caches,
            failed_gangs: HashMap::new(),
        }
    }

    /// The loss of a pod that ran from `start` to `end` and has not finished its work.
    pub fn of(&mut self, pod: &Pod, start: Second, end: Second) -> Option<Loss> {
        match owner_of(pod) {
            Some(_) => shown_by(pod).or_else(|| self.of_worker(pod)),
            None => self.of_other(pod, start, end),
        }
    }

    /// A worker loses its work with its attempt, unless the job's user ended that.
    fn of_worker(&self, pod: &Pod) -> Option<Loss> {
        let owner = owner_of(pod)?;
        let job = (self.caches.jobs).get(&Key::new(&pod.namespace, &owner.name));
        let job = job.ok()?.filter(|it| uid_of(it) == owner.uid)?;
        let mut past = job.status.as_ref()?.past_attempts.iter();
        Loss::for_reason(&past.find(|it| Some(it.attempt) == attempt_of(pod))?.reason)
    }

    fn of_other(&mut self, pod: &Pod, start: Second, end: Second) -> Option<Loss> {
        let gang = PodAdmission::of(pod).and_then(|it| Some((pod.namespace.clone(), it.gang?)));
        if let Some(loss) = shown_by(pod) {
            let failed = gang.filter(|_| loss == Loss::Failure);
            self.failed_gangs.extend(failed.map(|it| (it, end)));
            return Some(loss);
        }
        let lineage = Lineage::of_owners(pod, &self.caches.owners);
        if (lineage.owners.iter()).any(|it| it.owner.recorded_suspension().is_some()) {
            return Some(Loss::Preemption);
        }
        let failed = *self.failed_gangs.get(&gang?)?;
        (start <= failed && end <= failed + FOLLOWS_WITHIN).then_some(Loss::Failure)
    }

    pub fn forget_old(&mut self, now: Second) {
        self.failed_gangs
            .retain(|_, at| *at + 2 * FOLLOWS_WITHIN > now);
    }
}

/// What the pod itself says.
fn shown_by(pod: &Pod) -> Option<Loss> {
    match pod.disruption.as_ref().map(|it| &*it.reason) {
        Some("EvictionByEvictionAPI" | "PreemptionByScheduler") => Some(Loss::Preemption),
        Some(_) => Some(Loss::Failure),
        None if pod.was_stopped || pod.reason == "DeadlineExceeded" => None,
        None => (pod.phase == PodPhase::Failed).then_some(Loss::Failure),
    }
}

//! Stands between the scheduler's order to preempt a gang and the eviction of its pods.
//!
//! An order is passed on only when disruption budgets allow all of the claimant's victims to go, and
//! the claimant's hold is stored in the cluster. So no work is lost for a job that then cannot start,
//! or that the next leader knows nothing of.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::{Gang, GangId, Stop, Terms};
use gpu_types::cluster::Pod;

use super::budgets::Budgets;
use super::{State, promise};
use crate::clock;

/// How long a gang that could not be evicted is left out of the plans.
const SPARED_FOR: Duration = Duration::from_secs(30);

/// What a waiting gang has been promised, and what is in the way.
#[derive(Default)]
pub(super) struct Promised {
    /// Its hold or reservation, as it is to be stored.
    text: Option<String>,
    is_stored: bool,
    /// The policy with which its promise was restored.
    restored_for: Option<Terms>,
    /// Why its victims could not be evicted, and when.
    refusal: Option<(String, Duration)>,
}

impl State {
    /// What a placed gang must do now, if anything. It stands until the gang is submitted again.
    pub fn stop_order(&self, id: &str) -> Option<Stop> {
        let order = self.scheduler.stopping(id);
        order.filter(|_| !self.doomed.contains(id)).cloned()
    }

    /// The hold or reservation of a waiting gang, for its keeper to store.
    pub fn reservation(&self, id: &str) -> Option<&str> {
        self.promised(id)?.text.as_deref()
    }

    /// Notes that the cluster has `text` as the gang's reservation.
    pub fn reservation_stored(&mut self, id: &str, text: &str) {
        if let Some(promised) = self.promised_mut(id)
            && promised.text.as_deref() == Some(text)
        {
            let was_stored = std::mem::replace(&mut promised.is_stored, true);
            self.undecided |= !was_stored;
        }
    }

    /// Puts a gang in line again with the reservation that an earlier leader stored.
    pub fn restore_waiting(&mut self, gang: Gang, text: &str) {
        let (id, policy) = (gang.id().clone(), gang.terms().clone());
        self.submit(gang);
        let restore = |promise| self.scheduler.restore_promise(&id, &promise, clock::now());
        if promise::decode(text).is_some_and(restore) {
            self.note_promise(&id);
            self.reservation_stored(&id, text);
            if let Some(promised) = self.promised_mut(&id) {
                promised.restored_for = Some(policy);
            }
        }
    }

    /// Gives the scheduler a waiting job as its dry run has left it. The scheduler voids the promise
    /// of a gang that changes, but with the same policy the job is as entitled as it was, and a
    /// restored job always changes here, since it entered as written.
    pub(super) fn resubmit(&mut self, gang: Gang) {
        let id = gang.id().clone();
        let is_same =
            self.promised(&id).and_then(|it| it.restored_for.as_ref()) == Some(gang.terms());
        let promise = self.scheduler.nomination(&id).filter(|_| is_same);
        self.submit(gang);
        if let Some(promise) = promise
            && self.scheduler.nomination(&id).is_none()
        {
            self.scheduler.restore_promise(&id, &promise, clock::now());
        }
    }

    /// Why room could not be made for a waiting gang just now.
    pub fn obstacle(&self, id: &str) -> Option<&str> {
        let (refusal, at) = self.promised(id)?.refusal.as_ref()?;
        (clock::now() < *at + 2 * SPARED_FOR).then_some(refusal)
    }

    /// Calls off a victim's preemption, and has its claimant look for others.
    pub fn eviction_refused(&mut self, victim: &str, why: &str) {
        if let Some(Stop::Preempted { by, .. }) = self.scheduler.stopping(victim) {
            self.refuse(&by.clone(), victim, why);
        }
    }

    fn refuse(&mut self, claimant: &str, victim: &str, why: &str) {
        let now = clock::now();
        for other in self.scheduler.spare(victim, now + SPARED_FOR) {
            // One whose order was passed on is still worth saving while its pods are whole.
            let is_unsent = self.doomed.remove(&other);
            let whole = || {
                self.pods_of(&other)
                    .iter()
                    .all(|pod| pod.deletion_timestamp.is_none())
            };
            if is_unsent || whole() {
                self.scheduler.spare(&other, now);
            }
        }
        self.doomed.remove(victim);
        let name = self
            .gangs
            .get(victim)
            .map(|entry| entry.keeper.key.to_string());
        let refusal = format!(
            "{} cannot be preempted: {why}",
            name.as_deref().unwrap_or(victim)
        );
        if let Some(entry) = self.gangs.get_mut(claimant) {
            entry.promised.get_or_insert_default().refusal = Some((refusal, now));
        }
        self.note_promise(claimant);
        self.undecided = true;
    }

    pub(super) fn note_promise(&mut self, id: &str) {
        let Some(entry) = self.gangs.get_mut(id) else {
            return;
        };
        let text = self.scheduler.nomination(id).map(|it| promise::encode(&it));
        if text.is_some() || entry.promised.is_some() {
            let promised = entry.promised.get_or_insert_default();
            promised.is_stored &= promised.text == text;
            promised.text = text;
        }
        entry.keeper.wake();
    }

    pub(super) fn note_stop(&mut self, id: GangId, stop: &Stop) {
        match stop {
            Stop::Preempted { .. } => _ = self.doomed.insert(id),
            _ => self.wake(&id),
        }
    }

    /// Passes on, or calls off, the orders that can be. Says whether any was called off.
    pub(super) fn review_victims(&mut self) -> bool {
        let mut by_claimant = BTreeMap::<GangId, Vec<GangId>>::new();
        for victim in std::mem::take(&mut self.doomed) {
            match self.scheduler.stopping(&victim) {
                Some(Stop::Preempted { by, .. }) => {
                    by_claimant
                        .entry(by.clone())
                        .or_default()
                        .push(victim.clone());
                    self.doomed.insert(victim);
                }
                Some(_) => self.wake(&victim),
                None => {}
            }
        }
        let mut called_off = false;
        for (claimant, victims) in by_claimant {
            // The claimant may have left, or found other room.
            let needed = self.scheduler.nomination(&claimant).map(|it| it.victims);
            let needed: HashSet<_> = needed.into_iter().flatten().map(|(id, _)| id).collect();
            let (victims, unneeded): (Vec<_>, _) =
                victims.into_iter().partition(|id| needed.contains(id));
            for victim in &unneeded {
                self.scheduler.spare(victim, Duration::ZERO);
                self.doomed.remove(victim);
                called_off = true;
            }
            let is_stored = self
                .promised(&claimant)
                .is_some_and(|promised| promised.is_stored);
            let refusals = self.refusals(&victims);
            for (victim, why) in &refusals {
                self.refuse(&claimant, victim, why);
            }
            called_off |= !refusals.is_empty();
            if refusals.is_empty() && is_stored {
                self.doom(&claimant, &victims);
            }
        }
        called_off
    }

    fn doom(&mut self, claimant: &str, victims: &[GangId]) {
        for victim in victims {
            self.doomed.remove(victim);
            self.wake(victim);
            if let Some(Stop::Preempted { reclaimed, .. }) = self.scheduler.stopping(victim) {
                let queue = self.scheduler.queue_of(victim);
                self.monitor.evicted(queue.as_deref(), *reclaimed);
            }
        }
        if let Some(promised) = self.promised_mut(claimant) {
            promised.refusal = None;
        }
    }

    /// The victims that budgets would not let go whole, if all were evicted in this order.
    fn refusals(&self, victims: &[GangId]) -> Vec<(GangId, String)> {
        let mut budgets = Budgets::new(|namespace: &str| self.caches.budgets_in(namespace));
        let refusal = |victim: &GangId| {
            let why = budgets.spend_on(&self.pods_of(victim)).err()?;
            Some((victim.clone(), why))
        };
        victims.iter().filter_map(refusal).collect()
    }

    fn promised(&self, id: &str) -> Option<&Promised> {
        self.gangs.get(id)?.promised.as_deref()
    }

    fn promised_mut(&mut self, id: &str) -> Option<&mut Promised> {
        self.gangs.get_mut(id)?.promised.as_deref_mut()
    }

    fn pods_of(&self, id: &str) -> Vec<Arc<Pod>> {
        let keeper = self.gangs.get(id).map(|entry| &entry.keeper);
        keeper.map_or_else(Vec::new, |keeper| (keeper.desk.pods)(&keeper.key))
    }
}

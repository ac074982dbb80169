//! Stops a group's running pods in the way that their owner can bear.

use std::collections::HashSet;
use std::time::Duration;

use gpu_scheduler::workloads::Why;
use gpu_scheduler::workloads::owners::{Family, Found, Lineage, Owner};
use gpu_scheduler::workloads::pods::PodGroup;
use gpu_scheduler::{GangId, Stop};
use gpu_types::cluster::Pod;
use reconcile_core::{Key, Result};
use serde_json::Value;
use tokio::time::Instant;

use super::PodController;
use super::stall::Stalled;
use crate::requests::{self, Evicted};
use crate::scheduling::{State, overrules_budget};
use crate::{clock, launcher};

/// The pause after an eviction was refused, or while the owner is left to act.
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(10);

/// How long a suspended owner's controller has to delete its pods, before they are evicted.
const CONTROLLER_ACTS_WITHIN: Duration = Duration::from_secs(30);

pub(super) struct Stopper<'a> {
    pub controller: &'a PodController,
    pub group: &'a PodGroup<'a>,
    pub suspended_at: &'a mut Option<Instant>,
}

impl Stopper<'_> {
    /// Carries out the scheduler's order, and returns how soon to look again.
    pub async fn obey(mut self, id: &GangId, order: &Stop) -> Result<Option<Duration>> {
        let (launcher, group, why) = (&self.controller.launcher, self.group, Why::from(order));
        // Evicting the pods of an owner that is about to be read might fail it.
        if group.lineage.unseen.is_some() {
            return Ok(None);
        }
        let uids = |state: &mut State| {
            let members = state.scheduler().pods_to_give_up(id)?.iter();
            Some(HashSet::<String>::from_iter(
                members.map(|it| it.uid().into()),
            ))
        };
        let (extras, mut pods) = (launcher.scheduler.with(uids).await, group.running.clone());
        match (order, &extras) {
            (Stop::TimedOut { .. }, _) => self.end_owners().await?,
            (_, Some(extras)) => pods.retain(|pod| extras.contains(&pod.uid)),
            _ => {
                // The order stands meanwhile, so the preemptor keeps counting on the room.
                if let Some(left) = self.suspend(&why).await? {
                    return Ok(Some(left));
                }
            }
        }
        if !launcher.stop(id, order, &pods).await? {
            return Ok(Some(RETRY_AFTER));
        }
        let reports = &self.controller.reports;
        self.stopped(&pods, &why);
        if overrules_budget(order) {
            reports.stopped(
                group,
                &pods,
                &Why::new(launcher::BUDGET_OVERRULED, &why.message),
            );
        }
        if extras.is_none() {
            launcher.scheduler.with(|it| it.withdraw(id)).await;
        }
        Ok(None)
    }

    /// Has the owner make the stalled pods anew. Returns false if a disruption budget refuses.
    pub async fn release(mut self, Stalled { why, extras, .. }: &Stalled) -> Result<bool> {
        let mut pods = self.group.running.clone();
        match extras {
            Some(extras) => pods.retain(|pod| extras.contains(&pod.uid)),
            None if self.suspend(why).await?.is_some() => return Ok(true),
            None => {}
        }
        let evicted =
            requests::evict_gang(&self.controller.launcher.client, &pods, Duration::MAX).await?;
        let is_done = matches!(evicted, Evicted::All);
        if is_done {
            self.stopped(&pods, why);
        }
        Ok(is_done)
    }

    /// Suspends an owner that would count evicted pods as failed. Returns how much longer its
    /// controller is left to delete them, or `None` if they are to be evicted.
    async fn suspend(&mut self, why: &Why) -> Result<Option<Duration>> {
        let (group, now) = (self.group, Instant::now());
        let found = group.lineage.suspendable().filter(|_| self.has_all_pods());
        let Some((found, gang)) = found.zip(group.gang_name()) else {
            return Ok(None);
        };
        if self.suspended_at.is_none() {
            // One that its user has suspended must not be resumed.
            if !found.owner.suspended {
                let patched = self
                    .patch(found, &found.owner.suspension(gang, clock::now()))
                    .await?;
                if patched.as_ref().is_some_and(|it| !it.suspended) {
                    self.not_stopped(
                        found,
                        "its definition has no such field; upgrade its operator",
                    );
                }
                if patched.is_none_or(|it| !it.suspended) {
                    return Ok(None);
                }
            }
            self.stopped(&group.running, why);
        }
        Ok(clock::left_until(
            *self.suspended_at.get_or_insert(now) + CONTROLLER_ACTS_WITHIN,
        ))
    }

    /// Keeps the owners of pods whose time is up from making them again.
    async fn end_owners(&self) -> Result<()> {
        let (all, mut seen) = (self.has_all_pods(), HashSet::new());
        for pod in &self.group.running {
            let lineage = Lineage::of_owners(pod, &self.controller.launcher.caches.owners);
            if let Some((found, patch)) = lineage.ending(all, clock::now())
                && seen.insert(found.owner.uid.clone())
            {
                self.patch(found, &patch).await?;
            }
        }
        Ok(())
    }

    /// A refusal must not keep the pods on their GPUs, so it is only reported.
    async fn patch(&self, found: &Found, patch: &Value) -> Result<Option<Owner>> {
        let launcher = &self.controller.launcher;
        match launcher
            .caches
            .owners
            .patch(&launcher.client, found, patch)
            .await
        {
            Err(error) if requests::refusal(&error).is_some() => {
                self.not_stopped(found, &requests::explain(&error));
                Ok(None)
            }
            other => Ok(other?),
        }
    }

    /// Tells the pods' user and the accounts why they were stopped.
    fn stopped(&self, pods: &[&Pod], why: &Why) {
        self.controller.reports.stopped(self.group, pods, why);
        self.controller
            .launcher
            .meter
            .note_stopped(pods, why.reason);
    }

    fn not_stopped(&self, found: &Found, cause: &str) {
        let message = format!(
            "{found} could not be suspended or ended, so its pods are stopped directly: {cause}"
        );
        (self.controller.reports).stopped(self.group, &[], &Why::new("OwnerNotStopped", message));
    }

    /// Whether the group is all that its owner runs, so that stopping the owner stops nothing else.
    fn has_all_pods(&self) -> bool {
        let (group, Some(first)) = (self.group, self.group.running.first()) else {
            return false;
        };
        let is_labelled = |family: Family| {
            let ours = HashSet::<_>::from_iter(group.active().map(|pod| &pod.uid));
            let key = Key::new(&first.namespace, &family.key());
            let mut pods = self.controller.launcher.caches.pods_under(&key).into_iter();
            pods.all(|pod| {
                ours.contains(&pod.uid) || pod.has_ended() || pod.deletion_timestamp.is_some()
            })
        };
        group.lineage.is_owners_gang()
            || group.gang_name().is_some()
                && Family::of(first)
                    .filter(Family::has_roles)
                    .is_some_and(is_labelled)
    }
}

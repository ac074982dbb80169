//! Follows the GpuJobs: their arrival, the edits that act on running workers, and their deletion.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::StreamExt;
use gpu_scheduler::{Admission, Gang, GangId, Placement};
use gpu_types::GpuJob;
use reconcile_core::{Event, Key, Subscription, Trigger};
use tokio::time::Instant;

use super::door::Door;
use super::{Desk, Keeper, Standing, State};
use crate::caches::Caches;
use crate::clock;

pub(super) struct Jobs {
    events: Subscription<GpuJob>,
    desk: Arc<Desk>,
    /// Jobs that were deleted while placed. A binding may be in flight, so they keep their places
    /// until their key's next reconcile.
    deleted: HashMap<Key, Vec<GangId>>,
    pub door: Door<Gang>,
}

impl Jobs {
    pub fn new(caches: &Arc<Caches>, trigger: Trigger) -> Self {
        let (events, caches) = (caches.jobs.subscribe(), caches.clone());
        let pods = Box::new(move |key: &Key| caches.pods_of(key));
        Self {
            events,
            desk: Arc::new(Desk { trigger, pods }),
            deleted: HashMap::new(),
            door: Door::new(),
        }
    }
}

pub(crate) fn id_of(job: &GpuJob) -> &str {
    job.metadata.uid.as_deref().unwrap_or_default()
}

impl State {
    pub(super) fn follow_jobs(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(event)) = self.jobs.events.poll_next_unpin(cx) {
            match event {
                Event::Added { new, .. } => self.greet(&new),
                Event::Updated { old, new, .. } => self.follow(&old, &new),
                Event::Deleted {
                    key,
                    old: Some(old),
                    ..
                } => match self.standing(id_of(&old)) {
                    Standing::Placed => {
                        let deleted = self.jobs.deleted.entry(key).or_default();
                        deleted.push(id_of(&old).into());
                    }
                    _ => self.forget(id_of(&old)),
                },
                _ => {}
            }
        }
    }

    /// Gives a job that is new here its ticket.
    fn greet(&mut self, job: &GpuJob) {
        let keeper = Keeper {
            desk: self.jobs.desk.clone(),
            key: Key::of(job),
        };
        let created = job
            .metadata
            .creation_timestamp
            .as_ref()
            .map(clock::from_status);
        let status = job.status.as_ref();
        // The order within a second is lost at a restart, and must not cost a job its reservation.
        let lead = Duration::from_secs(status.is_some_and(|it| it.reservation.is_some()).into());
        let ticket = self.enter(
            id_of(job).into(),
            keeper,
            created.unwrap_or_default().saturating_sub(lead),
        );
        if status.is_none_or(|status| status.placement.is_none() && !status.phase.is_finished()) {
            let namespace = job.metadata.namespace.as_deref().unwrap_or_default();
            self.jobs.door.expect(ticket, namespace);
            // The door waits for its reconcile, which may have come and gone before this event.
            self.wake(id_of(job));
            self.undecided = true;
        }
    }

    fn follow(&mut self, old: &GpuJob, new: &GpuJob) {
        let id = id_of(new);
        let is_placed =
            |standing: &Standing| matches!(standing, Standing::Offered(_) | Standing::Placed);
        let Some(entry) = self
            .gangs
            .get(id)
            .filter(|entry| is_placed(&entry.standing))
        else {
            return;
        };
        if old.metadata.generation != new.metadata.generation
            && let Ok(gang) = Gang::from_job(id, new, None)
        {
            let ticket = entry.ticket;
            self.scheduler().submit(gang, ticket);
        }
        if bound_at(old) != bound_at(new) {
            self.note_binding(new);
        }
    }

    fn note_binding(&mut self, job: &GpuJob) {
        if let Some(at) = bound_at(job) {
            self.scheduler().report_bound(id_of(job), at);
        }
    }

    /// Takes over a placement that an earlier leader recorded. One that no longer fits is undone when
    /// the job's reconcile checks it again.
    pub fn restore_job(&mut self, job: &GpuJob, gang: Gang, placement: &Placement) {
        let _ = self.confirm(gang, placement);
        self.restore_terms(job);
    }

    /// The same for an attempt that has broken, whose nodes are kept for the next.
    pub fn restore_broken_job(&mut self, job: &GpuJob, gang: Gang, placement: &Placement) {
        self.interrupt(gang, placement);
        self.restore_terms(job);
    }

    fn restore_terms(&mut self, job: &GpuJob) {
        if let Some(status) = &job.status
            && let Some(queue) = &status.queue
        {
            let mut admission = Admission::new(queue);
            admission.max_time_limit = status.max_time_limit.as_ref().and_then(|it| it.get().ok());
            admission.shielded = status.preemptible == Some(false);
            self.scheduler.restore_admission(id_of(job), &admission);
        }
        self.note_binding(job);
    }

    /// Has room held for the attempt after the broken one on `placement`. Says whether there is any.
    pub fn interrupt(&mut self, gang: Gang, placement: &Placement) -> bool {
        let Some(entry) = self.gangs.get_mut(gang.id()) else {
            return false;
        };
        match entry.standing {
            Standing::Out | Standing::Placed => {}
            // It has been restarted.
            Standing::Submitted | Standing::Offered(_) => return true,
            Standing::Waiting(_) => return false,
        }
        (entry.standing, entry.is_known) = (Standing::Placed, true);
        let ticket = entry.ticket;
        self.scheduler().interrupt(gang, ticket, placement)
    }

    /// Asks for the next attempt of an interrupted job whose workers have stopped.
    pub fn restart(&mut self, id: &str) -> Standing {
        if let Some(entry) = self.gangs.get_mut(id)
            && matches!(entry.standing, Standing::Placed)
        {
            entry.standing = Standing::Submitted;
            self.scheduler().restart(id);
            self.decide_now();
        }
        self.standing(id)
    }

    /// Notes that the job's reconcile has begun.
    pub fn visit(&mut self, job: &GpuJob) {
        self.bury(&Key::of(job));
        if let Some(entry) = self.gangs.get(id_of(job)) {
            self.undecided |= self.jobs.door.begin(entry.ticket, Instant::now());
        }
    }

    /// As [`submit`](Self::submit), but a job that is new to the line lets older ones in first.
    pub fn submit_job(&mut self, gang: Gang) {
        let Some(entry) = self.gangs.get_mut(gang.id()) else {
            return;
        };
        if entry.is_known {
            self.jobs.door.cancel(entry.ticket);
            return self.resubmit(gang);
        }
        entry.standing = Standing::Submitted;
        self.jobs.door.arrive(entry.ticket, gang, Instant::now());
        self.undecided = true;
    }

    /// Lets go of the deleted jobs that had this key.
    pub fn bury(&mut self, key: &Key) {
        for id in self.jobs.deleted.remove(key).unwrap_or_default() {
            self.forget(&id);
        }
    }
}

/// When the workers of a placed job were bound.
fn bound_at(job: &GpuJob) -> Option<Duration> {
    let status = job
        .status
        .as_ref()
        .filter(|status| status.placement.is_some())?;
    status.start_time.as_ref().map(clock::from_status)
}

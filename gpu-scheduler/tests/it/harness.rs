//! Plays the scheduler's caller: keeps each gang's record, and syncs the gang whenever that changes.

use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
    time::Duration,
};

use gpu_scheduler::{
    Attempt, AttemptPhase, Decisions, Gang, GangId, ObjectKind, Observed, Placement, Reason,
    Scheduler,
};
use gpu_types::{GpuQueue, GpuTopology, cluster::*};

/// A scheduler whose invariants are checked after every decision.
#[derive(Default)]
pub struct Harness {
    scheduler: Scheduler,
    gangs: HashMap<GangId, Gang>,
    attempts: u32,
    /// Whether they are checked after every other call too, which is too slow for a large cluster.
    thorough: bool,
}

impl Deref for Harness {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl DerefMut for Harness {
    fn deref_mut(&mut self) -> &mut Scheduler {
        &mut self.scheduler
    }
}

macro_rules! objects {
    ($($set:ident($type:ty);)*) => {
        $(pub fn $set(&mut self, object: &$type) {
            self.scheduler.sync_object(object);
            self.step();
        })*
    };
}

impl Harness {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn thorough() -> Self {
        Self {
            thorough: true,
            ..Self::default()
        }
    }

    fn step(&self) {
        if self.thorough {
            self.scheduler.check_invariants().unwrap();
        }
    }

    objects! {
        set_node(Node);
        set_pod(Pod);
        set_queue(GpuQueue);
        set_topology(GpuTopology);
        set_volume(Volume);
        set_volume_claim(Claim);
        set_storage_class(StorageClass);
        set_csi_node(CsiNode);
        set_resource_slice(ResourceSlice);
        set_resource_claim(ResourceClaim);
    }

    pub fn delete(&mut self, kind: ObjectKind, name: &str) {
        self.scheduler.remove_object(kind, "default", name);
        self.step();
    }

    /// Each placement is recorded as a new attempt, which is not bound yet.
    pub fn decide(&mut self, now: Duration) -> Decisions {
        let decisions = self.scheduler.decide(now);
        self.scheduler.check_invariants().unwrap();
        for (id, placement) in &decisions.placed {
            assert_eq!(self.scheduler.offer(id).as_ref(), Some(placement));
            self.record(id, placement);
        }
        decisions
    }

    pub fn place_now(&mut self, gang: Gang) -> Result<Placement, Reason> {
        self.gangs.remove(gang.id());
        let placement = self.scheduler.place_now(gang.clone());
        self.scheduler.check_invariants().unwrap();
        let (id, placement) = (gang.id().clone(), placement?);
        self.gangs.insert(id.clone(), gang);
        self.record(&id, &placement);
        Ok(placement)
    }

    fn record(&mut self, id: &GangId, placement: &Placement) {
        let mut attempt = Attempt::new(placement.clone());
        self.attempts += 1;
        attempt.number = self.attempts;
        let gang = self.gangs[id].clone().observed_as(attempt);
        self.gangs.insert(id.clone(), gang);
    }

    pub fn sync(&mut self, gang: Gang) -> Result<(), Reason> {
        self.gangs.insert(gang.id().clone(), gang.clone());
        let result = self.scheduler.sync(gang.clone());
        self.step();
        if self.thorough && result.is_ok() {
            // Saying the same again must change nothing.
            let view =
                |it: &Scheduler| (it.capacity(), it.admission(gang.id()), it.offer(gang.id()));
            let before = view(&self.scheduler);
            self.scheduler.sync(gang.clone()).unwrap();
            assert_eq!(view(&self.scheduler), before);
            self.step();
        }
        result.inspect_err(|_| _ = self.gangs.remove(gang.id()))
    }

    /// A new gang, or an edit of one that leaves its attempt as it is.
    pub fn submit(&mut self, gang: Gang, at: Duration) {
        let known = self.gangs.get(gang.id()).map(|it| it.observed().clone());
        let is_placed = self.scheduler.admission(gang.id()).is_some();
        let observed = known.filter(|_| is_placed).unwrap_or(Observed::Waiting);
        self.sync(gang.submitted_at(at).observed_as(observed))
            .unwrap();
    }

    /// A gang with an active attempt on `placement`.
    pub fn confirm(
        &mut self,
        gang: Gang,
        at: Duration,
        placement: &Placement,
    ) -> Result<(), Reason> {
        let attempt = self.attempt(gang.id(), placement, AttemptPhase::Active);
        self.sync(gang.submitted_at(at).observed_as(attempt))
    }

    /// A gang whose attempt on `placement` has broken. Says whether it still has a placement.
    pub fn interrupt(&mut self, gang: Gang, at: Duration, placement: &Placement) -> bool {
        let attempt = self.attempt(gang.id(), placement, AttemptPhase::Stopping);
        self.sync(gang.submitted_at(at).observed_as(attempt))
            .is_ok()
    }

    fn attempt(&self, id: &str, placement: &Placement, phase: AttemptPhase) -> Attempt {
        let known = self
            .gangs
            .get(id)
            .and_then(|it| it.observed().attempt().cloned());
        let mut attempt = known.unwrap_or_else(|| Attempt::new(placement.clone()));
        (attempt.placement, attempt.phase) = (placement.clone(), phase);
        attempt
    }

    /// Changes the record of a gang's attempt.
    pub fn edit_attempt(&mut self, id: &str, edit: impl FnOnce(&mut Attempt)) {
        let gang = self.gangs[id].clone();
        let mut attempt = gang.observed().attempt().unwrap().clone();
        edit(&mut attempt);
        self.sync(gang.observed_as(attempt)).unwrap();
    }

    pub fn report_bound(&mut self, id: &str, at: Duration) {
        self.edit_attempt(id, |attempt| attempt.bound_at = Some(at));
    }

    /// The workers of a gang's attempt have stopped.
    pub fn restart(&mut self, id: &str) {
        self.edit_attempt(id, |attempt| attempt.phase = AttemptPhase::Stopped);
    }

    /// A gang's attempt, if it has one, is recorded and then given up.
    pub fn requeue(&mut self, id: &str) {
        let Some(gang) = self.gangs.get(id).cloned() else {
            return;
        };
        if self.scheduler.offer(id).is_some() {
            _ = self.sync(gang.clone());
        }
        self.sync(gang.observed_as(Observed::Waiting)).unwrap();
    }

    pub fn remove(&mut self, id: &str) {
        self.gangs.remove(id);
        self.scheduler.remove(id);
        self.step();
    }
}

//! The calls by which gangs and cluster objects reach the scheduler.

use gpu_types::GpuTopology;

use super::{Scheduler, State};
use crate::{AttemptPhase, ClusterObject, Gang, ObjectKind, Observed, Placement, Reason};

impl Scheduler {
    /// Tells the scheduler how a gang is now. It may be called again with the same value, and gangs
    /// and objects may come in any order before a decision, so a new leader needs no other call.
    ///
    /// | [`Observed`] as | Effect |
    /// |---|---|
    /// | waiting or nominated | It joins the pending queue at its old position, and gives up any attempt. An [offer](Self::offer) stands for as long as the gang is unchanged. |
    /// | placed and active | The placement becomes its own, and is charged but not put to quota. Pods that are not bound yet must fit their nodes now, so call this just before binding them. An order to stop or restart stands. |
    /// | placed and stopping, or stopped | See [`AttemptPhase`]. Once it has been seen stopped, the same attempt is not taken up again. |
    ///
    /// # Errors
    ///
    /// Why an active attempt's placement does not hold. The gang is then [removed](Self::remove).
    pub fn sync(&mut self, mut gang: Gang) -> Result<(), Reason> {
        if let Some(node) = gang.beside.take() {
            gang = self.confined_beside(gang, &node);
        }
        let (id, submitted) = (gang.id.clone(), gang.submitted);
        let observed = std::mem::replace(&mut gang.observed, Observed::Waiting);
        let was = self
            .synced
            .insert(id.clone(), (gang.clone(), observed.clone()));
        let phase = was.as_ref().and_then(|it| Some(it.1.attempt()?.phase));
        let Some(attempt) = observed.attempt() else {
            let changed = phase.is_some() || was.as_ref().is_some_and(|it| it.0 != gang);
            self.submit(gang, submitted);
            if changed && self.hold_of(&id).is_some() {
                self.offers.remove(&id);
                self.requeue(&id);
            }
            if let (Observed::Nominated(nomination), None) = (&observed, was) {
                self.recorded.push((id, nomination.clone()));
            }
            return Ok(());
        };
        if phase == Some(AttemptPhase::Stopped) && attempt.phase != AttemptPhase::Active {
            return Ok(());
        }
        self.offers.remove(&id);
        let is_ending = self.run(&id).is_some_and(|run| run.life.ending);
        if attempt.phase != AttemptPhase::Active {
            let has_room = self.interrupt(gang.clone(), submitted, &attempt.placement);
            self.edit_run(&id, |run| run.life.lacks_room = !has_room);
            self.submit(gang, submitted);
        } else if is_ending {
            self.submit(gang, submitted);
        } else if let Err(reason) = self.confirm(gang, submitted, &attempt.placement) {
            self.remove(&id);
            return Err(reason);
        }
        if let Some(admission) = &attempt.admission {
            self.restore_admission(&id, admission);
        }
        if let Some(at) = attempt.bound_at.filter(|_| !is_ending) {
            self.report_bound(&id, at);
        }
        if attempt.phase == AttemptPhase::Stopped {
            self.restart(&id);
        }
        Ok(())
    }

    /// The placement that a decision gave a gang, until an attempt is observed for it.
    pub fn offer(&self, id: &str) -> Option<Placement> {
        let is_placed = matches!(self.gangs.get(id)?.state, State::Placed(_));
        self.offers.get(id).filter(|_| is_placed).cloned()
    }

    /// Whether the last decision left a gang whose attempt is stopping enough room for its next.
    pub fn has_room_to_restart(&self, id: &str) -> bool {
        self.run(id).is_some_and(|run| !run.life.lacks_room)
    }

    /// Adds or updates an object. One that has not changed costs a comparison.
    pub fn sync_object<'a>(&mut self, object: impl Into<ClusterObject<'a>>) {
        match object.into() {
            ClusterObject::Node(it) => self.set_node(it),
            ClusterObject::Pod(it) => self.set_pod(it),
            ClusterObject::Queue(it) => self.set_queue(it),
            ClusterObject::Topology(it) => {
                if it.metadata.name.as_deref() == Some(GpuTopology::NAME) {
                    self.set_topology(Some(it));
                }
            }
            ClusterObject::Namespace(it) => self.set_namespace(it),
            ClusterObject::VolumeClaim(it) => self.set_volume_claim(it),
            ClusterObject::Volume(it) => self.set_volume(it),
            ClusterObject::StorageClass(it) => self.set_storage_class(it),
            ClusterObject::CsiNode(it) => self.set_csi_node(it),
            ClusterObject::ResourceSlice(it) => self.set_resource_slice(it),
            ClusterObject::ResourceClaim(it) => self.set_resource_claim(it),
        }
    }

    /// Removes an object. `namespace` is ignored for a kind that has none.
    pub fn remove_object(&mut self, kind: ObjectKind, namespace: &str, name: &str) {
        match kind {
            ObjectKind::Node => self.remove_node(name),
            ObjectKind::Pod => self.remove_pod(namespace, name),
            ObjectKind::Queue => self.remove_queue(name),
            ObjectKind::Topology if name == GpuTopology::NAME => self.set_topology(None),
            ObjectKind::Topology => {}
            ObjectKind::Namespace => self.remove_namespace(name),
            ObjectKind::VolumeClaim => self.remove_volume_claim(namespace, name),
            ObjectKind::Volume => self.remove_volume(name),
            ObjectKind::StorageClass => self.remove_storage_class(name),
            ObjectKind::CsiNode => self.remove_csi_node(name),
            ObjectKind::ResourceSlice => self.remove_resource_slice(name),
            ObjectKind::ResourceClaim => self.remove_resource_claim(namespace, name),
        }
    }
}

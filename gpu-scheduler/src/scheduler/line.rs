//! The waiting gangs: in classes that fit or fail together, divided into groups that their queues
//! treat alike.
//!
//! Only the first gang of a group is ever tried. When it finds no room its class sleeps, and when
//! its queue refuses it the group is parked, until something happens that could help. So the cost
//! of an event does not grow with the line.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    groups::{GroupId, Groups, Seat},
    sleepers::Sleepers,
};
use crate::{
    GangId, Map, Reason,
    cluster::{ClaimKey, HostId, Ledger},
    model::Demand,
    placement::{Likeness, Request},
    quota::QueueId,
};

/// Empty classes keep their [`Request`] for the next like gang. This many are spared a sweep.
const SPARE_CLASSES: usize = 1024;

/// A place in line: the time of submission, then the order of first submission.
pub type Turn = (std::time::Duration, u64);

pub type ClassId = usize;

pub struct Class {
    pub demand: Arc<Demand>,
    /// Whether its gangs failed on inter-pod constraints, and so also share a [`Likeness`].
    pub entangled: bool,
    /// Those that have members, and those of them that are not parked.
    groups: BTreeSet<GroupId>,
    pub ready: BTreeSet<GroupId>,
    /// Whether it is in [`Line::sleepers`].
    asleep: bool,
    /// With the epoch that it is valid for.
    pub request: Option<(u64, Arc<Request>)>,
    /// Why it sleeps, unless that is a lack of room, whose numbers are worked out when asked for.
    pub reason: Option<Reason>,
    /// Whether waiting could not help it when its members were last told.
    pub hopeless: Option<bool>,
}

/// A demand, compared by what decides whether it fits.
struct Shape(Arc<Demand>);

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.0.fits_alike(&other.0)
    }
}

impl Eq for Shape {}

impl std::hash::Hash for Shape {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.fit_hash());
    }
}

#[derive(Default)]
pub struct Line {
    /// Other pods' terms select by namespace as well as by labels.
    ids: Map<(Shape, Option<(String, Likeness)>), ClassId>,
    classes: Vec<Class>,
    /// Ids that no key maps to.
    vacant: Vec<ClassId>,
    /// When there are this many classes and groups, the empty ones are dropped.
    sweep_at: usize,
    pub groups: Groups,
    /// The classes that do not sleep and have a group that is ready.
    pub awake: BTreeSet<ClassId>,
    sleepers: Sleepers,
    /// The sleepers that would fit if nothing were promised to other gangs.
    fenced: BTreeSet<ClassId>,
}

impl Line {
    pub fn class(&mut self, id: ClassId) -> &mut Class {
        &mut self.classes[id]
    }

    pub fn class_of(&mut self, demand: &Arc<Demand>, likeness: Option<Likeness>) -> ClassId {
        let likeness = likeness.map(|likeness| (demand.namespace.clone(), likeness));
        let key = (Shape(demand.clone()), likeness);
        if let Some(id) = self.ids.get(&key) {
            return *id;
        }
        let class = Class {
            demand: demand.clone(),
            entangled: key.1.is_some(),
            groups: BTreeSet::new(),
            ready: BTreeSet::new(),
            asleep: false,
            request: None,
            reason: None,
            hopeless: None,
        };
        let id = self.vacant.pop().unwrap_or(self.classes.len());
        match self.classes.get_mut(id) {
            Some(vacant) => *vacant = class,
            None => self.classes.push(class),
        }
        self.ids.insert(key, id);
        id
    }

    /// Frees the ids of empty classes and groups, if there are many.
    pub fn sweep(&mut self) {
        if self.ids.len() + self.groups.count() > self.sweep_at + SPARE_CLASSES {
            self.groups.sweep();
            let empty = |_: &_, id: &mut ClassId| self.classes[*id].groups.is_empty();
            self.vacant
                .extend(self.ids.extract_if(empty).map(|(_, id)| id));
            self.vacant.sort_unstable();
            self.sweep_at = 2 * (self.ids.len() + self.groups.count());
        }
    }

    pub fn join(&mut self, seat: Seat, turn: Turn, gang: GangId) {
        self.groups.join(seat, turn, gang);
        let group = &self.groups[seat.group];
        let (id, class) = (group.key.class, &mut self.classes[group.key.class]);
        class.groups.insert(seat.group);
        class
            .ready
            .extend(group.parked.is_none().then_some(seat.group));
        // A class that has no room has none for the newcomer either, whatever its labels.
        match class.reason.is_some() || self.fenced.contains(&id) {
            true => self.wake(id),
            false => self.file(id),
        }
    }

    pub fn leave(&mut self, seat: Seat, turn: Turn) {
        if self.groups.leave(seat, turn) {
            let id = self.groups[seat.group].key.class;
            let class = &mut self.classes[id];
            class.groups.remove(&seat.group);
            class.ready.remove(&seat.group);
            match class.groups.is_empty() {
                true => self.wake(id),
                false => self.file(id),
            }
        }
    }

    /// Passes a group over until the usage of the queue `by` falls.
    pub fn park(&mut self, group: GroupId, by: QueueId) {
        self.groups.park(group, by);
        let id = self.groups[group].key.class;
        self.classes[id].ready.remove(&group);
        self.file(id);
    }

    /// Lets the groups that a queue has refused be tried again.
    pub fn unpark(&mut self, by: QueueId) {
        for group in self.groups.unpark(by) {
            let id = self.groups[group].key.class;
            self.classes[id].ready.insert(group);
            match self.is_fenced(id) {
                true => self.wake(id),
                false => self.file(id),
            }
        }
    }

    fn file(&mut self, id: ClassId) {
        let class = &self.classes[id];
        match class.asleep || class.ready.is_empty() {
            true => self.awake.remove(&id),
            false => self.awake.insert(id),
        };
    }

    fn wake(&mut self, id: ClassId) {
        let class = &mut self.classes[id];
        if std::mem::take(&mut class.asleep) {
            self.sleepers.remove(id, class);
            self.fenced.remove(&id);
        }
        self.file(id);
    }

    /// `fenced` says that it has room, but only in places that are promised to others.
    pub fn sleep(&mut self, id: ClassId, reason: Option<Reason>, fenced: bool) {
        let class = &mut self.classes[id];
        if reason.is_some() || class.reason.is_some() {
            self.groups.doubtful.extend(&class.groups);
        }
        class.reason = reason;
        if !std::mem::replace(&mut class.asleep, true) {
            self.sleepers.insert(id, class);
        }
        match fenced {
            true => self.fenced.insert(id),
            false => self.fenced.remove(&id),
        };
        self.awake.remove(&id);
    }

    pub fn is_asleep(&self, id: ClassId) -> bool {
        self.classes[id].asleep
    }

    pub fn is_fenced(&self, id: ClassId) -> bool {
        self.fenced.contains(&id)
    }

    /// Whether some gang of a group may be able to start as things are.
    pub fn may_start(&self, group: GroupId) -> bool {
        let group = &self.groups[group];
        let id = group.key.class;
        group.parked.is_none() && (!self.classes[id].asleep || self.is_fenced(id))
    }

    /// Whether any class may have room.
    pub fn has_hope(&self) -> bool {
        !self.awake.is_empty() || !self.fenced.is_empty()
    }

    /// The ready groups of the classes that are awake.
    pub fn ready(&self) -> impl Iterator<Item = GroupId> {
        self.awake
            .iter()
            .flat_map(|id| &self.classes[*id].ready)
            .copied()
    }

    pub fn has_sleepers(&self) -> bool {
        !self.sleepers.is_empty()
    }

    /// Wakes the classes of which one worker might fit what is now free on a host.
    pub fn wake_for_room(&mut self, host: HostId, ledger: &Ledger) {
        let room = ledger.room(host);
        let in_all = ledger.free_cards(room.product);
        for id in self.sleepers.fitting(host, room, in_all, ledger) {
            self.wake(id);
        }
    }

    /// Wakes the classes that promises kept out, because those have changed.
    pub fn wake_fenced(&mut self) {
        for id in std::mem::take(&mut self.fenced) {
            self.wake(id);
        }
    }

    /// Wakes the classes whose kind of reason may change with a node: if it is `arriving`, those
    /// that could never fit, and if it is about to leave, the others. A change is both.
    pub fn wake_for_node(&mut self, host: HostId, arriving: bool, ledger: &Ledger) {
        let capacity = &ledger.host(host).capacity;
        let mut ids = self.sleepers.fitting(host, capacity, u64::MAX, ledger);
        ids.retain(|id| {
            self.classes[*id]
                .hopeless
                .is_none_or(|hopeless| hopeless == arriving)
        });
        self.rouse(ids);
    }

    /// Wakes the classes that mount this claim or, without one, any volume.
    pub fn wake_for_volume(&mut self, claim: Option<&ClaimKey>) {
        self.rouse(self.sleepers.mounting(claim));
    }

    /// Wakes the gangs that failed on inter-pod constraints, if `concerned` says so.
    pub fn wake_for_pod(&mut self, concerned: impl Fn(&Demand) -> bool) {
        let entangled = self.sleepers.entangled();
        let ids = entangled.filter(|id| concerned(&self.classes[*id].demand));
        self.rouse(ids.collect());
    }

    pub fn wake_all(&mut self) {
        self.rouse(self.sleepers.all().collect());
    }

    fn rouse(&mut self, ids: Vec<ClassId>) {
        for id in ids {
            self.groups.doubtful.extend(&self.classes[id].groups);
            self.wake(id);
        }
    }
}

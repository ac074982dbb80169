//! Waiting gangs of one class, one queue and one priority, in the order of their turns.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::{Bound, Index, IndexMut},
    time::Duration,
};

use smallvec::SmallVec;

use super::line::{ClassId, Turn};
use crate::{
    GangId, Map, ReasonKind,
    quota::{Amounts, Ask, QueueId},
};

/// How many gangs one decision tells that they wait for another kind of reason that waiting cures.
pub const MOST_RETOLD: usize = 50;

pub type GroupId = usize;

/// The order inside a queue.
pub type Rank = (Reverse<i32>, Turn);

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Key {
    pub class: ClassId,
    pub queue: QueueId,
    pub priority: i32,
    /// See [`Ask::firm`].
    pub firm: bool,
}

impl Key {
    pub fn ask(self, charge: &Amounts) -> Ask<'_> {
        Ask {
            queue: self.queue,
            charge,
            firm: self.firm,
        }
    }
}

/// Where a gang waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seat {
    pub group: GroupId,
    /// Its time limit and grace period together. `Duration::MAX` if it has no limit.
    pub length: Duration,
}

/// What a round has listed a group for, besides starting.
#[derive(Clone, Copy, Default)]
pub struct Errand {
    /// To preempt, because it has a new member.
    pub first: bool,
    /// To do so in a review, in its turn among all that might.
    pub preempt: bool,
    pub reserve: bool,
}

#[derive(Default)]
pub struct Group {
    pub key: Key,
    pub members: BTreeMap<Turn, (GangId, Duration)>,
    /// The first key of `members`.
    first: Turn,
    /// The members again, shortest first.
    by_length: BTreeSet<(Duration, Turn)>,
    /// The queue that has refused it.
    pub parked: Option<QueueId>,
    /// Whether it failed when last tried, though neither its class sleeps nor it is parked.
    pub stalled: bool,
    /// The charge for each way to run, valid for the epoch `priced`.
    pub prices: SmallVec<[Amounts; 1]>,
    pub priced: Option<u64>,
    /// The last round that listed it, and what is left to do for it there.
    pub listed: u64,
    pub errand: Errand,
    /// The last reviews that found it no victims, and no place to reserve.
    pub hunted: u64,
    pub sought: u64,
    /// Whether it is in [`Groups::fresh`].
    fresh: bool,
    /// The kind of reason that the members wait for, except for those in `untold`.
    told: Option<ReasonKind>,
    untold: BTreeSet<Turn>,
}

impl Group {
    pub fn rank(&self) -> Rank {
        (Reverse(self.key.priority), self.first)
    }

    /// The first member that takes no longer than this.
    pub fn first_within(&self, length: Duration) -> Option<&GangId> {
        let first_from = |from| self.by_length.range((from, Bound::Unbounded)).next();
        let longer = |(length, _): &&(Duration, Turn)| {
            first_from(Bound::Excluded((*length, (Duration::MAX, u64::MAX))))
        };
        let firsts = std::iter::successors(self.by_length.first(), longer);
        let mut firsts = firsts
            .take_while(|(its, _)| *its <= length)
            .map(|(_, turn)| turn);
        // The line and the first of each short length are walked in step, since either may be long.
        let mut earliest = firsts.next()?;
        for (id, its) in self.members.values() {
            if *its <= length {
                return Some(id);
            }
            let Some(turn) = firsts.next() else { break };
            earliest = earliest.min(turn);
        }
        Some(&self.members[earliest].0)
    }

    pub fn asks(&self) -> impl Iterator<Item = Ask<'_>> {
        self.prices.iter().map(|price| self.key.ask(price))
    }

    /// Whether all members have been found to wait for a reason of this kind.
    pub fn knows(&self, kind: ReasonKind) -> bool {
        self.told == Some(kind) && self.untold.is_empty()
    }

    /// Notes the kind of reason that all members wait for now, and returns those who must hear it.
    ///
    /// The kinds that waiting cures come and go with every pod that ends. Of the members for whom
    /// only one of those has given way to another, the first [`MOST_RETOLD`] are returned apart.
    pub fn tell(&mut self, kind: ReasonKind) -> [Vec<(Turn, GangId)>; 2] {
        let untold = std::mem::take(&mut self.untold);
        let member = |turn: &Turn| (*turn, self.members[turn].0.clone());
        let retold = match self.told.replace(kind) {
            Some(old) if old == kind => 0,
            Some(old) if !old.is_permanent() && !kind.is_permanent() => MOST_RETOLD,
            _ => return [self.members.keys().map(member).collect(), Vec::new()],
        };
        let others = self.members.keys().filter(|turn| !untold.contains(turn));
        [
            untold.iter().map(member).collect(),
            others.take(retold).map(member).collect(),
        ]
    }
}

#[derive(Default)]
struct OfQueue {
    /// Those with members.
    groups: BTreeSet<(Rank, GroupId)>,
    /// Those that it has refused, of its own or from below it. May have stale entries.
    parked: Vec<GroupId>,
    /// The least of each resource in its groups' prices, with the epoch that it is valid for.
    least_price: Option<(u64, Amounts)>,
}

#[derive(Default)]
pub struct Groups {
    ids: Map<Key, GroupId>,
    groups: Vec<Group>,
    vacant: Vec<GroupId>,
    by_queue: Vec<OfQueue>,
    /// How many members all have together.
    pub waiting: usize,
    /// No member was submitted before this.
    pub oldest: Duration,
    /// Those that have a new first or shortest member since they were last tried.
    fresh: Vec<GroupId>,
    /// Those whose members may need to be told a reason.
    pub doubtful: BTreeSet<GroupId>,
}

impl Index<GroupId> for Groups {
    type Output = Group;

    fn index(&self, id: GroupId) -> &Group {
        &self.groups[id]
    }
}

impl IndexMut<GroupId> for Groups {
    fn index_mut(&mut self, id: GroupId) -> &mut Group {
        &mut self.groups[id]
    }
}

impl Groups {
    pub fn count(&self) -> usize {
        self.ids.len()
    }

    pub fn id_of(&mut self, key: Key) -> GroupId {
        *self.ids.entry(key).or_insert_with(|| {
            let id = self.vacant.pop().unwrap_or(self.groups.len());
            self.groups
                .resize_with(self.groups.len().max(id + 1), Group::default);
            self.groups[id] = Group {
                key,
                ..Group::default()
            };
            id
        })
    }

    /// The groups that wait in a queue itself, each with its priority, in the order of the line.
    pub fn of_queue(&self, queue: QueueId) -> impl Iterator<Item = (i32, GroupId)> {
        let groups = self
            .by_queue
            .get(queue)
            .into_iter()
            .flat_map(|of| &of.groups);
        groups.map(|((Reverse(priority), _), id)| (*priority, *id))
    }

    pub fn all(&self) -> impl Iterator<Item = GroupId> {
        self.by_queue
            .iter()
            .flat_map(|of| &of.groups)
            .map(|(_, id)| *id)
    }

    pub fn least_price(&self, queue: QueueId, epoch: u64) -> Option<&Amounts> {
        let (priced, price) = self.by_queue.get(queue)?.least_price.as_ref()?;
        (*priced == epoch).then_some(price)
    }

    pub fn set_least_price(&mut self, queue: QueueId, epoch: u64, price: Amounts) {
        self.queue(queue).least_price = Some((epoch, price));
    }

    fn queue(&mut self, queue: QueueId) -> &mut OfQueue {
        self.by_queue
            .resize_with(self.by_queue.len().max(queue + 1), OfQueue::default);
        &mut self.by_queue[queue]
    }

    pub(super) fn join(&mut self, Seat { group: id, length }: Seat, turn: Turn, gang: GangId) {
        self.oldest = match self.waiting {
            0 => turn.0,
            _ => self.oldest.min(turn.0),
        };
        self.waiting += 1;
        let group = &mut self.groups[id];
        let (key, was_empty) = (group.key, group.members.is_empty());
        let leads = was_empty || turn < group.first;
        let shortest = group
            .by_length
            .first()
            .is_none_or(|(least, _)| length < *least);
        let old = group.rank();
        group.first = if leads { turn } else { group.first };
        group.members.insert(turn, (gang, length));
        group.untold.insert(turn);
        group.by_length.insert((length, turn));
        if leads || shortest {
            self.refresh(id);
        }
        self.doubtful.insert(id);
        if was_empty {
            self.queue(key.queue).least_price = None;
        }
        if leads {
            let groups = &mut self.queue(key.queue).groups;
            groups.remove(&(old, id));
            groups.insert(((old.0, turn), id));
        }
    }

    /// Returns whether the group is empty now.
    pub(super) fn leave(&mut self, Seat { group: id, length }: Seat, turn: Turn) -> bool {
        self.waiting -= 1;
        let group = &mut self.groups[id];
        group.members.remove(&turn);
        group.untold.remove(&turn);
        group.by_length.remove(&(length, turn));
        let of_queue = &mut self.by_queue[group.key.queue];
        if turn == group.first {
            of_queue.groups.remove(&(group.rank(), id));
            if let Some((first, _)) = group.members.first_key_value() {
                group.first = *first;
                of_queue.groups.insert((group.rank(), id));
            }
        }
        if group.members.is_empty() {
            (group.parked, group.stalled) = (None, false);
            of_queue.least_price = None;
        }
        group.members.is_empty()
    }

    pub(super) fn park(&mut self, id: GroupId, by: QueueId) {
        if self.groups[id].parked.replace(by) != Some(by) {
            self.queue(by).parked.push(id);
            self.doubtful.insert(id);
        }
    }

    pub(super) fn unpark(&mut self, by: QueueId) -> Vec<GroupId> {
        let parked = self
            .by_queue
            .get_mut(by)
            .map(|of| std::mem::take(&mut of.parked));
        let mut parked = parked.unwrap_or_default();
        parked.retain(|id| self.groups[*id].parked.take_if(|at| *at == by).is_some());
        self.doubtful.extend(&parked);
        parked
    }

    /// Has a group tried in the next round, as if it had a new member.
    pub fn refresh(&mut self, id: GroupId) {
        if !std::mem::replace(&mut self.groups[id].fresh, true) {
            self.fresh.push(id);
        }
    }

    pub fn has_fresh(&self) -> bool {
        !self.fresh.is_empty()
    }

    pub fn take_fresh(&mut self) -> Vec<GroupId> {
        self.fresh
            .iter()
            .for_each(|id| self.groups[*id].fresh = false);
        std::mem::take(&mut self.fresh)
    }

    pub(super) fn sweep(&mut self) {
        let empty = |_: &_, id: &mut GroupId| self.groups[*id].members.is_empty();
        self.vacant
            .extend(self.ids.extract_if(empty).map(|(_, id)| id));
        self.vacant.sort_unstable();
    }
}

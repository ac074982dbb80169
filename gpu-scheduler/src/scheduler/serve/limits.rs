//! Keeps a queue's later gangs from starving one that waits for the queue's own limit.
//!
//! Such a gang reserves no nodes, so other queues are not affected.

use std::time::Duration;

use crate::{
    GangId, Order,
    placement::When,
    quota::{Amounts, Ask, Book, ROOT},
    scheduler::{Scheduler, forecast::Ending, groups::GroupId},
};

/// How many groups at the front of a queue's line are protected. Every later group looks at each.
const MOST_PROTECTED: usize = 64;

impl Scheduler {
    /// The gang that a group's first would keep from its quota, and how long a gang may take
    /// without doing so.
    pub(in crate::scheduler) fn would_starve(&mut self, id: GroupId) -> Option<(GangId, Duration)> {
        let key = self.line.groups[id].key;
        let timed = self
            .runs
            .of_queue(key.queue)
            .is_some_and(|it| !it.ends.is_empty());
        (timed && self.tree[key.queue].limited && self.settings.order == Order::Backfill)
            .then_some(())?;
        let ahead = self.first_over_limit(id)?;
        let (ending, time) = self.when_permitted(ahead)?;
        let window = time.saturating_sub(self.now);
        let (first, length) = self.line.groups[id].members.values().next()?;
        (*length > window && self.reservation_of(first).is_none()).then_some(())?;

        for price in self.line.groups[id].prices.clone() {
            self.tree.add(Book::Used, key.queue, &price);
            let starves = self.without(&ending, |this| this.is_over_limit(ahead));
            self.tree.subtract(Book::Used, key.queue, &price);
            starves.then_some(())?;
        }
        // One that the cluster could never hold is no reason to wait.
        let gang = self.line.groups[ahead].members.values().next()?.0.clone();
        let demand = &self.gangs[&gang].gang.demand;
        let request = self.placer.request(demand, &mut self.cluster).ok()?;
        let fits = self
            .placer
            .has_room(demand, &request, When::Idle, &self.cluster);
        fits.then_some((gang, window))
    }

    /// The first group ahead of this one in its queue that a limit holds back, but not for ever.
    fn first_over_limit(&self, id: GroupId) -> Option<GroupId> {
        let (groups, group) = (&self.line.groups, &self.line.groups[id]);
        let front = groups.of_queue(group.key.queue).take(MOST_PROTECTED);
        let mut ahead = front
            .map(|(_, other)| other)
            .take_while(|other| groups[*other].rank() < group.rank());
        ahead.find(|&other| {
            let mut asks = groups[other].asks();
            self.is_over_limit(other) && !asks.all(|ask| self.tree.is_out_of_reach(ask))
        })
    }

    fn is_over_limit(&self, id: GroupId) -> bool {
        let refused = |ask: Ask| self.tree.refusal_soon(ask).is_some_and(|it| it.by != ROOT);
        self.line.groups[id].asks().all(refused)
    }

    /// What of its queue's gangs has to end before the limits permit a group, and when that is.
    fn when_permitted(&mut self, id: GroupId) -> Option<(Ending, Duration)> {
        let queue = self.line.groups[id].key.queue;
        let (mut freed, mut time) = (Amounts::default(), None);
        for ((end, _), gang) in &self.runs.of_queue(queue)?.ends {
            if time.is_some_and(|time| time < *end) {
                break;
            }
            if let Some(run) = &self.gangs[gang].run {
                self.tree.subtract(Book::Used, queue, &run.charge);
                freed.add(&run.charge);
            }
            time = time.or((!self.is_over_limit(id)).then_some(*end));
        }
        self.tree.add(Book::Used, queue, &freed);
        Some((Ending::from([(queue, freed)]), time?))
    }
}

//! Which groups a round has to look at, and for what.

use crate::{
    Order,
    quota::{Amounts, Ask, QueueId},
    scheduler::{
        Scheduler,
        groups::{Errand, GroupId},
        preempt::Rivals,
    },
};

/// Looking at this many groups or queues takes about as long as one step of a search.
const LOOKS_A_STEP: usize = 16;

impl Scheduler {
    /// Fills the agenda. Returns the groups that have an errand.
    pub(super) fn list_groups(&mut self) -> Vec<GroupId> {
        let (mut first, mut hunters, mut seekers) = (self.line.groups.take_fresh(), vec![], vec![]);
        self.promises.effort.due |= self.effort.due;
        if self.settings.order == Order::Strict {
            (self.effort.due, self.effort.unfinished) = (false, false);
            first.extend(self.line.groups.all());
        } else if self.effort.begin_review() {
            hunters = self.hunters();
        }
        if self.promises.effort.begin_review() {
            seekers = self.seekers();
        }
        first.retain(|id| !self.line.groups[*id].members.is_empty());
        let mut errands = [&first[..], &hunters, &seekers].concat();
        let with_errand = errands.len();
        errands.extend(self.line.ready());

        let mut agenda = std::mem::take(&mut self.agenda);
        for &id in &errands {
            let group = &mut self.line.groups[id];
            if std::mem::replace(&mut group.listed, self.round) != self.round {
                group.errand = Errand::default();
                if self.tree.has_queues() {
                    self.price(id);
                }
                agenda.add(id, self.scales());
            }
        }
        self.agenda = agenda;
        let groups = &mut self.line.groups;
        first.iter().for_each(|id| groups[*id].errand.first = true);
        hunters
            .iter()
            .for_each(|id| groups[*id].errand.preempt = true);
        seekers
            .iter()
            .for_each(|id| groups[*id].errand.reserve = true);
        errands.truncate(with_errand);
        errands
    }

    /// At least the groups that could preempt, and that this review has not seen yet.
    fn hunters(&mut self) -> Vec<GroupId> {
        let mut found = Vec::new();
        if self.line.groups.waiting == 0 || self.runs.victims == 0 {
            return found;
        }
        let (rivals, mut looks) = (self.rivals(), self.tree.id_limit());
        for queue in 0..self.tree.id_limit() {
            let reclaims = self.tree.has_queues() && self.queue_may_reclaim(queue, &rivals);
            let least = self.runs.lowest_priority(queue);
            let outranks = |priority| least.is_some_and(|least| priority > least);
            let groups = self.line.groups.of_queue(queue);
            for (priority, id) in groups.take_while(|(it, _)| reclaims || outranks(*it)) {
                looks += 1;
                let group = &self.line.groups[id];
                let reclaims = || {
                    group
                        .asks()
                        .any(|ask| self.may_reclaim(ask, false, &rivals))
                };
                if group.hunted != self.effort.review && (outranks(priority) || reclaims()) {
                    found.push(id);
                }
            }
        }
        self.effort.spend((looks + found.len()) / LOOKS_A_STEP);
        found
    }

    /// Whether some gang that waits in a queue might reclaim. All its groups have prices afterwards.
    fn queue_may_reclaim(&mut self, queue: QueueId, rivals: &Rivals) -> bool {
        if self.line.groups.of_queue(queue).next().is_none() {
            return false;
        }
        if self
            .line
            .groups
            .least_price(queue, self.placer.epoch())
            .is_none()
        {
            let ids = Vec::from_iter(self.line.groups.of_queue(queue).map(|(_, id)| id));
            ids.iter().for_each(|id| self.price(*id));
            let prices = ids.iter().flat_map(|id| &self.line.groups[*id].prices);
            let least = prices.cloned().reduce(Amounts::least).unwrap_or_default();
            self.line
                .groups
                .set_least_price(queue, self.placer.epoch(), least);
        }
        let least = self.line.groups.least_price(queue, self.placer.epoch());
        least.is_some_and(|charge| {
            self.may_reclaim(
                Ask {
                    queue,
                    charge,
                    firm: false,
                },
                true,
                rivals,
            )
        })
    }

    /// At least the groups that could reserve, and that this review has not seen yet.
    fn seekers(&mut self) -> Vec<GroupId> {
        let (groups, mut found, mut looks) = (&self.line.groups, Vec::new(), 0);
        for queue in (0..self.tree.id_limit()).filter(|it| groups.of_queue(*it).next().is_some()) {
            let (all, reserver) = (self.may_reserve_in(queue), self.reserver_rank(queue));
            let may_be_ahead = |priority| reserver.is_some_and(|rank| priority >= rank.0.0);
            for (_, id) in groups
                .of_queue(queue)
                .take_while(|(it, _)| all || may_be_ahead(*it))
            {
                looks += 1;
                let is_ahead = all || Some(groups[id].rank()) < reserver;
                if is_ahead && groups[id].sought != self.promises.effort.review {
                    found.push(id);
                }
            }
        }
        self.promises
            .effort
            .spend((looks + found.len()) / LOOKS_A_STEP);
        found
    }
}

//! The one gang that has reserved a place, and what the others may do meanwhile.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Scheduler,
    forecast::Ending,
    groups::{GroupId, Key, Rank},
    line::Turn,
    promises::Place,
    running::Run,
    serve::Applicant,
    view::Time,
};
use crate::{
    GangId, Order,
    cluster::{Free, HostId, Need},
    placement::Request,
    quota::{Amounts, Ask, Book, QueueId, ROOT},
    scheduler::what_if::WhatIf,
};

pub struct Reservation {
    pub id: GangId,
    turn: Turn,
    key: Key,
    pub place: Place,
    pub charge: Amounts,
    /// `None` while the place drains.
    pub start: Option<Duration>,
    /// By host, the part of its free room that the gang will need. Worked out when first wanted.
    fences: BTreeMap<HostId, Option<Need>>,
    /// The charges that end by its start. Worked out when first wanted, and kept up to date.
    ending: Option<Ending>,
    /// The queues of its path that will be beyond their guarantee when it starts, as bits.
    borrowing: u64,
    /// The hosts that have changed since the place was last checked.
    doubtful: BTreeSet<HostId>,
    /// Whether anything has, so that the place may be refused or a better one be found.
    changed: bool,
}

/// Whether a waiting gang might get the reservation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prospect {
    Taken,
    /// No running gang has a known end, and no waiting one may drain a place yet.
    None,
    Open,
}

impl Reservation {
    /// Follows a run that ends at `end` into the books or out of them.
    pub fn follow(&mut self, run: &Run, end: Option<Duration>, filed: bool) {
        if let Some(ending) = &mut self.ending
            && end.is_some()
            && end <= self.start
        {
            let sum = ending.entry(run.queue).or_default();
            match filed {
                true => sum.add(&run.charge),
                false => sum.subtract(&run.charge),
            }
        }
    }

    pub fn doubt(&mut self, hosts: &[HostId]) {
        self.changed = true;
        for host in hosts
            .iter()
            .filter(|host| self.place.by_host.contains_key(host))
        {
            self.fences.remove(host);
            self.doubtful.insert(*host);
        }
    }
}

impl Scheduler {
    /// How long a gang may take if it is to use the reserved place.
    pub(super) fn backfill_window(&self) -> Option<Duration> {
        let start = self.promises.reservation.as_ref()?.start?;
        start
            .checked_sub(self.now)
            .filter(|window| *window < Duration::MAX)
    }

    /// The rank of the gang that has the reservation, if that is in this queue.
    pub(super) fn reserver_rank(&self, queue: QueueId) -> Option<Rank> {
        let it = self.promises.reservation.as_ref()?;
        (it.key.queue == queue).then_some((Reverse(it.key.priority), it.turn))
    }

    pub(super) fn prospect(&self) -> Prospect {
        let waited = self.now.saturating_sub(self.line.groups.oldest) >= self.settings.drain_after;
        let some_end = !self.runs.ends.is_empty() || self.departures.any();
        match self.promises.reservation {
            Some(_) => Prospect::Taken,
            None if self.settings.order == Order::Backfill && (some_end || waited) => {
                Prospect::Open
            }
            None => Prospect::None,
        }
    }

    /// Whether a gang of this queue might reserve, if only by taking the reservation over.
    pub(super) fn may_reserve_in(&self, queue: QueueId) -> bool {
        let Some(reservation) = &self.promises.reservation else {
            return self.prospect() == Prospect::Open;
        };
        let fork = self.tree.fork(queue, reservation.key.queue);
        fork.is_some_and(|(ours, theirs)| {
            let is_owed = self.tree.has_slack(queue);
            (is_owed || self.tree.has_slack(ours)) && self.reserver_borrows(theirs, is_owed)
        })
    }

    /// Whether the reserver borrows at `branch` or, if that counts `too`, in its own queue.
    fn reserver_borrows(&self, branch: QueueId, too: bool) -> bool {
        self.promises.reservation.as_ref().is_some_and(|it| {
            let borrows = |at| it.borrowing & self.bit(at) != 0;
            borrows(branch) || too && borrows(it.key.queue)
        })
    }

    /// Whether a group's first gang must not delay the reservation. It binds no one ahead of it in its
    /// own queue, and a borrower's does not bind another queue's demand within its guarantee.
    pub(super) fn must_yield(&self, id: GroupId) -> bool {
        let (group, tree) = (&self.line.groups[id], &self.tree);
        let Some(reservation) = &self.promises.reservation else {
            return false;
        };
        match tree.fork(group.key.queue, reservation.key.queue) {
            None => self
                .reserver_rank(group.key.queue)
                .is_none_or(|rank| group.rank() > rank),
            Some((ours, theirs)) => !group.asks().any(|ask| {
                // What its siblings borrow does not weaken a queue's own guarantee.
                let is_owed = tree.within(ask.queue, ask);
                match tree.within(ours, ask) {
                    true => self.reserver_borrows(theirs, is_owed),
                    false => is_owed && self.reserver_borrows(theirs, false),
                }
            }),
        }
    }

    /// Gives the reservation to an applicant that need not yield to it, if a place can be found.
    pub(super) fn reserve(&mut self, applicant: &Applicant, request: &Request) -> bool {
        let Some((place, start)) = self.earliest_place(applicant, request, false) else {
            return false;
        };
        // Each change of hands has to be for the better, or gangs could pass it round for ever.
        if let Some((queue, theirs)) = self
            .promises
            .reservation
            .as_ref()
            .map(|it| (it.key.queue, it.borrowing))
        {
            let price = self.tree.columns.price(
                &applicant.gang.demand,
                &place.choice,
                &self.cluster.ledger,
            );
            let (ask, ending) = (applicant.key.ask(&price), self.ending_by(start));
            let ours = self.without(&ending, |this| this.borrowing(ask));
            if ours > theirs || ours == theirs && queue != ask.queue {
                self.promises.effort.spend(self.runs.ends.len() + 1);
                return false;
            }
        }
        self.make_reservation(applicant, place, start);
        true
    }

    pub(super) fn make_reservation(
        &mut self,
        applicant: &Applicant,
        place: Place,
        start: Option<Duration>,
    ) {
        // Gangs that the old one kept out may have been passed over in this round.
        self.drop_reservation();
        let Applicant {
            gang, key, turn, ..
        } = applicant;
        self.promises.changed.insert(gang.id.clone());
        self.promises.reservation = Some(Reservation {
            id: gang.id.clone(),
            turn: *turn,
            key: *key,
            charge: self
                .tree
                .columns
                .price(&gang.demand, &place.choice, &self.cluster.ledger),
            doubtful: place.by_host.keys().copied().collect(),
            place,
            start,
            fences: BTreeMap::new(),
            ending: None,
            borrowing: 0,
            changed: false,
        });
        self.weigh_reservation();
    }

    pub(super) fn drop_reservation(&mut self) {
        if let Some(reservation) = self.promises.reservation.take() {
            self.promises.changed.insert(reservation.id);
            self.promises.moved = true;
            self.effort.due = true;
            self.line.wake_fenced();
        }
    }

    /// Checks that the reservation still holds, and moves it if it does not or can start earlier.
    pub(super) fn tend_reservation(&mut self) {
        self.renew_promises();
        let Some(reservation) = &mut self.promises.reservation else {
            return;
        };
        let (doubtful, id) = (
            std::mem::take(&mut reservation.doubtful),
            reservation.id.clone(),
        );
        let changed = std::mem::take(&mut reservation.changed) || self.effort.due;
        if changed {
            self.weigh_reservation();
        }
        let fits = |host| {
            self.on_bare_host(host, |this, what_if| {
                this.reservation_fits(host, true, what_if)
            })
        };
        let holds = doubtful.into_iter().all(fits) && !(changed && self.reservation_is_refused());
        if holds && !(changed && self.now >= self.promises.rests_until) {
            return;
        }
        let Some(applicant) = self.applicant(&id) else {
            return self.drop_reservation();
        };
        let request = self.request(applicant.key.class);
        self.renew_promises();
        let found = request
            .ok()
            .and_then(|request| self.earliest_place(&applicant, &request, holds));
        self.show(Time::Now);
        let Some(old) = &self.promises.reservation else {
            return;
        };
        let time = |start: Option<Duration>| start.map_or(Duration::MAX, |at| at.max(self.now));
        // The checks above leave inter-pod constraints out. A start that has passed shows them.
        let overdue = time(old.start) == self.now;
        let holds = holds && (!overdue || found.as_ref().is_some_and(|it| it.1 == Some(self.now)));
        let merit = |place, start| (time(start), self.idle_cards(place));
        match found {
            Some((place, start))
                if !holds || merit(&place, start) < merit(&old.place, old.start) =>
            {
                self.make_reservation(&applicant, place, start);
            }
            None if !holds => self.drop_reservation(),
            _ => {}
        }
    }

    /// How many of the cards that are free now a place takes.
    fn idle_cards(&self, place: &Place) -> u64 {
        let idle = place.by_host.keys().map(|&host| {
            let needed: u64 = place
                .needs_on(host)
                .map(|need| need.cards.thousandths())
                .sum();
            needed
                .div_ceil(1000)
                .min(self.cluster.ledger.room(host).cards.into())
        });
        idle.sum()
    }

    /// Whether the reserver fits a bare host at its start. A place that drains is judged as it is,
    /// or as it will be `in_the_end`.
    pub(super) fn reservation_fits(
        &mut self,
        host: HostId,
        in_the_end: bool,
        what_if: &mut WhatIf,
    ) -> bool {
        let start = self.promises.reservation.as_ref().and_then(|it| it.start);
        self.foresee(host, start.or(in_the_end.then_some(Duration::MAX)), what_if);
        let reservation = self.promises.reservation.as_ref();
        reservation.is_none_or(|it| {
            it.place
                .settle_on(host, what_if, &mut self.cluster, &self.placer)
        })
    }

    /// Takes the part of the free room that the reserver will need.
    pub(super) fn fence_reservation(&mut self, what_if: &mut WhatIf) {
        let Some(reservation) = &self.promises.reservation else {
            return;
        };
        let hosts = reservation.place.by_host.keys();
        let unknown = hosts.filter(|host| !reservation.fences.contains_key(host));
        let free = |&host| {
            (
                host,
                Free::of(host, reservation.place.needs_on(host), &self.cluster.ledger),
            )
        };
        for (host, free) in Vec::from_iter(unknown.map(free)) {
            let fence = self.on_bare_host(host, |this, what_if| {
                this.reservation_fits(host, false, what_if);
                free.lost(host, &mut this.cluster.ledger)
            });
            if let Some(reservation) = &mut self.promises.reservation {
                reservation.fences.insert(host, fence);
            }
        }
        for (host, fence) in self.promises.reservation.iter().flat_map(|it| &it.fences) {
            fence
                .iter()
                .for_each(|need| what_if.take(*host, need, &mut self.cluster.ledger));
        }
    }

    /// Keeps a search for victims from delaying the reserver. Backfill never evicts, so a place with
    /// a known start is closed. One that drains may do so for ever, and keeps only what is free.
    pub(super) fn guard_reservation(&mut self, what_if: &mut WhatIf) {
        let Some(reservation) = &self.promises.reservation else {
            return;
        };
        let place = &reservation.place;
        for &host in place.by_host.keys() {
            if reservation.start.is_some() {
                what_if.close(host, &mut self.cluster.ledger);
                continue;
            }
            let (free, kept) = (
                Free::of(host, place.needs_on(host), &self.cluster.ledger),
                what_if.steps(),
            );
            place.settle_on(host, what_if, &mut self.cluster, &self.placer);
            let ledger = &mut self.cluster.ledger;
            let fence = free.lost(host, ledger);
            what_if.undo_to(kept, ledger);
            if let Some(need) = fence {
                what_if.take(host, &need, ledger);
            }
        }
    }

    /// Whether quota would refuse the reserver at its start.
    fn reservation_is_refused(&mut self) -> bool {
        let Some(it) = &self.promises.reservation else {
            return false;
        };
        // What others have borrowed drains along with the place.
        let (key, charge, drains) = (it.key, it.charge.clone(), it.start.is_none());
        let refuses = |this: &Self| {
            let refusal = this.tree.refusal_soon(key.ask(&charge));
            refusal.is_some_and(|it| !drains || it.by != ROOT)
        };
        // A queue whose gangs end may withhold their quota again.
        (self.tree.withholds || refuses(self)) && self.at_the_start(refuses)
    }

    /// Notes in which queues the reserver will borrow once it starts.
    fn weigh_reservation(&mut self) {
        let Some(it) = &self.promises.reservation else {
            return;
        };
        let (key, charge) = (it.key, it.charge.clone());
        let mut borrowing = self.borrowing(key.ask(&charge));
        if borrowing != 0 {
            borrowing = self.at_the_start(|this| this.borrowing(key.ask(&charge)));
        }
        if let Some(it) = &mut self.promises.reservation
            && std::mem::replace(&mut it.borrowing, borrowing) != borrowing
        {
            self.line.wake_fenced();
        }
    }

    /// The [`bit`](Self::bit) of each queue up the path that a charge would take beyond its guarantee.
    fn borrowing(&self, ask: Ask) -> u64 {
        let path = self.tree.path(ask.queue).filter(|_| self.tree.has_queues());
        path.filter(|at| !self.tree.within(*at, ask))
            .map(|at| self.bit(at))
            .sum()
    }

    /// Higher for a queue that is nearer to the root.
    fn bit(&self, queue: QueueId) -> u64 {
        1 << (63 - self.tree[queue].depth)
    }

    /// Whether a charge that lasts would leave the reserver without quota. Unless `exact`, the
    /// gangs that end before its start count as staying.
    pub(super) fn spoils_reservation(&mut self, ask: Ask, exact: bool) -> bool {
        let Some(it) = &self.promises.reservation else {
            return false;
        };
        if !it.key.firm && !self.tree[it.key.queue].limited {
            return false;
        }
        let (key, charge) = (it.key, it.charge.clone());
        let books = [Book::Used]
            .into_iter()
            .chain(ask.firm.then_some(Book::Shielded));
        books
            .clone()
            .for_each(|book| self.tree.add(book, ask.queue, ask.charge));
        let refuses = |this: &Self| {
            let refusal = this.tree.refusal_soon(key.ask(&charge));
            // A refusal that the charge has no part in is not its doing.
            refusal.is_some_and(|it| {
                let mut path = this.tree.path(ask.queue).chain([ROOT]);
                ask.charge.get(it.column) > 0
                    && path.any(|at| at == it.by)
                    && (ask.firm || !it.unshielded)
            })
        };
        let spoils = match exact {
            true => (self.tree.withholds || refuses(self)) && self.at_the_start(refuses),
            false => refuses(self),
        };
        books.for_each(|book| self.tree.subtract(book, ask.queue, ask.charge));
        spoils
    }

    /// Asks something of the books as they will be when the reservation starts.
    fn at_the_start<T>(&mut self, ask: impl Fn(&Self) -> T) -> T {
        let Some(reservation) = &mut self.promises.reservation else {
            return ask(self);
        };
        let (start, known) = (reservation.start, reservation.ending.take());
        let ending = known.unwrap_or_else(|| self.ending_by(start));
        let answer = self.without(&ending, ask);
        if let Some(reservation) = &mut self.promises.reservation {
            reservation.ending = Some(ending);
        }
        answer
    }
}

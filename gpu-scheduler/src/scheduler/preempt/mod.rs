//! Finds the victims that give a gang a whole placement, and no more of them than it needs.
//!
//! A hunt lifts candidates off the ledger and out of their queues' books until the gang fits, puts
//! back those that it can do without, and checks that it is still entitled to the rest. Only then
//! is anyone told to stop.

mod by_host;
mod in_order;

use std::{collections::BTreeMap, ops::Range};

use smallvec::SmallVec;

use super::{
    Scheduler,
    planning::Probe,
    promises::{Place, product_of},
    serve::Applicant,
    view::Time,
};
use crate::{
    GangId, Set,
    cluster::Occupant,
    placement::{Request, When},
    quota::{Amounts, Ask, Book, QueueId},
    scheduler::what_if::WhatIf,
};

struct Hunt<'a> {
    probe: Probe<'a>,
    ask: Ask<'a>,
    /// Gangs of its own queue are candidates if their priority is below this.
    own_below: Option<i32>,
    /// Whether it must not delay the reservation.
    yields: bool,
    taken: Vec<Taken>,
    /// Whether it has taken from another queue, which gives only so much.
    rationed: bool,
    steps: usize,
}

/// Ranks of a gang that a hunt has lifted.
struct Taken {
    id: GangId,
    ranks: Range<u32>,
    queue: QueueId,
    charge: Amounts,
    occupants: SmallVec<[Occupant; 1]>,
    /// For another queue's gang.
    fork: Option<Fork>,
}

/// The claimant's branch, the victim's, and that one's share before.
type Fork = (QueueId, QueueId, f64);

/// By queue, the highest share among its children.
pub struct Rivals(Vec<f64>);

impl Scheduler {
    pub(super) fn rivals(&self) -> Rivals {
        let highest = |id| {
            let children = self.tree[id].children.iter();
            children
                .map(|child| self.tree.share(*child))
                .fold(0.0, f64::max)
        };
        Rivals((0..self.tree.id_limit()).map(highest).collect())
    }

    /// Whether a charge, or `any_larger` one, might be entitled to reclaim.
    pub(super) fn may_reclaim(&self, ask: Ask, any_larger: bool, Rivals(highest): &Rivals) -> bool {
        let tree = &self.tree;
        tree.path(ask.queue).any(|at| {
            let highest = highest[tree[at].parent];
            let is_owed = || match any_larger {
                true => tree.has_slack(at),
                false => tree.within(at, ask),
            };
            highest > 0.0 && (tree.share_with(at, ask) < highest || is_owed())
        })
    }

    /// Makes an applicant that cannot start a claimant, if victims can be found for it.
    pub(super) fn preempt(
        &mut self,
        applicant: &Applicant,
        request: &Request,
        yields: bool,
    ) -> bool {
        let Applicant { gang, key, .. } = applicant;
        let outranks = self
            .runs
            .lowest_priority(key.queue)
            .is_some_and(|least| least < key.priority);
        if !outranks && (!self.tree.has_queues() || self.runs.victims == 0) {
            return false;
        }
        // Reclaim comes first. Without GPUs, all ways to run cost the same.
        let owns = [
            self.tree.has_queues().then_some(None),
            outranks.then_some(Some(key.priority)),
        ];
        let ways = request.choices().take(if gang.demand.wants_gpus() {
            usize::MAX
        } else {
            1
        });
        for way in ways {
            let charge = self
                .tree
                .columns
                .price(&gang.demand, way, &self.cluster.ledger);
            let ask = key.ask(&charge);
            if self.tree.is_out_of_reach(ask) {
                continue;
            }
            for own_below in owns.into_iter().flatten() {
                if own_below.is_none() && !self.has_prey(ask) {
                    continue;
                }
                let same =
                    |choice: &_| !gang.demand.wants_gpus() || product_of(choice) == product_of(way);
                let Some(request) = &request.only(same) else {
                    continue;
                };
                let probe = self.probe(gang, request);
                // Once it has been told why it waits, the index for this question exists.
                if self.line.class(key.class).hopeless.is_some()
                    && !self.has_room(&probe, When::Idle)
                {
                    continue;
                }
                let mut hunt = Hunt {
                    probe,
                    ask,
                    own_below,
                    yields,
                    taken: Vec::new(),
                    rationed: false,
                    steps: 4,
                };
                if let Some((place, victims)) = self.hunt(&mut hunt) {
                    self.claim(applicant, place, victims);
                    self.promises.just_found.insert(gang.id.clone());
                    return true;
                }
                self.effort.spend(hunt.steps);
            }
        }
        false
    }

    /// A place, and the victims with the workers that each keeps. It leaves all as it was.
    fn hunt(&mut self, hunt: &mut Hunt) -> Option<(Place, Vec<(GangId, u32)>)> {
        self.show(Time::Soon);
        if let Some(place) = self.room_beside_reserver(hunt) {
            return self.may_await(hunt).then_some((place, Vec::new()));
        }
        let mut closed = WhatIf::default();
        if hunt.yields {
            self.guard_reservation(&mut closed);
        }
        hunt.steps += closed.steps();

        let mut place = None;
        if self.suffices(hunt, false) || self.take_in_order(hunt) || self.suffices(hunt, true) {
            place = self.trim(hunt);
        }
        if place.is_none() && hunt.rationed {
            place = self.hunt_by_host(hunt);
        }
        let mut victims = Vec::<(GangId, u32)>::new();
        let mut seen = Set::default();
        for taken in hunt
            .taken
            .iter()
            .rev()
            .filter(|taken| seen.insert(&taken.id))
        {
            victims.push((taken.id.clone(), taken.ranks.start));
        }
        victims.reverse();
        self.give_back_to(0, hunt);
        closed.undo(&mut self.cluster.ledger);
        let stands = !victims.is_empty() || self.may_await(hunt);
        place.filter(|_| stands).map(|place| (place, victims))
    }

    /// A place that is coming free on reserved hosts, where no victim may be sought. Without it the
    /// gang would evict others for room that it is about to get anyway.
    fn room_beside_reserver(&mut self, hunt: &mut Hunt) -> Option<Place> {
        (hunt.yields && self.departures.any()).then_some(())?;
        let reservation = self.promises.reservation.as_ref();
        let reserved = &reservation.filter(|it| it.start.is_some())?.place;
        let mut seated = WhatIf::default();
        for &host in reserved.by_host.keys() {
            reserved.settle_on(host, &mut seated, &mut self.cluster, &self.placer);
        }
        hunt.steps += seated.steps();
        let place = self.suffices(hunt, false).then(|| self.trim(hunt));
        seated.undo(&mut self.cluster.ledger);
        place.flatten()
    }

    /// Whether, with no victim of its own, it has a right to be first for room that is coming.
    fn may_await(&self, hunt: &Hunt) -> bool {
        let is_first = hunt.own_below.is_some() || self.tree.within(hunt.ask.queue, hunt.ask);
        is_first && self.departures.any()
    }

    fn has_quota(&mut self, hunt: &Hunt) -> bool {
        self.tree.refusal_soon(hunt.ask).is_none()
            && !(hunt.yields && self.spoils_reservation(hunt.ask, false))
    }

    /// Whether what has been lifted gives the gang room and quota.
    fn suffices(&mut self, hunt: &mut Hunt, last: bool) -> bool {
        self.has_quota(hunt) && self.fits(&mut hunt.probe, last)
    }

    /// How many workers a gang has left, with the hunt's victims gone.
    fn left_to(&self, id: &GangId) -> u32 {
        let lifted = self.view.lifted.get(id).copied();
        lifted
            .or_else(|| Some(self.run(id)?.staying()))
            .unwrap_or(0)
    }

    /// The lowest rank of a gang's next victim: its highest extras, or else all that is left.
    fn next_cut(&self, id: &GangId) -> u32 {
        let (entry, left) = (&self.gangs[id], self.left_to(id));
        let segment = entry.gang.demand.topology.segment.as_ref();
        let cut = left.saturating_sub(segment.map_or(1, |segment| segment.size.max(1)));
        let provisional = entry.run.as_ref().is_some_and(|run| run.provisional);
        let least = Some(entry.gang.min_workers()).filter(|_| !provisional);
        if least.is_some_and(|least| cut >= least) {
            cut
        } else {
            0
        }
    }

    /// Lifts a gang's [next victim](Self::next_cut), if the hunt is entitled to it.
    fn take(&mut self, id: &GangId, hunt: &mut Hunt) -> bool {
        hunt.steps += 1;
        let ranks = self.next_cut(id)..self.left_to(id);
        let Some(run) = self.run(id).filter(|_| !ranks.is_empty()) else {
            return false;
        };
        let Some(standing) = run.filed.as_ref().and_then(|filed| filed.victim) else {
            return false;
        };
        let queue = run.queue;
        let charge = match ranks == (0..run.staying()) {
            true => run.charge.clone(),
            false => self.charge_of(id, ranks.clone()),
        };
        let fork = match self.tree.fork(hunt.ask.queue, queue) {
            None if queue == hunt.ask.queue && Some(standing.priority) < hunt.own_below => None,
            Some((ours, theirs))
                if self.tree.counts(ours, hunt.ask.charge)
                    && self.tree.borrows_for(queue, theirs, &charge) =>
            {
                Some((ours, theirs, self.tree.share(theirs)))
            }
            _ => return false,
        };
        self.tree.subtract(Book::Used, queue, &charge);
        if fork.is_some_and(|fork| !self.is_entitled(hunt.ask, fork))
            || self.overdraws(hunt.ask, fork, &charge)
        {
            self.tree.add(Book::Used, queue, &charge);
            return false;
        }
        hunt.rationed |= fork.is_some();
        let occupants = self.occupants(id, ranks.clone());
        occupants
            .iter()
            .for_each(|occupant| occupant.lift(&mut self.cluster.ledger));
        hunt.steps += occupants.len();
        self.view.lifted.insert(id.clone(), ranks.start);
        hunt.taken.push(Taken {
            id: id.clone(),
            ranks,
            queue,
            charge,
            occupants,
            fork,
        });
        true
    }

    /// The rule between two branches, with the victims out of the books: the claimant ends within
    /// its guarantee, or with a share no higher than the victim's.
    fn is_entitled(&self, ask: Ask, (ours, theirs, before): Fork) -> bool {
        self.tree.within(ours, ask) || {
            let share = self.tree.share_with(ours, ask);
            // The highest share must fall, or two queues could take turns for ever.
            share < before && (share <= self.tree.share(theirs) || self.tree[theirs].weight == 0)
        }
    }

    /// Whether, by lifting `charge`, a borrower has left a branch without weight short of its
    /// guarantee. That would reclaim and then borrow again, and the two would take turns for ever.
    fn overdraws(&self, ask: Ask, fork: Option<Fork>, charge: &Amounts) -> bool {
        fork.is_some_and(|(ours, theirs, _)| {
            self.tree[theirs].weight == 0
                && self.tree.fell_short(theirs, charge)
                && !self.tree.within(ours, ask)
        })
    }

    fn put_back(&mut self, taken: &Taken) {
        taken
            .occupants
            .iter()
            .for_each(|occupant| occupant.put_back(&mut self.cluster.ledger));
        self.tree.add(Book::Used, taken.queue, &taken.charge);
        if let Some(left) = self.view.lifted.get_mut(&taken.id) {
            *left = taken.ranks.end;
        }
    }

    fn lift_again(&mut self, taken: &Taken) {
        taken
            .occupants
            .iter()
            .for_each(|occupant| occupant.lift(&mut self.cluster.ledger));
        self.tree.subtract(Book::Used, taken.queue, &taken.charge);
        self.view.lifted.insert(taken.id.clone(), taken.ranks.start);
    }

    /// Puts back all but the first `kept` victims.
    fn give_back_to(&mut self, kept: usize, hunt: &mut Hunt) {
        hunt.taken
            .drain(kept..)
            .rev()
            .for_each(|taken| self.put_back(&taken));
        if kept == 0 {
            self.view.lifted.clear();
        }
    }

    /// Puts back the victims from `from` on, the last taken first, but for each that `is_kept`
    /// and each with whose return the hunt `falls_short`. Returns those that it has put back.
    fn put_back_unless(
        &mut self,
        from: usize,
        hunt: &mut Hunt,
        is_kept: impl Fn(&Taken) -> bool,
        falls_short: impl Fn(&mut Self, &mut Hunt) -> bool,
    ) -> Vec<Taken> {
        let (mut kept, mut spared) = (Vec::new(), Vec::new());
        for taken in hunt.taken.split_off(from).into_iter().rev() {
            // Ranks go from the top, so those above a needed one stay out too.
            if !is_kept(&taken) && self.left_to(&taken.id) == taken.ranks.start {
                self.put_back(&taken);
                if !falls_short(self, hunt) {
                    spared.push(taken);
                    continue;
                }
                self.lift_again(&taken);
            }
            kept.push(taken);
        }
        hunt.taken.extend(kept.into_iter().rev());
        spared
    }

    /// With victims that suffice, keeps those that are needed, and finds the place.
    fn trim(&mut self, hunt: &mut Hunt) -> Option<Place> {
        let (gang, request) = (hunt.probe.gang, hunt.probe.request);
        let (mut plan, mut spared) = (self.plan(gang, request).ok()?, Vec::new());
        if hunt.taken.len() > 1 {
            // Most victims are nowhere near the place. They need no search to be put back.
            if !hunt.probe.entangled {
                let hosts = Set::from_iter(plan.hosts.iter().copied());
                let is_there =
                    |taken: &Taken| taken.occupants.iter().any(|it| hosts.contains(&it.host));
                spared =
                    self.put_back_unless(0, hunt, is_there, |this, hunt| !this.has_quota(hunt));
            }
            let more =
                self.put_back_unless(0, hunt, |_| false, |this, hunt| !this.suffices(hunt, false));
            if !more.is_empty() {
                plan = self.plan(gang, request).ok()?;
            }
            spared.extend(more);
        }
        if !self.may_take_all(hunt) {
            self.take_back_siblings(spared, hunt);
            self.may_take_all(hunt).then_some(())?;
        }
        Some(Place::new(&gang.demand, request, plan.choice, plan.hosts))
    }

    /// Lifts again those of `spared` that must go for no room at all, but to bring the branches of a
    /// claim that is within its own guarantee within theirs.
    fn take_back_siblings(&mut self, spared: Vec<Taken>, hunt: &mut Hunt) {
        if !self.tree.within(hunt.ask.queue, hunt.ask) {
            return;
        }
        let forks = hunt.taken.iter().filter_map(|taken| taken.fork);
        let (branches, from) = (Set::from_iter(forks.map(|it| it.0)), hunt.taken.len());
        for taken in spared.into_iter().rev() {
            let is_near = taken.fork.is_some_and(|it| self.tree[it.0].depth > 1);
            if is_near && self.left_to(&taken.id) == taken.ranks.end {
                self.lift_again(&taken);
                hunt.taken.push(taken);
            }
        }
        let borrows = |this: &mut Self, hunt: &mut Hunt| {
            !branches.iter().all(|at| this.tree.within(*at, hunt.ask))
        };
        self.put_back_unless(from, hunt, |_| false, borrows);
    }

    /// Whether the hunt is entitled to its victims together, as it was to each when it took it.
    fn may_take_all(&self, hunt: &Hunt) -> bool {
        let mut forks = BTreeMap::new();
        for (ours, theirs, before) in hunt.taken.iter().filter_map(|taken| taken.fork) {
            forks.entry((ours, theirs)).or_insert(before);
        }
        let is_entitled =
            |((ours, theirs), before)| self.is_entitled(hunt.ask, (ours, theirs, before));
        let overdraws = |it: &Taken| self.overdraws(hunt.ask, it.fork, &it.charge);
        forks.into_iter().all(is_entitled) && !hunt.taken.iter().any(overdraws)
    }
}

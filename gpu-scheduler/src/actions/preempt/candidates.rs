//! The gangs that a preemptor might displace, each with what that would cost.

use std::{cmp::Reverse, time::Duration};

use super::rights::{Reach, Rights};
use crate::{
    Map,
    cluster::HostId,
    model::{GangId, Position},
    quota::{GPU, QueueId, UNIT},
    state::State,
};

const CARD: u64 = crate::model::CARD as u64;

/// A gang of several workers that has over this many times the cards that a preemptor needs goes last.
const OVERSIZED: u64 = 8;

/// A gang counts as young if it began at most this long before a queue's wait for its share did.
const HEAD_START: Duration = Duration::from_secs(3600);

/// After a stall of this many periods, young gangs have not helped, however many there are.
const LONG_STALL: u32 = 3;

/// The kinds of victim, in the order in which they are taken.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    #[default]
    None,
    /// Of the preemptor's own queue, with this priority.
    Own(i32),
    Borrower,
    /// A borrower that another borrower takes from, by the share of its branch.
    WithoutWeight,
    AboveMeanShare,
    /// Its branch would then have to even out too.
    BelowMeanShare,
    Movable,
    Guarded,
}

/// What some victims cost: first the dearest kind among them, then whether one is [far too large](OVERSIZED), then the work that is lost.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    kind: Kind,
    is_oversized: bool,
    pub work: u128,
}

impl Cost {
    pub fn plus(self, other: Self) -> Self {
        Self {
            kind: self.kind.max(other.kind),
            is_oversized: self.is_oversized || other.is_oversized,
            work: self.work.saturating_add(other.work),
        }
    }

    pub fn with_work(self, work: u128) -> Self {
        Self { work, ..self }
    }
}

/// The cheapest is the least, and among equals the one that was submitted last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    pub cost: Cost,
    position: Reverse<Position>,
    pub id: GangId,
    /// In thousandths of a card.
    pub gpus: u64,
    pub workers: u32,
    /// Whether evening out takes it only if young gangs cannot do.
    is_old: bool,
    /// The host of its first worker.
    pub host: HostId,
    pub has_extras: bool,
}

#[derive(Default)]
pub struct Candidates {
    /// At least the gangs that a preemptor has a ground against, in no order.
    pub all: Vec<Candidate>,
    /// Whether some are of another queue.
    pub any_foreign: bool,
    /// Whether some queue borrows less than its candidates have, so that not all of them can go.
    pub is_rationed: bool,
    /// The most thousandths of cards that they can give up for good, if that is known.
    pub most: Option<u64>,
}

pub fn list(state: &State, rights: &Rights) -> Candidates {
    let (mut list, mut means) = (Candidates::default(), Map::default());
    // With types, or with parts of cards, what a queue borrows does not say how much it gives.
    list.most = (!state.quota.has_types).then_some(0);
    let youth = state.settings.even_out_after.saturating_add(HEAD_START);
    let needed = rights.ask.charge.get(GPU).div_ceil(UNIT).max(1) as u64;
    let largest_fitting = needed.saturating_mul(OVERSIZED * CARD);
    let queues = match rights.reach_others(state) {
        true => 0..state.quota.id_limit(),
        false => rights.ask.queue..rights.ask.queue + 1,
    };
    for queue in queues {
        let of_queue = state.running.of_queue(queue);
        let may_give = || {
            rights.reach >= Reach::Movable
                || queue == rights.ask.queue
                || of_queue.without_gpus > 0
                || !state.quota[queue].children.is_empty()
                || state.quota.borrowed_gpus(queue) > 0
        };
        if of_queue.victims.is_empty() || !may_give() {
            continue;
        }
        let (with_gpus, without) = kinds(state, rights, queue, &mut means);
        let is_own = queue == rights.ask.queue;
        if !is_own && with_gpus.is_none() && (without.is_none() || of_queue.without_gpus == 0) {
            continue;
        }
        let first = list.all.len();
        // A gang costs more than all of its queue's lower priorities together, since it would displace
        // those in its turn.
        let (mut priority, mut lower, mut so_far) = (i32::MIN, Cost::default(), Cost::default());
        for victim in of_queue.victims.values() {
            let kind = match if victim.gpus > 0 { with_gpus } else { without } {
                _ if is_own && (victim.is_guarded || Some(victim.priority) >= rights.own_below) => {
                    break;
                }
                _ if is_own => Kind::Own(victim.priority),
                None => continue,
                Some(kind) if !victim.is_guarded => kind,
                Some(_) if rights.reach == Reach::Guarded => Kind::Guarded,
                Some(_) => break,
            };
            if std::mem::replace(&mut priority, victim.priority) != victim.priority && !is_own {
                lower = so_far;
            }
            let cost = Cost {
                kind,
                is_oversized: victim.workers > 1
                    && !victim.has_extras
                    && victim.gpus > largest_fitting,
                work: victim.loss(state.now),
            };
            so_far = so_far.plus(cost);
            list.all.push(Candidate {
                cost: Cost {
                    kind,
                    ..cost.plus(lower)
                },
                position: Reverse(victim.position),
                id: victim.id.clone(),
                gpus: victim.gpus,
                workers: victim.workers,
                is_old: matches!(kind, Kind::AboveMeanShare | Kind::BelowMeanShare)
                    && victim
                        .since
                        .is_some_and(|it| state.now.saturating_sub(it) > youth),
                host: victim.host,
                has_extras: victim.has_extras,
            });
        }
        let sizes = list.all[first..].iter().map(|it| it.gpus);
        let (held, largest) = (sizes.clone().sum::<u64>(), sizes.clone().max().unwrap_or(0));
        let borrowed = state.quota.borrowed_gpus(queue).div_ceil(UNIT) as u64 * CARD;
        // Only the last victim may be larger than what is still borrowed.
        let given = match borrowed {
            _ if is_own || !state.quota[queue].children.is_empty() => held,
            0 => 0,
            _ => held.min((borrowed + largest).saturating_sub(CARD)),
        };
        let are_whole = sizes.clone().all(|gpus| gpus % CARD == 0);
        list.most = list.most.filter(|_| are_whole).map(|most| most + given);
        list.any_foreign |= !is_own && list.all.len() > first;
        list.is_rationed |= given < held;
    }
    if list.all.iter().any(|it| it.is_old) && !takes_old(state, rights, &list.all) {
        list.all.retain(|it| !it.is_old);
    }
    list
}

/// Whether a preemptor may even out against old gangs. While the gap closes by itself, or young gangs
/// have the cards that it needs, a better share is not worth days of another's work.
fn takes_old(state: &State, rights: &Rights, all: &[Candidate]) -> bool {
    let young = all
        .iter()
        .filter(|it| it.cost.kind == Kind::AboveMeanShare && !it.is_old);
    let cards = young.map(|it| u128::from(it.gpus)).sum::<u128>() * (UNIT / u128::from(CARD));
    let longer = state.settings.even_out_after.saturating_mul(LONG_STALL - 1);
    let times = state.evens_out_at(rights.ask.queue);
    let is_long = times.is_some_and(|it| it.old.saturating_add(longer) <= state.now);
    rights.is_stalled && (is_long || cards < rights.ask.charge.get(GPU).max(1))
}

/// What kind of victim another queue's gangs are, those with GPUs and those without.
fn kinds(
    state: &State,
    rights: &Rights,
    queue: QueueId,
    means: &mut Map<QueueId, f64>,
) -> (Option<Kind>, Option<Kind>) {
    let Some(fork) = rights.fork(state, queue) else {
        return (None, None);
    };
    let borrows = Rights::along(state, queue, fork, |at| state.quota.borrowed_gpus(at) > 0);
    if rights.is_owed(state, fork) {
        let movable = (rights.reach >= Reach::Movable).then_some(Kind::Movable);
        let with_gpus = borrows.then_some(Kind::Borrower).or(movable);
        return (with_gpus, Some(Kind::Borrower));
    }
    if rights.may_roll_out(state, fork) {
        return (borrows.then_some(Kind::Borrower), Some(Kind::Borrower));
    }
    let kind = rights.may_share(state, fork).then(|| {
        let quota = &state.quota;
        let mean = *means
            .entry(fork.ours)
            .or_insert_with(|| quota.mean_share_beside(fork.ours));
        match quota.share(fork.theirs) > mean {
            _ if quota[fork.theirs].weight == 0 => Kind::WithoutWeight,
            true => Kind::AboveMeanShare,
            false => Kind::BelowMeanShare,
        }
    });
    (kind.filter(|_| borrows), kind)
}

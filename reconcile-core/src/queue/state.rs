//! What the queue knows of each key, and in which order keys come out. No lock and no clock.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;
use std::time::Instant;

use foldhash::HashMap;

/// How many keys may overtake a waiting lane before it gets a turn.
const PATIENCE: u32 = 8;
/// An emptied queue gives back its memory if it has room for more keys than this.
const SPARE_CAPACITY: usize = 16_384;

/// How soon a key should run.
///
/// Higher priorities go first, but cannot starve the others: while keys of some priority wait,
/// at least one of every ten keys handed out is theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Work that nothing new asked for, such as the first list and resyncs.
    Low,
    /// Changes.
    #[default]
    Normal,
    /// Work that should overtake changes.
    High,
}

/// One wish that a key should run.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub priority: Priority,
    pub reason: &'static str,
    /// `None` is at once.
    pub due: Option<Instant>,
    /// The key now names another object, which inherits no failures.
    pub forget_failures: bool,
}

impl Request {
    pub fn now(priority: Priority, reason: &'static str) -> Self {
        Self {
            priority,
            reason,
            due: None,
            forget_failures: false,
        }
    }
}

/// A key that has been handed out.
pub(crate) struct Item<K> {
    pub key: K,
    pub priority: Priority,
    pub reason: &'static str,
    pub ready_since: Instant,
    pub failures: u32,
    /// How many of the failures lengthen the next wait.
    pub backoffs: u32,
    /// An event has cut short the wait after the last failure.
    is_early: bool,
}

/// What a worker's run does to the key's count of failures.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Succeeded,
    /// With the time of the retry, unless that is at once.
    Failed(Option<Instant>),
    NotRun,
}

#[derive(Clone, Copy)]
enum Want {
    Nothing,
    At { due: Instant, ticket: u64 },
    Now { since: Instant, ticket: u64 },
}

struct Slot {
    want: Want,
    held: bool,
    priority: Priority,
    reason: &'static str,
    failures: Option<Box<Failures>>,
}

/// Boxed in a slot, since most keys have none.
#[derive(Default)]
struct Failures {
    in_a_row: u32,
    /// Those that came after a full wait. If runs that an event began early counted too, a busy
    /// object would reach the longest wait within a short outage.
    backoffs: u32,
    retry_at: Option<Instant>,
}

struct Lane<K> {
    /// First in, first out. An entry is stale once its slot has another ticket.
    keys: VecDeque<(K, u64)>,
    /// The entries that are not stale.
    depth: usize,
    overtaken: u32,
}

impl<K> Lane<K> {
    fn push(&mut self, key: K, ticket: u64) {
        self.keys.push_back((key, ticket));
        self.depth += 1;
    }

    fn lose_one(&mut self) {
        self.depth -= 1;
        if self.depth == 0 {
            self.keys.clear();
            self.keys.shrink_to(SPARE_CAPACITY);
            self.overtaken = 0;
        }
    }
}

pub(crate) struct State<K> {
    /// Exactly the keys that are held or wanted.
    slots: HashMap<K, Slot>,
    /// By priority, the keys that are wanted now and not held.
    lanes: [Lane<K>; 3],
    /// The keys that are wanted later, held or not.
    timers: BTreeMap<(Instant, u64), K>,
    /// How many slots have failures. It is not kept up once the queue is closed.
    failing: usize,
    tickets: u64,
    adds: u64,
    closed: bool,
}

impl<K: Clone + Eq + Hash> State<K> {
    pub fn new() -> Self {
        Self {
            slots: HashMap::default(),
            lanes: std::array::from_fn(|_| Lane {
                keys: VecDeque::new(),
                depth: 0,
                overtaken: 0,
            }),
            timers: BTreeMap::new(),
            failing: 0,
            tickets: 0,
            adds: 0,
            closed: false,
        }
    }

    /// Merges `request` with what is already wanted: the highest priority, the earliest time.
    pub fn add(&mut self, key: K, request: Request, now: Instant) {
        if self.closed {
            return;
        }
        let slot = self.slots.entry(key.clone()).or_insert(Slot {
            want: Want::Nothing,
            held: false,
            priority: request.priority,
            reason: request.reason,
            failures: None,
        });
        if request.forget_failures {
            self.failing -= usize::from(slot.failures.take().is_some());
        }
        let before = slot.priority;
        slot.priority = match slot.want {
            Want::Nothing => request.priority,
            _ => before.max(request.priority),
        };
        self.tickets += 1;
        let ticket = self.tickets;
        match slot.want {
            Want::Now { since, .. } => {
                if !slot.held && slot.priority != before {
                    slot.want = Want::Now { since, ticket };
                    self.lanes[before as usize].lose_one();
                    self.lanes[slot.priority as usize].push(key, ticket);
                }
                return;
            }
            Want::At { due, .. } if request.due.is_some_and(|asked| due <= asked) => return,
            Want::At { due, ticket } => drop(self.timers.remove(&(due, ticket))),
            Want::Nothing => {}
        }
        slot.reason = request.reason;
        if let Some(due) = request.due {
            slot.want = Want::At { due, ticket };
            self.timers.insert((due, ticket), key);
        } else {
            slot.want = Want::Now { since: now, ticket };
            self.adds += 1;
            if !slot.held {
                self.lanes[slot.priority as usize].push(key, ticket);
            }
        }
    }

    /// Hands out the next key. It is no longer wanted, so an add from now on runs it again.
    pub fn take(&mut self, now: Instant) -> Option<Item<K>> {
        self.fire_timers(now);
        let lane = self.choose_lane()?;
        let lane = &mut self.lanes[lane];
        loop {
            let (key, queued) = lane.keys.pop_front()?;
            if let Some(slot) = self.slots.get_mut(&key)
                && let Want::Now { since, ticket } = slot.want
                && ticket == queued
            {
                lane.lose_one();
                slot.want = Want::Nothing;
                slot.held = true;
                let failures = slot.failures.as_deref();
                return Some(Item {
                    key,
                    priority: slot.priority,
                    reason: slot.reason,
                    ready_since: since,
                    failures: failures.map_or(0, |it| it.in_a_row),
                    backoffs: failures.map_or(0, |it| it.backoffs),
                    is_early: failures
                        .and_then(|it| it.retry_at)
                        .is_some_and(|at| now < at),
                });
            }
        }
    }

    /// Takes back a key that was handed out. Returns whether it is still wanted.
    pub fn release(&mut self, item: &Item<K>, outcome: Outcome) -> bool {
        let Entry::Occupied(mut entry) = self.slots.entry(item.key.clone()) else {
            return false;
        };
        let slot = entry.get_mut();
        slot.held = false;
        self.failing -= usize::from(slot.failures.is_some());
        match outcome {
            Outcome::Succeeded => slot.failures = None,
            Outcome::Failed(retry_at) => {
                let failures = slot.failures.get_or_insert_default();
                failures.in_a_row = failures.in_a_row.saturating_add(1);
                failures.backoffs = failures.backoffs.saturating_add(u32::from(!item.is_early));
                failures.retry_at = retry_at;
            }
            Outcome::NotRun => {}
        }
        self.failing += usize::from(slot.failures.is_some());
        match slot.want {
            Want::Now { ticket, .. } => {
                self.lanes[slot.priority as usize].push(entry.key().clone(), ticket);
            }
            Want::At { .. } => {}
            Want::Nothing => {
                entry.remove();
                if self.slots.is_empty() && self.slots.capacity() > SPARE_CAPACITY {
                    self.slots = HashMap::default();
                }
                return false;
            }
        }
        true
    }

    /// Refuses further adds and drops the timers. Keys that are wanted now still come out.
    pub fn close(&mut self) {
        self.closed = true;
        for key in std::mem::take(&mut self.timers).into_values() {
            match self.slots.get_mut(&key) {
                Some(slot) if slot.held => slot.want = Want::Nothing,
                _ => drop(self.slots.remove(&key)),
            }
        }
    }

    pub fn fire_timers(&mut self, now: Instant) {
        while let Some(timer) = self.timers.first_entry()
            && timer.key().0 <= now
        {
            let ((since, ticket), key) = timer.remove_entry();
            if let Some(slot) = self.slots.get_mut(&key) {
                slot.want = Want::Now { since, ticket };
                self.adds += 1;
                if !slot.held {
                    self.lanes[slot.priority as usize].push(key, ticket);
                }
            }
        }
    }

    fn choose_lane(&mut self) -> Option<usize> {
        let lanes = &mut self.lanes;
        let overdue = lanes.iter().position(|lane| lane.overtaken >= PATIENCE);
        let chosen = overdue.or_else(|| lanes.iter().rposition(|lane| lane.depth > 0))?;
        for lane in lanes.iter_mut().filter(|lane| lane.depth > 0) {
            lane.overtaken += 1;
        }
        lanes[chosen].overtaken = 0;
        Some(chosen)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    /// How many keys could be handed out, by priority.
    pub fn depths(&self) -> [usize; 3] {
        self.lanes.each_ref().map(|lane| lane.depth)
    }

    /// How many keys besides `key` failed in their last run.
    pub fn failing_besides(&self, key: &K) -> usize {
        let own = self
            .slots
            .get(key)
            .is_some_and(|slot| slot.failures.is_some());
        self.failing - usize::from(own)
    }

    /// How often a key became wanted now.
    pub fn adds(&self) -> u64 {
        self.adds
    }

    /// Whether a waiter has a key to take or a timer to watch.
    pub fn needs_a_waiter(&self) -> bool {
        self.depths() != [0; 3] || !self.timers.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn is_drained(&self) -> bool {
        self.closed && self.slots.is_empty()
    }
}

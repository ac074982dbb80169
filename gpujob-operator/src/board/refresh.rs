//! Paces the news that is only numbers: those in waiting gangs' reasons, and the queues' figures.
//!
//! What the scheduler's decisions list reaches its gang at once. Without a pace for the rest, one
//! job's end would rewrite the status of all that wait.

use std::collections::VecDeque;
use std::time::Duration;

use gpu_scheduler::{GangId, QueueReport};
use reconcile_core::{Key, Trigger};
use tokio::time::Instant;

use super::state::Entry;
use super::{Standing, State};

const EVERY: Duration = Duration::from_secs(1);
const REASONS_CHECKED: usize = 200;
const REASONS_CHANGED: usize = 20;
/// How many gangs do not wait for the pass over a long line to come round. They get half the pace.
const FRONT: usize = 50;

pub(super) struct Refresh {
    queues: Trigger,
    queues_outdated: bool,
    /// Whether anything has changed since `gangs` was filled.
    reasons_outdated: bool,
    /// The waiting gangs in the order of their arrival, and how many this pass has checked.
    gangs: VecDeque<GangId>,
    checked: usize,
    next: Instant,
}

impl Refresh {
    pub fn new(queues: Trigger) -> Self {
        Self {
            queues,
            queues_outdated: true,
            reasons_outdated: false,
            gangs: VecDeque::new(),
            checked: 0,
            next: Instant::now(),
        }
    }

    pub fn outdate(&mut self) {
        (self.queues_outdated, self.reasons_outdated) = (true, true);
    }

    fn is_in_pass(&self) -> bool {
        self.checked < self.gangs.len()
    }
}

impl State {
    /// A queue's figures. `None` if it is unknown, or while a new leader still gathers the jobs.
    pub fn queue_report(&mut self, name: &str) -> Option<QueueReport> {
        self.decide_now();
        self.jobs
            .door
            .opens_at(Instant::now())
            .is_none()
            .then_some(())?;
        self.scheduler.queue_report(name)
    }

    /// Does what is due, and says when more is.
    pub(super) fn refresh(&mut self, now: Instant) -> Option<Instant> {
        if now >= self.refresh.next && self.jobs.door.opens_at(now).is_none() {
            self.refresh_reasons();
            if std::mem::take(&mut self.refresh.queues_outdated) {
                for name in self.scheduler.changed_queues() {
                    self.refresh.queues.wake(Key::cluster(&name));
                }
            }
        }
        let refresh = &mut self.refresh;
        if now >= refresh.next {
            refresh.next = now + EVERY;
        }
        let more = refresh.queues_outdated || refresh.reasons_outdated || refresh.is_in_pass();
        more.then_some(refresh.next)
    }

    fn refresh_reasons(&mut self) {
        let (refresh, mut changed) = (&mut self.refresh, 0);
        if refresh.is_in_pass() {
            changed = self.refresh_front();
        } else if std::mem::take(&mut refresh.reasons_outdated) {
            let waiting = self.gangs.iter().filter(|(_, entry)| is_waiting(entry));
            let mut waiting: Vec<_> = waiting.map(|(id, entry)| (entry.ticket, id)).collect();
            waiting.sort_unstable();
            refresh.gangs = waiting.into_iter().map(|(_, id)| id.clone()).collect();
            refresh.checked = 0;
        }
        for _ in 0..REASONS_CHECKED {
            if changed == REASONS_CHANGED || !self.refresh.is_in_pass() {
                break;
            }
            changed += usize::from(self.retell(self.refresh.checked));
            self.refresh.checked += 1;
        }
    }

    /// Checks again the first gangs that still wait, and returns how many reasons have changed.
    fn refresh_front(&mut self) -> usize {
        let (mut at, mut changed) = (0, 0);
        while at < self.refresh.checked.min(FRONT) && changed < REASONS_CHANGED / 2 {
            let entry = self.gangs.get(&self.refresh.gangs[at]);
            if entry.is_some_and(|entry| is_waiting(entry)) {
                changed += usize::from(self.retell(at));
                at += 1;
            } else {
                self.refresh.gangs.remove(at);
                self.refresh.checked -= 1;
            }
        }
        changed
    }

    /// Wakes the gang at this place in the line if its reason has changed, and says whether it has.
    fn retell(&mut self, at: usize) -> bool {
        let id = &self.refresh.gangs[at];
        if let Some(entry) = self.gangs.get_mut(id)
            && let Standing::Waiting(told) = &mut entry.standing
            && let Some(reason) = self.scheduler.reason(id).filter(|reason| reason != told)
        {
            *told = reason;
            entry.keeper.wake();
            return true;
        }
        false
    }
}

fn is_waiting(entry: &Entry) -> bool {
    matches!(entry.standing, Standing::Waiting(_))
}

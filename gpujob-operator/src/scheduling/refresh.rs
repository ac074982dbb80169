//! Paces the updates that change only numbers in the reasons of waiting gangs.
//!
//! What the scheduler's decisions list reaches its gang at once. Without a pace for the rest, one
//! job's end would rewrite the status of all that wait.

use std::collections::VecDeque;

use gpu_scheduler::{GangId, Scheduler};

use super::gangs::Gangs;

/// How many reasons one step checks, and how many it changes, at most.
const MAX_CHECKED: usize = 200;
const MAX_CHANGED: usize = 20;
/// So many of the oldest gangs are checked at every step of a long sweep. They get half the changes.
const FRONT: usize = 50;

/// Goes through the waiting gangs, oldest first, a step at a time.
#[derive(Default)]
pub(super) struct ReasonSweep {
    /// Whether anything has changed since `waiting` was filled.
    pub is_outdated: bool,
    waiting: VecDeque<GangId>,
    /// How many of `waiting` this sweep has checked.
    checked: usize,
}

impl ReasonSweep {
    pub fn has_work(&self) -> bool {
        self.is_outdated || self.checked < self.waiting.len()
    }

    pub fn step(&mut self, scheduler: &mut Scheduler, gangs: &mut Gangs) {
        let mut changed = 0;
        if self.checked < self.waiting.len() {
            changed = self.check_front(scheduler, gangs);
        } else if std::mem::take(&mut self.is_outdated) {
            let waiting = gangs.entries.iter().filter(|(_, it)| it.reason.is_some());
            let mut waiting = Vec::from_iter(waiting.map(|(id, it)| (it.submitted, id)));
            waiting.sort_unstable();
            self.waiting = waiting.into_iter().map(|(_, id)| id.clone()).collect();
            self.checked = 0;
        }
        for id in self.waiting.range(self.checked..).take(MAX_CHECKED) {
            if changed == MAX_CHANGED {
                break;
            }
            changed += usize::from(update(id, scheduler, gangs));
            self.checked += 1;
        }
    }

    /// Checks again the first gangs that still wait, and returns how many reasons have changed.
    fn check_front(&mut self, scheduler: &mut Scheduler, gangs: &mut Gangs) -> usize {
        let (mut at, mut changed) = (0, 0);
        while at < self.checked.min(FRONT) && changed < MAX_CHANGED / 2 {
            if gangs.reason(&self.waiting[at]).is_some() {
                changed += usize::from(update(&self.waiting[at], scheduler, gangs));
                at += 1;
            } else {
                self.waiting.remove(at);
                self.checked -= 1;
            }
        }
        changed
    }
}

/// Tells a waiting gang its present reason, and says whether that has changed.
fn update(id: &str, scheduler: &mut Scheduler, gangs: &mut Gangs) -> bool {
    let told = gangs.reason(id);
    let new = told.and_then(|told| scheduler.reason(id).filter(|reason| reason != told));
    new.map(|reason| gangs.tell(id, Some(reason))).is_some()
}

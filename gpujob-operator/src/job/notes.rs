//! What is remembered about a job between reconciles. Losing it costs a request, a pause or the
//! number of an attempt that had not started, no more.

use std::time::Duration;

use gpu_scheduler::Gang;
use gpu_types::GpuJob;
use tokio::time::Instant;

use super::dry_runs::{DryRun, Pace};
use crate::board::id_of;
use crate::clock;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// The pause after a gang was not ready in time. Each try keeps its GPUs idle for long, so it grows long.
const FIRST_REST: Duration = Duration::from_secs(60);
const LONGEST_REST: Duration = Duration::from_secs(4 * 3600);

/// Limit ranges and webhooks change unannounced, so a waiting job's dry run is repeated: after this
/// long, and then twice as long each time.
const FIRST_REVIEW: Duration = Duration::from_secs(60);
const LONGEST_REVIEW: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub(super) struct Notes {
    uid: String,
    generation: Option<i64>,
    /// The gang as admission leaves it, and when to ask again.
    admitted: Option<(Gang, Instant)>,
    /// Whether that time was booked with a [`Pace`].
    booked: bool,
    reviews: u32,
    pub dry_run: Option<DryRun>,
    /// Nodes that turned its workers away. They are used again only when no others will do.
    pub shunned: Vec<String>,
    /// Whether the scheduler has been given `admitted`.
    pub submitted: bool,
    /// The terms of its queue when it was given an offer that it could not take up at once.
    pub offered_under: Option<u64>,
    /// Attempts and dry runs that came to nothing since the job last ran.
    setbacks: u32,
    /// Attempts that were not ready in time, since the job was last ready.
    timeouts: u32,
    paused_until: Option<Instant>,
    /// An attempt, and when its workers were first seen bound.
    bound: Option<(u32, Duration)>,
    /// The attempt that this process has recorded and sent no binding for. Only there is a missing
    /// pod known never to have run.
    pub unbound: Option<u32>,
    /// The last attempt for which all pods were created.
    pub created: Option<u32>,
    /// When it last restarted in place.
    pub restarted: Option<Instant>,
    /// Whether the kubelets have been told to end its pods.
    pub halted: bool,
    unwritten: Option<Unwritten>,
    /// Since when pods of an earlier attempt have been awaited.
    pub clearing_since: Option<Instant>,
    stalled_since: Option<Instant>,
}

/// Progress that the status does not show yet.
struct Unwritten {
    attempt: u32,
    /// All the ranks that have succeeded.
    done: Vec<u32>,
    since: Instant,
}

impl Notes {
    /// Drops what was about another spec, or about another job of this name.
    pub fn turn_to(&mut self, job: &GpuJob) {
        if self.uid != id_of(job) || self.generation != job.metadata.generation {
            *self = Self {
                uid: id_of(job).into(),
                generation: job.metadata.generation,
                ..Self::default()
            };
        }
    }

    pub fn admitted(&self) -> Option<&Gang> {
        self.admitted.as_ref().map(|(gang, _)| gang)
    }

    pub fn set_admitted(&mut self, gang: Gang) {
        let review_in = doubled(FIRST_REVIEW, self.reviews).min(LONGEST_REVIEW);
        self.submitted &= self.admitted() == Some(&gang);
        self.admitted = Some((gang, Instant::now() + review_in));
        self.reviews += 1;
        self.booked = false;
    }

    pub fn forget_admitted(&mut self) {
        self.admitted = None;
    }

    /// How long until the dry run is repeated. `None` if it is due.
    pub fn review_in(&self) -> Option<Duration> {
        clock::left_until(self.admitted.as_ref()?.1)
    }

    /// Whether it is due, and has had its turn among all that are.
    pub fn turn_for_review(&mut self, pace: &Pace) -> bool {
        if self.review_in().is_none()
            && let Some((_, at)) = &mut self.admitted
            && !std::mem::replace(&mut self.booked, true)
        {
            *at = pace.book();
        }
        self.review_in().is_none()
    }

    /// Starts a pause: none after the first setback, then one second, doubling.
    pub fn set_back(&mut self) {
        self.setbacks += 1;
        self.paused_until = self.backoff().map(|pause| Instant::now() + pause);
        self.stalled_since = None;
    }

    /// Draws out a pause that has stopped doubling, if many other jobs have one too.
    pub fn take_turns(&mut self, pace: &Pace) {
        if self.backoff() == Some(LONGEST_BACKOFF) {
            self.paused_until = self.paused_until.max(Some(pace.book()));
        }
    }

    fn backoff(&self) -> Option<Duration> {
        let doublings = self.setbacks.checked_sub(2)?;
        Some(doubled(Duration::from_secs(1), doublings).min(LONGEST_BACKOFF))
    }

    /// Only a first dry run may be a like job's. Were that wrong, the job could wait for ever.
    pub fn may_share_dry_run(&self) -> bool {
        self.setbacks == 0 && self.reviews == 0
    }

    /// Starts the pause after an attempt that was not ready in time.
    pub fn rest(&mut self) {
        let pause = doubled(FIRST_REST, self.timeouts).min(LONGEST_REST);
        self.paused_until = Some(Instant::now() + pause);
        self.timeouts += 1;
    }

    pub fn shun(&mut self, node: String) {
        if !self.shunned.contains(&node) {
            self.shunned.push(node);
        }
    }

    pub fn was_ready(&mut self) {
        self.timeouts = 0;
    }

    /// When this was first asked about `attempt`.
    pub fn bound_at(&mut self, attempt: u32) -> Duration {
        self.bound.take_if(|(noted, _)| *noted != attempt);
        self.bound.get_or_insert((attempt, clock::now())).1
    }

    pub fn pause(&self) -> Option<Duration> {
        clock::left_until(self.paused_until?)
    }

    /// How long the job has held GPUs and come no closer to being bound.
    pub fn stalled_for(&mut self) -> Duration {
        self.stalled_since
            .get_or_insert_with(Instant::now)
            .elapsed()
    }

    pub fn progressed(&mut self) {
        self.stalled_since = None;
    }

    pub fn has_run(&mut self) {
        self.setbacks = 0;
        self.reviews = 0;
        self.shunned.clear();
    }

    pub fn wrote_status(&mut self) {
        self.unwritten = None;
    }

    /// Puts off writing that `done` have succeeded, so that more can join them. Returns how much
    /// longer, or `None` once `delay` has passed since the first was put off.
    pub fn put_off(&mut self, attempt: u32, done: &[u32], delay: Duration) -> Option<Duration> {
        let since = self
            .unwritten
            .as_ref()
            .map_or_else(Instant::now, |earlier| earlier.since);
        self.unwritten = Some(Unwritten {
            attempt,
            done: done.into(),
            since,
        });
        clock::left_until(since + delay)
    }

    pub fn unwritten_done(&self, attempt: u32) -> Option<&[u32]> {
        Some(
            &self
                .unwritten
                .as_ref()
                .filter(|unwritten| unwritten.attempt == attempt)?
                .done,
        )
    }
}

fn doubled(first: Duration, times: u32) -> Duration {
    first * (1 << times.min(16))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_jobs_that_are_refused_for_long_wait_for_each_other() {
        let pace = Pace::default();
        let pause_after = |refusals| {
            let mut notes = Notes::default();
            (0..refusals).for_each(|_| notes.set_back());
            notes.take_turns(&pace);
            notes.pause().unwrap().as_secs()
        };
        let pauses = Vec::from_iter((0..=2000).map(|_| pause_after(8)));
        assert_eq!([pauses[0], pauses[1200], pauses[2000]], [60, 60, 100]);
        assert_eq!(pause_after(7), 32);
    }
}

//! The figures that sum up a run. The field names are those of `-o json`.

use std::collections::{BTreeMap, HashSet};
use std::iter::successors;
use std::time::Duration;

use serde::Serialize;

use super::history::{Attempt, History, JobHistory, Outcome, QueueState, Sample, State};
use super::time::Time;

#[derive(Serialize)]
pub struct Summary<'a> {
    pub end: Time,
    pub nodes: usize,
    /// The most GPUs that were up at once.
    pub gpus: u64,
    pub allocation: Allocation,
    /// How many cards broke, if any were to.
    #[serde(rename = "badCards", skip_serializing_if = "Option::is_none")]
    pub bad_cards: Option<usize>,
    #[serde(flatten)]
    pub all: Tally,
    pub queues: BTreeMap<&'a str, Queue<'a>>,
}

#[derive(Serialize)]
pub struct Queue<'a> {
    /// The figures of its own jobs and of those in the queues below it.
    #[serde(flatten)]
    pub tally: Tally,
    /// Its state at the end, if the input declares it.
    #[serde(flatten)]
    pub state: Option<QueueState<'a>>,
}

/// The allocated part of the GPUs that are up, from 0 to 1.
#[derive(Serialize)]
pub struct Allocation {
    /// The mean over time, or the last value if no time passed.
    pub mean: f64,
    pub peak: f64,
    pub last: f64,
}

/// The figures of some jobs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub jobs: usize,
    pub succeeded: usize,
    pub timed_out: usize,
    pub failed: usize,
    pub running: usize,
    pub waiting: usize,
    pub not_submitted: usize,
    /// Attempts that were preempted or lost a node.
    pub evictions: usize,
    /// Attempts that were preempted.
    pub preemptions: usize,
    /// Attempts that failed on a bad card.
    pub crashes: usize,
    pub gpu_hours: f64,
    /// Those whose work was not lost when an attempt was cut short.
    pub useful_gpu_hours: f64,
    /// The waits of the jobs that started, if any did. With `slurm_waits`, those of the same jobs.
    pub waits: Option<Waits>,
    /// The real waits of the jobs from a Slurm site's history that started in the run, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slurm_waits: Option<Waits>,
}

#[derive(Serialize)]
pub struct Waits {
    pub mean: Time,
    pub median: Time,
    pub p95: Time,
    pub max: Time,
}

impl<'a> Summary<'a> {
    pub fn of(history: &'a History) -> Self {
        let mut queues = BTreeMap::from_iter(history.queues.keys().map(|name| (*name, Vec::new())));
        let mut seen = HashSet::new();
        for job in &history.jobs {
            let parent = |name: &&str| history.queues.get(name)?.parent;
            // Parents may form a cycle.
            seen.clear();
            for name in successors(Some(&*job.queue), parent).take_while(|name| seen.insert(*name))
            {
                queues.entry(name).or_default().push(job);
            }
        }
        let tally = |jobs: Vec<_>| Tally::of(&jobs, history.end);
        let queue = |(name, jobs)| {
            let (tally, state) = (tally(jobs), history.queues.get(name).cloned());
            (name, Queue { tally, state })
        };
        Self {
            end: history.end,
            nodes: history.nodes,
            gpus: history.samples.iter().map(|s| s.gpus).max().unwrap_or(0),
            allocation: Allocation::of(&history.samples, history.end),
            bad_cards: history.bad_cards,
            all: tally(history.jobs.iter().collect()),
            queues: queues.into_iter().map(queue).collect(),
        }
    }
}

impl Allocation {
    fn of(samples: &[Sample], end: Time) -> Self {
        let part = |sample: &Sample| sample.allocated / sample.gpus.max(1) as f64;
        let last = samples.last().map_or(0.0, part);
        let ends = samples.iter().skip(1).map(|next| next.at).chain([end]);
        let (mut used, mut offered) = (0.0, 0.0);
        for (sample, until) in samples.iter().zip(ends) {
            let seconds = (until - sample.at).seconds();
            used += sample.allocated * seconds;
            offered += sample.gpus as f64 * seconds;
        }
        Self {
            mean: if offered > 0.0 { used / offered } else { last },
            peak: samples.iter().map(part).fold(0.0, f64::max),
            last,
        }
    }
}

impl Tally {
    fn of(jobs: &[&JobHistory], end: Time) -> Self {
        let count = |state| jobs.iter().filter(|job| job.state == state).count();
        let attempts = || jobs.iter().flat_map(|job| &job.attempts);
        let ended = |outcome| attempts().filter(|a| a.outcome == Some(outcome)).count();
        let length = |a: &Attempt| a.end.unwrap_or(end) - a.start;
        // `sum` would give a negative zero for no attempts.
        let gpu_hours = |time: &dyn Fn(&Attempt) -> Time| {
            attempts().fold(0.0, |sum, a| sum + a.gpus * time(a).seconds()) / 3600.0
        };
        let both = |job: &&JobHistory| Some((job.wait()?, job.slurm?.wait));
        let (mut waits, real): (Vec<_>, Vec<_>) = jobs.iter().filter_map(both).unzip();
        if real.is_empty() {
            waits.extend(jobs.iter().filter_map(|job| job.wait()));
        }
        Self {
            jobs: jobs.len(),
            succeeded: count(State::Succeeded),
            timed_out: count(State::TimedOut),
            failed: count(State::Failed),
            running: count(State::Running),
            waiting: count(State::Waiting),
            not_submitted: count(State::NotSubmitted),
            evictions: ended(Outcome::Preempted) + ended(Outcome::NodeLost),
            preemptions: ended(Outcome::Preempted),
            crashes: ended(Outcome::BadCard) + ended(Outcome::Failed),
            gpu_hours: gpu_hours(&length),
            useful_gpu_hours: gpu_hours(&|a| {
                a.saved.map_or(length(a), |saved| saved.min(length(a)))
            }),
            waits: Waits::of(waits),
            slurm_waits: Waits::of(real),
        }
    }
}

impl Waits {
    fn of(mut waits: Vec<Time>) -> Option<Self> {
        waits.sort_unstable();
        let max = *waits.last()?;
        let nearest_rank = |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1];
        let total: f64 = waits.iter().map(|wait| wait.seconds()).sum();
        Some(Self {
            mean: Time(Duration::from_secs_f64(total / waits.len() as f64)),
            median: nearest_rank(50),
            p95: nearest_rank(95),
            max,
        })
    }
}

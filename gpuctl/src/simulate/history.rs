//! What happened in a run. The field names are those of `-o json`.

use std::collections::BTreeMap;

use gpu_scheduler::{Placement, workloads::Why};
use serde::{Serialize, Serializer};

use super::scenario::{Job, Scenario, SlurmJob};
use super::time::Time;

pub struct History<'a> {
    /// In file order.
    pub jobs: Vec<JobHistory<'a>>,
    /// The cluster from each instant until the next. With `--fill`, after each arrival.
    pub samples: Vec<Sample>,
    /// The queues that the input declares.
    pub queues: BTreeMap<&'a str, QueueState<'a>>,
    pub end: Time,
    pub nodes: usize,
    /// How many cards broke, if any were to.
    pub bad_cards: Option<usize>,
    pub filled: bool,
}

impl History<'_> {
    /// How many jobs from Slurm were submitted and never started.
    pub fn unstarted_from_slurm(&self) -> usize {
        let waiting = self.jobs.iter().filter(|it| it.state == State::Waiting);
        waiting
            .filter(|it| it.slurm.is_some() && it.attempts.is_empty())
            .count()
    }
}

#[derive(Clone, Serialize)]
pub struct QueueState<'a> {
    pub parent: Option<&'a str>,
    pub last: QueueUsage,
    /// What its status would say is wrong with it.
    pub problems: Vec<String>,
}

/// A queue's usage at the end of the run, in GPUs.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueUsage {
    pub usage: f64,
    pub borrowed: f64,
    pub fair_share: f64,
    /// Its usage of the other keys that quota counts, such as `gpu@spot`, each in its own unit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, f64>,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub at: Time,
    /// Physical cards on the nodes that are up.
    pub gpus: u64,
    pub allocated: f64,
    pub waiting: usize,
}

#[derive(Serialize)]
pub struct JobHistory<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub queue: String,
    pub gpus: f64,
    pub submitted: Time,
    pub state: State,
    /// Why it waits at the end.
    pub waiting: Option<String>,
    /// The kind of the reason in `waiting`, as one word.
    pub reason: Option<&'static str>,
    /// Whether its first attempt began before the run.
    pub resumed: bool,
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slurm: Option<&'a SlurmJob>,
}

impl<'a> JobHistory<'a> {
    pub fn new(job: &'a Job, scenario: &Scenario) -> Self {
        Self {
            namespace: &job.namespace,
            name: &job.name,
            queue: scenario.queue_of(job),
            gpus: job.gpus,
            submitted: job.submit_at,
            state: if job.finished {
                State::AlreadyFinished
            } else {
                State::NotSubmitted
            },
            waiting: None,
            reason: None,
            resumed: false,
            attempts: Vec::new(),
            slurm: job.slurm.as_deref(),
        }
    }

    pub fn explain(&mut self, why: impl Into<Why>) {
        let why = why.into();
        (self.waiting, self.reason) = (Some(why.message), Some(why.reason));
    }

    /// From submission to the first start, if that came during the run.
    pub fn wait(&self) -> Option<Time> {
        let first = self.attempts.first().filter(|_| !self.resumed)?;
        Some(first.start - self.submitted)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    AlreadyFinished,
    NotSubmitted,
    Waiting,
    Running,
    Succeeded,
    TimedOut,
    Failed,
}

/// One run of a job on one placement. It lasts until the cards are free again.
#[derive(Serialize)]
pub struct Attempt {
    pub start: Time,
    pub end: Option<Time>,
    pub outcome: Option<Outcome>,
    /// Why it was told to stop.
    pub cause: Option<String>,
    /// If it was cut short, the work that its checkpoints had saved.
    #[serde(skip)]
    pub saved: Option<Time>,
    /// The GPUs that its queue is charged for it.
    pub gpus: f64,
    /// The role of each worker, in a job that has several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    #[serde(rename = "workers", serialize_with = "workers")]
    pub placement: Placement,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Outcome {
    Succeeded,
    Preempted,
    NodeLost,
    TimedOut,
    Resized,
    /// A worker failed on a bad card.
    BadCard,
    /// The same, with no restart left.
    Failed,
}

fn workers<S: Serializer>(placement: &Placement, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Worker<'a> {
        node: &'a str,
        cards: &'a [u16],
    }
    serializer.collect_seq(placement.workers.iter().map(|worker| Worker {
        node: &worker.node,
        cards: worker.cards(),
    }))
}

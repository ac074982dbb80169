//! Plays a snapshot forward for the sake of one waiting job, for `gpuctl why`.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, bail};
use gpu_scheduler::{Settings, Terms};
use gpu_types::{GpuJobSpec, GpuQueue};
use serde_json::Value;

use super::Run;
use crate::simulate::history::Outcome;
use crate::simulate::input;
use crate::simulate::scenario::{Job, Scenario, Workload};
use crate::simulate::time::Time;

/// Bounds a replay's work on a cluster with very many waiting jobs.
const MAX_STEPS: usize = 50_000;

/// A snapshot, and the index of the job in question.
pub struct Replay {
    scenario: Scenario,
    job: usize,
}

/// What becomes of the job if nothing new arrives, and every job runs to its time limit.
pub struct Outlook {
    /// Its position in its queue, from 1.
    pub place: Option<usize>,
    /// When it starts, counted from the time of the snapshot.
    pub start: Option<Duration>,
    /// The jobs that are preempted or shrunk until then, as `namespace/name`.
    pub displaced: Vec<String>,
    /// Why it waits at the time of the snapshot, as one word.
    pub reason: Option<&'static str>,
}

impl Replay {
    /// A replay for the GpuJob `id`, which is `namespace/name`.
    pub fn new(snapshot: &Value, id: &str) -> anyhow::Result<Self> {
        let scenario = input::read_snapshot(snapshot)?;
        let is_it = |job: &Job| job.id() == id && job.manifest().is_some();
        let job = scenario
            .jobs
            .iter()
            .position(is_it)
            .context("the job has just ended")?;
        Ok(Self { scenario, job })
    }

    /// A replay for the first job that has one of the waiting pods with these UIDs.
    pub fn of_pods(snapshot: &Value, uids: &HashSet<&str>) -> anyhow::Result<Self> {
        let scenario = input::read_snapshot(snapshot)?;
        let found = scenario
            .jobs
            .iter()
            .enumerate()
            .find_map(|(at, job)| match &job.workload {
                Workload::Pods(it)
                    if it.running.is_none()
                        && it.pods.iter().any(|pod| uids.contains(&*pod.uid)) =>
                {
                    Some((at, it.terms.as_ref().err().cloned()))
                }
                _ => None,
            });
        match found {
            Some((job, None)) => Ok(Self { scenario, job }),
            Some((_, Some(why))) => bail!("its pods do not ask for a place: {}", why.message),
            None => bail!("its pods do not ask for a place, or have just started"),
        }
    }

    pub fn queues(&mut self) -> &mut [GpuQueue] {
        &mut self.scenario.queues
    }

    /// The priorities of the jobs in a queue.
    pub fn priorities_in(&self, queue: &str) -> impl Iterator<Item = i32> {
        let is_in_queue = move |job: &&Job| self.scenario.queue_of(job) == queue;
        let jobs = self.scenario.jobs.iter().filter(is_in_queue);
        jobs.filter_map(Job::priority)
    }

    /// That of the job in question.
    pub fn priority(&self) -> Option<i32> {
        self.scenario.jobs[self.job].priority()
    }

    /// The job's spec, as the next [`outlook`](Self::outlook) takes it.
    pub fn spec(&mut self) -> &mut GpuJobSpec {
        match &mut self.scenario.jobs[self.job].workload {
            Workload::Manifest(job) => &mut job.get_mut().spec,
            _ => unreachable!("`new` chose a GpuJob"),
        }
    }

    /// The same for the terms of a replay [of pods](Self::of_pods).
    pub fn terms(&mut self) -> &mut Terms {
        match &mut self.scenario.jobs[self.job].workload {
            Workload::Pods(pods) => pods
                .terms
                .as_mut()
                .expect("`of_pods` chose pods that have terms"),
            _ => unreachable!("`of_pods` chose pods"),
        }
    }

    /// Plays the snapshot until the job starts, and no further than `horizon`.
    pub fn outlook(&self, horizon: Duration) -> Outlook {
        let mut run = Run::scripted(&self.scenario, Settings::default());
        let mut next = run.step(Time::ZERO);
        let id = self.scenario.jobs[self.job].id();
        let place = run
            .cluster
            .scheduler
            .queue_position(&id)
            .map(|(_, place)| place);
        let reason = run
            .cluster
            .scheduler
            .reason(&id)
            .map(|it| it.kind().as_str());
        for _ in 0..MAX_STEPS {
            match next.filter(|at| at.0 <= horizon) {
                Some(now) if run.jobs[self.job].attempts.is_empty() => next = run.step(now),
                _ => break,
            }
        }
        let displaced = run.jobs.iter().filter(|job| {
            let mut outcomes = job.attempts.iter().map(|attempt| attempt.outcome);
            outcomes.any(|outcome| matches!(outcome, Some(Outcome::Preempted | Outcome::Resized)))
        });
        Outlook {
            place,
            reason,
            start: run.jobs[self.job]
                .attempts
                .first()
                .map(|attempt| attempt.start.0),
            displaced: displaced
                .map(|job| format!("{}/{}", job.namespace, job.name))
                .collect(),
        }
    }
}

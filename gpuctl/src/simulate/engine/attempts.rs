//! The life of an attempt: its start, what cuts it short, and its end.

use std::collections::BTreeSet;
use std::time::Duration;

use gpu_scheduler::{Admission, Interruption, Placement, Stop};

use super::{Event, Run};
use crate::simulate::history::{Attempt, Outcome, State};
use crate::simulate::scenario::{Demand, Past};
use crate::simulate::time::Time;

/// An attempt that holds cards.
pub(super) struct Live {
    /// When and how it will end, as things stand. [`Run::events`] has the same time.
    exit: Option<(Time, Outcome)>,
    /// How many of its nodes are still there.
    nodes: usize,
}

impl Run<'_> {
    /// Lets a snapshot's running jobs go on where they are. One that cannot is submitted later.
    pub(super) fn resume_jobs(&mut self) {
        let jobs = self.scenario.jobs.iter().enumerate();
        for (index, past) in jobs.filter_map(|(index, job)| Some((index, job.running()?))) {
            past.pods.iter().for_each(|pod| self.scheduler.set_pod(pod));
            past.pods.iter().for_each(|pod| self.unready.set_pod(pod));
            if self.resume(index, past).is_none() {
                self.remove_pods(past);
            }
        }
    }

    fn resume(&mut self, job: usize, past: &Past) -> Option<()> {
        let script = &self.scenario.jobs[job];
        let (id, (gang, placement)) = (script.id(), script.running_gang(past)?);
        self.scheduler
            .confirm(gang, past.created, &placement)
            .ok()?;
        if let Some(queue) = &past.queue {
            let mut admission = self.scheduler.admission(&id)?;
            if *admission.queue != **queue {
                admission = Admission::new(queue);
            }
            self.scheduler.restore_admission(&id, &admission);
        }
        self.index.insert(id, job);
        self.wait(job);
        self.jobs[job].resumed = true;
        self.begin(job, placement, past.started);
        Some(())
    }

    fn remove_pods(&mut self, past: &Past) {
        for scheduler in [&mut self.scheduler, &mut self.unready] {
            for pod in &past.pods {
                scheduler.remove_pod(&pod.namespace, &pod.name);
                for claim in &pod.resource_claims {
                    scheduler.remove_resource_claim(&pod.namespace, claim);
                }
            }
        }
    }

    pub(super) fn start(&mut self, job: usize, placement: Placement) {
        self.begin(job, placement, self.clock());
    }

    /// `bound` is on the scheduler's clock.
    fn begin(&mut self, job: usize, placement: Placement, bound: Duration) {
        let script = &self.scenario.jobs[job];
        self.scheduler.report_bound(&script.id(), bound);
        let nodes = BTreeSet::from_iter(placement.workers.iter().map(|worker| &*worker.node));
        let (exit, count) = (None, nodes.len());
        for node in nodes {
            if let Some(jobs) = self.at_risk.get_mut(node) {
                jobs.insert(job);
            }
        }
        self.live.insert(job, Live { exit, nodes: count });
        if let Some(runs_for) = script.runs_for {
            let end = Time(bound) + runs_for - Time(self.scenario.origin);
            self.set_exit(job, end, Outcome::Succeeded);
        }
        self.record_start(job, placement);
    }

    pub(super) fn record_start(&mut self, job: usize, placement: Placement) {
        let (script, history) = (&self.scenario.jobs[job], &mut self.jobs[job]);
        let mut gpus = 0.0;
        if let Some(admission) = self.scheduler.admission(&script.id()) {
            gpus = admission.gpu_billionths as f64 / 1e9;
            history.queue = admission.queue.to_string();
        }
        // What a share comes to depends on the card.
        history.gpus = history.gpus.max(gpus);
        self.waiting -= 1;
        self.started += usize::from(history.attempts.is_empty());
        history.state = State::Running;
        history.attempts.push(Attempt {
            start: self.now,
            end: None,
            outcome: None,
            cause: None,
            gpus,
            placement,
        });
    }

    pub(super) fn obey(&mut self, job: usize, order: &Stop) {
        let outcome = match order {
            Stop::TimedOut { .. } => Outcome::TimedOut,
            Stop::Preempted { keep: 1.., .. } => Outcome::Resized,
            _ => Outcome::Preempted,
        };
        self.stop(job, outcome, order.to_string());
    }

    pub(super) fn interrupt(&mut self, job: usize, why: &Interruption) {
        let outcome = match why {
            Interruption::Growing { .. } => Outcome::Resized,
            _ => Outcome::NodeLost,
        };
        self.stop(job, outcome, why.to_string());
    }

    /// The attempt can no longer succeed. It ends once its surviving workers have stopped, and for
    /// the first cause that is worse than a change of size.
    fn stop(&mut self, job: usize, outcome: Outcome, cause: String) {
        let (Some(live), Some(attempt)) = (self.live.get(&job), self.jobs[job].attempts.last_mut())
        else {
            return;
        };
        let at = match live.exit {
            None | Some((_, Outcome::Succeeded)) if live.nodes == 0 => self.now,
            None | Some((_, Outcome::Succeeded)) => self.now + self.scenario.jobs[job].stops_in,
            Some((at, Outcome::Resized)) => at,
            Some(_) => return,
        };
        attempt.cause = Some(cause);
        self.set_exit(job, at, outcome);
    }

    pub(super) fn lose_node(&mut self, job: usize, node: &str) {
        let Some(live) = self.live.get_mut(&job) else {
            return;
        };
        live.nodes -= 1;
        match (live.nodes, live.exit, &self.scenario.jobs[job].demand) {
            (0, Some((_, outcome)), _) if outcome != Outcome::Succeeded => {
                self.set_exit(job, self.now, outcome);
            }
            // The scheduler interrupts a GpuJob, once it has looked for spare nodes.
            (.., Demand::Manifest(_)) => {}
            _ => self.stop(job, Outcome::NodeLost, format!("lost its node {node}")),
        }
    }

    fn set_exit(&mut self, job: usize, at: Time, outcome: Outcome) {
        if let Some(live) = self.live.get_mut(&job) {
            if let Some((planned, _)) = live.exit.replace((at, outcome)) {
                self.events.remove(&(planned, Event::Exit(job)));
            }
            self.events.insert((at, Event::Exit(job)));
        }
    }

    pub(super) fn exit(&mut self, job: usize) {
        let Some((_, outcome)) = self.live.remove(&job).and_then(|live| live.exit) else {
            return;
        };
        let (script, history) = (&self.scenario.jobs[job], &mut self.jobs[job]);
        if let Some(attempt) = history.attempts.last_mut() {
            (attempt.end, attempt.outcome) = (Some(self.now), Some(outcome));
            for worker in &attempt.placement.workers {
                if let Some(jobs) = self.at_risk.get_mut(&*worker.node) {
                    jobs.remove(&job);
                }
            }
        }
        let has_pods = history.resumed && history.attempts.len() == 1;
        if let Some(past) = script.running().filter(|_| has_pods) {
            self.remove_pods(past);
            // The scheduler knew the job by those pods.
            if let Ok(gang) = script.gang() {
                self.scheduler.submit(gang, past.created);
            }
        }
        self.jobs[job].state = match outcome {
            Outcome::Succeeded => State::Succeeded,
            Outcome::TimedOut => State::TimedOut,
            Outcome::Preempted | Outcome::NodeLost | Outcome::Resized => {
                self.scheduler.restart(&script.id());
                return self.wait(job);
            }
        };
        self.scheduler.remove(&script.id());
    }
}

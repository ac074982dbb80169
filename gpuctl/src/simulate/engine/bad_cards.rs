//! Breaks cards at random, and has the jobs on them fail and move as they do under the operator.
//!
//! No agent reports these faults, so the jobs' own failures are all that the scheduler has to go by.

use std::collections::HashMap;
use std::time::Duration;

use gpu_scheduler::workloads::job::blame;
use gpu_types::FailedNode;

use super::{Event, Run};
use crate::simulate::history::Outcome;
use crate::simulate::time::Time;

/// How long a worker runs on a card that was bad already.
const CRASHES_AFTER: Time = Time(Duration::from_secs(60));

/// How often cards break, and for how long.
#[derive(Clone, Copy)]
pub struct Breakage {
    pub per_day: f64,
    pub repair_time: Time,
    pub seed: u64,
}

pub(super) struct BadCards<'a> {
    breakage: Breakage,
    random: fastrand::Rng,
    /// Every card of the cluster, as its node and its index there.
    all: Vec<(&'a str, u16)>,
    /// When each card that has broken is or was repaired, by its node and its index.
    repaired_at: HashMap<&'a str, HashMap<u16, Time>>,
    pub count: usize,
    /// What the operator would have in each GpuJob's status: its failed nodes, and the restarts that it has spent.
    jobs: HashMap<usize, (Vec<FailedNode>, u32)>,
    /// When each job's live attempt will next be looked at. [`Run::events`] has the same times.
    due: HashMap<usize, Time>,
}

impl<'a> Run<'a> {
    pub(super) fn break_cards(&mut self, breakage: Breakage) {
        let nodes = self.scenario.nodes.iter().map(|it| &it.node);
        let all = nodes.flat_map(|node| {
            let cards = node
                .gpus()
                .map_or(0, |it| it.cards)
                .try_into()
                .unwrap_or(u16::MAX);
            (0..cards).map(|card| (&*node.name, card))
        });
        let jobs = self
            .scenario
            .jobs
            .iter()
            .enumerate()
            .filter_map(|(at, job)| {
                let manifest = job.manifest()?;
                let status = manifest.status.as_ref()?;
                Some((at, (status.failed_nodes.clone(), status.restarts?)))
            });
        self.bad_cards = Some(BadCards {
            breakage,
            random: fastrand::Rng::with_seed(breakage.seed),
            all: all.collect(),
            repaired_at: HashMap::new(),
            count: 0,
            jobs: jobs.collect(),
            due: HashMap::new(),
        });
        self.plan_next_break();
    }

    fn plan_next_break(&mut self) {
        let Some(cards) = self.bad_cards.as_mut().filter(|it| !it.all.is_empty()) else {
            return;
        };
        let days = -(1.0 - cards.random.f64()).ln() / cards.breakage.per_day;
        let pause = Time(Duration::from_secs((days * 86_400.0).ceil() as u64));
        self.events.insert((self.now + pause, Event::CardBreaks));
    }

    pub(super) fn card_breaks(&mut self) {
        let Some(cards) = &mut self.bad_cards else {
            return;
        };
        let card = cards.all[cards.random.usize(..cards.all.len())];
        cards
            .repaired_at
            .entry(card.0)
            .or_default()
            .insert(card.1, self.now + cards.breakage.repair_time);
        cards.count += 1;
        let mut jobs = Vec::from_iter(self.live.keys().copied());
        jobs.retain(|job| self.bad_node_of(*job) == Some(card.0));
        jobs.sort_unstable();
        jobs.into_iter().for_each(|job| self.look_at(job));
        self.plan_next_break();
    }

    /// The node of a bad card that the job's latest attempt has.
    fn bad_node_of(&self, job: usize) -> Option<&'a str> {
        let (cards, attempt) = (self.bad_cards.as_ref()?, self.jobs[job].attempts.last()?);
        attempt.placement.workers.iter().find_map(|worker| {
            let (node, broken) = cards.repaired_at.get_key_value(&*worker.node)?;
            let is_bad = |card| {
                broken
                    .get(card)
                    .is_some_and(|repaired| self.now < *repaired)
            };
            worker.cards().iter().any(is_bad).then_some(*node)
        })
    }

    /// Plans when an attempt that begins now will crash, or will have shown that its job runs well.
    pub(super) fn watch_attempt(&mut self, job: usize) {
        let crashes = self.bad_node_of(job).map(|_| CRASHES_AFTER);
        let Some(cards) = &mut self.bad_cards else {
            return;
        };
        let runs_well = || Some(Time(blame::runs_well_after(&cards.jobs.get(&job)?.0)?));
        if let Some(at) = crashes.or_else(runs_well).map(|it| self.now + it) {
            cards.due.insert(job, at);
            self.events.insert((at, Event::LookAt(job)));
        }
    }

    pub(super) fn look_at(&mut self, job: usize) {
        let Some(live) = self.live.get(&job).filter(|it| !it.is_stopping()) else {
            return;
        };
        let ran_for = (Time(self.clock()) - live.bound_at).0;
        match self.bad_node_of(job) {
            Some(node) => self.crash(job, node, ran_for),
            None => {
                let known = self.bad_cards.as_ref().and_then(|it| it.jobs.get(&job));
                if known
                    .and_then(|it| blame::runs_well_after(&it.0))
                    .is_some_and(|it| it <= ran_for)
                {
                    self.after_good_run(job);
                }
            }
        }
    }

    fn crash(&mut self, job: usize, node: &str, ran_for: Duration) {
        let (script, at, mut outcome) = (&self.scenario.jobs[job], self.clock(), Outcome::BadCard);
        // The owners of other pods make them again for as long as it takes.
        if let Some((manifest, cards)) = script.manifest().zip(self.bad_cards.as_mut()) {
            let (scheduler, (nodes, restarts)) = (
                &mut self.cluster.scheduler,
                cards.jobs.entry(job).or_default(),
            );
            let was_suspected = scheduler.suspicion(node).is_some();
            *restarts += u32::from(blame::record(
                nodes,
                blame::Failure {
                    node,
                    was_suspected,
                    ran_for,
                    at,
                    generation: 0,
                },
            ));
            if *restarts > manifest.spec.max_restarts {
                outcome = Outcome::Failed;
            }
            scheduler.report_failure(&script.id(), node, at);
        }
        self.stop(job, outcome, format!("failed on a bad card of {node}"));
    }

    /// For a job that has run well or succeeded.
    fn after_good_run(&mut self, job: usize) {
        let (now, attempt) = (self.clock(), self.jobs[job].attempts.last());
        let Some((nodes, restarts)) = self.bad_cards.as_mut().and_then(|it| it.jobs.get_mut(&job))
        else {
            return;
        };
        let is_on = |node: &str| {
            attempt
                .iter()
                .flat_map(|it| &it.placement.workers)
                .any(|it| *it.node == *node)
        };
        let (spent, at_fault) = blame::after_good_run(nodes, 0, is_on);
        *restarts = restarts.saturating_sub(spent);
        for node in at_fault {
            self.cluster
                .scheduler
                .blame(&node, &self.scenario.jobs[job].id(), now);
        }
    }

    pub(super) fn stop_watching(&mut self, job: usize, outcome: Outcome) {
        if let Some(at) = self.bad_cards.as_mut().and_then(|it| it.due.remove(&job)) {
            self.events.remove(&(at, Event::LookAt(job)));
        }
        if outcome == Outcome::Succeeded {
            self.after_good_run(job);
        }
    }

    /// The nodes that a job keeps off, if it has ever failed.
    pub(super) fn avoided_by(&self, job: usize) -> Option<Vec<(String, Duration)>> {
        Some(blame::avoided(&self.bad_cards.as_ref()?.jobs.get(&job)?.0))
    }
}

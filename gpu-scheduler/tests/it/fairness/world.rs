//! Plays a sample to a scheduler in virtual time, and keeps its own record of who holds what.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gpu_scheduler::{Nomination, NominationKind, Scheduler, Stop};
use gpu_types::{GpuTopology, GpuTopologySpec, TopologyLevel};
use proptest::prelude::*;

use super::oracle::{Oracle, Stay};
use super::sample::{CORES, Job, Sample};
use crate::build::gang;
use crate::harness::Harness;

/// Far more than a sample needs if the scheduler comes to rest.
const MAX_STEPS: usize = 1000;

/// Enough kinds of waiting job that the others wait by relaxed demands.
const CROWD: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Leave(usize),
    Requeue(usize),
    Submit(usize),
}

pub struct World<'a> {
    pub scheduler: Harness,
    events: BTreeSet<(u64, Event)>,
    pub now: u64,
    pub cluster: Oracle<'a>,
    pub waiting: BTreeSet<usize>,
    /// The jobs that were told to stop and still hold their cards.
    pub stopping: BTreeSet<usize>,
    pub evictions: usize,
    log: Vec<String>,
}

/// One decision.
pub struct Step<'a> {
    pub before: Oracle<'a>,
    /// The reservations from before it.
    pub reserved: Vec<(usize, Nomination)>,
    pub placed: Vec<usize>,
    /// By preemptor.
    pub victims: BTreeMap<usize, Vec<usize>>,
    /// Whether nothing more happens at this instant.
    pub settled: bool,
}

fn number(id: &str) -> usize {
    id.trim_start_matches('j').parse().unwrap()
}

/// Calls `check` after each decision, until nothing more happens.
pub fn play<'a>(
    sample: &'a Sample,
    mut check: impl FnMut(&World<'a>, &Step<'a>) -> Result<(), String>,
) -> Result<World<'a>, TestCaseError> {
    let mut world = World::new(sample);
    for _ in 0..MAX_STEPS {
        world.apply_due();
        let (step, next) = world.decide();
        check(&world, &step).map_err(|fault| world.failure(&fault))?;
        match next {
            Some(next) => world.now = next,
            None => return Ok(world),
        }
    }
    world.log.truncate(60);
    Err(world.failure("it never comes to rest"))
}

impl<'a> World<'a> {
    fn new(sample: &'a Sample) -> Self {
        let mut scheduler = Harness::thorough();
        let racks = GpuTopologySpec::new([TopologyLevel::new("rack", "rack")]);
        scheduler.set_topology(&GpuTopology::new(GpuTopology::NAME, racks));
        for (at, machine) in sample.machines.iter().enumerate() {
            scheduler.set_node(&machine.node(at));
        }
        for (at, queue) in sample.queues.iter().enumerate() {
            let queue = queue.manifest(at);
            queue.validate().unwrap();
            scheduler.set_queue(&queue);
        }
        for at in (0..CROWD).filter(|_| sample.is_crowded) {
            let like = sample.jobs[at % sample.jobs.len()].clone();
            let too_large = Job {
                cores: CORES + 1 + at as u64,
                ..like
            };
            Scheduler::sync(&mut scheduler, gang(&too_large.manifest(100 + at))).unwrap();
        }
        let jobs = sample.jobs.iter().enumerate();
        let stays = Vec::new();
        Self {
            scheduler,
            events: BTreeSet::from_iter(jobs.map(|(at, job)| (job.submit_at, Event::Submit(at)))),
            now: 0,
            cluster: Oracle { sample, stays },
            waiting: BTreeSet::new(),
            stopping: BTreeSet::new(),
            evictions: 0,
            log: Vec::new(),
        }
    }

    /// The waiting jobs that have a nomination of this kind.
    pub fn nominations(&self, kind: NominationKind) -> impl Iterator<Item = (usize, Nomination)> {
        let nomination = |job: &usize| Some((*job, self.scheduler.nomination(&format!("j{job}"))?));
        let nominations = self.waiting.iter().filter_map(nomination);
        nominations.filter(move |(_, nomination)| nomination.kind == kind)
    }

    pub fn reserves(&self, job: usize) -> bool {
        let mut reservations = self.nominations(NominationKind::Reservation);
        reservations.any(|(other, _)| other == job)
    }

    fn apply_due(&mut self) {
        while let Some((_, event)) = self.events.first().copied().filter(|e| e.0 <= self.now) {
            self.events.pop_first();
            match event {
                Event::Leave(job) => {
                    self.vacate(job);
                    self.scheduler.remove(&format!("j{job}"));
                    self.note(format!("j{job} ends"));
                }
                Event::Requeue(job) => {
                    self.vacate(job);
                    self.scheduler.requeue(&format!("j{job}"));
                    self.waiting.insert(job);
                    self.note(format!("j{job} waits again"));
                }
                Event::Submit(job) => {
                    let gang = gang(&self.cluster.sample.jobs[job].manifest(job));
                    self.scheduler.submit(gang, Duration::from_secs(self.now));
                    self.waiting.insert(job);
                }
            }
        }
    }

    fn vacate(&mut self, job: usize) {
        self.cluster.stays.retain(|stay| stay.job != job);
        self.stopping.remove(&job);
        let own = [Event::Leave(job), Event::Requeue(job)];
        self.events.retain(|(_, event)| !own.contains(event));
    }

    /// The step, and when the next one is due.
    fn decide(&mut self) -> (Step<'a>, Option<u64>) {
        let (now, jobs) = (self.now, &self.cluster.sample.jobs);
        let before = self.cluster.clone();
        let reserved = self.nominations(NominationKind::Reservation).collect();
        let decisions = self.scheduler.decide(Duration::from_secs(now));
        let (mut placed, mut victims) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (id, placement) in &decisions.placed {
            let job = number(id);
            assert!(self.waiting.remove(&job), "{id} was placed twice");
            self.scheduler.report_bound(id, Duration::from_secs(now));
            let machines = Vec::from_iter(placement.workers.iter().map(|w| number(&w.node)));
            self.note(format!("{id} starts on {machines:?}"));
            self.cluster.stays.push(Stay {
                job,
                machines,
                start: now,
            });
            let end = jobs[job].runs_for.map(|time| now + time);
            self.events.extend(end.map(|at| (at, Event::Leave(job))));
            placed.push(job);
        }
        for (id, stop) in &decisions.stop {
            let job = number(id);
            let event = if let Stop::Preempted { by, .. } = stop {
                victims.entry(number(by)).or_default().push(job);
                self.evictions += 1;
                Event::Requeue(job)
            } else {
                Event::Leave(job)
            };
            self.note(format!("{id} must stop: {stop}"));
            self.stopping.insert(job);
            self.events.insert((now + jobs[job].stops_in, event));
        }
        for id in &decisions.nominated {
            self.note(format!("{id} has {:?}", self.scheduler.nomination(id)));
        }
        // Binding starts clocks that this decision did not know of.
        let again = (!placed.is_empty()).then_some(now);
        let wake = decisions.wake_at.map(|at| at.as_secs_f64().ceil() as u64);
        let event = self.events.first().map(|(at, _)| *at);
        let next = [again, wake, event].into_iter().flatten().min();
        let step = Step {
            before,
            reserved,
            placed,
            victims,
            settled: next != Some(now),
        };
        (step, next)
    }

    fn note(&mut self, what: String) {
        self.log.push(format!("{:>5}s {what}", self.now));
    }

    fn failure(&mut self, fault: &str) -> TestCaseError {
        for job in self.waiting.clone() {
            let reason = self.scheduler.reason(&format!("j{job}"));
            self.note(format!("j{job} waits: {reason:?}"));
        }
        TestCaseError::fail(format!("{fault}\n{}\n", self.log.join("\n")))
    }
}

//! The jobs that are kept out of their queues for a while: those that wait for others, and those of sweeps.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, VecDeque};

use gpu_scheduler::workloads::{Why, job::dependencies};
use gpu_types::{GpuJob, Indexes, Phase};
use kube::ResourceExt;

use super::{Event, Run};
use crate::simulate::history::State;
use crate::simulate::scenario::{Scenario, Start};

/// What a dependency can name, by its position in the scenario.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Job(usize),
    Sweep(usize),
}

#[derive(Default)]
pub(super) struct Pipelines {
    /// By `namespace/name`. Empty unless some job has dependencies.
    stages: HashMap<String, Stage>,
    /// Those that have been submitted, and wait for others.
    held: BTreeSet<Stage>,
    /// For each stage, those that wait for it.
    dependents: HashMap<String, Vec<Stage>>,
    sweeps: Vec<Progress>,
    sweep_of: HashMap<usize, usize>,
}

#[derive(Default)]
struct Progress {
    /// Whether it has been submitted and waits for nothing.
    is_open: bool,
    uncreated: VecDeque<usize>,
    /// The jobs that have been submitted and have not ended, and those of them that have yet to start.
    unfinished: usize,
    waiting: BTreeSet<usize>,
    has_failure: bool,
}

fn id_in(namespace_of: &GpuJob, name: &str) -> String {
    format!("{}/{name}", namespace_of.namespace().unwrap_or_default())
}

impl Pipelines {
    pub fn new(scenario: &Scenario) -> Self {
        let mut all = Self::default();
        let jobs = scenario.jobs.iter().enumerate();
        let jobs = jobs.filter_map(|(at, job)| Some((Stage::Job(at), job.manifest()?)));
        let sweeps = scenario.sweeps.iter().enumerate();
        let stages = jobs.chain(sweeps.map(|(at, it)| (Stage::Sweep(at), it.manifest.get())));
        for (stage, job) in stages.clone() {
            for dependency in dependencies::open(&job) {
                let dependents = all.dependents.entry(id_in(&job, &dependency.job));
                dependents.or_default().push(stage);
            }
        }
        if !all.dependents.is_empty() {
            (all.stages).extend(stages.map(|(stage, job)| (id_in(&job, &job.name_any()), stage)));
        }
        for (at, sweep) in scenario.sweeps.iter().enumerate() {
            all.sweep_of
                .extend(sweep.members.iter().map(|job| (*job, at)));
            let members = sweep.members.iter().copied();
            let (uncreated, listed): (Vec<_>, Vec<_>) =
                members.partition(|job| scenario.jobs[*job].start == Start::InSweep);
            let manifest = sweep.manifest.get();
            let stored = manifest.status.as_ref().and_then(|it| it.array.as_ref());
            all.sweeps.push(Progress {
                is_open: false,
                uncreated: uncreated.into(),
                unfinished: listed.len(),
                waiting: listed.into_iter().collect(),
                has_failure: !Indexes::from_stored(stored.and_then(|it| it.failed.as_deref()))
                    .is_empty(),
            });
        }
        all
    }
}

impl<'a> Run<'a> {
    fn manifest_of(&self, stage: Stage) -> Option<Cow<'a, GpuJob>> {
        match stage {
            Stage::Job(job) => self.scenario.jobs[job].manifest(),
            Stage::Sweep(sweep) => Some(self.scenario.sweeps[sweep].manifest.get()),
        }
    }

    /// A stage's manifest with the phase that it has now.
    fn as_it_is(&self, stage: Stage) -> Option<GpuJob> {
        let mut job = self.manifest_of(stage)?.into_owned();
        let status = job.status.get_or_insert_default();
        (status.phase, status.message) = match stage {
            Stage::Job(at) => match self.jobs[at].state {
                State::AlreadyFinished => return Some(job),
                State::NotSubmitted | State::Waiting => (Phase::Pending, String::new()),
                State::Running => (Phase::Running, String::new()),
                State::Succeeded => (Phase::Succeeded, String::new()),
                State::TimedOut => (Phase::Failed, "it reached its time limit".into()),
                State::Failed => (Phase::Failed, "it has no restart left".into()),
            },
            Stage::Sweep(at) => match &self.pipelines.sweeps[at] {
                it if it.unfinished + it.uncreated.len() > 0 => (Phase::Pending, String::new()),
                it if it.has_failure => (Phase::Failed, "some of its jobs failed".into()),
                _ => (Phase::Succeeded, String::new()),
            },
        };
        Some(job)
    }

    fn hold(&self, stage: Stage) -> Option<Why> {
        // Without dependencies in the input, no manifest needs to be decoded for this.
        if self.pipelines.dependents.is_empty() {
            return None;
        }
        let job = self
            .manifest_of(stage)
            .filter(|it| !it.spec.after.is_empty())?;
        let find = |name: &str| self.as_it_is(*self.pipelines.stages.get(&id_in(&job, name))?);
        dependencies::judge(&job, find).hold
    }

    /// Lets a stage into its queue, unless it has to wait for others.
    pub(super) fn submit(&mut self, stage: Stage) {
        if self.hold(stage).is_some() {
            self.pipelines.held.insert(stage);
            return;
        }
        let was_held = self.pipelines.held.remove(&stage);
        match stage {
            Stage::Job(job) => {
                if was_held {
                    self.jobs[job].submitted = self.now;
                }
                self.enqueue(job, gpu_scheduler::Observed::Waiting);
            }
            Stage::Sweep(sweep) => {
                self.pipelines.sweeps[sweep].is_open = true;
                self.refill(sweep);
            }
        }
    }

    /// When a job that was held was submitted, on the scheduler's clock. That is its queue position.
    pub(super) fn scripted_submission(&self, job: usize) -> Option<std::time::Duration> {
        let script = &self.scenario.jobs[job];
        let was_held = script
            .manifest()
            .is_some_and(|it| !it.spec.after.is_empty());
        was_held.then(|| self.scenario.origin() + script.submit_at.0)
    }

    /// Submits as many of a sweep's jobs as may wait or run.
    fn refill(&mut self, sweep: usize) {
        let manifest = self.scenario.sweeps[sweep].manifest.get();
        let (spec, it) = (&manifest.spec, &mut self.pipelines.sweeps[sweep]);
        let array = spec.array.as_ref().filter(|_| it.is_open && !spec.suspend);
        let waiting = it.waiting.len();
        let vacancies = array.map_or(0, |array| array.vacancies(it.unfinished - waiting, waiting));
        for job in it.uncreated.drain(..vacancies.min(it.uncreated.len())) {
            it.unfinished += 1;
            it.waiting.insert(job);
            self.jobs[job].submitted = self.now;
            self.events.insert((self.now, Event::Submit(job)));
        }
    }

    pub(super) fn on_started(&mut self, job: usize) {
        if let Some(&sweep) = self.pipelines.sweep_of.get(&job) {
            self.pipelines.sweeps[sweep].waiting.remove(&job);
            self.refill(sweep);
        }
    }

    /// Follows a job's end for good.
    pub(super) fn on_finished(&mut self, job: usize) {
        self.release_dependents(Stage::Job(job));
        if let Some(&sweep) = self.pipelines.sweep_of.get(&job) {
            let progress = &mut self.pipelines.sweeps[sweep];
            progress.unfinished -= 1;
            progress.has_failure |= self.jobs[job].state != State::Succeeded;
            self.refill(sweep);
            if self.pipelines.sweeps[sweep].unfinished == 0 {
                self.release_dependents(Stage::Sweep(sweep));
            }
        }
    }

    fn release_dependents(&mut self, ended: Stage) {
        if self.pipelines.held.is_empty() {
            return;
        }
        let job = self.manifest_of(ended);
        let dependents =
            job.and_then(|it| self.pipelines.dependents.get(&id_in(&it, &it.name_any())));
        let held = dependents
            .into_iter()
            .flatten()
            .filter(|it| self.pipelines.held.contains(it));
        let submit = |stage: &Stage| match *stage {
            Stage::Job(job) => (self.now, Event::Submit(job)),
            Stage::Sweep(sweep) => (self.now, Event::SubmitSweep(sweep)),
        };
        self.events.extend(Vec::from_iter(held.map(submit)));
    }

    /// Says why the jobs that are still held wait. A sweep's first job speaks for the others.
    pub(super) fn explain_held(&mut self) {
        for stage in self.pipelines.held.clone() {
            let job = match stage {
                Stage::Job(job) => Some(job),
                Stage::Sweep(sweep) => self.pipelines.sweeps[sweep].uncreated.front().copied(),
            };
            if let Some((job, why)) = job.zip(self.hold(stage)) {
                self.jobs[job].state = State::Waiting;
                self.jobs[job].explain(why);
            }
        }
    }
}

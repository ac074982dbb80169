//! How a sweep's jobs stand, from its status and from those jobs that the status does not show as ended.

use std::sync::Arc;

use gpu_scheduler::workloads::{Why, abridged};
use gpu_types::{Array, ArrayStatus, GpuJob, GpuJobStatus, Indexes, Phase};
use kube::ResourceExt;
use reconcile_core::Key;

use crate::caches::{Caches, uid_of};
use crate::workloads::job::{status, successes::Successes, unreadable};

/// How many characters of the failed indexes a message has.
const MAX_LISTED: usize = 80;

#[derive(Default)]
pub(super) struct Tally {
    all: Indexes,
    created: Indexes,
    succeeded: Indexes,
    failed: Indexes,
    pub unfinished: Vec<Arc<GpuJob>>,
    /// The first indexes that have had no job, and whose names are free.
    uncreated: Vec<u32>,
    /// The first name that some other job has.
    taken: Option<String>,
}

impl Tally {
    pub fn take(sweep: &GpuJob, array: &Array, caches: &Caches, successes: &Successes) -> Self {
        let stored = sweep.status.as_ref().and_then(|it| it.array.clone());
        let stored = stored.unwrap_or_default();
        let [created, succeeded, failed] = [stored.created, stored.succeeded, stored.failed]
            .map(|it| Indexes::from_stored(it.as_deref()));
        let all = array.parsed().unwrap_or_default();
        let open = all
            .iter()
            .filter(|it| !succeeded.contains(*it) && !failed.contains(*it));
        let (known, rest): (Vec<_>, Vec<_>) = open.partition(|it| created.contains(*it));
        let mut tally = Self {
            all,
            created,
            succeeded,
            failed,
            ..Self::default()
        };
        let namespace = sweep.metadata.namespace.as_deref().unwrap_or_default();
        let find = |index| unreadable::get(caches, &Key::new(namespace, &sweep.member_name(index)));
        let is_own = |job: &Arc<GpuJob>| job.sweep().is_some_and(|it| it.1 == uid_of(sweep));
        // The status was written after the jobs that it calls created, and one cache has both.
        for index in known {
            match find(index).filter(is_own) {
                None if successes.includes(sweep, index) => tally.succeeded.insert(index),
                job => tally.add(index, job),
            }
        }
        // Jobs whose creation was never recorded are among the first of the rest.
        for index in rest {
            match find(index) {
                Some(job) if is_own(&job) => tally.add(index, Some(job)),
                _ if successes.includes(sweep, index) => {
                    tally.created.insert(index);
                    tally.succeeded.insert(index);
                }
                Some(job) => _ = tally.taken.get_or_insert_with(|| job.name_any()),
                None if tally.uncreated.len() == Array::MAX_WAITING => break,
                None => tally.uncreated.push(index),
            }
        }
        tally
    }

    /// Takes in the job of an index, or that it has been deleted.
    pub fn add(&mut self, index: u32, job: Option<Arc<GpuJob>>) {
        self.created.insert(index);
        let phase = |job: &GpuJob| job.status.as_ref().map(|it| it.phase);
        match job {
            Some(job) if phase(&job) == Some(Phase::Succeeded) => self.succeeded.insert(index),
            Some(job) if phase(&job) != Some(Phase::Failed) => self.unfinished.push(job),
            _ => self.failed.insert(index),
        }
    }

    fn waiting(&self) -> impl Iterator<Item = &Arc<GpuJob>> {
        let waits = |job: &&Arc<GpuJob>| job.status.iter().all(|it| it.placement.is_none());
        self.unfinished.iter().filter(waits)
    }

    fn running(&self) -> usize {
        self.unfinished.len() - self.waiting().count()
    }

    /// The indexes whose jobs are to be created now.
    pub fn next(&self, array: &Array) -> Vec<u32> {
        // A suspended job counts, since it may be resumed at any moment.
        let vacancies = array.vacancies(self.running(), self.waiting().count());
        self.uncreated.iter().copied().take(vacancies).collect()
    }

    pub fn stored(&self) -> ArrayStatus {
        let mut stored = ArrayStatus::default();
        (stored.created, stored.running) = (self.created.stored(), self.running() as u32);
        (stored.succeeded, stored.failed) = (self.succeeded.stored(), self.failed.stored());
        stored
    }

    /// The sweep's status, but for `status.array`. An `obstacle` keeps it from creating jobs.
    pub fn status(&self, sweep: &GpuJob, obstacle: Option<Why>) -> GpuJobStatus {
        let (all, running) = (self.all.len(), self.running());
        let mut message = format!("{} of {all} jobs succeeded", self.succeeded.len());
        if !self.failed.is_empty() {
            let mut listed = self.failed.to_string();
            if let Some(cut) = listed.get(..MAX_LISTED).and_then(|it| it.rfind(',')) {
                listed.replace_range(cut + 1.., "...");
            }
            message += &format!(", {} failed ({listed})", self.failed.len());
        }
        let left = all.saturating_sub(self.succeeded.len() + self.failed.len());
        let (phase, why) = if left == 0 && all > 0 {
            match self.failed.is_empty() {
                true => (Phase::Succeeded, Why::new("Succeeded", message)),
                false => (Phase::Failed, Why::new("JobsFailed", message)),
            }
        } else {
            message += &format!(", {running} running");
            let cause = obstacle.or_else(|| self.cause(sweep));
            message.extend(cause.iter().map(|it| format!("; {}", it.message)));
            let phase = if running > 0 {
                Phase::Running
            } else {
                Phase::Pending
            };
            let reason = cause.map_or("Sweeping", |it| it.reason);
            (phase, Why::new(reason, message))
        };
        let mut status = status::of_sweep(sweep, phase, &why);
        let mut members = self.unfinished.iter();
        let queue = members.find_map(|it| it.status.as_ref()?.queue.clone());
        status.queue = queue.or(status.queue);
        status
    }

    /// Why no more of its jobs run, if that needs saying.
    fn cause(&self, sweep: &GpuJob) -> Option<Why> {
        if sweep.spec.suspend {
            return Some(Why::new("Suspended", "suspended"));
        }
        if let Some(name) = &self.taken {
            let why =
                format!("another job has the name {name}: delete it, so that this index can run");
            return Some(Why::new("NameTaken", why));
        }
        let first = self.waiting().next().filter(|_| self.running() == 0)?;
        let message = Some(&first.status.as_ref()?.message).filter(|it| !it.is_empty())?;
        let why = format!("{}: {}", first.name_any(), abridged(message));
        Some(Why::new("JobsWaiting", why))
    }
}

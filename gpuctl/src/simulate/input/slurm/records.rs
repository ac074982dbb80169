//! What `sacct` and `sinfo` say of a job and a node, whichever form it was saved in.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::times::Instant;
use super::tres::{Gres, Tres};
use super::{SACCT, SINFO};
use crate::simulate::input::Refusal;
use crate::simulate::input::limits::{JOBS, NODES};

/// One run of a job, of an array's task, or of a heterogeneous job's component.
pub(super) struct JobRecord {
    /// As `sacct` prints it: `7`, `7_2`, `7_[3-9]` or `7+1`.
    pub id: Box<str>,
    /// How many jobs it stands for. Only the pending tasks of an array share a record.
    pub count: u64,
    pub cluster: Box<str>,
    pub name: Box<str>,
    pub user: Box<str>,
    pub account: Box<str>,
    /// Several are split by commas.
    pub partition: Box<str>,
    pub state: Box<str>,
    /// The nodes that it ran on, if the file says.
    pub hostlist: Option<Box<str>>,
    pub submit: Instant,
    /// Like the times below, in seconds on the clock of `submit`.
    pub eligible: Option<i64>,
    pub start: Option<i64>,
    pub end: Option<i64>,
    /// The seconds that it has run, without those for which it was suspended.
    pub elapsed: Option<u64>,
    pub time_limit: Option<u64>,
    pub tres: Tres,
    /// What is wrong with the record, as the sort of job that is left out.
    pub flaw: Option<&'static str>,
}

impl JobRecord {
    /// The record as it is replayed, given that its `tres` is what was allocated. One that cannot be has no `start`.
    pub fn settled(mut self, requested: Option<Tres>) -> Self {
        /// How far a local clock goes back when summer time ends.
        const SET_BACK: i64 = 3600;
        let is_cancelled = self.state.starts_with("CANCELLED") || &*self.state == "DEADLINE";
        let took_no_time = self.start == self.end || self.elapsed == Some(0) && self.end.is_none();
        // Some releases give a job that is cancelled while it waits its end as its start, and a pending
        // job the start that they expect.
        if took_no_time && (is_cancelled || self.tres.cpus == 0) || &*self.state == "PENDING" {
            self.start = None;
        }
        let Some(start) = self.start else {
            return self;
        };
        self.tres = match requested {
            Some(requested) if self.tres == Tres::default() => requested,
            Some(requested) => self.tres.with_types_of(&requested),
            None => self.tres,
        };
        let slack = if self.submit.is_local { SET_BACK } else { 0 };
        let ran = self.end.map(|end| end - start);
        let ran = ran.map(|ran| if ran < 0 { ran + slack } else { ran });
        if ran.is_some_and(|it| it < 0) {
            (self.start, self.flaw) = (None, Some("jobs that end before they start"));
        } else if self.tres == Tres::default() {
            (self.start, self.flaw) = (None, Some("jobs with no resources on record"));
        }
        self.elapsed = self.elapsed.or(ran.map(|it| it.max(0) as u64));
        self
    }

    /// When it could first have started: once it was not held, and its dependencies had ended.
    pub fn arrival(&self) -> i64 {
        let eligible = self.eligible.unwrap_or(self.submit.seconds);
        eligible.min(self.start.unwrap_or(i64::MAX))
    }

    /// The latest time at which the record shows that the job existed.
    pub fn last_seen(&self) -> i64 {
        let so_far = (self.start.zip(self.elapsed)).map(|(start, ran)| start + ran as i64);
        (self.end.or(so_far).or(self.start)).unwrap_or(self.submit.seconds)
    }
}

pub(super) struct NodeRecord {
    pub cpus: u64,
    pub memory_mib: u64,
    pub gres: Gres,
    pub partitions: BTreeSet<Rc<str>>,
    pub state: NodeState,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeState {
    Up,
    /// Down, drained or failed when `sinfo` ran.
    Out,
    /// Configured, but not there yet.
    Future,
}

impl NodeState {
    /// From a state in its short or long form, with any marks and flags: `drain*`, `IDLE+DRAIN`.
    pub fn of(state: &str) -> Self {
        let state = state.to_ascii_lowercase();
        let has = |words: &[&str]| {
            let mut own = state.split(|c: char| !c.is_ascii_lowercase() && c != '_');
            own.any(|own| words.iter().any(|word| own.starts_with(word)))
        };
        if has(&["futr", "future"]) {
            Self::Future
        } else if has(&["down", "drain", "drng", "fail", "inval", "unk"]) {
            Self::Out
        } else {
            Self::Up
        }
    }
}

/// The records that stand for no job.
#[derive(Default)]
pub(super) struct Skipped {
    pub steps: u64,
    /// Those of a run that another record has too, as files of neighbouring months do.
    pub repeats: u64,
}

/// A cluster, an id, the time of submission, which a requeue renews, and the start, which a resize renews.
type Run = (Box<str>, Box<str>, i64, Option<i64>);

/// The records of all files.
#[derive(Default)]
pub(in crate::simulate::input) struct Records {
    /// The file being read.
    pub(super) file: Rc<str>,
    pub(super) jobs: Vec<JobRecord>,
    /// Positions in `jobs`, by run.
    runs: HashMap<Run, usize>,
    pub(super) skipped: Skipped,
    pub(super) nodes: BTreeMap<String, NodeRecord>,
    pub(super) notes: Vec<String>,
    /// How many records have been read.
    pub seen: usize,
}

impl Records {
    pub(super) fn add_job(&mut self, job: JobRecord) -> Refusal {
        self.seen += 1;
        if (self.jobs.first()).is_some_and(|it| it.submit.is_local != job.submit.is_local) {
            return Err(format!(
                "some jobs' times are local and others' are not: save all files with `{SACCT}`"
            ));
        }
        let key = (
            job.cluster.clone(),
            job.id.clone(),
            job.submit.seconds,
            job.start,
        );
        let at = *self.runs.entry(key).or_insert(self.jobs.len());
        let Some(known) = self.jobs.get_mut(at) else {
            self.jobs.push(job);
            return match self.jobs.len() > JOBS.max {
                true => Err(JOBS.to_string()),
                false => Ok(()),
            };
        };
        self.skipped.repeats += 1;
        let progress = |it: &JobRecord| (it.end.is_some(), it.last_seen());
        if progress(&job) > progress(known) {
            *known = job;
        }
        Ok(())
    }

    /// Relates the records of one submission, once all are read. That of a job that still waited gives way to
    /// its run, and a run after a resize arrives when the one before it ended.
    pub(super) fn join_runs(&mut self) {
        fn submission(it: &JobRecord) -> (&str, &str, i64) {
            (&it.cluster, &it.id, it.submit.seconds)
        }
        self.runs = HashMap::new();
        self.jobs
            .sort_unstable_by(|a, b| (submission(a), a.start).cmp(&(submission(b), b.start)));
        self.jobs.dedup_by(|later, earlier| {
            if submission(later) != submission(earlier) {
                return false;
            }
            if earlier.start.is_some() {
                later.eligible = later.eligible.max(Some(earlier.last_seen()));
                return false;
            }
            std::mem::swap(later, earlier);
            self.skipped.repeats += 1;
            true
        });
    }

    /// `sinfo` lists a node once for each of its partitions.
    pub(super) fn add_node(&mut self, name: &str, mut node: NodeRecord) -> Refusal {
        self.seen += 1;
        let Some(known) = self.nodes.get_mut(name) else {
            self.nodes.insert(name.into(), node);
            return match self.nodes.len() > NODES.max {
                true => Err(NODES.to_string()),
                false => Ok(()),
            };
        };
        if (known.cpus, known.memory_mib, &known.gres) != (node.cpus, node.memory_mib, &node.gres) {
            return Err(format!(
                "the node {name:?} is listed before with other resources: save one cluster's nodes, with `{SINFO}`"
            ));
        }
        known.partitions.append(&mut node.partitions);
        Ok(())
    }

    /// Notes something about the file being read, once.
    pub(super) fn note(&mut self, text: &str) {
        let note = format!("{}: {text}", self.file);
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

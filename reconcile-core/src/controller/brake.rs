//! Slows down a key whose reconciles keep waking themselves by changing the same objects.
//!
//! An echo is an event that the key's own writes caused. Only a run that nothing but echoes asked
//! for is counted or put off, so other people's changes never wait. Time is passed in, so that loom
//! can run this file as it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;

use crate::cache::Version;
use crate::key::Key;
use crate::sync::Mutex;

/// So many runs in a row may follow from echoes, as when a status steps through its phases.
pub(crate) const FREE_RUNS: u32 = 20;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A loop may take this many runs to come round, as when it deletes a child and then creates it.
const LONGEST_CYCLE: u32 = 4;
/// With more changes of the key's own object than this between two runs, some are not its own.
const MAX_VERSIONS: usize = 64;

/// A successful write by a reconcile.
pub(crate) struct Written {
    /// As RBAC and kubectl write it.
    pub resource: Arc<str>,
    pub key: Key,
    /// `None` for a deletion.
    pub version: Option<Version>,
    pub bodies: Option<Bodies>,
}

/// A write's request and answer.
pub(crate) struct Bodies {
    pub sent: Bytes,
    pub answer: Bytes,
    pub is_status: bool,
}

/// Names a field that a write changed, given the answer to the write before it.
pub(crate) type Compare = fn(&[u8], &Bodies) -> Option<String>;

/// Why a key is woken.
pub(crate) enum Cause<'a> {
    /// Its own object is now at this version.
    Own(&'a Version),
    /// An object that it owns or watches has changed.
    Related {
        resource: &'a Arc<str>,
        key: &'a Key,
        is_deleted: bool,
    },
    Other,
}

/// What a braked key keeps changing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HotLoop {
    pub resource: Arc<str>,
    pub object: Key,
    pub field: String,
}

pub(crate) enum Verdict {
    Run,
    /// The run is close to being braked, so the bodies of its writes are needed.
    RunWatched,
    PutOff(Instant),
}

pub(crate) struct Brake {
    /// The keys whose last run may have changed something.
    streaks: Mutex<HashMap<Key, Streak>>,
    /// False only if `streaks` is empty, which spares most events and reconciles the lock.
    any: AtomicBool,
    compare: Compare,
}

struct Streak {
    /// What the last few runs wrote, by resource and key.
    objects: HashMap<(Arc<str>, Key), Trace>,
    /// The versions that the last run's writes were answered with.
    own_versions: Vec<Version>,
    runs: u32,
    /// How many runs followed from echoes alone, and the last of them in which a field changed.
    echo_runs: u32,
    last_change: u32,
    wakes: Wakes,
    /// Whether the run under way, or the one that was put off, follows from echoes alone.
    is_echo: bool,
    is_put_off: bool,
    not_before: Instant,
    report: Option<HotLoop>,
}

/// What has asked for the key since it was last judged.
#[derive(Default)]
struct Wakes {
    /// Those of its own object. Its event can arrive before the write's answer, so they are told
    /// apart only after the run.
    versions: Vec<Version>,
    echo: bool,
    other: bool,
}

#[derive(Default)]
struct Trace {
    last_run: u32,
    version: Option<Version>,
    answer: Option<Bytes>,
    /// Whether the last run that wrote it may have changed it. Comparing bodies makes that certain.
    was_changed: bool,
    was_deleted: bool,
}

impl Brake {
    pub fn new(compare: Compare) -> Self {
        Self {
            streaks: Mutex::new(HashMap::default()),
            any: AtomicBool::new(false),
            compare,
        }
    }

    /// Must come before the key is queued, so that the worker who takes it knows of the cause.
    pub fn note(&self, key: &Key, cause: &Cause<'_>) {
        if !self.any.load(Ordering::Acquire) {
            return;
        }
        let mut streaks = self.streaks.lock();
        let Some(Streak { objects, wakes, .. }) = streaks.get_mut(key) else {
            return;
        };
        match *cause {
            Cause::Own(version) if wakes.versions.len() < MAX_VERSIONS => {
                wakes.versions.push(version.clone());
            }
            // Any change of an object that the key changes counts, since its controller answers each
            // write with some of its own.
            Cause::Related {
                resource,
                key,
                is_deleted,
            } => match objects.get(&(resource.clone(), key.clone())) {
                Some(trace) if trace.was_changed && (trace.was_deleted || !is_deleted) => {
                    wakes.echo = true
                }
                _ => wakes.other = true,
            },
            _ => wakes.other = true,
        }
    }

    /// Judges a key that a worker has taken, once the caches show its last writes.
    pub fn judge(&self, key: &Key, now: Instant) -> Verdict {
        if !self.any.load(Ordering::Acquire) {
            return Verdict::Run;
        }
        let mut streaks = self.streaks.lock();
        let Some(streak) = streaks.get_mut(key) else {
            return Verdict::Run;
        };
        let wakes = std::mem::take(&mut streak.wakes);
        let is_own = |version| streak.own_versions.contains(version);
        let other = wakes.other || !wakes.versions.iter().all(is_own);
        let echo = wakes.echo || !wakes.versions.is_empty();
        streak.is_echo = !other && (echo || streak.is_put_off);
        streak.is_put_off = streak.is_echo && now < streak.not_before;
        if streak.is_put_off {
            Verdict::PutOff(streak.not_before)
        } else if streak.echo_runs + LONGEST_CYCLE >= FREE_RUNS {
            Verdict::RunWatched
        } else {
            Verdict::Run
        }
    }

    /// Takes note of a run, which asked for the next after `requeue`. Returns the loop if it is news.
    pub fn finish(
        &self,
        key: &Key,
        written: Vec<Written>,
        requeue: Option<Duration>,
        now: Instant,
    ) -> Option<HotLoop> {
        if written.is_empty() && !self.any.load(Ordering::Acquire) {
            return None;
        }
        let mut streaks = self.streaks.lock();
        let mut streak = streaks.remove(key).unwrap_or_else(|| Streak::new(now));
        let was_reported = streak.report.is_some();
        let mut news = None;
        if streak.goes_on(written, self.compare) {
            streak.pace(requeue, now);
            news = streak.report.clone().filter(|_| !was_reported);
            streaks.insert(key.clone(), streak);
        }
        self.any.store(!streaks.is_empty(), Ordering::Release);
        news
    }

    /// Forgets the keys that nothing has woken again.
    pub fn sweep(&self, now: Instant) {
        let mut streaks = self.streaks.lock();
        streaks.retain(|_, streak| now < streak.not_before + LONGEST_DELAY);
        streaks.shrink_to_fit();
        self.any.store(!streaks.is_empty(), Ordering::Release);
    }

    /// The braked keys, in order.
    pub fn hot_loops(&self) -> Vec<(Key, HotLoop)> {
        let streaks = self.streaks.lock();
        let report = |(key, streak): (&Key, &Streak)| Some((key.clone(), streak.report.clone()?));
        let mut loops: Vec<_> = streaks.iter().filter_map(report).collect();
        loops.sort_by(|a, b| a.0.cmp(&b.0));
        loops
    }
}

impl Streak {
    fn new(now: Instant) -> Self {
        Self {
            objects: HashMap::default(),
            own_versions: Vec::new(),
            runs: 0,
            echo_runs: 0,
            last_change: 0,
            wakes: Wakes::default(),
            is_echo: false,
            is_put_off: false,
            not_before: now,
            report: None,
        }
    }

    /// Adds a run's writes, and says whether any may have changed its object.
    fn goes_on(&mut self, written: Vec<Written>, compare: Compare) -> bool {
        self.runs = self.runs.wrapping_add(1);
        self.own_versions.clear();
        let (mut has_changed, mut is_progress, mut found) = (false, false, None);
        for write in written {
            let id = (write.resource.clone(), write.key.clone());
            is_progress |= !self.objects.contains_key(&id);
            let trace = self.objects.entry(id).or_default();
            let is_new_version = write.version.is_none() || trace.version != write.version;
            has_changed |= is_new_version;
            let mut is_our_change = is_new_version;
            if let Some(bodies) = write.bodies {
                if let Some(before) = trace.answer.as_ref().filter(|_| is_new_version) {
                    let (resource, object, field) =
                        (write.resource, write.key, compare(before, &bodies));
                    is_our_change = field.is_some();
                    found = found.or(field.map(|field| HotLoop {
                        resource,
                        object,
                        field,
                    }));
                }
                trace.answer = Some(bodies.answer);
            }
            trace.was_changed = is_our_change || (trace.was_changed && trace.last_run == self.runs);
            trace.was_deleted |= write.version.is_none();
            trace.last_run = self.runs;
            self.own_versions.extend(write.version.clone());
            trace.version = write.version;
        }
        let runs = self.runs;
        self.objects
            .retain(|_, it| runs.wrapping_sub(it.last_run) < LONGEST_CYCLE);

        self.echo_runs = self.echo_runs.saturating_add(self.is_echo.into());
        if found.is_some() {
            self.last_change = self.echo_runs;
        }
        // A new version with no changed field is someone else's doing.
        let is_harmless =
            self.echo_runs >= FREE_RUNS && self.echo_runs - self.last_change >= LONGEST_CYCLE;
        if is_progress || is_harmless {
            (self.echo_runs, self.last_change, self.report) = (0, 0, None);
        } else if self.echo_runs >= FREE_RUNS && self.report.is_none() {
            self.report = found;
        }
        has_changed
    }

    fn pace(&mut self, requeue: Option<Duration>, now: Instant) {
        let doublings = self.echo_runs.saturating_sub(FREE_RUNS);
        let delay = FIRST_DELAY.saturating_mul(2u32.saturating_pow(doublings));
        let delay = match (&self.report, requeue) {
            (None, _) => Duration::ZERO,
            (Some(_), Some(asked)) if !asked.is_zero() => delay.min(asked),
            (Some(_), _) => delay,
        };
        self.not_before = now + delay.min(LONGEST_DELAY);
        self.wakes.echo |= requeue == Some(Duration::ZERO);
    }
}

//! Adds up the time that pods have had on GPUs, and compares that with the operator's accounts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::books::{Books, Resident};
use super::facts::Account;
use super::room::amount;

/// The accounts count in whole seconds. That matters only where a pod does not state its times.
const RESOLUTION: Duration = Duration::from_secs(1);

/// What kept the operator from knowing of pods, as far as the accounts' stated resolution allows for it.
#[derive(Clone, Default)]
pub struct Outages {
    /// When each operator that followed a crash had read the cluster.
    pub takeovers: Vec<Instant>,
    /// When its watch of pods may have been behind.
    pub blind: Vec<Range<Instant>>,
    /// How far the API server's clock may be from the operator's.
    pub skew: Duration,
}

/// One pod's time on GPUs.
struct Spell {
    queue: String,
    /// Its namespace and its user.
    whose: [String; 2],
    /// The job and the attempt that it is a worker of, or else its own UID.
    attempt: (String, u64),
    has_crashed: bool,
    /// Whether it succeeded with nobody stopping it.
    has_finished: bool,
    gpus: f64,
    start: Instant,
    end: Option<Instant>,
    /// Its length, if its pod has stated that.
    stated: Option<Duration>,
    /// From when a new operator could not have told what it had: it, its node or its claim had gone, or it
    /// had ended with no container's exit on record.
    forgotten: Option<Instant>,
}

pub struct Ledger {
    /// One moment on both clocks.
    origin: (Instant, Duration),
    spells: BTreeMap<String, Spell>,
    /// By UID.
    accounts: BTreeMap<String, Account>,
    /// Each write: its queue, when it was seen, and up to when it has counted.
    writes: Vec<(String, Instant, Instant)>,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            origin: (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap()),
            spells: BTreeMap::new(),
            accounts: BTreeMap::new(),
            writes: Vec::new(),
        }
    }

    pub fn enter(&mut self, uid: String, account: Account, at: Instant) {
        let until = self.origin.0 + account.until.saturating_sub(self.origin.1);
        self.writes.push((account.queue.clone(), at, until));
        self.accounts.insert(uid, account);
    }

    /// The least and the most GPU-seconds that the accounts may have for a pod.
    fn bounds(&self, spell: &Spell, now: Instant, outages: &Outages) -> [f64; 2] {
        let (end, slack) = (spell.end.unwrap_or(now), RESOLUTION + outages.skew);
        let seen = |time: Instant| {
            let spells = outages.blind.iter();
            spells.fold(
                time,
                |time, it| if it.contains(&time) { it.end } else { time },
            )
        };
        let mut counted_until = None;
        if let Some(forgotten) = spell.forgotten {
            if let Some(takeover) = outages
                .takeovers
                .iter()
                .find(|it| forgotten <= **it + slack)
            {
                let before =
                    (self.writes.iter()).filter(|it| it.0 == spell.queue && it.1 <= *takeover);
                let until = before.map(|it| it.2).max().unwrap_or(spell.start);
                counted_until = Some(until).filter(|it| *it < end + slack);
            }
            if forgotten <= seen(spell.start) + slack {
                counted_until = Some(spell.start);
            }
        }
        let length = |end: Instant| end.saturating_duration_since(spell.start);
        let stated = |is_known: bool| spell.stated.filter(|_| is_known);
        let least = stated(counted_until.is_none() && seen(end) == end);
        let most = stated(seen(end) == end).unwrap_or(length(seen(end)) + slack);
        [
            least.unwrap_or(length(counted_until.unwrap_or(end).min(end)).saturating_sub(slack)),
            most,
        ]
        .map(|it| it.as_secs_f64() * spell.gpus)
    }
}

impl Books {
    /// Notes what has become of a pod, which the books already show.
    pub fn meter(&mut self, uid: &str) {
        let (now, resident) = (self.now, self.pods.get(uid));
        if let Some(it) = resident.filter(|it| it.pod.is_ours && it.bound.is_some())
            && !self.ledger.spells.contains_key(uid)
        {
            let worker = it.pod.worker.as_ref();
            let job = worker.and_then(|it| self.jobs.get(&it.job));
            let user = job.map_or(&it.pod.submitter, |it| &it.job.submitter);
            let spell = Spell {
                whose: [it.pod.namespace.clone(), user.clone()],
                attempt: worker.map_or((uid.into(), 0), |it| (it.job.clone(), it.attempt)),
                has_crashed: false,
                has_finished: false,
                queue: it.queue.clone().unwrap_or_else(|| "default".into()),
                gpus: amount(&self.charge(it), "gpu"),
                start: now,
                end: None,
                stated: None,
                forgotten: None,
            };
            self.ledger.spells.insert(uid.into(), spell);
        }
        let Some(spell) = self.ledger.spells.get_mut(uid) else {
            return;
        };
        let is_over = resident.is_none_or(|it| it.pod.has_ended);
        let deadline = resident
            .and_then(|it| Some(it.deleted? + it.pod.grace))
            .map(|it| it.max(now));
        if is_over && spell.end.is_none_or(|it| it > now) {
            spell.stated = resident.and_then(|it| it.pod.ran_for);
            spell.has_crashed = resident.is_some_and(|it| it.pod.has_crashed);
            spell.has_finished = resident.is_some_and(|it| {
                it.pod.succeeded == Some(true) && !it.pod.is_deleting && !it.pod.has_timed_out
            });
        }
        spell.end = [spell.end, is_over.then_some(now), deadline]
            .into_iter()
            .flatten()
            .min();
        let tells_all = |it: &Resident| it.pod.claims.is_empty() && it.pod.ran_for.is_some();
        if resident.is_none_or(|it| it.node_went || is_over && !tells_all(it)) {
            spell.forgotten.get_or_insert(now);
        }
    }

    /// Where the accounts of a queue, a namespace and a user differ from their pods by more than `outages` explain.
    pub fn judge_accounts(&self, outages: &Outages) -> Vec<String> {
        // For each figure: the least that it may be, what is booked, and the most.
        let mut all = BTreeMap::<_, [[f64; 3]; 3]>::new();
        let mut attempts = BTreeSet::new();
        for spell in self.ledger.spells.values().filter(|it| it.gpus > 0.0) {
            let [least, most] = self.ledger.bounds(spell, Instant::now(), outages);
            let [held, lost, starts] = all.entry((&spell.queue, &spell.whose)).or_default();
            (held[0], held[2]) = (held[0] + least, held[2] + most);
            lost[0] += least * f64::from(spell.has_crashed && least == most);
            lost[2] += most * f64::from(!spell.has_finished || least < most);
            starts[2] += f64::from(attempts.insert(&spell.attempt));
        }
        for account in self.ledger.accounts.values() {
            for (whose, booked) in &account.entries {
                let figures = all.entry((&account.queue, whose)).or_default();
                (figures.iter_mut().zip(booked)).for_each(|(it, more)| it[1] += more);
            }
        }
        let mut fouls = Vec::new();
        for (whose, figures) in all {
            tracing::info!("checker: least, booked and most of {whose:?} are {figures:.0?}");
            let names = ["GPU-seconds", "lost GPU-seconds", "starts"];
            for (name, [least, booked, most]) in names.into_iter().zip(figures) {
                // Each write is rounded to a millisecond.
                if booked < least - 0.1 || booked > most + 0.1 {
                    fouls.push(format!("the accounts of {whose:?} have {booked} {name}, and the pods {least} to {most}"));
                }
            }
        }
        let mut latest = BTreeMap::new();
        for (queue, _, until) in &self.ledger.writes {
            if latest
                .insert(queue, until)
                .is_some_and(|before| before >= until)
            {
                fouls.push(format!(
                    "an account of queue {queue} was written without going on"
                ));
            }
        }
        fouls
    }
}

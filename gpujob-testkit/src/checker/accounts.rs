//! Adds up the time that pods have had on GPUs, and compares that with the operator's accounts.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::books::Books;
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
    gpus: f64,
    start: Instant,
    end: Option<Instant>,
    /// Its length, if its pod has stated that.
    stated: Option<Duration>,
    /// From when a new operator could not have told what it had: it, its node or its claim had gone.
    forgotten: Option<Instant>,
}

pub struct Ledger {
    /// One moment on both clocks.
    origin: (Instant, Duration),
    spells: BTreeMap<String, Spell>,
    /// The GPU-seconds of each GpuAccount, by its UID, with its queue.
    accounts: BTreeMap<String, (String, f64)>,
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
        self.accounts
            .insert(uid, (account.queue, account.gpu_seconds));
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
            let spell = Spell {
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
        }
        spell.end = [spell.end, is_over.then_some(now), deadline]
            .into_iter()
            .flatten()
            .min();
        if resident.is_none_or(|it| it.node_went || is_over && !it.pod.claims.is_empty()) {
            spell.forgotten.get_or_insert(now);
        }
    }

    /// The queues whose accounts differ from their pods by more than `outages` explain.
    pub fn judge_accounts(&self, outages: &Outages) -> Vec<String> {
        let mut queues = BTreeMap::<&str, [f64; 3]>::new();
        for spell in self.ledger.spells.values() {
            let [least, most] = self.ledger.bounds(spell, Instant::now(), outages);
            let sums = queues.entry(&spell.queue).or_default();
            (sums[0], sums[2]) = (sums[0] + least, sums[2] + most);
        }
        for (queue, gpu_seconds) in self.ledger.accounts.values() {
            queues.entry(queue).or_default()[1] += gpu_seconds;
        }
        tracing::info!("checker: least, booked and most GPU-seconds are {queues:.0?}");
        let wrong = queues.iter().filter(|(_, [least, booked, most])| {
            // Each write is rounded to a millisecond.
            *booked < least - 0.1 || *booked > most + 0.1
        });
        let mut fouls = Vec::from_iter(wrong.map(|(queue, [least, booked, most])| {
            format!("the accounts of queue {queue} have {booked} GPU-seconds, and its pods {least} to {most}")
        }));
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

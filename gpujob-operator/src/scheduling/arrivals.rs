//! Passes new jobs to the scheduler in the order in which they were created.
//!
//! A job is ready once a dry run has shown what admission makes of its pods. Dry runs overlap, so
//! without this a younger job whose answer came first would take an older one's GPUs. Jobs are known
//! here by their time of submission, which no two share.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

/// How long a job holds up younger ones of its namespace while no dry run there is answered.
const OWN_NAMESPACE_WAIT: Duration = Duration::from_secs(2);

/// How long a job holds up those of other namespaces, however slow its own namespace's webhooks are.
const OTHER_NAMESPACE_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Arrivals<T> {
    /// Only those with a job that is expected or ready.
    namespaces: HashMap<String, Namespace<T>>,
    /// Expected jobs, and until when each holds up the other namespaces.
    recent: BTreeMap<Duration, Instant>,
}

struct Namespace<T> {
    /// Jobs whose dry run is not answered yet, and when each one's reconcile began.
    expected: BTreeMap<Duration, Option<Instant>>,
    ready: BTreeMap<Duration, T>,
    last_answer: Option<Instant>,
}

impl<T> Namespace<T> {
    /// When its oldest expected job is no longer waited for.
    fn deadline(&self) -> Option<Instant> {
        let begun = (*self.expected.values().next()?)?;
        Some(begun.max(self.last_answer.unwrap_or(begun)) + OWN_NAMESPACE_WAIT)
    }
}

impl<T> Arrivals<T> {
    pub fn new() -> Self {
        Self {
            namespaces: HashMap::new(),
            recent: BTreeMap::new(),
        }
    }

    pub fn expect(&mut self, namespace: &str, job: Duration) {
        let empty = Namespace {
            expected: BTreeMap::new(),
            ready: BTreeMap::new(),
            last_answer: None,
        };
        let namespace = self.namespaces.entry(namespace.into()).or_insert(empty);
        namespace.expected.insert(job, None);
        (self.recent).insert(job, Instant::now() + OTHER_NAMESPACE_WAIT);
    }

    /// Starts the wait for an expected job. Says whether it did.
    pub fn begin(&mut self, namespace: &str, job: Duration) -> bool {
        let namespace = self.namespaces.get_mut(namespace);
        let begun = namespace.and_then(|it| it.expected.get_mut(&job));
        let untimed = begun.filter(|begun| begun.is_none());
        untimed.map(|begun| *begun = Some(Instant::now())).is_some()
    }

    /// Takes a job out, and says whether it was expected or ready.
    pub fn remove(&mut self, namespace: &str, job: Duration) -> bool {
        self.recent.remove(&job);
        let namespace = self.namespaces.get_mut(namespace);
        namespace
            .is_some_and(|it| it.expected.remove(&job).is_some() | it.ready.remove(&job).is_some())
    }

    /// Keeps a job that has just been [removed](Self::remove) until no older one is expected.
    pub fn hold(&mut self, namespace: &str, job: Duration, value: T) {
        if let Some(namespace) = self.namespaces.get_mut(namespace) {
            namespace.last_answer = Some(Instant::now());
            namespace.ready.insert(job, value);
        }
    }

    /// The ready jobs that no older one holds up.
    pub fn take_due(&mut self, now: Instant) -> Vec<T> {
        while self
            .recent
            .values()
            .next()
            .is_some_and(|until| *until <= now)
        {
            self.recent.pop_first();
        }
        let (mut due, oldest) = (Vec::new(), self.recent.keys().next());
        self.namespaces.retain(|_, namespace| {
            while namespace.deadline().is_some_and(|deadline| deadline <= now) {
                namespace.expected.pop_first();
            }
            let first = namespace
                .expected
                .keys()
                .next()
                .into_iter()
                .chain(oldest)
                .min();
            while let Some(next) = namespace.ready.first_entry()
                && first.is_none_or(|first| next.key() < first)
            {
                due.push(next.remove_entry());
            }
            !namespace.expected.is_empty() || !namespace.ready.is_empty()
        });
        due.sort_unstable_by_key(|(job, _)| *job);
        due.into_iter().map(|(_, value)| value).collect()
    }

    /// When a job is next no longer waited for.
    pub fn deadline(&self) -> Option<Instant> {
        let own = self.namespaces.values().filter_map(Namespace::deadline);
        own.chain(self.recent.values().next().copied()).min()
    }

    /// The oldest and the youngest expected job.
    pub fn expected(&self) -> Option<(Duration, Duration)> {
        let keys = || self.namespaces.values().map(|it| it.expected.keys());
        let oldest = keys().filter_map(|mut jobs| jobs.next()).min()?;
        Some((
            *oldest,
            *keys().filter_map(|mut jobs| jobs.next_back()).max()?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn slow_answers_hold_up_their_own_namespace_and_others_only_briefly() {
        let (mut arrivals, job) = (Arrivals::new(), Duration::from_secs);
        let namespace = |number| if number == 9 { "quick" } else { "slow" };
        for number in 0..10 {
            arrivals.expect(namespace(number), job(number));
            arrivals.begin(namespace(number), job(number));
        }
        let mut answer = async |number| {
            assert!(arrivals.remove(namespace(number), job(number)));
            arrivals.hold(namespace(number), job(number), number);
            tokio::time::sleep(OTHER_NAMESPACE_WAIT * 3 / 4).await;
            arrivals.take_due(Instant::now())
        };
        assert_eq!(answer(9).await, [0; 0]);
        assert_eq!(answer(1).await, [9]);
        assert_eq!(answer(2).await, [0; 0]);
        assert_eq!(answer(0).await, [0, 1, 2]);
    }
}

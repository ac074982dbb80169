//! Leader election through a Lease, compatible with client-go's.
//!
//! No remote timestamp is ever compared with the local clock. A candidate counts from when it last
//! saw the record change; the leader counts from before it sent its last successful renewal.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube_client::Error;
use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::RunError;
use super::lane::Lane;
use crate::cache::Version;
use crate::client::Fence;
use crate::error::describe;
use crate::key::Key;
use crate::time::{after, jitter};
use crate::wire::{ResourceType, call};

/// The Lease through which replicas choose the one that runs controllers and leader-only tasks.
///
/// The operator's role needs `get`, `create` and `update` on `leases` in that namespace.
#[derive(Clone, Debug)]
#[must_use]
pub struct Election {
    pub(super) lease: Key,
    identity: String,
    duration: Duration,
    renew_deadline: Duration,
    retry: Duration,
}

impl Election {
    /// Competes for the Lease of this namespace and name, which is created if it is missing.
    pub fn new(namespace: &str, name: &str) -> Self {
        let host = hostname::get().unwrap_or_default();
        // Not from `fastrand`, which a program may have seeded alike in every replica.
        let unique = RandomState::new().hash_one(std::process::id());
        Self {
            lease: Key::new(namespace, name),
            identity: format!("{}_{unique:016x}", host.to_string_lossy()),
            duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry: Duration::from_secs(2),
        }
    }

    /// The name written in the Lease, in place of the host's name and a random number. No two
    /// running replicas may share it.
    pub fn identity(mut self, identity: impl Into<String>) -> Self {
        self.identity = identity.into();
        self
    }

    /// Others take over after seeing no renewal for `duration` (15 s by default). The leader stops
    /// writing `renew_deadline` after its last renewal (10 s), and renews every `retry` (2 s), or
    /// eight times as often while that fails.
    ///
    /// The manager refuses to run unless `duration > renew_deadline > 1.2 × retry`.
    pub fn timing(mut self, duration: Duration, renew_deadline: Duration, retry: Duration) -> Self {
        (self.duration, self.renew_deadline, self.retry) = (duration, renew_deadline, retry);
        self
    }

    pub(super) fn fault(&self) -> Option<String> {
        let ordered = self.duration > self.renew_deadline
            && self.renew_deadline.as_secs_f64() > 1.2 * self.retry.as_secs_f64()
            && !self.retry.is_zero();
        let fault = if !ordered {
            "its timing must have duration > renew deadline > 1.2 × retry > 0"
        } else if self.lease.namespace().is_none() || self.lease.name().is_empty() {
            "it needs a namespace and a name"
        } else if self.identity.is_empty() {
            "its identity must not be empty"
        } else {
            return None;
        };
        Some(format!("lease {}: {fault}", self.lease))
    }
}

pub(super) struct Elector<'a> {
    election: &'a Election,
    lane: &'a Lane,
    fence: &'a Fence,
    slow_renewals: Counter,
    /// The record as last seen, and since when it has looked so.
    seen: Option<(Lease, Instant)>,
    /// Until when this process may act as the leader.
    deadline: Instant,
    /// Whether the record has had a lower version than before. Watches would then stay silent until the
    /// server had passed the versions that they have seen.
    has_gone_back: bool,
}

impl<'a> Elector<'a> {
    pub fn new(election: &'a Election, lane: &'a Lane, fence: &'a Fence, slow: Counter) -> Self {
        Self {
            election,
            lane,
            fence,
            slow_renewals: slow,
            seen: None,
            deadline: Instant::now(),
            has_gone_back: false,
        }
    }

    /// Waits until it is time for a candidate's next attempt.
    pub async fn pause(&self) {
        sleep(jitter(self.election.retry, 1.2)).await;
    }

    /// Tries once to take or renew the lease. Returns whether this process now holds it.
    pub async fn attempt(&mut self) -> Result<bool, String> {
        let started = Instant::now();
        match self.claim().await {
            Ok(true) => {
                self.deadline = after(started, self.election.renew_deadline);
                self.fence.open_until(self.deadline);
                Ok(true)
            }
            Ok(false) => Ok(false),
            // Another candidate was quicker.
            Err(Error::Api(status)) if status.code == 409 => Ok(false),
            Err(error) => {
                let lease = &self.election.lease;
                let trouble = format!("cannot get or update lease {lease}: {}", describe(&error));
                tracing::warn!("{trouble}");
                Err(trouble)
            }
        }
    }

    /// The error with which to end, if the cluster has been restored from a backup.
    pub fn restored(&self) -> Option<RunError> {
        let lease = self.election.lease.clone();
        self.has_gone_back.then_some(RunError::Restored { lease })
    }

    /// Renews the lease, and returns when it is lost.
    pub async fn hold(&mut self) -> RunError {
        let mut has_failed = false;
        loop {
            let deadline = self.deadline;
            // An overloaded server refuses at random, so each further try helps.
            let pause = self.election.retry / if has_failed { 8 } else { 1 };
            let renewal = async {
                sleep(pause).await;
                // After a pause of the process both timers are due, and the term is over.
                Instant::now() < deadline
                    && (self.attempt().await.is_ok_and(|won| won) || self.is_ours())
            };
            if timeout_at(deadline, renewal).await != Ok(true) || self.has_gone_back {
                self.fence.close();
                let lease = self.election.lease.clone();
                return self.restored().unwrap_or(RunError::LeaseLost { lease });
            }
            has_failed = self.deadline == deadline;
        }
    }

    /// Lets a standby take over at once. All work must have stopped.
    pub async fn release(&mut self) {
        const ATTEMPTS: usize = 3;
        self.fence.close();
        for _ in 0..ATTEMPTS {
            // The holder is checked in the record just read, so a successor's lease is safe.
            let Ok(Some(mut lease)) = self.read().await else {
                return;
            };
            if !self.is_ours() {
                return;
            }
            let spec = lease.spec.get_or_insert_default();
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            match self.request(Method::PUT, Some(&lease)).await {
                Err(Error::Api(status)) if status.is_conflict() => {}
                _ => return,
            }
        }
    }

    fn holder(&self) -> &str {
        let spec = self
            .seen
            .as_ref()
            .and_then(|(lease, _)| lease.spec.as_ref());
        spec.and_then(|spec| spec.holder_identity.as_deref())
            .unwrap_or_default()
    }

    fn is_ours(&self) -> bool {
        self.holder() == self.election.identity
    }

    /// Whether another process may still believe that it leads.
    fn is_taken(&self) -> bool {
        let Some((lease, since)) = &self.seen else {
            return false;
        };
        let seconds = lease.spec.as_ref().and_then(|it| it.lease_duration_seconds);
        let stated = seconds.and_then(|seconds| u64::try_from(seconds).ok());
        let duration = stated.map_or(self.election.duration, Duration::from_secs);
        !self.is_ours() && !self.holder().is_empty() && since.elapsed() < duration
    }

    async fn claim(&mut self) -> Result<bool, Error> {
        if let Some((lease, _)) = self.seen.as_ref().filter(|_| self.is_ours()) {
            let renewed = self.claimed(lease.clone());
            if self.request(Method::PUT, Some(&renewed)).await.is_ok() {
                return Ok(true);
            }
            self.slow_renewals.inc();
        }
        let current = self.read().await?;
        // Deleting the Lease does not stop its holder, so even then its term is waited out.
        if self.is_taken() || self.has_gone_back {
            return Ok(false);
        }
        let method = if current.is_some() {
            Method::PUT
        } else {
            Method::POST
        };
        let lease = self.claimed(current.unwrap_or_default());
        self.request(method, Some(&lease)).await?;
        Ok(true)
    }

    fn claimed(&self, mut lease: Lease) -> Lease {
        let Election {
            identity, duration, ..
        } = self.election;
        let now = Some(MicroTime(Timestamp::now()));
        let transitions = lease
            .spec
            .as_ref()
            .map(|it| it.lease_transitions.unwrap_or(0));
        let spec: &mut LeaseSpec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(identity) {
            spec.holder_identity = Some(identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(duration.as_secs_f64().ceil() as i32);
        lease.metadata.name = Some(self.election.lease.name().to_owned());
        lease
    }

    async fn read(&mut self) -> Result<Option<Lease>, Error> {
        match self.request(Method::GET, None).await {
            Err(Error::Api(status)) if status.is_not_found() => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Sends one request with a deadline of its own, and notes the record that comes back.
    async fn request(&mut self, method: Method, body: Option<&Lease>) -> Result<Lease, Error> {
        let leases = ResourceType::of::<Lease>();
        let path = match method {
            Method::POST => leases.collection_path(self.election.lease.namespace()),
            _ => leases.object_path(&self.election.lease),
        };
        let limit = (self.election.renew_deadline / 2).max(Duration::from_secs(1));
        let answer = call(
            &self.lane.client,
            method,
            &path,
            body.map(|it| ("application/json", it)),
        );
        let silence = |_| Error::Service(format!("no answer within {limit:?}").into());
        let answer = self.lane.carry(async { timeout(limit, answer).await });
        let lease: Lease = answer.await.map_err(silence)??;
        let version = |it: &Lease| {
            Version::parse(it.metadata.resource_version.as_deref().unwrap_or_default())
        };
        if let Some((seen, _)) = &self.seen {
            let (before, now) = (version(seen), version(&lease));
            self.has_gone_back |= before != now && before.reaches(&now);
        }
        let unchanged = self.seen.take().filter(|(seen, _)| seen.spec == lease.spec);
        let since = unchanged.map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((lease.clone(), since));
        Ok(lease)
    }
}

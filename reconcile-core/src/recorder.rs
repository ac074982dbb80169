//! Records Kubernetes Events in the background, merging repeats and limiting floods.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube_client::{Client, Resource};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;

use crate::error::describe;
use crate::names::{dns_label, is_qualified_name};
use crate::queue::{Backoff, Queue, TokenBucket};
use crate::wire::{MERGE_PATCH, call};

/// How long an object's events are remembered after its last one.
const MEMORY: Duration = Duration::from_secs(600);
/// After this many messages with one reason, further ones share a place in the history.
const MAX_MESSAGES: usize = 10;
const BURST: u32 = 25;
const INTERVAL: Duration = Duration::from_secs(300);
const MAX_QUEUED: usize = 1000;
const MAX_OBJECTS: usize = 4096;
const LONGEST_MESSAGE: usize = 1024;
const LONGEST_REASON: usize = 128;
const ATTEMPTS: u32 = 5;

/// An Event's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// Something expected happened.
    Normal,
    /// Something went wrong.
    Warning,
}

/// Records the Events that `kubectl describe` shows. Clones share one backlog.
///
/// Recording never waits and never fails. A repeat raises the count of its Event; after ten
/// different messages with one reason, of further ones that wait together only the newest is sent. An object
/// gets 25 writes at once and then one every five minutes, and at most 1,000 Events wait to be
/// sent. What exceeds that is counted in `reconcile_core_dropped_events_total`.
///
/// The operator's role needs `create` and `patch` on `events` in the group `events.k8s.io`.
#[derive(Clone)]
pub struct Recorder(Arc<Inner>);

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recorder")
            .field("component", &self.0.component)
            .finish_non_exhaustive()
    }
}

struct Inner {
    component: String,
    /// The host's name, which in a cluster is the pod's.
    instance: String,
    /// Every call, if it is [detached](Recorder::detached).
    recorded: Option<Mutex<Vec<String>>>,
    /// By the object's kind, namespace, name and UID.
    objects: Mutex<HashMap<Arc<str>, History>>,
    /// Each series that has something unsent, as its object and its place in the history.
    unsent: Queue<(Arc<str>, usize)>,
    dropped: Counter,
}

struct History {
    object: ObjectReference,
    series: Vec<Series>,
    allowance: TokenBucket,
    last_used: Instant,
}

/// One Event object.
#[derive(Clone)]
struct Series {
    name: String,
    severity: &'static str,
    reason: String,
    message: String,
    count: i32,
    first: MicroTime,
    last: MicroTime,
    /// Whether the server may have it.
    stored: bool,
    queued: bool,
}

impl Recorder {
    pub(crate) fn new(component: &str, dropped: Counter) -> Self {
        Self::with(component, dropped, None)
    }

    /// A recorder for unit tests, which sends nothing and keeps what it is [told](Self::recorded).
    pub fn detached() -> Self {
        Self::with("tests", Counter::default(), Some(Mutex::default()))
    }

    /// What a [detached](Self::detached) recorder has been told, in order, each as
    /// `Warning NoName spec.name is empty`. A manager's recorder keeps nothing.
    pub fn recorded(&self) -> Vec<String> {
        (self.0.recorded.as_ref()).map_or(Vec::new(), |all| all.lock().clone())
    }

    fn with(component: &str, dropped: Counter, recorded: Option<Mutex<Vec<String>>>) -> Self {
        let host = hostname::get().unwrap_or_default();
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
        Self(Arc::new(Inner {
            component: controller_name(component),
            instance: dns_label(&host.to_string_lossy(), "unknown"),
            recorded,
            objects: Mutex::default(),
            unsent: Queue::new().rate_limiter(backoff),
            dropped,
        }))
    }

    /// Records that something expected happened to `object`. `reason` is one word in CamelCase.
    pub fn normal(&self, object: &impl Resource<DynamicType = ()>, reason: &str, message: &str) {
        self.record(object.object_ref(&()), Severity::Normal, reason, message);
    }

    /// Records that something went wrong with `object`.
    pub fn warning(&self, object: &impl Resource<DynamicType = ()>, reason: &str, message: &str) {
        self.record(object.object_ref(&()), Severity::Warning, reason, message);
    }

    /// Records an Event on an object of which there is only a reference, as for a projection.
    pub fn record(&self, object: ObjectReference, severity: Severity, reason: &str, message: &str) {
        let severity = match severity {
            Severity::Normal => "Normal",
            Severity::Warning => "Warning",
        };
        if let Some(recorded) = &self.0.recorded {
            return recorded
                .lock()
                .push(format!("{severity} {reason} {message}"));
        }
        let reason = if reason.is_empty() { severity } else { reason };
        let reason = &reason[..reason.floor_char_boundary(LONGEST_REASON)];
        let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        let id = [&object.kind, &object.namespace, &object.name, &object.uid];
        let id: Arc<str> = id
            .map(|part| part.as_deref().unwrap_or_default())
            .join("/")
            .into();
        let backlog_is_full = self.0.unsent.depth() >= MAX_QUEUED;

        let mut objects = self.0.objects.lock();
        if objects.len() >= MAX_OBJECTS && !objects.contains_key(&id) {
            objects.retain(|_, history| history.is_busy());
        }
        if objects.len() >= MAX_OBJECTS && !objects.contains_key(&id) {
            self.0.dropped.inc();
            return;
        }
        let history = objects.entry(id.clone()).or_insert_with(|| History {
            object,
            series: Vec::new(),
            allowance: TokenBucket::new(INTERVAL, BURST),
            last_used: Instant::now(),
        });
        let place = history.count(severity, reason, message);
        let series = &mut history.series[place];
        if series.queued {
            return;
        }
        if backlog_is_full || !history.allowance.try_take() {
            self.0.dropped.inc();
            return;
        }
        series.queued = true;
        self.0.unsent.add((id, place));
    }

    /// Forgets the objects that have been quiet for a while.
    pub(crate) fn sweep(&self) {
        let recent = |history: &History| history.last_used.elapsed() < MEMORY;
        let mut objects = self.0.objects.lock();
        objects.retain(|_, history| history.is_busy() || recent(history));
    }

    /// Waits until what has been recorded is sent. Nothing recorded afterwards is.
    pub(crate) async fn flush(&self) {
        self.0.unsent.drain().await;
    }

    pub(crate) async fn send_all(self, client: Client) {
        while let Some(guard) = self.0.unsent.get().await {
            let (id, place) = guard.key();
            let with_series = |change: &dyn Fn(&mut Series)| {
                let mut objects = self.0.objects.lock();
                let history = objects.get_mut(id)?;
                let series = history.series.get_mut(*place)?;
                let before = series.clone();
                change(series);
                Some((history.object.clone(), before))
            };
            let Some((object, series)) = with_series(&|it| (it.queued, it.stored) = (false, true))
            else {
                continue;
            };
            let Err(error) = self.send(&client, &object, &series).await else {
                continue;
            };
            let refused =
                matches!(&error, kube_client::Error::Api(it) if it.code < 500 && it.code != 429);
            if refused || guard.failures() + 1 >= ATTEMPTS {
                self.0.dropped.inc();
                tracing::warn!(object = %id, "cannot record an Event: {}", describe(&error));
            } else {
                with_series(&|it| it.queued = true);
                guard.retry();
            }
        }
    }

    async fn send(
        &self,
        client: &Client,
        object: &ObjectReference,
        series: &Series,
    ) -> Result<IgnoredAny, kube_client::Error> {
        let namespace = object.namespace.as_deref().unwrap_or("default");
        let events = format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events");
        let repeats = (series.count > 1)
            .then(|| json!({"count": series.count, "lastObservedTime": series.last}));
        if series.stored {
            let patch = json!({"series": repeats});
            let path = format!("{events}/{}", series.name);
            match call(client, Method::PATCH, &path, Some((MERGE_PATCH, &patch))).await {
                // It has expired, or the create never arrived.
                Err(kube_client::Error::Api(status)) if status.is_not_found() => {}
                answer => return answer,
            }
        }
        let event = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": series.name, "namespace": namespace},
            "regarding": object,
            "type": series.severity,
            "reason": series.reason,
            "action": series.reason,
            "note": series.message,
            "eventTime": series.first,
            "series": repeats,
            "reportingController": self.0.component,
            "reportingInstance": self.0.instance,
        });
        call(
            client,
            Method::POST,
            &events,
            Some(("application/json", &event)),
        )
        .await
    }
}

impl History {
    fn is_busy(&self) -> bool {
        self.series.iter().any(|series| series.queued)
    }

    /// Counts one occurrence, and returns the place of its series.
    fn count(&mut self, severity: &'static str, reason: &str, message: &str) -> usize {
        self.last_used = Instant::now();
        let now = MicroTime(Timestamp::now());
        let similar = self.series.iter().enumerate();
        let mut similar = similar.filter(|(_, it)| it.severity == severity && it.reason == reason);
        let same = similar
            .clone()
            .find(|(_, series)| series.message == message);
        let known = same
            .or_else(|| similar.nth(MAX_MESSAGES))
            .map(|(place, _)| place);
        let place = known.unwrap_or_else(|| {
            self.series.push(Series {
                name: event_name(self.object.name.as_deref().unwrap_or_default()),
                severity,
                reason: reason.to_owned(),
                message: String::new(),
                count: 0,
                first: now.clone(),
                last: now.clone(),
                stored: false,
                queued: false,
            });
            self.series.len() - 1
        });
        let series = &mut self.series[place];
        // The server lets no note change, so another message takes another Event.
        if series.stored && series.message != message {
            series.name = event_name(self.object.name.as_deref().unwrap_or_default());
            (series.count, series.stored, series.first) = (0, false, now.clone());
        }
        series.count = series.count.saturating_add(1);
        series.last = now;
        message.clone_into(&mut series.message);
        place
    }
}

/// A unique name that is valid even if the object's own, such as `system:node`, would not be.
fn event_name(object: &str) -> String {
    format!("{}.{:016x}", dns_label(object, "event"), fastrand::u64(..))
}

/// The server takes only what could be a label's key.
fn controller_name(component: &str) -> String {
    match is_qualified_name(component) {
        true => component.to_owned(),
        false => dns_label(component, "operator"),
    }
}

//! The manager's metrics, under controller-runtime's names so that its dashboards work.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use tokio::time::Instant;

use crate::controller::{Brake, Shares};
use crate::informer::Untyped;
use crate::key::Key;
use crate::queue::Queue;

/// How many hot loops of one controller get a series each.
const MAX_HOT_LOOPS: usize = 20;

pub(crate) type Labels = Vec<(&'static str, String)>;

pub(crate) const SECONDS: [f64; 16] = [
    1e-5, 1e-4, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0, 600.0,
];

/// Gauges are worked out when they are scraped, so reconciles pay nothing for them.
#[derive(Default)]
pub(crate) struct Metrics {
    pub controllers: Mutex<Vec<Arc<ControllerMetrics>>>,
    pub informers: Mutex<Vec<Arc<Untyped>>>,
    pub leading: Family<Labels, Gauge>,
    pub slow_renewals: Family<Labels, Counter>,
    pub dropped_events: Counter,
    requests: Family<Labels, Counter>,
}

pub(crate) struct ControllerMetrics {
    pub name: String,
    queue: Queue<Key>,
    brake: Arc<Brake>,
    shares: Option<Arc<Mutex<Shares>>>,
    workers: Vec<Mutex<Worker>>,
    pub successes: Counter,
    pub requeues: Counter,
    pub delayed_requeues: Counter,
    pub errors: Counter,
    pub terminal_errors: Counter,
    pub panics: Counter,
    pub timeouts: Counter,
    pub retries: Counter,
    pub braked: Counter,
    pub stuck_finalizers: Gauge,
}

/// Each worker keeps its own, so that timing a reconcile touches nothing that another thread does.
#[derive(Default)]
struct Worker {
    busy_since: Option<Instant>,
    waits: Timings,
    durations: Timings,
}

/// A histogram over `SECONDS` that can be summed, which prometheus-client's own cannot.
#[derive(Clone, Copy, Debug, Default)]
struct Timings {
    sum: f64,
    /// The last is for what exceeds every bound.
    counts: [u64; SECONDS.len() + 1],
}

impl Timings {
    fn observe(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        self.sum += seconds;
        self.counts[SECONDS.partition_point(|bound| *bound < seconds)] += 1;
    }
}

impl EncodeMetric for Timings {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let buckets: Vec<_> = SECONDS
            .into_iter()
            .chain([f64::MAX])
            .zip(self.counts)
            .collect();
        encoder.encode_histogram::<NoLabelSet>(self.sum, self.counts.iter().sum(), &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

impl ControllerMetrics {
    pub fn new(
        name: &str,
        queue: Queue<Key>,
        brake: Arc<Brake>,
        shares: Option<Arc<Mutex<Shares>>>,
        workers: usize,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            queue,
            brake,
            shares,
            workers: (0..workers).map(|_| Mutex::default()).collect(),
            successes: Counter::default(),
            requeues: Counter::default(),
            delayed_requeues: Counter::default(),
            errors: Counter::default(),
            terminal_errors: Counter::default(),
            panics: Counter::default(),
            timeouts: Counter::default(),
            retries: Counter::default(),
            braked: Counter::default(),
            stuck_finalizers: Gauge::default(),
        })
    }

    pub fn concurrency(&self) -> usize {
        self.workers.len()
    }

    /// How many keys wait, by priority: in the queue, or for their namespace's share.
    fn depths(&self) -> [usize; 3] {
        let queued = self.queue.measure().0;
        let backlog = self.shares.as_ref().map_or([0; 3], |it| it.lock().depths());
        std::array::from_fn(|lane| queued[lane] + backlog[lane])
    }

    pub fn started(&self, worker: usize, now: Instant, waited: Duration) {
        let mut worker = self.workers[worker].lock();
        worker.busy_since = Some(now);
        worker.waits.observe(waited);
    }

    pub fn finished(&self, worker: usize, took: Duration) {
        let mut worker = self.workers[worker].lock();
        worker.busy_since = None;
        worker.durations.observe(took);
    }

    fn timings(&self, which: fn(&Worker) -> Timings) -> Timings {
        let mut total = Timings::default();
        for timings in self.workers.iter().map(|worker| which(&worker.lock())) {
            total.sum += timings.sum;
            total.counts = std::array::from_fn(|at| total.counts[at] + timings.counts[at]);
        }
        total
    }

    /// How long each running reconcile has taken so far.
    fn running(&self) -> impl Iterator<Item = f64> {
        let since = self.workers.iter().filter_map(|it| it.lock().busy_since);
        since.map(|since| since.elapsed().as_secs_f64())
    }
}

impl Metrics {
    pub fn count_request(&self, method: &Method, status: Option<StatusCode>) {
        let code = status.as_ref().map_or("<error>", StatusCode::as_str);
        let labels = vec![("code", code.to_owned()), ("method", method.to_string())];
        self.requests.get_or_create(&labels).inc();
    }
}

/// One controller's samples of a metric, each with a further label if it has several.
type Samples = Vec<(Option<(&'static str, &'static str)>, Box<dyn EncodeMetric>)>;
/// A metric's name, type and help, and how to read it.
type Definition = (
    &'static str,
    MetricType,
    &'static str,
    fn(&ControllerMetrics) -> Samples,
);

fn one(metric: impl EncodeMetric + 'static) -> Samples {
    vec![(None, Box::new(metric))]
}

fn each<M: EncodeMetric + 'static>(
    label: &'static str,
    metrics: impl IntoIterator<Item = (&'static str, M)>,
) -> Samples {
    let sample = |(value, metric)| (Some((label, value)), Box::new(metric) as _);
    metrics.into_iter().map(sample).collect()
}

#[rustfmt::skip]
const PER_CONTROLLER: [Definition; 17] = {
    use MetricType::{Counter, Gauge, Histogram};
    [
        ("controller_runtime_reconcile", Counter, "Reconciles, by result", |it| each("result", [
            ("success", it.successes.clone()),
            ("error", it.errors.clone()),
            ("requeue", it.requeues.clone()),
            ("requeue_after", it.delayed_requeues.clone()),
        ])),
        ("controller_runtime_reconcile_errors", Counter, "Reconciles that failed",
            |it| one(it.errors.clone())),
        ("controller_runtime_terminal_reconcile_errors", Counter, "Failures that are not retried",
            |it| one(it.terminal_errors.clone())),
        ("controller_runtime_reconcile_panics", Counter, "Reconciles that panicked",
            |it| one(it.panics.clone())),
        ("controller_runtime_reconcile_timeouts", Counter, "Reconciles that ran out of time",
            |it| one(it.timeouts.clone())),
        ("controller_runtime_reconcile_time_seconds", Histogram, "How long reconciles take",
            |it| one(it.timings(|worker| worker.durations))),
        ("controller_runtime_max_concurrent_reconciles", Gauge, "How many reconciles may run at once",
            |it| one(ConstGauge::new(it.concurrency() as i64))),
        ("controller_runtime_active_workers", Gauge, "Reconciles that are running",
            |it| one(ConstGauge::new(it.running().count() as i64))),
        ("workqueue_depth", Gauge, "Keys that wait for a worker", |it| {
            let depths = it.depths().map(|depth| ConstGauge::new(depth as i64));
            each("priority", ["-100", "0", "100"].into_iter().zip(depths))
        }),
        ("workqueue_adds", Counter, "Keys that became ready to run",
            |it| one(ConstCounter::new(it.queue.measure().1))),
        ("workqueue_queue_duration_seconds", Histogram, "How long keys wait for a worker",
            |it| one(it.timings(|worker| worker.waits))),
        ("workqueue_work_duration_seconds", Histogram, "How long workers hold keys",
            |it| one(it.timings(|worker| worker.durations))),
        ("workqueue_unfinished_work_seconds", Gauge, "The summed age of the running reconciles",
            |it| one(ConstGauge::new(it.running().fold(0.0, |sum, age| sum + age)))),
        ("workqueue_longest_running_processor_seconds", Gauge, "The age of the oldest running reconcile",
            |it| one(ConstGauge::new(it.running().fold(0.0, f64::max)))),
        ("workqueue_retries", Counter, "Keys queued again after a failure",
            |it| one(it.retries.clone())),
        ("reconcile_core_braked_reconciles", Counter, "Reconciles put off because they wake themselves",
            |it| one(it.braked.clone())),
        ("reconcile_core_stuck_finalizers", Gauge, "Objects that take too long to be finalized",
            |it| one(it.stuck_finalizers.clone())),
    ]
};

/// Puts a manager's metrics in a registry.
pub(crate) struct Scraper(pub Arc<Metrics>);

impl fmt::Debug for Scraper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scraper")
    }
}

impl Collector for Scraper {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let metrics = &self.0;
        let controllers = metrics.controllers.lock();
        for (name, kind, help, read) in PER_CONTROLLER {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for controller in controllers.iter() {
                for (extra, metric) in read(controller) {
                    let mut labels = vec![("controller", controller.name.as_str())];
                    labels.extend(
                        name.starts_with("workqueue")
                            .then_some(("name", &*controller.name)),
                    );
                    labels.extend(extra);
                    metric.encode(family.encode_family(&labels)?)?;
                }
            }
        }

        let [cached, quarantined, hot] = [(); 3].map(|()| Family::<Labels, Gauge>::default());
        for controller in controllers.iter() {
            for (key, found) in controller.brake.hot_loops().into_iter().take(MAX_HOT_LOOPS) {
                let labels = vec![
                    ("controller", controller.name.clone()),
                    ("key", key.to_string()),
                    ("resource", found.resource.to_string()),
                    ("object", found.object.to_string()),
                    ("field", found.field),
                ];
                hot.get_or_create(&labels).set(1);
            }
        }
        for informer in metrics.informers.lock().iter() {
            let labels = vec![("resource", informer.resource.to_string())];
            let sizes = informer
                .cache
                .read(|it| [it.entries().len(), it.quarantine().len()]);
            for (family, size) in [&cached, &quarantined].into_iter().zip(sizes) {
                family.get_or_create(&labels).inc_by(size as i64);
            }
        }
        #[rustfmt::skip]
        let others: [(&str, &str, &dyn EncodeMetric); 7] = [
            ("leader_election_master_status", "1 while this replica leads", &metrics.leading),
            ("leader_election_slowpath", "Renewals that had to read the lease", &metrics.slow_renewals),
            ("rest_client_requests", "Requests to the API server", &metrics.requests),
            ("reconcile_core_cached_objects", "Objects in the informers", &cached),
            ("reconcile_core_quarantined_objects", "Objects that do not decode", &quarantined),
            ("reconcile_core_hot_loop", "1 while a key's reconciles keep changing this field", &hot),
            ("reconcile_core_dropped_events", "Events that were not recorded", &metrics.dropped_events),
        ];
        others.into_iter().try_for_each(|(name, help, metric)| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        })
    }
}

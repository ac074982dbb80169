//! The metrics as they are served. Only the leader has any, so that replicas can be summed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use gpu_scheduler::workloads::job::dependencies;
use gpu_scheduler::{GpuStock, QueueReport};
use gpu_types::cluster::Quantity;
use gpu_types::{GpuJob, GpuQueue, GpuQueueSpec};
use kube::ResourceExt;
use reconcile_core::prometheus_client::collector::Collector;
use reconcile_core::prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use reconcile_core::prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use reconcile_core::prometheus_client::metrics::counter::ConstCounter;
use reconcile_core::prometheus_client::metrics::gauge::ConstGauge;

use crate::scheduling::{SharedScheduler, State};
use crate::telemetry::{self, Telemetry, UNKNOWN_QUEUE};
use crate::{caches::Caches, clock};

const BILLION: f64 = 1e9;

/// Metrics that are read from one `T` each: a name, a help text, and how to read the value.
type Table<T, const N: usize> = [(&'static str, &'static str, T); N];
type Quota = BTreeMap<String, k8s_openapi::apimachinery::pkg::api::resource::Quantity>;
/// A queue, a kind and a state.
type GroupLabels = (Option<Arc<str>>, [&'static str; 2]);
type Amounts = BTreeMap<String, u128>;

#[rustfmt::skip]
const CARDS: Table<fn(&GpuStock) -> f64, 4> = [
    ("gpujob_cards", "Physical cards", |it| it.cards as f64),
    ("gpujob_cards_allocated", "Cards that placements and any scheduler's pods take",
        |it| it.allocated_thousandths as f64 / 1000.0),
    ("gpujob_cards_free", "Whole cards that are free on nodes that take pods", |it| it.free as f64),
    ("gpujob_cards_fragmented", "Free whole cards on partly used nodes", |it| it.fragmented as f64),
];

#[rustfmt::skip]
const QUEUE_AMOUNTS: Table<fn(&QueueReport) -> &Amounts, 3> = [
    ("gpujob_queue_usage", "What a queue and its children use", |it| &it.usage),
    ("gpujob_queue_borrowed", "Usage beyond the guarantee", |it| &it.borrowed),
    ("gpujob_queue_fair_share", "What a queue is due now", |it| &it.fair_share),
];

#[rustfmt::skip]
const QUEUE_COUNTS: Table<fn(&QueueReport) -> usize, 2> = [
    ("gpujob_queue_running_jobs", "Placed gangs of a queue and its children", |it| it.running),
    ("gpujob_queue_problems", "Problems that a queue's status reports", |it| it.problems.len()),
];

/// What a scrape copies from the scheduler, so that it holds the lock only briefly.
struct Figures {
    stock: BTreeMap<String, GpuStock>,
    queues: BTreeMap<String, QueueReport>,
    /// By queue, with what it is guaranteed by type and by class.
    guaranteed_gpus: Amounts,
    /// How many gangs wait, by queue and reason.
    waiting: BTreeMap<(Option<Arc<str>>, &'static str), u64>,
    /// The groups of other pods, by their labels: how many, and their longest wait.
    groups: BTreeMap<GroupLabels, (u64, Duration)>,
}

impl Figures {
    /// A scrape decides nothing, so the waiting gangs are those of the last decision.
    fn of(state: &mut State, queues: &[String]) -> Self {
        let mut waiting = BTreeMap::new();
        for (id, reason) in state.waiting() {
            let key = (state.scheduler().queue_of(id), reason.kind().as_str());
            *waiting.entry(key).or_default() += 1;
        }
        let (mut groups, now) = (BTreeMap::<_, (u64, Duration)>::new(), clock::now());
        for (id, facts) in state.groups() {
            let phase = facts.waiting_since.map_or("running", |_| "waiting");
            let (count, longest) = groups
                .entry((state.scheduler().queue_of(id), [facts.kind, phase]))
                .or_default();
            *count += 1;
            *longest = now
                .saturating_sub(facts.waiting_since.unwrap_or(now))
                .max(*longest);
        }
        let scheduler = state.scheduler_for_reports();
        let report = |name: &String| Some((name.clone(), scheduler.queue_report(name)?));
        Self {
            queues: queues.iter().filter_map(report).collect(),
            guaranteed_gpus: scheduler.guarantees("gpu"),
            stock: scheduler.stock(),
            waiting,
            groups,
        }
    }
}

pub(crate) struct Metrics {
    pub caches: Arc<Caches>,
    pub telemetry: Arc<Telemetry>,
    /// Weak, since the manager's registry can outlive the operator.
    pub scheduler: Weak<SharedScheduler>,
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let queues = self.caches.queues.list();
        let mut names: Vec<_> = queues.iter().map(|queue| queue.name_any()).collect();
        names.push(GpuQueue::DEFAULT.into());
        names.sort_unstable();
        names.dedup();
        let scheduler = self.scheduler.upgrade();
        let Some(figures) = scheduler.and_then(|it| it.try_with(|it| Figures::of(it, &names)))
        else {
            return Ok(());
        };
        let mut page = Page(encoder);
        for (name, help, read) in CARDS {
            let samples = figures.stock.iter();
            page.gauge(
                (name, help),
                samples.map(|(of, it)| ([("type", &**of)], read(it))),
            )?;
        }
        page.queues(&figures, &queues)?;
        page.waiting(&self.telemetry, &figures)?;
        page.other_gangs(&self.telemetry, &figures)?;
        page.longest_waits(&self.caches.jobs.list(), &figures, &names)?;
        page.counters(&self.telemetry, &names)
    }
}

/// Writes families of series, with their labels' values escaped.
pub(crate) struct Page<'a>(pub DescriptorEncoder<'a>);

type Labels<'a, const N: usize> = [(&'static str, &'a str); N];

impl Page<'_> {
    pub fn family<'l, const N: usize>(
        &mut self,
        (name, help): (&str, &str),
        kind: MetricType,
        samples: impl IntoIterator<Item = (Labels<'l, N>, impl EncodeMetric)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        samples.into_iter().try_for_each(|(labels, metric)| {
            // The encoder escapes nothing, and a quota's key is an administrator's text.
            let escaped = |value: &str| {
                let value = value.replace('\\', r"\\");
                value.replace('"', "\\\"").replace('\n', r"\n")
            };
            let labels = labels.map(|(key, value)| (key, escaped(value)));
            metric.encode(family.encode_family(&labels)?)
        })
    }

    pub fn gauge<'l, const N: usize>(
        &mut self,
        about: (&str, &str),
        samples: impl IntoIterator<Item = (Labels<'l, N>, f64)>,
    ) -> fmt::Result {
        let samples = samples
            .into_iter()
            .map(|(labels, value)| (labels, ConstGauge::new(value)));
        self.family(about, Gauge, samples)
    }

    fn counter<'l>(
        &mut self,
        about: (&str, &str),
        samples: impl Iterator<Item = (Labels<'l, 2>, u64)>,
    ) -> fmt::Result {
        let samples = samples.map(|(labels, n)| (labels, ConstCounter::new(n)));
        self.family(about, Counter, samples)
    }

    fn queues(&mut self, figures: &Figures, queues: &[Arc<GpuQueue>]) -> fmt::Result {
        let reports = &figures.queues;
        let sample = |queue, key, billionths: u128| {
            let labels = [("queue", queue), ("resource", key)];
            (labels, billionths as f64 / BILLION)
        };
        for (name, help, read) in QUEUE_AMOUNTS {
            let samples = reports.iter().flat_map(|(queue, report)| {
                let zero = (!read(report).contains_key("gpu")).then_some(("gpu", 0));
                let all = read(report).iter().map(|(key, n)| (&**key, *n)).chain(zero);
                all.map(move |(key, n)| sample(&**queue, key, n))
            });
            self.gauge((name, help), samples)?;
        }
        let stated = |read: fn(&GpuQueueSpec) -> &Quota| {
            queues.iter().flat_map(move |queue| {
                let name = queue.metadata.name.as_deref().unwrap_or_default();
                read(&queue.spec).iter().filter_map(move |(key, amount)| {
                    let amount: Quantity = amount.0.parse().ok()?;
                    Some(sample(name, key, amount.billionths()))
                })
            })
        };
        let of_cards =
            (figures.guaranteed_gpus.iter()).map(|(queue, it)| sample(queue, "gpu", *it));
        let guarantees = BTreeMap::from_iter(stated(|it| &it.guarantee).chain(of_cards));
        self.gauge(
            ("gpujob_queue_guarantee", "A queue's guarantee"),
            guarantees,
        )?;
        self.gauge(
            ("gpujob_queue_limit", "A queue's limit"),
            stated(|it| &it.limit),
        )?;
        for (name, help, read) in QUEUE_COUNTS {
            let samples = (reports.iter()).map(|(of, it)| ([("queue", &**of)], read(it) as f64));
            self.gauge((name, help), samples)?;
        }
        Ok(())
    }

    fn waiting(&mut self, telemetry: &Telemetry, figures: &Figures) -> fmt::Result {
        let mut waiting = BTreeMap::<_, f64>::new();
        for ((queue, reason), count) in &figures.waiting {
            let queue = telemetry.label(queue.as_deref());
            let labels = [("queue", queue), ("reason", reason)];
            *waiting.entry(labels).or_default() += *count as f64;
        }
        self.gauge(("gpujob_waiting_jobs", "Gangs that wait"), waiting)
    }

    fn other_gangs(&mut self, telemetry: &Telemetry, figures: &Figures) -> fmt::Result {
        let mut gangs = BTreeMap::<_, f64>::new();
        for ((queue, [kind, state]), (count, _)) in &figures.groups {
            let labels = [
                ("queue", telemetry.label(queue.as_deref())),
                ("kind", kind),
                ("state", state),
            ];
            *gangs.entry(labels).or_default() += *count as f64;
        }
        self.gauge(
            (
                "gpujob_other_gangs",
                "Gangs and lone pods that are no GpuJob's",
            ),
            gangs,
        )
    }

    fn longest_waits(
        &mut self,
        jobs: &[Arc<GpuJob>],
        figures: &Figures,
        queues: &[String],
    ) -> fmt::Result {
        let mut longest: BTreeMap<_, f64> = queues.iter().map(|it| (&**it, 0.0)).collect();
        for job in jobs
            .iter()
            .filter(|job| !job.spec.suspend && job.spec.array.is_none())
        {
            if let Some(status) = &job.status
                && dependencies::open(job).next().is_none()
                && !status.phase.is_finished()
                && !telemetry::is_admitted(status)
            {
                let known = (status.queue.as_deref()).filter(|it| longest.contains_key(it));
                let longest = longest.entry(known.unwrap_or(UNKNOWN_QUEUE)).or_default();
                *longest = longest.max(telemetry::waited(job).as_secs() as f64);
            }
        }
        for ((queue, _), (_, waited)) in figures.groups.iter().filter(|it| !it.1.1.is_zero()) {
            let known = queue.as_deref().filter(|it| longest.contains_key(it));
            let longest = longest.entry(known.unwrap_or(UNKNOWN_QUEUE)).or_default();
            *longest = longest.max(waited.as_secs() as f64);
        }
        let help = "The longest that a waiting workload has waited";
        let samples = longest.into_iter().map(|(of, it)| ([("queue", of)], it));
        self.gauge(("gpujob_longest_wait_seconds", help), samples)
    }

    fn counters(&mut self, telemetry: &Telemetry, queues: &[String]) -> fmt::Result {
        let mut all = telemetry.counters.lock();
        all.retain(|name, _| name == UNKNOWN_QUEUE || queues.binary_search(name).is_ok());
        for name in queues {
            all.entry(name.clone()).or_default();
        }
        let each = || all.iter().map(|(name, queue)| (("queue", &**name), queue));
        let waits = each().map(|(queue, it)| ([queue], it.waits.clone()));
        let help = "How long workloads waited for a place";
        self.family(("gpujob_wait_seconds", help), Histogram, waits)?;

        let pair = |queue, key, values: [&'static str; 2], counts: [u64; 2]| {
            [0, 1].map(|at| ([queue, (key, values[at])], counts[at]))
        };
        let finished = each()
            .flat_map(|(queue, it)| pair(queue, "result", ["succeeded", "failed"], it.finished));
        self.counter(("gpujob_finished", "GpuJobs that have ended"), finished)?;
        let evictions = each()
            .flat_map(|(queue, it)| pair(queue, "cause", ["priority", "reclaim"], it.evictions));
        let help = "Gangs told to stop or shrink for another";
        self.counter(("gpujob_evictions", help), evictions)?;
        let interruptions = each().flat_map(|(queue, it)| {
            let counts = it.interruptions.iter();
            counts.map(move |(reason, n)| ([queue, ("reason", &**reason)], *n))
        });
        let help = "Attempts that ended before their GpuJob did";
        self.counter(("gpujob_interruptions", help), interruptions)?;

        let help = "How long the scheduler takes to decide";
        self.single("gpujob_decision_seconds", help, &telemetry.decisions)?;
        let skipped = ConstCounter::new(telemetry.skipped_events());
        self.single(
            "gpujob_skipped_events",
            "Events left out of a burst",
            &skipped,
        )
    }

    /// A metric without labels.
    fn single(&mut self, name: &str, help: &str, metric: &impl EncodeMetric) -> fmt::Result {
        metric.encode((self.0).encode_descriptor(name, help, None, metric.metric_type())?)
    }
}

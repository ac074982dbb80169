//! The accounts as Prometheus counters, and the gauge that ties each pod with GPUs to its account.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Weak};

use gpu_scheduler::workloads::job::owner_of;
use gpu_types::{AccountKey, GpuAccount, Usage};
use parking_lot::Mutex;
use reconcile_core::prometheus_client::collector;
use reconcile_core::prometheus_client::encoding::DescriptorEncoder;
use reconcile_core::prometheus_client::metrics::{MetricType::Counter, counter::ConstCounter};

use super::meter::{Meter, Reading};
use super::{DAY, Second, now};
use crate::metrics::Page;

/// A series stays at zero for this long. Prometheus takes no account of a counter's first value, and a new
/// leader's first write can hold hours.
const ZERO_FOR: Second = 60;

/// What this leader has added to the accounts, by queue and key.
#[derive(Default)]
pub(super) struct Counters(Mutex<BTreeMap<(String, AccountKey), Series>>);

#[derive(Clone)]
struct Series {
    usage: Usage,
    opened: Second,
    changed: Second,
}

impl Counters {
    /// Adds to a series, which starts if need be.
    pub fn count(&self, queue: &str, key: AccountKey, more: Usage, now: Second) {
        let new = Series {
            usage: Usage::default(),
            opened: now,
            changed: now,
        };
        let mut all = self.0.lock();
        let series = all.entry((queue.into(), key)).or_insert(new);
        series.usage += more;
        series.changed = now;
    }

    /// Adds what an account has gained since the queue's latest was `before`.
    pub fn add(&self, queue: &str, before: Option<&GpuAccount>, after: &GpuAccount, now: Second) {
        let before = before
            .filter(|it| it.spec.day == after.spec.day)
            .into_iter();
        let before: HashMap<_, _> = (before
            .flat_map(|it| &it.spec.entries)
            .map(|it| (&it.key, it.usage)))
        .collect();
        for entry in &after.spec.entries {
            let more = entry
                .usage
                .since(before.get(&entry.key).copied().unwrap_or_default());
            if more != Usage::default() {
                self.count(queue, entry.key.clone(), more, now);
            }
        }
    }

    /// Ends the series that have not changed for a day.
    pub fn close_unused(&self, now: Second) {
        self.0.lock().retain(|_, it| it.changed + DAY > now);
    }
}

pub(super) struct Collector {
    /// Weak, since the manager's registry can outlive the operator.
    meter: Weak<Meter>,
    counters: Arc<Counters>,
}

impl Collector {
    pub fn new(meter: &Arc<Meter>, counters: Arc<Counters>) -> Self {
        let meter = Arc::downgrade(meter);
        Self { meter, counters }
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Accounts")
    }
}

/// A label that a series has beyond those of its account, with its value, and how to read the series.
type Split = ((&'static str, &'static str), fn(&Usage) -> u64);

#[rustfmt::skip]
const GPU_SECONDS: [(&str, &str, [Split; 2]); 2] = [
    ("gpujob_gpu_seconds", "GPU time that pods have held", [
        (("quota", "guaranteed"), |it| it.guaranteed),
        (("quota", "borrowed"), |it| it.borrowed),
    ]),
    ("gpujob_lost_gpu_seconds", "GPU time whose work was undone", [
        (("cause", "preemption"), |it| it.lost_to_preemption),
        (("cause", "failure"), |it| it.lost_to_failure),
    ]),
];

fn labels<'a>(queue: &'a str, key: &'a AccountKey) -> [(&'static str, &'a str); 4] {
    // Prometheus gives `namespace` and `pod` the values of the operator's own pod.
    [
        ("queue", queue),
        ("workload_namespace", &key.namespace),
        ("user", &key.user),
        ("type", &key.gpu_type),
    ]
}

impl collector::Collector for Collector {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let meter = self.meter.upgrade();
        let Some(meter) = meter.filter(|it| it.readings.lock().new.is_some()) else {
            return Ok(());
        };
        let (mut page, all) = (Page(encoder), self.counters.0.lock().clone());
        let now = now();
        let shown = |it: &Series| {
            Some(it.usage)
                .filter(|_| it.opened + ZERO_FOR <= now)
                .unwrap_or_default()
        };
        let each = || (all.iter()).map(|((queue, key), it)| (labels(queue, key), shown(it)));
        for (name, help, splits) in GPU_SECONDS {
            let samples = each().flat_map(|([a, b, c, d], usage)| {
                splits.map(|(e, read)| {
                    (
                        [a, b, c, d, e],
                        ConstCounter::new(read(&usage) as f64 / 1e3),
                    )
                })
            });
            page.family((name, help), Counter, samples)?;
        }
        let starts = each().map(|(labels, it)| (labels, ConstCounter::new(it.starts)));
        page.family(
            ("gpujob_starts", "Workloads with GPUs that have started"),
            Counter,
            starts,
        )?;
        let waits = each().map(|(labels, it)| (labels, ConstCounter::new(it.wait_seconds)));
        page.family(
            (
                "gpujob_waited_seconds",
                "How long workloads with GPUs had waited when they started",
            ),
            Counter,
            waits,
        )?;

        let running = |it: &Reading| {
            let gpus = it
                .gpus
                .clone()
                .filter(|_| it.end.is_none_or(|end| end > now))?;
            Some((it.key(&gpus), it.pod.name.clone(), workload(it), gpus))
        };
        let pods = Vec::from_iter(meter.readings.lock().pods.values().filter_map(running));
        let samples = pods.iter().map(|(key, pod, workload, gpus)| {
            let [a, b, c, d] = labels(&gpus.queue, key);
            let labels = [a, b, c, d, ("workload_pod", pod), ("workload", workload)];
            (labels, gpus.billionths as f64 / 1e9)
        });
        page.gauge(("gpujob_pod_gpus", "The GPUs that a pod holds"), samples)
    }
}

fn workload(reading: &Reading) -> String {
    let job = || Some(owner_of(&reading.pod)?.name.clone());
    (reading.record.workload.clone().or_else(job))
        .unwrap_or_else(|| format!("pod/{}", reading.pod.name))
}

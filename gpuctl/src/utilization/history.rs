//! The real use of each workload on past days: the exporter's cards joined, hour by hour, to the
//! operator's record of the pods that held GPUs.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::dcgm::{self, Subject};
use super::prometheus::{Series, TooLarge};
use super::{Prometheus, RealUse};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// A workload on one type of card, as the operator's `gpujob_pod_gpus` labels it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holding {
    pub namespace: String,
    /// A GpuJob's name, or else `kind/name`.
    pub workload: String,
    pub queue: String,
    pub user: String,
    pub r#type: String,
}

/// What became of a holding on one day.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkloadDay {
    /// In GPU-hours.
    pub real: RealUse,
    /// For how many hours it held at least one idle card.
    pub idle_time: f64,
}

type History = BTreeMap<(Date, Holding), WorkloadDay>;

impl Prometheus {
    /// The holdings of these days in UTC. It is empty if Prometheus has nothing from the operator.
    pub async fn history(&self, days: RangeInclusive<Date>) -> anyhow::Result<History> {
        let midnight =
            |day: &Date| anyhow::Ok(day.to_zoned(TimeZone::UTC)?.timestamp().as_second());
        let now = Timestamp::now().as_second();
        let end = (midnight(days.end())? + DAY).min(now - now % HOUR + HOUR);
        let (mut start, mut hours) = (midnight(days.start())?, 24);
        let mut history = History::new();
        // A day at a time, or less once that has passed one of Prometheus' limits.
        while start < end {
            let period = start..end.min(start + hours * HOUR);
            match self.read_period(&period, now).await {
                Ok((pods, cards)) => {
                    self.join(&pods, &cards, &mut history)?;
                    start = period.end;
                }
                Err(error) if hours > 1 && error.is::<TooLarge>() => hours /= 2,
                Err(error) => return Err(error),
            }
        }
        Ok(history)
    }

    /// At the end of each hour: the minutes for which each pod held GPUs, and each card's activity.
    async fn read_period(
        &self,
        period: &Range<i64>,
        now: i64,
    ) -> anyhow::Result<(Vec<Series>, Vec<Series>)> {
        // Each minute has one series of a pod, also while two leaders report it.
        let once = "max by(workload_namespace,workload_pod,workload,queue,user,type)\
                    (topk by(workload_namespace,workload_pod)(1,gpujob_pod_gpus))";
        // The pod's GPUs become a label. With `by`, Prometheus 2.34 would drop labels here.
        let labelled = format!(r#"count_values without()("gpus",{once})"#);
        // The last sample would count for five minutes of the future. The offset puts each minute into
        // one hour, both where ranges include their start and where, as in Prometheus 3, they do not.
        let pods = format!(
            "count_over_time(({labelled} and on() vector(time()) < {now})[1h:1m] offset 1s)"
        );
        let cards =
            dcgm::query(|metric, scale| format!("avg_over_time({metric}[1h] offset 1ms)/{scale}"));
        let ends = period.start + HOUR..=period.end;
        let pods = self.query_range(&pods, ends.clone(), HOUR).await?;
        if pods.is_empty() {
            return Ok(Default::default());
        }
        Ok((pods, self.query_range(&cards, ends, HOUR).await?))
    }

    fn join(&self, pods: &[Series], cards: &[Series], history: &mut History) -> anyhow::Result<()> {
        let cards = Vec::from_iter(cards.iter().filter_map(|it| Some((Subject::of(it)?, it))));
        let mut hours = HashMap::<_, Vec<_>>::new();
        for (subject, series) in &cards {
            for (end, mean) in series.samples() {
                hours.entry(end).or_default().push((subject, mean, 1.0));
            }
        }
        let mut devices_of = HashMap::<_, Vec<_>>::new();
        for (end, series) in &hours {
            let devices = dcgm::by_device(series).into_values();
            for ((namespace, pod), activity) in devices.flat_map(|it| it.pods) {
                let devices = devices_of.entry((*end, &**namespace, &**pod)).or_default();
                devices.push((activity, activity.mean() < self.rule.below));
            }
        }

        let mut by_hour = BTreeMap::<_, BTreeMap<_, WorkloadDay>>::new();
        for series in pods {
            let label = |name: &str| series.labels.get(name).map_or("", |it| it);
            let (namespace, pod) = (label("workload_namespace"), label("workload_pod"));
            let gpus = label("gpus").parse().ok();
            let Some(gpus) = gpus.filter(|it: &f64| it.is_finite() && *it > 0.0) else {
                continue;
            };
            let holding = Holding {
                namespace: namespace.into(),
                workload: label("workload").into(),
                queue: label("queue").into(),
                user: label("user").into(),
                r#type: label("type").into(),
            };
            let hours = by_hour.entry(holding).or_default();
            for (end, minutes) in series.samples() {
                let devices = devices_of.get(&(end, namespace, pod));
                let real = RealUse::of(gpus, devices.map_or(&[], |it| it));
                let hour = hours.entry(end).or_default();
                hour.real += real.times(minutes / 60.0);
                if real.idle > 0.0 {
                    hour.idle_time = hour.idle_time.max(minutes / 60.0);
                }
            }
        }
        for (holding, hours) in by_hour {
            for (end, hour) in hours {
                let date = TimeZone::UTC.to_datetime(Timestamp::from_second(end - HOUR)?);
                let day = history.entry((date.date(), holding.clone())).or_default();
                day.real += hour.real;
                day.idle_time += hour.idle_time;
            }
        }
        Ok(())
    }
}

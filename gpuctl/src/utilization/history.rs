//! The real use of each workload on past days: the exporter's cards joined, hour by hour, to the
//! operator's record of the pods that held GPUs.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::dcgm::{self, Subject};
use super::pod_hours::{HOUR, Holding, PodHour, PodHours};
use super::prometheus::{Series, TooLarge};
use super::{Prometheus, RealUse};

const DAY: i64 = 24 * HOUR;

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

    /// For each hour, the pods that held GPUs and each card's mean activity.
    async fn read_period(
        &self,
        period: &Range<i64>,
        now: i64,
    ) -> anyhow::Result<(Vec<PodHours>, Vec<Series>)> {
        let cards =
            dcgm::query(|metric, scale| format!("avg_over_time({metric}[1h] offset 1ms)/{scale}"));
        let ends = period.start + HOUR..=period.end;
        let pods = self.pod_hours(ends.clone(), now).await?;
        if pods.is_empty() {
            return Ok(Default::default());
        }
        Ok((pods, self.query_range(&cards, ends, HOUR).await?))
    }

    fn join(
        &self,
        pods: &[PodHours],
        cards: &[Series],
        history: &mut History,
    ) -> anyhow::Result<()> {
        let cards = Vec::from_iter(cards.iter().filter_map(|it| Some((Subject::of(it)?, it))));
        let mut hours = HashMap::<_, Vec<_>>::new();
        for (subject, series) in &cards {
            for (end, mean) in series.samples() {
                hours.entry(end).or_default().push((subject, mean, 1.0));
            }
        }
        let mut devices_of = HashMap::<_, Vec<_>>::new();
        for (end, series) in &hours {
            for (((namespace, pod), _), activity) in dcgm::activities(series) {
                let devices = devices_of.entry((*end, &**namespace, &**pod)).or_default();
                devices.push((activity, activity.mean() < self.rule.below));
            }
        }

        let mut by_hour = BTreeMap::<_, BTreeMap<_, WorkloadDay>>::new();
        for it in pods {
            let hours = by_hour.entry(&it.holding).or_default();
            for &PodHour { end, gpus, part } in &it.hours {
                let devices = devices_of.get(&(end, &*it.holding.namespace, &*it.pod));
                let real = RealUse::of(gpus, devices.map_or(&[], |it| it));
                let hour = hours.entry(end).or_default();
                hour.real += real.times(part);
                if real.idle > 0.0 {
                    hour.idle_time = hour.idle_time.max(part);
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

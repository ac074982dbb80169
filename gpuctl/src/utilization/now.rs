//! How busy each card has been of late, and which pods hold it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::dcgm::{self, Activity, Device, PodName, Subject};
use super::prometheus::Series;
use super::{Prometheus, RealUse};

/// What the exporter says of the devices that it reports on now. Any other is not measured.
pub struct Readings {
    is_empty: bool,
    /// The devices that name each pod now, each with whether it has been idle in that pod's hands.
    pods: BTreeMap<PodName, BTreeMap<Device, (Activity, bool)>>,
}

impl Prometheus {
    /// Every card's mean activity over the time that it must be idle for.
    pub async fn now(&self) -> anyhow::Result<Readings> {
        let time = format!("{}s", self.rule.lasting.as_secs());
        let queries = [
            dcgm::query(|metric, scale| format!("avg_over_time({metric}[{time}])/{scale}")),
            dcgm::query(|metric, _| format!("count_over_time({metric}[{time}])")),
            dcgm::query(|metric, _| metric.into()),
            dcgm::query(|metric, _| format!("{metric} offset {time}")),
        ];
        let [means, counts, present, earlier] = queries.each_ref().map(|it| self.query(it));
        let (means, counts, present, earlier) = tokio::try_join!(means, counts, present, earlier)?;

        let value = |series: &Series| Some(series.samples().next()?.1);
        let counts = HashMap::<_, _>::from_iter(counts.iter().map(|it| (&it.labels, value(it))));
        let means =
            Vec::from_iter(means.iter().filter_map(|it| {
                Some((Subject::of(it)?, value(it)?, (*counts.get(&it.labels)?)?))
            }));
        let means = Vec::from_iter(means.iter().map(|(it, mean, count)| (it, *mean, *count)));
        let recent = dcgm::activities(&means);
        let earlier = earlier.iter().filter_map(Subject::of);
        let earlier = HashSet::<_>::from_iter(earlier.filter_map(|it| Some((it.pod?, it.device))));

        let mut pods = BTreeMap::<_, BTreeMap<_, _>>::new();
        let named = present.iter().filter_map(Subject::of);
        for (pod, device) in named.filter_map(|it| Some((it.pod?, it.device))) {
            let Some(&activity) = recent.get(&(&pod, &device)) else {
                continue;
            };
            // A pod that got the device less than that time ago may still be starting.
            let is_idle = activity.mean() < self.rule.below
                && earlier.contains(&(pod.clone(), device.clone()));
            let held = pods.entry(pod).or_default();
            held.insert(device, (activity, is_idle));
        }
        let is_empty = present.is_empty();
        Ok(Readings { is_empty, pods })
    }

    /// What to tell a user when no card is measured.
    pub fn has_no_cards(&self) -> String {
        format!("{self} {}", dcgm::NO_DATA)
    }
}

impl Readings {
    /// Whether the exporter reports on no card at all.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// The real use of so many cards, which one pod holds, or several through one claim.
    pub fn of_pods(&self, namespace: &str, pods: &[&str], held: f64) -> RealUse {
        let mut devices = BTreeMap::<_, (Activity, bool)>::new();
        let named = (pods.iter()).filter_map(|it| self.pods.get(&(namespace.into(), (*it).into())));
        for (device, &(activity, is_idle)) in named.flatten() {
            // The pod that has held it for longest tells whether it is idle.
            devices.entry(device).or_insert((activity, false)).1 |= is_idle;
        }
        RealUse::of(held, &Vec::from_iter(devices.into_values()))
    }
}

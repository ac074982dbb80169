//! How busy each card has been of late, and which pods hold it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::dcgm::{self, Activity, Device, PodName, Subject};
use super::prometheus::Series;
use super::{Prometheus, RealUse};

/// What the exporter says of the devices that it reports on now. Any other is not measured.
pub struct Readings {
    /// Each with the part of the time that it was busy.
    devices: BTreeMap<Device, f64>,
    /// The devices that name each pod now, each with whether it has been idle in that pod's hands.
    pods: BTreeMap<PodName, BTreeMap<Device, (Activity, bool)>>,
}

/// A card or a MIG instance that is measured.
#[derive(Clone, Debug, PartialEq)]
pub struct CardUse {
    /// Empty if the exporter does not say.
    pub node: String,
    /// The card's index on its node, as in `nvidia-smi`.
    pub index: u32,
    /// The id of the MIG instance. A card has one `CardUse` for each of its instances.
    pub instance: Option<u32>,
    /// The part of the time, from 0 to 1, in which it ran kernels.
    pub busy: f64,
    /// Whether it has holders, and has been idle in the hands of each.
    pub is_idle: bool,
    pub holders: Vec<Holder>,
}

/// A pod that holds a card, or a part of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub namespace: String,
    pub pod: String,
    pub workload: String,
    pub is_idle: bool,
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
        let recent = dcgm::by_device(&means);
        let earlier = earlier.iter().filter_map(Subject::of);
        let earlier = HashSet::<_>::from_iter(earlier.filter_map(|it| Some((it.pod?, it.device))));

        let (mut devices, mut pods) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for Subject { device, pod, .. } in present.iter().filter_map(Subject::of) {
            let Some(recent) = recent.get(&device) else {
                continue;
            };
            devices.insert(device.clone(), recent.whole.mean());
            if let Some((pod, &activity)) = pod.and_then(|it| recent.pods.get_key_value(&it)) {
                // A pod that got the device less than that time ago may still be starting.
                let is_idle = activity.mean() < self.rule.below
                    && earlier.contains(&((*pod).clone(), device.clone()));
                let held = pods.entry((*pod).clone()).or_default();
                held.insert(device, (activity, is_idle));
            }
        }
        Ok(Readings { devices, pods })
    }

    /// What to tell a user when no card is measured.
    pub fn has_no_cards(&self) -> String {
        format!("{self} {}", dcgm::NO_DATA)
    }
}

impl Readings {
    pub fn is_empty(&self) -> bool {
        self.devices.is_empty()
    }

    /// Every card that is measured, by node and index.
    ///
    /// `workload_of` is given a pod's namespace and name. It must answer `None` for a pod that holds
    /// no GPU, since Prometheus labels a free card with the exporter's own pod.
    pub fn cards(&self, workload_of: impl Fn(&str, &str) -> Option<String>) -> Vec<CardUse> {
        let mut holders = HashMap::<_, Vec<_>>::new();
        for ((namespace, pod), devices) in &self.pods {
            let Some(workload) = workload_of(namespace, pod) else {
                continue;
            };
            for (device, (_, is_idle)) in devices {
                holders.entry(device).or_default().push(Holder {
                    namespace: namespace.clone(),
                    pod: pod.clone(),
                    workload: workload.clone(),
                    is_idle: *is_idle,
                });
            }
        }
        let cards = self.devices.iter().map(|(device, &busy)| {
            let holders = holders.remove(device).unwrap_or_default();
            CardUse {
                node: device.node.clone(),
                index: device.index,
                instance: device.instance,
                busy,
                is_idle: !holders.is_empty() && holders.iter().all(|it| it.is_idle),
                holders,
            }
        });
        cards.collect()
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

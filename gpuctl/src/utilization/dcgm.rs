//! The names that NVIDIA's DCGM exporter gives its metrics and labels, and what its series mean.

use std::collections::{BTreeMap, HashSet};

use super::prometheus::Series;

/// The metrics that tell for what part of the time a card runs kernels, the preferred first, each
/// with its value for all of the time. The names in lower case are those of version 1.
///
/// For a MIG instance the first two are absent, or in some versions always 0.
const METRICS: [(&str, u32); 4] = [
    (r#"DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""}"#, 100),
    (r#"dcgm_gpu_utilization{GPU_I_ID=""}"#, 100),
    ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 1),
    ("dcgm_fi_prof_gr_engine_active", 1),
];

/// The labels of a pod's namespace and name, the preferred first: as Prometheus renames them when
/// it does not honour labels, as `--use-old-namespace` has them, and plain. The plain ones name the
/// exporter's own pod wherever the exporter has not set them.
const PODS: [[&str; 2]; 3] = [
    ["exported_namespace", "exported_pod"],
    ["pod_namespace", "pod_name"],
    ["namespace", "pod"],
];
/// The exporter's label in new and in older versions, and those that scrape configs often add.
const NODES: [&str; 4] = ["hostname", "Hostname", "kubernetes_node", "node"];
const UUIDS: [&str; 2] = ["UUID", "uuid"];
const INDEX: &str = "gpu";
const MIG_INSTANCE: &str = "GPU_I_ID";
const REPLICA: &str = "vgpu";
const POD_UID: &str = "pod_uid";

pub const NO_DATA: &str = "has no DCGM_FI_DEV_GPU_UTIL or DCGM_FI_PROF_GR_ENGINE_ACTIVE: check that it scrapes NVIDIA's DCGM exporter";

/// A query with a series for each card and pod. `of` makes an expression of a metric and its scale.
pub fn query(of: impl Fn(&str, u32) -> String) -> String {
    let labels = PODS.iter().flatten().chain(&NODES).chain(&UUIDS).copied();
    let labels = Vec::from_iter(labels.chain([INDEX, MIG_INSTANCE, REPLICA, POD_UID])).join(",");
    let each = METRICS.map(|(metric, scale)| format!("max by({labels})({})", of(metric, scale)));
    each.join(&format!(" or ignoring({POD_UID}) "))
}

/// A card, or a MIG instance of one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Device {
    node: String,
    index: u32,
    instance: Option<u32>,
    uuid: String,
}

/// A pod's namespace and name.
pub type PodName = (String, String);

/// What one series is about.
pub struct Subject {
    pub device: Device,
    /// It may be the exporter's own, so only a pod that is known to hold GPUs is to be believed.
    pub pod: Option<PodName>,
    is_replica: bool,
    has_pod_uid: bool,
}

impl Subject {
    pub fn of(series: &Series) -> Option<Self> {
        let label = |name: &str| series.labels.get(name).cloned();
        let first = |names: &[&str]| names.iter().find_map(|it| label(it)).unwrap_or_default();
        Some(Self {
            device: Device {
                node: first(&NODES),
                index: label(INDEX)?.parse().ok()?,
                instance: label(MIG_INSTANCE).and_then(|it| it.parse().ok()),
                uuid: first(&UUIDS),
            },
            pod: (PODS.iter()).find_map(|[namespace, pod]| label(namespace).zip(label(pod))),
            is_replica: series.labels.contains_key(REPLICA),
            has_pod_uid: series.labels.contains_key(POD_UID),
        })
    }
}

/// For what part of the time, from 0 to 1, kernels ran on a device while a pod held it.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    sum: f64,
    weight: f64,
    /// Whether it counts only the pod's own kernels, and not those of all who share the device.
    pub is_own: bool,
}

impl Activity {
    pub fn mean(self) -> f64 {
        self.sum / self.weight
    }
}

/// Each pod's activity on each device, from the series of one stretch of time, each given with its mean
/// and a weight above 0. A pod has several on one device if the exporter restarts.
pub fn activities<'a>(
    series: &[(&'a Subject, f64, f64)],
) -> BTreeMap<(&'a PodName, &'a Device), Activity> {
    let unshared = series.iter().filter(|it| !it.0.is_replica);
    let unshared = HashSet::<_>::from_iter(unshared.map(|it| &it.0.device));
    let mut all = BTreeMap::<_, Activity>::new();
    for &(subject, mean, weight) in series {
        let Some(pod) = &subject.pod else { continue };
        let activity = all.entry((pod, &subject.device)).or_default();
        // DCGM reports a little over 1 for some MIG instances.
        activity.sum += mean.clamp(0.0, 1.0) * weight;
        activity.weight += weight;
        // An exporter that measures each replica's processes keeps the card's own series beside
        // theirs. One that cannot gives every replica a copy of it instead.
        activity.is_own |= subject.is_replica
            && subject.has_pod_uid
            && subject.device.instance.is_none()
            && unshared.contains(&subject.device);
    }
    all
}

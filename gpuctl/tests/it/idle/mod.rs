//! Real use beside allocation, and the alert for idle cards, against a real Prometheus.

mod access;
mod alert;
mod prometheus;
mod usage;

pub use self::prometheus::Prometheus;

pub const UTIL: &str = "DCGM_FI_DEV_GPU_UTIL";
pub const ENGINE: &str = "DCGM_FI_PROF_GR_ENGINE_ACTIVE";

/// The labels that Prometheus gives all that it scrapes from one exporter.
const TARGET: &str = "job=dcgm namespace=gpu-operator pod=exporter-x container=exporter";

/// The labels of a card under the defaults of NVIDIA's charts. `pod` is `NAMESPACE/NAME`, or empty.
pub fn card(node: &str, index: u32, pod: &str) -> String {
    let holder = pod.split_once('/').map(|(namespace, pod)| {
        format!("exported_namespace={namespace} exported_pod={pod} exported_container=main")
    });
    format!(
        "{TARGET} gpu={index} UUID=GPU-{node}-{index} device=nvidia{index} hostname={node} {}",
        holder.unwrap_or_default()
    )
}

/// Gives a node's first card to the pod of its name in the namespace `team`, with a node for each way in
/// which the exporter and Prometheus spell its series. Returns the nodes.
fn add_each_spelling(prometheus: &Prometheus, minutes: i64, percent: f64) -> [&'static str; 6] {
    let spellings = [
        (
            "exported",
            UTIL,
            "UUID hostname exported_namespace exported_pod",
        ),
        ("honoured", UTIL, "UUID hostname namespace pod"),
        (
            "old-host",
            UTIL,
            "UUID Hostname exported_namespace exported_pod",
        ),
        ("old-pod", UTIL, "uuid Hostname pod_namespace pod_name"),
        ("profiled", ENGINE, "UUID hostname namespace pod"),
        (
            "version-1",
            "dcgm_gpu_utilization",
            "uuid Hostname pod_namespace pod_name",
        ),
    ];
    spellings.map(|(node, metric, names)| {
        let labels = names.split(' ').zip([node, node, "team", node]);
        let labels = String::from_iter(labels.map(|(name, value)| format!(" {name}={value}")));
        let value = percent / if metric == ENGINE { 100.0 } else { 1.0 };
        let series = format!("{metric} {TARGET} gpu=0{labels}");
        prometheus.add(&series, prometheus.last(minutes), value);
        node
    })
}

/// The operator's series for a pod, given as `NAMESPACE/NAME`, of a workload of ann's in the queue `q`.
pub fn pod_gpus(pod: &str, workload: &str) -> String {
    let (namespace, pod) = pod.split_once('/').unwrap();
    format!(
        "gpujob_pod_gpus instance=leader-1 namespace=gpujob-system pod=operator-1 workload_namespace={namespace} \
         workload_pod={pod} workload={workload} queue=q user=ann type=H100"
    )
}

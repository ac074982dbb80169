//! A pod that needs of a node what a job's worker does, in terms that an autoscaler evaluates.
//!
//! It lives in the operator's namespace, so nothing of the job's that could run, or that names
//! another object, is copied into it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gpu_scheduler::workloads::pods::PLACEHOLDER_LABEL;
use gpu_types::cluster::{GpuType, Node, Pod, Vendor};
use gpu_types::{GpuJob, TopologyLevel, Worker, names};
use serde_json::{Value, json};

/// Never pulled, since the pod is never bound.
const IMAGE: &str = "registry.k8s.io/pause:3.10";

/// The node labels that name a product, as the GPU model reads them.
const PRODUCT_LABELS: [&str; 4] = [
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "amd.com/gpu.product-name",
    "gpu.intel.com/product",
];

/// By this Karpenter knows, in lower case, the cards of AWS instances that it has yet to launch.
const KARPENTER_GPU_NAME: &str = "karpenter.k8s.aws/instance-gpu-name";

/// Where these labels have these values, `nvidia.com/gpu` is no whole card.
const SHARED: [(&str, [&str; 2]); 2] = [
    ("nvidia.com/gpu.sharing-strategy", ["time-slicing", "mps"]),
    (
        "cloud.google.com/gke-gpu-sharing-strategy",
        ["time-sharing", "mps"],
    ),
];

/// The product labels in use: each label, a value, and the product that it stands for.
pub(super) struct Products(BTreeSet<(&'static str, String, GpuType, Vendor)>);

impl Products {
    pub fn of(nodes: &[Arc<Node>]) -> Self {
        let mut found = BTreeSet::new();
        for node in nodes {
            for label in PRODUCT_LABELS {
                if let Some((value, gpus)) = node.labels.get(label).zip(node.gpus()) {
                    found.insert((label, value.into(), GpuType::new(value), gpus.vendor));
                }
            }
        }
        for name in GpuType::gke_names() {
            let product = GpuType::new(name);
            found.insert((PRODUCT_LABELS[1], name.into(), product, Vendor::Nvidia));
        }
        Self(found)
    }

    fn matching(&self, wanted: &str) -> impl Iterator<Item = (&str, &str, Vendor)> {
        let matching = self.0.iter().filter(move |(_, _, product, vendor)| {
            product.matches(wanted) || vendor.as_str().eq_ignore_ascii_case(wanted)
        });
        matching.map(|(label, value, _, vendor)| (*label, &**value, *vendor))
    }

    /// Requirements of which a node with one of these types meets at least one.
    fn requirements(&self, types: &[String]) -> Vec<Value> {
        let mut values = BTreeMap::<_, BTreeSet<_>>::new();
        for wanted in types {
            for (label, value, _) in self.matching(wanted) {
                values.entry(label).or_default().insert(value.to_owned());
            }
            // A node group that is empty today may carry the name as the job writes it.
            let spelt = GpuType::new(wanted).to_string();
            if !spelt.is_empty() && spelt.is_ascii() && spelt.len() < 50 {
                let family = spelt.split('-').next().unwrap_or_default().to_lowercase();
                values.entry(KARPENTER_GPU_NAME).or_default().insert(family);
                let names = [format!("NVIDIA-{spelt}"), format!("Tesla-{spelt}"), spelt];
                values.entry(PRODUCT_LABELS[0]).or_default().extend(names);
            }
        }
        let is_in = |(key, values)| json!({"key": key, "operator": "In", "values": values});
        values.into_iter().map(is_in).collect()
    }
}

/// The spec of the placeholders for `job`'s workers, all labelled with its UID. `None` if the
/// job is invalid, or if only its claims say what nodes it needs.
pub(super) fn pod_spec(
    job: &GpuJob,
    products: &Products,
    levels: &[TopologyLevel],
) -> Option<Value> {
    let spec = Some(&job.spec).filter(|it| !it.has_only_claims())?;
    let vendor = spec
        .gpu_types
        .iter()
        .find_map(|it| products.matching(it).next());
    // A part of a card is asked for as a card, unless it has a resource of its own.
    let resource = match spec.share.as_ref().and_then(|share| share.mig.as_ref()) {
        Some(profile) => format!("nvidia.com/mig-{}", profile.replace('+', ".")),
        None => vendor
            .map_or(names::NVIDIA_GPU, |(.., vendor)| vendor.card_resources()[0])
            .into(),
    };
    let worker = job.worker_pod(Worker::new(0, 1).on(&resource)).ok()?;
    let requests = Pod::try_from(&worker).ok()?.requests;
    let mut amounts: BTreeMap<_, _> = requests
        .others()
        .map(|(name, n)| (name, n.to_string()))
        .collect();
    amounts.insert("cpu", format!("{}m", requests.cpu_millis));
    amounts.insert("memory", requests.memory.to_string());

    let worker = json!(worker.spec?);
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let own_terms = worker["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array();
    let mut terms = own_terms.cloned().unwrap_or_else(|| vec![json!({})]);
    let types = products.requirements(&spec.gpu_types);
    if !types.is_empty() {
        let each_type = |term: &Value| Vec::from_iter(types.iter().map(|it| and(term.clone(), it)));
        terms = terms.iter().flat_map(each_type).collect();
    }
    if spec.gpus > 0 && spec.share.is_none() {
        for (key, values) in SHARED {
            let unshared = json!({"key": key, "operator": "NotIn", "values": values});
            terms = terms.into_iter().map(|term| and(term, &unshared)).collect();
        }
    }
    let mut affinity = json!({});
    if terms != [json!({})] {
        affinity["nodeAffinity"] = json!({REQUIRED: {"nodeSelectorTerms": terms}});
    }
    let clique = spec.compute_domain.then_some(names::CLIQUE_LABEL);
    let labels = Vec::from_iter(required_label(job, levels).into_iter().chain(clique));
    if spec.workers > 1 && !labels.is_empty() {
        let peers = json!({"matchLabels": {PLACEHOLDER_LABEL: job.metadata.uid}});
        let term = |label| json!({"topologyKey": label, "labelSelector": peers});
        affinity["podAffinity"] = json!({REQUIRED: Value::from_iter(labels.iter().map(term))});
    }
    Some(json!({
        "schedulerName": names::SCHEDULER,
        "nodeSelector": worker["nodeSelector"],
        "tolerations": worker["tolerations"],
        "affinity": affinity,
        "automountServiceAccountToken": false,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "placeholder",
            "image": IMAGE,
            "resources": {"requests": amounts, "limits": amounts},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    }))
}

fn and(mut term: Value, requirement: &Value) -> Value {
    match &mut term["matchExpressions"] {
        Value::Array(all) => all.push(requirement.clone()),
        none => *none = json!([requirement]),
    }
    term
}

fn required_label<'a>(job: &GpuJob, levels: &'a [TopologyLevel]) -> Option<&'a str> {
    let name = job.spec.topology.as_ref()?.required.as_deref()?;
    let mut levels = levels.iter();
    match levels.find(|level| level.name == name || level.label == name) {
        Some(level) => Some(&level.label),
        None => (name == names::HOST_LEVEL).then_some("kubernetes.io/hostname"),
    }
}

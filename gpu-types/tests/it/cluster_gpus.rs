//! The physical cards behind each way of labelling a GPU node.

use std::{io::Write, path::Path};

use gpu_types::cluster::{
    Allocated, GpuType, Node, NodeDevices, NodeGpus, Pod, ResourceClaim, ResourceSlice,
};
use serde_json::{Value, from_value, json};

fn read(labels: Value, allocatable: Value) -> Option<NodeGpus> {
    let node = json!({"metadata": {"labels": labels}, "status": {"allocatable": allocatable}});
    from_value::<Node>(node).unwrap().gpus()
}

/// Reads words such as `gpu.count=8`. A key without a domain is NVIDIA's, or with `gke-` GKE's.
fn pairs(words: &str) -> Value {
    let pairs = words
        .split_whitespace()
        .map(|word| word.split_once('=').unwrap());
    let qualified = pairs.map(|(key, value)| match key {
        _ if key.contains('/') => (key.into(), value),
        _ if key.starts_with("gke-") => (format!("cloud.google.com/{key}"), value),
        _ => (format!("nvidia.com/{key}"), value),
    });
    qualified.collect()
}

/// Such as `8 H200 143771 MiB, 8 whole`.
fn summary(gpus: &NodeGpus) -> String {
    let product = gpus.product.as_ref().map_or("?".into(), GpuType::to_string);
    let whole = gpus.whole_cards().map_or(0, |offer| offer.count);
    format!(
        "{} {product} {} MiB, {whole} whole",
        gpus.cards,
        gpus.memory_mib.unwrap_or(0)
    )
}

#[test]
fn every_kind_of_node_gives_its_physical_cards() {
    let table = "
        gpu.product=NVIDIA-GB200 gpu.count=4 gpu.memory=189471 gpu.replicas=1 | gpu=4 | 4 GB200 189471 MiB, 4 whole
        gpu.product=Tesla-T4-SHARED gpu.count=4 gpu.replicas=4 | gpu=16 | 4 T4 15360 MiB, 0 whole
        gpu.product=Tesla-T4 gpu.count=4 gpu.replicas=4 | gpu=0 gpu.shared=16 | 4 T4 15360 MiB, 0 whole
        gpu.product=NVIDIA-L4-SHARED gpu.count=8 gpu.replicas=80000 | gpu=640k | 8 L4 23034 MiB, 0 whole
        gpu.product=NVIDIA-H200-SHARED gpu.count=8 gpu.replicas=10 gpu.sharing-strategy=mps | gpu=80 | 8 H200 143771 MiB, 0 whole
        gpu.product=NVIDIA-H100-80GB-HBM3-MIG-1g.10gb gpu.count=56 gpu.memory=9984 | gpu=56 | 8 H100-80GB-HBM3 81559 MiB, 0 whole
        gpu.product=NVIDIA-A100-SXM4-40GB-MIG-1g.10gb gpu.count=32 | gpu=32 | 8 A100-SXM4-40GB 40960 MiB, 0 whole
        gpu.product=NVIDIA-H800-MIG-1g.20gb gpu.count=32 | gpu=32 | 8 H800 0 MiB, 0 whole
        gpu.product=NVIDIA-A100-SXM4-40GB-MIG-1c.3g.20gb gpu.count=48 | gpu=48 | 8 A100-SXM4-40GB 40960 MiB, 0 whole
        gpu.product=NVIDIA-A30-MIG-2g.12gb-SHARED gpu.count=4 gpu.replicas=2 | gpu=8 | 2 A30 0 MiB, 0 whole
        gpu.product=NVIDIA-H200-MIG-INVALID gpu.count=0 gpu.replicas=0 | gpu=8 | 0 H200 143771 MiB, 0 whole
        gpu.product=NVIDIA-H200 gpu.count=8 mig.strategy=mixed | gpu=6 mig-3g.71gb=4 | 8 H200 143771 MiB, 6 whole
        gpu.product=NVIDIA-H200 gpu.count=8 | gpu=7 | 8 H200 143771 MiB, 7 whole
        gpu.product=NVIDIA-H200 gpu.count=2 | gpu=3 | 3 ? 0 MiB, 3 whole
        | gpu=2 | 2 ? 0 MiB, 2 whole
        gpu.product=Tesla-T4 gpu.count=4 gpu.sharing-strategy=time-slicing | gpu=8 | 4 T4 15360 MiB, 0 whole
        gpu.product=Tesla-T4 gpu.count=4 gpu.replicas=1 | gpu=16 | 4 T4 15360 MiB, 0 whole
        gke-accelerator=nvidia-h100-mega-80gb | gpu=8 | 8 H100-80GB-HBM3 81559 MiB, 8 whole
        gke-accelerator=nvidia-tesla-t4 gke-gpu-sharing-strategy=time-sharing gke-max-shared-clients-per-gpu=3 | gpu=6 | 2 T4 15360 MiB, 0 whole
        gke-accelerator=nvidia-tesla-a100 gke-gpu-partition-size=1g.5gb gke-max-shared-clients-per-gpu=2 | gpu=28 | 2 A100-SXM4-40GB 40960 MiB, 0 whole
        amd.com/gpu.product-name=AMD_Instinct_MI300X_OAM amd.com/gpu.vram=192G | amd.com/gpu=8 | 8 MI300X-OAM 196608 MiB, 8 whole
        amd.com/compute-memory-partition=cpx_nps4 | amd.com/gpu=64 | 8 ? 0 MiB, 0 whole
        | amd.com/cpx_nps4=64 | 8 ? 0 MiB, 0 whole
        | gpu.intel.com/xe=2 gpu.intel.com/xe_monitoring=1 | 2 ? 0 MiB, 2 whole
        gpu.intel.com/cards=card0.card1 | gpu.intel.com/i915=20 | 2 ? 0 MiB, 0 whole";
    for row in table.trim().lines() {
        let columns: Vec<_> = row.split('|').map(str::trim).collect();
        let gpus = read(pairs(columns[0]), pairs(columns[1])).unwrap();
        assert_eq!(summary(&gpus), columns[2], "{row}");
    }
    assert_eq!(
        read(json!({}), pairs("gpu.intel.com/i915_monitoring=1")),
        None
    );
}

#[test]
fn a_family_matches_its_members_and_a_full_name_one_product() {
    for (product, wanted, matches) in [
        ("NVIDIA-H200-NVL", "H200", true),
        ("NVIDIA-H200-NVL", "NVIDIA-H200", false),
        ("NVIDIA-GH200-480GB", "H200", false),
        ("NVIDIA-A100-SXM4-80GB", "A10", false),
        ("NVIDIA-A100-SXM4-80GB", "a100-80gb", true),
        ("nvidia-tesla-a100", "A100-80GB", false),
        ("nvidia-tesla-t4", "Tesla-T4", true),
        ("NVIDIA-L40S", "L4", false),
        ("NVIDIA-L4", "-", false),
    ] {
        assert_eq!(
            GpuType::new(product).matches(wanted),
            matches,
            "{product} {wanted}"
        );
    }
}

#[test]
fn labels_captured_from_an_h100_are_read() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/vendor-files");
    if !folder.exists() {
        let notice = "\nleft out: labels_captured_from_an_h100_are_read: ../shared is absent\n";
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    let mixed = "gpu=0 mig-1g.10gb=2 mig-2g.20gb=1 mig-3g.40gb=1";
    for (mode, allocatable, whole, offers) in [("disabled", "gpu=1", 1, 1), ("mixed", mixed, 0, 3)]
    {
        let text = std::fs::read(folder.join(format!("node-labels-h100-mig-{mode}.json")));
        let labels = serde_json::from_slice(&text.unwrap()).unwrap();
        let gpus = read(labels, pairs(allocatable)).unwrap();
        assert_eq!(
            summary(&gpus),
            format!("1 H100-80GB-HBM3 81559 MiB, {whole} whole")
        );
        assert_eq!(gpus.offers.len(), offers);
    }
}

#[test]
fn slices_captured_from_two_h100_nodes_are_read() {
    let file = "../../shared/vendor-files/resourceslices-2x8-h100.yaml";
    let Ok(text) = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)) else {
        let notice =
            "\nleft out: slices_captured_from_two_h100_nodes_are_read: ../shared is absent\n";
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    };
    let documents = gpu_types::manifest::parse("slices", &text).unwrap();
    let slices = documents.iter().map(|document| document.decode().unwrap());
    let slices: Vec<ResourceSlice> = slices.collect();
    for node in ["gpu-node-1", "gpu-node-2"] {
        let own = slices.iter().filter(|it| it.node.as_deref() == Some(node));
        let found = NodeDevices::of(own).unwrap();
        assert_eq!(
            found.cards,
            Vec::from_iter((0..8).map(|at| format!("gpu-{at}")))
        );
        let gpus = Vec::from_iter(found.devices.into_iter().filter(|it| it.is_gpu()));
        assert_eq!(gpus.len(), 8);
        for device in gpus {
            assert_eq!((device.memory, device.usable), (81559 << 20, true));
            assert_eq!(device.product, Some(GpuType::new("H100-80GB-HBM3")));
        }
    }
}

#[test]
fn a_pod_has_the_claims_that_it_names_and_those_made_for_it() {
    let limits = json!({"nvidia.com/gpu": 1});
    let mappings = json!([{"resourceName": "nvidia.com/gpu"}]);
    let pod: Pod = from_value(json!({
        "spec": {
            "containers": [{"resources": {"limits": limits}}],
            "resourceClaims": [{"name": "a", "resourceClaimName": "named"}, {"name": "b"}],
        },
        "status": {
            "resourceClaimStatuses": [{"name": "b", "resourceClaimName": "templated"}],
            "extendedResourceClaimStatus": {"resourceClaimName": "mapped", "requestMappings": mappings},
        },
    }))
    .unwrap();
    assert_eq!(*pod.resource_claims, ["named", "templated", "mapped"]);
    assert_eq!(pod.requests.other("nvidia.com/gpu"), 0);
    assert_eq!(pod.constraints.unread, Some("spec.resourceClaims[].source"));
}

#[test]
fn a_claim_holds_only_gpus_and_not_for_administration() {
    let result = |driver, device, admin| json!({"driver": driver, "pool": "n", "device": device, "adminAccess": admin});
    let results = [
        result("gpu.nvidia.com", "gpu-0", true),
        result("gpu.nvidia.com", "gpu-1", false),
        result("compute-domain.nvidia.com", "channel-0", false),
    ];
    let claim = json!({"status": {"allocation": {"devices": {"results": results}}}});
    let claim: ResourceClaim = from_value(claim).unwrap();
    assert_eq!(claim.devices, [Allocated::new("n", "gpu-1", None)]);
}

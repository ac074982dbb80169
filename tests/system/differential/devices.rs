//! Random DRA devices, GPUs and NICs, and claims for them.

use fastrand::Rng;
use serde_json::{Value, json};

use super::NODES;
use super::draw::{pick, some, sometimes};

const GPU: &str = "gpu.nvidia.com";
const NIC: &str = "nic.example.com";
const ROOT: &str = "resource.kubernetes.io/pcieRoot";
const CARDS: [(&str, &str); 3] = [
    ("NVIDIA H100 80GB HBM3", "80Gi"),
    ("NVIDIA A100-SXM4-40GB", "40Gi"),
    ("NVIDIA L4", "23Gi"),
];

const GPU_SELECTORS: [&str; 6] = [
    "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('40Gi')) >= 0",
    "device.capacity['gpu.nvidia.com'].memory.isLessThan(quantity('50G'))",
    "device.attributes['gpu.nvidia.com'].productName.lowerAscii().matches('[ah]100')",
    "device.attributes['gpu.nvidia.com'].driverVersion.isGreaterThan(semver('560.0.0'))",
    "cel.bind(it, device.attributes['gpu.nvidia.com'], it.index in [0, 2] || it.productName.endsWith('L4'))",
    "device.attributes['resource.kubernetes.io'].pcieRoot != 'pci0000:00'",
];
const NIC_SELECTORS: [&str; 3] = [
    "device.attributes['nic.example.com'].?rdma.orValue(false)",
    "'rdma' in device.attributes['nic.example.com'] && !device.attributes['nic.example.com'].rdma",
    "has(device.attributes['nic.example.com'].rdma) || device.attributes['nic.example.com'].index > 0",
];

/// Whether a node has its cards through DRA, and so none through a device plugin.
pub fn has_gpus(node: usize) -> bool {
    node % 2 == 1
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let version = if kind == "DeviceTaintRule" {
        "resource.k8s.io/v1alpha3"
    } else {
        "resource.k8s.io/v1"
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

fn taint(random: &mut Rng) -> Value {
    json!({"key": "example.com/worn", "value": pick(random, &["a", "b"]), "effect": pick(random, &["NoSchedule", "NoExecute"])})
}

/// A node's slice of one driver, and the claims that have some of its devices.
fn published(node: &str, driver: &str, random: &mut Rng) -> Vec<Value> {
    let ((product, memory), version) = (
        pick(random, &CARDS),
        pick(random, &["550.54.15", "580.65.6"]),
    );
    let devices = some(random, 6, |at, random| {
        let mut device = json!({
            "name": format!("{}-{at}", &driver[..3]),
            "attributes": {"index": {"int": at}, ROOT: {"string": format!("pci0000:0{}", random.u32(..3))}},
            "taints": sometimes(random, 8, |random| json!([taint(random)])),
        });
        if driver == GPU {
            device["capacity"] = json!({"memory": {"value": memory}});
            let attributes = &mut device["attributes"];
            (attributes["type"], attributes["productName"]) =
                (json!({"string": "gpu"}), json!({"string": product}));
            attributes["driverVersion"] = json!({"version": version});
        } else {
            device["attributes"]["rdma"] =
                sometimes(random, 2, |random| json!({"bool": random.bool()}));
        }
        device
    });
    let taken = devices
        .as_array()
        .unwrap()
        .iter()
        .filter(|_| random.u32(..5) == 0);
    let mut all = Vec::from_iter(taken.map(|device| {
        let (name, request) = (
            device["name"].as_str().unwrap(),
            json!({"name": "r", "exactly": {"deviceClassName": driver}}),
        );
        let mut claim = object(
            "ResourceClaim",
            &format!("{node}-{name}"),
            json!({"devices": {"requests": [request]}}),
        );
        let result = json!({"request": "r", "driver": driver, "pool": node, "device": name});
        claim["status"] = json!({"allocation": {"devices": {"results": [result]}}});
        claim
    }));
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let slice = json!({"driver": driver, "nodeName": node, "pool": pool, "devices": devices});
    all.push(object("ResourceSlice", &format!("{node}-{driver}"), slice));
    all
}

pub fn cluster(maps_gpus: bool, random: &mut Rng) -> Vec<Value> {
    let mut all = Vec::from_iter([GPU, NIC].map(|driver| {
        let selectors = json!([{"cel": {"expression": format!("device.driver == '{driver}'")}}]);
        let mapped = (maps_gpus && driver == GPU).then_some("nvidia.com/gpu");
        object(
            "DeviceClass",
            driver,
            json!({"selectors": selectors, "extendedResourceName": mapped}),
        )
    }));
    for at in 0..3 {
        let selector = json!({
            "driver": pick(random, &[GPU, NIC]),
            "pool": format!("n{:02}", random.usize(..NODES)),
            "device": sometimes(random, 2, |random| json!(pick(random, &["gpu-0", "nic-0"]))),
        });
        let rule = json!({"deviceSelector": selector, "taint": taint(random)});
        all.push(object("DeviceTaintRule", &format!("rule-{at}"), rule));
    }
    for index in 0..NODES {
        for (driver, has_it) in [(GPU, has_gpus(index)), (NIC, random.u32(..4) > 0)] {
            if has_it {
                all.extend(published(&format!("n{index:02}"), driver, random));
            }
        }
    }
    all
}

fn alternative(random: &mut Rng) -> Value {
    let (class, selectors) = pick(
        random,
        &[(GPU, &GPU_SELECTORS[..]), (NIC, &NIC_SELECTORS[..])],
    );
    let count = pick(random, &[None, Some(1), Some(1), Some(1), Some(2), Some(3)]);
    json!({
        "deviceClassName": class,
        "allocationMode": count.map_or("All", |_| "ExactCount"),
        "count": count,
        "selectors": sometimes(random, 2, |random| json!([{"cel": {"expression": pick(random, selectors)}}])),
        "tolerations": sometimes(random, 4, |random| match random.bool() {
            true => json!([{"operator": "Exists"}]),
            false => json!([taint(random)]),
        }),
    })
}

pub fn claim(name: &str, random: &mut Rng) -> Value {
    let named = |at: usize, mut it: Value| {
        it["name"] = json!(format!("r{at}"));
        it
    };
    let requests = some(random, 2, |at, random| {
        named(
            at,
            match random.u32(..4) {
                0 => {
                    json!({"firstAvailable": some(random, 3, |at, random| named(at, alternative(random)))})
                }
                _ => json!({"exactly": alternative(random)}),
            },
        )
    });
    // kube-scheduler gives up on the whole pod if any one node's devices break a constraint of `All`.
    let takes_all = requests.to_string().contains("All");
    let constraints = sometimes(
        random,
        2,
        |random| json!([{"matchAttribute": ROOT, "requests": sometimes(random, 3, |_| json!(["r0"]))}]),
    );
    let constraints = (!takes_all).then_some(constraints);
    object(
        "ResourceClaim",
        name,
        json!({"devices": {"requests": requests, "constraints": constraints}}),
    )
}

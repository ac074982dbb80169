//! `gpuctl usage`, `gpuctl mig plan` and `gpuctl sharing check`.

mod check;
mod live;
mod plan;
mod spelling;
mod usage;

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::{Ran, gpuctl, left_out};

/// Runs gpuctl with `input` as its standard input.
pub fn run(arguments: &str, input: &str) -> Ran {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    file.rewind().unwrap();
    Ran::new(gpuctl(arguments).stdin(file))
}

pub fn dump(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

/// One of NVIDIA's own files, which are kept in ../shared.
fn vendor_file(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../shared/vendor-files")
        .join(name);
    if !path.exists() {
        left_out(&format!("reading {name}: ../shared is absent"));
    }
    path.exists().then_some(path)
}

/// Words such as `gpu=4`, with NVIDIA's domain before each key.
fn nvidia(pairs: &str) -> Map<String, Value> {
    let pairs = pairs
        .split_whitespace()
        .map(|it| it.split_once('=').unwrap());
    pairs
        .map(|(key, value)| (format!("nvidia.com/{key}"), value.into()))
        .collect()
}

pub const H100: &str = "gpu.product=NVIDIA-H100-80GB-HBM3 gpu.memory=81559";

pub fn node(name: &str, labels: &str, allocatable: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": nvidia(labels)},
        "status": {"allocatable": nvidia(allocatable), "capacity": nvidia(allocatable)},
    })
}

/// `name` is `NAMESPACE/NAME`. With an empty `node` it waits.
pub fn pod(name: &str, node: &str, limits: &str) -> Value {
    let (namespace, name) = name.split_once('/').unwrap();
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"nodeName": node, "containers": [{"name": "c", "image": "i", "resources": {"limits": nvidia(limits)}}]},
    })
}

fn job(name: &str, workers: u32, share: Value) -> Value {
    json!({
        "apiVersion": "gpucloud.dev/v1", "kind": "GpuJob",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"image": "i", "workers": workers, "share": share},
    })
}

pub fn slice(node: &str, devices: &[Value]) -> Value {
    json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice",
        "metadata": {"name": node},
        "spec": {
            "driver": "gpu.nvidia.com", "nodeName": node, "devices": devices,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        },
    })
}

/// A whole H100, or with a profile a MIG instance of one.
pub fn device(name: &str, profile: Option<&str>) -> Value {
    let mut device = json!({
        "name": name,
        "attributes": {"type": {"string": "gpu"}, "productName": {"string": "NVIDIA H100 80GB HBM3"}},
        "capacity": {"memory": {"value": "80Gi"}},
    });
    if let Some(profile) = profile {
        device["attributes"]["type"]["string"] = "mig".into();
        device["attributes"]["profile"] = json!({"string": profile});
    }
    device
}

pub fn claim(name: &str, node: &str, device: &str) -> Value {
    let result =
        json!({"request": "gpu", "driver": "gpu.nvidia.com", "pool": node, "device": device});
    json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}]}},
        "status": {"allocation": {"devices": {"results": [result]}}},
    })
}

/// Each row of a usage report as its values under `keys`.
pub fn rows(report: &Value, keys: &str) -> Vec<String> {
    let row = |row: &Value| {
        let cells = keys
            .split(' ')
            .map(|key| row[key].to_string().replace('"', ""));
        cells.collect::<Vec<_>>().join(" ")
    };
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

/// Each card of a plan as `NODE INDEX: PROFILE@START ...`.
fn cards(plan: &Value) -> Vec<String> {
    let mut all = Vec::new();
    for node in plan["nodes"].as_array().unwrap() {
        for card in node["cards"].as_array().unwrap() {
            let mut text = format!(
                "{} {}:",
                node["name"].as_str().unwrap_or("-"),
                card["index"]
            );
            for it in card["instances"].as_array().unwrap() {
                text += &format!(" {}@{}", it["profile"].as_str().unwrap(), it["start"]);
            }
            all.push(text);
        }
    }
    all
}

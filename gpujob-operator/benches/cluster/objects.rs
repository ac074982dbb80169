//! The objects that the trials are made of, and the plain requests that write them.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use gpu_types::{GpuJob, names};
use http::{Method, Request};
use kube::Client;
use reconcile_testkit::{NodeBuilder, install_crd};
use serde::Serialize;
use serde_json::{Value, json};

pub const GPUS_A_NODE: usize = 8;
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const JOBS: &str = "/apis/gpucloud.dev/v1/namespaces/default/gpujobs";
pub const SERVICES: &str = "/api/v1/namespaces/default/services";

const CONNECTIONS: usize = 64;
const IMAGE: &str = "registry.example/vision/train:2026.01";

pub fn node_name(number: usize) -> String {
    format!("node-{number:05}")
}

/// The definitions, and nodes in racks of 16.
pub async fn install(client: &Client, nodes: usize) -> Result<()> {
    for crd in gpu_types::crds() {
        install_crd(client, &crd).await?;
    }
    for_each(nodes, async |number| {
        let node = NodeBuilder::new(&node_name(number))
            .cpu(96)
            .memory("1Ti")
            .resource(names::NVIDIA_GPU, GPUS_A_NODE)
            .label("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3")
            .label("example.com/rack", &format!("rack-{}", number / 16));
        Ok(node.create(client).await?)
    })
    .await
}

pub fn pod(name: &str, scheduler: &str, gpus: usize) -> Value {
    let resources = json!({"cpu": "4", "memory": "32Gi", names::NVIDIA_GPU: gpus.to_string()});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": "train", "team": "vision"}},
        "spec": {
            "schedulerName": scheduler,
            "restartPolicy": "Never",
            "containers": [{
                "name": "worker",
                "image": IMAGE,
                "command": ["python", "train.py"],
                "resources": {"requests": resources, "limits": resources},
            }],
        },
    })
}

/// One of a sweep: no two have the same arguments. Each worker has one GPU.
pub fn job(number: usize, workers: usize) -> Value {
    json!({
        "apiVersion": "gpucloud.dev/v1",
        "kind": "GpuJob",
        "metadata": {"name": format!("job-{number:06}")},
        "spec": {
            "image": IMAGE,
            "command": ["python", "train.py"],
            "args": [format!("--seed={number}")],
            "workers": workers,
            "resources": {"requests": {"cpu": "4", "memory": "32Gi"}},
        },
    })
}

/// The same with an image and a memory request of its own.
pub fn unlike_job(number: usize, workers: usize) -> Value {
    let mut job = job(number, workers);
    job["spec"]["image"] = format!("{IMAGE}.{number}").into();
    job["spec"]["resources"]["requests"]["memory"] = format!("{}Mi", 32_768 + number).into();
    job
}

pub async fn submit(client: &Client, job: &Value) -> Result<GpuJob> {
    let stored = post(client, JOBS, job).await?;
    Ok(serde_json::from_str(&stored)?)
}

pub async fn bind(client: &Client, pod: &str, node: usize) -> Result<()> {
    let binding = json!({"metadata": {"name": pod}, "target": {"name": node_name(node)}});
    post(client, &format!("{PODS}/{pod}/binding"), &binding).await?;
    Ok(())
}

pub async fn post(client: &Client, path: &str, body: &impl Serialize) -> Result<String> {
    send(client, Method::POST, path, "application/json", body).await
}

pub async fn patch(client: &Client, path: &str, body: &Value) -> Result<String> {
    let merge = "application/merge-patch+json";
    send(client, Method::PATCH, path, merge, body).await
}

async fn send(
    client: &Client,
    method: Method,
    path: &str,
    content_type: &str,
    body: &impl Serialize,
) -> Result<String> {
    let request = Request::builder().method(method).uri(path);
    let request = request.header("content-type", content_type);
    let request = request.body(serde_json::to_vec(body)?)?;
    Ok(client.request_text(request).await?)
}

/// Does `work` for each number below `count`, on many connections.
pub async fn for_each(count: usize, work: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    for_each_on(CONNECTIONS, count, work).await
}

pub async fn for_each_on(
    connections: usize,
    count: usize,
    work: impl AsyncFn(usize) -> Result<()>,
) -> Result<()> {
    let all = stream::iter(0..count).map(|number| work(number));
    all.buffer_unordered(connections).try_collect().await
}

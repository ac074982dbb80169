//! A new control plane for each trial, and the ways in which every trial on it is observed.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::Request;
use http_body_util::BodyExt;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::client::Body;
use kube::{Api, Client};
use reconcile_testkit::ControlPlane;
use tokio::task::JoinHandle;

use crate::objects::{self, GPUS_A_NODE, PODS};

pub const NODES: usize = 1000;

pub struct Cluster {
    pub plane: ControlPlane,
    pub client: Client,
}

/// How many requests of each kind have changed something or were dry runs.
pub type Writes = BTreeMap<String, f64>;

impl Cluster {
    pub async fn start() -> Result<Self> {
        Self::with_nodes(NODES).await
    }

    pub async fn with_nodes(nodes: usize) -> Result<Self> {
        let plane = ControlPlane::builder().start().await?;
        let client = plane.client();
        objects::install(&client, nodes).await?;
        Ok(Self { plane, client })
    }

    /// Lets the next program lead at once. There may be no lease yet.
    pub async fn drop_leases(&self) {
        let leases = Api::<Lease>::namespaced(self.client.clone(), "kube-system");
        for name in ["kube-scheduler", gpujob_operator::NAME] {
            let _ = leases.delete(name, &Default::default()).await;
        }
    }

    /// Lets the set-up's work die down. The task then ends at the moment that `count` pods are bound.
    ///
    /// It watches in protobuf, as kubelets do, so that it spares no scheduler an encoding.
    pub async fn await_bindings(&self, count: usize) -> Result<JoinHandle<Result<Instant>>> {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let client = self.client.clone();
        let mut watch = watch_bound_pods(&client).await?;
        Ok(tokio::spawn(async move {
            // The server ends a watch that falls behind. A new one begins with all that are bound.
            while !brings(watch, count).await? {
                watch = watch_bound_pods(&client).await?;
            }
            Ok(Instant::now())
        }))
    }

    /// Fails unless just `count` pods are bound, and no node has more of them than GPUs.
    pub async fn verify(&self, count: usize) -> Result<()> {
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        let mut on_nodes = HashMap::<_, usize>::new();
        for pod in pods.list(&Default::default()).await? {
            let node = pod.spec.and_then(|spec| spec.node_name);
            let node = node.context("a pod is not bound")?;
            *on_nodes.entry(node).or_default() += 1;
        }
        let bound: usize = on_nodes.values().sum();
        ensure!(bound == count, "{bound} pods are bound, not {count}");
        let fit = on_nodes.values().all(|pods| *pods <= GPUS_A_NODE);
        ensure!(fit, "a node has more pods than GPUs");
        Ok(())
    }

    /// By the API server's own count, and without the leases.
    pub async fn writes(&self) -> Result<Writes> {
        let request = Request::get("/metrics").body(Vec::new())?;
        let metrics = self.client.request_text(request).await?;
        let mut writes = Writes::new();
        for line in metrics.lines() {
            let Some(series) = line.strip_prefix("apiserver_request_total{") else {
                continue;
            };
            let (labels, count) = series.split_once("} ").context("a metric has no value")?;
            let labels = labels.split(',').filter_map(|label| label.split_once('='));
            let labels: HashMap<_, _> = labels.collect();
            let label = |name| labels.get(name).map_or("", |it| it.trim_matches('"'));
            if ["GET", "LIST", "WATCH"].contains(&label("verb")) || label("resource") == "leases" {
                continue;
            }
            let what = [label("resource"), label("subresource")].join("/");
            let mut what = what.trim_end_matches('/').to_owned();
            if !label("dry_run").is_empty() {
                what += " (dry run)";
            } else if !label("code").starts_with('2') {
                what += " (refused)";
            }
            *writes.entry(what).or_default() += count.parse::<f64>()?;
        }
        Ok(writes)
    }

    /// Such as `2000 pods, 2000 pods/binding`.
    pub async fn writes_since(&self, before: &Writes) -> Result<String> {
        let now = self.writes().await?;
        let added = now.iter().filter_map(|(what, count)| {
            let added = count - before.get(what).unwrap_or(&0.0);
            (added > 0.0).then(|| format!("{added} {what}"))
        });
        Ok(added.collect::<Vec<_>>().join(", "))
    }
}

async fn watch_bound_pods(client: &Client) -> Result<Body> {
    let query = "watch=true&resourceVersion=0&fieldSelector=spec.nodeName%21%3D";
    let request = Request::get(format!("{PODS}?{query}"))
        .header("accept", "application/vnd.kubernetes.protobuf");
    let response = client.send(request.body(Body::empty())?).await?;
    ensure!(response.status().is_success(), "cannot watch the pods");
    Ok(response.into_body())
}

/// Returns once `count` events have come, or the watch has ended without.
async fn brings(mut watch: Body, count: usize) -> Result<bool> {
    let (mut pending, mut events) = (Vec::new(), 0);
    while events < count {
        let Some(frame) = watch.frame().await else {
            return Ok(false);
        };
        pending.extend(frame?.into_data().unwrap_or_default());
        // Each event follows its length.
        while let Some((length, rest)) = pending.split_first_chunk()
            && let length = u32::from_be_bytes(*length) as usize
            && rest.len() >= length
        {
            pending.drain(..4 + length);
            events += 1;
        }
    }
    Ok(true)
}

//! Stands in for a Prometheus that scrapes the operator and NVIDIA's DCGM exporter.
//! Notebooks' cards are idle, and all others busy.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use gpu_types::cluster::{GpuType, Pod};
use gpu_types::names;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::teams::{NOTEBOOK, TEAMS, USER};

/// Fewer pods than this run only while the example starts.
const FIRST_PODS: usize = 40;

/// Its URL on loopback, and what serves it.
pub async fn serve(client: Client) -> Result<(String, impl Future<Output = Result<()>>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let serving = async move {
        loop {
            let (socket, client) = (listener.accept().await?.0, client.clone());
            let service = hyper::service::service_fn(move |request: http::Request<_>| {
                answer(client.clone(), request.uri().clone())
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    };
    Ok((url, serving))
}

/// Answers as if the pods that run now had run at every time that is asked for.
async fn answer(client: Client, uri: http::Uri) -> Result<http::Response<Full<Bytes>>> {
    let asked = HashMap::<_, _>::from_iter(form_urlencoded::parse(
        uri.query().unwrap_or_default().as_bytes(),
    ));
    let number = |name: &str| asked.get(name).and_then(|it| it.parse::<usize>().ok());
    let times = number("start").unwrap_or(0)..=number("end").unwrap_or(0);
    let times = times.step_by(number("step").unwrap_or(1));
    let query = asked.get("query").map_or("", |it| it);

    let mut series = Vec::new();
    for pod in running_pods(client).await? {
        let cards: u64 = (serde_json::from_value::<Pod>(json!(pod))?.requests.others())
            .map(|it| it.1)
            .sum();
        let samples = match query {
            _ if !query.contains("gpujob_pod_gpus") => activity(&pod, cards),
            _ if query.starts_with("count_over_time") => vec![(holder(&pod), 60.0)],
            _ => vec![(holder(&pod), cards as f64)],
        };
        series.extend(samples.into_iter().map(|(labels, value)| {
            let values = Vec::from_iter(times.clone().map(|time| (time, value.to_string())));
            json!({"metric": labels, "values": values})
        }));
    }
    let answer = json!({"status": "success", "data": {"resultType": "matrix", "result": series}});
    Ok(http::Response::new(answer.to_string().into()))
}

/// An empty answer would say that no exporter is scraped, so this waits for the first jobs.
async fn running_pods(client: Client) -> Result<Vec<core::Pod>> {
    let running = ListParams::default().fields("status.phase=Running");
    loop {
        let pods = Api::all(client.clone()).list(&running).await?.items;
        if pods.len() >= FIRST_PODS {
            return Ok(pods);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// The exporter's labels for each of the pod's cards, with the part of the time that it is busy.
fn activity(pod: &core::Pod, cards: u64) -> Vec<(Value, f64)> {
    let busy = match pod.name_any().starts_with(NOTEBOOK) {
        true => 0.01,
        false => 0.75 + fastrand::f64() / 5.0,
    };
    let node = pod.spec.as_ref().and_then(|it| it.node_name.as_ref());
    Vec::from_iter((0..cards).map(|card| {
        let uuid = format!("GPU-{}-{card}", pod.name_any());
        let labels = json!({"hostname": node, "gpu": card.to_string(), "UUID": uuid, "namespace": pod.namespace(), "pod": pod.name_any()});
        (labels, busy)
    }))
}

/// The labels of the operator's gauge for the pod.
fn holder(pod: &core::Pod) -> Value {
    let namespace = pod.namespace().unwrap_or_default();
    let team = TEAMS.iter().find(|it| it.name == namespace);
    json!({
        "workload_namespace": namespace,
        "workload_pod": pod.name_any(),
        "workload": pod.labels().get(names::JOB_LABEL),
        "queue": namespace,
        "user": pod.labels().get(USER),
        "type": team.map(|it| GpuType::new(it.gpu_type).to_string()),
    })
}

//! Stands in for a Prometheus that scrapes NVIDIA's DCGM exporter. Notebooks' cards are idle, and all others busy.

use std::time::Duration;

use anyhow::Result;
use gpu_types::cluster::Pod;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::json;
use tokio::net::TcpListener;

use super::teams::NOTEBOOK;

/// Fewer pods than this run only while the example starts.
const FIRST_PODS: usize = 40;

/// Its URL on loopback, and what serves it.
pub async fn serve(client: Client) -> Result<(String, impl Future<Output = Result<()>>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let serving = async move {
        loop {
            let (socket, client) = (listener.accept().await?.0, client.clone());
            let service = hyper::service::service_fn(move |_| answer(client.clone()));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    };
    Ok((url, serving))
}

/// Whatever the query, a series for each card that is held, with the part of the time that it is busy.
async fn answer(client: Client) -> Result<http::Response<Full<Bytes>>> {
    let running = ListParams::default().fields("status.phase=Running");
    let mut series = Vec::new();
    let pods = Api::<core::Pod>::all(client);
    // An empty answer would say that no exporter is scraped, so the first waits for the first jobs.
    while pods.list(&running).await?.items.len() < FIRST_PODS {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    for pod in pods.list(&running).await? {
        let pod: Pod = serde_json::from_value(json!(pod))?;
        let busy = match pod.name.starts_with(NOTEBOOK) {
            true => 0.01,
            false => 0.75 + fastrand::f64() / 5.0,
        };
        for card in 0..pod.requests.others().map(|it| it.1).sum() {
            let uuid = format!("GPU-{}-{card}", pod.uid);
            let labels = json!({"hostname": pod.node_name, "gpu": card.to_string(), "UUID": uuid, "namespace": pod.namespace, "pod": pod.name});
            series.push(json!({"metric": labels, "value": [0, busy.to_string()]}));
        }
    }
    let answer = json!({"status": "success", "data": {"resultType": "vector", "result": series}});
    Ok(http::Response::new(answer.to_string().into()))
}

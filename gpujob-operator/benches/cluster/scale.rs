//! A full cluster with a long line, at the usual size and at ten times that.
//!
//! The in-process API server lives in the benchmark and is reached over loopback, so that the
//! operator's time and memory are its own.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gpu_types::names::SCHEDULER;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::Client;
use reconcile_testkit::{ApiServer, Match, Request, Verb};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::objects::{self, GPUS_A_NODE, PODS};
use crate::program::Program;
use crate::{Options, Spread, print_ratio};

/// What these cost is taken for what any cluster costs.
const FEWEST_NODES: usize = 10;
const USUAL_NODES: usize = 1000;
const PODS_A_NODE: usize = 10;
const JOBS_A_NODE: usize = 10;
/// Of each waiting job. One GPU that comes free changes every job's numbers, and starts none.
const WORKERS: usize = 4;
const OPERATOR: &str = "operator";
const OBSERVED: Duration = Duration::from_secs(20);

/// The operator's CPU seconds for the two phases that grow with the input, and its peak megabytes.
type Figures = [f64; 3];

pub async fn run(options: &Options) -> Result<()> {
    let fixed = trial(FEWEST_NODES, options).await?;
    // Being short, it varies the most.
    let mut rounds = Vec::new();
    for _ in 0..options.rounds {
        rounds.push(trial(USUAL_NODES, options).await?);
    }
    let usual: Figures = std::array::from_fn(|at| Spread::of(&rounds, |it| it[at]).median());
    let tenfold = trial(10 * USUAL_NODES, options).await?;
    let names = ["CPU to take over", "CPU to refill a tenth", "peak memory"];
    for (at, name) in names.into_iter().enumerate() {
        let what = format!("{name}, at ten times the size");
        print_ratio(&what, tenfold[at] / usual[at]);
        let net = (tenfold[at] - fixed[at]) / (usual[at] - fixed[at]);
        println!("     without what any cluster costs: {net:.3}");
    }
    Ok(())
}

async fn trial(nodes: usize, options: &Options) -> Result<Figures> {
    let (pods, jobs) = (nodes * PODS_A_NODE, nodes * JOBS_A_NODE);
    println!("\n{nodes} full nodes, {pods} pods and {jobs} waiting jobs, in process");
    let server = ApiServer::new();
    let client = server.client();
    fill(&client, nodes).await?;
    let (kubeconfig, _listener) = expose(server.connect(OPERATOR).client()).await?;
    let mut operator = Program::operator(&options.operator, kubeconfig.path())?;
    let mut stage = Stage {
        server: &server,
        operator: &mut operator,
    };

    let mut told = HashSet::new();
    let all_told = |write: &Request| {
        if write.resource.ends_with("/status") && write.name.starts_with("job-") {
            told.insert(write.name.clone());
        }
        told.len() == jobs
    };
    let take_over = stage.until("every job has its reason", all_told).await?;
    // The head of the queue is shown to autoscalers, and nodes are drained for it.
    stage.until_quiet().await?;
    stage.observe("idle").await?;

    objects::patch(&client, &status_of_pod(0), &ended()).await?;
    stage.observe("one GPU is freed").await?;

    let freed = nodes / 10 * GPUS_A_NODE;
    let end = async |it| {
        objects::patch(&client, &status_of_pod(it + 1), &ended())
            .await
            .map(drop)
    };
    let mut bound = 0;
    let all_bound = |write: &Request| {
        bound += usize::from(write.resource == "pods/binding");
        bound == freed
    };
    let (refill, ()) = tokio::try_join!(
        stage.until("a tenth of the GPUs is refilled", all_bound),
        objects::for_each(freed, end),
    )?;
    let peak = operator.usage()?.peak_megabytes;
    println!("  peak memory: {peak:.0} MB");
    Ok([take_over, refill, peak])
}

/// Every GPU has a pod of ours on it, and every node two of another scheduler's.
async fn fill(client: &Client, nodes: usize) -> Result<()> {
    objects::install(client, nodes).await?;
    let ours = nodes * GPUS_A_NODE;
    objects::for_each(nodes * PODS_A_NODE, async |number| {
        let (mut pod, node) = match number < ours {
            true => (
                objects::pod(&pod_name(number), SCHEDULER, 1),
                number / GPUS_A_NODE,
            ),
            false => (
                objects::pod(&pod_name(number), "default-scheduler", 0),
                number % nodes,
            ),
        };
        pod["spec"]["nodeName"] = objects::node_name(node).into();
        objects::post(client, PODS, &pod).await.map(drop)
    })
    .await?;
    let submit = async |number| {
        objects::submit(client, &objects::job(number, WORKERS))
            .await
            .map(drop)
    };
    objects::for_each(nodes * JOBS_A_NODE, submit).await
}

fn pod_name(number: usize) -> String {
    format!("pod-{number:06}")
}

fn status_of_pod(number: usize) -> String {
    format!("{PODS}/{}/status", pod_name(number))
}

fn ended() -> serde_json::Value {
    json!({"status": {"phase": "Succeeded"}})
}

struct Stage<'a> {
    server: &'a ApiServer,
    operator: &'a mut Program,
}

impl Stage<'_> {
    /// Waits for the write that is the `last`, and returns the CPU seconds that it took.
    async fn until(&mut self, what: &str, mut last: impl FnMut(&Request) -> bool) -> Result<f64> {
        let (start, before) = (Instant::now(), self.operator.usage()?);
        let (server, mut writes) = (self.server, 0);
        let work = async {
            loop {
                sleep(Duration::from_millis(100)).await;
                for write in take_writes(server) {
                    writes += 1;
                    if last(&write) {
                        return Ok(());
                    }
                }
            }
        };
        self.operator.until(work).await?;
        let cpu = self.operator.usage()?.cpu_seconds - before.cpu_seconds;
        let took = start.elapsed();
        println!("  {what}: {took:.1?}, {cpu:.2} s of CPU, {writes} writes");
        Ok(cpu)
    }

    async fn until_quiet(&mut self) -> Result<()> {
        for _ in 0..20 {
            take_writes(self.server);
            sleep(Duration::from_secs(15)).await;
            if take_writes(self.server).is_empty() {
                return Ok(());
            }
        }
        bail!("the operator never stops writing")
    }

    async fn observe(&mut self, what: &str) -> Result<()> {
        let before = self.operator.usage()?;
        sleep(OBSERVED).await;
        let cpu = self.operator.usage()?.cpu_seconds - before.cpu_seconds;
        let dry_runs = self
            .server
            .count(Match::new(Verb::Create, "pods").dry_run(true));
        let writes = take_writes(self.server).len();
        println!(
            "  {what}: {writes} writes, {dry_runs} dry runs and {cpu:.2} s of CPU in {OBSERVED:?}"
        );
        Ok(())
    }
}

/// The operator's since the last call, without dry runs and its lease.
fn take_writes(server: &ApiServer) -> Vec<Request> {
    let mut writes = server.clear_requests();
    writes.retain(|it| it.client == OPERATOR && it.is_write() && !it.resource.starts_with("lease"));
    writes
}

/// Serves `client` on loopback for as long as the guard lives. Returns a kubeconfig for that.
async fn expose(client: Client) -> Result<(NamedTempFile, impl Drop)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let config = json!({
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    });
    let file = NamedTempFile::new()?;
    std::fs::write(&file, config.to_string())?;
    let forward = move |request: http::Request<Incoming>| {
        let client = client.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await?.to_bytes();
            let request = http::Request::from_parts(head, body.into());
            anyhow::Ok(client.send(request).await?)
        }
    };
    let mut guard = tokio::task::JoinSet::new();
    guard.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            let service = service_fn(forward.clone());
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok((file, guard))
}

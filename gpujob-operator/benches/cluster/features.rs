//! Pods with topology spread, and pods with claims that select by CEL, on a large cluster.

use std::time::Instant;

use anyhow::Result;
use gpu_types::{cluster::ResourceClaim, names::SCHEDULER};
use gpujob_testkit::dra::{self, DRIVER};
use kube::Client;
use reconcile_testkit::NodeBuilder;
use serde_json::{Value, json};

use crate::objects::{self, GPUS_A_NODE, for_each, node_name, patch, post};
use crate::program::Program;
use crate::real::Cluster;
use crate::{Options, Spread, print_ratio};

const NODES: usize = 5000;
const PODS: usize = 2000;

/// kube-scheduler is timed on so many of the pods, since all would take it minutes.
const SAMPLE: usize = 300;

const DRA: &str = "/apis/resource.k8s.io/v1";
const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const ZONE: &str = "topology.kubernetes.io/zone";
const LARGE: &str = "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('60Gi')) >= 0";

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Spread,
    Claims,
}

#[derive(Clone, Copy, PartialEq)]
enum Binder {
    ReadyMade,
    KubeScheduler,
    Operator,
}

pub async fn run(options: &Options) -> Result<()> {
    for (shape, words) in [
        (Shape::Spread, "spread over zones and hosts"),
        (Shape::Claims, "with a claim for a large card"),
    ] {
        println!("\n{PODS} waiting pods {words}, on {NODES} nodes");
        let mut rates = [const { Vec::new() }; 3];
        for _ in 0..options.rounds {
            for (binder, rates) in [Binder::ReadyMade, Binder::KubeScheduler, Binder::Operator]
                .into_iter()
                .zip(&mut rates)
            {
                rates.push(trial(shape, binder, options).await?);
            }
        }
        let cpu = rates.each_ref().map(|all| Spread::of(all, |it| it.1));
        let [ceiling, theirs, ours] = rates.map(|all| Spread::of(&all, |it| it.0));
        println!("  ready-made      {ceiling} pods/s");
        println!(
            "  kube-scheduler  {theirs:.1} pods/s; {:.2} ms of CPU a pod",
            cpu[1]
        );
        println!(
            "  the operator    {ours} pods/s; {:.2} ms of CPU a pod",
            cpu[2]
        );
        let (ahead, reached) = (
            ours.median() / theirs.median(),
            ours.median() / ceiling.median(),
        );
        print_ratio("rate against kube-scheduler's", ahead);
        print_ratio("rate against the ceiling", reached);
    }
    Ok(())
}

fn name(number: usize) -> String {
    format!("pod-{number:05}")
}

/// Ten zones. With claims the cards are DRA's, and every other node has small ones.
async fn add_nodes(client: &Client, shape: Shape) -> Result<()> {
    let selector = json!({"cel": {"expression": format!("device.driver == '{DRIVER}'")}});
    let class = json!({"metadata": {"name": DRIVER}, "spec": {"selectors": [selector]}});
    post(client, &format!("{DRA}/deviceclasses"), &class).await?;
    for_each(NODES, async |number| {
        let node = NodeBuilder::new(&node_name(number)).cpu(96).memory("1Ti");
        let node = node.label(ZONE, &format!("zone-{}", number % 10));
        if shape == Shape::Spread {
            return Ok(node
                .resource("nvidia.com/gpu", GPUS_A_NODE)
                .create(client)
                .await?);
        }
        node.create(client).await?;
        let cards = (0..GPUS_A_NODE as u32).map(dra::card).map(|mut card| {
            if number % 2 == 1 {
                card["attributes"]["productName"]["string"] = json!("NVIDIA L40S");
                card["capacity"]["memory"]["value"] = json!("45Gi");
            }
            card
        });
        post(
            client,
            &format!("{DRA}/resourceslices"),
            &dra::slice(&node_name(number), cards),
        )
        .await
        .map(drop)
    })
    .await
}

async fn add_pod(client: &Client, shape: Shape, name: &str, scheduler: &str) -> Result<Value> {
    let mut pod = objects::pod(name, scheduler, usize::from(shape == Shape::Spread));
    if shape == Shape::Spread {
        let rules = [(ZONE, "DoNotSchedule"), ("kubernetes.io/hostname", "ScheduleAnyway")].map(|(key, when)| {
            json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": {"app": "train"}}})
        });
        pod["spec"]["topologySpreadConstraints"] = json!(rules);
    } else {
        let request = json!({"name": "gpu", "exactly": {"deviceClassName": DRIVER, "selectors": [{"cel": {"expression": LARGE}}]}});
        post(
            client,
            CLAIMS,
            &json!({"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}}),
        )
        .await?;
        pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": name}]);
    }
    Ok(serde_json::from_str(
        &post(client, objects::PODS, &pod).await?,
    )?)
}

/// The writes that any scheduler has to make for a pod.
async fn bind(client: &Client, shape: Shape, number: usize, uid: &Value) -> Result<()> {
    let (name, node) = (name(number), 2 * number);
    if shape == Shape::Claims {
        patch(
            client,
            &format!("{CLAIMS}/{name}"),
            &json!({"metadata": {"finalizers": [ResourceClaim::FINALIZER]}}),
        )
        .await?;
        let mut status = dra::allocated(&name, &node_name(node), "gpu-0", None)["status"].take();
        status["reservedFor"] = json!([{"resource": "pods", "name": name, "uid": uid}]);
        patch(
            client,
            &format!("{CLAIMS}/{name}/status"),
            &json!({"status": status}),
        )
        .await?;
    }
    objects::bind(client, &name, node).await
}

/// The seconds, by the clock and of CPU, from a program's start until `count` pods are bound.
async fn time(
    cluster: &Cluster,
    binder: Binder,
    count: usize,
    options: &Options,
) -> Result<[f64; 2]> {
    let (all_bound, kubeconfig) = (
        cluster.await_bindings(count).await?,
        cluster.plane.kubeconfig(),
    );
    cluster.drop_leases().await;
    let start = Instant::now();
    let mut program = match binder {
        Binder::Operator => Program::operator(&options.operator, kubeconfig)?,
        _ => Program::kube_scheduler(kubeconfig)?,
    };
    let end = program.until(async { all_bound.await? }).await?;
    Ok([(end - start).as_secs_f64(), program.usage()?.cpu_seconds])
}

/// Pods a second, and milliseconds of CPU a pod. What the program takes to start and bind one is left out.
async fn trial(shape: Shape, binder: Binder, options: &Options) -> Result<(f64, f64)> {
    let cluster = Cluster::with_nodes(0).await?;
    let client = &cluster.client;
    add_nodes(client, shape).await?;
    let (scheduler, count) = match binder {
        Binder::KubeScheduler => ("default-scheduler", SAMPLE),
        _ => (SCHEDULER, PODS),
    };
    let mut starting = [0.0; 2];
    if binder != Binder::ReadyMade {
        add_pod(client, shape, "first", scheduler).await?;
        starting = time(&cluster, binder, 1, options).await?;
    }
    let uids = std::sync::Mutex::new(vec![Value::Null; PODS]);
    for_each(PODS, async |number| {
        let mut pod = add_pod(client, shape, &name(number), scheduler).await?;
        uids.lock().unwrap()[number] = pod["metadata"]["uid"].take();
        Ok(())
    })
    .await?;
    let [seconds, cpu] = if binder == Binder::ReadyMade {
        let (uids, all_bound) = (uids.into_inner()?, cluster.await_bindings(PODS).await?);
        let start = Instant::now();
        for_each(PODS, async |number| {
            bind(client, shape, number, &uids[number]).await
        })
        .await?;
        [(all_bound.await?? - start).as_secs_f64(), 0.0]
    } else {
        time(&cluster, binder, count + 1, options).await?
    };
    if binder == Binder::Operator {
        cluster.verify(PODS + 1).await?;
    }
    Ok((
        count as f64 / (seconds - starting[0]),
        (cpu - starting[1]) * 1e3 / count as f64,
    ))
}

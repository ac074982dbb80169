//! We and kube-scheduler must accept the same nodes for the same pod.
//!
//! kube-scheduler tells an extender which nodes passed its filters. Ours notes them and refuses all,
//! so no pod is bound and every pod meets the same cluster.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use gpu_scheduler::{Gang, Scheduler};
use gpu_types::{GpuJob, Worker, cluster};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};
use reconcile_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::generated;

const NODES: usize = 16;
const OCCUPANTS: usize = 24;
const PODS: usize = 400;

/// The nodes that passed kube-scheduler's filters, by pod name.
type Accepted = Arc<Mutex<HashMap<String, Vec<String>>>>;

fn start_extender() -> (String, Accepted) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, accepted) = (
        format!("http://{}", listener.local_addr().unwrap()),
        Accepted::default(),
    );
    let noted = accepted.clone();
    std::thread::spawn(move || {
        listener
            .incoming()
            .for_each(|stream| answer(&stream.unwrap(), &noted))
    });
    (url, accepted)
}

fn answer(mut stream: &TcpStream, accepted: &Accepted) {
    let mut reader = BufReader::new(stream);
    let headers: Vec<_> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let Some(length) = headers
        .iter()
        .find_map(|line| line.strip_prefix("Content-Length: "))
    else {
        return;
    };
    let request: Value = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
    let mut nodes: Vec<String> = serde_json::from_value(request["NodeNames"].clone()).unwrap();
    nodes.sort();
    accepted.lock().unwrap().insert(
        request["Pod"]["metadata"]["name"].as_str().unwrap().into(),
        nodes,
    );
    let _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n{\"NodeNames\": []}");
}

#[tokio::test]
async fn we_accept_the_nodes_that_kube_scheduler_accepts() {
    let (url, accepted) = start_extender();
    let config = tempfile::NamedTempFile::new().unwrap();
    let settings = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "kubeconfig", "qps": 1000, "burst": 1000},
        "profiles": [{"schedulerName": "gpujob", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"}],
    });
    std::fs::write(&config, settings.to_string()).unwrap();
    let flag = format!("--config={}", config.path().display());
    let Some(plane) = ControlPlane::builder()
        .scheduler(&[&flag])
        .start_for_test()
        .await
    else {
        return;
    };
    let (client, post, all) = (plane.client(), PostParams::default(), ListParams::default());
    let pods = |namespace: &str| Api::<Pod>::namespaced(client.clone(), namespace);

    let mut random = Rng::with_seed(1);
    let mut ours = Scheduler::new();
    for namespace in Api::<Namespace>::all(client.clone())
        .list(&all)
        .await
        .unwrap()
    {
        ours.sync_object(&cluster::Namespace::try_from(&namespace).unwrap());
    }
    for index in 0..NODES {
        let node = Api::<Node>::all(client.clone())
            .create(&post, &generated::node(index, &mut random))
            .await
            .unwrap();
        ours.set_node(&cluster::Node::try_from(&node).unwrap());
    }
    for index in 0..OCCUPANTS {
        let (namespace, node) = (["default", "kube-public"][index % 2], random.usize(..NODES));
        let pod = pods(namespace)
            .create(&post, &generated::occupant(index, node, &mut random))
            .await
            .unwrap();
        ours.sync_object(&cluster::Pod::try_from(&pod).unwrap());
    }

    // Its pods come through one watch, so it knows the occupants before any later pod. Its nodes do not.
    let anywhere = json!({"containers": [{"name": "c", "image": "i"}], "schedulerName": "gpujob", "tolerations": [{"operator": "Exists"}]});
    let probe =
        serde_json::from_value(json!({"metadata": {"name": "probe"}, "spec": anywhere})).unwrap();
    let probe =
        cluster::Pod::try_from(&pods("default").create(&post, &probe).await.unwrap()).unwrap();
    let gang =
        |job: &GpuJob, pod: &cluster::Pod| Gang::from_job(&job.name_any(), job, Some(pod)).unwrap();
    let mut spec = gpu_types::GpuJobSpec::new("i");
    spec.gpus = 0;
    let everywhere = ours.accepting_nodes(&gang(&GpuJob::new("probe", spec), &probe));
    eventually("kube-scheduler to know the nodes", async || {
        (accepted.lock().unwrap().get("probe") == Some(&everywhere)).then_some(())
    })
    .await;

    let mut expected = Vec::new();
    for index in 0..PODS {
        let job = generated::job(index, &mut random);
        let pod = pods("default")
            .create(&post, &job.worker_pod(Worker::default()).unwrap())
            .await
            .unwrap();
        expected.push((
            pod.name_any(),
            ours.accepting_nodes(&gang(&job, &cluster::Pod::try_from(&pod).unwrap())),
            job,
        ));
    }
    eventually("kube-scheduler to have tried every pod", async || {
        let untried = |pod: &Pod| {
            pod.spec.as_ref().unwrap().node_name.is_none()
                && pod.status.as_ref().unwrap().conditions.is_none()
        };
        let tried = !pods("default")
            .list(&all)
            .await
            .unwrap()
            .iter()
            .any(untried);
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        tried.then_some(())
    })
    .await;

    // The extender is not asked about a pod that no node accepts.
    let accepted = accepted.lock().unwrap().clone();
    for (pod, ours, job) in &expected {
        assert_eq!(
            *ours,
            accepted.get(pod).cloned().unwrap_or_default(),
            "{}",
            json!(job.spec)
        );
    }
    let telling = expected
        .iter()
        .filter(|(_, nodes, _)| (1..NODES).contains(&nodes.len()))
        .count();
    assert!(
        telling > PODS / 2,
        "only {telling} pods fit some nodes and not others"
    );
}

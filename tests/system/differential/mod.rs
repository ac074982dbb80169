//! We and kube-scheduler must accept the same nodes for the same pod.
//!
//! kube-scheduler tells an extender which nodes passed its filters. Ours notes them and refuses all,
//! so no pod is bound and every pod meets the same cluster.

mod devices;
mod draw;
mod pods;
mod volumes;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use gpu_scheduler::{Gang, Scheduler};
use gpu_types::{GpuJob, Worker, cluster};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::resource::v1::ResourceClaim;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use reconcile_testkit::{ControlPlane, eventually};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::time::sleep;

use crate::objects::{DRA_ALPHA, DRA_GATES, create_with_status};

const NODES: usize = 16;
const OCCUPANTS: usize = 24;
const PODS: usize = 250;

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

/// `TESTKIT_SEEDS=25` tries that many clusters, and `TESTKIT_SEED=17` that one alone.
#[tokio::test]
async fn we_accept_the_nodes_that_kube_scheduler_accepts() {
    let number = |name| std::env::var(name).ok()?.parse::<u64>().ok();
    let all = 0..number("TESTKIT_SEEDS").unwrap_or(2);
    for seed in number("TESTKIT_SEED").map_or(all, |it| it..it + 1) {
        let (url, accepted) = start_extender();
        let Some((plane, _config)) = start(&url).await else {
            return;
        };
        let (client, ours) = (plane.client(), Scheduler::new());
        let mut both = Both {
            client,
            ours,
            accepted,
        };
        let mut random = Rng::with_seed(seed);
        both.build(seed % 2 == 1, &mut random).await;
        both.compare(seed, &mut random).await;
    }
}

async fn start(extender: &str) -> Option<(ControlPlane, NamedTempFile)> {
    let config = NamedTempFile::new().unwrap();
    let settings = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "kubeconfig", "qps": 1000, "burst": 1000},
        "profiles": [{"schedulerName": "gpujob", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [{"urlPrefix": extender, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"}],
    });
    std::fs::write(&config, settings.to_string()).unwrap();
    let plane = ControlPlane::builder()
        .api_server_flag(DRA_GATES)
        .api_server_flag(DRA_ALPHA);
    let plane = plane.scheduler(&[&format!("--config={}", config.path().display()), DRA_GATES]);
    Some((plane.start_for_test().await?, config))
}

/// The two schedulers, on one cluster.
struct Both {
    client: Client,
    ours: Scheduler,
    accepted: Accepted,
}

impl Both {
    /// Creates an object with its status, and shows it to our scheduler as it was stored.
    async fn add(&mut self, object: Value) -> Value {
        let stored = create_with_status(&self.client, draw::without_nulls(object)).await;
        macro_rules! sync {
            ($($kind:literal => $type:ident,)*) => {
                match stored["kind"].as_str().unwrap() {
                    $($kind => self.ours.sync_object(&cluster::$type::deserialize(&stored).unwrap()),)*
                    other => panic!("{other}"),
                }
            };
        }
        sync! {
            "Node" => Node, "Pod" => Pod, "StorageClass" => StorageClass, "PersistentVolume" => Volume,
            "PersistentVolumeClaim" => Claim, "CSINode" => CsiNode, "CSIDriver" => CsiDriver,
            "CSIStorageCapacity" => StorageCapacity, "DeviceClass" => DeviceClass,
            "DeviceTaintRule" => DeviceTaintRule, "ResourceSlice" => ResourceSlice, "ResourceClaim" => ResourceClaim,
        }
        stored
    }

    /// With `maps_gpus`, DRA's cards serve `nvidia.com/gpu` too.
    async fn build(&mut self, maps_gpus: bool, random: &mut Rng) {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        for namespace in namespaces.list(&ListParams::default()).await.unwrap() {
            self.ours
                .sync_object(&cluster::Namespace::try_from(&namespace).unwrap());
        }
        let mut objects = [
            volumes::cluster(random),
            devices::cluster(maps_gpus, random),
        ]
        .concat();
        objects.extend((0..PODS).map(|index| devices::claim(&format!("job-{index}"), random)));
        objects.extend((0..NODES).map(|index| json!(pods::node(index, random))));
        objects.extend((0..OCCUPANTS).map(|index| {
            let mut pod = json!(pods::occupant(index, random.usize(..NODES), random));
            pod["metadata"]["namespace"] = json!(["default", "default", "kube-public"][index % 3]);
            pod
        }));
        for object in objects {
            self.add(object).await;
        }

        // Its pods come through one watch, so it knows the occupants before any later pod. Its nodes do not.
        let anywhere = json!({"containers": [{"name": "c", "image": "i"}], "schedulerName": "gpujob", "tolerations": [{"operator": "Exists"}]});
        let probe = self.add(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe", "namespace": "default"}, "spec": anywhere})).await;
        let everywhere = self.accepting(&cluster::Pod::deserialize(probe).unwrap());
        eventually("kube-scheduler to know the nodes", async || {
            (self.accepted.lock().unwrap().get("probe") == Some(&everywhere)).then_some(())
        })
        .await;
        // It takes in ResourceSlices and their taints a little later.
        sleep(Duration::from_secs(2)).await;
    }

    fn accepting(&mut self, pod: &cluster::Pod) -> Vec<String> {
        let gang = Gang::from_members(&*pod.name, &pod.name, &[pod], &[]).unwrap();
        self.ours.accepting_nodes(&gang)
    }

    async fn compare(&mut self, seed: u64, random: &mut Rng) {
        let mut expected = Vec::new();
        for index in 0..PODS {
            let job = pods::job(index, random);
            let mut pod = json!(job.worker_pod(Worker::default()).unwrap());
            pod["metadata"]["labels"] = json!(job.spec.template)["metadata"]["labels"].take();
            let pod = cluster::Pod::deserialize(self.add(pod).await).unwrap();
            let nodes = self.accepting(&pod);

            // A job goes where its worker would, and its `gpus` may be DRA's cards on any cluster.
            let gang = Gang::from_job(&pod.name, &job, Some(&pod)).unwrap();
            let counts = |node: &String| {
                job.spec.gpus == 0 || !devices::has_gpus(node[1..].parse().unwrap())
            };
            let [as_job, as_pod] = [self.ours.accepting_nodes(&gang), nodes.clone()]
                .map(|it| Vec::from_iter(it.into_iter().filter(counts)));
            assert_eq!(as_job, as_pod, "seed {seed}: {}", json!(job.spec));
            expected.push((pod.name, nodes, job));
        }
        let pods = Api::<Pod>::namespaced(self.client.clone(), "default");
        eventually("kube-scheduler to have tried every pod", async || {
            let untried = |pod: &Pod| {
                pod.spec.as_ref().unwrap().node_name.is_none()
                    && pod.status.as_ref().unwrap().conditions.is_none()
            };
            let tried = !pods
                .list(&ListParams::default())
                .await
                .unwrap()
                .iter()
                .any(untried);
            sleep(Duration::from_millis(500)).await;
            tried.then_some(())
        })
        .await;

        // The extender is not asked about a pod that no node accepts.
        let (accepted, mut faults) = (self.accepted.lock().unwrap().clone(), Vec::new());
        let claims = Api::<ResourceClaim>::namespaced(self.client.clone(), "default");
        for (pod, ours, job) in &expected {
            let theirs = accepted.get(pod).cloned().unwrap_or_default();
            if *ours != theirs {
                let claim = json!(claims.get(&job.name_any()).await.unwrap().spec);
                faults.push(format!(
                    "ours {ours:?}, theirs {theirs:?}: {} with the claim {claim}",
                    json!(job.spec)
                ));
            }
        }
        assert!(faults.is_empty(), "seed {seed}:\n{}", faults.join("\n"));
        for (field, least) in [
            ("", PODS / 5),
            ("resourceClaims", 5),
            ("volumes", 5),
            ("topologySpreadConstraints", 5),
        ] {
            let has_it = |job: &GpuJob| {
                field.is_empty() || !json!(job.spec.template)["spec"][field].is_null()
            };
            let telling = expected
                .iter()
                .filter(|(_, nodes, job)| has_it(job) && (1..NODES).contains(&nodes.len()));
            let telling = telling.count();
            assert!(
                telling >= least,
                "seed {seed}: only {telling} pods {field} fit some nodes and not others"
            );
        }
    }
}

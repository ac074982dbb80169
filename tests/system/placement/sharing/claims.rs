//! A world with DRA: its objects, and a watch that notes any device that is given out twice.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use gpu_types::cluster::Quantity;
use gpujob_testkit::dra::{self, DRIVER, H100_MIB};
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceSlice};
use kube::api::{ListParams, Patch, PatchParams, PostParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use reconcile_testkit::eventually;
use serde_json::{Value, from_value, json};
use tokio::task::JoinHandle;

use crate::world::{World, gpu_node};

pub struct Auditor {
    fouls: Arc<Mutex<Vec<String>>>,
    watch: JoinHandle<()>,
}

/// What the class of whole cards has its claims told.
pub fn class_config() -> Value {
    let parameters = json!({"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig"});
    json!({"driver": DRIVER, "parameters": parameters})
}

impl World {
    pub async fn in_process_with_dra() -> Self {
        let world = Self::in_process().await;
        world.serve_dra();
        world
    }

    pub fn serve_dra(&self) {
        self.server().serve::<ResourceSlice>();
        self.server().serve::<ResourceClaim>();
        self.server().serve::<DeviceClass>();
    }

    /// Creates NVIDIA's classes, and starts to watch the claims.
    pub async fn install_driver(&self) -> Auditor {
        for (name, kind) in [(DRIVER, "gpu"), ("mig.nvidia.com", "mig")] {
            let expression = format!("device.attributes['{DRIVER}'].type == '{kind}'");
            let config = (kind == "gpu").then(|| json!([{"opaque": class_config()}]));
            let spec =
                json!({"selectors": [{"cel": {"expression": expression}}], "config": config});
            let class = from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
            let classes = Api::<DeviceClass>::all(self.client.clone());
            classes
                .create(&PostParams::default(), &class)
                .await
                .unwrap();
        }
        Auditor::start(self.api()).await
    }

    /// Adds a node that has no device plugin, and is labelled `test/node`.
    pub async fn publish(&self, node: &str, slices: Vec<Value>) {
        self.add(gpu_node(node, 0).label("test/node", node)).await;
        for slice in slices {
            let api = Api::<ResourceSlice>::all(self.client.clone());
            let slice = from_value(slice).unwrap();
            api.create(&PostParams::default(), &slice).await.unwrap();
        }
    }

    /// Allocates a claim as another scheduler would.
    pub async fn allocate(&self, name: &str, node: &str, device: &str) {
        let claim = dra::allocated(name, node, device, None);
        let status = Patch::Merge(json!({"status": claim["status"]}));
        self.create(claim).await;
        let (claims, params) = (self.api::<ResourceClaim>(), PatchParams::default());
        claims.patch_status(name, &params, &status).await.unwrap();
    }

    pub async fn claim(&self, name: &str) -> Value {
        json!(self.api::<ResourceClaim>().get(name).await.unwrap())
    }

    /// The devices of a job's pods, by rank.
    pub async fn devices_of(&self, job: &str) -> Vec<String> {
        let mut devices = Vec::new();
        for pod in self.pods(job).await {
            let claim = self.claim(&pod.name_any()).await;
            assert_eq!(claim["status"]["reservedFor"][0]["uid"], json!(pod.uid()));
            let names = results(&claim).map(|result| result["device"].as_str().unwrap().into());
            devices.extend(names);
        }
        devices
    }

    pub async fn until_no_claims(&self, job: &str) {
        let of_job = ListParams::default().labels(&format!("gpucloud.dev/job={job}"));
        eventually("the claims to go", async || {
            let claims = self.api::<ResourceClaim>().list(&of_job).await.unwrap();
            claims.items.is_empty().then_some(())
        })
        .await;
    }
}

pub fn results(claim: &Value) -> impl Iterator<Item = &Value> {
    let results = claim["status"]["allocation"]["devices"]["results"].as_array();
    results.into_iter().flatten()
}

impl Auditor {
    async fn start(claims: Api<ResourceClaim>) -> Self {
        let list = claims.list(&ListParams::default()).await.unwrap();
        let mut version = list.metadata.resource_version.unwrap();
        let fouls = Arc::<Mutex<Vec<String>>>::default();
        let noted = fouls.clone();
        let watch = tokio::spawn(async move {
            let mut all = BTreeMap::new();
            loop {
                let events = claims.watch(&WatchParams::default(), &version).await;
                let mut events = events.unwrap().boxed();
                while let Some(event) = events.next().await {
                    let (claim, exists) = match event.unwrap() {
                        WatchEvent::Added(claim) | WatchEvent::Modified(claim) => (claim, true),
                        WatchEvent::Deleted(claim) => (claim, false),
                        WatchEvent::Bookmark(_) => continue,
                        WatchEvent::Error(error) => panic!("the watch of claims failed: {error}"),
                    };
                    version = claim.resource_version().unwrap();
                    all.remove(&claim.name_any());
                    all.extend(exists.then(|| (claim.name_any(), json!(claim))));
                    noted.lock().unwrap().extend(overlap(&all));
                }
            }
        });
        Self { fouls, watch }
    }

    pub fn fouls(self) -> Vec<String> {
        assert!(!self.watch.is_finished(), "the auditor stopped watching");
        self.watch.abort();
        self.fouls.lock().unwrap().clone()
    }
}

fn overlap(claims: &BTreeMap<String, Value>) -> Option<String> {
    let mut cards = BTreeMap::<_, (u8, u64)>::new();
    let gpus = claims.values().flat_map(results);
    gpus.filter(|it| it["driver"] == DRIVER).find_map(|result| {
        let (card, slices) = dra::footprint(result["device"].as_str().unwrap());
        let (taken, shared) = cards.entry((result["pool"].as_str(), card)).or_default();
        let mut twice = false;
        match result["consumedCapacity"]["memory"].as_str() {
            Some(memory) => *shared += memory.parse::<Quantity>().unwrap().units(),
            None => twice = std::mem::replace(taken, *taken | slices) & slices != 0,
        }
        twice |= *shared > H100_MIB << 20 || (*shared > 0 && *taken != 0);
        twice.then(|| {
            format!(
                "{} on {} is given out twice",
                result["device"], result["pool"]
            )
        })
    })
}

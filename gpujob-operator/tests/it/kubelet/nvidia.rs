//! NVIDIA's own device plugin, feature discovery and DRA driver under the real kubelet, on NVIDIA's mock
//! of NVML. docs/contributors/testing.md says where the programs come from.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use reconcile_testkit::eventually;
use serde_json::{Value, json};

use super::{log, node, rejected};
use crate::cluster::{Cluster, Operator};

const GATES: [&str; 2] = ["DRAExtendedResource", "DRAConsumableCapacity"];
const VERSION: &str = "550.163.01";

/// What the programs take for the root of the machine's driver.
const ROOT: &str = "/run/nvidia";

struct Nvidia<'a> {
    programs: PathBuf,
    cluster: &'a Cluster,
}

#[tokio::test]
async fn jobs_run_on_what_nvidias_programs_advertise() {
    let Some(programs) = std::env::var_os(node::OUTSIDE).map(PathBuf::from) else {
        let notice = format!(
            "\nleft out: NVIDIA's programs: {} is not set\n",
            node::OUTSIDE
        );
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    };
    let Some((cluster, _logs)) = node::without_gpus(&GATES).await else {
        return;
    };
    let _operator = cluster.operator(&[]);
    let nvidia = Nvidia::install(programs, &cluster);
    // Kubernetes 1.34's kubelet refuses a mapped resource that a plugin has ever served, so DRA goes first.
    nvidia.claims().await;
    nvidia.whole_cards().await;
    nvidia.time_slices().await;
    nvidia.mig_without_instances().await;
    assert_eq!(rejected(&cluster).await, [""; 0]);
}

impl<'a> Nvidia<'a> {
    fn install(programs: PathBuf, cluster: &'a Cluster) -> Self {
        let root = Path::new(ROOT);
        for folder in ["usr/lib64", "usr/bin", "dev"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        let library = root.join(format!("usr/lib64/libnvidia-ml.so.{VERSION}"));
        fs::copy(programs.join("libnvidia-ml.so.1"), &library).unwrap();
        symlink(library, root.join("usr/lib64/libnvidia-ml.so.1")).unwrap();
        // The driver wants to find it, and runs it only to set a card's sharing mode.
        fs::write(root.join("usr/bin/nvidia-smi"), "#!/bin/sh\n").unwrap();
        fs::set_permissions(
            root.join("usr/bin/nvidia-smi"),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
        for (name, minor) in [
            ("nvidia0", "0"),
            ("nvidia1", "1"),
            ("nvidia2", "2"),
            ("nvidia3", "3"),
            ("nvidiactl", "255"),
        ] {
            let mut make = Command::new("mknod");
            assert!(
                make.arg(root.join("dev").join(name))
                    .args(["c", "195", minor])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let nvidia = Self { programs, cluster };
        nvidia.set_cards("disabled");
        nvidia
    }

    /// Four H100s, with MIG in this mode.
    fn set_cards(&self, mig: &str) {
        let card = |at: u32| json!({"index": at, "uuid": uuid(at), "minor_number": at, "pci": {"bus_id": format!("0000:1{at}:00.0")}});
        let cards = json!({
            "version": "1.0",
            "system": {"driver_version": VERSION, "nvml_version": format!("12.{VERSION}"), "cuda_version_major": 12, "cuda_version_minor": 4, "num_devices": 4},
            "device_defaults": {
                "name": "NVIDIA H100 80GB HBM3", "brand": "nvidia", "architecture": "hopper",
                "compute_capability": {"major": 9, "minor": 0}, "memory": {"total_bytes": 81559_u64 << 20},
                "mig": {"mode_current": mig, "mode_pending": mig, "max_gpu_instances": 7},
            },
            "devices": Value::from_iter((0..4).map(card)),
        });
        fs::write(format!("{ROOT}/cards.yaml"), cards.to_string()).unwrap();
    }

    fn program(&self, name: &str) -> Command {
        let log = File::create(format!("/var/log/{name}.log")).unwrap();
        let mut command = Command::new(self.programs.join(name));
        command.env("LD_LIBRARY_PATH", format!("{ROOT}/usr/lib64"));
        command.env("MOCK_NVML_CONFIG", format!("{ROOT}/cards.yaml"));
        command.arg(format!("--container-driver-root={ROOT}"));
        command.stdout(log.try_clone().unwrap()).stderr(log);
        command
    }

    /// Starts the device plugin with this configuration, and waits until the node has so many units.
    async fn plugin(&self, mut config: Value, units: u32) -> Operator {
        config["version"] = json!("v1");
        fs::write(format!("{ROOT}/plugin.yaml"), config.to_string()).unwrap();
        let mut plugin = self.program("nvidia-device-plugin");
        plugin.args([
            &format!("--config-file={ROOT}/plugin.yaml"),
            "--device-discovery-strategy=nvml",
        ]);
        let plugin = Operator(plugin.spawn().unwrap());
        self.until_allocatable(units).await;
        plugin
    }

    async fn until_allocatable(&self, units: u32) {
        let allocatable =
            format!(r"--for=jsonpath={{.status.allocatable.nvidia\.com/gpu}}={units}");
        (self
            .cluster
            .kubectl(&format!("wait node/real {allocatable} --timeout=90s")))
        .await;
    }

    /// Runs feature discovery with the plugin's configuration, and labels the node as NFD would.
    async fn discover(&self) {
        let mut discovery = self.program("gpu-feature-discovery");
        discovery.args([
            "--oneshot",
            "--no-timestamp",
            "--use-node-feature-api=false",
            "--machine-type-file=",
            "--device-discovery-strategy=nvml",
        ]);
        discovery.args([
            format!("--config-file={ROOT}/plugin.yaml"),
            format!("--output-file={ROOT}/labels"),
        ]);
        assert!(discovery.status().unwrap().success());
        let labels = fs::read_to_string(format!("{ROOT}/labels")).unwrap();
        let labels = Vec::from_iter(labels.lines()).join(" ");
        (self
            .cluster
            .kubectl(&format!("label --overwrite node real {labels}")))
        .await;
    }

    /// Submits a job that prints its cards, and then runs until it is deleted.
    async fn submit(&self, name: &str, mut spec: Value) {
        spec["image"] = json!(node::IMAGE);
        spec["command"] = json!(["sh", "-c", "echo cards=$NVIDIA_VISIBLE_DEVICES; sleep 600"]);
        spec["template"]["spec"]["terminationGracePeriodSeconds"] = json!(1);
        self.cluster.submit(name, &spec.to_string()).await.unwrap();
    }

    /// The cards that the device plugin has given a job's workers.
    async fn cards_of(&self, job: &str) -> Vec<String> {
        self.cluster.until_phase(job, "Running").await;
        let mut cards = Vec::new();
        for pod in self.cluster.pods(job).await {
            let printed = async || {
                Some(
                    log(self.cluster, &pod)
                        .await
                        .strip_prefix("cards=")?
                        .trim()
                        .to_owned(),
                )
            };
            cards.extend(
                eventually("its cards", printed)
                    .await
                    .split(',')
                    .map(String::from),
            );
        }
        cards.sort();
        cards
    }

    async fn until_told(&self, job: &str, words: &str) {
        eventually(words, async || {
            let job = self.cluster.get(&format!("gj/{job}")).await;
            job["status"]["message"]
                .as_str()?
                .contains(words)
                .then_some(())
        })
        .await;
    }

    async fn clear(&self) {
        self.cluster
            .kubectl("delete gj --all --cascade=foreground")
            .await;
    }

    async fn whole_cards(&self) {
        let _plugin = self.plugin(json!({}), 4).await;
        self.discover().await;
        self.submit(
            "whole",
            json!({"gpus": 2, "workers": 2, "gpuTypes": ["H100"]}),
        )
        .await;
        assert_eq!(self.cards_of("whole").await, [0, 1, 2, 3].map(uuid));
        self.submit("fifth", json!({})).await;
        self.until_told("fifth", "1 free GPU").await;
        self.clear().await;
    }

    async fn time_slices(&self) {
        let resources = json!([{"name": "nvidia.com/gpu", "replicas": 4}]);
        let _plugin = self
            .plugin(
                json!({"sharing": {"timeSlicing": {"resources": resources}}}),
                16,
            )
            .await;
        // The labels still say that the cards are whole.
        self.submit("whole", json!({})).await;
        self.until_told("whole", "shared or partitioned").await;
        self.discover().await;
        self.submit("parts", json!({"workers": 8, "share": {"memory": "16Gi"}}))
            .await;
        assert_eq!(
            self.cards_of("parts").await,
            [0, 0, 1, 1, 2, 2, 3, 3].map(uuid)
        );
        self.submit("large", json!({"share": {"memory": "30Gi"}}))
            .await;
        self.until_told("large", "replicas of 1/4").await;
        assert!(self.cluster.pods("whole").await.is_empty());
        self.clear().await;
    }

    /// The mock has MIG's mode, and no instance.
    async fn mig_without_instances(&self) {
        self.set_cards("enabled");
        let _plugin = self
            .plugin(json!({"flags": {"migStrategy": "mixed"}}), 0)
            .await;
        self.discover().await;
        self.submit("whole", json!({})).await;
        self.submit("instance", json!({"share": {"mig": "1g.10gb"}}))
            .await;
        self.until_told("whole", "needs whole GPUs").await;
        self.until_told("instance", "1g.10gb").await;
        self.clear().await;
    }

    /// The devices of a running pod's claim. The driver must have prepared each.
    async fn prepared(&self, pod: &Value) -> Vec<String> {
        let claims = self.cluster.get("resourceclaims").await;
        let is_its = |it: &&Value| it["status"]["reservedFor"][0]["uid"] == pod["metadata"]["uid"];
        let claim = claims["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(is_its)
            .unwrap();
        let uid = claim["metadata"]["uid"].as_str().unwrap();
        let mut files = fs::read_dir("/run/cdi")
            .unwrap()
            .map(|it| it.unwrap().path());
        let edits =
            fs::read_to_string(files.find(|it| it.to_str().unwrap().contains(uid)).unwrap())
                .unwrap();
        let results = claim["status"]["allocation"]["devices"]["results"]
            .as_array()
            .unwrap();
        let devices = Vec::from_iter(
            results
                .iter()
                .map(|it| it["device"].as_str().unwrap().to_owned()),
        );
        for device in &devices {
            assert!(
                edits.contains(&device.replace("gpu-", "/dev/nvidia")),
                "{edits}"
            );
        }
        devices
    }

    async fn run_pod(&self, name: &str, resources: Value, claims: Value) -> Vec<String> {
        let container = json!({"name": "c", "image": node::IMAGE, "resources": resources});
        let spec = json!({"schedulerName": "gpujob", "containers": [container], "resourceClaims": claims, "terminationGracePeriodSeconds": 1});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        self.cluster.apply(&pod.to_string()).await.unwrap();
        (self.cluster.kubectl(&format!(
            "wait pod/{name} --for=condition=Ready --timeout=60s"
        )))
        .await;
        self.prepared(&self.cluster.get(&format!("pod/{name}")).await)
            .await
    }

    async fn claims(&self) {
        let mut driver = self.program("gpu-kubelet-plugin");
        driver.args([
            "--node-name=real",
            "--cdi-root=/run/cdi",
            "--image-name=none",
            "--nvidia-cdi-hook-path=/bin/true",
            "--healthcheck-port=-1",
        ]);
        driver.args([
            "--feature-gates=ConsumableShares=true",
            "--consumable-shares=memory",
            &format!("--nvidia-driver-root={ROOT}"),
        ]);
        let driver = Operator(
            driver
                .env("KUBECONFIG", self.cluster.plane().kubeconfig())
                .spawn()
                .unwrap(),
        );
        let object = |kind: &str, name: &str, spec: Value| {
            json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
        };
        let selecting = |expression: &str| json!([{"cel": {"expression": expression}}]);
        let cards = selecting(
            "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'",
        );
        let class = json!({"selectors": cards, "extendedResourceName": "nvidia.com/gpu"});
        (self
            .cluster
            .apply(&object("DeviceClass", "gpu.nvidia.com", class))
            .await)
            .unwrap();

        let third = format!(
            "device.attributes['gpu.nvidia.com'].uuid == '{}' && device.attributes['gpu.nvidia.com'].cudaComputeCapability.major() >= 9",
            uuid(2)
        );
        let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "selectors": selecting(&third)}});
        let template = json!({"spec": {"devices": {"requests": [request]}}});
        (self
            .cluster
            .apply(&object("ResourceClaimTemplate", "third", template))
            .await)
            .unwrap();
        let claims = json!([{"name": "own", "resourceClaimTemplateName": "third"}]);
        let mut all = self
            .run_pod("own", json!({"claims": [{"name": "own"}]}), claims)
            .await;

        assert_eq!(all, ["gpu-2"]);
        all.extend(
            self.run_pod(
                "mapped",
                json!({"limits": {"nvidia.com/gpu": 1}}),
                Value::Null,
            )
            .await,
        );

        self.submit("whole", json!({"gpuTypes": ["H100"]})).await;
        self.submit("halves", json!({"workers": 2, "share": {"fraction": 0.5}}))
            .await;
        for job in ["whole", "halves"] {
            self.cluster.until_phase(job, "Running").await;
            for pod in self.cluster.pods(job).await {
                all.extend(self.prepared(&pod).await);
            }
        }
        assert_eq!(all.pop().as_ref(), all.last());
        all.sort();
        assert_eq!(all, ["gpu-0", "gpu-1", "gpu-2", "gpu-3"]);
        self.clear().await;
        self.cluster.kubectl("delete pods --all").await;
        drop(driver);
        self.cluster
            .kubectl("delete resourceslices,deviceclasses --all")
            .await;
    }
}

fn uuid(card: u32) -> String {
    format!("GPU-00000000-0000-4000-8000-00000000000{card}")
}

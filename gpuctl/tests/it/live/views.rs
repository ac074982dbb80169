//! The views of a whole cluster: its nodes, its queues, and its snapshot.

use reconcile_testkit::eventually;
use serde_json::json;

use super::{Site, fed, h100, rows};
use crate::gpuctl;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn nodes_are_summed_up_the_topology() {
    let Some(mut site) = Site::empty().await else {
        return;
    };
    site.apply("{apiVersion: gpucloud.dev/v1, kind: GpuTopology, metadata: {name: default}, spec: {levels: [{name: rack, label: rack}]}}");
    for node in [
        h100("a").label("rack", "r1"),
        h100("b").label("rack", "r1"),
        h100("c"),
    ] {
        site.add(node).await;
    }
    site.kubectl("cordon b c");
    site.start_operator().await;
    site.submit("train", "--gpus 4", "Ready");
    site.kubectl("uncordon c");
    assert_eq!(
        rows(&site.says("nodes")),
        [
            "NAME TYPE CARDS USED FREE USE PROBLEM",
            "cluster H100 24 4 12 ███░░░░░░░░░░░░░ 1 Cordoned",
            "├─ rack r1 H100 16 4 4 ████░░░░░░░░░░░░ 1 Cordoned",
            "│ ├─ a H100 8 4 4 ████████░░░░░░░░",
            "│ └─ b H100 8 0 0 ░░░░░░░░░░░░░░░░ Cordoned",
            "└─ rack <unlabelled> H100 8 0 8 ░░░░░░░░░░░░░░░░",
            "└─ c H100 8 0 8 ░░░░░░░░░░░░░░░░",
        ]
    );
    assert_eq!(site.says("nodes --level rack").lines().count(), 4);
    site.run("nodes --level row").fails_with(&["rack, host"]);
    assert_eq!(
        site.run("nodes -o json").json(0)["nodes"][0]["domains"],
        json!({"rack": "r1"})
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn queues_show_what_is_guaranteed_used_and_borrowed() {
    let Some(site) = Site::new().await else {
        return;
    };
    site.queue("research", "{}");
    site.queue("speech", "{parent: research, guarantee: {gpu: 6}}");
    site.queue(
        "vision",
        "{parent: research, guarantee: {gpu: 2}, limit: {gpu: 4}}",
    );
    site.submit("train", "-q vision --gpus 4", "Ready");
    site.submit("more", "-q vision", "Admitted=false");
    let wanted = [
        "research 4 8 - 0 1 1 ████████████░░░░░░░░░░░░",
        "├─ speech 0 6 - 0 0 0 ░░░░░░░░░░░░░░░░░░",
        "└─ vision 4 2 4 2 1 1 ██████▒▒▒▒▒▒",
    ];
    eventually("the queues' status", async || {
        let table = rows(&site.says("queues"));
        println!("{table:#?}");
        (table[1..] == wanted).then_some(())
    })
    .await;
    site.run("queues --resource cpu")
        .fails_with(&["no quota names cpu"]);
    assert_eq!(
        site.run("queues -o json").json(0)["items"][2]["status"]["waitingJobs"],
        1
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_snapshot_holds_no_secret_and_lets_a_quota_be_tried() {
    let Some(site) = Site::new().await else {
        return;
    };
    site.queue("default", "{limit: {gpu: 4}}");
    site.apply(
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hunter2}}
---
{apiVersion: gpucloud.dev/v1, kind: GpuJob, metadata: {name: train, annotations: {token: hunter2}}, spec: {
  image: i, gpus: 4, timeLimit: 1h, command: [hunter2], args: [hunter2], env: [{name: KEY, value: hunter2}],
  template: {metadata: {annotations: {token: hunter2}}, spec: {
    initContainers: [{name: side, image: i, restartPolicy: Always, env: [{name: KEY, value: hunter2}],
                      livenessProbe: {exec: {command: [hunter2]}}}],
    volumes: [{name: v, csi: {driver: d, volumeAttributes: {key: hunter2}}}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: placeholder, labels: {gpucloud.dev/stands-for: x}},
 spec: {schedulerName: gpujob, containers: [{name: c, image: i}]}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: c}, provisioner: p, parameters: {key: hunter2}}",
    );
    // The server takes these two, and only the operator finds them wrong.
    site.queue("orphan", "{parent: gone, guarantee: {gpu: 1}}");
    site.apply("{apiVersion: gpucloud.dev/v1, kind: GpuJob, metadata: {name: invalid}, spec: {image: i, \
                template: {spec: {initContainers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}");
    site.until("train", "Ready");
    site.submit("next", "--gpus 4", "Admitted=false");
    site.kubectl(
        "create clusterrolebinding auditor --clusterrole gpujob-cluster-viewer --user auditor",
    );
    let read = async || Some(site.run("snapshot --as auditor")).filter(|ran| ran.code == Some(0));
    let snapshot = eventually("the role", read).await.stdout;
    assert!(!snapshot.contains("hunter2"), "{snapshot}");

    let start_of_next = |change: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &snapshot).unwrap();
        let mut simulate = gpuctl("simulate -o json -f");
        simulate.arg(file.path()).arg("-");
        let result = fed(simulate, change).json(0);
        let job = |name| {
            result["jobs"]
                .as_array()
                .unwrap()
                .iter()
                .find(|job| job["name"] == name)
                .unwrap()
        };
        assert_eq!(result["jobs"].as_array().unwrap().len(), 3, "{result:#}");
        assert_eq!(job("train")["resumed"], true);
        assert_eq!(job("train")["attempts"][0]["outcome"], "TimedOut");
        job("next")["attempts"][0]["start"].as_f64().unwrap()
    };
    assert!((3000.0..3700.0).contains(&start_of_next("")));
    let raised = "apiVersion: gpucloud.dev/v1\nkind: GpuQueue\nmetadata: {name: default}\nspec: {limit: {gpu: 8}}";
    assert_eq!(start_of_next(raised), 0.0);
}

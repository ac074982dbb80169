//! The manifests of docs/administrators/workloads.md, with the real kube-controller-manager making their pods.

use reconcile_testkit::{ControlPlane, NodeBuilder, eventually};
use serde_json::Value;

use crate::cluster::Cluster;

const QUEUES: &str = "---
{apiVersion: gpucloud.dev/v1, kind: GpuQueue, metadata: {name: default}, spec: {}}
---
{apiVersion: gpucloud.dev/v1, kind: GpuQueue, metadata: {name: serving}, spec: {guarantee: {gpu: 3}}}
";

fn documented(kind: &str) -> &'static str {
    let blocks = include_str!("../../../docs/administrators/workloads.md").split("```yaml\n");
    let mut blocks = blocks.map(|block| block.split("```").next().unwrap());
    let kind = format!("\nkind: {kind}\n");
    blocks.find(|block| block.contains(&kind)).unwrap()
}

/// Waits until the live pods with this label are in these states, and returns their names. A state
/// is `Running`, or the reason why the pod has no node.
async fn until(cluster: &Cluster, label: &str, states: &[&str]) -> Vec<String> {
    let state = |pod: &Value| match &pod["status"] {
        status if pod["spec"]["nodeName"].is_string() => status["phase"].clone(),
        status => status["conditions"][0]["reason"].clone(),
    };
    eventually(&format!("{label} to be {states:?}"), async || {
        let pods = cluster.get(&format!("pods -l {label}")).await;
        let mut pods = pods["items"].as_array().unwrap().clone();
        pods.retain(|pod| pod["status"]["phase"] != "Failed");
        pods.sort_by_key(|pod| state(pod).to_string());
        let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
        let reached = pods.iter().map(state).eq(states.iter().copied());
        reached.then(|| pods.iter().map(name).collect())
    })
    .await
}

#[tokio::test]
async fn a_batch_job_runs_as_a_gang_and_a_deployment_reclaims_from_it() {
    let plane = ControlPlane::builder().controller_manager(&[]);
    let Some(plane) = plane.start_for_test().await else {
        return;
    };
    let cluster = Cluster::of_its_own(plane, true).await;
    let add = async |name, gpus| {
        let node = NodeBuilder::new(name).resource("nvidia.com/gpu", gpus);
        node.create(&cluster.client()).await.unwrap();
    };
    let (job, service) = ("job-name=finetune", "app=chat");
    cluster.apply(QUEUES).await.unwrap();
    add("a", 8).await;
    let _operator = cluster.operator(&[]);
    cluster.apply(documented("Deployment")).await.unwrap();
    until(&cluster, service, &["Running"; 2]).await;

    // Three of its four pods would fit.
    // No webhook runs here, so the test does what it would.
    let joined = "      schedulerName: gpujob\n      restartPolicy";
    cluster
        .apply(&documented("Job").replace("      restartPolicy", joined))
        .await
        .unwrap();
    until(&cluster, job, &["Unschedulable"; 4]).await;
    add("b", 2).await;
    let first = until(&cluster, job, &["Running"; 4]).await;

    cluster.kubectl("scale deployment chat --replicas=4").await;
    until(
        &cluster,
        service,
        &["OverQuota", "Running", "Running", "Running"],
    )
    .await;
    let second = until(&cluster, job, &["Unschedulable"; 4]).await;
    assert!(second.iter().all(|pod| !first.contains(pod)));
    let events = cluster.kubectl("events --for job/finetune").await;
    assert!(
        events.contains("Preempted") && events.contains("/chat-"),
        "{events}"
    );

    cluster.kubectl("scale deployment chat --replicas=1").await;
    let pods = until(&cluster, job, &["Running"; 4]).await;

    let role = "create rolebinding ada --clusterrole=edit --user=ada";
    cluster.kubectl(role).await;
    let annotate = |what: &str| format!("annotate pod {} {what} --overwrite --as=ada", pods[0]);
    let harmless = annotate("note=fine");
    eventually("the role", async || {
        cluster.try_kubectl(&harmless).await.ok()
    })
    .await;
    for forgery in [
        "gpucloud.dev/admission-",
        "gpucloud.dev/charged-to=theirs",
        "gpucloud.dev/reservation=mine",
    ] {
        let refusal = cluster.try_kubectl(&annotate(forgery)).await.unwrap_err();
        assert!(refusal.contains("only the scheduler writes"), "{refusal}");
    }

    for pod in &pods {
        let ended = cluster.kubelets.exit(&cluster.namespace, pod, 0);
        ended.await.unwrap();
    }
    let complete = "wait job/finetune --for=condition=Complete --timeout=120s";
    cluster.kubectl(complete).await;
    assert_eq!(
        cluster.get("job/finetune").await["status"]["failed"],
        Value::Null
    );
    assert_eq!(cluster.kubelets.rejections(), [""; 0]);
}

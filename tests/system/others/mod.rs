//! Pods that others made with our scheduler's name: gangs, queues, preemption and reasons.

mod rollouts;
mod staged;

use std::time::Duration;

use gpu_types::Phase;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use reconcile_testkit::{NodeBuilder, eventually};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::{STOPS_IN, World, gpu_node};

/// A pod of a batch Job. `terms` are `key=value` under `gpucloud.dev/`, with spaces between.
pub fn pod(name: &str, gpus: u32, terms: &str) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": true});
    let container =
        json!({"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": gpus}}});
    let tolerations =
        Vec::from_iter((gpus > 0).then(|| json!({"key": "nvidia.com/gpu", "operator": "Exists"})));
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"schedulerName": "gpujob", "restartPolicy": "Never", "containers": [container], "tolerations": tolerations},
    });
    for (key, value) in terms.split(' ').filter_map(|term| term.split_once('=')) {
        let map = if ["queue", "gang"].contains(&key) {
            "labels"
        } else {
            "annotations"
        };
        pod["metadata"][map][format!("gpucloud.dev/{key}")] = json!(value);
    }
    pod
}

pub fn ownerless(mut pod: Value) -> Value {
    pod["metadata"]["ownerReferences"] = json!([]);
    pod
}

impl World {
    /// Creates the pods `name-0` and so on, as a gang.
    pub async fn gang(&self, name: &str, size: usize, gpus: u32, terms: &str) {
        let terms = format!("gang={name} gang-size={size} {terms}");
        for at in 0..size {
            self.create(pod(&format!("{name}-{at}"), gpus, &terms))
                .await;
        }
    }

    /// The nodes of the bound pods whose names start so, in the order of those names.
    pub async fn bound(&self, prefix: &str) -> Vec<String> {
        let pods = self
            .api::<Pod>()
            .list(&ListParams::default())
            .await
            .unwrap();
        let pods = pods
            .into_iter()
            .filter(|pod| pod.name_any().starts_with(prefix));
        pods.filter_map(|pod| pod.spec?.node_name).collect()
    }

    pub async fn until_bound(&self, prefix: &str, count: usize) -> Vec<String> {
        let enough = async || Some(self.bound(prefix).await).filter(|nodes| nodes.len() == count);
        eventually(&format!("{count} bound pods {prefix}*"), enough).await
    }

    /// The reason and the message of a pod's `PodScheduled` condition, if that is false.
    pub async fn told(&self, pod: &str) -> Option<(String, String)> {
        let conditions = self
            .api::<Pod>()
            .get(pod)
            .await
            .unwrap()
            .status?
            .conditions?;
        let found = conditions
            .into_iter()
            .find(|it| it.type_ == "PodScheduled" && it.status == "False")?;
        found.reason.zip(found.message)
    }

    pub async fn until_told(&self, pod: &str, reason: &str, words: &str) {
        let mut last = None;
        for _ in 0..1200 {
            last = self.told(pod).await;
            if last
                .as_ref()
                .is_some_and(|(its, message)| its == reason && message.contains(words))
            {
                return;
            }
            sleep(Duration::from_millis(100)).await;
        }
        panic!("pod {pod} was told {last:?}, not {reason}: {words}");
    }

    pub async fn patch_pod(&self, name: &str, patch: Value) {
        let (pods, params) = (self.api::<Pod>(), PatchParams::default());
        pods.patch(name, &params, &Patch::Merge(patch))
            .await
            .unwrap();
    }

    pub async fn until_pod_phase(&self, pod: &str, phase: &str) {
        eventually(&format!("pod {pod} to be {phase}"), async || {
            let status = self.api::<Pod>().get(pod).await.unwrap().status?;
            (status.phase? == phase).then_some(())
        })
        .await;
    }

    pub async fn end(&self, pod: &str, code: i32) {
        let exited = self.kubelets.exit(&self.namespace, pod, code);
        exited.await.unwrap();
        eventually("the pod's last phase", async || {
            let phase = self.api::<Pod>().get(pod).await.unwrap().status?.phase?;
            ["Succeeded", "Failed"].contains(&&*phase).then_some(())
        })
        .await;
    }

    pub async fn until_event(&self, reason: &str, words: &str) {
        let is_it = |event: &Event| {
            event.reason.as_deref() == Some(reason)
                && event.message.iter().any(|it| it.contains(words))
        };
        eventually(reason, async || {
            let events = self
                .api::<Event>()
                .list(&ListParams::default())
                .await
                .unwrap();
            events.iter().any(is_it).then_some(())
        })
        .await;
    }

    async fn restart_operator_now(&mut self) {
        self.kill_operator().await;
        self.start_operator();
    }
}

crate::on_both_servers!(
    gangs_start_whole_and_wait_for_gates,
    a_gang_of_mixed_shapes_keeps_to_its_topology,
    a_pod_stays_charged_to_the_queue_that_it_was_bound_under,
    stopping_pods_stay_charged_though_their_gang_or_job_has_moved_on,
    reclaim_takes_whole_gangs_and_spares_a_notebook,
    replicas_share_cards_and_are_charged_for_their_part,
    a_time_limit_ends_a_gang,
    mistakes_are_named,
);

async fn gangs_start_whole_and_wait_for_gates(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    let terms = "gang=x gang-size=5";
    for at in 0..4 {
        world.create(pod(&format!("x-{at}"), 1, terms)).await;
    }
    let mut gated = pod("x-4", 1, terms);
    gated["spec"]["schedulingGates"] = json!([{"name": "example.com/data"}]);
    world.create(gated).await;
    let words = "waits for 1 of its 5 pods; scheduling gates hold 1";
    world.until_told("x-0", "GangIncomplete", words).await;
    assert_eq!(world.bound("x").await, [""; 0]);
    world
        .patch_pod("x-4", json!({"spec": {"schedulingGates": null}}))
        .await;
    world.until_bound("x", 5).await;
    assert_eq!(world.told("x-0").await, None);
    let annotations = world
        .api::<Pod>()
        .get("x-3")
        .await
        .unwrap()
        .metadata
        .annotations
        .unwrap();
    assert_eq!(annotations["karpenter.sh/do-not-disrupt"], "true");

    world.gang("y", 5, 1, "").await;
    world.until_told("y-4", "Unschedulable", "room for 3").await;
    assert_eq!(world.bound("y").await, [""; 0]);
    world.end("x-0", 0).await;
    world.end("x-1", 0).await;
    world.until_bound("y", 5).await;
}

async fn racks(world: &World) {
    let levels = json!([{"name": "rack", "label": "example.com/rack"}]);
    world.create(json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuTopology", "metadata": {"name": "default"}, "spec": {"levels": levels}})).await;
    for (node, rack) in [("a1", "a"), ("b1", "b"), ("b2", "b")] {
        world
            .add(gpu_node(node, 8).label("example.com/rack", rack))
            .await;
    }
}

async fn a_gang_of_mixed_shapes_keeps_to_its_topology(world: &mut World) {
    racks(world).await;
    for (node, rack) in [("a-cpu", "a"), ("b-cpu", "b")] {
        world
            .add(NodeBuilder::new(node).label("example.com/rack", rack))
            .await;
    }
    let member = |name, gpus| {
        let mut pod = pod(
            name,
            gpus,
            "gang-by=example.com/set gang-size=3 topology-required=rack",
        );
        pod["metadata"]["labels"] = json!({"example.com/set": "one"});
        pod
    };
    for (name, gpus) in [("s-driver", 0), ("s-large", 8), ("s-small", 4)] {
        world.create(member(name, gpus)).await;
    }
    let mut nodes = world.until_bound("s-", 3).await;
    assert_eq!(nodes[0], "b-cpu");
    let large = nodes[1].clone();
    nodes.sort();
    assert_eq!(nodes, ["b-cpu", "b1", "b2"]);

    // Its replacement waits for the gang's rack, although the other one is idle.
    world.kill_operator().await;
    world.end("s-large", 1).await;
    world
        .occupy("intruder", &large, json!({"nvidia.com/gpu": 1}))
        .await;
    world.create(member("s-second", 8)).await;
    world.start_operator();
    world.until_told("s-second", "Unschedulable", "").await;
    world.end("intruder", 0).await;
    assert_eq!(world.until_bound("s-second", 1).await, [large]);
}

async fn a_pod_stays_charged_to_the_queue_that_it_was_bound_under(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.queue("small", json!({"limit": {"gpu": 2}})).await;
    world.queue("large", json!({})).await;
    world.create(pod("first", 2, "queue=small")).await;
    world.until_bound("first", 1).await;
    let labels = json!({"gpucloud.dev/queue": "large", "gpucloud.dev/stands-for": "disguise"});
    let annotations = json!({"gpucloud.dev/priority": "nonsense"});
    world
        .patch_pod(
            "first",
            json!({"metadata": {"labels": labels, "annotations": annotations}}),
        )
        .await;
    world.create(pod("second", 1, "queue=small")).await;
    world.until_told("second", "OverQuota", "small").await;

    world.restart_operator_now().await;
    world.submit("job", json!({"queue": "small"})).await;
    world.until_waiting("job", "small").await;
    assert_eq!(world.bound("second").await, [""; 0]);
    world
        .api::<Pod>()
        .delete("first", &DeleteParams::default())
        .await
        .unwrap();
    world.until_bound("second", 1).await;
    world.until_phase("job", Phase::Running).await;
}

async fn stopping_pods_stay_charged_though_their_gang_or_job_has_moved_on(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.queue("small", json!({"limit": {"gpu": 3}})).await;
    let slow = json!({"metadata": {"annotations": {STOPS_IN: "25"}}});
    world
        .submit("job", json!({"queue": "small", "template": slow}))
        .await;
    world.until_phase("job", Phase::Running).await;
    for name in ["g-0", "g-1"] {
        let mut member = pod(name, 1, "queue=small gang=g gang-size=2");
        member["metadata"]["annotations"][STOPS_IN] = "25".into();
        world.create(member).await;
    }
    world.until_bound("g-", 2).await;
    sleep(Duration::from_secs(1)).await;

    let gracefully = DeleteParams::default();
    world.api::<Pod>().delete("g-0", &gracefully).await.unwrap();
    world.create(pod("next", 1, "queue=small")).await;
    world.until_told("next", "OverQuota", "uses 3").await;

    world.kill_operator().await;
    let jobs = world.api::<gpu_types::GpuJob>();
    jobs.delete("job", &gracefully).await.unwrap();
    world.start_operator();
    world.create(pod("later", 1, "queue=small")).await;
    world.until_told("later", "OverQuota", "uses 3").await;
    assert_eq!(world.bound("next").await, [""; 0]);
    world.until_bound("next", 1).await;
}

async fn reclaim_takes_whole_gangs_and_spares_a_notebook(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .queue("research", json!({"guarantee": {"gpu": 2}}))
        .await;
    world
        .queue("serving", json!({"guarantee": {"gpu": 6}}))
        .await;
    world
        .create(ownerless(pod("notebook", 2, "queue=research priority=-5")))
        .await;
    world.until_bound("notebook", 1).await;
    world.gang("train", 3, 2, "queue=research").await;
    world.until_bound("train", 3).await;
    world.restart_operator_now().await;

    world
        .create(pod("replica", 2, "queue=serving preemptible=false"))
        .await;
    world.until_bound("replica", 1).await;
    world.until_bound("train", 0).await;
    world.until_event("Preempted", "replica").await;
    assert_eq!(world.bound("notebook").await, ["a"]);

    // Four GPUs are free, but only two of them within the guarantee.
    world
        .create(pod("extra", 3, "queue=research preemptible=false"))
        .await;
    world.until_told("extra", "OverQuota", "guarantee").await;
}

async fn replicas_share_cards_and_are_charged_for_their_part(world: &mut World) {
    let node = NodeBuilder::new("sliced")
        .resource("nvidia.com/gpu.shared", 8)
        .label("nvidia.com/gpu.product", "Tesla-T4")
        .label("nvidia.com/gpu.count", "2")
        .label("nvidia.com/gpu.replicas", "4")
        .label("nvidia.com/gpu.sharing-strategy", "time-slicing");
    world.add(node).await;
    world
        .queue("serving", json!({"limit": {"gpu": "750m"}}))
        .await;
    for at in 0..4 {
        let mut replica = pod(&format!("r{at}"), 1, "queue=serving");
        replica["spec"]["containers"][0]["resources"]["limits"] =
            json!({"nvidia.com/gpu.shared": 1});
        replica["metadata"]["ownerReferences"][0]["kind"] = json!("ReplicaSet");
        world.create(replica).await;
        world.until_bound("r", 3.min(at + 1)).await;
    }
    world.until_told("r3", "OverQuota", "serving").await;
    let replica = world.api::<Pod>().get("r0").await.unwrap();
    assert!(
        !replica
            .annotations()
            .contains_key("karpenter.sh/do-not-disrupt")
    );
}

async fn a_time_limit_ends_a_gang(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.create(pod("lasting", 1, "")).await;
    world.gang("brief", 2, 1, "time-limit=3s").await;
    world.until_event("TimedOut", "3s").await;
    world.until_bound("brief", 0).await;
    assert_eq!(world.bound("lasting").await, ["a"]);
}

async fn mistakes_are_named(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    let cases = [
        (
            "priority=high",
            "priority is \"high\" on pod p0: write a whole number",
        ),
        ("preemptible=no", "write true or false"),
        ("time-limit=2 hours", "write a duration"),
        ("checkpoint-interval=0s", "checkpoint-interval is \"0s\""),
        ("gang=a", "add the annotation gpucloud.dev/gang-size"),
        ("gang-size=2", "but no gang"),
        ("gang=b gang-size=0", "from 1 to 2048"),
        ("gang-by=absent gang-size=2", "which the pod lacks"),
        ("gang=c gang-size=2 priority=1", "make them agree"),
        ("gang=c gang-size=2 priority=2", "make them agree"),
    ];
    for (at, (terms, _)) in cases.iter().enumerate() {
        world.create(pod(&format!("p{at}"), 1, terms)).await;
    }
    world
        .create(pod("level", 1, "topology-required=aisle"))
        .await;
    world.create(pod("queue", 1, "queue=nowhere")).await;
    let mut intolerant = pod("intolerant", 1, "");
    intolerant["spec"]["tolerations"] = json!([]);
    world.create(intolerant).await;
    for (at, (_, words)) in cases.iter().enumerate() {
        world
            .until_told(&format!("p{at}"), "InvalidJob", words)
            .await;
    }
    world
        .until_told("level", "UnknownTopologyLevel", "aisle")
        .await;
    world.until_told("queue", "QueueNotFound", "nowhere").await;
    world
        .until_told("intolerant", "Unschedulable", "taint")
        .await;
    world
        .patch_pod(
            "p0",
            json!({"metadata": {"annotations": {"gpucloud.dev/priority": "1"}}}),
        )
        .await;
    world.until_bound("p", 1).await;
}

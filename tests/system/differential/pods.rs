//! Random nodes, pods and jobs, drawn from few values so that they often collide.

use fastrand::Rng;
use gpu_types::GpuJob;
use k8s_openapi::api::core::v1::{Node, Pod};
use reconcile_testkit::NodeBuilder;
use serde_json::{Value, json};

use super::draw::{pick, some, sometimes, without_nulls};
use super::{devices, volumes};

const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];
pub const ZONES: [&str; 3] = ["east", "west", "north"];
const APPS: [&str; 3] = ["web", "db", "cache"];

pub fn node(index: usize, random: &mut Rng) -> Node {
    let mut node = NodeBuilder::new(&format!("n{index:02}"))
        .cpu(pick(random, &["4", "7500m", "16", "32"]))
        .memory(pick(random, &["8Gi", "8G", "64Gi"]))
        .pods(pick(random, &[2, 110, 110, 110]))
        .resource("ephemeral-storage", pick(random, &["2Gi", "100Gi"]))
        .label("generation", &random.u32(1..5).to_string());
    if !devices::has_gpus(index) {
        node = node.resource("nvidia.com/gpu", pick(random, &[0, 2, 8, 8]));
    }
    if random.u32(..5) > 0 {
        node = node.label("zone", pick(random, &ZONES));
    }
    if random.bool() {
        node = node.resource("example.com/rdma", random.u32(1..3));
    }
    if random.u32(..3) == 0 {
        node = node.taint(
            pick(random, &["team", "nvidia.com/gpu"]),
            pick(random, &["a", "b"]),
            pick(random, &EFFECTS),
        );
    }
    let mut node = node.build();
    node.spec.get_or_insert_default().unschedulable = Some(index % 8 == 7);
    node
}

fn resources(random: &mut Rng) -> Value {
    let side = pick(random, &["requests", "limits"]);
    let mut resources = json!({side: {
        "cpu": sometimes(random, 2, |random| json!(pick(random, &["250m", "1", "1.5", "3", "6"]))),
        "memory": sometimes(random, 3, |random| json!(pick(random, &["1Gi", "4e9", "7700Mi"]))),
        "ephemeral-storage": sometimes(random, 8, |_| json!("1500Mi")),
    }});
    resources["limits"]["example.com/rdma"] = sometimes(random, 12, |_| json!("1"));
    resources
}

/// Each container has a number of its own, so that one pod never asks for a port twice.
fn container(number: usize, random: &mut Rng) -> Value {
    let port = |random: &mut Rng| {
        let address = pick(
            random,
            &[None, Some("0.0.0.0"), Some("127.0.0.1"), Some("127.0.0.2")],
        );
        json!([{"containerPort": 80, "hostPort": 8000 + number, "protocol": pick(random, &["TCP", "TCP", "UDP"]), "hostIP": address}])
    };
    json!({"name": format!("c{number}"), "image": "i", "resources": resources(random), "ports": sometimes(random, 4, port)})
}

fn pod_terms(random: &mut Rng) -> Value {
    let terms = some(random, 2, |_, random| {
        let expression = json!({"key": "app", "operator": pick(random, &["In", "In", "NotIn"]), "values": [pick(random, &APPS)]});
        json!({
            "labelSelector": {"matchExpressions": [expression]},
            "topologyKey": pick(random, &["zone", "kubernetes.io/hostname", "kubernetes.io/hostname"]),
            "namespaces": sometimes(random, 4, |_| json!(["kube-public"])),
            "namespaceSelector": sometimes(random, 4, |random| match random.bool() {
                true => json!({}),
                false => json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}}),
            }),
        })
    });
    json!({"requiredDuringSchedulingIgnoredDuringExecution": terms})
}

fn node_terms(random: &mut Rng) -> Value {
    let expression = |_, random: &mut Rng| match pick(
        random,
        &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"],
    ) {
        operator @ ("In" | "NotIn") => {
            json!({"key": "zone", "operator": operator, "values": [pick(random, &ZONES), "south"]})
        }
        operator @ ("Gt" | "Lt") => {
            json!({"key": "generation", "operator": operator, "values": [random.u32(1..5).to_string()]})
        }
        operator => json!({"key": "zone", "operator": operator}),
    };
    let by_name = |random: &mut Rng| json!([{"key": "metadata.name", "operator": pick(random, &["In", "NotIn"]), "values": [format!("n{:02}", random.u32(..16))]}]);
    let terms = some(random, 2, |_, random| match random.u32(..8) {
        0 => json!({}),
        _ => {
            json!({"matchExpressions": some(random, 2, expression), "matchFields": sometimes(random, 5, by_name)})
        }
    });
    json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}})
}

fn spread(random: &mut Rng) -> Value {
    let first = random.usize(..3);
    some(random, 2, |at, random| {
        let policy = |random: &mut Rng| json!(pick(random, &["Honor", "Ignore"]));
        json!({
            "topologyKey": (["zone", "kubernetes.io/hostname", "generation"][(first + at) % 3]),
            "maxSkew": pick(random, &[1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": [pick(random, &APPS), "web"]}]},
            "matchLabelKeys": sometimes(random, 4, |_| json!(["tier"])),
            "minDomains": sometimes(random, 4, |random| json!(random.u32(1..6))),
            "nodeAffinityPolicy": sometimes(random, 2, policy),
            "nodeTaintsPolicy": sometimes(random, 2, policy),
        })
    })
}

fn toleration(_: usize, random: &mut Rng) -> Value {
    let effect = sometimes(random, 2, |random| json!(pick(random, &EFFECTS)));
    match random.u32(..4) {
        0 => json!({"operator": "Exists", "effect": effect}),
        1 => {
            json!({"key": pick(random, &["team", "node.kubernetes.io/unschedulable"]), "operator": "Exists", "effect": effect})
        }
        _ => json!({"key": "team", "value": pick(random, &["a", "b"]), "effect": effect}),
    }
}

/// Another scheduler's pod, bound to node number `node`.
pub fn occupant(index: usize, node: usize, random: &mut Rng) -> Pod {
    let mut container = container(0, random);
    container["resources"]["limits"]["nvidia.com/gpu"] = sometimes(random, 3, |random| {
        json!((random.u32(1..5) * u32::from(!devices::has_gpus(node))).to_string())
    });
    let pod = json!({
        "metadata": {"name": format!("occupant-{index}"), "labels": {"app": pick(random, &APPS[..2]), "tier": pick(random, &["a", "b"])}},
        "spec": {
            "nodeName": format!("n{node:02}"),
            "containers": [container],
            "volumes": sometimes(random, 2, |random| json!([volumes::disk(random)])),
            "affinity": {"podAntiAffinity": sometimes(random, 5, pod_terms)},
        },
    });
    serde_json::from_value(without_nulls(pod)).unwrap()
}

/// Some use the ResourceClaim that has their name, and those have no other GPUs.
pub fn job(index: usize, random: &mut Rng) -> GpuJob {
    let claims = sometimes(
        random,
        3,
        |_| json!([{"name": "own", "resourceClaimName": format!("job-{index}")}]),
    );
    let gpus = pick(random, &[0, 0, 1, 2, 6]) * u32::from(claims.is_null());
    let init = |number: usize, random: &mut Rng| {
        let mut container = container(2 + number, random);
        container["restartPolicy"] = sometimes(random, 2, |_| json!("Always"));
        container
    };
    let pod = json!({
        "containers": some(random, 2, container),
        "resourceClaims": claims,
        "volumes": sometimes(random, 3, volumes::of_pod),
        "topologySpreadConstraints": sometimes(random, 3, spread),
        "initContainers": sometimes(random, 3, |random| some(random, 3, init)),
        "nodeSelector": sometimes(random, 6, |random| json!({"zone": pick(random, &ZONES)})),
        "tolerations": sometimes(random, 2, |random| some(random, 2, toleration)),
        "affinity": {
            "nodeAffinity": sometimes(random, 4, node_terms),
            "podAffinity": sometimes(random, 5, pod_terms),
            "podAntiAffinity": sometimes(random, 5, pod_terms),
        },
    });
    let template = json!({"metadata": {"labels": {"app": pick(random, &APPS), "tier": pick(random, &["a", "b"])}}, "spec": pod});
    let spec = json!({"gpus": gpus, "template": template});
    let job =
        json!({"metadata": {"name": format!("job-{index}"), "namespace": "default"}, "spec": spec});
    serde_json::from_value(without_nulls(job)).unwrap()
}

//! Decisions for pods that are spread, or that have claims of their own.

use std::time::Duration;

use gpu_scheduler::{Gang, Scheduler};
use gpu_types::cluster::{ClaimTemplate, DeviceClass, Node, Pod, ResourceSlice};
use gpujob_testkit::dra::{self, DRIVER};
use serde_json::{Value, from_value, json};

use crate::{measure, timed};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const LARGE: &str = "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('60Gi')) >= 0";

/// How many replicas run. The oldest ends to make way for the next.
const REPLICAS: usize = 500;

/// Ten zones. With `claims` the cards are DRA's, and every other node has small ones.
fn scheduler(nodes: usize, claims: bool) -> Scheduler {
    let mut scheduler = Scheduler::new();
    let selecting = |expression: &str| json!([{"cel": {"expression": expression}}]);
    let class = json!({"metadata": {"name": DRIVER}, "spec": {"selectors": selecting("device.driver == 'gpu.nvidia.com'")}});
    scheduler.sync_object(&from_value::<DeviceClass>(class).unwrap());
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": DRIVER, "selectors": selecting(LARGE)}});
    let template = json!({"metadata": {"name": "large"}, "spec": {"spec": {"devices": {"requests": [request]}}}});
    scheduler.sync_object(&from_value::<ClaimTemplate>(template).unwrap());
    for at in 0..nodes {
        let name = format!("node-{at}");
        let cards = (0..8).map(dra::card).map(|mut card| {
            if at % 2 == 1 {
                card["attributes"]["productName"]["string"] = json!("NVIDIA L40S");
                card["capacity"]["memory"]["value"] = json!("45Gi");
            }
            card
        });
        if claims {
            scheduler.sync_object(&from_value::<ResourceSlice>(dra::slice(&name, cards)).unwrap());
        }
        let labels = json!({HOST: name, ZONE: format!("zone-{}", at % 10)});
        let allocatable = json!({"cpu": 128, "memory": "1Ti", "pods": 110, "nvidia.com/gpu": if claims { 0 } else { 8 }});
        let node = json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": allocatable}});
        scheduler.sync_object(&from_value::<Node>(node).unwrap());
    }
    scheduler
}

fn decision(nodes: usize, spec: &Value) -> f64 {
    let (mut spec, claims) = (spec.clone(), !spec["resourceClaims"].is_null());
    spec["containers"] =
        json!([{"resources": {"requests": {"cpu": 4, "nvidia.com/gpu": u8::from(!claims)}}}]);
    let mut pod: Pod =
        from_value(json!({"metadata": {"labels": {"app": "chat"}}, "spec": spec})).unwrap();
    let mut scheduler = scheduler(nodes, claims);
    measure(5, REPLICAS, |step| {
        (pod.name, pod.uid) = (step.to_string(), step.to_string());
        let gang = Gang::from_members(&*pod.name, &pod.name, &[&pod], &[]).unwrap();
        let ended = step.checked_sub(REPLICAS).map(|it| it.to_string());
        let (time, decisions) = timed(|| {
            ended.inspect(|id| scheduler.remove(id));
            scheduler.submit(gang, Duration::ZERO);
            scheduler.decide(Duration::ZERO)
        });
        assert_eq!(decisions.placed.len(), 1);
        time
    })
}

pub fn report() {
    let spread = [(ZONE, "DoNotSchedule"), (HOST, "ScheduleAnyway")].map(|(key, when)| {
        json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": {"app": "chat"}}})
    });
    println!("Microseconds per decision, beside {REPLICAS} replicas\n");
    println!("| Pod | 500 nodes | 5,000 |\n|---|--:|--:|");
    for (name, spec) in [
        ("Plain", json!({})),
        (
            "Spread over zones and hosts",
            json!({"topologySpreadConstraints": spread}),
        ),
        (
            "A claim with a selector",
            json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "large"}]}),
        ),
    ] {
        let [small, large] = [500, 5_000].map(|nodes| decision(nodes, &spec));
        println!("| {name} | {small:.1} | {large:.1} |");
    }
}

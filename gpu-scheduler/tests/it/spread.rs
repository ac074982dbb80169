//! A large service stays evenly spread while its replicas and other schedulers' pods come and go.

use std::{collections::BTreeMap, time::Duration};

use gpu_scheduler::ObjectKind;
use proptest::{collection::vec, prelude::*};
use serde_json::json;

use crate::{
    build::{bound, gang, job, node, other, seeded, worker},
    harness::Harness,
};

const HOST: &str = "kubernetes.io/hostname";
const NODES: usize = 4;

#[derive(Clone, Debug)]
enum Change {
    /// A new replica, and whether the scheduler sees its pod bound.
    Replica(bool),
    /// Another scheduler binds a pod of the service to this node.
    Other(usize),
    Remove(prop::sample::Index),
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        3 => any::<bool>().prop_map(Change::Replica),
        1 => (0..NODES).prop_map(Change::Other),
        2 => any::<prop::sample::Index>().prop_map(Change::Remove),
    ]
}

proptest! {
    #![proptest_config(seeded(20))]

    /// It starts with enough replicas for the scheduler to keep their counts.
    #[test]
    fn each_replica_goes_to_a_node_with_the_fewest(changes in vec(change(), 40)) {
        let mut scheduler = Harness::new();
        for at in 0..NODES {
            let mut node = node(&at.to_string(), 64);
            node.labels = serde_json::from_value(json!({HOST: at.to_string()})).unwrap();
            scheduler.set_node(&node);
        }
        let labels = json!({"app": "chat"});
        let spread = json!({"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": labels}});
        let spec = json!({"template": {"metadata": {"labels": labels}, "spec": {"topologySpreadConstraints": [spread]}}});
        // The node and the pod of each, by name.
        let mut replicas = BTreeMap::new();
        let first = (0..24).map(|at| Change::Replica(at % 2 == 0));
        for (step, change) in first.chain(changes).enumerate() {
            let name = format!("r{step}");
            match change {
                Change::Replica(is_bound) => {
                    let job = job(&name, spec.clone());
                    scheduler.submit(gang(&job), Duration::ZERO);
                    let placed = scheduler.decide(Duration::ZERO).placed;
                    let at: usize = placed[0].1.workers[0].node.parse().unwrap();
                    let on = |node| replicas.values().filter(|(it, _)| *it == node).count();
                    prop_assert_eq!(Some(on(at)), (0..NODES).map(on).min(), "step {}", step);
                    let pod = bound(&worker(&job, 0, 1), &at.to_string());
                    if is_bound {
                        scheduler.set_pod(&pod);
                    }
                    replicas.insert(name, (at, pod.name));
                }
                Change::Other(at) => {
                    let mut pod = other(&name, &at.to_string(), 1, 0);
                    pod.namespace = "default".into();
                    pod.labels = serde_json::from_value(labels.clone()).unwrap();
                    scheduler.set_pod(&pod);
                    replicas.insert(name, (at, pod.name));
                }
                Change::Remove(index) => {
                    let name = replicas.keys().nth(index.index(replicas.len())).cloned().unwrap();
                    let (_, pod) = replicas.remove(&name).unwrap();
                    scheduler.delete(ObjectKind::Pod, &pod);
                    scheduler.remove(&name);
                }
            }
        }
    }
}

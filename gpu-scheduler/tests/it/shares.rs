//! Parts of cards on the nodes of a device plugin, and on those of a table.

use std::time::Duration;

use gpu_scheduler::{Gang, ObjectKind, Placement, Reason, ReasonKind};
use gpu_types::cluster::{Node, Pod};
use serde_json::{Value, from_value, json};

use crate::build::{gang, job, node, nodes_of};
use crate::harness::Harness;

/// Labels and resources are given without `nvidia.com/`.
pub fn nvidia(name: &str, labels: &str, resources: &str) -> Node {
    let pairs = |text: &str| {
        let pairs = text
            .split_whitespace()
            .map(|it| it.split_once('=').unwrap());
        Value::from_iter(pairs.map(|(key, value)| (format!("nvidia.com/{key}"), value)))
    };
    let taint = json!({"key": "nvidia.com/gpu", "effect": "NoSchedule"});
    from_value(json!({
        "metadata": {"name": name, "labels": pairs(labels)},
        "spec": {"taints": [taint]},
        "status": {"allocatable": pairs(resources)},
    }))
    .unwrap()
}

pub fn cluster(nodes: &[Node]) -> Harness {
    let mut scheduler = Harness::thorough();
    nodes.iter().for_each(|node| scheduler.set_node(node));
    scheduler
}

pub fn mixed() -> Node {
    nvidia(
        "mixed",
        "gpu.product=NVIDIA-H100-80GB-HBM3 gpu.count=2 gpu.memory=81559 mig.strategy=mixed \
         mig-1g.10gb.memory=9984 mig-2g.20gb.memory=20096 mig-3g.39gb.memory=40320",
        "gpu=1 mig-1g.10gb=2 mig-2g.20gb=1 mig-3g.39gb=1",
    )
}

pub fn sliced(name: &str, resource: &str) -> Node {
    let labels = "gpu.product=Tesla-T4 gpu.count=1 gpu.memory=15360 gpu.replicas=4";
    nvidia(name, labels, &format!("{resource}=4"))
}

pub fn place(scheduler: &mut Harness, name: &str, spec: Value) -> Result<Placement, Reason> {
    scheduler.place_now(gang(&job(name, spec)))
}

/// The resource of each job with this share, until one does not fit.
pub fn fill(scheduler: &mut Harness, share: Value) -> Vec<String> {
    let placed = (0..100)
        .map_while(|at| place(scheduler, &format!("{share}{at}"), json!({"share": share})).ok());
    let resource = |placed: Placement| placed.gpu_resource.unwrap();
    let names = placed.map(resource);
    names
        .map(|it| it.split_once('/').unwrap().1.into())
        .collect()
}

#[test]
fn a_share_takes_the_smallest_part_that_suffices_and_is_free() {
    for (share, expected) in [
        (
            json!({"memory": "9Gi"}),
            "mig-1g.10gb mig-1g.10gb mig-2g.20gb mig-3g.39gb gpu",
        ),
        // A 1g.10gb has a little less.
        (json!({"memory": "10Gi"}), "mig-2g.20gb mig-3g.39gb gpu"),
        (json!({"memory": "60Gi", "isolated": true}), "gpu"),
        (json!({"memory": "80Gi"}), ""),
        (json!({"fraction": 0.25}), "mig-2g.20gb mig-3g.39gb gpu"),
        (json!({"fraction": 0.51}), "gpu"),
        (json!({"mig": "1g.10gb"}), "mig-1g.10gb mig-1g.10gb"),
        (json!({"mig": "3g.40gb"}), "mig-3g.39gb"),
        (json!({"mig": "1g.20gb"}), ""),
    ] {
        let found = fill(&mut cluster(&[mixed()]), share.clone());
        assert_eq!(found.join(" "), expected, "{share}");
    }
}

#[test]
fn instances_of_the_single_strategy_are_shares_and_never_cards() {
    let labels = "gpu.product=NVIDIA-H100-80GB-HBM3-MIG-1g.10gb gpu.count=14 gpu.memory=9984";
    let mut scheduler = cluster(&[nvidia("single", labels, "gpu=14")]);
    let refused = place(&mut scheduler, "whole", json!({})).unwrap_err();
    assert_eq!(refused.kind(), ReasonKind::NoMatchingGpus);
    assert_eq!(fill(&mut scheduler, json!({"memory": "10Gi"})), [""; 0]);
    assert_eq!(fill(&mut scheduler, json!({"mig": "1g.10gb"})), ["gpu"; 14]);
    let capacity = scheduler.capacity();
    assert_eq!((capacity.cards, capacity.allocated_thousandths), (2, 1750));
}

#[test]
fn a_replica_serves_only_what_its_part_of_the_card_covers() {
    for resource in ["gpu", "gpu.shared"] {
        let mut scheduler = cluster(&[sliced("t4", resource)]);
        // So 9 and 7 GiB never meet on this card.
        for share in [
            json!({"memory": "9Gi"}),
            json!({"memory": "3841Mi"}),
            json!({"fraction": 0.26}),
            json!({"fraction": 0.1, "isolated": true}),
        ] {
            let refused = place(&mut scheduler, "x", json!({"share": share})).unwrap_err();
            assert_eq!(refused.kind(), ReasonKind::NoMatchingGpus, "{share}");
            let found = "the cluster has only T4 (replicas of 1/4, 3840Mi)";
            assert!(refused.to_string().ends_with(found), "{refused}");
        }
        let two = place(&mut scheduler, "two", json!({"gpus": 2})).unwrap_err();
        assert_eq!(two.kind(), ReasonKind::NoMatchingGpus);
        assert_eq!(
            fill(&mut scheduler, json!({"memory": "3840Mi"})),
            [resource; 4]
        );
        let full = place(&mut scheduler, "x", json!({"share": {"fraction": 0.25}}));
        assert_eq!(
            full.unwrap_err().to_string(),
            "needs 1 node with a free GPU share of 0.25; the cluster has none"
        );
    }
}

#[test]
fn a_seventh_fits_one_of_seven_replicas() {
    let labels = "gpu.product=NVIDIA-L4 gpu.count=1 gpu.replicas=7 gpu.sharing-strategy=mps";
    let mut scheduler = cluster(&[nvidia("mps", labels, "gpu=7")]);
    assert_eq!(
        fill(&mut scheduler, json!({"fraction": 1.0 / 7.0})).len(),
        7
    );
    assert_eq!(scheduler.capacity().allocated_thousandths, 1000);
}

#[test]
fn a_replica_for_each_mebibyte_is_still_eight_cards() {
    let labels = "gpu.product=NVIDIA-H100-80GB-HBM3-SHARED gpu.count=8 gpu.replicas=81559";
    let mut scheduler = cluster(&[nvidia("fine", labels, "gpu=652472")]);
    assert_eq!(scheduler.capacity().cards, 8);
    assert_eq!(fill(&mut scheduler, json!({"memory": "2Mi"})), [""; 0]);
}

#[test]
fn other_pods_replicas_count_and_their_end_wakes_a_gang_of_shares() {
    let mut scheduler = cluster(&[sliced("a", "gpu.shared"), sliced("b", "gpu.shared")]);
    let container = json!({"resources": {"limits": {"nvidia.com/gpu.shared": 3}}});
    let spec = json!({"nodeName": "a", "containers": [container]});
    let other: Pod = from_value(json!({"metadata": {"name": "other"}, "spec": spec})).unwrap();
    scheduler.set_pod(&other);
    assert_eq!(scheduler.capacity().allocated_thousandths, 750);

    let spec = json!({"workers": 6, "share": {"fraction": 0.25}});
    scheduler.submit(gang(&job("six", spec)), Duration::ZERO);
    assert_eq!(
        scheduler.decide(Duration::ZERO).waiting[0].1.to_string(),
        "needs room for 6 workers with a free GPU share of 0.25 each; the cluster has room for 5"
    );
    scheduler.delete(ObjectKind::Pod, "other");
    assert_eq!(
        nodes_of(&scheduler.decide(Duration::ZERO).placed[0].1),
        "a*4 b*2"
    );
}

#[test]
fn the_order_of_types_comes_before_the_size_of_the_part() {
    let mut scheduler = cluster(&[mixed(), sliced("t4", "gpu")]);
    let spec = |types| json!({"share": {"memory": "2Gi"}, "gpuTypes": types});
    for (types, expected) in [(json!([]), "t4"), (json!(["H100", "T4"]), "mixed")] {
        let placed = place(&mut scheduler, "x", spec(types)).unwrap();
        assert_eq!(nodes_of(&placed), expected);
    }
}

#[test]
fn workers_of_one_gang_share_the_cards_of_a_table() {
    let mut scheduler = cluster(&[node("n", 2)]);
    let spec = json!({"workers": 6, "share": {"fraction": 0.3}});
    let placed = place(&mut scheduler, "six", spec).unwrap();
    let cards = Vec::from_iter(placed.workers.iter().map(|it| it.cards()[0]));
    assert_eq!(cards, [0, 0, 0, 1, 1, 1]);
    assert_eq!(fill(&mut scheduler, json!({"fraction": 0.1})).len(), 2);
    scheduler.remove("six");
    assert_eq!(scheduler.capacity().allocated_thousandths, 200);
}

fn as_written(name: &str, resource: &str, units: u32) -> Gang {
    let container = json!({"resources": {"limits": {format!("nvidia.com/{resource}"): units}}});
    let spec = json!({"containers": [container], "tolerations": [{"operator": "Exists"}]});
    let pod = from_value(json!({"metadata": {"name": name, "uid": name}, "spec": spec}));
    Gang::from_members(name, name, &[&pod.unwrap()], &[]).unwrap()
}

#[test]
fn another_pod_takes_the_resource_that_it_names_but_never_several_replicas() {
    let mut scheduler = cluster(&[mixed(), sliced("plain", "gpu"), sliced("new", "gpu.shared")]);
    for (name, resource, units, expected) in [
        ("card", "gpu", 1, Ok("mixed")),
        ("replica", "gpu", 1, Ok("plain")),
        ("renamed", "gpu.shared", 1, Ok("new")),
        ("instances", "mig-1g.10gb", 2, Ok("mixed")),
        (
            "more",
            "mig-1g.10gb",
            1,
            Err("1 free nvidia.com/mig-1g.10gb"),
        ),
        ("cards", "gpu", 2, Err("2 GPUs")),
        ("replicas", "gpu.shared", 2, Err("may all be one card")),
        (
            "absent",
            "mig-7g.80gb",
            1,
            Err("advertise nvidia.com/mig-7g.80gb"),
        ),
    ] {
        match (
            scheduler.place_now(as_written(name, resource, units)),
            expected,
        ) {
            (Ok(placed), Ok(node)) => assert_eq!(nodes_of(&placed), node, "{name}"),
            (Err(why), Err(words)) => assert!(why.to_string().contains(words), "{name}: {why}"),
            (found, _) => panic!("{name}: {found:?}"),
        }
    }
    assert_eq!(scheduler.capacity().allocated_thousandths, 1750);
}

#[test]
fn a_freed_replica_wakes_a_pod_that_requests_it_as_a_card() {
    let mut scheduler = cluster(&[sliced("t4", "gpu")]);
    for name in ["a", "b", "c", "d", "e"] {
        scheduler.submit(as_written(name, "gpu", 1), Duration::ZERO);
    }
    assert_eq!(scheduler.decide(Duration::ZERO).placed.len(), 4);
    scheduler.remove("b");
    assert_eq!(&*scheduler.decide(Duration::ZERO).placed[0].0, "e");
}

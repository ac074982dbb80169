//! What scenario files cannot show of quota on classes of nodes: edits, restarts and random clusters.

mod histories;

use std::time::Duration;

use gpu_scheduler::{ObjectKind, Placement, ReasonKind};
use gpu_types::{GpuQueue, GpuTopology, GpuTopologySpec, NodeClass, cluster::Node};
use proptest::{collection::vec, prelude::*};
use serde_json::{Value, from_value, json};

use crate::build::{bound, gang, job, node, nodes_of, seeded, worker};
use crate::harness::Harness;

const CARD: u128 = 1_000_000_000;
const CLASSES: [&str; 3] = ["spot", "reserved", "on-demand"];
const START: Duration = Duration::ZERO;

/// Each class has the nodes whose label `capacity` is its name.
fn topology(classes: &[&str]) -> GpuTopology {
    let mut spec = GpuTopologySpec::default();
    let class = |name: &&str| NodeClass::new(*name, [("capacity", *name)]);
    spec.node_classes = classes.iter().map(class).collect();
    GpuTopology::new(GpuTopology::NAME, spec)
}

fn labelled(name: &str, gpus: u32, class: &str, zone: &str) -> Node {
    let mut node = node(name, gpus);
    let more = [("capacity", class), ("topology.kubernetes.io/zone", zone)];
    node.labels = node.labels.iter().chain(more).collect();
    node
}

fn set_queue(scheduler: &mut Harness, name: &str, spec: Value) {
    scheduler.set_queue(&GpuQueue::new(name, from_value(spec).unwrap()));
}

/// A node of 8 cards in each of two classes, which is named after it.
fn cluster(limit: Value) -> Harness {
    let mut scheduler = Harness::thorough();
    scheduler.set_topology(&topology(&CLASSES));
    for class in ["spot", "reserved"] {
        scheduler.set_node(&labelled(class, 8, class, "a"));
    }
    set_queue(&mut scheduler, "default", json!({"limit": limit}));
    scheduler
}

/// The whole cards that a queue uses under a key.
fn usage(scheduler: &mut Harness, queue: &str, key: &str) -> u32 {
    (scheduler.queue_report(queue).unwrap().usage[key] / CARD) as u32
}

#[test]
fn gangs_and_leftovers_are_charged_to_the_class_that_their_node_is_in_now() {
    let mut scheduler = cluster(json!({"gpu@spot": "8", "gpu@reserved": "8"}));
    for (name, gpus) in [("adopted", 1), ("deleted", 2)] {
        let job = job(name, json!({"gpus": gpus}));
        let placement = Placement::recorded(["spot"], Some("nvidia.com/gpu"));
        scheduler.confirm(gang(&job), START, &placement).unwrap();
        scheduler.set_pod(&bound(&worker(&job, 0, 1), "spot"));
    }
    scheduler.remove("deleted");
    let both = |scheduler: &mut Harness| {
        scheduler.decide(START);
        ["gpu@spot", "gpu@reserved"].map(|key| usage(scheduler, "default", key))
    };
    assert_eq!(both(&mut scheduler), [3, 0]);

    scheduler.set_node(&labelled("spot", 8, "reserved", "a"));
    assert_eq!(both(&mut scheduler), [0, 3]);

    let mut all_spot = topology(&CLASSES);
    all_spot.spec.node_classes[0].match_labels.clear();
    scheduler.set_topology(&all_spot);
    assert_eq!(both(&mut scheduler), [3, 0]);

    scheduler.delete(ObjectKind::Topology, "default");
    assert_eq!(both(&mut scheduler), [0, 0]);
}

#[test]
fn a_job_over_every_limit_starts_when_another_class_gets_a_node() {
    let mut scheduler = cluster(json!({"gpu@spot": "0", "gpu@reserved": "0"}));
    scheduler.submit(gang(&job("job", json!({}))), START);
    let waiting = scheduler.decide(START).waiting;
    assert_eq!(waiting[0].1.kind(), ReasonKind::OverQuota);
    scheduler.set_node(&labelled("new", 8, "on-demand", "a"));
    assert_eq!(nodes_of(&scheduler.decide(START).placed[0].1), "new");
}

#[test]
fn a_preemptor_does_not_start_on_a_node_that_has_joined_a_class_it_may_not_use() {
    let mut scheduler = cluster(json!({"gpu@spot": "0"}));
    scheduler.submit(gang(&job("low", json!({"gpus": 8}))), START);
    scheduler.decide(START);
    scheduler.submit(gang(&job("high", json!({"priority": 1}))), START);
    assert_eq!(scheduler.decide(START).nominated, ["high".into()]);

    scheduler.set_node(&labelled("reserved", 8, "spot", "a"));
    scheduler.remove("low");
    assert!(scheduler.decide(START).placed.is_empty());
    assert_eq!(
        scheduler.reason("high").unwrap().kind(),
        ReasonKind::OverQuota
    );
}

#[test]
fn a_queue_reports_the_classes_that_have_no_node() {
    let mut scheduler =
        cluster(json!({"gpu/H100@spot": "1", "cpu@on-demand": "1", "gpu@sopt": "1"}));
    let problems = scheduler.queue_report("default").unwrap().problems;
    assert_eq!(
        Vec::from_iter(problems.iter().map(ToString::to_string)),
        [
            "queue default names the class on-demand, but no node is in it; check its matchLabels, \
             and those of the classes before it",
            "queue default names the class sopt, but the GpuTopology named default has no such \
             class; add it to spec.nodeClasses",
        ]
    );
}

/// Each node's cards, class and zone.
fn nodes() -> impl Strategy<Value = Vec<(u32, usize, usize)>> {
    vec((1..9u32, 0..CLASSES.len(), 0..3usize), 1..10)
}

fn set_nodes(scheduler: &mut Harness, nodes: &[(u32, usize, usize)]) {
    for (at, (gpus, class, zone)) in nodes.iter().enumerate() {
        scheduler.set_node(&labelled(
            &at.to_string(),
            *gpus,
            CLASSES[*class],
            &zone.to_string(),
        ));
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_gang_starts_exactly_if_the_classes_together_have_room_and_quota(
        nodes in nodes(),
        limits in [0..12u32, 0..12u32],
        (workers, gpus, in_one_zone) in (1..10u32, 1..3u32, any::<bool>()),
    ) {
        let mut scheduler = cluster(json!({"gpu@spot": limits[0], "gpu@reserved": limits[1]}));
        CLASSES.iter().for_each(|name| scheduler.delete(ObjectKind::Node, name));
        set_nodes(&mut scheduler, &nodes);
        let topology = json!({"required": in_one_zone.then_some("zone")});
        let spec = json!({"workers": workers, "gpus": gpus, "topology": topology});
        scheduler.submit(gang(&job("job", spec)), START);
        let decisions = scheduler.decide(START);

        let permitted = |class: usize| limits.get(class).map_or(u32::MAX, |limit| limit / gpus);
        let most = |zone: usize| -> u32 {
            let there = || nodes.iter().filter(|it| !in_one_zone || it.2 == zone);
            let room = |class| there().filter(|it| it.1 == class).map(|it| it.0 / gpus).sum::<u32>();
            (0..CLASSES.len()).map(|class| room(class).min(permitted(class))).sum()
        };
        let fits = (0..3).any(|zone| most(zone) >= workers);
        prop_assert_eq!((decisions.placed.len(), decisions.waiting.len()), (fits.into(), (!fits).into()));
        for (_, placement) in &decisions.placed {
            let classes = placement.workers.iter().map(|it| nodes[it.node.parse::<usize>().unwrap()].1);
            let count = |class| classes.clone().filter(|it| *it == class).count() as u32;
            prop_assert!((0..CLASSES.len()).all(|class| count(class) <= permitted(class)));
        }
    }

    #[test]
    fn classes_that_no_queue_names_change_no_decision(nodes in nodes(), jobs in vec((1..5u32, 1..5u32), 1..6)) {
        let [with, without] = [true, false].map(|has_classes| {
            let mut scheduler = Harness::new();
            if has_classes {
                scheduler.set_topology(&topology(&CLASSES));
                set_queue(&mut scheduler, "default", json!({"limit": {"gpu@spot": "1"}}));
                scheduler.decide(START);
            }
            set_queue(&mut scheduler, "default", json!({"limit": {"gpu": "20"}}));
            set_nodes(&mut scheduler, &nodes);
            for (at, (workers, gpus)) in jobs.iter().enumerate() {
                let spec = json!({"workers": workers, "gpus": gpus});
                scheduler.submit(gang(&job(&format!("j{at}"), spec)), START);
            }
            let decisions = scheduler.decide(START);
            (decisions.placed, decisions.waiting)
        });
        prop_assert_eq!(with, without);
    }
}

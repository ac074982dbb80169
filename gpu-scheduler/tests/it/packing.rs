//! Whole and fractional cards on table nodes.

use gpu_scheduler::{Cards, Gang, Task};
use gpu_types::cluster::Node;
use proptest::{collection::vec, prelude::*};
use serde_json::json;

use crate::build::{node, seeded};
use crate::harness::Harness;

fn task(id: &str, cards: Cards, cores: u64) -> Gang {
    let (cpu_millis, models) = (cores * 1000, Vec::new());
    Gang::from_task(id, &Task::new(cpu_millis, 0, cards, models))
}

#[test]
fn sixteen_halves_go_two_to_a_card() {
    let mut scheduler = Harness::new();
    scheduler.set_node(&node("n1", 8));
    let mut on_card = [0; 8];
    for at in 0..16 {
        let placement = scheduler.place_now(task(&at.to_string(), Cards::Thousandths(500), 0));
        on_card[usize::from(placement.unwrap().workers[0].cards()[0])] += 1;
    }
    assert_eq!(on_card, [2; 8]);
    let refused = scheduler.place_now(task("more", Cards::Thousandths(1), 0));
    assert_eq!(
        refused.unwrap_err().to_string(),
        "needs 1 node with 0.001 free of one GPU; the cluster has none"
    );
}

#[test]
fn a_device_plugin_node_takes_no_fraction() {
    let mut scheduler = Harness::new();
    let mut plugin = node("n1", 8);
    plugin.divisible = false;
    scheduler.set_node(&plugin);
    let refused = scheduler.place_now(task("half", Cards::Thousandths(500), 0));
    assert!(refused.unwrap_err().kind().is_permanent());
}

#[test]
fn small_jobs_leave_whole_nodes_whole() {
    let mut scheduler = Harness::new();
    (0..4).for_each(|at| scheduler.set_node(&node(&format!("n{at}"), 8)));
    for (at, cards) in [1, 2, 1, 4, 1, 2, 4, 1, 8, 8].into_iter().enumerate() {
        let gang = task(&at.to_string(), Cards::Whole(cards), 4);
        scheduler.place_now(gang).unwrap();
    }
}

#[test]
fn cpu_is_kept_beside_cards_once_arrivals_show_that_they_need_it() {
    let mut scheduler = Harness::new();
    scheduler.set_node(&Node::from_table("lean", 20_000, 0, 2, "T4"));
    scheduler.set_node(&Node::from_table("rich", 100_000, 0, 4, "T4"));
    scheduler
        .place_now(task("seen", Cards::Whole(1), 10))
        .unwrap();
    scheduler.remove("seen");
    let placement = scheduler.place_now(task("cpu", Cards::Whole(0), 16));
    assert_eq!(&*placement.unwrap().workers[0].node, "rich");
}

#[test]
fn a_task_names_its_models_exactly() {
    let mut scheduler = Harness::new();
    scheduler.set_node(&Node::from_table("n1", 0, 0, 1, "A100-80G"));
    let mut place = |model: &str| {
        let (cards, models) = (Cards::Whole(1), vec![model.into()]);
        let task = Task::new(0, 0, cards, models);
        scheduler.place_now(Gang::from_task(model, &task)).is_ok()
    };
    assert!(!place("A100") && place("A100-80G"));
}

#[test]
fn fractions_share_a_card_also_when_anti_affinity_steers_them() {
    let mut scheduler = Harness::new();
    scheduler.set_node(&node("n1", 1));
    let term = json!({"labelSelector": {}, "topologyKey": "kubernetes.io/hostname"});
    let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    scheduler
        .place_now(task("first", Cards::Thousandths(700), 0))
        .unwrap();
    scheduler.set_node(&node("n2", 1));
    let pod = json!({"spec": {"nodeName": "n1", "affinity": {"podAntiAffinity": terms}}});
    scheduler.set_pod(&serde_json::from_value(pod).unwrap());
    for id in ["a", "b", "c"] {
        let placement = scheduler
            .place_now(task(id, Cards::Thousandths(300), 0))
            .unwrap();
        assert_eq!(
            (&*placement.workers[0].node, placement.workers[0].cards()),
            ("n2", &[0][..])
        );
    }
}

fn any_task() -> impl Strategy<Value = Task> {
    let cards = prop_oneof![
        (0..4u32).prop_map(Cards::Whole),
        (1..1000u16).prop_map(Cards::Thousandths)
    ];
    let models = prop::sample::subsequence(vec!["T4".to_string(), "A10".into()], 0..=2);
    (0..9000u64, 0..40u64, cards, models).prop_map(|(cpu_millis, memory, cards, models)| {
        Task::new(cpu_millis, memory, cards, models)
    })
}

proptest! {
    #![proptest_config(seeded(30))]

    /// The nodes differ in memory, which the index does not sort by, so a sample can miss.
    #[test]
    fn a_task_is_placed_within_what_is_free_exactly_when_it_fits(
        memories in vec(prop_oneof![9 => 0..8u64, 1 => 30..200u64], 60),
        tasks in vec((any_task(), prop::option::weighted(0.2, 0..100usize)), 200),
    ) {
        let mut scheduler = Harness::thorough();
        let mut free = Vec::new();
        for (at, memory) in memories.into_iter().enumerate() {
            let model = if at % 4 == 0 { "A10" } else { "T4" };
            scheduler.set_node(&Node::from_table(&at.to_string(), 16_000, memory, 3, model));
            free.push((model, 16_000, memory as i64, [1000i64; 3]));
        }
        let mut running = Vec::new();
        for (id, (task, ends)) in tasks.into_iter().enumerate() {
            let (count, each) = match task.cards {
                Cards::Thousandths(part) => (1, part.into()),
                Cards::Whole(count) => (count as usize, 1000),
                _ => unreachable!(),
            };
            let (cpu, memory) = (task.cpu_millis as i64, task.memory as i64);
            let fits = |node: &(&str, i64, i64, [i64; 3])| {
                (task.models.is_empty() || task.models.iter().any(|model| model == node.0))
                    && node.1 >= cpu
                    && node.2 >= memory
                    && node.3.iter().filter(|free| **free >= each).count() >= count
            };
            let mut changes = Vec::new();
            match scheduler.place_now(Gang::from_task(&id.to_string(), &task)) {
                Ok(placement) => {
                    let (worker, cards) = (&placement.workers[0], placement.workers[0].cards());
                    let at: usize = worker.node.parse().unwrap();
                    prop_assert!(fits(&free[at]) && cards.len() == count);
                    running.push((id, at, cpu, memory, cards.to_vec(), each));
                    changes.extend(running.last().cloned().map(|held| (held, -1)));
                }
                Err(reason) => prop_assert!(!free.iter().any(fits), "{reason}"),
            }
            if let Some(at) = ends.filter(|at| *at < running.len()) {
                scheduler.remove(&running[at].0.to_string());
                changes.push((running.remove(at), 1));
            }
            for ((_, at, cpu, memory, cards, each), sign) in changes {
                let node = &mut free[at];
                (node.1, node.2) = (node.1 + sign * cpu, node.2 + sign * memory);
                cards.iter().for_each(|card| node.3[usize::from(*card)] += sign * each);
                prop_assert!(node.3.iter().all(|free| *free >= 0));
            }
            let taken = free.iter().flat_map(|node| node.3).map(|free| 1000 - free as u64);
            prop_assert_eq!(scheduler.capacity().allocated_thousandths, taken.sum::<u64>());
        }
    }
}

//! Quotas, preemption and reservations where cards are shared or claimed.

use std::time::Duration;

use gpu_scheduler::{Decisions, ObjectKind, ReasonKind};
use gpu_types::GpuQueue;
use gpujob_testkit::dra::{self, H100_MIB, card, consumable, slice};
use serde_json::{Value, from_value, json};

use crate::harness::Harness;
use crate::{
    build::{bound, gang, job},
    devices::{self, Started},
    shares::{self, mixed, sliced},
};

const NOW: Duration = Duration::ZERO;

fn queue(scheduler: &mut Harness, name: &str, spec: Value) {
    scheduler.set_queue(&GpuQueue::new(name, from_value(spec).unwrap()));
}

fn submit(scheduler: &mut Harness, name: &str, spec: Value) -> Decisions {
    scheduler.submit(gang(&job(name, spec)), NOW);
    scheduler.decide(NOW)
}

fn ids<T>(list: &[(gpu_scheduler::GangId, T)]) -> Vec<&str> {
    let mut ids = Vec::from_iter(list.iter().map(|(id, _)| &**id));
    ids.sort_unstable();
    ids
}

/// Takes a job as far as the operator would: its claim allocated, and its pod bound.
fn run(scheduler: &mut Harness, name: &str, spec: Value) -> Started {
    let started = Started::new(scheduler, name, spec).unwrap();
    if !started.pod.resource_claims.is_empty() {
        scheduler.set_resource_claim(&started.claim(scheduler));
        started.confirm(scheduler).unwrap();
    }
    scheduler.set_pod(&bound(&started.pod, &started.placement.workers[0].node));
    scheduler.report_bound(name, NOW);
    started
}

fn end(scheduler: &mut Harness, started: &Started) {
    scheduler.remove(started.id());
    scheduler.delete(ObjectKind::Pod, &started.pod.name);
}

#[test]
fn a_part_is_charged_as_what_it_takes_before_and_after_a_restart() {
    let (mig, parts) = (
        dra::dynamic_mig("n", 1),
        [slice("n", [consumable(0, 80_000)])],
    );
    let thirds = "gpu.product=NVIDIA-H100-PCIe gpu.count=1 gpu.replicas=3";
    let thirds = [shares::nvidia("n", thirds, "gpu=3")];
    let cases: [(&dyn Fn() -> Harness, _, _); 6] = [
        (
            &|| shares::cluster(&[mixed()]),
            json!({"memory": "1Gi"}),
            125_000_000,
        ),
        (
            &|| shares::cluster(&[mixed()]),
            json!({"mig": "3g.40gb"}),
            500_000_000,
        ),
        (
            &|| shares::cluster(&[mixed()]),
            json!({"fraction": 0.6}),
            1_000_000_000,
        ),
        (
            &|| shares::cluster(&thirds),
            json!({"fraction": 0.1}),
            333_333_333,
        ),
        (
            &|| devices::cluster(&mig, 0),
            json!({"mig": "1g.20gb"}),
            250_000_000,
        ),
        (
            &|| devices::cluster(&parts, 0),
            json!({"memory": "2000Mi"}),
            25_000_000,
        ),
    ];
    for (cluster, share, billionths) in cases {
        let (mut first, mut second) = (cluster(), cluster());
        for scheduler in [&mut first, &mut second] {
            queue(scheduler, "default", json!({"limit": {"gpu/H100": 8}}));
        }
        let started = Started::new(&mut first, "a", json!({"share": share})).unwrap();
        if !started.pod.resource_claims.is_empty() {
            second.set_resource_claim(&started.claim(&first));
        }
        second.set_pod(&bound(&started.pod, &started.placement.workers[0].node));
        started.confirm(&mut second).unwrap();
        for mut scheduler in [first, second] {
            scheduler.decide(NOW);
            let usage = scheduler.queue_report("default").unwrap().usage;
            assert_eq!(
                [usage["gpu"], usage["gpu/H100"]],
                [billionths; 2],
                "{share}"
            );
        }
    }
}

#[test]
fn a_worker_that_is_adopted_without_its_slices_is_charged_the_same_as_with_them() {
    let slices = dra::dynamic_mig("n", 1);
    let half = json!({"share": {"mig": "3g.40gb"}});
    for (spec, charge) in [(json!({}), 1000), (half, 500)] {
        let (mut first, mut second) = (devices::cluster(&slices, 0), devices::cluster(&[], 0));
        let started = Started::new(&mut first, "a", spec).unwrap();
        second.set_resource_claim(&started.claim(&first));
        second.set_pod(&bound(&started.pod, "n"));
        started.confirm(&mut second).unwrap();
        let thousandths = |scheduler: &mut Harness| {
            scheduler.decide(NOW);
            let usage = scheduler.queue_report("default").unwrap().usage;
            usage.get("gpu").map_or(0, |gpu| gpu / 1_000_000)
        };
        assert_eq!(thousandths(&mut second), charge);
        second.set_resource_slice(&from_value(slices[0].clone()).unwrap());
        assert_eq!(thousandths(&mut second), charge);
    }
}

#[test]
fn a_limit_of_half_a_card_admits_two_replicas_of_four() {
    let mut scheduler = shares::cluster(&[sliced("t4", "gpu")]);
    queue(&mut scheduler, "default", json!({"limit": {"gpu": "500m"}}));
    let spec = json!({"share": {"memory": "1Gi"}});
    for name in ["a", "b"] {
        assert_eq!(
            ids(&submit(&mut scheduler, name, spec.clone()).placed),
            [name]
        );
    }
    let waiting = submit(&mut scheduler, "c", spec).waiting;
    assert_eq!(waiting[0].1.kind(), ReasonKind::OverQuota);
}

#[test]
fn a_replica_is_taken_from_one_victim() {
    let mut scheduler = shares::cluster(&[sliced("t4", "gpu.shared")]);
    let spec = |priority| json!({"share": {"fraction": 0.25}, "priority": priority});
    let running = [2, 0, 1, 3].map(|it| run(&mut scheduler, &format!("p{it}"), spec(it)));
    assert_eq!(ids(&submit(&mut scheduler, "urgent", spec(9)).stop), ["p0"]);
    end(&mut scheduler, &running[1]);
    assert_eq!(ids(&scheduler.decide(NOW).placed), ["urgent"]);
}

#[test]
fn only_the_instances_in_the_way_of_a_larger_one_are_preempted_and_their_slices_are_held() {
    let mut scheduler = devices::cluster(&dra::dynamic_mig("n", 1), 0);
    let spec = |profile, priority| json!({"share": {"mig": profile}, "priority": priority});
    // The 3g takes the upper half, where a 4g cannot start.
    run(&mut scheduler, "upper", spec("3g.40gb", 0));
    let lower = ["a", "b"].map(|name| run(&mut scheduler, name, spec("2g.20gb", 1)));
    let stop = submit(&mut scheduler, "urgent", spec("4g.40gb", 9)).stop;
    assert_eq!(ids(&stop), ["a", "b"]);

    end(&mut scheduler, &lower[0]);
    let decisions = submit(&mut scheduler, "newcomer", spec("1g.10gb", 0));
    assert!(
        decisions.placed.is_empty() && decisions.stop.is_empty(),
        "{decisions:?}"
    );
    end(&mut scheduler, &lower[1]);
    assert_eq!(ids(&scheduler.decide(NOW).placed), ["urgent"]);
    assert_eq!(
        devices::devices(&scheduler, "urgent"),
        ["gpu-0-mig-4g40gb-5-0"]
    );
}

#[test]
fn a_guarantee_of_a_card_is_reclaimed_from_the_fractions_on_one_card() {
    let cards = (0..2).map(|number| consumable(number, H100_MIB));
    let mut scheduler = devices::cluster(&[slice("n", cards)], 0);
    queue(&mut scheduler, "owner", json!({"guarantee": {"gpu": 1}}));
    queue(&mut scheduler, "guest", json!({}));
    let half = json!({"share": {"fraction": 0.5}, "queue": "guest"});
    let running = ["a", "b", "c", "d"].map(|name| run(&mut scheduler, name, half.clone()));
    let stop = submit(&mut scheduler, "whole", json!({"queue": "owner"})).stop;
    let victims = ids(&stop);
    assert!(
        victims == ["a", "b"] || victims == ["c", "d"],
        "{victims:?}"
    );
    for started in running.iter().filter(|it| victims.contains(&it.id())) {
        end(&mut scheduler, started);
    }
    assert_eq!(ids(&scheduler.decide(NOW).placed), ["whole"]);
}

#[test]
fn dra_cards_are_reserved_and_backfilled() {
    let mut scheduler = devices::cluster(&[slice("n", (0..4).map(card))], 0);
    let first = run(
        &mut scheduler,
        "first",
        json!({"gpus": 2, "timeLimit": "1h"}),
    );
    submit(&mut scheduler, "large", json!({"gpus": 3}));
    assert!(scheduler.expected_start("large").is_some());
    for (name, limit, starts) in [
        ("spare", "9h", true),
        ("long", "9h", false),
        ("short", "9m", true),
    ] {
        let placed = submit(&mut scheduler, name, json!({"timeLimit": limit})).placed;
        assert_eq!(!placed.is_empty(), starts, "{name}");
    }
    scheduler.remove("short");
    end(&mut scheduler, &first);
    assert_eq!(ids(&scheduler.decide(NOW).placed), ["large"]);
}

#[test]
fn a_share_wakes_for_a_card_of_its_nodes_second_type() {
    let mut other = card(2);
    other["attributes"]["productName"]["string"] = json!("NVIDIA L4");
    let mut scheduler = devices::cluster(&[slice("n", [card(0), card(1), other])], 0);
    let spec = json!({"share": {"memory": "1Gi"}, "gpuTypes": ["L4"]});
    let first = run(&mut scheduler, "first", spec.clone());
    assert_eq!(
        ids(&submit(&mut scheduler, "second", spec).waiting),
        ["second"]
    );
    end(&mut scheduler, &first);
    assert_eq!(ids(&scheduler.decide(NOW).placed), ["second"]);
}

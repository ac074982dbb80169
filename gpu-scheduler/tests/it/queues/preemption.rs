//! Preemptors, their victims and their nominations.

use super::*;

#[test]
fn a_preemptor_starts_when_its_victims_pods_are_gone() {
    let mut scheduler = cluster(1);
    let pods = ["v1", "v2"].map(|name| run(&mut scheduler, name, guest(4), 0).remove(0));
    submit(&mut scheduler, "preemptor", owner(8));
    let decisions = scheduler.decide(at(10));
    assert_eq!(stopped(&decisions), ["v2", "v1"]);
    assert_eq!(decisions.nominated, ["preemptor".into()]);
    assert_eq!(
        decisions.stop[0].1.to_string(),
        "preempted by default/preemptor of queue owner, which reclaimed what queue guest had borrowed"
    );
    assert_eq!(scheduler.expected_start("preemptor"), Some(at(40)));
    assert_eq!(kind(&mut scheduler, "preemptor"), ReasonKind::Preempting);

    ["v1", "v2"].iter().for_each(|id| scheduler.requeue(id));
    scheduler.delete(ObjectKind::Pod, &pods[0].name);
    let decisions = scheduler.decide(at(11));
    assert_eq!((placed(&decisions), stopped(&decisions)), (vec![], vec![]));
    assert_eq!(scheduler.capacity().allocated_thousandths, 4000);

    scheduler.delete(ObjectKind::Pod, &pods[1].name);
    assert_eq!(placed(&scheduler.decide(at(12))), ["preemptor"]);
    assert_eq!(scheduler.queue_report("guest").unwrap().usage["gpu"], 0);
}

#[test]
fn a_preemptors_nomination_survives_a_restart() {
    let mut before = cluster(1);
    let pods = ["gone", "slow"].map(|name| run(&mut before, name, guest(4), 0).remove(0));
    submit(&mut before, "preemptor", owner(8));
    before.decide(at(10));
    let (nomination, admission) = (
        before.nomination("preemptor").unwrap(),
        before.admission("slow").unwrap(),
    );
    assert_eq!(nomination.kind, NominationKind::Preemption);

    let mut after = cluster(1);
    after.set_pod(&pods[1]);
    let recorded = Placement::recorded(["n0"], Some("nvidia.com/gpu"));
    // Its spec has been edited, but it stays charged where it was admitted.
    after
        .confirm(gang(&job("slow", owner(4))), at(0), &recorded)
        .unwrap();
    after.edit_attempt("slow", |attempt| attempt.admission = Some(admission));
    submit(&mut after, "gone", guest(4));
    resubmit(&mut after, "preemptor", owner(8), nomination.clone());
    let decisions = after.decide(at(20));
    let restored = after.nomination("preemptor").unwrap();
    assert_eq!(
        (restored.nodes, restored.victims),
        (nomination.nodes, nomination.victims)
    );
    assert_eq!(
        (placed(&decisions), stopped(&decisions)),
        (vec![], vec!["slow"])
    );

    after.remove("slow");
    after.delete(ObjectKind::Pod, &pods[1].name);
    assert_eq!(placed(&after.decide(at(21))), ["preemptor"]);
}

#[test]
fn a_preemptors_nomination_whose_room_will_not_come_is_not_restored_and_stops_no_one() {
    let mut before = cluster(1);
    run(&mut before, "victim", guest(4), 0);
    submit(&mut before, "preemptor", owner(8));
    before.decide(at(1));

    let mut after = cluster(1);
    run(&mut after, "victim", guest(4), 0);
    after.set_pod(&crate::build::other("foreign", "n0", 1, 0));
    resubmit(
        &mut after,
        "preemptor",
        owner(8),
        before.nomination("preemptor").unwrap(),
    );
    assert!(after.decide(at(2)).stop.is_empty());
    assert_eq!(after.nomination("preemptor"), None);
    assert_eq!(after.stopping("victim"), None);
}

#[test]
fn a_victim_that_may_not_be_evicted_is_planned_round() {
    let mut scheduler = cluster(2);
    run(&mut scheduler, "old", guest(8), 0);
    run(&mut scheduler, "young", guest(8), 1);
    submit(&mut scheduler, "preemptor", owner(8));
    assert_eq!(stopped(&scheduler.decide(at(10))), ["young"]);
    assert!(scheduler.spare("young", at(100)).is_empty());
    assert_eq!(stopped(&scheduler.decide(at(11))), ["old"]);

    scheduler.spare("old", at(200));
    let decisions = scheduler.decide(at(12));
    assert_eq!(
        (stopped(&decisions), decisions.wake_at),
        (vec![], Some(at(100)))
    );
    assert_eq!(scheduler.nomination("preemptor"), None);
    assert_eq!(stopped(&scheduler.decide(at(100))), ["young"]);
}

#[test]
fn a_victim_that_is_stuck_is_planned_round() {
    let mut scheduler = cluster(2);
    run(&mut scheduler, "old", guest(8), 0);
    run(&mut scheduler, "stuck", guest(8), 1);
    submit(&mut scheduler, "preemptor", owner(8));
    assert_eq!(stopped(&scheduler.decide(at(10))), ["stuck"]);
    scheduler.requeue("stuck");
    assert_eq!(scheduler.decide(at(11)).wake_at, Some(at(640)));
    assert_eq!(stopped(&scheduler.decide(at(640))), ["old"]);
}

#[test]
fn a_guarantee_is_reclaimed_from_a_sibling_and_from_another_branch_at_once() {
    let mut scheduler = cluster(0);
    scheduler.set_node(&node("n0", 16));
    set_queue(&mut scheduler, "parent", json!({}));
    for name in ["a", "b"] {
        set_queue(
            &mut scheduler,
            name,
            json!({"parent": "parent", "guarantee": {"gpu": "4"}}),
        );
    }
    for (queue, jobs) in [("b", 3), ("owner", 5)] {
        for n in 0..jobs {
            run(
                &mut scheduler,
                &format!("{queue}{n}"),
                json!({"queue": queue, "gpus": 2}),
                0,
            );
        }
    }
    submit(
        &mut scheduler,
        "preemptor",
        json!({"queue": "a", "gpus": 4}),
    );
    assert_eq!(stopped(&scheduler.decide(at(1))), ["owner4", "b2"]);
}

#[test]
fn a_preemptor_starts_elsewhere_if_room_comes_free_first() {
    let mut scheduler = cluster(2);
    let pods = run(&mut scheduler, "short", guest(8), 0);
    run(&mut scheduler, "slow", guest(8), 1);
    submit(&mut scheduler, "preemptor", owner(8));
    assert_eq!(stopped(&scheduler.decide(at(10))), ["slow"]);
    scheduler.delete(ObjectKind::Pod, &pods[0].name);
    scheduler.remove("short");
    assert_eq!(placed(&scheduler.decide(at(11))), ["preemptor"]);
}

/// It would reclaim at once and then borrow again, and the two would take turns for ever.
#[test]
fn a_borrower_leaves_a_queue_without_weight_its_guarantee() {
    let mut scheduler = cluster(1);
    let weightless = json!({"guarantee": {"gpu": "2"}, "weight": 0});
    set_queue(&mut scheduler, "owner", weightless);
    run(&mut scheduler, "large", owner(6), 0);
    run(&mut scheduler, "covered", owner(2), 1);
    submit(&mut scheduler, "too-much", guest(8));
    assert!(stopped(&scheduler.decide(at(2))).is_empty());

    submit(&mut scheduler, "the-surplus", guest(6));
    assert_eq!(stopped(&scheduler.decide(at(3))), ["large"]);
}

#[test]
fn no_one_is_evicted_for_room_that_is_coming_free_beside_a_reservation() {
    let mut scheduler = cluster(2);
    run(&mut scheduler, "leaving", owner(8), 0);
    run(&mut scheduler, "borrower", guest(8), 0);
    set_queue(&mut scheduler, "owner", json!({"guarantee": {"gpu": "4"}}));
    submit(&mut scheduler, "first", owner(6));
    scheduler.remove("leaving");
    scheduler.decide(at(1));
    assert!(reserves(&scheduler, "first"));
    submit(&mut scheduler, "second", owner(2));
    assert!(stopped(&scheduler.decide(at(2))).is_empty());
    assert_eq!(
        scheduler.nomination("second").unwrap().kind,
        NominationKind::Preemption
    );
}

#[test]
fn a_victim_is_charged_for_a_pod_that_joins_it_after_its_order() {
    let mut scheduler = cluster(1);
    set_queue(&mut scheduler, "default", json!({"limit": {"gpu": "4"}}));
    let pods = ["a", "b"].map(|name| {
        let mut pod = other(name, "n0", 2, 1);
        pod.uid = name.into();
        scheduler.set_pod(&pod);
        pod
    });
    let confirm = |scheduler: &mut Harness, pods: &[&Pod]| {
        let gang = Gang::from_members("gang", "gang", pods, &[]).unwrap();
        let placement = Placement::recorded(pods.iter().map(|_| "n0"), None);
        scheduler.confirm(gang, at(0), &placement).unwrap();
    };
    confirm(&mut scheduler, &[&pods[0]]);
    submit(
        &mut scheduler,
        "preemptor",
        json!({"gpus": 4, "priority": 1}),
    );
    assert_eq!(stopped(&scheduler.decide(at(1))), ["gang"]);

    confirm(&mut scheduler, &[&pods[0], &pods[1]]);
    let charged = scheduler.admission("gang").unwrap().gpu_billionths;
    assert_eq!(charged, 4 * CARD);
}

#[test]
fn a_sibling_that_borrows_is_spared_if_its_room_is_of_no_use() {
    let mut scheduler = cluster(1);
    scheduler.set_node(&node("small", 5));
    set_queue(&mut scheduler, "parent", json!({"guarantee": {"gpu": "9"}}));
    set_queue(&mut scheduler, "sibling", json!({"parent": "parent"}));
    let spec = json!({"parent": "parent", "guarantee": {"gpu": "8"}});
    set_queue(&mut scheduler, "owner", spec);
    run(&mut scheduler, "far", guest(8), 0);
    for (name, gpus) in [("near", 4), ("harmless", 1)] {
        run(
            &mut scheduler,
            name,
            json!({"queue": "sibling", "gpus": gpus}),
            0,
        );
    }
    submit(&mut scheduler, "owed", owner(8));
    assert_eq!(stopped(&scheduler.decide(at(1))), ["far"]);
}

#[test]
fn a_victim_that_is_set_aside_while_it_stops_resets_no_level() {
    let mut scheduler = cluster(1);
    let spec = json!({"queue": "owner", "gpus": 8});
    let pods = run(&mut scheduler, "victim", spec.clone(), 0);
    submit(
        &mut scheduler,
        "urgent",
        json!({"queue": "owner", "gpus": 8, "priority": 1}),
    );
    assert_eq!(stopped(&scheduler.decide(at(10))), ["victim"]);
    scheduler.requeue("victim");
    scheduler.delete(ObjectKind::Pod, &pods[0].name);
    assert_eq!(placed(&scheduler.decide(at(11))), ["urgent"]);
    let before = scheduler.quantity();

    scheduler.set_aside("victim");
    scheduler.decide(at(70));
    submit(&mut scheduler, "victim", spec.clone());
    assert_eq!(scheduler.quantity(), before);

    scheduler.remove("victim");
    submit(&mut scheduler, "victim", spec);
    assert_ne!(scheduler.quantity(), before, "a removal changes demand");
}

#[test]
fn a_mild_imbalance_is_evened_out_though_the_short_queues_own_jobs_come_and_go() {
    let mut scheduler = cluster(1);
    set_queue(&mut scheduler, "owner", json!({}));
    (0..5).for_each(|at| _ = run(&mut scheduler, &format!("old-{at}"), guest(1), 0));
    let (start, mut running, mut evicted_at) = (3 * 86_400, Vec::new(), Vec::new());
    for number in 0..40 {
        scheduler.submit(gang(&job(&format!("new-{number}"), owner(1))), at(start));
    }
    for half_hours in 0..=11 {
        let decisions = scheduler.decide(at(start + 1800 * half_hours));
        evicted_at.extend(stopped(&decisions).iter().map(|_| half_hours));
        running.extend(decisions.placed.into_iter().map(|(id, _)| id));
        scheduler.remove(&running.remove(0));
    }
    assert_eq!(evicted_at, [11]);
}

#[test]
fn a_search_that_may_shrink_a_gang_but_not_stop_it_leaves_its_charge_as_it_was() {
    let mut scheduler = cluster(1);
    set_queue(&mut scheduler, "owner", json!({"guarantee": {"gpu": "6"}}));
    set_queue(&mut scheduler, "guest", json!({"guarantee": {"gpu": "4"}}));
    let elastic = json!({"queue": "guest", "workers": 8, "minWorkers": 2});
    assert_eq!(run(&mut scheduler, "elastic", elastic, 0).len(), 8);
    submit(&mut scheduler, "preemptor", owner(6));
    assert_eq!(stopped(&scheduler.decide(at(10))), [""; 0]);
    let usage = scheduler.queue_report("guest").unwrap().usage;
    assert_eq!(usage["gpu"], 8 * CARD);
}

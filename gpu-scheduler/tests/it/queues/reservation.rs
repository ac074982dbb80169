//! The reservation, and the jobs that may pass it.

use super::*;

#[test]
fn a_place_drains_after_the_wait_but_not_behind_a_service() {
    for service in [false, true] {
        let mut scheduler = cluster(1);
        let endless = gang(&job("endless", guest(4)));
        let mut policy = endless.terms().clone();
        policy.service = service;
        scheduler.submit(endless.with_terms(policy), at(0));
        submit(&mut scheduler, "large", guest(8));
        scheduler.decide(at(0));
        assert!(!reserves(&scheduler, "large"));

        scheduler.submit(gang(&job("small", guest(1))), at(600));
        assert_eq!(scheduler.decide(at(600)).placed.len(), usize::from(service));
        assert_eq!(reserves(&scheduler, "large"), !service);
        assert_eq!(scheduler.expected_start("large"), None);
    }
}

#[test]
fn a_reservation_survives_a_restart() {
    let world = || {
        let mut scheduler = cluster(1);
        run(
            &mut scheduler,
            "timed",
            json!({"queue": "guest", "gpus": 4, "timeLimit": "1h"}),
            0,
        );
        scheduler.submit(gang(&job("large", guest(8))), at(5));
        scheduler
    };
    let mut before = world();
    before.decide(at(5));
    let nomination = before.nomination("large").unwrap();
    assert_eq!(
        (nomination.kind, nomination.start),
        (NominationKind::Reservation, Some(at(3630)))
    );

    let mut after = world();
    after.remove("large");
    resubmit(&mut after, "large", guest(8), nomination.clone());
    after.submit(gang(&job("small", guest(1))), at(9));
    assert!(after.decide(at(9)).placed.is_empty());
    assert_eq!(after.nomination("large"), Some(nomination));
    assert_eq!(kind(&mut after, "small"), ReasonKind::Reserved);
}

#[test]
fn small_jobs_do_not_starve_a_large_one_behind_their_queues_limit() {
    let mut scheduler = cluster(2);
    set_queue(&mut scheduler, "guest", json!({"limit": {"gpu": "8"}}));
    let timed = |gpus, limit| json!({"queue": "guest", "gpus": gpus, "timeLimit": limit});
    run(&mut scheduler, "running", timed(4, "1h"), 0);
    submit(&mut scheduler, "large", guest(8));
    submit(&mut scheduler, "long", timed(1, "2h"));
    submit(&mut scheduler, "short", timed(1, "30m"));
    submit(&mut scheduler, "neighbour", owner(8));
    assert_eq!(placed(&scheduler.decide(at(1))), ["neighbour", "short"]);
    let reason = scheduler.reason("long").unwrap().to_string();
    assert!(
        reason.starts_with("would keep default/large from"),
        "{reason}"
    );

    scheduler.remove("large");
    assert_eq!(placed(&scheduler.decide(at(2))), ["long"]);
}

#[test]
fn queues_do_not_pass_the_reservation_round_for_ever() {
    let mut scheduler = cluster(2);
    set_queue(&mut scheduler, "guest", json!({"minRuntime": "2h"}));
    set_queue(&mut scheduler, "rival", json!({"guarantee": {"gpu": "8"}}));
    let full = json!({"queue": "guest", "gpus": 8, "workers": 2, "timeLimit": "1h"});
    run(&mut scheduler, "full", full, 0);
    // In each, a borrower is ahead of a job within the guarantee.
    for queue in ["owner", "rival"] {
        for workers in [2, 1] {
            let spec = json!({"queue": queue, "gpus": 8, "workers": workers});
            submit(&mut scheduler, &format!("{queue}-{workers}"), spec);
        }
    }
    assert_eq!(scheduler.decide(at(1)).wake_at, Some(at(3600)));
    assert!(reserves(&scheduler, "owner-1") || reserves(&scheduler, "rival-1"));
    assert!(scheduler.decide(at(2)).nominated.is_empty());
}

#[test]
fn a_place_that_drains_keeps_its_free_cards_but_shields_no_running_job() {
    let mut scheduler = cluster(1);
    run(&mut scheduler, "endless", guest(4), 0);
    set_queue(&mut scheduler, "third", json!({}));
    submit(
        &mut scheduler,
        "large",
        json!({"queue": "third", "gpus": 8}),
    );
    scheduler.decide(at(600));
    let urgent = |gpus| json!({"queue": "guest", "gpus": gpus, "priority": 1});
    submit(&mut scheduler, "wide", urgent(5));
    assert!(scheduler.decide(at(601)).stop.is_empty());
    submit(&mut scheduler, "narrow", urgent(4));
    assert_eq!(stopped(&scheduler.decide(at(602))), ["endless"]);
    assert!(reserves(&scheduler, "large"));
}

#[test]
fn the_earliest_short_job_backfills_from_far_down_the_queue() {
    let mut scheduler = cluster(1);
    let timed = |gpus, limit| json!({"queue": "guest", "gpus": gpus, "timeLimit": limit});
    run(&mut scheduler, "running", timed(6, "1h"), 0);
    submit(&mut scheduler, "large", guest(8));
    scheduler.decide(at(0));
    (0..9).for_each(|n| submit(&mut scheduler, &format!("long-{n}"), timed(1, "2h")));
    for (name, limit) in [("a", "30m"), ("b", "10m"), ("c", "30m"), ("d", "5m")] {
        submit(&mut scheduler, name, timed(1, limit));
    }
    assert_eq!(placed(&scheduler.decide(at(1))), ["a", "b"]);
}

#[test]
fn a_borrowers_reservation_yields_to_a_guarantee_that_a_sibling_has_borrowed() {
    let mut scheduler = cluster(1);
    set_queue(&mut scheduler, "parent", json!({}));
    set_queue(&mut scheduler, "sibling", json!({"parent": "parent"}));
    let spec = json!({"parent": "parent", "guarantee": {"gpu": "4"}});
    set_queue(&mut scheduler, "owner", spec);
    let long = json!({"queue": "sibling", "gpus": 8, "timeLimit": "9h"});
    run(&mut scheduler, "long", long, 0);
    submit(&mut scheduler, "reserver", guest(8));
    scheduler.decide(at(1));
    assert!(reserves(&scheduler, "reserver"));
    submit(&mut scheduler, "owed", owner(2));
    assert_eq!(stopped(&scheduler.decide(at(2))), ["long"]);
}

/// So many unlike jobs wait that later ones wait by relaxed demands.
#[test]
fn in_a_crowd_a_job_that_fits_smaller_nodes_still_gets_their_reservation() {
    let mut scheduler = cluster(0);
    for (name, cpu) in [("large", 64), ("small", 16)] {
        let allocatable = json!({"cpu": cpu, "nvidia.com/gpu": 8});
        let node = json!({"metadata": {"name": name}, "status": {"allocatable": allocatable}});
        scheduler.set_node(&from_value(node).unwrap());
    }
    let sized = |gpus: u32, cpu: u32| json!({"queue": "guest", "gpus": gpus, "resources": {"requests": {"cpu": cpu}}});
    run(&mut scheduler, "on-large", sized(8, 40), 0);
    run(&mut scheduler, "on-small", sized(2, 1), 0);
    for at in 0..64 {
        submit(&mut scheduler, &format!("never-{at}"), sized(1, 100 + at));
    }
    for (name, cpu) in [("fat", 40), ("fatter", 41), ("thin", 4), ("thinner", 3)] {
        submit(&mut scheduler, name, sized(8, cpu));
    }
    scheduler.decide(at(600));
    let reserving = ["fat", "fatter", "thin", "thinner"].map(|it| reserves(&scheduler, it));
    assert_eq!(reserving, [true, false, true, false]);
}

#[test]
fn two_jobs_of_one_queue_do_not_pass_a_reservation_back_and_forth() {
    let mut scheduler = cluster(0);
    for (name, model, cards) in [("a", "A100", 8), ("b", "A100", 8), ("h", "H100", 2)] {
        let metadata = json!({"name": name, "labels": {"nvidia.com/gpu.product": model}});
        let status = json!({"allocatable": {"nvidia.com/gpu": cards}});
        scheduler.set_node(&from_value(json!({"metadata": metadata, "status": status})).unwrap());
    }
    set_queue(
        &mut scheduler,
        "owner",
        json!({"guarantee": {"gpu/A100": "16"}}),
    );
    set_queue(
        &mut scheduler,
        "guest",
        json!({"guarantee": {"gpu/H100": "8"}}),
    );
    run(&mut scheduler, "one", owner(5), 0);
    run(&mut scheduler, "other", owner(5), 0);
    submit(&mut scheduler, "first", guest(8));
    submit(&mut scheduler, "second", guest(7));
    assert_eq!(scheduler.decide(at(600)).wake_at, None);
    assert!(reserves(&scheduler, "first") && !reserves(&scheduler, "second"));
}

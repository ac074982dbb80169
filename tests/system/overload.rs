//! How much the operator asks of the API server when there is much to do, or it is told to slow down.

use std::time::Duration;

use gpu_types::Phase;
use reconcile_core::{Election, Manager};
use reconcile_testkit::{Fault, Match, Verb};
use serde_json::json;
use tokio::time::sleep;

use crate::world::{World, gpu_node, reason};

#[tokio::test(start_paused = true)]
async fn the_end_of_one_job_rewrites_the_numbers_of_a_long_queue_at_a_bounded_rate() {
    const WAITING: usize = 120;
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.start_operator();
    for (job, gpus) in [("ends", 1), ("stays", 7)] {
        world.submit(job, json!({"gpus": gpus})).await;
        world.until_phase(job, Phase::Running).await;
    }
    for job in 0..WAITING {
        let spec = json!({"workers": 4});
        world.submit(&format!("job-{job}"), spec).await;
    }
    sleep(Duration::from_secs(60)).await;
    let last = format!("job-{}", WAITING - 1);
    let before = world.status(&last).await.message;

    world.finish("ends").await;
    for _ in 0..WAITING / 20 + 2 {
        world.server().clear_requests();
        sleep(Duration::from_secs(1)).await;
        let written = (world.server()).count(Match::writes().resource("gpujobs/status"));
        assert!(written <= 21, "{written} in a second");
    }
    assert_ne!(world.status(&last).await.message, before);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn the_front_of_a_long_queue_does_not_wait_for_the_rest_to_be_told() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.start_operator();
    for (job, gpus) in [("first", 1), ("second", 1), ("stays", 6)] {
        world.submit(job, json!({"gpus": gpus})).await;
        world.until_phase(job, Phase::Running).await;
    }
    for job in 0..160 {
        let spec = json!({"workers": 4});
        world.submit(&format!("job-{job}"), spec).await;
    }
    sleep(Duration::from_secs(30)).await;
    for job in ["first", "second"] {
        let before = world.status("job-1").await.message;
        world.finish(job).await;
        sleep(Duration::from_secs(3)).await;
        assert_ne!(world.status("job-1").await.message, before, "after {job}");
    }
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn refusals_for_overload_slow_the_operator_down_and_cost_neither_lease_nor_job() {
    let world = World::in_process().await;
    world.add(gpu_node("a", 100).cpu(1000)).await;
    let mut manager = Manager::new("operator", world.server().client());
    manager.elect(Election::new("default", "operator"));
    gpujob_operator::install(&mut manager, Default::default());
    let operator = tokio::spawn(manager.run_until(std::future::pending()));

    let bindings = || Match::new(Verb::Create, "pods/binding");
    let overload = world.server().inject(bindings(), Fault::TooManyRequests);
    let jobs = || (0..10).map(|job| format!("job-{job}"));
    for job in jobs() {
        world.submit(&job, json!({"workers": 10})).await;
    }
    sleep(Duration::from_secs(20)).await;
    // At the usual pace, these would outlast the term.
    let renewals = Match::writes().resource("leases");
    let refused_renewals = (world.server()).inject_next(8, renewals, Fault::TooManyRequests);
    world.server().clear_requests();
    sleep(Duration::from_secs(20)).await;
    let sent = world.server().count(bindings());
    assert!((20..=100).contains(&sent), "{sent} in 20 seconds");
    assert_eq!(refused_renewals.hits(), 8);

    overload.lift();
    for job in jobs() {
        assert_eq!(world.finish(&job).await.attempt, Some(1));
    }
    assert!(!operator.is_finished(), "{:?}", operator.await);
    world.close().await;
}

fn dry_runs(world: &World) -> usize {
    (world.server()).count(Match::new(Verb::Create, "pods").dry_run(true))
}

#[tokio::test(start_paused = true)]
async fn a_sweep_shares_one_dry_run_and_jobs_of_other_shapes_have_their_own() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 16)).await;
    for seed in 0..10 {
        let env = json!([{"name": "SEED", "value": seed.to_string()}]);
        let spec = json!({"args": [seed.to_string()], "env": env});
        world.submit(&format!("sweep-{seed}"), spec).await;
    }
    let term = json!({
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"absent": "true"}},
        "matchLabelKeys": ["gpucloud.dev/job"],
    });
    let apart =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let spread = json!({"template": {"spec": {"affinity": apart}}});
    world.submit("spread-0", spread.clone()).await;
    world.submit("spread-1", spread).await;
    world.submit("larger", json!({"gpus": 2})).await;
    world.start_operator();
    for job in ["sweep-0", "sweep-9", "spread-1", "larger"] {
        world.until_attempt_runs(job, 1).await;
    }
    assert_eq!(dry_runs(&world), 4);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn one_job_of_a_sweep_that_admission_refuses_is_told_so_and_the_others_run() {
    for culprit in 0..3 {
        let mut world = World::in_process().await;
        world.add(gpu_node("a", 8)).await;
        world.server().admit("pods", move |write| {
            let argument = write.object["spec"]["containers"][0]["args"][0].as_str();
            match argument == Some(&culprit.to_string()) {
                true => Err("not that argument".into()),
                false => Ok(()),
            }
        });
        for job in 0..3 {
            let spec = json!({"args": [job.to_string()]});
            world.submit(&format!("job-{job}"), spec).await;
        }
        world.start_operator();
        sleep(Duration::from_secs(600)).await;
        for job in 0..3 {
            let status = world.status(&format!("job-{job}")).await;
            assert!(status.attempt <= Some(1), "{status:?}");
            let expected = if job == culprit {
                "PodRefused"
            } else {
                "Placed"
            };
            assert_eq!(reason(&status, "Admitted"), expected);
        }
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_was_given_the_wrong_dry_run_of_its_sweep_does_not_wait_for_ever() {
    for swollen in 0..3 {
        let mut world = World::in_process().await;
        world.add(gpu_node("a", 8)).await;
        world.server().admit("pods", move |write| {
            let worker = &mut write.object["spec"]["containers"][0];
            if worker["args"][0].as_str() == Some(&swollen.to_string()) {
                worker["resources"]["requests"]["cpu"] = "100000".into();
            }
            Ok(())
        });
        for job in 0..3 {
            let spec = json!({"args": [job.to_string()]});
            world.submit(&format!("job-{job}"), spec).await;
        }
        world.start_operator();
        sleep(Duration::from_secs(90)).await;
        for job in 0..3 {
            let phase = world.status(&format!("job-{job}")).await.phase;
            assert_eq!(phase == Phase::Running, job != swollen, "job-{job}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_repeats_its_dry_runs_at_a_bounded_rate() {
    const WAITING: usize = 60;
    let mut world = World::in_process().await;
    for job in 0..WAITING {
        world.submit(&format!("job-{job}"), json!({})).await;
    }
    world.start_operator();
    sleep(Duration::from_secs(50)).await;
    let mut all = 0;
    for _ in 0..30 {
        world.server().clear_requests();
        sleep(Duration::from_secs(1)).await;
        assert!(dry_runs(&world) <= 21, "{}", dry_runs(&world));
        all += dry_runs(&world);
    }
    assert_eq!(all, WAITING);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn jobs_that_keep_failing_do_not_put_off_the_retry_of_another() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.server().admit("gpujobs/status", |write| {
        match write.object["metadata"]["name"] == "good" {
            true => Ok(()),
            false => Err("not this one".into()),
        }
    });
    for job in 0..120 {
        let spec = json!({"gpus": 16});
        world.submit(&format!("job-{job}"), spec).await;
    }
    world.start_operator();
    sleep(Duration::from_secs(10)).await;
    let bindings = Match::new(Verb::Create, "pods/binding");
    let failures = (world.server()).inject_next(3, bindings, Fault::InternalError);
    world.submit("good", json!({})).await;
    sleep(Duration::from_secs(3)).await;
    assert_eq!(failures.hits(), 3);
    assert_eq!(world.status("good").await.phase, Phase::Running);
}

//! Crashes, races and a misbehaving API server, on virtual time.

use std::time::Duration;

use gpu_types::{GpuJob, Phase};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use reconcile_testkit::{Fault, Match, Verb};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::{RUNS_FOR, World, gpu_node, reason};

fn gang(workers: u32, gpus: u32, seconds: u32) -> Value {
    json!({"workers": workers, "gpus": gpus, "template": {"metadata": {"annotations": {RUNS_FOR: seconds.to_string()}}}})
}

async fn one_node(gpus: u32) -> World {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", gpus)).await;
    world.start_operator();
    world
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_any_write_loses_nothing_and_repeats_nothing() {
    for writes in 1.. {
        let mut world = one_node(4).await;
        world.connection().cut_off_after(writes);
        world.submit("first", gang(3, 1, 10)).await;
        world.submit("second", gang(3, 1, 10)).await;
        sleep(Duration::from_secs(30)).await;
        let crashed = world.connection().is_partitioned();
        world.kill_operator().await;
        world.start_operator();
        for job in ["first", "second"] {
            world.until_phase(job, Phase::Succeeded).await;
            assert_eq!(
                world.pods(job).await.len(),
                3,
                "{job}, after write {writes}"
            );
        }
        let bindings = world
            .server()
            .requests(Match::new(Verb::Create, "pods/binding"));
        let landed = bindings.iter().filter(|it| it.code == Some(201));
        assert_eq!(landed.count(), 6, "after write {writes}");
        world.close().await;
        if !crashed {
            assert!(writes > 18, "each gang takes nine writes at least");
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_ran_and_went_unseen_is_not_run_again_under_its_number() {
    let mut world = one_node(4).await;
    let binding = Match::new(Verb::Create, "pods/binding");
    let binding = world.server().inject_next(1, binding, Fault::HoldReply);
    world.submit("train", json!({})).await;
    binding.reached().await;
    world.kill_operator().await;
    let pod = world.pods("train").await[0].name_any();
    let at_once = DeleteParams::default().grace_period(0);
    world.api::<Pod>().delete(&pod, &at_once).await.unwrap();

    world.start_operator();
    let status = world.until_phase("train", Phase::Running).await;
    assert_eq!((status.attempt, status.restarts), (Some(2), Some(0)));
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_half_bound_gang_whose_room_was_taken_is_undone() {
    let mut world = one_node(4).await;
    // The placement, its Event, the Service, four pods, and one binding.
    world.connection().cut_off_after(8);
    world.submit("train", json!({"workers": 4})).await;
    world.connection().partitioned().await;
    world.kill_operator().await;
    assert_eq!(
        world
            .nodes_of("train")
            .await
            .iter()
            .filter(|node| *node == "a")
            .count(),
        1
    );

    world
        .occupy("intruder", "a", json!({"nvidia.com/gpu": 1}))
        .await;
    world.start_operator();
    world.until_waiting("train", "").await;
    world.until_no_pods("train").await;
    world
        .kubelets
        .exit(&world.namespace, "intruder", 0)
        .await
        .unwrap();
    world.until_attempt_runs("train", 2).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_deleted_while_the_pod_watch_lags_does_not_give_its_gpus_away_twice() {
    let world = one_node(8).await;
    let bindings = world
        .server()
        .inject(Match::new(Verb::Create, "pods/binding"), Fault::Hold);
    world.submit("first", json!({"gpus": 8})).await;
    world.submit("second", json!({"gpus": 8})).await;
    bindings.reached().await;
    world.server().lag_watches(
        Match::all().resource("pods").client(&world.operator_name()),
        Duration::from_secs(5),
    );
    world
        .api::<GpuJob>()
        .delete("first", &DeleteParams::default())
        .await
        .unwrap();
    sleep(Duration::from_secs(1)).await;
    assert!(
        world.pods("second").await.is_empty(),
        "a binding of the first is still in flight"
    );
    bindings.lift();
    world.until_attempt_runs("second", 1).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_made_over_and_over_for_a_job_whose_deletion_goes_unseen() {
    for is_running in [true, false] {
        let world = one_node(8).await;
        let (server, operator) = (world.server(), world.operator_name());
        server.set_garbage_collection(true);
        let pods = Match::new(Verb::Create, "pods").dry_run(false);
        let creations = (!is_running).then(|| server.inject(pods.clone(), Fault::Hold));
        world.submit("train", json!({"workers": 2})).await;
        match &creations {
            Some(creations) => creations.reached().await,
            None => world.until_attempt_runs("train", 1).await,
        }
        let stall = server.stall_watches(Match::all().resource("gpujobs").client(&operator));
        if is_running {
            // Else the loss of its workers would end the attempt.
            server.lag_watches(Match::all().resource("pods"), Duration::from_secs(5));
        }
        let jobs = world.api::<GpuJob>();
        jobs.delete("train", &DeleteParams::default())
            .await
            .unwrap();
        // A loop of instant requests would keep the paused clock from moving.
        server.inject(Match::writes(), Fault::Delay(Duration::from_millis(10)));
        creations.iter().for_each(|creations| creations.lift());
        sleep(Duration::from_secs(3)).await;
        let made =
            [Match::new(Verb::Patch, "services").dry_run(false), pods].map(|it| server.count(it));
        assert_eq!(made, [1, 2], "running: {is_running}");
        stall.lift();
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_gang_that_cannot_be_bound_gives_its_gpus_up() {
    let world = one_node(8).await;
    let refusal = world.server().inject(
        Match::new(Verb::Create, "pods/binding"),
        Fault::InternalError,
    );
    world.submit("train", json!({"workers": 2})).await;
    assert_eq!(
        reason(
            &world.until_waiting("train", "could not be bound").await,
            "Admitted"
        ),
        "ApiError"
    );
    refusal.lift();
    world.finish("train").await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_status_cannot_be_written_gives_its_gpus_up() {
    let world = one_node(8).await;
    world.server().inject(
        Match::writes().resource("gpujobs/status").name("stuck"),
        Fault::InternalError,
    );
    world.submit("stuck", json!({"gpus": 8})).await;
    world.submit("other", json!({"gpus": 8})).await;
    world.finish("other").await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn one_namespaces_hanging_webhook_holds_up_no_other() {
    let mut world = one_node(8).await;
    let healthy = std::mem::replace(&mut world.namespace, "default".into());
    let hang = world.server().inject(
        Match::new(Verb::Create, "pods").namespace("default"),
        Fault::Hold,
    );
    for job in 0..100 {
        world
            .submit(&format!("slow-{job}"), json!({"gpus": 99}))
            .await;
    }
    hang.reached().await;
    world.namespace = healthy;
    let start = tokio::time::Instant::now();
    world.submit("other", json!({})).await;
    world.finish("other").await;
    assert!(start.elapsed() < Duration::from_secs(5), "of virtual time");

    world.namespace = "default".into();
    world.until_waiting("slow-0", "did not answer").await;
    hang.lift();
    world.until_waiting("slow-0", "99 GPUs").await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_turns_a_worker_away_is_used_only_when_no_other_will_do() {
    let bindings = || Match::new(Verb::Create, "pods/binding");
    for by_its_kubelet in [false, true] {
        let mut world = World::in_process().await;
        // The tightest fit, so the scheduler would choose it every time.
        world.add(gpu_node("bad", 2)).await;
        world.add(gpu_node("good", 8)).await;
        world.start_operator();
        if by_its_kubelet {
            let binding = world.server().inject_next(1, bindings(), Fault::HoldReply);
            world.submit("train", json!({"workers": 2})).await;
            binding.reached().await;
            sleep(Duration::from_secs(1)).await;
            let status =
                json!({"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}});
            let pod = world.pods("train").await[0].name_any();
            world
                .api::<Pod>()
                .patch_status(&pod, &PatchParams::default(), &Patch::Merge(status))
                .await
                .unwrap();
            binding.lift();
        } else {
            world.server().inject_next(1, bindings(), Fault::Forbidden);
            world.submit("train", json!({"workers": 2})).await;
        }
        world.until_attempt_runs("train", 2).await;
        assert_eq!(world.nodes_of("train").await, ["good"; 2]);

        world.server().inject_next(1, bindings(), Fault::Forbidden);
        world.submit("needs-both", json!({"workers": 8})).await;
        world.until_attempt_runs("needs-both", 2).await;
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_past_the_greatest_depth_admits_nothing_and_harms_no_other() {
    let world = one_node(8).await;
    // `leaf` is on level 32.
    for (name, parent) in (1..=33)
        .map(|n| (format!("q{n}"), n - 1))
        .chain([("leaf".into(), 31)])
    {
        let parent = (parent > 0).then(|| format!("q{parent}"));
        world.queue(&name, json!({"parent": parent})).await;
    }
    world.submit("too-deep", json!({"queue": "q33"})).await;
    let message = world.until_reason("too-deep", "InvalidQueue").await;
    assert!(message.contains("more than 32 levels deep"), "{message}");
    world.submit("deep", json!({"queue": "leaf"})).await;
    world.finish("deep").await;
    world.close().await;
}

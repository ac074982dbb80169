//! What only the in-process server can stage: held requests, crashes and faults.

use std::time::Duration;

use gpu_types::{GpuJob, Phase};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use reconcile_testkit::{Chaos, Fault, Match, Verb, for_each_seed};
use serde_json::json;
use tokio::time::sleep;

use super::{ownerless, pod};
use crate::world::{RUNS_FOR, World, gpu_node};

#[tokio::test(start_paused = true)]
async fn a_lone_pod_costs_one_binding_and_many_are_in_flight() {
    let mut world = World::in_process().await;
    for node in 0..10 {
        world.add(gpu_node(&format!("n{node}"), 8)).await;
    }
    for at in 0..80 {
        world.create(pod(&format!("p{at}"), 1, "")).await;
    }
    let bindings = Match::new(Verb::Create, "pods/binding");
    let held = world.server().inject(bindings.clone(), Fault::Hold);
    world.start_operator();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(held.hits(), 64);
    held.lift();
    world.until_bound("p", 80).await;
    sleep(Duration::from_secs(600)).await;
    let writes = Match::writes().client(&world.operator_name());
    let accounts = Match::writes().resource("gpuaccounts");
    let [bindings, writes, accounts] =
        [bindings, writes, accounts].map(|it| world.server().count(it));
    assert_eq!([bindings, writes - accounts], [80, 80]);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_half_bound_gang_is_finished_ahead_of_an_older_one() {
    for writes in 1..4 {
        let mut world = World::in_process().await;
        world.add(gpu_node("a", 4)).await;
        let mut older = pod("older", 1, "");
        older["spec"]["schedulingGates"] = json!([{"name": "example.com/data"}]);
        world.create(older).await;
        sleep(Duration::from_secs(5)).await;
        world.start_operator();
        world.connection().cut_off_after(writes);
        world.gang("g", 4, 1, "").await;
        world.connection().partitioned().await;
        world.kill_operator().await;
        assert_eq!(world.bound("g").await.len(), writes);

        world
            .patch_pod("older", json!({"spec": {"schedulingGates": null}}))
            .await;
        world.start_operator();
        world.until_bound("g", 4).await;
        world.until_told("older", "Unschedulable", "").await;
        world.close().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_half_bound_gang_whose_room_was_taken_is_released() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 4)).await;
    world.start_operator();
    world.connection().cut_off_after(1);
    world.gang("g", 4, 1, "").await;
    world.connection().partitioned().await;
    world.kill_operator().await;
    world
        .occupy("intruder", "a", json!({"nvidia.com/gpu": 1}))
        .await;
    world.start_operator();
    sleep(Duration::from_secs(100)).await;
    assert_eq!(world.bound("g").await.len(), 1);
    world.until_bound("g", 0).await;
    world
        .until_told("g-3", "GangIncomplete", "1 of its 4")
        .await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_refuses_a_binding_is_passed_over() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 1)).await;
    world.add(gpu_node("b", 1)).await;
    let bindings = Match::new(Verb::Create, "pods/binding");
    world.server().inject_next(1, bindings, Fault::Forbidden);
    world.start_operator();
    world.create(pod("p", 1, "")).await;
    world.until_told("p", "PodRefused", "").await;
    let (_, message) = world.told("p").await.unwrap();
    let other = if message.contains("could not be bound to a:") {
        "b"
    } else {
        "a"
    };
    assert_eq!(world.until_bound("p", 1).await, [other], "{message}");
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn only_this_runs_successes_count_towards_the_size() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.start_operator();
    world.gang("g", 2, 1, "").await;
    world.until_bound("g", 2).await;
    world.end("g-0", 0).await;
    world.end("g-1", 1).await;
    world.create(pod("g-retry", 1, "gang=g gang-size=2")).await;
    world.until_bound("g-retry", 1).await;
    world.end("g-retry", 0).await;

    let mut namesake = pod("next", 1, "gang=g gang-size=2");
    namesake["metadata"]["ownerReferences"][0]["uid"] = json!("another");
    world.create(namesake).await;
    world
        .until_told("next", "GangIncomplete", "1 of its 2")
        .await;
    world.close().await;
}

#[test]
fn every_gang_runs_through_faults_and_crashes() {
    for_each_seed(4, async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::in_process().await;
        world.add(gpu_node("a", 8)).await;
        world.add(gpu_node("b", 4)).await;
        world.start_operator();
        world.connection().chaos(Chaos::new(seed));
        let mut pods = 0;
        for step in 0..14 {
            if random.u32(0..4) == 0 {
                world.connection().partition();
                world.kill_operator().await;
                sleep(Duration::from_secs(5)).await;
                world.start_operator();
                world.connection().chaos(Chaos::new(seed + step));
            }
            let size = random.usize(1..=4);
            let terms = format!("gang=g{step} gang-size={size}");
            for at in 0..size {
                let terms = if size > 1 { &*terms } else { "" };
                let mut pod = pod(&format!("g{step}-{at}"), random.u32(1..=2), terms);
                pod["metadata"]["annotations"][RUNS_FOR] = json!(random.u32(1..20).to_string());
                world.create(pod).await;
            }
            pods += size;
            sleep(Duration::from_millis(random.u64(0..4000))).await;
        }
        world.connection().calm();
        sleep(Duration::from_secs(400)).await;
        let done = ListParams::default().fields("status.phase=Succeeded");
        assert_eq!(
            world.api::<Pod>().list(&done).await.unwrap().items.len(),
            pods
        );
        world.gang("whole-cluster", 12, 1, "").await;
        world.until_bound("whole-cluster", 12).await;
        world.close().await;
    });
}

#[tokio::test(start_paused = true)]
async fn a_gang_whose_replacement_is_gated_is_released() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.start_operator();
    world.gang("g", 2, 1, "").await;
    world.until_bound("g", 2).await;
    world.end("g-1", 1).await;
    let mut gated = pod("g-2", 1, "gang=g gang-size=2");
    gated["spec"]["schedulingGates"] = json!([{"name": "example.com/data"}]);
    world.create(gated).await;
    sleep(Duration::from_secs(100)).await;
    assert_eq!(world.bound("g-0").await, ["a"]);
    world.until_bound("g-0", 0).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn pods_that_join_on_borrowed_gpus_are_not_shielded() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 4)).await;
    world.start_operator();
    world.queue("small", json!({"guarantee": {"gpu": 1}})).await;
    world.queue("large", json!({"guarantee": {"gpu": 3}})).await;
    for at in 0..4 {
        let terms = "queue=small gang=g gang-size=1";
        world
            .create(ownerless(pod(&format!("g-{at}"), 1, terms)))
            .await;
        world.until_bound("g", at + 1).await;
    }
    world.create(pod("owed", 3, "queue=large")).await;
    world.until_bound("owed", 1).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_shield_that_was_gained_later_does_not_cover_pods_that_join() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 4)).await;
    world.start_operator();
    world.queue("small", json!({"guarantee": {"gpu": 1}})).await;
    world.queue("large", json!({"guarantee": {"gpu": 3}})).await;
    world
        .create(ownerless(pod("first", 1, "queue=small")))
        .await;
    world.until_bound("first", 1).await;
    for at in 0..4 {
        let member = pod(&format!("g-{at}"), 1, "queue=small gang=g gang-size=1");
        world.create(ownerless(member)).await;
        world.until_bound("g", at + 1).await;
        if at == 0 {
            world.end("first", 0).await;
            sleep(Duration::from_secs(5)).await;
        }
    }
    world.create(pod("owed", 3, "queue=large")).await;
    world.until_bound("owed", 1).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_does_not_finish_an_abandoned_start_beyond_the_limit() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.start_operator();
    world.queue("default", json!({"limit": {"gpu": 2}})).await;
    let second = Match::new(Verb::Create, "pods/binding").name("g-1");
    let refusal = world.server().inject(second, Fault::Forbidden);
    world.gang("g", 2, 1, "").await;
    world.until_told("g-1", "PodRefused", "").await;
    world.create(pod("other", 1, "")).await;
    world.until_bound("other", 1).await;
    refusal.lift();
    world.restart_operator().await;
    world.until_told("g-1", "OverQuota", "").await;
    assert_eq!(world.bound("g").await.len(), 1);
    world.end("other", 0).await;
    world.until_bound("g", 2).await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_suspended_job_frees_its_gpus_without_waiting_for_a_dry_run() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 1)).await;
    world.start_operator();
    world.submit("first", json!({})).await;
    world.until_phase("first", Phase::Running).await;
    world.create(pod("next", 1, "")).await;
    // Past the time for which a dry run's answer is shared.
    sleep(Duration::from_secs(3600)).await;
    let dry_runs = Match::new(Verb::Create, "pods").dry_run(true);
    let held = world.server().inject(dry_runs, Fault::Hold);
    world.edit("first", json!({"suspend": true})).await;
    sleep(Duration::from_secs(8)).await;
    assert_eq!((held.hits(), world.bound("next").await.len()), (1, 1));
    held.lift();
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn an_orphaned_worker_stays_charged() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    world.start_operator();
    world.queue("default", json!({"limit": {"gpu": 1}})).await;
    world.submit("first", json!({})).await;
    world.until_phase("first", Phase::Running).await;
    world.kill_operator().await;
    let worker = world.pods("first").await.remove(0).metadata.name.unwrap();
    world
        .patch_pod(&worker, json!({"metadata": {"ownerReferences": null}}))
        .await;
    let jobs = world.api::<GpuJob>();
    jobs.delete("first", &DeleteParams::default())
        .await
        .unwrap();
    world.start_operator();
    world.submit("second", json!({})).await;
    world.until_reason("second", "OverQuota").await;
    world.end(&worker, 0).await;
    world.until_phase("second", Phase::Running).await;
    world.close().await;
}

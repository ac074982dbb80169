//! Jobs with `array`.

use std::time::Duration;

use gpu_types::{GpuJob, Phase};
use kube::ResourceExt;
use reconcile_testkit::{Fault, Match, eventually};
use serde_json::json;

use crate::world::{RUNS_FOR, World, gpu_node};

crate::on_both_servers!(
    a_sweep_runs_each_index_once_and_only_so_many_at_a_time,
    a_sweep_is_suspended_edited_and_deleted_as_one,
    a_name_that_is_taken_holds_up_only_its_own_index,
    a_large_sweep_lets_other_jobs_in,
);

async fn names(world: &World) -> Vec<String> {
    let jobs = world
        .api::<GpuJob>()
        .list(&Default::default())
        .await
        .unwrap();
    jobs.iter().map(ResourceExt::name_any).collect()
}

async fn until_it_runs(world: &World, job: &str) {
    let exists = async || world.api::<GpuJob>().get_opt(job).await.unwrap();
    eventually(job, exists).await;
    world.until_phase(job, Phase::Running).await;
}

async fn a_sweep_runs_each_index_once_and_only_so_many_at_a_time(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    let array = json!({"indexes": "1-7:2", "parallel": 2});
    world
        .submit("s", json!({"array": array, "maxRestarts": 0}))
        .await;
    world
        .until("s", |it| it.message == "0 of 4 jobs succeeded, 2 running")
        .await;
    assert_eq!(names(world).await, ["s", "s-1", "s-3"]);
    until_it_runs(world, "s-3").await;
    let pod = world.pods("s-3").await.remove(0);
    let variables = json!(pod.spec)["containers"][0]["env"]
        .as_array()
        .unwrap()
        .clone();
    assert!(variables.contains(&json!({"name": "GPUJOB_INDEX", "value": "3"})));

    until_it_runs(world, "s-1").await;
    world.finish("s-1").await;
    until_it_runs(world, "s-5").await;
    // Neither a job that has succeeded nor one that was cancelled comes back.
    world.kill_operator().await;
    for name in ["s-1", "s-5"] {
        world
            .api::<GpuJob>()
            .delete(name, &Default::default())
            .await
            .unwrap();
    }
    world.start_operator();
    (world
        .kubelets
        .exit(&world.namespace, &pod.name_any(), 1)
        .await)
        .unwrap();
    until_it_runs(world, "s-7").await;
    world.finish("s-7").await;
    let done = world.until_phase("s", Phase::Failed).await;
    assert_eq!(done.message, "2 of 4 jobs succeeded, 2 failed (3,5)");
    assert_eq!(done.array.unwrap().succeeded.as_deref(), Some("1,7"));
    assert_eq!(names(world).await, ["s", "s-3", "s-7"]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_deleted_before_its_sweep_has_counted_it_has_still_succeeded() {
    for is_creation_recorded in [true, false] {
        let mut world = World::in_process().await;
        world.start_operator();
        world.add(gpu_node("a", 8)).await;
        let tallies = Match::writes().resource("gpujobs/status").name("s");
        let fail = || world.server().inject(tallies.clone(), Fault::InternalError);
        let early = (!is_creation_recorded).then(fail);
        world.submit("s", json!({"array": {"indexes": "0"}})).await;
        until_it_runs(&world, "s-0").await;
        let failure = early.unwrap_or_else(fail);
        world.finish("s-0").await;
        let jobs = world.api::<GpuJob>();
        jobs.delete("s-0", &Default::default()).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        failure.lift();
        let done = world.until("s", |it| it.phase.is_finished()).await;
        assert_eq!(done.message, "1 of 1 jobs succeeded");
        assert_eq!(names(&world).await, ["s"]);
        world.close().await;
    }
}

async fn a_sweep_is_suspended_edited_and_deleted_as_one(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .submit("s", json!({"array": {"indexes": "0-9", "parallel": 2}}))
        .await;
    until_it_runs(world, "s-1").await;
    world.edit("s", json!({"suspend": true})).await;
    world
        .until("s", |it| it.message.ends_with("0 running; suspended"))
        .await;
    world.until_no_pods("s-0").await;
    assert_eq!(names(world).await.len(), 3);

    let edit = json!({"suspend": false, "priority": 5, "array": {"parallel": 3}});
    world.edit("s", edit).await;
    world
        .until("s", |it| it.message.ends_with("3 running"))
        .await;
    let first = world.api::<GpuJob>().get("s-0").await.unwrap();
    assert_eq!(first.spec.priority, Some(5));

    world.edit("s-0", json!({"priority": 6})).await;
    world.edit("s", json!({"array": {"parallel": 4}})).await;
    world
        .until("s", |it| it.message.ends_with("4 running"))
        .await;
    let first = world.api::<GpuJob>().get("s-0").await.unwrap();
    assert_eq!(first.spec.priority, Some(6));

    // No garbage collector runs here.
    world
        .api::<GpuJob>()
        .delete("s", &Default::default())
        .await
        .unwrap();
    eventually("its jobs to go", async || {
        names(world).await.is_empty().then_some(())
    })
    .await;
    world.until_no_pods("s-2").await;
}

async fn a_name_that_is_taken_holds_up_only_its_own_index(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world.submit("s-0", json!({"suspend": true})).await;
    let template = json!({"metadata": {"annotations": {RUNS_FOR: "1"}}});
    world
        .submit(
            "s",
            json!({"array": {"indexes": "0-1"}, "template": template}),
        )
        .await;
    let told = "1 of 2 jobs succeeded, 0 running; another job has the name s-0";
    world.until("s", |it| it.message.starts_with(told)).await;
    world
        .api::<GpuJob>()
        .delete("s-0", &Default::default())
        .await
        .unwrap();
    world.until_phase("s", Phase::Succeeded).await;
}

async fn a_large_sweep_lets_other_jobs_in(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .submit("s", json!({"array": {"indexes": "0-9999"}}))
        .await;
    let is_full = |it: &gpu_types::ArrayStatus| it.created.as_deref() == Some("0-57");
    world.until("s", |it| it.array.iter().any(is_full)).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(names(world).await.len(), 1 + 8 + 50);

    // Those of its jobs that come after this one wait behind it.
    world.submit("other", json!({})).await;
    world.until_waiting("other", "needs").await;
    world.add(gpu_node("b", 51)).await;
    world.until_phase("other", Phase::Running).await;
}

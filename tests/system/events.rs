//! Events on jobs: one for each piece of news, and few in a burst.

use gpu_types::Phase;
use k8s_openapi::api::core::v1::Event;
use reconcile_testkit::eventually;
use serde_json::json;

use crate::world::{RUNS_FOR, World, gpu_node};

/// Each as `TYPE REASON`, once for each time that it happened, sorted.
async fn events(world: &World, job: Option<&str>) -> Vec<String> {
    let all = world
        .api::<Event>()
        .list(&Default::default())
        .await
        .unwrap();
    let own = all
        .into_iter()
        .filter(|it| job.is_none() || it.involved_object.name.as_deref() == job);
    let told = own.flat_map(|it| {
        let count = it.series.and_then(|it| it.count).unwrap_or(1);
        vec![format!("{} {}", it.type_.unwrap(), it.reason.unwrap()); count as usize]
    });
    let mut told: Vec<_> = told.collect();
    told.sort();
    told
}

async fn assert_events(world: &World, job: &str, expected: &[&str]) {
    let enough =
        async || Some(events(world, Some(job)).await).filter(|all| all.len() >= expected.len());
    assert_eq!(eventually("the Events", enough).await, expected);
}

async fn a_job_tells_its_history(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .submit("first", json!({"gpus": 8, "maxRestarts": 1}))
        .await;
    world.until_phase("first", Phase::Running).await;
    world.submit("second", json!({"gpus": 8})).await;
    world.submit("huge", json!({"gpus": 8, "workers": 2})).await;
    assert_events(world, "huge", &["Warning ExceedsCluster"]).await;
    assert_events(world, "second", &["Normal InsufficientResources"]).await;
    for attempt in [1, 2] {
        world.until_attempt_runs("first", attempt).await;
        let pod = world.pods("first").await.remove(0).metadata.name.unwrap();
        world
            .kubelets
            .exit(&world.namespace, &pod, 1)
            .await
            .unwrap();
    }
    world.finish("second").await;
    assert_events(
        world,
        "first",
        &[
            "Normal Placed",
            "Normal Placed",
            "Warning WorkerFailed",
            "Warning WorkerFailed",
        ],
    )
    .await;
    assert_events(
        world,
        "second",
        &[
            "Normal InsufficientResources",
            "Normal Placed",
            "Normal Succeeded",
        ],
    )
    .await;
}

crate::on_both_servers!(a_job_tells_its_history);

#[tokio::test(start_paused = true)]
async fn a_burst_of_waiting_jobs_costs_few_events_and_hides_no_other_news() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    for n in 0..150 {
        world
            .submit(&format!("huge-{n}"), json!({"gpus": 8, "workers": 2}))
            .await;
    }
    let template = json!({"metadata": {"annotations": {RUNS_FOR: "1"}}});
    world.submit("small", json!({"template": template})).await;
    world.start_operator();
    assert_events(&world, "small", &["Normal Placed", "Normal Succeeded"]).await;
    world.until_waiting("huge-149", "").await;
    let count = events(&world, None).await.len();
    assert!((50..70).contains(&count), "{count}");
    world.close().await;
}

//! What the metrics of cards count.

use gpu_types::Phase;
use kube::ResourceExt;
use reconcile_core::Monitor;
use serde_json::json;

use crate::world::{STOPS_IN, World, gpu_node};

/// The sum over all GPU types.
fn allocated_cards(monitor: &Monitor) -> f64 {
    let page = monitor.metrics();
    let series = page.lines();
    let series = series.filter(|line| line.starts_with("gpujob_cards_allocated{"));
    let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    values.sum()
}

#[tokio::test(start_paused = true)]
async fn cards_that_are_only_held_for_a_preemptor_are_not_allocated() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    let monitor = world.start_operator();
    let slow = json!({"metadata": {"annotations": {STOPS_IN: "25"}}});
    let spec = json!({"gpus": 3, "template": slow});
    world.submit("victim", spec).await;
    world.until_phase("victim", Phase::Running).await;
    assert_eq!(allocated_cards(&monitor), 3.0);

    let spec = json!({"gpus": 7, "priority": 1});
    world.submit("preemptor", spec).await;
    world.until_reason("preemptor", "Preempting").await;
    world.until_waiting("victim", "/preemptor").await;
    let stopping = world.pods("victim").await.remove(0);
    assert!(stopping.metadata.deletion_timestamp.is_some());
    assert_eq!(allocated_cards(&monitor), 3.0);

    let worker = stopping.name_any();
    let exit = world.kubelets.exit(&world.namespace, &worker, 1);
    exit.await.unwrap();
    world.until_attempt_runs("preemptor", 1).await;
    assert_eq!(allocated_cards(&monitor), 7.0);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn cards_that_are_only_reserved_are_not_allocated() {
    let mut world = World::in_process().await;
    world.add(gpu_node("a", 8)).await;
    let monitor = world.start_operator();
    let spec = json!({"gpus": 3, "timeLimit": "1h"});
    world.submit("running", spec).await;
    world.until_phase("running", Phase::Running).await;
    world.submit("large", json!({"gpus": 8})).await;
    world.until("large", |it| it.expected_start.is_some()).await;
    assert_eq!(allocated_cards(&monitor), 3.0);
    world.close().await;
}

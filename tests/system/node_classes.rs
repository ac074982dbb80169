//! Quota on classes of nodes.

use gpu_types::GpuQueueStatus;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::world::{World, gpu_node};

crate::on_both_servers!(a_limit_on_a_class_holds_across_a_restart_and_follows_the_labels);

fn on_spot(status: &GpuQueueStatus) -> &str {
    status.usage.get("gpu@spot").map_or("", |amount| &amount.0)
}

async fn a_limit_on_a_class_holds_across_a_restart_and_follows_the_labels(world: &mut World) {
    world.add(gpu_node("reserved", 4)).await;
    world
        .add(gpu_node("spot", 16).label("capacity", "spot"))
        .await;
    let limit = json!({"gpu@spot": 4, "memory@spot": "1Ti"});
    let status = world.queue("team", json!({"limit": limit})).await;
    assert!(status.message.contains("has no such class"), "{status:?}");

    let spec = json!({"nodeClasses": [{"name": "spot", "matchLabels": {"capacity": "spot"}}]});
    let metadata = json!({"name": "default"});
    world.create(json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuTopology", "metadata": metadata, "spec": spec})).await;
    world.until_queue("team", |it| it.message.is_empty()).await;

    world
        .run("gang", json!({"queue": "team", "gpus": 4, "workers": 2}))
        .await;
    let mut nodes = world.nodes_of("gang").await;
    nodes.sort();
    assert_eq!(nodes, ["reserved", "spot"]);
    world.until_queue("team", |it| on_spot(it) == "4").await;

    world.restart_operator().await;
    world.submit("next", json!({"queue": "team"})).await;
    assert_eq!(
        world.until_reason("next", "OverQuota").await,
        "needs 1 gpu@spot; queue team is limited to 4 and uses 4"
    );

    let unlabel = Patch::Merge(json!({"metadata": {"labels": {"capacity": null}}}));
    let params = PatchParams::default();
    world
        .nodes()
        .patch("spot", &params, &unlabel)
        .await
        .unwrap();
    world.until_attempt_runs("next", 1).await;
    let status = world.until_queue("team", |it| on_spot(it) == "0").await;
    assert!(status.message.contains("no node is in it"), "{status:?}");
}

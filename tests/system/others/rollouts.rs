//! Rolling updates of a service that is not preemptible and fills its guarantee.

use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use serde_json::json;

use super::pod;
use crate::world::{World, gpu_node};

crate::on_both_servers!(
    each_extra_replica_borrows_until_an_old_one_has_gone,
    a_replica_that_borrows_gives_way_to_a_guarantee,
    an_extra_replica_displaces_another_queues_borrower,
);

impl World {
    /// Creates the pod `SET-NUMBER` of a ReplicaSet, with two GPUs.
    async fn replica(&self, set: &str, number: u32) {
        let name = format!("{set}-{number}");
        let mut replica = pod(&name, 2, "queue=serving preemptible=false");
        replica["metadata"]["ownerReferences"] = json!([
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set, "controller": true},
        ]);
        self.create(replica).await;
    }

    /// Fills the guarantee of `serving` with two replicas. The other half of the node is `owner`'s.
    async fn serve(&self) {
        self.add(gpu_node("a", 8)).await;
        for queue in ["serving", "owner"] {
            self.queue(queue, json!({"guarantee": {"gpu": 4}})).await;
        }
        for number in 0..2 {
            self.replica("chat-old", number).await;
        }
        self.until_bound("chat-old", 2).await;
    }
}

async fn each_extra_replica_borrows_until_an_old_one_has_gone(world: &mut World) {
    world.serve().await;
    // Neither scaling up nor another service is an update.
    let (pods, usual) = (world.api::<Pod>(), DeleteParams::default());
    for set in ["chat-old", "search-new"] {
        let name = format!("{set}-2");
        world.replica(set, 2).await;
        world.until_told(&name, "OverQuota", "guarantee").await;
        pods.delete(&name, &usual).await.unwrap();
    }

    for number in 0..2 {
        world.replica("chat-new", number).await;
        world.until_bound(&format!("chat-new-{number}"), 1).await;
        let old = format!("chat-old-{number}");
        pods.delete(&old, &usual).await.unwrap();
        world.until_bound(&old, 0).await;
        if number == 0 {
            world.restart_operator().await;
        }
    }

    // The update is over: nothing more may borrow, and the new replicas are as safe as the old were.
    world.replica("chat-new", 2).await;
    world
        .until_told("chat-new-2", "OverQuota", "guarantee")
        .await;
    let urgent = json!({"queue": "serving", "gpus": 6, "priority": 100});
    world.submit("urgent", urgent).await;
    world.until_reason("urgent", "InsufficientResources").await;
    world
        .run("entitled", json!({"queue": "owner", "gpus": 4}))
        .await;
    assert_eq!(world.bound("chat-new").await, ["a", "a"]);
}

async fn a_replica_that_borrows_gives_way_to_a_guarantee(world: &mut World) {
    world.serve().await;
    world.replica("chat-new", 0).await;
    world.until_pod_phase("chat-new-0", "Running").await;
    world
        .run("entitled", json!({"queue": "owner", "gpus": 4}))
        .await;
    assert_eq!(world.bound("chat-new").await, [""; 0]);
    assert_eq!(world.bound("chat-old").await, ["a", "a"]);
}

async fn an_extra_replica_displaces_another_queues_borrower(world: &mut World) {
    world.serve().await;
    world.queue("guest", json!({})).await;
    world
        .run("borrower", json!({"queue": "guest", "gpus": 4}))
        .await;
    world.replica("chat-new", 0).await;
    world.until_bound("chat-new-0", 1).await;
    let status = world.until_waiting("borrower", "").await;
    assert_eq!(status.preemptions, Some(1));
    assert_eq!(world.bound("chat-old").await, ["a", "a"]);
}

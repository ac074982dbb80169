//! A guarantee is reclaimed from running jobs whatever has become of their queue.

use kube::api::DeleteParams;
use serde_json::json;

use crate::world::{World, gpu_node};

crate::on_both_servers!(
    a_guarantee_is_reclaimed_from_a_deleted_queue,
    a_guarantee_is_reclaimed_from_an_invalid_queue,
    a_guarantee_is_reclaimed_from_a_queue_that_got_its_first_child,
);

/// Lets two jobs borrow the whole guarantee, and makes a change after which their queue refuses jobs
/// for this `reason`. One is reclaimed by the operator that saw the change, and one by the next.
async fn reclaim_after(world: &mut World, reason: &str, change: impl AsyncFnOnce(&World)) {
    world.add(gpu_node("a", 8)).await;
    world.owner_and_borrower().await;
    for (job, priority) in [("first", 0), ("second", 1)] {
        world
            .run(
                job,
                json!({"queue": "borrower", "gpus": 4, "priority": priority}),
            )
            .await;
    }
    change(world).await;
    world.submit("refused", json!({"queue": "borrower"})).await;
    world.until_reason("refused", reason).await;

    world.run("one", json!({"queue": "owner", "gpus": 4})).await;
    world.until_waiting("first", "/one").await;
    assert!(!world.was_preempted("second").await);

    world.restart_operator().await;
    world.run("two", json!({"queue": "owner", "gpus": 4})).await;
    world.until_waiting("second", "/two").await;
}

async fn a_guarantee_is_reclaimed_from_a_deleted_queue(world: &mut World) {
    let delete = async |world: &World| {
        world
            .queues()
            .delete("borrower", &DeleteParams::default())
            .await
            .unwrap();
    };
    reclaim_after(world, "QueueNotFound", delete).await;
}

async fn a_guarantee_is_reclaimed_from_an_invalid_queue(world: &mut World) {
    let orphan = async |world: &World| {
        world.queue("borrower", json!({"parent": "nowhere"})).await;
    };
    reclaim_after(world, "InvalidQueue", orphan).await;
}

async fn a_guarantee_is_reclaimed_from_a_queue_that_got_its_first_child(world: &mut World) {
    let divide = async |world: &World| {
        world.queue("child", json!({"parent": "borrower"})).await;
    };
    reclaim_after(world, "InvalidQueue", divide).await;
}

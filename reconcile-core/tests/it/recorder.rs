//! The Event recorder merges repeats, bounds floods and holds up no one.

use k8s_openapi::api::core::v1::{Event, Node};
use kube::Api;
use reconcile_core::{Manager, Recorder};
use reconcile_testkit::{Fault, Match, Verb, eventually};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

async fn recording(cluster: &Cluster) -> (Recorder, Running) {
    let manager = cluster.manager();
    (manager.recorder(), start(manager).await)
}

/// Each Event's count and message.
async fn events(client: &kube::Client, namespace: &str) -> Vec<(i32, String)> {
    let api: Api<Event> = Api::namespaced(client.clone(), namespace);
    let ours = kube::api::ListParams::default().fields("reason=Tested");
    let events = api.list(&ours).await.unwrap().into_iter();
    let mut events: Vec<_> = events
        .map(|it| {
            (
                it.series.and_then(|it| it.count).unwrap_or(1),
                it.message.unwrap(),
            )
        })
        .collect();
    events.sort();
    events
}

/// Runs on both servers.
pub async fn repeats_raise_a_count(client: kube::Client, namespace: &str) {
    let object = create(&Api::namespaced(client.clone(), namespace), &map("a", "1")).await;
    let manager = Manager::new("tests", client.clone());
    let recorder = manager.recorder();
    let _running = start(manager).await;
    for count in 1..=3 {
        recorder.warning(&object, "Tested", "again");
        let counted =
            async || (events(&client, namespace).await == [(count, "again".into())]).then_some(());
        eventually("the count", counted).await;
    }
    let node: Node = crate::support::object(json!({"metadata": {"name": "System:Node."}}));
    recorder.normal(&node, "Tested", &"é".repeat(5000));
    let stored = eventually("the node's Event", async || {
        events(&client, "default")
            .await
            .into_iter()
            .find(|it| it.1.starts_with('é'))
    })
    .await;
    assert_eq!(stored.1.len(), 1024);
}

#[tokio::test(start_paused = true)]
async fn repeats_share_one_event() {
    repeats_raise_a_count(Cluster::new().client, "default").await;
}

#[tokio::test(start_paused = true)]
async fn after_ten_messages_only_the_newest_of_those_that_wait_is_sent() {
    let cluster = Cluster::new();
    let object = cluster.create("a", "1").await;
    let (recorder, mut running) = recording(&cluster).await;
    (0..500).for_each(|number| recorder.normal(&object, "Tested", &format!("step {number}")));
    running.stop().await.unwrap();
    let events = events(&cluster.client, "default").await;
    assert_eq!((events.len(), &events[10]), (11, &(490, "step 499".into())));
    assert_eq!(cluster.server.count(Match::writes().resource("events")), 11);
}

/// Runs on both servers, neither of which lets a note change.
pub async fn the_newest_message_is_always_shown(client: kube::Client, namespace: &str) {
    let object = create(&Api::namespaced(client.clone(), namespace), &map("a", "1")).await;
    let manager = Manager::new("Any name at all", client.clone());
    let recorder = manager.recorder();
    let _running = start(manager).await;
    for number in 0..14 {
        let message = format!("step {number}");
        recorder.normal(&object, "Tested", &message);
        let shown = async || {
            events(&client, namespace)
                .await
                .into_iter()
                .find(|it| it.1 == message)
        };
        eventually(&message, shown).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_message_gets_an_event_of_its_own() {
    the_newest_message_is_always_shown(Cluster::new().client, "default").await;
}

#[tokio::test(start_paused = true)]
async fn an_object_gets_twenty_five_writes_and_then_one_in_five_minutes() {
    let cluster = Cluster::new();
    let object = cluster.create("a", "1").await;
    let (recorder, _running) = recording(&cluster).await;
    for _ in 0..610 {
        recorder.normal(&object, "Tested", "again");
        sleep(secs(1)).await;
    }
    assert_eq!(cluster.server.count(Match::writes().resource("events")), 27);
    assert_eq!(
        events(&cluster.client, "default").await,
        [(601, "again".into())]
    );
}

#[tokio::test(start_paused = true)]
async fn with_the_server_stuck_the_backlog_is_bounded_and_shutdown_goes_ahead() {
    let cluster = Cluster::new();
    cluster.server.inject(Match::writes(), Fault::Hold);
    let (recorder, mut running) = recording(&cluster).await;
    (0..5000).for_each(|number| recorder.normal(&map(&format!("m{number}"), ""), "Tested", "once"));
    assert_metric(&running.monitor, "reconcile_core_dropped_events_total 4000");
    tokio::time::timeout(secs(3), running.stop())
        .await
        .unwrap()
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_failed_or_unanswered_create_is_made_good_once() {
    for fault in [Fault::LostReply, Fault::Refused, Fault::InternalError] {
        let cluster = Cluster::new();
        let object = cluster.create("a", "1").await;
        cluster
            .server
            .inject_next(1, Match::new(Verb::Create, "events"), fault);
        let (recorder, _running) = recording(&cluster).await;
        recorder.normal(&object, "Tested", "once");
        sleep(secs(10)).await;
        assert_eq!(
            events(&cluster.client, "default").await,
            [(1, "once".into())]
        );
    }
}

//! Puts kube-runtime and this crate in the same situations. Each difference that
//! docs/operator-authors/from-kube-runtime.md states is asserted here for both, so a fix on their side shows.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::runtime::controller::Action;
use kube::runtime::{self, watcher};
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use reconcile_core::{Controller, Watch, interop};
use reconcile_testkit::{Fault, Match, Verb, WatchFault};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// The name and version of each object reconciled, and when that began. Each takes a second.
type Runs = Arc<Mutex<Vec<(String, Option<String>, Instant)>>>;

async fn reconcile<K: Resource>(object: Arc<K>, runs: Arc<Runs>) -> Result<Action, Infallible> {
    runs.lock()
        .push((object.name_any(), object.resource_version(), Instant::now()));
    sleep(secs(1)).await;
    Ok(Action::await_change())
}

/// Plays `scenario` against kube-runtime and then against us. It calls its second argument to
/// start a controller of `K`s that owns Secrets, listing in pages of one.
async fn compare<K, T>(scenario: impl AsyncFn(&Cluster, &dyn Fn() -> Runs) -> T) -> [T; 2]
where
    K: Object + Resource<DynamicType = ()> + Send + Sync + 'static,
{
    let cluster = Cluster::new();
    let theirs = || {
        let (client, runs) = (cluster.server.connect("operator").client(), Runs::default());
        let config = || watcher::Config::default().page_size(1);
        let results = runtime::Controller::new(Api::<K>::all(client.clone()), config())
            .owns(Api::<Secret>::all(client), config())
            .run(
                reconcile,
                |_, _, _| Action::await_change(),
                Arc::new(runs.clone()),
            );
        tokio::spawn(results.for_each(|_| ready(())));
        runs
    };
    let theirs = scenario(&cluster, &theirs).await;

    let cluster = Cluster::new();
    let ours = || {
        let (mut manager, runs) = (cluster.manager(), Runs::default());
        let watch = || Watch::all().page_size(1);
        let controller = Controller::new("peer", &manager.informer::<K>(watch()))
            .owns(&manager.informer::<Secret>(watch()));
        manager.add(
            controller,
            interop::reconciler(reconcile, Arc::new(runs.clone())),
        );
        tokio::spawn(manager.run_until(std::future::pending()));
        runs
    };
    [theirs, scenario(&cluster, &ours).await]
}

async fn started(start: &dyn Fn() -> Runs) -> Runs {
    let runs = start();
    sleep(secs(10)).await;
    runs.lock().clear();
    runs
}

#[tokio::test(start_paused = true)]
async fn a_change_found_by_a_slow_relist_is_reconciled() {
    let saw_the_change = compare::<ConfigMap, _>(async |cluster, start| {
        cluster.create("a", "1").await;
        cluster.create("b", "1").await;
        let runs = started(start).await;
        cluster
            .server
            .inject(Match::all().verb(Verb::List), Fault::Delay(secs(5)));
        cluster
            .server
            .break_watches(Match::all().resource("configmaps"), WatchFault::Expire);
        let changed = patch(&cluster.maps, "a", json!({"data": {"value": "2"}})).await;
        sleep(secs(60)).await;
        runs.lock()
            .iter()
            .any(|run| run.1 == changed.resource_version())
    });
    assert_eq!(saw_the_change.await, [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_child_deleted_during_a_gap_wakes_its_owner() {
    let runs = compare::<ConfigMap, _>(async |cluster, start| {
        create(
            &cluster.secrets,
            &child_of(&cluster.create("a", "1").await, "child"),
        )
        .await;
        let runs = started(start).await;
        cluster.delete_secret_in_a_gap("child").await;
        sleep(secs(60)).await;
        runs.lock().len()
    });
    assert_eq!(runs.await, [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_refused_for_its_version_leads_to_a_relist() {
    for fault in [Fault::Gone, Fault::TooLargeVersion] {
        let relisted = compare::<ConfigMap, _>(async |cluster, start| {
            started(start).await;
            cluster.server.clear_requests();
            cluster
                .server
                .inject(Match::new(Verb::Watch, "configmaps"), fault);
            cluster
                .server
                .break_watches(Match::all().resource("configmaps"), WatchFault::Close);
            sleep(secs(200)).await;
            cluster.server.count(Match::new(Verb::List, "configmaps")) > 0
        });
        assert_eq!(relisted.await, [false, true], "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_failing_watch_does_not_delay_another() {
    let prompt = compare::<ConfigMap, _>(async |cluster, start| {
        let runs = started(start).await;
        cluster
            .server
            .inject(Match::all().resource("secrets"), Fault::InternalError);
        cluster
            .server
            .break_watches(Match::all().resource("secrets"), WatchFault::Close);
        sleep(secs(20)).await;
        let mut prompt = true;
        for number in 1..=10 {
            cluster.create(&format!("m{number}"), "1").await;
            sleep(millis(100)).await;
            prompt &= runs.lock().len() == number;
            sleep(secs(2)).await;
        }
        prompt
    });
    assert_eq!(prompt.await, [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_owner_is_never_reconciled_twice_at_once() {
    let overlapped = compare::<Namespace, _>(async |cluster, start| {
        let runs = started(start).await;
        let owner: Namespace = Api::all(cluster.client.clone())
            .get("default")
            .await
            .unwrap();
        for namespace in ["default", "kube-system"] {
            create(
                &Api::namespaced(cluster.client.clone(), namespace),
                &child_of(&owner, "s"),
            )
            .await;
            sleep(millis(100)).await;
        }
        sleep(secs(10)).await;
        runs.lock()
            .windows(2)
            .any(|pair| pair[1].2 - pair[0].2 < secs(1))
    });
    assert_eq!(overlapped.await, [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_never_answered_is_made_again() {
    let runs = compare::<ConfigMap, _>(async |cluster, start| {
        cluster.create("a", "1").await;
        cluster
            .server
            .inject_next(1, Match::new(Verb::List, "configmaps"), Fault::Hold);
        let runs = start();
        sleep(secs(3600)).await;
        runs.lock().len()
    });
    assert_eq!(runs.await, [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn one_undecodable_object_does_not_stop_the_others() {
    let runs = compare::<ConfigMap, _>(async |cluster, start| {
        cluster.create("good", "1").await;
        cluster.server.store_raw(
            "configmaps",
            json!({"metadata": {"name": "bad"}, "data": 1}),
        );
        let runs = start();
        sleep(secs(600)).await;
        runs.lock().len()
    });
    assert_eq!(runs.await, [0, 1]);
}

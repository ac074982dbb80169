//! What reaches the log: why each reconcile ran, and nothing of any Secret.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use reconcile_core::{Action, Controller, Watch};
use reconcile_testkit::{Match, WatchFault};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_reconcile_has_a_span_that_says_why_it_ran() {
    let log = Log::capture();
    let cluster = Cluster::new();
    let owner = cluster.create("a", "1").await;
    let mut manager = cluster.manager();
    let controller = Controller::new("maps", &manager.informer::<ConfigMap>(Watch::all()));
    let controller = controller.owns(&manager.informer::<Secret>(Watch::all()));
    let trigger = controller.trigger();
    let (probe, _) = probe(async |call: Call<ConfigMap>| {
        tracing::info!("at work");
        match call.earlier {
            0 => Err("no".into()),
            1 => Ok(Action::requeue_after(millis(10))),
            _ => Ok(Action::done()),
        }
    });
    manager.add(controller, probe);
    let _running = start(manager).await;
    sleep(secs(1)).await;
    cluster.set("a", "2").await;
    idle().await;
    create(&cluster.secrets, &child_of(&owner, "s")).await;
    idle().await;
    trigger.wake(key("a"));
    idle().await;

    let text = log.text();
    let span = r#"reconcile{controller="maps" object=default/a reason=""#;
    let lines = text.lines().filter(|line| line.ends_with("at work"));
    let reasons: Vec<_> = lines
        .filter_map(|line| line.split(span).nth(1)?.split('"').next())
        .collect();
    assert_eq!(
        reasons,
        [
            "initial list",
            "retry",
            "requeue",
            "updated",
            "owned object changed",
            "triggered"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_secrets_values_reach_neither_the_log_nor_a_report() {
    const PASSWORD: &str = "hunter2";
    let log = Log::capture();
    let cluster = Cluster::new();
    let store = |name| {
        let metadata = json!({"name": name, "annotations": {"last-applied": PASSWORD}});
        cluster.server.store_raw(
            "secrets",
            json!({"metadata": metadata, "immutable": PASSWORD}),
        );
    };
    store("listed");
    let mut manager = cluster.manager();
    let secrets = manager.informer::<Secret>(Watch::all());
    let api: Api<Secret> = Api::default_namespaced(manager.client());
    manager.add(Controller::new("secrets", &secrets), passive().0);
    let running = start(manager).await;
    store("watched");
    create(
        &api,
        &object(json!({"metadata": {"name": "good"}, "stringData": {"key": PASSWORD}})),
    )
    .await;
    cluster
        .server
        .break_watches(Match::all(), WatchFault::Expire);
    sleep(secs(5)).await;

    let reports = secrets
        .quarantined()
        .into_iter()
        .map(|it| format!("{it} {it:?} {}", it.error()));
    let text = reports
        .chain([log.text(), running.monitor.metrics()])
        .collect::<String>();
    assert!(
        log.text()
            .contains("Secret default/listed does not decode at .immutable"),
        "{text}"
    );
    assert!(
        log.text()
            .contains("Secret default/watched does not decode")
    );
    assert!(
        !text.contains(PASSWORD) && !text.contains("aHVudGVyMg"),
        "{text}"
    );
}

//! A controller's finalizer is stored before any work and removed after the last.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use reconcile_core::predicates::changed;
use reconcile_core::{Action, Controller, Event, Manager, Watch};
use reconcile_testkit::{Fault, Match, Verb};
use tokio::time::sleep;

use crate::controller::run;
use crate::support::*;

/// Runs on both servers.
pub async fn a_finalizer_comes_first_and_goes_last(client: kube::Client, namespace: &str) {
    const OURS: &str = "example.com/ours";
    let api: Api<ConfigMap> = Api::namespaced(client.clone(), namespace);
    let finalizers = async |name| {
        Some(
            api.get_opt(name)
                .await
                .unwrap()?
                .metadata
                .finalizers
                .unwrap_or_default(),
        )
    };
    let mut shared = map("shared", "1");
    shared.metadata.finalizers = Some(vec!["example.com/theirs".into()]);
    create(&api, &shared).await;
    create(&api, &map("alone", "1")).await;

    let mut manager = Manager::new("tests", client);
    let maps = manager.informer::<ConfigMap>(Watch::all().namespaces([namespace]));
    let clean = Arc::new(AtomicBool::new(false));
    let is_clean = clean.clone();
    let (probe, calls) = probe(move |call: Call<ConfigMap>| {
        let metadata = &call.object.metadata;
        assert!(
            metadata
                .finalizers
                .iter()
                .flatten()
                .any(|name| name == OURS)
        );
        std::future::ready(
            match metadata.deletion_timestamp.is_some() && !is_clean.load(SeqCst) {
                true if call.earlier.is_multiple_of(2) => Err("not yet".into()),
                true => Ok(Action::requeue_after(millis(20))),
                false => Ok(Action::done()),
            },
        )
    });
    let source = maps.filter(|it| changed(it, |map| map.metadata.deletion_timestamp.is_some()));
    manager.add(Controller::new("maps", source).finalizer(OURS), probe);
    let running = start(manager).await;
    let mut seen = Vec::new();
    let mut until_called = async |call: &str, times| {
        let enough = async || {
            seen.extend(calls.take());
            (seen.iter().filter(|it| *it == call).count() >= times).then_some(())
        };
        reconcile_testkit::eventually(call, enough).await;
    };
    for name in ["alone", "shared"] {
        until_called(name, 1).await;
        api.delete(name, &Default::default()).await.unwrap();
        until_called(&format!("~{name}"), 4).await;
        assert!(finalizers(name).await.unwrap().contains(&OURS.to_owned()));
    }
    clean.store(true, SeqCst);
    until_called("-alone", 1).await;
    let theirs_only = async || {
        finalizers("shared")
            .await
            .filter(|left| *left == ["example.com/theirs"])
    };
    reconcile_testkit::eventually("only their finalizer", theirs_only).await;
    assert_metric(
        &running.monitor,
        r#"controller_runtime_reconcile_panics_total{controller="maps"} 0"#,
    );
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_is_stored_before_any_reconcile_and_removed_only_after_cleanup() {
    a_finalizer_comes_first_and_goes_last(Cluster::new().client, "default").await;
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_that_cannot_be_stored_is_not_tried_in_a_hot_loop() {
    let cluster = Cluster::new();
    let (probe, calls) = passive();
    let _running = run(&cluster, |it, _| it.finalizer("example.com/ours"), probe).await;
    let patches = || Match::new(Verb::Patch, "configmaps");
    cluster.server.inject(patches(), Fault::Delay(millis(1)));
    cluster.server.lag_watches(Match::all(), secs(2));
    cluster.create("brief", "1").await;
    sleep(secs(1)).await;
    cluster.delete("brief").await;
    sleep(secs(9)).await;
    assert_eq!(cluster.server.count(patches()), 1);

    cluster.server.admit("configmaps", |write| {
        write.object["metadata"]["finalizers"].take();
        Ok(())
    });
    cluster.create("stripped", "1").await;
    sleep(secs(9)).await;
    assert!(cluster.server.count(patches()) < 20);
    assert_eq!(calls.take(), ["-brief"]);
}

#[tokio::test(start_paused = true)]
async fn a_filter_hides_a_deletion_from_the_finalizer_only_if_it_refuses_the_object() {
    const SHARED: &str = "example.com/shared";
    let cluster = Cluster::new();
    for name in ["ours", "theirs"] {
        let mut map = map(name, name);
        map.metadata.finalizers = Some(vec![SHARED.into()]);
        create(&cluster.maps, &map).await;
    }
    let mut manager = cluster.manager();
    let source = manager.informer::<ConfigMap>(Watch::all()).filter(|event| {
        let (Event::Added { new, .. } | Event::Updated { new, .. }) = event else {
            return false;
        };
        value(new) == "ours" && changed(event, |map| &map.data)
    });
    let (probe, calls) = passive();
    manager.add(Controller::new("maps", source).finalizer(SHARED), probe);
    let _running = start(manager).await;
    for name in ["ours", "theirs"] {
        cluster.delete(name).await;
    }
    sleep(secs(1)).await;
    assert_eq!(calls.take(), ["ours", "~ours"]);
    assert_eq!(cluster.maps.get_opt("ours").await.unwrap(), None);
}

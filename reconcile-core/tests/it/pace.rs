//! Keys run neither much too late nor without a pause, and one that never ends is reported.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use k8s_openapi::api::core::v1::{ConfigMap, Event, Secret};
use kube::{Api, Client};
use reconcile_core::{
    Action, Context, Controller, Manager, Reconciler, Result, Watch, apply_owned, async_trait,
};
use reconcile_testkit::{Fault, Match, eventually};
use serde_json::json;
use tokio::time::sleep;

use crate::controller::run;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn events_during_an_outage_do_not_lengthen_the_wait_after_it() {
    let cluster = Cluster::new();
    let is_out = Arc::new(AtomicBool::new(true));
    let outage = is_out.clone();
    let (probe, calls) = probe(move |_| {
        std::future::ready(if outage.load(SeqCst) {
            Err("out".into())
        } else {
            Ok(Action::done())
        })
    });
    let _running = run(&cluster, |it, _| it, probe).await;
    cluster.create("a", "0").await;
    for edit in 1..=30 {
        sleep(millis(100)).await;
        cluster.set("a", &edit.to_string()).await;
    }
    idle().await;
    is_out.store(false, SeqCst);
    calls.take();
    sleep(secs(1)).await;
    assert_eq!(calls.take(), ["a"]);
}

#[derive(Clone, Copy, Debug)]
enum Loop {
    OwnObject,
    Child,
    Recreation,
    OwnObjectAndFailure,
}

/// A controller that writes something new in every reconcile of `hot`. It counts those.
async fn run_hot(client: Client, namespace: &str, kind: Loop) -> (Running, Arc<AtomicU32>) {
    let mut manager = Manager::new("tests", client.clone());
    let watch = || Watch::all().namespaces([namespace]);
    let secrets = manager.informer::<Secret>(watch());
    let controller =
        Controller::new("maps", &manager.informer::<ConfigMap>(watch())).owns(&secrets);
    let runs = Arc::new(AtomicU32::new(0));
    let counter = runs.clone();
    let (probe, _) = probe(move |call: Call<ConfigMap>| {
        let (run, secrets) = (counter.fetch_add(1, SeqCst).to_string(), secrets.clone());
        async move {
            let namespace = call.key.namespace().unwrap();
            match kind {
                Loop::OwnObject | Loop::OwnObjectAndFailure => {
                    let maps: Api<ConfigMap> = Api::namespaced(call.client, namespace);
                    patch(&maps, "hot", json!({"data": {"seen": run}})).await;
                }
                Loop::Recreation if secrets.get(&call.key)?.is_some() => {
                    let secrets: Api<Secret> = Api::namespaced(call.client, namespace);
                    secrets.delete("hot", &Default::default()).await?;
                }
                Loop::Child | Loop::Recreation => {
                    let child: Secret =
                        object(json!({"stringData": {"token": format!("private{run}")}}));
                    apply_owned(&call.client, "tests", &*call.object, child).await?;
                }
            }
            match kind {
                Loop::OwnObjectAndFailure => Err("no".into()),
                _ => Ok(Action::done()),
            }
        }
    });
    manager.add(controller, probe);
    create(&Api::namespaced(client, namespace), &map("hot", "1")).await;
    (start(manager).await, runs)
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_that_always_changes_something_is_braked_and_named() {
    for (kind, resource, field) in [
        (Loop::OwnObject, "configmaps", ".data.seen"),
        (Loop::OwnObjectAndFailure, "configmaps", ".data.seen"),
        (Loop::Child, "secrets", ".data.token"),
        (Loop::Recreation, "secrets", ".metadata.uid"),
    ] {
        let (log, cluster) = (Log::capture(), Cluster::new());
        cluster
            .server
            .inject(Match::writes().client("operator"), Fault::Delay(millis(10)));
        let (running, runs) =
            run_hot(cluster.server.connect("operator").client(), "default", kind).await;
        sleep(secs(85)).await;
        assert!(runs.load(SeqCst) < 40, "{kind:?} ran {runs:?} times");
        let labels = format!(
            r#"key="default/hot",resource="{resource}",object="default/hot",field="{field}""#
        );
        assert_metric(
            &running.monitor,
            &format!(r#"reconcile_core_hot_loop{{controller="maps",{labels}}} 1"#),
        );
        let text = log.text();
        assert_eq!(
            text.matches(&format!("changes {field} of {resource} default/hot"))
                .count(),
            1
        );
        assert!(!text.contains("private"));

        let before = runs.load(SeqCst);
        cluster.set("hot", "2").await;
        sleep(millis(100)).await;
        assert_eq!(
            runs.load(SeqCst),
            before + 1,
            "a user's change runs at once, and once: {kind:?}"
        );
    }
}

/// Runs on the real server.
pub async fn a_hot_loop_is_named(client: Client, namespace: &str) {
    let (running, runs) = run_hot(client, namespace, Loop::Child).await;
    let named = async || {
        running
            .monitor
            .metrics()
            .contains(r#"field=".data.token"} 1"#)
            .then_some(())
    };
    eventually("the metric", named).await;
    assert!(runs.load(SeqCst) < 40);
}

#[tokio::test(start_paused = true)]
async fn following_a_busy_child_or_applying_it_unchanged_is_not_braked() {
    for (mirrors, applies) in [(false, true), (true, false), (true, true)] {
        let cluster = Cluster::new();
        let owner = cluster.create("a", "1").await;
        apply_owned(&cluster.client, "tests", &owner, Secret::default())
            .await
            .unwrap();
        let (probe, calls) = probe(move |call: Call<ConfigMap>| async move {
            if applies {
                apply_owned(&call.client, "tests", &*call.object, Secret::default()).await?;
            }
            // Long enough that the child changes in every run.
            sleep(millis(7)).await;
            if mirrors {
                let secrets: Api<Secret> = Api::default_namespaced(call.client.clone());
                let seen =
                    json!({"data": {"seen": secrets.get("a").await?.metadata.resource_version}});
                patch(
                    &Api::<ConfigMap>::default_namespaced(call.client),
                    "a",
                    seen,
                )
                .await;
            }
            Ok(Action::done())
        });
        let owning = |it: Controller<_>, manager: &Manager| {
            it.owns(&manager.informer::<Secret>(Watch::all()))
        };
        let running = run(&cluster, owning, probe).await;
        for beat in 0..200 {
            patch(
                &cluster.secrets,
                "a",
                json!({"metadata": {"labels": {"beat": beat.to_string()}}}),
            )
            .await;
            sleep(millis(5)).await;
        }
        assert!(calls.take().len() > 100);
        assert!(
            !running
                .monitor
                .metrics()
                .contains("reconcile_core_hot_loop{")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_finalized_for_ever_is_still_polled_and_is_reported() {
    let (log, cluster) = (Log::capture(), Cluster::new());
    cluster.create("a", "1").await;
    let (probe, calls) = probe(async |_| Ok(Action::requeue_after(secs(60))));
    let running = run(&cluster, |it, _| it.finalizer("example.com/ours"), probe).await;
    cluster.delete("a").await;
    let stuck = |count| format!(r#"reconcile_core_stuck_finalizers{{controller="maps"}} {count}"#);
    sleep(secs(290)).await;
    assert!(!log.text().contains("has held up the deletion"));
    sleep(secs(120)).await;
    assert_eq!(log.text().matches("has held up the deletion").count(), 1);
    assert_metric(&running.monitor, &stuck(1));
    assert_eq!(calls.take().iter().filter(|it| *it == "~a").count(), 7);
    let events: Api<Event> = Api::default_namespaced(cluster.client.clone());
    let event = events
        .list(&Default::default())
        .await
        .unwrap()
        .items
        .remove(0);
    assert!(event.message.unwrap().contains("example.com/ours"));

    patch(
        &cluster.maps,
        "a",
        json!({"metadata": {"finalizers": null}}),
    )
    .await;
    sleep(secs(60)).await;
    assert_metric(&running.monitor, &stuck(0));
}

#[tokio::test(start_paused = true)]
async fn a_finalize_that_has_no_finalizer_is_reported_once_and_never_run() {
    struct Plain;

    #[async_trait]
    impl Reconciler for Plain {
        type Object = ConfigMap;

        async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context<'_>) -> Result<Action> {
            Ok(Action::done())
        }
    }

    let (log, cluster) = (Log::capture(), Cluster::new());
    cluster.create("a", "1").await;
    cluster.create("b", "1").await;
    let mut manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let (probe, calls) = passive();
    manager.add(Controller::new("forgetful", &maps), probe);
    manager.add(Controller::new("plain", &maps), Plain);
    let _running = start(manager).await;
    let text = log.text();
    let reports: Vec<_> = text
        .lines()
        .filter(|it| it.contains("`Controller::finalizer`"))
        .collect();
    assert!(
        matches!(reports[..], [only] if only.contains("ERROR") && only.contains("forgetful")),
        "{reports:?}"
    );
    assert_eq!(calls.take(), ["a", "b"]);
}

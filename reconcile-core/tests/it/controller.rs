//! What wakes a controller, and how its reconciles run and fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{Api, CustomResourceExt};
use reconcile_core::predicates::generation_changed;
use reconcile_core::queue::{Backoff, Priority};
use reconcile_core::{Action, Controller, Error, Key, Manager, Watch};
use reconcile_testkit::{Fault, Match, Verb, WatchFault, install_crd};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

/// Runs one controller of ConfigMaps, named `maps`.
pub async fn run(
    cluster: &Cluster,
    configure: impl FnOnce(Controller<ConfigMap>, &Manager) -> Controller<ConfigMap>,
    probe: Probe<ConfigMap>,
) -> Running {
    let mut manager = cluster.manager();
    let controller = Controller::new("maps", &manager.informer(Watch::all()));
    manager.add(configure(controller, &manager), probe);
    start(manager).await
}

fn store_maps(cluster: &Cluster, count: usize) {
    for number in 0..count {
        let map = json!({"metadata": {"name": format!("m{number}")}});
        cluster.server.store_raw("configmaps", map);
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_called_at_the_start_on_changes_and_by_key_after_a_deletion() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let (probe, calls) = passive();
    let _running = run(&cluster, |it, _| it, probe).await;
    cluster.set("a", "2").await;
    idle().await;
    cluster.delete("a").await;
    sleep(secs(3600)).await;
    assert_eq!(calls.take(), ["a", "a", "-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_recreated_during_a_gap_wakes_both_owners_in_every_controller() {
    let cluster = Cluster::new();
    let (old, new) = (
        cluster.create("old", "1").await,
        cluster.create("new", "1").await,
    );
    cluster.create("bystander", "1").await;
    create(&cluster.secrets, &child_of(&old, "child")).await;
    let mut manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let children = manager.projection::<Secret, IgnoredAny>(Watch::all());
    let calls = ["first", "second"].map(|name| {
        let (probe, calls) = passive();
        manager.add(Controller::new(name, &maps).owns(&children), probe);
        calls
    });
    let _running = start(manager).await;
    calls.iter().for_each(|calls| drop(calls.take()));

    cluster.delete_secret_in_a_gap("child").await;
    create(&cluster.secrets, &child_of(&new, "child")).await;
    sleep(secs(5)).await;
    assert_eq!(calls.map(|calls| calls.take_sorted()), [["new", "old"]; 2]);
    assert_eq!(
        (
            children.owned_by(&old).unwrap().len(),
            children.owned_by(&new).unwrap().len()
        ),
        (0, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn owners_match_by_group_and_kind_and_a_missing_one_is_reported_absent() {
    let cluster = Cluster::new();
    cluster.server.set_garbage_collection(false);
    let (probe, calls) = passive();
    let owns =
        |it: Controller<_>, manager: &Manager| it.owns(&manager.informer::<Secret>(Watch::all()));
    let _running = run(&cluster, owns, probe).await;
    let owners = [
        ("v2", "ConfigMap", "yes"),
        ("other.io/v1", "ConfigMap", "no"),
        ("v1", "Pod", "no"),
    ];
    let owners = owners.map(|(version, kind, name)| json!({"apiVersion": version, "kind": kind, "name": name, "uid": version}));
    create(
        &cluster.secrets,
        &object(json!({"metadata": {"name": "s", "ownerReferences": owners}})),
    )
    .await;
    idle().await;
    assert_eq!(calls.take(), ["-yes"]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_owner_has_one_key_whatever_its_childrens_namespaces() {
    let cluster = Cluster::new();
    cluster.namespace("other").await;
    let owner: Namespace = Api::all(cluster.client.clone()).get("other").await.unwrap();
    let mut manager = cluster.manager();
    let namespaces = manager.informer::<Namespace>(Watch::all().fields("metadata.name=other"));
    let (probe, calls) = probe(async |call: Call<Namespace>| {
        assert_eq!(call.key, Key::cluster("other"));
        sleep(secs(10)).await;
        Ok(Action::done())
    });
    let secrets = manager.informer::<Secret>(Watch::all());
    manager.add(
        Controller::new("namespaces", &namespaces).owns(&secrets),
        probe,
    );
    let _running = start(manager).await;
    for namespace in ["default", "other"] {
        create(
            &Api::namespaced(cluster.client.clone(), namespace),
            &child_of(&owner, "s"),
        )
        .await;
    }
    sleep(secs(60)).await;
    assert_eq!(calls.gaps("other"), [10_000]);
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_a_child_in_another_namespace_belongs_only_to_a_cluster_scoped_owner() {
    let cluster = Cluster::new();
    cluster.server.set_garbage_collection(false);
    cluster.namespace("other").await;
    let local = cluster.create("a", "1").await;
    let global: Namespace = Api::all(cluster.client.clone()).get("other").await.unwrap();
    for namespace in ["default", "other"] {
        let secrets = Api::namespaced(cluster.client.clone(), namespace);
        create(&secrets, &child_of(&local, "local")).await;
        create(&secrets, &child_of(&global, "global")).await;
    }
    let manager = cluster.manager();
    let secrets = manager.informer::<Secret>(Watch::all());
    let _running = start(manager).await;
    let children = secrets.owned_by(&local).unwrap();
    let keys: Vec<_> = children.iter().map(|child| Key::of(&**child)).collect();
    assert_eq!(keys, [key("local")]);
    assert_eq!(secrets.owned_by(&global).unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_generation_filter_hides_status_writes_but_not_a_childs_deletion() {
    let cluster = Cluster::new();
    install_crd(&cluster.client, &Widget::crd()).await.unwrap();
    let api: Api<Widget> = Api::default_namespaced(cluster.client.clone());
    let widget = create(&api, &Widget::new("w", WidgetSpec::default())).await;
    create(&cluster.secrets, &child_of(&widget, "child")).await;
    let mut manager = cluster.manager();
    let widgets = manager
        .informer::<Widget>(Watch::all())
        .filter(generation_changed);
    let secrets = manager.informer::<Secret>(Watch::all());
    let (probe, calls) = passive();
    manager.add(Controller::new("widgets", widgets).owns(&secrets), probe);
    let _running = start(manager).await;
    calls.take();

    reconcile_core::set_status(&cluster.client, &widget, &WidgetStatus::default())
        .await
        .unwrap();
    idle().await;
    assert!(calls.take().is_empty());
    cluster
        .secrets
        .delete("child", &Default::default())
        .await
        .unwrap();
    idle().await;
    patch(&api, "w", json!({"spec": {"size": 2}})).await;
    idle().await;
    assert_eq!(calls.take(), ["w", "w"]);
}

#[tokio::test(start_paused = true)]
async fn watches_maps_the_old_and_the_new_state_and_survives_a_mappers_panic() {
    let cluster = Cluster::new();
    let (probe, calls) = passive();
    let watches = |it: Controller<_>, manager: &Manager| {
        let secrets = manager.informer::<Secret>(Watch::all());
        it.watches(&secrets, |secret| {
            [key(&secret.metadata.labels.as_ref().unwrap()["for"])]
        })
    };
    let _running = run(&cluster, watches, probe).await;
    create(
        &cluster.secrets,
        &object(json!({"metadata": {"name": "s"}})),
    )
    .await;
    for (target, expected) in [("a", vec!["-a"]), ("b", vec!["-a", "-b"])] {
        patch(
            &cluster.secrets,
            "s",
            json!({"metadata": {"labels": {"for": target}}}),
        )
        .await;
        idle().await;
        assert_eq!(calls.take_sorted(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn triggers_work_from_other_threads_and_from_before_the_start() {
    let cluster = Cluster::new();
    let (probe, calls) = passive();
    let mut trigger = None;
    let keep = |it: Controller<_>, _: &Manager| {
        trigger.insert(it.trigger()).wake(key("early"));
        it
    };
    let _running = run(&cluster, keep, probe).await;
    let trigger = trigger.unwrap();
    trigger.schedule(key("late"), Priority::High, secs(5));
    std::thread::spawn(move || trigger.wake(key("thread")))
        .join()
        .unwrap();
    sleep(secs(4)).await;
    assert_eq!(calls.take(), ["-early", "-thread"]);
    sleep(secs(2)).await;
    assert_eq!(calls.take(), ["-late"]);
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_until_success_or_until_the_name_is_another_objects() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let (probe, calls) = probe(async |call: Call<ConfigMap>| match call.earlier {
        5 => Ok(Action::requeue_after(millis(500))),
        _ => Err("no".into()),
    });
    let limit = |it: Controller<_>, _: &Manager| it.rate_limiter(Backoff::new(secs(1), secs(1000)));
    let _running = run(&cluster, limit, probe).await;
    sleep(secs(35)).await;
    assert_eq!(
        calls.gaps("a"),
        [1000, 2000, 4000, 8000, 16_000, 500, 1000, 2000]
    );

    sleep(secs(100)).await;
    cluster
        .server
        .break_watches(Match::all(), WatchFault::Expire);
    cluster.delete("a").await;
    cluster.create("a", "2").await;
    calls.take();
    sleep(secs(5)).await;
    assert_eq!(calls.gaps("a"), [1000, 2000]);
}

#[tokio::test(start_paused = true)]
async fn a_terminal_error_waits_for_a_change() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let (probe, calls) = probe(async |_| Err(Error::terminal("hopeless")));
    let running = run(&cluster, |it, _| it, probe).await;
    sleep(secs(3600)).await;
    cluster.set("a", "2").await;
    sleep(secs(3600)).await;
    assert_eq!(calls.take(), ["a", "a"]);
    let line = r#"controller_runtime_terminal_reconcile_errors_total{controller="maps"} 2"#;
    assert_metric(&running.monitor, line);
}

#[tokio::test(start_paused = true)]
async fn an_error_may_name_its_own_delay_and_the_outermost_choice_holds() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let (probe, calls) = probe(async |call: Call<ConfigMap>| {
        let busy = Error::retry_after("busy", secs(7));
        Err(match call.earlier {
            0 | 1 => busy,
            _ => Error::terminal(busy),
        })
    });
    let _running = run(&cluster, |it, _| it, probe).await;
    sleep(secs(3600)).await;
    assert_eq!(calls.gaps("a"), [7000, 7000]);
    assert_eq!(Error::terminal("why").into_inner().to_string(), "why");
}

#[tokio::test(start_paused = true)]
async fn a_keys_own_reconciles_do_not_count_as_time_in_the_queue() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let (probe, _) = probe(async |call: Call<ConfigMap>| {
        sleep(secs(1)).await;
        Ok(match call.earlier {
            0..3 => Action::requeue_after(millis(0)),
            _ => Action::done(),
        })
    });
    let running = run(&cluster, |it, _| it, probe).await;
    sleep(secs(10)).await;
    for line in [
        r#"workqueue_queue_duration_seconds_count{controller="maps",name="maps"} 4"#,
        r#"workqueue_queue_duration_seconds_sum{controller="maps",name="maps"} 0.0"#,
    ] {
        assert_metric(&running.monitor, line);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_panics_or_hangs_is_retried_and_the_others_go_on() {
    let cluster = Cluster::new();
    for name in ["hangs", "panics", "works"] {
        cluster.create(name, "1").await;
    }
    let (probe, calls) =
        probe(
            async |call: Call<ConfigMap>| match (call.key.name(), call.earlier) {
                ("panics", 0 | 1) => panic!("on purpose"),
                ("hangs", 0) => std::future::pending().await,
                _ => Ok(Action::done()),
            },
        );
    let running = run(&cluster, |it, _| it.concurrency(1).timeout(secs(3)), probe).await;
    sleep(secs(10)).await;
    assert_eq!(
        calls.take_sorted(),
        ["hangs", "hangs", "panics", "panics", "panics", "works"]
    );
    for line in [
        r#"controller_runtime_reconcile_panics_total{controller="maps"} 2"#,
        r#"controller_runtime_reconcile_timeouts_total{controller="maps"} 1"#,
        r#"controller_runtime_reconcile_total{controller="maps",result="error"} 3"#,
        r#"controller_runtime_reconcile_total{controller="maps",result="success"} 3"#,
        r#"workqueue_retries_total{controller="maps",name="maps"} 3"#,
    ] {
        assert_metric(&running.monitor, line);
    }
}

#[tokio::test(start_paused = true)]
async fn with_the_workers_blocked_a_hundred_more_keys_show_in_the_gauge() {
    let cluster = Cluster::new();
    let (probe, calls) = probe(|_| std::future::pending());
    let running = run(&cluster, |it, _| it.concurrency(3), probe).await;
    store_maps(&cluster, 103);
    sleep(secs(2)).await;
    assert_eq!(calls.take().len(), 3);
    for line in [
        r#"workqueue_depth{controller="maps",name="maps",priority="0"} 100"#,
        r#"workqueue_adds_total{controller="maps",name="maps"} 103"#,
        r#"workqueue_unfinished_work_seconds{controller="maps",name="maps"} 6.0"#,
        r#"workqueue_longest_running_processor_seconds{controller="maps",name="maps"} 2.0"#,
        r#"controller_runtime_active_workers{controller="maps"} 3"#,
        r#"controller_runtime_max_concurrent_reconciles{controller="maps"} 3"#,
    ] {
        assert_metric(&running.monitor, line);
    }
}

#[tokio::test(start_paused = true)]
async fn one_bad_object_among_a_thousand_is_reported_and_the_rest_reconcile() {
    let cluster = Cluster::new();
    store_maps(&cluster, 1000);
    cluster.server.store_raw(
        "configmaps",
        json!({"metadata": {"name": "m500"}, "data": 1}),
    );
    let (probe, calls) = passive();
    let running = run(&cluster, |it, _| it, probe).await;
    let (bad, good): (Vec<_>, Vec<_>) =
        calls.take().into_iter().partition(|it| it.starts_with('?'));
    assert_eq!((bad, good.len()), (vec!["?m500".into()], 999));
    assert_metric(
        &running.monitor,
        r#"reconcile_core_quarantined_objects{resource="configmaps"} 1"#,
    );
}

#[tokio::test(start_paused = true)]
async fn changes_overtake_the_first_list_but_cannot_starve_it() {
    let cluster = Cluster::new();
    store_maps(&cluster, 50);
    let (probe, calls) = probe(async |call: Call<ConfigMap>| {
        sleep(secs(1)).await;
        Ok(match call.key.name().starts_with("hot") {
            true => Action::requeue_after(millis(0)),
            false => Action::done(),
        })
    });
    let _running = run(&cluster, |it, _| it.concurrency(1), probe).await;
    cluster.create("hot1", "1").await;
    cluster.create("hot2", "1").await;
    sleep(secs(500)).await;
    let calls = calls.take();
    assert_eq!(calls[..3], ["m0", "hot1", "hot2"]);
    assert_eq!(
        calls.iter().filter(|name| name.starts_with('m')).count(),
        50
    );
}

#[tokio::test(start_paused = true)]
async fn a_resync_reconciles_everything_without_listing() {
    let cluster = Cluster::new();
    store_maps(&cluster, 2);
    let (probe, calls) = passive();
    let _running = run(&cluster, |it, _| it.resync(secs(100)), probe).await;
    sleep(secs(250)).await;
    assert_eq!(calls.take(), ["m0", "m1"].repeat(3));
    assert_eq!(cluster.server.count(Match::all().verb(Verb::List)), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_woken_by_a_relist_finds_the_whole_relist_in_the_cache() {
    let cluster = Cluster::new();
    let mut manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all().page_size(2));
    let fewest = Arc::new(AtomicUsize::new(usize::MAX));
    let (cache, seen) = (maps.clone(), fewest.clone());
    let (probe, _) = probe(move |_| {
        seen.fetch_min(cache.list().len(), SeqCst);
        std::future::ready(Ok(Action::done()))
    });
    manager.add(Controller::new("maps", &maps), probe);
    let _running = start(manager).await;
    cluster
        .server
        .inject(Match::all().verb(Verb::List), Fault::Delay(secs(1)));
    cluster
        .server
        .break_watches(Match::all(), WatchFault::Expire);
    store_maps(&cluster, 9);
    sleep(secs(20)).await;
    assert_eq!(fewest.load(SeqCst), 9);
}

/// On a paused clock, every reconcile that does not wait counts as quick.
#[tokio::test(start_paused = true)]
async fn after_many_quick_reconciles_those_that_wait_still_run_side_by_side() {
    let cluster = Cluster::new();
    let meeting = Arc::new(tokio::sync::Barrier::new(4));
    let theirs = meeting.clone();
    let (probe, _) = probe(move |call: Call<ConfigMap>| {
        let meeting = theirs.clone();
        async move {
            if call.key.name().starts_with('x') {
                meeting.wait().await;
            }
            Ok(Action::done())
        }
    });
    let _running = run(&cluster, |it, _| it, probe).await;
    for name in ["quick1", "quick2", "quick3", "x1", "quick4", "x2", "x3"] {
        cluster
            .server
            .store_raw("configmaps", json!({"metadata": {"name": name}}));
    }
    tokio::time::timeout(secs(120), meeting.wait())
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_slow_namespace_takes_half_of_the_workers_and_its_backlog_runs_once_in_order() {
    let cluster = Cluster::new();
    let other = cluster.namespace("other").await;
    let (probe, calls) = probe(async |call: Call<ConfigMap>| {
        if call.key.namespace() == Some("default") {
            sleep(secs(10)).await;
        }
        Ok(Action::done())
    });
    let running = run(
        &cluster,
        |it, _| it.concurrency(4).fair_by_namespace(),
        probe,
    )
    .await;
    for name in ["a", "b", "c", "d", "e"] {
        cluster.create(name, "1").await;
    }
    create(&other, &map("quick", "1")).await;
    idle().await;
    assert_eq!(calls.take(), ["a", "b", "quick"]);
    let depth = r#"workqueue_depth{controller="maps",name="maps",priority="0"} 3"#;
    assert_metric(&running.monitor, depth);

    cluster.set("c", "2").await;
    sleep(secs(60)).await;
    assert_eq!(calls.take(), ["c", "d", "e"]);
}

//! What an informer offers: sharing, subscriptions, indexes, selectors, projections, quarantine.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, Node, Pod, Secret, Service, ServiceAccount,
};
use kube::api::{Api, ApiResource, Patch, PatchParams};
use kube::core::{Expression, PartialObjectMeta};
use kube::discovery::Scope;
use reconcile_core::{Event, Key, Watch};
use reconcile_testkit::{Chaos, Fault, Match, Verb, WatchFault, for_each_seed};
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn everyone_who_asks_for_the_same_objects_shares_one_watch() {
    let cluster = Cluster::new();
    let manager = cluster.manager();
    let [first, second] = [(); 2].map(|()| manager.informer::<ConfigMap>(Watch::all()));
    manager.informer::<ConfigMap>(Watch::all().fields("metadata.name=b"));
    let _running = start(manager).await;
    cluster.create("a", "1").await;
    idle().await;
    assert_eq!(cluster.server.open_watches(Match::all()), 2);
    assert!(std::sync::Arc::ptr_eq(&first.list()[0], &second.list()[0]));
}

#[tokio::test(start_paused = true)]
async fn a_slow_subscriber_holds_up_no_one_and_keeps_two_states_of_an_object() {
    let cluster = Cluster::new();
    cluster.create("a", "0").await;
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let mut running = start(manager).await;
    let (mut slow, mut quick) = (maps.subscribe(), maps.subscribe());
    assert_eq!(drain(&mut slow), ["+a=0", "synced"]);
    drain(&mut quick);
    let mut states = Vec::new();
    for step in 1..=50 {
        cluster.set("a", &step.to_string()).await;
        cluster.create("brief", "1").await;
        cluster.delete("brief").await;
        idle().await;
        assert_eq!(drain(&mut quick), [format!("a={}>{step}", step - 1)]);
        states.push(std::sync::Arc::downgrade(&maps.list()[0]));
    }
    assert_eq!(
        states
            .iter()
            .filter(|state| state.strong_count() > 0)
            .count(),
        1
    );
    assert_eq!(drain(&mut slow), ["a=0>50"]);
    running.stop().await.unwrap();
    assert!(slow.recv().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_slow_subscriber_sees_an_objects_last_state_before_its_deletion() {
    let cluster = Cluster::new();
    cluster.create("a", "0").await;
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let _running = start(manager).await;
    let mut slow = maps.subscribe();
    drain(&mut slow);
    for life in ["first", "second", "third"] {
        cluster.set("a", life).await;
        idle().await;
        cluster.delete("a").await;
        idle().await;
        cluster.create("a", "new").await;
    }
    idle().await;
    assert_eq!(drain(&mut slow), ["a=0>first", "-a", "+a=new"]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_keeps_leaving_a_selection_does_not_grow_a_backlog() {
    let cluster = Cluster::new();
    cluster.create("a", "0").await;
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all().label_selector("!hidden"));
    let _running = start(manager).await;
    let mut slow = maps.subscribe();
    drain(&mut slow);
    let api = kube::Api::<ConfigMap>::default_namespaced(cluster.server.client());
    for step in 1..=5 {
        cluster.set("a", &step.to_string()).await;
        for hidden in [Some("yes"), None] {
            let patch = serde_json::json!({"metadata": {"labels": {"hidden": hidden}}});
            let patch = kube::api::Patch::Merge(patch);
            api.patch("a", &Default::default(), &patch).await.unwrap();
        }
        idle().await;
    }
    assert_eq!(drain(&mut slow), ["a=0>1", "a=1>5"]);
}

#[test]
fn under_churn_and_faults_indexes_equal_a_scan_and_late_subscribers_have_no_gap() {
    for_each_seed(30, async |seed| {
        let cluster = Cluster::new();
        let connection = cluster.server.connect("operator");
        let manager = cluster.manager();
        let watch = Watch::all().page_size(3);
        let maps = manager.informer::<ConfigMap>(if seed % 2 == 0 {
            watch
        } else {
            watch.streaming()
        });
        let index = maps.index(|map| value(map).chars().map(String::from).collect::<Vec<_>>());
        let _running = start(manager).await;
        connection.chaos(Chaos::new(seed).rate(0.1));

        let mut random = fastrand::Rng::with_seed(seed);
        let mut truth = BTreeMap::new();
        let mut subscribers = Vec::new();
        for step in 0..=80 {
            let (name, new) = (
                random.char('a'..='h').to_string(),
                random.u8(10..33).to_string(),
            );
            match truth.insert(name.clone(), new.clone()) {
                None => drop(cluster.create(&name, &new).await),
                Some(_) if random.bool() => cluster.set(&name, &new).await,
                Some(_) => {
                    truth.remove(&name);
                    cluster.delete(&name).await;
                }
            }
            if step % 20 == 0 {
                cluster
                    .server
                    .break_watches(Match::all(), WatchFault::Expire);
                subscribers.push((maps.subscribe(), BTreeMap::new()));
            }
            if step == 80 {
                connection.calm();
                sleep(secs(300)).await;
            }
            sleep(millis(random.u64(0..900))).await;

            for digit in ["1", "2", "3"] {
                let scanned = maps
                    .list()
                    .into_iter()
                    .filter(|map| value(map).contains(digit));
                let mut found = [index.get(digit), scanned.collect()];
                found
                    .iter_mut()
                    .for_each(|maps| maps.sort_by_key(|map| Key::of(&**map)));
                assert_eq!(found[0], found[1]);
            }
            for (events, view) in subscribers
                .iter_mut()
                .filter(|_| step == 80 || random.bool())
            {
                while let Some(event) = events.try_recv() {
                    let (key, old, new) = match event {
                        Event::Added { key, new, .. } => (key, None, Some(new)),
                        Event::Updated { key, old, new, .. } => (key, Some(old), Some(new)),
                        Event::Deleted { key, old, .. } => (key, old, None),
                        _ => continue,
                    };
                    assert_eq!(
                        view.remove(key.name()).as_deref(),
                        old.as_deref().map(value)
                    );
                    view.extend(new.map(|new| (key.name().to_owned(), value(&new).to_owned())));
                }
            }
        }
        assert!(subscribers.iter().all(|(_, view)| *view == truth));
    });
}

#[tokio::test(start_paused = true)]
async fn an_index_added_late_covers_what_is_cached_and_survives_a_panic() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let _running = start(manager).await;
    let index = maps.index(|map| [value(map).parse::<u8>().unwrap().to_string()]);
    cluster.create("b", "not a number").await;
    cluster.create("c", "1").await;
    idle().await;
    assert_eq!((index.get("1").len(), maps.list().len()), (2, 3));
}

#[tokio::test(start_paused = true)]
async fn leaving_a_selector_looks_like_deletion() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let manager = cluster.manager();
    let chosen = Watch::all().labels(Expression::Equal("team".into(), "x".into()));
    let mut events = manager.informer::<ConfigMap>(chosen).subscribe();
    let _running = start(manager).await;
    assert_eq!(drain(&mut events), ["synced"]);
    for (team, expected) in [("x", "+a=1"), ("y", "-a")] {
        patch(
            &cluster.maps,
            "a",
            json!({"metadata": {"labels": {"team": team}}}),
        )
        .await;
        idle().await;
        assert_eq!(drain(&mut events), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn relisting_one_namespace_leaves_the_others_alone() {
    let cluster = Cluster::new();
    let left = cluster.namespace("left").await;
    create(&left, &map("l", "1")).await;
    create(&cluster.namespace("right").await, &map("r", "1")).await;
    cluster.create("elsewhere", "1").await;
    let held = cluster.server.inject(
        Match::all().verb(Verb::List).namespace("right"),
        Fault::Hold,
    );
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all().namespaces(["left", "right"]));
    let mut events = maps.subscribe();
    let _running = start(manager).await;
    assert_eq!(
        (drain(&mut events), maps.is_synced()),
        (vec!["+l=1".into()], false)
    );
    held.lift();
    idle().await;
    assert_eq!(drain(&mut events), ["+r=1", "synced"]);

    cluster.server.clear_requests();
    cluster
        .server
        .break_watches(Match::all().namespace("left"), WatchFault::Expire);
    left.delete("l", &Default::default()).await.unwrap();
    sleep(secs(5)).await;
    assert_eq!(
        (drain(&mut events), names(&maps)),
        (vec!["-l".into()], vec!["r".into()])
    );
    assert_eq!(cluster.server.count(Match::all().namespace("right")), 0);
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_is_resumed_after_ninety_seconds_and_misses_nothing() {
    let cluster = Cluster::new();
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let _running = start(manager).await;
    cluster.server.break_watches(Match::all(), WatchFault::Hang);
    cluster.create("a", "1").await;
    sleep(secs(89)).await;
    assert!(maps.list().is_empty());
    sleep(secs(1)).await;
    assert_eq!(names(&maps), ["a"]);
    assert_eq!(cluster.server.count(Match::all().verb(Verb::List)), 1);
}

#[tokio::test(start_paused = true)]
async fn with_six_watches_broken_the_seventh_stays_prompt_and_all_recover() {
    let cluster = Cluster::new();
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let secrets = manager.informer::<Secret>(Watch::all());
    manager.projection::<Pod, serde::de::IgnoredAny>(Watch::all());
    manager.projection::<Node, serde::de::IgnoredAny>(Watch::all());
    manager.projection::<Service, serde::de::IgnoredAny>(Watch::all());
    manager.projection::<ServiceAccount, serde::de::IgnoredAny>(Watch::all());
    manager.projection::<Namespace, serde::de::IgnoredAny>(Watch::all());
    let running = start(manager).await;
    let faults = [
        "secrets",
        "pods",
        "nodes",
        "services",
        "serviceaccounts",
        "namespaces",
    ]
    .map(|resource| {
        let requests = Match::all().resource(resource).client("operator");
        cluster
            .server
            .break_watches(requests.clone(), WatchFault::Drop);
        cluster.server.inject(requests, Fault::InternalError)
    });
    sleep(secs(200)).await;
    create(
        &cluster.secrets,
        &child_of(&cluster.create("a", "1").await, "s"),
    )
    .await;
    idle().await;
    assert_eq!((maps.list().len(), secrets.list().len()), (1, 0));
    assert_eq!(running.monitor.readiness().unwrap_err().lines().count(), 6);
    faults.iter().for_each(|fault| fault.lift());
    sleep(secs(61)).await;
    assert_eq!(
        (running.monitor.readiness(), secrets.list().len()),
        (Ok(()), 1)
    );
}

/// Runs on both servers.
pub async fn whole_projected_metadata_and_dynamic_views_agree(
    client: kube::Client,
    namespace: &str,
) {
    #[derive(Deserialize)]
    struct Data {
        data: BTreeMap<String, String>,
    }
    let api: Api<ConfigMap> = Api::namespaced(client.clone(), namespace);
    let apply = async |name| {
        let object = Patch::Apply(map(name, "1"));
        api.patch(name, &PatchParams::apply("tests"), &object)
            .await
            .unwrap()
    };
    for name in ["a", "b", "c"] {
        apply(name).await;
    }
    let manager = reconcile_core::Manager::new("tests", client);
    let watch = || Watch::all().namespaces([namespace]).page_size(2);
    let whole = manager.informer::<ConfigMap>(watch().streaming());
    let managed = manager.informer::<ConfigMap>(watch().keep_managed_fields());
    let projected = manager.projection::<ConfigMap, Data>(watch());
    let metadata = manager.informer::<PartialObjectMeta<ConfigMap>>(watch());
    let dynamic = manager.dynamic(
        ApiResource::erase::<ConfigMap>(&()),
        Scope::Namespaced,
        watch(),
    );
    let running = start(manager).await;
    reconcile_testkit::eventually("the lists", async || running.monitor.readiness().ok()).await;
    apply("watched").await;
    let sizes = || {
        [
            whole.list().len(),
            managed.list().len(),
            projected.list().len(),
            metadata.list().len(),
            dynamic.list().len(),
        ]
    };
    reconcile_testkit::eventually("the event", async || (sizes() == [4; 5]).then_some(())).await;

    for name in ["a", "watched"] {
        let (key, mut stored) = (Key::new(namespace, name), api.get(name).await.unwrap());
        assert_eq!(*managed.get(&key).unwrap().unwrap(), stored);
        assert!(stored.metadata.managed_fields.take().is_some());
        assert_eq!(*whole.get(&key).unwrap().unwrap(), stored);
        assert_eq!(projected.get(&key).unwrap().unwrap().data["value"], "1");
        let metadata = metadata.get(&key).unwrap().unwrap();
        assert_eq!(metadata.metadata, stored.metadata);
        assert_eq!(
            metadata.types.as_ref().unwrap().kind,
            "PartialObjectMetadata"
        );
        assert_eq!(
            dynamic.get(&key).unwrap().unwrap().data["data"]["value"],
            "1"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn every_view_of_an_object_agrees_with_the_server() {
    whole_projected_metadata_and_dynamic_views_agree(Cluster::new().client, "default").await;
}

#[tokio::test(start_paused = true)]
async fn an_object_that_stops_decoding_is_quarantined_and_never_looks_deleted() {
    let cluster = Cluster::new();
    let uid = cluster.create("a", "1").await.metadata.uid;
    let store = |name, value| {
        let metadata = json!({"name": name, "labels": {"team": "x"}});
        cluster.server.store_raw(
            "configmaps",
            json!({"metadata": metadata, "data": {"value": value}}),
        );
    };
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let _running = start(manager).await;
    let mut events = maps.subscribe();
    drain(&mut events);

    store("a", json!(7));
    store("never-good", json!({}));
    idle().await;
    assert_eq!(drain(&mut events), ["?a", "?never-good"]);
    let report = maps.get(&key("a")).unwrap_err();
    assert_eq!(
        report.error(),
        ".data.value: invalid type: integer `7`, expected a string"
    );
    assert_eq!(
        (&report.metadata().uid, report.metadata().labels.is_some()),
        (&uid, true)
    );
    let stored: serde_json::Value = report.decode().unwrap();
    assert_eq!(stored["data"], json!({"value": 7}));
    let report = maps.get(&key("never-good")).unwrap_err();
    assert_eq!(
        report.error(),
        ".data.value: invalid type: map, expected a string"
    );
    assert_eq!(names(&maps), ["a"], "the last good state still counts");
    assert_eq!(
        drain(&mut maps.subscribe()),
        ["+a=1", "?a", "?never-good", "synced"]
    );

    cluster
        .server
        .break_watches(Match::all(), WatchFault::Expire);
    sleep(secs(5)).await;
    assert_eq!((drain(&mut events).len(), maps.quarantined().len()), (0, 2));

    store("a", json!("2"));
    cluster.delete("never-good").await;
    idle().await;
    assert_eq!(drain(&mut events), ["a=1>2", "-never-good"]);
    assert!(maps.quarantined().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_projection_that_panics_quarantines_the_object() {
    struct Fussy;
    impl<'de> Deserialize<'de> for Fussy {
        fn deserialize<D: serde::Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
            assert_eq!(value(&ConfigMap::deserialize(json)?), "good");
            Ok(Self)
        }
    }
    let cluster = Cluster::new();
    cluster.create("a", "bad").await;
    cluster.create("b", "good").await;
    let manager = cluster.manager();
    let maps = manager.projection::<ConfigMap, Fussy>(Watch::all());
    let _running = start(manager).await;
    assert_eq!((maps.list().len(), maps.quarantined().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn an_optional_type_is_empty_until_it_is_served() {
    use k8s_openapi::api::core::v1::LimitRange;
    let cluster = Cluster::new();
    let mut manager = cluster.manager();
    // A new leader first reads every type consistently, which must not wait for this one.
    manager.elect(reconcile_core::Election::new("default", "leader"));
    let first_attempt = Match::all().resource("leases");
    cluster
        .server
        .inject_next(1, first_attempt, Fault::Unavailable);
    let (started, has_started) = tokio::sync::oneshot::channel();
    manager.leader_task("task", async move |_| Ok(_ = started.send(())));
    let ranges = manager.informer::<LimitRange>(Watch::all().optional());
    let _running = start(manager).await;
    let led = tokio::time::timeout(secs(30), has_started).await;
    assert!(led.is_ok_and(|sent| sent.is_ok()) && ranges.list().is_empty());
    let lists = cluster
        .server
        .requests(Match::new(Verb::List, "limitranges"));
    let codes: Vec<_> = lists.iter().map(|list| list.code).collect();
    assert_eq!(codes, [Some(404); 2]);

    cluster.server.serve::<LimitRange>();
    let api = Api::<LimitRange>::default_namespaced(cluster.client.clone());
    create(&api, &object(json!({"metadata": {"name": "a"}}))).await;
    sleep(secs(61)).await;
    assert_eq!(ranges.list().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_best_effort_type_that_cannot_be_listed_holds_up_nothing() {
    for fault in [Fault::Forbidden, Fault::InternalError] {
        let (cluster, is_forbidden) = (Cluster::new(), matches!(fault, Fault::Forbidden));
        let mut manager = cluster.manager();
        let broken = cluster
            .server
            .inject(Match::all().resource("configmaps"), fault);
        let maps = manager.informer::<ConfigMap>(Watch::all().best_effort());
        let (monitor, (started, has_started)) =
            (manager.monitor(), tokio::sync::oneshot::channel());
        manager.leader_task("task", async move |_| Ok(_ = started.send(())));
        let _running = start(manager).await;
        has_started.await.unwrap();
        sleep(secs(600)).await;
        let key = reconcile_core::Key::new("default", "a");
        assert!(monitor.readiness().is_ok() && monitor.informers().is_err());
        assert_eq!(
            (maps.get(&key).is_err(), maps.is_forbidden()),
            (true, is_forbidden)
        );

        broken.lift();
        sleep(secs(61)).await;
        assert!(matches!(maps.get(&key), Ok(None)) && !maps.is_forbidden());
    }
}

#[tokio::test(start_paused = true)]
async fn a_type_that_was_just_installed_is_found_at_once_on_request() {
    use k8s_openapi::api::core::v1::LimitRange;
    let cluster = Cluster::new();
    let manager = cluster.manager();
    let ranges = manager.informer::<LimitRange>(Watch::all().optional());
    let _running = start(manager).await;
    cluster.server.serve::<LimitRange>();
    let api = Api::<LimitRange>::default_namespaced(cluster.client.clone());
    create(&api, &object(json!({"metadata": {"name": "a"}}))).await;
    // The second finds it served, and lists nothing.
    for _ in 0..2 {
        ranges.look_again();
        sleep(secs(1)).await;
        let lists = cluster
            .server
            .requests(Match::new(Verb::List, "limitranges"));
        assert_eq!((ranges.list().len(), lists.len()), (1, 2));
    }
}

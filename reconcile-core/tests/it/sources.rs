//! Keys that are no objects, debouncing, selectors from text, routes, and roles.

use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::CustomResourceExt;
use reconcile_core::http::Response;
use reconcile_core::{Controller, Election, Key, Manager, Permission, Watch};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use crate::controller::run;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_keyed_controller_is_woken_by_a_stream_a_trigger_and_a_mapping() {
    let cluster = Cluster::new();
    cluster.create("a", "group").await;
    let mut manager = cluster.manager();
    let (outside, events) = futures::channel::mpsc::unbounded();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let controller = Controller::keyed("groups").events(events);
    let controller = controller.watches(&maps, |map| [Key::cluster(value(map))]);
    let trigger = controller.trigger();
    let (probe, calls) = probe(async |call: Call<Key>| {
        assert_eq!(*call.object, call.key);
        Ok(reconcile_core::Action::done())
    });
    manager.add(controller, probe);
    let _running = start(manager).await;
    outside
        .unbounded_send(Key::cluster("s3://bucket/a b"))
        .unwrap();
    drop(outside);
    idle().await;
    trigger.wake(Key::cluster("row 7"));
    sleep(secs(1)).await;
    assert_eq!(calls.take(), ["group", "s3://bucket/a b", "row 7"]);
}

#[tokio::test(start_paused = true)]
async fn debouncing_gathers_changes_but_never_starves_a_busy_key() {
    let cluster = Cluster::new();
    cluster.create("a", "0").await;
    let (probe, calls) = passive();
    let _running = run(&cluster, |it, _| it.debounce(millis(950)), probe).await;
    assert_eq!(calls.take(), ["a"]);
    for edit in 1..=30 {
        cluster.set("a", &edit.to_string()).await;
        sleep(millis(100)).await;
    }
    assert_eq!(calls.gaps("a"), [1000, 1000]);
}

#[tokio::test(start_paused = true)]
async fn a_selector_from_text_selects() {
    let cluster = Cluster::new();
    for (name, tier) in [("a", "front"), ("b", "back"), ("c", "test")] {
        create(
            &cluster.maps,
            &object(json!({"metadata": {"name": name, "labels": {"tier": tier}}})),
        )
        .await;
    }
    let manager = cluster.manager();
    let maps = manager.informer(Watch::all().label_selector("tier in (front, back), !canary"));
    let _running = start(manager).await;
    assert_eq!(names(&maps), ["a", "b"]);
    assert_eq!(maps.get_selected(&key("c")).unwrap(), None);
    assert!(!maps.get(&key("c")).unwrap_err().exists());
}

#[tokio::test(start_paused = true)]
async fn settings_that_cannot_be_honoured_are_refused_together() {
    let mut manager = Manager::offline("tests");
    let maps = manager.informer::<ConfigMap>(Watch::all().label_selector("a=b c"));
    manager.add(Controller::keyed("keys").owns(&maps), passive().0);
    manager.route("/metrics", async |_| Ok(Response::new("")));
    let faults = start(manager).await.ended().await.unwrap_err().to_string();
    for fault in [
        r#""a=b c" is not a term"#,
        "its keys are not objects",
        "a path of its own",
        "call `listen`",
    ] {
        assert!(faults.contains(fault), "{faults}");
    }
}

#[tokio::test]
async fn routes_are_served_beside_the_probes_and_fail_alone() {
    let mut manager = Manager::offline("tests");
    let address = manager.listen("127.0.0.1:0").unwrap();
    manager.route("/", async |request| {
        Ok(Response::new(request.uri().path().to_owned()))
    });
    manager.route("/hooks/", async |request| {
        Ok(Response::new(request.into_body()))
    });
    manager.route("/hooks/broken", async |_| {
        Err::<Response<&str>, _>("private".into())
    });
    let _running = start(manager).await;
    let large = "x".repeat((1 << 20) + 1);
    for (line, body, code, ending) in [
        ("GET /any/path", "", 200, "/any/path"),
        ("POST /hooks/git", "pushed", 200, "pushed"),
        ("POST /hooks/broken", "", 500, "has the cause\n"),
        ("POST /hooks/git", &large, 413, "bytes\n"),
        ("GET /healthz", "", 200, "ok\n"),
    ] {
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        let request = format!(
            "{line} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(
            answer.starts_with(&format!("HTTP/1.0 {code}")) && answer.ends_with(ending),
            "{answer}"
        );
    }
}

#[tokio::test]
async fn the_role_has_what_was_set_up_and_no_rule_that_a_wider_one_covers() {
    let mut manager = Manager::offline("tests");
    let web = || Watch::all().namespaces(["web"]);
    let (widgets, _) = (
        manager.informer::<Widget>(web()),
        manager.informer::<Node>(web()),
    );
    let maps = manager.children::<Widget, ConfigMap>(web());
    let controller = Controller::new("widgets", &widgets)
        .owns(&maps)
        .sets_status();
    manager.add(controller.finalizer("example.com/ours"), passive().0);
    manager.install(Widget::crd());
    manager.elect(Election::new("own", "lease"));
    manager.allow([
        Permission::of::<ConfigMap>(["list"]),
        Permission::of::<Secret>(["get"])
            .namespaces(["own"])
            .named("license"),
    ]);
    let mut lines = Vec::new();
    for (namespace, rules) in manager.permissions() {
        lines.extend(rules.into_iter().map(|it| {
            let [resources, names] =
                [it.resources, it.resource_names].map(|it| it.unwrap_or_default().concat());
            format!(
                "{} {resources}[{names}] {}",
                namespace.as_deref().unwrap_or("*"),
                it.verbs.join(",")
            )
        }));
    }
    let expected = [
        "* configmaps[] list",
        "* nodes[] list,watch",
        "* customresourcedefinitions[widgets.example.com] create,get,patch",
        "default events[] create,patch",
        "own secrets[license] get",
        "own leases[] create",
        "own leases[lease] get,update",
        "web configmaps[] create,delete,patch,watch",
        "web events[] create,patch",
        "web widgets[] list,patch,watch",
        "web widgets/finalizers[] update",
        "web widgets/status[] patch",
    ];
    assert_eq!(lines, expected);
}

#[tokio::test(start_paused = true)]
async fn a_definition_that_is_refused_ends_the_manager_with_the_cause() {
    let mut manager = Cluster::new().manager();
    let mut definition = Widget::crd();
    definition.spec.scope = "Galactic".into();
    manager.install(definition);
    let error = start(manager).await.ended().await.unwrap_err().to_string();
    assert!(
        error.contains("widgets.example.com") && error.contains("spec.scope"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_object_stays_decoded_only_while_it_keeps_being_read() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let _running = start(manager).await;
    let read = || std::sync::Arc::downgrade(&maps.get(&key("a")).unwrap().unwrap());
    assert_eq!(read().strong_count(), 0);
    let kept = read();
    for _ in 0..5 {
        sleep(secs(50)).await;
        assert!(read().ptr_eq(&kept));
    }
    sleep(secs(121)).await;
    assert_eq!(kept.strong_count(), 0);
    assert_eq!(value(&maps.list()[0]), "1");
}

#[tokio::test(start_paused = true)]
async fn an_informer_names_the_namespaces_that_it_lacks() {
    let cluster = Cluster::new();
    let closed = reconcile_testkit::Match::all().namespace("closed");
    cluster
        .server
        .inject(closed, reconcile_testkit::Fault::Forbidden);
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all().namespaces(["closed", "default"]));
    let _running = start(manager).await;
    assert!(maps.is_synced());
    assert_eq!(maps.unlisted_namespaces(), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn an_index_is_kept_up_until_its_last_handle_is_dropped() {
    let cluster = Cluster::new();
    let manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let _running = start(manager).await;
    let captured = std::sync::Arc::new(());
    let held = captured.clone();
    let first = maps.index(move |map| Some(format!("{held:?}{}", value(map))));
    let (clone, second) = (first.clone(), maps.index(|map| [value(map).to_owned()]));
    drop(first);
    cluster.create("a", "1").await;
    idle().await;
    assert_eq!(clone.get("()1").len(), 1);
    drop(clone);
    assert_eq!(std::sync::Arc::strong_count(&captured), 1);
    let third = maps.index(|_| ["all".to_owned()]);
    assert_eq!((second.get("1").len(), third.get("all").len()), (1, 1));
}

//! What only the in-process server has: virtual time, switches, hooks, the log, and its refusals.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams};
use reconcile_testkit::{Match, Verb};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cluster::{APPLY, Cluster, MERGE, STREAMING_LIST, named, pod, text, version, with};

#[tokio::test(start_paused = true)]
async fn timestamps_follow_the_paused_clock() {
    let (server, c) = Cluster::in_process().await;
    let start = server.now();
    sleep(Duration::from_secs(86_400)).await;
    let created: jiff::Timestamp = text(&c.map("a").await["metadata"]["creationTimestamp"])
        .parse()
        .unwrap();
    assert_eq!(
        (created.duration_since(start).as_secs(), created),
        (86_400, server.now())
    );
}

#[tokio::test(start_paused = true)]
async fn bookmarks_come_each_minute_and_cover_unselected_changes() {
    let (_, c) = Cluster::in_process().await;
    let started = Instant::now();
    let mut watch = c
        .watch("configmaps?labelSelector=none&allowWatchBookmarks=true&timeoutSeconds=90")
        .await;
    let unselected = c.map("a").await;
    assert_eq!(
        version(&watch.expect("BOOKMARK", "").await),
        version(&unselected)
    );
    assert_eq!(started.elapsed().as_secs(), 60);
    watch.expect("BOOKMARK", "").await;
    assert_eq!(
        (watch.next().await, started.elapsed().as_secs()),
        (None, 90)
    );
}

#[tokio::test(start_paused = true)]
async fn a_streaming_list_ends_in_a_bookmark_and_goes_on() {
    let (_, c) = Cluster::in_process().await;
    let a = c.map("a").await;
    let mut watch = c.watch(STREAMING_LIST).await;
    c.map("b").await;
    watch.expect("ADDED", "a").await;
    let wanted = json!({
        "resourceVersion": version(&a), "annotations": {"k8s.io/initial-events-end": "true"},
    });
    assert_eq!(watch.expect("BOOKMARK", "").await["metadata"], wanted);
    watch.expect("ADDED", "b").await;
    let mut early = c
        .watch(&format!("{STREAMING_LIST}&resourceVersion=999"))
        .await;
    assert_eq!(early.expect("ERROR", "").await["code"], 504);
}

#[tokio::test(start_paused = true)]
async fn without_garbage_collection_dependents_stay() {
    let (server, c) = Cluster::in_process().await;
    server.set_garbage_collection(false);
    let owner = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": "a",
        "uid": c.map("a").await["metadata"]["uid"],
    });
    c.post(
        "configmaps",
        json!({"metadata": {"name": "b", "ownerReferences": [owner]}}),
    )
    .await
    .ok();
    c.delete("configmaps/a", Value::Null).await.ok();
    assert_eq!(c.names("configmaps").await, ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_changes_and_refuses_also_on_dry_runs() {
    let (server, c) = Cluster::in_process().await;
    server.admit("pods", |write| {
        match (write.verb, text(&write.object["metadata"]["name"])) {
            (_, "greedy") => return Err("exceeded quota".into()),
            (Verb::Delete, _) if !write.dry_run => return Err("protected".into()),
            (Verb::Create, _) => {
                write.object["spec"]["initContainers"] =
                    json!([{"name": "mesh", "image": "m", "resources": {"limits": {"cpu": 1}}}])
            }
            _ => write.object["metadata"]["labels"] = json!({"was": write.old.map(version)}),
        }
        Ok(())
    });
    for path in ["pods?dryRun=All", "pods"] {
        c.post(path, pod("greedy", json!({})))
            .await
            .refused(403, "exceeded quota");
        let admitted = c.post(path, pod("a", json!({}))).await.ok();
        assert_eq!(
            admitted["spec"]["initContainers"][0]["resources"]["requests"]["cpu"],
            "1"
        );
    }
    let before = c.get("pods/a").await.ok();
    assert_eq!(
        c.merge("pods/a", json!({})).await.ok()["metadata"]["labels"]["was"],
        version(&before)
    );
    c.delete("pods/a", json!({"dryRun": ["All"]})).await.ok();
    c.delete("pods/a", Value::Null)
        .await
        .refused(403, "protected");
}

#[tokio::test(start_paused = true)]
async fn the_log_tells_who_asked_for_what() {
    let (server, c) = Cluster::in_process().await;
    let pods: Api<Pod> = Api::namespaced(server.connect("operator").client(), &c.namespace);
    c.post("pods?dryRun=All", pod("a", json!({}))).await.ok();
    c.post("pods", pod("a", json!({}))).await.ok();
    pods.list(&ListParams::default().labels("a=b"))
        .await
        .unwrap();
    pods.patch_status("b", &PatchParams::default(), &Patch::Merge(json!({})))
        .await
        .unwrap_err();

    for (on, count) in [
        (Match::all(), 4),
        (Match::writes(), 2),
        (Match::new(Verb::Create, "pods").name("a"), 2),
        (Match::all().dry_run(true), 1),
        (Match::writes().resource("pods").client("operator"), 0),
        (Match::all().namespace("default"), 0),
    ] {
        assert_eq!(server.count(on.clone()), count, "{on:?}");
    }
    let [list, patch] = &server.requests(Match::all().client("operator"))[..] else {
        panic!("two requests")
    };
    assert_eq!(
        (list.verb, list.query["labelSelector"].as_str(), list.code),
        (Verb::List, "a=b", Some(200))
    );
    assert_eq!(
        (patch.resource.as_str(), patch.code),
        ("pods/status", Some(404))
    );
    server.clear_requests();
    assert_eq!(server.count(Match::all()), 0);
}

#[tokio::test(start_paused = true)]
async fn a_raw_object_is_served_as_it_is_and_can_be_mended() {
    let (server, c) = Cluster::in_process().await;
    let maps: Api<ConfigMap> = Api::namespaced(c.client.clone(), &c.namespace);
    let good = c.map("a").await;
    let mut watch = c.watch_changes("configmaps?").await;
    server.store_raw(
        "configmaps",
        json!({"metadata": {"name": "a", "namespace": c.namespace}, "data": 7}),
    );
    let bad = watch.expect("MODIFIED", "a").await;
    assert_eq!(
        (&bad["data"], &bad["metadata"]["uid"]),
        (&json!(7), &good["metadata"]["uid"])
    );
    assert!(matches!(
        maps.get("a").await,
        Err(kube::Error::SerdeError(_))
    ));
    c.merge("configmaps/a", json!({"data": null})).await.ok();
    maps.get("a").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn what_is_not_imitated_is_refused() {
    let (server, c) = Cluster::in_process().await;
    c.post("pods", pod("a", json!({}))).await.ok();
    c.get("pods/a/log")
        .await
        .refused(501, "does not imitate pods/log");
    let directive = json!({"metadata": {"$patch": "replace"}});
    c.patch(
        "application/strategic-merge-patch+json",
        "pods/a",
        directive,
    )
    .await
    .refused(501, "$patch");
    let table = ("accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
    c.try_send("GET", "pods", table, Value::Null)
        .await
        .unwrap()
        .refused(501, "tables");
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    c.post(
        definitions,
        c.definition(json!({"type": "string", "format": "email"})),
    )
    .await
    .refused(501, "email");
    let rule = json!({"type": "string", "x-kubernetes-validations": [{"rule": "isURL(self)"}]});
    c.post(
        &c.install(c.definition(rule)).await,
        c.widget("a", json!("https://example.com")),
    )
    .await
    .refused(501, "isURL");

    let deployments = c.path("apps/v1", "deployments");
    c.post(&deployments, named("a"))
        .await
        .refused(404, "ApiServer::serve");
    server.serve::<Deployment>();
    c.post(&deployments, named("a")).await.ok();
    let scaled = c
        .merge(
            &format!("{deployments}/a"),
            json!({"spec": {"replicas": 2}}),
        )
        .await
        .ok();
    assert_eq!(scaled["metadata"]["generation"], 2);
}

/// Puts a value of a wrong shape in one place of `value`.
fn mangle(value: &mut Value, rng: &mut fastrand::Rng) {
    let parts: Vec<_> = match value {
        Value::Object(map) => map.values_mut().collect(),
        Value::Array(list) => list.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(part) = rng.choice(parts).filter(|_| rng.u8(..5) > 0) {
        return mangle(part, rng);
    }
    let junk =
        json!([null, true, -1, i64::MAX, 0.5, "", "é/.", [], [null], [[]], {}, {"": {"": 1}}]);
    *value = rng.choice(junk.as_array().unwrap()).unwrap().clone();
}

#[tokio::test(start_paused = true)]
async fn no_malformed_request_or_stored_object_panics_the_server() {
    let (server, c) = Cluster::in_process().await;
    let spec = json!({
        "type": "object", "properties": {"n": {"type": "array", "items": {"type": "integer"}}},
    });
    let widgets = c.install(c.definition(spec)).await;
    let service = with(named("a"), json!({"spec": {"ports": [{"port": 80}]}}));
    let mut rng = fastrand::Rng::with_seed(1);
    for (path, object) in [
        ("pods", pod("a", json!({"nodeName": "n"}))),
        ("services", service),
        (&widgets, c.widget("a", json!({"n": [1]}))),
    ] {
        let sound = with(
            c.post(path, object).await.ok(),
            json!({"metadata": {"resourceVersion": null}}),
        );
        let mut codes = std::collections::BTreeSet::new();
        for _ in 0..300 {
            let (mut stored, mut sent) = (sound.clone(), sound.clone());
            mangle(
                if rng.u8(..4) == 0 {
                    &mut stored
                } else {
                    &mut sent
                },
                &mut rng,
            );
            if stored.is_object() {
                let place = json!({"metadata": {"name": "a", "namespace": c.namespace}});
                server.store_raw(path.rsplit('/').next().unwrap(), with(stored, place));
            }
            let (method, suffix, format) = rng
                .choice([
                    ("POST", "?dryRun=All", "application/json"),
                    ("POST", "/a/eviction", "application/json"),
                    ("PUT", "/a", "application/json"),
                    ("PUT", "/a/status", "application/json"),
                    ("PATCH", "/a", MERGE),
                    ("PATCH", "/a", "application/strategic-merge-patch+json"),
                    ("PATCH", "/a?fieldManager=m&force=true", APPLY),
                    ("DELETE", "/a", "application/json"),
                ])
                .unwrap();
            codes.insert(
                c.try_send(
                    method,
                    &format!("{path}{suffix}"),
                    ("content-type", format),
                    sent,
                )
                .await
                .unwrap()
                .code,
            );
        }
        assert!(
            [200, 400, 422].iter().all(|code| codes.contains(code)),
            "{path}: {codes:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn counting_a_misspelt_resource_or_client_fails_the_test() {
    let server = reconcile_testkit::ApiServer::new();
    let unserved = Api::<Deployment>::default_namespaced(server.client());
    unserved.get("a").await.unwrap_err();
    server.clear_requests();
    let count = |on| std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| server.count(on)));
    server.connect("idle");
    assert_eq!(count(Match::all().client("idle")).ok(), Some(0));
    assert_eq!(count(Match::all().client("idol")).ok(), None);
    for (resource, expected) in [
        ("pods/binding", Some(0)),
        ("deployments", Some(0)),
        ("pod", None),
        ("pods/bindings", None),
        ("configmaps/status", None),
        ("leases.coordination.k8s.io", None),
    ] {
        let on = Match::all().resource(resource);
        assert_eq!(count(on).ok(), expected, "{resource}");
    }
}

//! What a cache cannot see is neither missed for ever nor taken for absent.

use k8s_openapi::api::core::v1::{ConfigMap, Event, Secret};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::Api;
use reconcile_core::{Controller, Key, Manager, Watch};
use reconcile_testkit::{
    ControlPlane, Fault, Match, Verb, WatchFault, eventually, fresh_namespace,
};
use serde_json::json;
use tokio::time::sleep;

use crate::ownership::run_parent;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_child_that_came_and_went_while_its_watch_was_down_is_made_again() {
    let secrets = || Match::all().resource("secrets").client("operator");
    // The second time, the reconcile hears of its write only after the relist.
    for reply_is_late in [false, true] {
        let cluster = Cluster::new();
        let (_running, calls) =
            run_parent(cluster.server.connect("operator").client(), "default").await;
        cluster.create("bystander", "1").await;
        sleep(secs(1)).await;
        let stall = cluster.server.stall_watches(secrets());
        let late = reply_is_late.then(|| {
            cluster
                .server
                .inject(secrets().verb(Verb::Patch), Fault::HoldReply)
        });
        calls.take();
        cluster.create("a", "1").await;
        sleep(secs(1)).await;
        cluster
            .secrets
            .delete("a", &Default::default())
            .await
            .unwrap();
        cluster.server.break_watches(secrets(), WatchFault::Expire);
        stall.lift();
        sleep(secs(3)).await;
        late.inspect(|it| it.lift());
        sleep(secs(1)).await;
        assert!(cluster.secrets.get_opt("a").await.unwrap().is_some());
        assert!(!calls.take().contains(&"bystander".to_owned()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_is_forbidden_holds_up_only_its_own_keys() {
    let fault = Fault::Forbidden;
    let cluster = Cluster::new();
    cluster.create("open", "1").await;
    let closed = create(&cluster.namespace("closed").await, &map("closed", "1")).await;
    let refusal = cluster
        .server
        .inject(Match::new(Verb::List, "secrets").namespace("closed"), fault);
    let mut manager = cluster.manager();
    let watch = || Watch::all().namespaces(["closed", "default"]);
    let secrets = manager.informer::<Secret>(watch());
    let (probe, calls) = passive::<ConfigMap>();
    manager.add(
        Controller::new("maps", &manager.informer(watch())).owns(&secrets),
        probe,
    );
    let running = start(manager).await;
    sleep(secs(300)).await;
    assert_eq!(calls.take(), ["open"]);
    assert!(
        running
            .monitor
            .readiness()
            .unwrap_err()
            .contains("secrets in namespace closed")
    );
    assert!(secrets.get(&Key::of(&closed)).is_err() && secrets.owned_by(&closed).is_err());

    refusal.lift();
    sleep(secs(70)).await;
    assert_eq!(calls.take(), ["closed"]);
    assert_eq!(secrets.get(&Key::of(&closed)).unwrap(), None);
}

#[tokio::test]
async fn a_namespace_without_a_role_holds_up_no_other_on_the_real_server() {
    let Some(plane) = ControlPlane::shared().await else {
        return;
    };
    let client = plane.client();
    let (open, closed) = (
        fresh_namespace(&client).await.unwrap(),
        fresh_namespace(&client).await.unwrap(),
    );
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    let role: Role = object(json!({"metadata": {"name": "tenant"}, "rules": rules}));
    let binding: RoleBinding = object(json!({
        "metadata": {"name": "tenant"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "tenant"},
        "subjects": [{"kind": "User", "name": "tenant"}],
    }));
    create(&Api::namespaced(client.clone(), &open), &role).await;
    create(&Api::namespaced(client.clone(), &open), &binding).await;
    create(&Api::namespaced(client, &open), &map("a", "1")).await;
    let mut config = plane.config();
    config.auth_info.impersonate = Some("tenant".into());
    let mut manager = Manager::from_config("tests", config).unwrap();
    let maps = manager.informer::<ConfigMap>(Watch::all().namespaces([closed, open]));
    let (probe, calls) = passive();
    manager.add(Controller::new("maps", &maps), probe);
    let _running = start(manager).await;
    eventually("a reconcile", async || {
        (calls.take() == ["a"]).then_some(())
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn get_says_absent_only_where_it_can_know() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let manager = cluster.manager();
    let informer = |watch| manager.informer::<ConfigMap>(watch);
    let all = informer(Watch::all());
    let blind = [
        (
            informer(Watch::all().namespaces(["kube-system"])),
            "does not watch that namespace",
        ),
        (
            informer(Watch::all().labels(kube::core::Expression::Exists("x".into()))),
            "selectors",
        ),
        (
            informer(Watch::all().fields("metadata.name=b")),
            "selectors",
        ),
    ];
    assert!(
        all.get(&key("a"))
            .unwrap_err()
            .to_string()
            .contains("first list")
    );
    let _running = start(manager).await;
    assert_eq!(all.get(&key("b")).unwrap(), None);
    for (informer, why) in blind {
        let unknown = informer.get(&key("a")).unwrap_err().to_string();
        assert!(
            unknown.contains("ConfigMap default/a") && unknown.contains(why),
            "{unknown}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_quarantined_object_gets_an_event_that_quotes_no_value() {
    let cluster = Cluster::new();
    let broken = |name| json!({"metadata": {"name": name}, "data": {"value": ["private"]}});
    cluster.server.store_raw("configmaps", broken("listed"));
    let manager = cluster.manager();
    manager.informer::<ConfigMap>(Watch::all());
    let _running = start(manager).await;
    cluster.server.store_raw("configmaps", broken("watched"));
    sleep(secs(1)).await;
    let events: Api<Event> = Api::default_namespaced(cluster.client.clone());
    let events = events.list(&Default::default()).await.unwrap().items;
    assert_eq!(events.len(), 2);
    for (event, name) in events.into_iter().zip(["listed", "watched"]) {
        assert_eq!(
            (event.involved_object.name.unwrap(), event.reason.unwrap()),
            (name.into(), "Quarantined".into())
        );
        let message = event.message.unwrap();
        assert!(
            message.contains(".data.value") && !message.contains("private"),
            "{message}"
        );
        assert!(
            event.event_time.is_some(),
            "it was not written through events.k8s.io"
        );
    }
}

//! Declared children are applied where they differ, and pruned.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube::api::{Api, DeleteParams, Patch};
use kube::{Client, ResourceExt};
use reconcile_core::{Children, Manager, Monitor, Watch, adopt_owned, apply_owned, settled};
use reconcile_testkit::eventually;
use serde_json::{Value, json};

use crate::support::*;

struct Family<K> {
    children: Children<ConfigMap, K>,
    owner: ConfigMap,
    client: Client,
    running: Running,
}

fn writes(monitor: &Monitor) -> u64 {
    let metrics = monitor.metrics();
    let lines = metrics
        .lines()
        .filter(|it| it.starts_with("rest_client_requests_total") && !it.contains("GET"));
    lines
        .map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

impl<K: Object<DynamicType = ()> + Send + Sync + 'static> Family<K> {
    async fn new(client: &Client, namespace: &str, owner: &str, watch: Watch) -> Self {
        let owner = create(
            &Api::namespaced(client.clone(), namespace),
            &map(owner, "1"),
        )
        .await;
        let mut manager = Manager::new("tests", client.clone());
        let children = manager.children(watch.namespaces([namespace]));
        let (client, running) = (manager.client(), start(manager).await);
        children.informer().synced().await;
        Self {
            children,
            owner,
            client,
            running,
        }
    }

    async fn try_declare(&self, wanted: &[Value]) -> kube::Result<Vec<Arc<K>>> {
        let wanted: Vec<K> = wanted.iter().cloned().map(object).collect();
        settled(self.children.declare(&self.client, &self.owner, wanted)).await
    }

    /// Returns how many writes that took.
    async fn declare(&self, wanted: &[Value]) -> u64 {
        let before = writes(&self.running.monitor);
        assert_eq!(self.try_declare(wanted).await.unwrap().len(), wanted.len());
        writes(&self.running.monitor) - before
    }

    fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .children
            .informer()
            .keys()
            .iter()
            .map(|it| it.name().to_owned())
            .collect();
        names.sort();
        names
    }
}

fn secret(name: &str, texts: Value) -> Value {
    json!({"metadata": {"name": name}, "stringData": texts})
}

/// Runs on both servers.
pub async fn only_what_differs_is_sent_and_only_what_was_declared_is_pruned(
    client: Client,
    namespace: &str,
) {
    let secrets: Api<Secret> = Api::namespaced(client.clone(), namespace);
    let it = Family::<Secret>::new(&client, namespace, "owner", Watch::all()).await;
    let undeclared: Secret = object(secret("undeclared", json!({})));
    settled(apply_owned(&it.client, "tests", &it.owner, undeclared))
        .await
        .unwrap();
    let (a, b) = (
        secret("a", json!({"x": "1", "y": "1"})),
        secret("b", json!({"x": "1"})),
    );
    let both = [a, b.clone()];
    assert_eq!((it.declare(&both).await, it.declare(&both).await), (2, 0));

    let by_others = async |change| {
        let ours: Api<Secret> = Api::namespaced(it.client.clone(), namespace);
        settled(patch(&ours, "a", change)).await;
    };
    by_others(json!({"stringData": {"theirs": "1"}})).await;
    assert_eq!(it.declare(&both).await, 0);
    by_others(json!({"stringData": {"x": "drifted"}})).await;
    assert_eq!(it.declare(&both).await, 1);

    let fewer = secret("a", json!({"x": "1"}));
    assert_eq!(it.declare(&[fewer.clone(), b]).await, 1);
    assert_eq!(
        json!(secrets.get("a").await.unwrap().data),
        json!({"x": "MQ==", "theirs": "MQ=="})
    );
    assert_eq!(it.declare(&[fewer]).await, 1);
    assert_eq!(it.names(), ["a", "undeclared"]);

    let other = Family {
        children: it
            .children
            .clone()
            .field_manager("other")
            .pruning_undeclared(),
        ..it
    };
    assert_eq!(other.declare(&[]).await, 1);
    assert_eq!(other.names(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn declaring_sends_only_differences_and_prunes() {
    only_what_differs_is_sent_and_only_what_was_declared_is_pruned(
        Cluster::new().client,
        "default",
    )
    .await;
}

/// Runs on both servers.
pub async fn a_child_that_the_server_rewrites_is_applied_once(client: Client, namespace: &str) {
    let it = Family::<Deployment>::new(&client, namespace, "owner", Watch::all()).await;
    let web = |cpu: &str| {
        let container = json!({"name": "main", "image": "web", "args": [], "resources": {"limits": {"cpu": cpu}}});
        let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container], "hostPID": false}});
        [json!({"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template}})]
    };
    for (cpu, expected) in [("0.5", 1), ("0.5", 0), ("0.25", 1), ("0.25", 0)] {
        assert_eq!(it.declare(&web(cpu)).await, expected, "{cpu}");
    }
    let containers = json!({"containers": [{"name": "main", "image": "drifted"}]});
    let (drift, params) = (
        Patch::Strategic(json!({"spec": {"template": {"spec": containers}}})),
        Default::default(),
    );
    let deployments: Api<Deployment> = Api::namespaced(it.client.clone(), namespace);
    settled(deployments.patch("owner", &params, &drift))
        .await
        .unwrap();
    assert_eq!(it.declare(&web("0.25")).await, 1);
}

#[tokio::test(start_paused = true)]
async fn what_a_webhook_adds_to_a_child_is_not_fought_over() {
    let cluster = Cluster::new();
    cluster.server.serve_workloads();
    cluster.server.admit("deployments", |write| {
        let containers = write.object["spec"]["template"]["spec"]["containers"]
            .as_array_mut()
            .unwrap();
        if containers.len() == 1 {
            containers.insert(0, json!({"name": "sidecar", "image": "proxy"}));
        }
        Ok(())
    });
    a_child_that_the_server_rewrites_is_applied_once(cluster.client, "default").await;
}

/// Runs on both servers.
pub async fn a_key_that_is_added_to_a_selector_is_taken_out(client: Client, namespace: &str) {
    let it = Family::<Service>::new(&client, namespace, "owner", Watch::all()).await;
    let wanted = [json!({"spec": {"clusterIP": "None", "selector": {"a": "b"}}})];
    assert_eq!(
        (it.declare(&wanted).await, it.declare(&wanted).await),
        (1, 0)
    );
    let services: Api<Service> = Api::namespaced(it.client.clone(), namespace);
    settled(patch(
        &services,
        "owner",
        json!({"spec": {"selector": {"c": "d"}}}),
    ))
    .await;
    let stored = it.try_declare(&wanted).await.unwrap();
    assert_eq!(json!(stored[0].spec)["selector"], json!({"a": "b"}));
}

#[tokio::test(start_paused = true)]
async fn a_selector_is_compared_whole() {
    a_key_that_is_added_to_a_selector_is_taken_out(Cluster::new().client, "default").await;
}

#[tokio::test(start_paused = true)]
async fn a_child_of_format_version_1_is_marked_only_once_its_fields_have_moved() {
    let cluster = Cluster::new();
    let it = Family::<Secret>::new(&cluster.client, "default", "owner", Watch::all()).await;
    let old: Secret = object(json!({"metadata": {"name": "a"}, "data": {"dropped": "MQ=="}}));
    settled(apply_owned(
        &it.client,
        "tests/ConfigMap/owner",
        &it.owner,
        old,
    ))
    .await
    .unwrap();
    let mut has_refused = false;
    cluster.server.admit("secrets", move |write| {
        let is_the_move = write.object["data"]["dropped"].is_null();
        match is_the_move && !std::mem::replace(&mut has_refused, true) {
            true => Err("not now".into()),
            false => Ok(()),
        }
    });
    let wanted = [secret("a", json!({"kept": "1"}))];
    it.try_declare(&wanted).await.unwrap_err();
    assert_eq!(
        json!(it.try_declare(&wanted).await.unwrap()[0].data),
        json!({"kept": "MQ=="})
    );
}

#[tokio::test(start_paused = true)]
async fn an_object_that_only_names_the_owner_is_not_its_child() {
    let cluster = Cluster::new();
    let it = Family::<Secret>::new(&cluster.client, "default", "owner", Watch::all()).await;
    let theirs = create(&cluster.secrets, &child_of(&it.owner, "a")).await;
    idle().await;
    it.try_declare(&[secret("a", json!({"x": "1"}))])
        .await
        .unwrap_err();
    assert_eq!(cluster.secrets.get("a").await.unwrap(), theirs);
}

#[tokio::test(start_paused = true)]
async fn a_bad_child_is_named_and_then_nothing_is_pruned() {
    let cluster = Cluster::new();
    let it = Family::<Secret>::new(
        &cluster.client,
        "default",
        "owner",
        Watch::all().label_selector("ours"),
    )
    .await;
    let ours = |name: &str| json!({"metadata": {"name": name, "labels": {"ours": ""}}});
    it.declare(&[ours("old")]).await;
    create(&cluster.secrets, &object(secret("theirs", json!({})))).await;
    for (wanted, why, left) in [
        (
            [ours("new"), ours("new")],
            "default/new: it is declared twice",
            &["old"][..],
        ),
        (
            [ours("new"), secret("bare", json!({}))],
            "default/bare: its informer's selector",
            &["old"],
        ),
        (
            [ours("theirs"), ours("new")],
            "default/theirs: one exists that has no controller",
            &["new", "old"],
        ),
    ] {
        let refusal = it.try_declare(&wanted).await.unwrap_err().to_string();
        assert!(refusal.contains(why), "{refusal}");
        assert_eq!(it.names(), left);
    }
    let adopting = Family {
        children: it.children.clone().adopting(),
        ..it
    };
    adopting.declare(&[ours("theirs")]).await;
    assert_eq!(adopting.names(), ["theirs"]);
}

/// Runs on both servers, each with its garbage collector.
pub async fn an_owner_that_is_behind_neither_adopts_nor_prunes_its_orphans(
    client: Client,
    namespace: &str,
) {
    let maps: Api<ConfigMap> = Api::namespaced(client.clone(), namespace);
    let it = Family::<Secret>::new(&client, namespace, "owner", Watch::all()).await;
    it.declare(&[secret("a", json!({}))]).await;
    maps.delete("owner", &DeleteParams::orphan()).await.unwrap();
    eventually("the owner's end", async || {
        maps.get_opt("owner").await.unwrap().is_none().then_some(())
    })
    .await;

    let child: Secret = object(secret("a", json!({})));
    let refusal = adopt_owned(&client, "tests", &it.owner, child)
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("the owner is gone"),
        "{refusal}"
    );
    // It gets a 409 if its cache is behind too.
    let _ = it.try_declare(&[]).await;
    let secrets: Api<Secret> = Api::namespaced(client, namespace);
    assert_eq!(secrets.get("a").await.unwrap().owner_references(), []);
}

#[tokio::test(start_paused = true)]
async fn orphans_are_safe_from_caches_that_are_behind() {
    let cluster = Cluster::new();
    cluster
        .server
        .lag_watches(reconcile_testkit::Match::all(), secs(5));
    an_owner_that_is_behind_neither_adopts_nor_prunes_its_orphans(cluster.client, "default").await;
}

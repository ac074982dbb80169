//! `apply_owned` takes and loses no one's objects.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, DeleteParams, Patch, PatchParams};
use kube::{Client, CustomResourceExt, ResourceExt};
use reconcile_core::{Action, Controller, Manager, Watch, apply_owned};
use reconcile_testkit::{Match, eventually, install_crd};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::*;

/// Gives each ConfigMap that has a `value` a Secret of its name.
pub async fn run_parent(client: Client, namespace: &str) -> (Running, Calls) {
    let mut manager = Manager::new("tests", client);
    let watch = || Watch::all().namespaces([namespace]);
    let controller = Controller::new("maps", &manager.informer::<ConfigMap>(watch()));
    let controller = controller.owns(&manager.informer::<Secret>(watch()));
    let (probe, calls) = probe(async |call: Call<ConfigMap>| {
        apply_owned(&call.client, "tests", &*call.object, Secret::default()).await?;
        Ok(Action::done())
    });
    manager.add(controller, probe);
    (start(manager).await, calls)
}

async fn until_count<K: Object>(api: &Api<K>, count: usize) -> Vec<K> {
    let all = async || {
        Some(api.list(&Default::default()).await.unwrap().items).filter(|it| it.len() == count)
    };
    eventually(&format!("{count} objects"), all).await
}

/// Runs on both servers, each with its garbage collector.
pub async fn deleting_owners_spares_orphans_and_ends_in_the_foreground(
    client: Client,
    namespace: &str,
) {
    let maps: Api<ConfigMap> = Api::namespaced(client.clone(), namespace);
    let secrets: Api<Secret> = Api::namespaced(client.clone(), namespace);
    let _running = run_parent(client, namespace).await;
    for number in 0..25 {
        create(&maps, &map(&format!("m{number}"), "1")).await;
    }
    until_count(&secrets, 25).await;
    for number in 0..25 {
        let how = if number < 20 {
            DeleteParams::orphan()
        } else {
            DeleteParams::foreground()
        };
        maps.delete(&format!("m{number}"), &how).await.unwrap();
    }
    until_count(&maps, 0).await;
    sleep(secs(1)).await;
    let left = secrets.list(&Default::default()).await.unwrap().items;
    assert_eq!(left.len(), 20);
    assert!(left.iter().all(|it| it.owner_references().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn an_orphaned_child_survives_its_owner() {
    deleting_owners_spares_orphans_and_ends_in_the_foreground(Cluster::new().client, "default")
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_orphaned_child_survives_a_reconciler_that_has_not_heard_of_the_deletion() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let (_running, calls) =
        run_parent(cluster.server.connect("operator").client(), "default").await;
    sleep(secs(1)).await;
    calls.take();
    cluster
        .server
        .stall_watches(Match::all().resource("configmaps"));
    cluster
        .maps
        .delete("a", &DeleteParams::orphan())
        .await
        .unwrap();
    sleep(secs(5)).await;
    assert!(calls.take().contains(&"a".to_owned()));
    assert_eq!(
        cluster.secrets.get("a").await.unwrap().owner_references(),
        []
    );
}

/// Runs on both servers.
pub async fn only_the_owners_own_objects_are_written(client: Client, namespace: &str) {
    install_crd(&client, &Widget::crd()).await.unwrap();
    let widgets: Api<Widget> = Api::namespaced(client.clone(), namespace);
    let maps: Api<ConfigMap> = Api::namespaced(client.clone(), namespace);
    let widget = create(&widgets, &Widget::new("w", WidgetSpec::default())).await;
    let controller = |api_version: &str, name: &str| json!([{"apiVersion": api_version, "kind": "Widget", "name": name, "uid": "other", "controller": true}]);
    for (name, owners, why) in [
        ("free", Value::Null, "has no controller"),
        (
            "namesake",
            controller("other.example/v1", "w"),
            "Widget w of other.example/v1 controls",
        ),
        (
            "rival",
            controller("example.com/v1", "r"),
            "Widget r of example.com/v1 controls",
        ),
    ] {
        let theirs = json!({"metadata": {"name": name, "ownerReferences": owners}, "data": {"value": "theirs"}});
        let theirs = create(&maps, &object(theirs)).await;
        let refusal = apply_owned(&client, "tests", &widget, map(name, "ours"))
            .await
            .unwrap_err();
        assert!(refusal.to_string().contains(why), "{refusal}");
        assert_eq!(maps.get(name).await.unwrap(), theirs);
    }

    let inherited = json!({"metadata": {"name": "inherited", "ownerReferences": controller("example.com/v0", "w")}});
    create(&maps, &object(inherited)).await;
    let child = apply_owned(&client, "tests", &widget, map("inherited", "ours"))
        .await
        .unwrap();
    let owners = child.owner_references().iter();
    let owners: Vec<_> = owners
        .map(|it| (Some(it.uid.clone()), it.block_owner_deletion))
        .collect();
    assert_eq!(owners, [(widget.uid(), Some(true))]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_not_the_owners_is_refused() {
    let cluster = Cluster::new();
    cluster.server.set_garbage_collection(false);
    only_the_owners_own_objects_are_written(cluster.client, "default").await;
}

/// Runs on both servers.
pub async fn fields_of_format_version_1_and_of_a_ported_program_can_be_dropped(
    client: Client,
    namespace: &str,
) {
    let maps: Api<ConfigMap> = Api::namespaced(client.clone(), namespace);
    let owner = create(&maps, &map("owner", "1")).await;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid(), "controller": true});
    for (name, former) in [("released", "tests/ConfigMap/owner"), ("ported", "tests")] {
        let child = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "ownerReferences": [reference]},
            "data": {"value": "1", "dropped": "1"},
        });
        maps.patch(name, &PatchParams::apply(former), &Patch::Apply(child))
            .await
            .unwrap();
        let child = apply_owned(&client, "tests", &owner, map(name, "1"))
            .await
            .unwrap();
        assert_eq!(json!(child.data), json!({"value": "1"}), "{name}");
        let managers = child
            .managed_fields()
            .iter()
            .map(|it| it.manager.as_deref());
        assert_eq!(Vec::from_iter(managers), [Some("tests")]);
        assert_eq!(child.owner_references().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn no_field_is_stranded_under_a_former_manager() {
    fields_of_format_version_1_and_of_a_ported_program_can_be_dropped(
        Cluster::new().client,
        "default",
    )
    .await;
}

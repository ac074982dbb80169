//! Informers and controllers that start and stop while the manager runs.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, CustomResourceExt};
use reconcile_core::{Action, Controller, Election, Handle, Manager, RunError, Watch};
use reconcile_testkit::{Fault, Match, eventually};
use tokio::time::sleep;

use crate::support::*;

async fn tenant(handle: &Handle, name: &str, probe: Probe<ConfigMap>) -> Running {
    let mut tenant = handle.submanager();
    let maps = tenant.informer::<ConfigMap>(Watch::all());
    tenant.add(Controller::new(name, &maps), probe);
    start(tenant).await
}

fn slow() -> (Probe<ConfigMap>, Calls) {
    probe(async |call: Call<ConfigMap>| {
        sleep(secs(20)).await;
        create(
            &Api::default_namespaced(call.client),
            &child_of(&*call.object, "done"),
        )
        .await;
        Ok(Action::done())
    })
}

/// Runs on both servers.
pub async fn a_controller_starts_for_a_definition_that_is_installed_later(
    client: Client,
    namespace: &str,
) {
    let manager = Manager::new("tests", client.clone());
    let handle = manager.handle();
    let _running = start(manager).await;
    let mut late = handle.submanager();
    let mut definition = Widget::crd();
    definition.spec.group = format!("{namespace}.example.com");
    definition.metadata.name = Some(format!("widgets.{}", definition.spec.group));
    let kind = kube::core::GroupVersionKind::gvk(&definition.spec.group, "v1", "Widget");
    let api = kube::core::ApiResource::from_gvk(&kind);
    late.install(definition);
    let widgets = late.dynamic(
        api.clone(),
        kube::discovery::Scope::Namespaced,
        Watch::all(),
    );
    let (probe, calls) = passive();
    late.add(Controller::new("widgets", &widgets), probe);
    let mut late = start(late).await;
    widgets.synced().await;
    let widget =
        kube::core::DynamicObject::new("w", &api).data(serde_json::json!({"spec": {"size": 1}}));
    create(&Api::namespaced_with(client, namespace, &api), &widget).await;
    eventually("a reconcile", async || {
        (calls.take() == ["w"]).then_some(())
    })
    .await;
    late.stop().await.unwrap();
    assert!(
        widgets
            .get(&key("other"))
            .unwrap_err()
            .to_string()
            .contains("has stopped")
    );
}

#[tokio::test(start_paused = true)]
async fn a_submanager_installs_a_definition_and_reconciles_it() {
    a_controller_starts_for_a_definition_that_is_installed_later(Cluster::new().client, "default")
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_informer_is_shared_and_stops_with_its_last_user() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let manager = cluster.manager();
    let handle = manager.handle();
    let top = start(manager).await;
    let watches = || {
        cluster
            .server
            .open_watches(Match::all().resource("configmaps"))
    };
    for _ in 0..2 {
        let ((one, first), (two, second)) = (passive(), passive());
        let (mut one, two) = (
            tenant(&handle, "one", one).await,
            tenant(&handle, "two", two).await,
        );
        assert_eq!(
            (first.take(), second.take(), watches()),
            (vec!["a".into()], vec!["a".into()], 1)
        );
        let twin = tenant(&handle, "two", passive().0).await.ended().await;
        assert!(twin.unwrap_err().to_string().contains("added twice"));

        one.stop().await.unwrap();
        cluster.set("a", &fastrand::u64(..).to_string()).await;
        idle().await;
        assert_eq!((first.take().len(), second.take().len()), (0, 1));
        drop(two);
        idle().await;
        assert_eq!(watches(), 0);
        assert!(!top.monitor.metrics().contains("controller=\""));
    }
}

#[tokio::test(start_paused = true)]
async fn a_submanager_works_only_on_the_leader_and_ends_before_the_lease_is_released() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let replica = async |name, probe| {
        let mut manager = Manager::new("tests", cluster.server.connect(name).client());
        manager.elect(Election::new("default", "lease"));
        let handle = manager.handle();
        (start(manager).await, tenant(&handle, "maps", probe).await)
    };
    let ((busy, first), (idle, second)) = (slow(), passive());
    let (mut leader, mut tenant) = replica("first", busy).await;
    let _standby = replica("second", idle).await;
    sleep(secs(1)).await;
    let stopping = async {
        sleep(secs(18)).await;
        assert_eq!((first.take(), second.take()), (vec!["a".into()], vec![]));
    };
    let (stopped, ()) = tokio::join!(leader.stop(), stopping);
    stopped.and(tenant.ended().await).unwrap();
    cluster.secrets.get("done").await.unwrap();
    sleep(secs(5)).await;
    assert_eq!(second.take(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_submanagers_work_is_dropped_with_its_manager() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let manager = cluster.manager();
    let handle = manager.handle();
    let top = start(manager).await;
    let mut tenant = tenant(&handle, "maps", slow().0).await;
    drop(top);
    tenant.ended().await.unwrap();
    sleep(secs(60)).await;
    assert_eq!(cluster.secrets.get_opt("done").await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_submanager_that_fails_or_stops_holds_up_no_one() {
    for fails in [true, false] {
        let cluster = Cluster::new();
        let mut manager = cluster.manager();
        let (probe, calls) = probe(async |call: Call<ConfigMap>| {
            let child = child_of(&*call.object, value(&call.object));
            create(&Api::default_namespaced(call.client), &child).await;
            Ok(Action::done())
        });
        manager.add(
            Controller::new("maps", &manager.informer(Watch::all())),
            probe,
        );
        let sub = manager.handle().submanager();
        sub.informer::<Secret>(Watch::all());
        let secrets = Match::all().resource("secrets");
        match fails {
            true => cluster.server.inject(
                secrets.verb(reconcile_testkit::Verb::List),
                Fault::Forbidden,
            ),
            false => cluster.server.stall_watches(secrets),
        };
        let (top, mut sub) = (start(manager).await, start(sub).await);
        cluster.create("a", "first").await;
        idle().await;
        cluster.set("a", "second").await;
        if !fails {
            sub.stop().await.unwrap();
        }
        sleep(secs(1)).await;
        assert_eq!(calls.take(), ["a", "a"]);
        top.monitor.readiness().unwrap();
        assert_eq!(top.monitor.informers().is_err(), fails);
        if fails {
            assert!(matches!(sub.ended().await, Err(RunError::NotSynced { .. })));
        }
        top.monitor.informers().unwrap();
    }
}

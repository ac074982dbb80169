//! Each kind of write is waited for until its event comes, and no longer, on both servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use futures::{FutureExt, StreamExt};
use http_body_util::{BodyStream, StreamBody};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Api, DeleteParams, EvictParams, PostParams};
use kube::core::Expression;
use kube::{Client, CustomResourceExt};
use reconcile_core::{Key, Manager, Watch, set_status, settled};
use reconcile_testkit::{eventually, install_crd};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tower::BoxError;

use crate::support::*;

/// Stands between a manager and any server.
#[derive(Default)]
struct Meddler {
    holding_events: watch::Sender<bool>,
    lose_next_reply: AtomicBool,
    /// Lists of whole objects, which after the first mean that a barrier timed out.
    lists: AtomicUsize,
}

impl Meddler {
    fn wrap(self: &Arc<Self>, inner: Client, namespace: &str) -> Client {
        let this = self.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let (this, inner) = (this.clone(), inner.clone());
            async move {
                let query = request.uri().query().unwrap_or_default();
                let is_watch = query.contains("watch=true");
                let is_list =
                    query.contains("limit=") && request.headers()["accept"] == "application/json";
                this.lists.fetch_add(is_list.into(), SeqCst);
                let is_write = request.method() != "GET";
                let response = inner.send(request).await?;
                if is_write && this.lose_next_reply.swap(false, SeqCst) {
                    return Err(BoxError::from("the reply was lost"));
                }
                let hold = move |frame| {
                    let mut holding = this.holding_events.subscribe();
                    async move {
                        let _ = holding.wait_for(|holding| !(is_watch && *holding)).await;
                        frame
                    }
                };
                Ok(response.map(|body| StreamBody::new(BodyStream::new(body).then(hold))))
            }
        });
        Client::new(service, namespace)
    }

    /// `write` settles only after its event has been let through.
    async fn waits<T>(&self, what: &str, write: impl Future<Output = T>) -> T {
        self.holding_events.send_replace(true);
        let written = Notify::new();
        let mut settling = Box::pin(settled(write.inspect(|_| written.notify_one())));
        let early = async {
            written.notified().await;
            tokio::time::sleep(millis(50)).await;
        };
        tokio::select! {
            _ = &mut settling => panic!("{what} did not wait for its event"),
            () = early => {}
        }
        self.holding_events.send_replace(false);
        settling.await
    }

    /// `write` settles although no event gets through.
    async fn passes<T>(&self, what: &str, write: impl Future<Output = T>) -> T {
        self.holding_events.send_replace(true);
        let lists = self.lists.load(SeqCst);
        let output = timeout(secs(120), settled(write)).await.unwrap();
        assert_eq!(self.lists.load(SeqCst), lists, "{what} waited for an event");
        self.holding_events.send_replace(false);
        output
    }
}

pub async fn every_kind_of_write_settles_by_its_event(server: Client, namespace: &str) {
    install_crd(&server, &Widget::crd()).await.unwrap();
    let meddler = Arc::new(Meddler::default());
    let manager = Manager::new("tests", meddler.wrap(server, namespace));
    let watch = || Watch::all().namespaces([namespace]);
    let maps =
        manager.informer::<ConfigMap>(watch().labels(Expression::DoesNotExist("hidden".into())));
    let pods = manager.informer::<Pod>(watch().fields("metadata.name!=hidden"));
    let widgets = manager.informer::<Widget>(watch());
    let client = manager.client();
    let running = start(manager).await;
    eventually("the lists", async || running.monitor.readiness().ok()).await;
    let lists = meddler.lists.load(SeqCst);
    let key = |name| Key::new(namespace, name);
    let (post, delete) = (PostParams::default(), DeleteParams::default());

    let api: Api<ConfigMap> = Api::default_namespaced(client.clone());
    let cached = |name| maps.get_selected(&key(name)).unwrap();
    let edit = |name, change: Value| patch(&api, name, change);
    meddler
        .waits("a create", create(&api, &map("a", "1")))
        .await;
    meddler
        .waits("a patch", edit("a", json!({"data": {"value": "2"}})))
        .await;
    let mut current = (*cached("a").unwrap()).clone();
    assert_eq!(value(&current), "2");
    current.data = map("a", "3").data;
    meddler
        .waits("an update", api.replace("a", &post, &current))
        .await
        .unwrap();
    meddler
        .passes("a no-op", edit("a", json!({"data": {"value": "3"}})))
        .await;
    meddler
        .passes("a conflict", api.replace("a", &post, &current))
        .await
        .unwrap_err();
    let dry = PostParams {
        dry_run: true,
        ..Default::default()
    };
    meddler
        .passes("a dry create", api.create(&dry, &map("dry", "1")))
        .await
        .unwrap();
    meddler
        .passes("a dry delete", api.delete("a", &delete.clone().dry_run()))
        .await
        .unwrap();
    meddler
        .waits(
            "leaving the selector",
            edit("a", json!({"metadata": {"labels": {"hidden": "1"}}})),
        )
        .await;
    meddler
        .passes(
            "a write outside it",
            edit("a", json!({"data": {"value": "4"}})),
        )
        .await;
    meddler
        .waits(
            "entering it",
            edit("a", json!({"metadata": {"labels": null}})),
        )
        .await;
    meddler
        .waits("a delete", api.delete("a", &delete))
        .await
        .unwrap();
    assert!(cached("a").is_none());

    let brief = async {
        create(&api, &map("brief", "1")).await;
        api.delete("brief", &delete).await.unwrap();
    };
    meddler.waits("a create and a delete", brief).await;
    assert!(cached("brief").is_none());
    settled(create(&api, &map("kept", "1"))).await;
    settled(edit(
        "kept",
        json!({"metadata": {"finalizers": ["example.com/keep"]}}),
    ))
    .await;
    meddler
        .waits("a delete that lingers", api.delete("kept", &delete))
        .await
        .unwrap();
    assert!(
        cached("kept")
            .unwrap()
            .metadata
            .deletion_timestamp
            .is_some()
    );
    meddler
        .waits(
            "the last finalizer",
            edit("kept", json!({"metadata": {"finalizers": null}})),
        )
        .await;
    assert!(cached("kept").is_none());

    meddler.lose_next_reply.store(true, SeqCst);
    meddler
        .waits("a lost create", api.create(&post, &map("lost", "1")))
        .await
        .unwrap_err();
    assert!(cached("lost").is_some());
    meddler.lose_next_reply.store(true, SeqCst);
    meddler
        .waits("a lost delete", api.delete("lost", &delete))
        .await
        .unwrap_err();
    assert!(cached("lost").is_none());
    settled(create(&api, &map("many", "1"))).await;
    let everything = Default::default();
    meddler
        .waits(
            "deleting a collection",
            api.delete_collection(&delete, &everything),
        )
        .await
        .unwrap();
    assert!(maps.list().is_empty());

    let api: Api<Widget> = Api::default_namespaced(client.clone());
    let widget = meddler
        .waits(
            "a custom create",
            create(&api, &Widget::new("w", WidgetSpec::default())),
        )
        .await;
    meddler
        .waits(
            "a status",
            set_status(&client, &widget, &WidgetStatus::default()),
        )
        .await
        .unwrap();
    assert!(widgets.list()[0].status.is_some());
    meddler
        .waits("a custom delete", api.delete("w", &delete))
        .await
        .unwrap();
    assert!(widgets.list().is_empty());

    let api: Api<Pod> = Api::default_namespaced(client.clone());
    let cached = |name| pods.get_selected(&key(name)).unwrap();
    let bind = async |name: &str| {
        let binding = json!({"metadata": {"name": name}, "target": {"kind": "Node", "name": "n1"}});
        let bound = api.create_subresource::<_, Value>("binding", name, &post, &binding);
        bound.await.unwrap();
    };
    meddler
        .passes("a pod outside the selector", create(&api, &pod("hidden")))
        .await;
    for name in ["evicted", "deleted", "unbound"] {
        settled(create(&api, &pod(name))).await;
    }
    meddler.waits("a binding", bind("evicted")).await;
    assert!(
        cached("evicted")
            .unwrap()
            .spec
            .as_ref()
            .unwrap()
            .node_name
            .is_some()
    );
    let dry = EvictParams {
        delete_options: Some(delete.clone().dry_run()),
        ..Default::default()
    };
    meddler
        .passes("a dry eviction", api.evict("evicted", &dry))
        .await
        .unwrap();
    meddler
        .waits("an eviction", api.evict("evicted", &EvictParams::default()))
        .await
        .unwrap();
    assert!(
        cached("evicted")
            .unwrap()
            .metadata
            .deletion_timestamp
            .is_some()
    );
    settled(bind("deleted")).await;
    meddler
        .waits("a graceful delete", api.delete("deleted", &delete))
        .await
        .unwrap();
    assert!(
        cached("deleted")
            .unwrap()
            .metadata
            .deletion_timestamp
            .is_some()
    );
    meddler
        .waits(
            "a forced delete",
            api.delete("deleted", &delete.clone().grace_period(0)),
        )
        .await
        .unwrap();
    meddler
        .waits("an unbound pod's delete", api.delete("unbound", &delete))
        .await
        .unwrap();
    assert!(cached("deleted").is_none() && cached("unbound").is_none());

    assert_eq!(meddler.lists.load(SeqCst), lists, "some barrier timed out");
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_write_is_waited_for_exactly() {
    every_kind_of_write_settles_by_its_event(Cluster::new().client, "default").await;
}

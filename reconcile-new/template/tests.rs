//! One object's life, under seeds of faults and on a real API server.

use std::future::pending;
use std::io::Write;
use std::process::Stdio;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::{Api, Patch};
use reconcile_core::webhooks::{Endpoint, Webhooks};
use reconcile_core::{Manager, conditions};
use reconcile_testkit::{ApiServer, Chaos, ControlPlane, WebhookService};
use reconcile_testkit::{eventually, for_each_seed};
use serde_json::json;

use crate::api::__Kind__;
use crate::{NAME, NAMESPACE, set_up};

async fn start(mut manager: Manager, hooks: Webhooks) -> Endpoint {
    let endpoint = set_up(&mut manager, hooks);
    let monitor = manager.monitor();
    tokio::spawn(async { manager.run_until(pending()).await.unwrap() });
    eventually("readiness", async || monitor.readiness().ok()).await;
    endpoint
}

async fn an_objects_life(client: Client) {
    let objects: Api<__Kind__> = Api::default_namespaced(client.clone());
    let maps: Api<ConfigMap> = Api::default_namespaced(client);
    let object = __Kind__::new("first", Default::default());
    objects.create(&Default::default(), &object).await.unwrap();
    let is_ready = async || {
        let status = objects.get("first").await.ok()?.status?;
        conditions::is_true(&status.conditions, "Ready").then_some(())
    };
    eventually("the Ready condition", is_ready).await;
    let data = maps.get("first").await.unwrap().data.unwrap();
    assert_eq!(data["message"], "first");

    let empty = Patch::Merge(json!({"spec": {"message": ""}}));
    let refusal = objects.patch("first", &Default::default(), &empty).await;
    assert!(refusal.unwrap_err().to_string().contains("is empty"));
}

#[test]
fn it_converges_under_faults() {
    for_each_seed(20, async |seed| {
        let server = ApiServer::new();
        server.store_raw("namespaces", json!({"metadata": {"name": NAMESPACE}}));
        let operator = server.connect("operator");
        operator.chaos(Chaos::new(seed).rate(0.03));
        let hooks = Webhooks::behind_service(NAMESPACE, NAME, "127.0.0.1:0");
        server.add_webhook_server(start(Manager::new(NAME, operator.client()), hooks).await);
        an_objects_life(server.client()).await;
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn it_works_on_a_real_api_server_under_its_own_role() {
    let Some(plane) = ControlPlane::builder().start_for_test().await else {
        return;
    };
    let apply = |yaml: &str| {
        let mut kubectl = plane.kubectl();
        kubectl.args(["apply", "-f", "-"]).stdin(Stdio::piped());
        let mut kubectl = kubectl.spawn().unwrap();
        write!(kubectl.stdin.take().unwrap(), "{yaml}").unwrap();
        assert!(kubectl.wait().unwrap().success());
    };
    // No pod runs here, so the operator runs in the test and the server reaches it on loopback.
    let service = WebhookService::start().await.unwrap();
    let hooks = || Webhooks::at_url(NAMESPACE, &service.url(), "127.0.0.1:0");
    let mut offline = Manager::offline(NAME);
    set_up(&mut offline, hooks());
    apply(include_str!("../deploy/operator.yaml"));
    apply(&offline.manifests(NAMESPACE).to_string());

    let mut config = plane.config();
    config.auth_info.impersonate = Some(format!("system:serviceaccount:{NAMESPACE}:{NAME}"));
    let endpoint = start(Manager::from_config(NAME, config).unwrap(), hooks()).await;
    service.add(endpoint.address().await.unwrap());
    an_objects_life(plane.client()).await;
    apply(include_str!("../deploy/sample.yaml"));
}

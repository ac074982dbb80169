//! Webhooks, as both servers call them, and their certificates.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, PostParams};
use kube::core::Expression;
use kube::{Client, ResourceExt};
use reconcile_core::webhooks::{Endpoint, Hook, Operation, Review, Webhooks};
use reconcile_core::{Manager, Result};
use reconcile_testkit::{
    ControlPlane, Fault, Match, Verb, WebhookService, eventually, fresh_namespace,
};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

/// A ConfigMap as a program that knows nothing of `binaryData` sees it.
#[derive(Clone, serde::Serialize, serde::Deserialize, kube::Resource)]
#[resource(inherit = ConfigMap)]
struct Older {
    metadata: kube::core::ObjectMeta,
    data: std::collections::BTreeMap<String, String>,
}

async fn stamp(review: Review<Older>) -> Result<Older> {
    let mut map = review.object;
    map.data.insert(
        "stamp".into(),
        format!(
            "{:?} in {}",
            review.operation,
            map.metadata.namespace.is_some()
        ),
    );
    Ok(map)
}

async fn check(review: Review<ConfigMap>) -> Result<()> {
    match (
        review.operation,
        value(&review.object),
        review.old.as_ref().map(value),
    ) {
        (_, "panic", _) => panic!("private"),
        (_, "dry", _) if review.dry_run => Err("only a dry run".into()),
        (Operation::Delete, "precious", _) => Err("keep it".into()),
        (_, _, Some("frozen")) => Err("it is frozen".into()),
        _ => Ok(()),
    }
}

fn with_hooks(webhooks: Webhooks, namespace: &str) -> Webhooks {
    let only_here = || Expression::Equal("kubernetes.io/metadata.name".into(), namespace.into());
    let every = [Operation::Create, Operation::Update, Operation::Delete];
    let stamping = Hook::mutating(stamp).objects(Expression::Exists("stamp".into()));
    webhooks
        .hook(stamping.namespaces(only_here()))
        .hook(Hook::validating(check).on(every).namespaces(only_here()))
}

async fn serve(client: Client, webhooks: Webhooks) -> (Running, Endpoint) {
    let mut manager = Manager::new("tests", client);
    let endpoint = manager.webhooks(webhooks);
    assert!(manager.monitor().readiness().is_err());
    let running = start(manager).await;
    eventually("readiness", async || running.monitor.readiness().ok()).await;
    (running, endpoint)
}

async fn hooks_change_and_refuse_writes(client: Client, namespace: &str) {
    let maps: Api<ConfigMap> = Api::namespaced(client, namespace);
    fn refused<T: std::fmt::Debug>(answer: kube::Result<T>, why: &str) {
        let Err(kube::Error::Api(status)) = &answer else {
            panic!("{answer:?}")
        };
        let is_it = status.code == 403
            && status.message.contains(why)
            && !status.message.contains("private");
        assert!(
            is_it && status.message.contains("validate.configmaps.v1"),
            "{status:?}"
        );
    }
    let labelled = json!({"generateName": "a-", "labels": {"stamp": ""}});
    let rich =
        json!({"metadata": labelled, "data": {"value": "1"}, "binaryData": {"unknown": "MQ=="}});
    let stored = create(&maps, &object(rich)).await;
    assert_eq!(stored.data.as_ref().unwrap()["stamp"], "Create in true");
    assert_eq!(json!(stored.binary_data), json!({"unknown": "MQ=="}));
    let edited = patch(&maps, &stored.name_any(), json!({"data": {"value": "2"}})).await;
    assert_eq!(edited.data.unwrap()["stamp"], "Update in true");
    let undecodable = maps
        .create(
            &PostParams::default(),
            &object(json!({"metadata": labelled})),
        )
        .await;
    assert!(
        undecodable
            .unwrap_err()
            .to_string()
            .contains("missing field `data`")
    );

    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    refused(
        maps.create(&dry_run, &map("dry", "dry")).await,
        "only a dry run",
    );
    refused(
        maps.create(&PostParams::default(), &map("panic", "panic"))
            .await,
        "panicked",
    );
    assert_eq!(
        create(&maps, &map("precious", "precious"))
            .await
            .data
            .unwrap()
            .len(),
        1
    );
    refused(
        maps.delete("precious", &Default::default()).await,
        "keep it",
    );

    let mut frozen = map("frozen", "frozen");
    frozen.finalizers_mut().push("example.com/ours".into());
    let frozen = create(&maps, &frozen).await;
    refused(
        maps.replace("frozen", &PostParams::default(), &frozen)
            .await,
        "it is frozen",
    );
    maps.delete("frozen", &Default::default()).await.unwrap();
    patch(&maps, "frozen", json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(maps.get_opt("frozen").await.unwrap(), None);
}

fn in_process() -> Webhooks {
    Webhooks::behind_service("default", "hooks", "127.0.0.1:0")
}

#[tokio::test(start_paused = true)]
async fn the_in_process_server_calls_them_until_their_manager_has_ended() {
    let cluster = Cluster::new();
    let (mut running, endpoint) =
        serve(cluster.client.clone(), with_hooks(in_process(), "default")).await;
    cluster.server.add_webhook_server(endpoint);
    hooks_change_and_refuse_writes(cluster.client.clone(), "default").await;
    let calls = r#"controller_runtime_webhook_requests_total{webhook="/mutate.configmaps.v1",code="200"} 3"#;
    assert_metric(&running.monitor, calls);

    let while_draining = async {
        sleep(secs(4)).await;
        cluster.create("late", "1").await;
    };
    tokio::join!(running.stop(), while_draining).0.unwrap();
    idle().await;
    let unanswered = cluster
        .maps
        .create(&Default::default(), &map("later", "1"))
        .await;
    assert!(
        unanswered
            .unwrap_err()
            .to_string()
            .contains("failed calling webhook")
    );
}

#[tokio::test]
async fn the_real_server_calls_them_with_a_certificate_from_files() {
    let Some(plane) = ControlPlane::shared().await else {
        return;
    };
    let namespace = fresh_namespace(&plane.client()).await.unwrap();
    let (service, folder) = (
        WebhookService::start().await.unwrap(),
        tempfile::tempdir().unwrap(),
    );
    issue_as_cert_manager(folder.path());
    let webhooks = Webhooks::at_url(&namespace, &service.url(), "127.0.0.1:0")
        .certificate_files(folder.path());
    let (_running, endpoint) = serve(plane.client(), with_hooks(webhooks, &namespace)).await;
    service.add(endpoint.address().await.unwrap());
    hooks_change_and_refuse_writes(plane.client(), &namespace).await;

    // A newer replica registers a further hook, and is not yet behind the Service.
    let here = Expression::Equal("kubernetes.io/metadata.name".into(), namespace.clone());
    let further = Hook::validating(async |_: Review<Secret>| Err("no".into())).namespaces(here);
    let newer = Webhooks::at_url(&namespace, &service.url(), "127.0.0.1:0")
        .certificate_files(folder.path());
    let _newer = serve(plane.client(), newer.hook(further)).await;
    sleep(secs(1)).await;
    let secret: Secret = object(json!({"metadata": {"name": "a"}}));
    create(&Api::namespaced(plane.client(), &namespace), &secret).await;
}

/// Writes a new authority's certificate, and one that it has signed. Returns the first.
fn issue_as_cert_manager(folder: &std::path::Path) -> String {
    let mut authority = rcgen::CertificateParams::default();
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "authority");
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let (leaf, key) = (
        rcgen::CertificateParams::new(["127.0.0.1".into()]),
        rcgen::KeyPair::generate().unwrap(),
    );
    let leaf = leaf.unwrap().signed_by(&key, &authority).unwrap();
    for (name, text) in [
        ("ca.crt", authority.pem()),
        ("tls.crt", leaf.pem()),
        ("tls.key", key.serialize_pem()),
    ] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    authority.pem()
}

async fn configuration(cluster: &Cluster) -> ValidatingWebhookConfiguration {
    Api::all(cluster.client.clone())
        .get("tests.default")
        .await
        .unwrap()
}

async fn bundle(cluster: &Cluster) -> String {
    let webhook = configuration(cluster).await.webhooks.unwrap().remove(0);
    String::from_utf8(webhook.client_config.ca_bundle.unwrap().0).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_new_authority_in_the_files_is_trusted_beside_the_last() {
    let (cluster, folder) = (Cluster::new(), tempfile::tempdir().unwrap());
    let first = issue_as_cert_manager(folder.path());
    let _running = serve(
        cluster.client.clone(),
        in_process()
            .validate(check)
            .certificate_files(folder.path()),
    )
    .await;
    assert_eq!(bundle(&cluster).await, first);
    let second = issue_as_cert_manager(folder.path());
    sleep(secs(11)).await;
    assert_eq!(bundle(&cluster).await, second + &first);
    assert_eq!(cluster.server.count(Match::all().resource("secrets")), 0);
}

#[tokio::test(start_paused = true)]
async fn replicas_agree_on_each_certificate_even_when_one_is_slow() {
    let cluster = Cluster::new();
    let replica = |name| {
        serve(
            cluster.server.connect(name).client(),
            in_process().validate(check),
        )
    };
    let _replicas = tokio::join!(replica("quick"), replica("slow"));
    let slow_reads = Match::all().verb(Verb::Get).client("slow");
    cluster.server.inject(slow_reads, Fault::Delay(secs(7)));
    let certificate = async || {
        let mut data = cluster
            .secrets
            .get("tests-webhook-tls")
            .await
            .unwrap()
            .data
            .unwrap();
        String::from_utf8(data.remove("tls.crt").unwrap().0).unwrap()
    };
    let mut last = certificate().await;
    assert_eq!(bundle(&cluster).await, last);
    for _ in 0..5 {
        cluster
            .secrets
            .delete("tests-webhook-tls", &Default::default())
            .await
            .unwrap();
        sleep(secs(103)).await;
        let newest = certificate().await;
        assert_eq!(bundle(&cluster).await, format!("{newest}{last}"));
        last = newest;
    }
    cluster.server.clear_requests();
    sleep(secs(100)).await;
    assert_eq!(cluster.server.count(Match::writes()), 0);
}

#[tokio::test(start_paused = true)]
async fn a_configuration_spares_the_programs_own_namespace_and_comes_back_if_deleted() {
    let cluster = Cluster::new();
    let _running = serve(cluster.client.clone(), in_process().validate(check)).await;
    let before = configuration(&cluster).await.webhooks;
    // No server has been added, so only a namespace that is left out can be written to.
    cluster.create("own", "1").await;
    assert!(
        cluster
            .namespace("other")
            .await
            .create(&Default::default(), &map("a", "1"))
            .await
            .is_err()
    );
    let configurations: Api<ValidatingWebhookConfiguration> = Api::all(cluster.client.clone());
    configurations
        .delete("tests.default", &Default::default())
        .await
        .unwrap();
    sleep(secs(11)).await;
    assert_eq!(configuration(&cluster).await.webhooks, before);
}

#[tokio::test(start_paused = true)]
async fn after_an_update_is_rolled_back_the_old_replicas_register_their_hooks_again() {
    let cluster = Cluster::new();
    let _old = serve(cluster.client.clone(), in_process().validate(check)).await;
    let before = configuration(&cluster).await.webhooks;
    drop(serve(cluster.client.clone(), in_process().mutate(stamp)).await);
    sleep(secs(5)).await;
    assert_ne!(configuration(&cluster).await.webhooks, before);
    sleep(secs(330)).await;
    assert_eq!(configuration(&cluster).await.webhooks, before);
    cluster.server.clear_requests();
    sleep(secs(600)).await;
    assert_eq!(cluster.server.count(Match::writes()), 0);
}

#[tokio::test(start_paused = true)]
async fn a_set_up_that_cannot_work_ends_the_manager_with_the_remedy() {
    let cluster = Cluster::new();
    let theirs: Secret = object(json!({"metadata": {"name": "tests-webhook-tls"}}));
    let theirs = create(&cluster.secrets, &theirs).await;
    for (webhooks, why) in [
        (in_process(), "is someone else's"),
        (
            in_process().certificate_files("no-such-folder"),
            "mount a Secret",
        ),
        (
            in_process().hook(Hook::mutating(stamp).on([Operation::Delete])),
            "cannot change a deletion",
        ),
        (
            in_process().hook(Hook::validating(check).timeout(secs(31))),
            "1 to 30",
        ),
        (
            Webhooks::at_url("default", "http://127.0.0.1", "127.0.0.1:0"),
            "https://host:port",
        ),
    ] {
        let mut manager = cluster.manager();
        manager.webhooks(webhooks);
        let error = start(manager).await.ended().await.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    assert_eq!(
        cluster.secrets.get("tests-webhook-tls").await.unwrap(),
        theirs
    );
}

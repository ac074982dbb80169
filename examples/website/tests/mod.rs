//! The operator's parts alone, and the whole of it in process. `replicas` has the real API server.

mod replicas;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{Api, Patch};
use kube::{Client, CustomResourceExt, ResourceExt};
use reconcile_core::webhooks::{Review, Webhooks};
use reconcile_core::{Action, Children, Context, Informer, Key, Manager, Reconciler, Recorder};
use reconcile_testkit::{ApiServer, Chaos, Match, eventually, for_each_seed, install_crd};
use serde_json::json;

use crate::api::{v1, v2};
use crate::reconciler::Publisher;
use crate::{NAME, NAMESPACE, set_up, traces};

fn site(name: &str, pages: &[&str]) -> v2::Website {
    let pages = pages.iter().map(|it| (it.to_string(), format!("On {it}")));
    v2::Website::new(
        name,
        v2::WebsiteSpec {
            title: None,
            pages: pages.collect(),
        },
    )
}

async fn create_own_namespace(client: &Client) {
    let mut namespace = Namespace::default();
    namespace.metadata.name = Some(NAMESPACE.into());
    Api::all(client.clone())
        .create(&Default::default(), &namespace)
        .await
        .unwrap();
}

/// What a user does with a site in both versions, and must find.
async fn a_sites_life(client: &Client, name: &str) {
    let old: Api<v1::Website> = Api::default_namespaced(client.clone());
    let new: Api<v2::Website> = Api::default_namespaced(client.clone());
    let maps: Api<ConfigMap> = Api::default_namespaced(client.clone());
    let until_pages_are = async |expected: &[&str]| {
        let pages = async || {
            let pages = maps.list(&Default::default()).await.unwrap().into_iter();
            let pages = pages.filter(|it| it.name_any().starts_with(&format!("{name}.")));
            let texts = pages.map(|it| it.data.unwrap().remove("text").unwrap());
            texts.eq(expected.iter().copied()).then_some(())
        };
        eventually(&format!("the pages {expected:?}"), pages).await;
    };
    let (post, patch) = (Default::default(), Default::default());

    let first = v1::Website::new(
        name,
        v1::WebsiteSpec {
            text: Some("Hello".into()),
        },
    );
    old.create(&post, &first).await.unwrap();
    let spec = new.get(name).await.unwrap().spec;
    assert_eq!(
        json!(spec),
        json!({"title": name, "pages": {"index": "Hello"}})
    );
    until_pages_are(&["Hello"]).await;

    let page =
        |page: &str, text: Option<&str>| Patch::Merge(json!({"spec": {"pages": {page: text}}}));
    let refusal = new
        .patch(name, &patch, &page("No Good", Some("")))
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("to use only a to z"),
        "{refusal}"
    );
    new.patch(name, &patch, &page("about", Some("Us")))
        .await
        .unwrap();
    let edit = Patch::Merge(json!({"spec": {"text": "Welcome"}}));
    let edited = old.patch(name, &patch, &edit).await.unwrap();
    assert_eq!(edited.spec.text.as_deref(), Some("Welcome"));
    until_pages_are(&["Us", "Welcome"]).await;

    new.patch(name, &patch, &page("about", None)).await.unwrap();
    until_pages_are(&["Welcome"]).await;
    let listed = old.list(&Default::default()).await.unwrap();
    let listed = listed.iter().find(|it| it.name_any() == name).unwrap();
    assert_eq!(listed.spec.text.as_deref(), Some("Welcome"));
}

async fn start_in_process(server: &ApiServer, operator: Client) {
    create_own_namespace(&server.client()).await;
    let mut manager = Manager::new(NAME, operator);
    let webhooks = Webhooks::behind_service(NAMESPACE, NAME, "127.0.0.1:0");
    server.add_webhook_server(set_up(&mut manager, webhooks));
    let monitor = manager.monitor();
    tokio::spawn(async { manager.run_until(pending()).await.unwrap() });
    eventually("readiness", async || monitor.readiness().ok()).await;
}

#[test]
fn it_converges_under_faults_and_then_writes_nothing() {
    for_each_seed(20, async |seed| {
        let server = ApiServer::new();
        let operator = server.connect("operator");
        operator.chaos(Chaos::new(seed).rate(0.03));
        start_in_process(&server, operator.client()).await;
        a_sites_life(&server.client(), "docs").await;

        operator.calm();
        tokio::time::sleep(Duration::from_secs(60)).await;
        server.clear_requests();
        tokio::time::sleep(Duration::from_secs(120)).await;
        let writes = server.requests(Match::writes().client("operator"));
        assert!(
            writes.iter().all(|it| it.resource == "leases"),
            "{writes:?}"
        );
    });
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_is_called_without_a_manager() {
    let client = ApiServer::new().client();
    install_crd(&client, &v2::Website::crd()).await.unwrap();
    let sites: Api<v2::Website> = Api::default_namespaced(client.clone());
    let site = sites
        .create(&Default::default(), &site("docs", &["index"]))
        .await;
    let site = Arc::new(site.unwrap());

    let publisher = Publisher {
        pages: Children::new(Informer::fixed([]), "tests"),
    };
    let (key, recorder) = (Key::of(&*site), Recorder::detached());
    let cx = Context::new(&key, &client, &recorder);
    assert_eq!(
        publisher.reconcile(site.clone(), &cx).await.unwrap(),
        Action::done()
    );

    let status = sites.get("docs").await.unwrap().status.unwrap();
    assert_eq!(status.conditions[0].message, "pages published: 1");
    assert_eq!(publisher.finalize(site, &cx).await.unwrap(), Action::done());
    assert_eq!(
        recorder.recorded(),
        ["Normal Withdrawn the site is no longer published"]
    );
}

#[tokio::test]
async fn a_webhook_is_called_without_a_server() {
    let check = |pages| crate::webhooks::check(Review::create(site("docs", pages)));
    assert!(check(&["index"]).await.is_ok());
    assert!(check(&["index", "Index"]).await.is_err());
}

#[tokio::test]
async fn reconciles_and_webhooks_reach_a_collector_as_spans() {
    // A manager's own server will do for a collector.
    let mut collector = Manager::offline("collector");
    let address = collector.listen("127.0.0.1:0").unwrap();
    let (received, mut exports) = tokio::sync::mpsc::unbounded_channel();
    collector.route("/v1/traces", move |request| {
        let sent = received.send(request.into_body());
        async { Ok(sent.map(|()| http::Response::new(""))?) }
    });
    tokio::spawn(collector.run_until(pending()));

    let provider = traces::provider(&format!("http://{address}")).unwrap();
    // With only one subscriber, tracing would let another test's thread decide that no span is wanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _subscriber = tracing::subscriber::set_default(traces::subscriber(Some(&provider)));
    let server = ApiServer::new();
    start_in_process(&server, server.client()).await;
    a_sites_life(&server.client(), "docs").await;
    tokio::task::spawn_blocking(move || provider.shutdown())
        .await
        .unwrap()
        .unwrap();

    let exports: Vec<u8> = std::iter::from_fn(|| exports.try_recv().ok())
        .flatten()
        .collect();
    let exports = String::from_utf8_lossy(&exports);
    for text in [
        "reconcile",
        "default/docs",
        "validate.websites.v2.example.com",
    ] {
        assert!(exports.contains(text), "no {text} in {exports}");
    }
}

#[test]
fn the_tutorial_shows_this_code() {
    let bare = |text: &str| text.split_whitespace().collect::<String>();
    let sources = [
        include_str!("../api.rs"),
        include_str!("../main.rs"),
        include_str!("../reconciler.rs"),
        include_str!("../webhooks.rs"),
        include_str!("mod.rs"),
    ];
    let sources = bare(&sources.concat());
    let page = include_str!("../../../docs/operator-authors/README.md");
    let blocks: Vec<_> = page
        .split("```rust")
        .skip(1)
        .flat_map(|it| it.split("```").next())
        .collect();
    assert!(blocks.len() > 5);
    for block in blocks {
        assert!(
            sources.contains(&bare(block)),
            "the example no longer has:{block}"
        );
    }
}

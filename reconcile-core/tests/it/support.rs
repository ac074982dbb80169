//! What the tests share: a cluster, a running manager, and a reconciler made of a closure.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Secret};
use kube::api::{Api, Patch};
use kube::{Client, CustomResource, Resource};
use parking_lot::Mutex;
use reconcile_core::{
    Action, Context, Event, Informer, Key, Manager, Monitor, Quarantined, Reconciler, Result,
    RunError, Subscription, async_trait,
};
use reconcile_testkit::{ApiServer, Match, WatchFault};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tracing::subscriber::DefaultGuard;

#[derive(Clone, Debug, Default, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Widget",
    namespaced,
    status = "WidgetStatus"
)]
pub struct WidgetSpec {
    pub size: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WidgetStatus {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    pub size: i32,
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// On a paused clock, this returns once every task has nothing left to do now.
pub async fn idle() {
    sleep(millis(1)).await;
}

pub fn key(name: &str) -> Key {
    Key::new("default", name)
}

pub fn object<K: DeserializeOwned>(json: Value) -> K {
    serde_json::from_value(json).unwrap()
}

pub fn map(name: &str, value: &str) -> ConfigMap {
    object(json!({"metadata": {"name": name}, "data": {"value": value}}))
}

pub fn value(map: &ConfigMap) -> &str {
    &map.data.as_ref().unwrap()["value"]
}

pub fn pod(name: &str) -> Pod {
    let spec = json!({"containers": [{"name": "main", "image": "image"}]});
    object(json!({"metadata": {"name": name}, "spec": spec}))
}

pub fn child_of(owner: &impl Resource<DynamicType = ()>, name: &str) -> Secret {
    object(json!({"metadata": {"name": name, "ownerReferences": [owner.owner_ref(&())]}}))
}

pub fn names(informer: &Informer<ConfigMap>) -> Vec<String> {
    let name = |map: Arc<ConfigMap>| map.metadata.name.clone().unwrap();
    let mut names: Vec<_> = informer.list().into_iter().map(name).collect();
    names.sort();
    names
}

/// The waiting events, as `+a=1`, `a=1>2`, `-a`, `?a` and `synced`.
pub fn drain(subscription: &mut Subscription<ConfigMap>) -> Vec<String> {
    let describe = |event| match event {
        Event::Added { key, new, .. } => format!("+{}={}", key.name(), value(&new)),
        Event::Updated { key, old, new, .. } => {
            format!("{}={}>{}", key.name(), value(&old), value(&new))
        }
        Event::Deleted { key, .. } => format!("-{}", key.name()),
        Event::Quarantined(object) => format!("?{}", object.key().name()),
        Event::Synced => "synced".into(),
        other => panic!("unexpected {other:?}"),
    };
    std::iter::from_fn(|| subscription.try_recv())
        .map(describe)
        .collect()
}

/// Requires a line of `/metrics`.
#[track_caller]
pub fn assert_metric(monitor: &Monitor, line: &str) {
    let metrics = monitor.metrics();
    assert!(
        metrics.lines().any(|it| it == line),
        "no `{line}` in\n{metrics}"
    );
}

/// Everything logged on this thread, at every level.
pub struct Log {
    file: Arc<tempfile::NamedTempFile>,
    _installed: DefaultGuard,
    /// While there is just one subscriber, tracing asks only the thread that first reaches a call
    /// site whether it is wanted, and that may be another test's.
    _second: tracing::Dispatch,
}

impl Log {
    pub fn capture() -> Self {
        let file = Arc::new(tempfile::NamedTempFile::new().unwrap());
        let writer = Arc::new(file.reopen().unwrap());
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        Self {
            _second: tracing::Dispatch::new(tracing_subscriber::registry()),
            _installed: tracing::subscriber::set_default(
                subscriber.with_ansi(false).with_writer(writer).finish(),
            ),
            file,
        }
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(self.file.path()).unwrap()
    }
}

/// An in-process server, and the test's own way in.
pub struct Cluster {
    pub server: ApiServer,
    pub client: Client,
    pub maps: Api<ConfigMap>,
    pub secrets: Api<Secret>,
}

impl Cluster {
    pub fn new() -> Self {
        let server = ApiServer::new();
        let client = server.client();
        Self {
            maps: Api::default_namespaced(client.clone()),
            secrets: Api::default_namespaced(client.clone()),
            server,
            client,
        }
    }

    pub fn manager(&self) -> Manager {
        Manager::new("tests", self.server.connect("operator").client())
    }

    pub async fn create(&self, name: &str, value: &str) -> ConfigMap {
        create(&self.maps, &map(name, value)).await
    }

    pub async fn set(&self, name: &str, value: &str) {
        patch(&self.maps, name, json!({"data": {"value": value}})).await;
    }

    pub async fn delete(&self, name: &str) {
        self.maps.delete(name, &Default::default()).await.unwrap();
    }

    /// Deletes a Secret while its watches are down, so that only a relist can reveal it.
    pub async fn delete_secret_in_a_gap(&self, name: &str) {
        let watches = Match::all().resource("secrets");
        self.server.break_watches(watches, WatchFault::Expire);
        self.secrets
            .delete(name, &Default::default())
            .await
            .unwrap();
    }

    pub async fn namespace(&self, name: &str) -> Api<ConfigMap> {
        let namespace: Namespace = object(json!({"metadata": {"name": name}}));
        create(&Api::all(self.client.clone()), &namespace).await;
        Api::namespaced(self.client.clone(), name)
    }
}

pub trait Object: Resource + Clone + Serialize + DeserializeOwned + std::fmt::Debug {}
impl<K: Resource + Clone + Serialize + DeserializeOwned + std::fmt::Debug> Object for K {}

pub async fn create<K: Object>(api: &Api<K>, object: &K) -> K {
    api.create(&Default::default(), object).await.unwrap()
}

pub async fn patch<K: Object>(api: &Api<K>, name: &str, patch: Value) -> K {
    let patch = Patch::Merge(patch);
    api.patch(name, &Default::default(), &patch).await.unwrap()
}

/// A manager at work. Dropping this is a crash.
pub struct Running {
    pub monitor: Monitor,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<(), RunError>>,
}

pub async fn start(manager: Manager) -> Running {
    let (stop, stopped) = oneshot::channel();
    let running = Running {
        monitor: manager.monitor(),
        stop: Some(stop),
        task: tokio::spawn(manager.run_until(stopped.map(drop))),
    };
    idle().await;
    running
}

impl Running {
    pub async fn stop(&mut self) -> Result<(), RunError> {
        let _ = self.stop.take().unwrap().send(());
        self.ended().await
    }

    pub async fn ended(&mut self) -> Result<(), RunError> {
        (&mut self.task).await.unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// What a `Probe`'s closure is given.
pub struct Call<T> {
    pub key: Key,
    pub object: Arc<T>,
    pub client: Client,
    /// How many calls of any method came before for this key.
    pub earlier: usize,
}

/// The calls that a `Probe` got: `a` for a reconcile; `-a` absent, `?a` quarantined, `~a` finalize.
#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<Vec<Noted>>>);

type Noted = (Key, &'static str, Instant);

impl Calls {
    fn note(&self, key: &Key, method: &'static str) -> usize {
        let mut calls = self.0.lock();
        calls.push((key.clone(), method, Instant::now()));
        calls.iter().filter(|call| call.0 == *key).count() - 1
    }

    /// Returns the calls so far, and forgets them.
    pub fn take(&self) -> Vec<String> {
        let calls = std::mem::take(&mut *self.0.lock());
        calls
            .iter()
            .map(|(key, method, _)| format!("{method}{}", key.name()))
            .collect()
    }

    pub fn take_sorted(&self) -> Vec<String> {
        let mut calls = self.take();
        calls.sort();
        calls
    }

    /// The milliseconds between one call for `name` and the next.
    pub fn gaps(&self, name: &str) -> Vec<u128> {
        let calls = self.0.lock();
        let times: Vec<_> = calls
            .iter()
            .filter(|it| it.0.name() == name)
            .map(|it| it.2)
            .collect();
        times
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).as_millis())
            .collect()
    }
}

type Body<T> = Box<dyn Fn(Call<T>) -> BoxFuture<'static, Result<Action>> + Send + Sync>;

/// Notes each call. `reconcile` and `finalize` then run the closure.
pub struct Probe<T> {
    calls: Calls,
    body: Body<T>,
}

pub fn probe<T, F>(body: impl Fn(Call<T>) -> F + Send + Sync + 'static) -> (Probe<T>, Calls)
where
    F: Future<Output = Result<Action>> + Send + 'static,
{
    let calls = Calls::default();
    let probe = Probe {
        calls: calls.clone(),
        body: Box::new(move |call| body(call).boxed()),
    };
    (probe, calls)
}

pub fn passive<T>() -> (Probe<T>, Calls) {
    probe(|_| std::future::ready(Ok(Action::done())))
}

impl<T> Probe<T> {
    fn run(
        &self,
        method: &'static str,
        object: Arc<T>,
        cx: &Context<'_>,
    ) -> BoxFuture<'static, Result<Action>> {
        (self.body)(Call {
            key: cx.key().clone(),
            object,
            client: cx.client().clone(),
            earlier: self.calls.note(cx.key(), method),
        })
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> Reconciler for Probe<T> {
    type Object = T;

    async fn reconcile(&self, object: Arc<T>, cx: &Context<'_>) -> Result<Action> {
        self.run("", object, cx).await
    }

    async fn finalize(&self, object: Arc<T>, cx: &Context<'_>) -> Result<Action> {
        self.run("~", object, cx).await
    }

    async fn absent(&self, cx: &Context<'_>) -> Result<Action> {
        self.calls.note(cx.key(), "-");
        Ok(Action::done())
    }

    async fn quarantined(&self, object: Quarantined, _: &Context<'_>) -> Result<Action> {
        self.calls.note(object.key(), "?");
        Ok(Action::done())
    }
}

//! The in-process API server: its public handle, and the state that the handle shares with clients.
//!
//! A request goes `connection` (faults) → `route` → `list`, `watch`, `write`, `patch` or `delete` →
//! `store`. What makes an object valid is under `rules`.

mod admission;
mod call;
mod chaos;
mod collector;
mod connection;
mod delete;
mod discovery;
mod failure;
mod faults;
mod fields;
mod kind;
mod list;
mod log;
mod object;
mod ownership;
mod patch;
mod pods;
mod route;
mod rules;
mod selector;
mod shape;
mod store;
mod watch;
mod webhooks;
mod write;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::admission::Admission;
pub use self::call::Verb;
pub use self::chaos::Chaos;
pub use self::connection::Connection;
use self::faults::{Effect, Faults};
pub use self::faults::{Fault, Injection, WatchFault};
use self::kind::Kind;
use self::log::Log;
pub use self::log::{Match, Request};
use self::store::Store;
use self::webhooks::WebhookServer;
use crate::clock::Clock;
use crate::json::{fill, put};

/// No code holds two of these locks at once.
struct Shared {
    store: Mutex<Store>,
    log: Mutex<Log>,
    webhook_servers: Mutex<VecDeque<WebhookServer>>,
    faults: Mutex<Faults>,
    /// Signalled after every change to `faults` that someone may wait for.
    faults_changed: tokio::sync::watch::Sender<()>,
}

impl Shared {
    /// Starts a timer for each owner that the garbage collector has just dealt with.
    fn time_lingering(self: &Arc<Self>) {
        for uid in std::mem::take(&mut self.store.lock().newly_lingering) {
            let shared = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(collector::LINGERING).await;
                shared.store.lock().stop_lingering(&uid);
                shared.time_lingering();
            });
        }
    }

    fn change_faults<T>(&self, change: impl FnOnce(&mut Faults) -> T) -> T {
        let result = change(&mut self.faults.lock());
        self.faults_changed.send_replace(());
        result
    }

    async fn until(&self, holds: impl Fn(&mut Faults) -> bool) {
        let mut changes = self.faults_changed.subscribe();
        while !holds(&mut self.faults.lock()) {
            // The sender is in `self`, so this cannot fail.
            let _ = changes.changed().await;
        }
    }
}

/// A Kubernetes API server inside the test's process. Clones are the same server.
///
/// It opens no socket, and its timestamps follow tokio's clock, so it
/// works on paused time. What it does not imitate it answers with 501, or with 404 for a kind that
/// it does not serve.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kube::Api;
/// use reconcile_testkit::{ApiServer, Fault, Match, Verb};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let server = ApiServer::new();
/// let maps: Api<ConfigMap> = Api::default_namespaced(server.client());
///
/// server.inject_next(1, Match::new(Verb::List, "configmaps"), Fault::TooManyRequests);
/// assert!(maps.list(&Default::default()).await.is_err());
/// assert!(maps.list(&Default::default()).await.is_ok());
/// assert_eq!(server.count(Match::all().verb(Verb::List)), 2);
/// # }
/// ```
#[derive(Clone)]
pub struct ApiServer {
    shared: Arc<Shared>,
}

impl Default for ApiServer {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for ApiServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ApiServer").finish_non_exhaustive()
    }
}

/// Setting up.
impl ApiServer {
    /// A server with the namespaces that every cluster has, garbage collection and streaming lists.
    ///
    /// Make it inside the runtime whose clock it should follow.
    pub fn new() -> Self {
        let mut store = Store::new(Clock::from_wall());
        kind::built_in()
            .into_iter()
            .for_each(|kind| store.serve(kind));
        let server = Self {
            shared: Arc::new(Shared {
                store: Mutex::new(store),
                log: Mutex::default(),
                webhook_servers: Mutex::default(),
                faults: Mutex::default(),
                faults_changed: tokio::sync::watch::Sender::new(()),
            }),
        };
        for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
            let mut namespace = json!({"metadata": {"name": name}});
            rules::built_in::prepare_namespace(&mut namespace, None);
            server.store_raw("namespaces", namespace);
        }
        server
    }

    /// A client for the test itself, on the connection named `test`.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn client(&self) -> kube::Client {
        self.connect("test").client()
    }

    /// A connection for the code under test, whose requests can be counted and spoiled apart.
    pub fn connect(&self, name: &str) -> Connection {
        self.shared.log.lock().clients.insert(name.into());
        Connection {
            shared: self.shared.clone(),
            name: name.into(),
        }
    }

    /// Also serves this built-in kind, such as `Deployment`, as plain storage: the types of its
    /// fields and its metadata are checked, but it gets no defaults and has no effect.
    pub fn serve<K: k8s_openapi::Resource + Serialize + DeserializeOwned>(&self) {
        let mut store = self.shared.store.lock();
        if !store
            .kinds
            .contains_key(&(K::API_VERSION.into(), K::URL_PATH_SEGMENT.into()))
        {
            store.serve(Kind::typed::<K>());
        }
    }

    /// Also serves Deployments, ReplicaSets, StatefulSets and Jobs, with their common defaults and
    /// checks, as [`Workloads`](crate::Workloads) needs.
    pub fn serve_workloads(&self) {
        let mut store = self.shared.store.lock();
        kind::workloads()
            .into_iter()
            .for_each(|kind| store.serve(kind));
    }

    /// Sends the calls that webhook configurations and definitions ask for to `server`, such as
    /// reconcile-core's `webhooks::Endpoint`, with the path that they name. Their host and their
    /// `caBundle` are not looked at.
    ///
    /// Several servers take turns. One that fails or answers 404 is passed over, so replicas can come
    /// and go, and different programs be served side by side.
    pub fn add_webhook_server<S>(&self, server: S)
    where
        S: tower::Service<http::Request<bytes::Bytes>, Response = http::Response<bytes::Bytes>>,
        S: Clone + Send + Sync + 'static,
        S::Error: Into<tower::BoxError>,
        S::Future: Send,
    {
        let server = WebhookServer::new(tower::ServiceExt::map_err(server, Into::into));
        self.shared.webhook_servers.lock().push_back(server);
    }

    /// Whether dependents go with their owners and a deleted namespace is emptied, as they are with
    /// kube-controller-manager. A bare API server does neither. It applies to later changes.
    pub fn set_garbage_collection(&self, on: bool) {
        self.shared.store.lock().collect_garbage = on;
    }

    /// Whether streaming lists work. If not, they get HTTP 200 and an `ERROR` event with code 500, as
    /// from an API server whose etcd is too old for them.
    pub fn set_streaming_lists(&self, on: bool) {
        self.shared.store.lock().streaming_lists = on;
    }

    /// Shows every write of `resource` (`pods`, `pods/eviction`) to `hook`, dry runs too. It may change
    /// the object, or refuse it with a reason, which the client gets in a 403.
    ///
    /// The hook runs while the server is locked, so it must not call the server.
    pub fn admit(
        &self,
        resource: &str,
        hook: impl FnMut(Admission<'_>) -> Result<(), String> + Send + 'static,
    ) {
        let hook = admission::Hook {
            resource: resource.into(),
            review: Box::new(hook),
        };
        self.shared.store.lock().hooks.push(hook);
    }

    /// The server's time: the wall clock when it was made, plus what tokio's clock has run since.
    pub fn now(&self) -> Timestamp {
        self.shared.store.lock().clock.now()
    }
}

/// Counting requests.
///
/// A misspelling would pass every check for zero. So these panic if the `Match` names a client that
/// never [connected](Self::connect), or a resource that is neither served nor was ever asked for.
impl ApiServer {
    /// The matching requests in the order of arrival, those that met a fault included.
    pub fn requests(&self, on: Match) -> Vec<Request> {
        self.check_spelling(&on);
        self.shared
            .log
            .lock()
            .requests
            .iter()
            .filter(|request| on.matches(request))
            .cloned()
            .collect()
    }

    /// How many [requests](Self::requests) match.
    pub fn count(&self, on: Match) -> usize {
        self.check_spelling(&on);
        self.shared
            .log
            .lock()
            .requests
            .iter()
            .filter(|request| on.matches(request))
            .count()
    }

    /// Forgets the requests so far, and returns them.
    pub fn clear_requests(&self) -> Vec<Request> {
        self.shared.log.lock().clear()
    }

    /// How many matching watches are open now.
    pub fn open_watches(&self, on: Match) -> usize {
        self.check_spelling(&on);
        self.shared.faults.lock().watches(&on).count()
    }

    fn check_spelling(&self, on: &Match) {
        if let Some(client) = &on.client {
            let known = self.shared.log.lock().clients.clone();
            assert!(
                known.contains(client),
                "no connection is named {client:?}; the names so far are {known:?}"
            );
        }
        let Some(resource) = &on.resource else { return };
        let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let serves = |kind: &Arc<Kind>| kind.plural == plural && kind.has_subresource(subresource);
        let is_served = self.shared.store.lock().kinds.values().any(serves);
        assert!(
            is_served || self.shared.log.lock().resources.contains(resource),
            "{resource:?} is not served and no request has named it; \
             write the plural without the group, as in \"pods\" or \"pods/status\""
        );
    }
}

/// Injecting faults. A request meets at most one: the oldest that matches it.
impl ApiServer {
    /// Makes every matching request meet `fault`, until it is [lifted](Injection::lift).
    pub fn inject(&self, on: Match, fault: Fault) -> Injection {
        self.inject_next(usize::MAX, on, fault)
    }

    /// Makes the next `times` matching requests meet `fault`.
    pub fn inject_next(&self, times: usize, on: Match, fault: Fault) -> Injection {
        self.add(on, Effect::Fail(fault, times))
    }

    /// Breaks the matching watches that are open now, and tells how many there were. Events that
    /// their clients have not yet read are lost.
    pub fn break_watches(&self, on: Match, fault: WatchFault) -> usize {
        self.shared
            .change_faults(|faults| faults.break_watches(&on, fault))
    }

    /// Makes matching watches, open or yet to be, deliver nothing until it is [lifted](Injection::lift).
    pub fn stall_watches(&self, on: Match) -> Injection {
        self.add(on, Effect::Lag(None))
    }

    /// Makes matching watches, open or yet to be, deliver each event `lag` after it happened, until
    /// it is [lifted](Injection::lift).
    pub fn lag_watches(&self, on: Match, lag: Duration) -> Injection {
        self.add(on, Effect::Lag(Some(lag)))
    }

    /// Forgets all history: a watch resumed from any version seen so far, or a list continued, gets
    /// 410. Open watches go on.
    pub fn compact(&self) {
        self.shared.store.lock().compact();
    }

    /// Stores `object` among `resource` (`pods`) with no defaults and no checks, as an older schema
    /// might have left it: the way to make an object that does not decode.
    ///
    /// An object of the same name is replaced and its UID kept. The namespace defaults to `default`.
    ///
    /// # Panics
    /// If `resource` is not served, or the object has no `metadata.name` or is too large.
    pub fn store_raw(&self, resource: &str, mut object: Value) {
        let mut store = self.shared.store.lock();
        let kind = store
            .kinds
            .values()
            .find(|kind| kind.plural == resource || kind.resource() == resource);
        let kind = kind
            .unwrap_or_else(|| panic!("{resource} is not served; name it by its plural"))
            .clone();
        if kind.namespaced {
            fill(&mut object, "metadata.namespace", "default");
        } else {
            put(&mut object, "metadata.namespace", Value::Null);
        }
        let key = object::key_of(&object);
        assert!(!key.1.is_empty(), "a raw object needs a metadata.name");
        let uid = store.require(&kind, &key).map(|old| old.uid.clone());
        fill(
            &mut object,
            "metadata.uid",
            uid.unwrap_or_else(|_| store.new_uid()),
        );
        fill(
            &mut object,
            "metadata.creationTimestamp",
            store.clock.stamp(),
        );
        fill(
            &mut object,
            "metadata.generation",
            kind.has_generation.then_some(1),
        );
        if let Err(failure) = store.save(&kind, object) {
            panic!("cannot store {resource} {:?}: {}", key.1, failure.message);
        }
        store.do_chores();
    }

    fn add(&self, on: Match, effect: Effect) -> Injection {
        Injection {
            shared: self.shared.clone(),
            id: self.shared.change_faults(|faults| faults.add(on, effect)),
        }
    }
}

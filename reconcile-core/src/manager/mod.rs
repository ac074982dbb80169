//! Puts an operator together: its informers, controllers, tasks, election and endpoints.

mod election;
mod error;
mod monitor;
mod run;
mod server;
mod signals;
mod task;

use std::any::TypeId;
use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use kube_client::core::{ApiResource, DynamicObject};
use kube_client::discovery::Scope;
use kube_client::{Client, Config, Resource};
use prometheus_client::registry::Registry;
use serde::de::DeserializeOwned;

pub use self::election::Election;
pub use self::error::RunError;
pub use self::monitor::Monitor;
use self::monitor::Signs;
use self::run::Ending;
pub use self::task::Stop;
use self::task::Task;
use crate::client::{self, Observers};
use crate::controller::{Controller, Dispatch, Plan, Reconciler, Running};
use crate::error::Result;
use crate::informer::{DecodeFn, Informer, Untyped, Watch, decode_projection, decode_whole};
use crate::metrics::Metrics;
use crate::recorder::Recorder;
use crate::wire::ResourceType;

/// The informers of one Rust type and resource, each with what it watches.
type Registered = Vec<(Watch, Arc<Untyped>)>;

/// Runs an operator: informers on every replica, and controllers on the one that leads.
///
/// Ask it for informers, [add](Self::add) controllers, and [run](Self::run) it. Controllers and
/// leader-only tasks start once every informer has synced and, after a takeover, has caught up
/// with everything that the last leader wrote.
pub struct Manager {
    client: Client,
    /// For informers and the election, whose requests need neither barriers nor the lease.
    unfenced: Client,
    informers: DashMap<(TypeId, ResourceType), Registered>,
    recorder: Recorder,
    tasks: Vec<Task>,
    leader_tasks: Vec<Task>,
    election: Option<Election>,
    listeners: Vec<TcpListener>,
    sync_timeout: Duration,
    grace_period: Duration,
    /// Mistakes in the set-up, which `run` reports together.
    faults: Vec<String>,
    ending: Ending,
}

impl std::fmt::Debug for Manager {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Manager").finish_non_exhaustive()
    }
}

impl Manager {
    /// A manager for the cluster of the usual kubeconfig, or the one that this pod runs in.
    ///
    /// # Errors
    /// If there is no usable configuration.
    pub async fn infer(name: &str) -> Result<Self, kube_client::Error> {
        let config = Config::infer().await;
        Self::from_config(name, config.map_err(kube_client::Error::InferConfig)?)
    }

    /// A manager for the cluster that `config` describes. Its Events come from `name`.
    ///
    /// With the `rustls-tls` feature its connections have TCP keepalive, unless they go through a
    /// proxy or use an exec plugin.
    ///
    /// # Errors
    /// If the configuration's credentials or TLS settings are unusable.
    pub fn from_config(name: &str, config: Config) -> Result<Self, kube_client::Error> {
        Ok(Self::new(name, client::connect(config)?))
    }

    /// A manager that works through `client`, such as a test server's. Call it within a runtime.
    ///
    /// For a real cluster prefer [`from_config`](Self::from_config). A default `Client` repeats
    /// requests out of the manager's sight, even a create that may have succeeded and even after
    /// the lease has run out; turn that off with `Config::default_retry`.
    pub fn new(name: &str, client: Client) -> Self {
        let metrics = Arc::new(Metrics::default());
        let observers = Arc::new(Observers::default());
        let unfenced = client::counted(client, metrics.clone());
        Self {
            client: client::observed(unfenced.clone(), observers.clone()),
            unfenced,
            informers: DashMap::new(),
            recorder: Recorder::new(name, metrics.dropped_events.clone()),
            tasks: Vec::new(),
            leader_tasks: Vec::new(),
            election: None,
            listeners: Vec::new(),
            sync_timeout: Duration::from_secs(120),
            grace_period: Duration::from_secs(30),
            faults: Vec::new(),
            ending: Ending(Monitor::new(metrics, observers)),
        }
    }

    /// An ordinary client whose writes the next reconcile will see in the informers.
    ///
    /// A write holds back the key whose reconcile made it (in any future that the reconcile polls),
    /// the object written, and that object's owners in controllers that [own](Controller::owns) its
    /// type. If the reply is lost or is a 5xx, they wait for a consistent read. If a watch stays
    /// ten seconds behind, its informer lists again. Dry runs and refused writes hold back nothing.
    /// A key waits once for each reconcile: what others write while it waits holds back the next.
    ///
    /// A 429 with `Retry-After` is retried up to ten times, except for an eviction. Once this
    /// process has led and its lease has run out, every write fails without being sent.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The recorder of Events.
    pub fn recorder(&self) -> Recorder {
        self.recorder.clone()
    }

    /// A handle that reports on this manager while it runs.
    pub fn monitor(&self) -> Monitor {
        self.ending.0.clone()
    }

    fn signs(&self) -> &Signs {
        &self.ending.0.0
    }

    /// The informer of whole `K`s. Everyone who asks with an equal `watch` shares one.
    ///
    /// With `PartialObjectMeta<K>`, the server sends only the metadata.
    pub fn informer<K>(&self, watch: Watch) -> Informer<K>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + Sync + 'static,
    {
        let resource = ResourceType::of::<K>();
        Informer::new(self.share(TypeId::of::<K>(), resource, watch, decode_whole::<K>))
    }

    /// The informer that watches `K`s but decodes each straight into a `P`, which names only the
    /// fields that you read. No `K` is ever built.
    ///
    /// `P` needs no metadata and no trait but `Deserialize`. Each different `P` has its own watch.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # use reconcile_core::{Informer, Manager, Watch};
    /// #[derive(serde::Deserialize)]
    /// struct Placed { spec: PlacedSpec }
    ///
    /// #[derive(serde::Deserialize)]
    /// #[serde(rename_all = "camelCase")]
    /// struct PlacedSpec { node_name: Option<String> }
    ///
    /// # fn example(manager: &Manager) {
    /// let pods: Informer<Placed> = manager.projection::<Pod, _>(Watch::all());
    /// let by_node = pods.index(|pod| pod.spec.node_name.clone());
    /// # }
    /// ```
    ///
    /// Every write takes a `Resource` that is `Serialize`. Derive neither for `P`, and it cannot be
    /// written back, which would erase the fields that it lacks:
    ///
    /// ```compile_fail,E0277
    /// #[derive(serde::Deserialize)]
    /// struct Placed {}
    ///
    /// async fn write_back(client: &kube::Client, pod: &Placed) {
    ///     reconcile_core::set_status(client, pod, &()).await;
    /// }
    /// ```
    pub fn projection<K, P>(&self, watch: Watch) -> Informer<P>
    where
        K: Resource<DynamicType = ()> + 'static,
        P: DeserializeOwned + Send + Sync + 'static,
    {
        let resource = ResourceType::of::<K>();
        Informer::new(self.share(TypeId::of::<P>(), resource, watch, decode_projection::<P>))
    }

    /// The informer of a type that is known only at run time, as from discovery.
    pub fn dynamic(&self, api: ApiResource, scope: Scope, watch: Watch) -> Informer<DynamicObject> {
        let (rust_type, resource) = (TypeId::of::<DynamicObject>(), dynamic_type(api, &scope));
        Informer::new(self.share(rust_type, resource, watch, decode_whole::<DynamicObject>))
    }

    /// A [projection](Self::projection) of a type that is known only at run time.
    pub fn dynamic_projection<P>(&self, api: ApiResource, scope: Scope, watch: Watch) -> Informer<P>
    where
        P: DeserializeOwned + Send + Sync + 'static,
    {
        let resource = dynamic_type(api, &scope);
        Informer::new(self.share(TypeId::of::<P>(), resource, watch, decode_projection::<P>))
    }

    fn share(
        &self,
        rust_type: TypeId,
        resource: ResourceType,
        watch: Watch,
        decode: DecodeFn,
    ) -> Arc<Untyped> {
        let mut known = self
            .informers
            .entry((rust_type, resource.clone()))
            .or_default();
        if let Some((_, informer)) = known.iter().find(|(other, _)| *other == watch) {
            return informer.clone();
        }
        let informer = Arc::new(Untyped::new(&self.unfenced, resource, &watch, decode));
        known.push((watch, informer.clone()));
        let signs = self.signs();
        signs.metrics.informers.lock().push(informer.clone());
        signs
            .observers
            .feeds
            .write()
            .extend(informer.feeds.iter().cloned());
        informer
    }

    /// An informer for which no reflector runs, and no write waits.
    #[cfg(feature = "kube-runtime")]
    pub(crate) fn unfed_informer<K>(&self) -> Informer<K>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let (resource, decode) = (ResourceType::of::<K>(), decode_projection::<K>);
        let informer = Arc::new(Untyped::new(
            &self.unfenced,
            resource,
            &Watch::all(),
            decode,
        ));
        self.signs().metrics.informers.lock().push(informer.clone());
        Informer::new(informer)
    }

    /// Has `controller` call `reconciler` while this replica leads.
    pub fn add<R: Reconciler>(&mut self, controller: Controller<R::Object>, reconciler: R) {
        let (plan, dispatch) = controller.join(reconciler);
        self.add_untyped(plan, dispatch);
    }

    fn add_untyped(&mut self, plan: Plan, dispatch: Box<dyn Dispatch>) {
        let signs = self.monitor().0;
        if let Some(fault) = plan.fault(&signs.metrics.informers.lock()) {
            return self.faults.push(fault);
        }
        let controller = Running::new(
            plan,
            dispatch,
            self.client(),
            self.recorder(),
            &signs.metrics,
        );
        let name = format!("controller {:?}", controller.name);
        if self.leader_tasks.iter().any(|task| task.name == name) {
            self.faults
                .push(format!("{name} was added twice; give each its own name"));
        }
        signs
            .observers
            .ledgers
            .write()
            .push(controller.ledger.clone());
        self.leader_task(name, |stop| Arc::new(controller).run(stop));
    }

    /// Runs a task on every replica, from the start: the informers may not have synced yet.
    ///
    /// It should return when its [`Stop`] says so, and may return sooner. If it fails or panics,
    /// the manager shuts down.
    pub fn task<F>(
        &mut self,
        name: impl Into<String>,
        task: impl FnOnce(Stop) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.tasks.push(Task::new(name.into(), task));
    }

    /// Like [`task`](Self::task), but it starts with the controllers, on the leader only, and is
    /// dropped if the lease is lost.
    pub fn leader_task<F>(
        &mut self,
        name: impl Into<String>,
        task: impl FnOnce(Stop) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.leader_tasks.push(Task::new(name.into(), task));
    }

    /// Leads only while holding a Lease. Until then the replica stands by with warm caches.
    pub fn elect(&mut self, election: Election) {
        self.faults.extend(election.fault());
        self.election = Some(election);
    }

    /// Serves `/healthz`, `/readyz` and `/metrics` over plain HTTP while the manager runs.
    /// Returns the address bound, which tells the port if 0 was asked for.
    ///
    /// # Errors
    /// If the address cannot be bound.
    pub fn listen(&mut self, address: impl ToSocketAddrs) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        self.listeners.push(listener);
        Ok(bound)
    }

    /// Lets `register` add your own metrics to those at `/metrics`.
    pub fn register_metrics<R>(&self, register: impl FnOnce(&mut Registry) -> R) -> R {
        register(&mut self.signs().registry.lock())
    }

    /// Makes `/healthz` fail while `check` does.
    pub fn health_check(
        &mut self,
        name: &str,
        check: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) {
        let checks = &self.signs().health_checks;
        checks.lock().push((name.to_owned(), Box::new(check)));
    }

    /// Makes `/readyz` fail while `check` does.
    pub fn readiness_check(
        &mut self,
        name: &str,
        check: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) {
        let checks = &self.signs().readiness_checks;
        checks.lock().push((name.to_owned(), Box::new(check)));
    }

    /// How long the informers may take over their first lists, and over catching up after a
    /// takeover. The default is two minutes.
    pub fn sync_timeout(&mut self, limit: Duration) {
        self.sync_timeout = limit;
    }

    /// How long running reconciles and tasks get to finish at shutdown. The default is 30 s.
    pub fn grace_period(&mut self, limit: Duration) {
        self.grace_period = limit;
    }
}

fn dynamic_type(api: ApiResource, scope: &Scope) -> ResourceType {
    ResourceType {
        api,
        namespaced: *scope == Scope::Namespaced,
        metadata_only: false,
    }
}

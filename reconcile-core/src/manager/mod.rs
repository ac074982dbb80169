//! Puts an operator together: its informers, controllers, tasks, election and endpoints.

mod election;
mod error;
mod informers;
mod lane;
mod leading;
mod manifests;
mod monitor;
mod pool;
mod run;
mod server;
mod signals;
mod start;
mod submanager;
mod task;

use std::net::TcpListener;
use std::sync::{Arc, Weak};
use std::time::Duration;

use kube_client::{Client, Config};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

pub use self::election::Election;
pub use self::error::RunError;
use self::informers::InUse;
use self::lane::Lane;
pub use self::manifests::Manifests;
pub use self::monitor::Monitor;
use self::monitor::{Check, Signs};
use self::run::Ending;
pub use self::submanager::Handle;
pub use self::task::Stop;
use self::task::Task;
use crate::client::{self, Observers};
use crate::controller::{Controller, Dispatch, Plan, Reconciler, Running};
use crate::definitions::Crd;
use crate::error::Result;
use crate::metrics::Metrics;
use crate::permissions::Permission;
use crate::recorder::Recorder;
use crate::wire::serve::Handler;

/// Runs an operator: informers on every replica, and controllers on the one that leads.
///
/// Ask it for informers, [add](Self::add) controllers, and [run](Self::run) it. Controllers and
/// leader-only tasks start once every informer has synced and, after a takeover, has caught up
/// with everything that the last leader wrote. To add and remove them later, see [`Handle`].
pub struct Manager {
    name: Arc<str>,
    client: Client,
    /// For informers, whose requests need neither barriers nor the lease.
    unfenced: Client,
    informers: Mutex<Vec<Arc<InUse>>>,
    recorder: Recorder,
    controllers: Vec<Running>,
    tasks: Vec<Task>,
    leader_tasks: Vec<Task>,
    election: Option<Election>,
    /// For the election, if the manager has made its own client.
    lane: Option<Lane>,
    listeners: Vec<TcpListener>,
    routes: Vec<(String, Handler)>,
    checks: Vec<Arc<Check>>,
    definitions: Vec<Crd>,
    #[cfg(feature = "webhooks")]
    webhooks: Option<Arc<crate::webhooks::Server>>,
    /// What it needs beyond its informers, election, definitions and webhooks.
    permissions: Vec<Permission>,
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
        Self::from_config(name, crate::config::infer().await?)
    }

    /// A manager for the cluster that `config` describes. Its Events come from `name`.
    ///
    /// With the `rustls-tls` feature its connections have TCP keepalive, unless they go through a
    /// proxy or use an exec plugin.
    ///
    /// # Errors
    /// If the configuration's credentials or TLS settings are unusable.
    pub fn from_config(name: &str, mut config: Config) -> Result<Self, kube_client::Error> {
        let login = crate::config::Login::take_from(&mut config);
        let connect = || {
            let client = client::connect(config.clone())?;
            Ok::<_, kube_client::Error>(match &login {
                Some(login) => login.clone().sign(client),
                None => client,
            })
        };
        let mut manager = Self::new(name, connect()?);
        let metrics = manager.signs().metrics.clone();
        manager.lane = Some(Lane::apart(|| Ok(client::counted(connect()?, metrics)))?);
        Ok(manager)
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
        let handle = Handle {
            name: name.into(),
            client: client::observed(unfenced.clone(), observers.clone()),
            unfenced,
            recorder: Recorder::new(name, metrics.dropped_events.clone()),
            monitor: Monitor::new(metrics, observers),
        };
        Self::within(handle, true)
    }

    /// A manager that reaches no cluster, to be set up only for its [`manifests`](Self::manifests).
    /// Call it within a runtime.
    pub fn offline(name: &str) -> Self {
        Self::new(name, client::offline())
    }

    fn within(handle: Handle, is_top: bool) -> Self {
        Self {
            name: handle.name,
            client: handle.client,
            unfenced: handle.unfenced,
            informers: Mutex::default(),
            recorder: handle.recorder,
            controllers: Vec::new(),
            tasks: Vec::new(),
            leader_tasks: Vec::new(),
            election: None,
            lane: None,
            listeners: Vec::new(),
            routes: Vec::new(),
            checks: Vec::new(),
            definitions: Vec::new(),
            #[cfg(feature = "webhooks")]
            webhooks: None,
            permissions: Vec::new(),
            sync_timeout: Duration::from_secs(120),
            grace_period: Duration::from_secs(30),
            faults: Vec::new(),
            ending: Ending {
                monitor: handle.monitor,
                is_top,
                controllers: Vec::new(),
            },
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
        self.ending.monitor.clone()
    }

    fn signs(&self) -> &Arc<Signs> {
        &self.ending.monitor.0
    }

    /// Has `controller` call `reconciler` while this replica leads.
    pub fn add<R: Reconciler>(&mut self, controller: Controller<R::Object>, reconciler: R) {
        let (plan, dispatch) = controller.join(reconciler);
        self.add_untyped(plan, dispatch);
    }

    fn add_untyped(&mut self, mut plan: Plan, dispatch: Box<dyn Dispatch>) {
        let signs = self.signs().clone();
        let is_known = plan.informers().all(|informer| self.hold(informer));
        let mut named = signs.metrics.controllers.lock();
        let name = &plan.name;
        let fault = match plan.fault() {
            Some(fault) => Some(format!(": {fault}")),
            None if !is_known => Some(
                ": it uses an informer of another manager; get its informers from this one".into(),
            ),
            None => (named.iter().any(|it| it.name == *name))
                .then(|| " was added twice; give each its own name".into()),
        };
        if let Some(fault) = fault {
            return self.faults.push(format!("controller {name:?}{fault}"));
        }
        self.permissions.append(&mut plan.permissions);
        let controller = Running::new(plan, dispatch, self.client(), self.recorder());
        named.push(controller.metrics.clone());
        signs
            .observers
            .ledgers
            .write()
            .push(controller.ledger.clone());
        (self.ending.controllers).push((controller.ledger.clone(), controller.metrics.clone()));
        self.controllers.push(controller);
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
        self.add_check(
            |signs| &signs.health_checks,
            (name.to_owned(), Box::new(check)),
        );
    }

    /// Makes `/readyz` fail while `check` does.
    pub fn readiness_check(
        &mut self,
        name: &str,
        check: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) {
        self.add_check(
            |signs| &signs.readiness_checks,
            (name.to_owned(), Box::new(check)),
        );
    }

    fn add_check(&mut self, list: fn(&Signs) -> &Mutex<Vec<Weak<Check>>>, check: Check) {
        let check = Arc::new(check);
        let mut list = list(&self.ending.monitor.0).lock();
        list.retain(|it| it.strong_count() > 0);
        list.push(Arc::downgrade(&check));
        self.checks.push(check);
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

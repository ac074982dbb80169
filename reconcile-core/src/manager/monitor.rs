//! What a manager says about itself: health, readiness, leadership and metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use crate::client::Observers;
use crate::error::Result;
use crate::metrics::{Metrics, Scraper};

pub(super) type Check = (String, Box<dyn Fn() -> Result<()> + Send + Sync>);

/// What [`Manager::listen`](crate::Manager::listen) serves, for tests and for servers of your own.
#[derive(Clone)]
pub struct Monitor(pub(super) Arc<Signs>);

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}

pub(super) struct Signs {
    pub metrics: Arc<Metrics>,
    pub observers: Arc<Observers>,
    pub registry: Mutex<Registry>,
    pub health_checks: Mutex<Vec<Check>>,
    pub readiness_checks: Mutex<Vec<Check>>,
    pub election_trouble: Mutex<Option<String>>,
    pub leading: AtomicBool,
    pub stopping: AtomicBool,
}

impl Monitor {
    pub(super) fn new(metrics: Arc<Metrics>, observers: Arc<Observers>) -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Scraper(metrics.clone())));
        Self(Arc::new(Signs {
            metrics,
            observers,
            registry: Mutex::new(registry),
            health_checks: Mutex::default(),
            readiness_checks: Mutex::default(),
            election_trouble: Mutex::default(),
            leading: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
        }))
    }

    /// Whether this replica may act now. Without an election, that is whenever the manager runs.
    pub fn is_leader(&self) -> bool {
        self.0.leading.load(Ordering::Relaxed) && self.0.observers.fence.check().is_ok()
    }

    /// The answer of `/healthz`: whether the process should be left running.
    ///
    /// # Errors
    /// One line for each failing check, and for a leader that has outlived its lease. Trouble with
    /// the API server does not count, since a restart would not cure it.
    pub fn health(&self) -> Result<(), String> {
        let overdue = self.0.leading.load(Ordering::Relaxed) && !self.is_leader();
        let overdue = overdue.then(|| "the lease has not been renewed in time".to_owned());
        verdict(overdue.into_iter().collect(), &self.0.health_checks)
    }

    /// The answer of `/readyz`: whether every informer is current. A standby can be ready.
    ///
    /// # Errors
    /// One line for each failing check, and for each request that the informers or the election
    /// cannot make, naming the resource and the verb.
    pub fn readiness(&self) -> Result<(), String> {
        let informers = self.0.metrics.informers.lock();
        let mut faults: Vec<String> = informers.iter().flat_map(|it| it.troubles()).collect();
        drop(informers);
        faults.extend(self.0.election_trouble.lock().clone());
        let stopping = self.0.stopping.load(Ordering::Relaxed);
        faults.extend(stopping.then(|| "the manager is stopping".to_owned()));
        verdict(faults, &self.0.readiness_checks)
    }

    /// The answer of `/metrics`, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let mut text = String::new();
        if prometheus_client::encoding::text::encode(&mut text, &self.0.registry.lock()).is_err() {
            tracing::error!("a metric could not be encoded, so those after it are missing");
        }
        text
    }
}

fn verdict(mut faults: Vec<String>, checks: &Mutex<Vec<Check>>) -> Result<(), String> {
    for (name, check) in checks.lock().iter() {
        faults.extend(check().err().map(|error| format!("{name}: {error}")));
    }
    match faults.is_empty() {
        true => Ok(()),
        false => Err(faults.join("\n")),
    }
}

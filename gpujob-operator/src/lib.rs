//! The operator that runs GpuJobs, and other pods that name its scheduler, as gangs.
//!
//! | Module | Job |
//! |---|---|
//! | `workloads` | One controller for each kind: reads it as a gang, and writes its status |
//! | `scheduling` | Owns the scheduler: the cluster's changes in, decisions out |
//! | `launcher` | Carries decisions out for every kind alike: record, create, check, bind, stop |
//! | `owners`, `awaited` | Cache other projects' objects, and write what their controllers wait for |
//! | `joining` | Brings pods to this scheduler that do not name it, and records who submitted each workload |
//! | `queues`, `accounting`, `claims`, `autoscaling`, `forecasts`, `health`, `slow_pods`, `metrics` | Small controllers beside that path |
//!
//! To follow a job from submission to binding, read `workloads/job/waiting.rs`, then
//! `workloads/job/attempt.rs`, with `launcher/mod.rs` beside them. The stored formats are in
//! [`gpu_scheduler::records`].
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! use reconcile_core::{Election, Manager};
//!
//! let mut manager = Manager::infer(gpujob_operator::NAME).await?;
//! manager.elect(Election::new(gpujob_operator::LEASE_NAMESPACE, gpujob_operator::NAME));
//! gpujob_operator::install(&mut manager, Default::default());
//! manager.run().await?;
//! # Ok(()) }
//! ```

mod accounting;
mod autoscaling;
mod awaited;
mod caches;
mod claims;
mod clock;
mod controllers;
mod forecasts;
mod health;
mod joining;
mod launcher;
mod metrics;
mod owners;
mod permissions;
mod queues;
mod requests;
mod scheduling;
mod settings;
mod slow_pods;
mod telemetry;
mod uninstall;
mod workloads;

use std::sync::Arc;

use reconcile_core::Manager;

use crate::caches::Caches;
use crate::launcher::Launcher;
use crate::metrics::Metrics;
use crate::scheduling::{SharedScheduler, State};
pub use crate::settings::{HealthCheck, ScaleUp, Settings, Webhook, WebhookAddress};
use crate::telemetry::Telemetry;
pub use crate::uninstall::{clean_up, release_pods};

/// The operator's name, and that of its Lease.
pub const NAME: &str = "gpujob-operator";

/// Where its Lease is by default. Like kube-scheduler's, it does not depend on where the program
/// runs, so that a copy on a laptop cannot schedule beside the one in the cluster.
pub const LEASE_NAMESPACE: &str = "kube-system";

/// Adds the operator to `manager`. Only one may run on a cluster at a time, so give the manager an
/// [election](Manager::elect) unless something else ensures that.
pub fn install(manager: &mut Manager, settings: Settings) {
    let caches = Arc::new(Caches::new(manager));
    let telemetry = Arc::new(Telemetry::new(manager, caches.clone()));
    let scheduler = Arc::new(SharedScheduler::default());
    let launcher = Arc::new(Launcher {
        short_of_nodes: autoscaling::ShortOfNodes::new(&caches, &settings),
        meter: accounting::install(manager, caches.clone(), scheduler.clone()),
        scheduler: scheduler.clone(),
        caches: caches.clone(),
        client: manager.client(),
    });

    let metrics = Metrics {
        caches: caches.clone(),
        telemetry: telemetry.clone(),
        scheduler: Arc::downgrade(&scheduler),
    };
    manager.register_metrics(|registry| registry.register_collector(Box::new(metrics)));
    manager.allow(permissions::beyond_informers(&settings));
    let queue_trigger = queues::install(manager, &caches, scheduler.clone());
    let node_trigger = health::install(manager, launcher.clone(), telemetry.clone(), &settings);
    forecasts::install(manager, caches.clone(), scheduler.clone());
    claims::install(manager, caches.clone());
    awaited::install(manager, caches.clone(), &settings);
    joining::other_names::install(manager, &caches.pods, &settings.scheduler_names);
    if let Some(webhook) = &settings.webhook {
        joining::webhook::install(manager, webhook);
    }
    slow_pods::install(manager, launcher.clone(), &settings);
    let short_of_nodes = launcher.short_of_nodes.clone();
    autoscaling::install(
        manager,
        caches.clone(),
        scheduler.clone(),
        short_of_nodes,
        &settings,
    );

    let mut feeds = scheduling::cluster_feeds(&caches);
    feeds.extend([
        workloads::job::install(manager, launcher.clone(), telemetry.clone(), &settings),
        workloads::pods::install(manager, launcher, telemetry.clone(), &settings),
    ]);
    manager.leader_task("scheduler", move |stop| async move {
        let state = State::new(caches, telemetry, &settings, [queue_trigger, node_trigger]);
        tokio::select! {
            biased;
            () = stop.requested() => Ok(()),
            failure = scheduler.run(state, feeds) => failure,
        }
    });
}

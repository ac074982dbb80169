//! The operator that runs GpuJobs as gangs.
//!
//! The `board` keeps the scheduler up to date with the cluster and holds its decisions. Two
//! controllers carry them out: `job` for GpuJobs, and `pods` for the pods that others make. To follow
//! a job from submission to binding, read `job/waiting.rs` and then `job/attempt.rs`. Beside them,
//! `queue` writes the queues' status, `claims` allocates DRA devices, `autoscale` asks for nodes,
//! and `monitor` reports.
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

mod autoscale;
mod board;
mod caches;
mod claims;
mod clock;
mod job;
mod monitor;
mod pods;
mod queue;
mod requests;
mod settings;
mod why;

use std::sync::Arc;
use std::time::Duration;

use reconcile_core::queue::Backoff;
use reconcile_core::{Controller, Manager};

use crate::board::{Board, State};
use crate::caches::Caches;
use crate::job::JobController;
use crate::monitor::Monitor;
use crate::pods::PodController;
use crate::queue::QueueController;
pub use crate::settings::{ScaleUp, Settings};

/// The operator's name, and that of its Lease.
pub const NAME: &str = "gpujob-operator";

/// Where its Lease is by default. Like kube-scheduler's, it does not depend on where the program
/// runs, so that a copy on a laptop cannot schedule beside the one in the cluster.
pub const LEASE_NAMESPACE: &str = "kube-system";

/// How many jobs are reconciled at once.
const CONCURRENCY: usize = 32;

/// A reconcile can be cut short anywhere and run again, so this only bounds a request that hangs.
const LONGEST_RECONCILE: Duration = Duration::from_secs(120);

/// How long a gang's GPUs are held while the requests that start it fail without progress.
const LONGEST_STALL: Duration = Duration::from_secs(60);

/// How long they are held for its volumes to be provisioned.
const LONGEST_PROVISIONING: Duration = Duration::from_secs(600);

/// A gang that fails to start holds GPUs meanwhile, so it never waits long to try again, however
/// many others fail.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(15));

/// Adds the operator to `manager`. Only one may run on a cluster at a time, so give the manager an
/// [election](Manager::elect) unless something else ensures that.
pub fn install(manager: &mut Manager, settings: Settings) {
    let settings = Arc::new(settings);
    let caches = Arc::new(Caches::new(manager));
    let controller = Controller::new("gpujob", &caches.jobs)
        .owns(&caches.pods)
        .owns(&caches.services)
        .concurrency(CONCURRENCY)
        .timeout(LONGEST_RECONCILE)
        .rate_limiter(RETRIES);
    let queues = Controller::new("gpuqueue", &caches.queues).concurrency(4);
    let monitor = Arc::new(Monitor::new(manager, caches.clone()));
    let board = Arc::new(Board::new(
        caches.clone(),
        monitor.clone(),
        controller.trigger(),
        queues.trigger(),
    ));
    monitor.serve(manager, &board);
    manager.add(queues, QueueController::new(board.clone()));
    let jobs = JobController::new(
        caches.clone(),
        board.clone(),
        settings.clone(),
        controller.trigger(),
    );
    manager.add(controller, jobs);
    claims::install(manager, &caches.dra);
    let wants = autoscale::install(manager, caches.clone(), board.clone(), &settings);
    let pods = PodController::install(manager, caches.clone(), board.clone(), wants);
    manager.leader_task("scheduler", move |stop| async move {
        let recover = |board: &mut State| {
            for queue in caches.queues.list() {
                queue::restore(board, &queue, &settings);
            }
            pods.recover_placed(board);
            job::restore(board, &caches);
            pods.recover_waiting(board);
        };
        tokio::select! {
            biased;
            () = stop.requested() => {}
            () = board.run(&settings, recover) => {}
        }
        Ok(())
    });
}

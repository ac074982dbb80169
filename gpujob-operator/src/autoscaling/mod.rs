//! What node autoscalers are shown: the demand that only more nodes can meet, and the nodes that
//! must stay.
//!
//! Other people's waiting pods show their demand themselves, by their condition. A waiting GpuJob
//! has no pods, so `placeholders` makes objects in their place, in the shape that `shape` gives.

mod marks;
mod placeholders;
mod resource_quotas;
mod shape;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::GangId;
use parking_lot::Mutex;
use reconcile_core::Manager;
use tokio::sync::watch;
use tokio::time::sleep;

use self::placeholders::{Placeholders, Shortage};
use crate::caches::{Caches, uid_of};
use crate::scheduling::{SharedScheduler, State};
use crate::{ScaleUp, Settings};

const SURVEY_EVERY: Duration = Duration::from_secs(1);

/// Demand is shown from the head of the pending queue until it comes to this many pods. The rest
/// follows as those start, so that a long queue costs the API server no more than a short one.
const MAX_PODS: usize = 1000;

/// How soon work that failed is tried again, and placeholders are checked for others' changes.
const RECHECK: Duration = Duration::from_secs(30);

/// The waiting gangs that autoscalers should find nodes for.
#[derive(Default)]
pub(crate) struct ShortOfNodes(Mutex<HashSet<GangId>>);

impl ShortOfNodes {
    pub fn contains(&self, id: &str) -> bool {
        self.0.lock().contains(id)
    }
}

pub(crate) fn install(
    manager: &mut Manager,
    caches: Arc<Caches>,
    scheduler: Arc<SharedScheduler>,
    settings: &Settings,
) -> Arc<ShortOfNodes> {
    let (client, short) = (manager.client(), Arc::new(ShortOfNodes::default()));
    let placeholders = Placeholders::new(client.clone(), caches.clone(), settings);
    let survey = Survey {
        caches,
        max_pods: match settings.scale_up {
            ScaleUp::Off => 0,
            _ => MAX_PODS,
        },
        short: short.clone(),
        shortage: watch::Sender::default(),
        nominated: watch::Sender::default(),
    };
    manager.leader_task("autoscalers", move |stop| async move {
        let work = async {
            let mut decisions = scheduler.with(|state| state.decisions()).await;
            // Before the first decision, a survey would undo all that the last leader had asked for.
            let _ = decisions.wait_for(|any| *any).await;
            scheduler.with(|state| survey.take(state)).await;
            let surveys = async {
                while decisions.changed().await.is_ok() {
                    sleep(SURVEY_EVERY).await;
                    decisions.mark_unchanged();
                    scheduler.with(|state| survey.take(state)).await;
                }
            };
            let placeholders = placeholders.follow(survey.shortage.subscribe());
            let marks = marks::follow(client, survey.nominated.subscribe());
            tokio::join!(surveys, placeholders, marks)
        };
        tokio::select! {
            biased;
            () = stop.requested() => {}
            _ = work => {}
        }
        Ok(())
    });
    short
}

/// Publishes what the scheduler knows to those who show it.
struct Survey {
    caches: Arc<Caches>,
    max_pods: usize,
    short: Arc<ShortOfNodes>,
    shortage: watch::Sender<Shortage>,
    nominated: watch::Sender<BTreeSet<Arc<str>>>,
}

impl Survey {
    fn take(&self, state: &mut State) {
        state.decide_now();
        let short = state.scheduler_for_reports().short_of_nodes(self.max_pods);
        let new: HashSet<_> = short.iter().cloned().collect();
        let old = std::mem::replace(&mut *self.short.0.lock(), new.clone());
        let job_of = |id: &GangId| {
            let key = state.key_of(id)?;
            let job = self.caches.jobs.get(key).ok()??;
            (uid_of(&job) == &**id).then(|| (key.clone(), id.clone(), job.metadata.generation))
        };
        // Other pods' conditions have to change.
        let changed = old.symmetric_difference(&new);
        (changed.filter(|id| job_of(id).is_none())).for_each(|id| state.wake(id));
        let jobs = short.iter().filter_map(job_of).collect();
        let levels = state.scheduler().levels().to_vec();
        publish(&self.shortage, Shortage { jobs, levels });
        let nodes = state.scheduler().nominated_nodes();
        publish(&self.nominated, BTreeSet::from_iter(nodes));
    }
}

fn publish<T: PartialEq>(sender: &watch::Sender<T>, new: T) {
    sender.send_if_modified(|old| std::mem::replace(old, new) != *old);
}

/// Waits for a change, but no longer than `limit`.
async fn changed_within<T>(value: &mut watch::Receiver<T>, limit: Option<Duration>) {
    tokio::select! {
        biased;
        Ok(()) = value.changed() => {}
        Some(()) = async { sleep(limit?).await; Some(()) } => {}
        else => std::future::pending().await,
    }
}

//! What node autoscalers are shown: the demand that only more nodes can meet, and the nodes that
//! must stay.
//!
//! Other people's waiting pods show their demand themselves, by their condition. A waiting GpuJob
//! has no pods, so objects are made in their place.
//!
//! | File | Job |
//! |---|---|
//! | `ways` | The GPU types and resources that can serve a job |
//! | `products`, `terms` | The node labels that stand for those |
//! | `shape` | The pod that asks for one of them, and for all else that a worker needs |
//! | `room`, `candidates` | Pins that pod to the kind of nodes that has room for a part of the job |
//! | `progress` | Moves on to the next candidate when the autoscaler refuses one |
//! | `placeholders`, `companions` | Write the objects, and read the answers |
//! | `resource_quotas` | Leaves out jobs that a namespace has no room for |
//! | `marks` | Keeps nominated nodes from being taken away |

mod candidates;
mod companions;
mod marks;
mod placeholders;
mod products;
mod progress;
mod resource_quotas;
mod room;
mod shape;
mod terms;
mod ways;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::workloads::pods::PLACEHOLDER_LABEL;
use gpu_scheduler::{GangId, NodeNeeds, Shortfall};
use gpu_types::cluster::Pod;
use gpu_types::{GpuJob, GpuJobSpec};
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use reconcile_core::{Index, Key, Manager};
use tokio::sync::watch;
use tokio::time::sleep;

use self::companions::Companions;
use self::placeholders::{Placeholders, ShortJob};
use crate::caches::{Caches, uid_of};
use crate::scheduling::{SharedScheduler, State};
use crate::{ScaleUp, Settings, requests};

const SURVEY_EVERY: Duration = Duration::from_secs(1);

/// Demand is shown from the head of the pending queue until it comes to this many pods. The rest
/// follows as those start, so that a long queue costs the API server no more than a short one.
const MAX_PODS: usize = 1000;

/// How soon work that failed is tried again.
const RECHECK: Duration = Duration::from_secs(30);

/// The waiting gangs that autoscalers should find nodes for.
pub(crate) struct ShortOfNodes {
    gangs: Mutex<HashSet<GangId>>,
    /// Where placeholders are made.
    namespace: String,
    /// Each is under its job's UID, and under the empty key.
    placeholders: Index<Pod>,
}

impl ShortOfNodes {
    pub fn new(caches: &Caches, settings: &Settings) -> Arc<Self> {
        let namespace = settings.scale_up_namespace.clone();
        let keys = move |pod: &Pod| {
            let job = pod
                .labels
                .get(PLACEHOLDER_LABEL)
                .filter(|_| pod.namespace == namespace);
            Vec::from_iter(
                job.into_iter()
                    .flat_map(|uid| [uid.to_owned(), String::new()]),
            )
        };
        Arc::new(Self {
            gangs: Mutex::default(),
            namespace: settings.scale_up_namespace.clone(),
            placeholders: caches.pods.index(keys),
        })
    }

    pub fn contains(&self, id: &str) -> bool {
        self.gangs.lock().contains(id)
    }

    /// Deletes the placeholders of a gang that is about to start. An autoscaler that saw them beside the bound
    /// workers would buy their nodes a second time. A failure holds up no gang, and the next round mends it.
    pub async fn withdraw(&self, client: &Client, id: &str) {
        self.gangs.lock().remove(id);
        let pods = self.placeholders.get(id);
        _ = requests::delete(client, &Vec::from_iter(pods.iter().map(|it| &**it))).await;
    }

    fn placeholders(&self) -> Vec<Arc<Pod>> {
        self.placeholders.get("")
    }
}

pub(crate) fn install(
    manager: &mut Manager,
    caches: Arc<Caches>,
    scheduler: Arc<SharedScheduler>,
    short: Arc<ShortOfNodes>,
    settings: &Settings,
) {
    let client = manager.client();
    let placeholders = Placeholders::new(client.clone(), caches.clone(), short.clone(), settings);
    let survey = Survey {
        caches,
        max_pods: match settings.scale_up {
            ScaleUp::Off => 0,
            _ => MAX_PODS,
        },
        short,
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
}

/// Deletes every object that asks for nodes, and takes our marks off the nodes.
pub(crate) async fn withdraw_all(client: &Client, namespace: &str) -> kube::Result<()> {
    let pods = Api::<core::Pod>::namespaced(client.clone(), namespace);
    let placeholders = ListParams::default().labels(PLACEHOLDER_LABEL);
    let pods = pods
        .delete_collection(&DeleteParams::default(), &placeholders)
        .await;
    let companions = async { Companions::read(client, namespace).await?.update(&[]).await };
    pods.and(companions.await)
        .and(marks::remove_all(client).await)
}

/// Publishes what the scheduler knows to those who show it.
struct Survey {
    caches: Arc<Caches>,
    max_pods: usize,
    short: Arc<ShortOfNodes>,
    shortage: watch::Sender<Vec<ShortJob>>,
    nominated: watch::Sender<BTreeSet<Arc<str>>>,
}

impl Survey {
    fn take(&self, state: &mut State) {
        state.decide_now();
        let short = state.scheduler_for_reports().short_of_nodes(self.max_pods);
        let new: HashSet<_> = short.iter().map(|it| it.id.clone()).collect();
        let old = std::mem::replace(&mut *self.short.gangs.lock(), new.clone());
        let job_of = |id: &GangId| {
            let job = self.caches.jobs.get(state.key_of(id)?).ok()??;
            (uid_of(&job) == &**id).then_some(job)
        };
        // Other pods' conditions have to change.
        let changed = old.symmetric_difference(&new);
        (changed.filter(|id| job_of(id).is_none())).for_each(|id| state.wake(id));
        let short_roles = |it: Shortfall| {
            let (job, roles) = (job_of(&it.id)?, it.needs?);
            Some(roles.into_iter().map(move |needs| {
                let spec = role_spec(&job, &needs);
                ShortJob {
                    key: Key::of(&*job),
                    uid: it.id.clone(),
                    generation: job.metadata.generation,
                    needs: match spec.compute_domain {
                        true => needs.in_compute_domain(),
                        false => needs,
                    },
                }
            }))
        };
        let short = short.into_iter().filter_map(short_roles).flatten();
        publish(&self.shortage, short.collect());
        let nodes = state.scheduler().nominated_nodes();
        publish(&self.nominated, BTreeSet::from_iter(nodes));
    }
}

/// The spec that the workers with these needs are made from.
fn role_spec(job: &GpuJob, needs: &NodeNeeds) -> GpuJobSpec {
    let mut roles = job.spec.resolved_roles().into_iter();
    let role = roles.nth(needs.role.unwrap_or(0));
    role.map_or_else(|| job.spec.clone(), |it| it.spec)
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

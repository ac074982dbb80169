//! The controller for pods that others made with `schedulerName: gpujob`, one group at a time.
//!
//! Everything that must outlive a crash is in the pods' annotations.

mod condition;
mod gangs;
mod reconcile;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::workloads::pods::{PodGroup, group_of};
use gpu_types::cluster::Pod;
use reconcile_core::{
    Action, Context, Controller, Event, Key, Manager, Reconciler, Result, async_trait,
};

use self::gangs::Next;
use self::reconcile::{Memory, Reconcile};
use super::memories::Memories;
use crate::autoscaling::ShortOfNodes;
use crate::controllers;
use crate::launcher::Launcher;
use crate::scheduling::{Feed, Kind, State};

/// How many groups of one namespace are reconciled at once, and so how many lone pods' Bindings are
/// in flight.
const CONCURRENCY: usize = 64;

/// How often a group looks whether the missing node of one of its pods has appeared.
const MISSING_NODE_POLL: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct PodController {
    launcher: Arc<Launcher>,
    short_of_nodes: Arc<ShortOfNodes>,
    kind: Arc<Kind>,
    memories: Arc<Memories<Memory>>,
}

/// Adds the controller, and returns the feed that gives a new leader's scheduler its gangs.
pub(crate) fn install(
    manager: &mut Manager,
    launcher: Arc<Launcher>,
    short_of_nodes: Arc<ShortOfNodes>,
) -> Feed {
    let pods = &launcher.caches.pods;
    let controller = Controller::keyed("pods").watches(pods.filter(matters), key_of);
    let by_group = pods.index(|pod| key_of(pod).map(|key| key.to_string()));
    let kind = Kind {
        trigger: controller.trigger(),
        pods_of: Box::new(move |key| by_group.get(&key.to_string())),
    };
    let reconciler = PodController {
        launcher,
        short_of_nodes,
        kind: Arc::new(kind),
        memories: Arc::default(),
    };
    manager.add(
        controllers::for_tenants(controller, CONCURRENCY),
        reconciler.clone(),
    );
    let mut once = Some(reconciler);
    Box::new(move |state, _| once.take().into_iter().for_each(|it| it.sync_all(state)))
}

impl PodController {
    fn group<'a>(&self, key: &'a Key, pods: &'a [Arc<Pod>]) -> PodGroup<'a> {
        let exists = |node: &str| self.launcher.caches.node_exists(node);
        PodGroup::new(key.name(), pods.iter().map(|pod| &**pod), exists)
    }

    fn sync(&self, state: &mut State, key: &Key, group: &PodGroup, memory: &mut Memory) -> Next {
        let pause = memory.pause();
        memory.gangs.register(state, &self.kind, key, group);
        memory.gangs.sync(state, group, pause.as_ref())
    }

    /// Syncs every group before the first decision, so that what runs keeps its room and the oldest
    /// waiting gang goes first. Reconciles keep them in sync from then on.
    fn sync_all(&self, state: &mut State) {
        let pods = self.launcher.caches.pods.list();
        for key in BTreeSet::from_iter(pods.iter().filter_map(|pod| key_of(pod))) {
            let pods = (self.kind.pods_of)(&key);
            if let Ok(mut memory) = self.memories.of(&key).try_lock()
                && let Next::Enqueue(gang) | Next::Bind(gang) =
                    self.sync(state, &key, &self.group(&key, &pods), &mut memory)
            {
                // The reconcile finds out again if a placement does not hold.
                let _ = state.sync(gang);
            }
        }
    }
}

#[async_trait]
impl Reconciler for PodController {
    type Object = Key;

    async fn reconcile(&self, _: Arc<Key>, cx: &Context<'_>) -> Result<Action> {
        let (key, scheduler) = (cx.key(), &self.launcher.scheduler);
        // Lets `sync_all` have the memory first.
        scheduler.with(|_| ()).await;
        let (memory, mut pods) = (self.memories.of(key), (self.kind.pods_of)(key));
        let mut memory = memory.lock().await;
        // During a start every ephemeral volume gets its place, which must not make the pods unlike.
        let volumes = memory.gangs.start.is_none();
        if pods.iter().any(|pod| {
            pod.node_name.is_none()
                && pod.constraints.claims.len() + pod.constraints.volumes.len() > 0
        }) {
            let resolve = |state: &mut State| {
                for pod in &mut pods {
                    if let Some(resolved) = state.scheduler().with_generated_claims(pod, volumes) {
                        *pod = resolved.into();
                    }
                }
            };
            scheduler.with(resolve).await;
        }
        let group = self.group(key, &pods);
        let next = (scheduler.with(|state| self.sync(state, key, &group, &mut memory))).await;
        if memory.gangs.ids.is_none() {
            self.memories.remove(key);
        }
        let poll = (group.stranded > 0 || memory.gangs.is_out_of_sync).then_some(MISSING_NODE_POLL);
        let mut reconcile = Reconcile {
            group: &group,
            memory: &mut memory,
            launcher: &self.launcher,
            short_of_nodes: &self.short_of_nodes,
            recorder: cx.recorder(),
            batch: None,
        };
        let again = reconcile.run(next).await?;
        Ok(controllers::requeue(again.into_iter().chain(poll).min()))
    }
}

fn key_of(pod: &Pod) -> Option<Key> {
    Some(Key::new(&pod.namespace, &group_of(pod)?))
}

/// Leaves out what the kubelet reports of a pod while it runs.
fn matters(event: &Event<Pod>) -> bool {
    let Event::Updated { old, new, .. } = event else {
        return true;
    };
    old.node_name.is_none()
        || old.has_ended() != new.has_ended()
        || old.deletion_timestamp != new.deletion_timestamp
        || old.labels != new.labels
        || old.annotations != new.annotations
        || old.owner != new.owner
}

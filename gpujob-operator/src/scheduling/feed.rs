//! Passes the informers' changes to the scheduler.

use std::task::{Context, Poll};

use futures::StreamExt;
use gpu_scheduler::{ClusterObject, ObjectKind};
use gpu_types::cluster::DeviceTaintRule;
use reconcile_core::{Event, Informer};

use super::state::State;
use crate::caches::Caches;

/// Applies every change so far, and has the context woken for the next.
pub(crate) type Feed = Box<dyn FnMut(&mut State, &mut Context<'_>) + Send>;

/// The feed of an informer's events. It subscribes at its first use, when this replica leads.
pub(crate) fn feed<T: Send + Sync + 'static>(
    informer: &Informer<T>,
    mut on_event: impl FnMut(&mut State, Event<T>) + Send + 'static,
) -> Feed {
    let (informer, mut events) = (informer.clone(), None);
    Box::new(move |state, cx| {
        let events = events.get_or_insert_with(|| informer.subscribe());
        while let Poll::Ready(Some(event)) = events.poll_next_unpin(cx) {
            on_event(state, event);
        }
    })
}

/// The feeds of everything but workloads. They must come before those of the gangs placed on them.
pub(crate) fn cluster_feeds(caches: &Caches) -> Vec<Feed> {
    let rules = caches.taint_rules.iter().map(|it| taint_rules(it, caches));
    let others = [
        objects(&caches.topologies, ObjectKind::Topology),
        objects(&caches.namespaces, ObjectKind::Namespace),
        objects(&caches.queues, ObjectKind::Queue),
        objects(&caches.storage_classes, ObjectKind::StorageClass),
        objects(&caches.volumes, ObjectKind::Volume),
        objects(&caches.volume_claims, ObjectKind::VolumeClaim),
        objects(&caches.csi_nodes, ObjectKind::CsiNode),
        objects(&caches.csi_drivers, ObjectKind::CsiDriver),
        objects(&caches.storage_capacities, ObjectKind::StorageCapacity),
        objects(&caches.device_classes, ObjectKind::DeviceClass),
        objects(&caches.claim_templates, ObjectKind::ClaimTemplate),
        objects(&caches.resource_slices, ObjectKind::ResourceSlice),
        objects(&caches.resource_claims, ObjectKind::ResourceClaim),
        objects(&caches.nodes, ObjectKind::Node),
        objects(&caches.pods, ObjectKind::Pod),
    ];
    rules.chain(others).collect()
}

/// A rule stays as long as the cluster serves it in any version.
fn taint_rules(informer: &Informer<DeviceTaintRule>, caches: &Caches) -> Feed {
    let versions = caches.taint_rules.clone();
    feed(informer, move |state, event| {
        let (Event::Added { key, .. } | Event::Updated { key, .. } | Event::Deleted { key, .. }) =
            &event
        else {
            return;
        };
        match versions.iter().find_map(|it| it.get(key).ok()?) {
            Some(rule) => state.scheduler_mut().sync_object(&*rule),
            None => {
                (state.scheduler_mut()).remove_object(ObjectKind::DeviceTaintRule, "", key.name())
            }
        }
    })
}

fn objects<T>(informer: &Informer<T>, kind: ObjectKind) -> Feed
where
    T: PartialEq + Send + Sync + 'static,
    for<'a> &'a T: Into<ClusterObject<'a>>,
{
    feed(informer, move |state, event| match event {
        // Such as a node's heartbeat.
        Event::Updated { old, new, .. } if old == new => {}
        Event::Added { new, .. } | Event::Updated { new, .. } => {
            state.scheduler_mut().sync_object(&*new);
        }
        Event::Deleted { key, .. } => {
            let namespace = key.namespace().unwrap_or_default();
            (state.scheduler_mut()).remove_object(kind, namespace, key.name());
        }
        _ => {}
    })
}

//! Passes the cluster's changes to the scheduler.

use std::task::{Context, Poll};

use futures::StreamExt;
use gpu_scheduler::Scheduler;
use gpu_types::GpuTopology;
use reconcile_core::{Event, Informer, Key};

use crate::caches::Caches;

/// Applies what is waiting in one subscription, and says whether anything was.
type Pump = Box<dyn FnMut(&mut Scheduler, &mut Context<'_>) -> bool + Send>;

pub(super) struct Feed(Vec<Pump>);

impl Feed {
    /// The informers must have synced. Then the first `drain` brings the whole cluster.
    pub fn new(caches: &Caches) -> Self {
        fn namespace(key: &Key) -> &str {
            key.namespace().unwrap_or_default()
        }
        Self(vec![
            pump(
                &caches.topologies,
                |scheduler, topology| {
                    if topology.metadata.name.as_deref() == Some(GpuTopology::NAME) {
                        scheduler.set_topology(Some(topology));
                    }
                },
                |scheduler, key| {
                    if key.name() == GpuTopology::NAME {
                        scheduler.set_topology(None);
                    }
                },
            ),
            pump(&caches.namespaces, Scheduler::set_namespace, |s, key| {
                s.remove_namespace(key.name())
            }),
            pump(&caches.queues, Scheduler::set_queue, |s, key| {
                s.remove_queue(key.name())
            }),
            pump(&caches.classes, Scheduler::set_storage_class, |s, key| {
                s.remove_storage_class(key.name())
            }),
            pump(&caches.volumes, Scheduler::set_volume, |s, key| {
                s.remove_volume(key.name())
            }),
            pump(&caches.claims, Scheduler::set_volume_claim, |s, key| {
                s.remove_volume_claim(namespace(key), key.name())
            }),
            pump(&caches.csi_nodes, Scheduler::set_csi_node, |s, key| {
                s.remove_csi_node(key.name())
            }),
            pump(
                &caches.dra.slices,
                Scheduler::set_resource_slice,
                |s, key| s.remove_resource_slice(key.name()),
            ),
            pump(
                &caches.dra.claims,
                Scheduler::set_resource_claim,
                |s, key| s.remove_resource_claim(namespace(key), key.name()),
            ),
            pump(&caches.nodes, Scheduler::set_node, |s, key| {
                s.remove_node(key.name())
            }),
            pump(&caches.pods, Scheduler::set_pod, |s, key| {
                s.remove_pod(namespace(key), key.name())
            }),
        ])
    }

    /// Applies every change so far, and says whether there was any. `cx` is woken for the next.
    pub fn drain(&mut self, scheduler: &mut Scheduler, cx: &mut Context<'_>) -> bool {
        self.0
            .iter_mut()
            .fold(false, |changed, pump| pump(scheduler, cx) | changed)
    }
}

fn pump<T: PartialEq + Send + Sync + 'static>(
    informer: &Informer<T>,
    set: fn(&mut Scheduler, &T),
    remove: fn(&mut Scheduler, &Key),
) -> Pump {
    let mut events = informer.subscribe();
    Box::new(move |scheduler, cx| {
        let mut changed = false;
        while let Poll::Ready(Some(event)) = events.poll_next_unpin(cx) {
            match event {
                // Such as a node's heartbeat.
                Event::Updated { old, new, .. } if old == new => continue,
                Event::Added { new, .. } | Event::Updated { new, .. } => set(scheduler, &new),
                Event::Deleted { key, .. } => remove(scheduler, &key),
                _ => continue,
            }
            changed = true;
        }
        changed
    })
}

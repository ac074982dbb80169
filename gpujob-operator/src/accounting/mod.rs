//! The accounts: what each queue's pods have held, added to that day's GpuAccount once a minute.
//!
//! Nothing is counted twice, because an account says up to when it has counted, and is only ever
//! replaced on condition that it has not changed. So any leader can go on from what it reads.
//!
//! | File | Job |
//! |---|---|
//! | `meter` | On every replica: when each pod took its GPUs, and when it gave them back |
//! | `loss` | Whether a pod's end undid its work, and why |
//! | `bookkeeper` | On the leader: which queue is due, and what has been written |
//! | `tally` | Adds up one queue's pods over a span of time |
//! | `store` | The requests |
//! | `metrics` | The same figures for Prometheus |

mod bookkeeper;
mod loss;
mod meter;
mod metrics;
mod store;
mod tally;

use std::sync::Arc;

use futures::StreamExt;
use gpu_types::GpuAccount;
use reconcile_core::{Manager, Permission};

use self::bookkeeper::Bookkeeper;
pub(crate) use self::meter::Meter;
use self::metrics::Counters;
use crate::{caches::Caches, clock, scheduling::SharedScheduler};

/// Whole seconds since the Unix epoch, which is how Kubernetes stamps pods.
type Second = u64;

const HOUR: Second = 3600;
const DAY: Second = 24 * HOUR;

fn now() -> Second {
    clock::now().as_secs()
}

pub(crate) fn install(
    manager: &mut Manager,
    caches: Arc<Caches>,
    scheduler: Arc<SharedScheduler>,
) -> Arc<Meter> {
    let (meter, counters) = (
        Arc::new(Meter::new(caches.clone())),
        Arc::<Counters>::default(),
    );
    let collector = metrics::Collector::new(&meter, counters.clone());
    manager.register_metrics(|registry| registry.register_collector(Box::new(collector)));
    let verbs = ["get", "list", "create", "update", "deletecollection"];
    manager.allow([Permission::of::<GpuAccount>(verbs)]);

    // A standby meters too, so that it knows of the pods that went after the leader's last write.
    let follower = meter.clone();
    manager.task("meter", move |stop| async move {
        let mut events = std::pin::pin!(caches.pods.subscribe().take_until(stop.requested()));
        while let Some(event) = events.next().await {
            follower.observe(event, now());
        }
        Ok(())
    });
    let bookkeeper = Bookkeeper::new(manager.client(), meter.clone(), scheduler, counters);
    manager.leader_task("accounts", move |stop| async move {
        bookkeeper.run(stop).await;
        Ok(())
    });
    meter
}

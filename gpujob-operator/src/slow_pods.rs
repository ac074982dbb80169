//! Shortens the grace periods of stopping pods that a preemptor waits for, or that would outlast their
//! queue's `maxTimeLimit`.
//!
//! A victim is evicted with a limited grace period. A pod that was stopping already, as after a
//! suspension or a time limit, is no victim, and would keep its node for as long as it likes.

use std::sync::Arc;
use std::time::Duration;

use gpu_types::{cluster::Pod, names};
use reconcile_core::{Index, Manager};
use tokio::time::sleep;

use crate::launcher::Launcher;
use crate::workloads::job::halted_at;
use crate::{Settings, clock, requests};

/// How often the slow pods are looked at, while anything has to hurry.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The pause after a deletion has failed.
const RETRY_AFTER: Duration = Duration::from_secs(15);

/// The one value under which all slow pods are indexed.
const SLOW: &str = "slow";

struct SlowPods {
    launcher: Arc<Launcher>,
    limit: Duration,
    /// Our scheduler's pods whose grace period is above the limit, whether they are stopping or not.
    slow: Index<Pod>,
}

/// Adds the leader's task that shortens grace periods.
pub(crate) fn install(manager: &mut Manager, launcher: Arc<Launcher>, settings: &Settings) {
    let limit = settings.max_eviction_grace;
    let slow = launcher.caches.pods.index(move |pod: &Pod| {
        let is_slow = u64::from(pod.deletion_grace_seconds) > limit.as_secs();
        let is_ours = pod.scheduler_name == names::SCHEDULER && pod.node_name.is_some();
        (is_slow && is_ours && !pod.has_ended()).then(|| SLOW.to_owned())
    });
    let pods = SlowPods {
        launcher,
        limit,
        slow,
    };
    manager.leader_task("slow-pods", move |stop| async move {
        tokio::select! {
            biased;
            () = stop.requested() => {}
            () = pods.follow() => {}
        }
        Ok(())
    });
}

impl SlowPods {
    async fn follow(&self) {
        let scheduler = &self.launcher.scheduler;
        let mut decisions = scheduler.with(|state| state.decisions()).await;
        loop {
            decisions.mark_unchanged();
            let hurry = scheduler.with(|state| state.must_hurry()).await;
            let mut pods = match hurry.is_empty() {
                true => Vec::new(),
                false => self.slow.get(SLOW),
            };
            pods.retain(|pod| hurry.has_pod(pod));
            if let Err(error) = self.hasten(&pods).await {
                let cause = requests::explain(&error);
                tracing::warn!("cannot shorten the grace period of a stopping pod: {cause}");
                sleep(RETRY_AFTER).await;
            }
            sleep(CHECK_EVERY).await;
            if hurry.is_empty() && decisions.changed().await.is_err() {
                return;
            }
        }
    }

    async fn hasten(&self, pods: &[Arc<Pod>]) -> kube::Result<()> {
        let (client, pods) = (&self.launcher.client, pods.iter().map(|pod| &**pod));
        let (deleted, mut halted): (Vec<_>, Vec<_>) =
            pods.partition(|pod| pod.deletion_timestamp.is_some());
        // A deletion loses a finished job's logs, so it comes only once the time is up.
        let is_overdue = |since: Duration| clock::until(since.saturating_add(self.limit)).is_none();
        halted.retain(|pod| halted_at(&self.launcher.caches, pod).is_some_and(is_overdue));
        let shortened = requests::delete_within(client, &deleted, self.limit).await;
        shortened.and(requests::delete_within(client, &halted, Duration::ZERO).await)
    }
}

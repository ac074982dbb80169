//! The step before binding on DRA nodes: every worker's claim gets its devices.

use std::sync::OnceLock;
use std::time::Duration;

use gpu_types::cluster::Pod;
use gpu_types::names;
use reconcile_core::{Action, Result};

use super::Pass;
use super::record::Record;
use crate::board::id_of;
use crate::claims::{Refusal, Wanted};
use crate::requests::{self, Interrupted};
use crate::why::Why;

impl Pass<'_> {
    /// To be called once the placement is confirmed. `None` means that the workers may be bound.
    ///
    /// The API server lets two claims have one device. So they are never bound in the reconcile
    /// that allocates: the next one sees every allocation up to ours, and confirms again.
    pub(super) async fn claim_devices(
        &mut self,
        record: &Record,
        workers: &[&Pod],
    ) -> Result<Option<Action>> {
        let Some(resource) = record.gpu_resource().filter(|it| names::is_claimed(it)) else {
            return Ok(None);
        };
        let (dra, client, id) = (&self.caches.dra, self.client, id_of(self.job));
        let pending = self.board.with(|it| it.view().pending_devices(id)).await;
        if pending.is_empty() {
            let mut unbound = workers.iter().filter(|pod| pod.node_name.is_none());
            let Some(pod) = unbound.find(|pod| !dra.is_ready(pod)) else {
                return Ok(None);
            };
            let why = format!(
                "ResourceClaim {} lost its GPUs before its worker was bound",
                pod.name
            );
            return self.give_up(Why::new("PlacementLost", why)).await.map(Some);
        }

        let nodes: Vec<_> = record.nodes().collect();
        let wanted = pending.iter().map(|(rank, devices)| Wanted {
            pod: workers[*rank as usize],
            node: nodes[*rank as usize],
            resource,
            devices,
        });
        let wanted: Vec<_> = wanted.collect();
        let refused = OnceLock::new();
        let allocate = |at: usize| {
            let (wanted, refused) = (&wanted[at], &refused);
            async move {
                if refused.get().is_none()
                    && let Some(refusal) = dra.allocate(client, wanted).await?
                {
                    let _ = refused.set((wanted.node, refusal));
                }
                Ok(())
            }
        };
        let result = match dra.make_way(client, &wanted).await {
            Ok(()) => requests::for_each((0..wanted.len()).collect(), allocate).await,
            Err(error) => Err(Interrupted {
                error,
                item: 0,
                progressed: false,
            }),
        };
        if let Some((node, refusal)) = refused.into_inner() {
            let why = Why::new("ClaimRefused", format!("a worker got no GPU: {refusal}"));
            return Ok(Some(match refusal {
                // Other nodes may serve the share in another way.
                Refusal::ShareDropped(_) => self.shun(node.into(), why).await?,
                _ => self.give_up(why).await?,
            }));
        }
        let outcome = self
            .after_requests(record, "given their GPUs", result)
            .await;
        // No pod has changed, so no event brings the next reconcile.
        outcome.map(|_| Some(Action::requeue_after(Duration::ZERO)))
    }
}

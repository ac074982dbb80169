//! A placed job that must stop: suspended, out of time, or preempted.

use gpu_scheduler::Stop;
use gpu_types::cluster::{Pod, PodPhase};
use reconcile_core::{Action, Result};

use super::record::{Cause, Record};
use super::status;
use super::{Pass, progress};
use crate::board::id_of;
use crate::requests::{self, Evicted};
use crate::why::Why;

impl Pass<'_> {
    /// Ends the attempt if it must end. Its next reconcile gives up the places.
    pub(super) async fn stop_if_told(&mut self, record: &Record) -> Result<Option<Action>> {
        let id = id_of(self.job);
        let order = self.board.with(|board| board.stop_order(id)).await;
        let is_over = || {
            record
                .ending
                .is_some_and(|it| it.cause == Cause::LastFailure)
                || self.has_succeeded()
        };
        if (order.is_none() && !self.job.spec.suspend) || is_over() {
            return Ok(None);
        }
        let status = match &order {
            Some(stop @ Stop::TimedOut { .. }) => {
                status::failed(self.job, &Why::new("TimedOut", stop.to_string()))
            }
            _ if self.job.spec.suspend => status::waiting(
                self.job,
                &Why::new("Suspended", Stop::Suspended.to_string()),
            ),
            // It is shrinking, and its workers are already being stopped.
            Some(Stop::Preempted { keep: 1.., .. }) if record.ending.is_some() => return Ok(None),
            Some(stop @ Stop::Preempted { keep, .. }) => {
                // Here the pods go before the status is written, since a budget may refuse. After a
                // crash in between, the claimant's hold brings the order back.
                let pods: Vec<_> = self.workers().collect();
                if let Evicted::Refused(why) = requests::evict_gang(self.client, &pods).await? {
                    self.board
                        .with(|board| board.eviction_refused(id, &why))
                        .await;
                    return Ok(None);
                }
                let why = Why::new("Preempted", stop.to_string());
                if *keep > 0 {
                    return self.disrupt(record, &why).await.map(Some);
                }
                status::preempted(self.job, &why)
            }
            _ => return Ok(None),
        };
        self.write(&status).await?;
        Ok(Some(Action::done()))
    }

    /// Whether every worker had finished its work before it could be stopped.
    fn has_succeeded(&self) -> bool {
        let succeeded = |pod: &Pod| {
            pod.phase == PodPhase::Succeeded
                && pod.deletion_timestamp.is_none()
                && pod.disruption.is_none()
        };
        self.workers().next().is_some() && self.workers().all(succeeded)
    }

    /// The pods of the current attempt.
    fn workers(&self) -> impl Iterator<Item = &Pod> {
        let attempt = Some(status::attempt(self.job));
        let pods = self.pods.iter().map(|pod| &**pod);
        pods.filter(move |pod| progress::attempt_of(pod) == attempt)
    }
}

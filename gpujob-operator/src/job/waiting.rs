//! A job without a placement: clear away its old pods, put it in line, and record the scheduler's
//! answer.

use std::time::Duration;

use gpu_scheduler::{Gang, Placement};
use gpu_types::GpuJobStatus;
use gpu_types::cluster::Pod;
use reconcile_core::{Action, Result};
use tokio::time::Instant;

use super::dry_runs::Denial;
use super::record::Record;
use super::status;
use super::{Pass, progress};
use crate::board::{Standing, State, id_of};
use crate::why::Why;
use crate::{LONGEST_STALL, requests};

/// For this long after an attempt, the job is in line although its old pods still run, so that it
/// has first call on their GPUs. Longer, and it could keep other GPUs idle for that long.
const IN_LINE_WHILE_CLEARING: Duration = Duration::from_secs(60);

/// How long past its grace period a pod on a node that is not ready counts as perhaps alive.
const LOST_NODE_PATIENCE: Duration = Duration::from_secs(120);
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// How often a job looks again at old pods that are slow to go.
const CLEARING_POLL: Duration = Duration::from_secs(5);

impl<'a> Pass<'a> {
    pub(super) async fn wait(&mut self) -> Result<Action> {
        let old: Vec<_> = self.pods.iter().map(|pod| &**pod).collect();
        let deleted = requests::delete(self.client, &old).await;
        let action = self.queue_up().await;
        deleted?;
        action
    }

    async fn queue_up(&mut self) -> Result<Action> {
        let lingering = self.lingering();
        if let Some((pod, waited)) = lingering
            && waited >= IN_LINE_WHILE_CLEARING
        {
            let why = format!("waits for pod {} of its last attempt to stop", pod.name);
            return self
                .stand_aside(Some(Why::new("WorkersStopping", why)), CLEARING_POLL)
                .await;
        }
        if let Some(pause) = self.notes.pause() {
            // The status still tells what went wrong.
            return self.stand_aside(None, pause).await;
        }

        let id = id_of(self.job);
        let standing = self
            .board
            .with(|board| {
                // Its claimant does not wait for a dry run.
                if board.stop_order(id).is_some() {
                    board.withdraw(id);
                }
                board.decided_standing(id)
            })
            .await;
        let review = matches!(standing, Standing::Waiting(_))
            && self.notes.turn_for_review(&self.dry_runs.reviews);
        let unjudged = self.notes.admitted().is_none();
        if (unjudged || review)
            && let Err(why) = self.judge()
        {
            self.notes.forget_admitted();
            self.notes.set_back();
            self.notes.take_turns(&self.dry_runs.retries);
            let pause = self.notes.pause().unwrap_or_default();
            return self.stand_aside(Some(why), pause).await;
        }
        if self.notes.admitted().is_none() {
            // The dry run's answer wakes it. Until then an edited job keeps its standing, so that
            // it does not lose its turn.
            return Ok(Action::done());
        }

        let is_outdated = self.offer_is_outdated(&standing, lingering.is_some()).await;
        match standing {
            _ if !self.notes.submitted || is_outdated => self.submit().await,
            Standing::Out | Standing::Placed => self.submit().await,
            Standing::Submitted => {}
            Standing::Waiting(_) if lingering.is_none() && !self.notes.shunned.is_empty() => {
                self.notes.shunned.clear();
                self.submit().await;
            }
            // The status still tells why the last attempt ended, and no new one starts beside it.
            _ if lingering.is_some() => {
                self.tell(&self.job.status.clone().unwrap_or_default())
                    .await?;
            }
            Standing::Waiting(reason) => {
                let why = |board: &mut State| Why::waiting(&reason, board.obstacle(id));
                let why = self.board.with(why).await;
                self.tell(&status::waiting(self.job, &why)).await?;
            }
            Standing::Offered(placement) => return self.record(&placement).await,
        }
        let next_look = if lingering.is_some() {
            Some(CLEARING_POLL)
        } else {
            self.notes.review_in()
        };
        Ok(next_look.map_or(Action::done(), Action::requeue_after))
    }

    /// An offer that waits for old pods to stop must not outlast the queues' terms that allowed it.
    async fn offer_is_outdated(&mut self, standing: &Standing, must_wait: bool) -> bool {
        let earlier = self.notes.offered_under.take();
        if !matches!(standing, Standing::Offered(_)) || !must_wait && earlier.is_none() {
            return false;
        }
        let id = id_of(self.job);
        let admission = self.board.with(|board| board.view().admission(id)).await;
        let terms = admission.map(|it| self.caches.terms_of_queue(&it.queue));
        let is_outdated = earlier.is_some() && earlier != terms;
        self.notes.offered_under = terms.filter(|_| !is_outdated);
        is_outdated
    }

    /// A pod of an earlier attempt that may still run, and how long such pods have been awaited.
    pub(super) fn lingering(&mut self) -> Option<(&'a Pod, Duration)> {
        if self.pods.is_empty() {
            self.notes.clearing_since = None;
            return None;
        }
        let waited = self
            .notes
            .clearing_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        let template = self
            .job
            .spec
            .template
            .as_ref()
            .and_then(|template| template.spec.as_ref());
        let grace = template
            .and_then(|pod| pod.termination_grace_period_seconds)
            .unwrap_or(DEFAULT_GRACE_SECONDS);
        let overdue =
            waited >= Duration::from_secs(grace.unsigned_abs()).saturating_add(LOST_NODE_PATIENCE);
        let may_run = |pod: &&Pod| match pod.node_name.as_deref() {
            _ if pod.has_ended() => false,
            None => pod.deletion_timestamp.is_none(),
            Some(node) => {
                // It was given up on before the last attempt began.
                let is_older = progress::attempt_of(pod) < Some(status::attempt(self.job));
                let is_awaited = !overdue && !is_older;
                self.caches.node_exists(node) && (is_awaited || self.caches.node_is_ready(node))
            }
        };
        self.pods
            .iter()
            .map(|pod| &**pod)
            .find(may_run)
            .map(|pod| (pod, waited))
    }

    /// Starts a dry run of one worker, or takes its answer into the notes.
    fn judge(&mut self) -> Result<(), Why> {
        let Some(dry_run) = &mut self.notes.dry_run else {
            (self.job.validate()).map_err(|invalid| Why::invalid(invalid.to_string()))?;
            let (client, job) = (self.client.clone(), self.shared_job.clone());
            let its_own = !self.notes.may_share_dry_run();
            self.notes.dry_run = Some(self.dry_runs.start(client, job, its_own));
            return Ok(());
        };
        let Some(answer) = dry_run.answer() else {
            return Ok(());
        };
        self.notes.dry_run = None;
        let gang = match (answer, self.notes.admitted()) {
            (Ok(pod), _) => Gang::from_job(id_of(self.job), self.job, Some(&pod))
                .map_err(|reason| Why::from(&reason))?,
            (Err(Denial::Failed(_)), Some(earlier)) => earlier.clone(),
            (Err(Denial::Refused(why) | Denial::Failed(why)), _) => return Err(why),
        };
        self.notes.set_admitted(gang);
        Ok(())
    }

    /// The one write that begins an attempt. It fails if the job has changed since it was read.
    pub(super) async fn record(&mut self, placement: &Placement) -> Result<Action> {
        let record = Record::new(&self.job.spec, placement);
        let status = status::placed(self.job, &record);
        // Before the write, which may land though it fails.
        self.notes.unbound = status.attempt;
        self.tell(&status).await?;
        self.notes.dry_run = None;
        Ok(Action::done())
    }

    /// Writes the scheduler's answer. GPUs may be held for the job meanwhile, so it cannot try for ever.
    async fn tell(&mut self, status: &GpuJobStatus) -> Result<()> {
        let written = self.write(status).await;
        if written.is_ok() {
            self.notes.progressed();
        } else if self.notes.stalled_for() >= LONGEST_STALL {
            // Its next reconcile leaves the line.
            self.notes.set_back();
        }
        written
    }

    async fn submit(&mut self) {
        if let Some(gang) = self.notes.admitted().cloned() {
            let gang = gang.avoiding(&self.notes.shunned);
            self.board.with(|board| board.submit_job(gang)).await;
            self.notes.submitted = true;
        }
    }

    /// Leaves the line for a while. The job keeps its ticket.
    async fn stand_aside(&mut self, why: Option<Why>, pause: Duration) -> Result<Action> {
        self.board
            .with(|board| board.withdraw(id_of(self.job)))
            .await;
        if let Some(why) = why {
            self.write(&status::waiting(self.job, &why)).await?;
        }
        Ok(Action::requeue_after(pause))
    }
}

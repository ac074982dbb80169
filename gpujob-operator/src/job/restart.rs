//! An attempt that has broken: stop all its workers, settle who is to blame, and begin the next.

use std::time::Duration;

use gpu_scheduler::Gang;
use gpu_types::{Span, WorkerFailure};
use k8s_openapi::api::core::v1::ObjectReference;
use reconcile_core::{Action, Result, Severity};
use tokio::time::Instant;

use super::Pass;
use super::record::{Cause, Ending, Record};
use super::status;
use crate::board::{Standing, id_of};
use crate::why::Why;
use crate::{clock, requests};

/// The pause after a worker has failed. The gang keeps its GPUs meanwhile, so it stays short.
const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(120);

/// A job whose attempts keep being disrupted before they run pauses for longer each time. From this
/// long, it gives its GPUs up meanwhile.
const LONG_PAUSE: Duration = Duration::from_secs(5);

/// How long the status goes on telling why the attempt ended, while its workers have not stopped.
const SLOW_TO_STOP: Duration = Duration::from_secs(60);

/// How often a job looks again at workers that are slow to stop. Their nodes may have died.
const STOPPING_POLL: Duration = Duration::from_secs(5);

const NO_ROOM: &str = "there is no room for the workers that must move";

impl Pass<'_> {
    /// A worker has failed of its own accord.
    pub(super) async fn fail(&mut self, record: &Record, failure: WorkerFailure) -> Result<Action> {
        let (spent, most) = (status::restarts(self.job), self.job.spec.max_restarts);
        let why = |rest: String| Why::new("WorkerFailed", format!("{rest}: {}", failure.message));
        let mut status = if spent < most {
            let why = why(format!("restart {} of {most}", spent + 1));
            let mut status = status::ending(self.job, &record.ended_by(Cause::Failure), &why);
            status.restarts = Some(spent + 1);
            status
        } else if self.pods.iter().all(|pod| pod.has_ended()) {
            status::failed(self.job, &last_words(&failure, spent))
        } else {
            let why = why("stopping, with no restart left".into());
            status::ending(self.job, &record.ended_by(Cause::LastFailure), &why)
        };
        let node = failure.node.clone();
        status.last_failure = Some(failure);
        if spent >= most {
            self.note_start(&mut status);
        }
        self.write(&status).await?;
        self.blame(&node).await;
        Ok(Action::done())
    }

    /// Counts a failure against a node, and reports the node if that makes it suspect.
    async fn blame(&self, node: &str) {
        let (id, now) = (id_of(self.job), clock::now());
        let suspicion = (self.board)
            .with(|board| board.scheduler().report_failure(id, node, now))
            .await;
        let Some(suspicion) = suspicion else { return };
        let message = format!(
            "gets no workers for {}, since these jobs failed there and nowhere else: {}",
            Span::from(suspicion.until.saturating_sub(now)),
            suspicion.jobs.join(", ")
        );
        tracing::warn!(node, "{message}");
        // As from a kubelet: `kubectl describe node` finds Events whose UID is the node's name.
        let node = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Node".into()),
            name: Some(node.into()),
            uid: Some(node.into()),
            ..ObjectReference::default()
        };
        self.recorder
            .record(node, Severity::Warning, "SuspectNode", &message);
    }

    /// The cluster has taken a worker away, which spends no restart.
    pub(super) async fn disrupt(&mut self, record: &Record, why: &Why) -> Result<Action> {
        self.board.with(|board| board.accept(id_of(self.job))).await;
        let record = record.ended_by(Cause::Disruption);
        self.write(&status::ending(self.job, &record, why)).await?;
        self.notes.set_back();
        Ok(Action::done())
    }

    pub(super) async fn wind_up(&mut self, record: &Record, ending: Ending) -> Result<Action> {
        // A node's peers crash long before Kubernetes notices that it has died.
        if ending.cause != Cause::Disruption
            && let Some(why) = self.lost_node(record)
        {
            let mut status = status::ending(self.job, &record.ended_by(Cause::Disruption), &why);
            if ending.cause == Cause::Failure {
                status.restarts = Some(status::restarts(self.job).saturating_sub(1));
            }
            self.write(&status).await?;
            return Ok(Action::done());
        }
        if ending.cause == Cause::LastFailure {
            return self.stop_for_good(ending).await;
        }

        let old: Vec<_> = self.pods.iter().map(|pod| &**pod).collect();
        if self.notes.pause().is_some_and(|pause| pause >= LONG_PAUSE) {
            return self.release("it has not run for several attempts").await;
        }
        let gang = match Gang::from_job(id_of(self.job), self.job, old.first().copied()) {
            Ok(gang) => gang.avoiding(&self.notes.shunned),
            Err(reason) => return self.release(&reason.to_string()).await,
        };
        let placement = record.placement();
        let interrupt = self.board.with(|board| board.interrupt(gang, &placement));
        if !interrupt.await {
            return self.release(NO_ROOM).await;
        }
        requests::delete(self.client, &old).await?;
        if let Some((pod, waited)) = self.lingering() {
            let why = format!("waits for pod {} of its last attempt to stop", pod.name);
            let why = Why::new("WorkersStopping", why);
            if waited >= SLOW_TO_STOP && !status::is_held_up_by(self.job, &why) {
                self.write(&status::ending(self.job, record, &why)).await?;
            }
            return Ok(Action::requeue_after(STOPPING_POLL));
        }
        let pause = match ending.cause {
            Cause::Failure => clock::until(ending.time() + backoff(status::restarts(self.job))),
            _ => self.notes.pause(),
        };
        if let Some(pause) = pause {
            return Ok(Action::requeue_after(pause));
        }
        match self
            .board
            .with(|board| board.restart(id_of(self.job)))
            .await
        {
            Standing::Offered(placement) => {
                self.notes.restarted = Some(Instant::now());
                self.record(&placement).await
            }
            Standing::Waiting(_) => self.release(NO_ROOM).await,
            // The scheduler's answer wakes it.
            _ => Ok(Action::done()),
        }
    }

    /// Gives up the restart in place. The next reconcile puts the job in line.
    async fn release(&mut self, cause: &str) -> Result<Action> {
        let before = self.job.status.as_ref().map_or("", |it| &it.message);
        let why = Why::new(
            "Released",
            format!("gave up its nodes, since {cause}; {before}"),
        );
        self.notes.submitted = false;
        self.write(&status::waiting(self.job, &why)).await?;
        Ok(Action::done())
    }

    /// The job fails once all its workers have stopped, which shows that none had lost its node.
    async fn stop_for_good(&mut self, ending: Ending) -> Result<Action> {
        self.board
            .with(|board| board.withdraw(id_of(self.job)))
            .await;
        if let Some(left) = self.halt(ending.time()).await? {
            return Ok(Action::requeue_after(left.min(STOPPING_POLL)));
        }
        let status = self.job.status.as_ref();
        let failure = status.and_then(|status| status.last_failure.clone());
        let why = last_words(&failure.unwrap_or_default(), status::restarts(self.job));
        self.write(&status::failed(self.job, &why)).await?;
        Ok(Action::done())
    }

    /// Whether a worker that has not succeeded is on a node that is gone or not ready.
    pub(super) fn lost_node(&self, record: &Record) -> Option<Why> {
        let mut ranks = (0..).zip(record.nodes());
        let (rank, node) = ranks
            .find(|(rank, node)| !record.is_done(*rank) && !self.caches.node_is_ready(node))?;
        let message = format!("worker {rank} lost its node {node}");
        Some(Why::new("NodeLost", message))
    }
}

fn last_words(failure: &WorkerFailure, restarts: u32) -> Why {
    let after = match restarts {
        0 => String::new(),
        1 => "after 1 restart, ".into(),
        _ => format!("after {restarts} restarts, "),
    };
    Why::new("WorkerFailed", after + &failure.message)
}

/// The pause before the restart with this number, from 1.
fn backoff(restart: u32) -> Duration {
    (FIRST_BACKOFF * (1 << restart.saturating_sub(1).min(16))).min(LONGEST_BACKOFF)
}

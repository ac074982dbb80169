//! A job with a recorded placement: create all its pods, check them, bind them, and follow them to
//! the end of the attempt.

use std::time::Duration;

use gpu_scheduler::{Gang, PendingVolumeClaim};
use gpu_types::cluster::Pod;
use gpu_types::{GpuJobStatus, Phase, Span, Worker, names};
use reconcile_core::{Action, Result};

use super::Pass;
use super::progress::{self, Progress, Tally};
use super::record::Record;
use super::recovery::CHARGED_TO;
use super::status;
use crate::board::id_of;
use crate::clock;
use crate::requests::{self, Interrupted};
use crate::why::Why;
use crate::{LONGEST_PROVISIONING, LONGEST_STALL};

/// How often volumes that are being provisioned are looked at.
const PROVISIONING_POLL: Duration = Duration::from_secs(1);

/// How long a binding goes untold, so that one write can also tell that the workers run.
const USUAL_START: Duration = Duration::from_secs(5);

/// How long after a restart a ResourceQuota may still count the last attempt's pods.
const QUOTA_LAG: Duration = Duration::from_secs(20);

/// How long requests fail before the status says so.
const WORTH_TELLING: Duration = Duration::from_secs(5);

impl Pass<'_> {
    pub(super) async fn carry_out(&mut self, record: &Record) -> Result<Action> {
        if let Some(ending) = record.ending {
            return match record.is_for(&self.job.spec) {
                true => self.wind_up(record, ending).await,
                false => self.replace().await,
            };
        }
        self.board.with(|board| board.accept(id_of(self.job))).await;
        (self.notes.clearing_since, self.notes.halted) = (None, false);
        let attempt = status::attempt(self.job);
        let newer = self
            .notes
            .unwritten_done(attempt)
            .map(|done| record.with_done(done));
        let record = newer.as_ref().unwrap_or(record);
        let (current, older): (Vec<_>, Vec<_>) = self
            .pods
            .iter()
            .map(|pod| &**pod)
            .partition(|pod| progress::attempt_of(pod) == Some(attempt));
        let ranks = progress::by_rank(record, current.into_iter());
        let id = id_of(self.job);
        let order = (self.board)
            .with(|board| board.view().interruption(id).map(Why::from))
            .await;
        let exists = |node: &str| self.caches.node_exists(node);
        let action = match progress::read(record, &ranks, status::is_running(self.job), exists) {
            Progress::Succeeded => self.succeed(record).await,
            // An edit that cannot be honoured must not cost the workers that run.
            Progress::Bound(tally) if self.job.validate().is_err() => {
                self.report(record, &tally).await
            }
            _ if !record.is_for(&self.job.spec) => self.replace().await,
            Progress::Failed(failure) => match self.lost_node(record) {
                Some(why) => self.disrupt(record, &why).await,
                None => self.fail(record, failure).await,
            },
            Progress::Disrupted(why) => self.disrupt(record, &why).await,
            Progress::Rejected(why, node) => {
                self.notes.shun(node);
                self.disrupt(record, &why).await
            }
            _ if let Some(why) = &order => self.disrupt(record, why).await,
            Progress::Uncreated(ranks) if self.notes.unbound == Some(attempt) => {
                self.create(record, ranks).await
            }
            // The pod may have run and gone unseen, and no rank runs twice under one number.
            Progress::Uncreated(ranks) => {
                let why = format!("worker {} has no pod", ranks[0]);
                self.disrupt(record, &Why::new("WorkerLost", why)).await
            }
            Progress::Unbound(pods) => self.bind(record, &pods).await,
            Progress::Bound(tally) => self.report(record, &tally).await,
        };
        // Such as one whose creation was thought to have failed.
        requests::delete(self.client, &older).await?;
        action
    }

    async fn create(&mut self, record: &Record, ranks: Vec<u32>) -> Result<Action> {
        let attempt = Some(status::attempt(self.job));
        if self.notes.created == attempt && self.is_gone().await? {
            return Ok(Action::done());
        }
        match self.publish().await {
            Ok(None) => {}
            Ok(Some(why)) => return self.give_up(why).await,
            Err(error) => {
                let stop = Interrupted {
                    error,
                    item: 0,
                    progressed: false,
                };
                return self.after_requests(record, "named", Err(stop)).await;
            }
        }
        let (job, client) = (self.job, self.client);
        let resource = record.gpu_resource().unwrap_or(names::NVIDIA_GPU);
        let worker = |rank: usize| {
            let worker = Worker::new(rank as u32, status::attempt(job));
            worker.of(record.workers()).on(resource)
        };
        let create = |rank: usize| async move {
            let pod = job.worker_pod(worker(rank));
            requests::create(
                client,
                &pod.map_err(|invalid| kube::Error::Service(invalid.into()))?,
            )
            .await
        };
        let result =
            requests::for_each(ranks.iter().map(|&rank| rank as usize).collect(), create).await;
        if let Some(refusal) = result
            .as_ref()
            .err()
            .and_then(|stop| requests::refusal(&stop.error))
        {
            let is_fresh = (self.notes.restarted).is_some_and(|at| at.elapsed() < QUOTA_LAG);
            if is_fresh && refusal.contains("exceeded quota") {
                return Ok(Action::requeue_after(QUOTA_LAG / 20));
            }
            self.notes.forget_admitted();
            return self
                .give_up(Why::new(
                    "PodRefused",
                    format!("the API server refused a worker: {refusal}"),
                ))
                .await;
        }
        if result.is_ok() {
            self.notes.created = attempt;
        }
        self.after_requests(record, "created", result).await
    }

    /// The pods may differ from the dry run, and another scheduler may have taken the room, so the
    /// placement is checked once more with the pods as they are.
    async fn bind(&mut self, record: &Record, workers: &[&Pod]) -> Result<Action> {
        let gang = match Gang::from_job_pods(id_of(self.job), self.job, workers) {
            Ok(gang) => gang,
            Err(reason) => return self.give_up(Why::from(&reason)).await,
        };
        let placement = record.placement();
        match self
            .board
            .with(|board| board.confirm(gang.clone(), &placement))
            .await
        {
            None => return Ok(Action::done()),
            Some(Ok(claims)) if claims.is_empty() => {}
            Some(Ok(claims)) => return self.provision(record, &claims).await,
            Some(Err(reason)) => {
                self.notes.set_admitted(gang);
                return self
                    .give_up(Why::new(
                        "PlacementLost",
                        format!("its placement no longer holds: {reason}"),
                    ))
                    .await;
            }
        }
        if let Some(action) = self.claim_devices(record, workers).await? {
            return Ok(action);
        }
        let (client, nodes) = (self.client, record.nodes().collect::<Vec<_>>());
        let unbound: Vec<_> = (0..workers.len())
            .filter(|&rank| workers[rank].node_name.is_none())
            .collect();
        self.notes.unbound = None;
        let queue = self.job.status.as_ref().and_then(|it| it.queue.as_deref());
        let annotations = Vec::from_iter(queue.map(|queue| (CHARGED_TO, queue)));
        let result = requests::for_each(unbound, |rank| {
            requests::bind(client, workers[rank], nodes[rank], &annotations)
        })
        .await;
        // A pod that is not found has been deleted, which the next reconcile sees.
        if let Err(Interrupted { error, item, .. }) = &result
            && !matches!(error, kube::Error::Api(status) if status.code == 404)
            && let Some(refusal) = requests::refusal(error)
        {
            let why = format!(
                "the API server refused to bind worker {item} to {}: {refusal}",
                nodes[*item]
            );
            return self
                .shun(nodes[*item].into(), Why::new("PodRefused", why))
                .await;
        }
        self.after_requests(record, "bound", result).await
    }

    /// Has volumes made where their workers will run. No worker is bound until all are there.
    async fn provision(
        &mut self,
        record: &Record,
        claims: &[PendingVolumeClaim],
    ) -> Result<Action> {
        let name = &claims[0].name;
        if self.notes.stalled_for() >= LONGEST_PROVISIONING {
            let why =
                format!("claim {name} got no volume in time: see `kubectl describe pvc {name}`");
            return self.give_up(Why::new("VolumeNotProvisioned", why)).await;
        }
        let why = Why::new(
            "WaitingForVolumes",
            format!("waits for claim {name} to get its volume"),
        );
        self.write(&status::held_up(self.job, record, &why)).await?;
        for claim in claims {
            if let Some(node) = &claim.select_node {
                requests::select_node(self.client, &claim.namespace, &claim.name, node).await?;
            }
        }
        Ok(Action::requeue_after(PROVISIONING_POLL))
    }

    /// After success the pods' own events bring the next reconcile.
    pub(super) async fn after_requests(
        &mut self,
        record: &Record,
        done: &str,
        result: Result<(), Interrupted>,
    ) -> Result<Action> {
        if result.as_ref().err().is_none_or(|stop| stop.progressed) {
            self.notes.progressed();
        }
        let Err(Interrupted { error, .. }) = result else {
            return Ok(Action::done());
        };
        let why = Why::new(
            "ApiError",
            format!(
                "its workers could not be {done}: {}",
                requests::explain(&error)
            ),
        );
        let stalled = self.notes.stalled_for();
        if stalled >= LONGEST_STALL {
            return self.give_up(why).await;
        }
        // Once, since each write brings another reconcile and errors seldom read the same twice.
        if stalled >= WORTH_TELLING && !status::is_held_up_by(self.job, &why) {
            self.write(&status::held_up(self.job, record, &why)).await?;
        }
        Err(error.into())
    }

    async fn report(&mut self, record: &Record, tally: &Tally) -> Result<Action> {
        let mut status = status::under_way(self.job, record, tally);
        let untold = status.start_time.is_none();
        let started = self.note_start(&mut status);
        if status.phase == Phase::Running {
            self.notes.has_run();
        }
        let mut next_look = None;
        if status::has_been_ready(&status) {
            self.notes.was_ready();
        } else {
            next_look = clock::until(started.saturating_add(self.settings.ready_timeout));
            if next_look.is_none() {
                return self.time_out(tally).await;
            }
        }
        // Each write stores the whole job again, so a large one counts its workers less often.
        let delay = if untold {
            USUAL_START
        } else {
            Duration::from_secs(1)
        };
        let delay = delay + Duration::from_millis(tally.workers as u64);
        if self.job.status.as_ref() != Some(&status) {
            match self
                .notes
                .put_off(status::attempt(self.job), &tally.done, delay)
            {
                Some(wait) if !status::is_news(self.job, &status) => next_look = Some(wait),
                _ => self.write(&status).await?,
            }
        }
        self.keep_published().await?;
        Ok(next_look.map_or(Action::done(), Action::requeue_after))
    }

    /// Returns when the workers were bound, and puts that into `status`.
    pub(super) fn note_start(&mut self, status: &mut GpuJobStatus) -> Duration {
        let bound_at = || clock::to_status(self.notes.bound_at(status::attempt(self.job)));
        clock::from_status(status.start_time.get_or_insert_with(bound_at))
    }

    async fn succeed(&mut self, record: &Record) -> Result<Action> {
        // Should the write fail, the pods may be gone before it is tried again.
        let all = Vec::from_iter(0..record.workers());
        self.notes
            .put_off(status::attempt(self.job), &all, Duration::ZERO);
        let mut status = status::succeeded(self.job, record);
        self.note_start(&mut status);
        self.write(&status).await?;
        Ok(Action::done())
    }

    async fn replace(&mut self) -> Result<Action> {
        let why = "its spec has changed, so its workers are being replaced";
        self.write(&status::waiting(self.job, &Why::new("SpecChanged", why)))
            .await?;
        Ok(Action::done())
    }

    /// Releases a gang that was not ready in time.
    async fn time_out(&mut self, tally: &Tally) -> Result<Action> {
        let (late, all) = (tally.workers - tally.ready, tally.workers);
        let limit = Span::from(self.settings.ready_timeout);
        let cause = tally.obstacle.as_ref();
        let cause = cause.map_or(String::new(), |obstacle| format!(": {obstacle}"));
        let why =
            format!("released, since {late} of {all} workers were not ready within {limit}{cause}");
        self.write(&status::waiting(self.job, &Why::new("ReadyTimeout", why)))
            .await?;
        self.notes.rest();
        // Where others did start, the trouble may be with the node.
        if tally.ready > 0 {
            let late = self.pods.iter().filter(|pod| !progress::is_ready(pod));
            late.filter_map(|pod| pod.node_name.clone())
                .for_each(|node| self.notes.shun(node));
        }
        Ok(Action::done())
    }

    pub(super) async fn shun(&mut self, node: String, why: Why) -> Result<Action> {
        self.notes.shun(node);
        self.give_up(why).await
    }

    /// Ends the attempt. The next reconcile, which sees every binding made so far, removes the pods
    /// and gives up the places.
    pub(super) async fn give_up(&mut self, why: Why) -> Result<Action> {
        self.write(&status::waiting(self.job, &why)).await?;
        self.notes.set_back();
        Ok(Action::done())
    }
}

//! Carries out a gang's next step: the requests that bind, tell and stop its pods.

use std::time::Duration;

use gpu_scheduler::{GangId, PendingVolumeClaim, Stop};
use gpu_types::cluster::Pod;
use gpu_types::names::{KEEP_POD, PREEMPTIBLE_ANNOTATION};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use reconcile_core::{Context, Result, Severity};
use serde_json::json;
use tokio::time::Instant;

use super::Notes;
use super::members::{Members, gang_of};
use super::records::{self, ADMISSION, PLACEMENT, RESERVATION};
use super::seat::{Start, Step};
use crate::autoscale::Wants;
use crate::board::Board;
use crate::requests::{self, Evicted};
use crate::why::Why;
use crate::{LONGEST_PROVISIONING, LONGEST_STALL};

/// How soon a gang looks again at something that may bring no event.
const SOON: Duration = Duration::from_secs(1);

/// How long a gang stays out of line after a failed start.
const SETBACK: Duration = Duration::from_secs(10);

/// How long part of a gang keeps its GPUs while the rest find none.
const LONGEST_PARTIAL: Duration = Duration::from_secs(120);

/// One reconcile of one gang. Each method returns how soon it wants another.
pub(super) struct Act<'a> {
    pub members: &'a Members<'a>,
    pub notes: &'a mut Notes,
    pub board: &'a Board,
    pub wants: &'a Wants,
    pub cx: &'a Context<'a>,
}

impl Act<'_> {
    pub async fn on(&mut self, step: Step<'_>) -> Result<Option<Duration>> {
        if self.members.waiting.is_empty() {
            self.notes.teller = Default::default();
        }
        if !self.members.has_absentees() || self.members.running.is_empty() {
            self.notes.partial_since = None;
        }
        match step {
            Step::Rest if !self.members.has_absentees() => Ok(None),
            Step::Rest => {
                self.release_if_partial("they are gated, or slow to stop")
                    .await
            }
            Step::Wait { why, id, batch } => {
                let told = self.wait(&why, id, batch).await?;
                let released = self.release_if_partial(&why.message).await?;
                let times = [told, released, self.notes.seat.pause()];
                Ok(times.into_iter().flatten().min())
            }
            Step::Provision(claims) => self.provision(&claims).await,
            Step::Bind(pods) => self.bind(&pods).await,
            Step::Stop(stop) => self.stop(&stop).await,
        }
    }

    async fn wait(
        &mut self,
        why: &Why,
        id: Option<GangId>,
        batch: usize,
    ) -> Result<Option<Duration>> {
        let (client, pods) = (self.cx.client(), &self.members.waiting);
        let promise = match &id {
            Some(id) => {
                self.board
                    .with(|board| board.reservation(id).map(String::from))
                    .await
            }
            None => None,
        };
        // First, since the write of a condition fails once the pod has changed.
        for (at, pod) in pods.iter().enumerate() {
            let text = promise.as_deref().filter(|_| at == 0);
            if records::reservation(pod) != text {
                let text = text.map(|text| format!("{} {text}", pod.uid));
                let metadata = json!({"uid": pod.uid, "annotations": {RESERVATION: text}});
                super::patch(client, pod, None, &json!({"metadata": metadata})).await?;
                return Ok(Some(SOON));
            }
        }
        if let Some((id, text)) = id.as_ref().zip(promise) {
            let stored = self.board.with(|board| board.reservation_stored(id, &text));
            stored.await;
        }
        let wanted = id.filter(|id| self.wants.has(id)).map_or(0, |_| batch);
        Ok(self.notes.teller.tell(client, pods, why, wanted).await?)
    }

    /// Evicts the running part of a gang whose other pods cannot join it.
    async fn release_if_partial(&mut self, why: &str) -> Result<Option<Duration>> {
        let running = &self.members.running;
        let expendable = |pod: &&Pod| match pod.annotations.get(PREEMPTIBLE_ANNOTATION) {
            Some("true") => true,
            // Its owner makes another.
            _ => pod.owner.is_some(),
        };
        let short = self.members.shortfall(self.cx.key()).is_ok_and(|n| n > 0);
        if running.is_empty() || !short || !running.iter().all(expendable) {
            self.notes.partial_since = None;
            return Ok(None);
        }
        let since = *self.notes.partial_since.get_or_insert_with(Instant::now);
        if since.elapsed() < LONGEST_PARTIAL {
            return Ok(Some(LONGEST_PARTIAL.saturating_sub(since.elapsed())));
        }
        if let Evicted::All = requests::evict_gang(self.cx.client(), running).await? {
            let message = format!("the rest of its gang could not join it: {why}");
            self.announce("GangReleased", &message);
        }
        Ok(Some(SETBACK))
    }

    /// Has volumes made where their pods will run. No pod is bound until all are there.
    async fn provision(&mut self, claims: &[PendingVolumeClaim]) -> Result<Option<Duration>> {
        let (client, name) = (self.cx.client(), &claims[0].name);
        if self.stalled_for(LONGEST_PROVISIONING) {
            let why =
                format!("claim {name} got no volume in time: see `kubectl describe pvc {name}`");
            return self.set_back(Why::new("VolumeNotProvisioned", why));
        }
        for claim in claims {
            if let Some(node) = &claim.select_node {
                requests::select_node(client, &claim.namespace, &claim.name, node).await?;
            }
        }
        let why = format!("waits for claim {name} to get its volume");
        let (why, pods) = (Why::new("WaitingForVolumes", why), &self.members.waiting);
        self.notes.teller.tell(client, pods, &why, 0).await?;
        Ok(Some(SOON))
    }

    async fn bind(&mut self, pods: &[&Pod]) -> Result<Option<Duration>> {
        let Some(start) = &self.notes.seat.start else {
            return Ok(None);
        };
        let in_gang = gang_of(self.cx.key()).is_some();
        let Err(stop) = bind(self.cx.client(), start, pods, in_gang).await else {
            self.notes.seat.bound();
            return Ok(None);
        };
        let (pod, error) = (pods[stop.item], stop.error);
        let node = start.plan.node_of(pod).unwrap_or_default().to_owned();
        let gone = matches!(&error, kube::Error::Api(status) if status.code == 404);
        let cause = requests::explain(&error);
        let message = format!("pod {} could not be bound to {node}: {cause}", pod.name);
        if requests::refusal(&error).is_some() && !gone {
            self.notes.seat.shunned.push(node);
            self.set_back(Why::new("PodRefused", message))
        } else if self.stalled_for(LONGEST_STALL) {
            self.set_back(Why::new("ApiError", message))
        } else {
            Err(error.into())
        }
    }

    async fn stop(&mut self, stop: &Stop) -> Result<Option<Duration>> {
        let (client, pods) = (self.cx.client(), &self.members.running);
        let reason = if let Stop::TimedOut { .. } = stop {
            // No disruption budget extends a time limit.
            requests::delete(client, pods).await?;
            "TimedOut"
        } else if let Evicted::Refused(message) = requests::evict_gang(client, pods).await? {
            let id = self.notes.seat.id().cloned().unwrap_or_default();
            let refused = self
                .board
                .with(|board| board.eviction_refused(&id, &message));
            refused.await;
            return Ok(Some(SETBACK));
        } else {
            "Preempted"
        };
        self.announce(reason, &stop.to_string());
        let seat = &mut self.notes.seat;
        self.board.with(|board| seat.withdraw(board)).await;
        Ok(None)
    }

    fn stalled_for(&self, limit: Duration) -> bool {
        let start = self.notes.seat.start.as_ref();
        start.is_some_and(|start| start.since.elapsed() >= limit)
    }

    fn set_back(&mut self, why: Why) -> Result<Option<Duration>> {
        self.notes.seat.set_back(why, SETBACK);
        Ok(Some(Duration::ZERO))
    }

    /// Leaves an Event on the gang's oldest pod, and on its owner, which outlasts it.
    fn announce(&self, reason: &str, message: &str) {
        tracing::info!(reason, "{message}");
        let Some(pod) = self.members.running.first() else {
            return;
        };
        let owner = pod.owner.as_deref();
        let owner = owner.map(|it| [&*it.api_version, &it.kind, &it.name, &it.uid]);
        for object in [["v1", "Pod", &pod.name, &pod.uid]]
            .into_iter()
            .chain(owner)
        {
            let [api_version, kind, name, uid] = object.map(|text| Some(text.to_owned()));
            let reference = ObjectReference {
                api_version,
                kind,
                name,
                uid,
                namespace: Some(pod.namespace.clone()),
                ..ObjectReference::default()
            };
            self.cx
                .recorder()
                .record(reference, Severity::Warning, reason, message);
        }
    }
}

/// Of several pods the first goes alone, with the whole plan, so that no crash can leave a gang
/// partly bound with no record of where the rest were to go.
async fn bind(
    client: &Client,
    start: &Start,
    pods: &[&Pod],
    in_gang: bool,
) -> Result<(), requests::Interrupted> {
    let admitted = start.admitted.encode();
    let plan = (pods.len() > 1 && !start.begun).then(|| start.plan.encode());
    let (admitted, plan) = (&*admitted, plan.as_deref());
    let bind = |at: usize| async move {
        let pod = pods[at];
        let mut annotations = vec![(ADMISSION, admitted)];
        annotations.extend(plan.filter(|_| at == 0).map(|plan| (PLACEMENT, plan)));
        // A replica is made to be moved, and its disruption budget says how.
        if in_gang || pod.owner.as_ref().is_none_or(|it| it.kind != "ReplicaSet") {
            let unset = |(key, _): &(&str, &str)| pod.annotations.get(key).is_none();
            annotations.extend(KEEP_POD.iter().copied().filter(unset));
        }
        let node = start.plan.node_of(pod).unwrap_or_default();
        requests::bind(client, pod, node, &annotations).await
    };
    let first = usize::from(plan.is_some());
    requests::for_each((0..first).collect(), &bind).await?;
    requests::for_each((first..pods.len()).collect(), &bind).await
}

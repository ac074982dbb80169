//! Carries out the scheduler's decisions, for every kind of workload alike.
//!
//! | Step | Does |
//! |---|---|
//! | [`enqueue`](Launcher::enqueue) | Asks for a place, and has the offer recorded |
//! | [`create`](Launcher::create) | Creates the pods, if they are ours to create |
//! | [`bind`](Launcher::bind) | Checks the placement again, provisions volumes, allocates devices, and binds |
//! | [`stop`](Launcher::stop) | Evicts or deletes the pods |
//!
//! A workload's reconcile sees from the cluster which step is next. Each can be cut short anywhere
//! and run again. A step that is refused, or fails for too long, abandons the placement and backs off.

mod accounting;
mod backoff;
mod claims;
mod workload;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::workloads::Why;
use gpu_scheduler::{Gang, Placement, Stop};
use gpu_types::cluster::Pod;
use k8s_openapi::api::core::v1 as core;
use kube::Client;
use reconcile_core::Result;

use self::accounting::Accounting;
use self::backoff::MAX_STALL;
pub(crate) use self::backoff::{LaunchState, MAX_BACKOFF};
pub(crate) use self::workload::{FailedBinding, Workload};
use crate::accounting::Meter;
use crate::autoscaling::ShortOfNodes;
use crate::caches::Caches;
use crate::requests::{self, Evicted, Interrupted};
use crate::scheduling::{Answer, SharedScheduler, State};

/// The reason of a gang whose requests fail in a way that may pass.
pub(crate) const API_ERROR: &str = "ApiError";
/// The reason of a gang whose recorded placement no longer holds.
pub(crate) const PLACEMENT_LOST: &str = "PlacementLost";

/// The reason of the Event on a victim whose pods were deleted against their disruption budget.
pub(crate) const BUDGET_OVERRULED: &str = "BudgetOverruled";

/// How often something that brings no event is looked at: a volume, or a ResourceQuota.
const POLL: Duration = Duration::from_secs(1);

/// How long requests fail before the owner is told.
const REPORT_FAILURES_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct Launcher {
    pub scheduler: Arc<SharedScheduler>,
    pub caches: Arc<Caches>,
    pub client: Client,
    pub meter: Arc<Meter>,
    pub short_of_nodes: Arc<ShortOfNodes>,
}

/// How a step has ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    /// The events of its writes bring the next reconcile.
    Done,
    /// There is nothing to do until the reconcile is woken, or until this long has passed.
    Waiting(Option<Duration>),
    /// The placement has been given up.
    Abandoned,
    /// The same, because the pods as they are do not fit it.
    DoesNotFit,
}

impl Outcome {
    /// How soon to reconcile again though nothing happens.
    pub fn requeue(self) -> Option<Duration> {
        match self {
            Self::Done => None,
            Self::Waiting(time) => time,
            Self::Abandoned | Self::DoesNotFit => Some(Duration::ZERO),
        }
    }
}

/// A pod that is not bound yet, with its rank and its node.
type Unbound<'a> = (usize, &'a Pod, &'a str);

impl Launcher {
    /// Keeps a waiting gang in the pending queue, and acts on the scheduler's answer.
    pub async fn enqueue(&self, workload: &mut impl Workload, gang: &Gang) -> Result<Outcome> {
        loop {
            let avoided = &mut workload.launch_state().avoided_nodes;
            let ask = |state: &mut State| {
                // A gang that is preempted before it has begun has nothing to stop.
                if state.stop_order(gang.id()).is_some() {
                    state.set_aside(gang.id());
                }
                let _ = state.sync(gang.clone().avoiding(avoided));
                state.answer(gang.id())
            };
            match self.scheduler.with(ask).await {
                Answer::Undecided => return Ok(Outcome::Waiting(None)),
                Answer::Offer(placement) => return self.record(workload, gang, &placement).await,
                Answer::Wait(_) if !avoided.is_empty() => avoided.clear(),
                Answer::Wait(why) => {
                    let reported = workload.report_waiting(&why).await;
                    return workload
                        .launch_state()
                        .track(reported)
                        .map(Outcome::Waiting);
                }
            }
        }
    }

    /// Has an offer recorded, which begins an attempt.
    pub async fn record(
        &self,
        workload: &mut impl Workload,
        gang: &Gang,
        placement: &Placement,
    ) -> Result<Outcome> {
        self.short_of_nodes.withdraw(&self.client, gang.id()).await;
        workload.launch_state().has_sent_bindings = false;
        let recorded = workload.record(gang, placement).await;
        workload
            .launch_state()
            .track(recorded)
            .map(|()| Outcome::Done)
    }

    /// Creates the pods of these ranks, unbound. With `quota_may_lag`, a ResourceQuota that refuses
    /// them is waited for, since it may still count the pods of the last attempt.
    pub async fn create(
        &self,
        workload: &mut impl Workload,
        ranks: Vec<usize>,
        pod: impl Fn(usize) -> kube::Result<core::Pod> + Sync,
        quota_may_lag: bool,
    ) -> Result<Outcome> {
        let pod = &pod;
        let create = |rank| async move { requests::create(&self.client, &pod(rank)?).await };
        let Err(failure) = requests::for_each(ranks, create).await else {
            workload.launch_state().progressed();
            return Ok(Outcome::Done);
        };
        match requests::refusal(&failure.error) {
            Some(refusal) if quota_may_lag && refusal.contains("exceeded quota") => {
                Ok(Outcome::Waiting(Some(POLL)))
            }
            Some(refusal) => {
                let why = format!("the API server refused a worker: {refusal}");
                self.abandon(workload, Why::new("PodRefused", why)).await
            }
            None => self.failed(workload, "created", failure).await,
        }
    }

    /// Binds a gang that is observed as an active attempt, and made of `pods`.
    ///
    /// The pods may differ from what was placed, and another scheduler may have taken the room, so
    /// the placement is checked once more first.
    pub async fn bind(
        &self,
        workload: &mut impl Workload,
        gang: &Gang,
        pods: &[&Pod],
    ) -> Result<Outcome> {
        let check = |state: &mut State| {
            // A gang that is not registered has been deleted.
            let attempt = state.key_of(gang.id()).and(gang.observed().attempt())?;
            let volumes = (state.sync(gang.clone()))
                .map(|()| state.scheduler().pending_volume_claims(gang.id()));
            Some((&attempt.placement, volumes))
        };
        let placement = match self.scheduler.with(check).await {
            None => return Ok(Outcome::Waiting(None)),
            Some((placement, Ok(volumes))) if volumes.is_empty() => placement,
            Some((_, Ok(volumes))) => return self.provision(workload, &volumes).await,
            Some((_, Err(reason))) => {
                let why = format!("its placement no longer holds: {reason}");
                self.abandon(workload, Why::new(PLACEMENT_LOST, why))
                    .await?;
                return Ok(Outcome::DoesNotFit);
            }
        };
        let unbound = unbound(gang, placement, pods);
        if let Some(outcome) = self.allocate(workload, gang, placement, &unbound).await? {
            return Ok(outcome);
        }
        let accounting = Accounting::new(workload.accounting(gang), gang, pods);
        self.send_bindings(workload, &unbound, &accounting).await
    }

    async fn send_bindings(
        &self,
        workload: &mut impl Workload,
        unbound: &[Unbound<'_>],
        accounting: &Accounting<'_>,
    ) -> Result<Outcome> {
        workload.launch_state().has_sent_bindings = true;
        let first = workload.first_binding_annotation();
        let bind = |at: usize| {
            let (_, pod, node) = unbound[at];
            let mut annotations = workload.binding_annotations(pod);
            annotations.extend(accounting.annotation(pod));
            annotations.extend(first.iter().filter(|_| at == 0).cloned());
            requests::bind(&self.client, pod, node, annotations)
        };
        let alone = usize::from(first.is_some()).min(unbound.len());
        let sent = async {
            requests::for_each(0..alone, &bind).await?;
            requests::for_each(alone..unbound.len(), &bind).await
        };
        let Err(failure) = sent.await else {
            workload.launch_state().progressed();
            return Ok(Outcome::Done);
        };
        let (rank, pod, node) = unbound[failure.item];
        // A pod that is not found has been deleted, which the next reconcile sees.
        let is_gone = matches!(&failure.error, kube::Error::Api(status) if status.code == 404);
        let is_refusal = !is_gone && requests::refusal(&failure.error).is_some();
        let cause = requests::explain(&failure.error);
        let message = workload.describe(&FailedBinding {
            rank,
            pod,
            node,
            cause,
            is_refusal,
        });
        if is_refusal {
            workload.launch_state().avoid(node);
            return self
                .abandon(workload, Why::new("PodRefused", message))
                .await;
        }
        self.retry(workload, message, failure).await
    }

    /// Deals with a request that has failed in a way that may pass. The workers could not be `done`.
    pub async fn failed(
        &self,
        workload: &mut impl Workload,
        done: &str,
        failure: Interrupted,
    ) -> Result<Outcome> {
        let cause = requests::explain(&failure.error);
        let message = format!("its workers could not be {done}: {cause}");
        self.retry(workload, message, failure).await
    }

    /// Fails the reconcile, so that it is tried again, unless the gang has stalled for too long.
    async fn retry(
        &self,
        workload: &mut impl Workload,
        message: String,
        failure: Interrupted,
    ) -> Result<Outcome> {
        let (why, state) = (Why::new(API_ERROR, message), workload.launch_state());
        if failure.progressed {
            state.progressed();
        }
        let stalled = state.stalled_for();
        if stalled >= MAX_STALL {
            return self.abandon(workload, why).await;
        } else if stalled >= REPORT_FAILURES_AFTER {
            workload.report_delay(&why).await?;
        }
        Err(failure.error.into())
    }

    /// Gives the placement up, and backs off.
    pub async fn abandon(&self, workload: &mut impl Workload, why: Why) -> Result<Outcome> {
        workload.abandon(&why).await?;
        workload.launch_state().back_off();
        Ok(Outcome::Abandoned)
    }

    /// Stops the pods of a gang on the scheduler's order. Returns false if a disruption budget or a
    /// webhook refuses. The pods are then untouched, and the preemptor looks for other victims.
    pub async fn stop(&self, id: &str, order: &Stop, pods: &[&Pod]) -> Result<bool> {
        let client = &self.client;
        let max_grace = self.scheduler.with(|it| it.scheduler().max_grace(id));
        let (grace, overrules_budget) = match *order {
            Stop::Preempted {
                grace,
                overrules_budget,
                ..
            } => (grace, overrules_budget),
            // As in a drain, a budget keeps a service's replicas from all going at once.
            Stop::Evacuated(_) => (max_grace.await, false),
            // No disruption budget extends a time limit.
            _ => {
                return Ok(requests::delete_within(client, pods, max_grace.await)
                    .await
                    .map(|()| true)?);
            }
        };
        if overrules_budget {
            let mut living = pods.to_vec();
            living.retain(|pod| !pod.has_ended());
            requests::untrack(client, &living).await?;
            requests::delete_within(client, &living, grace).await?;
        } else if let Evicted::Refused(why) = requests::evict_gang(client, pods, grace).await? {
            self.scheduler
                .with(|it| it.eviction_refused(id, &why))
                .await;
            return Ok(false);
        }
        Ok(true)
    }
}

/// The members of `gang` that are not bound yet, by rank.
fn unbound<'a>(gang: &Gang, placement: &'a Placement, pods: &[&'a Pod]) -> Vec<Unbound<'a>> {
    let pods = pods.iter().filter(|pod| pod.node_name.is_none());
    let pods: HashMap<_, _> = pods.map(|pod| (pod.uid.as_str(), *pod)).collect();
    let ranks = gang.members().iter().zip(&placement.workers).enumerate();
    let ranks = ranks.filter_map(|(rank, (member, worker))| {
        Some((rank, *pods.get(member.uid())?, &*worker.node))
    });
    ranks.collect()
}

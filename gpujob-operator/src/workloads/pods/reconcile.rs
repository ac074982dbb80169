//! One reconcile of one group of pods: the launcher's steps, and how pods store and show them.

use std::time::Duration;

use gpu_scheduler::records::{self, PodAdmission, PodPlacement};
use gpu_scheduler::workloads::{Why, pods::PodGroup};
use gpu_scheduler::{Gang, GangId, Placement, Stop};
use gpu_types::cluster::Pod;
use gpu_types::names::{KEEP_POD, PREEMPTIBLE_ANNOTATION};
use reconcile_core::{Recorder, Result, async_trait};
use tokio::time::Instant;

use super::condition::ConditionWriter;
use super::gangs::{GroupGangs, Next, Start};
use crate::autoscaling::ShortOfNodes;
use crate::launcher::{self, FailedBinding, LaunchState, Launcher, Outcome, Workload};
use crate::requests::{self, Evicted};
use crate::scheduling::overrules_budget;
use crate::{claims, clock, telemetry};

/// The shortest pause after a failed start or a refused eviction. It is long enough for the pods'
/// conditions to tell of the failure.
const MIN_PAUSE: Duration = Duration::from_secs(10);

/// How long part of a gang keeps its GPUs while the rest find none.
const MAX_PARTIAL: Duration = Duration::from_secs(120);

/// What is remembered of a group between reconciles.
#[derive(Default)]
pub(super) struct Memory {
    pub gangs: GroupGangs,
    launch: LaunchState,
    /// Why its last start was abandoned.
    failure: Option<Box<Why>>,
    conditions: ConditionWriter,
    /// Since when some of its pods run while those that it lacks wait.
    partial_since: Option<Instant>,
}

impl Memory {
    /// Why the group stays out of the pending queue for now.
    pub fn pause(&self) -> Option<Why> {
        self.launch.pause().and(self.failure.as_deref()).cloned()
    }
}

/// Each step returns how soon it wants another reconcile.
pub(super) struct Reconcile<'a> {
    pub group: &'a PodGroup<'a>,
    pub memory: &'a mut Memory,
    pub launcher: &'a Launcher,
    pub short_of_nodes: &'a ShortOfNodes,
    pub recorder: &'a Recorder,
    /// The gang of the next batch, if that asks for a place.
    pub batch: Option<Gang>,
}

impl Reconcile<'_> {
    pub async fn run(&mut self, next: Next) -> Result<Option<Duration>> {
        let (group, launcher) = (self.group, self.launcher);
        if group.waiting.is_empty() {
            self.memory.conditions = ConditionWriter::default();
        }
        if !group.has_pods_not_running() || group.running.is_empty() {
            self.memory.partial_since = None;
        }
        if self.memory.gangs.start.is_none() && group.unfinished_start().is_some() {
            self.erase_placement().await?;
        }
        // A start that was given up may have left devices with pods that wait again.
        if self.memory.gangs.start.is_none()
            && (claims::unreserve(&launcher.client, &launcher.caches, &group.waiting).await)
                .map_err(|it| it.error)?
        {
            return Ok(Some(Duration::ZERO));
        }
        match next {
            Next::Nothing if !group.has_pods_not_running() => Ok(None),
            Next::Nothing => (self.release_if_partial("they are gated, or slow to stop")).await,
            Next::Blocked(why) => {
                let again = self.report_waiting(&why).await?;
                Ok(again.into_iter().chain(self.memory.launch.pause()).min())
            }
            Next::Enqueue(gang) => {
                self.batch = Some(gang.clone());
                let outcome = launcher.enqueue(self, &gang).await?;
                let start = self.memory.gangs.start.as_mut();
                match start.and_then(|start| start.gang(group, group.running.is_empty())) {
                    Some(gang) => self.bind(&gang).await,
                    None => Ok(outcome.requeue()),
                }
            }
            Next::Bind(gang) => self.bind(&gang).await,
            Next::Stop(id, order) => self.stop(&id, &order).await,
        }
    }

    /// Removes the record of a start that was abandoned halfway, or the next leader would finish it
    /// with room and quota that may have gone to others.
    async fn erase_placement(&self) -> Result<()> {
        for pod in self
            .group
            .running
            .iter()
            .filter(|it| PodPlacement::of(it).is_some())
        {
            requests::annotate(&self.launcher.client, pod, records::PLACEMENT, None).await?;
        }
        Ok(())
    }

    async fn bind(&mut self, gang: &Gang) -> Result<Option<Duration>> {
        let outcome = self.launcher.bind(self, gang, &self.group.waiting).await?;
        if outcome == Outcome::Done {
            self.memory.gangs.start = None;
            self.memory.launch.reset();
        }
        Ok(outcome.requeue())
    }

    async fn stop(&mut self, id: &GangId, order: &Stop) -> Result<Option<Duration>> {
        if !self.launcher.stop(id, order, &self.group.running).await? {
            return Ok(Some(MIN_PAUSE));
        }
        let why = Why::from(order);
        self.announce(why.reason, &why.message);
        if overrules_budget(order) {
            self.announce(launcher::BUDGET_OVERRULED, &why.message);
        }
        self.launcher.scheduler.with(|it| it.withdraw(id)).await;
        Ok(None)
    }

    /// Evicts the running part of a gang whose other pods cannot join it.
    async fn release_if_partial(&mut self, why: &str) -> Result<Option<Duration>> {
        let running = &self.group.running;
        // An owner replaces the pods that it loses.
        let is_expendable = |pod: &&Pod| {
            pod.owner.is_some() || pod.annotations.get(PREEMPTIBLE_ANNOTATION) == Some("true")
        };
        let is_short = self.group.shortfall().is_ok_and(|missing| missing > 0);
        if running.is_empty() || !is_short || !running.iter().all(is_expendable) {
            self.memory.partial_since = None;
            return Ok(None);
        }
        let since = *self.memory.partial_since.get_or_insert_with(Instant::now);
        if let Some(left) = clock::left_until(since + MAX_PARTIAL) {
            return Ok(Some(left));
        }
        let client = &self.launcher.client;
        if let Evicted::All = requests::evict_gang(client, running, Duration::MAX).await? {
            let message = format!("the rest of its gang could not join it: {why}");
            self.announce("GangReleased", &message);
        }
        Ok(Some(MIN_PAUSE))
    }

    /// Keeps the batch's nomination on the oldest waiting pod, and on no other. Says whether it wrote.
    async fn store_nomination(&self) -> Result<bool> {
        let (scheduler, id) = (&self.launcher.scheduler, self.batch.as_ref().map(Gang::id));
        let nomination = (scheduler.with(|it| it.nomination(id?).map(String::from))).await;
        for (at, pod) in self.group.waiting.iter().enumerate() {
            let text = nomination.as_deref().filter(|_| at == 0);
            if records::pod_reservation(pod) != text {
                let value = text.map(|text| records::reservation_for_pod(pod, text));
                requests::annotate(&self.launcher.client, pod, records::RESERVATION, value).await?;
                return Ok(true);
            }
        }
        if let Some((id, text)) = id.zip(nomination) {
            scheduler.with(|it| it.nomination_stored(id, &text)).await;
        }
        Ok(false)
    }

    /// Only the first `unschedulable` pods are shown to autoscalers.
    async fn write_conditions(
        &mut self,
        why: &Why,
        unschedulable: usize,
    ) -> Result<Option<Duration>> {
        let (client, pods) = (&self.launcher.client, &self.group.waiting);
        Ok((self
            .memory
            .conditions
            .write(client, pods, why, unschedulable))
        .await?)
    }

    /// Leaves an Event on the oldest running pod, and on its owner, which outlasts it.
    fn announce(&self, reason: &str, message: &str) {
        tracing::info!(reason, "{message}");
        let Some(pod) = self.group.running.first() else {
            return;
        };
        let owner = pod.owner.as_deref();
        let owner = owner.map(|it| [&*it.api_version, &it.kind, &it.name, &it.uid]);
        for object in [["v1", "Pod", &pod.name, &pod.uid]]
            .into_iter()
            .chain(owner)
        {
            telemetry::warn(self.recorder, Some(&pod.namespace), object, reason, message);
        }
    }
}

#[async_trait]
impl Workload for Reconcile<'_> {
    fn launch_state(&mut self) -> &mut LaunchState {
        &mut self.memory.launch
    }

    async fn record(&mut self, gang: &Gang, placement: &Placement) -> Result<()> {
        let scheduler = &self.launcher.scheduler;
        let Some(granted) = (scheduler.with(|it| it.scheduler().admission(gang.id()))).await else {
            return Ok(());
        };
        // Pods that join others come under their terms.
        let peer = self
            .group
            .running
            .first()
            .and_then(|it| PodAdmission::of(it));
        let fresh = || PodAdmission::new(self.group.gang_name(), &granted, clock::now());
        let mut admission = peer.unwrap_or_else(fresh);
        admission.shielded &= granted.shielded;
        self.memory.gangs.start = Some(Box::new(Start {
            id: gang.id().clone(),
            placement: PodPlacement::new(gang, placement),
            admission,
            has_begun: false,
        }));
        Ok(())
    }

    async fn report_waiting(&mut self, why: &Why) -> Result<Option<Duration>> {
        // The nomination goes first, since the write of a condition fails once its pod has changed.
        let again = if self.store_nomination().await? {
            Some(Duration::from_secs(1))
        } else {
            let short = self
                .batch
                .as_ref()
                .filter(|it| self.short_of_nodes.contains(it.id()));
            let unschedulable = short.map_or(0, |gang| gang.members().len());
            self.write_conditions(why, unschedulable).await?
        };
        let release = self.release_if_partial(&why.message).await?;
        Ok(again.into_iter().chain(release).min())
    }

    async fn report_delay(&mut self, why: &Why) -> Result<()> {
        // An error would be written to every pod, while the API server is in trouble.
        if why.reason != launcher::API_ERROR {
            self.write_conditions(why, 0).await?;
        }
        Ok(())
    }

    async fn abandon(&mut self, why: &Why) -> Result<()> {
        self.memory.gangs.start = None;
        // Room that another scheduler has taken is no fault of the gang's, which is placed again at
        // once, unless that keeps happening.
        let pauses = why.reason != launcher::PLACEMENT_LOST || self.memory.launch.failures > 1;
        self.memory.failure = pauses.then(|| why.clone().into());
        self.memory.launch.pause_until(Instant::now() + MIN_PAUSE);
        Ok(())
    }

    fn binding_annotations(&self, pod: &Pod) -> Vec<(&'static str, String)> {
        let start = self.memory.gangs.start.iter();
        let mut annotations =
            Vec::from_iter(start.map(|it| (records::ADMISSION, it.admission.encode())));
        // A replica is made to be moved, and its disruption budget says how.
        if self.group.gang_name().is_some() || pod.owner.iter().all(|it| it.kind != "ReplicaSet") {
            let unset = KEEP_POD
                .iter()
                .filter(|(key, _)| pod.annotations.get(key).is_none());
            annotations.extend(unset.map(|&(key, value)| (key, value.into())));
        }
        annotations
    }

    fn first_binding_annotation(&self) -> Option<(&'static str, String)> {
        let start = self.memory.gangs.start.as_ref()?;
        let is_needed = start.placement.size() > 1 && !start.has_begun;
        is_needed.then(|| (records::PLACEMENT, start.placement.encode()))
    }

    fn describe(&self, failure: &FailedBinding<'_>) -> String {
        let (pod, node, cause) = (&failure.pod.name, failure.node, &failure.cause);
        format!("pod {pod} could not be bound to {node}: {cause}")
    }
}

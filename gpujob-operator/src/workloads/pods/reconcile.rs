//! One reconcile of one group of pods: the launcher's steps, and how pods store and show them.

use std::time::Duration;

use gpu_scheduler::records::{self, PodAccounting, PodAdmission, PodPlacement};
use gpu_scheduler::workloads::{Why, pods::PodGroup};
use gpu_scheduler::{Gang, Member, Placement};
use gpu_types::cluster::Pod;
use gpu_types::names::KEEP_POD;
use reconcile_core::{Result, async_trait};
use tokio::time::Instant;

use super::PodController;
use super::condition::ConditionWriter;
use super::gangs::{Ask, GroupGangs, Next, Start};
use super::stall::Stall;
use super::stop::{RETRY_AFTER, Stopper};
use crate::launcher::{self, FailedBinding, LaunchState, Outcome, Workload};
use crate::{claims, clock, requests};

/// The shortest pause after a failed start. It is long enough for the pods'
/// conditions to tell of the failure.
const MIN_PAUSE: Duration = Duration::from_secs(10);

/// What is remembered of a group between reconciles.
#[derive(Default)]
pub(super) struct Memory {
    pub gangs: GroupGangs,
    launch: LaunchState,
    /// Why its last start was abandoned.
    failure: Option<Box<Why>>,
    conditions: ConditionWriter,
    stall: Stall,
    /// When its owner was told to suspend the pods that still run.
    suspended_at: Option<Instant>,
}

impl Memory {
    /// Why the group stays out of the pending queue for now.
    pub fn pause(&self) -> Option<Why> {
        self.launch.pause().and(self.failure.as_deref()).cloned()
    }
}

/// Each step returns how soon it wants another reconcile.
pub(super) struct Reconcile<'a> {
    controller: &'a PodController,
    group: &'a PodGroup<'a>,
    memory: &'a mut Memory,
    /// The waiting pods that are being dealt with, and their gang if that asks for a place.
    waiting: Vec<&'a Pod>,
    batch: Option<Gang>,
    /// Why the last pods that were dealt with wait.
    waits_for: Option<String>,
}

impl<'a> Reconcile<'a> {
    pub fn new(
        controller: &'a PodController,
        group: &'a PodGroup<'a>,
        memory: &'a mut Memory,
    ) -> Self {
        Self {
            controller,
            group,
            memory,
            waiting: group.waiting.clone(),
            batch: None,
            waits_for: None,
        }
    }

    pub async fn run(&mut self, next: Next<'a>) -> Result<Option<Duration>> {
        let (group, launcher) = (self.group, &*self.controller.launcher);
        if group.waiting.is_empty() {
            self.memory.conditions = ConditionWriter::default();
        }
        if group.running.is_empty() {
            (self.memory.stall, self.memory.suspended_at) = Default::default();
        }
        let has_planned = |pod: &&Pod| PodPlacement::of(pod).is_some_and(|it| it.has_planned());
        if self.memory.gangs.start.is_none()
            && (group.unfinished_start().is_some() || group.running.iter().any(has_planned))
        {
            self.erase_placement().await?;
        }
        // A start that was given up may have left devices with pods that wait again.
        if self.memory.gangs.start.is_none()
            && (claims::unreserve(&launcher.client, &launcher.caches, &group.waiting).await)
                .map_err(|it| it.error)?
        {
            return Ok(Some(Duration::ZERO));
        }
        let again = match next {
            Next::Ask(asks) => self.ask(asks).await?,
            Next::Bind(gang) => self.bind(&gang).await?,
            Next::Stop(id, order) => return self.stopper().obey(&id, &order).await,
        };
        let times = [
            again,
            self.limit_planned_room(),
            self.release_if_stalled().await?,
        ];
        Ok(times.into_iter().flatten().min())
    }

    /// Asks for a place for each batch, until one starts.
    async fn ask(&mut self, asks: Vec<Ask<'a>>) -> Result<Option<Duration>> {
        let (group, launcher, mut again) = (self.group, &*self.controller.launcher, Vec::new());
        for Ask { waiting, gang } in asks {
            (self.waiting, self.batch) = (waiting, gang.as_ref().ok().cloned());
            match gang {
                Ok(gang) => again.push(launcher.enqueue(self, &gang).await?.requeue()),
                Err(why) => {
                    again.extend([self.report_waiting(&why).await?, self.memory.launch.pause()])
                }
            }
            let start = self.memory.gangs.start.as_mut();
            if let Some(gang) = start.and_then(|start| start.gang(group, group.running.is_empty()))
            {
                // The other pods' conditions are written by the reconcile that the Bindings bring.
                return self.bind(&gang).await;
            }
        }
        Ok(again.into_iter().flatten().min())
    }

    fn stopper(&mut self) -> Stopper<'_> {
        Stopper {
            controller: self.controller,
            group: self.group,
            suspended_at: &mut self.memory.suspended_at,
        }
    }

    /// Stops keeping room for pods that the gang can do without, once they are long overdue.
    fn limit_planned_room(&mut self) -> Option<Duration> {
        let (group, start) = (self.group, &mut self.memory.gangs.start);
        let kept = start
            .as_ref()
            .filter(|it| it.placement.has_planned() && !group.is_partial())?;
        let left = clock::until(kept.admission.start() + self.controller.releases.patience(group));
        start.take_if(|_| left.is_none());
        Some(left.unwrap_or_default())
    }

    /// Takes the GPUs from a gang that has long been doing no work with them.
    async fn release_if_stalled(&mut self) -> Result<Option<Duration>> {
        let (group, releases, memory) = (self.group, &self.controller.releases, &mut *self.memory);
        if group.running.is_empty() || group.gang_name().is_none() {
            return Ok(None);
        }
        let waits_for = self
            .waits_for
            .as_deref()
            .filter(|_| memory.gangs.start.is_none());
        let mut stalled = match memory
            .stall
            .judge(group, releases.patience(group), waits_for)
        {
            Ok(again) => return Ok(again),
            Err(stalled) => stalled,
        };
        let is_done = self.stopper().release(&stalled).await?;
        if is_done && std::mem::take(&mut stalled.backs_off) {
            releases.note(group, &stalled.why);
        }
        self.memory.stall.pending = self.memory.suspended_at.map(|_| stalled.into());
        Ok(Some(RETRY_AFTER))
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
            requests::annotate(
                &self.controller.launcher.client,
                pod,
                records::PLACEMENT,
                None,
            )
            .await?;
        }
        Ok(())
    }

    async fn bind(&mut self, gang: &Gang) -> Result<Option<Duration>> {
        let (controller, group) = (self.controller, self.group);
        let outcome = controller.launcher.bind(self, gang, &group.waiting).await?;
        if outcome != Outcome::Done {
            return Ok(outcome.requeue());
        }
        if let Some(start) = self
            .memory
            .gangs
            .start
            .as_ref()
            .filter(|_| group.running.is_empty())
        {
            controller
                .reports
                .started(group, gang, &start.admission.queue);
        }
        // The room of planned pods stays the gang's for as long as it is starting.
        self.memory
            .gangs
            .start
            .take_if(|_| !gang.members().iter().any(Member::is_planned));
        self.memory.launch.reset();
        Ok(None)
    }

    /// Keeps the batch's nomination on the oldest waiting pod, and on no other. Says whether it wrote.
    async fn store_nomination(&self) -> Result<bool> {
        let (scheduler, id) = (
            &self.controller.launcher.scheduler,
            self.batch.as_ref().map(Gang::id),
        );
        let nomination = (scheduler.with(|it| it.nomination(id?).map(String::from))).await;
        for (at, pod) in self.waiting.iter().enumerate() {
            let text = nomination.as_deref().filter(|_| at == 0);
            if records::pod_reservation(pod) != text {
                let value = text.map(|text| records::reservation_for_pod(pod, text));
                requests::annotate(
                    &self.controller.launcher.client,
                    pod,
                    records::RESERVATION,
                    value,
                )
                .await?;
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
        let (client, conditions) = (
            &self.controller.launcher.client,
            &mut self.memory.conditions,
        );
        let why = match &self.group.lineage.remark {
            Some(remark) => &Why::new(why.reason, format!("{}; {}", why.message, remark.message)),
            None => why,
        };
        let again = conditions
            .write(client, &self.waiting, why, unschedulable)
            .await?;
        if self.group.running.is_empty() && conditions.is_news(why) {
            self.controller.reports.waits(self.group, why);
        }
        Ok(again)
    }
}

#[async_trait]
impl Workload for Reconcile<'_> {
    fn launch_state(&mut self) -> &mut LaunchState {
        &mut self.memory.launch
    }

    async fn record(&mut self, gang: &Gang, placement: &Placement) -> Result<()> {
        let scheduler = &self.controller.launcher.scheduler;
        let Some(mut granted) = (scheduler.with(|it| it.scheduler().admission(gang.id()))).await
        else {
            return Ok(());
        };
        // The pods show nothing of being a service if their owner goes, or cannot be read.
        granted
            .max_time_limit
            .take_if(|_| gang.terms().service && self.group.lineage.is_service());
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
                .filter(|it| self.controller.launcher.short_of_nodes.contains(it.id()));
            let members = short.iter().flat_map(|gang| gang.members());
            let unschedulable = members.filter(|it| !it.is_planned()).count();
            self.write_conditions(why, unschedulable).await?
        };
        self.waits_for = Some(why.message.clone());
        Ok(again)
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

    fn accounting(&self, gang: &Gang) -> PodAccounting {
        let (group, oldest) = (self.group, self.group.waiting.first());
        let user = oldest.and_then(|pod| group.lineage.submitter(pod));
        let mut record = PodAccounting::new(user, gang.terms());
        let labelled = group.gang_name().filter(|it| !it.starts_with("owner/"));
        let labelled = labelled.and_then(|it| Some(format!("gang/{}", it.split_once('=')?.1)));
        record.workload = labelled.or_else(|| Some(group.lineage.workload()?.to_string()));
        // Pods that join a gang whose wait is on record are no start of their own.
        let mut running = group.running.iter();
        let is_counted = running.any(|it| PodAccounting::of(it).waited.is_some());
        let since = oldest.filter(|_| !is_counted);
        record.waited = since.map(|it| {
            clock::now()
                .saturating_sub(records::created_at(it))
                .as_secs()
        });
        record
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

//! The queue controller: writes each GpuQueue's figures and problems into its status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::workloads::one_line;
use gpu_scheduler::{QueueReport, records};
use gpu_types::{GpuQueue, GpuQueueStatus};
use reconcile_core::predicates::{changed, generation_changed};
use reconcile_core::{
    Action, Context, Controller, Manager, Reconciler, Result, Trigger, async_trait, conditions,
    set_status,
};

use crate::caches::Caches;
use crate::clock;
use crate::scheduling::SharedScheduler;

/// How long a change of a queue's figures waits for further ones before they are written.
const PACE: Duration = Duration::from_secs(3);

struct QueueController {
    scheduler: Arc<SharedScheduler>,
}

/// Adds the controller, and returns the trigger for a queue whose figures have changed.
pub(crate) fn install(
    manager: &mut Manager,
    caches: &Caches,
    scheduler: Arc<SharedScheduler>,
) -> Trigger {
    // Were it woken by its own writes, it would follow busy figures without a pause.
    let queues = caches.queues.filter(|event| {
        generation_changed(event)
            || changed(event, |it| it.status.as_ref().map(|it| &it.conditions))
    });
    let controller = Controller::new("gpuqueue", queues);
    let trigger = controller.trigger().debounced(PACE);
    manager.add(
        controller.concurrency(4).sets_status(),
        QueueController { scheduler },
    );
    trigger
}

#[async_trait]
impl Reconciler for QueueController {
    type Object = GpuQueue;

    async fn reconcile(&self, queue: Arc<GpuQueue>, cx: &Context<'_>) -> Result<Action> {
        let report = self.scheduler.with(|state| {
            state.decide_now();
            // Until a new leader has gathered the waiting jobs, its figures would be wrong.
            let is_ready = state.has_decided();
            is_ready.then(|| state.scheduler_for_reports().queue_report(cx.key().name()))?
        });
        let Some(report) = report.await else {
            return Ok(Action::requeue_after(PACE));
        };
        let old = queue.status.clone().unwrap_or_default();
        let mut status = status(&queue, &report);
        // The average follows from the last one for as long as the usage stays, so an idle cluster
        // writes nothing.
        if status == old {
            return Ok(Action::done());
        }
        status.recent_use = Some(records::encode_recent_use(&report.recent_use, clock::now()));
        set_status(cx.client(), &*queue, &status).await?;
        Ok(Action::done())
    }
}

fn status(queue: &GpuQueue, report: &QueueReport) -> GpuQueueStatus {
    let amounts = |all: &BTreeMap<String, u128>| {
        let amounts = all
            .iter()
            .map(|(name, it)| (name.clone(), records::quantity(*it)));
        amounts.collect()
    };
    let problems: Vec<_> = report.problems.iter().map(ToString::to_string).collect();
    let generation = queue.metadata.generation;

    let mut status = queue.status.clone().unwrap_or_default();
    status.message = one_line(&problems.join("; "));
    status.observed_generation = generation;
    status.usage = amounts(&report.usage);
    status.borrowed = amounts(&report.borrowed);
    status.fair_share = amounts(&report.fair_share);
    status.running_jobs = report.running.try_into().unwrap_or(u32::MAX);
    status.waiting_jobs = report.waiting.try_into().unwrap_or(u32::MAX);
    let ready = match report.problems.first() {
        Some(problem) => (false, problem.kind().as_str(), &*status.message),
        None => (true, "Sound", "it has its place in the tree"),
    };
    let suspended = match queue.spec.suspend {
        true => (true, "Suspended", "it starts nothing new"),
        false => (false, "Open", "spec.suspend is not set"),
    };
    for (kind, (holds, reason, message)) in [("Ready", ready), ("Suspended", suspended)] {
        let condition = conditions::new(kind, holds, reason, message, generation);
        conditions::set(&mut status.conditions, condition);
    }
    status
}

//! The queue controller: writes each GpuQueue's figures and problems into its status.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::QueueReport;
use gpu_types::{GpuQueue, GpuQueueStatus, RecentUse, cluster};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use parking_lot::Mutex;
use reconcile_core::{
    Action, Context, Key, Reconciler, Result, async_trait, conditions, set_status,
};

use crate::board::{Board, State};
use crate::why::one_line;
use crate::{Settings, clock};

/// The least time between two writes that change only a queue's figures.
const PACE: Duration = Duration::from_secs(3);

const BILLION: u128 = 1_000_000_000;

pub(crate) struct QueueController {
    board: Arc<Board>,
    written: Mutex<HashMap<Key, Duration>>,
}

impl QueueController {
    pub fn new(board: Arc<Board>) -> Self {
        Self {
            board,
            written: Mutex::default(),
        }
    }
}

#[async_trait]
impl Reconciler for QueueController {
    type Object = GpuQueue;

    async fn reconcile(&self, queue: Arc<GpuQueue>, cx: &Context<'_>) -> Result<Action> {
        let report = self
            .board
            .with(|board| board.queue_report(cx.key().name()))
            .await;
        let Some(report) = report else {
            return Ok(Action::requeue_after(PACE));
        };
        let old = queue.status.clone().unwrap_or_default();
        let mut status = status(&queue, &report);
        // The average follows from the last one for as long as the usage stays, so an idle cluster
        // writes nothing.
        if status == old {
            return Ok(Action::done());
        }
        let last = self.written.lock().get(cx.key()).copied();
        if status.conditions == old.conditions
            && let Some(wait) = last.and_then(|last| clock::until(last + PACE))
        {
            return Ok(Action::requeue_after(wait));
        }
        let average = report.recent_use.iter().map(|(name, units)| {
            let thousandths = (units * 1000.0).round() as u128;
            (
                name.clone(),
                amount(thousandths.saturating_mul(BILLION / 1000)),
            )
        });
        status.recent_use = Some(RecentUse::new(
            clock::to_status(clock::now()),
            average.collect(),
        ));
        set_status(cx.client(), &*queue, &status).await?;
        self.written.lock().insert(cx.key().clone(), clock::now());
        Ok(Action::done())
    }

    async fn absent(&self, cx: &Context<'_>) -> Result<Action> {
        self.written.lock().remove(cx.key());
        Ok(Action::done())
    }
}

/// Gives the scheduler the recent use that an earlier leader wrote, brought up to now.
pub(crate) fn restore(board: &mut State, queue: &GpuQueue, settings: &Settings) {
    let Some((status, recent)) = queue
        .status
        .as_ref()
        .and_then(|it| Some((it, it.recent_use.as_ref()?)))
    else {
        return;
    };
    let now = clock::now();
    let since = now.saturating_sub(clock::from_status(&recent.at));
    let half_life = settings.usage_half_life.max(Duration::from_nanos(1));
    let kept = 0.5f64.powf(since.div_duration_f64(half_life));
    let mut average = BTreeMap::new();
    for (amounts, weight) in [(&recent.average, kept), (&status.usage, 1.0 - kept)] {
        for (name, amount) in amounts {
            let billionths = amount.0.parse().map_or(0, cluster::Quantity::billionths);
            *average.entry(name.clone()).or_default() +=
                weight * billionths as f64 / BILLION as f64;
        }
    }
    board
        .scheduler()
        .restore_recent_use(&queue.name_any(), &average, now);
}

fn status(queue: &GpuQueue, report: &QueueReport) -> GpuQueueStatus {
    let amounts = |all: &BTreeMap<String, u128>| {
        all.iter()
            .map(|(name, it)| (name.clone(), amount(*it)))
            .collect()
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
        Some(problem) => conditions::new(
            "Ready",
            false,
            problem.kind().as_str(),
            &status.message,
            generation,
        ),
        None => conditions::new(
            "Ready",
            true,
            "Sound",
            "it has its place in the tree",
            generation,
        ),
    };
    let suspended = match queue.spec.suspend {
        true => conditions::new(
            "Suspended",
            true,
            "Suspended",
            "it starts nothing new",
            generation,
        ),
        false => conditions::new(
            "Suspended",
            false,
            "Open",
            "spec.suspend is not set",
            generation,
        ),
    };
    conditions::set(&mut status.conditions, ready);
    conditions::set(&mut status.conditions, suspended);
    status
}

/// Exact, and as a person would write it.
fn amount(billionths: u128) -> Quantity {
    let (units, part) = (billionths / BILLION, billionths % BILLION);
    let suffixes = [("Ti", 40), ("Gi", 30), ("Mi", 20)];
    let suffix = suffixes
        .into_iter()
        .find(|(_, bits)| units > 0 && units.is_multiple_of(1 << bits));
    Quantity(match (part, suffix) {
        (0, Some((suffix, bits))) => format!("{}{suffix}", units >> bits),
        (0, None) => units.to_string(),
        _ => format!("{units}.{part:09}").trim_end_matches('0').into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact_and_short() {
        for (billionths, text) in [
            (0, "0"),
            (BILLION / 7, "0.142857142"),
            (10 * BILLION + BILLION / 4, "10.25"),
            (1000 * BILLION, "1000"),
            ((48 << 30) * BILLION, "48Gi"),
        ] {
            assert_eq!(amount(billionths).0, text);
            assert_eq!(
                text.parse::<cluster::Quantity>().unwrap().billionths(),
                billionths
            );
        }
    }
}

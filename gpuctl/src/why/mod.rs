//! `gpuctl why`: a waiting workload's queue position, what blocks it, and when and how it could start.
//!
//! What blocks it is read from its status, or from its pods'. The rest comes from running the same scheduler here,
//! on a snapshot, if the user may read one.

mod remedies;
mod terms;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use gpu_scheduler::{records, workloads::job::dependencies};
use gpu_types::{GpuJob, Phase};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use crate::cluster::{Cluster, Connection, Kind};
use crate::jobs::selection::{Chosen, WorkloadSelection};
use crate::jobs::{self, between, condition};
use crate::output::{self, Format, printable};
use crate::simulate::Replay;
use crate::snapshot;
use crate::workloads::{Queues, Summary, UNSCHEDULABLE, Workloads};
use remedies::Remedy;

/// How far ahead a replay looks for the job's start.
const HORIZON: Duration = Duration::from_secs(90 * 86_400);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    workloads: WorkloadSelection,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    namespace: String,
    name: String,
    phase: Phase,
    /// Whether it is pending and has no placement, or has pods that wait for one.
    is_waiting: bool,
    reason: Option<String>,
    message: String,
    queue: Option<String>,
    /// Its position among the waiting jobs of its queue, from 1.
    place: Option<usize>,
    /// Its position among its own namespace's jobs in that queue, for a user who sees no others.
    place_in_namespace: Option<usize>,
    expected_start: Option<Timestamp>,
    /// Whether the operator has reserved nodes for `expected_start`. If not, it is the replay's estimate.
    reserved: bool,
    /// The changes that let it start now. `None` if none could be tried, and then `note` says why.
    remedies: Option<Vec<Remedy>>,
    note: Option<String>,
    /// Its phase for people.
    #[serde(skip)]
    state: String,
    /// What helps as a rule.
    #[serde(skip)]
    pub advice: Option<&'static str>,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let cluster = connection.open()?;
    let mut is_first = true;
    jobs::each(arguments.workloads.find(&cluster)?, |chosen| {
        let (report, follows) = (explain(&cluster, chosen?)?, !std::mem::take(&mut is_first));
        output::show_one_of(arguments.output, follows, &report, |out| report.write(out))
    })
}

/// For a workload of the cluster's namespace. It blocks for as long as the replay takes.
pub fn explain(cluster: &Cluster, chosen: Chosen) -> anyhow::Result<Report> {
    Ok(match chosen {
        Chosen::GpuJob(job) => of_gpujob(cluster, &job),
        Chosen::Other(named) => {
            let namespace = Some(cluster.namespace());
            let mut workloads = Workloads::read(cluster, namespace)?;
            let queues = Queues::read(cluster, namespace, &mut workloads.owners);
            of_other(cluster, workloads.one(cluster, &named, &queues)?)
        }
    })
}

fn of_gpujob(cluster: &Cluster, job: &GpuJob) -> Report {
    let mut report = Report::of(job);
    if !report.is_waiting || report.is_held() {
        return report;
    }
    if job.spec.array.is_some() {
        return of_sweep(cluster, job, report);
    }
    let id = format!("{}/{}", report.namespace, report.name);
    let open = |snapshot: &_| Replay::new(snapshot, &id);
    if let Err(error) = report.replay(cluster, open, remedies::find) {
        report.note = Some(format!("{error:#}"));
        report.place_in_namespace = place_in_namespace(cluster, job);
        // The operator has worked out what this user cannot see.
        let forecast = job.status.as_ref().and_then(|it| it.forecast.as_ref());
        let own = report.place_in_namespace;
        let told = forecast
            .zip(own)
            .map(|(it, own)| own + it.others_ahead as usize);
        report.place = report.place.or(told);
        let start = forecast.and_then(|it| Some(it.start.as_ref()?.0));
        report.expected_start = report.expected_start.or(start);
    }
    report
}

/// A sweep of which no job runs waits for what its first job does.
fn of_sweep(cluster: &Cluster, sweep: &GpuJob, own: Report) -> Report {
    let members = jobs::members(cluster, sweep).unwrap_or_default();
    match members.iter().find(|it| waits(it) && !sweep.spec.suspend) {
        Some(first) => Report {
            name: own.name,
            message: own.message,
            ..of_gpujob(cluster, first)
        },
        None => own,
    }
}

fn of_other(cluster: &Cluster, summary: Summary) -> Report {
    let reason = summary.reason.as_deref();
    let mut report = Report {
        state: summary.state(),
        advice: reason.and_then(terms::usual),
        is_waiting: summary.waiting_pods > 0 || matches!(reason, Some("Suspended" | "Preempted")),
        namespace: summary.namespace,
        name: summary.name,
        phase: summary.phase,
        reason: summary.reason,
        message: summary.message,
        queue: summary.queue,
        expected_start: summary.reserved_start,
        reserved: summary.reserved_start.is_some(),
        ..Report::default()
    };
    let uids = summary.waiting_uids.iter().map(String::as_str).collect();
    if summary.waiting_pods > 0
        && let Err(error) = report.replay(
            cluster,
            |snapshot| Replay::of_pods(snapshot, &uids),
            terms::find,
        )
    {
        report.note = Some(format!("{error:#}"));
    }
    report
}

fn waits(job: &GpuJob) -> bool {
    let status = job.status.as_ref();
    status.is_none_or(|status| status.phase == Phase::Pending && status.placement.is_none())
}

fn place_in_namespace(cluster: &Cluster, job: &GpuJob) -> Option<usize> {
    let queue = |job: &GpuJob| job.status.as_ref()?.queue.clone();
    let queue_order = |job: &GpuJob| {
        (
            Reverse(job.priority()),
            records::job_queued_at(job),
            job.name_any(),
        )
    };
    let own = queue(job).filter(|_| !job.spec.suspend)?;
    let all: Vec<GpuJob> = cluster.list(Kind::JOB, Some(cluster.namespace())).ok()?;
    let is_queued = |job: &GpuJob| {
        let spec = &job.spec;
        waits(job)
            && !spec.suspend
            && spec.array.is_none()
            && dependencies::open(job).next().is_none()
    };
    let pending = all
        .iter()
        .filter(|other| is_queued(other) && queue(other).as_ref() == Some(&own));
    let ahead = pending.filter(|other| queue_order(other) < queue_order(job));
    Some(1 + ahead.count())
}

impl Report {
    /// The report as far as the job's status gives it.
    fn of(job: &GpuJob) -> Self {
        let (status, waiting) = (jobs::status(job), waits(job));
        let admitted = condition(&status.conditions, "Admitted").filter(|_| waiting);
        let doctor = format!("see `{} doctor`", crate::program());
        let message = match status.observed_generation {
            None => format!("the operator has not seen it yet; if that lasts, {doctor}"),
            seen if seen != job.metadata.generation && !status.phase.is_finished() => {
                format!(
                    "{} (the operator has not seen the latest edit; if that lasts, {doctor})",
                    status.message
                )
            }
            _ => status.message,
        };
        Self {
            namespace: job.namespace().unwrap_or_default(),
            name: job.name_any(),
            phase: status.phase,
            is_waiting: waiting,
            state: status.phase.to_string(),
            advice: admitted.and_then(|it| remedies::usual(&it.reason, job)),
            reason: admitted.map(|admitted| admitted.reason.clone()),
            message,
            queue: status.queue,
            reserved: waiting && status.expected_start.is_some(),
            expected_start: status.expected_start.filter(|_| waiting).map(|time| time.0),
            ..Self::default()
        }
    }

    /// Whether it waits for other jobs to end, and so in no queue.
    fn is_held(&self) -> bool {
        self.reason.as_deref().is_some_and(dependencies::is_held)
    }

    fn replay(
        &mut self,
        cluster: &Cluster,
        open: impl FnOnce(&serde_json::Value) -> anyhow::Result<Replay>,
        find: fn(&mut Replay, Option<&str>, &str) -> Vec<Remedy>,
    ) -> anyhow::Result<()> {
        let _busy = output::progress("{spinner} replaying the cluster ({elapsed})")?;
        let snapshot = snapshot::take(cluster).map_err(|failure| match failure.is_forbidden() {
            true => anyhow::anyhow!(
                "you may not read the whole cluster; the role gpujob-cluster-viewer allows that"
            ),
            false => failure.into(),
        })?;
        let taken = Timestamp::from_second(Timestamp::now().as_second())?;
        let mut replay = open(&snapshot)?;
        let outlook = replay.outlook(HORIZON);
        self.place = outlook.place;
        // A replay that disagrees with the operator would give advice that does not work.
        if outlook.start == Some(Duration::ZERO) {
            anyhow::bail!(
                "on a snapshot it starts at once: it is about to, or it waits for what a snapshot lacks, \
                 such as admission, or pods that are stopping"
            );
        }
        if let Some(own) = outlook
            .reason
            .filter(|_| self.reason.as_deref() == Some(UNSCHEDULABLE))
        {
            self.reason = Some(own.into());
        }
        let estimate = outlook
            .start
            .and_then(|start| taken.checked_add(start).ok());
        self.expected_start = self.expected_start.or(estimate);
        self.remedies = Some(find(&mut replay, self.queue.as_deref(), &self.namespace));
        Ok(())
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut line = |label: &str, text: &str| writeln!(out, "{label:<12}{}", printable(text));
        line("Job:", &format!("{}/{}", self.namespace, self.name))?;
        if !self.is_waiting {
            return line(&format!("{}:", self.state), &self.message);
        }
        let queue = self
            .queue
            .as_ref()
            .map_or("its queue".into(), |name| format!("queue {name}"));
        match (self.place, self.place_in_namespace) {
            (Some(place), _) => line("Position:", &format!("number {place} in {queue}"))?,
            (_, Some(place)) => line(
                "Position:",
                &format!("number {place} of this namespace's jobs in {queue}"),
            )?,
            _ => {}
        }
        let reason = self
            .reason
            .as_ref()
            .map_or(String::new(), |reason| format!("{reason}: "));
        line("Blocked by:", &format!("{reason}{}", self.message))?;

        let at = |start| format!("by {start:.0}, in {}", between(Timestamp::now(), start));
        let start = match (self.expected_start, &self.remedies) {
            (Some(start), _) if self.reserved => {
                format!("{}; nodes are reserved for it", at(start))
            }
            (Some(start), _) => format!(
                "{}, if jobs run to their time limits and none goes before it",
                at(start)
            ),
            _ if self.is_held() => {
                "it joins its queue once the jobs that it waits for have ended as it requires"
                    .into()
            }
            (None, Some(_)) => "not known: no time limit that is set lets it start".into(),
            (None, None) => "not known".into(),
        };
        line("Starts:", &start)?;

        match &self.remedies {
            Some(remedies) if !remedies.is_empty() => {
                let labels = ["Runs now:"].into_iter().chain(std::iter::repeat("  or"));
                labels
                    .zip(remedies)
                    .try_for_each(|(label, remedy)| line(label, &remedy.to_string()))?;
            }
            Some(_) => line("Runs now:", "with no single change that was tried")?,
            None => {
                if let Some(advice) = self.advice {
                    line("May help:", advice)?;
                }
            }
        }
        self.note
            .iter()
            .try_for_each(|note| line("Not tried:", note))
    }
}

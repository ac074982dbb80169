//! `gpuctl describe`: a job with its attempts, workers, last failure and Events, on one screen.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;

use gpu_scheduler::workloads::job::attempt_of;
use gpu_types::cluster::{ContainerState, Pod};
use gpu_types::{GpuJob, GpuJobSpec, Phase, names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;

use super::{between, each, list, selection::Selection, status, workers};
use crate::cluster::{Cluster, Connection, Kind};
use crate::output::{self, printable};

/// How many rows each table has, and how many lines the last failure.
const MAX_ROWS: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: Selection,
}

struct Description {
    job: GpuJob,
    /// The workers of its latest attempt, or else the jobs of a sweep.
    pods: Vec<Pod>,
    members: Vec<GpuJob>,
    events: Vec<Event>,
    now: Timestamp,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let (cluster, mut is_first) = (&connection.open()?, true);
    each(arguments.jobs.find(cluster)?, |job| {
        let description = Description::read(cluster, job?)?;
        output::print(|out| {
            if !std::mem::take(&mut is_first) {
                writeln!(out)?;
            }
            description.write(out)
        })
    })
}

/// One placement of a workload.
#[derive(Serialize)]
pub struct Attempt {
    pub number: u32,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// Its first few nodes.
    pub nodes: String,
    /// How it ended, or empty.
    pub outcome: String,
}

/// The attempts that the job's status remembers, oldest first. `pods` are those of the latest.
pub fn attempts(job: &GpuJob, pods: &[Pod]) -> Vec<Attempt> {
    let status = status(job);
    let past = status.past_attempts.iter().map(|it| Attempt {
        number: it.attempt,
        start: it.start_time.as_ref().map(|it| it.0),
        end: it.end_time.as_ref().map(|it| it.0),
        nodes: it.nodes.clone(),
        outcome: it.message.clone(),
    });
    let last_past = status.past_attempts.last().map(|it| it.attempt);
    let latest = status.attempt.filter(|_| status.attempt > last_past);
    let latest = latest.map(|number| Attempt {
        number,
        start: status.start_time.as_ref().map(|it| it.0),
        end: status.completion_time.as_ref().map(|it| it.0),
        nodes: first_nodes(pods),
        outcome: match status.phase.is_finished() {
            true => status.phase.to_string().to_lowercase(),
            false => String::new(),
        },
    });
    past.chain(latest).collect()
}

/// The first few nodes of these pods.
pub fn first_nodes<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> String {
    let nodes = pods.into_iter().filter_map(|it| it.node_name.as_deref());
    output::first_few(&Vec::from_iter(BTreeSet::from_iter(nodes)), 3)
}

/// When an Event last happened.
pub fn time_of(event: &Event) -> Option<Timestamp> {
    let repeated = event
        .series
        .as_ref()
        .and_then(|it| it.last_observed_time.as_ref());
    let exact = repeated.or(event.event_time.as_ref()).map(|it| it.0);
    exact.or(event.last_timestamp.as_ref().map(|it| it.0))
}

/// A table under a title, with up to [`MAX_ROWS`] rows. One without rows is left out.
fn section<const N: usize>(
    out: &mut dyn Write,
    title: &str,
    heading: [&str; N],
    rows: Vec<[String; N]>,
) -> io::Result<()> {
    let (all, mut text) = (rows.len(), Vec::new());
    output::table(&mut text, heading, rows.into_iter().take(MAX_ROWS))?;
    match all {
        0 => return Ok(()),
        1..=MAX_ROWS => writeln!(out, "\n{title}:")?,
        _ => writeln!(out, "\n{title} ({MAX_ROWS} of {all}):")?,
    }
    let text = String::from_utf8_lossy(&text);
    text.lines().try_for_each(|line| writeln!(out, "  {line}"))
}

/// The name, workers, GPUs, types and image of each role, or of a job without roles.
pub fn roles(spec: &GpuJobSpec) -> Vec<[String; 5]> {
    let roles = spec.resolved_roles();
    let roles = roles.iter().map(|it| role_row(&it.name, &it.spec));
    let roles = roles.chain((!spec.has_roles()).then(|| role_row("-", spec)));
    roles.collect()
}

fn role_row(name: &str, spec: &GpuJobSpec) -> [String; 5] {
    let workers = spec.min_workers.iter().chain([&spec.workers]);
    let container = spec
        .template
        .iter()
        .flat_map(|it| &it.spec)
        .flat_map(|it| it.containers.first());
    let image = spec
        .image
        .iter()
        .chain(container.flat_map(|it| &it.image))
        .next();
    [
        name.into(),
        Vec::from_iter(workers.map(u32::to_string)).join("-"),
        list::gpus(spec),
        list::or_dash(Some(spec.gpu_types.join(","))),
        list::or_dash(image.cloned()),
    ]
}

/// What a pod's main container does, in a word or three.
pub fn state_of(pod: &Pod) -> String {
    match pod.main_container.as_deref() {
        _ if pod.deletion_timestamp.is_some() => "Stopping".into(),
        _ if pod.reason == "DeadlineExceeded" => "Stopped".into(),
        Some(ContainerState::Terminated { exit_code, .. }) => format!("Exited with {exit_code}"),
        Some(ContainerState::Waiting { reason, .. }) => reason.clone(),
        _ => format!("{:?}", pod.phase),
    }
}

impl Description {
    fn read(cluster: &Cluster, job: GpuJob) -> anyhow::Result<Self> {
        let mut pods = cluster.block_on(workers::of(cluster, &job))?;
        pods.retain(|pod| attempt_of(pod) == status(&job).attempt);
        let members = match job.spec.array {
            Some(_) => super::members(cluster, &job)?,
            None => Vec::new(),
        };
        // A worker's own Events say why it does not start, as when a Secret is missing.
        let late = pods.iter().find(|it| !it.has_ended() && !it.main_ready);
        let mut events = Vec::<Event>::new();
        for (uid, only) in job
            .uid()
            .map(|it| (it, ""))
            .into_iter()
            .chain(late.map(|it| (it.uid.clone(), ",type=Warning")))
        {
            let about = ListParams::default().fields(&format!("involvedObject.uid={uid}{only}"));
            match cluster.block_on(cluster.select(Kind::EVENT, Some(cluster.namespace()), about)) {
                Err(failure) if failure.is_forbidden() => output::note("you may not list Events"),
                listed => events.extend(listed?),
            }
        }
        events.sort_by_key(time_of);
        Ok(Self {
            job,
            pods,
            members,
            events,
            now: Timestamp::now(),
        })
    }

    fn ago(&self, time: Option<Timestamp>) -> String {
        list::or_dash(time.map(|it| between(it, self.now) + " ago"))
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_summary(out)?;
        let (spec, status) = (&self.job.spec, status(&self.job));
        section(
            out,
            "Asks for",
            ["ROLE", "WORKERS", "GPUS", "TYPES", "IMAGE"],
            roles(spec),
        )?;
        section(
            out,
            "Attempts",
            ["#", "STARTED", "RAN", "NODES", "END"],
            self.attempts(),
        )?;

        let mut pods = Vec::from_iter(&self.pods);
        pods.sort_by_key(|it| it.main_ready || it.has_finished());
        let workers = pods.into_iter().map(|pod| {
            [
                list::or_dash(workers::rank_of(pod).map(|it| it.to_string())),
                list::or_dash(pod.labels.get(names::ROLE_LABEL).map(Into::into)),
                list::or_dash(pod.node_name.clone()),
                state_of(pod),
                pod.name.clone(),
            ]
        });
        section(
            out,
            "Workers",
            ["RANK", "ROLE", "NODE", "STATE", "POD"],
            workers.collect(),
        )?;

        let mut members = Vec::from_iter(
            self.members
                .iter()
                .map(|it| (it.name_any(), super::status(it))),
        );
        members.sort_by_key(|(_, it)| (it.phase != Phase::Failed, it.phase.is_finished()));
        let members = members
            .into_iter()
            .map(|(name, it)| [name, it.phase.to_string(), it.message]);
        section(out, "Jobs", ["NAME", "PHASE", "MESSAGE"], members.collect())?;

        if let Some(failure) = &status.last_failure {
            let (attempt, rank, node) = (failure.attempt, failure.rank, printable(&failure.node));
            writeln!(
                out,
                "\nLast failure: rank {rank} of attempt {attempt}, on {node}"
            )?;
            let mut lines = Vec::from_iter(failure.message.lines());
            if lines.len() > MAX_ROWS {
                lines.splice(1..=lines.len() - MAX_ROWS + 1, ["..."]);
            }
            (lines.iter()).try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
        }
        let events = self.events[self.events.len().saturating_sub(MAX_ROWS)..].iter();
        let events = events.map(|it| {
            let [kind, reason, message] =
                [&it.type_, &it.reason, &it.message].map(|it| list::or_dash(it.clone()));
            [self.ago(time_of(it)), kind, reason, message]
        });
        section(
            out,
            "Events",
            ["WHEN", "TYPE", "REASON", "MESSAGE"],
            events.collect(),
        )
    }

    fn write_summary(&self, out: &mut dyn Write) -> io::Result<()> {
        let (job, spec, status) = (&self.job, &self.job.spec, status(&self.job));
        let words = spec
            .command
            .iter()
            .chain(&spec.args)
            .flatten()
            .map(String::as_str);
        let after = spec
            .after
            .iter()
            .map(|it| match status.met_dependencies.contains(&it.job) {
                true => format!("{} (ended)", it.job),
                false => format!("{} (until {:?})", it.job, it.on()),
            });
        let limit = spec.time_limit.as_ref().or(status.max_time_limit.as_ref());
        let then = if spec.requeues() {
            ", then requeued"
        } else {
            ""
        };
        let sweep = spec.array.as_ref().map(|it| {
            let parallel = it.parallel.map(|most| format!(", {most} at a time"));
            format!("{}{}", it.indexes, parallel.unwrap_or_default())
        });
        let phase = format!("{}:", status.phase);
        let queue = list::or_dash(status.queue.clone().or(spec.queue.clone()));
        let spent = status
            .restarts
            .map(|it| format!("{it} of {}", spec.max_restarts));
        let lines = [
            (
                "Job:",
                Some(format!(
                    "{}/{}",
                    job.namespace().unwrap_or_default(),
                    job.name_any()
                )),
            ),
            (&phase, Some(status.message.clone())),
            (
                "Submitted:",
                Some(self.ago(job.creation_timestamp().map(|it| it.0))),
            ),
            (
                "Queue:",
                Some(format!("{queue}, priority {}", job.priority())),
            ),
            ("Command:", shlex::try_join(words).ok()),
            ("Indexes:", sweep),
            ("After:", Some(Vec::from_iter(after).join(", "))),
            ("Time limit:", limit.map(|it| format!("{it}{then}"))),
            ("Restarts:", spent),
            (
                "Preempted:",
                status.preemptions.map(|it| format!("{it} times")),
            ),
        ];
        let lines = lines
            .into_iter()
            .filter_map(|(label, text)| Some((label, text?)));
        (lines.filter(|it| !it.1.is_empty()))
            .try_for_each(|(label, text)| writeln!(out, "{label:<12}{}", printable(&text)))
    }

    fn attempts(&self) -> Vec<[String; 5]> {
        let row = |it: Attempt| {
            let ran = (it.start).map(|start| between(start, it.end.unwrap_or(self.now)));
            [
                it.number.to_string(),
                self.ago(it.start),
                list::or_dash(ran),
                list::or_dash(Some(it.nodes)),
                list::or_dash(Some(it.outcome)),
            ]
        };
        Vec::from_iter(attempts(&self.job, &self.pods).into_iter().map(row))
    }
}

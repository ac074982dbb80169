//! `gpuctl logs`: the output of all a job's workers, each line behind its rank.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Write};
use std::pin::pin;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures::stream::FuturesUnordered;
use futures::{AsyncBufReadExt, AsyncReadExt, StreamExt};
use gpu_types::cluster::{ContainerState, Pod};
use gpu_types::{GpuJob, names};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{GetParams, ListParams, LogParams};
use kube::core::Request;
use tokio::time::sleep;

use super::{OUTAGE, job_name, status};
use crate::cluster::{self, Cluster, Connection, Failure, Kind};
use crate::output::{self, BadUsage};

/// Each followed worker takes a connection, and a process may have about a thousand.
const MAX_FOLLOWED: usize = 512;
/// A progress bar can be one line without end, so longer lines are split.
const MAX_LINE_BYTES: u64 = 1 << 20;
const PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's name
    #[arg(value_parser = job_name)]
    job: String,
    /// Wait for the workers, and follow them through restarts until the job has finished
    #[arg(short, long)]
    follow: bool,
    /// Only these ranks, such as 0 or 0,8
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    rank: Vec<u32>,
    /// Start with each worker's last N lines
    #[arg(long, value_name = "N")]
    tail: Option<u32>,
    /// Start with the lines of this last while, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = cluster::duration)]
    since: Option<Duration>,
    /// Put its time before each line
    #[arg(long)]
    timestamps: bool,
    /// Another container than the worker's, such as a sidecar
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
}

struct Worker {
    attempt: u32,
    rank: u32,
    pod: Pod,
}

/// Why a worker's log ends early.
enum Stop {
    Output(io::Error),
    Cluster(Failure),
}

struct Logs<'a> {
    cluster: &'a Cluster,
    arguments: &'a Arguments,
    job: GpuJob,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let cluster = &connection.open()?;
    let job = super::get(cluster, &arguments.job)?;
    let (name, workers) = (&arguments.job, job.spec.workers);
    if let Some(rank) = arguments.rank.iter().find(|rank| **rank >= workers) {
        bail!(
            "job {name} has no rank {rank}: its last is {}",
            workers.saturating_sub(1)
        );
    }
    let wanted = if arguments.rank.is_empty() {
        workers as usize
    } else {
        arguments.rank.len()
    };
    if arguments.follow && wanted > MAX_FOLLOWED {
        bail!(BadUsage(format!(
            "--follow takes up to {MAX_FOLLOWED} workers, and job {name} has {workers}: choose some with --rank"
        )));
    }
    let logs = Logs {
        cluster,
        arguments,
        job,
    };
    let mut code = ExitCode::SUCCESS;
    if arguments.follow {
        cluster.block_on(logs.follow(&mut code))?;
    } else {
        cluster.block_on(logs.print(&mut code))?;
    }
    Ok(code)
}

impl Logs<'_> {
    async fn print(&self, code: &mut ExitCode) -> anyhow::Result<()> {
        let workers = self.workers().await?;
        if !workers.iter().any(|worker| self.has_started(worker)) {
            let status = status(&self.job);
            let (name, message) = (&self.arguments.job, status.message);
            if status.phase.is_finished() {
                bail!("job {name} has no pods left, and so no logs: {message}");
            }
            bail!("no worker of job {name} has started; wait for them with --follow: {message}");
        }
        for worker in workers {
            if !self.has_started(&worker) {
                output::note(format_args!("rank {} has not started", worker.rank));
            } else if !go_on(self.copy(worker).await, code)? {
                break;
            }
        }
        Ok(())
    }

    async fn follow(&self, code: &mut ExitCode) -> anyhow::Result<()> {
        let mut copies = FuturesUnordered::new();
        let mut followed = HashSet::new();
        let (mut attempt, mut told) = (None, String::new());
        let (mut answered, mut pause, mut over) = (Instant::now(), Duration::ZERO, false);
        while !over {
            let mut look = pin!(async move {
                sleep(pause).await;
                self.job_and_workers().await
            });
            let seen = loop {
                tokio::select! {
                    seen = &mut look => break seen,
                    Some(copied) = copies.next() => if !go_on(copied, code)? { return Ok(()) },
                }
            };
            pause = pause.max(PAUSE);
            let (job, workers) = match seen {
                Ok(seen) => seen,
                Err(failure) if failure.is_transient() && answered.elapsed() < OUTAGE => continue,
                Err(failure) => return Err(failure.into()),
            };
            answered = Instant::now();
            // Listing the pods of a large job is costly.
            pause = PAUSE + PAUSE * workers.len() as u32 / 64;
            for worker in workers {
                if self.has_started(&worker) && followed.insert(worker.pod.uid.clone()) {
                    if attempt
                        .replace(worker.attempt)
                        .is_some_and(|last| last != worker.attempt)
                    {
                        output::note(format_args!("attempt {} has started", worker.attempt));
                    }
                    copies.push(self.copy(worker));
                }
            }
            let now = job.as_ref().map(status);
            over = now.as_ref().is_none_or(|now| now.phase.is_finished());
            let message = now.map_or("the job was deleted".into(), |now| now.message);
            if copies.is_empty() && message != told {
                output::note(&message);
                told = message;
            }
        }
        while let Some(copied) = copies.next().await {
            if !go_on(copied, code)? {
                break;
            }
        }
        Ok(())
    }

    /// Reads the job and then its workers, so that no worker of a job that has finished is missed.
    async fn job_and_workers(&self) -> Result<(Option<GpuJob>, Vec<Worker>), Failure> {
        let job: Option<GpuJob> = self.read(Kind::JOB, &self.arguments.job).await?;
        Ok((
            job.filter(|job| job.uid() == self.job.uid()),
            self.workers().await?,
        ))
    }

    async fn read<T: serde::de::DeserializeOwned>(
        &self,
        kind: Kind,
        name: &str,
    ) -> Result<Option<T>, Failure> {
        let request = Request::new(kind.path(Some(self.cluster.namespace())));
        match self
            .cluster
            .send(kind, request.get(name, &GetParams::default()))
            .await
        {
            Err(failure) if failure.is_missing() => Ok(None),
            read => read.map(Some),
        }
    }

    /// The chosen workers of the latest attempt that has pods, by rank.
    async fn workers(&self) -> Result<Vec<Worker>, Failure> {
        let of_job =
            ListParams::default().labels(&format!("{}={}", names::JOB_LABEL, self.job.label()));
        let namespace = Some(self.cluster.namespace());
        let pods: Vec<Pod> = self.cluster.select(Kind::POD, namespace, of_job).await?;
        let worker = |pod: Pod| {
            // An earlier job of the same name may have left pods.
            pod.owner
                .as_ref()
                .filter(|owner| Some(&owner.uid) == self.job.metadata.uid.as_ref())?;
            let number = |label| pod.labels.get(label)?.parse().ok();
            Some(Worker {
                attempt: number(names::ATTEMPT_LABEL)?,
                rank: number(names::RANK_LABEL)?,
                pod,
            })
        };
        let mut workers: Vec<_> = pods.into_iter().filter_map(worker).collect();
        let (latest, ranks) = (
            workers.iter().map(|it| it.attempt).max(),
            &self.arguments.rank,
        );
        workers.retain(|it| {
            Some(it.attempt) == latest && (ranks.is_empty() || ranks.contains(&it.rank))
        });
        workers.sort_by_key(|worker| worker.rank);
        Ok(workers)
    }

    fn has_started(&self, Worker { pod, .. }: &Worker) -> bool {
        match pod.main_container.as_deref() {
            Some(ContainerState::Running { .. } | ContainerState::Terminated { .. }) => true,
            // An init container's log can be read while the worker's container still waits.
            waiting => {
                waiting.is_some()
                    && self.arguments.container.is_some()
                    && (!self.arguments.follow || pod.troubled_init.is_some())
            }
        }
    }

    /// Copies one worker's log. A followed log that breaks off goes on after its last line.
    async fn copy(&self, worker: Worker) -> (u32, Result<(), Stop>) {
        let mut last = None;
        let mut answered = Instant::now();
        let result = loop {
            let before = last;
            let copied = self.copy_after(&worker, &mut last).await;
            if copied.is_ok() || last != before {
                answered = Instant::now();
            }
            if !self.arguments.follow {
                break copied;
            }
            let broke = match copied {
                Ok(()) => false,
                Err(Stop::Cluster(failure)) if failure.is_missing() => break Ok(()),
                Err(Stop::Cluster(failure))
                    if failure.is_transient() && answered.elapsed() < OUTAGE =>
                {
                    true
                }
                Err(stop) => break Err(stop),
            };
            match self.read::<Pod>(Kind::POD, &worker.pod.name).await {
                Ok(None) => break Ok(()),
                Ok(Some(pod)) if !broke && has_exited(&pod) => break Ok(()),
                _ => sleep(PAUSE).await,
            }
        };
        (worker.rank, result)
    }

    async fn copy_after(&self, worker: &Worker, last: &mut Option<Timestamp>) -> Result<(), Stop> {
        let (flags, resumed) = (self.arguments, *last);
        let own = worker.pod.annotations.get(names::WORKER_ANNOTATION);
        let since = flags
            .since
            .map(|since| since.as_secs().clamp(1, i32::MAX as u64) as i64);
        let parameters = LogParams {
            container: flags.container.clone().or(own.map(String::from)),
            follow: flags.follow,
            timestamps: true,
            // The API rounds to seconds, and must not round up.
            since_time: resumed.and_then(|time| Timestamp::from_second(time.as_second()).ok()),
            since_seconds: since.filter(|_| resumed.is_none()),
            tail_lines: flags.tail.map(i64::from).filter(|_| resumed.is_none()),
            ..LogParams::default()
        };
        let request = Request::new(Kind::POD.path(Some(self.cluster.namespace())));
        let request = request.logs(&worker.pod.name, &parameters);
        let mut log = pin!(self.cluster.stream(request).await.map_err(Stop::Cluster)?);

        let width = self.job.spec.workers.saturating_sub(1).to_string().len();
        let prefix = format!("[{:>width$}] ", worker.rank);
        let (mut line, mut repeated) = (Vec::new(), false);
        loop {
            line.clear();
            let read = log
                .as_mut()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .await;
            if read.map_err(|error| Stop::Cluster(self.cluster.stream_failure(error)))? == 0 {
                return Ok(());
            }
            let (time, text) = split_time(&line);
            if time.is_some() {
                repeated = time <= resumed;
                *last = time.max(*last);
            }
            if !repeated {
                let text = if flags.timestamps { &line[..] } else { text };
                let whole = [
                    prefix.as_bytes(),
                    text.strip_suffix(b"\n").unwrap_or(text),
                    b"\n",
                ];
                io::stdout()
                    .write_all(&whole.concat())
                    .map_err(Stop::Output)?;
            }
        }
    }
}

fn has_exited(pod: &Pod) -> bool {
    pod.has_ended()
        || matches!(
            pod.main_container.as_deref(),
            Some(ContainerState::Terminated { .. })
        )
}

/// The time that the kubelet put before a line, and the rest.
fn split_time(line: &[u8]) -> (Option<Timestamp>, &[u8]) {
    let split = line.iter().position(|byte| *byte == b' ').and_then(|at| {
        let time = str::from_utf8(&line[..at]).ok()?.parse().ok()?;
        Some((Some(time), &line[at + 1..]))
    });
    split.unwrap_or((None, line))
}

/// Whether there is any point in going on. One log that cannot be read does not stop the others.
fn go_on((rank, copied): (u32, Result<(), Stop>), code: &mut ExitCode) -> anyhow::Result<bool> {
    match copied {
        Ok(()) => Ok(true),
        Err(Stop::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(Stop::Output(error)) => Err(error).context("cannot write to standard output"),
        Err(Stop::Cluster(failure)) => {
            output::error(&anyhow::Error::new(failure).context(format!("rank {rank}")));
            *code = ExitCode::FAILURE;
            Ok(true)
        }
    }
}

//! `gpuctl logs`: the output of all a workload's pods, each line behind its rank or its pod.

mod gpujob;
mod others;

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Write};
use std::pin::pin;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures::stream::FuturesUnordered;
use futures::{AsyncBufReadExt, AsyncReadExt, StreamExt};
use gpu_types::GpuJob;
use gpu_types::cluster::{ContainerState, Pod, PodPhase};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{GetParams, LogParams};
use kube::core::Request;
use tokio::time::{sleep, timeout};

pub use self::others::{main_container, natural_order};
use super::OUTAGE;
use super::selection::{Chosen, WorkloadSelection};
use crate::cluster::{self, Cluster, Connection, Failure, Kind};
use crate::output::{self, BadUsage};

/// Each followed worker takes a connection, and a process may have about a thousand.
const MAX_FOLLOWED: usize = 512;
/// A progress bar can be one line without end, so longer lines are split.
const MAX_LINE_BYTES: u64 = 1 << 20;
const PAUSE: Duration = Duration::from_secs(1);
/// How long the pods that outlast their workload, such as a RayJob's, are still followed.
const LINGER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    workloads: WorkloadSelection,
    #[command(flatten)]
    options: Options,
}

#[derive(Default, clap::Args)]
struct Options {
    /// Wait for the workers, and follow them through restarts until the job has finished
    #[arg(short, long)]
    follow: bool,
    /// The log of the worker that failed first, in a GpuJob's latest attempt in which one did
    #[arg(short, long, conflicts_with_all = ["follow", "rank"])]
    previous: bool,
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
    /// The GpuJob that its attempt is of.
    job: String,
    attempt: u32,
    rank: u32,
    /// What stands in brackets before its lines, and what messages call it.
    prefix: String,
    title: String,
    /// The container that is read unless the user names another.
    container: Option<String>,
    pod: Pod,
}

/// A workload at one moment.
struct Sight {
    workers: Vec<Worker>,
    exists: bool,
    /// Whether it will get no more pods.
    is_over: bool,
    message: String,
}

/// Why a worker's log ends early.
enum Stop {
    Output(io::Error),
    Cluster(Failure),
}

struct Logs<'a> {
    cluster: &'a Cluster,
    arguments: &'a Options,
    subject: Chosen,
    /// What messages call the subject.
    title: String,
    /// What stands before each worker's prefix, to tell it from other subjects' workers.
    name: String,
    /// How many workers it has.
    size: usize,
    follow: bool,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let (cluster, is_one) = (&connection.open()?, arguments.workloads.is_one());
    let (mut all, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for chosen in arguments.workloads.find(cluster)? {
        match chosen.and_then(|it| Logs::new(cluster, &arguments.options, it, !is_one)) {
            Ok(logs) => all.push(logs),
            Err(error) if is_one => return Err(error),
            Err(error) => code = fail(&error),
        }
    }
    let followed: usize = all.iter().map(Logs::followed).sum();
    if followed > MAX_FOLLOWED {
        let whose = if is_one {
            format!("{} has", all[0].title)
        } else {
            "these jobs have".into()
        };
        bail!(BadUsage(format!(
            "--follow takes up to {MAX_FOLLOWED} workers, and {whose} {followed}: choose some with --rank"
        )));
    }
    let at_once = if arguments.options.follow {
        all.len().max(1)
    } else {
        1
    };
    let shown = futures::stream::iter(&all)
        .map(Logs::show)
        .buffer_unordered(at_once);
    let outcomes = shown.map(|it| it.unwrap_or_else(|error| fail(&error)));
    let worst = async |code, own| if own == ExitCode::SUCCESS { code } else { own };
    Ok(cluster.block_on(outcomes.fold(code, worst)))
}

/// Prints the output of a job's workers until it has finished.
pub async fn follow(cluster: &Cluster, job: GpuJob) -> anyhow::Result<()> {
    let options = Options {
        follow: true,
        ..Options::default()
    };
    let logs = Logs::new(cluster, &options, Chosen::GpuJob(job.into()), false)?;
    let (followed, title) = (logs.followed(), &logs.title);
    anyhow::ensure!(
        followed <= MAX_FOLLOWED,
        "{title} has {followed} workers, too many to follow: use `{} logs --follow --rank`",
        crate::program()
    );
    logs.show().await.map(drop)
}

fn fail(error: &anyhow::Error) -> ExitCode {
    output::error(error);
    ExitCode::FAILURE
}

impl<'a> Logs<'a> {
    fn new(
        cluster: &'a Cluster,
        arguments: &'a Options,
        subject: Chosen,
        is_one_of_several: bool,
    ) -> anyhow::Result<Self> {
        let (name, title, size, follow) = match &subject {
            Chosen::GpuJob(job) => {
                let name = job.name_any();
                (
                    job.spec.array.is_none().then(|| name.clone()),
                    format!("job {name}"),
                    Some(job.spec.total_workers()),
                    arguments.follow,
                )
            }
            Chosen::Other(named) if arguments.previous => bail!(BadUsage(format!(
                "--previous is for GpuJobs; for a container of {named} that has restarted, use kubectl logs --previous"
            ))),
            Chosen::Other(named) => {
                let sight = cluster.block_on(others::look(cluster, named))?;
                if !sight.exists {
                    return Err(
                        named.not_found(cluster, cluster.block_on(named.get(cluster)).err())
                    );
                }
                let size = sight
                    .workers
                    .iter()
                    .map(|it| it.rank.saturating_add(1))
                    .max();
                (
                    Some(named.to_string()),
                    named.to_string(),
                    size,
                    arguments.follow && !sight.is_over,
                )
            }
        };
        // A workload that is followed may yet get more pods, but a GpuJob states how many it has.
        let is_final = !follow || matches!(subject, Chosen::GpuJob(_));
        if let Some(size) = size.filter(|_| is_final)
            && let Some(rank) = arguments.rank.iter().find(|rank| **rank >= size)
        {
            bail!(
                "{title} has no rank {rank}: its last is {}",
                size.saturating_sub(1)
            );
        }
        Ok(Self {
            cluster,
            arguments,
            subject,
            title,
            name: name
                .filter(|_| is_one_of_several)
                .map_or(String::new(), |it| it + " "),
            size: size.unwrap_or(0) as usize,
            follow,
        })
    }

    /// How many logs it would follow at once, as far as that is known.
    fn followed(&self) -> usize {
        match self.arguments.rank.len() {
            _ if !self.follow => 0,
            0 => self.size,
            chosen => chosen,
        }
    }

    async fn show(&self) -> anyhow::Result<ExitCode> {
        let mut code = ExitCode::SUCCESS;
        if let (true, Chosen::GpuJob(job)) = (self.arguments.previous, &self.subject) {
            let worker = gpujob::failed_first(self.cluster, job).await?;
            go_on(self.copy(worker).await, &mut code)?;
        } else if self.follow {
            self.follow(&mut code).await?;
        } else {
            self.print(&mut code).await?;
        }
        Ok(code)
    }

    async fn print(&self, code: &mut ExitCode) -> anyhow::Result<()> {
        let Sight {
            workers,
            is_over,
            message,
            ..
        } = self.look().await?;
        if !workers.iter().any(|worker| self.has_started(worker)) {
            let title = &self.title;
            if is_over {
                bail!("{title} has no pods left, and so no logs: {message}");
            }
            bail!("no worker of {title} has started; wait for them with --follow: {message}");
        }
        for worker in workers {
            if !self.has_started(&worker) {
                output::note(format_args!("{} has not started", worker.title));
            } else if !go_on(self.copy(worker).await, code)? {
                break;
            }
        }
        Ok(())
    }

    async fn follow(&self, code: &mut ExitCode) -> anyhow::Result<()> {
        let mut copies = FuturesUnordered::new();
        let mut lingers = false;
        let mut followed = HashSet::new();
        let (mut attempts, mut told) = (HashMap::new(), String::new());
        let (mut answered, mut pause, mut over) = (Instant::now(), Duration::ZERO, false);
        while !over {
            let mut look = pin!(async move {
                sleep(pause).await;
                self.look().await
            });
            let seen = loop {
                tokio::select! {
                    seen = &mut look => break seen,
                    Some(copied) = copies.next() => if !go_on(copied, code)? { return Ok(()) },
                }
            };
            pause = pause.max(PAUSE);
            let Sight {
                workers,
                mut is_over,
                message,
                ..
            } = match seen {
                Ok(seen) => seen,
                Err(failure) if failure.is_transient() && answered.elapsed() < OUTAGE => continue,
                Err(failure) => return Err(failure.into()),
            };
            answered = Instant::now();
            // Listing the pods of a large job is costly.
            pause = PAUSE + PAUSE * workers.len() as u32 / 64;
            lingers = !self.is_gpujob() && workers.iter().any(|it| !it.pod.has_ended());
            for worker in workers {
                if copies.len() >= MAX_FOLLOWED && self.is_gpujob() {
                    // The jobs of a large sweep take turns.
                    is_over = false;
                } else if self.has_started(&worker) && followed.insert(worker.pod.uid.clone()) {
                    let last = attempts.insert(worker.job.clone(), worker.attempt);
                    if last.is_some_and(|last| last != worker.attempt) {
                        output::note(format_args!("attempt {} has started", worker.attempt));
                    }
                    copies.push(self.copy(worker));
                }
            }
            over = is_over;
            if copies.is_empty() && message != told {
                output::note(&message);
                told = message;
            }
        }
        let rest = async {
            while let Some(copied) = copies.next().await {
                if !go_on(copied, code)? {
                    break;
                }
            }
            Ok(())
        };
        match lingers {
            true => timeout(LINGER, rest).await.unwrap_or(Ok(())),
            false => rest.await,
        }
    }

    /// The subject as it is now, with the chosen workers.
    async fn look(&self) -> Result<Sight, Failure> {
        let mut sight = match &self.subject {
            Chosen::GpuJob(job) => gpujob::look(self.cluster, job).await?,
            Chosen::Other(named) => others::look(self.cluster, named).await?,
        };
        let ranks = &self.arguments.rank;
        sight
            .workers
            .retain(|it| ranks.is_empty() || ranks.contains(&it.rank));
        Ok(sight)
    }

    /// Only the containers of other workloads are restarted in their pods.
    fn is_gpujob(&self) -> bool {
        matches!(self.subject, Chosen::GpuJob(_))
    }

    fn has_started(&self, Worker { pod, .. }: &Worker) -> bool {
        match pod.main_container.as_deref() {
            Some(ContainerState::Running { .. } | ContainerState::Terminated { .. }) => true,
            _ if !self.is_gpujob() && pod.phase == PodPhase::Running => true,
            // An init container's log can be read while the worker's container still waits.
            waiting => {
                waiting.is_some()
                    && self.arguments.container.is_some()
                    && (!self.follow || pod.troubled_init.is_some())
            }
        }
    }

    /// Copies one worker's log. A followed log that breaks off goes on after its last line.
    async fn copy(&self, worker: Worker) -> (String, Result<(), Stop>) {
        let mut last = None;
        let mut answered = Instant::now();
        let result = loop {
            let before = last;
            let copied = self.copy_after(&worker, &mut last).await;
            if copied.is_ok() || last != before {
                answered = Instant::now();
            }
            if !self.follow {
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
            match read::<Pod>(self.cluster, Kind::POD, &worker.pod.name).await {
                Ok(None) => break Ok(()),
                // A StatefulSet gives a new pod the name of the one that it replaces.
                Ok(Some(pod)) if pod.uid != worker.pod.uid => break Ok(()),
                Ok(Some(pod))
                    if !broke && (pod.has_ended() || self.is_gpujob() && has_exited(&pod)) =>
                {
                    break Ok(());
                }
                _ => sleep(PAUSE).await,
            }
        };
        (worker.title, result)
    }

    async fn copy_after(&self, worker: &Worker, last: &mut Option<Timestamp>) -> Result<(), Stop> {
        let (flags, resumed) = (self.arguments, *last);
        let since = flags
            .since
            .map(|since| since.as_secs().clamp(1, i32::MAX as u64) as i64);
        let parameters = LogParams {
            container: flags.container.clone().or(worker.container.clone()),
            follow: self.follow,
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

        let prefix = format!("[{}{}] ", self.name, worker.prefix);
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

async fn read<T: serde::de::DeserializeOwned>(
    cluster: &Cluster,
    kind: Kind,
    name: &str,
) -> Result<Option<T>, Failure> {
    let request = Request::new(kind.path(Some(cluster.namespace())));
    match cluster
        .send(kind, request.get(name, &GetParams::default()))
        .await
    {
        Err(failure) if failure.is_missing() => Ok(None),
        read => read.map(Some),
    }
}

fn has_exited(pod: &Pod) -> bool {
    matches!(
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
fn go_on((title, copied): (String, Result<(), Stop>), code: &mut ExitCode) -> anyhow::Result<bool> {
    match copied {
        Ok(()) => Ok(true),
        Err(Stop::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(Stop::Output(error)) => Err(error).context("cannot write to standard output"),
        Err(Stop::Cluster(failure)) => {
            output::error(&anyhow::Error::new(failure).context(title));
            *code = ExitCode::FAILURE;
            Ok(true)
        }
    }
}

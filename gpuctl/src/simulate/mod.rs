//! `gpuctl simulate`: reads a scenario, runs the scheduler on it in virtual time, and reports.

mod engine;
mod history;
mod input;
mod pods;
mod report;
mod scenario;
mod stored;
mod summary;
mod time;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use gpu_scheduler::Settings;

use crate::output::{self, Format};
pub use engine::Replay;
use scenario::Scenario;
use summary::Summary;
use time::Time;

#[derive(clap::Args)]
pub struct Arguments {
    /// Manifests (YAML or JSON), a table of nodes or tasks, or the output of sacct or sinfo; - is standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Ignore all times: jobs arrive in file order, never leave, and are placed or dropped
    #[arg(long, conflicts_with = "until")]
    fill: bool,
    /// Stop at this virtual time, such as 90m or 7d [default: when nothing more can happen]
    #[arg(long, value_name = "DURATION")]
    until: Option<Time>,
    /// Which jobs may go ahead of one that is blocked, to compare the scheduler's order with others
    #[arg(long, value_enum, default_value_t, conflicts_with = "fill")]
    order: Order,
    /// As the operator's flag: how long a job with no known start waits before nodes drain for it
    #[arg(long, value_name = "DURATION", conflicts_with = "fill")]
    drain_after: Option<Time>,
    /// As the operator's flag: how long a queue's past use takes to count half as much
    #[arg(long, value_name = "DURATION", conflicts_with = "fill")]
    usage_half_life: Option<Time>,
    /// As the operator's flag: how long a queue is short of its part of the surplus before it preempts
    #[arg(long, value_name = "DURATION", conflicts_with = "fill")]
    even_out_after: Option<Time>,
    /// As the operator's flag: the longest that a job may take to stop while a preemptor waits for it
    #[arg(long, value_name = "DURATION", conflicts_with = "fill", value_parser = above_zero)]
    max_eviction_grace: Option<Time>,
    /// When time 0 is, for maintenance windows, such as 2027-01-10T08:00:00Z [default: the snapshot's time, or now]
    #[arg(long, value_name = "TIME", conflicts_with = "fill")]
    start: Option<jiff::Timestamp>,
    /// Break this many cards a day at random, over the whole cluster. Nothing reports them
    #[arg(long, value_name = "N", requires = "until", value_parser = rate)]
    bad_cards_per_day: Option<f64>,
    /// How long a card stays bad
    #[arg(
        long,
        value_name = "DURATION",
        requires = "bad_cards_per_day",
        default_value = "1d"
    )]
    repair_time: Time,
    /// Decides which cards break, and when
    #[arg(
        long,
        value_name = "N",
        requires = "bad_cards_per_day",
        default_value_t = 1
    )]
    seed: u64,
    /// JSON lists every attempt of every job, with its nodes and cards
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Also write a self-contained page with allocation over time and a timeline of jobs
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Order {
    /// Those that do not delay its reservation, as in the operator
    #[default]
    Backfill,
    /// None
    Strict,
    /// All that fit
    Greedy,
}

impl Arguments {
    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.order = match self.order {
            Order::Backfill => gpu_scheduler::Order::Backfill,
            Order::Strict => gpu_scheduler::Order::Strict,
            Order::Greedy => gpu_scheduler::Order::Greedy,
        };
        for (flag, setting) in [
            (self.drain_after, &mut settings.drain_after),
            (self.usage_half_life, &mut settings.usage_half_life),
            (self.even_out_after, &mut settings.even_out_after),
            (self.max_eviction_grace, &mut settings.max_eviction_grace),
        ] {
            *setting = flag.map_or(*setting, |time| time.0);
        }
        settings
    }

    fn breakage(&self) -> Option<engine::Breakage> {
        Some(engine::Breakage {
            per_day: self.bad_cards_per_day?,
            repair_time: self.repair_time,
            seed: self.seed,
        })
    }

    /// Sets the time at which a run begins that is no snapshot's.
    fn set_start(&self, scenario: &mut Scenario) -> anyhow::Result<()> {
        if let Some(start) = self.start {
            anyhow::ensure!(
                scenario.taken_at.is_none(),
                "a snapshot starts when it was taken: leave out --start"
            );
            scenario.starts_at = start
                .as_duration()
                .try_into()
                .context("--start is before 1970")?;
        } else if scenario
            .nodes
            .iter()
            .any(|it| it.node.maintenance.is_some())
        {
            scenario.starts_at = Duration::from_secs(crate::cluster::now().as_secs());
        }
        Ok(())
    }
}

fn rate(text: &str) -> anyhow::Result<f64> {
    let rate = text.parse()?;
    anyhow::ensure!(
        (0.001..=1000.0).contains(&rate),
        "it must be from 0.001 to 1000"
    );
    Ok(rate)
}

fn above_zero(text: &str) -> anyhow::Result<Time> {
    let time = text.parse()?;
    anyhow::ensure!(
        time > Time::ZERO,
        "nothing happens in no time: use 1s or more"
    );
    Ok(time)
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let (mut scenario, notes) = {
        let bar = output::progress("{spinner} reading {msg} ({elapsed})")?;
        input::read(&arguments.files, |file| {
            bar.set_message(output::printable(file))
        })?
    };
    notes.iter().for_each(output::note);
    arguments.set_start(&mut scenario)?;
    if !arguments.fill {
        scenario.check_requeues(arguments.until)?;
    }
    // The report's file is created first, so that a wrong path does not cost a long run.
    let page = arguments.report.as_deref();
    let page = page
        .map(|path| create(path, &arguments.files))
        .transpose()?;

    let history = {
        let bar = output::progress("{bar:30} {pos} of {len} jobs started {msg} ({elapsed})")?;
        bar.set_length(scenario.jobs.len() as u64);
        if arguments.fill {
            bar.set_style(
                bar.style()
                    .template("{bar:30} {pos} of {len} jobs tried ({elapsed})")?,
            );
            engine::fill(&scenario, |tried| bar.set_position(tried as u64))
        } else {
            engine::run(
                &scenario,
                arguments.settings(),
                arguments.breakage(),
                arguments.until,
                |started, now| {
                    if bar.position() / 64 != started as u64 / 64 {
                        bar.set_message(format!("by {now}"));
                    }
                    bar.set_position(started as u64);
                },
            )
        }
    };
    for (name, queue) in &history.queues {
        for problem in &queue.problems {
            output::note(format_args!("GpuQueue {name}: {problem}"));
        }
    }
    match history.unstarted_from_slurm() {
        0 => {}
        count => output::note(format_args!(
            "the waits, here and in Slurm, leave out the jobs that ran in Slurm and never start here ({count}): -o json says why each waits"
        )),
    }
    let (jobs, summary) = (&history.jobs, &Summary::of(&history));
    let data = report::Json { jobs, summary };

    if let (Some(file), Some(path)) = (page, &arguments.report) {
        report::html(file, &history, &data).with_context(|| cannot_write(path))?;
    }
    output::show(arguments.output, &data, |out| {
        report::text(arguments.output, out, &history, summary)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn create(path: &Path, inputs: &[PathBuf]) -> anyhow::Result<File> {
    if let Ok(existing) = fs::canonicalize(path)
        && inputs
            .iter()
            .flat_map(fs::canonicalize)
            .any(|input| input == existing)
    {
        bail!(
            "{}: it is also an input; choose another name",
            cannot_write(path)
        );
    }
    File::create(path).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report {}", path.display())
}

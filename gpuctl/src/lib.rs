//! The command line of the GpuJob batch system.

mod cluster;
mod dashboard;
mod doctor;
mod import;
mod jobs;
mod maintenance;
mod mig;
mod nodes;
mod output;
#[cfg(feature = "cuda")]
mod probe;
mod queues;
mod report;
mod sharing;
mod signals;
mod simulate;
mod snapshot;
mod unread;
mod usage;
mod utilization;
mod why;
mod workloads;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cluster::Connection;
pub use crate::dashboard::Dashboard;

/// Run, inspect and plan GPU batch work on Kubernetes.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Create a job from flags, a file, or both
    Submit(Box<jobs::submit::Arguments>),
    /// List GpuJobs, and the other workloads whose pods this scheduler places
    List(jobs::list::Arguments),
    /// Print the output of all a workload's pods, each line behind its rank or pod
    Logs(jobs::logs::Arguments),
    /// Tell why a workload waits, when it should start, and what would let it run now
    Why(why::Arguments),
    /// Show jobs with their attempts, nodes, failures and Events
    Describe(jobs::describe::Arguments),
    /// Wait until jobs have finished, and exit with 1 if any failed
    Wait(jobs::wait::Arguments),
    /// Open a terminal in a running worker, or in a new job that ends with it
    Shell(Box<jobs::shell::Arguments>),
    /// Reach a port of a worker, such as a notebook's, from this machine
    PortForward(jobs::port_forward::Arguments),
    /// Submit jobs again, with their code
    Rerun(jobs::rerun::Arguments),
    /// Stop jobs' workers; the jobs keep their queue positions
    Suspend(jobs::change::Arguments),
    /// Let suspended jobs run again
    Resume(jobs::change::Arguments),
    /// Delete jobs, with their workers and logs
    Delete(jobs::change::Arguments),
    /// Open a live page of the cluster's cards, queues, workloads and accounts
    Dashboard(dashboard::Arguments),
    /// Show the tree of queues, with what each holds
    Queues(queues::Arguments),
    /// Show the topology, with used and free cards and the nodes that are in trouble
    Nodes(nodes::Arguments),
    /// Show who used how many GPU-hours, and what they cost
    Report(report::Arguments),
    /// Set, remove or list nodes' maintenance windows
    Maintenance(maintenance::Arguments),
    /// Check that the cluster is ready to run jobs
    Doctor(doctor::Arguments),
    /// Print the cluster's state for `simulate`, without secrets or environment values
    Snapshot(snapshot::Arguments),
    /// Turn the queues of Kueue, Volcano or KAI into GpuQueues
    Import(import::Arguments),
    /// Run the scheduler on files in virtual time, with no cluster
    Simulate(simulate::Arguments),
    /// Show physical cards and advertised units, used and free, on any cluster
    Usage(usage::Arguments),
    /// Plan MIG layouts
    #[command(subcommand)]
    Mig(mig::Command),
    /// Check NVIDIA's configs for sharing cards
    #[command(subcommand)]
    Sharing(sharing::Command),
    /// Measure what the tenants of a shared GPU really get
    #[cfg(feature = "cuda")]
    Probe(probe::Arguments),
    /// Print a script that completes gpuctl's commands and flags in a shell
    Completion { shell: clap_complete::Shell },
}

fn run(command: Command, connection: &Connection) -> anyhow::Result<ExitCode> {
    match command {
        Command::Submit(arguments) => jobs::submit::run(&arguments, connection),
        Command::List(arguments) => jobs::list::run(&arguments, connection),
        Command::Logs(arguments) => jobs::logs::run(&arguments, connection),
        Command::Why(arguments) => why::run(&arguments, connection),
        Command::Describe(arguments) => jobs::describe::run(&arguments, connection),
        Command::Wait(arguments) => jobs::wait::run(&arguments, connection),
        Command::Shell(arguments) => jobs::shell::run(&arguments, connection),
        Command::PortForward(arguments) => jobs::port_forward::run(&arguments, connection),
        Command::Rerun(arguments) => jobs::rerun::run(&arguments, connection),
        Command::Suspend(arguments) => jobs::change::set_suspended(true, &arguments, connection),
        Command::Resume(arguments) => jobs::change::set_suspended(false, &arguments, connection),
        Command::Delete(arguments) => jobs::change::delete(&arguments, connection),
        Command::Dashboard(arguments) => dashboard::run(&arguments, connection),
        Command::Queues(arguments) => queues::run(&arguments, connection),
        Command::Nodes(arguments) => nodes::run(&arguments, connection),
        Command::Report(arguments) => report::run(&arguments, connection),
        Command::Maintenance(arguments) => maintenance::run(&arguments, connection),
        Command::Doctor(arguments) => doctor::run(&arguments, connection),
        Command::Snapshot(arguments) => snapshot::run(&arguments, connection),
        Command::Import(arguments) => import::run(&arguments, connection),
        Command::Simulate(arguments) => simulate::run(&arguments),
        Command::Usage(arguments) => usage::run(&arguments, connection),
        Command::Mig(command) => mig::run(&command, connection),
        Command::Sharing(command) => sharing::run(&command),
        #[cfg(feature = "cuda")]
        Command::Probe(arguments) => probe::run(&arguments),
        Command::Completion { shell } => {
            // Through a buffer, since the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "gpuctl", &mut script);
            output::print(|out| out.write_all(&script))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// What the user typed to get here, for help and for hints.
fn program() -> &'static str {
    let path = std::env::args_os().next().unwrap_or_default();
    match Path::new(&path).file_stem() {
        Some(name) if name == "kubectl-gpujob" => "kubectl gpujob",
        _ => "gpuctl",
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let matches = Arguments::command().bin_name(program()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    run(arguments.command, &arguments.connection).unwrap_or_else(|error| {
        output::error(&error);
        if error.is::<output::BadUsage>() {
            ExitCode::from(2)
        } else {
            ExitCode::FAILURE
        }
    })
}

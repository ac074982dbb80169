//! `gpuctl mig plan`: layouts for wanted instances, or for the work that waits.

mod given;
mod pool;
mod report;
mod waiting;
mod wants;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::cluster::Connection;
use crate::output::{self, Format};
use crate::usage::Inventory;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lay MIG instances out on the fewest cards, and print the MIG manager's config. Changes nothing
    Plan(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The wanted instances, such as 3g.40gb or 1g.10gb=4. With none, those that the cluster's waiting jobs and pods need
    #[arg(value_name = "PROFILE[=COUNT]", value_parser = given::wanted)]
    wanted: Vec<given::Wanted>,
    /// The card, such as H100 or A100-80GB, where the profiles do not settle it
    #[arg(long, value_name = "TYPE", requires = "wanted")]
    gpu_type: Option<String>,
    /// How many cards a node has. Those that are not needed stay whole
    #[arg(long, value_name = "N", requires = "wanted", value_parser = clap::value_parser!(u8).range(1..))]
    cards: Option<u8>,
    /// A card in use, with all its instances and their first memory slices, as in 0=3g.40gb@4,1g.10gb@0
    #[arg(long, value_name = "CARD=PROFILE@START,...", requires = "wanted", value_parser = given::busy)]
    busy: Vec<given::Busy>,
    /// Also use the room on busy cards, which the MIG manager cannot: prints nvidia-smi commands
    #[arg(long, requires = "busy")]
    in_place: bool,
    /// Read the waiting work from a saved dump, not the cluster; - is standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1.., conflicts_with = "wanted")]
    files: Vec<PathBuf>,
    /// Print only the MIG manager's config
    #[arg(long, conflicts_with_all = ["output", "in_place"])]
    config_only: bool,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(
    Command::Plan(arguments): &Command,
    connection: &Connection,
) -> anyhow::Result<ExitCode> {
    let mut report = if arguments.wanted.is_empty() {
        let inventory = Inventory::read(&arguments.files, connection, true)?;
        waiting::plan(&inventory, connection.namespace.as_deref())
    } else {
        given::plan(arguments)?
    };
    report.finish(arguments.in_place);
    if arguments.config_only {
        report.notes.iter().for_each(output::note);
        report.unplanned.iter().for_each(output::note);
        let Some(config) = &report.config else {
            anyhow::bail!("no card is to change, so there is no config");
        };
        output::print(|out| out.write_all(config.as_bytes()))?;
    } else {
        output::show(arguments.output, &report, |out| report.write(out))?;
    }
    Ok(ExitCode::SUCCESS)
}

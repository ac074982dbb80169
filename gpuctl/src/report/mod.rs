//! `gpuctl report`: who used how many GPU-hours, from the accounts that the operator keeps.

mod csv;
mod hourly;
mod period;
mod prices;
mod real_use;
mod rows;
mod table;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::Context;
use gpu_types::{GpuAccount, GpuQueue, names::MONTH_LABEL};
use jiff::{Timestamp, civil::Date};
use kube::{ResourceExt, api::ListParams};

pub use self::hourly::hourly;
pub use self::period::{Period, Since};
pub use self::prices::Price;
pub use self::rows::{Dimension, Filter, Report};
use crate::cluster::{Cluster, Connection, Failure, Kind};
use crate::output::{self, BadUsage};
use crate::utilization;

#[derive(clap::Args)]
pub struct Arguments {
    /// The first day, in UTC: a date such as 2027-01-01, or a number of days up to today
    #[arg(long, value_name = "DATE|DAYSd", default_value = "30d")]
    since: Since,
    /// The last day [default: today]
    #[arg(long, value_name = "DATE", value_parser = period::date)]
    until: Option<Date>,
    /// One calendar month, such as 2027-01
    #[arg(long, value_parser = period::month, conflicts_with_all = ["since", "until"])]
    month: Option<Period>,
    /// What the rows are told apart by
    #[arg(long, value_enum, value_delimiter = ',', default_value = "queue")]
    by: Vec<Dimension>,
    /// Only this queue and those below it
    #[arg(short, long, value_name = "NAME")]
    queue: Option<String>,
    /// Only what this user submitted
    #[arg(long, value_name = "NAME")]
    submitter: Option<String>,
    /// What an hour of a type of GPU costs, such as H100=2.50. A bare number is for all other types
    #[arg(long, value_name = "[TYPE=]PRICE")]
    price: Vec<Price>,
    #[command(flatten)]
    utilization: utilization::Arguments,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Yaml,
}

pub fn today() -> Date {
    GpuAccount::day_of(Timestamp::now())
}

/// The accounts of every queue for the days of a period.
pub async fn read(cluster: &Cluster, period: Period) -> Result<Vec<GpuAccount>, Failure> {
    let months = format!("{MONTH_LABEL} in ({})", period.months().join(","));
    let of_months = ListParams::default().labels(&months);
    let mut accounts: Vec<GpuAccount> = cluster.select(Kind::ACCOUNT, None, of_months).await?;
    accounts.retain(|it| period.contains(it.spec.day));
    Ok(accounts)
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let today = today();
    let period = match arguments.month {
        Some(month) => month.kept_on(today),
        None => Period::new(arguments.since, arguments.until, today),
    };
    let period = period.map_err(BadUsage)?;
    let cluster = connection.open()?;
    let accounts = (cluster.block_on(read(&cluster, period)))
        .context("cannot read the accounts, for which the role gpujob-accounts-viewer is enough")?;
    let filter = Filter {
        queues: (arguments.queue.as_deref())
            .map(|it| branch(&cluster, it))
            .transpose()?,
        namespace: connection.namespace.clone(),
        user: arguments.submitter.clone(),
    };
    let report = Report::of(&accounts, period, &arguments.by, &filter, &arguments.price);
    let mut report = report.map_err(BadUsage)?;
    let lack = (arguments.utilization).ask(connection, async |prometheus| {
        (report.add_real_use(prometheus, &filter, &arguments.price)).await
    })?;
    if let Some(lack) = lack.flatten() {
        output::note(lack);
    }
    if report.rows.is_empty() {
        output::note(format_args!("no use is on record {period}"));
    }
    output::print(|out| match arguments.output {
        Format::Table => table::write(out, &report),
        Format::Csv => report.write_csv(out),
        Format::Json => output::json(out, &report),
        Format::Yaml => output::yaml(out, &report),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// The names of a queue and of all that are now below it.
fn branch(cluster: &Cluster, top: &str) -> anyhow::Result<BTreeSet<String>> {
    let queues = (cluster.list::<GpuQueue>(Kind::QUEUE, None))
        .with_context(|| format!("cannot tell which queues are below {top}"))?;
    let mut names = BTreeSet::from([top.to_owned()]);
    loop {
        let is_below = |it: &&GpuQueue| it.spec.parent.iter().any(|it| names.contains(it));
        let (known, below) = (names.len(), Vec::from_iter(queues.iter().filter(is_below)));
        names.extend(below.into_iter().map(ResourceExt::name_any));
        if names.len() == known {
            return Ok(names);
        }
    }
}

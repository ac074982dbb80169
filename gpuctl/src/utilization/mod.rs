//! How busy cards really are, from a Prometheus that scrapes NVIDIA's DCGM exporter.
//!
//! A command flattens [`Arguments`] into its own and [opens](Arguments::open) them. It then asks for
//! the cards as they are [now](Prometheus::now), or for each workload's [history](Prometheus::history).
//! No query holds the name of any object: pods and cards are matched here.

mod address;
mod dcgm;
mod history;
mod now;
mod pod_hours;
mod prometheus;
mod real_use;

use std::fmt;
use std::time::Duration;

use anyhow::Context;

use self::address::Address;
pub use self::now::Readings;
pub use self::prometheus::Prometheus;
pub use self::real_use::RealUse;
use crate::cluster::{self, Connection};

#[derive(Clone, clap::Args)]
#[group(id = "utilization")]
pub struct Arguments {
    /// Show real use, from a Prometheus that scrapes NVIDIA's DCGM exporter: a URL, or a Service of
    /// the cluster as NAMESPACE/NAME:PORT
    #[arg(long, value_name = "ADDRESS", env = "GPUCTL_PROMETHEUS", hide_env_values = true, value_parser = address::parse)]
    // The full path keeps clap from taking the inner `None`, an empty value, for an absent flag.
    prometheus: Option<std::option::Option<Address>>,
    /// A card is idle while it is busy for less than this percentage of the time
    #[arg(long, value_name = "PERCENT", default_value = "5", requires = "prometheus", value_parser = percentage)]
    idle_below: f64,
    /// How long a workload must have held an idle card to be named
    #[arg(long, value_name = "DURATION", default_value = "15m", requires = "prometheus", value_parser = idle_time)]
    idle_for: Duration,
}

/// When a card counts as idle.
#[derive(Clone, Copy)]
pub struct IdleRule {
    /// The part of the time, from 0 to 1, that it must be busy to not be idle.
    pub below: f64,
    pub lasting: Duration,
}

impl fmt::Display for IdleRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let percent = crate::output::number(self.below * 100.0);
        let time = jiff::SignedDuration::from_secs(self.lasting.as_secs() as i64);
        write!(f, "under {percent}% busy for {time:#}")
    }
}

impl Arguments {
    /// The Prometheus that the user has named, if any. It works as long as the present runtime does.
    pub async fn open(&self, connection: &Connection) -> anyhow::Result<Option<Prometheus>> {
        let Some(Some(address)) = &self.prometheus else {
            return Ok(None);
        };
        let rule = IdleRule {
            below: self.idle_below / 100.0,
            lasting: self.idle_for,
        };
        Prometheus::open(address, rule, connection).await.map(Some)
    }

    /// For a command with no runtime: what `ask` gets from the Prometheus, if the user has named one.
    pub fn ask<T>(
        &self,
        connection: &Connection,
        ask: impl AsyncFnOnce(&Prometheus) -> anyhow::Result<T>,
    ) -> anyhow::Result<Option<T>> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context("cannot start the I/O runtime")?;
        let answer = runtime.block_on(async {
            match self.open(connection).await? {
                Some(prometheus) => ask(&prometheus).await.map(Some),
                None => Ok(None),
            }
        });
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        answer
    }
}

fn percentage(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    (number.filter(|it| *it > 0.0 && *it <= 100.0))
        .ok_or_else(|| "give a percentage above 0 and up to 100, such as 5".into())
}

/// The exporter samples every 30 seconds, and Prometheus reads the whole time in one query.
fn idle_time(text: &str) -> Result<Duration, String> {
    let time = cluster::duration(text)?;
    let fits = (Duration::from_mins(1)..=Duration::from_hours(7 * 24)).contains(&time);
    (fits.then_some(time)).ok_or_else(|| "give a time from 1m to 7d".into())
}

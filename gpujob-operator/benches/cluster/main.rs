//! Runs the operator's program against an API server, beside what it should be measured by, and
//! prints the ratios.
//!
//! `cargo bench --bench cluster [-- pods|features|jobs|sweep|scale] [--rounds N] [--operator FILE]`.
//! docs/benchmarks.md gives the method.

mod features;
mod jobs;
mod objects;
mod pods;
mod program;
mod real;
mod scale;
mod sweep;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Options {
    /// What to run [default: all]
    parts: Vec<Part>,

    /// How often each trial is run, but for the largest and the smallest of `scale`
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,

    /// Another build of the operator to measure
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_gpujob-operator"))]
    operator: PathBuf,

    /// Passed by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Pods,
    Features,
    Jobs,
    Sweep,
    Scale,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if !options.bench {
        println!("run this with `cargo bench --bench cluster`");
        return Ok(());
    }
    let wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    if wanted(Part::Pods) {
        pods::run(&options).await?;
    }
    if wanted(Part::Features) {
        features::run(&options).await?;
    }
    if wanted(Part::Jobs) {
        jobs::run(&options).await?;
    }
    if wanted(Part::Sweep) {
        sweep::run(&options).await?;
    }
    if wanted(Part::Scale) {
        scale::run(&options).await?;
    }
    Ok(())
}

/// One figure over all rounds, in ascending order.
struct Spread(Vec<f64>);

impl Spread {
    fn of<T>(samples: &[T], figure: impl Fn(&T) -> f64) -> Self {
        let mut figures: Vec<f64> = samples.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        Self(figures)
    }

    fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

/// The median, then the lowest and the highest.
impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = f.precision().unwrap_or(0);
        let (median, low, high) = (self.median(), self.0[0], self.0[self.0.len() - 1]);
        write!(f, "{median:.digits$} [{low:.digits$}, {high:.digits$}]")
    }
}

fn print_ratio(what: &str, ratio: f64) {
    println!("  => {what}: {ratio:.3}");
}

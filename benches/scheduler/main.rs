//! Times the scheduler alone.
//!
//! `cargo bench --bench scheduler [PART...]` prints the tables of docs/benchmarks.md.

mod cluster;
mod features;
mod placement;
mod preemption;
mod queues;
mod scan;

use std::{
    hint::black_box,
    process::ExitCode,
    time::{Duration, Instant},
};

const PARTS: [(&str, fn()); 5] = [
    ("placement", placement::report),
    ("features", features::report),
    ("peers", preemption::report_peers),
    ("victims", preemption::report_growth),
    ("queues", queues::report),
];

/// Microseconds for one step: the median over the rounds of the mean within each.
fn measure(rounds: usize, steps: usize, mut step: impl FnMut(usize) -> Duration) -> f64 {
    let mut round = |at| (at * steps..(at + 1) * steps).map(&mut step).sum();
    // The first round builds the indexes.
    let _: Duration = round(0);
    let mut times: Vec<Duration> = (1..=rounds).map(round).collect();
    times.sort();
    times[rounds / 2].as_secs_f64() * 1e6 / steps as f64
}

fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let start = Instant::now();
    let result = black_box(work());
    (start.elapsed(), result)
}

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|a| !a.starts_with('-')));
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no part {unknown:?}: choose from {names:?}");
        return ExitCode::FAILURE;
    }
    for (name, report) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|one| one == name) {
            report();
            println!();
        }
    }
    ExitCode::SUCCESS
}

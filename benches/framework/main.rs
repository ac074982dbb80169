//! Runs reconcile-core and kube-runtime side by side, with default settings, and prints the ratios.
//!
//! `cargo bench --bench framework [-- events|scale|pods|real]`. Each trial runs in a process of
//! its own, so that none inherits another's heap. docs/benchmarks.md gives the method.

mod fixtures;
mod replay;
mod trials;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use reconcile_testkit::ControlPlane;

use crate::trials::{Cache, Framework, Input, Sample, Trial};

const ROUNDS: usize = 7;
const EVENTS: usize = 100_000;
const PODS: usize = 10_000;
/// Carries the one trial that a child process should run.
const TRIAL: &str = "FRAMEWORK_BENCH_TRIAL";

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(trial) = std::env::var(TRIAL) {
        let trial: Trial = serde_json::from_str(&trial)?;
        println!("{}", serde_json::to_string(&trial.run().await?)?);
        // Taking down a million objects is no part of any measurement.
        std::process::exit(0);
    }
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if !arguments.iter().any(|argument| argument == "--bench") {
        println!("run this with `cargo bench --bench framework`");
        return Ok(());
    }
    let parts = ["events", "scale", "pods", "real"];
    let chosen: Vec<&String> = arguments.iter().filter(|it| !it.starts_with('-')).collect();
    let known = chosen.iter().all(|part| parts.contains(&part.as_str()));
    ensure!(known, "the parts of this benchmark are {parts:?}");
    let wanted = |part| chosen.is_empty() || chosen.iter().any(|it| *it == part);

    println!("Medians of {ROUNDS} rounds, with the lowest and highest in brackets.");
    if wanted("events") {
        println!("\n{EVENTS} new ConfigMaps, from decoded events to a reconcile that reads them");
        events(Input::Objects)?;
        println!("\nThe same, from the bytes of a watch");
        events(Input::Bytes)?;
    }
    if wanted("scale") {
        scale()?;
    }
    if wanted("pods") {
        let size = fixtures::stored_pod(0).to_string().len();
        println!("\n{PODS} pods of {size} bytes of JSON, replayed from memory");
        pods(None)?;
    }
    if wanted("real") {
        real().await?;
    }
    Ok(())
}

/// One figure over all rounds, in ascending order.
struct Spread(Vec<f64>);

impl Spread {
    fn of(samples: &[Sample], figure: impl Fn(&Sample) -> f64) -> Self {
        let mut figures: Vec<f64> = samples.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        Self(figures)
    }

    fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = f.precision().unwrap_or(0);
        let (low, high) = (self.0[0], self.0[self.0.len() - 1]);
        write!(
            f,
            "{:.digits$} [{low:.digits$}, {high:.digits$}]",
            self.median()
        )
    }
}

/// Runs the trials in turn, round after round, so that a busy moment hits them alike.
fn measure<const N: usize>(trials: [Trial; N]) -> Result<[Vec<Sample>; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (trial, samples) in trials.iter().zip(&mut samples) {
            let trial = serde_json::to_string(trial)?;
            let output = Command::new(std::env::current_exe()?)
                .env(TRIAL, &trial)
                .output()?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "{trial} failed: {complaint}");
            samples.push(serde_json::from_slice(&output.stdout)?);
        }
    }
    Ok(samples)
}

fn print_ratio(what: &str, ratio: f64) {
    println!("  => {what}: {ratio:.3}");
}

fn events(input: Input) -> Result<()> {
    let frameworks = [Framework::KubeRuntime, Framework::ReconcileCore];
    let samples = measure(frameworks.map(|framework| Trial::Events(framework, input, EVENTS)))?;
    let [theirs, ours] = samples.map(|it| Spread::of(&it, |it| EVENTS as f64 / it.seconds));
    println!("  kube-runtime    {theirs} a second\n  reconcile-core  {ours} a second");
    let ratio = ours.median() / theirs.median();
    print_ratio("rate against kube-runtime's", ratio);
    Ok(())
}

fn scale() -> Result<()> {
    println!("\nreconcile-core alone, from the bytes of a watch, by number of objects");
    let sizes = [10_000, 100_000, 1_000_000];
    let samples =
        measure(sizes.map(|size| Trial::Events(Framework::ReconcileCore, Input::Bytes, size)))?;
    let mut costs = Vec::new();
    for (size, samples) in sizes.into_iter().zip(samples) {
        let nanos = Spread::of(&samples, |it| it.seconds * 1e9 / size as f64);
        let bytes = Spread::of(&samples, |it| it.bytes / size as f64);
        println!(
            "  {size:>9}  {nanos} ns and {:.0} bytes an object",
            bytes.median()
        );
        costs.push(nanos.median());
    }
    let ratio = costs[2] / costs[0];
    print_ratio("cost at a million against ten thousand", ratio);
    Ok(())
}

fn pods(kubeconfig: Option<&std::path::Path>) -> Result<()> {
    let caches = [
        ("kube-runtime", Cache::Whole(Framework::KubeRuntime)),
        ("reconcile-core", Cache::Whole(Framework::ReconcileCore)),
        ("... projected", Cache::Projected),
        ("fetching alone", Cache::None),
    ];
    let trial = |(_, cache)| Trial::Pods(cache, PODS, kubeconfig.map(Into::into));
    let samples = measure(caches.map(trial))?;
    let bytes = samples
        .each_ref()
        .map(|it| Spread::of(it, |it| it.bytes / PODS as f64).median());
    let millis = samples
        .each_ref()
        .map(|it| Spread::of(it, |it| it.seconds * 1e3));
    for (at, (name, _)) in caches.iter().enumerate() {
        let cpu = Spread::of(&samples[at], |it| it.cpu_seconds * 1e3).median();
        let (bytes, millis) = (bytes[at], &millis[at]);
        println!(
            "  {name:<15} {bytes:>6.0} bytes a pod; synced in {millis} ms, using {cpu:.0} ms of CPU"
        );
    }
    let [whole, projected] = [bytes[1] / bytes[0], bytes[2] / bytes[0]];
    print_ratio("memory against kube-runtime's", whole);
    print_ratio("memory, projected", projected);
    let speed = millis[0].median() / millis[2].median();
    print_ratio("speed of first sync, projected", speed);
    Ok(())
}

async fn real() -> Result<()> {
    println!("\n{PODS} such pods in a real etcd and kube-apiserver on this machine");
    let Some(plane) = ControlPlane::builder().start_for_test().await else {
        return Ok(());
    };
    let created = fixtures::create_pods(plane.client(), PODS).await;
    created.context("cannot create the pods")?;
    tokio::task::block_in_place(|| pods(Some(plane.kubeconfig())))
}

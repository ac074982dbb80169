//! Compares backfill with strict and greedy order, on a busy mix of small jobs and large gangs.
//!
//! It prints the table of docs/benchmarks.md, for ten mixes or as many as `SEEDS` says.

use serde_json::{Value, json};

use super::simulate;

const NODES: u64 = 32;
const GPUS: f64 = 8.0 * NODES as f64;
const HOUR: f64 = 3600.0;
/// How long jobs keep arriving.
const WEEK: f64 = 7.0 * 24.0 * HOUR;
/// The parts of the cluster that small jobs and large gangs ask for.
const SMALL_LOAD: f64 = 0.55;
const LARGE_LOAD: f64 = 0.40;

/// Jobs arrive at random instants, until each kind has asked for its part of the week.
fn mix(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let nodes = (0..NODES).map(|at| {
        let status = json!({"allocatable": {"nvidia.com/gpu": 8}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("n{at}")}, "status": status})
    });
    let mut items = Vec::from_iter(nodes);
    for (kind, load) in [("small", SMALL_LOAD), ("large", LARGE_LOAD)] {
        let mut left = load * GPUS * WEEK;
        while left > 0.0 {
            let (workers, gpus, shortest, longest): (u64, u64, f64, f64) = match kind {
                "small" => (
                    1,
                    [1, 1, 2, 4, 8][random.usize(..5)],
                    HOUR / 6.0,
                    4.0 * HOUR,
                ),
                _ => (random.u64(4..=NODES / 2), 8, HOUR, 8.0 * HOUR),
            };
            let runs_for = shortest * (longest / shortest).powf(random.f64());
            let time_limit = runs_for * (1.0 + random.f64());
            left -= (workers * gpus) as f64 * runs_for;
            let seconds = |time: f64| format!("{time:.0}s");
            let script = json!({
                "sim.gpucloud.dev/submit-at": seconds(WEEK * random.f64()),
                "sim.gpucloud.dev/runs-for": seconds(runs_for),
            });
            items.push(json!({
                "apiVersion": "gpucloud.dev/v1", "kind": "GpuJob",
                "metadata": {"name": format!("{kind}-{}", items.len()), "annotations": script},
                "spec": {"image": "i", "workers": workers, "gpus": gpus, "timeLimit": seconds(time_limit)},
            }));
        }
    }
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

#[derive(Default)]
struct Figures {
    /// Percent, over the week, for each mix.
    allocation: Vec<f64>,
    /// Hours, over all mixes.
    large_waits: Vec<f64>,
    small_waits: Vec<f64>,
}

impl Figures {
    fn add(&mut self, result: &Value) {
        let mut held = 0.0;
        for job in result["jobs"].as_array().unwrap() {
            assert_eq!(job["state"], "Succeeded", "{job}");
            let attempt = &job["attempts"][0];
            let [start, end, submitted, gpus] = [
                &attempt["start"],
                &attempt["end"],
                &job["submitted"],
                &job["gpus"],
            ]
            .map(|number| number.as_f64().unwrap());
            held += gpus * (end.min(WEEK) - start.min(WEEK));
            let large = job["name"].as_str().unwrap().starts_with("large");
            let waits = if large {
                &mut self.large_waits
            } else {
                &mut self.small_waits
            };
            waits.push((start - submitted) / HOUR);
        }
        self.allocation.push(100.0 * held / GPUS / WEEK);
        self.large_waits.sort_by(f64::total_cmp);
        self.small_waits.sort_by(f64::total_cmp);
    }

    fn mean_allocation(&self) -> f64 {
        self.allocation.iter().sum::<f64>() / self.allocation.len() as f64
    }
}

fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

#[test]
#[ignore = "a measurement of minutes: see docs/benchmarks.md"]
fn backfill_allocates_as_greedy_order_does_and_large_gangs_wait_no_longer_than_in_strict_order() {
    let seeds = std::env::var("SEEDS").map_or(10, |text| text.parse().unwrap());
    let mut orders = ["backfill", "strict", "greedy"].map(|order| (order, Figures::default()));
    for seed in 1..=seeds {
        let files = [("mix.json", mix(seed))];
        for (order, figures) in &mut orders {
            figures.add(&simulate(&files, &format!("-o json --order {order}")).json(0));
        }
    }
    println!(
        "| Order | Allocation | Large gangs: median wait | p95 | Small jobs: median wait | p95 |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (order, figures) in &orders {
        let waits = [&figures.large_waits, &figures.small_waits];
        let waits = waits.map(|all| {
            format!(
                "{:.1} h | {:.1} h",
                percentile(all, 50),
                percentile(all, 95)
            )
        });
        println!(
            "| {order} | {:.1}% | {} |",
            figures.mean_allocation(),
            waits.join(" | ")
        );
    }
    let [(_, ours), (_, strict), (_, greedy)] = orders;
    let gaps = greedy.allocation.iter().zip(&ours.allocation);
    let gaps = Vec::from_iter(gaps.map(|(greedy, ours)| ours - greedy));
    println!(
        "\n{} small jobs, {} large gangs",
        ours.small_waits.len(),
        ours.large_waits.len()
    );
    println!("Points of allocation against greedy order, by mix: {gaps:+.1?}");

    assert!(ours.mean_allocation() >= greedy.mean_allocation() - 2.0);
    assert!(percentile(&ours.large_waits, 95) <= percentile(&strict.large_waits, 95));
    // Otherwise the mix is not busy enough to tell the orders apart.
    assert!(strict.mean_allocation() < greedy.mean_allocation() - 2.0);
}

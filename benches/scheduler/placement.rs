//! Decisions against a plain scan, and events against the pending queue's length.

use std::{collections::VecDeque, time::Duration};

use gpu_scheduler::{Gang, GangId, ObjectKind, Scheduler};
use gpu_types::GpuJob;
use serde_json::{Value, json};

use crate::cluster::{self, Cluster, job};
use crate::{measure, scan::Scan, timed};

const SIZES: [usize; 3] = [500, 5_000, 50_000];
const ROUNDS: usize = 101;
const NOW: Duration = Duration::ZERO;

/// Jobs that arrive in turn.
struct Workload {
    name: &'static str,
    jobs: Vec<GpuJob>,
    /// How many run at once. The oldest ends to make way for the next.
    running: usize,
}

fn workloads() -> Vec<Workload> {
    let workload = |name, workers, gpus: &[u64], running, topology: Value| {
        let jobs = gpus.iter().flat_map(|&gpus| {
            let cpu = |cores| {
                if gpus == 0 {
                    "250m".into()
                } else {
                    format!("{}", cores * gpus)
                }
            };
            let types = if gpus == 0 {
                json!([])
            } else {
                json!(["H100", "A100"])
            };
            let memory = format!("{}Gi", (48 * gpus).max(1));
            [(cpu(4), json!([])), (cpu(10), types)].map(|(cpu, types): (String, _)| {
                let spec = json!({"topology": topology, "gpuTypes": types});
                job(workers, gpus, &cpu, &memory, &spec)
            })
        });
        let jobs = jobs.collect();
        Workload {
            name,
            jobs,
            running,
        }
    };
    let in_rack = json!({"required": "rack"});
    let in_block = json!({"required": "block", "preferred": "rack"});
    let in_segments = json!({"preferred": "rack", "segment": {"size": 4, "within": "rack"}});
    vec![
        workload("1 worker", 1, &[1, 2, 1, 4, 1, 8, 0], 32, Value::Null),
        workload("8 in a rack", 8, &[1, 2], 4, in_rack),
        workload("64 in a block", 64, &[1, 2], 1, in_block),
        workload("1,024 in segments", 1024, &[1, 2], 1, in_segments.clone()),
        workload("1,024 without GPUs", 1024, &[0], 1, in_segments),
    ]
}

fn scheduler(cluster: &Cluster) -> Scheduler {
    let mut scheduler = Scheduler::new();
    scheduler.sync_object(&cluster::topology());
    cluster
        .nodes
        .iter()
        .for_each(|node| scheduler.set_node(node));
    cluster
        .pods
        .iter()
        .for_each(|(_, pod)| scheduler.sync_object(pod));
    scheduler
}

/// The time to end one job, submit another and decide. `None` unless every job was placed.
fn decision(cluster: &Cluster, workload: &Workload) -> Option<f64> {
    let mut scheduler = scheduler(cluster);
    let mut random = fastrand::Rng::with_seed(3);
    let mut running = VecDeque::<GangId>::new();
    let mut all_placed = true;
    let steps = workload.jobs.len() * (32 / workload.jobs[0].spec.workers as usize).max(4);
    let time = measure(ROUNDS, steps, |step| {
        let job = &workload.jobs[step % workload.jobs.len()];
        let gang = Gang::from_job(&format!("job-{step}"), job, None).unwrap();
        running.push_back(gang.id().clone());
        let ended = (running.len() > workload.running).then(|| running.pop_front());
        // A pod ends anywhere in the cluster, so that the indexes have cold nodes to catch up on.
        let (_, pod) = random.choice(&cluster.pods).unwrap();
        scheduler.remove_object(ObjectKind::Pod, &pod.namespace, &pod.name);
        let (time, decisions) = timed(|| {
            ended.flatten().inspect(|id| scheduler.remove(id));
            scheduler.submit(gang, NOW);
            scheduler.decide(NOW)
        });
        all_placed &= decisions.placed.len() == 1 && decisions.waiting.is_empty();
        // It starts again, which keeps the cluster as full as it was.
        scheduler.sync_object(pod);
        time
    });
    all_placed.then_some(time)
}

fn scan(cluster: &Cluster, workload: &Workload) -> f64 {
    let mut scan = Scan::new(cluster);
    let jobs: Vec<_> = workload.jobs.iter().map(|job| scan.prepare(job)).collect();
    // Scanning for a large gang takes most of a second.
    let rounds = (ROUNDS / workload.jobs[0].spec.workers as usize).max(5);
    measure(rounds, jobs.len(), |step| {
        timed(|| scan.place(&jobs[step % jobs.len()])).0
    })
}

/// The time for a pod to end and free one card, while `waiting` jobs each need more.
fn event(nodes: usize, waiting: usize, distinct: usize) -> f64 {
    let cluster = Cluster::nearly_full(nodes);
    let mut scheduler = scheduler(&cluster);
    let pod = cluster::pod("small", 0, 1, 1);
    for at in 0..waiting {
        // Lone workers of several cards, and gangs of which the card would take one worker.
        let shape = at % distinct;
        let (workers, gpus) = [(1, 2), (1, 8), (2, 1), (16, 1), (4, 8)][shape % 5];
        let job = job(
            workers,
            gpus,
            "4",
            &format!("{}Mi", 1024 + shape),
            &json!({}),
        );
        scheduler.submit(
            Gang::from_job(&format!("job-{at}"), &job, None).unwrap(),
            NOW,
        );
    }
    assert_eq!(scheduler.decide(NOW).waiting.len(), waiting);
    measure(ROUNDS, 64, |_| {
        scheduler.sync_object(&pod);
        let (time, decisions) = timed(|| {
            scheduler.remove_object(ObjectKind::Pod, "default", "small");
            scheduler.decide(NOW)
        });
        assert!(decisions.placed.is_empty() && decisions.waiting.is_empty());
        time
    })
}

pub fn report() {
    let clusters = SIZES.map(Cluster::mixed);
    let capacity = scheduler(&clusters[1]).capacity();
    let full = capacity.allocated_thousandths as f64 / 10.0 / capacity.cards as f64;
    println!("Microseconds per decision, with {full:.0}% of the cards taken\n");
    println!("| Gang | 500 nodes | 5,000 | 50,000 | Worst growth | Scan at 5,000 | Times faster |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for workload in workloads() {
        let times = clusters
            .each_ref()
            .map(|cluster| decision(cluster, &workload));
        let steps = times
            .windows(2)
            .filter_map(|pair| Some(pair[1]? / pair[0]?));
        let growth = steps.fold(f64::NAN, f64::max);
        let scan = scan(&clusters[1], &workload);
        let faster = scan / times[1].unwrap_or(f64::NAN);
        let times = times.map(|time| time.map_or("does not fit".into(), |t| format!("{t:.1}")));
        let (name, times) = (workload.name, times.join(" | "));
        println!("| {name} | {times} | {growth:.2} | {scan:.0} | {faster:.0} |");
    }

    println!("\nMicroseconds for an event that frees nothing useful\n");
    println!("| Nodes | Waiting jobs | Distinct requests | Time |\n|--:|--:|--:|--:|");
    for (nodes, waiting, distinct) in [
        (5_000, 100, 100),
        (5_000, 100_000, 1_000),
        (500, 100_000, 100_000),
    ] {
        let time = event(nodes, waiting, distinct);
        println!("| {nodes} | {waiting} | {distinct} | {time:.2} |");
    }
}

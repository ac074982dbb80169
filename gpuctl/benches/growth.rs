//! Times the simulator on a cluster, and on one with ten times the nodes and jobs.
//!
//! `cargo bench -p gpuctl --bench growth [LOAD...]` prints the table of docs/benchmarks.md.

use std::{fs, path::Path, process::Command, time::Instant};

use fastrand::Rng;
use serde_json::{Value, json};

const NODES: usize = 120;
const JOBS_A_NODE: usize = 12;
const ARRIVAL_SECONDS: u32 = 6 * 3600;
const NODES_A_POOL: usize = 8;
const NODES_A_QUEUE: usize = 4;
const RUNS: usize = 5;

/// Changes the spec of a job with this number, on a cluster of so many nodes.
type Change = fn(&mut Value, usize, usize, &mut Rng);

const LOADS: [(&str, Change); 7] = [
    ("plain", |_, _, _, _| {}),
    ("elastic", |spec, _, _, _| spec["minWorkers"] = 1.into()),
    ("selectors", |spec, _, nodes, random| {
        let pools = [(); 2].map(|()| format!("pool-{}", random.usize(..nodes / NODES_A_POOL)));
        let term =
            json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": pools}]});
        spec["template"]["spec"]["affinity"]["nodeAffinity"] = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    }),
    ("shapes", |spec, _, _, random| {
        let gpus = spec["gpus"].as_u64().unwrap();
        let (cpu, memory) = (random.u64(2000..17_000), random.u64(16_000..140_000));
        let (cpu, memory) = ((cpu * gpus).min(128_000), (memory * gpus).min(1 << 20));
        spec["resources"]["requests"] =
            json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
    }),
    ("anti-affinity", |spec, number, _, _| {
        let labels = json!({"run": number.to_string()});
        let term = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
        spec["template"]["metadata"]["labels"] = labels;
        spec["template"]["spec"]["affinity"]["podAntiAffinity"] =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    }),
    ("queues", |spec, _, nodes, random| {
        spec["queue"] = format!("team-{}", random.usize(..nodes / NODES_A_QUEUE)).into();
    }),
    ("time-limits", |spec, _, _, random| {
        spec["timeLimit"] = format!("{}m", random.u32(100..400)).into();
    }),
];

fn object(kind: &str, name: String, rest: Value) -> Value {
    let version = if kind == "Node" {
        "v1"
    } else {
        "gpucloud.dev/v1"
    };
    let mut object = rest;
    (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
    object["metadata"]["name"] = name.into();
    object
}

fn node(at: usize) -> Value {
    let name = format!("node-{at}");
    let labels =
        json!({"kubernetes.io/hostname": name, "pool": format!("pool-{}", at / NODES_A_POOL)});
    let allocatable = json!({"cpu": 128, "memory": "1Ti", "nvidia.com/gpu": 8});
    object(
        "Node",
        name,
        json!({"metadata": {"labels": labels}, "status": {"allocatable": allocatable}}),
    )
}

fn queue(at: usize) -> Value {
    let spec = json!({"guarantee": {"gpu": 5 * NODES_A_QUEUE}, "weight": 1 + at % 2});
    object("GpuQueue", format!("team-{at}"), json!({"spec": spec}))
}

/// All jobs together ask for about a tenth more than the cluster has while they arrive.
fn job(number: usize, nodes: usize, change: Change, random: &mut Rng) -> Value {
    let (gpus, workers) = match random.u8(..10) {
        ..7 => (1 << random.u32(..4), 1),
        _ => (1 << random.u32(..4), random.u32(2..=3)),
    };
    let requests = json!({"cpu": 12 * gpus, "memory": format!("{}Gi", 100 * gpus)});
    let mut spec = json!({"image": "train:1", "gpus": gpus, "workers": workers, "resources": {"requests": requests}});
    let script = json!({
        "sim.gpucloud.dev/submit-at": format!("{}s", random.u32(..ARRIVAL_SECONDS)),
        "sim.gpucloud.dev/runs-for": format!("{}s", random.u32(300..5500)),
    });
    change(
        &mut spec,
        number,
        nodes,
        &mut Rng::with_seed(random.u64(..)),
    );
    object(
        "GpuJob",
        format!("job-{number}"),
        json!({"metadata": {"annotations": script}, "spec": spec}),
    )
}

fn write_scenario(file: &Path, nodes: usize, (load, change): (&str, Change)) {
    let mut random = Rng::with_seed(7);
    let queues = (0..nodes / NODES_A_QUEUE).filter(|_| load == "queues");
    let jobs = (0..nodes * JOBS_A_NODE).map(|at| job(at, nodes, change, &mut random));
    let items = Vec::from_iter((0..nodes).map(node).chain(queues.map(queue)).chain(jobs));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    fs::write(file, list.to_string()).unwrap();
}

/// The seconds that one run takes, in which every job must succeed.
fn simulate(file: &Path) -> f64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuctl"));
    command.args(["simulate", "--until", "30d", "-o", "json", "-f"]);
    let start = Instant::now();
    let output = command.arg(file).output().unwrap();
    let seconds = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{output:?}");
    let summary = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["summary"];
    assert_eq!(summary["succeeded"], summary["jobs"]);
    seconds
}

fn main() {
    // Cargo adds `--bench`.
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    let names = LOADS.map(|(name, _)| name);
    let unknown = wanted.iter().find(|it| !names.contains(&it.as_str()));
    assert!(
        unknown.is_none(),
        "there is no load {unknown:?}: choose from {names:?}"
    );

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    println!(
        "| Load | {NODES} nodes | {} nodes | Growth |\n|---|--:|--:|--:|",
        10 * NODES
    );
    for load in LOADS
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        let [small, large] = [NODES, 10 * NODES].map(|nodes| {
            let file = folder.join(format!("growth-{}-{nodes}.json", load.0));
            write_scenario(&file, nodes, load);
            let mut times = [(); RUNS].map(|()| simulate(&file));
            times.sort_by(f64::total_cmp);
            times[RUNS / 2]
        });
        println!(
            "| {} | {small:.2} s | {large:.2} s | {:.1} |",
            load.0,
            large / small
        );
    }
}

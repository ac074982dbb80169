//! A Slurm site's history. The files in `saved/` and in the example are what Slurm 22.05.8 printed for one
//! small cluster with made-up GPUs; in the JSON, spaces, a folder and the kernel's name are taken out.

mod fit;
mod forms;
mod oddities;
mod replay;

use std::fs;

use serde_json::Value;

use super::{example, simulate};
use crate::Ran;

const HEADER: &str = "JobID|Account|Partition|Submit|Start|End|Timelimit|State|AllocTRES\n";
const NODES: &str =
    "NODELIST|PARTITION|CPUS|MEMORY|GRES\ngpu[1-2]|gpu*|32|256000|gpu:a100:4(S:0-1)\n";

fn saved(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/simulate/slurm/saved");
    fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

fn run(jobs: &str, nodes: &str) -> Ran {
    simulate(&[("jobs.txt", jobs), ("nodes.txt", nodes)], "-o json")
}

fn with_example_nodes(jobs: &str) -> Ran {
    run(jobs, &example("slurm/sinfo.txt"))
}

/// A row under [`HEADER`], with its submission, start and end in seconds from some moment.
fn row(id: &str, times: [u64; 3], tres: &str) -> String {
    let [submit, start, end] = times.map(|it| it + 1_800_000_000);
    format!("{id}|lab|gpu|{submit}|{start}|{end}|UNLIMITED|COMPLETED|{tres}\n")
}

/// The given parts of each job, split by spaces.
fn parts(result: &Value, pointers: &[&str]) -> Vec<String> {
    let line = |job: &Value| {
        let parts = pointers
            .iter()
            .map(|it| job.pointer(it).unwrap_or(&Value::Null));
        Vec::from_iter(parts.map(|it| it.to_string().replace('"', ""))).join(" ")
    };
    result["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[track_caller]
fn assert_notes(ran: &Ran, notes: &[&str]) {
    for note in notes {
        assert!(ran.stderr.contains(note), "no {note:?} in {}", ran.stderr);
    }
}

//! `gpuctl simulate`, and the means to write small scenarios for it.

mod health;
mod limits;
mod manifests;
mod orders;
mod owners;
mod pipelines;
mod preemption;
mod queues;
mod reports;
mod scenarios;
mod settling;
mod slurm;
mod snapshots;
mod tables;
mod timing;

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Ran, gpuctl};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/simulate");

/// Runs in the folder of the examples.
fn on_examples(arguments: &str) -> Command {
    let mut command = gpuctl(&format!("simulate {arguments}"));
    command.current_dir(EXAMPLES);
    command
}

fn example(name: &str) -> String {
    fs::read_to_string(format!("{EXAMPLES}/{name}")).unwrap()
}

/// Simulates the files, given by name and content.
fn simulate(files: &[(&str, impl AsRef<[u8]>)], arguments: &str) -> Ran {
    let folder = TempDir::new().unwrap();
    let mut command = gpuctl(&format!("simulate {arguments}"));
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
        command.args(["-f", name]);
    }
    Ran::new(command.current_dir(&folder))
}

fn simulate_yaml(documents: &[String], arguments: &str) -> Ran {
    let arguments = format!("-o json {arguments}");
    simulate(&[("in.yaml", documents.join("---\n"))], &arguments)
}

/// `script` is like `submit-at=1s runs-for=2s`.
fn metadata(name: &str, script: &str) -> String {
    let pairs = script
        .split_whitespace()
        .map(|pair| pair.replace('=', ": "));
    let pairs: Vec<_> = pairs
        .map(|pair| format!("sim.gpucloud.dev/{pair}"))
        .collect();
    format!(
        "metadata: {{name: {name}, annotations: {{{}}}}}",
        pairs.join(", ")
    )
}

/// A node with 8 GPUs, in four lines.
fn node(name: &str, script: &str) -> String {
    let status = "status: {allocatable: {cpu: 8, memory: 8Gi, nvidia.com/gpu: 8}}";
    format!(
        "apiVersion: v1\nkind: Node\n{}\n{status}\n",
        metadata(name, script)
    )
}

/// A job in four lines.
fn job(name: &str, spec: &str, script: &str) -> String {
    let metadata = metadata(name, script);
    format!("apiVersion: gpucloud.dev/v1\nkind: GpuJob\n{metadata}\nspec: {{image: i, {spec}}}\n")
}

/// A queue in four lines.
fn queue(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: gpucloud.dev/v1\nkind: GpuQueue\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
    )
}

/// Each job's attempts, like `0-60 NodeLost, 90-null null`.
fn attempts(result: &Value) -> Vec<String> {
    let attempt =
        |a: &Value| format!("{}-{} {}", a["start"], a["end"], a["outcome"]).replace('"', "");
    let jobs = result["jobs"].as_array().unwrap().iter();
    let attempts = jobs.map(|job| job["attempts"].as_array().unwrap().iter().map(attempt));
    attempts.map(|all| Vec::from_iter(all).join(", ")).collect()
}

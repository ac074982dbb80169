//! Runs each file in `tests/scenarios`: input for the simulator, whose jobs carry their answers in
//! annotations under `test.gpucloud.dev/`.
//!
//! - `attempts` is like `0-60 Preempted, 90-`, where the last still runs, or `never`. With
//!   `6 of 0-; 2 of never` the job stands for eight, which may get these answers in any order.
//! - `waits` is part of `Kind: message` for each that waits at the end.
//! - `nodes` has each rank's node in the last attempt, or in every attempt if there are commas.
//!
//! The first pod of a gang of other pods has the gang's answers.

use std::{fs, path::Path};

use gpu_types::manifest;
use serde_json::{Value, json};

use super::simulate;

fn answer<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][format!("test.gpucloud.dev/{name}")].as_str()
}

/// One for each copy of the job.
fn expected_attempts(job: &Value) -> Vec<&str> {
    let groups = answer(job, "attempts").expect("a job without an answer");
    let groups = groups
        .split("; ")
        .map(|group| match group.split_once(" of ") {
            Some((count, attempts)) => vec![attempts; count.parse().unwrap()],
            None => vec![group],
        });
    groups.flatten().collect()
}

fn copies(object: &Value, count: usize) -> impl Iterator<Item = Value> {
    (1..=count).map(move |number| {
        let (mut copy, name) = (object.clone(), object["metadata"]["name"].as_str().unwrap());
        if count > 1 {
            copy["metadata"]["name"] = format!("{name}-{number}").into();
        }
        copy
    })
}

fn joined(list: &Value, between: &str, show: impl Fn(&Value) -> String) -> String {
    Vec::from_iter(list.as_array().unwrap().iter().map(show)).join(between)
}

fn attempts(job: &Value) -> String {
    let all = joined(&job["attempts"], ", ", |one| {
        match one["outcome"].as_str() {
            Some(outcome) => format!("{}-{} {outcome}", one["start"], one["end"]),
            None => format!("{}-", one["start"]),
        }
    });
    if all.is_empty() { "never".into() } else { all }
}

/// How the copies of a job differ from its answers.
fn faults(manifest: &Value, results: &[&Value]) -> Vec<String> {
    let mut faults = Vec::new();
    let mut expected = expected_attempts(manifest);
    let mut found = Vec::from_iter(results.iter().map(|job| attempts(job)));
    expected.sort_unstable();
    found.sort_unstable();
    if expected != found {
        let runs = found.chunk_by(|a, b| a == b);
        let found = Vec::from_iter(runs.map(|run| format!("{} of {}", run.len(), run[0])));
        let expected = answer(manifest, "attempts").unwrap();
        faults.push(format!("expected {expected}, found {}", found.join("; ")));
    }
    if let Some(part) = answer(manifest, "waits") {
        let reason = |job: &&Value| {
            Some(format!(
                "{}: {}",
                job["reason"].as_str()?,
                job["waiting"].as_str()?
            ))
        };
        let reasons = Vec::from_iter(results.iter().filter_map(reason));
        if reasons.is_empty() || !reasons.iter().all(|reason| reason.contains(part)) {
            faults.push(format!("expected to wait for {part:?}, found {reasons:?}"));
        }
    }
    if let Some(expected) = answer(manifest, "nodes") {
        let node = |worker: &Value| worker["node"].as_str().unwrap().to_owned();
        let all = joined(&results[0]["attempts"], ", ", |one| {
            joined(&one["workers"], " ", node)
        });
        if all != expected && all.rsplit(", ").next() != Some(expected) {
            faults.push(format!("expected the nodes {expected}, found {all}"));
        }
    }
    faults
}

fn run(path: &Path) -> Vec<String> {
    let file = path.file_name().unwrap().to_str().unwrap();
    let documents = manifest::parse(file, &fs::read_to_string(path).unwrap()).unwrap();
    let (mut items, mut jobs) = (Vec::new(), Vec::new());
    for object in documents.iter().map(|document| document.value()) {
        let mut count = 1;
        if object["kind"] == "GpuJob" || answer(object, "attempts").is_some() {
            count = expected_attempts(object).len();
            jobs.push((object, count));
        }
        items.extend(copies(object, count));
    }
    assert!(!jobs.is_empty(), "{file} has no job");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    // The end is for a scheduler that never comes to rest.
    let ran = simulate(&[(file, list.to_string())], "-o json --until 7d");
    if ran.code != Some(0) {
        return vec![format!("{file}: {}", ran.stderr)];
    }
    let result = ran.json(0);
    let mut results = result["jobs"].as_array().unwrap().iter();
    let faults = jobs.into_iter().flat_map(|(job, count)| {
        let faults = faults(job, &Vec::from_iter(results.by_ref().take(count))).into_iter();
        faults.map(move |fault| format!("{file}, job {}: {fault}", job["metadata"]["name"]))
    });
    faults.collect()
}

#[test]
fn every_scenario_gets_its_answers() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|f| f.unwrap().path()));
    files.sort();
    assert!(!files.is_empty());
    let faults = Vec::from_iter(files.iter().flat_map(|file| run(file)));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

//! Every manifest in the docs and the examples, applied to the real server as a server-side dry run.

use std::fs;
use std::path::{Path, PathBuf};

use gpu_types::manifest;
use gpujob_testkit::repository;
use serde_json::{Value, json};

use crate::cluster::Cluster;

/// Other projects' groups, which this server lacks. Only the pod templates in them are applied.
const FOREIGN: [&str; 9] = [
    "batch.volcano.sh",
    "jobset.x-k8s.io",
    "kind.x-k8s.io",
    "kueue.x-k8s.io",
    "kustomize.config.k8s.io",
    "kustomize.toolkit.fluxcd.io",
    "leaderworkerset.x-k8s.io",
    "monitoring.coreos.com",
    "sim.gpucloud.dev",
];

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| files(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.into()],
    }
}

/// A YAML file, or the YAML blocks of a page, but not fragments and other programs' settings.
fn manifests(file: &Path) -> Vec<String> {
    let text = || fs::read_to_string(file).unwrap();
    let mut found = match file.extension().and_then(|it| it.to_str()) {
        Some("yaml") => vec![text()],
        Some("md") => {
            let block = |rest: &str| rest.split("```").next().unwrap().to_owned();
            text().split("```yaml\n").skip(1).map(block).collect()
        }
        _ => Vec::new(),
    };
    found.retain(|text| {
        text.lines()
            .any(|line| line.trim_start_matches('{').starts_with("apiVersion:"))
    });
    found
}

fn pod_templates(value: &Value) -> Vec<&Value> {
    match value {
        _ if value["spec"]["containers"].is_array() => vec![value],
        Value::Array(items) => items.iter().flat_map(pod_templates).collect(),
        Value::Object(fields) => fields.values().flat_map(pod_templates).collect(),
        _ => Vec::new(),
    }
}

/// What to hand to kubectl: the text itself if the server knows all its kinds, or else its parts.
fn applicable(text: String, objects: &[&Value]) -> Vec<String> {
    let is_foreign = |object: &Value| {
        let group = object["apiVersion"].as_str().unwrap().split('/').next();
        FOREIGN.contains(&group.unwrap())
    };
    if !objects.iter().any(|object| is_foreign(object)) {
        return vec![format!("---\n{text}")];
    }
    let parts = objects.iter().flat_map(|object| {
        if !is_foreign(object) {
            return vec![object.to_string()];
        }
        let wrap = |template| json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "t"}, "template": template});
        pod_templates(object).into_iter().map(|template| wrap(template).to_string()).collect()
    });
    parts.collect()
}

#[tokio::test]
async fn the_server_accepts_every_manifest_that_we_show() {
    let Some(cluster) = Cluster::new().await else {
        return;
    };
    let roots = ["README.md", "docs", "examples", "deploy/probe-job.yaml"];
    let (mut applied, mut refusals) = (0, Vec::new());
    for file in roots
        .iter()
        .flat_map(|root| files(&repository().join(root)))
    {
        let name = file.display().to_string();
        for text in manifests(&file) {
            let documents = manifest::parse(&name, &text).unwrap();
            let objects: Vec<_> = documents.iter().map(|it| it.value()).collect();
            for namespace in objects
                .iter()
                .filter_map(|it| it["metadata"]["namespace"].as_str())
            {
                // It may exist already.
                cluster
                    .try_kubectl(&format!("create namespace {namespace}"))
                    .await
                    .ok();
            }
            for part in applicable(text, &objects) {
                let apply = "apply --dry-run=server --validate=strict -f -";
                let result = crate::install::run(cluster.bare_kubectl(), apply, &part);
                refusals.extend(result.err().map(|refusal| format!("{name}: {refusal}")));
                applied += 1;
            }
        }
    }
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
    assert!(applied >= 7, "found only {applied} manifests");
}

//! Sends the same requests to both servers. They must answer alike, but for the cases that
//! docs/operator-authors/testing.md lists.

use reconcile_testkit::{ApiServer, ControlPlane, install_crd};
use serde_json::{Value, json};

use crate::cluster::{APPLY, Cluster, MERGE};

/// One case a line: `[!]NAME | METHOD PATH | BODY | POINTER`. The answer's code and reason are compared,
/// and what it has at the JSON pointer. A `!` marks a difference that the page lists. A path is that of
/// a core kind, or has a group and version before a colon. `NS` is the test's namespace.
const CASES: &str = include_str!("differences.txt");

async fn send(c: &Cluster, line: &str) -> Value {
    let line = line.replace("NS", &c.namespace);
    let fields: Vec<_> = line.split('|').map(str::trim).chain(["", ""]).collect();
    let (method, path) = fields[1].split_once(' ').unwrap();
    let path = path
        .split_once(':')
        .map_or(path.into(), |(group, rest)| c.path(group, rest));
    let (method, format) = match method {
        "APPLY" => ("PATCH", APPLY),
        "MERGE" => ("PATCH", MERGE),
        "JSON" => ("PATCH", "application/json-patch+json"),
        "STRATEGIC" => ("PATCH", "application/strategic-merge-patch+json"),
        method => (method, "application/json"),
    };
    let body = if fields[2].is_empty() {
        Value::Null
    } else {
        serde_saphyr::from_str(fields[2]).expect(&line)
    };
    let answer = c
        .try_send(method, &path, ("content-type", format), body)
        .await
        .unwrap();
    let part = answer
        .body
        .pointer(fields[3])
        .filter(|_| !fields[3].is_empty());
    json!([
        answer.code,
        answer.body["reason"]
            .as_str()
            .filter(|_| answer.code >= 400),
        part
    ])
}

async fn prepare(c: &Cluster) {
    let sized = json!({"type": "object", "properties": {
        "size": {"type": "integer", "default": 1}, "ratio": {"type": "number"},
        "port": {"x-kubernetes-int-or-string": true}, "note": {"type": "string", "nullable": true},
        "tags": {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"},
        "pod": {"type": "object", "x-kubernetes-embedded-resource": true, "x-kubernetes-preserve-unknown-fields": true},
    }});
    let definition = serde_json::from_value(c.definition(sized)).unwrap();
    install_crd(&c.client, &definition).await.unwrap();
}

#[tokio::test]
async fn the_servers_differ_only_as_listed() {
    let Some(plane) = ControlPlane::shared().await else {
        return;
    };
    let real = Cluster::without_retries(plane).await;
    let server = ApiServer::new();
    server.set_garbage_collection(false);
    server.serve_workloads();
    let ours = real.through(server.client());
    ours.post(
        "/api/v1/namespaces",
        json!({"metadata": {"name": real.namespace}}),
    )
    .await
    .ok();
    tokio::join!(prepare(&real), prepare(&ours));

    let mut surprises = Vec::new();
    for line in CASES
        .lines()
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
    {
        let (theirs, mine) = (send(&real, line).await, send(&ours, line).await);
        if (theirs != mine) != line.starts_with('!') {
            let name = line.split('|').next().unwrap();
            surprises.push(format!(
                "{name}: the real server says {theirs}, and ours {mine}"
            ));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

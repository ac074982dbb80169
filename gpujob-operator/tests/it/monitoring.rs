//! What the running program serves and logs, and the dashboard and alerts that read it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use reconcile_testkit::{ControlPlane, NodeBuilder, eventually};
use regex::Regex;
use serde_json::Value;

use crate::cluster::{Cluster, Operator, program};

const DASHBOARD: &str = include_str!("../../../deploy/monitoring/dashboard.json");
const ALERTS: &str = include_str!("../../../deploy/monitoring/alerts.yaml");
const DOCS: &str = concat!(
    include_str!("../../../docs/administrators/monitoring.md"),
    include_str!("../../../docs/administrators/accounting.md")
);

/// The labels of each metric that has a sample.
type Served = BTreeMap<String, BTreeSet<String>>;

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    let pattern = Regex::new(pattern).unwrap();
    pattern
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect()
}

fn served(page: &str) -> Served {
    let mut all = Served::new();
    for sample in page.lines().filter(|line| !line.starts_with('#')) {
        let name = sample.split(['{', ' ']).next().unwrap();
        let labels = sample
            .split(['{', ','])
            .filter_map(|it| it.split_once("=\""));
        all.entry(name.into())
            .or_default()
            .extend(labels.map(|(key, _)| key.to_owned()));
    }
    all
}

/// The metrics and labels that a query names and that are not served.
fn unserved(query: &str, served: &Served) -> Vec<String> {
    let grouped = captures(r"\b(?:by|on|group_left) \(([^)]*)\)", query)
        .into_iter()
        .collect::<Vec<_>>()
        .join(",");
    let labels = &captures(r"(\w+)", &grouped) | &captures(r#"(\w+)[=!]~?""#, query);
    let bare = Regex::new(
        r"\{[^}]*\}|\[[^]]*\]|\b(by|on|group_left) \([^)]*\)|\w+\(|\b(sum|max|topk|bool|and|or)\b",
    );
    let metrics = captures(r"\b([a-z]\w*)", &bare.unwrap().replace_all(query, " "));
    assert!(!metrics.is_empty(), "{query}");
    let has = |label: &String| {
        metrics
            .iter()
            .any(|it| served.get(it).is_some_and(|own| own.contains(label)))
    };
    let missing = metrics.iter().filter(|it| !served.contains_key(*it));
    missing
        .chain(labels.iter().filter(|it| !has(it)))
        .cloned()
        .collect()
}

fn queries(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        Value::Object(fields) => {
            let own = fields.get("expr").and_then(Value::as_str);
            fields.values().flat_map(queries).chain(own).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn the_check_of_queries_sees_a_wrong_metric_or_label() {
    let served = served("up{job=\"a\"} 1");
    assert_eq!(
        unserved("sum by (job) (rate(up{job=~\"x\"}[5m])) > 0", &served),
        [""; 0]
    );
    assert_eq!(
        unserved("sum by (pod) (up{node=\"x\"}) / down", &served),
        ["down", "node", "pod"]
    );
}

fn scrape(address: &str) -> Option<String> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.into())
}

/// A replica, the address that its log says it listens on, and the log.
async fn start(kubeconfig: &Path) -> (Operator, String, impl Fn() -> Vec<Value>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = program();
    command
        .args(["--listen", "127.0.0.1:0", "--log-format", "json"])
        .env("KUBECONFIG", kubeconfig);
    command
        .env("RUST_LOG", "info")
        .stderr(file.reopen().unwrap());
    let operator = Operator(command.spawn().unwrap());
    let log = move || -> Vec<Value> {
        let text = std::fs::read_to_string(&file).unwrap();
        let whole = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        whole
            .map(|line| serde_json::from_str(line).expect(line))
            .collect()
    };
    let address = async || {
        log()
            .iter()
            .find_map(|line| Some(line["address"].as_str()?.to_owned()))
    };
    (operator, eventually("the address", address).await, log)
}

const SAMPLES: &str = r#"
gpujob_cards{type="H100"} 8.0
gpujob_cards_allocated{type="H100"} 6.0
gpujob_cards_free{type="H100"} 2.0
gpujob_cards_fragmented{type="H100"} 2.0
gpujob_queue_usage{queue="owner",resource="gpu"} 6.0
gpujob_queue_usage{queue="guest",resource="gpu"} 0.0
gpujob_queue_guarantee{queue="owner",resource="gpu"} 8.0
gpujob_queue_limit{queue="guest",resource="gpu"} 8.0
gpujob_queue_running_jobs{queue="owner"} 1.0
gpujob_waiting_jobs{queue="<unknown>",reason="QueueNotFound"} 2.0
gpujob_other_gangs{queue="guest",kind="pod",state="running"} 1.0
gpujob_wait_seconds_count{queue="guest"} 3
gpujob_finished_total{queue="guest",result="succeeded"} 1
gpujob_evictions_total{queue="guest",cause="reclaim"} 1
gpujob_evictions_total{queue="guest",cause="priority"} 0
gpujob_interruptions_total{queue="guest",reason="Preempted"} 1
"#;

const LONE_POD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: lone, labels: {gpucloud.dev/queue: guest}}
spec: {schedulerName: gpujob, containers: [{name: main, image: serve}]}
";

#[tokio::test]
async fn the_leader_serves_what_the_dashboard_the_alerts_and_the_docs_name() {
    let Some(plane) = ControlPlane::builder().start_for_test().await else {
        return;
    };
    let kubeconfig = plane.kubeconfig().to_owned();
    let cluster = Cluster::of_its_own(plane, true).await;
    let node = NodeBuilder::new("a")
        .resource("nvidia.com/gpu", 8)
        .label("nvidia.com/gpu.product", "H100");
    node.create(&cluster.client()).await.unwrap();
    for (name, spec) in [
        ("owner", "{guarantee: {gpu: 8}}"),
        ("guest", "{limit: {gpu: 8}}"),
    ] {
        let queue = format!(
            "{{apiVersion: gpucloud.dev/v1, kind: GpuQueue, metadata: {{name: {name}}}, spec: {spec}}}"
        );
        cluster.apply(&format!("---\n{queue}")).await.unwrap();
    }
    let (_leader, address, log) = start(&kubeconfig).await;
    let submit = async |name, gpus, queue| {
        let spec = format!("{{image: train, gpus: {gpus}, queue: {queue}}}");
        cluster.submit(name, &spec).await.unwrap();
    };
    submit("done", 1, "guest").await;
    cluster.finish("done").await;
    let (_standby, standby, _) = start(&kubeconfig).await;
    submit("borrows", 8, "guest").await;
    cluster.until_phase("borrows", "Running").await;
    submit("reclaims", 6, "owner").await;
    submit("lost-1", 1, "typo-1").await;
    submit("lost-2", 1, "typo-2").await;
    cluster.until_phase("reclaims", "Running").await;
    cluster.apply(LONE_POD).await.unwrap();

    let is_settled = |page: &String| {
        page.contains("reason=\"QueueNotFound\"} 2")
            && page.contains("state=\"running\"} 1")
            && page.contains("workload=\"reclaims\"")
    };
    let page = eventually("the metrics", async || scrape(&address).filter(is_settled)).await;
    for sample in SAMPLES.trim().lines() {
        assert!(
            page.lines().any(|line| line == sample),
            "no {sample} in {page}"
        );
    }
    assert!(!page.contains("typo"), "{page}");
    let other = eventually("the standby", async || scrape(&standby)).await;
    assert!(
        !other.lines().any(|line| line.starts_with("gpujob_")),
        "{other}"
    );

    let served = served(&page);
    let files: [Value; 2] = [
        serde_json::from_str(DASHBOARD).unwrap(),
        serde_saphyr::from_str(ALERTS).unwrap(),
    ];
    for (file, text) in files.iter().zip([DASHBOARD, ALERTS]) {
        assert!(queries(file).len() > 5);
        for query in queries(file) {
            // Of a query that joins the DCGM exporter's metrics to ours, the join. gpuctl's tests run all of it.
            let query = match query.split_once(" * on ") {
                Some((cards, ours)) if cards.contains("DCGM_") => &format!("on {ours}"),
                _ => query,
            };
            assert_eq!(unserved(query, &served), [""; 0], "{query}");
        }
        // Also in variables and descriptions.
        for name in captures(r"\b(gpujob_\w+)", text) {
            assert!(served.contains_key(&name), "{name}");
        }
    }
    let families = captures(r"(?m)^(gpujob_\w+?)(?:_bucket|_sum|_count)?[{ ]", &page);
    assert_eq!(captures(r"`(gpujob_\w+)`", DOCS), families);

    let is_success =
        |line: &Value| line["phase"] == "Succeeded" && line["span"].to_string().contains("/done");
    assert!(log().iter().any(is_success), "{:?}", log());
}

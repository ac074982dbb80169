//! How Prometheus is reached, and who is given the user's credentials.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use reconcile_testkit::{ControlPlane, NodeBuilder, eventually};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener};

use super::{Prometheus, UTIL, card};
use crate::sharing::{H100, dump, node, pod, rows, run};
use crate::{Ran, gpuctl};

/// A server that gives every request one answer. Returns its URL, and the lines that it has been sent.
fn serve(answer: &'static str) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let heard = Arc::new(Mutex::new(Vec::new()));
    let lines = heard.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(head.take_while(|it| !it.is_empty()));
            lines.lock().unwrap().extend(head);
            write!(stream, "HTTP/1.0 {answer}").ok();
        }
    });
    (url, heard)
}

fn objects() -> String {
    dump(&[node("a", H100, "gpu=8"), pod("team/p", "a", "gpu=1")])
}

#[test]
fn what_goes_wrong_is_one_line_with_its_remedy() {
    for (answer, wanted) in [
        ("200 OK\r\n\r\n<html>", "not as Prometheus' API does"),
        ("401 Unauthorized\r\n\r\n", "gpuctl does not log in"),
        ("302 Found\r\nLocation: /login\r\n\r\n", "302 Found"),
        (
            "503 Busy\r\n\r\n{\"errorType\": \"timeout\", \"error\": \"query timed out\"}",
            "query timed out; see its --query.max-samples",
        ),
        ("garbled", "cannot reach Prometheus at http://127.0.0.1:"),
    ] {
        let arguments = format!("usage -f - --prometheus {}", serve(answer).0);
        run(&arguments, &objects()).fails_with(&[wanted]);
    }
    for flags in [
        "--prometheus localhost:9090",
        "--idle-below 10",
        "--prometheus= --idle-for 1s",
    ] {
        assert_eq!(
            run(&format!("usage -f - {flags}"), &objects()).code,
            Some(2)
        );
    }
    let without = run("usage -f - -o json --prometheus=", &objects()).json(0);
    assert_eq!(without, run("usage -f - -o json", &objects()).json(0));
    assert_eq!(without["total"].get("busy"), None);
}

/// Stands in for the pods' network: the API server asks it for each connection, and all lead to `target`.
async fn tunnel(listener: UnixListener, target: SocketAddr) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(async move {
            let (mut stream, mut line) = (tokio::io::BufReader::new(stream), String::new());
            while stream.read_line(&mut line).await? > "\r\n".len() {}
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            tokio::io::copy_bidirectional(&mut stream, &mut TcpStream::connect(target).await?).await
        });
    }
}

/// The address is one for documentation, and the tunnel is asked for it in place of the network.
const CLUSTER: &str = "
{apiVersion: v1, kind: Service, metadata: {name: prometheus}, spec: {ports: [{name: web, port: 9090}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: down}, spec: {ports: [{name: web, port: 9090}]}}
---
apiVersion: v1
kind: Endpoints
metadata: {name: prometheus}
subsets:
  - addresses: [{ip: 192.0.2.1, targetRef: {kind: Pod, namespace: default, name: prometheus}}]
    ports: [{name: web, port: 9090}]
---
{apiVersion: v1, kind: Pod, metadata: {name: prometheus}, spec: {containers: [{name: c, image: i}]}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tune-1
  ownerReferences: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, name: tune, uid: u, controller: true}]
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}
";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_service_is_reached_with_the_users_rights_and_a_url_gets_no_credentials() {
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    let series = format!("{UTIL} {}", card("a", 0, "default/tune-1-x"));
    prometheus.add(&series, prometheus.last(30), 1.0);
    let folder = tempfile::tempdir().unwrap();
    let [socket, egress, manifests] =
        ["socket", "egress", "manifests"].map(|it| folder.path().join(it));
    tokio::spawn(tunnel(
        UnixListener::bind(&socket).unwrap(),
        prometheus.address,
    ));
    let connection =
        json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
    let config = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    fs::write(&egress, config.to_string()).unwrap();
    let flag = format!("--egress-selector-config-file={}", egress.display());
    let Some(plane) = ControlPlane::builder()
        .api_server_flag(flag)
        .start_for_test()
        .await
    else {
        return;
    };
    let kubectl = |arguments: &str| {
        let ran = Ran::new(plane.kubectl().args(arguments.split(' ')));
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stdout
    };
    let apply = |text: &str| {
        fs::write(&manifests, format!("---\n{text}")).unwrap();
        kubectl(&format!("apply -f {}", manifests.display()));
    };
    apply(CLUSTER);
    kubectl(r#"patch pod prometheus --subresource status -p {"status":{"podIP":"192.0.2.1"}}"#);
    let node = NodeBuilder::new("a").resource("nvidia.com/gpu", 8);
    node.create(&plane.client()).await.unwrap();
    let mut worker = pod("default/tune-1-x", "a", "gpu=1");
    let uid = kubectl("get job tune-1 -o jsonpath={.metadata.uid}");
    worker["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "batch/v1", "kind": "Job", "name": "tune-1", "uid": uid, "controller": true,
    }]);
    apply(&worker.to_string());
    kubectl("create clusterrole viewer --verb list --resource nodes,pods,jobs");
    kubectl("create clusterrolebinding viewer --clusterrole viewer --user ann");

    let usage = |address: &str, flags: &str| {
        let mut command = gpuctl(&format!("usage -o json {flags}"));
        command.env("KUBECONFIG", plane.kubeconfig());
        Ran::new(command.env("GPUCTL_PROMETHEUS", address))
    };
    let as_ann = |address| usage(address, "--as ann");
    let succeeds = |ran: Ran| (ran.code == Some(0)).then(|| ran.json(0));
    eventually("the role", async || succeeds(as_ann(""))).await;
    let refused = as_ann("default/prometheus:9090");
    assert_eq!(refused.code, Some(1));
    assert!(refused.stderr.contains("services/proxy"), "{refused:?}");

    kubectl(
        "create role prometheus --verb get --resource services/proxy --resource-name prometheus:9090",
    );
    kubectl("create rolebinding prometheus --role prometheus --user ann");
    let report: Value = eventually("the right", async || {
        let ran = as_ann("default/prometheus:9090");
        println!("{ran:?}");
        succeeds(ran)
    })
    .await;
    assert_eq!(rows(&report, "name used busy idle"), ["a 1 0.01 1.0"]);
    assert_eq!(report["idleWorkloads"][0]["name"], "jobset/tune");
    usage("default/down:web", "").fails_with(&["default/down:web", "check --prometheus"]);
    usage("default/typo:9090", "").fails_with(&["\"typo\" not found"]);

    let (url, heard) = serve("200 OK\r\n\r\n{\"data\": {\"result\": []}}");
    assert_eq!(rows(&as_ann(&url).json(0), "notMeasured"), ["1.0"]);
    let heard = heard.lock().unwrap();
    let headers = heard
        .iter()
        .filter(|it| !it.starts_with("GET /api/v1/query?"));
    let names = headers.map(|it| it.split(':').next().unwrap());
    let names = Vec::from_iter(names.filter(|it| *it != "user-agent"));
    assert_eq!(names, ["host"; 4]);
}

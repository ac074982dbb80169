//! The example, run as its users run it.

use std::time::Duration;

use reconcile_testkit::{ControlPlane, Kubelets, NodeBuilder, Run, eventually};

use super::*;

async fn output(arguments: Arguments) -> (String, Result<()>) {
    let mut out = Vec::new();
    let result = run(arguments, &mut out).await;
    (String::from_utf8(out).unwrap(), result)
}

async fn with_file(text: &str, kubeconfig: Option<PathBuf>) -> (String, Result<()>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    output(Arguments {
        files: vec![file.path().into()],
        kubeconfig,
        ..Arguments::default()
    })
    .await
}

fn job(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: gpucloud.dev/v1\nkind: GpuJob\nmetadata: {{name: {name}}}\nspec: {spec}\n"
    )
}

#[tokio::test(start_paused = true)]
async fn the_built_in_jobs_wait_start_run_and_finish() {
    let (text, result) = output(Arguments::default()).await;
    result.unwrap();
    let story: Vec<_> = text
        .lines()
        .filter(|line| line.contains(" finetune "))
        .collect();
    let at = |words| {
        story
            .iter()
            .position(|line| line.contains(words))
            .expect(&text)
    };
    assert!(
        [
            at("needs"),
            at("starting 5 workers on"),
            at("Running"),
            at("Succeeded")
        ]
        .is_sorted(),
        "{text}"
    );
    assert!(
        text.ends_with("3 succeeded, 0 failed, 1 still waiting.\n"),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_users_nodes_replace_ours_and_a_bad_job_stops_no_other() {
    let node = "apiVersion: v1\nkind: Node\nmetadata: {name: mine}\nstatus: {allocatable: {nvidia.com/gpu: 16}}\n";
    let jobs = [
        job("bad", "{image: i, gpu: 1}"),
        job("good, namespace: team", "{image: i, gpus: 16}"),
    ];
    let (text, result) = with_file(&format!("{node}{}", jobs.concat()), None).await;
    assert!(
        text.contains("running 1 worker on mine") && !text.contains("h100-a"),
        "{text}"
    );
    assert_eq!(result.unwrap_err().to_string(), "1 of 2 jobs were refused");
    assert!(
        text.contains(":9: GpuJob bad: spec.gpu: unknown field"),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_volume_no_one_provisions_does_not_keep_it_running() {
    let storage = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: late}\n\
        provisioner: example.com/disk\nvolumeBindingMode: WaitForFirstConsumer\n---\n\
        apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n\
        spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n";
    let spec = "{image: i, template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}}";
    let (text, result) = with_file(&format!("{storage}{}", job("train", spec)), None).await;
    result.unwrap();
    assert!(
        text.ends_with("to get its volume\n\n0 succeeded, 0 failed, 1 still waiting.\n"),
        "{text}"
    );
}

#[tokio::test]
async fn with_a_kubeconfig_the_jobs_run_on_that_cluster() {
    let Some(plane) = ControlPlane::shared().await else {
        return;
    };
    NodeBuilder::new("real")
        .resource("nvidia.com/gpu", 1)
        .create(&plane.client())
        .await
        .unwrap();
    let _kubelets = Kubelets::start(plane.client(), |_| {
        Run::succeed_after(Duration::from_millis(200))
    })
    .await
    .unwrap();
    let (text, result) =
        with_file(&job("train", "{image: i}"), Some(plane.kubeconfig().into())).await;
    result.unwrap();
    assert!(
        text.ends_with("1 succeeded, 0 failed, 0 still waiting.\n"),
        "{text}"
    );
    let stored = kube::Api::<GpuJob>::default_namespaced(plane.client())
        .get("train")
        .await
        .unwrap();
    assert_eq!(stored.status.unwrap().phase, gpu_types::Phase::Succeeded);
}

/// What the dashboard at this link answers.
async fn ask(link: &str, path: &str) -> serde_json::Value {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (host, token) = link["http://".len()..].split_once("/?token=").unwrap();
    let mut socket = tokio::net::TcpStream::connect(host).await.unwrap();
    let request = format!("GET /{token}/{path} HTTP/1.0\r\nhost: {host}\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_dashboard_has_a_busy_cluster_with_logs_and_a_past() {
    let printed = tempfile::NamedTempFile::new().unwrap();
    let look = async {
        let printed_link = async || {
            let text = std::fs::read_to_string(printed.path()).unwrap();
            Some(text.lines().find(|it| it.contains("token="))?.to_owned())
        };
        let link = &eventually("the link", printed_link).await;
        let measured = async || {
            let rows = ask(link, "changes?since=0").await;
            let nodes = rows["changes"]
                .as_array()?
                .iter()
                .map(|it| &it[2]["holdings"][0]);
            nodes
                .into_iter()
                .find(|it| it["busy"].as_f64() > Some(0.5))
                .cloned()
        };
        let holding = eventually("a busy card", measured).await;
        let (namespace, pod) = (
            holding["namespace"].as_str().unwrap(),
            holding["pod"].as_str().unwrap(),
        );
        let path = format!("log?namespace={namespace}&pod={pod}");
        let has_log = async || ask(link, &path).await["text"].as_str()?.find("loss");
        eventually("a log", has_log).await;
        let report = ask(link, "report?since=30d&by=queue&realUse=true").await;
        assert_eq!(
            report["daily"].as_array().unwrap().len(),
            30 * 6,
            "{report}"
        );
        let total = &report["report"]["total"];
        assert!(total["busyPercent"].as_f64() > Some(50.0), "{total}");
        assert!(
            report["report"]["total"]["cost"].as_f64() > Some(0.0),
            "{report}"
        );
    };
    let mut out = printed.as_file();
    tokio::select! {
        ended = busy::run(&["--port=0", "--no-open"], &mut out) => panic!("{ended:?}"),
        () = look => {}
    }
}

//! Times the dashboard in a real browser, on a cluster of 5,000 nodes and 50,000 jobs that keeps changing.
//!
//! `cargo bench -p gpuctl --bench dashboard` prints the table of docs/benchmarks.md. It needs chromedriver.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/live/dashboard/browser.rs"]
mod browser;

use std::time::{Duration, Instant, SystemTime};

use gpu_types::names;
use reconcile_testkit::{ApiServer, NodeBuilder, install_crd};
use serde_json::{Value, json};

use self::browser::Browser;

const NODES: usize = 5000;
const NODES_A_RACK: usize = 16;
const JOBS: usize = 50_000;
/// The first jobs run, with four cards each, and the next wait. The rest have finished, and keep their pods.
const RUNNING: usize = 9000;
const WAITING: usize = 16_000;
const TEAMS: usize = 50;
const CHANGES_A_SECOND: u32 = 100;
const RUNS: usize = 9;

/// Waits until a condition holds in the page, and then for the frame that shows it. Gives the Unix time in ms.
const PAINTED: &str = "window.painted = (holds) => new Promise((done) => {
    const look = () => requestAnimationFrame(() => setTimeout(() => (holds() ? done(Date.now()) : look())));
    look();
});
window.text = (selector) => document.querySelector(selector)?.textContent ?? '';";

const HAS_MAP: &str = "text('.figures').includes('36,000') && text('.figures').includes('16,000') && document.querySelector('canvas').width > 300";
const HAS_LIST: &str = "text('#count') === '50,000 workloads' && text('[role=gridcell]')";

fn node(number: usize, is_cordoned: bool) -> Value {
    let node = NodeBuilder::new(&format!("node-{number}"))
        .resource("nvidia.com/gpu", 8)
        .label("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3")
        .label("rack", &format!("rack-{}", number / NODES_A_RACK));
    let mut node = json!(node.build());
    node["spec"]["unschedulable"] = is_cordoned.into();
    node
}

fn job(number: usize, message: &str) -> Value {
    let (team, waits) = (team(number), (RUNNING..RUNNING + WAITING).contains(&number));
    let phase = if waits { "Pending" } else { phase(number) };
    let admitted = json!({"type": "Admitted", "status": if waits { "False" } else { "True" }, "reason": "NotEnoughGpus",
        "message": message, "lastTransitionTime": "2027-01-01T00:00:00Z"});
    let user = json!({names::submitter_key("GpuJob"): format!("user-{}", number % 400)});
    json!({
        "apiVersion": "gpucloud.dev/v1", "kind": "GpuJob",
        "metadata": {"name": format!("train-{number}"), "namespace": team, "annotations": user},
        "spec": {"image": "train:1", "command": ["torchrun", "train.py"], "gpus": 4, "timeLimit": "8h"},
        "status": {"phase": phase, "queue": team, "message": message, "conditions": [admitted]},
    })
}

fn team(job: usize) -> String {
    format!("team-{}", job / 24 % TEAMS)
}

fn phase(job: usize) -> &'static str {
    if job < RUNNING {
        "Running"
    } else {
        "Succeeded"
    }
}

fn pod(job: usize) -> Value {
    let name = format!("train-{job}");
    let owner = json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "name": name, "uid": name, "controller": true});
    let cards = json!({"nvidia.com/gpu": "4"});
    let container = json!({"name": "worker", "image": "train:1", "resources": {"requests": cards, "limits": cards}});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": format!("{name}-0"), "namespace": team(job), "ownerReferences": [owner]},
        "spec": {"schedulerName": names::SCHEDULER, "nodeName": format!("node-{}", job / 2 % NODES), "containers": [container]},
        "status": {"phase": phase(job)},
    })
}

async fn cluster() -> ApiServer {
    let server = ApiServer::new();
    server.set_garbage_collection(false);
    for crd in gpu_types::crds() {
        install_crd(&server.client(), &crd).await.unwrap();
    }
    let ours = |kind, name: &str, spec| json!({"apiVersion": "gpucloud.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let levels = json!({"levels": [{"name": "rack", "label": "rack"}]});
    server.store_raw("gputopologies", ours("GpuTopology", "default", levels));
    for team in (0..TEAMS).map(|it| format!("team-{it}")) {
        server.store_raw(
            "gpuqueues",
            ours("GpuQueue", &team, json!({"guarantee": {"gpu": "800"}})),
        );
    }
    (0..NODES).for_each(|it| server.store_raw("nodes", node(it, false)));
    for number in 0..JOBS {
        server.store_raw(
            "gpujobs",
            job(
                number,
                "needs 1 node with 4 free GPUs; the cluster has none",
            ),
        );
        if !(RUNNING..RUNNING + WAITING).contains(&number) {
            server.store_raw("pods", pod(number));
        }
    }
    server
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1e3
}

fn row(what: &str, times: impl IntoIterator<Item = f64>) {
    let mut times = Vec::from_iter(times);
    times.sort_by(f64::total_cmp);
    let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
    println!("| {what} | {median:.0} ms | {worst:.0} ms |");
}

/// The milliseconds from `act` to the frame in which `condition` holds.
fn until_shown(browser: &Browser, condition: &str, act: impl FnOnce()) -> f64 {
    assert_eq!(browser.run(&format!("return Boolean({condition})")), false);
    browser.run(&format!("window.shown = painted(() => {condition})"));
    let start = now();
    act();
    browser.run("return shown").as_f64().unwrap() - start
}

/// The milliseconds from the start of the navigation to the frame with a view's data.
fn first_paint(browser: &Browser, link: &str, view: &str) -> f64 {
    browser.open("about:blank");
    browser.open(&format!("{link}#/{view}"));
    let time = browser.run("return first.then((time) => time - performance.timeOrigin)");
    time.as_f64().unwrap()
}

/// The milliseconds between frames while an element scrolls down and up.
fn frames(browser: &Browser, selector: &str) -> Vec<f64> {
    let script = format!(
        "const [box, gaps, frame] = [document.querySelector('{selector}'), [], () => new Promise(requestAnimationFrame)];
        return (async () => {{
            for (let [at, last] = [0, await frame()]; at < 240; at++) {{
                box.scrollTop += at < 120 ? 30 : -30;
                gaps.push(-last + (last = await frame()));
            }}
            return gaps;
        }})()"
    );
    serde_json::from_value(browser.run(&script)).unwrap()
}

fn main() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (server, _entered) = (runtime.block_on(cluster()), runtime.enter());
    let browser = Browser::start().expect("install chromedriver");
    let first = format!(
        "{PAINTED} window.first = painted(() => location.hash === '#/cluster' ? {HAS_MAP} : {HAS_LIST})"
    );
    browser.devtools(
        "Page.addScriptToEvaluateOnNewDocument",
        json!({"source": first}),
    );

    let started = Instant::now();
    let dashboard =
        gpuctl::Dashboard::new(server.client(), "bench", &["--port=0", "--no-open"]).unwrap();
    let link = dashboard.link();
    std::thread::spawn(|| dashboard.serve(std::future::pending()).unwrap());
    first_paint(&browser, &link, "cluster");
    let cold = started.elapsed();
    browser.until_text("#connection", "Live");
    println!("From the start of the command to the whole map: {cold:.1?}\n");

    let busy = server.clone();
    std::thread::spawn(move || {
        for round in 0.. {
            let waiting = RUNNING + 1 + round % (WAITING - 1);
            busy.store_raw(
                "gpujobs",
                job(waiting, &format!("is behind {round} others")),
            );
            std::thread::sleep(Duration::from_secs(1) / CHANGES_A_SECOND);
        }
    });
    let pause = || std::thread::sleep(Duration::from_millis(fastrand::u64(300..600)));

    println!("| | Median | Worst |\n|---|---|---|");
    row(
        "First paint of the map",
        (0..RUNS).map(|_| first_paint(&browser, &link, "cluster")),
    );
    let cordon = |run: usize| {
        pause();
        let condition = format!("text('.figures').includes('{} of 5,000 nodes')", run + 1);
        until_shown(&browser, &condition, || {
            server.store_raw("nodes", node(NODES - 1 - run, true))
        })
    };
    row("A node's change on the map", (0..RUNS).map(cordon));
    browser.open(&format!("{link}#/cluster?size=medium"));
    pause();
    row("A frame while the map scrolls", frames(&browser, ".map"));

    row(
        "First paint of the workloads",
        (0..RUNS).map(|_| first_paint(&browser, &link, "workloads")),
    );
    let shown = browser.text("[role=gridcell]");
    let shown = shown.trim_start_matches("train-").parse().unwrap();
    let change = |run: usize| {
        pause();
        let message = format!("change {run}");
        let condition = format!("text('[role=rowgroup]').includes('{message}')");
        until_shown(&browser, &condition, || {
            server.store_raw("gpujobs", job(shown, &message))
        })
    };
    row("A job's change in the list", (0..RUNS).map(change));
    row("A frame while the list scrolls", frames(&browser, ".table"));
    let search = |run: usize| {
        pause();
        let name = format!("train-{}", JOBS - 1 - run);
        let condition = format!("text('[role=gridcell]') === '{name}'");
        let typed = format!(
            "const box = document.querySelector('input'); box.value = '{name}'; box.dispatchEvent(new Event('input'))"
        );
        until_shown(&browser, &condition, || _ = browser.run(&typed))
    };
    row("A search", (0..RUNS).map(search));
}

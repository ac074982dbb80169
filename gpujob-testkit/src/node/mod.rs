//! A cluster whose one node is a real kubelet, and the namespaces that it runs in.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use reconcile_testkit::{ControlPlane, ControlPlaneBuilder, eventually};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

/// The node's one image, which has only busybox.
pub const IMAGE: &str = "example.test/busybox:1";
/// Names a conda environment with PyTorch, JAX, Ray, Open MPI and OpenSSH.
pub const FRAMEWORKS: &str = "GPUJOB_TEST_FRAMEWORKS";
/// Names a folder with other projects' programs.
pub const OUTSIDE: &str = "GPUJOB_TEST_PROGRAMS";
/// Name the folders with an earlier release's programs and its chart.
pub const EARLIER: [&str; 2] = ["GPUJOB_UPGRADE_FROM", "GPUJOB_UPGRADE_CHART"];
/// A script that stands in for `docker` beside the node.
pub const DOCKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/node/docker.sh");

const INSIDE: &str = "GPUJOB_TEST_ISOLATED";
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/node");
const PROGRAMS: &str = "unshare ip containerd ctr runc busybox buildah coredns kubelet \
                        etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm";
const PLUGINS: [&str; 3] = ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];

/// Prints the ends of the node's logs if the test fails, since they go with its mounts.
pub struct Logs;

impl Drop for Logs {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = Command::new("sh")
                .args(["-c", "tail -n40 /var/log/*.log"])
                .status();
        }
    }
}

/// Called by a test as the harness started it, this runs the test again in namespaces of its own, fails if
/// that does, and returns `None`. In there it returns a control plane with these feature gates on, once its
/// node `real` is ready.
pub async fn start(gates: &[&str]) -> Option<(ControlPlane, Logs)> {
    start_with(ControlPlane::builder().controller_manager(&[]), gates).await
}

/// As [`start`], with all that an operator needs to run in a pod there: kube-scheduler, service accounts,
/// and ways from pods to the API server and from that to webhooks. It needs a runtime with worker threads.
pub async fn start_for_operators() -> Option<(ControlPlane, Logs)> {
    let plane = ControlPlane::builder()
        .api_server_flag("--disable-admission-plugins=TaintNodesByCondition")
        .api_server_flag("--enable-aggregator-routing=true")
        .controller_manager(&["--root-ca-file=apiserver.crt"])
        .scheduler(&[]);
    let (plane, logs) = start_with(plane, &[]).await?;
    // There is no kube-proxy, so the address of the Service `kubernetes` is served here.
    let address = ["address", "add", "10.96.0.1/32", "dev", "pods"];
    assert!(Command::new("ip").args(address).status().unwrap().success());
    let service = TcpListener::bind("10.96.0.1:443").await.unwrap();
    let server = plane.config().cluster_url.authority().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = service.accept().await {
            let mut server = TcpStream::connect(&server).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut pod, &mut server).await });
        }
    });
    Some((plane, logs))
}

async fn start_with(plane: ControlPlaneBuilder, gates: &[&str]) -> Option<(ControlPlane, Logs)> {
    if ControlPlane::is_switched_off() {
        return None;
    } else if env::var_os(INSIDE).is_none() {
        run_isolated();
        return None;
    }
    let logs = Logs;
    let gates = Vec::from_iter(gates.iter().map(|it| format!("{it}=true"))).join(",");
    let plane = plane
        .api_server_flag(format!("--feature-gates={gates}"))
        .api_server_flag("--kubelet-preferred-address-types=InternalIP");
    let plane = plane.start().await.unwrap();
    let mut node = Command::new("bash");
    node.arg(format!("{HERE}/node.sh")).arg(plane.kubeconfig());
    let started = node.args([plugins().unwrap(), &gates]).status().unwrap();
    assert!(started.success());
    until_kubectl_succeeds(&plane, "wait node/real --for=condition=Ready --timeout=10s").await;
    Some((plane, logs))
}

/// Gives the node two GPUs that no plugin stands behind.
pub async fn add_gpus(plane: &ControlPlane) {
    let gpus = r#"{"status":{"capacity":{"nvidia.com/gpu":"2"}}}"#;
    until_kubectl_succeeds(
        plane,
        &format!("patch node real --subresource=status -p {gpus}"),
    )
    .await;
    // The kubelet derives this from the capacity, and admits pods by what it has derived.
    let allocatable = r"--for=jsonpath={.status.allocatable.nvidia\.com/gpu}=2";
    until_kubectl_succeeds(
        plane,
        &format!("wait node/real {allocatable} --timeout=10s"),
    )
    .await;
}

async fn until_kubectl_succeeds(plane: &ControlPlane, arguments: &str) {
    let run = || plane.kubectl().args(arguments.split(' ')).output().unwrap();
    eventually(arguments, async || run().status.success().then_some(())).await;
}

/// Signals a pod's first container behind the kubelet's back.
pub fn signal(pod: &serde_json::Value, signal: &str) {
    let id = &pod["status"]["containerStatuses"][0]["containerID"];
    let id = id.as_str().unwrap().trim_start_matches("containerd://");
    let kill = [
        "--namespace=k8s.io",
        "tasks",
        "kill",
        "--signal",
        signal,
        id,
    ];
    assert!(Command::new("ctr").args(kill).status().unwrap().success());
}

fn plugins() -> Option<&'static str> {
    let has_bridge = |folder: &&str| Path::new(folder).join("bridge").is_file();
    PLUGINS.into_iter().find(has_bridge)
}

fn run_isolated() {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = match isolator() {
        Ok(command) => command,
        Err(lack) => {
            let in_ci = env::var("CI").is_ok_and(|ci| ci == "true");
            assert!(!in_ci, "{test} needs a real kubelet: {lack}");
            let _ = io::stderr().write_all(format!("\nleft out: {test}: {lack}\n").as_bytes());
            return;
        }
    };
    command.arg(env::current_exe().unwrap());
    command.args(["--exact", &test, "--include-ignored", "--nocapture"]);
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    println!("{stdout}{stderr}");
    assert!(output.status.success() && stdout.contains(" 1 passed"));
}

/// A command that runs its arguments in the namespaces, or what this machine lacks for that.
fn isolator() -> Result<Command, String> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").filter(|assets| !assets.is_empty());
    let mut path = Vec::from_iter(assets.map(PathBuf::from));
    path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    path.extend(["/usr/sbin", "/sbin"].map(PathBuf::from));
    let is_missing = |program: &&str| !path.iter().any(|folder| folder.join(program).is_file());
    let mut missing: Vec<_> = PROGRAMS.split(' ').filter(is_missing).collect();
    missing.extend(plugins().is_none().then_some("the CNI plugins"));
    if !missing.is_empty() {
        return Err(format!("found no {}", missing.join(", ")));
    }

    let mut settings = vec![
        format!("PATH={}", env::join_paths(path).unwrap().display()),
        format!("{INSIDE}=1"),
    ];
    for name in [FRAMEWORKS, OUTSIDE].into_iter().chain(EARLIER) {
        settings.extend(env::var(name).map(|value| format!("{name}={value}")));
    }
    // With no other variable, no proxy or kubeconfig of the user's gets in.
    let through = |launcher: &[&str]| {
        let mut command = Command::new(launcher[0]);
        command.args(&launcher[1..]).arg("-i").args(&settings);
        command.args(["bash", &format!("{HERE}/isolate.sh")]);
        command
    };
    let works = |launcher: &&[&str]| {
        let tried = through(launcher).arg("true").output();
        tried.is_ok_and(|output| output.status.success())
    };
    let launchers: [&[&str]; 2] = [&["env"], &["sudo", "--non-interactive", "env"]];
    let launcher = launchers.into_iter().find(works);
    launcher
        .map(through)
        .ok_or_else(|| "only root, or sudo without a password, can make its namespaces".into())
}

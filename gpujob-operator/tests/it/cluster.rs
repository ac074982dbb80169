//! The real control plane as a user has it: through kubectl, with operators as processes.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use gpujob_testkit::chart;
use reconcile_testkit::{ControlPlane, Kubelets, NodeBuilder, Run, eventually, fresh_namespace};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::{Mutex, MutexGuard};

/// An operator serves the whole cluster, so tests take turns. It holds the last one's namespace.
static TURN: Mutex<Option<String>> = Mutex::const_new(None);

pub struct Cluster {
    plane: Plane,
    pub namespace: String,
    /// For the operator's own service account.
    kubeconfig: NamedTempFile,
    pub kubelets: Kubelets,
    _turn: Option<MutexGuard<'static, Option<String>>>,
}

enum Plane {
    Shared(&'static ControlPlane),
    Own(Box<ControlPlane>),
}

impl std::ops::Deref for Plane {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        match self {
            Self::Shared(plane) => plane,
            Self::Own(plane) => plane,
        }
    }
}

/// Killed with SIGKILL when it is dropped.
pub struct Operator(pub Child);

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn program() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpujob-operator"));
    command
        .env("KUBECONFIG", "/dev/null")
        .env_remove("KUBERNETES_SERVICE_HOST");
    command
}

/// The gpuctl beside the operator's program. Only a run that tests the whole workspace is sure to have built it.
pub fn gpuctl() -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_BIN_EXE_gpujob-operator")).with_file_name("gpuctl");
    if !path.exists() {
        assert_ne!(
            std::env::var("CI").as_deref(),
            Ok("true"),
            "gpuctl is not built"
        );
        let line =
            b"\nleft out: the operator's tests with gpuctl: run `cargo build -p gpuctl` first\n";
        std::io::stderr().write_all(line).unwrap();
    }
    path.exists().then_some(path)
}

impl Cluster {
    /// With the definitions installed, one node of eight GPUs, and no job.
    pub async fn new() -> Option<Self> {
        let mut turn = TURN.lock().await;
        let plane = ControlPlane::shared().await?;
        let namespace = fresh_namespace(&plane.client()).await.unwrap();
        let previous = turn.replace(namespace.clone());
        let mut cluster = Self::on(Plane::Shared(plane), namespace, true).await;
        cluster._turn = Some(turn);
        if let Some(previous) = previous {
            cluster
                .kubectl(&format!(
                    "delete gpujobs,pods --all --force --wait=false --namespace {previous}"
                ))
                .await;
            gpujob_operator::release_pods(&plane.client())
                .await
                .unwrap();
            cluster
                .kubectl("delete lease gpujob-operator --ignore-not-found --namespace kube-system")
                .await;
        } else {
            cluster.install().await;
            NodeBuilder::new("a")
                .resource("nvidia.com/gpu", 8)
                .create(&plane.client())
                .await
                .unwrap();
        }

        Some(cluster)
    }

    /// With the definitions installed and no node, on a control plane that no other test uses. Its
    /// namespace is left to a real kubelet unless it is `simulated`.
    pub async fn of_its_own(plane: ControlPlane, simulated: bool) -> Self {
        let namespace = fresh_namespace(&plane.client()).await.unwrap();
        let cluster = Self::on(Plane::Own(Box::new(plane)), namespace, simulated).await;
        cluster.install().await;
        cluster
    }

    async fn on(plane: Plane, namespace: String, simulated: bool) -> Self {
        let served = if simulated { &namespace } else { "kube-public" };
        let kubelets = Kubelets::start_in(plane.client(), served, |_| Run::forever())
            .await
            .unwrap();
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(plane.kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"]["as"] = json!(chart::OPERATOR);
        let kubeconfig = NamedTempFile::new().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self {
            plane,
            kubeconfig,
            namespace,
            kubelets,
            _turn: None,
        }
    }

    async fn install(&self) {
        chart::install(&self.plane);
        let crds = program().arg("crds").output().unwrap();
        self.apply(&String::from_utf8(crds.stdout).unwrap())
            .await
            .unwrap();
        for crd in gpu_types::crds() {
            // It exists, so this only waits until it is served.
            reconcile_testkit::install_crd(&self.plane.client(), &crd)
                .await
                .unwrap();
        }
    }

    /// Starts a replica, with a lease that is quick to take over.
    pub fn operator(&self, flags: &[&str]) -> Operator {
        self.operator_with_lease("8s", flags)
    }

    /// Their watches know no more of a restore than any others.
    pub async fn restart_kubelets(&mut self) {
        let kubelets = Kubelets::start_in(self.client(), &self.namespace, |_| Run::forever());
        self.kubelets = kubelets.await.unwrap();
    }

    pub fn operator_with_lease(&self, duration: &str, flags: &[&str]) -> Operator {
        let mut command = program();
        command.env("KUBECONFIG", self.kubeconfig.path()).env(
            "RUST_LOG",
            std::env::var("RUST_LOG").unwrap_or("error".into()),
        );
        command.args(["--lease-duration", duration]).args(flags);
        Operator(command.spawn().unwrap())
    }

    /// Standard output, or standard error if it failed. The kubelets run meanwhile.
    async fn run(&self, arguments: &str, input: &str) -> Result<String, String> {
        let mut command = self.plane.kubectl();
        command
            .args(["--namespace", &self.namespace])
            .args(arguments.split(' '));
        let input = input.to_owned();
        let run = move || {
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()?;
            child.stdin.take().unwrap().write_all(input.as_bytes())?;
            child.wait_with_output()
        };
        let output = tokio::task::spawn_blocking(run).await.unwrap().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text(output.stderr))
        }
    }

    pub async fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(arguments)
            .await
            .unwrap_or_else(|error| panic!("kubectl {arguments}: {error}"))
    }

    pub async fn try_kubectl(&self, arguments: &str) -> Result<String, String> {
        self.run(arguments, "").await
    }

    pub async fn apply(&self, manifests: &str) -> Result<String, String> {
        self.run("apply -f -", manifests).await
    }

    pub async fn submit(&self, name: &str, spec: &str) -> Result<String, String> {
        self.apply(&job(name, spec)).await
    }

    pub async fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json")).await).unwrap()
    }

    pub async fn until_phase(&self, job: &str, phase: &str) {
        self.kubectl(&format!(
            "wait gj/{job} --for=jsonpath={{.status.phase}}={phase} --timeout=120s"
        ))
        .await;
    }

    pub async fn pods(&self, job: &str) -> Vec<Value> {
        self.get(&format!("pods -l gpucloud.dev/job={job}")).await["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub async fn until_pods(&self, job: &str, count: usize) -> Vec<Value> {
        eventually("the pods", async || {
            Some(self.pods(job).await).filter(|pods| pods.len() == count)
        })
        .await
    }

    /// Waits for the job to run, and lets all its workers succeed.
    pub async fn finish(&self, job: &str) {
        self.until_phase(job, "Running").await;
        for pod in self.pods(job).await {
            self.kubelets
                .exit(
                    &self.namespace,
                    pod["metadata"]["name"].as_str().unwrap(),
                    0,
                )
                .await
                .unwrap();
        }
        self.kubectl(&format!(
            "wait gj/{job} --for=condition=Complete --timeout=120s"
        ))
        .await;
    }

    /// With no namespace chosen.
    pub fn bare_kubectl(&self) -> Command {
        self.plane.kubectl()
    }

    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    pub fn client(&self) -> kube::Client {
        self.plane.client()
    }
}

pub fn job(name: &str, spec: &str) -> String {
    format!("apiVersion: gpucloud.dev/v1\nkind: GpuJob\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

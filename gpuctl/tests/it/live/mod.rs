//! The commands that talk to a cluster, against the real API server and the real operator.

#[cfg(unix)]
mod dashboard;
mod doctor;
mod frameworks;
mod guarantees;
mod health;
mod jobs;
mod kubelet;
mod logs;
mod offline;
#[cfg(unix)]
mod real_use;
mod report;
mod submit;
mod verbs;
mod views;
mod why;
mod workloads;

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use gpujob_testkit::chart;
use k8s_openapi::api::core::v1::Pod;
use reconcile_core::{Election, Manager};
use reconcile_testkit::{
    ControlPlane, Kubelets, NodeBuilder, Run, eventually, fresh_namespace, install_crd,
};
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard, OnceCell};
use tokio::task::JoinHandle;

use crate::{Ran, gpuctl};

/// An operator serves the whole cluster, so tests run one at a time. The lock holds the last one's
/// namespace.
static ONE_AT_A_TIME: Mutex<Option<String>> = Mutex::const_new(None);
/// A control plane apart from the shared one, whose tests count on having no operator.
static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();

/// Calls block, so a test needs a runtime with a thread for the operator and the kubelets.
struct Site {
    plane: &'static ControlPlane,
    namespace: String,
    /// Simulated ones, unless the node is real.
    kubelets: Option<Kubelets>,
    operator: Option<JoinHandle<()>>,
    lock: MutexGuard<'static, Option<String>>,
}

impl Drop for Site {
    fn drop(&mut self) {
        self.operator.iter().for_each(JoinHandle::abort);
    }
}

impl Site {
    /// A fresh namespace of a control plane that has the chart.
    async fn on(plane: &'static ControlPlane, lock: MutexGuard<'static, Option<String>>) -> Self {
        for crd in gpu_types::crds() {
            install_crd(&plane.client(), &crd).await.unwrap();
        }
        Self {
            plane,
            namespace: fresh_namespace(&plane.client()).await.unwrap(),
            kubelets: None,
            operator: None,
            lock,
        }
    }

    fn kubelets(&self) -> &Kubelets {
        self.kubelets.as_ref().unwrap()
    }

    /// With the chart, and no operator, node, job or queue. The images `succeeds` and `fails` do so.
    async fn empty() -> Option<Self> {
        let lock = ONE_AT_A_TIME.lock().await;
        let start = async || {
            ControlPlane::builder()
                .start_for_test()
                .await
                .inspect(chart::install)
                .ok_or(())
        };
        let plane = PLANE.get_or_try_init(start).await.ok()?;
        let mut site = Self::on(plane, lock).await;
        let previous = site.lock.replace(site.namespace.clone());
        let script = |pod: &Pod| match pod.spec.as_ref().unwrap().containers[0].image.as_deref() {
            Some("succeeds") => Run::succeed_after(Duration::from_millis(200)),
            Some("fails") => Run::exit_after(Duration::from_millis(200), 7),
            _ => Run::forever(),
        };
        let kubelets = Kubelets::start_in(plane.client(), &site.namespace, script);
        site.kubelets = Some(kubelets.await.unwrap());
        if let Some(previous) = previous {
            site.kubectl(&format!(
                "delete gpujobs,pods --all --force --wait=false -n {previous}"
            ));
            gpujob_operator::release_pods(&plane.client())
                .await
                .unwrap();
            site.kubectl("delete gpuqueues,gputopologies,nodes --all --wait=false");
            site.kubectl("delete lease gpujob-operator --ignore-not-found -n kube-system");
        }
        Some(site)
    }

    /// With the operator, and the node `a` of eight H100s.
    async fn new() -> Option<Self> {
        let mut site = Self::empty().await?;
        site.add(h100("a")).await;
        site.start_operator().await;
        Some(site)
    }

    /// Returns once it leads, since jobs that it finds at its start may lose their order.
    async fn start_operator(&mut self) {
        let mut manager = Manager::new(gpujob_operator::NAME, chart::operator_client(self.plane));
        let patient = Duration::from_secs(120);
        let election = Election::new(gpujob_operator::LEASE_NAMESPACE, gpujob_operator::NAME);
        manager.elect(election.timing(patient, patient / 2, Duration::from_secs(2)));
        gpujob_operator::install(&mut manager, Default::default());
        let monitor = manager.monitor();
        let run = async { manager.run_until(std::future::pending()).await.unwrap() };
        self.operator = Some(tokio::spawn(run));
        let leads = async || monitor.readiness().ok().filter(|()| monitor.is_leader());
        eventually("the operator to lead", leads).await;
    }

    async fn add(&self, node: NodeBuilder) {
        node.create(&self.plane.client()).await.unwrap();
    }

    /// gpuctl, with a context whose namespace is this test's.
    fn command(&self, arguments: &str) -> Command {
        let mut config: Value =
            serde_json::from_slice(&fs::read(self.plane.kubeconfig()).unwrap()).unwrap();
        config["contexts"][0]["context"]["namespace"] = self.namespace.clone().into();
        let path = self.plane.kubeconfig().with_file_name(&self.namespace);
        if !path.exists() {
            fs::write(&path, config.to_string()).unwrap();
        }
        let mut command = gpuctl(arguments);
        command.env("KUBECONFIG", path);
        command
    }

    fn run(&self, arguments: &str) -> Ran {
        Ran::new(&mut self.command(arguments))
    }

    /// What gpuctl prints, which must succeed.
    #[track_caller]
    fn says(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stdout
    }

    #[track_caller]
    fn kubectl(&self, arguments: &str) -> String {
        self.kubectl_with(arguments, "")
    }

    #[track_caller]
    fn apply(&self, manifests: &str) {
        self.kubectl_with("apply -f -", &format!("---\n{manifests}"));
    }

    #[track_caller]
    fn kubectl_with(&self, arguments: &str, input: &str) -> String {
        let mut kubectl = self.plane.kubectl();
        kubectl
            .args(["-n", &self.namespace])
            .args(arguments.split(' '));
        let ran = fed(kubectl, input);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stdout
    }

    fn queue(&self, name: &str, spec: &str) {
        self.apply(&format!("{{apiVersion: gpucloud.dev/v1, kind: GpuQueue, metadata: {{name: {name}}}, spec: {spec}}}"));
    }

    /// Gives the user `member` the chart's user role in this namespace.
    async fn admit_member(&self) {
        self.kubectl("create rolebinding member --clusterrole gpujob-user --user member");
        eventually("the role", async || {
            (self.run("list --as member").code == Some(0)).then_some(())
        })
        .await;
    }

    /// Submits a job, and waits until its `condition` holds.
    fn submit(&self, name: &str, flags: &str, condition: &str) {
        self.says(&format!("submit {name} --image i {flags}"));
        self.until(name, condition);
    }

    fn until(&self, job: &str, condition: &str) {
        self.kubectl(&format!(
            "wait gj/{job} --for=condition={condition} --timeout=120s"
        ));
    }
}

fn h100(name: &str) -> NodeBuilder {
    let node = NodeBuilder::new(name).cpu(64).resource("nvidia.com/gpu", 8);
    node.label("nvidia.com/gpu.product", "H100")
}

fn fed(mut command: Command, input: &str) -> Ran {
    let command = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    child.wait_with_output().unwrap().into()
}

/// A table's lines, with one space between cells.
fn rows(table: &str) -> Vec<String> {
    let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    table.lines().map(squeeze).collect()
}

//! A real etcd and kube-apiserver on loopback: the handle, its options, and sharing one among tests.

mod launch;
mod process;
mod webhook_service;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use kube::{Client, Config};
use parking_lot::Mutex;

use self::launch::Cluster;
pub use self::webhook_service::WebhookService;
use crate::Error;

/// A real etcd and kube-apiserver, on loopback and in a temporary folder.
///
/// The programs, and kubectl, are found in `KUBEBUILDER_ASSETS` or on `PATH`. They end and the folder
/// goes when this is dropped or when the process ends, even by SIGKILL. Use it on real time: a paused
/// clock leaps ahead whenever a task waits for the network.
///
/// ```no_run
/// use reconcile_testkit::{ControlPlane, fresh_namespace};
///
/// # async fn a_test() {
/// let Some(plane) = ControlPlane::shared().await else { return };
/// let namespace = fresh_namespace(&plane.client()).await.unwrap();
/// let listed = plane.kubectl().args(["get", "pods", "-n", &namespace]).status().unwrap();
/// assert!(listed.success());
/// # }
/// ```
pub struct ControlPlane {
    cluster: Arc<Mutex<Cluster>>,
    config: Config,
    kubeconfig: PathBuf,
    kubectl: PathBuf,
    kubectl_cache: PathBuf,
    etcd_url: String,
}

/// The options of a [`ControlPlane`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ControlPlaneBuilder {
    api_server_flags: Vec<String>,
    /// Programs that run beside the API server, with their extra flags.
    companions: BTreeMap<&'static str, Vec<String>>,
}

impl ControlPlane {
    /// Options for a control plane of one's own.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    /// The one control plane that all tests in this process share, started by the first to ask.
    ///
    /// # Panics
    /// As [`ControlPlaneBuilder::start_for_test`] does, which also tells when this is `None`.
    pub async fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Result<ControlPlane, Error>> = OnceLock::new();
        let test = (!Self::is_switched_off()).then(current_test)?;
        let started = off_runtime(|| SHARED.get_or_init(|| Self::launch(&Self::builder()))).await;
        started
            .as_ref()
            .map_err(|error| leave_out(&test, error))
            .ok()
    }

    /// Whether `TESTKIT_CONTROL_PLANE=off` asks for a quick run. [`shared`](Self::shared) and
    /// [`start_for_test`](ControlPlaneBuilder::start_for_test) then return `None` and print nothing.
    pub fn is_switched_off() -> bool {
        std::env::var("TESTKIT_CONTROL_PLANE").is_ok_and(|it| it == "off")
    }

    fn launch(options: &ControlPlaneBuilder) -> Result<Self, Error> {
        let (cluster, config) = Cluster::start(options)?;
        Ok(Self {
            config,
            kubeconfig: cluster.kubeconfig(),
            kubectl: process::find("kubectl")?,
            kubectl_cache: cluster.file("kubectl-cache"),
            etcd_url: cluster.etcd_url(),
            cluster: Arc::new(Mutex::new(cluster)),
        })
    }

    /// A new client with every permission. A client works only in the runtime that made it, so each
    /// test makes its own.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn client(&self) -> Client {
        Client::try_from(self.config())
            .expect("this configuration made the client that found the server ready")
    }

    /// What [`client`](Self::client) is made from, to change first: its namespace, its retries, or
    /// whom it impersonates.
    pub fn config(&self) -> Config {
        self.config.clone()
    }

    /// A kubeconfig file with every permission, for programs that the test starts.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// kubectl, set to use this control plane and to leave the user's own files alone.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(&self.kubectl);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", &self.kubectl_cache)
            .env("KUBERC", "off");
        command
    }

    /// Where etcd takes clients, for `etcdctl --endpoints`.
    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    /// The process id of `etcd`, `kube-apiserver`, `kube-scheduler` or `kube-controller-manager`, if
    /// it was started: to measure it, or to signal it.
    pub fn pid(&self, program: &str) -> Option<u32> {
        self.cluster
            .lock()
            .processes
            .iter()
            .find(|process| process.program == program)
            .map(|process| process.id())
    }

    /// Kills the API server, starts it again at the same address, and waits until it is ready.
    ///
    /// # Errors
    /// If it does not become ready.
    pub async fn restart_api_server(&self) -> Result<(), Error> {
        let cluster = self.cluster.clone();
        off_runtime(move || cluster.lock().start_api_server().map(drop)).await
    }

    /// Copies etcd's data, in place of any earlier copy. etcd and the API server are stopped meanwhile.
    ///
    /// # Errors
    /// If the data cannot be copied, or the API server does not become ready again.
    pub async fn back_up(&self) -> Result<(), Error> {
        self.copy_data(|data, backup| [data, backup]).await
    }

    /// Puts back the data of the last [`back_up`](Self::back_up), with its resource versions.
    ///
    /// # Errors
    /// As for that, and if there is no backup.
    pub async fn restore(&self) -> Result<(), Error> {
        self.copy_data(|data, backup| [backup, data]).await
    }

    async fn copy_data(
        &self,
        direction: fn(PathBuf, PathBuf) -> [PathBuf; 2],
    ) -> Result<(), Error> {
        let copy = move |data: &Path| {
            let [from, to] = direction(data.into(), data.with_extension("backup"));
            std::fs::metadata(&from)?;
            if to.exists() {
                std::fs::remove_dir_all(&to)?;
            }
            let status = Command::new("cp").arg("-Rp").args([from, to]).status()?;
            status
                .success()
                .then_some(())
                .ok_or_else(|| io::Error::other("cannot copy etcd's data"))
        };
        let cluster = self.cluster.clone();
        off_runtime(move || cluster.lock().with_etcd_stopped(copy)).await
    }
}

impl std::fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ControlPlane")
            .field("kubeconfig", &self.kubeconfig)
            .finish_non_exhaustive()
    }
}

impl ControlPlaneBuilder {
    /// Adds a flag for kube-apiserver, such as `--feature-gates=DRAConsumableCapacity=true`. It
    /// replaces a default of the same name.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.api_server_flags.push(flag.into());
        self
    }

    /// Also runs kube-scheduler, with these extra flags, which must leave `--secure-port` alone.
    ///
    /// Every program runs in the control plane's folder, so give paths in full. A `--config` file
    /// reaches the API server with `clientConnection: {kubeconfig: kubeconfig}`.
    pub fn scheduler(self, flags: &[&str]) -> Self {
        self.companion("kube-scheduler", flags)
    }

    /// Also runs kube-controller-manager, with these extra flags, which must leave `--secure-port`
    /// alone. Its node lifecycle controller is off unless they set `--controllers`, since simulated
    /// kubelets renew no lease.
    pub fn controller_manager(self, flags: &[&str]) -> Self {
        let chosen = flags.iter().any(|flag| flag.starts_with("--controllers"));
        let default: &[_] = if chosen {
            &[]
        } else {
            &["--controllers=*,-node-lifecycle-controller"]
        };
        self.companion("kube-controller-manager", &[default, flags].concat())
    }

    fn companion(mut self, program: &'static str, flags: &[&str]) -> Self {
        self.companions
            .insert(program, flags.iter().map(|&flag| flag.into()).collect());
        self
    }

    /// Starts the control plane, and waits until it is ready.
    ///
    /// # Errors
    /// If a program is missing, exits, or is not ready within five minutes.
    pub async fn start(self) -> Result<ControlPlane, Error> {
        off_runtime(move || ControlPlane::launch(&self)).await
    }

    /// As [`start`](Self::start), but if a program is missing it writes a line that starts with
    /// `left out:` to standard error, past the test harness's capture, and returns `None`.
    ///
    /// # Panics
    /// On any other error, and with `CI=true` on that one too.
    pub async fn start_for_test(self) -> Option<ControlPlane> {
        let test = (!ControlPlane::is_switched_off()).then(current_test)?;
        self.start()
            .await
            .map_err(|error| leave_out(&test, &error))
            .ok()
    }
}

/// The test harness names each test's thread after it.
fn current_test() -> String {
    std::thread::current().name().unwrap_or("a test").to_owned()
}

fn leave_out(test: &str, error: &Error) {
    let in_ci = std::env::var("CI").is_ok_and(|ci| ci == "true");
    assert!(
        matches!(error, Error::Missing(_)) && !in_ci,
        "{test} needs a real control plane: {error}"
    );
    // One write, so that lines of parallel tests do not mix; the newline ends the harness's own line.
    let _ = io::stderr().write_all(format!("\nleft out: {test}: {error}\n").as_bytes());
}

async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

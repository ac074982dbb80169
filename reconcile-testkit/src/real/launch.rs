//! Starting the programs of a control plane in order, with their flags, and waiting for each.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use tower::BoxError;

use super::ControlPlaneBuilder;
use super::process::{Folder, Port, Process, find};
use crate::Error;

/// A start takes a few seconds of CPU, but a machine that builds and tests at once has few to spare.
const READY_WITHIN: Duration = Duration::from_secs(300);
const PROBE_EVERY: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
const API_SERVER: &str = "kube-apiserver";

pub(super) struct Cluster {
    /// Declared before the folder, so that they end first.
    pub processes: Vec<Process>,
    folder: Folder,
    /// Held for as long as the cluster lives, so that a restart finds them free.
    ports: [Port; 3],
    api_server_flags: Vec<String>,
}

impl Cluster {
    /// Blocks until it is ready.
    pub fn start(options: &ControlPlaneBuilder) -> Result<(Self, Config), Error> {
        for program in ["etcd", API_SERVER, "kubectl"]
            .into_iter()
            .chain(options.companions.keys().copied())
        {
            find(program)?;
        }
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let mut cluster = Self {
            processes: Vec::new(),
            folder: Folder::new()?,
            ports,
            api_server_flags: Vec::new(),
        };
        cluster.write_credentials()?;
        cluster.run("etcd", &cluster.etcd_flags())?;
        let name = |flag: &str| flag.split('=').next().map(str::to_owned);
        let mut flags = cluster.default_api_server_flags();
        flags.retain(|it| {
            options
                .api_server_flags
                .iter()
                .all(|own| name(own) != name(it))
        });
        cluster.api_server_flags = [flags, options.api_server_flags.clone()].concat();
        let config = cluster.start_api_server()?;
        for (program, flags) in &options.companions {
            cluster.start_companion(program, flags)?;
        }
        Ok((cluster, config))
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.file("kubeconfig")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    pub fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[0].number)
    }

    /// Kills the API server if it runs, starts it, and blocks until it is ready.
    pub fn start_api_server(&mut self) -> Result<Config, Error> {
        self.processes
            .retain(|process| process.program != API_SERVER);
        self.run(API_SERVER, &self.api_server_flags.clone())?;
        let kubeconfig = self.kubeconfig();
        self.await_newest(async || {
            // This fails until the server has written the certificate that the kubeconfig names.
            let kubeconfig = Kubeconfig::read_from(&kubeconfig)?;
            let mut config =
                Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            probe(config.clone(), &["/readyz", "/api/v1/namespaces/default"]).await?;
            Ok(config)
        })
    }

    /// Stops etcd and the API server, lets `change` work on etcd's folder, and starts both again.
    pub fn with_etcd_stopped(
        &mut self,
        change: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.processes
            .retain(|process| !["etcd", API_SERVER].contains(&process.program));
        change(&self.file("etcd"))?;
        self.run("etcd", &self.etcd_flags())?;
        self.start_api_server().map(drop)
    }

    fn start_companion(&mut self, program: &'static str, extra: &[String]) -> Result<(), Error> {
        let port = Port::reserve()?;
        let flags = [
            format!("--kubeconfig={}", self.kubeconfig().display()),
            format!("--secure-port={}", port.number),
            "--bind-address=127.0.0.1".into(),
            "--leader-elect=false".into(),
        ];
        self.run(program, &[&flags[..], extra].concat())?;
        self.await_newest(async || {
            // Its certificate exists only in its memory, and no secret is sent.
            let mut config = Config::new(format!("https://127.0.0.1:{}", port.number).parse()?);
            config.accept_invalid_certs = true;
            config.root_cert = Some(Vec::new());
            probe(config, &["/healthz"]).await
        })
    }

    /// Blocks until `probe` finds the program that was started last ready, or any program has exited.
    fn await_newest<T>(
        &mut self,
        probe: impl AsyncFn() -> Result<T, BoxError>,
    ) -> Result<T, Error> {
        // A runtime of its own keeps a caller's paused clock away from the deadlines.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let started = Instant::now();
        loop {
            let outcome =
                runtime.block_on(async { tokio::time::timeout(PROBE_TIMEOUT, probe()).await? });
            let problem = match outcome {
                Ok(ready) => return Ok(ready),
                Err(problem) => problem,
            };
            if let Some(kube::Error::TlsRequired) = problem.downcast_ref() {
                return Err(io::Error::other(
                    "kube has no TLS; turn on this crate's feature `ring`",
                )
                .into());
            }
            self.processes.iter_mut().try_for_each(Process::check)?;
            if let Some(newest) = self
                .processes
                .last()
                .filter(|_| started.elapsed() > READY_WITHIN)
            {
                return Err(
                    newest.not_ready(format!("was not ready within {READY_WITHIN:?} ({problem})"))
                );
            }
            std::thread::sleep(PROBE_EVERY);
        }
    }

    fn run(&mut self, program: &'static str, flags: &[String]) -> Result<(), Error> {
        self.processes
            .push(Process::start(program, flags, &self.folder)?);
        Ok(())
    }

    fn write_credentials(&self) -> io::Result<()> {
        let mut secret = [0; 16];
        io::Read::read_exact(&mut fs::File::open("/dev/urandom")?, &mut secret)?;
        let token = format!("{:032x}", u128::from_ne_bytes(secret));
        fs::write(
            self.file("tokens.csv"),
            format!("{token},admin,admin,system:masters\n"),
        )?;
        let server = format!("https://127.0.0.1:{}", self.ports[2].number);
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": self.file("apiserver.crt")}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        });
        fs::write(self.kubeconfig(), format!("{kubeconfig:#}"))
    }

    fn etcd_flags(&self) -> Vec<String> {
        let (clients, peers) = (
            self.etcd_url(),
            format!("http://127.0.0.1:{}", self.ports[1].number),
        );
        vec![
            format!("--data-dir={}", self.file("etcd").display()),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ]
    }

    fn default_api_server_flags(&self) -> Vec<String> {
        // The server makes this key for TLS before it reads the one for tokens, so one serves for both.
        let key = self.file("apiserver.key");
        vec![
            format!("--etcd-servers={}", self.etcd_url()),
            format!("--secure-port={}", self.ports[2].number),
            format!("--cert-dir={}", self.folder.path.display()),
            format!("--token-auth-file={}", self.file("tokens.csv").display()),
            format!("--service-account-key-file={}", key.display()),
            format!("--service-account-signing-key-file={}", key.display()),
            "--service-account-issuer=https://kubernetes.default.svc".into(),
            "--bind-address=127.0.0.1".into(),
            "--advertise-address=127.0.0.1".into(),
            "--endpoint-reconciler-type=none".into(),
            "--authorization-mode=RBAC".into(),
            "--service-cluster-ip-range=10.96.0.0/16".into(),
            // Both wait for controllers that a bare control plane does not run.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition".into(),
        ]
    }
}

async fn probe(mut config: Config, paths: &[&str]) -> Result<(), BoxError> {
    config.default_retry = false;
    let client = Client::try_from(config)?;
    for &path in paths {
        client
            .request_text(http::Request::get(path).body(Vec::new())?)
            .await?;
    }
    Ok(())
}

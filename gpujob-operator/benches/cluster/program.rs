//! A scheduler in a process of its own, and what it has used.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;
use tokio::time::sleep;

/// Linux reports CPU time in hundredths of a second, whatever its own tick is.
const TICKS_A_SECOND: f64 = 100.0;

/// Killed when it is dropped.
pub struct Program {
    child: Child,
    log: NamedTempFile,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

impl Program {
    /// With default settings.
    pub fn operator(file: &Path, kubeconfig: &Path) -> Result<Self> {
        Self::start(Command::new(file).env("KUBECONFIG", kubeconfig))
    }

    /// With default settings, but for its client limit and its listener.
    pub fn kube_scheduler(kubeconfig: &Path) -> Result<Self> {
        let assets = std::env::var_os("KUBEBUILDER_ASSETS");
        let among_assets = assets.map(|folder| Path::new(&folder).join("kube-scheduler"));
        let file = among_assets.filter(|file| file.is_file());
        let mut command = Command::new(file.unwrap_or(PathBuf::from("kube-scheduler")));
        command.arg("--kubeconfig").arg(kubeconfig).args([
            "--kube-api-qps=5000",
            "--kube-api-burst=5000",
            "--secure-port=0",
        ]);
        Self::start(&mut command)
    }

    fn start(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        command.env_remove("RUST_LOG");
        command.stdin(Stdio::null()).stderr(log.reopen()?);
        let child = command.spawn();
        let child = child.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Self { child, log })
    }

    /// Awaits `work`, which only this program can bring to an end.
    pub async fn until<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let exit = async {
            loop {
                if let Some(status) = self.child.try_wait()? {
                    bail!("the program ended with {status}");
                }
                sleep(Duration::from_millis(500)).await;
            }
        };
        let outcome = tokio::select! {
            done = work => done,
            ended = exit => ended,
            () = sleep(Duration::from_secs(1800)) => Err(anyhow::anyhow!("it took half an hour")),
        };
        outcome.with_context(|| {
            let log = std::fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(10)..].join("\n");
            format!("a trial failed, and the log ends with\n{tail}")
        })
    }

    /// Since it was started.
    pub fn usage(&self) -> Result<Usage> {
        let read = |file| std::fs::read_to_string(format!("/proc/{}/{file}", self.child.id()));
        let (stat, status) = (read("stat")?, read("status")?);
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        let ticks: Result<f64, _> = user_and_system.map(str::parse::<f64>).sum();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let peak = peak.context("the process has no peak memory")?;
        let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse()?;
        Ok(Usage {
            cpu_seconds: ticks? / TICKS_A_SECOND,
            peak_megabytes: kibibytes * 1024.0 / 1e6,
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

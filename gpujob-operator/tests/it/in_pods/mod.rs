//! The Dockerfile's image, run by the chart's own Deployment under a real kubelet.

mod quick_starts;
mod upgrade;

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use gpujob_testkit::node::{self, Logs};
use gpujob_testkit::repository;
use reconcile_testkit::ControlPlane;
use serde_json::Value;

use crate::cluster::gpuctl;

/// A cluster of one node with two GPUs, and an administrator's shell in the checkout.
struct Site {
    plane: ControlPlane,
    /// Holds what the shell has for `docker`, `cargo` and `gpuctl`.
    home: PathBuf,
    _logs: Logs,
}

impl Site {
    async fn start() -> Option<Self> {
        let gpuctl = gpuctl()?;
        let (plane, logs) = node::start_for_operators().await?;
        node::add_gpus(&plane).await;
        let home = plane.kubeconfig().with_file_name("home");
        fs::create_dir(&home).unwrap();
        symlink(node::DOCKER, home.join("docker")).unwrap();
        symlink(gpuctl, home.join("gpuctl")).unwrap();
        // `cargo install` has its own check, in scripts/package.
        symlink("/bin/true", home.join("cargo")).unwrap();
        Some(Self {
            plane,
            home,
            _logs: logs,
        })
    }

    /// Runs a script, which must succeed, and returns its standard output.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut path = OsString::from(&self.home);
        path.push(":");
        path.push(env::var_os("PATH").unwrap());
        let programs = Path::new(env!("CARGO_BIN_EXE_gpujob-operator")).parent();
        let mut shell = Command::new("timeout");
        shell.args(["10m", "bash", "-euxo", "pipefail", "-c", script]);
        shell.current_dir(repository()).env("PATH", path);
        shell
            .env("HOME", &self.home)
            .env("PROGRAMS", programs.unwrap());
        let output = shell
            .env("KUBECONFIG", self.plane.kubeconfig())
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        if !output.status.success() {
            let mut state = self.plane.kubectl();
            _ = state.args(["describe", "pods,gpujobs", "-A"]).status();
            panic!("{stderr}{stdout}");
        }
        stdout
    }

    #[track_caller]
    fn items(&self, what: &str) -> Vec<Value> {
        let list: Value =
            serde_json::from_str(&self.sh(&format!("kubectl get {what} -o json"))).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    /// Asserts that two replicas are ready, have never restarted, and are confined as the kernel sees it.
    fn assert_two_confined_replicas(&self) {
        let pods = self.items("pods -n gpujob-system");
        assert_eq!(pods.len(), 2, "{pods:?}");
        for pod in pods {
            let status = &pod["status"]["containerStatuses"][0];
            assert!(
                status["ready"] == true && status["restartCount"] == 0,
                "{status}"
            );
            let id = status["containerID"]
                .as_str()
                .unwrap()
                .trim_start_matches("containerd://");
            let pid = self.sh(&format!(
                "ctr -n k8s.io tasks list | awk '$1 == \"{id}\" {{print $2}}'"
            ));
            let read = |file| fs::read_to_string(format!("/proc/{}/{file}", pid.trim())).unwrap();
            assert!(read("status").contains("\nUid:\t65532\t65532\t"));
            assert!(read("status").contains("\nCapEff:\t0000000000000000\n"));
            let is_read_only_root = |mount: &str| {
                let fields = Vec::from_iter(mount.split(' '));
                fields[1] == "/" && fields[3].starts_with("ro,")
            };
            assert!(read("mounts").lines().any(is_read_only_root));
        }
    }
}

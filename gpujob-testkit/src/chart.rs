//! Installs the chart on a real control plane.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use reconcile_testkit::ControlPlane;

use crate::repository;

/// The namespace that the chart is installed in.
pub const NAMESPACE: &str = "gpujob-system";
/// The user name of the chart's service account.
pub const OPERATOR: &str = "system:serviceaccount:gpujob-system:gpujob-operator";

/// Helm, from `KUBEBUILDER_ASSETS` or `PATH`.
pub fn find_helm() -> Option<PathBuf> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = assets.into_iter().chain(env::split_paths(&path));
    folders
        .map(|folder| folder.join("helm"))
        .find(|program| program.is_file())
}

/// Helm, set to use this control plane and to leave the user's own files alone.
pub fn helm(plane: &ControlPlane) -> Option<Command> {
    let mut command = Command::new(find_helm()?);
    command.env_clear().current_dir(repository());
    command.env("HOME", plane.kubeconfig().with_file_name("helm"));
    command.env("KUBECONFIG", plane.kubeconfig());
    command.args(["--namespace", NAMESPACE]);
    Some(command)
}

/// All of the chart but the definitions, which the suites take from the code. Without Helm, its
/// plain manifests.
pub fn install(plane: &ControlPlane) {
    let mut command = helm(plane).map_or_else(
        || {
            let mut kubectl = plane.kubectl();
            kubectl
                .args(["apply", "-f"])
                .arg(repository().join("deploy/operator.yaml"));
            kubectl
        },
        |mut helm| {
            helm.args([
                "upgrade",
                "--install",
                "gpujob",
                "deploy/chart",
                "--create-namespace",
            ]);
            // The tests run the operator themselves, and want no other pod in the cluster.
            helm.args([
                "--set",
                "image.repository=gpujob,crds.install=false,replicas=0",
            ]);
            helm
        },
    );
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// A client with the permissions of the chart's service account, and no others.
pub fn operator_client(plane: &ControlPlane) -> kube::Client {
    let mut config = plane.config();
    config.auth_info.impersonate = Some(OPERATOR.into());
    config.try_into().unwrap()
}

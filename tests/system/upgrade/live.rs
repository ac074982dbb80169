//! An earlier release's program stages the scene and is stopped, and this release's takes over.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs};

use gpujob_testkit::{chart, upgrade_fixtures};
use reconcile_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};

use super::{fixtures, scene, takeover};
use crate::world::World;

/// It is killed when it is dropped.
struct Operator(Child);

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Operator {
    /// As a rolling update stops it.
    async fn terminate(mut self) {
        let pid = self.0.id().to_string();
        run(Command::new("sh").args(["-c", r#"kill -TERM "$0""#, &pid]));
        let exit = eventually("the operator to exit", async || self.0.try_wait().unwrap()).await;
        assert!(exit.success(), "{exit}");
    }
}

/// The program `name` in the folder that `variable` names.
fn program(variable: &str, name: &str, kubeconfig: &Path) -> Command {
    let folder = PathBuf::from(env::var_os(variable).expect("run scripts/upgrade"));
    let mut command = Command::new(folder.join(name));
    command.env_clear().env("KUBECONFIG", kubeconfig);
    command.env("RUST_LOG", env::var("RUST_LOG").unwrap_or("error".into()));
    command
}

/// Its standard output.
fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    output.stdout
}

/// A kubeconfig with the permissions of the chart's service account.
fn service_account(plane: &ControlPlane) -> PathBuf {
    let mut config: Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = json!(chart::OPERATOR);
    let path = plane.kubeconfig().with_file_name("operator-kubeconfig");
    fs::write(&path, config.to_string()).unwrap();
    path
}

/// Installs the definitions that this program prints.
fn apply_definitions(plane: &ControlPlane, mut operator: Command) {
    let file = plane.kubeconfig().with_file_name("crds.yaml");
    fs::write(&file, run(operator.arg("crds"))).unwrap();
    let apply = ["apply", "--server-side", "--force-conflicts", "-f"];
    run(plane.kubectl().args(apply).arg(file));
}

#[tokio::test]
#[ignore = "scripts/upgrade runs it"]
async fn this_release_takes_over_from_an_earlier_one() {
    let plane = ControlPlane::builder().start().await.unwrap();
    let account = service_account(&plane);
    let [old, new] = ["GPUJOB_UPGRADE_FROM", "GPUJOB_UPGRADE_TO"].map(|variable| {
        let account = &account;
        move || program(variable, "gpujob-operator", account)
    });
    // Long enough that a busy machine does not cost a leader its lease.
    let lease = ["--lease-duration", "2m"];

    apply_definitions(&plane, old());
    let world = World::on_own(&plane).await;
    let half_life = format!("--usage-half-life={}s", scene::HALF_LIFE.as_secs());
    let flags = [&half_life, "--scale-up=off"];
    let operator = Operator(old().args(lease).args(flags).spawn().unwrap());
    scene::stage(&world).await;
    operator.terminate().await;

    if env::var_os("GPUJOB_UPGRADE_WRITE_FIXTURES").is_some() {
        let folder = upgrade_fixtures();
        fs::create_dir_all(&folder).unwrap();
        fixtures::save(&world, &folder).await;
        let mut gpuctl = program("GPUJOB_UPGRADE_FROM", "gpuctl", plane.kubeconfig());
        fs::write(folder.join("snapshot.yaml"), run(gpuctl.arg("snapshot"))).unwrap();
    }

    let before = takeover::Cluster::read(&world).await;
    apply_definitions(&plane, new());
    let operator = Operator(new().args(lease).spawn().unwrap());
    takeover::check(&world, &before).await;
    operator.terminate().await;
    world.close().await;
}

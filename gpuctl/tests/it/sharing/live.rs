//! `gpuctl usage` and `gpuctl mig plan` on the real API server.

use std::process::Command;

use reconcile_testkit::ControlPlane;

use super::*;

fn succeed(command: &mut Command) -> String {
    let ran = Ran::new(command);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.stdout
}

#[tokio::test]
async fn a_cluster_without_the_operator_reads_as_its_dump_does() {
    let Some(plane) = ControlPlane::builder().start_for_test().await else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("objects");
    let kubectl = |arguments: &str, objects: &[Value]| {
        std::fs::write(&file, dump(objects)).unwrap();
        succeed(plane.kubectl().args(arguments.split(' ')).arg(&file));
    };
    let live = |arguments: &str| {
        Ran::new(
            gpuctl(arguments)
                .arg("--kubeconfig")
                .arg(plane.kubeconfig()),
        )
    };
    let claim = claim("c", "dra", "gpu-1");
    let mixed = format!("{H100} gpu.count=1 mig.strategy=mixed");
    kubectl(
        "create -f",
        &[
            node("busy", &mixed, "mig-3g.40gb=2"),
            node("dra", "", ""),
            node("idle", &mixed, "gpu=1"),
            slice("dra", &["gpu-0", "gpu-1"].map(|name| device(name, None))),
            claim.clone(),
            pod("default/runs", "busy", "mig-3g.40gb=1"),
            pod("default/waits", "", "mig-4g.40gb=1"),
        ],
    );
    kubectl("apply --server-side --subresource=status -f", &[claim]);

    let report = live("usage -o json").json(0);
    assert_eq!(
        rows(&report, "name cards used free"),
        ["busy 1 0.5 0.5", "dra 2 1 1", "idle 1 0 1"]
    );
    let saved = succeed(
        plane
            .kubectl()
            .args("get nodes,pods,resourceslices,resourceclaims -A -o yaml".split(' ')),
    );
    assert_eq!(run("usage -o json -f -", &saved).json(0), report);
    assert_eq!(
        rows(&live("usage --by queue -o json").json(0), "name used"),
        ["null 1.5"]
    );
    assert_eq!(
        cards(&live("mig plan -o json").json(0)),
        ["idle 0: 4g.40gb@0"]
    );
    live("usage --as nobody").fails_with(&["nodes"]);

    let crds = gpu_types::crds().into_iter().map(|crd| json!(crd));
    kubectl("create -f", &crds.collect::<Vec<_>>());
    succeed(
        plane
            .kubectl()
            .args("wait --for=condition=Established --timeout=120s crd --all".split(' ')),
    );
    let path = "/apis/gpucloud.dev/v1/namespaces/default/gpujobs";
    std::fs::write(&file, job("j", 2, json!({"memory": "30Gi"})).to_string()).unwrap();
    succeed(
        plane
            .kubectl()
            .args(["create", "--raw", path, "-f"])
            .arg(&file),
    );
    assert_eq!(
        cards(&live("mig plan -o json").json(0)),
        ["idle 0: 4g.40gb@0 3g.40gb@4"]
    );
}

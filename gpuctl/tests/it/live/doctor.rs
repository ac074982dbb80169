//! `gpuctl doctor` on a cluster that is mended step by step.

use reconcile_testkit::{NodeBuilder, eventually};

use super::{Site, h100};

/// The exit status, and each finding that is not `ok` as `check result: message`.
fn examine(site: &Site, flags: &str) -> (i32, Vec<String>) {
    let ran = site.run(&format!("doctor -o json {flags}"));
    let report = ran.json(ran.code.unwrap());
    let findings = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["verdict"] != "ok");
    let words = findings
        .map(|it| format!("{} {}: {}", it["check"], it["verdict"], it["message"]).replace('"', ""));
    (ran.code.unwrap(), words.collect())
}

#[track_caller]
fn finds((code, findings): (i32, Vec<String>), wanted_code: i32, wanted: &[&str]) {
    let agree = findings.len() == wanted.len()
        && findings
            .iter()
            .zip(wanted)
            .all(|(it, start)| it.starts_with(start));
    assert!(agree && code == wanted_code, "{code}: {findings:#?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_fault_is_named_until_it_is_mended() {
    let Some(mut site) = Site::empty().await else {
        return;
    };
    let no_gpus = "gpus problem: no node advertises a GPU";
    finds(
        examine(&site, ""),
        1,
        &["leader problem: no operator has run here", no_gpus],
    );
    site.apply(
        "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: gpujob-operator},
          spec: {holderIdentity: dead, leaseDurationSeconds: 15, renewTime: '2020-01-01T00:00:00.000000Z'}}",
    );
    finds(
        examine(&site, ""),
        1,
        &["leader problem: no operator has led for", no_gpus],
    );
    site.kubectl("delete lease gpujob-operator");

    site.start_operator().await;
    site.add(h100("a").label("topology.kubernetes.io/zone", "z"))
        .await;
    eventually("a sound cluster", async || {
        (examine(&site, "") == (0, Vec::new())).then_some(())
    })
    .await;
    assert!(
        site.says("doctor")
            .contains("zone > host, from well-known labels")
    );

    site.add(NodeBuilder::new("bare").resource("nvidia.com/gpu", 1))
        .await;
    finds(
        examine(&site, ""),
        0,
        &[
            "gpus warning: bare: no label gives the GPU type",
            "topology warning: bare: no label topology.kubernetes.io/zone",
        ],
    );
    site.kubectl("delete node bare");

    let (code, findings) = examine(&site, "--as stranger");
    assert!(
        code == 0
            && findings
                .iter()
                .any(|it| it.starts_with("your-permissions warning")),
        "{findings:#?}"
    );
    assert_eq!(
        findings
            .iter()
            .filter(|it| it.contains(" unknown: "))
            .count(),
        8
    );

    // The other tests share these two objects, so they are mended before anything is asserted.
    let swap = |object: &str, from: &str, to: &str| {
        site.kubectl(&format!(
            r#"patch {object} --type json -p [{{"op":"move","from":"{from}","path":"{to}"}}]"#
        ));
    };
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    let (field, other) = (format!("{status}/fairShare"), format!("{status}/other"));
    swap("crd gpuqueues.gpucloud.dev", &field, &other);
    let role = site.kubectl("get clusterrole gpujob-operator -o json");
    let mut role: serde_json::Value = serde_json::from_str(&role).unwrap();
    role["metadata"]["resourceVersion"].take();
    let replace = |role: String| site.kubectl_with("replace -f -", &role);
    replace(role.to_string().replace("pods/binding", "pods/other"));
    let found = examine(&site, "");
    swap("crd gpuqueues.gpucloud.dev", &other, &field);
    replace(role.to_string());
    finds(
        found,
        1,
        &[
            "crds problem: gpuqueues.gpucloud.dev is older than this gpuctl, and drops status.fairShare",
            "operator-permissions problem: system:serviceaccount:gpujob-system:gpujob-operator may not create pods/binding:",
        ],
    );
}

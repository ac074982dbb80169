//! An upgrade and an uninstall by the manual's commands, under running jobs.

use std::path::{Path, PathBuf};
use std::{env, fs};

use gpu_types::manifest;
use gpujob_testkit::{manual, node};
use reconcile_testkit::eventually;
use serde_json::Value;

use super::Site;

/// Every value that shapes the pods, so that the kubelet has run them all.
const VALUES: &str = r#"
priorityClassName: system-cluster-critical
podLabels: {team: platform}
podAnnotations: {example.com/note: "yes"}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [real]}]}]
topologySpreadConstraints: [{maxSkew: 2, topologyKey: kubernetes.io/os, whenUnsatisfiable: DoNotSchedule}]
extraEnv: [{name: HTTPS_PROXY, value: "127.0.0.1:9"}, {name: NO_PROXY, value: 10.96.0.0/16}]
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
networkPolicy: {enabled: true, metricsFrom: [{namespaceSelector: {}}]}
"#;

/// This chart, with the definitions as an earlier release had them: without a kind, and without a field.
fn chart_with_older_definitions(site: &Site) -> PathBuf {
    site.sh("cp -r deploy/chart ~/earlier");
    let file = site.home.join("earlier/files/crds.yaml");
    let mut text = String::new();
    for document in manifest::parse("crds", &fs::read_to_string(&file).unwrap()).unwrap() {
        let mut crd = document.value().clone();
        let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
        let fields = crd.pointer_mut(fields).and_then(Value::as_object_mut);
        fields.unwrap().remove("checkpointInterval");
        if crd["spec"]["names"]["kind"] != "GpuAccount" {
            text += &format!("---\n{crd}\n");
        }
    }
    fs::write(file, text).unwrap();
    site.home.join("earlier")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn jobs_run_on_through_an_upgrade_and_an_uninstall() {
    let Some(site) = Site::start().await else {
        return;
    };
    let chart = chart_with_older_definitions(&site);
    let programs = Path::new(env!("CARGO_BIN_EXE_gpujob-operator")).parent();
    upgrade_and_uninstall(&site, programs.unwrap(), &chart).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "scripts/upgrade runs it"]
async fn the_same_from_an_earlier_release() {
    let Some(site) = Site::start().await else {
        return;
    };
    let [programs, chart] =
        node::EARLIER.map(|it| PathBuf::from(env::var_os(it).expect("run scripts/upgrade")));
    upgrade_and_uninstall(&site, &programs, &chart).await;
}

async fn upgrade_and_uninstall(site: &Site, programs: &Path, chart: &Path) {
    let (programs, chart, busybox) = (programs.display(), chart.display(), node::IMAGE);
    site.sh(&format!(
        r#"IMAGE=registry.example/gpujob
        PROGRAMS='{programs}' docker build -t $IMAGE:earlier . && docker push $IMAGE:earlier
        helm install gpujob '{chart}' -n gpujob-system --create-namespace --set image.repository=$IMAGE,image.tag=earlier --wait
        kubectl create namespace vision
        until kubectl get serviceaccount default -n vision && kubectl get gpujobs; do sleep 0.2; done
        for job in first second; do
            '{programs}/gpuctl' submit $job -n vision --image {busybox} --workers 2 -- \
                sh -c 'trap exit TERM; until [ -e /tmp/done ]; do sleep 0.2; done'
            kubectl wait gj/first -n vision --for=condition=Ready --timeout=2m
        done"#
    ));
    let workers = || {
        let of = |pod: &Value| {
            (
                pod["metadata"]["uid"].clone(),
                pod["status"]["containerStatuses"].clone(),
            )
        };
        Vec::from_iter(site.items("pods -n vision").iter().map(of))
    };
    let before = workers();
    assert_eq!(before.len(), 2);

    fs::write(site.home.join("values.yaml"), VALUES).unwrap();
    site.sh(&manual::commands(
        "docs/administrators/upgrading.md",
        "With Helm",
    ));
    site.sh(
        r#"image=$(kubectl get deployment gpujob-operator -n gpujob-system -o jsonpath={..image})
        digest=$(ctr -n k8s.io images list | awk -v image=$image '$1 == image {print $3}')
        ctr -n k8s.io images tag $image "registry.example/gpujob@$digest"
        helm upgrade gpujob deploy/chart -n gpujob-system --reset-then-reuse-values \
            --set "image.digest=$digest,image.tag=absent" -f ~/values.yaml --wait"#,
    );
    let only_new = async || (site.items("pods -n gpujob-system").len() == 2).then_some(());
    eventually("the earlier replicas to go", only_new).await;
    site.assert_two_confined_replicas();
    let pod = site.items("pods -n gpujob-system")[0].to_string();
    for part in [
        "gpujob@sha256:",
        "system-cluster-critical",
        r#""team":"platform""#,
        "example.com/note",
        "nodeAffinity",
        r#""labelSelector":{"matchLabels":{"app.kubernetes.io/name":"gpujob-operator"}},"maxSkew":2"#,
        "NO_PROXY",
        "/scratch",
    ] {
        assert!(pod.contains(part), "no {part} in {pod}");
    }
    assert_eq!(site.items("networkpolicies -n gpujob-system").len(), 1);
    assert_eq!(workers(), before);

    let interval = site.sh(r#"kubectl get gpuaccounts >&2
        kubectl patch gj/second -n vision --type merge -p '{"spec": {"checkpointInterval": "5m"}}' \
            -o jsonpath={.spec.checkpointInterval}"#);
    assert_eq!(interval, "5m");
    site.sh("for pod in $(kubectl get pods -n vision -o name); do kubectl exec -n vision $pod -- touch /tmp/done || true; done
        kubectl wait gj/first -n vision --for=condition=Complete --timeout=2m
        kubectl wait gj/second -n vision --for=condition=Ready --timeout=2m");
    let first = &site.items("gpujobs -n vision")[0]["status"];
    assert_eq!(first["attempt"], 1, "{first}");

    site.sh(&manual::commands(
        "docs/administrators/install.md",
        "Uninstalling",
    ));
    site.sh("kubectl delete namespace vision --timeout=3m");
    let left = site.sh(
        "kubectl get -A -o name $(kubectl api-resources --verbs list -o name | grep -v events | paste -sd,)",
    );
    assert!(
        !left.contains("gpujob") && !left.contains("gpucloud"),
        "{left}"
    );
}

//! No command that reads manifests drops an object whose kind or API version is misspelt.

use serde_json::{Value, json};

use super::{H100, claim, dump, job, node, pod, rows, run};

fn respelt(mut object: Value, version: &str, kind: &str) -> Value {
    (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
    object
}

#[test]
fn usage_and_mig_plan_refuse_it() {
    let (good, pod) = (node("a", H100, "gpu=8"), pod("team/x", "a", "gpu=1"));
    let (node, claim) = (node("x", H100, "gpu=8"), claim("x", "a", "gpu-0"));
    let (job, list) = (
        job("x", 1, json!({"mig": "1g.10gb"})),
        json!({"items": [pod]}),
    );
    for (object, version, kind, wanted) in [
        (&pod, "v1", "pod", "pod x: kind: unknown kind: write Pod"),
        (&pod, "v1", "Pdo", "write Pod"),
        (&pod, "v1", "Pods", "write Pod"),
        (
            &pod,
            "V1",
            "Pod",
            "apiVersion: unknown for this kind: write v1",
        ),
        (&pod, "apps/v1", "Pod", "write v1"),
        (&pod, "core/v1", "Pod", "write v1"),
        (&node, "v1", "Nod", "write Node"),
        (
            &claim,
            "resource.k8s.io/v1",
            "ResourceClaims",
            "write ResourceClaim",
        ),
        (
            &claim,
            "resources.k8s.io/v1",
            "ResourceClaim",
            "write resource.k8s.io/v1",
        ),
        (&job, "gpucloud.dev/v1", "GPUJob", "write GpuJob"),
        (
            &job,
            "gpucloud.dev/v1",
            "gputopologies",
            "write GpuTopology",
        ),
        (&list, "v1", "Lsit", "write List"),
    ] {
        let input = dump(&[good.clone(), respelt(object.clone(), version, kind)]);
        for command in ["usage -f -", "mig plan -f -"] {
            run(command, &input).fails_with(&["-:1: ", wanted]);
        }
    }
}

#[test]
fn other_kinds_are_passed_over_by_name() {
    let mut objects = vec![node("a", H100, "gpu=8"), pod("team/p", "a", "gpu=1")];
    for (version, kind) in [
        ("batch/v1", "Job"),
        ("longhorn.io/v1", "Node"),
        ("v1", "Worker"),
    ] {
        objects.push(respelt(pod("team/q", "a", "gpu=1"), version, kind));
    }
    let ran = run("usage -f - -o json", &dump(&objects));
    assert_eq!(rows(&ran.json(0), "name used"), ["a 1"]);
    let wanted = ": 1 batch/v1 Job, 1 longhorn.io/v1 Node, 1 v1 Worker\n";
    assert!(ran.stderr.ends_with(wanted), "{ran:?}");
}

#[test]
fn sharing_check_reports_it_beside_the_other_configs() {
    let good = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"},
        "data": {"any": "version: v1\nflags: {migStrategy: none}"},
    });
    for (version, kind, wanted) in [
        ("v1", "Configmap", "unknown kind: write ConfigMap"),
        ("apps/v1", "ConfigMap", "unknown for this kind: write v1"),
        ("v1", "", "an object needs `apiVersion` and `kind`"),
    ] {
        let input = dump(&[good.clone(), respelt(good.clone(), version, kind)]);
        let report = run("sharing check - -o json", &input).json(1);
        assert_eq!(report["configs"].as_array().unwrap().len(), 1);
        assert_eq!(report["findings"][0]["message"], wanted);
    }
}

#[test]
fn import_reports_it_beside_the_other_queues() {
    let good = json!({
        "apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue",
        "metadata": {"name": "good"}, "spec": {"weight": 2},
    });
    for (version, kind, wanted) in [
        ("scheduling.volcano.sh/v1beta1", "Qeueu", "write Queue"),
        (
            "scheduling.volcano.io/v1beta1",
            "Queue",
            "write scheduling.volcano.sh/v1beta1",
        ),
        (
            "kueue.k8s.io/v1beta2",
            "ClusterQueue",
            "write kueue.x-k8s.io/v1beta2",
        ),
    ] {
        let input = dump(&[good.clone(), respelt(good.clone(), version, kind)]);
        let ran = run("import -f -", &input);
        assert_eq!(ran.code, Some(1), "{ran:?}");
        assert!(
            ran.stderr.contains(wanted) && ran.stdout.contains("name: good"),
            "{ran:?}"
        );
    }
}

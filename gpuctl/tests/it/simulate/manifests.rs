//! Reading manifests: the forms that are accepted, and the errors for the rest.

use std::fs::File;

use serde_json::json;

use super::{EXAMPLES, attempts, example, job, node, on_examples, simulate, simulate_yaml};
use crate::Ran;

#[test]
fn files_are_read_as_people_save_them() {
    let plain = format!("{}---\n{}", example("cluster.yaml"), example("jobs.yaml"));
    let expected = simulate(&[("in.yaml", &plain)], "-o json").json(0);
    let utf16 = format!("\u{feff}{plain}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec: {novel: 1}\n";
    for (case, name, content) in [
        (
            "BOM and CRLF",
            "in.yaml",
            format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
        ),
        ("UTF-16", "in.yaml", utf16),
        (
            "empty documents",
            "in.yaml",
            format!("---\n---\n# none\n---\n{plain}---\n").into(),
        ),
        (
            "another kind",
            "in.yaml",
            format!("{service}---\n{plain}").into(),
        ),
        ("no extension", "dump", plain.clone().into()),
    ] {
        assert_eq!(
            simulate(&[(name, content)], "-o json").json(0),
            expected,
            "{case}"
        );
    }
    let jobs = File::open(format!("{EXAMPLES}/jobs.yaml")).unwrap();
    assert_eq!(
        Ran::new(on_examples("-f cluster.yaml - -o json").stdin(jobs)).json(0),
        expected
    );
}

#[test]
fn in_a_dump_other_pods_occupy_their_nodes_and_our_workers_do_not_count_twice() {
    let pod = |name, node: Option<&str>, phase, owner| {
        json!({"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "ownerReferences": [
                {"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "name": owner, "uid": "u", "controller": true}]},
            "spec": {"nodeName": node, "containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": 4}}}]},
            "status": {"phase": phase}})
    };
    let job = |name, phase| {
        json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "metadata": {"name": name},
            "spec": {"image": "i", "gpus": 4}, "status": {"phase": phase}})
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [
        pod("occupies", Some("n0"), "Running", "absent"),
        pod("ended", Some("n0"), "Succeeded", "absent"),
        pod("unbound", None, "Pending", "absent"),
        pod("worker", Some("n0"), "Running", "running"),
        job("done", "Succeeded"), job("running", "Running"), job("pending", "Pending"),
    ]});
    let ran = simulate(
        &[("dump.json", list.to_string()), ("n.yaml", node("n0", ""))],
        "-o json",
    );
    assert_eq!(attempts(&ran.json(0)), ["", "0-null null", ""]);
    assert_eq!(ran.json(0)["jobs"][0]["state"], "AlreadyFinished");
    assert_eq!(
        ran.stderr,
        "note: passed over: GpuJob that has finished (1), Pod of a simulated GpuJob (1), Pod with no node (1)\n"
    );
}

#[test]
fn a_claim_holds_a_job_to_the_nodes_that_reach_its_volume() {
    let storage = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}
spec: {volumeName: disk}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}
";
    let spec = "template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}";
    let near = node("n2, labels: {zone: b}", "");
    let documents = [
        node("n1", ""),
        near,
        node("n3", ""),
        storage.into(),
        job("j", spec, ""),
    ];
    let result = simulate_yaml(&documents, "").json(0);
    assert_eq!(result["jobs"][0]["attempts"][0]["workers"][0]["node"], "n2");
}

#[test]
fn a_bad_object_is_named_with_its_file_line_and_cause() {
    let plain = job("j", "gpus: 1", "");
    for (document, line, cause) in [
        (
            job("j", "gpu: 8", ""),
            9,
            "GpuJob j: spec.gpu: unknown field",
        ),
        (job("j", "timeLimit: soon", ""), 9, "spec.timeLimit"),
        (
            job("j", "template: {spec: {nodeSelecter: {}}}", ""),
            9,
            "nodeSelecter: unknown field",
        ),
        (
            job("j", "workers: 0", ""),
            9,
            "spec.workers: must be from 1",
        ),
        (job("j", "gpus: -1", ""), 9, "spec.gpus"),
        (
            job("j", "gpus: 1", "run-for=1s"),
            8,
            "run-for: unknown annotation",
        ),
        (
            job("j", "gpus: 1", "down-at=1s"),
            8,
            "down-at: unknown annotation",
        ),
        (
            job("j", "gpus: 1", "runs-for=90"),
            8,
            "\"90\" is not a duration",
        ),
        (node("m", "down-at=-1s"), 8, "is not a duration"),
        (
            node("m", "up-at=1s").replace("annotations", "labels"),
            8,
            "put it in metadata.annotations",
        ),
        (
            node("m", "up-at=1s").replace("Node", "Service"),
            8,
            "unknown annotation",
        ),
        (node("m", "").replace("8Gi", "8GB"), 9, "8GB"),
        (node("n0", ""), 6, "in.yaml already has a node of this name"),
        (
            plain.replace("name: j, ", ""),
            8,
            "metadata.name: is required",
        ),
        (plain.replace("GpuJob", "GpuPool"), 7, "unknown kind"),
        (
            plain.replace("gpucloud", "gpuclod"),
            6,
            "must be gpucloud.dev/v1",
        ),
        (plain.replace("gpus: 1}", "gpus: 1}}"), 9, "not valid YAML"),
    ] {
        let ran = simulate_yaml(&[node("n0", ""), document], "");
        ran.fails_with(&[&format!("in.yaml:{line}: "), cause]);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn jobs_are_told_apart_by_namespace_and_generated_names() {
    let plain = job("j", "gpus: 1", "");
    let generated = plain.replace("name: j", "generateName: j-");
    let elsewhere = job("j, namespace: other", "gpus: 1", "");
    let documents = [
        node("n0", ""),
        plain.clone(),
        elsewhere,
        generated.clone(),
        generated,
    ];
    let result = simulate_yaml(&documents, "").json(0);
    assert_eq!(attempts(&result), ["0-null null"; 4]);
    assert_eq!(result["jobs"][3]["name"], "j-4");
    simulate_yaml(&[plain.clone(), plain], "").fails_with(&["already has a job"]);
}

#[test]
fn input_past_the_limits_is_refused() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    simulate(&[("deep.json", deep)], "").fails_with(&["deep.json"]);

    let mut bomb = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..40 {
        bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    simulate(&[("bomb.yaml", bomb)], "").fails_with(&["bomb.yaml"]);

    let wide: Vec<_> = (0..1001)
        .map(|n| job(&format!("j{n}"), "workers: 10000", ""))
        .collect();
    simulate_yaml(&wide, "").fails_with(&["j1000", "10000000 workers"]);

    let rows: String = (0..=100_000).map(|n| format!("n{n},1,1,1\n")).collect();
    let nodes = format!("sn,cpu_milli,memory_mib,gpu\n{rows}");
    simulate(&[("nodes.csv", nodes)], "").fails_with(&["nodes.csv:100002:", "100000 nodes"]);
}

#[test]
fn missing_input_exits_1_and_bad_usage_exits_2() {
    Ran::new(&mut on_examples("-f absent.yaml")).fails_with(&["absent.yaml", "cannot be read"]);
    simulate(&[("empty.yaml", "")], "").fails_with(&["no nodes and no jobs"]);
    let ran = simulate(
        &[("n.yaml", node("n0", "")), ("empty.yaml", String::new())],
        "",
    );
    assert!(
        ran.stderr.contains("note: empty.yaml holds nothing"),
        "{ran:?}"
    );
    for arguments in ["", "-f jobs.yaml --until 90", "-f jobs.yaml -o xml"] {
        assert_eq!(
            Ran::new(&mut on_examples(arguments)).code,
            Some(2),
            "{arguments}"
        );
    }
}

#[test]
fn a_script_under_a_wrong_prefix_is_refused_but_a_strangers_annotation_is_not() {
    let with =
        |object: String, prefix| simulate_yaml(&[object.replace("sim.gpucloud.dev/", prefix)], "");
    for prefix in ["", "gpucloud.dev/", "sim.gpucloud.io/"] {
        with(job("j", "gpus: 1", "runs-for=1h"), prefix)
            .fails_with(&["in.yaml:3: ", "write sim.gpucloud.dev/runs-for"]);
        with(node("n0", "up-at=1h"), prefix).fails_with(&["write sim.gpucloud.dev/up-at"]);
    }
    with(job("j", "gpus: 1", "runs-for=1h"), "example.com/").json(0);
}

#[test]
fn every_namespace_has_its_name_as_a_label() {
    let pod =
        "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: db}\nspec: {nodeName: n0}\n";
    let shuns_db = "template: {spec: {affinity: {podAntiAffinity: {\
        requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {}, topologyKey: host, \
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: db}}}]}}}}";
    for (declared, shunned, attempt) in [
        ("db", "db", ""),
        ("other", "db", ""),
        ("db", "other", "0-null null"),
    ] {
        let documents = [
            node("n0, labels: {host: n0}", ""),
            format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {declared}}}\n"),
            pod.into(),
            job("j", &shuns_db.replace("db", shunned), ""),
        ];
        assert_eq!(attempts(&simulate_yaml(&documents, "").json(0)), [attempt]);
    }
}

#[test]
fn a_claim_that_names_no_class_gets_the_default() {
    let class = "\
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: s, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}
provisioner: disks
volumeBindingMode: WaitForFirstConsumer
";
    let mounts = "template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]}}";
    for (spec, attempt) in [("", "0-null null"), ("storageClassName: ''", "")] {
        let claim = format!(
            "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: c}}\nspec: {{{spec}}}\n"
        );
        let documents = [node("n0", ""), claim, class.into(), job("j", mounts, "")];
        assert_eq!(attempts(&simulate_yaml(&documents, "").json(0)), [attempt]);
    }
}

#[test]
fn an_object_whose_kind_is_misspelt_is_refused() {
    for (version, kind, remedy) in [
        ("v1", "Nod", "kind: unknown kind: write Node"),
        ("v1", "pod", "kind: unknown kind: write Pod"),
        (
            "apps/v1",
            "Deploymnet",
            "kind: unknown kind: write Deployment",
        ),
        (
            "apps/v1",
            "Job",
            "apiVersion: unknown for this kind: write batch/v1",
        ),
        (
            "gpuclod.dev/v1",
            "GPUJob",
            "kind: unknown kind: write GpuJob",
        ),
        ("v1", "Lsit", "kind: unknown kind of list: write List"),
    ] {
        let object = format!("apiVersion: {version}\nkind: {kind}\nitems: []\n");
        simulate_yaml(&[node("a", ""), object], "").fails_with(&["in.yaml:", remedy]);
    }
}

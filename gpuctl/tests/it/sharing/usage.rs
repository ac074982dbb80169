//! `gpuctl usage` on dumps.

use std::fs;

use super::*;

fn usage(flags: &str, objects: &[Value]) -> Value {
    run(&format!("usage -o json -f - {flags}"), &dump(objects)).json(0)
}

const FIGURES: &str = "name cards used free";

#[test]
fn every_way_of_advertising_gives_the_physical_cards() {
    let t4 = "gpu.count=4 gpu.replicas=4 gpu.product=Tesla-T4";
    let mixed = "mig-1g.10gb=2 mig-2g.20gb=1 mig-3g.40gb=1";
    let objects = [
        node(
            "1",
            "gpu.product=NVIDIA-GB200 gpu.count=4 gpu.memory=189471 gpu.replicas=1",
            "gpu=4",
        ),
        node("2", &format!("{t4}-SHARED"), "gpu=16"),
        node("3", t4, "gpu=0 gpu.shared=16"),
        node(
            "4",
            "gpu.product=NVIDIA-H100-80GB-HBM3-SHARED gpu.count=8 gpu.replicas=10 gpu.sharing-strategy=mps",
            "gpu=80",
        ),
        node(
            "5",
            "gpu.product=NVIDIA-H100-80GB-HBM3-MIG-1g.10gb mig.strategy=single gpu.count=56 gpu.memory=9984",
            "gpu=56",
        ),
        node(
            "6",
            &format!("{H100} mig.strategy=mixed gpu.count=1 gpu.replicas=0"),
            mixed,
        ),
        node(
            "7",
            "gpu.product=NVIDIA-H100-80GB-HBM3-SHARED gpu.count=8 gpu.replicas=80000",
            "gpu=640000",
        ),
        node("cpu", "", ""),
        pod("a/1", "1", "gpu=3"),
        pod("a/2", "2", "gpu=1"),
        pod("a/3", "3", "gpu.shared=6"),
        pod("a/4", "4", "gpu=1"),
        pod("a/5", "5", "gpu=56"),
        pod("a/6", "6", "mig-3g.40gb=1 mig-1g.10gb=1"),
        pod("a/7", "7", "gpu=40000"),
    ];
    let report = usage("", &objects);
    // Seven 1g instances take seven eighths of a card, and the last eighth is not free.
    let expected = [
        "1 4 3 1",
        "2 4 0.25 3.75",
        "3 4 1.5 2.5",
        "4 8 0.1 7.9",
        "5 8 7 0",
        "6 1 0.625 0.375",
        "7 8 0.5 7.5",
    ];
    assert_eq!(rows(&report, FIGURES), expected);
    assert_eq!(
        report["rows"][2]["units"],
        json!({"nvidia.com/gpu.shared": {"advertised": 16, "used": 6, "free": 10}})
    );
    assert_eq!(report["total"]["cards"], 37);
    let by_type = rows(&usage("--by type", &objects), "name nodes cards used");
    assert_eq!(
        by_type,
        ["GB200 1 4 3", "H100-80GB-HBM3 4 25 8.225", "T4 2 8 1.75"]
    );
}

#[test]
fn only_what_a_pod_could_get_is_free() {
    let eight = format!("{H100} gpu.count=8");
    let (mut cordoned, mut ended) = (
        node("cordoned", &eight, "gpu=8"),
        pod("a/ended", "sick", "gpu=1"),
    );
    cordoned["spec"] = json!({"unschedulable": true});
    ended["status"] = json!({"phase": "Succeeded"});
    let objects = [
        cordoned,
        node("plugin-down", &eight, "gpu=0"),
        node("sick", &eight, "gpu=7"),
        pod("a/stays", "plugin-down", "gpu=2"),
        pod("a/twice-listed", "sick", "gpu=1"),
        pod("a/twice-listed", "sick", "gpu=1"),
        pod("a/waits", "", "gpu=1"),
        ended,
    ];
    assert_eq!(
        rows(&usage("", &objects), FIGURES),
        ["cordoned 8 0 0", "plugin-down 8 2 0", "sick 8 1 6"]
    );
}

#[test]
fn claims_are_counted_and_a_node_that_publishes_both_ways_counts_once() {
    let mut divisible = device("gpu-0", None);
    divisible["allowMultipleAllocations"] = true.into();
    let mut quarter = claim("quarter", "shared", "gpu-0");
    let result = &mut quarter["status"]["allocation"]["devices"]["results"][0];
    result["shareID"] = "1".into();
    result["consumedCapacity"] = json!({"memory": "20Gi"});
    let mut dynamic = vec![device("gpu-0", None), device("gpu-1", None)];
    dynamic.extend([0, 4].map(|at| device(&format!("gpu-0-mig-3g40gb-9-{at}"), Some("3g.40gb"))));
    dynamic.extend((0..7).map(|at| device(&format!("gpu-0-mig-1g10gb-19-{at}"), Some("1g.10gb"))));
    let objects = [
        node("both", &format!("{H100} gpu.count=3"), "gpu=3"),
        slice(
            "both",
            &["gpu-0", "gpu-1", "gpu-2"].map(|name| device(name, None)),
        ),
        claim("whole", "both", "gpu-1"),
        pod("default/p", "both", "gpu=1"),
        slice("dynamic", &dynamic),
        claim("half", "dynamic", "gpu-0-mig-3g40gb-9-0"),
        claim("eighth", "dynamic", "gpu-0-mig-1g10gb-19-6"),
        slice("shared", &[divisible]),
        quarter,
    ];
    assert_eq!(
        rows(&usage("", &objects), FIGURES),
        ["both 3 2 1", "dynamic 2 0.625 1.25", "shared 1 0.25 0.75"]
    );
    assert_eq!(
        rows(&usage("--by namespace", &objects), "name used"),
        ["default 2.875"]
    );
}

#[test]
fn pods_that_share_a_claim_all_count_and_a_dump_without_claims_is_noted() {
    let [a, b] = ["a", "b"].map(|name| {
        let mut pod = pod(&format!("default/{name}"), "n", "");
        pod["metadata"]["uid"] = name.into();
        pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": "c"}]);
        pod
    });
    let mut claim = claim("c", "n", "gpu-0");
    claim["status"]["reservedFor"] = json!([{"uid": "a"}, {"uid": "b"}]);
    let objects = [claim, slice("n", &[device("gpu-0", None)]), a, b];
    let report = usage("--by namespace", &objects);
    assert_eq!(rows(&report, "name pods used"), ["default 2 1"]);
    let ran = run("usage -f -", &dump(&objects[1..]));
    assert!(ran.stderr.contains("no ResourceClaim"), "{ran:?}");
}

#[test]
fn a_kind_is_known_by_its_group_and_version_too() {
    let other =
        json!({"apiVersion": "projectcalico.org/v3", "kind": "Node", "metadata": {"name": "n"}});
    let report = usage("", &[node("n", "", "gpu=4"), other]);
    assert_eq!(rows(&report, FIGURES), ["n 4 0 4"]);
    for version in ["v1alpha3", "v1beta1"] {
        let mut old = slice("n", &[]);
        old["apiVersion"] = format!("resource.k8s.io/{version}").into();
        run("usage -f -", &dump(&[old])).fails_with(&["resourceslices.v1.resource.k8s.io"]);
    }
}

#[test]
fn an_orphaned_worker_counts_for_the_queue_that_admitted_its_job() {
    let mut orphan = pod("default/w", "n", "gpu=4");
    orphan["spec"]["schedulerName"] = "gpujob".into();
    orphan["metadata"]["labels"] = json!({"gpucloud.dev/queue": "theirs"});
    orphan["metadata"]["annotations"] = json!({"gpucloud.dev/charged-to": "ours"});
    let report = usage("--by queue", &[node("n", "", "gpu=8"), orphan]);
    assert_eq!(rows(&report, "name pods used"), ["ours 1 4"]);
}

#[test]
fn pods_are_summed_by_namespace_and_by_queue() {
    let ours = |name, limits| {
        let mut pod = pod(name, "n", limits);
        pod["spec"]["schedulerName"] = "gpujob".into();
        pod
    };
    let (mut worker, mut labelled) = (ours("default/w", "gpu=4"), ours("b/l", "gpu=3"));
    worker["metadata"]["ownerReferences"] = json!([{"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "name": "j", "uid": "u", "controller": true}]);
    labelled["metadata"]["labels"] = json!({"gpucloud.dev/queue": "speech"});
    let mut relabelled = ours("b/r", "gpu=5");
    relabelled["metadata"]["labels"] = json!({"gpucloud.dev/queue": "other"});
    relabelled["metadata"]["annotations"] =
        json!({"gpucloud.dev/admission": r#"{"v":1,"queue":"speech","start":1}"#});
    let mut job = job("j", 1, Value::Null);
    job["status"] = json!({"phase": "Running", "queue": "vision"});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "b", "labels": {"gpucloud.dev/queue": "team-b"}}});
    let objects = [
        node("n", "", "gpu=16"),
        job,
        namespace,
        worker,
        labelled,
        relabelled,
        ours("b/n", "gpu=2"),
        pod("b/other", "n", "gpu=1"),
    ];
    let by = |flags| rows(&usage(flags, &objects), "name pods used");
    assert_eq!(by("--by namespace"), ["b 4 11", "default 1 4"]);
    assert_eq!(
        by("--by queue"),
        ["speech 2 8", "vision 1 4", "team-b 1 2", "null 1 1"]
    );
    assert_eq!(by("--by queue -n default"), ["vision 1 4"]);
}

#[test]
fn the_table_has_bars_and_spells_out_control_characters() {
    let objects = [
        node("a\x1b[2J", "", "gpu=4"),
        pod("a/p", "a\x1b[2J", "gpu=1"),
    ];
    let table = run("usage -f -", &dump(&objects)).stdout;
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        row.join(" "),
        r"a\u{1b}[2J <unknown> 4 1 3 ████░░░░░░░░░░░░ gpu 1/4"
    );
    run("usage -f -", &dump(&objects[1..])).fails_with(&["no Node", "kubectl get"]);
}

#[test]
fn captured_slices_and_labels_are_read() {
    let Some(slices) = vendor_file("resourceslices-2x8-h100.yaml") else {
        return;
    };
    let report = Ran::new(gpuctl("usage -o json -f").arg(slices)).json(0);
    assert_eq!(
        rows(&report, "name type cards free"),
        [
            "gpu-node-1 H100-80GB-HBM3 8 8",
            "gpu-node-2 H100-80GB-HBM3 8 8"
        ]
    );
    for (mode, allocatable) in [
        ("disabled", "gpu=1"),
        ("mixed", "mig-1g.10gb=2 mig-2g.20gb=1 mig-3g.40gb=1"),
    ] {
        let labels = fs::read(vendor_file(&format!("node-labels-h100-mig-{mode}.json")).unwrap());
        let mut node = node("n", "", allocatable);
        node["metadata"]["labels"] = serde_json::from_slice(&labels.unwrap()).unwrap();
        assert_eq!(
            rows(&usage("", &[node]), "type cards free"),
            ["H100-80GB-HBM3 1 1"]
        );
    }
}

#[test]
fn by_class_a_node_counts_in_the_first_class_that_matches() {
    let mut objects = vec![
        node("1", "gpu.product=L4 gpu.count=4", "gpu=4"),
        node("2", "gpu.product=L4 gpu.count=2", "gpu=2"),
        node("3", "gpu.product=T4 gpu.count=1", "gpu=1"),
        pod("a/1", "1", "gpu=3"),
    ];
    run("usage --by class -f -", &dump(&objects)).fails_with(&["spec.nodeClasses"]);
    let classes = json!([
        {"name": "large", "matchLabels": {"nvidia.com/gpu.count": "4"}},
        {"name": "l4", "matchLabels": {"nvidia.com/gpu.product": "L4"}},
    ]);
    let (metadata, spec) = (json!({"name": "default"}), json!({"nodeClasses": classes}));
    objects.push(json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuTopology", "metadata": metadata, "spec": spec}));
    let report = usage("--by class", &objects);
    let rows = report["rows"].as_array().unwrap().iter();
    let rows = rows.map(|row| (row["name"].as_str(), row["free"].as_f64().unwrap()));
    assert_eq!(
        Vec::from_iter(rows),
        [(None, 1.0), (Some("l4"), 2.0), (Some("large"), 1.0)]
    );
}

//! `gpuctl usage --prometheus`, for each way of holding a card.

use serde_json::{Value, json};

use super::{ENGINE, Prometheus, UTIL, add_each_spelling, card};
use crate::Ran;
use crate::sharing::{H100, claim, device, dump, node, pod, rows, run, slice};

fn usage(prometheus: &Prometheus, flags: &str, objects: &[Value]) -> Ran {
    let arguments = format!("usage -f - --prometheus {} {flags}", prometheus.url());
    run(&arguments, &dump(objects))
}

/// Each row as `name used busy idle notMeasured`.
fn figures(prometheus: &Prometheus, flags: &str, objects: &[Value]) -> Vec<String> {
    let report = usage(prometheus, &format!("-o json {flags}"), objects).json(0);
    rows(&report, "name used busy idle notMeasured")
}

#[test]
fn every_spelling_of_the_exporters_series_gives_the_same_figures() {
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    let nodes = add_each_spelling(&prometheus, 30, 2.0);
    let objects = nodes.map(|it| {
        [
            node(it, H100, "gpu=8"),
            pod(&format!("team/{it}"), it, "gpu=1"),
        ]
    });
    let objects = objects.as_flattened();
    let wanted = |idle| nodes.map(|it| format!("{it} 1 0.02 {idle} 0.0"));
    assert_eq!(figures(&prometheus, "", objects), wanted("1.0"));
    assert_eq!(
        figures(&prometheus, "--idle-below 1%", objects),
        wanted("0.0")
    );
    assert_eq!(
        figures(&prometheus, "--idle-for 1h", objects),
        wanted("0.0")
    );
}

#[test]
fn the_workloads_that_hold_idle_cards_are_named() {
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    let (always, now) = (prometheus.last(60), prometheus.now);
    let add = |index, pod, times, value| {
        prometheus.add(&format!("{UTIL} {}", card("a", index, pod)), times, value);
    };
    add(0, "vision/train-0", always.clone(), 90.0);
    add(1, "vision/train-0", always.clone(), 0.0);
    add(2, "vision/train-1", always.clone(), 0.0);
    add(3, "speech/notebook", always.clone(), 0.0);
    // A pod that has just got a free card, and one whose card is no longer reported.
    add(4, "", always.start..now - 120, 0.0);
    add(4, "speech/starting", prometheus.last(2), 0.0);
    add(5, "speech/lost", always.start..now - 120, 0.0);
    add(6, "", always.clone(), 0.0);
    // The preferred metric wins.
    prometheus.add(
        &format!("{ENGINE} {}", card("a", 0, "vision/train-0")),
        always,
        0.5,
    );

    let worker = |name, limits| {
        let mut pod = pod(name, "a", limits);
        pod["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "name": "train", "uid": "u", "controller": true,
        }]);
        pod
    };
    let objects = [
        node("a", H100, "gpu=8"),
        node("b", H100, "gpu=8"),
        worker("vision/train-0", "gpu=2"),
        worker("vision/train-1", "gpu=1"),
        pod("speech/notebook", "a", "gpu=1"),
        pod("speech/starting", "a", "gpu=1"),
        pod("speech/lost", "a", "gpu=1"),
        pod("other/unseen", "b", "gpu=4"),
        pod("gpu-operator/exporter-x", "a", ""),
    ];
    let ran = usage(&prometheus, "", &objects);
    assert_eq!(
        ran.stdout,
        "\
NODE   TYPE            CARDS  USED  BUSY  IDLE  NOT-MEASURED  FREE  USE               UNITS (USED/ADVERTISED)
a      H100-80GB-HBM3  8      6     0.9   3     1             2     ████████████░░░░  gpu 6/8
b      H100-80GB-HBM3  8      4     -     -     4             4     ████████░░░░░░░░  gpu 4/8
total                  16     10    0.9   3     5             6     ██████████░░░░░░

Workloads with cards that have been under 5% busy for 15m:
NAMESPACE  WORKLOAD      USED  BUSY  IDLE  IDLE ON
vision     train         3     0.9   2     a
speech     pod/notebook  1     0     1     a
"
    );
    assert!(
        ran.stderr.contains("held on a, b is not measured"),
        "{ran:?}"
    );
    assert_eq!(
        figures(&prometheus, "--by namespace", &objects),
        [
            "other 4 null null 4.0",
            "speech 3 0.0 1.0 1.0",
            "vision 3 0.9 2.0 0.0"
        ]
    );
    let report = usage(&prometheus, "--by queue -n speech -o json", &objects).json(0);
    assert_eq!(rows(&report, "used idle"), ["3 1.0"]);
    assert_eq!(
        report["idleWorkloads"],
        json!([{
            "namespace": "speech", "name": "pod/notebook", "nodes": ["a"],
            "used": 1.0, "busy": 0.0, "idle": 1.0, "notMeasured": 0.0,
        }])
    );
}

#[test]
fn a_restart_of_the_exporter_does_not_make_a_pause_look_idle() {
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    let series = format!("{UTIL} {}", card("a", 0, "team/p"));
    let restart = prometheus.last(1).start;
    prometheus.add(&series, prometheus.last(60).start..restart, 8.0);
    prometheus.add(&format!("{series} pod=exporter-y"), prometheus.last(1), 0.0);
    let objects = [node("a", H100, "gpu=8"), pod("team/p", "a", "gpu=1")];
    let total = &usage(&prometheus, "-o json", &objects).json(0)["total"];
    assert_eq!(total["idle"], 0.0);
    assert!(
        (0.06..0.08).contains(&total["busy"].as_f64().unwrap()),
        "{total}"
    );
}

#[test]
fn parts_of_cards_count_as_parts() {
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    let add = |metric, node, pod, more: &str, value| {
        let series = format!("{metric} {} {more}", card(node, 0, pod));
        prometheus.add(&series, prometheus.last(30), value);
    };
    // Some versions report the usual metric as 0 for MIG instances.
    for (pod, instance, value) in [("mig-busy/p", 1, 1.2), ("mig-idle/p", 2, 0.0)] {
        let labels = format!("GPU_I_PROFILE=3g.40gb GPU_I_ID={instance}");
        add(ENGINE, "mig", pod, &labels, value);
        add(UTIL, "mig", pod, &labels, 0.0);
    }
    // By default a shared card names only one of its pods.
    add(UTIL, "plain", "plain-named/p", "", 0.0);
    // With KUBERNETES_VIRTUAL_GPUS each pod has a copy of the card's series, or in newer versions its own.
    add(UTIL, "copied", "copied-1/p", "vgpu=0 pod_uid=1", 40.0);
    add(UTIL, "copied", "copied-2/p", "vgpu=1 pod_uid=2", 40.0);
    add(UTIL, "own", "", "", 20.0);
    for (pod, replica, value) in [("own-busy/p", 0, 20.0), ("own-idle/p", 1, 0.0)] {
        add(
            UTIL,
            "own",
            pod,
            &format!("vgpu={replica} pod_uid={replica}"),
            value,
        );
        add(ENGINE, "own", pod, &format!("vgpu={replica}"), 0.2);
    }
    // Two pods share one claim.
    let dra = "dra_claim_name=c dra_claim_namespace=default dra_driver_name=gpu.nvidia.com dra_device_name=gpu-0";
    add(UTIL, "dra", "default/first", dra, 50.0);
    add(UTIL, "dra", "default/second", dra, 50.0);

    let instance = format!("{dra} dra_mig_profile=3g.40gb GPU_I_PROFILE=3g.40gb GPU_I_ID=1");
    add(ENGINE, "dra-mig", "dra-mig/p", &instance, 0.0);

    let sliced = format!("{H100} gpu.count=1 gpu.replicas=4 gpu.sharing-strategy=time-slicing");
    let mig = format!("{H100} gpu.count=1 mig.strategy=mixed mig-3g.40gb.count=2");
    let mut objects = vec![node("mig", &mig, "mig-3g.40gb=2"), node("dra", "", "")];
    objects.extend(["plain", "copied", "own"].map(|it| node(it, &sliced, "gpu=4")));
    for name in
        "mig-busy mig-idle plain-named plain-unnamed copied-1 copied-2 own-busy own-idle".split(' ')
    {
        let (node, _) = name.split_once('-').unwrap();
        let limits = if node == "mig" {
            "mig-3g.40gb=1"
        } else {
            "gpu=1"
        };
        objects.push(pod(&format!("{name}/p"), node, limits));
    }
    let mut shared = claim("c", "dra", "gpu-0");
    let users = ["first", "second"].map(|name| {
        let mut pod = pod(&format!("default/{name}"), "dra", "");
        pod["metadata"]["uid"] = name.into();
        objects.push(pod);
        json!({"resource": "pods", "name": name, "uid": name})
    });
    shared["status"]["reservedFor"] = json!(users);
    objects.extend([slice("dra", &[device("gpu-0", None)]), shared]);
    let (mut user, mut own) = (
        pod("dra-mig/p", "dra-mig", ""),
        claim("c", "dra-mig", "mig-0"),
    );
    (user["metadata"]["uid"], own["metadata"]["namespace"]) = ("p".into(), "dra-mig".into());
    own["status"]["reservedFor"] = json!([{"resource": "pods", "name": "p", "uid": "p"}]);
    objects.extend([
        slice("dra-mig", &[device("mig-0", Some("3g.40gb"))]),
        user,
        own,
    ]);
    assert_eq!(
        figures(&prometheus, "--by namespace", &objects),
        [
            "default 1 0.5 0.0 0.0",
            "dra-mig 0.5 0.0 0.5 0.0",
            "mig-busy 0.5 0.5 0.0 0.0",
            "mig-idle 0.5 0.0 0.5 0.0",
            "copied-1 0.25 0.1 0.0 0.0",
            "copied-2 0.25 0.1 0.0 0.0",
            "own-busy 0.25 0.2 0.0 0.0",
            "own-idle 0.25 0.0 0.25 0.0",
            "plain-named 0.25 0.0 0.25 0.0",
            "plain-unnamed 0.25 null null 0.25",
        ]
    );
}

#[test]
fn a_prometheus_without_the_exporter_measures_nothing() {
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    let objects = [node("a", H100, "gpu=8"), pod("team/p", "a", "gpu=2")];
    let ran = usage(&prometheus, "-o json", &objects);
    assert_eq!(
        rows(&ran.json(0), "busy idle notMeasured"),
        ["null null 2.0"]
    );
    assert!(ran.stderr.contains("check that it scrapes"), "{ran:?}");
    let elsewhere = format!("usage -f - --prometheus {}/metrics", prometheus.url());
    run(&elsewhere, &dump(&objects)).fails_with(&["404 Not Found", "not as Prometheus' API"]);
}

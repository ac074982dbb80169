//! What a job's spec becomes, and what is refused.

use std::collections::BTreeSet;

use gpu_types::{GpuJob, Worker, crds};
use serde_json::{Value, json};

pub fn named(name: &str, spec: Value) -> GpuJob {
    serde_json::from_value(
        json!({"metadata": {"name": name, "namespace": "team", "uid": "u1"}, "spec": spec}),
    )
    .unwrap()
}

pub fn pod(spec: Value, worker: Worker<'_>) -> Value {
    serde_json::to_value(named("train", spec).worker_pod(worker).unwrap()).unwrap()
}

#[test]
fn an_image_alone_is_one_worker_with_one_gpu() {
    let pod = pod(json!({"image": "i"}), Worker::default());
    assert_eq!(pod["metadata"]["ownerReferences"][0]["uid"], "u1");
    assert_eq!(
        pod["metadata"]["labels"],
        json!({"gpucloud.dev/job": "train", "gpucloud.dev/rank": "0", "gpucloud.dev/attempt": "1"})
    );
    assert_eq!(
        pod["spec"],
        json!({
            "schedulerName": "gpujob",
            "restartPolicy": "Never",
            "hostname": "train-0",
            "volumes": [{"name": "gpujob-shm", "emptyDir": {"medium": "Memory"}}],
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
            "containers": [{
                "name": "worker",
                "image": "i",
                "env": [
                    {"name": "GPUJOB_RANK", "value": "0"},
                    {"name": "GPUJOB_WORKERS", "value": "1"},
                    {"name": "GPUJOB_ATTEMPT", "value": "1"},
                    {"name": "GPUJOB_LEADER", "value": "localhost"},
                ],
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "volumeMounts": [{"name": "gpujob-shm", "mountPath": "/dev/shm"}],
                "resources": {"limits": {"nvidia.com/gpu": "1"}, "requests": {"nvidia.com/gpu": "1"}},
            }],
        })
    );
}

#[test]
fn a_job_without_gpus_neither_requests_them_nor_tolerates_their_taint() {
    let pod = pod(json!({"image": "i", "gpus": 0}), Worker::default());
    assert!(!pod.to_string().contains("nvidia"), "{pod}");
}

#[test]
fn only_a_container_that_a_device_plugin_serves_can_see_cards_by_its_image() {
    let hidden = |gpus: u32, resource: &str| {
        let other = |name| json!({"name": name, "image": "cuda"});
        let template =
            json!({"spec": {"containers": [{}, other("side")], "initContainers": [other("init")]}});
        let spec = json!({"image": "cuda", "gpus": gpus, "template": template});
        let spec = pod(spec, Worker::default().on(resource))["spec"].take();
        let void = json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"});
        [
            &spec["containers"][0],
            &spec["containers"][1],
            &spec["initContainers"][0],
        ]
        .map(|it| it["env"].as_array().unwrap().contains(&void))
    };
    assert_eq!(hidden(1, "nvidia.com/gpu"), [false, true, true]);
    assert_eq!(hidden(1, "gpu.nvidia.com/gpu"), [true; 3]);
    assert_eq!(hidden(0, "nvidia.com/gpu"), [true; 3]);

    let with =
        |value| json!({"image": "i", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": value}]});
    let refusal = named("train", with("all"))
        .validate()
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("spec.env[0]") && refusal.contains("spec.gpus"),
        "{refusal}"
    );
    let refusal = named("train", with("none")).validate().unwrap_err();
    assert!(refusal.to_string().contains("own cards"), "{refusal}");
    let mut without_gpus = with("none");
    without_gpus["gpus"] = json!(0);
    named("train", without_gpus).validate().unwrap();
}

#[test]
fn the_first_container_takes_the_top_level_fields_and_keeps_its_own() {
    let spec = json!({
        "image": "i", "args": ["$(GPUJOB_RANK)"], "gpus": 2, "workers": 4,
        "env": [{"name": "A", "value": "b"}],
        "resources": {"limits": {"cpu": 4}},
        "template": {
            "metadata": {"labels": {"team": "vision"}},
            "spec": {"containers": [{"workingDir": "/w", "command": ["run"]}, {"name": "logs", "image": "l"}]},
        },
    });
    let pod = pod(spec, Worker::new(3, 2).on("amd.com/gpu"));
    let [worker, sidecar] = &pod["spec"]["containers"].as_array().unwrap()[..] else {
        panic!("{pod}")
    };
    assert_eq!(
        (&worker["workingDir"], &worker["command"]),
        (&json!("/w"), &json!(["run"]))
    );
    assert_eq!(
        worker["resources"]["limits"],
        json!({"cpu": "4", "amd.com/gpu": "2"})
    );
    let values: Vec<_> = worker["env"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| &one["value"])
        .collect();
    assert_eq!(values, ["3", "4", "2", "train-0.train", "b"]);
    assert_eq!(
        (&sidecar["image"], &sidecar["resources"]),
        (&json!("l"), &Value::Null)
    );
    assert_eq!(pod["spec"]["tolerations"][0]["key"], "amd.com/gpu");
    assert_eq!(pod["metadata"]["labels"]["team"], "vision");
}

#[test]
fn long_names_give_valid_and_distinct_pod_names_and_labels() {
    let mut labels = BTreeSet::new();
    for dot in 40..70 {
        let job = named(
            &format!("{}.{}", "a".repeat(dot), "b".repeat(150)),
            json!({"image": "i"}),
        );
        let names: BTreeSet<_> = [(0, 1), (9999, 1), (0, 2)]
            .map(|(rank, attempt)| {
                job.worker_pod(Worker::new(rank, attempt))
                    .unwrap()
                    .metadata
                    .name
                    .unwrap()
            })
            .into();
        assert_eq!(names.len(), 3);
        for name in names.iter().chain([&job.label()]) {
            assert!(name.len() <= 63 && !name.contains(".-"), "{name}");
        }
        assert!(labels.insert(job.label()));
    }
}

/// A new release must find the pods that an older one created.
#[test]
fn pod_names_never_change() {
    assert_eq!(
        pod(json!({"image": "i"}), Worker::new(3, 2))["metadata"]["name"],
        "train-3-08c47b09"
    );
}

#[test]
fn what_is_too_deep_for_the_api_servers_rules_is_refused_by_field() {
    let in_pod = |pod| json!({"image": "i", "template": {"spec": pod}});
    for (spec, field) in [
        (json!({"image": " "}), "spec.image"),
        (
            json!({"image": "i", "env": [{"name": "GPUJOB_RANK"}]}),
            "spec.env[0].name",
        ),
        (
            json!({"image": "i", "resources": {"limits": {"nvidia.com/mig-1g.10gb": 1}}}),
            "spec.resources.limits[nvidia.com/mig-1g.10gb]",
        ),
        (
            json!({"image": "i", "template": {"metadata": {"name": "x"}}}),
            "spec.template.metadata",
        ),
        (
            json!({"image": "i", "template": {"metadata": {"labels": {"gpucloud.dev/rank": "1"}}}}),
            "spec.template.metadata.labels",
        ),
        (
            json!({"image": "i", "template": {"metadata": {"annotations": {"gpucloud.dev/admission": "{}"}}}}),
            "spec.template.metadata.annotations",
        ),
        (
            in_pod(json!({"hostname": "h"})),
            "spec.template.spec.hostname",
        ),
        (
            in_pod(json!({"containers": [{}, {"image": "x"}]})),
            "spec.template.spec.containers[1].name",
        ),
        (
            in_pod(json!({"containers": [{"restartPolicy": "Always"}]})),
            "spec.template.spec.containers[0].restartPolicy",
        ),
        (
            in_pod(json!({"initContainers": [{"name": "x"}]})),
            "spec.template.spec.initContainers[0].image",
        ),
        (
            in_pod(json!({"containers": [{"resources": {"limits": {"amd.com/gpu": 1}}}]})),
            "spec.template.spec.containers[0].resources.limits[amd.com/gpu]",
        ),
    ] {
        assert_eq!(named("train", spec).validate().unwrap_err().field, field);
    }
}

#[test]
fn the_definitions_fit_the_annotation_of_kubectl_apply() {
    for crd in crds() {
        assert!(serde_json::to_vec(&crd).unwrap().len() < 128 << 10);
    }
}

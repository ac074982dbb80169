//! What the API server makes of the definitions.

use gpu_types::{GpuJob, GpuQueue, GpuTopology, manifest};
use reconcile_testkit::eventually;
use serde_json::json;

use crate::cluster::{Cluster, job};

/// What our own checks say of a manifest that never meets an API server.
fn refusal_from_a_file(text: &str) -> Option<String> {
    let document = &manifest::parse("f", text).unwrap()[0];
    let checked = match document.kind() {
        "GpuJob" => document.decode_strict::<GpuJob>().map(|job| job.validate()),
        "GpuQueue" => document
            .decode_strict::<GpuQueue>()
            .map(|queue| queue.validate()),
        _ => document
            .decode_strict::<GpuTopology>()
            .map(|topology| topology.validate()),
    };
    checked.map_or_else(
        |error| Some(error.to_string()),
        |valid| valid.err().map(|invalid| invalid.to_string()),
    )
}

#[tokio::test]
async fn the_api_server_refuses_bad_resources_by_field_and_so_do_our_checks_of_files() {
    let Some(cluster) = Cluster::new().await else {
        return;
    };
    let jobs = [
        ("{image: i, gpus: -1}", "spec.gpus"),
        ("{image: i, gpus: 0.5}", "spec.gpus"),
        ("{image: i, gpus: 5000}", "spec.gpus"),
        ("{image: i, workers: 0}", "spec.workers"),
        ("{image: i, workers: -2}", "spec.workers"),
        ("{image: i, workers: 10001}", "spec.workers"),
        ("{gpus: 1}", "spec.image"),
        ("{image: null}", "spec.image"),
        ("{image: ''}", "spec.image"),
        ("{image: i, gpu: 1}", "spec.gpu"),
        (
            "{image: i, template: {spec: {nodeName: a}}}",
            "spec.template.spec.nodeName",
        ),
        (
            "{image: i, template: {spec: {schedulerName: other}}}",
            "spec.template.spec.schedulerName",
        ),
        (
            "{image: i, template: {spec: {restartPolicy: Always}}}",
            "spec.template.spec.restartPolicy",
        ),
        (
            "{image: i, template: {spec: {schedulingGates: [{name: g}]}}}",
            "spec.template.spec.schedulingGates",
        ),
        (
            "{image: i, template: {spec: {containers: [{image: j}]}}}",
            "spec.image",
        ),
        (
            "{image: i, args: [a], template: {spec: {containers: [{args: [b]}]}}}",
            "spec.args",
        ),
        (
            "{image: i, resources: {limits: {nvidia.com/gpu: 1}}}",
            "spec.resources.limits",
        ),
        (
            "{image: i, resources: {requests: {cpu: junk}}}",
            "spec.resources.requests",
        ),
        (
            "{image: i, resources: {requests: {cpu: -1}}}",
            "spec.resources.requests",
        ),
        (
            "{image: i, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}",
            "spec.template.spec.containers",
        ),
        ("{image: i, gpus: 0, gpuTypes: [H100]}", "spec.gpuTypes"),
        (
            "{image: i, workers: 3, topology: {segment: {size: 2, within: rack}}}",
            "spec.topology.segment.size",
        ),
        (
            "{image: i, topology: {segment: {size: 0, within: rack}}}",
            "spec.topology.segment.size",
        ),
        ("{image: i, workers: 2, minWorkers: 3}", "spec.minWorkers"),
        ("{image: i, minWorkers: 0}", "spec.minWorkers"),
        (
            "{image: i, workers: 4, minWorkers: 3, topology: {segment: {size: 2, within: rack}}}",
            "spec.minWorkers",
        ),
        ("{image: i, gpus: 2, share: {fraction: 0.5}}", "spec.share"),
        ("{image: i, share: {isolated: true}}", "spec.share"),
        (
            "{image: i, share: {fraction: 0.5, memory: 1Gi}}",
            "spec.share",
        ),
        ("{image: i, share: {fraction: 0}}", "spec.share.fraction"),
        ("{image: i, share: {fraction: 1.5}}", "spec.share.fraction"),
        ("{image: i, share: {memory: lots}}", "spec.share.memory"),
        ("{image: i, share: {mig: small}}", "spec.share.mig"),
        ("{image: i, queue: ''}", "spec.queue"),
        ("{image: i, timeLimit: soon}", "spec.timeLimit"),
        ("{image: i, timeLimit: '90'}", "spec.timeLimit"),
        ("{image: i, timeLimit: 0s}", "spec.timeLimit"),
        (
            "{image: i, checkpointInterval: often}",
            "spec.checkpointInterval",
        ),
        (
            "{image: i, checkpointInterval: 0m}",
            "spec.checkpointInterval",
        ),
        ("{image: i, ttlAfterFinished: -1h}", "spec.ttlAfterFinished"),
        ("{image: i, maxRestarts: -1}", "spec.maxRestarts"),
        ("{image: i, framework: Torch}", "spec.framework"),
    ];
    let queue = |name: &str, spec| {
        format!(
            "apiVersion: gpucloud.dev/v1\nkind: GpuQueue\nmetadata: {{name: {name}}}\nspec: {spec}\n"
        )
    };
    let queues = [
        (queue(&"q".repeat(64), "{}"), "63 characters"),
        (queue("q", "{guarantee: {gpus: 1}}"), "spec.guarantee"),
        (queue("q", "{guarantee: {gpu: -1}}"), "spec.guarantee"),
        (queue("q", "{limit: {gpu: many}}"), "spec.limit"),
        (queue("q", "{limit: {gpus@spot: 1}}"), "spec.limit"),
        (queue("q", "{limit: {nvidia.com/gpu: 1}}"), "spec.limit"),
        (
            queue("q", "{guarantee: {gpu: 2}, limit: {gpu: 1500m}}"),
            "spec.guarantee",
        ),
        (
            queue("q", "{guarantee: {gpu: 2}, lendingLimit: {gpu: 3}}"),
            "spec.lendingLimit",
        ),
        (
            queue("q", "{guarantee: {gpu/H100: 3}, limit: {gpu/H100: 2500m}}"),
            "spec.guarantee",
        ),
        (
            queue("q", "{guarantee: {memory: 1Ti}, limit: {memory: 900Gi}}"),
            "spec.guarantee",
        ),
        (queue("q", "{weight: -1}"), "spec.weight"),
        (queue("q", "{minRuntime: 5 minutes}"), "spec.minRuntime"),
        (queue("q", "{maxTimeLimit: 0h}"), "spec.maxTimeLimit"),
    ];
    let topology = |name, levels| {
        format!(
            "apiVersion: gpucloud.dev/v1\nkind: GpuTopology\nmetadata: {{name: {name}}}\nspec: {{levels: {levels}}}\n"
        )
    };
    let topologies = [
        (topology("other", "[]"), "name it default"),
        (
            topology("default", "[{name: host, label: l}]"),
            "spec.levels[0].name",
        ),
        (
            topology("default", "[{name: a, label: l}, {name: a, label: m}]"),
            "spec.levels[1]",
        ),
        (
            topology("default", "[], nodeClasses: [{name: Spot}]"),
            "spec.nodeClasses[0].name",
        ),
        (
            topology("default", "[], nodeClasses: [{name: a}, {name: a}]"),
            "spec.nodeClasses[1]",
        ),
        (
            topology("default", "[], health: [{severity: Fatal}]"),
            "spec.health[0]",
        ),
        (
            topology(
                "default",
                "[], health: [{label: a, taint: b, severity: Fatal}]",
            ),
            "spec.health[0]",
        ),
        (
            topology(
                "default",
                "[], health: [{label: a, status: 'True', severity: Fatal}]",
            ),
            "spec.health[0].status",
        ),
        (
            topology(
                "default",
                "[], health: [{condition: A, status: bad, severity: Fatal}]",
            ),
            "spec.health[0].status",
        ),
        (
            topology(
                "default",
                "[], health: [{condition: A, value: b, severity: Fatal}]",
            ),
            "spec.health[0].value",
        ),
    ];
    for (text, field) in jobs
        .map(|(spec, field)| (job("bad", spec), field))
        .into_iter()
        .chain(queues)
        .chain(topologies)
    {
        let by_the_server = cluster.apply(&text).await.expect_err(&text);
        assert!(by_the_server.contains(field), "{text}{by_the_server}");
        let by_us = refusal_from_a_file(&text).expect(&text);
        assert!(by_us.contains(field), "{text}{by_us}");
    }
}

#[tokio::test]
async fn a_partial_template_is_stored_whole() {
    let Some(cluster) = Cluster::new().await else {
        return;
    };
    let template = json!({
        "metadata": {"labels": {"team": "vision"}, "annotations": {"a": "b"}},
        "spec": {
            "containers": [{"image": "i", "resources": {"requests": {"cpu": "0.5", "memory": 1024}}}],
            "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": "1Gi"}}],
        },
    });
    cluster
        .submit("train", &json!({"template": template}).to_string())
        .await
        .unwrap();
    assert_eq!(
        cluster.get("gj train").await["spec"],
        json!({"gpus": 1, "workers": 1, "preemptible": true, "maxRestarts": 3, "suspend": false, "template": template})
    );
    cluster
        .submit(
            "bare",
            "{image: i, template: {spec: {nodeSelector: {a: b}}}}",
        )
        .await
        .unwrap();
}

#[tokio::test]
async fn kubectl_explains_the_fields() {
    let Some(cluster) = Cluster::new().await else {
        return;
    };
    // The OpenAPI document follows a new definition by a moment.
    let text = eventually("an explanation", async || {
        cluster.try_kubectl("explain gj.spec").await.ok()
    })
    .await;
    for words in [
        "Whole cards per worker",
        "How many workers run",
        "A pod template",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

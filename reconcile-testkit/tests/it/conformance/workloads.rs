//! The stand-ins for workload controllers, against a real kube-controller-manager.

use reconcile_testkit::{
    ApiServer, ControlPlane, Kubelets, NodeBuilder, Run, Workloads, eventually,
};
use serde_json::{Value, json};

use crate::cluster::{Cluster, text};

#[tokio::test(start_paused = true)]
async fn in_process() {
    let server = ApiServer::new();
    let unserved = Workloads::builder()
        .start(server.client())
        .await
        .unwrap_err();
    assert!(
        unserved.to_string().contains("ApiServer::serve"),
        "{unserved}"
    );
    server.serve_workloads();
    let _workloads = Workloads::builder().start(server.client()).await.unwrap();
    all_cases(Cluster::new(server.client()).await).await;
}

#[tokio::test]
async fn on_a_real_server() {
    let Some(plane) = ControlPlane::shared().await else {
        return;
    };
    let c = Cluster::new(plane.client()).await;
    let _workloads = Workloads::builder()
        .in_namespace(&c.namespace)
        .start(plane.client())
        .await
        .unwrap();
    all_cases(c).await;
}

#[tokio::test]
async fn the_real_controllers() {
    let controllers = "--controllers=deployment,replicaset,statefulset,job";
    let Some(plane) = ControlPlane::builder()
        .controller_manager(&[controllers])
        .start_for_test()
        .await
    else {
        return;
    };
    all_cases(Cluster::new(plane.client()).await).await;
}

async fn all_cases(c: Cluster) {
    NodeBuilder::new(&c.namespace)
        .create(&c.client)
        .await
        .unwrap();
    let brief = std::time::Duration::from_millis(200);
    let script =
        move |pod: &k8s_openapi::api::core::v1::Pod| match pod.spec.as_ref().unwrap().containers[0]
            .image
            .as_deref()
        {
            Some("succeeds") => Run::succeed_after(brief),
            Some("fails" | "restarts") => Run::exit_after(brief, 1),
            _ => Run::forever(),
        };
    let _kubelets = Kubelets::start_in(c.client.clone(), &c.namespace, script)
        .await
        .unwrap();
    tokio::join!(
        a_deployment_rolls_and_heals(&c),
        a_stateful_set_keeps_names_and_claims(&c),
        jobs_end(&c)
    );
}

fn template(c: &Cluster, app: &str, image: &str) -> Value {
    let spec = json!({"nodeName": c.namespace, "containers": [{"name": "main", "image": image}]});
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

/// Waits for these fields of the status, for the newest spec. Returns the conditions that hold.
async fn until_status(c: &Cluster, path: &str, fields: Value) -> Vec<String> {
    let reached = async || {
        let object = c.get(path).await.ok();
        let (status, generation) = (&object["status"], &object["metadata"]["generation"]);
        let is_current = status
            .get("observedGeneration")
            .is_none_or(|it| it == generation);
        let mut fields = fields.as_object().unwrap().iter();
        (is_current && fields.all(|(name, value)| status[name] == *value)).then(|| status.clone())
    };
    let status = eventually(&format!("{path} to have {fields}"), reached).await;
    let holding = status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|it| it["status"] == "True");
    holding.map(|it| text(&it["type"]).into()).collect()
}

/// Waits until the app's pods have these values at a JSON pointer, and returns them.
async fn until_pods(c: &Cluster, app: &str, pointer: &str, expected: &[&str]) -> Vec<Value> {
    let found = async || {
        let list = c.get(&format!("pods?labelSelector=app%3D{app}")).await.ok();
        let pods = list["items"].as_array().unwrap().clone();
        let mut values: Vec<_> = pods
            .iter()
            .map(|it| it.pointer(pointer).map_or("", text))
            .collect();
        values.sort();
        (values == expected).then(|| pods.clone())
    };
    eventually(&format!("the pods of {app} to have {expected:?}"), found).await
}

const IMAGE: &str = "/spec/containers/0/image";

async fn a_deployment_rolls_and_heals(c: &Cluster) {
    let path = c.path("apps/v1", "deployments/web");
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template(c, "web", "1")});
    c.post(
        &c.path("apps/v1", "deployments"),
        json!({"metadata": {"name": "web"}, "spec": spec}),
    )
    .await
    .ok();
    let up = |count| json!({"replicas": count, "updatedReplicas": count, "availableReplicas": count, "unavailableReplicas": null});
    assert!(
        until_status(c, &path, up(2))
            .await
            .contains(&"Available".into())
    );

    c.merge(
        &path,
        json!({"spec": {"replicas": 3, "template": template(c, "web", "2")}}),
    )
    .await
    .ok();
    let pods = until_pods(c, "web", IMAGE, &["2"; 3]).await;
    assert_eq!(
        pods[0]["metadata"]["ownerReferences"][0]["kind"],
        "ReplicaSet"
    );
    let victim = format!("pods/{}", text(&pods[0]["metadata"]["name"]));
    c.delete(&victim, json!({"gracePeriodSeconds": 0}))
        .await
        .ok();
    until_pods(c, "web", IMAGE, &["2"; 3]).await;
    until_status(c, &path, up(3)).await;
}

async fn a_stateful_set_keeps_names_and_claims(c: &Cluster) {
    let path = c.path("apps/v1", "statefulsets/db");
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let spec = json!({
        "replicas": 3, "serviceName": "dbs", "selector": {"matchLabels": {"app": "db"}},
        "template": template(c, "db", "1"), "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    c.post(
        &c.path("apps/v1", "statefulsets"),
        json!({"metadata": {"name": "db"}, "spec": spec}),
    )
    .await
    .ok();
    until_status(c, &path, json!({"readyReplicas": 3})).await;
    c.merge(
        &path,
        json!({"spec": {"replicas": 2, "template": template(c, "db", "2")}}),
    )
    .await
    .ok();
    until_pods(c, "db", IMAGE, &["2"; 2]).await;
    until_status(
        c,
        &path,
        json!({"replicas": 2, "readyReplicas": 2, "updatedReplicas": 2}),
    )
    .await;
    let pods = until_pods(c, "db", "/spec/hostname", &["db-0", "db-1"]).await;
    assert_eq!(pods[1]["spec"]["subdomain"], "dbs");
    assert_eq!(
        pods[1]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"],
        "data-db-1"
    );
    assert_eq!(
        c.names("persistentvolumeclaims").await,
        ["data-db-0", "data-db-1", "data-db-2"]
    );
}

async fn jobs_end(c: &Cluster) {
    let submit = async |name: &str, mut spec: Value| {
        spec["template"] = template(c, name, name);
        let policy = if name == "restarts" {
            "OnFailure"
        } else {
            "Never"
        };
        spec["template"]["spec"]["restartPolicy"] = policy.into();
        c.post(
            &c.path("batch/v1", "jobs"),
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await
        .ok();
        c.path("batch/v1", &format!("jobs/{name}"))
    };
    let indexed =
        json!({"completions": 3, "parallelism": 2, "completionMode": "Indexed", "suspend": true});
    let good = submit("succeeds", indexed).await;
    let bad = submit("fails", json!({"backoffLimit": 0})).await;
    let restarting = submit("restarts", json!({"backoffLimit": 1})).await;
    let until_condition = async |path: &str, fields: Value, kind: &str| {
        let holds = async || {
            until_status(c, path, fields.clone())
                .await
                .contains(&kind.into())
                .then_some(())
        };
        eventually(kind, holds).await;
    };
    until_condition(&good, json!({"active": null}), "Suspended").await;
    c.merge(&good, json!({"spec": {"suspend": false}}))
        .await
        .ok();
    until_condition(&good, json!({"succeeded": 3, "active": null}), "Complete").await;
    until_pods(
        c,
        "succeeds",
        "/metadata/annotations/batch.kubernetes.io~1job-completion-index",
        &["0", "1", "2"],
    )
    .await;
    until_condition(&bad, json!({"failed": 1, "active": null}), "Failed").await;
    until_condition(&restarting, json!({"active": null}), "Failed").await;
    until_pods(c, "fails", "/metadata/labels/job-name", &["fails"]).await;
}

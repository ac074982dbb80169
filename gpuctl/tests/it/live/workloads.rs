//! `list`, `why`, `logs`, `queues` and `snapshot` for workloads that are not GpuJobs.

use reconcile_testkit::{eventually, install_crd};
use serde_json::{Value, json};

use super::{Site, fed, logs::serve_logs, rows};

fn template(gpus: u32) -> Value {
    let container = |name, gpus| json!({"name": name, "image": "i", "args": ["hunter2"], "resources": {"limits": {"nvidia.com/gpu": gpus}}});
    json!({"spec": {"restartPolicy": "Never", "schedulerName": "gpujob", "containers": [container("main", gpus), container("side", 0)]}})
}

impl Site {
    /// With KubeRay's kinds, which the operator finds at its start.
    async fn with_ray() -> Option<Self> {
        let mut site = Self::empty().await?;
        for (kind, plural) in [("RayJob", "rayjobs"), ("RayCluster", "rayclusters")] {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let definition = json!({"metadata": {"name": format!("{plural}.ray.io")}, "spec": {
                "group": "ray.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            }});
            install_crd(
                &site.plane.client(),
                &serde_json::from_value(definition).unwrap(),
            )
            .await
            .unwrap();
        }
        site.add(super::h100("a")).await;
        site.start_operator().await;
        Some(site)
    }

    /// Creates an object under its `owner`, and returns the owner references of its own children.
    fn make(
        &self,
        [api_version, kind, name]: [&str; 3],
        labels: Value,
        spec: Value,
        owner: &Value,
    ) -> Value {
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": owner});
        let object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        let uid = self.kubectl_with(
            "create -f - -o jsonpath={.metadata.uid}",
            &object.to_string(),
        );
        json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}])
    }

    fn pod(&self, name: &str, gpus: u32, labels: Value, owner: &Value) {
        self.make(
            ["v1", "Pod", name],
            labels,
            template(gpus)["spec"].take(),
            owner,
        );
    }

    /// The RayJob `tune`, with a head and two workers of these many GPUs.
    fn ray_job(&self, gpus: u32) {
        let spec = json!({"entrypoint": "hunter2", "shutdownAfterJobFinishes": true});
        let job = self.make(
            ["ray.io/v1", "RayJob", "tune"],
            json!({"team": "a"}),
            spec,
            &json!([]),
        );
        let group =
            json!({"groupName": "g", "replicas": 2, "minReplicas": 2, "template": template(gpus)});
        let spec = json!({"headGroupSpec": {"template": template(0)}, "workerGroupSpecs": [group]});
        let cluster = self.make(["ray.io/v1", "RayCluster", "tune-x"], json!({}), spec, &job);
        for (name, kind, gpus) in [
            ("tune-x-head", "head", 0),
            ("tune-x-w-0", "worker", gpus),
            ("tune-x-w-1", "worker", gpus),
        ] {
            let labels =
                json!({"ray.io/cluster": "tune-x", "ray.io/node-type": kind, "ray.io/group": "g"});
            self.pod(name, gpus, labels, &cluster);
        }
    }

    /// What gpuctl prints, once that holds `words`.
    async fn says_in_time(&self, arguments: &str, words: &[&str]) -> String {
        let last = std::cell::RefCell::new(String::new());
        let look = async || {
            let text = self.says(arguments);
            let squeezed = rows(&text).join("\n");
            let lacking = Vec::from_iter(words.iter().filter(|it| !squeezed.contains(**it)));
            if last.replace(format!("{lacking:?}")) != *last.borrow() {
                println!("{text}lacks {lacking:?}");
            }
            lacking.is_empty().then_some(text)
        };
        eventually(&format!("{arguments} to say {words:?}"), look).await
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_workload_is_listed_once_under_its_kind_and_name() {
    let Some(site) = Site::with_ray().await else {
        return;
    };
    site.admit_member().await;
    site.queue("default", "{}");
    site.submit("train", "--gpus 1", "Ready");
    site.ray_job(2);
    let none = json!([]);
    let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": {"template": template(9)}}});
    let cron = site.make(["batch/v1", "CronJob", "nightly"], json!({}), spec, &none);
    let run = site.make(
        ["batch/v1", "Job", "nightly-1"],
        json!({}),
        json!({"template": template(9)}),
        &cron,
    );
    site.pod("nightly-1-a", 9, json!({}), &run);
    let absent = |version, kind, name| json!([{"apiVersion": version, "kind": kind, "name": name, "uid": "u", "controller": true}]);
    let mut pods = template(1);
    (pods["metadata"], pods["spec"]["restartPolicy"]) =
        (json!({"labels": {"a": "b"}}), json!("Always"));
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pods});
    site.make(["apps/v1", "Deployment", "web"], json!({}), spec, &none);
    for name in ["web-5-a", "web-5-b"] {
        site.pod(
            name,
            1,
            json!({"pod-template-hash": "5"}),
            &absent("apps/v1", "ReplicaSet", "web-5"),
        );
    }
    site.pod(
        "trial",
        0,
        json!({}),
        &absent("example.com/v1", "Experiment", "e"),
    );
    site.pod("member", 0, json!({"gpucloud.dev/gang": "G"}), &none);
    site.pod("alone", 0, json!({}), &none);
    site.kubectl("run others --image i");

    let lines = [
        "train Running default admin 1 1 ",
        "rayjob/tune Running default - 3 2 ",
        "job/nightly-1 Pending default - 1 9 ",
        "deployment/web Running default - 2 1 ",
        "experiment/e Running default - 1 0 ",
        "gang/G Pending default - 1 0 ",
        "pod/alone Running default - 1 0 ",
        "9 GPUs",
        "gpucloud.dev/gang-size",
    ];
    let table = site.says_in_time("list", &lines).await;
    assert_eq!(table.lines().count(), 8, "{table}");
    let data = site.run("list -o json").json(0);
    assert_eq!(data["items"].as_array().unwrap().len(), 1);
    let tune = data["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "rayjob/tune");
    assert_eq!(tune.unwrap()["gpus"], 4);
    site.says_in_time("queues", &["default 7 - - 7 6 1"]).await;

    let names = |arguments: &str| {
        let table = site.says(&format!("list {arguments}"));
        Vec::from_iter(
            table
                .lines()
                .skip(1)
                .map(|line| line.split(' ').next().unwrap().to_owned()),
        )
    };
    assert_eq!(names("-l team=a"), ["rayjob/tune"]);
    assert_eq!(
        names("train RayClusters.ray.io/tune-x"),
        ["train", "raycluster/tune-x"]
    );
    assert_eq!(names("cj/nightly"), ["cronjob/nightly"]);
    assert_eq!(names("experiments/e"), ["experiment/e"]);
    assert_eq!(names("-q other").len(), 0);
    // This user may read pods, but none of their owners.
    let limited = names("--as member");
    assert!(
        limited.len() == 7 && limited.contains(&"raycluster/tune-x".into()),
        "{limited:?}"
    );

    site.run("why rayjbo/tune")
        .fails_with(&["did you mean rayjob/tune"]);
    site.run("logs job/train")
        .fails_with(&["write train alone"]);
    site.run("list rayjob/gone")
        .fails_with(&["no rayjob/gone", "list -A"]);
    site.run("list tune").fails_with(&["KIND/NAME"]);
    site.run("why rayjob/tune --as member")
        .fails_with(&["may not read that kind"]);
    let refused = site.run("delete rayjob/tune");
    assert!(
        refused.code == Some(2) && refused.stderr.contains("only on GpuJobs"),
        "{refused:?}"
    );
    site.make(
        ["batch/v1", "Job", "paused"],
        json!({}),
        json!({"suspend": true, "template": template(1)}),
        &none,
    );
    assert!(
        site.says("why job/paused")
            .contains("Blocked by: Suspended")
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn why_gives_the_start_and_a_change_that_works_and_a_snapshot_agrees() {
    let Some(site) = Site::with_ray().await else {
        return;
    };
    site.admit_member().await;
    site.submit("first", "--gpus 5 --time-limit 90m", "Ready");
    site.ray_job(4);
    site.says_in_time(
        "why RayJob/tune",
        &["nodes are reserved", "Blocked by: Insufficient"],
    )
    .await;
    let report = site.run("why rayjob/tune -o json").json(0);
    assert_eq!(
        (&report["name"], &report["place"]),
        (&json!("rayjob/tune"), &json!(1))
    );
    assert!(
        report["reason"].is_string() && report["reason"] != "Unschedulable",
        "{report}"
    );
    let change = r#"with the annotation gpucloud.dev/priority: "1""#;
    assert_eq!(
        report["remedies"],
        json!([{"change": change, "preempts": [format!("{}/first", site.namespace)]}])
    );
    let limited = site.says("why raycluster/tune-x --as member");
    assert!(
        limited.contains("nodes are reserved") && limited.contains("gpujob-cluster-viewer"),
        "{limited}"
    );

    let snapshot = site.says("snapshot");
    assert!(
        !snapshot.contains("hunter2") && snapshot.matches("entrypoint").count() == 0,
        "{snapshot}"
    );
    let result = fed(crate::gpuctl("simulate -o json -f -"), &snapshot).json(0);
    let tune = &result["jobs"][1];
    assert_eq!(
        (&tune["name"], &tune["gpus"]),
        (&json!("rayjob/tune"), &json!(8.0)),
        "{result}"
    );
    assert!(
        tune["attempts"][0]["start"].as_f64() > Some(5000.0),
        "{result}"
    );

    site.kubectl("annotate rayjob/tune gpucloud.dev/priority=1");
    site.says_in_time("why rayjob/tune", &["Running: running 3 pods on a"])
        .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn logs_come_from_every_pod_and_are_followed_until_the_workload_ends() {
    let Some(site) = Site::with_ray().await else {
        return;
    };
    let requests = serve_logs(&site);
    site.ray_job(1);
    site.kubectl("wait pods --all --for=condition=Ready --timeout=120s");
    let all = ["x-head", "x-w-0", "x-w-1"].map(|pod| format!("[{pod}] one\n[{pod}] two words\n"));
    assert_eq!(site.says("logs rayjob/tune"), all.concat());
    assert_eq!(site.says("logs rayjob/tune --rank 2 --tail 5"), all[2]);
    let request = requests.lock().unwrap().pop().unwrap();
    assert!(
        request.contains("/tune-x-w-1/main?") && request.contains("tailLines=5"),
        "{request}"
    );
    site.run("logs rayjob/tune --rank 3")
        .fails_with(&["its last is 2"]);

    let mut follow = site.command("logs -f rayjob/tune --rank 0");
    let follower = std::thread::spawn(move || crate::Ran::new(&mut follow));
    let has_resumed = || {
        requests
            .lock()
            .unwrap()
            .iter()
            .any(|it| it.contains("sinceTime="))
    };
    eventually("the log to be resumed", async || {
        has_resumed().then_some(())
    })
    .await;
    site.kubectl(
        r#"patch rayjob/tune --type merge -p {"status":{"jobDeploymentStatus":"Complete"}}"#,
    );
    let ran = follower.join().unwrap();
    assert_eq!(
        (ran.code, &*ran.stdout),
        (Some(0), &*format!("{}[x-head] three\n", all[0])),
        "{ran:?}"
    );
}

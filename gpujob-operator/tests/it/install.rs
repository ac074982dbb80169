//! The chart, from `helm install` to `helm uninstall`, on a control plane of its own.

use std::fs;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use gpujob_testkit::{chart, repository};
use reconcile_testkit::{ControlPlane, Kubelets, NodeBuilder, Run, eventually};
use serde_json::{Value, json};

use crate::cluster::{Operator, job, program};

fn has_helm(test: &str) -> bool {
    let found = chart::find_helm().is_some();
    if !found {
        assert_ne!(
            std::env::var("CI").as_deref(),
            Ok("true"),
            "{test} needs helm"
        );
        let line = format!("\nleft out: {test}: found no helm\n");
        io::stderr().write_all(line.as_bytes()).unwrap();
    }
    found
}

/// Standard output, or standard error if it failed.
pub fn run(mut command: Command, arguments: &str, input: &str) -> Result<String, String> {
    command
        .args(arguments.split_whitespace())
        .stdin(Stdio::piped());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

struct Site(ControlPlane);

impl Site {
    fn attempt(&self, arguments: &str, input: &str) -> Result<String, String> {
        run(self.0.kubectl(), arguments, input)
    }

    #[track_caller]
    fn kubectl(&self, arguments: &str) -> String {
        self.attempt(arguments, "").unwrap()
    }

    fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))).unwrap()
    }

    /// Asks whether the server would create a pod with the fields in `spec`.
    fn try_pod(&self, namespace: &str, spec: &str) -> Result<String, String> {
        let pod =
            format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{{spec}}}}}");
        self.attempt(
            &format!("create --dry-run=server -f - -n {namespace}"),
            &pod,
        )
    }

    /// Kubernetes does from 1.34.
    fn serves_dra(&self) -> bool {
        self.kubectl("api-versions")
            .contains("resource.k8s.io/v1\n")
    }

    fn helm(&self, arguments: &str) -> Result<String, String> {
        run(chart::helm(&self.0).unwrap(), arguments, "")
    }

    /// The operator as the chart's pods would run it: with their flags, and their account's token.
    async fn operator(&self) -> Operator {
        let pods = eventually("two replicas that Pod Security admits", async || {
            let pods = self.get("pods -n gpujob-system")["items"].take();
            (pods.as_array()?.len() == 2).then_some(pods)
        })
        .await;
        self.start(&pods[0]["spec"])
    }

    /// Uninstalls the chart, and plays the kubelet for the pod that Helm runs after that.
    async fn uninstall(&self) {
        let helm = chart::helm(&self.0).unwrap();
        let uninstalling = tokio::task::spawn_blocking(|| run(helm, "uninstall gpujob", ""));
        let hook = "pods -n gpujob-system -l job-name=gpujob-clean-up";
        let pod = eventually("the hook's pod", async || {
            self.get(hook)["items"].get(0).cloned()
        })
        .await;
        assert!(self.start(&pod["spec"]).0.wait().unwrap().success());
        let name = pod["metadata"]["name"].as_str().unwrap();
        let done = json!({"status": {"phase": "Succeeded"}});
        self.kubectl(&format!(
            "patch pod/{name} -n gpujob-system --subresource status -p {done}"
        ));
        uninstalling.await.unwrap().unwrap();
    }

    fn start(&self, pod: &Value) -> Operator {
        let container = &pod["containers"][0];
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        let account = pod["serviceAccountName"].as_str().unwrap();
        let token = self.kubectl(&format!("create token {account} -n gpujob-system"));
        let mut config: Value =
            serde_json::from_slice(&fs::read(self.0.kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"token": token.trim()});
        let kubeconfig = self.0.kubeconfig().with_file_name("operator");
        fs::write(&kubeconfig, config.to_string()).unwrap();

        let flags = container["args"].as_array().unwrap().iter();
        let flags = flags.map(|flag| {
            flag.as_str()
                .unwrap()
                .replace("0.0.0.0:8080", "127.0.0.1:0")
                .replace("0.0.0.0:9443", "127.0.0.1:0")
        });
        let mut command = program();
        command
            .env("KUBECONFIG", kubeconfig)
            .env("RUST_LOG", "error");
        Operator(command.args(flags).spawn().unwrap())
    }
}

const TEAMS: &str = "---
{apiVersion: v1, kind: Namespace, metadata: {name: vision}}
---
{apiVersion: gpucloud.dev/v1, kind: GpuQueue, metadata: {name: vision}, spec: {namespaces: [vision]}}
---
{apiVersion: gpucloud.dev/v1, kind: GpuQueue, metadata: {name: speech}, spec: {namespaces: [speech], guarantee: {gpu: 4}}}
";
const DRA_NODE: &str = "---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: b}, spec: {
  driver: gpu.nvidia.com, nodeName: b, pool: {name: b, generation: 1, resourceSliceCount: 1},
  devices: [{name: gpu-0, capacity: {memory: {value: 15Gi}},
             attributes: {type: {string: gpu}, productName: {string: Tesla T4}, uuid: {string: GPU-0}}}]}}
";
/// What an operator leaves in the middle of a preemption and of a request for nodes, and a user's own Job.
const UNDER_WAY: &str = r#"---
{apiVersion: batch/v1, kind: Job,
 metadata: {name: victim, namespace: vision, annotations: {gpucloud.dev/suspended: '{"v":1,"gang":"a=b","at":1}'}},
 spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: paused, namespace: vision},
 spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: kube-system, labels: {gpucloud.dev/stands-for: u}},
 spec: {containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: p, namespace: kube-system, labels: {gpucloud.dev/stands-for: u}},
 template: {spec: {containers: [{name: c, image: i}]}}}
"#;
const ONE_GPU: &str = "containers: [{name: g, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]";
const USER: &str = "--as member -n vision";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn helm_installs_confines_users_and_uninstalls_cleanly() {
    if !has_helm("the chart's test") {
        return;
    }
    let plane = ControlPlane::builder().controller_manager(&[]);
    let Some(site) = plane.start_for_test().await.map(Site) else {
        return;
    };
    site.kubectl("create namespace gpujob-system");
    site.kubectl("label namespace gpujob-system pod-security.kubernetes.io/enforce=restricted");
    let install = "upgrade --install gpujob deploy/chart";
    assert!(
        site.helm(install)
            .unwrap_err()
            .contains("set image.repository")
    );
    let install = format!("{install} --set image.repository=gpujob");
    assert!(
        site.helm(&format!("{install} --set replica=3"))
            .unwrap_err()
            .contains("replica")
    );
    site.helm(&install).unwrap();
    eventually("the definitions", async || {
        site.attempt("apply -f -", TEAMS).ok()
    })
    .await;

    let client = site.0.client();
    NodeBuilder::new("a")
        .resource("nvidia.com/gpu", 8)
        .create(&client)
        .await
        .unwrap();
    let _kubelets = Kubelets::start_in(client, "vision", |_| Run::forever())
        .await
        .unwrap();
    let operator = site.operator().await;

    site.kubectl("create rolebinding user --clusterrole gpujob-user --user member -n vision");
    site.kubectl(
        "create clusterrolebinding queues --clusterrole gpujob-queue-viewer --user member",
    );
    a_namespace_with_a_queue_cannot_go_round_it(&site).await;
    site.helm(&format!(
        "{install} --set admissionPolicy.enabled=true,healthCheck.enabled=true"
    ))
    .unwrap();
    let flags =
        site.get("deployment/gpujob-operator -n gpujob-system")["spec"]["template"].to_string();
    assert!(flags.contains("--health-check-image=gpujob:"), "{flags}");
    the_policy_keeps_gpu_pods_in_the_queues(&site).await;
    a_user_stays_in_their_queue(&site);
    the_built_in_roles_gain_jobs(&site).await;

    if site.serves_dra() {
        a_claim_gets_a_finalizer(&site).await;
        the_policy_covers_claims(&site).await;
    }

    drop(operator);
    site.attempt("apply -f -", UNDER_WAY).unwrap();
    site.kubectl("annotate node a gpucloud.dev/reserved=karpenter.sh/do-not-disrupt karpenter.sh/do-not-disrupt=true");
    site.uninstall().await;
    assert_eq!(site.get("job/victim -n vision")["spec"]["suspend"], false);
    assert_eq!(site.get("job/paused -n vision")["spec"]["suspend"], true);
    assert_eq!(
        site.kubectl("get pods,podtemplates -n kube-system -o name"),
        ""
    );
    assert!(!site.get("node/a").to_string().contains("do-not-disrupt"));
    let ours = "clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,flowschemas,deployments,services,leases";
    let left = site.kubectl(&format!("get {ours} -A -o name"));
    assert!(!left.contains("gpujob"), "{left}");
    assert_eq!(site.get("gj/own -n vision")["status"]["phase"], "Running");
    // With no operator, these end only if nothing waits on a finalizer.
    site.kubectl("delete gj/own -n vision --cascade=foreground --timeout=120s");
    site.kubectl("delete -f ../deploy/chart/files/crds.yaml --timeout=120s");
    site.kubectl("delete namespace vision --timeout=120s");

    site.kubectl("apply -k ../deploy");
    site.kubectl("apply -f ../deploy/admission-policy.yaml");
}

async fn a_claim_gets_a_finalizer(site: &Site) {
    NodeBuilder::new("b")
        .create(&site.0.client())
        .await
        .unwrap();
    site.attempt("apply -f -", DRA_NODE).unwrap();
    site.attempt(
        "apply -n vision -f -",
        &job("claimed", "{image: i, queue: vision, gpuTypes: [T4]}"),
    )
    .unwrap();
    site.kubectl("wait gj/claimed -n vision --for=condition=Ready --timeout=120s");
    assert!(site.get("resourceclaims -n vision")["items"][0]["metadata"]["finalizers"].is_array());
}

fn a_user_stays_in_their_queue(site: &Site) {
    let submit = |manifest: &str| {
        site.attempt(&format!("apply -f - {USER}"), manifest)
            .unwrap()
    };
    submit(&job("own", "{image: i, queue: vision}"));
    site.kubectl(&format!(
        "wait gj/own --for=condition=Ready --timeout=120s {USER}"
    ));

    // It would fit, and it comes with the record that a placed job has.
    let placed = site.get("gj/own -n vision")["status"].take();
    submit(&format!(
        "{}status: {placed}\n",
        job("foreign", "{image: i, queue: speech}")
    ));
    site.kubectl(&format!(
        "wait gj/foreign --for=condition=Admitted=false --timeout=120s {USER}"
    ));
    let forged = json!({"status": {"placement": placed["placement"]}}).to_string();
    let patch = format!("patch gj/foreign --type merge --patch-file /dev/stdin {USER}");
    site.attempt(&patch, &forged).unwrap();
    let refusal = site
        .attempt(&format!("{patch} --subresource status"), &forged)
        .unwrap_err();
    assert!(refusal.contains("Forbidden"), "{refusal}");
    let status = site.get("gj/foreign -n vision")["status"].take();
    assert!(status["placement"].is_null(), "{status}");
    assert!(
        status["message"].as_str().unwrap().contains("speech"),
        "{status}"
    );
    assert_eq!(
        site.kubectl("get pods -n vision -o name -l gpucloud.dev/job=foreign"),
        ""
    );

    // The operator creates the pods, so no policy would stop a record that it took from a template.
    let record = json!({"v": 1, "queue": "speech", "start": 1, "shielded": true}).to_string();
    let template = json!({"metadata": {"annotations": {"gpucloud.dev/admission": record}}});
    let spec = json!({"image": "i", "queue": "vision", "template": template});
    submit(&job("smuggler", &spec.to_string()));
    site.kubectl(&format!(
        "wait gj/smuggler --for=condition=Admitted=false --timeout=120s {USER}"
    ));
    let status = site.get("gj/smuggler -n vision")["status"].to_string();
    assert!(
        status.contains("InvalidJob") && status.contains("gpucloud.dev/admission"),
        "{status}"
    );

    for forbidden in [
        r#"patch gq/speech --type merge -p {"spec":{"namespaces":["vision"]}}"#,
        r#"patch gq/vision --type merge -p {"status":{"runningJobs":0}} --subresource status"#,
        "delete gq/speech",
        "label namespace vision gpucloud.dev/queue=speech",
        "label pods --all --overwrite gpucloud.dev/queue=speech",
        "run bare --image i",
    ] {
        let refusal = site
            .attempt(&format!("{forbidden} {USER}"), "")
            .unwrap_err();
        assert!(refusal.contains("Forbidden"), "{forbidden}: {refusal}");
    }
}

async fn the_built_in_roles_gain_jobs(site: &Site) {
    site.kubectl("create rolebinding edit --clusterrole edit --user editor -n vision");
    let can = |what: &str| site.attempt(&format!("auth can-i {what} --as editor -n vision"), "");
    eventually("the edit role to take in ours", async || {
        can("create gpujobs").ok()
    })
    .await;
    assert!(can("patch gpujobs --subresource status").is_err());
}

fn seeing(cards: &str) -> String {
    format!(
        "containers: [{{name: c, image: i, env: [{{name: NVIDIA_VISIBLE_DEVICES, value: {cards}}}]}}]"
    )
}

async fn a_namespace_with_a_queue_cannot_go_round_it(site: &Site) {
    let create = || site.try_pod("vision", ONE_GPU);
    create().unwrap();
    site.kubectl("label namespace vision gpucloud.dev/queue=vision");
    let refusal = eventually("the policy", async || create().err()).await;
    assert!(refusal.contains("by queues here"), "{refusal}");
    let refusal = site.try_pod("vision", &seeing("all")).unwrap_err();
    assert!(refusal.contains("NVIDIA_VISIBLE_DEVICES"), "{refusal}");
    site.try_pod("vision", &seeing("void")).unwrap();
    site.kubectl("label namespace vision gpucloud.dev/queue-");
}

async fn the_policy_keeps_gpu_pods_in_the_queues(site: &Site) {
    let create = |namespace: &str, spec: &str| site.try_pod(namespace, spec);
    let with =
        |limits: &str| format!("[{{name: g, image: i, resources: {{limits: {{{limits}}}}}}}]");
    let gpu = format!("containers: {}", with("nvidia.com/gpu: 1"));
    let plain = "containers: [{name: c, image: i}]";
    eventually("the policy", async || create("vision", &gpu).err()).await;

    for (spec, remedy) in [
        (gpu.clone(), "schedulerName"),
        (
            format!("containers: {}", with("nvidia.com/mig-1g.10gb: 1")),
            "schedulerName",
        ),
        (
            format!("containers: {}", with("amd.com/gpu: 1")),
            "schedulerName",
        ),
        (
            format!(
                "{plain}, initContainers: {}",
                with("nvidia.com/gpu.shared: 1")
            ),
            "schedulerName",
        ),
        (
            format!("{gpu}, schedulerName: gpujob, nodeName: a"),
            "nodeName",
        ),
    ] {
        let refusal = create("vision", &spec).unwrap_err();
        assert!(
            refusal.contains("by queues here") && refusal.contains(remedy),
            "{refusal}"
        );
    }
    create("vision", plain).unwrap();
    create(
        "vision",
        &format!("containers: {}", with("nvidia.com/gpu: 0, cpu: 1")),
    )
    .unwrap();
    create("vision", &format!("{gpu}, schedulerName: gpujob")).unwrap();
    create("kube-system", &gpu).unwrap();
    // As NVIDIA's device plugin does, in a namespace that is no team's.
    create("default", &seeing("all")).unwrap();
}

async fn the_policy_covers_claims(site: &Site) {
    let create = |namespace: &str, spec: &str| site.try_pod(namespace, spec);
    let (plain, gpu) = ("containers: [{name: c, image: i}]", ONE_GPU);
    let claiming = format!("{plain}, resourceClaims: [{{name: g, resourceClaimName: g}}]");
    assert!(
        create("vision", &claiming)
            .unwrap_err()
            .contains("schedulerName")
    );

    // The name of the account of NVIDIA's ComputeDomain daemons is not enough without its rights.
    let account = "compute-domain-daemon-service-account";
    let daemon = format!(
        "serviceAccountName: {account}, resourceClaims: [{{name: d, resourceClaimTemplateName: d}}]"
    );
    assert!(
        create("vision", &format!("{plain}, {daemon}"))
            .unwrap_err()
            .contains("by queues here")
    );
    let rule = "{apiGroups: [resource.nvidia.com], resources: [computedomains], verbs: [list]}";
    let role = format!(
        "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: daemon}}, rules: [{rule}]}}"
    );
    site.attempt("create -f -", &role).unwrap();
    site.kubectl(&format!(
        "create clusterrolebinding daemon --clusterrole=daemon --serviceaccount=vision:{account}"
    ));
    eventually("the daemon's rights", async || {
        create("vision", &format!("{plain}, {daemon}")).ok()
    })
    .await;
    create("vision", &format!("{gpu}, {daemon}")).unwrap_err();
}

#[test]
fn the_plain_manifests_are_current() {
    if !has_helm("the check of the plain manifests") {
        return;
    }
    let (repository, fresh) = (repository(), tempfile::tempdir().unwrap());
    let mut generate = Command::new(repository.join("scripts/generate"));
    assert!(
        generate
            .arg("--manifests")
            .arg(fresh.path())
            .status()
            .unwrap()
            .success()
    );
    for name in ["operator.yaml", "admission-policy.yaml"] {
        let read = |folder: &std::path::Path| fs::read_to_string(folder.join(name)).unwrap();
        let is_current = read(fresh.path()) == read(&repository.join("deploy"));
        assert!(
            is_current,
            "deploy/{name} is out of date: run scripts/generate"
        );
    }
}

#[test]
fn the_chart_has_the_programs_version() {
    let chart = fs::read_to_string(repository().join("deploy/chart/Chart.yaml")).unwrap();
    assert!(chart.contains(concat!("\nappVersion: ", env!("CARGO_PKG_VERSION"), "\n")));
}

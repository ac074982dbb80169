//! A cluster for one test, and the words in which scenarios are told.

use std::time::Duration;

use gpu_types::{GpuJob, GpuJobStatus, Phase, names};
use gpujob_operator::{Webhook, WebhookAddress};
use gpujob_testkit::chart;
use gpujob_testkit::checker::Checker;
use k8s_openapi::api::core::v1::{Event, Namespace, Node, Pod};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams,
};
use kube::{Api, Client, ResourceExt};
use reconcile_core::{Manager, Monitor};
use reconcile_testkit::{
    ApiServer, Connection, ControlPlane, Kubelets, NodeBuilder, Run, eventually, fresh_namespace,
    install_crd,
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::objects;
use crate::planes::{self, Borrowed};
use crate::stage::CRDS;

/// A worker with this annotation takes that many seconds to start.
pub const STARTS_IN: &str = "test/starts-in";

/// One with this takes that many seconds to stop.
pub const STOPS_IN: &str = "test/stops-in";

/// A worker with this annotation succeeds after that many seconds. Others run until they are told.
pub const RUNS_FOR: &str = "test/runs-for";

pub struct World {
    pub client: Client,
    pub namespace: String,
    pub kubelets: Kubelets,
    /// For the operators that are started from now on.
    pub settings: gpujob_operator::Settings,
    server: Option<ApiServer>,
    /// On the real server, it has the permissions of the chart's service account.
    operator_client: Client,
    checker: Checker,
    operator: Option<JoinHandle<()>>,
    operators_started: usize,
    /// Last, so that all that works on it is dropped first.
    pub plane: Option<Borrowed>,
}

pub fn gpu_node(name: &str, gpus: u32) -> NodeBuilder {
    let node = NodeBuilder::new(name)
        .cpu(64)
        .memory("512Gi")
        .resource(names::NVIDIA_GPU, gpus);
    node.taint(names::NVIDIA_GPU, "present", "NoSchedule")
}

/// The reason of one of a status's conditions.
pub fn reason<'a>(status: &'a GpuJobStatus, condition: &str) -> &'a str {
    reconcile_core::conditions::find(&status.conditions, condition)
        .map_or("", |found| &found.reason)
}

/// A namespace's jobs, those that do not decode included.
fn untyped_jobs(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(
        client.clone(),
        namespace,
        &ApiResource::erase::<GpuJob>(&()),
    )
}

impl World {
    pub async fn in_process() -> Self {
        let server = ApiServer::new();
        // The real server has no collector here either, so the operator alone must clean up.
        server.set_garbage_collection(false);
        Self::on(server.client(), Some(server)).await
    }

    pub async fn real() -> Option<Self> {
        let plane = planes::borrow().await?;
        let mut world = Self::on(plane.client(), None).await;
        world.operator_client = chart::operator_client(&plane);
        world.plane = Some(plane);
        world.sweep().await;
        Some(world)
    }

    /// On a control plane that no other test uses.
    pub async fn on_own(plane: &ControlPlane) -> Self {
        chart::install(plane);
        let mut world = Self::on(plane.client(), None).await;
        world.operator_client = chart::operator_client(plane);
        world
    }

    async fn on(client: Client, server: Option<ApiServer>) -> Self {
        for crd in &*CRDS {
            install_crd(&client, crd).await.unwrap();
        }
        let namespace = fresh_namespace(&client).await.unwrap();
        let script = |pod: &Pod| {
            let seconds = pod
                .annotations()
                .get(RUNS_FOR)
                .map(|seconds| seconds.parse().unwrap());
            let run = seconds.map_or(Run::forever(), |seconds| {
                Run::succeed_after(Duration::from_secs(seconds))
            });
            let starts_in = pod.annotations().get(STARTS_IN);
            let starts_in = starts_in.map_or(0, |seconds| seconds.parse().unwrap());
            let run = run.starts_in(Duration::from_secs(starts_in));
            let stops_in = pod.annotations().get(STOPS_IN);
            let millis = stops_in.map_or(300, |seconds| 1000 * seconds.parse::<u64>().unwrap());
            run.stops_in(Duration::from_millis(millis))
        };
        Self {
            kubelets: Kubelets::start_in(client.clone(), &namespace, script)
                .await
                .unwrap(),
            checker: Checker::start(client.clone()).await,
            operator_client: client.clone(),
            client,
            namespace,
            settings: Default::default(),
            server,
            operator: None,
            operators_started: 0,
            plane: None,
        }
    }

    /// Removes what earlier tests left on the real server.
    async fn sweep(&self) {
        let (now, all) = (
            DeleteParams::default().grace_period(0),
            ListParams::default(),
        );
        let mut namespaces = std::collections::BTreeSet::new();
        let jobs = Api::<GpuJob>::all(self.client.clone())
            .list_metadata(&all)
            .await
            .unwrap();
        let pods = Api::<Pod>::all(self.client.clone())
            .list_metadata(&all)
            .await
            .unwrap();
        namespaces.extend(
            jobs.iter()
                .map(ResourceExt::namespace)
                .chain(pods.iter().map(ResourceExt::namespace))
                .flatten(),
        );
        for namespace in namespaces {
            untyped_jobs(&self.client, &namespace)
                .delete_collection(&now, &all)
                .await
                .unwrap();
            Api::<Pod>::namespaced(self.client.clone(), &namespace)
                .delete_collection(&now, &all)
                .await
                .unwrap();
        }
        gpujob_operator::release_pods(&self.client).await.unwrap();
        self.nodes().delete_collection(&now, &all).await.unwrap();
        // A node's Events outlive it, and the next test may use its name.
        Api::<Event>::namespaced(self.client.clone(), "default")
            .delete_collection(&now, &all)
            .await
            .unwrap();
        Api::<gpu_types::GpuQueue>::all(self.client.clone())
            .delete_collection(&now, &all)
            .await
            .unwrap();
        Api::<gpu_types::GpuTopology>::all(self.client.clone())
            .delete_collection(&now, &all)
            .await
            .unwrap();
    }

    pub fn is_real(&self) -> bool {
        self.server.is_none()
    }

    /// The in-process server, for scenarios that only it can stage.
    pub fn server(&self) -> &ApiServer {
        self.server.as_ref().expect("the in-process server")
    }

    /// The connection of the operator that was started last.
    pub fn connection(&self) -> Connection {
        self.server().connect(&self.operator_name())
    }

    pub fn operator_name(&self) -> String {
        format!("operator-{}", self.operators_started)
    }

    /// Returns once it has made its first lists. Jobs that it finds in those may lose their order
    /// within a second, and on a real server they would otherwise race a scenario's first steps.
    pub async fn start_synced_operator(&mut self) {
        let monitor = self.start_operator();
        eventually("the operator to sync", async || monitor.readiness().ok()).await;
    }

    /// As [`start_synced_operator`](Self::start_synced_operator), with the webhook, which stays
    /// registered. So it is for a control plane that no other test uses.
    pub async fn start_operator_with_webhook(&mut self) {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let listen = free.local_addr().unwrap().to_string();
        drop(free);
        self.settings.webhook = Some(Webhook {
            namespace: chart::NAMESPACE.into(),
            address: WebhookAddress::Url(format!("https://{listen}")),
            listen,
        });
        let monitor = self.start_operator();
        let is_ready = async || monitor.readiness().and(monitor.informers()).ok();
        eventually("the operator to sync", is_ready).await;
    }

    /// Labels the namespace as managed. With the webhook, returns once that is in force.
    pub async fn manage_namespace(&self) {
        let label = Patch::Merge(json!({"metadata": {"labels": {names::MANAGED_LABEL: "true"}}}));
        let namespaces = Api::<Namespace>::all(self.client.clone());
        namespaces
            .patch(&self.namespace, &PatchParams::default(), &label)
            .await
            .unwrap();
        let pod = json!({"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
        let (pod, dry_run) = (
            serde_json::from_value(pod).unwrap(),
            PostParams {
                dry_run: true,
                ..Default::default()
            },
        );
        let is_taken = async || {
            let admitted = self.api::<Pod>().create(&dry_run, &pod).await.ok()?;
            (admitted.spec?.scheduler_name? == names::SCHEDULER).then_some(())
        };
        if self.settings.webhook.is_some() {
            eventually("the webhook to be in force", is_taken).await;
        }
    }

    pub fn start_operator(&mut self) -> Monitor {
        assert!(self.operator.is_none());
        self.operators_started += 1;
        let client = if self.server.is_some() {
            self.connection().client()
        } else {
            self.operator_client.clone()
        };
        let mut manager = Manager::new(gpujob_operator::NAME, client);
        gpujob_operator::install(&mut manager, self.settings.clone());
        let monitor = manager.monitor();
        self.operator = Some(tokio::spawn(async {
            manager.run_until(std::future::pending()).await.unwrap()
        }));
        monitor
    }

    pub async fn kill_operator(&mut self) {
        if let Some(operator) = self.operator.take() {
            operator.abort();
            assert!(
                operator.await.unwrap_err().is_cancelled(),
                "the operator had stopped by itself"
            );
        }
    }

    pub async fn restart_operator(&mut self) {
        self.kill_operator().await;
        self.start_synced_operator().await;
    }

    /// Has the checker start again from the cluster as it is now.
    pub async fn forget_the_past(&mut self) {
        self.checker = Checker::start(self.client.clone()).await;
    }

    /// Asserts what must hold at the end of every scenario.
    pub async fn close(mut self) {
        self.kill_operator().await;
        assert_eq!(self.kubelets.rejections(), [""; 0]);
        assert_eq!(self.checker.fouls().await, [""; 0]);
    }

    pub fn api<K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    pub async fn add(&self, node: NodeBuilder) {
        node.create(&self.client).await.unwrap();
    }

    /// Creates any object; in this world's namespace, if its kind has one.
    pub async fn create(&self, mut object: Value) {
        if !objects::is_cluster_scoped(&object) {
            object["metadata"]["namespace"] = json!(self.namespace);
        }
        objects::create(&self.client, object).await;
    }

    /// Submits a job with this spec, and an image.
    pub async fn submit(&self, name: &str, mut spec: Value) {
        spec["image"] = json!("train:1");
        self.create(json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "metadata": {"name": name}, "spec": spec})).await;
    }

    /// Binds another scheduler's pod with these limits to `node`.
    pub async fn occupy(&self, name: &str, node: &str, limits: Value) {
        let container = json!({"name": "c", "image": "i", "resources": {"limits": limits}});
        let spec = json!({"nodeName": node, "restartPolicy": "Never", "containers": [container]});
        self.create(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
        )
        .await;
    }

    pub async fn edit(&self, job: &str, spec: Value) {
        untyped_jobs(&self.client, &self.namespace)
            .patch(
                job,
                &PatchParams::default(),
                &Patch::Merge(json!({"spec": spec})),
            )
            .await
            .unwrap();
    }

    pub async fn status(&self, job: &str) -> GpuJobStatus {
        let jobs = untyped_jobs(&self.client, &self.namespace);
        let status = jobs.get(job).await.unwrap().data["status"].take();
        let status: Option<_> = serde_json::from_value(status).unwrap();
        status.unwrap_or_default()
    }

    /// Waits for a status that `accept`s.
    pub async fn until(&self, job: &str, accept: impl Fn(&GpuJobStatus) -> bool) -> GpuJobStatus {
        // Virtual time is free, and the operator's own time limits are minutes long.
        let deadline =
            Instant::now() + Duration::from_secs(if self.server.is_some() { 900 } else { 120 });
        let mut pause = Duration::from_millis(10);
        loop {
            let status = self.status(job).await;
            if accept(&status) {
                return status;
            }
            assert!(
                Instant::now() < deadline,
                "job {job} is stuck at {status:#?}"
            );
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }

    pub async fn until_phase(&self, job: &str, phase: Phase) -> GpuJobStatus {
        self.until(job, |status| status.phase == phase).await
    }

    pub async fn until_attempt_runs(&self, job: &str, attempt: u32) {
        self.until(job, |status| {
            status.phase == Phase::Running && status.attempt == Some(attempt)
        })
        .await;
    }

    /// Waits until the job is told that it waits, in a message that holds `words`.
    pub async fn until_waiting(&self, job: &str, words: &str) -> GpuJobStatus {
        let waits =
            |status: &GpuJobStatus| status.placement.is_none() && !status.conditions.is_empty();
        self.until(job, |status| {
            status.phase == Phase::Pending && waits(status) && status.message.contains(words)
        })
        .await
    }

    /// The job's pods by rank, but for those of earlier attempts that are kept for their logs.
    pub async fn pods(&self, job: &str) -> Vec<Pod> {
        let mut pods = self.pods_of_all_attempts(job).await;
        let attempt = |pod: &Pod| pod.labels()[names::ATTEMPT_LABEL].parse::<u32>().unwrap();
        let has_failed = |pod: &Pod| {
            pod.status
                .iter()
                .any(|it| it.phase.as_deref() == Some("Failed"))
        };
        let latest = pods.iter().map(attempt).max();
        pods.retain(|pod| {
            Some(attempt(pod)) == latest
                || !has_failed(pod)
                || pod.metadata.deletion_timestamp.is_some()
        });
        pods
    }

    pub async fn pods_of_all_attempts(&self, job: &str) -> Vec<Pod> {
        let of_job = ListParams::default().labels(&format!("{}={job}", names::JOB_LABEL));
        let mut pods = self.api::<Pod>().list(&of_job).await.unwrap().items;
        pods.sort_by_key(|pod| pod.labels()[names::RANK_LABEL].parse::<u32>().unwrap());
        pods
    }

    pub async fn until_no_pods(&self, job: &str) {
        eventually("the pods to go", async || {
            self.pods(job).await.is_empty().then_some(())
        })
        .await;
    }

    /// The node of each rank.
    pub async fn nodes_of(&self, job: &str) -> Vec<String> {
        self.pods(job)
            .await
            .into_iter()
            .map(|pod| pod.spec.unwrap().node_name.unwrap_or_default())
            .collect()
    }

    /// Waits for the job to run, and lets all its workers succeed.
    pub async fn finish(&self, job: &str) -> GpuJobStatus {
        self.until_phase(job, Phase::Running).await;
        for pod in self.pods(job).await {
            self.kubelets
                .exit(&self.namespace, &pod.name_any(), 0)
                .await
                .unwrap();
        }
        self.until_phase(job, Phase::Succeeded).await
    }
}

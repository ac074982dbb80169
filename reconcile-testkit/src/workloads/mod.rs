//! Stand-ins for the controllers of Deployments, ReplicaSets, StatefulSets and Jobs.
//!
//! After any change they list everything afresh, so they never act on a stale view. Each kind is a
//! function from an object and its children to a [`Plan`].

mod deployment;
mod job;
mod stateful_set;

use std::hash::{DefaultHasher, Hash, Hasher};

use futures::future::{join, join_all};
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::Error;
use crate::follow::{RETRY_AFTER, follow, list};
use crate::helpers::get;
use crate::json::{items, put, text};

/// A kind's `apiVersion`, name and plural.
type Kind = [&'static str; 3];

const DEPLOYMENT: Kind = ["apps/v1", "Deployment", "deployments"];
const REPLICA_SET: Kind = ["apps/v1", "ReplicaSet", "replicasets"];
const STATEFUL_SET: Kind = ["apps/v1", "StatefulSet", "statefulsets"];
const JOB: Kind = ["batch/v1", "Job", "jobs"];
const POD: Kind = ["v1", "Pod", "pods"];
const CLAIM: Kind = ["v1", "PersistentVolumeClaim", "persistentvolumeclaims"];

/// Each kind of owner, the kind of its children, and its controller.
#[expect(clippy::type_complexity, reason = "it is named once, here")]
const CONTROLLERS: [(Kind, Kind, fn(&Value, &[&Value]) -> Plan); 4] = [
    (DEPLOYMENT, REPLICA_SET, deployment::plan),
    (REPLICA_SET, POD, deployment::plan_replicas),
    (STATEFUL_SET, POD, stateful_set::plan),
    (JOB, POD, job::plan),
];

/// Plays the controllers of Deployments, StatefulSets and Jobs: it makes their pods, and reports on
/// those in their statuses. [`Kubelets`](crate::Kubelets) run the pods. It stops when it is dropped.
///
/// ```
/// use k8s_openapi::api::apps::v1::Deployment;
/// use reconcile_testkit::{ApiServer, Kubelets, NodeBuilder, Run, Workloads, eventually};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = ApiServer::new();
/// server.serve_workloads();
/// let client = server.client();
/// NodeBuilder::new("n1").create(&client).await?;
/// let _kubelets = Kubelets::start(client.clone(), |_| Run::forever()).await?;
/// let _workloads = Workloads::builder().on_node("n1").start(client.clone()).await?;
///
/// let deployments = kube::Api::<Deployment>::default_namespaced(client);
/// let web = serde_json::from_value(serde_json::json!({
///     "metadata": {"name": "web"},
///     "spec": {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": {
///         "metadata": {"labels": {"app": "web"}},
///         "spec": {"containers": [{"name": "main", "image": "web:1"}]},
///     }},
/// }))?;
/// deployments.create(&Default::default(), &web).await?;
/// eventually("two replicas", async || {
///     deployments.get("web").await.ok()?.status?.available_replicas.filter(|it| *it == 2)
/// })
/// .await;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "they stop when this is dropped"]
pub struct Workloads {
    _task: JoinSet<()>,
}

/// The options of [`Workloads`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WorkloadsBuilder {
    namespace: Option<String>,
    node: Option<String>,
}

/// What a controller does about one object.
#[derive(Default)]
struct Plan {
    create: Vec<(Kind, Value)>,
    /// Children, by name.
    delete: Vec<String>,
    scale: Vec<(String, u64)>,
    status: Value,
}

impl Workloads {
    /// Options for stand-ins, which by default see every namespace and leave their pods unscheduled.
    pub fn builder() -> WorkloadsBuilder {
        WorkloadsBuilder::default()
    }
}

impl WorkloadsBuilder {
    /// Sees only this namespace, so that tests can share a server.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Puts on this node each pod that kube-scheduler would have placed.
    pub fn on_node(mut self, node: &str) -> Self {
        self.node = Some(node.into());
        self
    }

    /// Starts them. A real control plane must not run the real controllers as well.
    ///
    /// # Errors
    /// If a kind cannot be listed. In process, call [`serve_workloads`](crate::ApiServer::serve_workloads).
    pub async fn start(self, client: Client) -> Result<Workloads, Error> {
        let mut watches = Vec::new();
        for kind in [DEPLOYMENT, REPLICA_SET, STATEFUL_SET, JOB, POD] {
            let path = path(kind, self.namespace.as_deref()) + "?";
            watches.push((list(&client, &path, &drop).await?, path));
        }
        let mut task = JoinSet::new();
        task.spawn(async move {
            let changed = Notify::new();
            let report = |_| changed.notify_one();
            let watches = watches
                .iter()
                .map(|(version, path)| follow(&client, path, version.clone(), &report));
            let work = async {
                loop {
                    match self.pass(&client).await {
                        Ok(()) => changed.notified().await,
                        Err(error) => {
                            tracing::debug!(%error, "a stand-in controller will try again");
                            tokio::time::sleep(RETRY_AFTER).await;
                        }
                    }
                }
            };
            join(join_all(watches), work).await;
        });
        Ok(Workloads { _task: task })
    }

    /// Looks at every object once, and returns the first failure.
    async fn pass(&self, client: &Client) -> kube::Result<()> {
        let mut outcome = Ok(());
        for (kind, child_kind, plan) in CONTROLLERS {
            let owners = get(client, &path(kind, self.namespace.as_deref())).await?;
            if items(&owners["items"]).is_empty() {
                continue;
            }
            let children = get(client, &path(child_kind, self.namespace.as_deref())).await?;
            for owner in items(&owners["items"]).iter().filter(|it| !is_deleting(it)) {
                let is_own = |child: &&Value| {
                    let mut references = items(&child["metadata"]["ownerReferences"]).iter();
                    references.any(|it| it["uid"] == owner["metadata"]["uid"])
                };
                let own: Vec<_> = items(&children["items"]).iter().filter(is_own).collect();
                outcome = outcome.and(
                    self.carry_out(client, (kind, child_kind), owner, plan(owner, &own))
                        .await,
                );
            }
        }
        outcome
    }

    async fn carry_out(
        &self,
        client: &Client,
        (kind, child_kind): (Kind, Kind),
        owner: &Value,
        plan: Plan,
    ) -> kube::Result<()> {
        let (metadata, name) = (&owner["metadata"], text(&owner["metadata"]["name"]));
        let path = |kind| path(kind, metadata["namespace"].as_str());
        let status = json!({"status": plan.status});
        let mut after = owner.clone();
        json_patch::merge(&mut after, &status);
        if after != *owner {
            send(
                client,
                "PATCH",
                &format!("{}/{name}/status", path(kind)),
                &status,
            )
            .await?;
        }
        for name in plan.delete {
            send(
                client,
                "DELETE",
                &format!("{}/{name}", path(child_kind)),
                &json!({}),
            )
            .await?;
        }
        for (name, replicas) in plan.scale {
            let patch = json!({"spec": {"replicas": replicas}});
            send(
                client,
                "PATCH",
                &format!("{}/{name}", path(child_kind)),
                &patch,
            )
            .await?;
        }
        for (created, mut child) in plan.create {
            if created == child_kind {
                child["metadata"]["ownerReferences"] = json!([{
                    "apiVersion": kind[0], "kind": kind[1], "name": name, "uid": metadata["uid"],
                    "controller": true, "blockOwnerDeletion": true,
                }]);
            }
            let scheduler = text(&child["spec"]["schedulerName"]);
            if created == POD && matches!(scheduler, "" | "default-scheduler") {
                crate::json::fill(&mut child, "spec.nodeName", self.node.clone());
            }
            match send(client, "POST", &path(created), &child).await {
                // A claim outlives its pod.
                Err(kube::Error::Api(status)) if created == CLAIM && status.is_already_exists() => {
                }
                sent => sent?,
            }
        }
        Ok(())
    }
}

fn path([api_version, _, plural]: Kind, namespace: Option<&str>) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    let scope = namespace
        .map(|it| format!("namespaces/{it}/"))
        .unwrap_or_default();
    format!("/{root}/{api_version}/{scope}{plural}")
}

async fn send(client: &Client, method: &str, path: &str, body: &Value) -> kube::Result<()> {
    let format = if method == "PATCH" {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let request = http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", format);
    let request = request
        .body(body.to_string().into())
        .map_err(kube::Error::HttpError)?;
    client.request_text(request).await.map(drop)
}

fn name(object: &Value) -> String {
    text(&object["metadata"]["name"]).into()
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

fn is_ready(pod: &Value) -> bool {
    let is_it = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
    !is_deleting(pod) && items(&pod["status"]["conditions"]).iter().any(is_it)
}

fn replicas(owner: &Value) -> u64 {
    owner["spec"]["replicas"].as_u64().unwrap_or(1)
}

/// A count in a status, where the server leaves out a zero.
fn count(count: impl TryInto<u64>) -> Value {
    count.try_into().ok().filter(|it| *it > 0).into()
}

fn template_hash(owner: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    owner["spec"]["template"].to_string().hash(&mut hasher);
    format!("{:010x}", hasher.finish() >> 24)
}

/// A pod from the owner's template, named after it.
fn pod_of(owner: &Value) -> Value {
    let template = &owner["spec"]["template"];
    let mut pod =
        json!({"metadata": {"generateName": name(owner) + "-"}, "spec": template["spec"]});
    for kept in ["labels", "annotations"] {
        put(
            &mut pod["metadata"],
            kept,
            template["metadata"][kept].clone(),
        );
    }
    pod
}

/// A condition, with its old time if its status has not changed.
fn condition(owner: &Value, kind: &str, holds: bool, reason: &str) -> Value {
    let status = if holds { "True" } else { "False" };
    let mut old = items(&owner["status"]["conditions"]).iter();
    let old = old.find(|it| it["type"] == kind && it["status"] == status);
    let mut condition = old
        .cloned()
        .unwrap_or_else(|| json!({"type": kind, "status": status, "lastTransitionTime": now()}));
    condition["reason"] = reason.into();
    condition
}

fn now() -> String {
    crate::clock::stamp(jiff::Timestamp::now())
}

//! Simulated kubelets: the handle that a test holds, and what it can ask of them.

mod fleet;
mod ledger;
mod node;
mod run;
mod sandbox;
mod worker;

use std::sync::Arc;

use http::{Method, header};
use jiff::fmt::rfc2822::DateTimeParser;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use self::fleet::{Fleet, Script, WRITES_IN_FLIGHT};
pub use self::node::NodeBuilder;
pub use self::run::Run;
use crate::Error;
use crate::clock::Clock;
use crate::follow::{follow, list};
use crate::helpers::get;
use crate::json::{items, text};

const NODES: &str = "/api/v1/nodes?";

/// Plays the kubelet of every Node, present or to come, on any API server. Dropping it stops them.
///
/// A bound pod is rejected if it does not fit its node's allocatable amounts. Otherwise it becomes
/// Running and Ready, and then does what its [`Run`] says. Graceful deletions are finished. A pod
/// bound to a node that does not exist is left alone.
#[must_use = "the kubelets stop when this is dropped"]
pub struct Kubelets {
    fleet: Arc<Fleet>,
    task: AbortHandle,
}

impl Kubelets {
    /// Starts them. `script` is asked once about each pod, when it is admitted.
    ///
    /// # Errors
    /// If nodes or pods cannot be listed.
    pub async fn start(
        client: Client,
        script: impl Fn(&Pod) -> Run + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::launch(client, "/api/v1/pods".into(), Box::new(script)).await
    }

    /// Starts kubelets that see only the pods of one namespace, so that tests can share a server.
    ///
    /// # Errors
    /// If nodes or pods cannot be listed.
    pub async fn start_in(
        client: Client,
        namespace: &str,
        script: impl Fn(&Pod) -> Run + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::launch(
            client,
            format!("/api/v1/namespaces/{namespace}/pods"),
            Box::new(script),
        )
        .await
    }

    async fn launch(client: Client, pods: String, script: Box<Script>) -> Result<Self, Error> {
        let pods = format!("{pods}?fieldSelector=spec.nodeName%21%3D");
        let clock = server_clock(&client).await?;
        let writes = Semaphore::new(WRITES_IN_FLIGHT);
        let fleet = Arc::new(Fleet {
            client,
            script,
            clock,
            writes,
            state: Default::default(),
        });
        let nodes_version = list(&fleet.client, NODES, &|update| fleet.on_node(update)).await?;
        let pods_version = list(&fleet.client, &pods, &|update| fleet.on_pod(update)).await?;
        let shared = fleet.clone();
        let task = tokio::spawn(async move {
            let (on_node, on_pod) = (
                |update| shared.on_node(update),
                |update| shared.on_pod(update),
            );
            let nodes = follow(&shared.client, NODES, nodes_version, &on_node);
            futures::join!(nodes, follow(&shared.client, &pods, pods_version, &on_pod));
        });
        Ok(Self {
            fleet,
            task: task.abort_handle(),
        })
    }

    /// Makes a pod's containers exit with `code`: now, or as soon as they run. It does not wait for that.
    ///
    /// # Errors
    /// If the pod does not exist.
    pub async fn exit(&self, namespace: &str, pod: &str, code: i32) -> Result<(), Error> {
        self.order_exit(namespace, pod, None, code).await
    }

    /// As [`exit`](Self::exit), for one container.
    ///
    /// # Errors
    /// If the pod does not exist.
    ///
    /// # Panics
    /// If it has no such container.
    pub async fn exit_container(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        code: i32,
    ) -> Result<(), Error> {
        self.order_exit(namespace, pod, Some(container), code).await
    }

    async fn order_exit(
        &self,
        namespace: &str,
        name: &str,
        container: Option<&str>,
        code: i32,
    ) -> Result<(), Error> {
        let pod = get(
            &self.fleet.client,
            &format!("/api/v1/namespaces/{namespace}/pods/{name}"),
        )
        .await?;
        if let Some(container) = container {
            let mut containers = ["containers", "initContainers"]
                .iter()
                .flat_map(|list| items(&pod["spec"][list]));
            assert!(
                containers.any(|c| c["name"] == container),
                "pod {namespace}/{name} has no container {container:?}"
            );
        }
        self.fleet
            .state
            .lock()
            .order_exit(text(&pod["metadata"]["uid"]), container, code);
        Ok(())
    }

    /// Cuts a node off: its `Ready` condition becomes `Unknown`, and its pods neither change nor
    /// finish being deleted. No taint is added and no pod is evicted.
    ///
    /// # Errors
    /// If the Node's status cannot be written.
    pub async fn node_down(&self, node: &str) -> Result<(), Error> {
        self.fleet.state.lock().set_down(node, true);
        self.set_ready(node, "Unknown", "NodeStatusUnknown").await
    }

    /// Brings a node back. Its pods catch up with what happened meanwhile.
    ///
    /// # Errors
    /// If the Node's status cannot be written.
    pub async fn node_up(&self, node: &str) -> Result<(), Error> {
        self.fleet.state.lock().set_down(node, false);
        self.set_ready(node, "True", "KubeletReady").await
    }

    async fn set_ready(&self, node: &str, status: &str, reason: &str) -> Result<(), Error> {
        let ready = json!({
            "type": "Ready", "status": status, "reason": reason,
            "lastTransitionTime": self.fleet.clock.stamp(),
        });
        let patch = json!({"status": {"conditions": [ready]}});
        Ok(self
            .fleet
            .send(
                Method::PATCH,
                &format!("/api/v1/nodes/{node}/status"),
                &patch,
            )
            .await?)
    }

    /// One line for each pod that was rejected for want of room. A correct scheduler leaves it empty.
    pub fn rejections(&self) -> Vec<String> {
        self.fleet.state.lock().rejections.clone()
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.task.abort();
        self.fleet.state.lock().clear();
    }
}

impl std::fmt::Debug for Kubelets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kubelets").finish_non_exhaustive()
    }
}

/// A clock that agrees with the server's, which on paused time may be far ahead of the wall's.
async fn server_clock(client: &Client) -> kube::Result<Clock> {
    let request = http::Request::get("/version")
        .body(Vec::new().into())
        .map_err(kube::Error::HttpError)?;
    let response = client.send(request).await?;
    let date = response
        .headers()
        .get(header::DATE)
        .and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
    Ok(date.map_or_else(Clock::from_wall, Clock::starting_at))
}

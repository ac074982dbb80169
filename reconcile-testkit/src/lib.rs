//! Test Kubernetes controllers against an in-process API server, simulated kubelets or a real control
//! plane. Each is reached through an ordinary [`kube::Client`], so any controller framework will do.
//!
//! | To | Use |
//! |---|---|
//! | Test in milliseconds, on virtual time | [`ApiServer`] |
//! | Count requests, or make chosen ones fail | [`Match`], [`Fault`], [`WatchFault`] |
//! | Partition or crash one client | [`Connection`] |
//! | Show that a controller converges whatever goes wrong | [`Chaos`], [`for_each_seed`] |
//! | Have pods run and finish | [`Kubelets`], [`Run`], [`NodeBuilder`] |
//! | Have Deployments, StatefulSets and Jobs make pods | [`Workloads`] |
//! | Have the server call your webhooks | [`ApiServer::add_webhook_server`], [`WebhookService`] |
//! | Check against the real thing | [`ControlPlane`] |
//!
//! # An hour in no time
//!
//! On tokio's paused clock (`#[tokio::test(start_paused = true)]`) time leaps whenever every task
//! waits, and the server's timestamps leap with it.
//!
//! ```
//! use std::time::Duration;
//! use k8s_openapi::api::core::v1::Pod;
//! use kube::Api;
//! use reconcile_testkit::{ApiServer, Kubelets, NodeBuilder, Run, eventually};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let hour = Duration::from_secs(3600);
//! let client = ApiServer::new().client();
//! NodeBuilder::new("n1").create(&client).await?;
//! let kubelets = Kubelets::start(client.clone(), move |_pod| Run::succeed_after(hour)).await?;
//!
//! let pods: Api<Pod> = Api::default_namespaced(client);
//! let pod = serde_json::from_value(serde_json::json!({
//!     "metadata": {"name": "train"},
//!     "spec": {
//!         "nodeName": "n1",
//!         "restartPolicy": "Never",
//!         "containers": [{"name": "main", "image": "train:1"}],
//!     },
//! }))?;
//! pods.create(&Default::default(), &pod).await?;
//!
//! tokio::time::sleep(hour).await;
//! eventually("the pod to succeed", async || {
//!     let phase = pods.get("train").await.ok()?.status?.phase?;
//!     (phase == "Succeeded").then_some(())
//! })
//! .await;
//! assert!(kubelets.rejections().is_empty());
//! # Ok(())
//! # }
//! ```
//!
//! # A hundred bad days
//!
//! Give the code under test a [`Connection`] of its own, spoil it, calm it, and check the outcome
//! through the test's own client. A failure names its seed, which `TESTKIT_SEED` replays.
//!
//! ```
//! use std::time::Duration;
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::Api;
//! use reconcile_testkit::{ApiServer, Chaos, eventually, for_each_seed};
//!
//! /// Stands for your controller: it sees to it that a ConfigMap exists.
//! async fn controller(maps: Api<ConfigMap>) {
//!     let mut map = ConfigMap::default();
//!     map.metadata.name = Some("settings".into());
//!     loop {
//!         if let Ok(None) = maps.get_opt("settings").await {
//!             let _ = maps.create(&Default::default(), &map).await;
//!         }
//!         tokio::time::sleep(Duration::from_secs(10)).await;
//!     }
//! }
//!
//! for_each_seed(100, async |seed| {
//!     let server = ApiServer::new();
//!     let operator = server.connect("operator");
//!     operator.chaos(Chaos::new(seed).rate(0.5));
//!     tokio::spawn(controller(Api::default_namespaced(operator.client())));
//!     tokio::time::sleep(Duration::from_secs(30)).await;
//!
//!     operator.calm();
//!     let maps: Api<ConfigMap> = Api::default_namespaced(server.client());
//!     eventually("the ConfigMap", async || maps.get("settings").await.ok()).await;
//! });
//! ```
//!
//! # Then the real thing
//!
//! One conformance suite holds the in-process server to kube-apiserver 1.34, but it validates less.
//! Write a test as a function of a client, and also run it on
//! [`ControlPlane::shared`], in a [`fresh_namespace`].
//!
//! This crate chooses no Kubernetes version: turn on one of k8s-openapi's, such as `v1_34`, in your
//! dev-dependencies. Its API names types of [`kube`], [`k8s_openapi`], [`jiff`], [`serde_json`] and
//! [`tokio`], so depend on the same versions.

#![warn(missing_debug_implementations)]

mod clock;
mod error;
mod follow;
mod helpers;
mod json;
mod kubelet;
mod quantity;
#[cfg(unix)]
mod real;
mod seeds;
mod server;
mod workloads;

pub use error::Error;
pub use helpers::{eventually, fresh_namespace, install_crd};
pub use kubelet::{Kubelets, NodeBuilder, Run};
#[cfg(unix)]
pub use real::{ControlPlane, ControlPlaneBuilder, WebhookService};
pub use seeds::for_each_seed;
pub use server::{
    Admission, ApiServer, Chaos, Connection, Fault, Injection, Match, Request, Verb, WatchFault,
};
pub use workloads::{Workloads, WorkloadsBuilder};

//! Write Kubernetes operators: shared caches, work queues, reconcilers and leader election, on
//! [kube-client](kube).
//!
//! # An operator
//!
//! This one gives each `Greeting` a ConfigMap, keeps it so, reports in the status, and says
//! farewell before the `Greeting` goes.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::CustomResource;
//! use reconcile_core::{Action, Context, Controller, Manager, Reconciler, Result, Watch};
//! use reconcile_core::{apply_owned, async_trait, set_status};
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
//! #[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced, status = "Status")]
//! struct GreetingSpec { name: String }
//!
//! #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
//! struct Status { text: String }
//!
//! struct Greeter;
//!
//! #[async_trait]
//! impl Reconciler for Greeter {
//!     type Object = Greeting;
//!
//!     async fn reconcile(&self, greeting: Arc<Greeting>, cx: &Context<'_>) -> Result<Action> {
//!         let text = format!("Hello, {}!", greeting.spec.name);
//!         let data = Some([("text".into(), text.clone())].into());
//!         let page = ConfigMap { data, ..ConfigMap::default() };
//!         apply_owned(cx.client(), "greeter", &*greeting, page).await?;
//!         set_status(cx.client(), &*greeting, &Status { text }).await?;
//!         Ok(Action::done())
//!     }
//!
//!     async fn finalize(&self, greeting: Arc<Greeting>, cx: &Context<'_>) -> Result<Action> {
//!         cx.recorder().normal(&*greeting, "Farewell", "Goodbye!");
//!         Ok(Action::done())
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<()> {
//!     let mut manager = Manager::infer("greeter").await?;
//!     let greetings = manager.informer::<Greeting>(Watch::all());
//!     let pages = manager.informer::<ConfigMap>(Watch::all());
//!     let controller = Controller::new("greeting", &greetings)
//!         .owns(&pages)
//!         .finalizer("example.com/farewell");
//!     manager.add(controller, Greeter);
//!     Ok(manager.run().await?)
//! }
//! ```
//!
//! ```toml
//! [dependencies]
//! reconcile-core = { version = "0.1", features = ["rustls-tls"] }
//! k8s-openapi = { version = "0.29", features = ["v1_34", "schemars"] }
//! kube = { version = "5.3", features = ["derive"] }
//! schemars = "1"
//! serde = { version = "1", features = ["derive"] }
//! serde_json = "1"
//! tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
//! ```
//!
//! The [`Manager`] keeps each [`Informer`]'s cache up to date. The [`Controller`] turns their
//! changes into keys in a [`queue`], and calls the [`Reconciler`] with the newest state of each.
//! A reconciler is not told what changed: it makes the world match the object, whatever came before.
//!
//! # What you can count on
//!
//! - **One reconcile of a key at a time.** Changes that come meanwhile give one more.
//! - **A reconcile sees the writes of the last one** in every informer, even if the watch lags or
//!   a reply was lost. So "look in the cache, create what is missing" is correct. See
//!   [`Manager::client`].
//! - **Failure stays with its key.** An error, a panic or a [timeout](Controller::timeout) has that
//!   key tried again with backoff. An object that does not decode is [`Quarantined`], and never
//!   looks deleted.
//! - **A leader starts no write after its lease has run out**, and a new one first catches up with
//!   what the last wrote. See [`Election`].
//!
//! # Which tool to pick
//!
//! | To | Use |
//! |---|---|
//! | Watch some namespaces, labels or fields | [`Watch`] |
//! | Cache only the fields that you read | [`Manager::projection`] |
//! | Find children, or objects by any value | [`Informer::owned_by`], [`Informer::index`] |
//! | Keep a set of children, and prune the rest | [`Children`] |
//! | React to objects that are not children | [`Controller::watches`] |
//! | Ignore some changes | [`Informer::filter`], [`predicates`] |
//! | React to the world outside Kubernetes | [`Controller::events`], [`Trigger`], [`Action::requeue_after`], [`Controller::resync`] |
//! | Reconcile keys that are not objects | [`Controller::keyed`] |
//! | Gather bursts of changes | [`Controller::debounce`] |
//! | Stop retrying, or choose when | [`Error::terminal`], [`Error::retry_after`] |
//! | Report to users | [`set_status`], [`conditions`], [`Recorder`] |
//! | Decide over many objects at once | [`Manager::leader_task`], [`Informer::subscribe`], [`settled`] |
//! | Run several replicas | [`Manager::elect`] |
//! | Start and stop controllers while it runs | [`Handle`] |
//! | Default, validate and convert objects | the `webhooks` module |
//! | Install CRDs, and print the least role | [`Manager::install`], [`Manager::manifests`] |
//! | Serve probes, metrics and paths of your own | [`Manager::listen`], [`Manager::route`] |
//! | Test without a cluster | the `reconcile-testkit` crate, [`Manager::new`], [`Context::new`] |
//!
//! The API names types of [`kube`], [`k8s_openapi`], [`http`], [`bytes`] and [`prometheus_client`]. Use these
//! re-exports, or depend on the same versions.
//!
//! # Features
//!
//! - `rustls-tls`: TLS, on connections with TCP keepalive. Without it, enable one of kube's own.
//! - `webhooks`: the `webhooks` module, with TLS and certificates.
//! - `kube-runtime`: the `interop` module, which runs existing reconcile functions and watchers.

#![warn(missing_debug_implementations)]

mod cache;
mod client;
pub mod conditions;
pub mod config;
mod controller;
mod definitions;
mod error;
mod informer;
#[cfg(feature = "kube-runtime")]
pub mod interop;
mod key;
mod manager;
mod metrics;
mod names;
mod permissions;
pub mod predicates;
pub mod queue;
mod recorder;
mod sync;
mod time;
#[cfg(feature = "webhooks")]
pub mod webhooks;
mod wire;
mod write;

pub use async_trait::async_trait;
pub use bytes;
pub use http;
pub use k8s_openapi;
pub use kube_client as kube;
pub use prometheus_client;

pub use self::cache::Quarantined;
pub use self::client::settled;
pub use self::controller::{Action, Context, Controller, Reconciler, Source, Trigger};
pub use self::error::{Error, Result};
pub use self::informer::{Event, Index, Informer, Subscription, Watch};
pub use self::key::Key;
pub use self::manager::{Election, Handle, Manager, Manifests, Monitor, RunError, Stop};
pub use self::permissions::Permission;
pub use self::recorder::{Recorder, Severity};
pub use self::write::{ChildTaken, Children, WithStatus, adopt_owned, apply_owned, set_status};

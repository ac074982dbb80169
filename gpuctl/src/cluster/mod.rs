//! Blocking calls to a live cluster, whose errors are one line of text.

mod connection;
mod failure;
mod kinds;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::AsyncBufRead;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

pub use connection::{Connection, duration, object_name};
pub use failure::Failure;
pub use kinds::Kind;

use crate::output;

/// How long a cluster has to show that it is there.
const FIRST_ANSWER: Duration = Duration::from_secs(5);
const ANY_ANSWER: Duration = Duration::from_secs(60);
const PAGE: u32 = 500;

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    server: String,
    namespace: String,
    patience: Duration,
    /// `None` only while the `Cluster` is being dropped.
    runtime: Option<Arc<Runtime>>,
}

impl Cluster {
    fn open(connection: &Connection) -> anyhow::Result<Self> {
        let runtime = runtime()?;
        let (client, server) = runtime.block_on(async {
            let config = connection.config()?;
            let server = config.cluster_url.to_string();
            let mut server = server.trim_end_matches('/').to_owned();
            // The host alone, since the address may hold a password.
            if let Some(proxy) = config.proxy_url.as_ref().and_then(|it| it.host()) {
                server += &format!(" (through the proxy {proxy})");
            }
            let client = reconcile_core::config::client(config)
                .await
                .map_err(|error| anyhow!("cannot use the credentials for {server}: {error}"))?;
            anyhow::Ok((client, server))
        })?;
        let cluster = Self {
            namespace: client.default_namespace().into(),
            client,
            server,
            patience: connection.request_timeout.unwrap_or(ANY_ANSWER),
            runtime: Some(runtime),
        };
        cluster.block_on(cluster.ping(connection.request_timeout.unwrap_or(FIRST_ANSWER)))?;
        Ok(cluster)
    }

    /// The cluster behind a client that another program has made. Messages call it `server`.
    pub fn of_client(client: kube::Client, server: &str) -> anyhow::Result<Self> {
        Ok(Self {
            namespace: client.default_namespace().into(),
            client,
            server: server.into(),
            patience: ANY_ANSWER,
            runtime: Some(runtime()?),
        })
    }

    /// The same connection, as if `-n` had given this [name](object_name).
    pub fn in_namespace(&self, namespace: &str) -> Self {
        let mut other = self.clone();
        other.namespace = namespace.into();
        other
    }

    /// The namespace of `-n`, or else of the context.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The API server's address.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Whether the API server answers, in no more than `patience`.
    pub async fn ping(&self, patience: Duration) -> Result<(), Failure> {
        let mut hasty = self.clone();
        hasty.patience = patience;
        match hasty.ask(None, self.client.apiserver_version()).await {
            Err(failure) if !failure.is_forbidden() => Err(failure),
            _ => Ok(()),
        }
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let runtime = self.runtime.as_ref().expect("it is taken only on drop");
        runtime.block_on(work)
    }

    /// Waits for an answer until the request timeout, and turns an error into a [`Failure`].
    pub async fn ask<T>(
        &self,
        kind: Option<Kind>,
        answer: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Failure> {
        match tokio::time::timeout(self.patience, answer).await {
            Ok(answer) => answer.map_err(|error| Failure::of(&error, &self.server, kind)),
            Err(_) => Err(Failure::unreachable(
                &self.server,
                format_args!("no answer in {:?}", self.patience),
            )),
        }
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        kind: Kind,
        request: Built,
    ) -> Result<T, Failure> {
        let request = request.map_err(|error| Failure::local(error.to_string()))?;
        self.ask(Some(kind), self.client.request(request)).await
    }

    /// The body of an answer that may go on for ever.
    pub async fn stream(&self, request: Built) -> Result<impl AsyncBufRead + use<>, Failure> {
        let request = request.map_err(|error| Failure::local(error.to_string()))?;
        self.ask(None, self.client.request_stream(request)).await
    }

    /// The [`Failure`] for an error in reading a [`stream`](Self::stream).
    pub fn stream_failure(&self, error: std::io::Error) -> Failure {
        Failure::unreachable(&self.server, error)
    }

    /// Every object of a kind, in one namespace or in all. One that is not a `T` is noted and left out.
    pub fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
    ) -> Result<Vec<T>, Failure> {
        self.block_on(self.select(kind, namespace, ListParams::default()))
    }

    /// As [`list`](Self::list) in all namespaces, but a kind that is not served has no objects.
    pub fn list_if_served<T: DeserializeOwned>(&self, kind: Kind) -> Result<Vec<T>, Failure> {
        match self.list(kind, None) {
            Err(failure) if failure.is_unserved() => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// As [`list`](Self::list), with selectors.
    pub async fn select<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selectors: ListParams,
    ) -> Result<Vec<T>, Failure> {
        let mut objects = Vec::new();
        self.visit(kind, namespace, selectors, |object| {
            objects.extend(decode(&object))
        })
        .await?;
        Ok(objects)
    }

    /// Hands over the objects as their pages arrive. Returns the version to watch from.
    pub async fn visit(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selectors: ListParams,
        mut take: impl FnMut(Value),
    ) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Page {
            metadata: kube::core::ListMeta,
            items: Option<Vec<serde_json::Map<String, Value>>>,
        }
        let request = Request::new(kind.path(namespace));
        let mut parameters = selectors.limit(PAGE);
        loop {
            let page: Page = self.send(kind, request.list(&parameters)).await?;
            for mut item in page.items.into_iter().flatten() {
                // Lists of built-in kinds leave these out.
                item.insert("apiVersion".into(), kind.api_version.into());
                item.insert("kind".into(), kind.kind.into());
                take(Value::Object(item));
            }
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => parameters.continue_token = Some(token),
                None => return Ok(page.metadata.resource_version.unwrap_or_default()),
            }
        }
    }

    pub fn get<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<T, Failure> {
        let request = Request::new(kind.path(namespace)).get(name, &GetParams::default());
        self.block_on(self.send(kind, request))
    }

    pub fn create(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        object: &Value,
        dry_run: bool,
    ) -> Result<Value, Failure> {
        let parameters = PostParams {
            dry_run,
            field_manager: Some("gpuctl".into()),
        };
        let body = object.to_string().into_bytes();
        let request = Request::new(kind.path(namespace)).create(&parameters, body);
        self.block_on(self.send(kind, request))
    }

    pub fn merge(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
        patch: &Value,
    ) -> Result<Value, Failure> {
        let parameters = PatchParams {
            field_manager: Some("gpuctl".into()),
            ..PatchParams::default()
        };
        let request =
            Request::new(kind.path(namespace)).patch(name, &parameters, &Patch::Merge(patch));
        self.block_on(self.send(kind, request))
    }

    pub fn delete(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Value, Failure> {
        let request = Request::new(kind.path(namespace)).delete(name, &DeleteParams::background());
        self.block_on(self.send(kind, request))
    }
}

fn runtime() -> anyhow::Result<Arc<Runtime>> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build();
    Ok(runtime.context("cannot start the I/O runtime")?.into())
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // A name lookup that hangs must not hold up the exit.
        if let Some(runtime) = self.runtime.take().and_then(Arc::into_inner) {
            runtime.shutdown_background();
        }
    }
}

/// The object as a `T`. If it is none, says so on standard error: one bad object hides no other.
pub fn decode<T: DeserializeOwned>(object: &Value) -> Option<T> {
    let text = |pointer| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or("")
    };
    T::deserialize(object)
        .inspect_err(|error| {
            let (kind, name) = (text("/kind"), text("/metadata/name"));
            output::note(format_args!(
                "left out {kind} {name}, which cannot be read: {error}"
            ));
        })
        .ok()
}

/// Removes `managedFields`, as kubectl does before it prints an object.
pub fn drop_managed_fields(object: &mut Value) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
}

/// The time since the Unix epoch.
pub fn now() -> Duration {
    std::time::SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
}

//! A server whose every answer the test writes, for what no well-behaved server would say.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use http_body_util::StreamBody;
use hyper::body::Frame;
use k8s_openapi::api::core::v1::ConfigMap;
use reconcile_core::{Informer, Manager, Subscription, Watch};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::support::{Running, idle, secs, start};

type Chunk = io::Result<Frame<Bytes>>;
type Response = http::Response<StreamBody<mpsc::UnboundedReceiver<Chunk>>>;

/// A running informer of ConfigMaps, and the requests that it makes.
pub struct Script {
    pub maps: Informer<ConfigMap>,
    pub events: Subscription<ConfigMap>,
    pub client: kube::Client,
    pub running: Running,
    requests: mpsc::UnboundedReceiver<Asked>,
}

/// A request that waits for its answer. Dropping it refuses the connection.
pub struct Asked {
    query: BTreeMap<String, String>,
    pub headers: http::HeaderMap,
    /// How long after `Script::next` was called it came.
    pub after_millis: u128,
    answer: oneshot::Sender<Response>,
}

/// The body of an answer. Dropping it ends the body cleanly.
pub struct Body(mpsc::UnboundedSender<Chunk>);

pub fn item(name: &str, version: impl ToString, value: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "default", "uid": name, "resourceVersion": version.to_string()});
    json!({"metadata": metadata, "data": {"value": value}})
}

pub fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

impl Script {
    pub async fn new(watch: Watch) -> Self {
        let (sender, requests) = mpsc::unbounded();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let query = form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes());
            let (answer, answered) = oneshot::channel();
            let asked = Asked {
                query: query.into_owned().collect(),
                headers: request.headers().clone(),
                after_millis: 0,
                answer,
            };
            // The recorder's requests are refused, and are no part of a script.
            if !request.uri().path().ends_with("/events") {
                let _ = sender.unbounded_send(asked);
            }
            async {
                answered
                    .await
                    .map_err(|_| io::Error::from(io::ErrorKind::ConnectionRefused))
            }
        });
        let mut manager = Manager::new("tests", kube::Client::new(service, "default"));
        manager.sync_timeout(secs(86_400));
        let maps = manager.informer(watch);
        Self {
            events: maps.subscribe(),
            client: manager.client(),
            running: start(manager).await,
            maps,
            requests,
        }
    }

    /// An informer that has listed `a=1` at version 10, and whose events so far are drained.
    pub async fn listed() -> Self {
        let mut script = Self::new(Watch::all()).await;
        script.list().await.page("10", "", [item("a", 5, "1")]);
        script.maps.synced().await;
        while script.events.try_recv().is_some() {}
        script
    }

    pub async fn next(&mut self) -> Asked {
        let since = Instant::now();
        let asked = timeout(secs(3600), self.requests.next()).await;
        let mut asked = asked.expect("no request came").unwrap();
        asked.after_millis = since.elapsed().as_millis();
        asked
    }

    pub async fn list(&mut self) -> Asked {
        let asked = self.next().await;
        assert_eq!(
            asked.get("watch"),
            None,
            "expected a list: {:?}",
            asked.query
        );
        asked
    }

    pub async fn watch(&mut self) -> Asked {
        let asked = self.next().await;
        assert_eq!(
            asked.get("watch"),
            Some("true"),
            "expected a watch: {:?}",
            asked.query
        );
        asked
    }
}

impl Asked {
    pub fn get(&self, parameter: &str) -> Option<&str> {
        self.query.get(parameter).map(String::as_str)
    }

    pub fn version(&self) -> Option<&str> {
        self.get("resourceVersion")
    }

    pub fn respond(self, head: http::response::Builder) -> Body {
        let (sender, chunks) = mpsc::unbounded();
        let _ = self
            .answer
            .send(head.body(StreamBody::new(chunks)).unwrap());
        Body(sender)
    }

    pub fn open(self) -> Body {
        self.respond(http::Response::builder())
    }

    pub fn page(self, version: &str, token: &str, items: impl IntoIterator<Item = Value>) {
        let metadata = json!({"resourceVersion": version, "continue": token});
        let page = json!({"metadata": metadata, "items": Vec::from_iter(items)});
        self.open().bytes(page.to_string());
    }

    pub fn refuse(self, status: Value) {
        let code = status["code"].as_u64().unwrap() as u16;
        self.respond(http::Response::builder().status(code))
            .bytes(status.to_string());
    }
}

impl Body {
    pub fn bytes(&self, bytes: impl Into<Bytes>) {
        let _ = self.0.unbounded_send(Ok(Frame::data(bytes.into())));
    }

    pub fn send(&self, action: &str, object: Value) {
        self.bytes(format!("{}\n", json!({"type": action, "object": object})));
    }

    /// Sends an event, and lets the informer take it in.
    pub async fn event(&self, action: &str, object: Value) {
        self.send(action, object);
        idle().await;
    }

    pub fn reset(self) {
        let _ = self
            .0
            .unbounded_send(Err(io::ErrorKind::ConnectionReset.into()));
    }
}

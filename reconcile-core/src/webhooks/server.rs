//! Serves the webhooks: over TLS to the API server, and in process to a test.

use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{CONNECTION, HeaderValue};
use http::{Request, Response, StatusCode};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tracing::Instrument;

use super::Webhooks;
use super::certificate::{Source, provider};
use super::registration::{GROUP, Registration};
use crate::definitions::Crd;
use crate::error::{Result, describe_panic};
use crate::key::Key;
use crate::metrics::{Labels, SECONDS};
use crate::names::dns_label;
use crate::permissions::Permission;
use crate::wire::serve::{self, Handler, PATIENCE, reply, text};

/// A conversion carries a whole page of a list.
const LONGEST_BODY: usize = 128 << 20;
/// The API server drops an idle connection after 90 s. Were we to do so first, a request could be lost.
const IDLE: Duration = Duration::from_secs(120);
/// How long a Service may go on sending requests to a replica that is no longer ready.
const DRAIN: Duration = Duration::from_secs(5);

pub(crate) struct Server {
    /// The manager's, made fit for objects' names.
    pub(super) name: String,
    pub(super) webhooks: Webhooks,
    pub(super) registrations: Vec<Registration>,
    pub(super) certificate: Arc<Served>,
    pub(super) certificate_errors: Counter,
    hook_names: Vec<String>,
    address: watch::Sender<Option<SocketAddr>>,
    draining_since: OnceLock<Instant>,
    requests: Family<Labels, Counter>,
    latencies: Family<Labels, Histogram, fn() -> Histogram>,
}

/// The certificate for new connections.
#[derive(Debug, Default)]
pub(super) struct Served(RwLock<Option<Arc<CertifiedKey>>>);

impl Served {
    pub fn set(&self, key: Arc<CertifiedKey>) {
        *self.0.write() = Some(key);
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

impl Webhooks {
    pub(crate) fn into_server(self, name: &str, registry: &mut Registry) -> Arc<Server> {
        let name = dns_label(name, "operator");
        let server = Server {
            registrations: self.registrations(&name),
            hook_names: self.hook_names(),
            name,
            webhooks: self,
            certificate: Arc::default(),
            certificate_errors: Counter::default(),
            address: watch::Sender::default(),
            draining_since: OnceLock::new(),
            requests: Family::default(),
            latencies: Family::new_with_constructor(|| Histogram::new(SECONDS)),
        };
        let (requests, latencies) = (server.requests.clone(), server.latencies.clone());
        registry.register(
            "controller_runtime_webhook_requests",
            "Calls of webhooks",
            requests,
        );
        registry.register(
            "controller_runtime_webhook_latency_seconds",
            "How long webhooks take",
            latencies,
        );
        let errors = server.certificate_errors.clone();
        registry.register(
            "certwatcher_read_certificate_errors",
            "Failures to keep up the certificate",
            errors,
        );
        Arc::new(server)
    }
}

impl Server {
    pub fn endpoint(self: &Arc<Self>) -> Endpoint {
        Endpoint {
            server: Arc::downgrade(self),
            address: self.address.subscribe(),
        }
    }

    pub(super) fn secret(&self) -> Key {
        Key::new(
            &self.webhooks.namespace,
            &format!("{}-webhook-tls", self.name),
        )
    }

    pub fn permissions(&self) -> Vec<Permission> {
        let own = ["create", "get", "patch"];
        let of = |it: &Registration| match it.configuration_kind {
            Some(_) => Permission::new(GROUP, &it.plural(), own).named(&it.name),
            None => Permission::of::<Crd>(["get", "patch"]).named(&it.name),
        };
        let mut permissions: Vec<_> = self.registrations.iter().map(of).collect();
        if let Source::Secret { .. } = self.webhooks.certificate {
            let secret = self.secret();
            permissions.push(
                Permission::of::<Secret>(own)
                    .named(secret.name())
                    .namespaces(secret.namespace()),
            );
        }
        permissions
    }

    /// Gives the converted definitions among `objects` their conversion, and adds the configurations.
    pub fn complete_manifests(&self, objects: &mut Vec<Value>) {
        for registration in &self.registrations {
            if registration.configuration_kind.is_some() {
                objects.push(registration.bare());
            } else if let Some(it) = objects
                .iter_mut()
                .find(|it| it["metadata"]["name"] == *registration.name)
            {
                it["spec"]["conversion"] = registration.wanted.clone();
            }
        }
    }

    /// Binds the address, and returns the future that serves it.
    pub async fn listen(self: Arc<Self>) -> io::Result<impl Future<Output = ()> + Send + use<>> {
        let address = &self.webhooks.listen;
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("webhooks on {address}: {error}"))
        };
        let listener = std::net::TcpListener::bind(address).map_err(named)?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        self.address.send_replace(Some(listener.local_addr()?));
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(self.certificate.clone());
        let tls = TlsAcceptor::from(Arc::new(config));
        let handler: Handler = Arc::new(move |request| self.clone().answer(request).boxed());
        Ok(serve::accept(listener, move |stream| {
            let (handshake, handler) = (timeout(PATIENCE, tls.accept(stream)), handler.clone());
            async move {
                match handshake.await {
                    Ok(Ok(stream)) => serve::connection(stream, handler, LONGEST_BODY, IDLE).await,
                    failed => {
                        tracing::debug!("a TLS handshake failed: {:?}", failed.map(|it| it.err()))
                    }
                }
            }
        }))
    }

    /// From now on each answer closes its connection, so that the next request goes to another replica.
    pub fn begin_drain(&self) {
        self.draining_since.get_or_init(Instant::now);
    }

    pub async fn drain(&self) {
        sleep_until(*self.draining_since.get_or_init(Instant::now) + DRAIN).await;
    }

    /// Whether an unknown name is that of a hook which a newer replica has added during a rolling update.
    /// Until that is over, writes then go on as before it. One that has only moved to another version has
    /// replaced a hook of ours, so skipping it would let through what we refuse.
    fn may_skip(&self, name: &str) -> bool {
        let [verb, plural, version, group] = {
            let mut parts = name.splitn(4, '.');
            std::array::from_fn(|_| parts.next().unwrap_or_default())
        };
        let mutates = verb.starts_with("mutate");
        let ours = self.webhooks.hooks.iter().filter(|it| {
            it.mutates == mutates && it.resource.plural == plural && it.resource.group == group
        });
        let versions: Vec<_> = ours.map(|it| &*it.resource.version).collect();
        (mutates || verb.starts_with("validate"))
            && (versions.is_empty() || versions.contains(&version))
    }

    async fn answer(self: Arc<Self>, request: Request<Bytes>) -> Response<Bytes> {
        let (name, started) = (request.uri().path().trim_start_matches('/'), Instant::now());
        let span = tracing::info_span!("webhook", webhook = name);
        let hook = self.hook_names.iter().position(|it| it == name);
        let converted = name.strip_prefix("convert.");
        let converter = self
            .webhooks
            .converters
            .iter()
            .find(|it| Some(&*it.name) == converted);
        let mut response = match (hook, converter) {
            (Some(at), _) => {
                review(request.body(), |it| self.webhooks.hooks[at].answer(it))
                    .instrument(span)
                    .await
            }
            (_, Some(converter)) => {
                review(request.body(), |it| converter.answer(it))
                    .instrument(span)
                    .await
            }
            _ if self.may_skip(name) => {
                let warning = format!("this replica does not have the webhook {name} yet");
                tracing::warn!("{warning}, and allows the request");
                let allow = |_: Value| ready(json!({"allowed": true, "warnings": [warning]}));
                return review(request.body(), allow).await;
            }
            _ => return text(StatusCode::NOT_FOUND, "this program has no such webhook"),
        };
        let mut labels = vec![("webhook", format!("/{name}"))];
        self.latencies
            .get_or_create(&labels)
            .observe(started.elapsed().as_secs_f64());
        labels.push(("code", response.status().as_str().into()));
        self.requests.get_or_create(&labels).inc();
        if self.draining_since.get().is_some() {
            (response.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

/// Admission and conversion have the same envelope: a request with a UID in, a response with it out.
async fn review<R, F>(body: &[u8], answer: impl FnOnce(R) -> F) -> Response<Bytes>
where
    R: DeserializeOwned,
    F: Future<Output = Value>,
{
    let mut envelope: serde_json::Map<_, _> = serde_json::from_slice(body).unwrap_or_default();
    let request = envelope.remove("request").unwrap_or_default();
    let uid = request["uid"].clone();
    let Ok(request) = serde_json::from_value(request) else {
        return text(
            StatusCode::BAD_REQUEST,
            "send an AdmissionReview or a ConversionReview, in v1",
        );
    };
    let mut response = answer(request).await;
    response["uid"] = uid;
    envelope.insert("response".into(), response);
    reply(
        StatusCode::OK,
        "application/json",
        json!(envelope).to_string(),
    )
}

/// Makes a panic in the program's own code the answer to one request.
pub(super) async fn caught<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|panic| {
        tracing::error!("{}", describe_panic(&*panic));
        Err("the webhook panicked; its log has the cause".into())
    })
}

/// A manager's webhooks as a [`tower::Service`], through which reconcile-testkit's in-process server
/// calls them with no socket. It fails until they have a certificate, and once the manager has ended.
#[derive(Clone, Debug)]
pub struct Endpoint {
    server: Weak<Server>,
    address: watch::Receiver<Option<SocketAddr>>,
}

impl Endpoint {
    /// Waits until the manager listens, and tells where. `None` if it has ended without.
    pub async fn address(&self) -> Option<SocketAddr> {
        let mut address = self.address.clone();
        address
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|it| *it)
    }
}

impl tower::Service<Request<Bytes>> for Endpoint {
    type Response = Response<Bytes>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Response<Bytes>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Bytes>) -> Self::Future {
        let server = self
            .server
            .upgrade()
            .filter(|it| it.certificate.0.read().is_some());
        async {
            let server = server.ok_or(io::ErrorKind::ConnectionRefused)?;
            let name = request.uri().path().trim_start_matches('/');
            // In process there are no hosts, so this may be another program's.
            if !name.starts_with("convert.") && !server.hook_names.iter().any(|it| it == name) {
                return Ok(text(
                    StatusCode::NOT_FOUND,
                    "this program has no such webhook",
                ));
            }
            Ok(server.answer(request).await)
        }
        .boxed()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::autoscaling::v1::HorizontalPodAutoscaler;

    use super::*;
    use crate::webhooks::Review;

    #[test]
    fn an_added_hook_is_skipped_but_not_one_that_has_replaced_ours() {
        let webhooks = Webhooks::behind_service("a", "a", "");
        let webhooks = webhooks.validate(async |_: Review<HorizontalPodAutoscaler>| Ok(()));
        let server = webhooks.into_server("a", &mut Registry::default());
        for (name, is_skipped) in [
            ("validate.secrets.v1", true),
            ("mutate.horizontalpodautoscalers.v2.autoscaling", true),
            ("validate-2.horizontalpodautoscalers.v1.autoscaling", true),
            ("validate.horizontalpodautoscalers.v2.autoscaling", false),
            ("convert.websites.example.com", false),
        ] {
            assert_eq!(server.may_skip(name), is_skipped, "{name}");
        }
    }
}

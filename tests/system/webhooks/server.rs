//! A validating webhook on loopback, which a real API server asks about one namespace's pods.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::PostParams;
use reconcile_testkit::{ControlPlane, eventually};
use serde_json::{Value, from_value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Step, Trouble};
use crate::others::pod;

/// The webhook refuses the pod of this name, which shows that the API server calls it.
const PROBE: &str = "probe";

/// It stops serving when it is dropped.
pub struct Webhook {
    state: Arc<State>,
    _server: JoinSet<()>,
}

struct State {
    step: Step,
    trouble: Trouble,
    is_mended: watch::Sender<bool>,
    hits: AtomicUsize,
    /// How many requests are being held now.
    held: AtomicUsize,
}

/// Counts a request as held until it is answered, or its caller hangs up.
struct Held<'a>(&'a AtomicUsize);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Webhook {
    /// Returns once the requests of `step` in `namespace` meet `trouble`.
    pub async fn start(
        plane: &ControlPlane,
        namespace: &str,
        step: Step,
        trouble: Trouble,
    ) -> Self {
        // The control plane made itself a certificate for 127.0.0.1, which serves here too.
        let read = |name| std::fs::read(plane.kubeconfig().with_file_name(name)).unwrap();
        let (certificates, key) = (read("apiserver.crt"), read("apiserver.key"));
        let chain = CertificateDer::pem_slice_iter(&certificates).map(Result::unwrap);
        #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
        let tls = ServerConfig::builder_with_provider(ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_no_client_auth();
        let tls = tls.with_single_cert(
            chain.collect(),
            PrivateKeyDer::from_pem_slice(&key).unwrap(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let state = Arc::new(State {
            step,
            trouble,
            is_mended: watch::Sender::new(false),
            hits: AtomicUsize::new(0),
            held: AtomicUsize::new(0),
        });
        let mut server = JoinSet::new();
        server.spawn(serve(
            listener,
            Arc::new(tls.unwrap()).into(),
            state.clone(),
        ));
        register(plane, namespace, &url, certificates).await;
        Self {
            state,
            _server: server,
        }
    }

    /// How many requests have met the trouble.
    pub fn hits(&self) -> usize {
        self.state.hits.load(Ordering::Relaxed)
    }

    /// Whether every request that it has held is still waiting for its answer.
    pub fn holds_all(&self) -> bool {
        self.state.held.load(Ordering::Relaxed) == self.hits()
    }

    /// Admits the requests that it holds, and all later ones.
    pub fn mend(&self) {
        self.state.is_mended.send_replace(true);
    }
}

async fn register(plane: &ControlPlane, namespace: &str, url: &str, certificates: Vec<u8>) {
    let configuration = json!({
        "metadata": {"name": namespace},
        "webhooks": [{
            "name": "tenant.example.com",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": ByteString(certificates)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods", "pods/binding"]}],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            // The longest that Kubernetes allows.
            "timeoutSeconds": 30,
        }],
    });
    let mut params = PostParams::default();
    Api::<ValidatingWebhookConfiguration>::all(plane.client())
        .create(&params, &from_value(configuration).unwrap())
        .await
        .unwrap();

    params.dry_run = true;
    let pods = Api::<Pod>::namespaced(plane.client(), namespace);
    let probe = from_value(pod(PROBE, 0, "")).unwrap();
    eventually("the API server to call the webhook", async || {
        let error = pods.create(&params, &probe).await.err()?.to_string();
        assert!(error.contains("denied the request"), "{error}");
        Some(())
    })
    .await;
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, state: Arc<State>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            let stream = TokioIo::new(tls.accept(stream).await.ok()?);
            let service = hyper::service::service_fn(|request| state.review(request));
            let http = hyper::server::conn::http1::Builder::new();
            http.serve_connection(stream, service).await.ok()
        });
    }
}

impl State {
    async fn review(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, hyper::Error> {
        let body = request.into_body().collect().await?.to_bytes();
        let review: Value = serde_json::from_slice(&body).unwrap();
        let request = &review["request"];
        let step = match (
            request["subResource"] == "binding",
            request["dryRun"] == true,
        ) {
            (true, _) => Step::Binding,
            (false, true) => Step::DryRun,
            (false, false) => Step::Creation,
        };
        let is_probe = request["name"] == PROBE;
        if step == self.step && !is_probe && !*self.is_mended.borrow() {
            self.hits.fetch_add(1, Ordering::Relaxed);
            if self.trouble == Trouble::Failing {
                let mut response = Response::default();
                *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
                return Ok(response);
            }
            self.held.fetch_add(1, Ordering::Relaxed);
            let _held = Held(&self.held);
            self.is_mended.subscribe().wait_for(|it| *it).await.unwrap();
        }
        let answer = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": request["uid"], "allowed": !is_probe},
        });
        let response = Response::builder().header("content-type", "application/json");
        Ok(response.body(answer.to_string().into()).unwrap())
    }
}

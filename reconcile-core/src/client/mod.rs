//! The manager's `kube::Client`: it notes what each write should do to the caches, slows down
//! and retries when the server asks, and starts no write once the lease has run out.

mod barrier;
mod collector;
mod connect;
mod effect;
mod fence;
mod ledger;
mod reads;
mod target;
mod throttle;

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response, StatusCode};
use kube_client::Client;
use kube_client::client::Body;
use parking_lot::RwLock;
use tokio::sync::Notify;
use tower::BoxError;

pub(crate) use self::barrier::{Barrier, catch_up, wait_for_all};
pub(crate) use self::collector::Collector;
pub use self::collector::settled;
pub(crate) use self::connect::{connect, offline};
use self::effect::Write;
pub(crate) use self::fence::Fence;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::reads::Reads;
use self::target::Target;
use self::throttle::Throttle;
use crate::informer::Feed;
use crate::metrics::Metrics;
use crate::wire::retry_after;

/// How often one request is sent again because the server said when to.
const RETRIES: u32 = 10;
/// A longer wait is the caller's to make.
const LONGEST_RETRY_AFTER: u32 = 60;

/// What the client needs to know of its manager.
#[derive(Default)]
pub(crate) struct Observers {
    pub feeds: RwLock<Vec<Arc<Feed>>>,
    pub ledgers: RwLock<Vec<Arc<Ledger>>>,
    /// Told when an informer has listed again.
    pub relisted: Notify,
    pub fence: Fence,
    throttle: Throttle,
}

/// Counts the requests that go through `inner`.
pub(crate) fn counted(inner: Client, metrics: Arc<Metrics>) -> Client {
    layer(inner, move |inner, request| {
        let metrics = metrics.clone();
        async move {
            let method = request.method().clone();
            let response = inner.send(request).await;
            metrics.count_request(&method, response.as_ref().ok().map(Response::status));
            Ok(response?)
        }
    })
}

/// The client that users get.
pub(crate) fn observed(inner: Client, observers: Arc<Observers>) -> Client {
    layer(inner, move |inner, request| {
        send(inner, observers.clone(), request)
    })
}

/// kube-client calls the service on a task of its own, but polls the future on the caller's. So
/// `send` can tell which reconcile it serves, and sends nothing after the caller has gone.
fn layer<F>(inner: Client, send: impl Fn(Client, Request<Body>) -> F + Send + 'static) -> Client
where
    F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
{
    let namespace = inner.default_namespace().to_owned();
    let valid_until = *inner.valid_until();
    let service = tower::service_fn(move |request| send(inner.clone(), request));
    Client::new(service, namespace).with_valid_until(valid_until)
}

async fn send(
    inner: Client,
    observers: Arc<Observers>,
    request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let is_write = !matches!(head.method, Method::GET | Method::HEAD | Method::OPTIONS);
    let target = is_write.then(|| Target::of(&head, &body)).flatten();
    // A disruption budget refuses with a 429 that waiting will not cure.
    let is_eviction = head.uri.path().ends_with("/eviction");
    let mut retries = if is_eviction { 0 } else { RETRIES };
    let mut segments = head
        .uri
        .path()
        .split('/')
        .skip_while(|it| *it != "namespaces");
    let namespace = segments.nth(1).unwrap_or_default();
    loop {
        let slot = observers.throttle.slot(namespace).await;
        if is_write {
            observers.fence.check()?;
        }
        // From here on, dropping `write` records that the outcome is unknown.
        let write = target.as_ref();
        let write = write.and_then(|target| Write::begin(&observers, target, &body));
        let request = Request::from_parts(head.clone(), Body::from(body.clone()));
        let mut response = inner.send(request).await?;
        let status = response.status();
        match write {
            Some(write) if status.is_success() => {
                let answer = std::mem::replace(response.body_mut(), Body::empty());
                let answer = answer.collect_bytes().await?;
                write.succeeded(&answer);
                *response.body_mut() = answer.into();
            }
            Some(write) if status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT => {
                write.refused();
            }
            unknown => drop(unknown),
        }
        let is_overload = status == StatusCode::TOO_MANY_REQUESTS && !is_eviction;
        if is_overload {
            slot.refused();
        }
        // A write that met a 5xx may have happened, so it is never repeated here.
        let harmless = is_overload || (status.is_server_error() && !is_write);
        match retry_after(response.headers()) {
            Some(seconds) if harmless && retries > 0 && seconds <= LONGEST_RETRY_AFTER => {
                retries -= 1;
                drop(response);
                tokio::time::sleep(Duration::from_secs(seconds.into())).await;
            }
            _ => return Ok(response),
        }
    }
}

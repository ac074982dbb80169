//! Serves `/healthz`, `/readyz`, `/metrics` and the program's own routes.

use std::future::ready;
use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::{Method, Request, Response, StatusCode};

use super::{Manager, Monitor};
use crate::error::{Result, describe_panic};
use crate::wire::serve::{self, Handler, PATIENCE, reply, text};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BUILT_IN: [&str; 4] = ["/healthz", "/readyz", "/readyz/informers", "/metrics"];
const LONGEST_BODY: usize = 1 << 20;

impl Manager {
    /// Serves `/healthz`, `/readyz`, `/metrics` and any [routes](Self::route) over plain HTTP while the
    /// manager runs. Returns the address bound, which tells the port if 0 was asked for.
    ///
    /// # Errors
    /// If the address cannot be bound.
    pub fn listen(&mut self, address: impl ToSocketAddrs) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        self.listeners.push(listener);
        Ok(bound)
    }

    /// Has `handler` answer requests for `path` where the manager [listens](Self::listen), on every
    /// replica and with no authentication. A path that ends in `/` also takes all below it.
    ///
    /// A body may have up to 1 MiB. An error or a panic is logged, and answered with a bare 500.
    pub fn route<B, F>(
        &mut self,
        path: &str,
        handler: impl Fn(Request<Bytes>) -> F + Send + Sync + 'static,
    ) where
        B: Into<Bytes>,
        F: Future<Output = Result<Response<B>>> + Send + 'static,
    {
        let is_taken = BUILT_IN.contains(&path) || self.routes.iter().any(|it| it.0 == path);
        if is_taken || !path.starts_with('/') {
            (self.faults).push(format!(
                "route {path:?}: give it a path of its own that starts with /"
            ));
        }
        let (handler, name) = (Arc::new(handler), Arc::<str>::from(path));
        let handler = move |request| {
            let (handler, name) = (handler.clone(), name.clone());
            let answer = async move { Ok(handler(request).await?.map(Into::into)) };
            let answer = AssertUnwindSafe(answer).catch_unwind().map(move |caught| {
                let answer: Result<_> =
                    caught.unwrap_or_else(|it| Err(describe_panic(&*it).into()));
                answer.unwrap_or_else(|error| {
                    tracing::warn!("route {name} failed: {error}");
                    text(
                        StatusCode::INTERNAL_SERVER_ERROR,
                        "the operator's log has the cause",
                    )
                })
            });
            answer.boxed()
        };
        self.routes.push((path.to_owned(), Arc::new(handler)));
    }
}

pub(super) async fn serve(
    listener: tokio::net::TcpListener,
    monitor: Monitor,
    routes: Vec<(String, Handler)>,
) {
    let handler: Handler = Arc::new(move |request| {
        let path = request.uri().path();
        let takes =
            |route: &str| route == path || (route.ends_with('/') && path.starts_with(route));
        let own = routes
            .iter()
            .filter(|it| takes(&it.0) && !BUILT_IN.contains(&path));
        match own.max_by_key(|(route, _)| route.len()) {
            Some((_, handler)) => handler(request),
            None => ready(built_in(&monitor, &request)).boxed(),
        }
    });
    let answer = |stream| serve::connection(stream, handler.clone(), LONGEST_BODY, PATIENCE);
    serve::accept(listener, answer).await;
}

fn built_in(monitor: &Monitor, request: &Request<Bytes>) -> Response<Bytes> {
    let probe = |verdict| match verdict {
        Ok(()) => text(StatusCode::OK, "ok"),
        Err(faults) => text(StatusCode::SERVICE_UNAVAILABLE, faults),
    };
    match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            text(StatusCode::METHOD_NOT_ALLOWED, "use GET")
        }
        "/healthz" => probe(monitor.health()),
        "/readyz" => probe(monitor.readiness()),
        "/readyz/informers" => probe(monitor.informers()),
        "/metrics" => reply(StatusCode::OK, OPEN_METRICS, monitor.metrics()),
        _ => text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
    }
}

//! Takes the browser's requests to what answers them.

mod files;
mod guard;
mod query;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, StatusCode, header, request::Parts};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};

pub use self::guard::Guard;
use self::guard::Refusal;
pub use self::query::Query;
use super::{Shared, accounts, workload};
use crate::output::BadUsage;

/// A page that hears nothing for much longer knows that the program has stopped.
const LONGEST_POLL: Duration = Duration::from_secs(10);

/// The page loads only its own files, and the browser refuses to read any text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";

type Response = http::Response<Full<Bytes>>;

pub async fn serve(listener: std::net::TcpListener, shared: Arc<Shared>) -> anyhow::Result<()> {
    let (listener, mut connections) = (TcpListener::from_std(listener)?, JoinSet::new());
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Such as too many open files, which passes as connections end.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        _ = socket.set_nodelay(true);
        let shared = shared.clone();
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let (shared, request) = (shared.clone(), request.into_parts().0);
            async move { Ok::<_, Infallible>(answer(shared, &request).await) }
        });
        let mut builder = hyper::server::conn::http1::Builder::new();
        let builder = builder.timer(TokioTimer::new());
        connections.spawn(builder.serve_connection(TokioIo::new(socket), service));
        while connections.try_join_next().is_some() {}
    }
}

async fn answer(shared: Arc<Shared>, request: &Parts) -> Response {
    let answered = match shared.guard.admit(request) {
        Ok(path) => route(shared, path, Query::of(&request.uri)).await,
        Err(Refusal::Token) if request.uri.path() == "/" => refuse_page(),
        Err(refusal) => {
            let (status, text) = refusal.explain();
            Ok(error(status, text))
        }
    };
    answered.unwrap_or_else(|cause| match cause.is::<BadUsage>() {
        true => error(StatusCode::BAD_REQUEST, &cause.to_string()),
        false => error(StatusCode::BAD_GATEWAY, &format!("{cause:#}")),
    })
}

async fn route(shared: Arc<Shared>, path: &str, query: Query) -> anyhow::Result<Response> {
    let data = |value: Value| respond(JSON, value.to_string());
    Ok(match path {
        "" => {
            shared.visited.notify_one();
            respond(HTML, files::page(shared.guard.token()))
        }
        "changes" => {
            let since = query.parsed("since", |it| {
                it.parse().map_err(|_| "it is a number".into())
            })?;
            _ = tokio::time::timeout(LONGEST_POLL, shared.tables.changed_since(since)).await;
            respond(JSON, shared.tables.since(since))
        }
        "workload" => data(spawn_blocking(move || workload::detail(&shared, &query)).await??),
        "log" => data(spawn_blocking(move || workload::log(&shared, &query)).await??),
        "report" => data(spawn_blocking(move || accounts::report(&shared, &query)).await??),
        "hours" => data(spawn_blocking(move || accounts::hours(&shared, &query)).await??),
        "report.csv" => {
            let (name, text) = spawn_blocking(move || accounts::csv(&shared, &query)).await??;
            let mut response = respond("text/csv; charset=utf-8", text);
            let attachment = format!("attachment; filename={name}").try_into()?;
            (response.headers_mut()).insert(header::CONTENT_DISPOSITION, attachment);
            response
        }
        "why" => {
            // A page that leaves while it waits here costs no replay.
            let turn = shared.replays.clone().acquire_owned().await?;
            let replay = move || (workload::why(&shared, &query), drop(turn)).0;
            data(spawn_blocking(replay).await??)
        }
        _ => match files::find(path) {
            Some((kind, text)) => respond(kind, text),
            None => error(
                StatusCode::NOT_FOUND,
                "the dashboard has nothing at this path",
            ),
        },
    })
}

/// A bookmark has an earlier run's token. The page that refuses it goes on with this run's, if the
/// browser has been given that.
fn refuse_page() -> anyhow::Result<Response> {
    let nonce = guard::secret()?;
    let mut response = respond(HTML, files::refusal(&nonce));
    *response.status_mut() = StatusCode::FORBIDDEN;
    let policy = POLICY.replace("-src 'self'", &format!("-src 'nonce-{nonce}'"));
    (response.headers_mut()).insert(header::CONTENT_SECURITY_POLICY, policy.try_into()?);
    Ok(response)
}

fn error(status: StatusCode, text: &str) -> Response {
    let mut response = respond(JSON, json!({"error": text}).to_string());
    *response.status_mut() = status;
    response
}

fn respond(kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    for (name, value) in [
        ("content-type", kind),
        ("allow", "GET"),
        ("cache-control", "no-store"),
        ("content-security-policy", POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
    ] {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

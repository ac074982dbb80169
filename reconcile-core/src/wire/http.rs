//! Requests whose every step has a deadline, and the ways in which they fail.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, Method, Request};
use http_body_util::BodyExt;
use kube_client::Client;
use kube_client::client::Body;
use kube_client::core::Status;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use crate::error::describe;

/// The API server gives up on a request after 60 s, so a longer silence is a dead connection.
const PATIENCE: Duration = Duration::from_secs(70);

pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
/// A resource version that no object has. An apply that states it creates, or else gets a 409.
pub(crate) const CREATE_ONLY: &str = "1";

/// Why a list or a watch failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{} ({} {})", .0.message, .0.code, .0.reason)]
    Refused(Box<Status>),
    #[error("{0}")]
    Connection(String),
    #[error("{0}")]
    Protocol(&'static str),
}

impl Failure {
    pub fn connection(error: &kube_client::Error) -> Self {
        Self::Connection(describe(error))
    }

    fn silence() -> Self {
        Self::Connection(format!("the API server sent nothing for {PATIENCE:?}"))
    }

    fn status_is(&self, test: impl FnOnce(&Status) -> bool) -> bool {
        matches!(self, Self::Refused(status) if test(status))
    }

    /// The server no longer has the version or the continue token.
    pub fn is_expired(&self) -> bool {
        self.status_is(|status| status.code == 410 || matches!(&*status.reason, "Expired" | "Gone"))
    }

    pub fn is_forbidden(&self) -> bool {
        self.status_is(|status| status.code == 403)
    }

    /// The server does not serve the type.
    pub fn is_unserved(&self) -> bool {
        self.status_is(|status| status.code == 404)
    }

    /// The server has not reached the version: it lags, or etcd was restored.
    pub fn is_too_large(&self) -> bool {
        self.status_is(|status| {
            let mut causes = status.details.iter().flat_map(|details| &details.causes);
            causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
                || status.message.contains("Too large resource version")
        })
    }

    /// Nothing is wrong with the request, so the same one may be sent again later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Connection(_)) || self.status_is(|status| status.code == 429)
    }

    /// How long the server asked us to stay away.
    pub fn retry_after(&self) -> Duration {
        let Self::Refused(status) = self else {
            return Duration::ZERO;
        };
        let seconds = status.details.as_ref().map(|it| it.retry_after_seconds);
        Duration::from_secs(seconds.unwrap_or(0).into())
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Refused(status) if status.code == 401 => "; check the credentials",
            Self::Refused(status) if status.code == 403 => "; grant that verb in the RBAC role",
            Self::Refused(status) if status.code == 404 => "; install the resource's definition",
            _ => "",
        }
    }
}

/// The `Retry-After` header, which the API server gives in whole seconds.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<u32> {
    headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()
}

/// The Status in an error's body. Any other body, as from a proxy, is not quoted.
fn refusal(head: &http::response::Parts, body: &[u8]) -> Box<Status> {
    let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
    status.code = head.status.as_u16();
    if status.message.is_empty() {
        status.message = head.status.canonical_reason().unwrap_or("refused").into();
    }
    if let Some(seconds) = retry_after(&head.headers) {
        let details = status.details.take();
        status.details = details.or_else(|| serde_json::from_str("{}").ok());
        if let Some(details) = &mut status.details {
            details.retry_after_seconds = seconds;
        }
    }
    Box::new(status)
}

/// Sends a GET, and returns the body of a successful answer unread.
pub(crate) async fn open(
    client: &Client,
    request: http::request::Builder,
) -> Result<Body, Failure> {
    let request = request
        .body(Body::empty())
        .map_err(|_| Failure::Protocol("the resource's name does not make a valid URL"))?;
    let response = timeout(PATIENCE, client.send(request))
        .await
        .map_err(|_| Failure::silence())?
        .map_err(|error| Failure::connection(&error))?;
    let (head, body) = response.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let mut text = Vec::new();
    // The code says enough if the rest is lost.
    let _ = read_body(body, &mut text).await;
    Err(Failure::Refused(refusal(&head, &text)))
}

pub(crate) async fn read_chunk(body: &mut Body) -> Result<Option<Bytes>, Failure> {
    let frame = timeout(PATIENCE, body.frame()).await;
    let frame = frame.map_err(|_| Failure::silence())?.transpose();
    let frame = frame.map_err(|error| Failure::connection(&error))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// Appends the rest of a body, for as long as it keeps arriving.
pub(crate) async fn read_body(mut body: Body, into: &mut Vec<u8>) -> Result<(), Failure> {
    while let Some(chunk) = read_chunk(&mut body).await? {
        into.extend_from_slice(&chunk);
    }
    Ok(())
}

/// Sends one request, with a body of the content type given, and decodes the answer.
pub(crate) async fn call<T: DeserializeOwned>(
    client: &Client,
    method: Method,
    path: &str,
    body: Option<(&'static str, &(impl Serialize + Sync))>,
) -> Result<T, kube_client::Error> {
    let encode = |(content_type, body)| Ok((content_type, serde_json::to_vec(body)?));
    let body = body.map(encode).transpose();
    let body = body.map_err(kube_client::Error::SerdeError)?;
    let answer = exchange(client, method, path, body).await?;
    serde_json::from_slice(&answer).map_err(|error| {
        // serde's own message may quote a Secret's value.
        let field = super::field_at(&answer, error.column().saturating_sub(1));
        let message = format!("the answer for {path} does not decode at {field}");
        kube_client::Error::SerdeError(serde::de::Error::custom(message))
    })
}

/// Makes `object` what `field_manager` wants at `path`, by a forced server-side apply.
pub(crate) async fn apply(
    client: &Client,
    path: &str,
    field_manager: &str,
    object: &Value,
) -> Result<Value, kube_client::Error> {
    let manager: String = form_urlencoded::byte_serialize(field_manager.as_bytes()).collect();
    let path = format!("{path}?fieldManager={manager}&force=true");
    let body = ("application/apply-patch+yaml", object);
    call(client, Method::PATCH, &path, Some(body)).await
}

/// What is at `path`, unless there is nothing.
pub(crate) async fn get(client: &Client, path: &str) -> Result<Option<Value>, kube_client::Error> {
    unless_missing(call(client, Method::GET, path, None::<(_, &())>).await)
}

pub(crate) fn unless_missing<T>(
    answer: Result<T, kube_client::Error>,
) -> Result<Option<T>, kube_client::Error> {
    match answer {
        Err(kube_client::Error::Api(status)) if status.code == 404 => Ok(None),
        answer => answer.map(Some),
    }
}

pub(crate) fn is_conflict(error: &kube_client::Error) -> bool {
    matches!(error, kube_client::Error::Api(status) if status.code == 409)
}

async fn exchange(
    client: &Client,
    method: Method,
    path: &str,
    body: Option<(&'static str, Vec<u8>)>,
) -> Result<Bytes, kube_client::Error> {
    let request = Request::builder().method(method).uri(path);
    let request = request.header(ACCEPT, "application/json");
    let request = match body {
        Some((content_type, body)) => request.header(CONTENT_TYPE, content_type).body(body.into()),
        None => request.body(Body::empty()),
    };
    let request = request.map_err(kube_client::Error::HttpError)?;
    let answer = async {
        let (head, body) = client.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        match head.status.is_success() {
            true => Ok(body),
            false => Err(kube_client::Error::Api(refusal(&head, &body))),
        }
    };
    let silence = |_| kube_client::Error::Service(Failure::silence().into());
    timeout(PATIENCE, answer).await.map_err(silence)?
}

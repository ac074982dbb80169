//! Calls admission and conversion webhooks.
//!
//! The store cannot wait, since it is locked. So a request that needs a webhook's answer fails with a
//! [`Callout`] before it has changed anything, and is run again from the start with that answer.

mod admission;
mod conversion;

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

pub(super) use self::admission::Phase;
use super::Shared;
use super::call::Call;
use super::failure::{Failure, Outcome};
use super::route::Reply;
use crate::json::text;

const UID: &str = "00000000-0000-4000-8000-000000000000";

pub(super) type WebhookServer =
    BoxCloneSyncService<http::Request<Bytes>, http::Response<Bytes>, BoxError>;

/// One call of a webhook.
#[derive(Debug)]
pub(super) struct Callout {
    /// The same each time that a request comes to this call, unless the stored object has changed.
    id: String,
    path: String,
    review: Value,
    timeout: Duration,
}

impl Callout {
    fn new(
        id: String,
        client_config: &Value,
        [api_version, kind]: [&str; 2],
        mut request: Value,
    ) -> Self {
        let url = text(&client_config["url"]).parse::<http::Uri>();
        let path = url.map_or(text(&client_config["service"]["path"]).to_owned(), |it| {
            it.path().into()
        });
        request["uid"] = UID.into();
        Self {
            id,
            path: format!("/{}", path.trim_start_matches('/')),
            review: json!({"apiVersion": api_version, "kind": kind, "request": request}),
            timeout: Duration::from_secs(30),
        }
    }

    /// The webhook's `response`, or why there is none. Fails if it has not been asked yet.
    fn answer(self, call: &Call) -> Outcome<&Result<Value, String>> {
        call.answers.get(&self.id).ok_or_else(|| Failure {
            awaits: Some(Box::new(self)),
            ..internal("a webhook was not called".into())
        })
    }
}

fn internal(message: String) -> Failure {
    Failure::new(
        500,
        "InternalError",
        format!("Internal error occurred: {message}"),
    )
}

impl Shared {
    pub(super) async fn route_with_webhooks(&self, call: &mut Call) -> Outcome<Reply> {
        loop {
            let callout = {
                let mut store = self.store.lock();
                let (rng, version) = (store.rng.clone(), store.version);
                match store.route(call) {
                    Err(Failure {
                        awaits: Some(callout),
                        ..
                    }) => {
                        // The next run then draws the name and the UID that the webhook is shown.
                        if store.version == version {
                            store.rng = rng;
                        }
                        callout
                    }
                    outcome => return outcome,
                }
            };
            let answer = self.send(&callout).await;
            call.answers.insert(callout.id, answer);
        }
    }

    async fn send(&self, callout: &Callout) -> Result<Value, String> {
        let servers = {
            let mut servers = self.webhook_servers.lock();
            let turn = servers.len().min(1);
            servers.rotate_left(turn);
            servers.clone()
        };
        let mut trouble =
            "there is no server; add one with ApiServer::add_webhook_server".to_owned();
        for server in servers {
            let request =
                http::Request::post(&callout.path).header("content-type", "application/json");
            let request = request
                .body(callout.review.to_string().into())
                .map_err(|it| it.to_string())?;
            let answer = tokio::time::timeout(callout.timeout, server.oneshot(request)).await;
            match answer.map_err(|_| "context deadline exceeded")? {
                Err(error) => trouble = error.to_string(),
                Ok(answer) if answer.status() == 404 => {
                    trouble = format!("nothing answers at {}", callout.path)
                }
                Ok(answer) => return read(callout, &answer),
            }
        }
        Err(trouble)
    }
}

fn read(callout: &Callout, answer: &http::Response<Bytes>) -> Result<Value, String> {
    let mut review: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    let is_like = |field| review[field] == callout.review[field];
    match answer.status().is_success()
        && is_like("apiVersion")
        && is_like("kind")
        && review["response"]["uid"] == UID
    {
        true => Ok(review["response"].take()),
        false => Err(format!(
            "the answer ({}) is not a review of the request's version, kind and uid",
            answer.status()
        )),
    }
}

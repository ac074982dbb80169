//! Trades a refresh token for new tokens at an OIDC provider.

use std::error::Error;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use form_urlencoded::{Serializer, byte_serialize};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode, Uri};
use kube_client::Client;
use kube_client::config::Cluster;
use serde::Deserialize;
use serde_json::Value;
use tower::BoxError;

use super::{CLIENT_ID, ISSUER, REFRESH_TOKEN, Settings};
use crate::config::cluster;

#[derive(Deserialize)]
pub(super) struct Tokens {
    pub id_token: Option<String>,
    pub refresh_token: Option<String>,
}

pub(super) async fn refresh(settings: &Settings) -> Result<Tokens, BoxError> {
    let optional = |key| settings.get(key).filter(|it| !it.is_empty());
    let required = |key| optional(key).ok_or(format!("the kubeconfig has no {key}: log in again"));
    let (token, id) = (required(REFRESH_TOKEN)?, required(CLIENT_ID)?);
    let secret = optional("client-secret");

    let issuer = required(ISSUER)?.trim_end_matches('/');
    let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
    let (status, metadata) = send(settings, discovery.body(String::new())?).await?;
    let endpoint = metadata["token_endpoint"].as_str().ok_or_else(|| {
        format!("its discovery answers {status} and names no token endpoint: check {ISSUER}")
    })?;

    // Providers differ in where they want the client's name and secret, and kubectl tries both too.
    let mut refusal = String::new();
    for is_in_header in [true, false] {
        let mut request =
            Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", token)];
        if is_in_header {
            let encode = |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
            let pair = format!("{}:{}", encode(id), encode(secret.map_or("", |it| it)));
            request = request.header(AUTHORIZATION, format!("Basic {}", STANDARD.encode(pair)));
        } else {
            form.push(("client_id", id));
            form.extend(secret.map(|it| ("client_secret", it.as_str())));
        }
        let form = Serializer::new(String::new()).extend_pairs(form).finish();
        let (status, answer) = send(settings, request.body(form)?).await?;
        if status.is_success() {
            return Ok(Tokens::deserialize(answer)?);
        }
        let code = answer["error"].as_str().unwrap_or(status.as_str());
        refusal = format!("the provider refuses with {code:?}: log in again");
    }
    Err(refusal.into())
}

/// Sends a request with a whole URL, through the proxy if there is one. An answer that is no JSON is null.
async fn send(
    settings: &Settings,
    mut request: Request<String>,
) -> Result<(StatusCode, Value), BoxError> {
    let optional = |key| settings.get(key).filter(|it| !it.is_empty()).cloned();
    let mut url = request.uri().clone().into_parts();
    let path = url.path_and_query.replace("/".parse()?);
    *request.uri_mut() = path.map(Uri::from).unwrap_or_default();
    let mut config = cluster::without_credentials(&Cluster {
        server: Some(Uri::from_parts(url)?.to_string()),
        certificate_authority: optional("idp-certificate-authority"),
        certificate_authority_data: optional("idp-certificate-authority-data"),
        ..Cluster::default()
    })?;
    config.default_retry = false;
    let request = request.map(|it| it.into_bytes().into());
    let response = Client::try_from(config)?.send(request).await;
    let (head, body) = response.map_err(|it| root_cause(&it))?.into_parts();
    let answer = serde_json::from_slice(&body.collect_bytes().await?);
    Ok((head.status, answer.unwrap_or_default()))
}

/// The outer errors of a failed connection say only that it failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

//! Keeps the login of a kubeconfig's `auth-provider: oidc` fresh.
//!
//! kube-client can refresh one too, but keeps the new refresh token to itself. Many providers accept
//! each only once, so that would log the user out of kubectl as well.

mod origin;
mod provider;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use jiff::Timestamp;
use kube_client::client::Body;
use kube_client::config::{AuthInfo, AuthProviderConfig};
use kube_client::{Client, Config};
use serde_json::Value;
use tokio::sync::Mutex;
use tower::BoxError;

use self::origin::Origin;
pub(super) use self::origin::note_origin;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const ISSUER: &str = "idp-issuer-url";
const CLIENT_ID: &str = "client-id";

/// How long an ID token must still be good for, so that it does not expire on its way.
const MARGIN: Duration = Duration::from_secs(10);

/// How long a refresh may take, with the wait for another program's.
const PATIENCE: Duration = Duration::from_secs(30);

/// The `config` of an `auth-provider`.
type Settings = HashMap<String, String>;

/// One login, shared by all requests of a client.
#[derive(Clone)]
pub(crate) struct Login(Arc<Mutex<State>>);

struct State {
    settings: Settings,
    /// `None` if the tokens here are newer than any that a file holds.
    origin: Option<Origin>,
}

impl Login {
    /// Takes the credentials out of `config`, if they are an OIDC login.
    pub fn take_from(config: &mut Config) -> Option<Self> {
        let provider = config.auth_info.auth_provider.take_if(|it| is_oidc(it))?;
        Some(Self(Arc::new(Mutex::new(State {
            origin: Origin::of(&provider),
            settings: provider.config,
        }))))
    }

    /// A client that gives each request a good ID token.
    pub fn sign(self, client: Client) -> Client {
        let namespace = client.default_namespace().to_owned();
        let send = move |mut request: Request<Body>| {
            let (login, client) = (self.clone(), client.clone());
            async move {
                let token = login.id_token().await?;
                let mut header = HeaderValue::try_from(format!("Bearer {token}"))?;
                header.set_sensitive(true);
                request.headers_mut().insert(AUTHORIZATION, header);
                Ok::<_, BoxError>(client.send(request).await?)
            }
        };
        Client::new(tower::service_fn(send), namespace)
    }

    pub async fn id_token(&self) -> Result<String, BoxError> {
        let mut state = self.0.clone().lock_owned().await;
        if let Some(token) = state.good_token() {
            return Ok(token);
        }
        // A task of its own stores the new tokens even if the request is dropped meanwhile.
        let refresh = async move {
            let outcome = tokio::time::timeout(PATIENCE, state.refresh()).await;
            let outcome = outcome.unwrap_or_else(|_| Err("the provider does not answer".into()));
            outcome.map_err(|cause| {
                let issuer = state.settings.get(ISSUER).map_or("", String::as_str);
                format!("cannot refresh the expired OIDC login at {issuer}: {cause}").into()
            })
        };
        tokio::spawn(refresh).await?
    }
}

fn is_oidc(provider: &AuthProviderConfig) -> bool {
    provider.name == "oidc"
}

fn provider_of(user: &mut Option<AuthInfo>) -> Option<&mut AuthProviderConfig> {
    user.as_mut()?
        .auth_provider
        .as_mut()
        .filter(|it| is_oidc(it))
}

impl State {
    fn good_token(&self) -> Option<String> {
        let token = self.settings.get(ID_TOKEN)?;
        let claims = token.split('.').nth(1)?.trim_end_matches('=');
        let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        let needed_until = (Timestamp::now() + MARGIN).as_second();
        (claims["exp"].as_f64()? > needed_until as f64).then(|| token.clone())
    }

    async fn refresh(&mut self) -> Result<String, BoxError> {
        let mut _lock = None;
        if let Some(origin) = &self.origin {
            _lock = Some(origin.lock().await?);
            // kubectl or another program may have refreshed the login since it was read.
            origin.load(&mut self.settings)?;
        }
        if let Some(token) = self.good_token() {
            return Ok(token);
        }
        let tokens = provider::refresh(&self.settings).await?;
        let again = tokens.refresh_token.filter(|it| !it.is_empty());
        (self.settings).extend(again.map(|it| (REFRESH_TOKEN.into(), it)));
        (self.settings).extend(tokens.id_token.clone().map(|it| (ID_TOKEN.into(), it)));
        if let Some(origin) = self.origin.take() {
            origin.store(&self.settings)?;
            self.origin = Some(origin);
        }
        let missing = "the provider sent no ID token: log in again, with the scope openid";
        Ok(tokens.id_token.ok_or(missing)?)
    }
}

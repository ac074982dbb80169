//! Where the webhooks' certificate comes from: a Secret that the replicas share, or files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube_client::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;
use tower::BoxError;

use crate::definitions::Setback;
use crate::key::Key;
use crate::wire::{self, CREATE_ONLY, ResourceType};

/// On the Secret: when the certificate is due, and the name that it was made for.
const RENEW_AT: &str = "reconcile-core/renew-at";
const HOST: &str = "reconcile-core/host";
/// A certificate counts from this long before it was made, since clocks differ.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const LOOK_EVERY: Duration = Duration::from_secs(10);

pub(super) enum Source {
    Secret { lifetime: Duration },
    Files(PathBuf),
}

#[derive(Clone)]
pub(super) struct Certificate {
    pub key: Arc<CertifiedKey>,
    /// What the API server must trust, as PEM. `None` if that is someone else's business.
    pub trust: Option<String>,
}

/// Who asks for a certificate.
pub(super) struct Applicant<'a> {
    pub client: &'a Client,
    pub field_manager: &'a str,
    pub secret: &'a Key,
    pub host: &'a str,
}

impl Source {
    /// Often enough that ten looks fit between a renewal and the old certificate's end.
    pub fn period(&self) -> Duration {
        match self {
            Self::Secret { lifetime } => LOOK_EVERY.min(*lifetime / 30),
            Self::Files(_) => LOOK_EVERY,
        }
    }

    pub async fn newest(&self, applicant: &Applicant<'_>) -> Result<Certificate, Setback> {
        match self {
            Self::Secret { lifetime } => from_secret(applicant, *lifetime).await,
            Self::Files(folder) => from_files(folder).map_err(|error| {
                let folder = folder.display();
                Setback::lasting(format!(
                    "cannot read the webhooks' certificate in {folder}: {error}; \
                     mount a Secret with tls.crt and tls.key there"
                ))
            }),
        }
    }
}

/// The program's own, if it has installed one.
pub(super) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it is what kube-client's default uses too")]
    let fallback = || Arc::new(ring::default_provider());
    CryptoProvider::get_default().map_or_else(fallback, Arc::clone)
}

fn certified(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, BoxError> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(key)?;
    Ok(Arc::new(CertifiedKey::from_der(chain, key, &provider())?))
}

fn from_files(folder: &Path) -> Result<Certificate, BoxError> {
    // The kubelet replaces all of a Secret's files at once, by this link.
    let folder = folder
        .join("..data")
        .canonicalize()
        .unwrap_or(folder.into());
    let read = |name| std::fs::read_to_string(folder.join(name));
    let trust = match read("ca.crt") {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        text => Some(text?).filter(|it| !it.trim().is_empty()),
    };
    let key = certified(read("tls.crt")?.as_bytes(), read("tls.key")?.as_bytes())?;
    Ok(Certificate { key, trust })
}

/// Any replica makes or renews it, on the condition that no other has done so first.
async fn from_secret(
    applicant: &Applicant<'_>,
    lifetime: Duration,
) -> Result<Certificate, Setback> {
    let Applicant {
        client,
        secret,
        host,
        ..
    } = *applicant;
    let path = ResourceType::of::<Secret>().object_path(secret);
    let failed = |error| Setback::of(&format!("get or apply the Secret {secret}"), &error);
    let mut stored = wire::get(client, &path).await.map_err(failed)?;
    let metadata = stored.as_ref().map_or(&Value::Null, |it| &it["metadata"]);
    if stored.is_some() && metadata["annotations"][RENEW_AT].is_null() {
        return Err(Setback::lasting(format!(
            "the Secret {secret} is someone else's; delete it, or mount it and use `certificate_files`"
        )));
    }
    let renew_at = metadata["annotations"][RENEW_AT]
        .as_str()
        .and_then(|it| it.parse::<Timestamp>().ok());
    let is_current =
        renew_at.is_some_and(|at| Timestamp::now() < at) && metadata["annotations"][HOST] == host;
    if let Some(certificate) = stored.as_ref().filter(|_| is_current).and_then(read_secret) {
        return Ok(certificate);
    }
    let cannot_make =
        |why| Setback::lasting(format!("cannot make a certificate for {host}: {why}"));
    let mut renewed =
        new_secret(secret, host, lifetime).map_err(|it| cannot_make(it.to_string()))?;
    renewed["metadata"]["resourceVersion"] = metadata["resourceVersion"]
        .as_str()
        .unwrap_or(CREATE_ONLY)
        .into();
    stored = match wire::apply(client, &path, applicant.field_manager, &renewed).await {
        Err(error) if wire::is_conflict(&error) => {
            wire::get(client, &path).await.map_err(failed)?
        }
        applied => {
            let applied = applied.map_err(failed)?;
            tracing::info!(%secret, "made a new certificate for the webhooks");
            Some(applied)
        }
    };
    let certificate = stored.as_ref().and_then(read_secret);
    certificate
        .ok_or_else(|| Setback::passing(format!("something else changes the Secret {secret}")))
}

fn read_secret(secret: &Value) -> Option<Certificate> {
    let [chain, key] =
        ["tls.crt", "tls.key"].map(|it| ByteString::deserialize(&secret["data"][it]).ok());
    let (ByteString(chain), ByteString(key)) = (chain?, key?);
    Some(Certificate {
        key: certified(&chain, &key).ok()?,
        trust: String::from_utf8(chain).ok(),
    })
}

fn new_secret(secret: &Key, host: &str, lifetime: Duration) -> Result<Value, BoxError> {
    let now = Timestamp::now();
    let made = rcgen::date_time_ymd(1970, 1, 1) + now.as_duration().unsigned_abs();
    let mut params = rcgen::CertificateParams::new([host.to_owned()])?;
    // Certificates that are trusted side by side are told apart by this name.
    (params.distinguished_name).push(rcgen::DnType::CommonName, format!("webhooks of {now}"));
    (params.not_before, params.not_after) = (made - CLOCK_SKEW, made + lifetime);
    params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    let key = rcgen::KeyPair::generate()?;
    let (chain, key) = (params.self_signed(&key)?.pem(), key.serialize_pem());
    let renew_at = now.checked_add(lifetime / 3 * 2)?.to_string();
    Ok(json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
        "metadata": {"name": secret.name(), "annotations": {RENEW_AT: renew_at, HOST: host}},
        "data": {"tls.crt": ByteString(chain.into()), "tls.key": ByteString(key.into())},
    }))
}

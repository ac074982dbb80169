//! Admission and conversion webhooks, which the manager serves, certifies and registers.
//!
//! ```no_run
//! # use k8s_openapi::api::core::v1::ConfigMap as Website;
//! use reconcile_core::webhooks::{Review, Webhooks};
//! use reconcile_core::{Manager, Result};
//!
//! async fn fill_in(review: Review<Website>) -> Result<Website> {
//!     let mut site = review.object;
//!     site.data.get_or_insert_default().entry("theme".into()).or_insert("plain".into());
//!     Ok(site)
//! }
//!
//! async fn check(review: Review<Website>) -> Result<()> {
//!     match review.object.data {
//!         Some(data) if data.len() > 100 => Err("it has over 100 pages; split it".into()),
//!         _ => Ok(()),
//!     }
//! }
//!
//! # async fn run() -> Result<()> {
//! let mut manager = Manager::infer("websites").await?;
//! let webhooks = Webhooks::behind_service("web-system", "websites", "0.0.0.0:9443");
//! manager.webhooks(webhooks.mutate(fill_in).validate(check));
//! # Ok(()) }
//! ```
//!
//! # Certificates
//!
//! The replicas share a self-signed certificate in the Secret `NAME-webhook-tls`, and renew it after
//! two thirds of its year, or when the Secret is deleted. Each looks at it every ten seconds. A new
//! certificate is first added to what the API server trusts, and served one look later. The one before
//! stays trusted until the next renewal, so a replica that is behind refuses no request.
//! [`Webhooks::certificate_files`] uses cert-manager's instead.
//!
//! # Configurations
//!
//! At its start a replica applies a ValidatingWebhookConfiguration and a MutatingWebhookConfiguration
//! named `NAME.NAMESPACE`, and each converted definition's `spec.conversion`. `NAME` is the manager's.

mod admission;
mod certificate;
mod conversion;
mod keeper;
mod patch;
mod registration;
mod server;

use std::path::PathBuf;
use std::time::Duration;

use kube_client::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::admission::{Hook, Operation, Review};
use self::certificate::Source;
pub use self::conversion::Conversion;
use self::conversion::Converter;
pub use self::server::Endpoint;
pub(crate) use self::server::Server;
use crate::error::Result;
use crate::names::is_dns_subdomain;

/// A program's webhooks, and how the API server reaches them. Give them to
/// [`Manager::webhooks`](crate::Manager::webhooks).
#[must_use]
pub struct Webhooks {
    /// That of the Service and the Secret.
    namespace: String,
    address: Address,
    listen: String,
    certificate: Source,
    hooks: Vec<Hook>,
    converters: Vec<Converter>,
}

enum Address {
    Service(String),
    Url(String),
}

impl std::fmt::Debug for Webhooks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhooks")
            .field("hooks", &self.hooks)
            .finish_non_exhaustive()
    }
}

impl Webhooks {
    /// Webhooks that listen on an address such as `0.0.0.0:9443`, to which port 443 of this Service
    /// leads.
    pub fn behind_service(namespace: &str, service: &str, listen: &str) -> Self {
        Self::new(namespace, Address::Service(service.into()), listen)
    }

    /// Webhooks that the API server reaches under an `https://` URL, as when the program runs outside
    /// the cluster. `namespace` holds the certificate's Secret.
    pub fn at_url(namespace: &str, url: &str, listen: &str) -> Self {
        Self::new(
            namespace,
            Address::Url(url.trim_end_matches('/').into()),
            listen,
        )
    }

    fn new(namespace: &str, address: Address, listen: &str) -> Self {
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        Self {
            namespace: namespace.into(),
            address,
            listen: listen.into(),
            certificate: Source::Secret { lifetime: YEAR },
            hooks: Vec::new(),
            converters: Vec::new(),
        }
    }

    /// Serves `tls.crt` and `tls.key` from this folder, where a Secret of cert-manager's is mounted,
    /// and reads them again every ten seconds. If there is a `ca.crt`, the API server is told to trust
    /// it. If not, `caBundle` is left to others.
    pub fn certificate_files(mut self, folder: impl Into<PathBuf>) -> Self {
        self.certificate = Source::Files(folder.into());
        self
    }

    /// Has the library make certificates that last this long, at least ten seconds, in place of a year.
    pub fn certificate_lifetime(mut self, lifetime: Duration) -> Self {
        self.certificate = Source::Secret { lifetime };
        self
    }

    /// Adds [`Hook::mutating`] with its defaults.
    pub fn mutate<K, F>(self, change: impl Fn(Review<K>) -> F + Send + Sync + 'static) -> Self
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<K>> + Send + 'static,
    {
        self.hook(Hook::mutating(change))
    }

    /// Adds [`Hook::validating`] with its defaults.
    pub fn validate<K, F>(self, check: impl Fn(Review<K>) -> F + Send + Sync + 'static) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.hook(Hook::validating(check))
    }

    /// Adds an admission webhook. Mutating ones are called in the order of their adding.
    pub fn hook(mut self, hook: Hook) -> Self {
        self.hooks.push(hook);
        self
    }

    /// Converts a custom resource between its versions.
    pub fn convert<Hub>(mut self, conversion: Conversion<Hub>) -> Self {
        self.converters.push(conversion.into_converter());
        self
    }

    /// The name that the certificate must have.
    fn host(&self) -> Option<String> {
        match &self.address {
            Address::Service(name) => {
                Some(format!("{name}.{}.svc", self.namespace)).filter(|it| is_dns_subdomain(it))
            }
            Address::Url(url) => {
                let url: http::Uri = url.parse().ok()?;
                let is_plain = url.scheme_str() == Some("https") && url.path_and_query()? == "/";
                Some(
                    url.host()
                        .filter(|_| is_plain)?
                        .trim_matches(['[', ']'])
                        .into(),
                )
            }
        }
    }

    pub(crate) fn faults(&self) -> Vec<String> {
        let mut faults: Vec<_> = self.hooks.iter().filter_map(Hook::fault).collect();
        if self.host().is_none() || !is_dns_subdomain(&self.namespace) {
            faults.push("name a namespace, and a Service or a URL like https://host:port".into());
        }
        if matches!(self.certificate, Source::Secret { lifetime } if !(10..=1 << 32).contains(&lifetime.as_secs()))
        {
            faults.push("a certificate must last from ten seconds to a century".into());
        }
        for (at, converter) in self.converters.iter().enumerate() {
            faults.extend(converter.fault.clone());
            if self.converters[..at]
                .iter()
                .any(|it| it.name == converter.name)
            {
                faults.push(format!(
                    "{} has two conversions; give one all versions",
                    converter.name
                ));
            }
        }
        faults.iter().map(|it| format!("webhooks: {it}")).collect()
    }
}

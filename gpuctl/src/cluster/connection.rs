//! kubectl's flags for choosing a cluster, and the credentials that they lead to.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::Config;
use kube::config::KubeconfigError;
use reconcile_core::config;

use super::Cluster;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = object_name)]
    pub namespace: Option<String>,
    /// Act as this user or service account
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// How long one request may take; 0 is no limit [default: 5s for the first, then 1m]
    #[arg(long, global = true, value_name = "DURATION", value_parser = request_timeout)]
    pub request_timeout: Option<Duration>,
}

impl Connection {
    /// Finds the cluster, and makes sure that it answers.
    pub fn open(&self) -> anyhow::Result<Cluster> {
        Cluster::open(self)
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = self.find()?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        if self.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&self.impersonate);
        }
        Ok(config)
    }

    fn find(&self) -> anyhow::Result<Config> {
        let file = config::read(self.kubeconfig.as_deref()).map_err(unusable)?;
        let chosen = self.context.as_ref().or(file.current_context.as_ref());
        let Some(context) = chosen.filter(|name| !name.is_empty()) else {
            if !file.contexts.is_empty() {
                bail!("the kubeconfig has no current context: pass --context");
            }
            // The pod's service account is used only if there is no kubeconfig at all, so that a
            // broken one never leads to another cluster.
            let own = self.kubeconfig.is_none().then(Config::incluster);
            let mut own = own
                .and_then(Result::ok)
                .context("found no cluster: set KUBECONFIG or pass --kubeconfig")?;
            own.proxy_url = config::proxy_from_environment(&own.cluster_url).map_err(unusable)?;
            return Ok(own);
        };
        let known: Vec<_> = file.contexts.iter().map(|named| &*named.name).collect();
        if !known.contains(&context.as_str()) {
            bail!(
                "the kubeconfig has no context {context:?}: pass --context with one of [{}]",
                known.join(", ")
            );
        }
        config::from_kubeconfig(&file, Some(context)).map_err(unusable)
    }
}

/// The first line of a kubeconfig's error. The rest quotes the file, which holds credentials.
fn unusable(error: KubeconfigError) -> anyhow::Error {
    let text = error.to_string();
    anyhow!(
        "cannot use the kubeconfig: {}",
        text.lines().next().unwrap_or_default()
    )
}

/// Refuses what no object can be called, so that a name never changes the path of a request.
pub fn object_name(text: &str) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let fits = text.len() <= 253
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || c == '-' || c == '.');
    fits.then(|| text.to_owned()).ok_or_else(|| {
        "a name has up to 253 of a-z, 0-9, '-' and '.', and starts and ends with a-z or 0-9".into()
    })
}

/// As to kubectl, a bare number is seconds and 0 is no limit.
fn request_timeout(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().map(Duration::from_secs);
    match seconds.or_else(|_| gpu_types::Span::new(text).get()) {
        Ok(Duration::ZERO) => Ok(Duration::MAX),
        length => length.map_err(|error| error.to_string()),
    }
}

/// A duration above zero, such as `90s` or `1h30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    match gpu_types::Span::new(text).get() {
        Ok(Duration::ZERO) => Err("it must be above zero".into()),
        length => length.map_err(|error| error.to_string()),
    }
}

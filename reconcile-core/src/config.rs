//! Finds a cluster's address, credentials and proxy as kubectl does.
//!
//! kube-client reads the files and the variables. These functions add kubectl's choice of a proxy:
//!
//! | The cluster | Is reached |
//! |---|---|
//! | Has a `proxy-url` in the kubeconfig | Through that, whatever `NO_PROXY` says |
//! | Is on loopback, is not served by HTTPS, or is named in `NO_PROXY` | Directly |
//! | Any other, also from inside a pod | Through `HTTPS_PROXY`, if that is set |

use std::env;
use std::net::IpAddr;

use http::Uri;
use kube_client::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube_client::{Config, Error};
use serde_json::json;

/// The cluster of the usual kubeconfig, or else the one that this pod runs in.
///
/// # Errors
/// If there is no usable configuration.
pub async fn infer() -> Result<Config, Error> {
    let mut config = Config::infer().await.map_err(Error::InferConfig)?;
    let stated = Kubeconfig::read()
        .ok()
        .and_then(|file| stated_proxy(&file, None));
    complete(&mut config, stated).await?;
    Ok(config)
}

/// The cluster of a context of this kubeconfig, by default its current one.
///
/// # Errors
/// If the context is missing or unusable, or a proxy's address or `NO_PROXY` is malformed.
pub async fn from_kubeconfig(
    file: Kubeconfig,
    context: Option<&str>,
) -> Result<Config, KubeconfigError> {
    let stated = stated_proxy(&file, context);
    let options = KubeConfigOptions {
        context: context.map(Into::into),
        ..KubeConfigOptions::default()
    };
    let mut config = Config::from_custom_kubeconfig(file, &options).await?;
    complete(&mut config, stated).await?;
    Ok(config)
}

/// The proxy that `HTTPS_PROXY` and `NO_PROXY` give for a server.
///
/// # Errors
/// If one of the two is malformed.
pub async fn proxy_from_environment(server: &Uri) -> Result<Option<Uri>, KubeconfigError> {
    if is_exempt(server) || server.scheme_str() != Some("https") || is_loopback(server) {
        return Ok(None);
    }
    let file = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": server.to_string()}}],
    });
    let file = Kubeconfig::from_yaml(&file.to_string())?;
    let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config
        .proxy_url
        .map(|it| parse(&it.to_string()))
        .transpose()
}

async fn complete(
    config: &mut Config,
    stated_proxy: Option<String>,
) -> Result<(), KubeconfigError> {
    config.proxy_url = match stated_proxy {
        Some(url) => Some(parse(&url)?),
        None => proxy_from_environment(&config.cluster_url).await?,
    };
    // A public client has no secret, and kube-client refreshes no token without that key.
    if let Some(login) = (config.auth_info.auth_provider.as_mut()).filter(|it| it.name == "oidc") {
        login.config.entry("client-secret".into()).or_default();
    }
    Ok(())
}

fn stated_proxy(file: &Kubeconfig, context: Option<&str>) -> Option<String> {
    let name = context.or(file.current_context.as_deref())?;
    let context = file
        .contexts
        .iter()
        .find(|it| it.name == name)?
        .context
        .as_ref()?;
    let cluster = file.clusters.iter().find(|it| it.name == context.cluster)?;
    (cluster.cluster.as_ref()?.proxy_url.clone()).filter(|url| !url.is_empty())
}

/// An address without a scheme, such as `proxy:3128`, is that of an HTTP proxy.
fn parse(proxy: &str) -> Result<Uri, KubeconfigError> {
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    format!("{scheme}{proxy}")
        .parse()
        .map_err(KubeconfigError::ParseProxyUrl)
}

/// The two forms in `NO_PROXY` that kube-client misses: a domain for its subdomains, and an address with a port.
fn is_exempt(server: &Uri) -> bool {
    let mut lists = ["NO_PROXY", "no_proxy"].into_iter().flat_map(env::var);
    let list = lists.find(|it| !it.is_empty()).unwrap_or_default();
    let host = server.host().unwrap_or_default().to_lowercase();
    let with_port = format!("{host}:{}", server.port_u16().unwrap_or(443));
    let mut entries = list.split(',').map(|it| it.trim().to_lowercase());
    entries.any(|it| it == with_port || host.ends_with(&format!(".{it}")))
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

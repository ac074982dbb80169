//! Finds a cluster's address, credentials and proxy as kubectl does.
//!
//! | The cluster | Is reached |
//! |---|---|
//! | Has a `proxy-url` in the kubeconfig | Through that, whatever `NO_PROXY` says |
//! | Is on loopback, is not served by HTTPS, or is named in `NO_PROXY` | Directly |
//! | Any other, also from inside a pod | Through `HTTPS_PROXY`, if that is set |
//!
//! A [`client`] or a [`Manager`](crate::Manager) refreshes an OIDC login when it expires. If the
//! kubeconfig came from [`read`], the new tokens are stored in it.

mod cluster;
mod oidc;
mod proxy;

use std::env;
use std::path::{Path, PathBuf};

use kube_client::config::{Kubeconfig, KubeconfigError};
use kube_client::{Client, Config, Error};

pub(crate) use self::oidc::Login;
pub use self::proxy::proxy_from_environment;

/// The cluster of the usual kubeconfig, or else the one that this pod runs in.
///
/// # Errors
/// If there is no usable configuration.
pub async fn infer() -> Result<Config, Error> {
    if let Ok(mut config) = read(None).and_then(|file| from_kubeconfig(&file, None)) {
        config.apply_debug_overrides();
        return Ok(config);
    }
    // Its error says what is wrong with the kubeconfig, and with the service account.
    let mut config = Config::infer().await.map_err(Error::InferConfig)?;
    config.proxy_url = proxy_from_environment(&config.cluster_url)?;
    Ok(config)
}

/// The kubeconfig at `path`. Without one, it is those files of `KUBECONFIG`, or else `~/.kube/config`, that exist.
///
/// # Errors
/// If a file cannot be read. The error's later lines may quote it, credentials included.
pub fn read(path: Option<&Path>) -> Result<Kubeconfig, KubeconfigError> {
    let read_one = |path: &Path| {
        let mut file = Kubeconfig::read_from(path)?;
        oidc::note_origin(&mut file, path);
        Ok(file)
    };
    if let Some(path) = path {
        return read_one(path);
    }
    let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    let mut existing = paths.iter().filter(|path| path.exists());
    existing.try_fold(Kubeconfig::default(), |all, path| {
        all.merge(read_one(path)?)
    })
}

/// The cluster of a context of this kubeconfig, by default its current one.
///
/// # Errors
/// If the context is missing or unusable, or a proxy's address is malformed.
pub fn from_kubeconfig(
    file: &Kubeconfig,
    context: Option<&str>,
) -> Result<Config, KubeconfigError> {
    let name = context.or(file.current_context.as_deref());
    let name = name.ok_or(KubeconfigError::CurrentContextNotSet)?;
    let context = (file.contexts.iter().find(|it| it.name == name))
        .and_then(|it| it.context.as_ref())
        .ok_or_else(|| KubeconfigError::LoadContext(name.into()))?;
    let cluster = (file.clusters.iter().find(|it| it.name == context.cluster))
        .and_then(|it| it.cluster.as_ref())
        .ok_or_else(|| KubeconfigError::LoadClusterOfContext(context.cluster.clone()))?;
    let user = (file.auth_infos.iter()).find(|it| Some(&it.name) == context.user.as_ref());

    let mut config = cluster::without_credentials(cluster)?;
    if let Some(namespace) = context.namespace.clone().filter(|it| !it.is_empty()) {
        config.default_namespace = namespace;
    }
    config.auth_info = user.and_then(|it| it.auth_info.clone()).unwrap_or_default();
    if let Some(plugin) = (config.auth_info.exec.as_mut()).filter(|it| it.provide_cluster_info) {
        plugin.cluster = Some(cluster.try_into()?);
    }
    Ok(config)
}

/// kube-client's own client, which also keeps an OIDC login fresh. One that has expired is refreshed at once, so
/// that a short program cannot end between spending a refresh token and storing the next.
///
/// # Errors
/// If the configuration's credentials or TLS settings are unusable.
pub async fn client(mut config: Config) -> Result<Client, Error> {
    let Some(login) = Login::take_from(&mut config) else {
        return Client::try_from(config);
    };
    login.id_token().await.map_err(Error::Service)?;
    Ok(login.sign(Client::try_from(config)?))
}

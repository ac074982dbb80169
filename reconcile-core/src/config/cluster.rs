//! How to reach the server that a kubeconfig's cluster describes.

use kube_client::Config;
use kube_client::config::{Cluster, ExecAuthCluster, KubeconfigError};

use super::proxy;

/// kube-client's own loader cannot serve here: it fails on a `NO_PROXY` that kubectl accepts.
pub(super) fn without_credentials(cluster: &Cluster) -> Result<Config, KubeconfigError> {
    let server = (cluster.server.as_ref()).ok_or(KubeconfigError::MissingClusterUrl)?;
    let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
    // The conversion reads the authority from its file or its base64.
    if let Some(bundle) = ExecAuthCluster::try_from(cluster)?.certificate_authority_data {
        let blocks = pem::parse_many(bundle).map_err(KubeconfigError::ParseCertificates)?;
        let certificates = blocks.into_iter().filter(|it| it.tag() == "CERTIFICATE");
        config.root_cert = Some(certificates.map(pem::Pem::into_contents).collect());
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.proxy_url = match cluster.proxy_url.as_deref() {
        None | Some("") => proxy::proxy_from_environment(&config.cluster_url)?,
        Some(stated) => Some(proxy::parse(stated)?),
    };
    Ok(config)
}

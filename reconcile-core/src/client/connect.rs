//! Makes the connection to a real cluster.

use kube_client::client::ClientBuilder;
use kube_client::{Client, Config, Error};

/// A client that repeats no request by itself, and where possible has TCP keepalive.
pub(crate) fn connect(mut config: Config) -> Result<Client, Error> {
    config.default_retry = false;
    // Building it also checks the configuration and installs the TLS provider.
    let stock = ClientBuilder::try_from(config.clone())?;
    // Only kube-client's own stack knows proxies, and when a plugin's certificate expires.
    #[cfg(feature = "rustls-tls")]
    if config.proxy_url.is_none() && config.auth_info.exec.is_none() {
        return with_keepalive(config);
    }
    Ok(stock.build())
}

/// A client that fails every request.
pub(crate) fn offline() -> Client {
    type Answer = Result<http::Response<kube_client::client::Body>, tower::BoxError>;
    let refuse = |_| std::future::ready::<Answer>(Err("this client is offline".into()));
    Client::new(tower::service_fn(refuse), "default")
}

/// kube-client has no setting for keepalive, so this stacks its layers on a connector of our own.
#[cfg(feature = "rustls-tls")]
fn with_keepalive(config: Config) -> Result<Client, Error> {
    use std::time::Duration;

    use hyper_util::client::legacy::{self, connect::HttpConnector};
    use hyper_util::rt::{TokioExecutor, TokioTimer};
    use kube_client::client::{Body, ConfigExt};
    use tower::{BoxError, ServiceBuilder};

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));
    let tls = config.rustls_https_connector_with_connector(tcp)?;
    let mut connector = hyper_timeout::TimeoutConnector::new(tls);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let http: legacy::Client<_, Body> = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        // Every connection that has carried a list keeps a buffer of this size.
        .http1_max_buf_size(64 * 1024)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

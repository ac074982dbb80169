//! `HTTPS_PROXY` and `NO_PROXY`, with the meaning that Go's programs give them.

use std::env;
use std::net::IpAddr;

use http::Uri;
use http::uri::Authority;
use ipnet::IpNet;
use kube_client::config::KubeconfigError;

/// The proxy that `HTTPS_PROXY` and `NO_PROXY` give for a server.
///
/// # Errors
/// If that proxy's address is malformed.
pub fn proxy_from_environment(server: &Uri) -> Result<Option<Uri>, KubeconfigError> {
    let (host, port) = (bare(server.host()), server.port_u16().unwrap_or(443));
    let exempt = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_direct = server.scheme_str() != Some("https")
        || host == "localhost"
        || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        || exempt.split(',').any(|it| covers(it.trim(), &host, port));
    let proxy = variable("HTTPS_PROXY").filter(|_| !is_direct);
    proxy.as_deref().map(parse).transpose()
}

/// An address without a scheme, such as `proxy:3128`, is that of an HTTP proxy.
pub(super) fn parse(proxy: &str) -> Result<Uri, KubeconfigError> {
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    (format!("{scheme}{proxy}").parse()).map_err(KubeconfigError::ParseProxyUrl)
}

/// The upper-case name goes before the lower-case one.
fn variable(name: &str) -> Option<String> {
    let mut values = [name.into(), name.to_lowercase()]
        .into_iter()
        .flat_map(env::var);
    values.find(|it| !it.is_empty())
}

/// A host in lower case, without the brackets of an IPv6 address.
fn bare(host: Option<&str>) -> String {
    host.unwrap_or_default()
        .trim_matches(['[', ']'])
        .to_lowercase()
}

/// Whether an entry of `NO_PROXY` names this server. One that is empty or malformed names none.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let (name, only_port) = match entry.parse::<Authority>() {
        Ok(it) if it.port().is_some() => (bare(Some(it.host())), it.port_u16()),
        _ => (entry.into(), None),
    };
    let names_host = match host.parse::<IpAddr>() {
        Ok(ip) => name.parse() == Ok(ip) || name.parse().is_ok_and(|it: IpNet| it.contains(&ip)),
        Err(_) => match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            Some(domain) => host.ends_with(&format!(".{domain}")),
            None => !name.is_empty() && format!(".{host}").ends_with(&format!(".{name}")),
        },
    };
    entry == "*" || names_host && only_port.is_none_or(|it| it == port)
}

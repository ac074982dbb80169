//! Where a Prometheus is: at a URL, or behind a Service of the cluster.

use std::fmt;

use http::Uri;

use crate::cluster::object_name;

const FORMS: &str = "give a URL such as http://localhost:9090, or a Service as NAMESPACE/NAME:PORT, such as monitoring/prometheus-operated:9090";

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    /// It is never sent the cluster's credentials.
    Url(Uri),
    /// It is reached through the API server's proxy.
    Service {
        namespace: String,
        /// `NAME:PORT` or `https:NAME:PORT`, as the proxy takes it.
        target: String,
        /// Empty, or the path that Prometheus serves under, with a slash before it.
        prefix: String,
    },
}

/// An empty text is no address, so that a flag can turn off what the environment sets.
pub fn parse(text: &str) -> Result<Option<Address>, String> {
    match text.trim().trim_end_matches('/') {
        "" => Ok(None),
        url if url.contains("://") => parse_url(url).map(Some),
        service => parse_service(service).map(Some).ok_or_else(|| FORMS.into()),
    }
}

fn parse_url(text: &str) -> Result<Address, String> {
    let url: Uri = text.parse().map_err(|error| format!("{error}: {FORMS}"))?;
    let (Some("http" | "https"), Some(host)) = (url.scheme_str(), url.authority()) else {
        return Err(FORMS.into());
    };
    if host.as_str().contains('@') {
        return Err(
            "gpuctl does not log in to a URL: name Prometheus' Service as NAMESPACE/NAME:PORT"
                .into(),
        );
    }
    if text.contains(['?', '#']) {
        return Err("give the address of Prometheus itself, with no ? or # part".into());
    }
    Ok(Address::Url(url))
}

/// Every part is a plain name, so that none leads to another path of the API server.
fn parse_service(text: &str) -> Option<Address> {
    let mut parts = text.split('/');
    let (namespace, target) = (object_name(parts.next()?).ok()?, parts.next()?);
    let (name, port) = (target.strip_prefix("https:").unwrap_or(target)).split_once(':')?;
    object_name(name).and(object_name(port)).ok()?;
    let is_plain = |part: &str| {
        part.starts_with(|it: char| it.is_ascii_alphanumeric())
            && (part.chars()).all(|it| it.is_ascii_alphanumeric() || "-_.:".contains(it))
    };
    let prefix = parts.map(|part| is_plain(part).then(|| format!("/{part}")));
    Some(Address::Service {
        namespace,
        target: target.into(),
        prefix: prefix.collect::<Option<_>>()?,
    })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Url(url) => f.write_str(url.to_string().trim_end_matches('/')),
            Self::Service {
                namespace,
                target,
                prefix,
            } => write!(f, "{namespace}/{target}{prefix}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_url_or_a_service() {
        for (text, is_url) in [
            ("http://localhost:9090", true),
            ("https://metrics.example/prometheus", true),
            ("monitoring/prometheus-operated:9090", false),
            ("monitoring/https:prometheus:web", false),
            ("monitoring/vmselect:8481/select/0/prometheus", false),
        ] {
            for typed in [text.to_owned(), format!(" {text}/\n")] {
                let address = parse(&typed).unwrap().unwrap();
                assert_eq!(address.to_string(), text);
                assert_eq!(matches!(address, Address::Url(_)), is_url, "{text}");
            }
        }
        assert_eq!(parse(""), Ok(None));
    }

    #[test]
    fn what_is_neither_is_refused() {
        for text in [
            "localhost:9090",
            "monitoring/prometheus",
            "metrics.example:9090/prometheus",
            "ftp://metrics.example",
            "http://ann:secret@metrics.example",
            "http://metrics.example/graph?g0.expr=up",
            "monitoring/prometheus:9090/../../secrets",
            "monitoring/prometheus:9090?watch",
            "../prometheus:9090",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}

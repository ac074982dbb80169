//! Decides which requests are the user's own: other sites' pages and other users' programs reach loopback too.

use std::hint::black_box;

use anyhow::anyhow;
use http::{Method, StatusCode, header, request::Parts};

use super::Query;

const HOSTS: [&str; 2] = ["127.0.0.1", "localhost"];

pub struct Guard {
    port: u16,
    token: String,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Host,
    Origin,
    Token,
    Method,
}

impl Refusal {
    pub fn explain(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Host => (
                StatusCode::FORBIDDEN,
                "the dashboard answers only at the address in its link",
            ),
            Self::Origin => (
                StatusCode::FORBIDDEN,
                "the dashboard answers only its own page",
            ),
            Self::Token => (
                StatusCode::FORBIDDEN,
                "the token is missing or old: open the link that gpuctl dashboard has printed",
            ),
            Self::Method => (
                StatusCode::METHOD_NOT_ALLOWED,
                "the dashboard only reads, and takes only GET",
            ),
        }
    }
}

/// 128 random bits, in hexadecimal.
pub fn secret() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

impl Guard {
    pub fn new(port: u16) -> anyhow::Result<Self> {
        Ok(Self {
            port,
            token: secret()?,
        })
    }

    pub fn link(&self) -> String {
        format!("http://{}:{}/?token={}", HOSTS[0], self.port, self.token)
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Returns what is asked for: nothing for the page, which has the token in its query, and else the
    /// path after the token, under which a module's relative imports stay.
    pub fn admit<'a>(&self, request: &'a Parts) -> Result<&'a str, Refusal> {
        let mut hosts = request.headers.get_all(header::HOST).iter();
        let host = hosts.next().filter(|_| hosts.next().is_none());
        // Another name that resolves to loopback is another site's, which could then read the answers.
        let host = (host.and_then(|it| it.to_str().ok()))
            .filter(|it| self.is_own(it) && request.uri.authority().is_none())
            .ok_or(Refusal::Host)?;
        let own = format!("http://{host}");
        let has = |name, value| request.headers.get_all(name).iter().any(|it| it == value);
        let is_foreign = has("sec-fetch-site", "cross-site") || has("sec-fetch-site", "same-site");
        if request
            .headers
            .get_all(header::ORIGIN)
            .iter()
            .any(|it| it != &*own)
            || is_foreign && !has("sec-fetch-dest", "document")
        {
            return Err(Refusal::Origin);
        }
        let query = Query::of(&request.uri);
        let (token, rest) = match request.uri.path().strip_prefix('/') {
            Some("") | None => (query.get("token").unwrap_or_default(), ""),
            Some(path) => path.split_once('/').unwrap_or_default(),
        };
        match () {
            () if !is_same(token, &self.token) => Err(Refusal::Token),
            () if request.method != Method::GET => Err(Refusal::Method),
            () => Ok(rest),
        }
    }

    fn is_own(&self, host: &str) -> bool {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        HOSTS.contains(&name) && port.parse() == Ok(self.port)
    }
}

/// Takes as long wherever the first difference is.
fn is_same(text: &str, token: &str) -> bool {
    let pairs = text.bytes().zip(token.bytes());
    text.len() == token.len() && pairs.fold(0, |all, (a, b)| black_box(all | (a ^ b))) == 0
}

//! An HTTP request, parsed into what it asks of the API.

use std::collections::BTreeMap;
use std::str::FromStr;

use bytes::Bytes;
use http::{Method, header, request::Parts};
use parking_lot::Mutex;
use serde_json::Value;

use super::failure::{Failure, Outcome};
use super::object::{Key, View};

/// What a request does. Deleting a whole collection counts as [`Verb::Delete`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Reads one object, or a discovery document.
    Get,
    /// Reads a collection, or one page of it.
    List,
    /// Opens a watch, which may start with a streaming list.
    Watch,
    /// Creates an object, a binding or an eviction.
    Create,
    /// Replaces an object.
    Update,
    /// Any patch, server-side apply included.
    Patch,
    /// Deletes an object or a collection.
    Delete,
}

impl Verb {
    pub(super) fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

pub(super) struct Call {
    pub client: String,
    pub verb: Verb,
    pub path: String,
    pub api_version: String,
    /// Empty for discovery.
    pub plural: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub query: BTreeMap<String, String>,
    pub content_type: String,
    pub accept: String,
    pub body: Bytes,
    pub dry_run: bool,
    /// What webhooks have said of this request so far, by [`Callout::id`](super::webhooks::Callout).
    pub answers: BTreeMap<String, Result<Value, String>>,
    /// What the test's own hooks made of the object, by its stored version, so that each sees it once.
    pub hooked: Mutex<BTreeMap<String, Value>>,
}

impl Call {
    pub fn parse(client: &str, parts: &Parts, body: Bytes) -> Self {
        let path = parts.uri.path();
        let segments: Vec<_> = path
            .split('/')
            .filter(|s| !s.is_empty())
            .map(unescape)
            .collect();
        let segments: Vec<_> = segments.iter().map(String::as_str).collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => (String::new(), &[][..]),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let segment = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        let header = |name| {
            let value = parts
                .headers
                .get(name)
                .and_then(|value| value.to_str().ok());
            value.unwrap_or_default().to_owned()
        };
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let mut call = Self {
            client: client.to_owned(),
            verb: Verb::Get,
            path: path.trim_end_matches('/').to_owned(),
            api_version,
            plural: segment(0),
            name: segment(1),
            subresource: rest.get(2..).unwrap_or_default().join("/"),
            namespace: namespace.to_owned(),
            query: query.into_owned().collect(),
            content_type: header(header::CONTENT_TYPE),
            accept: header(header::ACCEPT),
            body,
            dry_run: false,
            answers: BTreeMap::new(),
            hooked: Mutex::default(),
        };
        call.verb = match parts.method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if rest.len() != 1 => Verb::Get,
            _ if call.flag("watch") => Verb::Watch,
            _ => Verb::List,
        };
        call.dry_run =
            call.query.contains_key("dryRun") || !call.delete_options()["dryRun"][0].is_null();
        call
    }

    /// As RBAC names it: `pods`, `pods/status`.
    pub fn resource(&self) -> String {
        if self.subresource.is_empty() {
            self.plural.clone()
        } else {
            format!("{}/{}", self.plural, self.subresource)
        }
    }

    pub fn key(&self) -> Key {
        (self.namespace.clone(), self.name.clone())
    }

    pub fn view(&self) -> View {
        if self.accept.contains("as=PartialObjectMetadata") {
            View::Metadata
        } else {
            View::Whole
        }
    }

    pub fn param(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn flag(&self, name: &str) -> bool {
        matches!(self.param(name), "true" | "1")
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        let given = Some(self.param(name)).filter(|given| !given.is_empty());
        let parsed = given.map(str::parse).transpose();
        parsed.map_err(|_| {
            Failure::bad_request(format!(
                "{name} must be a number, not {:?}",
                self.param(name)
            ))
        })
    }

    pub fn json(&self) -> Outcome<Value> {
        let parsed = serde_json::from_slice(&self.body).or_else(|error| {
            let yaml = std::str::from_utf8(&self.body)
                .ok()
                .filter(|_| self.content_type.contains("yaml"));
            yaml.and_then(|yaml| serde_saphyr::from_str(yaml).ok())
                .ok_or(error)
        });
        parsed.map_err(|error| {
            Failure::bad_request(format!("the request's body does not parse: {error}"))
        })
    }

    /// The `DeleteOptions` of a deletion or an eviction, or null.
    pub fn delete_options(&self) -> Value {
        if self.subresource == "eviction" {
            self.json()
                .map(|body| body["deleteOptions"].clone())
                .unwrap_or_default()
        } else if self.verb == Verb::Delete {
            self.json().unwrap_or_default()
        } else {
            Value::Null
        }
    }
}

fn unescape(segment: &str) -> String {
    let pair = format!("={}", segment.replace('+', "%2B").replace('&', "%26"));
    form_urlencoded::parse(pair.as_bytes())
        .map(|(_, value)| value)
        .collect()
}

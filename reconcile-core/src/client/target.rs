//! Reads from a write request which objects it is meant to change, and how.

use http::Method;
use percent_encoding::percent_decode_str;

use crate::wire::{lookup, lookup_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    /// A create, update or patch, which is answered with the object.
    Store,
    Delete,
    Bind,
    Evict,
    /// The answer does not say what became of the objects.
    Other,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub verb: Verb,
    pub group: String,
    pub plural: String,
    pub namespace: Option<String>,
    /// `None` for a generated name, and for a whole collection.
    pub name: Option<String>,
    pub is_status: bool,
}

impl Target {
    /// `None` if the request stores nothing.
    pub fn of(request: &http::request::Parts, body: &[u8]) -> Option<Self> {
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy();
        let segments = request.uri.path().split('/').filter(|it| !it.is_empty());
        let segments: Vec<_> = segments.map(decode).collect();
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let (group, rest) = match &segments[..] {
            ["api", _version, rest @ ..] => ("", rest),
            ["apis", group, _version, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] if group.is_empty() => (None, rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let deletes = request.method == Method::DELETE;
        let (plural, name, verb) = match *rest {
            ["bindings"] if group.is_empty() => ("pods", None, Verb::Bind),
            [plural] if deletes => (plural, None, Verb::Other),
            [plural] => (plural, None, Verb::Store),
            [plural, name] if deletes => (plural, Some(name), Verb::Delete),
            [plural, name] => (plural, Some(name), Verb::Store),
            [_, _, "exec" | "attach" | "portforward" | "proxy" | "token"] => return None,
            [plural, name, "binding"] => (plural, Some(name), Verb::Bind),
            [plural, name, "eviction"] => (plural, Some(name), Verb::Evict),
            [plural, name, "scale"] => (plural, Some(name), Verb::Other),
            [plural, name, _] => (plural, Some(name), Verb::Store),
            _ => return None,
        };

        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let in_body = match verb {
            Verb::Evict => lookup(body, ["deleteOptions", "dryRun"]),
            _ if deletes => lookup(body, ["dryRun"]),
            _ => None,
        };
        if in_body.is_some_and(|modes| modes.contains(&b'"'))
            || query.into_iter().any(|(name, _)| name == "dryRun")
        {
            return None;
        }

        let named_in_body = || lookup_text(body, ["metadata", "name"]).map(String::from);
        let name = name.map(String::from).or_else(named_in_body);
        Some(Self {
            verb,
            is_status: matches!(rest, [_, _, "status"]),
            group: group.into(),
            plural: plural.into(),
            namespace: namespace.map(String::from),
            name: name.filter(|name| !name.is_empty()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_name_their_objects() {
        #[rustfmt::skip]
        let cases = [
            ("PUT /api/v1/namespaces/n/status", "", "Store /namespaces -/n"),
            ("DELETE /api/v1/namespaces/n", "", "Delete /namespaces -/n"),
            ("POST /api/v1/namespaces", r#"{"metadata":{"name":"n"}}"#, "Store /namespaces -/n"),
            ("POST /api/v1/namespaces/n/pods", r#"{"metadata":{"name":""}}"#, "Store /pods n/-"),
            ("POST /api/v1/namespaces/n/bindings", r#"{"metadata":{"name":"p"}}"#, "Bind /pods n/p"),
            ("PATCH /apis/apps/v1/namespaces/n/deployments/d/scale", "", "Other apps/deployments n/d"),
            ("PUT /apis/x.io/v1/roles/system%3Anode", "", "Store x.io/roles -/system:node"),
            ("DELETE /api/v1/namespaces/n/pods/p", r#"{"dryRun":[]}"#, "Delete /pods n/p"),
            ("PUT /api/v1/nodes/a", r#"{"dryRun":["All"]}"#, "Store /nodes -/a"),
            ("PUT /api/v1/nodes/a?fieldManager=dryRun", "", "Store /nodes -/a"),
            ("PUT /api/v1/nodes/a?&dryRun=All", "", ""),
            ("POST /api/v1/namespaces/n/pods/p/exec", "", ""),
            ("POST /api/v1/nodes/a/proxy/logs", "", ""),
            ("POST /version", "", ""),
        ];
        for (line, body, expected) in cases {
            let (method, uri) = line.split_once(' ').unwrap();
            let request = http::Request::builder().method(method).uri(uri).body(());
            let target = Target::of(&request.unwrap().into_parts().0, body.as_bytes());
            let described = target.map(|it| {
                let [namespace, name] = [it.namespace, it.name].map(|it| it.unwrap_or("-".into()));
                format!(
                    "{:?} {}/{} {namespace}/{name}",
                    it.verb, it.group, it.plural
                )
            });
            assert_eq!(described.unwrap_or_default(), expected, "{line}");
        }
    }
}

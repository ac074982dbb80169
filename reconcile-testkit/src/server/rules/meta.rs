//! The rules for `metadata`, and for the kinds of names that Kubernetes has.

use serde_json::Value;

use crate::json::{entries, items, text};
use crate::server::failure::Problems;
use crate::server::kind::Kind;

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

pub(super) const LABEL_RULE: &str = "a lowercase RFC 1123 label must be at most 63 of a-z, 0-9 \
    and '-', and start and end with a letter or digit";
const SUBDOMAIN_RULE: &str = "a lowercase RFC 1123 subdomain must be at most 253 of a-z, 0-9, \
    '-' and '.', and start and end with a letter or digit";
const KEY_RULE: &str = "must be at most 63 letters, digits, '-', '_' and '.' that start and end \
    with a letter or digit, after an optional DNS subdomain and '/'";
const VALUE_RULE: &str = "a valid label must be at most 63 letters, digits, '-', '_' and '.' \
    that start and end with a letter or digit";

fn is_word(word: &str, at_ends: fn(char) -> bool, also_inside: &str) -> bool {
    word.starts_with(at_ends)
        && word.ends_with(at_ends)
        && word.chars().all(|c| at_ends(c) || also_inside.contains(c))
}

fn is_dns_word(word: &str) -> bool {
    is_word(word, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

pub(super) fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_dns_word(name)
}

fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_word)
}

pub(in crate::server) fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, |c| c.is_ascii_alphanumeric(), "-_."))
}

pub(in crate::server) fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub(super) fn validate_labels(labels: &Value, path: &str, problems: &mut Problems) {
    for (key, value) in entries(labels) {
        if !is_qualified_name(key) {
            problems.invalid(path, &key.as_str().into(), KEY_RULE);
        }
        if !is_label_value(text(value)) {
            problems.invalid(path, value, VALUE_RULE);
        }
    }
}

/// What the server puts right without a word: a null for a text, and an owner that is named twice.
pub(super) fn tidy(meta: &mut Value) {
    for map in ["labels", "annotations"] {
        let values = meta
            .get_mut(map)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten();
        values
            .filter(|it| it.1.is_null())
            .for_each(|it| *it.1 = "".into());
    }
    if let Some(Value::Array(owners)) = meta.get_mut("ownerReferences") {
        let mut seen = std::collections::HashSet::new();
        owners.retain(|owner| seen.insert(owner.to_string()));
    }
}

pub(super) fn validate(kind: &Kind, meta: &Value, old: Option<&Value>, problems: &mut Problems) {
    match old {
        Some(old) => validate_change(meta, old, problems),
        None => validate_name(kind, &meta["name"], problems),
    }
    validate_labels(&meta["labels"], "metadata.labels", problems);
    let mut size = 0;
    for (key, value) in entries(&meta["annotations"]) {
        size += key.len() + text(value).len();
        if !is_qualified_name(&key.to_lowercase()) {
            problems.invalid("metadata.annotations", &key.as_str().into(), KEY_RULE);
        }
    }
    if size > MAX_ANNOTATION_BYTES {
        problems.too_long("metadata.annotations", MAX_ANNOTATION_BYTES);
    }
    for (index, finalizer) in items(&meta["finalizers"]).iter().enumerate() {
        let name = text(finalizer);
        let standard = matches!(name, "kubernetes" | "orphan" | "foregroundDeletion");
        if !is_qualified_name(name) {
            problems.invalid("metadata.finalizers", finalizer, KEY_RULE);
        } else if kind.group.is_empty() && !standard && !name.contains('/') {
            problems.invalid(
                &format!("metadata.finalizers[{index}]"),
                finalizer,
                "name is neither a standard finalizer name nor is it fully qualified",
            );
        }
    }
    if ["orphan", "foregroundDeletion"]
        .iter()
        .all(|it| items(&meta["finalizers"]).contains(&(*it).into()))
    {
        problems.forbidden(
            "metadata.finalizers",
            "orphan and foregroundDeletion cannot be both set",
        );
    }
    let owners = items(&meta["ownerReferences"]);
    if owners
        .iter()
        .any(|it| it["apiVersion"] == "v1" && it["kind"] == "Event")
    {
        problems.forbidden(
            "metadata.ownerReferences",
            "an Event is disallowed from being an owner",
        );
    }
    for field in ["apiVersion", "kind", "name", "uid"] {
        if owners.iter().any(|owner| text(&owner[field]).is_empty()) {
            problems.invalid(
                &format!("metadata.ownerReferences.{field}"),
                &"".into(),
                "must not be empty",
            );
        }
    }
    if owners
        .iter()
        .filter(|owner| owner["controller"] == true)
        .count()
        > 1
    {
        let why = "Only one reference can have Controller set to true";
        problems.invalid("metadata.ownerReferences", &meta["ownerReferences"], why);
    }
}

fn validate_name(kind: &Kind, value: &Value, problems: &mut Problems) {
    let name = text(value);
    let (valid, rule) = match &*kind.table {
        _ if name.is_empty() => return problems.required("metadata.name"),
        "namespaces" => (is_dns_label(name), LABEL_RULE),
        "services" if !name.starts_with(|c: char| c.is_ascii_lowercase()) => {
            (false, "a DNS-1035 label must start with a lowercase letter")
        }
        "services" => (is_dns_label(name), LABEL_RULE),
        _ if kind.group == "rbac.authorization.k8s.io" || kind.resource() == "events" => {
            (!name.contains(['/', '%']), "may not contain '/' or '%'")
        }
        _ => (is_dns_subdomain(name), SUBDOMAIN_RULE),
    };
    if !valid {
        problems.invalid("metadata.name", value, rule);
    }
}

fn validate_change(meta: &Value, old: &Value, problems: &mut Problems) {
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        if meta[field] != old[field] {
            problems.invalid(
                &format!("metadata.{field}"),
                &meta[field],
                "field is immutable",
            );
        }
    }
    let added = items(&meta["finalizers"])
        .iter()
        .any(|finalizer| !items(&old["finalizers"]).contains(finalizer));
    if added && !old["deletionTimestamp"].is_null() {
        problems.forbidden(
            "metadata.finalizers",
            "no new finalizers can be added if the object is being deleted",
        );
    }
}

//! Kubernetes' rules for names.

/// `text` in lower case, with a dash for whatever a DNS label cannot hold. `fallback` if that leaves
/// nothing.
pub(crate) fn dns_label(text: &str, fallback: &str) -> String {
    let plain = |c: char| match c.is_ascii_alphanumeric() {
        true => c.to_ascii_lowercase(),
        false => '-',
    };
    let label: String = text.chars().take(63).map(plain).collect();
    match label.trim_matches('-') {
        "" => fallback.to_owned(),
        label => label.to_owned(),
    }
}

/// Whether `text` can be a label's key.
pub(crate) fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_value(name),
        None => is_label_value(text),
    }
}

pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    let is_label = |label: &str| !label.is_empty() && dns_label(label, "") == label;
    text.len() <= 253 && text.split('.').all(is_label)
}

/// Whether `text` can be a label's value, and is not empty.
pub(crate) fn is_label_value(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

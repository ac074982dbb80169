//! Resource versions, and when two of them can be ordered.

use std::sync::Arc;

/// A resource version. Only those of one resource type can be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    /// Every version that etcd gives, without an allocation.
    Small(u64),
    /// A longer decimal, or something else from an aggregated API.
    Text(Arc<String>),
}

fn is_decimal(text: &str) -> bool {
    !text.is_empty() && !text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Small(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Version {
    pub fn parse(text: &str) -> Self {
        match text.parse() {
            Ok(number) if is_decimal(text) => Self::Small(number),
            _ => Self::Text(Arc::new(text.to_owned())),
        }
    }

    /// Whether this is known to be `other` or later. Malformed versions are only ever equal.
    pub fn reaches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Small(this), Self::Small(other)) => this >= other,
            (Self::Small(_), Self::Text(_)) => false,
            (Self::Text(this), Self::Small(_)) => is_decimal(this),
            (Self::Text(this), Self::Text(other)) if is_decimal(this) && is_decimal(other) => {
                (this.len(), this) >= (other.len(), other)
            }
            (Self::Text(this), Self::Text(other)) => this == other && !this.is_empty(),
        }
    }
}

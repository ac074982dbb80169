//! A compact map of labels or annotations.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer};

use super::shared::{Recent, share};

type Pair = (Box<str>, Box<str>);

thread_local!(static RECENT: Recent<[Pair]> = const { Recent::new() });

/// An immutable map of texts, cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<[Pair]>);

impl Labels {
    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        let found = self.0.binary_search_by(|(k, _)| (**k).cmp(key));
        found.ok().map(|at| &*self.0[at].1)
    }

    /// Every key and value, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Whether `other` has every one of these labels.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.iter().all(|(k, value)| other.get(k) == Some(value))
    }
}

impl<K: Into<Box<str>>, V: Into<Box<str>>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(k, v)| (k.into(), v.into()));
        let sorted: BTreeMap<_, _> = pairs.collect();
        if sorted.is_empty() {
            // Does not allocate.
            return Self::default();
        }
        Self(share(&RECENT, sorted.into_iter().collect()))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = Option::<BTreeMap<Box<str>, Option<Box<str>>>>::deserialize(deserializer)?;
        let pairs = map.into_iter().flatten();
        Ok(pairs.map(|(k, v)| (k, v.unwrap_or_default())).collect())
    }
}

//! Gives Slurm's accounts, users and partitions names that Kubernetes accepts.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::simulate::scenario::DEFAULT;

/// The longest name that leaves room for a suffix within a DNS label.
const MAX_STEM: usize = 55;
const MAX_LABEL: usize = 63;

/// A different DNS label for each name. One that is a label already keeps it, and an empty one is `default`.
pub(super) fn labels<'a>(names: impl IntoIterator<Item = &'a str>) -> BTreeMap<String, String> {
    let names = BTreeSet::from_iter(names);
    let mut taken = HashSet::<String>::from_iter(names.iter().map(|it| it.to_string()));
    let mut labels = BTreeMap::new();
    for name in names {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric());
        let mut label = Vec::from_iter(words.filter(|it| !it.is_empty())).join("-");
        label.make_ascii_lowercase();
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_label = name.len() <= MAX_LABEL && name.chars().all(is_plain);
        if name.is_empty() {
            label = DEFAULT.into();
        } else if is_label && name.trim_matches('-') == name {
            label = name.into();
        } else {
            let stem = match label[..label.len().min(MAX_STEM)].trim_end_matches('-') {
                "" => "unnamed".to_owned(),
                stem => stem.to_owned(),
            };
            label.clone_from(&stem);
            let mut number = 1;
            while !taken.insert(label.clone()) {
                number += 1;
                label = format!("{stem}-{number}");
            }
        }
        labels.insert(name.into(), label);
    }
    labels
}

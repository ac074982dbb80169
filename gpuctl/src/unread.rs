//! The objects in files that a command does not read. A misspelt one is refused, and the rest are named.

use std::collections::BTreeMap;

use gpu_types::manifest::Document;

use crate::cluster::Kind;
use crate::output;

/// How many letters of a kind or of an API group may be wrong for it to count as misspelt.
const MAX_SLIPS: usize = 2;
/// Kinds of earlier releases, with their groups, that are that near to one of today's.
const REAL: [(&str, &str); 2] = [
    ("kubeflow.org", "MXJob"),
    ("resource.k8s.io", "ResourceClass"),
];

/// What is wrong with an object that was meant to be read.
pub struct Misspelling {
    pub field: &'static str,
    pub problem: String,
}

/// The misspelling in an object that is of none of the kinds that are `read`, if it has one.
pub fn misspelling(document: &Document, read: &[Kind]) -> Option<Misspelling> {
    let (its_group, its_kind) = (group(document.api_version()), document.kind());
    if REAL.contains(&(its_group, its_kind)) {
        return None;
    }
    let wrong = |field, problem| Some(Misspelling { field, problem });
    let slips =
        |a: &str, b: &str| strsim::damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase());
    let is_near = |a: &str, b: &str| a.len() <= b.len() + MAX_SLIPS && slips(a, b) <= MAX_SLIPS;
    let is_meant = |it: &&Kind| match is_near(its_group, group(it.api_version)) {
        true => is_near(its_kind, it.kind) || its_kind.eq_ignore_ascii_case(it.plural),
        // Other projects have a Node or a Queue of their own, in a group that is a domain.
        false => its_kind.eq_ignore_ascii_case(it.kind) && !its_group.contains('.'),
    };
    // "Nod" is one letter from both Pod and Node, and a slip seldom changes the first.
    let distance = |it: &&Kind| {
        (
            slips(its_kind, it.kind),
            !its_kind.starts_with(&it.kind[..1]),
        )
    };
    match read.iter().filter(is_meant).min_by_key(distance) {
        Some(meant) if meant.kind == its_kind => {
            let problem = format!("unknown for this kind: write {}", meant.api_version);
            wrong("apiVersion", problem)
        }
        Some(meant) => wrong("kind", format!("unknown kind: write {}", meant.kind)),
        None if document.value()["items"].is_array() => {
            wrong("kind", "unknown kind of list: write List".into())
        }
        None => None,
    }
}

/// For the core group, its version.
pub fn group(api_version: &str) -> &str {
    api_version.split('/').next().unwrap_or_default()
}

/// How many objects of each kind a command had no use for.
#[derive(Default)]
pub struct PassedOver(BTreeMap<String, usize>);

impl PassedOver {
    pub fn add(&mut self, document: &Document) {
        let kind = match document.kind() {
            "" => "with no kind".into(),
            kind => format!("{} {kind}", document.api_version()),
        };
        *self.0.entry(kind).or_default() += 1;
    }

    /// Names them, if there are any, as `what`.
    pub fn note(&self, what: &str) {
        let counts = Vec::from_iter(self.0.iter().map(|(kind, count)| format!("{count} {kind}")));
        if !counts.is_empty() {
            output::note(format_args!("passed over {what}: {}", counts.join(", ")));
        }
    }
}

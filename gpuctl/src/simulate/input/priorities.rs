//! Gives pods and jobs their PriorityClass, as admission does.

use std::collections::{BTreeMap, BTreeSet};

use super::{Reader, gangs::Member};
use crate::simulate::scenario::{PriorityClass, Workload};

/// The classes that every cluster has.
const BUILT_IN: [(&str, i32); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

/// The class of this name or, for an empty one, the default.
fn find(classes: &BTreeMap<String, PriorityClass>, name: &str) -> Option<PriorityClass> {
    if name.is_empty() {
        let defaults = classes.values().filter(|it| it.global_default);
        return defaults.min_by_key(|it| it.value).cloned();
    }
    let built_in = BUILT_IN.iter().find(|it| it.0 == name);
    let built_in = built_in.map(|&(_, value)| PriorityClass {
        value,
        ..Default::default()
    });
    classes.get(name).cloned().or(built_in)
}

pub(super) fn apply(reader: &mut Reader) {
    let mut missing = BTreeSet::new();
    let mut find = |name: &str| {
        let class = find(&reader.priority_classes, name);
        missing.extend((class.is_none() && !name.is_empty()).then(|| name.to_owned()));
        class
    };
    for job in &mut reader.scenario.jobs {
        if let Workload::Manifest(manifest) = &job.workload {
            job.class = find(manifest.get().spec.priority_class().unwrap_or_default());
        }
    }
    for Member { pod, .. } in &mut reader.members {
        if let Some(class) = pod.unresolved_class.as_deref().and_then(&mut find) {
            class.admit(pod);
        }
    }
    let note = |name| format!("the input has no PriorityClass {name}, so it counts as 0");
    reader.notes.extend(missing.into_iter().map(note));
}

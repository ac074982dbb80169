//! Fills in what an API server would have added to objects that were written by hand.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use crate::simulate::scenario::Scenario;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub(super) fn apply(scenario: &mut Scenario) -> serde_json::Result<()> {
    let of_pods = scenario.pods.iter().map(|pod| &pod.namespace);
    let of_jobs = scenario.jobs.iter().map(|job| &job.namespace);
    let mut absent = BTreeSet::from_iter(of_pods.chain(of_jobs));
    for namespace in &scenario.namespaces {
        absent.remove(&namespace.name);
    }
    for name in absent {
        let namespace = serde_json::from_value(json!({"metadata": {"name": name}}))?;
        scenario.namespaces.push(namespace);
    }
    scenario.namespaces.sort_by(|a, b| a.name.cmp(&b.name));
    for namespace in &mut scenario.namespaces {
        let labels = namespace.labels.iter();
        namespace.labels = labels.chain([(NAME_LABEL, &*namespace.name)]).collect();
    }

    // Of several defaults, the scheduler too takes the first by name.
    let defaults = scenario.classes.iter().filter(|one| one.is_default);
    let default = defaults.map(|class| &class.name).min();
    for claim in &mut scenario.claims {
        // An empty name asks for no class, and stays.
        if claim.volume.is_none() && claim.request.class.is_none() {
            Arc::make_mut(&mut claim.request).class = default.cloned();
        }
    }
    Ok(())
}

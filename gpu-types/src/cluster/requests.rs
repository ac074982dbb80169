//! A pod's effective requests, as the kubelet counts them.

use super::{
    Resources,
    pod_wire::{Container, ContainerStatus, Spec, Status},
    resources::{ResourceList, round_up},
};

pub(super) fn effective(spec: &Spec, status: &Status) -> Resources {
    let mut conditions = status.conditions.iter();
    let infeasible = conditions.any(|c| c.r#type == "PodResizePending" && c.reason == "Infeasible");

    let mut total = ResourceList::new();
    let mut init_peak = ResourceList::new();
    for container in &spec.init_containers {
        if container.is_sidecar() {
            let statuses = &status.init_container_statuses;
            add(&mut total, &resized(container, statuses, infeasible));
        } else {
            // It runs beside the sidecars declared before it, which are all that `total` holds.
            let mut peak = written(container);
            add(&mut peak, &total);
            raise(&mut init_peak, &peak);
        }
    }
    for container in &spec.containers {
        let statuses = &status.container_statuses;
        add(&mut total, &resized(container, statuses, infeasible));
    }
    raise(&mut total, &init_peak);

    // A pod-level limit stands in for a request that no container makes, and always for hugepages.
    for (name, limit) in &spec.resources.limits {
        if is_hugepages(name) || (is_pod_level(name) && !total.contains_key(name)) {
            total.insert(name.clone(), *limit);
        }
    }
    let pod_level = spec.resources.requests.clone().into_iter();
    total.extend(pod_level.filter(|(name, _)| is_pod_level(name)));
    add(&mut total, &spec.overhead);
    round_up(total)
}

fn is_hugepages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

fn is_pod_level(name: &str) -> bool {
    name == "cpu" || name == "memory" || is_hugepages(name)
}

/// The API server copies limits to missing requests in a pod, but not in a template.
pub(super) fn written(container: &Container) -> ResourceList {
    let mut requests = container.resources.limits.clone();
    requests.extend(container.resources.requests.clone());
    requests
}

/// While a container is resized it holds the most of what it wants, was granted and has.
fn resized(container: &Container, statuses: &[ContainerStatus], infeasible: bool) -> ResourceList {
    let mut requests = written(container);
    if let Some(status) = statuses.iter().find(|s| s.name == container.name)
        && let Some(actual) = &status.resources
    {
        if infeasible {
            requests.clear();
        }
        raise(&mut requests, &actual.requests);
        raise(&mut requests, &status.allocated_resources);
    }
    requests
}

fn add(total: &mut ResourceList, more: &ResourceList) {
    for (name, amount) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
}

fn raise(peak: &mut ResourceList, other: &ResourceList) {
    for (name, amount) in other {
        let most = peak.entry(name.clone()).or_default();
        *most = (*most).max(*amount);
    }
}

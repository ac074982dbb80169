//! A worker's requests other than GPUs, and the node's pod limit.

use std::fmt::Display;

use super::filter::{Candidate, Case, Filter, times};
use crate::wording::bytes;

/// Thousandths of a core.
pub const CPU: Filter = Filter {
    slots: |on, most| times(on.need.cpu, on.room.cpu, most),
    words: |case| {
        let cores = case.fit.need.cpu as f64 / 1000.0;
        short_of(cores, if cores == 1.0 { "CPU" } else { "CPUs" }, case)
    },
    ..Filter::TEMPORARY
};

/// Bytes of memory.
pub const MEMORY: Filter = Filter {
    slots: |on, most| times(on.need.memory, on.room.memory, most),
    words: |case| short_of(bytes(case.fit.need.memory), "memory", case),
    ..Filter::TEMPORARY
};

/// The most pods that the kubelet runs.
pub const PODS: Filter = Filter {
    slots: |on, _| on.room.pods.into(),
    words: |case| case.either("at the pod limit", "limited by the pod limit"),
    ..Filter::TEMPORARY
};

/// Ephemeral storage, hugepages and extended resources. The cause is the request's index.
pub const OTHERS: Filter = Filter {
    slots: |on, most| each_other(on, most).min().unwrap_or(most),
    cause: |on, slots| {
        let at = each_other(on, slots + 1).position(|count| count == slots);
        at.and_then(|at| at.try_into().ok()).unwrap_or(u16::MAX)
    },
    words: |case| {
        let (resource, amount) = case.fit.need.others[usize::from(case.cause)];
        match &**case.cluster.ledger.catalog.resource_name(resource) {
            // Kubernetes' own are storage and hugepages; an extended resource has a domain.
            extended if extended.contains('/') => short_of(amount, extended, case),
            own => short_of(bytes(amount), own, case),
        }
    },
    ..Filter::TEMPORARY
};

/// The slots that each of the other resources leaves.
fn each_other(on: &Candidate, most: u64) -> impl Iterator<Item = u64> {
    let slots = move |&(id, each)| times(each, on.host.other(id).available(on.now), most);
    on.need.others.iter().map(slots)
}

/// `amount` is written as a manifest would have it.
fn short_of(amount: impl Display, resource: &str, case: &Case) -> String {
    match case.is_limit {
        true => format!("limited by the {amount} {resource} that each worker needs"),
        false => format!("without {amount}{} {resource}", case.free()),
    }
}

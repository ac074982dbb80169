//! A worker's requests other than GPUs, and the node's pod limit.

use std::fmt::Display;

use super::filter::{Candidate, Case, Filter, times};
use crate::wording::bytes;

/// Thousandths of a core.
pub struct Cpu;

impl Filter for Cpu {
    const PASSES_WITH_TIME: bool = true;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        times(on.need.cpu, on.room.cpu, most)
    }

    fn words(case: &Case) -> String {
        let cores = case.fit.need.cpu as f64 / 1000.0;
        short_of(cores, if cores == 1.0 { "CPU" } else { "CPUs" }, case)
    }
}

/// Bytes of memory.
pub struct Memory;

impl Filter for Memory {
    const PASSES_WITH_TIME: bool = true;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        times(on.need.memory, on.room.memory, most)
    }

    fn words(case: &Case) -> String {
        short_of(bytes(case.fit.need.memory), "memory", case)
    }
}

/// The most pods that the kubelet runs.
pub struct Pods;

impl Filter for Pods {
    const PASSES_WITH_TIME: bool = true;

    #[inline(always)]
    fn slots(on: &Candidate, _: u64) -> u64 {
        on.room.pods.into()
    }

    fn words(case: &Case) -> String {
        case.either("at the pod limit", "limited by the pod limit")
    }
}

/// Ephemeral storage, hugepages and extended resources. The cause is the request's index.
pub struct OtherResources;

impl Filter for OtherResources {
    const PASSES_WITH_TIME: bool = true;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        each_other(on, most).min().unwrap_or(most)
    }

    fn cause(on: &Candidate, slots: u64) -> u8 {
        let at = each_other(on, slots + 1).position(|count| count == slots);
        at.and_then(|at| at.try_into().ok()).unwrap_or(u8::MAX)
    }

    fn words(case: &Case) -> String {
        let (resource, amount) = case.fit.need.others[usize::from(case.cause)];
        match &**case.cluster.ledger.catalog.resource_name(resource) {
            // Kubernetes' own are storage and hugepages; an extended resource has a domain.
            extended if extended.contains('/') => short_of(amount, extended, case),
            own => short_of(bytes(amount), own, case),
        }
    }
}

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

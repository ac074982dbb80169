//! A worker's requests other than GPUs, and the node's pod limit.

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

    fn refusal(case: &Case) -> String {
        without(cpu(case), case)
    }

    fn limit(case: &Case) -> String {
        limited_by(cpu(case))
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

    fn refusal(case: &Case) -> String {
        without((bytes(case.fit.need.memory), "memory"), case)
    }

    fn limit(case: &Case) -> String {
        limited_by((bytes(case.fit.need.memory), "memory"))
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

    fn refusal(_: &Case) -> String {
        "at the pod limit".into()
    }

    fn limit(_: &Case) -> String {
        "limited by the pod limit".into()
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

    fn refusal(case: &Case) -> String {
        without(other(case), case)
    }

    fn limit(case: &Case) -> String {
        limited_by(other(case))
    }
}

/// The slots that each of the other resources leaves.
fn each_other(on: &Candidate, most: u64) -> impl Iterator<Item = u64> {
    on.need.others.iter().map(move |&(resource, each)| {
        let account = on.host.other(resource);
        let free = if on.now {
            account.free()
        } else {
            account.total
        };
        times(each, free, most)
    })
}

/// An amount as a manifest would have it, and the name of its resource.
type Requested<'a> = (String, &'a str);

fn cpu(case: &Case) -> Requested<'static> {
    let cores = case.fit.need.cpu as f64 / 1000.0;
    (cores.to_string(), if cores == 1.0 { "CPU" } else { "CPUs" })
}

fn other<'a>(case: &Case<'a>) -> Requested<'a> {
    let (resource, amount) = case.fit.need.others[usize::from(case.cause)];
    match &**case.cluster.ledger.catalog.resource_name(resource) {
        // Kubernetes' own are storage and hugepages; an extended resource has a domain.
        extended if extended.contains('/') => (amount.to_string(), extended),
        own => (bytes(amount), own),
    }
}

fn without((amount, name): Requested, case: &Case) -> String {
    format!("without {amount}{} {name}", case.free())
}

fn limited_by((amount, name): Requested) -> String {
    format!("limited by the {amount} {name} that each worker needs")
}

//! Keeps workers on different hosts from counting on the same vacant volume, or the same room for one.
//!
//! The filters judge each host by itself. So a plan is checked as a whole, and made again without a host
//! that would go short.

use crate::{
    cluster::{Cluster, HostId, Unbound},
    model::{Gang, Reason, ReasonKind},
    placement::{Failure, Plan},
    state::State,
    txn::Reversible,
    wording::bytes,
};

/// How many plans one search may make.
const MAX_PLANS: usize = 64;

/// The first plan that `find` makes in which every worker gets its volumes.
pub fn plan<'a>(
    state: &mut State,
    gang: &Gang,
    find: impl Fn(&mut State) -> Result<Plan<'a>, Failure>,
) -> Result<Plan<'a>, Failure> {
    let mut plan = find(state)?;
    let Some((_, claim)) = shortfall(gang, &plan, &state.cluster) else {
        return Ok(plan);
    };
    let mut txn = state.begin();
    for _ in 0..MAX_PLANS {
        let Some((host, _)) = shortfall(gang, &plan, &txn.cluster) else {
            return Ok(plan);
        };
        txn.close(host);
        match find(&mut txn) {
            Ok(next) => plan = next,
            Err(_) => break,
        }
    }
    let (size, class, name) = (bytes(claim.request.bytes), &claim.class, &claim.name);
    let message = format!(
        "too few volumes of {size} in storage class {class} are left for {name} where its workers have room"
    );
    Err(Failure::Shared(Reason::new(
        ReasonKind::VolumeUnavailable,
        message,
    )))
}

/// The first host of a plan on which a claim gets no volume, and that claim.
fn shortfall<'a>(
    gang: &Gang,
    plan: &Plan<'a>,
    Cluster {
        storage, ledger, ..
    }: &Cluster,
) -> Option<(HostId, &'a Unbound)> {
    if plan.choice.iter().all(|fit| fit.need.unbound().is_empty()) {
        return None;
    }
    let mut allocator = storage.allocator(ledger.nodes().map(|(host, _)| ledger.host(host)));
    let mut workers = plan.hosts.iter().zip(gang.demand.set_of_each_rank());
    workers.find_map(|(host, set)| {
        let wanted = plan.choice[set].need.unbound();
        let at = allocator.allocate(ledger.node(*host)?, wanted).err()?;
        Some((*host, &wanted[at]))
    })
}

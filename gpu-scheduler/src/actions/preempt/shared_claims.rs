//! A victim's part of the charge for a shared ResourceClaim is freed only if all who share it go.

use std::ops::Range;

use crate::{
    cluster::HostId,
    model::GangId,
    quota::Amounts,
    state::{State, WhatIf},
};

/// What one rank of a victim is charged for a claim that it names.
pub struct Part {
    victim: GangId,
    rank: u32,
    host: HostId,
    claim: String,
    charge: Amounts,
}

/// Adds the parts of these ranks, whose room must still be taken, unless they are known.
pub fn note(parts: &mut Vec<Part>, state: &State, id: &GangId, ranks: Range<u32>) {
    let assignment = &state.running[id].assignment;
    let demand = &assignment.gang.demand;
    for (claim, _) in demand.named_claims() {
        let key = (demand.namespace.clone(), claim.to_owned());
        for rank in ranks.clone() {
            if parts
                .iter()
                .any(|it| (&it.victim, it.rank, &*it.claim) == (id, rank, claim))
            {
                continue;
            }
            for (host, need, _) in assignment.occupied(rank..rank + 1, &state.running.pods) {
                let charge = state
                    .quota
                    .columns
                    .part_of_claim(host, need, &key, state.ledger());
                let (victim, claim) = (id.clone(), claim.to_owned());
                parts.push(Part {
                    victim,
                    rank,
                    host,
                    claim,
                    charge,
                });
            }
        }
    }
}

/// Charges the part of each rank that is evicted to a gang that goes on using the claim, if any does.
pub fn pass_on(txn: &mut WhatIf, parts: &[Part]) {
    for part in parts {
        let is_evicted = |id: &str, rank| txn.evicted.get(id).is_some_and(|from| *from <= rank);
        let namespace = &txn.running[&part.victim].gang.demand.namespace;
        let heir = txn
            .running
            .on_host(part.host)
            .iter()
            .find_map(|(id, rank)| {
                let (gang, demand) = (&txn.running[id], &txn.running[id].assignment.gang.demand);
                let shares = demand.namespace == *namespace
                    && demand.named_claims().any(|it| it.0 == part.claim);
                (shares && *rank < gang.staying() && !is_evicted(id, *rank)).then_some(gang.queue)
            });
        if let Some(queue) = heir.filter(|_| is_evicted(&part.victim, part.rank)) {
            txn.charge(queue, &part.charge, false);
        }
    }
}

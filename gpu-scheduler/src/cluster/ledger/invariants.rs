//! Books every occupant again in empty accounts, and compares the result with the ledger.

use std::fmt::Debug;

use super::{HostId, Ledger, host::Host, need::Need};

/// An error that names `what`, unless the value that is kept equals the one that was recomputed.
pub fn same<T: Debug + PartialEq>(what: &str, kept: T, fresh: T) -> Result<(), String> {
    match kept == fresh {
        true => Ok(()),
        false => Err(format!("{what} is {kept:?}, but should be {fresh:?}")),
    }
}

/// As [`same`], for lists whose order means nothing.
fn same_items<T: Debug + PartialEq>(what: &str, kept: &[T], fresh: &[T]) -> Result<(), String> {
    let count = |list: &[T], item| list.iter().filter(|other| *other == item).count();
    let differs = kept
        .iter()
        .chain(fresh)
        .any(|item| count(kept, item) != count(fresh, item));
    if differs {
        same(what, kept, fresh)
    } else {
        Ok(())
    }
}

pub fn check<'a>(
    kept: &Ledger,
    occupants: impl Iterator<Item = (HostId, &'a Need, &'a [u16])>,
) -> Result<(), String> {
    let mut fresh = Ledger {
        hosts: kept.hosts.iter().map(|_| Host::default()).collect(),
        rooms: vec![Default::default(); kept.hosts.len()],
        catalog: kept.catalog.without_nodes(),
        ..Ledger::default()
    };
    for (id, need, cards) in occupants {
        same(
            "whether an occupant's host exists",
            id < kept.id_limit(),
            true,
        )?;
        fresh.retake(id, need, cards);
    }
    for (id, host) in (0..).zip(&kept.hosts) {
        check_host(id, kept, &mut fresh).map_err(|error| format!("on {:?}, {error}", host.name))?;
    }
    same(
        "the number of hosts",
        kept.ids.len() + kept.vacant.len(),
        kept.hosts.len(),
    )?;
    same(
        "the catalog",
        kept.catalog.node_counts(),
        fresh.catalog.node_counts(),
    )?;
    for product in 0..kept.catalog.product_limit() as u32 {
        same(
            "a product's free cards",
            kept.free_cards(product),
            fresh.free_cards(product),
        )?;
    }
    same("the total of GPUs", kept.gpus, fresh.gpus)?;
    same(
        "the users of volume claims",
        &kept.claim_users,
        &fresh.claim_users,
    )?;
    same(
        "the anti-affinity index",
        &kept.anti_affinity,
        &fresh.anti_affinity,
    )
}

fn check_host(id: HostId, ledger: &Ledger, recount: &mut Ledger) -> Result<(), String> {
    let kept = ledger.host(id);
    let booked = recount.host(id).devices.clone().unwrap_or_default();
    let devices = kept.devices.clone().unwrap_or_default();
    same_items(
        "the workers with devices",
        &devices.workers,
        &booked.workers,
    )?;
    same_items(
        "the claims in use",
        &devices.claims_in_use,
        &booked.claims_in_use,
    )?;
    recount.change(id, |host, catalog| {
        // Handles and the order of workers are history, which the occupants do not tell.
        host.devices.clone_from(&kept.devices);
        host.set_node(ledger.node(id), &ledger.pools, catalog);
    });
    let fresh = recount.host(id);
    let settled = fresh.devices.clone().unwrap_or_default();
    same("the usage of devices", &devices.usage, &settled.usage)?;
    same(
        "the id",
        ledger.id(&kept.name),
        Some(id).filter(|id| !ledger.vacant.contains(id)),
    )?;
    same("the number of pods", kept.occupants, fresh.occupants)?;
    same(
        "CPU and memory",
        (kept.cpu, kept.memory),
        (fresh.cpu, fresh.memory),
    )?;
    for &(resource, _) in kept.others.0.iter().chain(&fresh.others.0) {
        let name = ledger.catalog.resource_name(resource);
        same(name, kept.other(resource), fresh.other(resource))?;
    }
    for resource in kept.others.in_use() {
        same(
            "the charge for a unit",
            kept.unit(resource),
            fresh.unit(resource),
        )?;
    }
    let word = |host: &Host, at: usize| host.taken.get(at).copied().unwrap_or(0);
    for at in 0..kept.taken.len().max(fresh.taken.len()) {
        same("the set of cards taken", word(kept, at), word(fresh, at))?;
    }
    same_items("the partly used cards", &kept.parts, &fresh.parts)?;
    same_items("the host ports", &kept.ports, &fresh.ports)?;
    same_items("the mounts", &kept.mounts, &fresh.mounts)?;
    same("the supply", &kept.supply, &fresh.supply)?;
    same("the capacity", kept.capacity, fresh.capacity)?;
    same("the room", ledger.room(id), recount.room(id))
}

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

/// A list whose order means nothing, in a form that can be compared.
fn items<T: Debug>(list: &[T]) -> Vec<String> {
    let mut items = Vec::from_iter(list.iter().map(|item| format!("{item:?}")));
    items.sort_unstable();
    items
}

pub fn check_invariants<'a>(
    kept: &Ledger,
    occupants: impl Iterator<Item = (HostId, &'a Need, &'a [u16])>,
) -> Result<(), String> {
    let mut fresh = Ledger {
        hosts: kept.hosts.iter().map(|_| Host::default()).collect(),
        rooms: vec![Default::default(); kept.hosts.len()],
        catalog: kept.catalog.clone(),
        ..Ledger::default()
    };
    // The copy keeps the ids of products, and counts their nodes again.
    fresh.catalog.products.iter_mut().for_each(|it| it.1 = 0);
    fresh.catalog.nvidia_nodes = 0;
    for (id, need, cards) in occupants {
        ensure!(id < kept.id_limit(), "an occupant's host does not exist");
        fresh.retake(id, need, cards);
    }
    for (id, host) in (0..).zip(&kept.hosts) {
        check_host(id, kept, &mut fresh).map_err(|error| format!("on {:?}, {error}", host.name))?;
    }
    check_classes(kept)?;
    let ids = kept.ids.len() + kept.vacant.len();
    same("the number of hosts", ids, kept.hosts.len())?;
    let [ours, theirs] = [&kept.catalog, &fresh.catalog].map(|catalog| {
        let offered = catalog.products.iter().filter(|(_, nodes)| *nodes > 0);
        (Vec::from_iter(offered), catalog.nvidia_nodes)
    });
    same("the catalog", ours, theirs)?;
    for id in 0..kept.catalog.product_limit() as u32 {
        same("the free cards", kept.free_cards(id), fresh.free_cards(id))?;
    }
    ensure!(kept.pools.is_indexed(), "the DRA pools are misindexed");
    same("anti-affinity", &kept.anti_affinity, &fresh.anti_affinity)?;
    same("preferences", &kept.preferences, &fresh.preferences)?;
    same("the sharers of claims", &kept.wish_users, &fresh.wish_users)?;
    same("the users of claims", &kept.claim_users, &fresh.claim_users)?;
    same("the total of GPUs", kept.gpus, fresh.gpus)
}

fn check_classes(ledger: &Ledger) -> Result<(), String> {
    let mut fresh = ledger.classes.clone();
    fresh.nodes.clear();
    for (id, node) in ledger.nodes() {
        let host = ledger.host(id);
        same("a node's class", host.class, fresh.of(&node.labels))?;
        fresh.count(host.class, &host.supply, 1);
    }
    same("the nodes by class", &ledger.classes.nodes, &fresh.nodes)
}

fn check_host(id: HostId, ledger: &Ledger, recount: &mut Ledger) -> Result<(), String> {
    let kept = ledger.host(id);
    let devices = |host: &Host| host.devices.clone().unwrap_or_default();
    let users = |host| {
        let devices = devices(host);
        (
            items(&devices.workers),
            items(&devices.picks.workers),
            items(&devices.claims_in_use),
        )
    };
    same("the users of devices", users(kept), users(recount.host(id)))?;
    recount.change(id, |host, catalog| {
        // Handles and the order of workers are history, which the occupants do not tell.
        host.devices.clone_from(&kept.devices);
        host.set_node(ledger.node(id), &ledger.pools, catalog);
    });
    let fresh = recount.host(id);
    let listed = Some(id).filter(|id| !ledger.vacant.contains(id));
    same("the id", ledger.id(&kept.name), listed)?;
    same("the number of pods", kept.occupants, fresh.occupants)?;
    same("the CPU", kept.cpu, fresh.cpu)?;
    same("the memory", kept.memory, fresh.memory)?;
    for (resource, _) in kept.accounts().chain(fresh.accounts()) {
        let name = ledger.catalog.resource_name(resource);
        same(name, kept.other(resource), fresh.other(resource))?;
    }
    for resource in kept.others.in_use() {
        same("a unit's charge", kept.unit(resource), fresh.unit(resource))?;
    }
    for card in 0..64 * kept.taken.len().max(fresh.taken.len()) {
        same("a card's use", kept.is_taken(card), fresh.is_taken(card))?;
    }
    same("device usage", devices(kept).usage, devices(fresh).usage)?;
    same("the shared cards", items(&kept.parts), items(&fresh.parts))?;
    same("the host ports", items(&kept.ports), items(&fresh.ports))?;
    same("the mounts", items(&kept.mounts), items(&fresh.mounts))?;
    same(
        "the unbound volumes",
        items(&kept.unbound),
        items(&fresh.unbound),
    )?;
    same("the supply", &kept.supply, &fresh.supply)?;
    same("the capacity", kept.capacity, fresh.capacity)?;
    same("the room", ledger.room(id), recount.room(id))
}

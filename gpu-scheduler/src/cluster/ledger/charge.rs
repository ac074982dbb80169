//! What a pod's GPUs count for in a quota: their type, and billionths of a card, rounded down.

use gpu_types::cluster::{Allocated, Node, ResourceClaim, Vendor};

use super::{
    catalog::{Catalog, NO_CARDS, ProductId, ResourceId},
    host::Host,
    need::Need,
    pools::Pools,
    units,
    wish::{ClaimKey, Wish},
};
use crate::model::BILLION;

/// A product of a type of card, and billionths of such a card.
type Charge = (ProductId, u64);

/// See [`Ledger::charge`](super::Ledger::charge).
pub fn charge(
    need: &Need,
    host: &Host,
    pools: &Pools,
    catalog: &Catalog,
    users: impl Fn(&ClaimKey) -> u32,
) -> Option<Charge> {
    let product = || match &need.portion {
        Some(portion) => Some(portion.product),
        None => Some(unit(need.card_resource, host, catalog)?.0),
    };
    let chosen = Some(need.billionths()).filter(|amount| *amount > 0);
    let chosen = chosen.and_then(|amount| Some((product()?, amount)));
    let requested = need.others.iter().filter_map(|&(resource, units)| {
        let (product, each) = unit(resource, host, catalog)?;
        Some((product, each.saturating_mul(units)))
    });
    let claims = need.extras.iter().flat_map(|extras| &extras.device_claims);
    let claims = claims.filter_map(|key| pools.claim(key));
    let claimed = claims.filter_map(|claim| {
        let (product, all) = of_claim(claim, host, catalog)?;
        // The pods that share a claim share its charge.
        Some((product, all / claim.reserved_for.len().max(1) as u64))
    });
    let wished = need.wish().and_then(|it| of_wish(it, users));
    sum(chosen
        .into_iter()
        .chain(requested)
        .chain(claimed)
        .chain(wished))
}

/// Placed workers split the charge for a named claim as bound pods do, whatever they were admitted with.
fn of_wish(wish: &Wish, users: impl Fn(&ClaimKey) -> u32) -> Option<Charge> {
    let (product, mut amount) = wish.charge?;
    for (its, total) in wish
        .uses
        .iter()
        .zip(wish.gpus.iter().flat_map(|it| &it.totals))
    {
        if let Some(key) = its.shared.as_ref().filter(|_| !its.is_allocated) {
            amount = amount - its.billionths + total / u64::from(users(key).max(1));
        }
    }
    Some((product, amount))
}

pub fn of_claim(claim: &ResourceClaim, host: &Host, catalog: &Catalog) -> Option<Charge> {
    let of_others = claim.other_devices.iter().filter_map(|it| {
        let vendor = Vendor::of_driver(it.pool.split('/').next()?)?;
        Some((catalog.of_type(vendor, None).unwrap_or(NO_CARDS), BILLION))
    });
    sum((claim.devices.iter().map(|it| device(it, host, catalog))).chain(of_others))
}

/// The sum of some charges, under the product of the first.
fn sum(all: impl Iterator<Item = Charge>) -> Option<Charge> {
    all.filter(|(_, amount)| *amount > 0)
        .reduce(|(product, sum), (_, more)| (product, sum.saturating_add(more)))
}

/// The charge for one unit of a resource. `None` if it is not a GPU's.
fn unit(resource: ResourceId, host: &Host, catalog: &Catalog) -> Option<Charge> {
    let vendor = catalog.vendor(resource)?;
    host.unit(resource).or_else(|| {
        let resource = catalog.resource_name(resource);
        let (name, part) = units::describe(resource, vendor, host.node.as_deref());
        let product = catalog.of_type(vendor, name.as_ref());
        Some((product.unwrap_or(NO_CARDS), units::billionths(part)))
    })
}

/// The charge for one device of a claim.
fn device(allocated: &Allocated, host: &Host, catalog: &Catalog) -> Charge {
    let Some((device, amount)) = host.devices.as_ref().and_then(|it| it.describe(allocated)) else {
        let gpus = host.node.as_deref().and_then(Node::gpus);
        let part = units::unpublished(allocated, gpus.as_ref());
        return (host.labelled_type, units::billionths(part));
    };
    let product = catalog.of_type(Vendor::Nvidia, device.product.as_ref());
    (product.unwrap_or(host.labelled_type), amount)
}

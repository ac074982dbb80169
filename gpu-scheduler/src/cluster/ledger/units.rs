//! What one unit of a GPU resource is on a node, whatever is allocatable there at the moment.

use gpu_sharing::mig::Profile;
use gpu_types::cluster::{Allocated, GpuType, Node, NodeGpus, Offer, Unit, Vendor};

use crate::model::BILLION;

/// A numerator and a denominator.
pub type PartOfCard = (u64, u64);

const WHOLE: PartOfCard = (1, 1);

/// Rounded down, but never to nothing.
pub fn billionths((part, all): PartOfCard) -> u64 {
    (u128::from(part) * u128::from(BILLION) / u128::from(all)).max(1) as u64
}

pub fn part_of_card(offer: &Offer, gpus: &NodeGpus) -> PartOfCard {
    match &offer.unit {
        Unit::Replica { per_card, .. } => (1, *per_card),
        Unit::Partition {
            profile, replicas, ..
        } => match (profile.parse(), offer.unit.amd_partitions()) {
            (Ok(profile), _) => {
                let (part, all) = mig_instance(profile, Some(gpus));
                (part, all.saturating_mul(*replicas))
            }
            (_, Some(per_card)) => (1, per_card),
            _ => (gpus.cards.min(offer.count), offer.count),
        },
        _ => WHOLE,
    }
}

fn mig_instance(profile: Profile, gpus: Option<&NodeGpus>) -> PartOfCard {
    let product = gpus.and_then(|gpus| gpus.product.as_ref());
    let (slices, all) = profile.part_of_card(product, gpus.and_then(|gpus| gpus.memory_mib));
    // Compute instances divide their GPU instance.
    let instances = u64::from(profile.per_gpu_instance());
    (slices.into(), u64::from(all) * instances)
}

/// The GPUs that a node would offer if at least these units were allocatable.
pub fn gpus_with<'a>(node: &Node, units: impl Iterator<Item = (&'a str, u64)>) -> Option<NodeGpus> {
    let mut node = node.clone();
    for (resource, units) in units {
        let units = units.max(node.allocatable.other(resource));
        node.allocatable = node.allocatable.with(resource, units);
    }
    node.gpus()
}

/// The type and the size of a unit of `resource`, by its name and the node's labels and capacity.
/// Where nothing says how large it is, it is a whole card.
pub fn describe(
    resource: &str,
    vendor: Vendor,
    node: Option<&Node>,
) -> (Option<GpuType>, PartOfCard) {
    let read = |node: &Node| {
        let units = node.gpu_capacity.others().chain([(resource, 1)]);
        gpus_with(node, units).filter(|gpus| gpus.vendor == vendor)
    };
    let unlabelled = || read(&Node::from_table("", 0, 0, 0, ""));
    let Some(gpus) = node.and_then(read).or_else(unlabelled) else {
        return (None, WHOLE);
    };
    let offer = gpus.offers.iter().find(|offer| offer.resource == resource);
    let part = offer.map_or(WHOLE, |offer| part_of_card(offer, &gpus));
    (gpus.product, part)
}

/// How much of a card a claim has of a device that no ResourceSlice describes, by the allocation
/// and the node's labels. Where they do not say, it is all of the device.
pub fn unpublished(allocated: &Allocated, gpus: Option<&NodeGpus>) -> PartOfCard {
    let mut consumed = allocated.consumed.iter().flatten();
    let memory =
        consumed.find(|(name, bytes)| name.rsplit('/').next() == Some("memory") && *bytes > 0);
    if let Some(((_, bytes), mib)) = memory.zip(gpus.and_then(|gpus| gpus.memory_mib)) {
        let all = mib.saturating_mul(1 << 20).max(1);
        return (all.min(*bytes), all);
    }
    // NVIDIA's driver writes the profile without its dots: `gpu-0-mig-1g10gb-19-0`.
    let profile = allocated.device.split_once("-mig-").and_then(|(_, rest)| {
        let sizes = rest.split_once("gb")?.0;
        let dotted = sizes.replace('c', "c.").replace('g', "g.");
        format!("{dotted}gb").parse().ok()
    });
    profile.map_or(WHOLE, |profile| mig_instance(profile, gpus))
}

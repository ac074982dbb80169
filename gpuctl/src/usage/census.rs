//! Counts each node's physical cards, and what pods and claims hold of them.

use std::collections::{BTreeMap, HashMap};

use gpu_sharing::mig::Profile;
use gpu_types::cluster::{
    Allocated, Device, DeviceKind, GpuType, Node, NodeDevices, NodeGpus, Pod, ResourceClaim,
    ResourceSlice, Unit, Vendor,
};
use gpu_types::names::GPU_DRIVER;

use super::{Cards, Figures, Inventory};
use crate::output;

pub struct NodeUsage<'a> {
    pub name: &'a str,
    /// `None` if only ResourceSlices tell of it.
    pub node: Option<&'a Node>,
    /// Whether the DRA driver publishes anything for it, even if not all of it.
    pub has_slices: bool,
    pub product: Option<GpuType>,
    pub figures: Figures,
    /// Why it takes no pods. Nothing on it is free then.
    pub problem: Option<&'static str>,
    pub holdings: Vec<Holding<'a>>,
}

/// What one pod or claim holds of one resource.
pub struct Holding<'a> {
    pub namespace: &'a str,
    /// Several can share a claim, and a claim can outlive its pods.
    pub pods: Vec<&'a Pod>,
    pub resource: String,
    pub units: u64,
    pub cards: Cards,
}

#[derive(Default)]
struct Site<'a> {
    node: Option<&'a Node>,
    pods: Vec<&'a Pod>,
    slices: Vec<&'a ResourceSlice>,
    allocated: Vec<(&'a ResourceClaim, &'a Allocated)>,
}

/// The nodes that have GPUs, by name.
pub fn census(inventory: &Inventory) -> Vec<NodeUsage<'_>> {
    let mut sites = BTreeMap::<&str, Site>::new();
    let mut pools = HashMap::new();
    for node in &inventory.nodes {
        sites.entry(&node.name).or_default().node = Some(node);
    }
    for slice in inventory.slices.iter().filter(|slice| slice.is_gpus()) {
        let node = slice.node.as_deref().unwrap_or_default();
        sites.entry(node).or_default().slices.push(slice);
        pools.insert(&slice.pool, node);
    }
    for pod in inventory.pods.iter().filter(|pod| !pod.has_ended()) {
        if let Some(site) = pod
            .node_name
            .as_deref()
            .and_then(|node| sites.get_mut(node))
        {
            site.pods.push(pod);
        }
    }
    for claim in &inventory.claims {
        for device in &claim.devices {
            if let Some(site) = pools.get(&device.pool).and_then(|node| sites.get_mut(node)) {
                site.allocated.push((claim, device));
            }
        }
    }
    sites
        .into_iter()
        .filter_map(|(name, site)| count(name, &site))
        .collect()
}

fn count<'a>(name: &'a str, site: &Site<'a>) -> Option<NodeUsage<'a>> {
    let mut usage = NodeUsage {
        name,
        node: site.node,
        has_slices: !site.slices.is_empty(),
        product: None,
        figures: Figures::default(),
        problem: site.node.and_then(|node| {
            (!node.ready)
                .then_some("NotReady")
                .or(node.cordoned.then_some("Cordoned"))
        }),
        holdings: Vec::new(),
    };
    let plugin = site.node.and_then(|node| usage.of_plugin(node, &site.pods));
    let devices = NodeDevices::of(site.slices.iter().copied());
    if devices.is_none() && usage.has_slices {
        output::note(format_args!(
            "the ResourceSlices of {name} are incomplete, and are left out"
        ));
    }
    let claimed = devices.map(|devices| usage.of_claims(&devices, site));
    usage.figures = match (plugin, claimed) {
        // Both ways of publishing describe the same cards.
        (Some(plugin), Some(claimed)) => {
            let mut both = claimed.clone();
            both.add(&plugin);
            both.cards = plugin.cards.max(claimed.cards);
            both.free = (plugin.free - claimed.used).max(claimed.free - plugin.used);
            both
        }
        (plugin, claimed) => plugin.or(claimed)?,
    };
    let figures = &mut usage.figures;
    figures.free = figures.free.min(Cards::whole(figures.cards) - figures.used);
    if usage.problem.is_some() {
        figures.free = Cards::default();
    }
    if figures.free == Cards::default() {
        figures.units.values_mut().for_each(|units| units.free = 0);
    }
    Some(usage)
}

impl<'a> NodeUsage<'a> {
    fn of_plugin(&mut self, node: &Node, pods: &[&'a Pod]) -> Option<Figures> {
        let requests = |pod: &'a Pod| {
            pod.requests
                .others()
                .filter(|(name, _)| Vendor::of_resource(name).is_some())
        };
        let mut figures = Figures::default();
        for (resource, count) in pods.iter().flat_map(|pod| requests(pod)) {
            let units = figures.units.entry(resource.into()).or_default();
            units.used = units.used.saturating_add(count);
        }
        // Pods keep what they have when the plugin stops advertising it.
        let mut as_used = node.clone();
        for (resource, units) in figures
            .units
            .iter()
            .filter(|(name, _)| node.allocatable.other(name) == 0)
        {
            as_used.allocatable = as_used.allocatable.with(resource, units.used);
        }
        let gpus = as_used.gpus()?;
        figures.cards = gpus.cards;
        for offer in &gpus.offers {
            let units = figures.units.entry(offer.resource.clone()).or_default();
            units.advertised = node.allocatable.other(&offer.resource);
            units.free = units.advertised.saturating_sub(units.used);
            figures.free += size(&gpus, &offer.unit, units.free);
            figures.used += size(&gpus, &offer.unit, units.used);
        }
        for pod in pods {
            for (resource, units) in requests(pod) {
                let offer = gpus.offers.iter().find(|offer| offer.resource == resource);
                self.holdings.push(Holding {
                    namespace: &pod.namespace,
                    pods: vec![pod],
                    resource: resource.into(),
                    units,
                    cards: offer
                        .map(|offer| size(&gpus, &offer.unit, units))
                        .unwrap_or_default(),
                });
            }
        }
        self.product = gpus.product;
        Some(figures)
    }

    fn of_claims(&mut self, all: &NodeDevices, site: &Site<'a>) -> Figures {
        let parts: Vec<_> = all
            .devices
            .iter()
            .map(|device| Part::of(device, all))
            .collect();
        let mut held = vec![None::<Cards>; parts.len()];
        let mut figures = Figures {
            cards: all.cards.len() as u64,
            ..Figures::default()
        };
        for (claim, allocated) in &site.allocated {
            let Some(index) = all.find(&allocated.pool, &allocated.device) else {
                output::note(format_args!(
                    "claim {}/{} holds {}, which {} does not publish: it is not counted",
                    claim.namespace, claim.name, allocated.device, self.name
                ));
                continue;
            };
            let cards = parts[index]
                .size
                .times(all.devices[index].portion(allocated), 1_000_000_000);
            *held[index].get_or_insert_default() += cards;
            figures.used += cards;
            let pods = site.pods.iter().copied();
            self.holdings.push(Holding {
                namespace: &claim.namespace,
                pods: Vec::from_iter(pods.filter(|pod| claim.reserved_for.contains(&pod.uid))),
                resource: parts[index].resource.clone(),
                units: 1,
                cards,
            });
        }
        let devices: Vec<_> = all.devices.iter().zip(&parts).zip(held).collect();
        for card in devices.chunk_by(|((a, _), _), ((b, _), _)| a.card == b.card) {
            let taken = card.iter().filter(|(_, held)| held.is_some());
            let taken = taken.fold(0, |slices, ((_, part), _)| slices | part.slices);
            let (mut open_slices, mut slice) = (0, Cards::default());
            for ((device, part), held) in card {
                let is_open = device.usable && held.is_none() && part.slices & taken == 0;
                let rest = held
                    .filter(|_| device.usable && device.shareable)
                    .map(|held| part.size - held);
                if is_open && part.slices != 0 {
                    open_slices |= part.slices;
                    slice = part.size.times(1, part.slices.count_ones().into());
                } else if is_open {
                    figures.free += part.size;
                }
                figures.free += rest.unwrap_or_default();
                let units = figures.units.entry(part.resource.clone()).or_default();
                units.advertised += 1;
                units.used += u64::from(held.is_some());
                units.free += u64::from(is_open);
            }
            figures.free += slice.times(open_slices.count_ones().into(), 1);
        }
        let product = all.devices.iter().find_map(|device| device.product.clone());
        self.product = self.product.take().or(product);
        figures
    }
}

/// How much of the physical cards this many units are.
fn size(gpus: &NodeGpus, unit: &Unit, count: u64) -> Cards {
    let units = Cards::whole(count);
    match unit {
        Unit::Replica { per_card, .. } => units.times(1, *per_card),
        Unit::Partition {
            profile, replicas, ..
        } => match profile.parse() {
            Ok(profile) => {
                instance(profile, gpus.product.as_ref(), gpus.memory_mib, units).times(1, *replicas)
            }
            // AMD's partitions are all of one size.
            Err(_) => units.times(
                gpus.cards,
                gpus.offers
                    .iter()
                    .fold(0, |all, offer| offer.count.saturating_add(all)),
            ),
        },
        _ => units,
    }
}

fn instance(
    profile: Profile,
    product: Option<&GpuType>,
    card_mib: Option<u64>,
    units: Cards,
) -> Cards {
    let (slices, of) = profile.part_of_card(product, card_mib);
    units.times(
        slices.into(),
        u64::from(of) * u64::from(profile.per_gpu_instance()),
    )
}

/// What a DRA device is of its card.
struct Part {
    resource: String,
    size: Cards,
    /// Empty for a MIG instance that already exists, which overlaps no other.
    slices: u8,
}

impl Part {
    fn of(device: &Device, all: &NodeDevices) -> Self {
        let whole = |name, slices| Self {
            resource: format!("{GPU_DRIVER}/{name}"),
            size: Cards::whole(1),
            slices,
        };
        let DeviceKind::Mig(name) = &device.kind else {
            return whole(
                if device.kind == DeviceKind::Card {
                    "gpu"
                } else {
                    "vfio"
                }
                .to_owned(),
                u8::MAX,
            );
        };
        let mut part = whole(
            format!("mig-{}", name.replace('+', ".")),
            device.memory_slices,
        );
        let mut siblings = all.devices.iter().filter(|other| other.card == device.card);
        let card = siblings.find(|other| other.kind == DeviceKind::Card);
        let (product, card_mib) = (device.product.as_ref(), card.map(|card| card.memory >> 20));
        if let Ok(profile) = name.parse::<Profile>() {
            part.size = instance(profile, product, card_mib, part.size);
            let (slices, of) = profile.part_of_card(product, card_mib);
            let first =
                Some(device.memory_slices.trailing_zeros() as u8).filter(|first| *first < 8);
            // In eighths, as the whole card's are, also where a card has four slices.
            if let Some(start) = first.or(device.start).filter(|start| *start < of) {
                part.slices = (u8::MAX >> (8 - slices * (8 / of))) << (start * (8 / of));
            }
        }
        part
    }
}

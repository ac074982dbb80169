//! The ledger's count of each node's GPUs, for tools that report usage without scheduling.

use std::collections::BTreeMap;

use gpu_types::{
    cluster::{DeviceKind, GpuType, Node, Pod, ResourceClaim, ResourceSlice, Vendor},
    names::GPU_DRIVER,
};

use super::ledger::{Devices, Host, Ledger, Need, units};
use crate::model::BILLION;

/// The GPUs of one node. A node that publishes both ways describes the same cards twice.
#[derive(Debug)]
#[non_exhaustive]
pub struct NodeGpuUsage<'a> {
    /// The node's name.
    pub name: &'a str,
    /// `None` if only ResourceSlices tell of it.
    pub node: Option<&'a Node>,
    /// What its device plugin advertises, or did when its pods started.
    pub plugin: Option<GpuUsage<'a>>,
    /// What the DRA driver publishes. `None` until all ResourceSlices of a pool are there.
    pub dra: Option<GpuUsage<'a>>,
    /// Whether it has any ResourceSlice.
    pub has_slices: bool,
    /// The claims that have a device which its ResourceSlices lack, each with that device's name.
    pub unpublished: Vec<(&'a ResourceClaim, &'a str)>,
}

/// The GPUs that a node publishes in one way.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct GpuUsage<'a> {
    /// The type of the cards.
    pub product: Option<GpuType>,
    /// How many physical cards there are.
    pub cards: u64,
    /// What could still be given out, as fractions of a card that add up.
    pub free: Vec<(u64, u64)>,
    /// For each resource, how many units or devices are advertised, used and free.
    pub units: BTreeMap<String, [u64; 3]>,
    /// What is in use.
    pub holdings: Vec<GpuHolding<'a>>,
}

/// What one pod or claim has of one resource.
#[derive(Debug)]
#[non_exhaustive]
pub struct GpuHolding<'a> {
    /// The namespace of the pod or the claim.
    pub namespace: &'a str,
    /// Several pods can share a claim, and a claim can outlive its pods.
    pub pods: Vec<&'a Pod>,
    /// Such as `nvidia.com/gpu`, or `gpu.nvidia.com/mig-1g.10gb` for a DRA device.
    pub resource: String,
    /// How many units or devices.
    pub units: u64,
    /// The fraction of a card that one of them is.
    pub each: (u64, u64),
}

/// Counts the GPUs of the nodes that have any, in the order of their names, as the scheduler does.
pub fn gpu_usage<'a>(
    nodes: &'a [Node],
    pods: &'a [Pod],
    slices: &'a [ResourceSlice],
    claims: &'a [ResourceClaim],
) -> Vec<NodeGpuUsage<'a>> {
    let mut ledger = Ledger::default();
    let mut sites = BTreeMap::<&str, (Option<&Node>, Vec<&Pod>)>::new();
    for slice in slices {
        ledger.pools.set_slice(&slice.name, Some(slice));
        let node = slice.node.as_deref().filter(|_| slice.is_gpus());
        sites.extend(node.map(|node| (node, Default::default())));
    }
    let mut claims_on = BTreeMap::<_, Vec<_>>::new();
    for claim in claims {
        let key = (claim.namespace.clone(), claim.name.clone());
        for node in ledger.pools.set_claim(&key, Some(claim)) {
            claims_on.entry(node).or_default().push(claim);
        }
    }
    for node in nodes {
        sites.insert(&node.name, (Some(node), Vec::new()));
    }
    for pod in pods.iter().filter(|pod| !pod.has_ended()) {
        if let Some((_, pods)) = pod.node_name.as_deref().and_then(|it| sites.get_mut(it)) {
            pods.push(pod);
        }
    }
    let mut all = Vec::new();
    for (name, (node, pods)) in sites {
        let (id, unknown) = (ledger.enrol(name), Node::from_table(name, 0, 0, 0, ""));
        ledger.set_node(id, node.or(Some(&unknown)));
        for pod in &pods {
            let need = Need::of_pod(pod, &mut ledger.catalog);
            ledger.take(id, &need, None);
        }
        let (host, mut unpublished) = (ledger.host(id), Vec::new());
        let claims = claims_on.get(name).map_or(&[][..], Vec::as_slice);
        let devices = host.devices.as_deref();
        let devices = devices.filter(|it| !it.layout.shapes.is_empty());
        all.push(NodeGpuUsage {
            plugin: node.and_then(|node| of_plugin(node, &pods, host, &ledger)),
            dra: devices.map(|devices| of_devices(devices, claims, &pods, &mut unpublished)),
            has_slices: ledger.pools.devices_on(name).is_some(),
            name,
            node,
            unpublished,
        });
    }
    all.retain(|it| it.plugin.is_some() || it.has_slices);
    all
}

fn of_plugin<'a>(
    node: &Node,
    pods: &[&'a Pod],
    host: &Host,
    ledger: &Ledger,
) -> Option<GpuUsage<'a>> {
    let (mut usage, mut sizes) = (GpuUsage::default(), BTreeMap::new());
    for (id, account) in host.accounts() {
        let name = &**ledger.catalog.resource_name(id);
        if let Some(vendor) = Vendor::of_resource(name) {
            let used = account.used.try_into().unwrap_or(u64::MAX);
            let units = [account.total, used, account.free()];
            usage.units.insert(name.into(), units);
            sizes.insert(name, units::describe(name, vendor, Some(node)).1);
        }
    }
    // Pods keep their GPUs when the device plugin stops advertising them.
    let resources = usage.units.iter();
    let withdrawn = resources.filter(|(_, [advertised, ..])| *advertised == 0);
    let gpus = units::gpus_with(node, withdrawn.map(|(name, [_, used, _])| (&**name, *used)))?;
    for (name, [advertised, _, free]) in &mut usage.units {
        if gpus.offers.iter().all(|offer| offer.resource != *name) {
            (*advertised, *free) = (0, 0);
        }
        let (part, all) = sizes[&**name];
        usage.free.push((part.saturating_mul(*free), all));
    }
    usage.units.retain(|_, units| *units != [0; 3]);
    for pod in pods {
        let holdings = pod.requests.others().filter_map(|(resource, units)| {
            Some(GpuHolding {
                each: *sizes.get(resource)?,
                namespace: &pod.namespace,
                pods: vec![pod],
                resource: resource.into(),
                units,
            })
        });
        usage.holdings.extend(holdings);
    }
    (usage.product, usage.cards) = (gpus.product, gpus.cards);
    Some(usage)
}

fn of_devices<'a>(
    devices: &Devices,
    claims: &[&'a ResourceClaim],
    pods: &[&'a Pod],
    unpublished: &mut Vec<(&'a ResourceClaim, &'a str)>,
) -> GpuUsage<'a> {
    let (layout, published) = (&devices.layout, &devices.layout.published);
    let resource = |kind: &DeviceKind| match kind {
        DeviceKind::Card => format!("{GPU_DRIVER}/gpu"),
        DeviceKind::Mig(profile) => format!("{GPU_DRIVER}/mig-{}", profile.replace('+', ".")),
        _ => format!("{GPU_DRIVER}/vfio"),
    };
    let mut usage = GpuUsage {
        product: published.devices.iter().find_map(|it| it.product.clone()),
        cards: published.cards.len() as u64,
        free: vec![(layout.free(&devices.usage), BILLION)],
        ..GpuUsage::default()
    };
    for (at, device) in published.devices.iter().enumerate() {
        let [advertised, used, free] = usage.units.entry(resource(&device.kind)).or_default();
        *advertised += 1;
        *used += u64::from(devices.usage.of(at).is_some());
        *free += u64::from(device.usable) * layout.room(&devices.usage, at, None);
    }
    for claim in claims {
        for allocated in &claim.devices {
            let Some((device, billionths)) = devices.describe(allocated) else {
                let is_ours = published.devices.iter().any(|it| it.pool == allocated.pool);
                unpublished.extend(is_ours.then_some((*claim, &*allocated.device)));
                continue;
            };
            let pods = pods.iter().copied();
            usage.holdings.push(GpuHolding {
                namespace: &claim.namespace,
                pods: Vec::from_iter(pods.filter(|pod| claim.is_reserved_for(&pod.uid))),
                resource: resource(&device.kind),
                units: 1,
                each: (billionths, BILLION),
            });
        }
    }
    usage
}

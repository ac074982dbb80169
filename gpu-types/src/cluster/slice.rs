//! ResourceSlices: the devices that DRA drivers publish.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Attributes, Capacity, Device, DeviceKind, GpuType, Quantity, Taint,
    attributes::WireAttribute,
    vgpu,
    wire::{Metadata, lenient},
};
use crate::names::GPU_DRIVER;

/// A ResourceSlice. [`NodeDevices`](super::NodeDevices) puts those of one node together.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireSlice")]
#[non_exhaustive]
pub struct ResourceSlice {
    /// `metadata.name`.
    pub name: String,
    /// `spec.nodeName`.
    pub node: Option<String>,
    /// Its pool, as in [`Device::pool`].
    pub pool: String,
    /// `spec.driver`.
    pub driver: Arc<str>,
    pub(super) generation: i64,
    pub(super) slices_in_pool: i64,
    /// What [`Device::consumes`] counts here: a set's name and a counter's, and how much there is if
    /// this slice says.
    pub(super) counters: Vec<(CounterName, Option<u64>)>,
    /// Empty unless it is for one node.
    pub(super) devices: Vec<Device>,
}

pub(super) type CounterName = (String, String);

impl ResourceSlice {
    /// Whether it describes the GPUs of one node.
    pub fn is_gpus(&self) -> bool {
        *self.driver == *GPU_DRIVER && self.node.is_some()
    }
}

lenient! {
    struct WireSlice {
        metadata: Metadata,
        spec: Spec,
    }
    struct Spec {
        driver: String,
        node_name: String,
        pool: Pool,
        devices: Vec<WireDevice>,
        shared_counters: Vec<CounterSet>,
    }
    struct Pool {
        name: String,
        generation: i64,
        resource_slice_count: i64,
    }
    struct CounterSet {
        name: String,
        counters: BTreeMap<String, Amount>,
    }
    struct Consumption {
        counter_set: String,
        counters: BTreeMap<String, Amount>,
    }
    struct WireDevice {
        name: String,
        attributes: BTreeMap<String, WireAttribute>,
        capacity: BTreeMap<String, Amount>,
        consumes_counters: Vec<Consumption>,
        allow_multiple_allocations: bool,
        taints: Vec<Taint>,
        binding_conditions: Vec<IgnoredAny>,
        node_allocatable_resource_mappings: Option<IgnoredAny>,
        node_allocatable_resources: Option<IgnoredAny>,
    }
    struct Amount {
        value: Quantity,
        request_policy: Policy,
    }
    struct Policy {
        default: Option<Quantity>,
        valid_range: Option<Range>,
        valid_values: Vec<Quantity>,
    }
    struct Range {
        min: Quantity,
        max: Option<Quantity>,
        step: Quantity,
    }
}

impl From<WireSlice> for ResourceSlice {
    fn from(WireSlice { metadata, spec }: WireSlice) -> Self {
        let mut slice = Self {
            name: metadata.name,
            node: Some(spec.node_name).filter(|name| !name.is_empty()),
            pool: pool_id(&spec.driver, spec.pool.name),
            driver: spec.driver.into(),
            generation: spec.pool.generation,
            slices_in_pool: spec.pool.resource_slice_count,
            counters: Vec::new(),
            devices: Vec::new(),
        };
        if slice.node.is_some() {
            for set in spec.shared_counters {
                for (name, amount) in set.counters {
                    let total = Some(amount.value.units());
                    slice.counters.push(((set.name.clone(), name), total));
                }
            }
            spec.devices.into_iter().for_each(|it| slice.add(it));
        }
        slice
    }
}

impl ResourceSlice {
    fn add(&mut self, wire: WireDevice) {
        let sizes = wire
            .capacity
            .iter()
            .map(|(name, it)| (name.clone(), it.value));
        let attributes = Attributes::new(self.driver.clone(), wire.attributes, sizes);
        let is_gpu = self.is_gpus();
        let text = |key| attributes.text(key).filter(|_| is_gpu);
        let kind = match (text("type"), text("profile")) {
            _ if !is_gpu => DeviceKind::Other,
            (Some("gpu") | None, None) => DeviceKind::Card,
            (Some("mig") | None, Some(profile)) => DeviceKind::Mig(profile.into()),
            _ => DeviceKind::Passthrough,
        };
        let is_mig = matches!(kind, DeviceKind::Mig(_));
        // An instance that exists has a UUID, and so is known to overlap no other.
        let made_on_demand = is_mig && text("uuid").is_none();
        let start = start(&wire.name).filter(|_| made_on_demand);

        let (mut consumes, mut memory_slices) = (Vec::new(), 0);
        for set in &wire.consumes_counters {
            for (name, amount) in set.counters.iter().filter(|(_, a)| a.value.units() > 0) {
                let slice = name.strip_prefix("memory-slice-");
                let bit = slice.and_then(|at| 1u8.checked_shl(at.parse().ok()?));
                memory_slices |= bit.unwrap_or(0);
                consumes.push((self.counter(&set.counter_set, name), amount.value.units()));
            }
        }
        let mut capacities = wire.capacity.iter();
        let memory = capacities.find(|(name, _)| unqualified(name) == "memory");
        let shareable = wire.allow_multiple_allocations;
        let capacities = wire.capacity.iter().filter(|_| shareable);
        let is_offered = wire.binding_conditions.is_empty()
            && (wire
                .node_allocatable_resource_mappings
                .or(wire.node_allocatable_resources))
            .is_none();
        let is_virtual = text("productName").and_then(vgpu::per_card).is_some();
        let mut device = Device {
            pool: self.pool.clone(),
            card: usize::MAX,
            product: text("productName").map(GpuType::new),
            memory: memory.map_or(0, |(_, amount)| amount.value.units()),
            shareable,
            capacities: capacities.map(capacity).collect(),
            consumes,
            memory_slices,
            start,
            usable: is_offered && (is_mig || kind == DeviceKind::Card && !is_virtual),
            is_offered,
            taints: Vec::new(),
            attributes: Arc::new(attributes),
            kind,
            name: wire.name,
        };
        wire.taints.iter().for_each(|it| device.taint(it));
        self.devices.push(device);
    }

    fn counter(&mut self, set: &str, name: &str) -> usize {
        let mut counters = self.counters.iter();
        let known = counters.position(|((s, n), _)| s == set && n == name);
        known.unwrap_or_else(|| {
            self.counters.push(((set.into(), name.into()), None));
            self.counters.len() - 1
        })
    }
}

/// See [`Device::pool`].
pub(super) fn pool_id(driver: &str, pool: String) -> String {
    match driver {
        GPU_DRIVER => pool,
        _ => format!("{driver}/{pool}"),
    }
}

/// The last number of a name such as `gpu-0-mig-1g10gb-19-0`.
fn start(name: &str) -> Option<u8> {
    let (rest, start) = name.split_once("-mig-")?.1.rsplit_once('-')?;
    let (profile, _id) = rest.rsplit_once('-')?;
    start.parse().ok().filter(|_| profile.contains("gb"))
}

fn capacity((name, amount): (&String, &Amount)) -> Capacity {
    let (total, policy) = (amount.value.units(), &amount.request_policy);
    let range = policy.valid_range.as_ref();
    Capacity {
        name: name.clone(),
        total,
        default: policy.default.map_or(total, Quantity::units),
        least: range.map_or(0, |range| range.min.units()),
        most: range
            .and_then(|range| range.max)
            .map_or(total, |max| max.units().min(total)),
        step: range.map_or(1, |range| range.step.units().max(1)),
        values: policy.valid_values.iter().map(|v| v.units()).collect(),
    }
}

/// The name of an attribute or a capacity may have its driver's name before it.
pub(super) fn unqualified(name: &str) -> &str {
    let rest = name.strip_prefix(GPU_DRIVER);
    rest.and_then(|rest| rest.strip_prefix('/')).unwrap_or(name)
}

//! The DRA devices of one node, and the physical cards behind them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Allocated, Attributes, GpuType, ResourceSlice, Taint,
    slice::{CounterName, unqualified},
};

const BILLION: u128 = 1_000_000_000;

/// All that DRA drivers publish for one node.
///
/// With dynamic MIG every possible instance is a device, so count `cards`, never `devices`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeDevices {
    /// A name for each physical card, such as `gpu-0`, in the order of their numbers.
    pub cards: Vec<String>,
    /// In the order of their cards, then of their names. Those that are no GPUs come last.
    pub devices: Vec<Device>,
    /// How much there is of each counter that devices share.
    pub counters: Vec<u64>,
    /// Whether some pool lacks a slice, so that its devices are left out.
    pub is_incomplete: bool,
}

/// Something that a claim can be given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// Its pool, which for another driver than NVIDIA's for GPUs is `DRIVER/POOL`.
    pub pool: String,
    /// Its name in that pool.
    pub name: String,
    /// Its index into [`NodeDevices::cards`], which is out of range if it is no GPU.
    pub card: usize,
    /// How much of that card it is.
    pub kind: DeviceKind,
    /// The type of its card.
    pub product: Option<GpuType>,
    /// In bytes, or 0 if the driver does not say.
    pub memory: u64,
    /// Whether several claims may hold it at once.
    pub shareable: bool,
    /// What those claims divide among them. Empty unless it is shareable.
    pub capacities: Vec<Capacity>,
    /// What it takes of [`NodeDevices::counters`] while any claim holds it: an index and an amount.
    pub consumes: Vec<(usize, u64)>,
    /// A bit for each memory slice that its counters name.
    pub memory_slices: u8,
    /// For a MIG instance that is made on demand, its first memory slice. Its name says so even
    /// where the API server drops the counters.
    pub start: Option<u8>,
    /// Whether it may serve a job's `gpus` or `share`: it is a card or a MIG instance, offered, and not tainted.
    pub usable: bool,
    /// False if it must be attached first, or takes of its node's CPU and memory.
    pub is_offered: bool,
    /// The taints that keep claims from it.
    pub taints: Vec<Taint>,
    /// What selectors and constraints read.
    pub attributes: Arc<Attributes>,
}

/// What a [`Device`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A whole card.
    Card,
    /// A MIG instance of this profile, such as `1g.10gb`.
    Mig(String),
    /// A whole card for a virtual machine, or a kind that is newer than this crate.
    Passthrough,
    /// Another driver's, such as a NIC.
    Other,
}

/// An amount that the holders of a shareable [`Device`] divide, and the steps in which they may.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Capacity {
    /// Such as `memory`.
    pub name: String,
    /// How much there is.
    pub total: u64,
    /// What a claim takes that does not ask for it.
    pub default: u64,
    pub(super) least: u64,
    pub(super) most: u64,
    pub(super) step: u64,
    /// If there are any, the only amounts allowed, in ascending order.
    pub(super) values: Vec<u64>,
}

impl Capacity {
    /// Whether it is the device's memory.
    pub fn is_memory(&self) -> bool {
        unqualified(&self.name) == "memory"
    }

    /// The least amount that one claim may take and that covers `wanted`.
    pub fn round_up(&self, wanted: u64) -> Option<u64> {
        if !self.values.is_empty() {
            return self.values.iter().copied().find(|value| *value >= wanted);
        }
        let steps = wanted.saturating_sub(self.least).div_ceil(self.step);
        let amount = steps.checked_mul(self.step)?.checked_add(self.least)?;
        (amount <= self.most).then_some(amount)
    }

    /// The largest amount that one claim may take within `wanted`, or else the least that it may.
    pub fn round_down(&self, wanted: u64) -> u64 {
        if let Some(&first) = self.values.first() {
            let mut values = self.values.iter().copied();
            return values.rfind(|value| *value <= wanted).unwrap_or(first);
        }
        self.least + wanted.min(self.most).saturating_sub(self.least) / self.step * self.step
    }
}

impl Device {
    /// Its maker, if it is a GPU. A device of AMD's or Intel's driver counts as one card.
    pub fn vendor(&self) -> Option<super::Vendor> {
        super::Vendor::of_driver(self.attributes.driver())
    }

    /// Whether it is one of NVIDIA's cards, or a part of one.
    pub fn is_gpu(&self) -> bool {
        self.kind != DeviceKind::Other
    }

    /// The name that its driver gives its pool.
    pub fn pool_name(&self) -> &str {
        match self.is_gpu() {
            true => &self.pool,
            false => &self.pool[self.attributes.driver().len() + 1..],
        }
    }

    /// Adds a taint, if it has an effect.
    pub fn taint(&mut self, taint: &Taint) {
        if taint.effect.is_hard() {
            self.taints.push(taint.clone());
            self.usable = false;
        }
    }

    /// How much of each of its capacities an allocation holds. `None` if it holds the whole device.
    pub fn amounts(&self, allocated: &Allocated) -> Option<Vec<u64>> {
        let consumed = allocated.consumed.as_ref().filter(|_| self.shareable)?;
        let amount = |capacity: &Capacity| {
            let mut named = consumed.iter();
            let found = named.find(|(name, _)| self.attributes.is_same_name(name, &capacity.name));
            found.map_or(0, |(_, amount)| *amount)
        };
        Some(self.capacities.iter().map(amount).collect())
    }

    /// The billionths of this device that an allocation holds: its largest part of any capacity.
    pub fn portion(&self, allocated: &Allocated) -> u64 {
        let Some(amounts) = self.amounts(allocated) else {
            return BILLION as u64;
        };
        let parts = self.capacities.iter().zip(amounts);
        let parts = parts.filter_map(|(capacity, amount)| {
            (u128::from(amount) * BILLION).checked_div(capacity.total.into())
        });
        parts.max().unwrap_or(0).min(BILLION) as u64
    }
}

/// What tells a card from the others of its pool. Any part may be all that a device says.
struct CardId<'a> {
    pool: &'a str,
    name: String,
    uuid: Option<&'a str>,
    bus: Option<&'a str>,
}

impl<'a> CardId<'a> {
    fn of(device: &'a Device) -> Self {
        let text = |name| device.attributes.text(name);
        let card = device.name.split("-mig-").next().unwrap_or_default();
        Self {
            pool: &device.pool,
            name: card.replace("-vfio", ""),
            uuid: match device.kind {
                DeviceKind::Mig(_) => text("parentUUID"),
                DeviceKind::Card => text("uuid"),
                // The driver makes up the UUID of a card for virtual machines.
                _ => None,
            },
            bus: text("resource.kubernetes.io/pciBusID"),
        }
    }

    fn is(&self, other: &Self) -> bool {
        match self.uuid.zip(other.uuid).or(self.bus.zip(other.bus)) {
            Some((one, other)) => one == other,
            None => (self.pool, &self.name) == (other.pool, &other.name),
        }
    }
}

impl NodeDevices {
    /// Reads the slices of one node. `None` if they say nothing.
    ///
    /// Only the newest generation of a pool counts, and only once all of its slices are there.
    pub fn of<'a>(slices: impl IntoIterator<Item = &'a ResourceSlice>) -> Option<Self> {
        let mut pools = BTreeMap::<&str, Vec<&ResourceSlice>>::new();
        for slice in slices.into_iter().filter(|slice| slice.node.is_some()) {
            pools.entry(&slice.pool).or_default().push(slice);
        }
        let mut all = Self::default();
        let mut found = Vec::new();
        for mut slices in pools.into_values() {
            let newest = slices.iter().map(|slice| slice.generation).max();
            slices.retain(|slice| Some(slice.generation) == newest);
            slices.sort_by_key(|slice| &slice.name);
            if slices.len() as i64 >= slices[0].slices_in_pool {
                all.add_pool(&slices, &mut found);
            } else {
                all.is_incomplete = true;
            }
        }
        // A shorter name has the lower number. A driver that repeats a name offers it once.
        found.sort_by_cached_key(|(d, id)| {
            (id.pool, id.name.len(), id.name.clone(), d.name.clone())
        });
        found.dedup_by(|(a, _), (b, _)| (&a.pool, &a.name) == (&b.pool, &b.name));
        let mut cards: Vec<CardId> = Vec::new();
        for (mut device, id) in found {
            if device.is_gpu() {
                device.card = cards.iter().position(|c| c.is(&id)).unwrap_or(cards.len());
            }
            cards.extend((device.card == cards.len()).then_some(id));
            all.devices.push(device);
        }
        all.devices.sort_by_key(|device| device.card);
        all.cards = cards.into_iter().map(|card| card.name).collect();
        (all != Self::default()).then_some(all)
    }

    fn add_pool<'a>(
        &mut self,
        slices: &[&'a ResourceSlice],
        found: &mut Vec<(Device, CardId<'a>)>,
    ) {
        let mut indexes = BTreeMap::<&CounterName, usize>::new();
        for slice in slices {
            // One that no slice defines stays at nothing, so that its consumers are never free.
            let mut index_of = Vec::new();
            for (name, total) in &slice.counters {
                let at = *indexes.entry(name).or_insert_with(|| {
                    self.counters.push(0);
                    self.counters.len() - 1
                });
                self.counters[at] = total.unwrap_or(self.counters[at]);
                index_of.push(at);
            }
            for published in &slice.devices {
                let mut device = published.clone();
                for (counter, _) in &mut device.consumes {
                    *counter = index_of[*counter];
                }
                found.push((device, CardId::of(published)));
            }
        }
    }

    /// The index of a device.
    pub fn find(&self, pool: &str, name: &str) -> Option<usize> {
        let mut devices = self.devices.iter();
        devices.position(|device| device.name == name && device.pool == pool)
    }
}

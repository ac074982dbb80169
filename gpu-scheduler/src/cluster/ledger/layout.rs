//! Which DRA devices of a node can be allocated together, and which one to give out next.

use std::sync::Arc;

use gpu_sharing::mig::{Geometry, Occupancy, Profile};
use gpu_types::cluster::{Capacity, Device, DeviceKind, NodeDevices};

use crate::model::BILLION;

/// A node's devices, each with its place on its card.
#[derive(Clone, Default)]
pub struct Layout {
    pub published: Arc<NodeDevices>,
    /// By device.
    pub shapes: Vec<Shape>,
}

/// The part of its card that a device covers. Shared counters say the same, but an API server without
/// their feature gate drops them and keeps the devices. So overlaps are judged by this as well.
#[derive(Clone)]
pub struct Shape {
    /// Empty for an instance that exists already, and so overlaps no other.
    place: Occupancy,
    geometry: Geometry,
    pub billionths: u64,
}

/// What is allocated of a [`Layout`]. It may be more than there is: others allocate what they like.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    counters: Vec<u64>,
    cards: Vec<CardUse>,
    /// The allocated devices, each with the sum of its shares unless it is allocated whole.
    devices: Vec<(usize, Option<Vec<u64>>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct CardUse {
    place: Occupancy,
    in_use: bool,
    /// Whether it is in use as a card, shared or not.
    undivided: bool,
}

/// An amount of each of a shareable device's capacities. `None` is the whole device.
pub type Amounts<'a> = Option<&'a [u64]>;

impl Layout {
    pub fn new(published: Arc<NodeDevices>) -> Self {
        let devices = &published.devices;
        let shape = |device: &Device| {
            let is_card = |it: &&Device| it.card == device.card && it.kind == DeviceKind::Card;
            Shape::of(device, devices.iter().find(is_card))
        };
        let shapes = devices.iter().map(shape).collect();
        Self { published, shapes }
    }

    pub fn idle(&self) -> Usage {
        Usage {
            counters: vec![0; self.published.counters.len()],
            cards: vec![CardUse::default(); self.published.cards.len()],
            devices: Vec::new(),
        }
    }

    /// How many more allocations of `amounts` a device takes.
    pub fn room(&self, usage: &Usage, at: usize, amounts: Amounts) -> u64 {
        let device = &self.published.devices[at];
        let used = match (usage.of(at), amounts) {
            (None, _) if !self.is_clear(usage, at) => return 0,
            (None, None) => return 1,
            (None, Some(_)) => &[][..],
            (Some(Some(used)), Some(_)) => used,
            (Some(_), _) => return 0,
        };
        let each = device.capacities.iter().zip(amounts.unwrap_or_default());
        let counts = each.enumerate().filter_map(|(at, (capacity, amount))| {
            let free = capacity.total.saturating_sub(*used.get(at).unwrap_or(&0));
            free.checked_div(*amount)
        });
        counts.min().unwrap_or(u32::MAX.into())
    }

    /// Whether no other device is in the way of one that is not allocated.
    fn is_clear(&self, usage: &Usage, at: usize) -> bool {
        let device = &self.published.devices[at];
        let card = usage.cards.get(device.card).copied().unwrap_or_default();
        let has_place = match device.kind {
            DeviceKind::Mig(_) => {
                !card.undivided && card.place.with(self.shapes[at].place).is_some()
            }
            _ => !card.in_use,
        };
        has_place
            && device.consumes.iter().all(|&(counter, amount)| {
                usage.counters[counter].saturating_add(amount) <= self.published.counters[counter]
            })
    }

    /// Whether anything is allocated of a device's card.
    pub fn is_card_in_use(&self, usage: &Usage, at: usize) -> bool {
        let card = usage.cards.get(self.published.devices[at].card);
        card.is_some_and(|it| it.in_use)
    }

    /// Adds an allocation, whether or not there is room.
    pub fn allocate(&self, usage: &mut Usage, at: usize, amounts: Amounts) {
        if let Some((_, sum)) = usage.devices.iter_mut().find(|(device, _)| *device == at) {
            *sum = sum.take().zip(amounts).map(|(sum, amounts)| {
                let both = sum.iter().zip(amounts);
                both.map(|(sum, more)| sum.saturating_add(*more)).collect()
            });
            return;
        }
        usage.devices.push((at, amounts.map(Vec::from)));
        let (device, place) = (&self.published.devices[at], self.shapes[at].place);
        for &(counter, amount) in &device.consumes {
            usage.counters[counter] = usage.counters[counter].saturating_add(amount);
        }
        let Some(card) = usage.cards.get_mut(device.card) else {
            return;
        };
        card.in_use = true;
        card.undivided |= !matches!(device.kind, DeviceKind::Mig(_));
        card.place.slices |= place.slices;
        card.place.media |= place.media;
    }

    /// How many allocations of `amounts` these like devices take together.
    pub fn count(&self, usage: &Usage, devices: &[usize], amounts: Amounts) -> u64 {
        let mut usage = usage.clone();
        let each = devices.iter().map(|&at| {
            let room = self.room(&usage, at, amounts);
            if room > 0 {
                self.allocate(&mut usage, at, amounts);
            }
            room
        });
        each.fold(0, u64::saturating_add)
    }

    /// The one of these like devices that leaves the most for later: on a card that is in use if
    /// possible, a MIG instance where it keeps the most layouts open, a share where it fits tightest.
    pub fn choose(&self, usage: &Usage, devices: &[usize], amounts: Amounts) -> Option<usize> {
        let ranked = devices.iter().filter_map(|&at| {
            (self.room(usage, at, amounts) > 0).then_some(())?;
            let used = usage.of(at).map_or(0, |sum| self.billionths(at, sum));
            let card = usage.cards[self.published.devices[at].card];
            let shape = &self.shapes[at];
            let choices = |place| shape.geometry.choices(place);
            let after = card.place.with(shape.place).map_or(0, choices);
            let loss = choices(card.place).saturating_sub(after);
            Some((!card.in_use, loss, BILLION - used, at))
        });
        ranked.min().map(|(.., at)| at)
    }

    /// How much of a card an allocation is. Of a share, its largest part of any capacity counts.
    pub fn billionths(&self, at: usize, amounts: Amounts) -> u64 {
        let (whole, device) = (self.shapes[at].billionths, &self.published.devices[at]);
        amounts.map_or(whole, |it| largest_part(whole, it, &device.capacities))
    }

    /// How much of all cards could still be given out, the largest devices first.
    pub fn free(&self, usage: &Usage) -> u64 {
        let mut devices =
            Vec::from_iter((0..self.shapes.len()).filter(|at| self.published.devices[*at].usable));
        devices.sort_by_key(|at| std::cmp::Reverse(self.shapes[*at].billionths));
        let mut full = usage.clone();
        for at in devices {
            if full.of(at).is_some() || self.is_clear(&full, at) {
                self.allocate(&mut full, at, None);
            }
        }
        self.allocated(&full) - self.allocated(usage)
    }

    /// How much of all cards is allocated.
    pub fn allocated(&self, usage: &Usage) -> u64 {
        let each = |(at, sum): &(usize, Option<Vec<u64>>)| self.billionths(*at, sum.as_deref());
        usage.devices.iter().map(each).sum()
    }
}

/// `whole` times the largest of the ratios of `amounts` to `capacities`, and no more than `whole`.
pub fn largest_part(whole: u64, amounts: &[u64], capacities: &[Capacity]) -> u64 {
    let totals = capacities.iter().map(|capacity| capacity.total);
    let parts = amounts.iter().zip(totals).filter_map(|(amount, total)| {
        (u128::from(whole) * u128::from(total.min(*amount))).checked_div(total.into())
    });
    parts.max().unwrap_or(0) as u64
}

impl Usage {
    /// What is allocated of a device, if anything.
    pub fn of(&self, at: usize) -> Option<Amounts<'_>> {
        let found = self.devices.iter().find(|(device, _)| *device == at);
        found.map(|(_, sum)| sum.as_deref())
    }
}

impl Shape {
    /// `card` is the device that stands for its whole card, if one is published.
    fn of(device: &Device, card: Option<&Device>) -> Self {
        let mut shape = Self {
            place: Occupancy::default(),
            geometry: Geometry::Eight,
            billionths: if device.vendor().is_some() {
                BILLION
            } else {
                0
            },
        };
        let DeviceKind::Mig(name) = &device.kind else {
            return shape;
        };
        let profile = name.parse::<Profile>().ok();
        let memory_mib = card.map(|card| card.memory >> 20).filter(|mib| *mib > 0);
        let part = profile.map(|it| it.part_of_card(device.product.as_ref(), memory_mib));
        let (own, all) = part.unwrap_or((8, 8));
        let counted = |device: &Device| Some(device.memory_slices.count_ones()).filter(|n| *n > 0);
        let own = counted(device).unwrap_or(own.into());
        let all = card.and_then(counted).unwrap_or(all.into()).max(own);

        let inner = profile.map_or(1, |profile| profile.per_gpu_instance());
        shape.billionths = BILLION * u64::from(own) / u64::from(all) / u64::from(inner);
        if all == 4 {
            shape.geometry = Geometry::Four;
        }
        shape.place.slices = match (device.memory_slices, device.start) {
            (0, Some(start)) => (((1u32 << own) - 1) << start.min(8)) as u8,
            (slices, _) => slices,
        };
        shape.place.media = shape.place.slices != 0 && name.contains("+me");
        shape
    }
}

//! The nodes that gangs wait for while others end by themselves: one reservation for each pool of nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::nominee::Nominee;
use crate::{
    Map,
    cluster::{HostId, Need},
};

/// The number of a reservation, for as long as it lasts.
pub type Slot = u32;

/// A set of reservations.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Slots(u64);

impl Slots {
    pub const NONE: Self = Self(0);

    pub fn has(self, slot: Slot) -> bool {
        self.0 >> slot & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn iter(self) -> impl Iterator<Item = Slot> + Clone {
        let rests = std::iter::successors(Some(self.0), |it| Some(it & it.wrapping_sub(1)));
        rests.take_while(|it| *it != 0).map(u64::trailing_zeros)
    }

    pub fn only(self, mut keep: impl FnMut(Slot) -> bool) -> Self {
        Self(self.iter().filter(|it| keep(*it)).map(|it| 1 << it).sum())
    }
}

/// The nodes that a gang waits for. Others may use them meanwhile if that does not delay it.
pub struct Reservation {
    pub nominee: Nominee,
    /// `None` while the nodes drain.
    pub start: Option<Duration>,
    /// By host, whether the gang could run there. No gang that yields to it reserves such a host.
    pub pool: Vec<bool>,
    /// By host, the part of its free room that the gang will need. Worked out when first wanted.
    pub fences: BTreeMap<HostId, Option<Need>>,
    /// The queues of its path that will be beyond their guarantee when it starts, as bits by depth.
    pub borrowing: u64,
    /// Its hosts that have changed since the gang was last found to fit them.
    pub unchecked: BTreeSet<HostId>,
    /// Whether an earlier start may have become possible, and when to look for one at the earliest.
    pub may_improve: bool,
    pub improve_from: Duration,
}

/// No two reservations share a host.
#[derive(Default)]
pub struct Reservations {
    by_slot: BTreeMap<Slot, Reservation>,
    by_host: Map<HostId, Slot>,
    all: Slots,
    /// Whether anything has changed, so that quota may refuse one or an earlier start be possible.
    pub changed: bool,
    /// How many hosts have a node and are in no pool, if that is known.
    pub unpooled: Option<usize>,
}

impl std::ops::Index<Slot> for Reservations {
    type Output = Reservation;

    fn index(&self, slot: Slot) -> &Reservation {
        &self.by_slot[&slot]
    }
}

impl Reservations {
    pub fn all(&self) -> Slots {
        self.all
    }

    pub fn is_full(&self) -> bool {
        self.all.0 == u64::MAX
    }

    pub fn get(&self, slot: Slot) -> Option<&Reservation> {
        self.by_slot.get(&slot)
    }

    /// A reservation, to change anything but its hosts.
    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut Reservation> {
        self.by_slot.get_mut(&slot)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Reservation> + Clone {
        self.by_slot.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Reservation> {
        self.by_slot.values_mut()
    }

    /// Those of `slots` that still exist.
    pub fn among(&self, slots: Slots) -> impl Iterator<Item = (Slot, &Reservation)> + Clone {
        slots
            .iter()
            .filter_map(|slot| Some((slot, self.get(slot)?)))
    }

    pub fn of_gang(&self, id: &str) -> Option<Slot> {
        let mut all = self.by_slot.iter();
        Some(*all.find(|(_, it)| *it.nominee.id == *id)?.0)
    }

    pub fn on_host(&self, host: HostId) -> Option<Slot> {
        self.by_host.get(&host).copied()
    }

    /// There must be a free slot, and none of its hosts may be reserved.
    pub fn insert(&mut self, reservation: Reservation) -> Slot {
        let slot = self.all.0.trailing_ones();
        let hosts = reservation.nominee.site.distinct_hosts();
        self.by_host.extend(hosts.map(|host| (host, slot)));
        self.by_slot.insert(slot, reservation);
        (self.all.0, self.unpooled) = (self.all.0 | 1 << slot, None);
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> Option<Reservation> {
        let reservation = self.by_slot.remove(&slot)?;
        for host in reservation.nominee.site.distinct_hosts() {
            self.by_host.remove(&host);
        }
        (self.all.0, self.unpooled) = (self.all.0 & !(1 << slot), None);
        Some(reservation)
    }

    /// To be called when what is on these hosts, or when it ends, has changed.
    pub fn hosts_changed(&mut self, hosts: impl IntoIterator<Item = HostId>) {
        if self.all.is_empty() {
            return;
        }
        self.changed = true;
        for host in hosts {
            if let Some(reservation) = self.on_host(host).and_then(|slot| self.get_mut(slot)) {
                reservation.fences.remove(&host);
                reservation.unchecked.insert(host);
            }
        }
    }

    pub(super) fn check_invariants(&self) -> Result<(), String> {
        let hosts = self.by_slot.iter().flat_map(|(slot, it)| {
            let hosts = it.nominee.site.distinct_hosts();
            hosts.map(|host| (host, *slot))
        });
        let hosts = Vec::from_iter(hosts);
        let is_indexed = hosts.len() == self.by_host.len()
            && (hosts.iter()).all(|(host, slot)| self.on_host(*host) == Some(*slot))
            && self.all.iter().eq(self.by_slot.keys().copied());
        ensure!(is_indexed, "the reservations overlap, or are misindexed");
        Ok(())
    }
}

//! The account of one node: what it has, and what is taken.

use std::sync::Arc;

use gpu_types::cluster::{HostPort, Node};
use smallvec::SmallVec;

use super::{
    Catalog, Mount, Need, ProductId, ResourceId, devices::Devices, pools::Pools, supply::Supply,
};
use crate::{
    Cards,
    model::{CARD, CardList},
};

/// A node's cards beyond this many are not used.
const MAX_CARDS: u64 = 4096;

/// The amounts that every search reads, kept apart from [`Host`] to stay in the CPU's cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Room {
    pub cpu: u64,
    pub memory: u64,
    pub pods: u32,
    pub product: ProductId,
    /// Cards that are wholly free.
    pub cards: u16,
    /// The most thousandths that are free on one partly used card.
    pub largest_part: u16,
    pub divisible: bool,
    /// Whether it offers GPUs, but none whole.
    pub only_shared: bool,
}

/// A card that is partly used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub card: u16,
    pub free: u16,
}

/// Usage can exceed the total: allocatable may shrink, and others bind what they like. The sum is
/// wide enough never to overflow.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub total: u64,
    used: u128,
}

impl Account {
    pub fn free(self) -> u64 {
        u128::from(self.total).saturating_sub(self.used) as u64
    }

    pub(super) fn book(&mut self, amount: u64, sign: i128) {
        self.used = self.used.wrapping_add_signed(sign * i128::from(amount));
    }
}

/// Exists while the node does, or while anything occupies it.
#[derive(Default)]
pub struct Host {
    pub name: Arc<str>,
    pub node: Option<Box<Node>>,
    /// The room when nothing runs.
    pub capacity: Room,
    pub supply: Supply,
    /// `None` unless DRA has ever concerned it.
    pub devices: Option<Box<Devices>>,
    /// Whether it has both a device plugin and ResourceSlices.
    pub(super) publishes_twice: bool,
    /// The resource of a device plugin's whole cards.
    card_resource: Option<ResourceId>,
    cpu: Account,
    memory: Account,
    pub occupants: u32,
    /// A partly used card counts here as one used unit of its resource.
    others: SmallVec<[(ResourceId, Account); 2]>,
    /// A bit for each card index that is given out, whole or in part.
    taken: SmallVec<[u64; 1]>,
    pub parts: Vec<Part>,
    pub ports: Vec<HostPort>,
    pub mounts: Vec<Mount>,
}

impl Host {
    pub(super) fn set_node(&mut self, node: Option<&Node>, pools: &Pools, catalog: &mut Catalog) {
        std::mem::take(&mut self.supply).withdraw(catalog);
        self.node = node.cloned().map(Box::new);
        self.others.iter_mut().for_each(|(_, a)| a.total = 0);
        (self.capacity, self.card_resource) = Default::default();
        if let Some(node) = node {
            for (name, total) in node.allocatable.others() {
                self.account(catalog.resource(name)).total = total;
            }
            self.restock(node, pools, catalog);
            let (product, claimable) = (self.supply.whole, self.claimable_cards(false));
            let plugin = catalog.product(product).filter(|_| !self.by_claims());
            self.card_resource = plugin.map(|product| product.resource);
            let cards = self.card_resource.map(|id| self.account(id));
            let cards = cards.map_or(claimable, |cards| {
                cards.total = cards.total.min(MAX_CARDS);
                cards.total as u16
            });
            self.capacity = Room {
                cpu: node.allocatable.cpu_millis,
                memory: node.allocatable.memory,
                pods: node.max_pods.unwrap_or(u64::MAX).min(u32::MAX.into()) as u32,
                product,
                cards,
                largest_part: 0,
                divisible: node.divisible,
                only_shared: cards == 0 && !self.supply.pieces.is_empty(),
            };
        }
        (self.cpu.total, self.memory.total) = (self.capacity.cpu, self.capacity.memory);
    }

    pub(super) fn room(&self) -> Room {
        let cards = self.card_resource.map(|id| self.other(id));
        let cards = cards.unwrap_or_default();
        // When a card has been lost, nothing says which, so no partly used one is trusted.
        let trusted = cards.used <= cards.total.into();
        let parts = self.parts.iter().filter(|_| trusted);
        Room {
            cpu: self.cpu.free(),
            memory: self.memory.free(),
            pods: self.capacity.pods.saturating_sub(self.occupants),
            cards: match self.by_claims() {
                true => self.claimable_cards(true),
                false => cards.free() as u16,
            },
            largest_part: parts.map(|part| part.free).max().unwrap_or(0),
            ..self.capacity
        }
    }

    pub fn other(&self, resource: ResourceId) -> Account {
        let found = self.position(resource).map(|at| self.others[at].1);
        found.unwrap_or_default()
    }

    /// Like nodes list their resources in the order in which the catalog has numbered them.
    #[inline]
    fn position(&self, resource: ResourceId) -> Option<usize> {
        match self.others.get(resource as usize) {
            Some((id, _)) if *id == resource => Some(resource as usize),
            _ => self.others.iter().position(|(id, _)| *id == resource),
        }
    }

    pub(super) fn resources_in_use(&self) -> impl Iterator<Item = ResourceId> {
        let used = self.others.iter().filter(|(_, account)| account.used > 0);
        used.map(|(id, _)| *id)
    }

    /// The fullest partly used card that has room for `cards`, if they are part of a card.
    pub fn tightest_part(&self, cards: Cards) -> Option<u16> {
        let Cards::Thousandths(amount) = cards else {
            return None;
        };
        let parts = self.parts.iter().filter(|part| part.free >= amount);
        parts.min_by_key(|part| part.free).map(|part| part.card)
    }

    pub(super) fn account(&mut self, resource: ResourceId) -> &mut Account {
        let known = self.position(resource);
        let at = known.unwrap_or_else(|| {
            self.others.push((resource, Account::default()));
            self.others.len() - 1
        });
        &mut self.others[at].1
    }

    /// Takes `need`. A part of a card comes from the partly used card `shared`, or from a new one.
    pub(super) fn take(&mut self, need: &Need, shared: Option<u16>) -> CardList {
        if let Some(portion) = need.uncounted() {
            let held = self.choose(portion);
            self.retake(need, &held);
            return held;
        }
        self.arrive(need);
        match need.cards {
            Cards::Whole(count) => self.open(need.card_resource, count),
            Cards::Thousandths(amount) => {
                // Only a task's card is chosen by the packing policy.
                let shared = match need.portion {
                    Some(_) => self.tightest_part(need.cards),
                    None => shared,
                };
                let at = self.parts.iter().position(|p| Some(p.card) == shared);
                let at = at.unwrap_or_else(|| {
                    let card = self.open(need.card_resource, 1)[0];
                    self.parts.push(Part { card, free: CARD });
                    self.parts.len() - 1
                });
                self.parts[at].free -= amount;
                CardList::from_slice(&[self.parts[at].card])
            }
        }
    }

    pub(super) fn retake(&mut self, need: &Need, cards: &[u16]) {
        self.arrive(need);
        if let Some(portion) = need.uncounted() {
            return self.book_portion(need, portion, cards, 1);
        }
        if let (Cards::Thousandths(amount), &[card]) = (need.cards, cards) {
            if let Some(part) = self.parts.iter_mut().find(|part| part.card == card) {
                part.free -= amount;
                return;
            }
            let free = CARD - amount;
            self.parts.push(Part { card, free });
        }
        if !cards.is_empty() {
            let count = cards.len() as u64;
            self.account(need.card_resource).book(count, 1);
        }
        for card in cards {
            self.taken[usize::from(card / 64)] |= 1 << (card % 64);
        }
    }

    fn arrive(&mut self, need: &Need) {
        self.book(need, 1);
        if let Some(ties) = &need.ties {
            self.ports.extend_from_slice(&ties.ports);
            self.mounts.extend_from_slice(&ties.mounts);
            if !ties.device_claims.is_empty() {
                let in_use = self.devices.get_or_insert_default().claims_in_use();
                in_use.extend_from_slice(&ties.device_claims);
            }
        }
    }

    /// Undoes the [`take`](Self::take) that returned `cards`.
    pub(super) fn give_back(&mut self, need: &Need, cards: &[u16]) {
        self.book(need, -1);
        if let Some(ties) = &need.ties {
            remove_each(&mut self.ports, &ties.ports);
            remove_each(&mut self.mounts, &ties.mounts);
            if let Some(devices) = &mut self.devices {
                remove_each(devices.claims_in_use(), &ties.device_claims);
            }
        }
        if let Some(portion) = need.uncounted() {
            return self.book_portion(need, portion, cards, -1);
        }
        if let Cards::Thousandths(amount) = need.cards
            && let Some(at) = self.parts.iter().position(|part| cards == [part.card])
        {
            self.parts[at].free += amount;
            if self.parts[at].free < CARD {
                return;
            }
            self.parts.remove(at);
        }
        if !cards.is_empty() {
            let count = cards.len() as u64;
            self.account(need.card_resource).book(count, -1);
        }
        for card in cards {
            self.taken[usize::from(card / 64)] &= !(1 << (card % 64));
        }
    }

    fn book(&mut self, need: &Need, sign: i128) {
        self.occupants = self.occupants.wrapping_add_signed(sign as i32);
        self.cpu.book(need.cpu, sign);
        self.memory.book(need.memory, sign);
        for &(resource, amount) in &need.others {
            self.account(resource).book(amount, sign);
        }
    }

    /// Gives out the lowest free card indexes.
    fn open(&mut self, resource: ResourceId, count: u32) -> CardList {
        let mut cards = CardList::new();
        if count > 0 {
            self.account(resource).book(count.into(), 1);
        }
        let mut at = 0;
        while cards.len() < count as usize {
            if at == self.taken.len() {
                self.taken.push(0);
            }
            match self.taken[at].trailing_ones() {
                64 => at += 1,
                bit => {
                    self.taken[at] |= 1 << bit;
                    cards.push(at as u16 * 64 + bit as u16);
                }
            }
        }
        cards
    }
}

fn remove_each<T: PartialEq>(list: &mut Vec<T>, items: &[T]) {
    for item in items {
        if let Some(at) = list.iter().position(|other| other == item) {
            list.swap_remove(at);
        }
    }
}

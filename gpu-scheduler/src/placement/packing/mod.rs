//! Chooses the node and card for a lone worker: the one that least raises the expected waste.
//!
//! Only a bounded sample of hosts is scored, but a worker that fits anywhere is placed.

mod mix;
mod shelves;
mod waste;

use mix::Mix;
use shelves::{Shelf, Shelves};
use waste::{Parts, Waste};

use crate::{
    Cards,
    cluster::{Cluster, HostId, NO_CARDS, Need, ProductId},
    model::{CARD, Demand},
    placement::fit::{Choice, Filters},
};

/// How many rows of a shelf a GPU worker samples. A worker without GPUs may sample all.
const ROWS_SAMPLED: usize = 4;

/// How many hosts of a row are sampled, each from another class of CPU.
const HOSTS_SAMPLED: usize = 3;

/// How many hosts of a cell may refuse before the first pass moves on.
const PATIENCE: usize = 16;

#[derive(Clone, Copy)]
pub struct Spot {
    pub host: HostId,
    /// The partly used card to share, if the worker takes part of a card and opens no new one.
    pub shared: Option<u16>,
}

#[derive(Default)]
pub struct Packer {
    mix: Mix,
    waste: Waste,
    shelves: Shelves,
}

/// One pass over the shelves.
struct Pass<'a, 'c> {
    waste: &'a Waste,
    cluster: &'a Cluster,
    filters: &'a Filters,
    patience: usize,
    /// Whether it left some host unasked for lack of patience.
    gave_up: bool,
    /// Among equal costs, the host with the fewest free cards wins.
    best: Option<((i64, u16), &'c Choice, Spot)>,
}

impl Packer {
    pub fn observe(&mut self, demand: &Demand) {
        self.mix.observe(demand);
    }

    /// Must be called before costs are asked for.
    pub fn learn(&mut self, ledger: &crate::cluster::Ledger) {
        if self.mix.lesson_is_due() || !self.waste.knows_products(ledger) {
            self.waste = Waste::learn(&self.mix, ledger);
        }
    }

    pub fn choose<'c>(
        &mut self,
        tier: &'c [Choice],
        cluster: &Cluster,
        filters: &Filters,
    ) -> Option<(&'c Choice, Spot)> {
        self.shelves.catch_up(&cluster.ledger);
        for patience in [PATIENCE, usize::MAX] {
            let mut pass = Pass {
                waste: &self.waste,
                cluster,
                filters,
                patience,
                gave_up: false,
                best: None,
            };
            for choice in tier {
                let all = 0..self.shelves.shelves.len() as ProductId;
                for product in choice[0].product.map_or(all, |only| only..only + 1) {
                    pass.sample(choice, product, &self.shelves.shelves[product as usize]);
                    if choice[0].need.cards == Cards::NONE && pass.is_harmless() {
                        break;
                    }
                }
            }
            if pass.best.is_some() || !pass.gave_up {
                return pass.best.map(|(_, choice, spot)| (choice, spot));
            }
        }
        None
    }

    /// What one worker adds to the expected waste of a host that it fits.
    pub fn cost(&self, need: &Need, host: HostId, cluster: &Cluster) -> i64 {
        let shared = cluster.ledger.host(host).tightest_part(need.cards);
        cost(&self.waste, need, Spot { host, shared }, cluster)
    }
}

impl<'c> Pass<'_, 'c> {
    fn sample(&mut self, choice: &'c Choice, product: ProductId, shelf: &Shelf) {
        let need = &choice[0].need;
        let (cards, rows) = match need.cards {
            Cards::NONE => (0, usize::MAX),
            Cards::Whole(cards) => (cards, ROWS_SAMPLED),
            Cards::Thousandths(part) => {
                self.sample_shared(choice, product, shelf, part);
                (1, ROWS_SAMPLED)
            }
        };
        let mut rows_left = rows;
        for row in shelf.rows(cards) {
            let mut sampled = 0;
            // Spare CPU keeps cards usable. Where there are no cards, it is better kept in one piece.
            for cell in row.cells(need.cpu, product == NO_CARDS) {
                // The host that changed last is likeliest to be in the CPU's cache.
                let hosts = cell.iter().rev().copied();
                if let Some(host) = self.first_accepting(choice, hosts, |h| *h) {
                    self.offer(choice, Spot { host, shared: None });
                    if need.cards == Cards::NONE && self.is_harmless() {
                        return;
                    }
                    sampled += 1;
                    if sampled == HOSTS_SAMPLED {
                        break;
                    }
                }
            }
            rows_left -= usize::from(sampled > 0);
            if rows_left == 0 {
                break;
            }
        }
    }

    /// Offers the partly used card whose remainder suits best, on the host with the most CPU.
    fn sample_shared(&mut self, choice: &'c Choice, product: ProductId, shelf: &Shelf, part: u16) {
        let mut best = None;
        for (&free, cards) in shelf.shared.range(part..) {
            let cost = self.waste.of_sharing(product, free, part);
            if best.is_none_or(|(least, _)| cost < least) {
                let cards = cards.range((choice[0].need.cpu, 0, 0)..).rev();
                let card = self.first_accepting(choice, cards, |(_, host, _)| *host);
                best = card.map(|card| (cost, *card)).or(best);
            }
        }
        if let Some((_, (_, host, card))) = best {
            let shared = Some(card);
            self.offer(choice, Spot { host, shared });
        }
    }

    fn first_accepting<T>(
        &mut self,
        choice: &Choice,
        candidates: impl Iterator<Item = T>,
        host: impl Fn(&T) -> HostId,
    ) -> Option<T> {
        let filter = self.filters.get(choice[0].filter);
        for (asked, candidate) in candidates.enumerate() {
            if asked == self.patience {
                self.gave_up = true;
                break;
            }
            // Hosts that a filter rules out stay free, and so collect where the sample begins.
            let host = host(&candidate);
            if filter.verdict(host).is_ok() && choice[0].accepts(host, self.cluster, self.filters) {
                return Some(candidate);
            }
        }
        None
    }

    /// Whether the best spot wastes nothing and has no free cards. A worker without GPUs cannot do
    /// better: taking CPU and memory never lowers the waste.
    fn is_harmless(&self) -> bool {
        self.best.is_some_and(|(rank, ..)| rank == (0, 0))
    }

    fn offer(&mut self, choice: &'c Choice, spot: Spot) {
        let cost = cost(self.waste, &choice[0].need, spot, self.cluster);
        let rank = (cost, self.cluster.ledger.room(spot.host).cards);
        if self.best.is_none_or(|(least, ..)| rank < least) {
            self.best = Some((rank, choice, spot));
        }
    }
}

#[inline]
fn cost(waste: &Waste, need: &Need, spot: Spot, cluster: &Cluster) -> i64 {
    let mut room = *cluster.ledger.room(spot.host);
    let mut parts = Parts::default();
    let mut shared = None;
    if room.largest_part > 0 {
        for part in &cluster.ledger.host(spot.host).parts {
            waste.count(&mut parts, room.product, part.free, 1);
            shared = shared.or((spot.shared == Some(part.card)).then_some(part.free));
        }
    }
    let before = waste.of(&room, parts);
    room.cpu -= need.cpu;
    room.memory -= need.memory;
    match need.cards {
        Cards::Whole(cards) => room.cards -= cards as u16,
        Cards::Thousandths(part) => {
            match shared {
                Some(free) => waste.count(&mut parts, room.product, free, -1),
                None => room.cards -= 1,
            }
            waste.count(&mut parts, room.product, shared.unwrap_or(CARD) - part, 1);
        }
    }
    waste.of(&room, parts) - before
}

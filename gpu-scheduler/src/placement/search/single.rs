//! Chooses the node and the card for a lone worker: those with the lowest cost.
//!
//! Only a bounded sample of hosts is scored, but a worker that fits anywhere is placed.

use super::buckets::{Buckets, Grid};
use crate::{
    cluster::{Cluster, HostId, NO_CARDS, ProductId},
    model::Cards,
    placement::{
        filters::Filters,
        fit::Choice,
        scores::{Scores, Spot},
    },
};

/// How many rows of a grid a GPU worker samples. A worker without GPUs may sample all.
const ROWS_SAMPLED: usize = 4;

/// How many hosts of a row are sampled, each from another class of CPU.
const HOSTS_SAMPLED: usize = 3;

/// How many hosts of a cell may refuse before the first pass moves on.
const MAX_REFUSALS: usize = 16;

/// One pass over the buckets.
struct Pass<'a, 'c> {
    scores: &'a Scores,
    cluster: &'a Cluster,
    filters: &'a Filters,
    max_refusals: usize,
    /// Whether it left some host unasked because too many others had refused.
    gave_up: bool,
    /// Among equal costs, the host with the fewest free cards wins.
    best: Option<((i64, u16), &'c Choice, Spot)>,
}

pub fn choose<'c>(
    choices: &'c [Choice],
    buckets: &mut Buckets,
    scores: &Scores,
    cluster: &Cluster,
    filters: &Filters,
) -> Option<(&'c Choice, Spot)> {
    buckets.catch_up(&cluster.ledger);
    for max_refusals in [MAX_REFUSALS, usize::MAX] {
        let mut pass = Pass {
            scores,
            cluster,
            filters,
            max_refusals,
            gave_up: false,
            best: None,
        };
        for choice in choices {
            let all = 0..buckets.grids.len() as ProductId;
            for product in choice[0].product.map_or(all, |only| only..only + 1) {
                pass.sample(choice, product, &buckets.grids[product as usize]);
                if choice[0].need.cards == Cards::NONE && pass.is_unbeatable() {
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

impl<'c> Pass<'_, 'c> {
    fn sample(&mut self, choice: &'c Choice, product: ProductId, grid: &Grid) {
        let need = &choice[0].need;
        let (cards, rows) = match need.cards {
            Cards::NONE => (0, usize::MAX),
            Cards::Whole(cards) => (cards, ROWS_SAMPLED),
            Cards::Thousandths(part) => {
                self.sample_shared(choice, product, grid, part);
                (1, ROWS_SAMPLED)
            }
        };
        let mut rows_left = rows;
        for row in grid.rows(cards) {
            let mut sampled = 0;
            // Spare CPU keeps cards usable. Where there are no cards, it is better kept in one piece.
            for cell in row.cells(need.cpu, product == NO_CARDS) {
                // The host that changed last is likeliest to be in the CPU's cache.
                let hosts = cell.iter().rev().copied();
                if let Some(host) = self.first_accepting(choice, hosts, |h| *h) {
                    self.offer(choice, Spot { host, shared: None });
                    if need.cards == Cards::NONE && self.is_unbeatable() {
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
    fn sample_shared(&mut self, choice: &'c Choice, product: ProductId, grid: &Grid, part: u16) {
        let mut best = None;
        for (&free, cards) in grid.shared.range(part..) {
            let cost = self.scores.sharing_cost(product, free, part);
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
        let (fit, filters) = (&*choice[0], self.filters);
        for (asked, candidate) in candidates.enumerate() {
            if asked == self.max_refusals {
                self.gave_up = true;
                break;
            }
            // Hosts that a filter rules out stay free, and so collect where the sample begins.
            let host = host(&candidate);
            if filters.verdict(fit.rules, host).is_ok() && filters.accepts(fit, host, self.cluster)
            {
                return Some(candidate);
            }
        }
        None
    }

    /// Whether the best spot costs nothing and has no free cards. A worker without GPUs cannot do
    /// better, since no score gives it a negative cost.
    fn is_unbeatable(&self) -> bool {
        self.best.is_some_and(|(rank, ..)| rank == (0, 0))
    }

    fn offer(&mut self, choice: &'c Choice, spot: Spot) {
        let cost = self.scores.cost(&choice[0], spot, self.cluster);
        let rank = (cost, self.cluster.ledger.room(spot.host).cards);
        if self.best.is_none_or(|(least, ..)| rank < least) {
            self.best = Some((rank, choice, spot));
        }
    }
}

//! Chooses the node and the card for a lone worker: those with the lowest cost.
//!
//! Only a bounded sample of hosts is scored, but a worker that fits anywhere is placed.

use super::buckets::{Buckets, Grid};
use crate::{
    cluster::{NO_CARDS, ProductId},
    model::Cards,
    placement::{
        filters::Nodes,
        fit::{Choice, Plan},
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
    nodes: Nodes<'a>,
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
    nodes: Nodes,
) -> Option<Plan<'c>> {
    buckets.catch_up(&nodes.cluster.ledger);
    for max_refusals in [MAX_REFUSALS, usize::MAX] {
        let mut pass = Pass {
            scores,
            nodes,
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
            return pass.best.map(|(_, choice, spot)| Plan {
                choice,
                hosts: vec![spot.host],
                shared: spot.shared,
            });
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
                let spots = cell.iter().rev().map(|&host| Spot { host, shared: None });
                if let Some(spot) = self.first_accepting(choice, spots) {
                    self.offer(choice, spot);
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
                let spots = cards.map(|&(_, host, card)| Spot {
                    host,
                    shared: Some(card),
                });
                let spot = self.first_accepting(choice, spots);
                best = spot.map(|spot| (cost, spot)).or(best);
            }
        }
        if let Some((_, spot)) = best {
            self.offer(choice, spot);
        }
    }

    fn first_accepting(
        &mut self,
        choice: &Choice,
        mut spots: impl Iterator<Item = Spot>,
    ) -> Option<Spot> {
        let (fit, nodes) = (&*choice[0], self.nodes);
        // Hosts that a filter rules out stay free, and so collect where the sample begins.
        let accepts =
            |host| nodes.filters.verdict(fit.rules, host).is_ok() && nodes.accepts(fit, host);
        let mut asked = spots.by_ref().take(self.max_refusals);
        let found = asked.find(|spot| accepts(spot.host));
        self.gave_up |= found.is_none() && spots.next().is_some();
        found
    }

    /// Whether the best spot costs nothing and has no free cards. A worker without GPUs cannot do
    /// better, since no score gives it a negative cost.
    fn is_unbeatable(&self) -> bool {
        self.best.is_some_and(|(rank, ..)| rank == (0, 0))
    }

    fn offer(&mut self, choice: &'c Choice, spot: Spot) {
        let cost = self.scores.cost(&choice[0], spot, self.nodes.cluster);
        let rank = (cost, self.nodes.cluster.ledger.room(spot.host).cards);
        if self.best.is_none_or(|(least, ..)| rank < least) {
            self.best = Some((rank, choice, spot));
        }
    }
}

//! The type and the number of a worker's GPUs.

use super::filter::{Candidate, Case, Filter, times};
use crate::model::{CARD, Cards};

/// Tells apart, among the nodes that [`GpuProduct`] refuses, those that have only parts of cards.
pub struct WholeGpus;

impl Filter for WholeGpus {
    const PASSES_WITH_TIME: bool = false;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        let lacks_whole = on.room.only_shared && on.need.portion.is_none();
        if lacks_whole {
            GpuProduct::slots(on, most)
        } else {
            most
        }
    }

    fn refusal(_: &Case) -> String {
        "with only shared or partitioned GPUs".into()
    }
}

/// The node must offer the product that was chosen for the gang.
pub struct GpuProduct;

impl Filter for GpuProduct {
    const PASSES_WITH_TIME: bool = false;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        let is_offered = |product| {
            product == on.room.product
                || on.need.portion.is_some() && on.host.supply.pieces.contains(&product)
        };
        if on.fit.product.is_none_or(is_offered) {
            most
        } else {
            0
        }
    }

    fn refusal(_: &Case) -> String {
        "without whole GPUs of the gang's type".into()
    }
}

/// Thousandths of a card need a node on which the scheduler chooses the card.
pub struct Divisible;

impl Filter for Divisible {
    const PASSES_WITH_TIME: bool = false;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        match on.need.cards {
            Cards::Thousandths(_) if !on.room.divisible => 0,
            _ => most,
        }
    }

    fn refusal(_: &Case) -> String {
        "unable to divide a card".into()
    }
}

/// Enough cards, parts of cards or devices must be free.
pub struct Gpus;

impl Filter for Gpus {
    const PASSES_WITH_TIME: bool = true;

    #[inline(always)]
    fn slots(on: &Candidate, most: u64) -> u64 {
        match (on.need.cards, &on.need.portion) {
            (Cards::NONE, None) => most,
            (Cards::NONE, Some(portion)) => on.host.portions(on.need, portion, on.now),
            (Cards::Whole(cards), _) => times(cards.into(), on.room.cards.into(), most),
            (Cards::Thousandths(each), _) => parts(each, on),
        }
    }

    fn refusal(case: &Case) -> String {
        format!("short of{} GPUs", case.free())
    }

    fn limit(_: &Case) -> String {
        "limited by GPUs".into()
    }
}

/// How many parts of `each` thousandths the cards of a host take.
fn parts(each: u16, on: &Candidate) -> u64 {
    let on_free_cards = u64::from(on.room.cards) * u64::from(CARD / each);
    if on.room.largest_part < each {
        return on_free_cards;
    }
    let on_used_cards = on.host.parts.iter().map(|it| u64::from(it.free / each));
    on_free_cards + on_used_cards.sum::<u64>()
}

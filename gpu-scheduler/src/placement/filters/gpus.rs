//! The type and the number of a worker's GPUs.

use super::filter::{Candidate, Filter, times};
use crate::model::{CARD, Cards};

/// The node must offer the product that was chosen for the gang. The cause is 1 for a node that has
/// only parts of cards where whole ones are needed.
pub const PRODUCT: Filter = Filter {
    slots: |on, most| {
        let is_piece = |id| on.need.portion.is_some() && on.host.supply.pieces.contains(&id);
        let is_offered = |id| id == on.room.product || is_piece(id);
        most * u64::from(on.fit.product.is_none_or(is_offered))
    },
    cause: |on, _| u16::from(on.room.only_shared && on.need.portion.is_none()),
    words: |case| match case.cause {
        0 => "without whole GPUs of the gang's type".into(),
        _ => "with only shared or partitioned GPUs".into(),
    },
    ..Filter::PERMANENT
};

/// Thousandths of a card need a node on which the scheduler chooses the card.
pub const DIVISIBLE: Filter = Filter {
    slots: |on, most| match on.need.cards {
        Cards::Thousandths(_) if !on.room.divisible => 0,
        _ => most,
    },
    words: |_| "unable to divide a card".into(),
    ..Filter::PERMANENT
};

/// Enough cards, parts of cards or devices must be free.
pub const AMOUNT: Filter = Filter {
    slots,
    words: |case| case.either(&format!("short of{} GPUs", case.free()), "limited by GPUs"),
    ..Filter::TEMPORARY
};

#[inline(always)]
fn slots(on: &Candidate, most: u64) -> u64 {
    match (on.need.cards, &on.need.portion) {
        (Cards::NONE, None) => most,
        (Cards::NONE, Some(portion)) => on.host.portions(on.need, portion, on.now),
        (Cards::Whole(cards), _) => times(cards.into(), on.room.cards.into(), most),
        (Cards::Thousandths(each), _) => parts(each, on),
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

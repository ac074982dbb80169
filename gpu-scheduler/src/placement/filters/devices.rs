//! The DRA devices for a worker's own ResourceClaims.

use super::filter::{Candidate, Filter};
use crate::cluster::Lack;

/// The node selectors of the claims that are allocated already.
pub const REACH: Filter = Filter {
    accepts: |rules, node| rules.claims.iter().all(|it| it.matches(node)),
    words: |_| "out of reach of the devices that its ResourceClaim has".into(),
    ..Filter::PERMANENT
};

/// The node must have devices for all of them together. The cause is a [`Lack`].
pub const CLAIMS: Filter = Filter {
    slots: |on, most| count(on, most).0,
    cause: |on, slots| match count(on, slots + 1).1 {
        Some(Lack::Devices(claim, request)) => u16::from_be_bytes([claim, request]),
        _ => u16::MAX,
    },
    words: |case| {
        let lack = match case.cause.to_be_bytes() {
            [u8::MAX, _] => Lack::Combination,
            [claim, request] => Lack::Devices(claim, request),
        };
        let words = |free| {
            case.fit
                .need
                .wish()
                .map(|it| it.words(lack, free))
                .unwrap_or_default()
        };
        match case.is_limit {
            true => format!("limited by the need for {}", words("")),
            false => format!("without {}", words(case.free())),
        }
    },
    ..Filter::TEMPORARY
};

#[inline(always)]
fn count(on: &Candidate, most: u64) -> (u64, Option<Lack>) {
    on.need
        .wish()
        .map_or((most, None), |wish| on.host.wishes(wish, on.now, most))
}

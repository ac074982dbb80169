//! Amounts of the resources that quota counts.

use std::fmt;

use smallvec::SmallVec;

/// An index into [`Columns`](super::Columns) and into every [`Amounts`].
pub type Column = usize;

/// The column of cards of any type.
pub const GPU: Column = 0;

/// The billionths in a card, a core or a byte.
pub const UNIT: u128 = 1_000_000_000;

/// Billionths by [`Column`]. Those past the end are zero.
#[derive(Debug, Default)]
pub struct Amounts(SmallVec<[u128; 2]>);

/// `SmallVec`'s own `clone` goes item by item, and every victim's charge is cloned.
impl Clone for Amounts {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

/// `amount as f64`, without the library call that a conversion from 128 bits takes.
pub fn to_float(amount: u128) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(amount: u128) -> f64 {
        amount as f64
    }
    i64::try_from(amount).map_or_else(|_| wide(amount), |small| small as f64)
}

impl PartialEq for Amounts {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Amounts {
    #[inline]
    pub fn get(&self, column: Column) -> u128 {
        self.0.get(column).copied().unwrap_or(0)
    }

    #[inline]
    pub fn at(&mut self, column: Column) -> &mut u128 {
        while column >= self.0.len() {
            self.0.push(0);
        }
        &mut self.0[column]
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Column, u128)> {
        let all = self.0.iter().copied().enumerate();
        all.filter(|(_, amount)| *amount > 0)
    }

    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    pub fn add_times(&mut self, other: &Self, times: usize) {
        for (column, amount) in other.iter() {
            let sum = self.at(column);
            *sum = sum.saturating_add(amount.saturating_mul(times as u128));
        }
    }

    /// The lesser of each amount.
    pub fn least(self, other: Self) -> Self {
        let pairs = self.0.into_iter().zip(other.0);
        Self(pairs.map(|(a, b)| a.min(b)).collect())
    }

    /// Stops at zero.
    pub fn subtract(&mut self, other: &Self) {
        for (column, amount) in other.iter() {
            *self.at(column) = self.get(column).saturating_sub(amount);
        }
    }
}

/// Billionths, shown as a decimal number.
pub struct Decimal(pub u128);

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0 / UNIT, self.0 % UNIT) {
            (whole, 0) => write!(f, "{whole}"),
            (whole, rest) => write!(f, "{whole}.{}", format!("{rest:09}").trim_end_matches('0')),
        }
    }
}

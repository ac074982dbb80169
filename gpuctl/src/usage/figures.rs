//! Amounts of cards, and sums of them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, AddAssign, Sub};

use serde::{Serialize, Serializer};

use crate::output;

const BILLION: u128 = 1_000_000_000;

/// An amount of physical cards, in units so fine that the replicas of a card add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cards(u128);

impl Cards {
    const ONE: u128 = 720_720 * BILLION;

    pub fn whole(cards: u64) -> Self {
        Self(u128::from(cards) * Self::ONE)
    }

    /// This amount times `part` over `of`.
    pub fn times(self, part: u64, of: u64) -> Self {
        Self(self.0.saturating_mul(part.into()) / u128::from(of.max(1)))
    }

    /// Rounded to a millionth.
    pub fn get(self) -> f64 {
        (self.0 as f64 / Self::ONE as f64 * 1e6).round() / 1e6
    }
}

impl Add for Cards {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Cards {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Stops at nothing.
impl Sub for Cards {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl fmt::Display for Cards {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*output::number(self.get()) {
            "0" if self.get() > 0.0 => f.pad("<0.001"),
            text => f.pad(text),
        }
    }
}

impl Serialize for Cards {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.get() {
            cards if cards.fract() == 0.0 => serializer.serialize_u64(cards as u64),
            cards => serializer.serialize_f64(cards),
        }
    }
}

/// The GPUs of a node, or of several.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Figures {
    pub cards: u64,
    pub used: Cards,
    /// What a pod could get now. The rest is unhealthy, on a closed node, or in no MIG instance.
    pub free: Cards,
    /// By resource name.
    pub units: BTreeMap<String, Units>,
}

/// What is advertised under one resource name.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Units {
    pub advertised: u64,
    pub used: u64,
    pub free: u64,
}

impl Figures {
    pub fn add(&mut self, other: &Self) {
        self.cards = self.cards.saturating_add(other.cards);
        self.used += other.used;
        self.free += other.free;
        for (resource, more) in &other.units {
            let units = self.units.entry(resource.clone()).or_default();
            units.advertised = units.advertised.saturating_add(more.advertised);
            units.used = units.used.saturating_add(more.used);
            units.free = units.free.saturating_add(more.free);
        }
    }
}

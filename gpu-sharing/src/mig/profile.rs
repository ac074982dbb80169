//! The names of MIG profiles.

use std::{fmt, str::FromStr};

use gpu_types::cluster::GpuType;

use super::{Error, Model};

/// The name of a MIG profile, such as `3g.40gb`, `1g.10gb+me` or `1c.3g.40gb`.
///
/// Parsing also takes the spelling of resource names, which has `.` for `+`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Profile {
    compute: u8,
    gigabytes: u32,
    pub(super) suffix: Suffix,
    /// The slices of a compute instance that is smaller than its GPU instance.
    inner: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Suffix {
    None,
    Media,
    AllMedia,
    NoMedia,
    Graphics,
}

const SUFFIXES: [(Suffix, &str); 5] = [
    (Suffix::None, ""),
    (Suffix::Media, "+me"),
    (Suffix::AllMedia, "+me.all"),
    (Suffix::NoMedia, "-me"),
    (Suffix::Graphics, "+gfx"),
];

impl Profile {
    pub(super) fn new(compute: u8, gigabytes: u32, suffix: Suffix) -> Self {
        Self {
            compute,
            gigabytes,
            suffix,
            inner: None,
        }
    }

    /// The compute slices of its GPU instance: the 3 of `3g.40gb`.
    pub fn compute_slices(self) -> u8 {
        self.compute
    }

    /// Seven eighths of the figure in its name: what to count on where nothing gives its memory.
    pub fn least_memory_mib(self) -> u64 {
        u64::from(self.gigabytes) * 896
    }

    /// How many of it share one GPU instance: 3 for `1c.3g.40gb`, and 1 for `3g.40gb`.
    pub fn per_gpu_instance(self) -> u8 {
        self.inner.map_or(1, |inner| self.compute / inner)
    }

    /// Whether it names a compute instance that is only a part of its GPU instance.
    pub fn is_subdivided(self) -> bool {
        self.inner.is_some()
    }

    /// Whether the two differ at most as drivers do, which name one instance `3g.39gb` or `3g.40gb`.
    pub fn resembles(self, other: Self) -> bool {
        (self.suffix, self.inner) == (other.suffix, other.inner) && self.has_size_of(other)
    }

    pub(super) fn has_size_of(self, other: Self) -> bool {
        let larger = self.gigabytes.max(other.gigabytes);
        // Narrow enough to keep 1g.5gb from 1g.6gb, and 1g.18gb from 1g.20gb.
        let slack = (larger / 12).max((larger >= 10).into());
        self.compute == other.compute && self.gigabytes.abs_diff(other.gigabytes) <= slack
    }

    /// The memory slices of its GPU instance, and those of the whole card.
    ///
    /// For a card that has no [`Model`] they are judged by the card's memory, and without that
    /// the instance is taken to be the narrowest of its name.
    pub fn part_of_card(self, product: Option<&GpuType>, card_memory_mib: Option<u64>) -> (u8, u8) {
        let model = product.and_then(|product| Model::of(product, card_memory_mib));
        if let Some((model, shape)) = model.and_then(|model| Some((model, model.shape(self)?))) {
            return (shape.memory_slices(), model.geometry().memory_slices());
        }
        let narrowest = self.compute.next_power_of_two();
        let card = card_memory_mib.or(model.map(Model::memory_mib));
        let own = u64::from(self.gigabytes) * 1024;
        // Halfway between the narrowest and twice that.
        let wide =
            card.is_some_and(|card| own * 16 > card.saturating_mul(3 * u64::from(narrowest)));
        ((narrowest << u8::from(wide)).min(8), 8)
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).ok_or_else(|| Error::Name(text.into()))
    }
}

fn parse(text: &str) -> Option<Profile> {
    fn number<T: FromStr>(digits: &str) -> Option<T> {
        let plain = digits.starts_with(|first| ('1'..='9').contains(&first));
        digits.parse().ok().filter(|_| plain)
    }
    let (inner, text) = match text.split_once("c.") {
        Some((inner, rest)) => (Some(number::<u8>(inner)?), rest),
        None => (None, text),
    };
    let (compute, text) = text.split_once("g.")?;
    let (gigabytes, written) = text.split_once("gb")?;
    let compute = number(compute).filter(|slices| *slices <= 8 && inner <= Some(*slices))?;
    let (suffix, _) = SUFFIXES.into_iter().find(|(_, suffix)| {
        let dotted = written.strip_prefix('.');
        written == *suffix || (dotted.is_some() && dotted == suffix.strip_prefix('+'))
    })?;
    Some(Profile {
        inner: inner.filter(|inner| *inner < compute),
        ..Profile::new(compute, number(gigabytes)?, suffix)
    })
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(inner) = self.inner {
            write!(f, "{inner}c.")?;
        }
        let (_, suffix) = SUFFIXES[self.suffix as usize];
        write!(f, "{}g.{}gb{suffix}", self.compute, self.gigabytes)
    }
}

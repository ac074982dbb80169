//! Sets of reservations, as bits.

/// The number of a reservation, for as long as it lasts.
pub type Slot = u32;

const WORDS: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slots([u64; WORDS]);

impl Slots {
    pub const NONE: Self = Self([0; WORDS]);

    pub fn has(self, slot: Slot) -> bool {
        self.0[slot as usize / 64] >> (slot % 64) & 1 == 1
    }

    pub fn set(&mut self, slot: Slot, present: bool) {
        let word = &mut self.0[slot as usize / 64];
        *word = *word & !(1 << (slot % 64)) | u64::from(present) << (slot % 64);
    }

    pub fn with(mut self, slot: Slot) -> Self {
        self.set(slot, true);
        self
    }

    pub fn without(self, other: Self) -> Self {
        self & Self(other.0.map(|word| !word))
    }

    pub fn is_empty(self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    pub fn count(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The first slot that it does not have, unless it has all that there can be.
    pub fn first_absent(self) -> Option<Slot> {
        Self(self.0.map(|word| !word)).iter().next()
    }

    pub fn iter(mut self) -> impl Iterator<Item = Slot> + Clone {
        let mut at = 0;
        std::iter::from_fn(move || {
            at += self.0[at..].iter().position(|word| *word != 0)?;
            let bit = self.0[at].trailing_zeros();
            self.0[at] &= self.0[at] - 1;
            Some(at as Slot * 64 + bit)
        })
    }

    pub fn only(self, mut keep: impl FnMut(Slot) -> bool) -> Self {
        let mut kept = self;
        (self.iter().filter(|slot| !keep(*slot))).for_each(|slot| kept.set(slot, false));
        kept
    }
}

impl std::ops::BitAnd for Slots {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }
}

impl std::ops::BitOr for Slots {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }
}

//! What one file may hold. Its size alone bounds little: `{},` is three bytes, and can be a whole pod.

use std::fmt;

/// A limit on a file. It displays as the error for exceeding it.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Bytes,
    /// The nesting of maps and lists.
    Depth,
    Objects,
    /// The maps, lists and scalars of one object.
    Values,
    /// The entries of the lists inside all objects, each of which may be decoded into a large struct.
    ListEntries,
}

impl Limit {
    pub const fn max(self) -> usize {
        match self {
            Self::Bytes => 256 << 20,
            Self::Depth => 64,
            Self::Objects => 1_500_000,
            Self::Values => 250_000,
            Self::ListEntries => 5_000_000,
        }
    }

    pub fn check(self, count: usize) -> Result<(), Self> {
        if count > self.max() {
            Err(self)
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let max = self.max();
        match self {
            Self::Bytes => write!(f, "is larger than {} MiB: split it", max >> 20),
            Self::Depth => write!(f, "an object nests at most {max} levels: flatten this one"),
            Self::Objects => write!(f, "a file holds at most {max} objects: leave some out"),
            Self::Values => write!(
                f,
                "an object holds at most {max} values: shorten this one, or leave it out"
            ),
            Self::ListEntries => write!(
                f,
                "the lists inside a file's objects hold at most {max} entries in all: leave some objects out"
            ),
        }
    }
}

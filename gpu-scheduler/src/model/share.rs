//! The part of a card that a job asks for.

use std::fmt;

use gpu_sharing::mig::Profile;

use super::reason::{Reason, invalid};
use crate::wording;

/// The billionths in a card.
pub(crate) const BILLION: u64 = 1_000_000_000;

/// The billionths in a thousandth of a card.
pub(crate) const THOUSANDTH: u64 = BILLION / 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Share {
    pub size: Size,
    /// Whether only a MIG instance or a whole card will do.
    pub isolated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Size {
    Bytes(u64),
    Billionths(u64),
    Mig(Profile),
}

impl Share {
    /// Reads a share that has been validated.
    pub fn of(share: &gpu_types::Share) -> Result<Self, Reason> {
        let size = if let Some(name) = &share.mig {
            let profile = name.parse();
            Size::Mig(profile.map_err(|error| invalid(format!("spec.share.mig: {error}")))?)
        } else if let Some(memory) = &share.memory {
            let bytes = memory.0.parse::<gpu_types::cluster::Quantity>();
            Size::Bytes(bytes.map_err(invalid)?.units())
        } else {
            // Rounded down as charges are, so that a seventh fits one of seven replicas. The little
            // extra makes up for decimals that a float holds as slightly less.
            Size::Billionths((share.fraction.unwrap_or(1.0) * BILLION as f64 + 1e-3) as u64)
        };
        let isolated = share.isolated;
        Ok(Self { size, isolated })
    }
}

/// Words that follow "a" or "a free".
impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let size = match self.size {
            Size::Mig(profile) => return write!(f, "MIG instance {profile}"),
            Size::Bytes(bytes) => wording::bytes(bytes),
            Size::Billionths(part) => (part as f64 / BILLION as f64).to_string(),
        };
        match self.isolated {
            true => write!(f, "MIG instance or card of at least {size}"),
            false => write!(f, "GPU share of {size}"),
        }
    }
}

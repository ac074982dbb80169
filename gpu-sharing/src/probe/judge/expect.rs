//! Compares measurements with the way a card is meant to be shared.

use std::fmt;

use super::{Claim, Verdict, judge, time_slicing};
use crate::probe::record::{Measurements, Outcome};

/// A way to share a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// Processes take equal turns on the device.
    TimeSlicing,
    /// Processes run at the same time through an MPS server.
    Mps,
    /// The device is a MIG instance.
    Mig,
    /// The device is a whole card that no one else uses.
    Exclusive,
}

impl fmt::Display for Sharing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::TimeSlicing => "time-slicing",
            Self::Mps => "mps",
            Self::Mig => "mig",
            Self::Exclusive => "exclusive",
        })
    }
}

impl Sharing {
    /// The probe whose measurements [`objection`](Self::objection) needs.
    #[cfg(feature = "cuda")]
    pub fn probe(self) -> crate::probe::Probe {
        use crate::probe::Probe;
        match self {
            Self::TimeSlicing | Self::Mps => Probe::TimeSlicing,
            Self::Mig => Probe::Partitions,
            Self::Exclusive => Probe::Neighbours,
        }
    }

    /// Why the measurements do not show this kind of sharing, or `None` if they do.
    pub fn objection(self, record: &Measurements) -> Option<String> {
        self.check(record).err()
    }

    fn check(self, record: &Measurements) -> Result<(), String> {
        let device = record.devices.get(record.probed);
        let device = device.ok_or("the probed device is not in the list of devices")?;
        let findings = judge(record);
        let finding = |claim| findings.iter().find(|finding| finding.claim == claim);
        let objection = |claim| match finding(claim) {
            Some(found) => format!("\"{claim}\": {}: {}", found.verdict, found.detail),
            None => format!("\"{claim}\" was not measured"),
        };
        let require = |claim, verdicts: &[Verdict]| match finding(claim) {
            Some(found) if verdicts.contains(&found.verdict) => Ok(()),
            _ => Err(objection(claim)),
        };
        let unrefuted = |claim| match finding(claim) {
            Some(found) if found.verdict == Verdict::DoesNotHold => Err(objection(claim)),
            _ => Ok(()),
        };
        let run = record.time_slicing.as_ref().and_then(Outcome::measured);
        let turns = run.and_then(time_slicing::take_turns);
        match self {
            Self::TimeSlicing | Self::Exclusive if device.mps == Some(true) => {
                Err("the device is under MPS".into())
            }
            // Busy neighbours spoil the figures, but the turns still show how the card is shared.
            Self::TimeSlicing if turns == Some(true) => unrefuted(Claim::TimeSlicing),
            Self::Mps if device.mps == Some(false) => {
                Err("the device is not under MPS; a process \
                that cannot reach the daemon runs without it, so check CUDA_MPS_PIPE_DIRECTORY"
                    .into())
            }
            Self::Mps if turns == Some(false) => unrefuted(Claim::MemoryLimit),
            Self::TimeSlicing | Self::Mps => Err(objection(Claim::TimeSlicing)),
            Self::Mig if !device.mig => Err("the device is not a MIG instance".into()),
            Self::Mig => {
                require(
                    Claim::MigInstances,
                    &[Verdict::Holds, Verdict::NotApplicable],
                )?;
                unrefuted(Claim::MemoryLimit)
            }
            Self::Exclusive if device.mig => Err("the device is a MIG instance".into()),
            Self::Exclusive => require(Claim::NoNeighbours, &[Verdict::Holds]),
        }
    }
}

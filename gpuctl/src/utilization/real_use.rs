//! How much of what is held is measured, busy and idle.

use std::ops::AddAssign;

use super::dcgm::Activity;

/// In cards, or over a period in GPU-hours. What is held and not `measured` is neither busy nor idle.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RealUse {
    /// What the exporter has figures for.
    pub measured: f64,
    /// That, times the part of the time in which it ran kernels.
    pub busy: f64,
    /// The part of `measured` that counts as idle.
    pub idle: f64,
}

impl RealUse {
    /// That of a pod which holds so many cards, from each device that names it and whether it is idle.
    pub(super) fn of(held: f64, devices: &[(Activity, bool)]) -> Self {
        let each = (held / devices.len() as f64).min(1.0);
        let mut sum = Self::default();
        for (activity, is_idle) in devices {
            sum += Self {
                measured: each,
                busy: match activity.is_own {
                    true => activity.mean().min(each),
                    false => activity.mean() * each,
                },
                idle: if *is_idle { each } else { 0.0 },
            };
        }
        sum
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            measured: self.measured * factor,
            busy: self.busy * factor,
            idle: self.idle * factor,
        }
    }

    /// How much of what is measured is busy, if anything is measured.
    pub fn percent(self) -> Option<f64> {
        (self.measured > 0.0).then(|| self.busy / self.measured * 100.0)
    }
}

impl AddAssign for RealUse {
    fn add_assign(&mut self, other: Self) {
        self.measured += other.measured;
        self.busy += other.busy;
        self.idle += other.idle;
    }
}

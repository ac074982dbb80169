//! Virtual time: how it is written in inputs, shown to people and put into JSON.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use gpu_types::{Span, SpanError};
use serde::{Serialize, Serializer};

/// A length of time, or an instant counted from the start of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Duration);

impl Time {
    pub const ZERO: Self = Self(Duration::ZERO);
    /// The most that a table may state. Unix times fit, and no sum of such times overflows.
    pub const MAX_SECONDS: u64 = 10_000_000_000;

    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }
}

impl Add for Time {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Time {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// As a job's `timeLimit` is written, or a bare `0`.
impl FromStr for Time {
    type Err = SpanError;

    fn from_str(text: &str) -> Result<Self, SpanError> {
        match text.trim() {
            "0" => Ok(Self::ZERO),
            text => Span::new(text).get().map(Self),
        }
    }
}

/// The two largest units, such as `2d3h`; under a minute, seconds to the millisecond.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let s = self.0.as_secs();
        let ((large, large_unit), (small, small_unit)) = match s {
            ..60 => return write!(f, "{}s", self.0.as_millis() as f64 / 1000.0),
            60..3600 => ((s / 60, 'm'), (s % 60, 's')),
            3600..86_400 => ((s / 3600, 'h'), (s % 3600 / 60, 'm')),
            _ => ((s / 86_400, 'd'), (s % 86_400 / 3600, 'h')),
        };
        write!(f, "{large}{large_unit}")?;
        if small > 0 {
            write!(f, "{small}{small_unit}")?;
        }
        Ok(())
    }
}

/// Seconds, as an integer when they are whole.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() {
            0 => serializer.serialize_u64(self.0.as_secs()),
            _ => serializer.serialize_f64(self.seconds()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Time;

    #[test]
    fn durations_are_read_and_shown() {
        for (text, seconds, shown) in [
            ("0", 0.0, "0s"),
            ("250ms", 0.25, "0.25s"),
            ("90s", 90.0, "1m30s"),
            ("1.5h", 5400.0, "1h30m"),
            (" 1h30m10s ", 5410.0, "1h30m"),
            ("7d", 604_800.0, "7d"),
        ] {
            let time: Time = text.parse().unwrap();
            assert_eq!(
                (time.seconds(), time.to_string().as_str()),
                (seconds, shown)
            );
        }
        for text in ["", "90", "-5s", "PT1H", "1 hour", "200000d"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}

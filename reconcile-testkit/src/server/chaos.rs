//! Faults drawn from a seed.

use std::time::Duration;

use super::call::Verb;
use super::faults::{Fault, WatchFault};
use super::log::Request;

/// Seeded faults for one [`Connection`](crate::Connection).
///
/// It draws only what a healthy cluster does on a bad day, which a correct controller outlives:
///
/// | For | It draws from |
/// |---|---|
/// | Any request | 429, 500, 503, a refused connection, a lost reply, a delay of up to 3 s |
/// | Updates and patches | also 409 |
/// | Lists and watches from a version | also 410 in both forms, a too-large version, an expired continue token |
/// | Each event of a watch | a close, a reset, a 410, a lag of up to 3 s, a stall of up to 30 s |
///
/// A later release may draw more kinds, and so other faults from the same seed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chaos {
    rng: fastrand::Rng,
    rate: f64,
}

impl Chaos {
    /// Spoils one request in ten, and one watch event in ten.
    pub fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            rate: 0.1,
        }
    }

    /// Sets the share of requests and watch events that are spoiled.
    ///
    /// # Panics
    /// Unless `rate` is between 0 and 1.
    pub fn rate(self, rate: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&rate),
            "the rate of chaos must be between 0 and 1, not {rate}"
        );
        Self { rate, ..self }
    }

    pub(super) fn spoil(&mut self, request: &Request) -> Option<Fault> {
        if self.rng.f64() >= self.rate {
            return None;
        }
        let mut faults = vec![
            Fault::TooManyRequests,
            Fault::TooManyRequestsInStream,
            Fault::InternalError,
            Fault::Unavailable,
            Fault::Refused,
            Fault::LostReply,
            Fault::ExpiredContinue,
            Fault::Delay(self.up_to(3)),
        ];
        let version = request
            .query
            .get("resourceVersion")
            .map_or("", String::as_str);
        match request.verb {
            Verb::Update | Verb::Patch => faults.extend([Fault::Conflict, Fault::LostReply]),
            Verb::Create | Verb::Delete => faults.push(Fault::LostReply),
            Verb::List | Verb::Watch if !matches!(version, "" | "0") => {
                faults.extend([Fault::Gone, Fault::GoneInStream, Fault::TooLargeVersion]);
            }
            _ => {}
        }
        faults.retain(|fault| fault.can_befall(request));
        self.rng.choice(faults)
    }

    /// How long a watch's next event is held back, or how the watch ends instead.
    pub(super) fn disturb(&mut self) -> Result<Duration, WatchFault> {
        if self.rng.f64() >= self.rate {
            return Ok(Duration::ZERO);
        }
        match self.rng.u8(..8) {
            0 => Err(WatchFault::Close),
            1 => Err(WatchFault::Drop),
            2 => Err(WatchFault::Expire),
            3 => Ok(self.up_to(30)),
            _ => Ok(self.up_to(3)),
        }
    }

    fn up_to(&mut self, seconds: u64) -> Duration {
        Duration::from_millis(self.rng.u64(1..=seconds * 1000))
    }
}

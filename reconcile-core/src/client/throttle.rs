//! Slows a manager's requests down while the API server answers 429.
//!
//! Until then there is no limit, so that one slow webhook holds up no other request. Each second
//! with a refusal halves the number that may be under way, and quiet doubles it again.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

const FEWEST: usize = 4;
/// The requests that were under way together are refused together, and count as one refusal.
const HALVES_AFTER: Duration = Duration::from_secs(1);
const DOUBLES_AFTER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Throttle {
    /// Held by the first of those who wait. It is fair, so they go in the order in which they came.
    line: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    freed: Notify,
}

#[derive(Default)]
struct State {
    under_way: usize,
    /// The limit that the last refusal set, and when.
    cut: Option<(usize, Instant)>,
}

/// The right to have one request under way. One that is told to wait keeps it meanwhile.
pub(super) struct Slot<'a>(&'a Throttle);

impl State {
    fn limit(&self) -> usize {
        self.cut.map_or(usize::MAX, |(limit, at)| {
            let doublings = at.elapsed().div_duration_f32(DOUBLES_AFTER) as u32;
            limit.saturating_mul(2usize.saturating_pow(doublings))
        })
    }
}

impl Throttle {
    /// Cancel-safe.
    pub(super) async fn slot(&self) -> Slot<'_> {
        let _first = self.line.lock().await;
        loop {
            if let Some(slot) = self.try_slot() {
                return slot;
            }
            let _ = timeout(DOUBLES_AFTER, self.freed.notified()).await;
        }
    }

    fn try_slot(&self) -> Option<Slot<'_>> {
        let mut state = self.state.lock();
        (state.under_way < state.limit()).then(|| {
            state.under_way += 1;
            Slot(self)
        })
    }
}

impl Slot<'_> {
    pub fn refused(&self) {
        let mut state = self.0.state.lock();
        if state.cut.is_none_or(|(_, at)| at.elapsed() >= HALVES_AFTER) {
            let limit = (state.limit().min(state.under_way) / 2).max(FEWEST);
            tracing::debug!(limit, "the API server is overloaded; sending less at once");
            state.cut = Some((limit, Instant::now()));
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.state.lock().under_way -= 1;
        self.0.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn take_all(throttle: &Throttle) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| throttle.try_slot())
            .take(64)
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn each_second_of_refusals_halves_the_limit_and_quiet_restores_it() {
        let throttle = Throttle::default();
        for expected in [64, 32, 16, 8, 4, 4] {
            let slots = take_all(&throttle);
            assert_eq!(slots.len(), expected);
            slots.iter().for_each(Slot::refused);
            sleep(HALVES_AFTER).await;
        }
        for expected in [8, 16, 32, 64] {
            sleep(DOUBLES_AFTER).await;
            assert_eq!(take_all(&throttle).len(), expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_hang_do_not_hold_up_the_others_for_long() {
        let throttle = Throttle::default();
        throttle.slot().await.refused();
        let (_hanging, start) = (take_all(&throttle), Instant::now());
        throttle.slot().await;
        assert_eq!(start.elapsed(), DOUBLES_AFTER);
    }
}

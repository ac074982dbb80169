//! Slows a manager's requests down while the API server answers 429.
//!
//! Until then there is no limit, so that one slow webhook holds up no other request. Each second
//! with a refusal halves the number that may be under way, and quiet doubles it again. A
//! namespace with no request under way may always send one, so that no other can shut it out.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::key::hash_text;

const FEWEST: usize = 4;
/// The requests that were under way together are refused together, and count as one refusal.
const HALVES_AFTER: Duration = Duration::from_secs(1);
const DOUBLES_AFTER: Duration = Duration::from_secs(3);
/// A request that takes longer than this holds up no other.
const COUNTS_FOR: Duration = Duration::from_secs(3);
/// The limit also lifts by time alone, and the waiter that is woken may be one that nobody polls.
const LOOKS_AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Throttle {
    state: Mutex<State>,
    freed: Notify,
}

/// When a request began, and a number that no other has.
type Stamp = (Instant, u64);

#[derive(Default)]
struct State {
    /// Each with the hash of its namespace.
    under_way: BTreeMap<Stamp, u64>,
    begun: u64,
    /// The limit that the last refusal set, and when.
    cut: Option<(usize, Instant)>,
}

/// The right to have one request under way. One that is told to wait keeps it meanwhile,
/// for as long as it [counts](COUNTS_FOR).
pub(super) struct Slot<'a>(&'a Throttle, Stamp);

impl State {
    fn limit(&self) -> usize {
        self.cut.map_or(usize::MAX, |(limit, at)| {
            let doublings = at.elapsed().div_duration_f32(DOUBLES_AFTER) as u32;
            limit.saturating_mul(2usize.saturating_pow(doublings))
        })
    }

    fn counted(&mut self) -> usize {
        let is_old = |(began, _): &Stamp| began.elapsed() >= COUNTS_FOR;
        while self.under_way.keys().next().is_some_and(is_old) {
            self.under_way.pop_first();
        }
        self.under_way.len()
    }

    fn is_idle(&self, namespace: u64) -> bool {
        self.under_way.values().all(|other| *other != namespace)
    }
}

impl Throttle {
    /// Cancel-safe. Nothing is held while waiting, so a waiter that is set aside blocks nobody.
    pub(super) async fn slot(&self, namespace: &str) -> Slot<'_> {
        let mut freed = pin!(self.freed.notified());
        loop {
            if let Some(slot) = self.try_slot(namespace) {
                return slot;
            }
            // Waiting on for the same notice keeps its place in the line.
            if timeout(LOOKS_AGAIN_AFTER, &mut freed).await.is_ok() {
                freed.set(self.freed.notified());
            }
        }
    }

    fn try_slot(&self, namespace: &str) -> Option<Slot<'_>> {
        let (namespace, mut state) = (hash_text(namespace), self.state.lock());
        (state.counted() < state.limit() || state.is_idle(namespace)).then(|| {
            state.begun += 1;
            let stamp = (Instant::now(), state.begun);
            state.under_way.insert(stamp, namespace);
            Slot(self, stamp)
        })
    }
}

impl Slot<'_> {
    pub fn refused(&self) {
        let mut state = self.0.state.lock();
        if state.cut.is_none_or(|(_, at)| at.elapsed() >= HALVES_AFTER) {
            let limit = (state.limit().min(state.counted()) / 2).max(FEWEST);
            tracing::debug!(limit, "the API server is overloaded; sending less at once");
            state.cut = Some((limit, Instant::now()));
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        let namespace = state.under_way.remove(&self.1);
        // With the limit still reached, only a waiter of this namespace can go, wherever it stands.
        if state.under_way.len() >= state.limit() && namespace.is_some_and(|it| state.is_idle(it)) {
            self.0.freed.notify_waiters();
        } else {
            self.0.freed.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn take_all(throttle: &Throttle) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| throttle.try_slot("a"))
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
        throttle.slot("a").await.refused();
        sleep(DOUBLES_AFTER).await;
        let (_hanging, start) = (take_all(&throttle), Instant::now());
        throttle.slot("a").await;
        assert_eq!(start.elapsed(), COUNTS_FOR);
        // All of the doubled limit is free.
        assert_eq!(take_all(&throttle).len(), 4 * FEWEST);
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_hung_before_a_refusal_take_nothing_from_the_limit() {
        let throttle = Throttle::default();
        let _hanging = take_all(&throttle);
        sleep(COUNTS_FOR).await;
        throttle.slot("a").await.refused();
        assert_eq!(take_all(&throttle).len(), FEWEST);
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespace_that_fills_the_limit_leaves_each_other_one_request() {
        let throttle = Throttle::default();
        throttle.slot("a").await.refused();
        let (_taken, start) = (take_all(&throttle), Instant::now());
        let first = throttle.slot("b").await;
        let (mut ahead, mut second) = (pin!(throttle.slot("a")), pin!(throttle.slot("b")));
        assert!(futures::poll!(&mut ahead).is_pending());
        assert!(futures::poll!(&mut second).is_pending());
        drop(first);
        second.await;
        assert_eq!(start.elapsed(), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_that_nobody_polls_blocks_no_other() {
        let throttle = Throttle::default();
        throttle.slot("a").await.refused();
        let mut taken = take_all(&throttle);
        let (mut set_aside, mut behind) = (pin!(throttle.slot("a")), pin!(throttle.slot("a")));
        assert!(futures::poll!(&mut set_aside).is_pending());
        assert!(futures::poll!(&mut behind).is_pending());
        taken.pop();
        let start = Instant::now();
        behind.await;
        assert_eq!(start.elapsed(), LOOKS_AGAIN_AFTER);
    }
}

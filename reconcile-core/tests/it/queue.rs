//! The work queue's contract. Its races are in the loom models.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use reconcile_core::queue::{Backoff, Guard, Priority, Queue, RateLimiter, Retry, TokenBucket};
use tokio::time::{Instant, sleep, timeout};

use crate::support::{idle, millis, secs};

fn take(queue: &Queue<u32>) -> Option<Guard<u32>> {
    queue.get().now_or_never().flatten()
}

fn drain(queue: &Queue<u32>) -> Vec<u32> {
    std::iter::from_fn(|| take(queue))
        .map(|guard| *guard.key())
        .collect()
}

fn retry(earlier_failures: u32) -> Retry {
    let mut retry = Retry::default();
    retry.earlier_failures = earlier_failures;
    retry
}

/// Waits for a key, and says how long that took.
async fn timed(queue: &Queue<u32>) -> (Guard<u32>, Duration) {
    let start = Instant::now();
    (queue.get().await.unwrap(), start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn repeated_adds_merge_and_keep_their_place() {
    let queue = Queue::new();
    [1, 2, 1, 3, 2].into_iter().for_each(|key| queue.add(key));
    assert_eq!(queue.depth(), 3);
    assert_eq!(drain(&queue), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn adds_of_a_held_key_run_it_once_more_from_the_tail() {
    let queue = Queue::new();
    queue.add(1);
    let held = take(&queue).unwrap();
    [1, 1, 2].into_iter().for_each(|key| queue.add(key));
    assert_eq!(queue.depth(), 1);
    drop(held);
    assert_eq!(drain(&queue), [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_panics_gives_its_key_back() {
    let queue = Queue::new();
    queue.add(1);
    let held = take(&queue).unwrap();
    let worker = tokio::spawn(async move { panic!("with key {}", held.key()) });
    assert!(worker.await.is_err());
    queue.add(1);
    assert_eq!(drain(&queue), [1]);
}

#[tokio::test(start_paused = true)]
async fn delayed_adds_merge_into_the_earliest_time_and_the_highest_priority() {
    let queue = Queue::new();
    queue.schedule(1, Priority::Low, secs(9));
    queue.schedule(1, Priority::Low, secs(3));
    queue.schedule(1, Priority::High, secs(5));
    queue.schedule(2, Priority::Normal, secs(2));
    sleep(millis(2999)).await;
    assert_eq!(queue.depth(), 1);
    sleep(millis(1)).await;
    assert_eq!(drain(&queue), [1, 2]);

    queue.schedule(3, Priority::Normal, secs(1));
    queue.add(3);
    assert_eq!(drain(&queue), [3]);
    queue.schedule(4, Priority::Normal, Duration::MAX);
    assert!(
        timeout(secs(3600), queue.get()).await.is_err(),
        "no timer is left"
    );
}

#[tokio::test(start_paused = true)]
async fn a_raised_key_runs_once_and_a_requeue_keeps_its_priority() {
    let queue = Queue::new();
    [1, 2, 3].into_iter().for_each(|key| queue.add(key));
    queue.schedule(3, Priority::High, Duration::ZERO);
    queue.schedule(1, Priority::Low, Duration::ZERO);
    take(&queue).unwrap().requeue_after(Duration::ZERO);
    assert_eq!(drain(&queue), [3, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn every_priority_gets_one_turn_in_ten_under_saturation() {
    let queue = Queue::new();
    for (first, priority) in [
        (0, Priority::Low),
        (1000, Priority::Normal),
        (2000, Priority::High),
    ] {
        (first..first + 1000).for_each(|key| queue.schedule(key, priority, Duration::ZERO));
    }
    let lanes: Vec<u32> = drain(&queue)
        .iter()
        .take(1000)
        .map(|key| key / 1000)
        .collect();
    assert!(
        lanes
            .windows(10)
            .all(|ten| ten.contains(&0) && ten.contains(&1))
    );
    assert!(lanes.iter().filter(|lane| **lane == 2).count() > 750);
}

#[tokio::test(start_paused = true)]
async fn five_failures_double_the_delay_and_success_resets_it() {
    let queue = Queue::new();
    queue.add(1);
    let mut guard = take(&queue).unwrap();
    for expected in [5, 10, 20, 40, 80].map(millis) {
        assert_eq!(guard.retry(), expected);
        let waited;
        (guard, waited) = timed(&queue).await;
        assert_eq!(waited, expected);
    }
    guard.requeue_after(secs(1));
    assert_eq!(timed(&queue).await.0.retry(), millis(5));
    drop(timed(&queue).await);
    queue.add(1);
    assert_eq!(take(&queue).unwrap().failures(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_fresh_add_does_not_wait_out_the_backoff_nor_clear_it() {
    let queue = Queue::new().rate_limiter(Backoff::new(secs(60), secs(600)));
    queue.add(1);
    take(&queue).unwrap().retry();
    queue.add(1);
    assert_eq!(take(&queue).unwrap().retry(), secs(120));
}

#[test]
fn the_backoff_saturates() {
    let backoff = Backoff::new(millis(5), secs(1000));
    assert_eq!(
        [18, 64, 200, u32::MAX].map(|it| backoff.delay(&retry(it))),
        [secs(1000); 4]
    );
    assert_eq!(
        Backoff::new(secs(1), Duration::MAX).delay(&retry(u32::MAX)),
        Duration::MAX
    );
}

#[tokio::test(start_paused = true)]
async fn retries_of_all_keys_together_are_held_to_ten_a_second_after_a_hundred() {
    let queue = Queue::new();
    (0..103).for_each(|key| queue.add(key));
    let delays: Vec<_> = std::iter::from_fn(|| take(&queue))
        .map(Guard::retry)
        .collect();
    assert_eq!(delays[..100], [millis(5); 100]);
    assert_eq!(delays[100..], [100, 200, 300].map(millis));

    let bucket = TokenBucket::new(secs(1), 2);
    for _ in 0..2 {
        assert_eq!(
            [0; 3].map(|it| bucket.delay(&retry(it))),
            [0, 0, 1].map(secs)
        );
        sleep(secs(60)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn turns_that_events_made_needless_do_not_delay_another_keys_retry() {
    for (keys, rounds) in [(1, 5000), (5000, 1)] {
        let queue = Queue::new();
        for key in (0..rounds).flat_map(|_| 0..keys) {
            queue.add(key);
            take(&queue).unwrap().retry();
        }
        (1..keys).for_each(|key| queue.add(key));
        drain(&queue);
        queue.add(keys);
        assert_eq!(take(&queue).unwrap().retry(), millis(200), "{keys} keys");
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_that_keeps_failing_stays_at_ten_retries_a_second() {
    let queue = Queue::new().rate_limiter(TokenBucket::new(millis(100), 100));
    (0..500).for_each(|key| queue.add(key));
    let (start, mut runs) = (Instant::now(), 0);
    while let Some(guard) = queue.get().await.filter(|_| start.elapsed() <= secs(200)) {
        guard.retry();
        runs += 1;
    }
    assert_eq!(runs, 500 + 100 + 2000);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_cancelled_leaves_its_timer_to_another() {
    let queue = Queue::new();
    let patient = tokio::spawn({
        let queue = queue.clone();
        async move { timed(&queue).await.1 }
    });
    idle().await;
    let schedule = async { queue.schedule(1, Priority::Normal, secs(5)) };
    let (hasty, ()) = tokio::join!(biased; timeout(secs(1), queue.get()), schedule);
    assert!(hasty.is_err());
    assert_eq!(
        timeout(secs(60), patient).await.unwrap().unwrap(),
        millis(5001)
    );
}

#[tokio::test(start_paused = true)]
async fn a_drain_refuses_adds_drops_timers_and_waits_for_queued_and_held_keys() {
    let queue = Queue::new();
    [1, 2].into_iter().for_each(|key| queue.add(key));
    queue.schedule(3, Priority::Normal, secs(1));
    let first = take(&queue).unwrap();
    let mut drained = Box::pin(queue.drain());
    assert!((&mut drained).now_or_never().is_none());
    queue.add(4);
    first.retry();
    assert!(
        timeout(secs(9), &mut drained).await.is_err(),
        "one key is still queued"
    );
    let second = queue.get().await.unwrap();
    assert!(queue.get().await.is_none());
    assert!(
        timeout(secs(9), &mut drained).await.is_err(),
        "one key is still held"
    );
    drop(second);
    drained.await;
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_behaves_as_a_fifo_with_a_dirty_set_and_a_processing_set(
        steps in prop::collection::vec((0..3u8, 0..5u32), 0..80),
    ) {
        let queue = Queue::new();
        let (mut fifo, mut dirty, mut held) = (VecDeque::new(), HashSet::new(), Vec::<Guard<u32>>::new());
        for (step, key) in steps {
            let place = held.iter().position(|guard| *guard.key() == key);
            match (step, place) {
                (0, _) => {
                    queue.add(key);
                    if dirty.insert(key) && place.is_none() {
                        fifo.push_back(key);
                    }
                }
                (1, Some(place)) => {
                    drop(held.remove(place));
                    fifo.extend(dirty.get(&key));
                }
                _ => {
                    let (guard, expected) = (take(&queue), fifo.pop_front());
                    prop_assert_eq!(guard.as_ref().map(|guard| *guard.key()), expected);
                    dirty.retain(|key| Some(*key) != expected);
                    held.extend(guard);
                }
            }
            prop_assert_eq!(queue.depth(), fifo.len());
        }
    }
}
